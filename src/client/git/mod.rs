//! The user's own git, for the commands that make commits or move HEAD. The number of git processes
//! that a job takes does not grow with its files.

mod console;
mod index_lock;
mod repository;
mod scratch_tree;
mod status;
mod trees;

pub use console::Console;
pub use index_lock::{IndexLock, copy_index};
pub use leasefs_host::git::{Git, GitError, RawChange, checked, join_paths, split_paths};
pub use repository::{Repository, no_commits};
pub use scratch_tree::{Joined, ScratchTree};
pub use status::Status;
