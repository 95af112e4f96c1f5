//! Noticing changes that go round the mount, which is what lets the kernel cache for a day.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::AtFlags;

use super::{Volume, virtual_folder};
use crate::disk::{children, if_present, kind_of, stat_in};
use crate::fanotify::{Event, Fanotify, FolderHandle};
use crate::file_handle::handle_at;
use crate::gate::Treatment;
use crate::replace;
use crate::tree::{Name, NodeId, ROOT};
use crate::workers::contain_panic;

const WATCHED_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const UNWATCHED_LIFETIME: Duration = Duration::from_secs(1);
/// Lets a program finish its save, and the kernel merge the events of the mount's own writes.
const SETTLING: Duration = Duration::from_millis(40);

pub struct Watcher {
    fanotify: Option<Arc<Fanotify>>,
    folders: Mutex<FxHashMap<FolderHandle, NodeId>>,
    is_complete: AtomicBool,
}

impl Watcher {
    pub fn new() -> Watcher {
        let fanotify = Fanotify::new().ok().map(Arc::new);
        Watcher {
            is_complete: AtomicBool::new(fanotify.is_some()),
            fanotify,
            folders: Mutex::default(),
        }
    }

    /// False once a folder could not be watched.
    pub fn is_complete(&self) -> bool {
        self.is_complete.load(Ordering::Relaxed)
    }
}

type Visit<'a> = &'a mut dyn FnMut(&File, &Name) -> ControlFlow<()>;

impl Volume {
    pub fn is_watched(&self) -> bool {
        self.watcher.is_complete()
    }

    pub(super) fn cache_lifetime(&self) -> Duration {
        if self.watcher.is_complete() {
            WATCHED_LIFETIME
        } else {
            UNWATCHED_LIFETIME
        }
    }

    pub(super) fn start_watching(self: &Arc<Self>) -> io::Result<()> {
        self.watch(ROOT, self.disk.root());
        let volume = Arc::clone(self);
        // Ignored folders are watched from their first use. Governed ones matter before that.
        self.workers
            .run(move || _ = volume.walk_governed(ROOT, &mut sweep));
        if let Some(fanotify) = self.watcher.fanotify.clone() {
            let volume = Arc::downgrade(self);
            let builder = thread::Builder::new().name("leasefs-watch".into());
            builder.spawn(move || serve(&fanotify, &volume))?;
        }
        Ok(())
    }

    /// Must come before anything in the folder is read for the kernel to cache.
    pub(super) fn watch(&self, id: NodeId, folder: &File) {
        let Some(fanotify) = &self.watcher.fanotify else {
            return;
        };
        if self.tree.lock().node(id).is_ok_and(|node| node.is_watched) {
            return;
        }
        let watched = handle_at(folder, c"").and_then(|handle| {
            self.watcher.folders.lock().insert(handle, id);
            fanotify.watch(folder)
        });
        match watched {
            Ok(()) => self.set_watched(id, true),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(_) => self.watcher.is_complete.store(false, Ordering::Relaxed),
        }
    }

    /// Watches `top` and the folders below it that are not free, and visits their files.
    pub(super) fn walk_governed(&self, top: NodeId, visit: Visit) -> ControlFlow<()> {
        let mut waiting = vec![top];
        while let Some(id) = waiting.pop() {
            let Ok(folder) = self.folder(id) else {
                continue;
            };
            for (file, is_folder) in children(&folder).unwrap_or_default() {
                let name = Name::new(id, &file);
                if !is_folder {
                    visit(&folder, &name)?;
                } else if self.is_governed_folder(&name) {
                    waiting.extend(self.enter(&folder, &name));
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Enters a name into the tree without telling the kernel.
    pub(super) fn enter(&self, folder: &File, name: &Name) -> io::Result<NodeId> {
        let _names = self.names.read();
        let stat = stat_in(folder, &name.file)?;
        Ok(self.tree.lock().enter(name, &stat))
    }

    fn is_governed_folder(&self, name: &Name) -> bool {
        self.treat(name, true)
            .is_ok_and(|(_, treatment)| treatment != Treatment::Free)
    }

    fn handle_event(&self, event: &Event) {
        match event {
            Event::Changed(handle, file) => {
                let id = self.watcher.folders.lock().get(handle).copied();
                // An error means that the folder is gone too, which has an event of its own.
                let _ = id.map(|id| self.refresh(id, file));
            }
            Event::Deleted(handle) => {
                // A new folder may get the same inode number, and with it the same node.
                let id = self.watcher.folders.lock().remove(handle);
                if let Some(id) = id {
                    self.set_watched(id, false);
                }
            }
            Event::Overflowed => {
                let known = self.tree.lock().named_nodes();
                for (name, _) in known {
                    let _ = self.reconcile(&name);
                }
                let folders: Vec<_> = self.watcher.folders.lock().values().copied().collect();
                for id in folders {
                    let _ = self.reveal_new_names(id);
                }
                let _ = self.walk_governed(ROOT, &mut sweep);
                self.gate.bypassed(Path::new(""));
            }
        }
    }

    /// The kernel may have cached that these names are absent.
    fn reveal_new_names(&self, folder: NodeId) -> io::Result<()> {
        for (file, _) in children(&*self.locate(folder)?)? {
            let name = Name::new(folder, &file);
            if self.tree.lock().at(&name).is_none() {
                self.invalidate_name(&name);
            }
        }
        Ok(())
    }

    fn set_watched(&self, id: NodeId, is_watched: bool) {
        if let Ok(node) = self.tree.lock().node_mut(id) {
            node.is_watched = is_watched;
        }
    }

    fn refresh(&self, folder: NodeId, file: &OsStr) -> io::Result<()> {
        if file == "." {
            self.invalidate_attributes(folder);
            return Ok(());
        }
        let name = Name::new(folder, file);
        if virtual_folder::covers(&name) || replace::is_temporary(file) {
            return Ok(());
        }
        let is_folder = self.reconcile(&name)?;
        self.gate.bypassed(&self.path_of(&name)?);
        if is_folder && self.is_governed_folder(&name) {
            // Files may have been put into a new folder before it was watched.
            let id = self.enter(&*self.locate(folder)?, &name)?;
            let _ = self.walk_governed(id, &mut |_, name| {
                let _ = self.path_of(name).map(|path| self.gate.bypassed(&path));
                ControlFlow::Continue(())
            });
        }
        Ok(())
    }

    /// Brings the tree and the kernel up to date with `name`, and says whether it is a folder.
    fn reconcile(&self, name: &Name) -> io::Result<bool> {
        let folder = self.locate(name.folder)?;
        let names = self.names.write();
        let stat = if_present(stat_in(&folder, &name.file))?;
        let mut tree = self.tree.lock();
        let (was, is) = (
            tree.at(name),
            stat.and_then(|stat| tree.with_identity((&stat).into())),
        );
        let is_same = was.is_some() && was == is;
        if !is_same {
            tree.remove_name(name, None);
        }
        if let (Some(stat), Some(_)) = (&stat, is) {
            tree.enter(name, stat);
        }
        drop((tree, names));
        // Dropping a folder's name needlessly would break `getcwd` in it, and mounts on it.
        if !is_same {
            self.invalidate_name(name);
        }
        if let Some(id) = is {
            self.invalidate_content(id);
        }
        Ok(stat.is_some_and(|stat| kind_of(&stat).is_dir()))
    }
}

fn serve(fanotify: &Fanotify, volume: &Weak<Volume>) {
    while volume.strong_count() > 0 {
        if !fanotify.wait(Duration::from_secs(1)) {
            continue;
        }
        thread::sleep(SETTLING);
        let Some(volume) = volume.upgrade() else {
            return;
        };
        let events = fanotify.drain();
        let mut seen = FxHashSet::default();
        for event in events.iter().filter(|event| seen.insert(*event)) {
            contain_panic(|| volume.handle_event(event));
        }
    }
}

/// Removes what a daemon left when it was killed in the middle of a landing.
fn sweep(folder: &File, name: &Name) -> ControlFlow<()> {
    if replace::is_abandoned(&name.file) {
        let _ = rustix::fs::unlinkat(folder, &*name.file, AtFlags::empty());
    }
    ControlFlow::Continue(())
}
