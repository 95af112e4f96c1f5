//! Finds changes that merge cleanly and are wrong together, from their code alone.
//!
//! Each changed file is read once into a [`FileDiff`], and [`find`] compares those. A false alarm
//! teaches agents to ignore notices, so every rule here stays silent when it is in doubt.

mod diff;
mod find;
mod interest;
mod needs;
mod numbers;
mod reverts;
mod scope;
#[cfg(test)]
mod tests;

pub use diff::{ChangedNode, FileDiff};
pub use find::{Change, Repository, Stage, find};
pub use interest::Interest;
pub use reverts::reverted;
