//! A FUSE filesystem that serves a folder and asks a [`Gate`] before it changes a governed file.
//!
//! Each part owns its state, and uses only the parts below it:
//!
//! ```text
//! adapter                    the kernel's requests, as calls
//! ops, bypass                one struct for each group of calls; changes made round the mount
//! drafts, effects            saves in progress; the gate's own changes
//! shared                     copy-on-write files of workspaces
//! landing                    a new version takes a name
//! tree, gatekeeper           the disk and the inode table in step; the gate and the turns
//! ```
//!
//! Locks are taken in this order: a draft's call, turns, its staging, the list of drafts, the
//! tree's names, then any one of the rest. The gate is asked with at most the first two held.
//! `mount/README.md` explains drafts, turns and inodes.

mod adapter;
mod busy_poll;
mod bypass;
mod caller;
mod disk;
mod drafts;
mod effects;
mod error;
mod fanotify;
mod file_handle;
mod gate;
mod gatekeeper;
mod in_place;
mod inodes;
mod kernel;
mod landing;
mod locks;
mod mount_table;
mod mounting;
mod native;
mod ops;
mod owners;
mod process;
pub mod protocol;
mod replace;
mod replies;
pub mod shared;
mod spin;
mod tree;
mod turns;
mod wait;
mod watcher_waker;
mod watches;
mod workers;

pub use caller::Caller;
pub use disk::Disk;
pub use error::{MountError, Warning};
pub use gate::{CallerRelation, Gate, Treatment};
pub use mount_table::{MountState, is_fuse_device, mount_points, native_folders, state, unmount};
pub use mounting::{Mounted, Options, RestoreFiles, mount};
pub use spin::Spinner;
pub use wait::poll;
