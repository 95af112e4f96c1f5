//! Putting a new version under a name, on the disk and in the inode table at once.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use crate::disk::{Bytes, Identity, if_present, kind_of, open_in, reopen, stat_in};
use crate::gate::Treatment;
use crate::gatekeeper::Gatekeeper;
use crate::inodes::{Name, ROOT, change_time};
use crate::process::Program;
use crate::replace::{Durability, Ready, copy_metadata, scratch_in, scratch_with};
use crate::tree::{Rename, Tree};
use crate::watcher_waker::WatcherWaker;

pub struct Replacement<'a> {
    /// An unnamed file with the new content.
    pub file: Arc<File>,
    /// The version that it only adds to. Those who are reading that one read on into this one.
    pub extends: Option<Identity>,
    /// Gives mode and owner when there is no file to replace.
    pub like: Option<&'a File>,
    /// In place of the replaced file's.
    pub mode: Option<u32>,
    pub durability: Durability,
}

pub struct Lander {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub waker: Arc<WatcherWaker>,
}

impl Lander {
    /// The path of a name that is about to change, and how the gate wants it treated.
    pub fn treat(&self, name: &Name, is_folder: bool) -> io::Result<(PathBuf, Treatment)> {
        name.require_real()?;
        let path = self.tree.path_of(name)?;
        let treatment = self.keeper.gate.treatment(&path, is_folder);
        Ok((path, treatment))
    }

    /// Returns the file's other hard links that moved along, for the caller to invalidate once it
    /// has given up the turn. Governed ones stay behind: they have leases of their own.
    pub fn land(&self, name: &Name, new: &Replacement) -> io::Result<Vec<Name>> {
        let mut links = self.tree.inodes().other_links(name);
        links.retain(|link| !self.is_drafted(link));
        self.replace(name, new)?;
        // The save has landed. A link that cannot follow keeps the old text, as after a rename.
        links.retain(|link| self.replace(link, new).is_ok());
        Ok(links)
    }

    /// Adds what `text` has after `start` to that file itself, whose readers read on into it. False,
    /// with nothing done, unless `start` is all of the file at `name` and that has no other link.
    pub fn append(
        &self,
        name: &Name,
        start: &Bytes,
        text: &Bytes,
        durability: Durability,
    ) -> io::Result<bool> {
        let (tree, path) = (&self.tree, self.tree.path_of(name)?);
        let is_start = |stat: &Stat| stat.st_nlink == 1 && start.is(stat).unwrap_or(false);
        let file = (tree.stat(name)?.filter(is_start))
            .and_then(|_| reopen(&start.file, OFlags::WRONLY).ok());
        let Some(mut file) = file else {
            return Ok(false);
        };
        file.seek(SeekFrom::Start(start.size))?;
        let written = text
            .copy_to(start.size, &mut file)
            .and_then(|()| match durability {
                Durability::Synced => file.sync_all(),
                Durability::Unsynced => Ok(()),
            });
        let written = written.inspect_err(|_| drop(file.set_len(start.size)));

        let inodes = tree.inodes();
        let current = inodes.at(name);
        let elders = current.map(|id| inodes.elders_of(id)).unwrap_or_default();
        let showing = [current.as_slice(), inodes.private_at(name), &elders].concat();
        drop(inodes);
        for id in showing {
            tree.kernel.invalidate_attributes(id);
        }
        self.keeper.gate.changed(&path, false);
        self.waker.wake(path, elders);
        written.map(|()| true)
    }

    /// For a version that carries over bytes from the one at `name`.
    pub fn durability_of(&self, name: &Name) -> Durability {
        let mut inodes = self.tree.inodes();
        Durability::synced_if(inodes.get_at(name).is_some_and(|inode| inode.is_synced()))
    }

    /// The file at `name` is a merge of the `written` bytes that `saver` saved.
    pub fn expect_size_check(&self, name: &Name, saver: Program, written: u64) {
        let mut inodes = self.tree.inodes();
        if let Some(inode) = inodes.get_at(name) {
            inode.expect_size_check(saver, written);
        }
        let id = inodes.at(name);
        drop(inodes);
        if let Some(id) = id {
            self.tree.kernel.invalidate_attributes(id);
        }
    }

    /// Gives a rename's target `merged` and removes the source, or without it, a copy of the
    /// source. Returns what the target name led to before.
    pub fn rename_as_new_file(
        &self,
        Rename { from, to, flags }: &Rename,
        merged: Option<&[u8]>,
    ) -> io::Result<Option<Arc<File>>> {
        let tree = &self.tree;
        let (source, target) = (tree.locate(from.folder)?, tree.folder(to.folder)?);
        let original = open_in(&source, &from.file, OFlags::PATH, 0)?;
        let new = match merged {
            Some(text) => scratch_with(&target, text)?,
            None => {
                let copy = scratch_in(&target)?;
                let text = reopen(&original, OFlags::RDONLY | OFlags::NONBLOCK)?;
                Bytes::of(text)?.copy_to(0, &mut &copy)?;
                copy
            }
        };
        copy_metadata(&original, &new)?;
        let ends = [from, to].map(|name| self.durability_of(name));
        let is_synced = ends.contains(&Durability::Synced);
        let ready = Ready::file(&target, &new, Durability::synced_if(is_synced))?;

        let names = tree.changing_names();
        let replaced = if_present(open_in(&target, &to.file, OFlags::PATH, 0))?.map(Arc::new);
        if replaced.is_some() && flags.contains(RenameFlags::NOREPLACE) {
            return Err(Errno::EXIST.into());
        }
        ready.put(&to.file)?;
        if merged.is_some() {
            rustix::fs::unlinkat(&source, &*from.file, AtFlags::empty())?;
        }
        let stat = stat_in(&target, &to.file)?;
        // Once answered, the kernel has the source's inode under the target's name, whatever we did.
        let mut inodes = tree.inodes();
        inodes.remove_name(to, replaced.clone());
        inodes.swap_names(from, to);
        let rebound = inodes.rebind(to, &stat);
        if let Some(inode) = inodes.get_at(to).filter(|_| is_synced) {
            inode.mark_synced();
        }
        drop((inodes, names));
        if let Some(id) = rebound {
            tree.kernel.invalidate_content(id);
        }
        Ok(replaced)
    }

    /// The caller invalidates the name, once it has given up the turn.
    pub fn land_symlink(&self, name: &Name, target: &Path) -> io::Result<()> {
        let folder = self.tree.folder(name.folder)?;
        let ready = Ready::symlink(&folder, target)?;
        let _names = self.tree.changing_names();
        let replaced = if_present(open_in(&folder, &name.file, OFlags::PATH, 0))?;
        ready.put(&name.file)?;
        self.tree.inodes().remove_name(name, replaced.map(Arc::new));
        Ok(())
    }

    /// The name under which a write to the file at `name` is judged: that, or another hard link's.
    pub fn governed_name(&self, name: &Name) -> Option<Name> {
        if self.is_drafted(name) {
            return Some(name.clone());
        }
        let links = self.tree.inodes().other_links(name);
        links.into_iter().find(|link| self.is_drafted(link))
    }

    /// Searches the governed folders for a name of `file` that has not been looked up yet.
    pub fn discover_governed_link(&self, file: &File) -> io::Result<bool> {
        let (tree, wanted) = (&self.tree, Identity::of(file)?);
        let is_governed = |folder: &Path| self.keeper.is_governed_folder(folder);
        let found = tree.walk(ROOT, is_governed, |folder, name| {
            let is_link = || stat_in(folder, &name.file).is_ok_and(|stat| wanted == (&stat).into());
            let is_known = tree.inodes().at(name).is_some();
            if !is_known && is_link() && self.is_drafted(name) && tree.enter(folder, name).is_ok() {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        Ok(found.is_break())
    }

    fn is_drafted(&self, name: &Name) -> bool {
        (self.tree.path_of(name)).is_ok_and(|path| self.keeper.is_drafted(&path))
    }

    fn replace(&self, name: &Name, new: &Replacement) -> io::Result<()> {
        let tree = &self.tree;
        let (folder, path) = (tree.locate(name.folder)?, tree.path_of(name)?);
        let replaced = if_present(open_in(&folder, &name.file, OFlags::PATH, 0))?.map(Arc::new);
        let old = replaced.as_deref().map(rustix::fs::fstat).transpose()?;
        let written = change_time(&rustix::fs::fstat(&new.file)?);
        if let Some(model) = replaced.as_deref().or(new.like) {
            copy_metadata(model, &new.file)?;
        }
        if let Some(mode) = new.mode {
            rustix::fs::fchmod(&new.file, Mode::from_raw_mode(mode))?;
        }
        let ready = Ready::file(&folder, &new.file, new.durability)?;

        let names = tree.changing_names();
        if old.is_some_and(|old| kind_of(&old).is_file() && old.st_size == 0) {
            ready.put_over_empty(&name.file)?;
        } else {
            ready.put(&name.file)?;
        }
        let stat = stat_in(&folder, &name.file)?;
        let mut inodes = tree.inodes();
        let id = inodes.land(name, &stat, replaced.clone(), new.extends.is_some());
        let inode = inodes.get_mut(id)?;
        inode.keep_change_time(
            &stat,
            old.map_or(written, |old| written.max(change_time(&old))),
        );
        if new.durability == Durability::Synced {
            inode.mark_synced();
        }
        let grown = ((&stat).into(), &new.file);
        let followers = new.extends.map(|old| inodes.extend_elders(id, old, grown));
        let elders = inodes.elders_of(id);
        drop((inodes, names));

        for follower in followers.unwrap_or_default() {
            tree.kernel.invalidate_attributes(follower);
        }
        if replaced.is_none() {
            tree.kernel.invalidate_content(name.folder);
        }
        self.keeper.gate.changed(&path, false);
        self.waker.wake(path, elders);
        Ok(())
    }
}
