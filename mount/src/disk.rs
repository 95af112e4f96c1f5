//! The real folder under the mount.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, StatxFlags};
use rustix::io::Errno;

/// The real folder, reached by a descriptor that was opened before mounting.
///
/// It never follows a symlink, so no path can lead it back into the mount.
#[derive(Clone, Debug)]
pub struct Disk {
    root: Arc<File>,
}

impl Disk {
    pub fn open(root: &Path) -> io::Result<Disk> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = Arc::new(rustix::fs::open(root, flags, Mode::empty())?.into());
        Ok(Disk { root })
    }

    /// A folder inside this one, which it stays with if that is renamed.
    pub fn folder(&self, path: &Path) -> io::Result<Disk> {
        let root = self.open_with(path, OFlags::RDONLY | OFlags::DIRECTORY)?;
        Ok(Disk { root: root.into() })
    }

    /// Opens for reading, without waiting on a FIFO.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlags::RDONLY | OFlags::NONBLOCK)
    }

    /// Describes a symlink itself, not its target.
    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.open_with(path, OFlags::PATH)?.metadata()
    }

    /// A path to the real folder that also works while the mount covers it.
    pub fn proc_path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.root.as_raw_fd()).into()
    }

    pub(crate) fn root(&self) -> &Arc<File> {
        &self.root
    }

    pub(crate) fn open_with(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let is_root = path.as_os_str().is_empty();
        let file = rustix::fs::openat2(
            &self.root,
            if is_root { Path::new(".") } else { path },
            flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
        )?;
        Ok(file.into())
    }
}

/// An inode of the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    pub fn of(file: &File) -> io::Result<Identity> {
        Ok((&rustix::fs::fstat(file)?).into())
    }
}

impl From<&Stat> for Identity {
    fn from(stat: &Stat) -> Identity {
        Identity {
            device: stat.st_dev,
            inode: stat.st_ino,
        }
    }
}

/// The first `size` bytes of a file that is open for reading.
#[derive(Clone)]
pub(crate) struct Bytes {
    pub file: Arc<File>,
    pub size: u64,
}

impl Bytes {
    pub fn of(file: File) -> io::Result<Bytes> {
        let size = file.metadata()?.len();
        let file = Arc::new(file);
        Ok(Bytes { file, size })
    }

    /// Whether these are all the bytes of the inode with that `stat`.
    pub fn is(&self, stat: &Stat) -> io::Result<bool> {
        Ok(Identity::of(&self.file)? == stat.into() && self.size == stat.st_size as u64)
    }

    /// At most `limit` bytes from `offset`.
    pub fn read(&self, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        let available = usize::try_from(self.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        read_at(&self.file, offset, limit.min(available))
    }

    /// Copies everything from `offset` on to `target`'s position.
    pub fn copy_to(&self, offset: u64, target: &mut impl io::Write) -> io::Result<()> {
        if offset < self.size {
            let mut source = &*self.file;
            source.seek(SeekFrom::Start(offset))?;
            io::copy(&mut source.take(self.size - offset), target)?;
        }
        Ok(())
    }
}

/// Names what a descriptor refers to, for the calls that refuse an `O_PATH` descriptor.
pub(crate) fn descriptor_path(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

pub(crate) fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    let path = descriptor_path(file);
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.into())
}

pub(crate) fn open_in(folder: &File, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(mode))?.into())
}

pub(crate) fn stat_in(folder: &File, name: &OsStr) -> io::Result<Stat> {
    Ok(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// The device number of the filesystem at a path, found without sending it a request.
pub(crate) fn device_at(folder: impl AsFd, path: impl rustix::path::Arg) -> io::Result<u64> {
    let flags = AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH;
    let found = rustix::fs::statx(folder, path, flags, StatxFlags::empty())?;
    Ok(rustix::fs::makedev(
        found.stx_dev_major,
        found.stx_dev_minor,
    ))
}

pub(crate) fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The names in a folder, each with whether it is a folder itself.
pub(crate) fn children(folder: &File) -> io::Result<Vec<(OsString, bool)>> {
    std::fs::read_dir(descriptor_path(folder))?
        .map(|entry| {
            let entry = entry?;
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            Ok((entry.file_name(), is_folder))
        })
        .collect()
}

pub(crate) fn is_dot(name: &OsStr) -> bool {
    matches!(name.as_bytes(), b"." | b"..")
}

/// At most `limit` bytes from `offset`; fewer only at the end of the file.
pub(crate) fn read_at(file: &File, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit);
    while bytes.len() < limit {
        let at = offset + bytes.len() as u64;
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), at) {
            Ok(0) => break,
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    bytes.truncate(limit);
    Ok(bytes)
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
