//! Reading and writing open files.

use std::io;
use std::sync::Arc;

use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::Errno;

use super::answer::{Answer, later, later_if};
use super::handles::{Handle, Handles};
use super::virtual_folder::{self, VirtualFolder};
use crate::caller::Caller;
use crate::disk::read_at;
use crate::drafts::{Drafts, HandleId};
use crate::gatekeeper::Gatekeeper;
use crate::in_place::InPlaceFile;
use crate::inodes::{InodeId, is_virtual};
use crate::tree::Tree;

#[derive(Clone, Copy)]
pub struct Write {
    /// `None` appends.
    pub offset: Option<u64>,
    /// `O_SYNC` or `O_DSYNC`. The kernel sends an FSYNC only after a write through its cache.
    pub is_synchronous: bool,
}

pub struct Files {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub drafts: Arc<Drafts>,
    pub handles: Arc<Handles>,
    pub virtual_folder: Arc<VirtualFolder>,
}

impl Files {
    pub fn read(
        &self,
        caller: Caller,
        id: InodeId,
        handle: HandleId,
        offset: u64,
        size: usize,
    ) -> io::Result<Answer<Vec<u8>>> {
        let read_inode = || read_at(&*self.tree.reader(id)?, offset, size);
        let bytes = match self.handles.get(handle)? {
            Handle::Reader | Handle::Program(_) => read_inode()?,
            Handle::DraftReader => match self.drafts.get(id) {
                Some(draft) => draft.read(&caller, offset, size)?,
                None => read_inode()?,
            },
            Handle::InPlace { open, .. } => read_at(&open.file, offset, size)?,
            Handle::Draft { draft, .. } => draft.read(&caller, offset, size)?,
            Handle::Text(text) => virtual_folder::slice(&text, offset, size),
            Handle::Control(conversation) => {
                return self.virtual_folder.read_answer(caller, conversation, size);
            }
        };
        Ok(Answer::Now(bytes))
    }

    pub fn write(
        self: &Arc<Self>,
        caller: Caller,
        handle: HandleId,
        write: Write,
        data: &[u8],
    ) -> io::Result<Answer<usize>> {
        match self.handles.get(handle)? {
            Handle::InPlace { open, .. } if open.is_admitted() && !open.is_inspected => {
                self.write_in_place(open, write, data)
            }
            Handle::InPlace { open, .. } => {
                let data = data.to_vec();
                later(self, move |this| {
                    open.admit_write(&this.tree, &this.keeper, &data)?;
                    this.write_in_place(open, write, &data)?.complete()
                })
            }
            Handle::Draft { draft, is_direct } => {
                let data = data.to_vec();
                later(self, move |this| {
                    draft.write(&caller, handle, write.offset, &data)?;
                    if is_direct && write.is_synchronous {
                        draft.sync()?;
                    }
                    let kernel = &this.tree.kernel;
                    let is_cached = || {
                        let inodes = this.tree.inodes();
                        (inodes.get(draft.inode)).is_ok_and(|inode| inode.may_be_cached)
                    };
                    if is_direct && !kernel.can_map_direct_files() && is_cached() {
                        kernel.invalidate_content(draft.inode);
                    }
                    Ok(data.len())
                })
            }
            Handle::Control(conversation) => conversation.lock().hear(data).map(Answer::Now),
            _ => Err(Errno::BADF.into()),
        }
    }

    /// Whether a change through this handle only has to reach the disk.
    pub fn is_plain(&self, handle: HandleId) -> bool {
        matches!(self.handles.get(handle), Ok(Handle::InPlace { open, .. })
            if open.is_admitted() && !self.tree.inodes().is_private(open.inode))
    }

    /// May wait, unless the handle `is_plain`.
    pub fn truncate(&self, handle: HandleId, size: u64) -> io::Result<()> {
        match self.handles.get(handle)? {
            Handle::InPlace { open, .. } => {
                self.reshape_in_place(&open, || open.file.set_len(size))
            }
            Handle::Draft { draft, .. } => {
                draft.reshape(handle, |staging, scratch| staging.truncate(size, scratch))
            }
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub fn allocate(
        self: &Arc<Self>,
        handle: HandleId,
        mode: FallocateFlags,
        offset: u64,
        length: u64,
    ) -> io::Result<Answer<()>> {
        later_if(!self.is_plain(handle), self, move |this| {
            match this.handles.get(handle)? {
                Handle::InPlace { open, .. } => this.reshape_in_place(&open, || {
                    Ok(rustix::fs::fallocate(&open.file, mode, offset, length)?)
                }),
                // Reserving space changes no content, and the draft is not the file to come.
                Handle::Draft { .. } if mode == FallocateFlags::KEEP_SIZE => Ok(()),
                Handle::Draft { draft, .. } => draft.reshape(handle, |staging, scratch| {
                    staging.allocate(mode, offset, length, scratch)
                }),
                _ => Err(Errno::OPNOTSUPP.into()),
            }
        })
    }

    /// Without a handle, the inode is a folder.
    pub fn sync(self: &Arc<Self>, id: InodeId, handle: Option<HandleId>) -> io::Result<Answer<()>> {
        if is_virtual(id) {
            return Ok(Answer::Now(()));
        }
        let handle = handle.map(|handle| self.handles.get(handle)).transpose()?;
        later(self, move |this| {
            match (handle, this.drafts.get(id)) {
                (Some(Handle::InPlace { open, .. }), _) => open.file.sync_all()?,
                (Some(Handle::Draft { .. } | Handle::DraftReader), Some(draft)) => draft.sync()?,
                _ => this.tree.open(id, OFlags::RDONLY)?.sync_all()?,
            }
            this.mark_synced(id);
            Ok(())
        })
    }

    fn write_in_place(
        self: &Arc<Self>,
        open: Arc<InPlaceFile>,
        write: Write,
        data: &[u8],
    ) -> io::Result<Answer<usize>> {
        let written = open.write(write.offset, data)?;
        let stale = open.cached_copies(&self.tree);
        let must_sync = open.is_direct && write.is_synchronous;
        later_if(must_sync || !stale.is_empty(), self, move |this| {
            for id in stale {
                this.tree.kernel.invalidate_content(id);
            }
            if must_sync {
                open.file.sync_all()?;
                this.mark_synced(open.inode);
            }
            Ok(written)
        })
    }

    fn reshape_in_place(
        &self,
        open: &InPlaceFile,
        reshape: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        open.admit(&self.tree, &self.keeper)?;
        reshape()?;
        let twins = self.tree.inodes().twins_of(open.inode);
        for twin in twins {
            self.tree.kernel.invalidate_content(twin);
        }
        Ok(())
    }

    fn mark_synced(&self, id: InodeId) {
        if let Ok(inode) = self.tree.inodes().get_mut(id) {
            inode.mark_synced();
        }
    }
}
