//! Taking in the changes that went round the mount.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use rustc_hash::FxHashSet;
use rustix::fs::AtFlags;

use crate::disk::{children, if_present, kind_of, stat_in};
use crate::fanotify::{Event, Fanotify};
use crate::gatekeeper::Gatekeeper;
use crate::inodes::{InodeId, Name, ROOT};
use crate::replace;
use crate::tree::Tree;
use crate::workers::{Workers, contain_panic};

/// Lets a program finish its save, and the kernel merge the events of the mount's own writes.
const SETTLING: Duration = Duration::from_millis(40);

pub struct Bypasses {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
}

impl Bypasses {
    /// Watches for as long as this lives.
    pub fn start(self: &Arc<Self>, workers: &Arc<Workers>) -> io::Result<()> {
        self.tree.watch(ROOT, self.tree.disk.root());
        let this = Arc::clone(self);
        // Ignored folders are watched from their first use. Governed ones matter before that.
        workers.run(move || this.walk_governed(ROOT, sweep));
        if let Some(fanotify) = self.tree.watches.fanotify.clone() {
            let this = Arc::downgrade(self);
            let builder = thread::Builder::new().name("watch-disk".into());
            builder.spawn(move || serve(&fanotify, &this))?;
        }
        Ok(())
    }

    fn walk_governed(&self, top: InodeId, visit: impl Fn(&File, &Name)) {
        let is_governed = |folder: &Path| self.keeper.is_governed_folder(folder);
        let _ = self.tree.walk(top, is_governed, |folder, name| {
            visit(folder, name);
            ControlFlow::Continue(())
        });
    }

    fn handle(&self, event: &Event) {
        let tree = &self.tree;
        match event {
            Event::Changed(handle, file) => {
                // An error means that the folder is gone too, which has an event of its own.
                let _ = tree.watches.folder(handle).map(|id| self.refresh(id, file));
            }
            Event::Deleted(handle) => {
                // A new folder may get the same inode number, and with it the same id.
                if let Some(id) = tree.watches.remove(handle)
                    && let Ok(inode) = tree.inodes().get_mut(id)
                {
                    inode.is_watched = false;
                }
            }
            Event::Overflowed => {
                let known = tree.inodes().named();
                for (name, _) in known {
                    let _ = self.reconcile(&name);
                }
                for id in tree.watches.folders() {
                    let _ = self.reveal_new_names(id);
                }
                self.walk_governed(ROOT, sweep);
                self.keeper.tell_bypassed(Path::new(""));
            }
        }
    }

    /// The kernel may have cached that these names are absent.
    fn reveal_new_names(&self, folder: InodeId) -> io::Result<()> {
        for (file, _) in children(&*self.tree.locate(folder)?)? {
            let name = Name::new(folder, &file);
            if self.tree.inodes().at(&name).is_none() {
                self.tree.kernel.invalidate_name(&name);
            }
        }
        Ok(())
    }

    fn refresh(&self, folder: InodeId, file: &OsStr) -> io::Result<()> {
        let tree = &self.tree;
        if file == "." {
            tree.kernel.invalidate_attributes(folder);
            return Ok(());
        }
        let name = Name::new(folder, file);
        if name.is_virtual() || replace::is_temporary(file) {
            return Ok(());
        }
        let is_folder = self.reconcile(&name)?;
        let path = tree.path_of(&name)?;
        self.keeper.tell_bypassed(&path);
        if is_folder && self.keeper.is_governed_folder(&path) {
            // Files may have been put into a new folder before it was watched.
            self.walk_governed(tree.enter(&*tree.locate(folder)?, &name)?, |_, name| {
                let _ = (tree.path_of(name)).map(|path| self.keeper.tell_bypassed(&path));
            });
        }
        Ok(())
    }

    /// Brings the table and the kernel up to date with `name`, and says whether it is a folder.
    fn reconcile(&self, name: &Name) -> io::Result<bool> {
        let tree = &self.tree;
        let folder = tree.locate(name.folder)?;
        let names = tree.changing_names();
        let stat = if_present(stat_in(&folder, &name.file))?;
        let mut inodes = tree.inodes();
        let was = inodes.at(name);
        let is = stat.and_then(|stat| inodes.find(name, &stat));
        let is_same = was.is_some() && was == is;
        if !is_same {
            inodes.remove_name(name, None);
        }
        if let (Some(stat), Some(_)) = (&stat, is) {
            inodes.enter(name, stat);
        }
        drop((inodes, names));
        // Dropping a folder's name needlessly would break `getcwd` in it, and mounts on it.
        if !is_same {
            tree.kernel.invalidate_name(name);
        }
        if let Some(id) = is {
            tree.kernel.invalidate_content(id);
        }
        Ok(stat.is_some_and(|stat| kind_of(&stat).is_dir()))
    }
}

fn serve(fanotify: &Fanotify, bypasses: &Weak<Bypasses>) {
    while bypasses.strong_count() > 0 {
        if !fanotify.wait(Duration::from_secs(1)) {
            continue;
        }
        thread::sleep(SETTLING);
        let Some(bypasses) = bypasses.upgrade() else {
            return;
        };
        let events = fanotify.drain();
        let mut seen = FxHashSet::default();
        for event in events.iter().filter(|event| seen.insert(*event)) {
            contain_panic(|| bypasses.handle(event));
        }
    }
}

/// Removes what a front left when it was killed in the middle of a landing.
fn sweep(folder: &File, name: &Name) {
    if replace::is_abandoned(&name.file) {
        let _ = rustix::fs::unlinkat(folder, &*name.file, AtFlags::empty());
    }
}
