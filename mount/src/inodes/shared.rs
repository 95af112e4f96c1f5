//! The inodes of copy-on-write files, which are told apart by name since several share a file.

use std::fs::File;
use std::sync::Arc;

use rustix::fs::Stat;

use super::{Inode, InodeId, InodeTable, MAX_DEPTH, Name};
use crate::disk::{Identity, kind_of};
use crate::shared::{FOLDER, MARK, STORE, is_marked};

/// Where a folder is, with the nearest folder of workspaces around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    Outside,
    Workspaces(InodeId),
    Store(InodeId),
}

impl Inode {
    pub(super) fn hide_sharing(&self, stat: &mut Stat) {
        if self.is_shared {
            stat.st_mode &= !MARK;
            stat.st_nlink = self.names.len() as _;
            // Each new workspace's link would count as a change.
            (stat.st_ctime, stat.st_ctime_nsec) = (stat.st_mtime, stat.st_mtime_nsec);
        }
    }
}

impl InodeTable {
    pub fn area_of(&self, mut folder: InodeId) -> Area {
        let mut is_in_store = false;
        for _ in 0..MAX_DEPTH {
            let Some(name) = self.inodes.get(&folder).and_then(|it| it.names.last()) else {
                break;
            };
            match (*name.file == *FOLDER, is_in_store) {
                (true, true) => return Area::Store(folder),
                (true, false) => return Area::Workspaces(folder),
                _ => (is_in_store, folder) = (*name.file == *STORE, name.folder),
            }
        }
        Area::Outside
    }

    pub fn is_shared(&self, id: InodeId) -> bool {
        self.get(id).is_ok_and(|inode| inode.is_shared)
    }

    pub(super) fn is_shared_file(&self, name: &Name, stat: &Stat) -> bool {
        is_marked(stat) && matches!(self.area_of(name.folder), Area::Store(_))
    }

    /// The inode that the table has for the file at `name`.
    pub fn find(&self, name: &Name, stat: &Stat) -> Option<InodeId> {
        let (identity, is_shared) = (stat.into(), self.is_shared_file(name, stat));
        let id = match is_shared {
            true => self.at(name),
            false => self.with_identity(identity),
        }?;
        let inode = self.inodes.get(&id)?;
        let is_same = !is_shared || (inode.is_shared && inode.identity == identity);
        (is_same && inode.kind == kind_of(stat)).then_some(id)
    }

    pub(super) fn insert_shared(&mut self, stat: &Stat) -> InodeId {
        let id = self.next_synthetic();
        let mut inode = Inode::new(id, stat, id);
        inode.is_shared = true;
        self.inodes.insert(id, inode);
        id
    }

    /// The inode's file is `copy` from now on.
    pub fn unshare(&mut self, id: InodeId, identity: Identity, copy: Arc<File>) {
        if let Some(inode) = self.inodes.get_mut(&id) {
            (inode.is_shared, inode.identity, inode.reader) = (false, identity, None);
            inode.descriptor = (inode.is_open() || inode.names.is_empty()).then_some(copy);
            self.by_identity.insert(identity, id);
        }
    }
}
