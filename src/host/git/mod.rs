//! What leasefs needs to know of git. Paths are relative to the mount's root, which may be a
//! subfolder of the working tree.
//!
//! The repository is read in this process, beneath the mount. That takes gix's parts rather than its
//! `Repository`, which resolves symlinks and so would turn the way beneath back into the mount.
//! The daemon runs the git program only for what those parts cannot do, and only from `process`.

mod batch;
mod command;
mod config;
mod conversion;
mod effect;
mod ignores;
mod layout;
mod links;
mod locks;
mod objects;
mod pathspec;
mod process;
mod ref_write;
mod refs;
mod repo;
mod rules;
mod run;
mod trees;

pub use command::{AS_MERGE, GitCommand, Invocation, Plan, Reach, Switch};
pub use effect::GitEffect;
pub use ignores::Ignores;
pub use layout::Served;
pub use locks::{INDEX_DRAFT, LOCK_LABEL, is_lock, remove_lock};
pub use pathspec::{Pathspecs, without_dots};
pub use ref_write::{STASH, moves_refs, written_refs};
pub use refs::{Head, Stamp};
pub use repo::{Index, Repo, Tip};
pub use run::{Git, GitError, RawChange, checked, join_paths, split_paths};
pub use trees::FileMode;

#[cfg(test)]
mod tests;
