//! Nodes and verdicts, tested without a mount.

mod cases;
mod identity;
mod layout;
mod limits;
mod model;
mod prefixes;
mod properties;
mod saves;
mod shapes;
mod transplants;
mod world;
