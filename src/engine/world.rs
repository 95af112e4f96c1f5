//! All that the engine may look at outside itself. It can change none of it: that takes an outcome.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use leasefs_mount::Treatment;

use crate::authorship::{File, FileMode, Text};
use crate::git::{Head, Index};
use crate::ids::{CommitId, TextId};
use crate::policy::Policy;
use crate::sessions::Process;

/// A regular file or a symlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// A symlink's is its target, and a very large file's is a stand-in.
    pub text: Text,
    pub mode: FileMode,
    pub permissions: Option<u32>,
}

impl Found {
    pub fn new(text: Text, mode: FileMode) -> Self {
        Self {
            text,
            mode,
            permissions: None,
        }
    }

    pub fn file(&self) -> File {
        File {
            text: TextId::of(&self.text),
            mode: self.mode,
        }
    }

    pub fn is_symlink(&self) -> bool {
        self.mode == FileMode::Symlink
    }
}

/// The text that has nodes, which neither a symlink nor a missing file has.
pub fn source_text(found: Option<&Found>) -> Text {
    let file = found.filter(|found| !found.is_symlink());
    file.map(|file| file.text.clone()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    Special,
}

/// Whose rights a command has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Paths are relative to the checkout's root.
pub trait World {
    fn kind(&self, path: &Path) -> Option<Kind>;
    /// `None` for anything but a regular file or a symlink.
    fn read(&self, path: &Path) -> io::Result<Option<Found>>;
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>>;
    /// Whether the user could do this through the mount, were the file there.
    fn allows(&self, user: User, path: &Path, access: Access) -> bool;

    fn treatment(&self, path: &Path, is_dir: bool, policy: &Policy) -> Treatment;
    fn is_leased(&self, path: &Path, policy: &Policy) -> bool;
    /// The rules for what git ignores may have changed.
    fn forget_rules(&self);
    /// As the files have it now, or what is wrong with them.
    fn policy(&self) -> Result<Policy, String>;

    fn is_alive(&self, process: Process) -> bool;
    fn repository(&self) -> Option<&dyn Repository>;
}

pub trait Repository {
    /// Quick, and differs whenever HEAD, its branch or the stash has moved.
    fn refs_stamp(&self) -> u64;
    fn head(&self) -> Head;
    /// Newest first.
    fn stashes(&self) -> io::Result<Vec<CommitId>>;
    fn is_merging(&self) -> bool;
    /// From the top of the working tree to the checkout's root.
    fn prefix(&self) -> &Path;
    /// Whether git would take a word on its command line for a commit, and not for a path.
    fn is_revision(&self, word: &str) -> bool;
    fn parents(&self, commit: &str) -> io::Result<Vec<CommitId>>;
    fn index(&self) -> io::Result<Index>;
    fn trusts_modes(&self) -> bool;
    /// Sorted.
    fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>>;
    /// As checking out the commit would write it.
    fn file(&self, commit: &str, path: &Path) -> io::Result<Option<Found>>;
    /// Whether git's conversions, such as of line ends, make `text` into what the commit has.
    fn is_same_in_git(&self, commit: &str, path: &Path, text: &[u8]) -> io::Result<bool>;
    /// As checking it out at `path` would write it.
    fn blob(&self, id: &str, path: &Path) -> io::Result<Option<Text>>;
}
