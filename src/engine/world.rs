//! All that the engine may look at outside itself. It can change none of it: that takes an outcome.

use std::ffi::OsString;
use std::io;
use std::path::Path;

pub use leasefs_api::FileContent;
use leasefs_api::Text;
use leasefs_host::policy::Policy;
use leasefs_host::sessions::Process;
use leasefs_mount::Treatment;

use crate::repository::Repository;

/// The text that has nodes, which neither a symlink nor a missing file has.
pub fn source_text(found: Option<&FileContent>) -> Text {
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
    fn read(&self, path: &Path) -> io::Result<Option<FileContent>>;
    /// `None` for anything but a regular file.
    fn size_and_permissions(&self, path: &Path) -> Option<(u64, u32)> {
        let file = self.read(path).ok()??;
        Some((file.text.len() as u64, file.permissions?))
    }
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
