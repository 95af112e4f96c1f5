//! Open files.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fuser::FopenFlags;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::draft::Draft;
use super::virtual_folder::Conversation;
use crate::gate::Caller;
use crate::tree::{Name, NodeId};

pub type HandleId = u64;

#[derive(Clone)]
pub enum Handle {
    /// Reads its node, and holds nothing of its own.
    Reader,
    /// A reader through which the kernel runs this node as a program.
    Program(NodeId),
    /// Writes straight to the disk.
    InPlace {
        file: Arc<File>,
        opener: Caller,
        opened_as: Option<Name>,
        /// Writes skip the kernel's page cache.
        is_direct: bool,
    },
    Draft {
        draft: Arc<Draft>,
        can_write: bool,
    },
    Text(Arc<[u8]>),
    Control(Arc<Mutex<Conversation>>),
}

pub struct Opened {
    pub handle: HandleId,
    pub flags: FopenFlags,
}

#[derive(Default)]
pub struct Handles {
    open: Mutex<FxHashMap<HandleId, Handle>>,
    issued: AtomicU64,
}

impl Handles {
    pub fn add(&self, handle: Handle, flags: FopenFlags) -> Opened {
        let id = self.issued.fetch_add(1, Ordering::Relaxed) + 1;
        self.open.lock().insert(id, handle);
        Opened { handle: id, flags }
    }

    pub fn get(&self, id: HandleId) -> io::Result<Handle> {
        self.open.lock().get(&id).cloned().ok_or(Errno::BADF.into())
    }

    pub fn is_running(&self, node: NodeId) -> bool {
        let runs = |handle: &Handle| matches!(handle, Handle::Program(id) if *id == node);
        self.open.lock().values().any(runs)
    }

    pub fn remove(&self, id: HandleId) -> io::Result<Handle> {
        self.open.lock().remove(&id).ok_or(Errno::BADF.into())
    }
}
