//! Parses a text into nodes, and merges texts by node. Everything here is a pure function of texts:
//! this crate knows nothing of files, sessions or leases.

pub mod nodes;
pub mod verdict;
