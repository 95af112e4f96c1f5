//! What the filesystem does, one group of operations per file.
//!
//! Locks are taken in this order: a draft's judge, turns, a draft's staging, `names`, then any one
//! of the rest. The gate is called with at most the first two held.

mod announcer;
mod attributes;
mod bypass;
mod closing;
mod creating;
mod draft;
mod editor;
mod file_locks;
mod files;
mod handles;
mod hard_links;
mod landing;
mod lookup;
mod redirects;
mod removing;
mod saving;
mod virtual_folder;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fuser::{INodeNo, Notifier};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;

use crate::disk::{Disk, device_at, reopen};
use crate::gate::Gate;
use crate::locks::Locks;
use crate::process;
use crate::tree::{Name, NodeId, ROOT, Tree};
use crate::turns::Turns;
use crate::workers::Workers;

pub use attributes::{Attributes, Changes};
pub use creating::{Maker, NewNode};
pub use editor::Editor;
pub use files::Write;
pub use handles::Opened;
pub use lookup::Entry;

type Deferred<T> = Box<dyn FnOnce(&Volume) -> io::Result<T> + Send>;

/// An operation's answer, or the rest of its work when that may wait and so needs a worker.
pub enum Step<T> {
    Done(T),
    Later(Deferred<T>),
}

impl<T> Step<T> {
    fn later(work: impl FnOnce(&Volume) -> io::Result<T> + Send + 'static) -> io::Result<Step<T>> {
        Ok(Step::Later(Box::new(work)))
    }

    /// Completes the operation on this thread, which must be a worker.
    fn complete(self, volume: &Volume) -> io::Result<T> {
        match self {
            Step::Done(value) => Ok(value),
            Step::Later(work) => work(volume),
        }
    }
}

pub struct Volume {
    pub workers: Arc<Workers>,
    pub disk: Disk,
    gate: Arc<dyn Gate>,
    /// Keeps the disk's names and the tree's in step. Written to take a name from an inode.
    names: RwLock<()>,
    tree: Mutex<Tree>,
    handles: handles::Handles,
    drafts: Mutex<FxHashMap<NodeId, Arc<draft::Draft>>>,
    redirects: redirects::Redirects,
    turns: Arc<Turns>,
    locks: Locks,
    watcher: bypass::Watcher,
    kernel: OnceLock<Kernel>,
    is_root: bool,
    umask: u32,
}

/// What exists only once the filesystem is mounted.
struct Kernel {
    notifier: Notifier,
    device: u64,
    announcer: announcer::Announcer,
}

impl Volume {
    pub fn new(disk: Disk, gate: Arc<dyn Gate>) -> io::Result<Volume> {
        Ok(Volume {
            workers: Arc::default(),
            tree: Mutex::new(Tree::new(&rustix::fs::fstat(disk.root())?)),
            disk,
            gate,
            names: RwLock::default(),
            handles: handles::Handles::default(),
            drafts: Mutex::default(),
            redirects: redirects::Redirects::default(),
            turns: Arc::default(),
            locks: Locks::default(),
            watcher: bypass::Watcher::new(),
            kernel: OnceLock::new(),
            is_root: rustix::process::geteuid().is_root(),
            umask: process::own_umask(),
        })
    }

    /// Starts the background threads. Call it once mounted, before any request is served.
    pub fn start(self: &Arc<Self>, notifier: Notifier, mount_point: &Path) -> io::Result<()> {
        let device = device_at(CWD, mount_point)?;
        let announcer = announcer::Announcer::start(mount_point, device)?;
        self.kernel.get_or_init(|| Kernel {
            notifier,
            device,
            announcer,
        });
        self.start_watching()
    }

    fn run<T>(
        &self,
        may_wait: bool,
        work: impl FnOnce(&Volume) -> io::Result<T> + Send + 'static,
    ) -> io::Result<Step<T>> {
        if may_wait {
            Step::later(work)
        } else {
            work(self).map(Step::Done)
        }
    }

    fn device(&self) -> u64 {
        self.kernel.get().map_or(0, |kernel| kernel.device)
    }

    fn path_of(&self, name: &Name) -> io::Result<PathBuf> {
        let mut path = self.tree.lock().path(name.folder)?;
        path.push(&*name.file);
        Ok(path)
    }

    /// A descriptor for the node's inode, good for its attributes and as a parent.
    fn locate(&self, id: NodeId) -> io::Result<Arc<File>> {
        if id == ROOT {
            return Ok(Arc::clone(self.disk.root()));
        }
        let _names = self.names.read();
        match self.place(id)? {
            Place::Descriptor(file) => Ok(file),
            Place::Path(path) => self.open_path(&path, OFlags::PATH).map(Arc::new),
        }
    }

    fn open_node(&self, id: NodeId, flags: OFlags) -> io::Result<File> {
        let _names = self.names.read();
        // A FIFO may have been put in the file's place round the mount.
        let flags = flags | OFlags::NONBLOCK;
        match self.place(id)? {
            Place::Descriptor(file) => reopen(&file, flags),
            Place::Path(path) => self.open_path(&path, flags),
        }
    }

    fn place(&self, id: NodeId) -> io::Result<Place> {
        let tree = self.tree.lock();
        let node = tree.node(id)?;
        match &node.descriptor {
            Some(file) => Ok(Place::Descriptor(Arc::clone(file))),
            None if id == ROOT || node.is_reached_by_name() => tree.path(id).map(Place::Path),
            None => Err(Errno::STALE.into()),
        }
    }

    /// ESTALE makes the kernel look the path up afresh, which is right when the disk has changed.
    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let outcome = self.disk.open_with(path, flags);
        outcome.map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Errno::STALE.into(),
            _ => error,
        })
    }

    /// Never waits.
    fn invalidate_attributes(&self, id: NodeId) {
        self.notify(|kernel| kernel.inval_inode(INodeNo(id), -1, 0));
    }

    /// Drops cached attributes, and a file's pages or a folder's listing. Waits for reads in flight.
    fn invalidate_content(&self, id: NodeId) {
        self.notify(|kernel| kernel.inval_inode(INodeNo(id), 0, 0));
    }

    /// Waits for the folder's kernel lock: never call it with a turn, or for a request that has it.
    fn invalidate_name(&self, name: &Name) {
        self.notify(|kernel| kernel.inval_entry(INodeNo(name.folder), &name.file));
        self.invalidate_content(name.folder);
    }

    fn notify(&self, send: impl FnOnce(&Notifier) -> io::Result<()>) {
        // It fails only when the kernel has nothing cached to drop.
        let _ = self.kernel.get().map(|kernel| send(&kernel.notifier));
    }
}

enum Place {
    Descriptor(Arc<File>),
    Path(PathBuf),
}
