//! Waking file watchers once a save has landed.
//!
//! The kernel tells watchers of a write when it is made, which is before it lands, and only if they
//! watch the folder or the draft's own inode. A filesystem cannot send such events itself. So a
//! thread sets the file's modification time through the mount, and that request changes nothing.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;

use super::virtual_folder::FOLDER_NAME;
use super::{Attributes, Entry, Volume};
use crate::disk::device_at;
use crate::gate::Caller;
use crate::tree::{Name, NodeId, Role};

/// Lets the save be answered first, and gathers a burst of saves into one round.
const DELAY: Duration = Duration::from_millis(10);
const BACKLOG: usize = 16 * 1024;
/// A superseded node has no name, so the announcer finds it under this one in the virtual folder.
const ALIAS: &str = "superseded";
const NOBODY: NodeId = 0;

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Path(PathBuf),
    Superseded(NodeId),
}

pub struct Announcer {
    targets: Sender<Target>,
    thread: Caller,
    /// The node that the alias leads to just now.
    aliased: Arc<AtomicU64>,
}

impl Announcer {
    pub fn start(mount_point: &Path, device: u64) -> io::Result<Announcer> {
        let aliased = Arc::new(AtomicU64::new(NOBODY));
        let toucher = Toucher {
            mount_point: mount_point.to_owned(),
            device,
            aliased: Arc::clone(&aliased),
        };
        let (targets, queue) = bounded(BACKLOG);
        let (introduce, introduction) = bounded(1);
        let builder = thread::Builder::new().name("leasefs-announce".into());
        builder.spawn(move || {
            let thread = rustix::thread::gettid().as_raw_pid().unsigned_abs();
            let is_safe = leave_descriptors_behind();
            if introduce.send(Caller { thread }).is_ok() && is_safe {
                toucher.serve(&queue);
            }
        })?;
        let thread = introduction.recv().map_err(io::Error::other)?;
        Ok(Announcer {
            targets,
            thread,
            aliased,
        })
    }
}

impl Volume {
    /// Wakes the watchers of `name`'s folder, of node `id`, and of the versions before it.
    pub(super) fn announce(&self, name: &Name, id: NodeId) {
        let (Some(kernel), Ok(path)) = (self.kernel.get(), self.path_of(name)) else {
            return;
        };
        let elders = self.tree.lock().elders_of(id).into_iter();
        for target in elders.map(Target::Superseded).chain([Target::Path(path)]) {
            // With this much waiting, watchers have been told plenty.
            let _ = kernel.announcer.targets.try_send(target);
        }
    }

    pub(super) fn is_announcer(&self, caller: Caller) -> bool {
        self.kernel
            .get()
            .is_some_and(|kernel| kernel.announcer.thread == caller)
    }

    pub(super) fn lookup_alias(&self) -> io::Result<Entry> {
        let id = Some(self.aliased()).filter(|id| self.is_superseded(*id));
        self.private_entry(id.ok_or(Errno::NOENT)?)
    }

    pub(super) fn answer_announcer(&self, id: NodeId) -> io::Result<Attributes> {
        // If a race has left the old version cached under the file's name, ESTALE replaces it.
        if self.is_superseded(id) && self.aliased() != id {
            return Err(Errno::STALE.into());
        }
        self.attributes(id)
    }

    fn aliased(&self) -> NodeId {
        let kernel = self.kernel.get();
        kernel.map_or(NOBODY, |kernel| {
            kernel.announcer.aliased.load(Ordering::SeqCst)
        })
    }

    fn is_superseded(&self, id: NodeId) -> bool {
        let tree = self.tree.lock();
        tree.node(id)
            .is_ok_and(|node| node.role == Role::Superseded)
    }
}

struct Toucher {
    mount_point: PathBuf,
    device: u64,
    aliased: Arc<AtomicU64>,
}

impl Toucher {
    fn serve(&self, queue: &Receiver<Target>) {
        while let Ok(first) = queue.recv() {
            thread::sleep(DELAY);
            // It is no loss if the mount is gone by now.
            let _ = self.touch_all(&queue.try_iter().chain([first]).collect());
        }
    }

    fn touch_all(&self, targets: &FxHashSet<Target>) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(&self.mount_point, flags, Mode::empty())?;
        if device_at(&root, "")? != self.device {
            return Ok(());
        }
        let alias = Path::new(FOLDER_NAME).join(ALIAS);
        for target in targets {
            match target {
                Target::Path(path) => touch(&root, path),
                Target::Superseded(id) => {
                    self.aliased.store(*id, Ordering::SeqCst);
                    touch(&root, &alias);
                    // Finding the alias gone makes the kernel let go of the node.
                    self.aliased.store(NOBODY, Ordering::SeqCst);
                    touch(&root, &alias);
                }
            }
        }
        Ok(())
    }
}

fn touch(root: &OwnedFd, path: &Path) {
    let at = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    // A change of this time alone is reported as a change of content.
    let times = Timestamps {
        last_access: at(UTIME_OMIT),
        last_modification: at(UTIME_NOW),
    };
    let _ = rustix::fs::utimensat(root, path, &times, AtFlags::SYMLINK_NOFOLLOW);
}

/// A thread that waits for its own filesystem cannot be killed until `/dev/fuse` is closed, and
/// would itself keep it open. With a table of its own, a killed daemon always goes away.
fn leave_descriptors_behind() -> bool {
    // SAFETY: only this thread's copies are closed, and it uses no descriptor made by another.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        ) == 0
    }
}
