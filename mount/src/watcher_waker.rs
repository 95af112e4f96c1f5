//! Waking file watchers once a save has landed.
//!
//! The kernel tells watchers of a write when it is made, which is before it lands, and only if they
//! watch the folder or the draft's own inode. A filesystem cannot send such events itself. So a
//! thread sets the file's modification time through the mount, and that request changes nothing.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};

use crate::caller::Caller;
use crate::disk::device_at;
use crate::inodes::{InodeId, VIRTUAL_FOLDER};

/// Lets the save be answered first, and gathers a burst of saves into one round.
const DELAY: Duration = Duration::from_millis(10);
const BACKLOG: usize = 16 * 1024;
/// A superseded inode has no name, so the thread finds it under this one in the virtual folder.
const ALIAS: &str = "superseded";
const NOBODY: InodeId = 0;

#[derive(PartialEq, Eq, Hash)]
enum Target {
    Path(PathBuf),
    Superseded(InodeId),
}

#[derive(Default)]
pub struct WatcherWaker {
    /// The thread's id, and its queue.
    thread: OnceLock<(u32, Sender<Target>)>,
    aliased: Arc<AtomicU64>,
}

impl WatcherWaker {
    pub fn start(&self, mount_point: &Path, device: u64) -> io::Result<()> {
        let toucher = Toucher {
            mount_point: mount_point.to_owned(),
            device,
            aliased: Arc::clone(&self.aliased),
        };
        let (targets, queue) = bounded(BACKLOG);
        let (introduce, introduction) = bounded(1);
        let builder = thread::Builder::new().name("wake-watchers".into());
        builder.spawn(move || {
            let thread = rustix::thread::gettid().as_raw_pid().unsigned_abs();
            let is_safe = leave_descriptors_behind();
            if introduce.send(thread).is_ok() && is_safe {
                toucher.serve(&queue);
            }
        })?;
        let thread = introduction.recv().map_err(io::Error::other)?;
        self.thread.get_or_init(|| (thread, targets));
        Ok(())
    }

    /// Wakes the watchers of `path`, of its folder, and of the versions before it.
    pub fn wake(&self, path: PathBuf, elders: Vec<InodeId>) {
        let Some((_, targets)) = self.thread.get() else {
            return;
        };
        let elders = elders.into_iter().map(Target::Superseded);
        for target in elders.chain([Target::Path(path)]) {
            // With this much waiting, watchers have been told plenty.
            let _ = targets.try_send(target);
        }
    }

    pub fn is_behind(&self, caller: &Caller) -> bool {
        (self.thread.get()).is_some_and(|(thread, _)| *thread == caller.thread)
    }

    /// The inode that the alias leads to just now.
    pub fn aliased(&self) -> InodeId {
        self.aliased.load(Ordering::SeqCst)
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
        let alias = Path::new(VIRTUAL_FOLDER).join(ALIAS);
        for target in targets {
            match target {
                Target::Path(path) => touch(&root, path),
                Target::Superseded(id) => {
                    self.aliased.store(*id, Ordering::SeqCst);
                    touch(&root, &alias);
                    // Finding the alias gone makes the kernel let go of the inode.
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
/// would itself keep it open. With a table of its own, a killed front always goes away.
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
