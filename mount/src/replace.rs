//! Replacing a file on the disk in one step. [`Ready`] is the only way that it is done.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, RenameFlags, Uid, XattrFlags};
use rustix::io::Errno;

use crate::disk::{Bytes, descriptor_path, kind_of, open_in, reopen};
use crate::process;

/// A file has such a name only for a moment, unless the front is killed then.
const TEMPORARY_PREFIX: &str = ".leasefs-landing-";
const NEW_FILE_MODE: u32 = 0o666;
/// The kernel's limit for one extended attribute, and for the list of their names.
pub const XATTR_LIMIT: usize = 64 * 1024;
const ACCESS_LIST: &str = "system.posix_acl_access";

/// An empty file on `folder`'s filesystem that has no name.
pub fn scratch_in(folder: &File) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR;
    match open_in(folder, OsStr::new("."), flags, NEW_FILE_MODE) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::OPNOTSUPP) => {
            let name = temporary_name();
            let file = create(folder, &name)?;
            rustix::fs::unlinkat(folder, &name, AtFlags::empty())?;
            Ok(file)
        }
        outcome => outcome,
    }
}

pub fn scratch_with(folder: &File, content: &[u8]) -> io::Result<File> {
    let mut file = scratch_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}

/// Some filesystems write a rename to the disk before the data of the file that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// A power loss may leave the file empty, as it may after any unsynced rewrite.
    Unsynced,
    /// It holds bytes that a program was told are durable.
    Synced,
}

impl Durability {
    pub fn synced_if(is_needed: bool) -> Durability {
        if is_needed {
            Durability::Synced
        } else {
            Durability::Unsynced
        }
    }
}

/// A new file under a temporary name, which only a rename separates from its place.
pub struct Ready<'a> {
    folder: &'a File,
    temporary: Option<OsString>,
}

impl<'a> Ready<'a> {
    pub fn file(folder: &'a File, scratch: &File, durability: Durability) -> io::Result<Self> {
        if durability == Durability::Synced {
            scratch.sync_all()?;
        }
        Ready::made_by(folder, |name| {
            let source = descriptor_path(scratch);
            match rustix::fs::linkat(CWD, source, folder, name, AtFlags::SYMLINK_FOLLOW) {
                Err(Errno::NOENT | Errno::PERM | Errno::XDEV | Errno::OPNOTSUPP) => {
                    copy_as(folder, name, scratch)
                }
                outcome => Ok(outcome?),
            }
        })
    }

    pub fn symlink(folder: &'a File, target: &Path) -> io::Result<Self> {
        Ready::made_by(folder, |name| {
            Ok(rustix::fs::symlinkat(target, folder, name)?)
        })
    }

    /// Gives it the name `name`, in place of whatever had that.
    pub fn put(mut self, name: &OsStr) -> io::Result<()> {
        if let Some(temporary) = &self.temporary {
            rustix::fs::renameat(self.folder, temporary, self.folder, name)?;
        }
        self.temporary = None;
        Ok(())
    }

    /// As `put`, over a file that has no text to lose. A rename over it would have ext4 start to
    /// write the new one out, which it does not do for a new file on a plain disk.
    pub fn put_over_empty(self, name: &OsStr) -> io::Result<()> {
        let (folder, flags) = (self.folder, RenameFlags::EXCHANGE);
        let exchange =
            |temporary| rustix::fs::renameat_with(folder, temporary, folder, name, flags);
        match self.temporary.as_ref().map(exchange) {
            Some(Ok(())) => Ok(()),
            _ => self.put(name),
        }
    }

    fn made_by(folder: &'a File, make: impl FnOnce(&OsStr) -> io::Result<()>) -> io::Result<Self> {
        let name = temporary_name();
        let made = make(&name);
        let temporary = Some(name);
        let ready = Ready { folder, temporary };
        made.map(|()| ready)
    }
}

impl Drop for Ready<'_> {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // It may not exist, and the first error is the one to report.
            let _ = rustix::fs::unlinkat(self.folder, temporary, AtFlags::empty());
        }
    }
}

/// Copies a regular file's mode, and its owner and extended attributes as far as this user may.
pub fn copy_metadata(from: &File, to: &File) -> io::Result<()> {
    let (wanted, actual) = (rustix::fs::fstat(from)?, rustix::fs::fstat(to)?);
    if !kind_of(&wanted).is_file() {
        return Ok(());
    }
    if (wanted.st_uid, wanted.st_gid) != (actual.st_uid, actual.st_gid) {
        let (owner, group) = (Uid::from_raw(wanted.st_uid), Gid::from_raw(wanted.st_gid));
        let _ = rustix::fs::fchown(to, Some(owner), Some(group))
            .or_else(|_| rustix::fs::fchown(to, None, Some(group)));
    }
    // A list that the new file got from its folder would grant what the old one did not.
    let inherited = rustix::fs::fgetxattr(to, ACCESS_LIST, &mut [0u8; 0]).is_ok();
    if inherited {
        rustix::fs::fremovexattr(to, ACCESS_LIST)?;
    }
    copy_xattrs(from, to)?;
    if wanted.st_mode != actual.st_mode {
        rustix::fs::fchmod(to, Mode::from_raw_mode(wanted.st_mode))?;
    }
    Ok(())
}

pub fn is_temporary(name: &OsStr) -> bool {
    name.as_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())
}

/// Whether `name` is a temporary file of a front that no longer runs.
pub fn is_abandoned(name: &OsStr) -> bool {
    let maker = || {
        let rest = name.to_str()?.strip_prefix(TEMPORARY_PREFIX)?;
        rest.split_once('-')?.0.parse().ok()
    };
    maker().is_some_and(|maker| !process::exists(maker))
}

fn copy_xattrs(from: &File, to: &File) -> io::Result<()> {
    let from = descriptor_path(from);
    let mut names = Vec::with_capacity(XATTR_LIMIT);
    if rustix::fs::listxattr(&from, spare_capacity(&mut names)).unwrap_or(0) == 0 {
        return Ok(());
    }
    let mut value = vec![0; XATTR_LIMIT];
    // A write drops a file's capabilities.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names.split(|byte| *byte == 0).filter(is_kept) {
        let copied = rustix::fs::getxattr(&from, name, &mut value[..])
            .and_then(|size| rustix::fs::fsetxattr(to, name, &value[..size], XattrFlags::empty()));
        if let Err(errno @ (Errno::NOSPC | Errno::DQUOT)) = copied {
            return Err(errno.into());
        }
    }
    Ok(())
}

/// For filesystems that cannot give a name to an unnamed file.
fn copy_as(folder: &File, name: &OsStr, scratch: &File) -> io::Result<()> {
    let copy = create(folder, name)?;
    Bytes::of(reopen(scratch, OFlags::RDONLY)?)?.copy_to(0, &mut &copy)?;
    copy_metadata(scratch, &copy)?;
    copy.set_modified(scratch.metadata()?.modified()?)?;
    copy.sync_data()
}

fn create(folder: &File, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
    open_in(folder, name, flags, NEW_FILE_MODE)
}

fn temporary_name() -> OsString {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("{TEMPORARY_PREFIX}{}-{count}", std::process::id()).into()
}
