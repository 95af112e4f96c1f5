//! Workspaces: a git worktree for each task, which starts with the main checkout's ignored files.

mod add;
mod attach;
mod creation;
mod error;
mod fill;
pub mod ignored;
mod list;
mod ports;
mod project;
mod remove;
mod restore;
mod take;

pub use add::{Added, Options, Take, add};
pub use attach::{attach, ungoverned};
pub use creation::make_folder;
pub use error::Error;
pub use list::{Listing, Summary, summaries};
pub use project::{Project, Workspace, find, list};
pub use remove::{Obstacle, Removal, discard, obstacles, remove, remove_landed};
pub use restore::{restorable, restore};

/// Hears which step of a long job has begun.
pub type Progress<'a> = &'a dyn Fn(&str);
