//! Makes shared files a workspace's own: one before it changes, a folder before it leaves the store,
//! and all of them when the mount ends.

use std::fs::{File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};

use super::{FOLDER, MARK, is_marked};
use crate::caller::Caller;
use crate::disk::{Identity, children, descriptor_path, if_present, kind_of, open_in};
use crate::gatekeeper::Gatekeeper;
use crate::inodes::{Area, InodeId, Name, ROOT};
use crate::protocol::Event;
use crate::replace::{Durability, Ready, copy_metadata, scratch_in};
use crate::tree::{Rename, Tree};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Copied,
    /// The file is about to be truncated.
    Dropped,
    /// Nothing can add a link any more, so the last one needs no copy.
    KeptIfAlone,
}

impl Tree {
    /// Puts a copy in place of a shared file. Those who have it open go on with the copy.
    pub(crate) fn unshare(&self, id: InodeId, content: Content) -> io::Result<()> {
        while self.inodes().is_shared(id) {
            let (name, source) = (self.name_of(id), self.open(id, OFlags::RDONLY)?);
            let stat = rustix::fs::fstat(&source)?;
            let mode = Mode::from_raw_mode(stat.st_mode & !MARK);
            if content == Content::KeptIfAlone && stat.st_nlink == 1 {
                return Ok(rustix::fs::fchmod(source, mode)?);
            }
            let folder = self.locate(name.as_ref().map_or(ROOT, |it| it.folder))?;
            let mut copy = scratch_in(&folder)?;
            if content != Content::Dropped {
                io::copy(&mut &source, &mut copy)?;
            }
            copy_metadata(&source, &copy)?;
            rustix::fs::fchmod(&copy, mode)?;
            copy.set_times(FileTimes::new().set_modified(source.metadata()?.modified()?))?;
            let ready = |_| Ready::file(&folder, &copy, Durability::Unsynced);
            let ready = name.as_ref().map(ready).transpose()?;

            let _names = self.changing_names();
            // Another request may have copied, renamed or unlinked it meanwhile.
            let is_still_shared = self.inodes().is_shared(id);
            if !is_still_shared || self.name_of(id) != name {
                continue;
            }
            if let Some((ready, name)) = ready.zip(name) {
                ready.put(&name.file)?;
                copy = open_in(&folder, &name.file, OFlags::PATH, 0)?;
            }
            (self.inodes()).unshare(id, Identity::of(&copy)?, Arc::new(copy));
        }
        Ok(())
    }

    /// Quick, and false if [`Self::unshare_for_rename`] has nothing to do.
    pub(crate) fn is_near_shared(&self, Rename { from, to, .. }: &Rename) -> bool {
        let inodes = self.inodes();
        let is_shared = |name| inodes.at(name).is_some_and(|id| inodes.is_shared(id));
        let crosses = inodes.area_of(from.folder) != inodes.area_of(to.folder);
        let are_both_shared = is_shared(from) && is_shared(to);
        drop(inodes);
        let is_special =
            |name: &Name| *name.file == *FOLDER || self.placeholder_for(name).is_some();
        crosses || are_both_shared || is_special(from) || is_special(to)
    }

    /// Marks and placeholders mean something only where they are. And a rename between two links
    /// of one file would do nothing.
    pub(crate) fn unshare_for_rename(&self, Rename { from, to, flags }: &Rename) -> io::Result<()> {
        self.unshare_all(from, Content::Copied)?;
        if flags.contains(RenameFlags::EXCHANGE) || self.placeholder_for(to).is_some() {
            self.unshare_all(to, Content::Copied)?;
        }
        Ok(())
    }

    /// As `stored_name`, for a name that the kernel has looked up. A placeholder is never in the table.
    pub(crate) fn placeholder_for(&self, name: &Name) -> Option<Name> {
        let is_known = self.inodes().at(name).is_some();
        (!is_known).then(|| self.stored_name(name))?
    }

    /// Unlinks what is at `name` in the store, and then the placeholder.
    pub(crate) fn remove_stored(&self, name: &Name, stored: &Name, how: AtFlags) -> io::Result<()> {
        self.remove(stored, how)?;
        self.remove(name, AtFlags::empty()).map(drop)
    }

    /// Leaves no shared file and no placeholder at or beneath `name`.
    fn unshare_all(&self, name: &Name, content: Content) -> io::Result<()> {
        let Some(stat) = self.stat(name)?.filter(|_| !self.is_store(name)) else {
            return Ok(());
        };
        let is_outside = || self.inodes().area_of(name.folder) == Area::Outside;
        if kind_of(&stat).is_dir() && (*name.file == *FOLDER || !is_outside()) {
            for child in self.children_of(name)? {
                self.unshare_all(&child, content)?;
            }
        } else if is_marked(&stat) {
            let id = self.enter(&*self.locate(name.folder)?, name)?;
            self.unshare(id, content)?;
            self.forget(id, 0);
        } else if let Some(stored) = kind_of(&stat)
            .is_symlink()
            .then(|| self.stored_name(name))
            .flatten()
        {
            self.unshare_all(&stored, content)?;
            let (from, to) = (stored.clone(), name.clone());
            let flags = RenameFlags::EXCHANGE;
            self.rename(&Rename { from, to, flags })?;
            self.remove(&stored, AtFlags::empty())?;
        }
        Ok(())
    }

    fn remove_all(&self, name: &Name) -> io::Result<()> {
        let Some(stat) = self.stat(name)? else {
            return Ok(());
        };
        let mut how = AtFlags::empty();
        if kind_of(&stat).is_dir() {
            // Go's module cache, for one, has folders that their owner may not write in.
            if stat.st_mode & libc::S_IRWXU != libc::S_IRWXU {
                let folder = open_in(&*self.locate(name.folder)?, &name.file, OFlags::PATH, 0)?;
                rustix::fs::chmod(descriptor_path(&folder), Mode::RWXU)?;
            }
            for child in self.children_of(name)? {
                self.remove_all(&child)?;
            }
            how = AtFlags::REMOVEDIR;
        } else if let Some(stored) = kind_of(&stat)
            .is_symlink()
            .then(|| self.stored_name(name))
            .flatten()
        {
            self.remove_all(&stored)?;
        }
        if_present(self.remove(name, how)).map(drop)
    }

    fn children_of(&self, name: &Name) -> io::Result<Vec<Name>> {
        let id = self.enter(&*self.locate(name.folder)?, name)?;
        let folder: Arc<File> = self.locate(id)?;
        let all = children(&folder)?.into_iter();
        Ok(all.map(|(file, _)| Name::new(id, &file)).collect())
    }

    fn name_at(&self, path: &Path) -> io::Result<Name> {
        let mut folder = ROOT;
        for part in path.parent().into_iter().flatten() {
            folder = self.enter(&*self.locate(folder)?, &Name::new(folder, part))?;
        }
        let file = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Name::new(folder, file))
    }
}

/// Lets the gate change workspaces straight on the disk, which is many times faster than through the
/// mount. Paths are from the mount's root. No method may be called for a request that locks a folder.
#[derive(Clone)]
pub struct Workspaces {
    pub(crate) tree: Arc<Tree>,
    pub(crate) keeper: Arc<Gatekeeper>,
}

impl Workspaces {
    /// These have been made on the disk, and the kernel may have cached that they are absent.
    pub fn reveal(&self, paths: impl IntoIterator<Item = PathBuf>) {
        let first_unknown = |path: PathBuf| {
            let (inodes, mut folder) = (self.tree.inodes(), ROOT);
            for part in &path {
                let name = Name::new(folder, part);
                match inodes.at(&name) {
                    Some(id) => folder = id,
                    None => return Some(name),
                }
            }
            None
        };
        for name in FxHashSet::from_iter(paths.into_iter().filter_map(first_unknown)) {
            self.tree.kernel.invalidate_name(&name);
        }
    }

    /// Removes a file or a folder, with whatever the store holds for it.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(name) = if_present(self.tree.name_at(path))? else {
            return Ok(());
        };
        let removed = self.tree.remove_all(&name);
        self.tree.kernel.invalidate_name(&name);
        // If it was a checkout, this is how the gate learns that it has gone.
        let path = path.join(".git").into();
        self.keeper
            .gate
            .tell(&Caller::nobody(), Event::Touched { path });
        removed
    }

    /// The folders of workspaces that the mount has met, and the root's.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut names = self.tree.inodes().named();
        names.retain(|(name, _)| *name.file == *FOLDER && name.folder != ROOT);
        let nested = names.iter().filter_map(|it| self.tree.path_of(&it.0).ok());
        nested.chain([FOLDER.into()]).collect()
    }

    /// Makes ordinary folders of all that the workspaces in `folder` have in the store. The mount
    /// must have ended.
    pub fn unshare_all(&self, folder: &Path) -> io::Result<()> {
        (self.tree).unshare_all(&self.tree.name_at(folder)?, Content::KeptIfAlone)
    }
}
