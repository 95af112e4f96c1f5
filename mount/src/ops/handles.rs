//! Open files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fuser::FopenFlags;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::virtual_folder::Conversation;
use crate::drafts::{Draft, HandleId};
use crate::in_place::InPlaceFile;
use crate::inodes::{InodeId, Name};

#[derive(Clone)]
pub enum Handle {
    /// Reads its inode, and holds nothing of its own.
    Reader,
    /// A reader through which the kernel runs this inode as a program.
    Program(InodeId),
    /// Reads its session's draft while that lasts, and then as a `Reader`.
    DraftReader,
    InPlace {
        open: Arc<InPlaceFile>,
        opened_as: Option<Name>,
    },
    Draft {
        draft: Arc<Draft>,
        /// It skips the kernel's page cache.
        is_direct: bool,
    },
    Text(Arc<[u8]>),
    Control(Arc<Mutex<Conversation>>),
}

pub struct Opened {
    pub handle: HandleId,
    pub flags: FopenFlags,
}

pub fn can_write(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

#[derive(Default)]
pub struct Handles {
    open: Mutex<FxHashMap<HandleId, Handle>>,
    issued: AtomicU64,
}

impl Handles {
    pub fn next_id(&self) -> HandleId {
        self.issued.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn add(&self, handle: Handle, flags: FopenFlags) -> Opened {
        self.insert(self.next_id(), handle, flags)
    }

    pub fn insert(&self, id: HandleId, handle: Handle, flags: FopenFlags) -> Opened {
        self.open.lock().insert(id, handle);
        Opened { handle: id, flags }
    }

    /// A draft that has turned out to be a database is given as the file that it writes in place.
    pub fn get(&self, id: HandleId) -> io::Result<Handle> {
        let handle = self.open.lock().get(&id).cloned().ok_or(Errno::BADF)?;
        if let Handle::Draft { draft, .. } = &handle
            && let Some(open) = draft.database().cloned()
        {
            let opened_as = None;
            return Ok(Handle::InPlace { open, opened_as });
        }
        Ok(handle)
    }

    pub fn is_running(&self, inode: InodeId) -> bool {
        let runs = |handle: &Handle| matches!(handle, Handle::Program(id) if *id == inode);
        self.open.lock().values().any(runs)
    }

    pub fn remove(&self, id: HandleId) -> io::Result<Handle> {
        self.open.lock().remove(&id).ok_or(Errno::BADF.into())
    }
}
