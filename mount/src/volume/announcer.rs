//! Waking file watchers once a save has landed.
//!
//! The kernel tells watchers of a write when it is made, which is before it lands, and only if they
//! watch the folder or the draft's own inode. A filesystem cannot send such events itself. So a
//! thread sets the file's modification time through the mount, and that request changes nothing.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;

use super::virtual_folder::FOLDER_NAME;
use super::{Attributes, Entry, Volume, device_at};
use crate::gate::Caller;
use crate::tree::{Name, NodeId, Role};

/// Lets the save be answered first, and gathers a burst of saves into one round.
const DELAY: Duration = Duration::from_millis(10);
const BACKLOG: usize = 16 * 1024;

pub struct Announcer {
    paths: Sender<PathBuf>,
    thread: Caller,
    /// The node that the thread has just looked up by its id.
    alias: AtomicU64,
}

impl Announcer {
    pub fn start(mount_point: &Path, device: u64) -> io::Result<Announcer> {
        let mount_point = mount_point.to_owned();
        let (paths, queue) = bounded(BACKLOG);
        let (introduce, introduction) = bounded(1);
        let builder = thread::Builder::new().name("leasefs-announce".into());
        builder.spawn(move || {
            let thread = rustix::thread::gettid().as_raw_pid().unsigned_abs();
            let is_safe = leave_descriptors_behind();
            if introduce.send(Caller { thread }).is_ok() && is_safe {
                serve(&queue, &mount_point, device);
            }
        })?;
        let thread = introduction.recv().map_err(io::Error::other)?;
        Ok(Announcer {
            paths,
            thread,
            alias: AtomicU64::new(0),
        })
    }
}

impl Volume {
    /// Wakes the watchers of `name`'s folder, of node `id`, and of the versions before it.
    pub(super) fn announce(&self, name: &Name, id: NodeId) {
        let (Ok(announcer), Ok(path)) = (self.announcer(), self.path_of(name)) else {
            return;
        };
        let elders = self.tree.lock().elders_of(id);
        let aliases = elders.iter().map(|id| format!("{FOLDER_NAME}/{id}").into());
        for path in aliases.chain([path]) {
            // With this much waiting, watchers have been told plenty.
            let _ = announcer.paths.try_send(path);
        }
    }

    pub(super) fn is_announcer(&self, caller: Caller) -> bool {
        self.announcer()
            .is_ok_and(|announcer| announcer.thread == caller)
    }

    /// A superseded node has no name, so the announcer finds it by its id in the virtual folder.
    pub(super) fn lookup_for_announcer(&self, file: &OsStr) -> io::Result<Entry> {
        let id = file
            .to_str()
            .and_then(|id| id.parse().ok())
            .ok_or(Errno::NOENT)?;
        if !self.is_superseded(id) {
            return Err(Errno::NOENT.into());
        }
        let entry = self.private_entry(id)?;
        self.announcer()?.alias.store(id, Ordering::Relaxed);
        Ok(entry)
    }

    pub(super) fn answer_announcer(&self, id: NodeId) -> io::Result<Attributes> {
        // If a race has left the old version cached under the file's name, ESTALE replaces it.
        let is_alias = self.announcer()?.alias.swap(0, Ordering::Relaxed) == id;
        if self.is_superseded(id) && !is_alias {
            return Err(Errno::STALE.into());
        }
        self.attributes(id)
    }

    fn announcer(&self) -> io::Result<&Announcer> {
        Ok(&self.kernel.get().ok_or(Errno::NOTCONN)?.announcer)
    }

    fn is_superseded(&self, id: NodeId) -> bool {
        let tree = self.tree.lock();
        tree.node(id)
            .is_ok_and(|node| node.role == Role::Superseded)
    }
}

fn serve(queue: &Receiver<PathBuf>, mount_point: &Path, device: u64) {
    while let Ok(first) = queue.recv() {
        thread::sleep(DELAY);
        let paths: FxHashSet<_> = queue.try_iter().chain([first]).collect();
        // It is no loss if the files or the mount are gone by now.
        let _ = touch_all(&paths, mount_point, device);
    }
}

fn touch_all(paths: &FxHashSet<PathBuf>, mount_point: &Path, device: u64) -> io::Result<()> {
    let root = rustix::fs::open(mount_point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if device_at(&root, Path::new(""))? != device {
        return Ok(());
    }
    let at = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    // A change of this time alone is reported as a change of content.
    let times = Timestamps {
        last_access: at(UTIME_OMIT),
        last_modification: at(UTIME_NOW),
    };
    for path in paths {
        let _ = rustix::fs::utimensat(&root, path, &times, AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(())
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
