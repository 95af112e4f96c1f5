//! A file that is open for writing straight to the disk.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::ReadWriteFlags;

use crate::caller::Caller;
use crate::gatekeeper::Gatekeeper;
use crate::inodes::InodeId;
use crate::protocol::Change;
use crate::tree::Tree;

pub struct InPlaceFile {
    pub inode: InodeId,
    pub file: Arc<File>,
    pub opener: Caller,
    /// Writes skip the kernel's page cache.
    pub is_direct: bool,
    /// False for a database that was opened as a draft, until it is first written.
    pub is_admitted: AtomicBool,
    /// The gate sees each write first.
    pub is_inspected: bool,
}

impl InPlaceFile {
    pub fn is_admitted(&self) -> bool {
        self.is_admitted.load(Ordering::SeqCst)
    }

    /// Asks the gate, if it has not agreed yet.
    pub fn admit(&self, tree: &Tree, keeper: &Gatekeeper) -> io::Result<()> {
        if !self.is_admitted() {
            let path = tree.inodes().path(self.inode);
            // A file that has been unlinked concerns nobody.
            path.map_or(Ok(()), |path| keeper.admit_in_place(&self.opener, &path))?;
            self.is_admitted.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    pub fn admit_write(&self, tree: &Tree, keeper: &Gatekeeper, data: &[u8]) -> io::Result<()> {
        self.admit(tree, keeper)?;
        let path = tree.inodes().path(self.inode).ok();
        path.filter(|_| self.is_inspected).map_or(Ok(()), |path| {
            let (path, bytes) = (path.into(), data.to_vec());
            keeper.admit(&self.opener, Change::WriteInPlace { path, bytes })
        })
    }

    /// Writes at `offset`, or else at the end.
    pub fn write(&self, offset: Option<u64>, data: &[u8]) -> io::Result<usize> {
        let Some(offset) = offset else {
            // A program outside the mount may have moved the end that the kernel knows.
            let (data, append) = ([IoSlice::new(data)], ReadWriteFlags::APPEND);
            return Ok(rustix::io::pwritev2(&self.file, &data, 0, append)?);
        };
        self.file.write_at(data, offset)
    }

    /// The inodes on which the kernel may have cached what a write replaces.
    pub fn cached_copies(&self, tree: &Tree) -> Vec<InodeId> {
        let inodes = tree.inodes();
        let mut copies = inodes.twins_of(self.inode);
        let has_readers = (inodes.get(self.inode)).is_ok_and(|inode| inode.may_be_cached);
        copies.extend((self.is_direct && has_readers).then_some(self.inode));
        copies
    }
}
