//! Workspaces: a git worktree for each task, which starts with the main checkout's ignored files.

mod add;
mod creation;
mod error;
mod list;
mod ports;
mod project;

pub use add::{Added, Options, add};
pub use error::Error;
pub use list::{Listing, Summary, summaries};
pub use project::{Project, Workspace, find, list};

/// Hears which step of a long job has begun.
pub type Progress<'a> = &'a dyn Fn(&str);
