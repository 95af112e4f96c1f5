//! Lists a file or a folder on the disk, looking through the placeholders of shared folders.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_mount::{Disk, shared};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Dir, FileType, Stat};

use super::parallel::in_parallel;

pub struct Item {
    /// From the top of the checkout.
    pub path: PathBuf,
    /// From the root of the disk.
    pub source: PathBuf,
    pub stat: Stat,
    /// It is a file that the store shares between workspaces.
    pub is_shared: bool,
}

impl Item {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    pub fn size(&self) -> u64 {
        self.stat.st_size.cast_unsigned()
    }

    /// Differs for each version of each file. A shared one never changes, but gains links.
    pub fn version(&self) -> String {
        let stat = &self.stat;
        let (seconds, nanoseconds) = match self.is_shared {
            true => (stat.st_mtime, stat.st_mtime_nsec),
            false => (stat.st_ctime, stat.st_ctime_nsec),
        };
        let (device, inode, size) = (stat.st_dev, stat.st_ino, stat.st_size);
        format!("{device:x}-{inode:x}-{size:x}-{seconds:x}-{nanoseconds:x}")
    }
}

pub struct Scanner<'a> {
    pub disk: &'a Disk,
    /// The top of the checkout, from the root of the disk.
    pub top: &'a Path,
    /// Where placeholders lead, from the root of the disk.
    pub store: Option<&'a Path>,
    pub is_wanted: &'a (dyn Fn(&Path) -> bool + Sync),
}

impl Scanner<'_> {
    /// Shallower items come first. What goes meanwhile is left out, and so are sockets and
    /// the like. Folders that may not be read are added to `unreadable`.
    pub fn scan(&self, path: &Path, unreadable: &Mutex<Vec<PathBuf>>) -> io::Result<Vec<Item>> {
        let source = self.top.join(path);
        let denied = || unreadable.lock().push(path.to_owned());
        let (mut items, mut level) = (Vec::new(), Vec::new());
        if let Some(parent) = open(self.disk, source.parent().unwrap_or(&source), denied)? {
            level.extend(self.item(&parent, path.to_owned(), source)?);
        }
        while !level.is_empty() {
            let folders = Vec::from_iter(level.iter().filter(|it| it.kind().is_dir()));
            let below = Mutex::new(Vec::new());
            in_parallel(&folders, |folders| {
                let mut found = Vec::new();
                for folder in folders {
                    self.list(folder, &mut found, unreadable)?;
                }
                below.lock().append(&mut found);
                Ok(())
            })?;
            items.append(&mut level);
            level = below.into_inner();
        }
        Ok(items)
    }

    fn list(
        &self,
        Item { path, source, .. }: &Item,
        found: &mut Vec<Item>,
        unreadable: &Mutex<Vec<PathBuf>>,
    ) -> io::Result<()> {
        let Some(folder) = open(self.disk, source, || unreadable.lock().push(path.clone()))? else {
            return Ok(());
        };
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                found.extend(self.item(&folder, path.join(name), source.join(name))?);
            }
        }
        Ok(())
    }

    fn item(&self, folder: &File, path: PathBuf, source: PathBuf) -> io::Result<Option<Item>> {
        let name = source.file_name().filter(|_| (self.is_wanted)(&path));
        let stat = |name| rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        let Some((name, stat)) = name.zip(name.and_then(stat)) else {
            return Ok(None);
        };
        let kind = FileType::from_raw_mode(stat.st_mode);
        if let Some(store) = self.store.filter(|_| kind.is_symlink())
            && let Ok(target) = rustix::fs::readlinkat(folder, name, Vec::new())
            && let Some(entry) = shared::entry_of(target.as_bytes())
        {
            return self.item(&self.disk.open_file(store)?, path, store.join(entry));
        }
        let is_stored = self.store.is_some_and(|store| source.starts_with(store));
        let item = Item {
            is_shared: is_stored && shared::is_marked(&stat),
            path,
            source,
            stat,
        };
        Ok((kind.is_file() || kind.is_dir() || kind.is_symlink()).then_some(item))
    }
}

/// `None` for what has gone, has become a symlink, or may not be read.
pub fn open(disk: &Disk, path: &Path, denied: impl FnOnce()) -> io::Result<Option<File>> {
    let error = match disk.open_file(path) {
        Ok(file) => return Ok(Some(file)),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::PermissionDenied => denied(),
        ErrorKind::NotFound | ErrorKind::NotADirectory => {}
        _ if error.raw_os_error() == Some(libc::ELOOP) => {}
        _ => return Err(error),
    }
    Ok(None)
}
