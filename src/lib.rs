//! leasefs governs every save in a repository by the functions it changes.
//!
//! This API is internal: it serves the `leasefs` binary and its tests.

pub mod api;
pub mod authorship;
pub mod checkouts;
pub mod cli;
mod dashboard;
pub mod engine;
pub mod folders;
pub mod front;
pub mod git;
pub mod hooks;
pub mod ids;
pub mod leases;
pub mod link;
pub mod logging;
pub mod mcp;
pub mod nodes;
pub mod policy;
pub mod sessions;
pub mod setup;
pub mod store;
pub mod timers;
pub mod treatment;
pub mod usage;
pub mod verdict;
