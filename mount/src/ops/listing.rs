//! Listing a folder.
//!
//! An offset is the hash of a name, and entries come in that order. So it stays valid while entries
//! come and go, which the disk's own offsets do not on overlayfs or an older tmpfs once the folder
//! is opened again. And a listing needs no OPENDIR.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{FileType, OFlags, RawDir};

use super::virtual_folder::{AddEntry, VirtualFolder};
use crate::disk::{if_present, is_dot, stat_in};
use crate::inodes::{InodeId, Name, is_virtual};
use crate::replace;
use crate::tree::{Entry, Tree};

/// The offset after the last entry.
const END: u64 = i64::MAX as u64;
const MOST_UNFINISHED: usize = 32;

struct Listed {
    offset: u64,
    file: OsString,
    inode: u64,
    may_be_symlink: bool,
}

pub struct Listings {
    tree: Arc<Tree>,
    virtual_folder: Arc<VirtualFolder>,
    /// Saves reading a long folder again for each part of its listing.
    unfinished: Mutex<VecDeque<(InodeId, Vec<Listed>)>>,
}

impl Listings {
    pub fn new(tree: Arc<Tree>, virtual_folder: Arc<VirtualFolder>) -> Listings {
        Listings {
            tree,
            virtual_folder,
            unfinished: Mutex::default(),
        }
    }

    /// Offers `add` each entry after `offset`.
    pub fn list(&self, id: InodeId, offset: u64, add: AddEntry) -> io::Result<()> {
        if is_virtual(id) {
            return self.virtual_folder.list(offset, add);
        }
        if offset == END {
            return Ok(());
        }
        let folder = self.tree.open(id, OFlags::RDONLY | OFlags::DIRECTORY)?;
        self.tree.watch(id, &folder);
        let all = match self.take_unfinished(id) {
            Some(all) if offset > 0 => all,
            _ => read_sorted(&folder)?,
        };
        let first = all.partition_point(|listed| listed.offset <= offset);
        for (index, listed) in all.iter().enumerate().skip(first) {
            let Some(entry) = self.entry(&folder, id, listed)? else {
                continue;
            };
            let is_last = index + 1 == all.len();
            if !add(
                &listed.file,
                if is_last { END } else { listed.offset },
                &entry,
            ) {
                if let Some((id, _)) = entry.inode.filter(|_| !is_dot(&listed.file)) {
                    self.tree.forget(id, 1);
                }
                let mut unfinished = self.unfinished.lock();
                unfinished.retain(|(other, _)| *other != id);
                unfinished.truncate(MOST_UNFINISHED - 1);
                unfinished.push_front((id, all));
                break;
            }
        }
        Ok(())
    }

    fn take_unfinished(&self, id: InodeId) -> Option<Vec<Listed>> {
        let mut unfinished = self.unfinished.lock();
        let index = unfinished.iter().position(|(other, _)| *other == id)?;
        unfinished.remove(index).map(|(_, all)| all)
    }

    fn entry(&self, folder: &File, id: InodeId, listed: &Listed) -> io::Result<Option<Entry>> {
        if is_dot(&listed.file) {
            // The kernel shows their number and type, and counts no lookup.
            let stat = rustix::fs::fstat(folder)?;
            return Ok(Some(Entry::uncached(listed.inode, stat)));
        }
        let name = Name::new(id, &listed.file);
        if replace::is_temporary(&name.file) || name.is_virtual() || self.tree.is_unlisted(&name) {
            return Ok(None);
        }
        if listed.may_be_symlink
            && let Some(stored) = self.tree.stored_entry(&name)?
        {
            return Ok(Some(stored));
        }
        let _names = self.tree.reading_names();
        let stat = if_present(stat_in(folder, &name.file))?;
        Ok(stat.map(|stat| self.tree.entry(&name, Some(stat))))
    }
}

fn read_sorted(folder: &File) -> io::Result<Vec<Listed>> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let (mut listing, mut all) = (RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(entry) = listing.next() {
        let entry = entry?;
        let file = entry.file_name().to_bytes();
        all.push(Listed {
            offset: offset_of(file),
            file: OsStr::from_bytes(file).to_owned(),
            inode: entry.ino(),
            may_be_symlink: matches!(entry.file_type(), FileType::Symlink | FileType::Unknown),
        });
    }
    all.sort_unstable_by_key(|listed| listed.offset);
    Ok(all)
}

fn offset_of(file: &[u8]) -> u64 {
    match file {
        b"." => 1,
        b".." => 2,
        _ => {
            let mut hasher = DefaultHasher::new();
            hasher.write(file);
            3 + (hasher.finish() >> 2)
        }
    }
}
