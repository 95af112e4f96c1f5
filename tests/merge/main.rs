//! Nodes and verdicts, tested without a mount.

mod identity;
mod prefixes;
mod saves;
mod world;
