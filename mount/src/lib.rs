//! A FUSE filesystem that serves a folder and asks a [`Gate`] before it changes a governed file.
//!
//! `adapter` turns kernel requests into calls on `volume`, which holds the behaviour. The other
//! modules are its parts, and know nothing of each other's locks. `docs/filesystem.md` explains
//! drafts, turns and inodes.

mod adapter;
mod disk;
mod error;
mod fanotify;
mod file_handle;
mod gate;
mod locks;
mod mount_table;
mod mounting;
mod native;
mod pacer;
mod process;
pub mod protocol;
mod replace;
mod replies;
mod staging;
mod tree;
mod turns;
mod volume;
mod workers;

pub use disk::Disk;
pub use error::{MountError, Warning};
pub use gate::{Caller, Content, Ending, Gate, Land, Landed, Moved, Save, Treatment};
pub use mount_table::{MountState, mount_points, state, unmount};
pub use mounting::{Mounted, Options, mount};
pub use volume::Editor;
