//! Copy-on-write files, on a disk that has no reflinks.
//!
//! A large ignored folder of a workspace, such as `node_modules`, is kept in a store that no path of
//! the mount leads to. Its files are hard links that several workspaces share, and carry [`MARK`].
//! In the workspace itself there is only a dangling symlink, the *placeholder*, which the mount
//! shows as the folder. So without the mount, no path of a workspace leads to a shared file.
//!
//! The mount gives each name of a shared file an inode of its own, and replaces the link with a
//! copy before the first change.

mod unshare;

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;

pub(crate) use unshare::Content;
pub use unshare::Workspaces;

use crate::disk::{kind_of, stat_in};
use crate::inodes::{Area, Name};
use crate::tree::{Entry, Tree};

/// The folder that holds a checkout's workspaces. No listing shows it. Its name has no leading dot,
/// because tools such as Express refuse to serve a path with one.
pub const FOLDER: &str = "_leasefs";
/// The store, in [`FOLDER`].
pub const STORE: &str = ".shared";
/// The sticky bit, which means nothing on a regular file. The mount does not show it.
pub const MARK: u32 = libc::S_ISVTX;
const PLACEHOLDER_PREFIX: &str = "/run-leasefs-mount-to-see-this/";

/// The target of the placeholder for this entry of the store.
pub fn placeholder(entry: &OsStr) -> PathBuf {
    Path::new(PLACEHOLDER_PREFIX).join(entry)
}

/// The entry of the store that a symlink's target stands for.
pub fn entry_of(target: &[u8]) -> Option<&OsStr> {
    let entry = target.strip_prefix(PLACEHOLDER_PREFIX.as_bytes())?;
    // The store's own folders start with a dot.
    let is_plain = entry.first().is_some_and(|it| *it != b'.') && !entry.contains(&b'/');
    is_plain.then(|| OsStr::from_bytes(entry))
}

pub fn is_marked(stat: &Stat) -> bool {
    kind_of(stat).is_file() && stat.st_mode & MARK != 0
}

impl Tree {
    /// The name in the store that `name` is a placeholder for.
    pub fn stored_name(&self, name: &Name) -> Option<Name> {
        let Area::Workspaces(top) = self.inodes().area_of(name.folder) else {
            return None;
        };
        let folder = self.locate(name.folder).ok()?;
        let target = rustix::fs::readlinkat(folder, &*name.file, Vec::new()).ok()?;
        let entry = entry_of(target.as_bytes())?;
        let store = Name::new(top, STORE.as_ref());
        let store = self.enter(&*self.locate(top).ok()?, &store).ok()?;
        let stored = Name::new(store, entry);
        self.stat(&stored).ok()?.map(|_| stored)
    }

    /// What a placeholder shows as. `None` for any other symlink.
    pub fn stored_entry(&self, name: &Name) -> io::Result<Option<Entry>> {
        let Some(stored) = self.stored_name(name) else {
            return Ok(None);
        };
        let store = self.locate(stored.folder)?;
        let _names = self.reading_names();
        let stat = stat_in(&store, &stored.file)?;
        Ok(Some(self.entry(&stored, Some(stat))))
    }

    pub fn is_store(&self, name: &Name) -> bool {
        *name.file == *STORE && self.inodes().area_of(name.folder) == Area::Workspaces(name.folder)
    }

    pub fn is_unlisted(&self, name: &Name) -> bool {
        *name.file == *FOLDER || self.is_store(name)
    }
}
