//! What runs in the caller's own process: requests to a mount, commits, pulls, views, agents' hooks
//! and set-up. The command line, the MCP server and the dashboard all call this crate.

pub mod check;
pub mod commit;
mod control;
pub mod diagnostics;
pub mod files;
pub mod git;
pub mod hooks;
pub mod isolated;
pub mod land;
pub mod merge;
pub mod pull;
pub mod sent;
pub mod setup;
pub mod signals;
mod unstage;
pub mod usage;
pub mod view;
pub mod workspace;

pub use control::{Client, IN_VIEW, working_directory};
