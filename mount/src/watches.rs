//! The folders whose changes are reported, which is what lets the kernel cache for a day.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::Warning;
use crate::fanotify::{Fanotify, FolderHandle};
use crate::file_handle::handle_at;
use crate::inodes::InodeId;

const WATCHED_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const UNWATCHED_LIFETIME: Duration = Duration::from_secs(1);

/// Filesystems that can change on a far side, unknown to this kernel. The numbers are statfs(2)'s.
const SHARED: [u32; 12] = [
    0x6573_5546, // FUSE, and so virtiofs and sshfs
    0x0000_6969, // NFS
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB 2
    0x0102_1997, // 9P
    0x00c3_6400, // Ceph
    0x786f_4256, // VirtualBox
    0x6b41_4653, // kAFS
    0x5346_414f, // OpenAFS
    0x0bd0_0bd0, // Lustre
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
];

pub struct Watches {
    pub fanotify: Option<Arc<Fanotify>>,
    folders: Mutex<FxHashMap<FolderHandle, InodeId>>,
    has_failed: AtomicBool,
    is_shared: AtomicBool,
}

impl Watches {
    pub fn new() -> Watches {
        let fanotify = Fanotify::new().ok().map(Arc::new);
        Watches {
            has_failed: AtomicBool::new(fanotify.is_none()),
            is_shared: AtomicBool::new(false),
            fanotify,
            folders: Mutex::default(),
        }
    }

    /// Why changes may go unreported, if they may.
    pub fn gap(&self) -> Option<Warning> {
        if self.is_shared.load(Ordering::Relaxed) {
            return Some(Warning::Shared);
        }
        (self.has_failed.load(Ordering::Relaxed)).then_some(Warning::Unwatched)
    }

    pub fn cache_lifetime(&self) -> Duration {
        match self.gap() {
            None => WATCHED_LIFETIME,
            Some(_) => UNWATCHED_LIFETIME,
        }
    }

    /// False if it is worth trying again, because the folder's mode may change.
    pub fn add(&self, id: InodeId, folder: &File) -> bool {
        if rustix::fs::fstatfs(folder).is_ok_and(|found| SHARED.contains(&(found.f_type as u32))) {
            self.is_shared.store(true, Ordering::Relaxed);
        }
        let Some(fanotify) = &self.fanotify else {
            return true;
        };
        let watched = handle_at(folder, c"").and_then(|handle| {
            self.folders.lock().insert(handle, id);
            fanotify.watch(folder)
        });
        match watched {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return false,
            Err(_) => self.has_failed.store(true, Ordering::Relaxed),
            Ok(()) => {}
        }
        true
    }

    pub fn folder(&self, handle: &FolderHandle) -> Option<InodeId> {
        self.folders.lock().get(handle).copied()
    }

    pub fn folders(&self) -> Vec<InodeId> {
        self.folders.lock().values().copied().collect()
    }

    pub fn remove(&self, handle: &FolderHandle) -> Option<InodeId> {
        self.folders.lock().remove(handle)
    }
}
