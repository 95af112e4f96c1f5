//! Unlinking and renaming.
//!
//! A draft belongs to a path, so a peer's unlink or rename leaves it where it is. Only its own
//! writer takes it along, or leaves it without a name.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, OFlags, RenameFlags};

use super::draft::Draft;
use super::{Step, Volume, virtual_folder};
use crate::disk::{if_present, open_in, reopen, stat_in};
use crate::gate::{Caller, Ending, Moved, Treatment};
use crate::process;
use crate::replace::{copy_metadata, put_in_place, scratch_in, scratch_with};
use crate::staging::Bytes;
use crate::tree::{Identity, Name};
use crate::turns::Turn;

impl Volume {
    pub fn remove_folder(&self, name: &Name) -> io::Result<()> {
        virtual_folder::forbid(name)?;
        self.remove_entry(name, true).map(drop)
    }

    pub fn unlink(&self, caller: Caller, name: Name) -> io::Result<Step<()>> {
        let (path, treatment) = self.treat(&name, false)?;
        self.run(treatment != Treatment::Free, move |volume| {
            if treatment == Treatment::Free {
                volume.remove_entry(&name, false)?;
            } else {
                let (mut doomed, others): (Vec<_>, _) = (volume.drafts_at(&name).into_iter())
                    .partition(|draft| draft.state.lock().is_new_file);
                doomed.extend(volume.owned_by(caller, others));
                doomed
                    .iter()
                    .for_each(|draft| draft.judge.lock().turn = None);
                let _turn = volume.turn_for(caller, &path)?;
                volume.gate.remove(caller, &path, &mut || {
                    let removed = volume.remove_entry(&name, false)?;
                    volume.detach(&doomed, Some(&removed))
                })?;
            }
            volume.report_touch(caller, &path, treatment);
            Ok(())
        })
    }

    pub fn rename(
        &self,
        caller: Caller,
        from: Name,
        to: Name,
        flags: RenameFlags,
    ) -> io::Result<Step<()>> {
        let is_folder = {
            let tree = self.tree.lock();
            let node = tree.at(&from).and_then(|id| tree.node(id).ok());
            node.is_some_and(|node| node.kind.is_dir())
        };
        let ends = [self.treat(&from, is_folder)?, self.treat(&to, is_folder)?];
        let is_free = ends.iter().all(|end| end.1 == Treatment::Free);
        self.run(!is_free, move |volume| {
            let rename = Rename { from, to, flags };
            if is_free {
                volume.move_entry(&rename)?;
            } else {
                volume.rename_governed(caller, &rename, [&ends[0].0, &ends[1].0])?;
            }
            for (path, treatment) in &ends {
                volume.report_touch(caller, path, *treatment);
            }
            Ok(())
        })
    }

    pub(super) fn turn_for(&self, caller: Caller, path: &Path) -> io::Result<Turn> {
        self.turns.take(path, &|| process::is_told_to_stop(caller))
    }

    /// Returns a descriptor for what was removed, which serves those who still have it open.
    pub(super) fn remove_entry(&self, name: &Name, is_folder: bool) -> io::Result<Arc<File>> {
        let folder = self.locate(name.folder)?;
        let flags = if is_folder {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        let _names = self.names.write();
        let removed = Arc::new(open_in(&folder, &name.file, OFlags::PATH, 0)?);
        rustix::fs::unlinkat(&folder, &*name.file, flags)?;
        self.tree
            .lock()
            .remove_name(name, Some(Arc::clone(&removed)));
        Ok(removed)
    }

    fn rename_governed(
        &self,
        caller: Caller,
        rename: &Rename,
        paths: [&Path; 2],
    ) -> io::Result<()> {
        let [moving, replaced] =
            [&rename.from, &rename.to].map(|name| self.owned_by(caller, self.drafts_at(name)));
        // The gate judges a rename by what is on the disk.
        for draft in moving.iter().chain(&replaced) {
            self.finish_draft(draft, Ending::Finished, false)?;
        }
        // One order for everyone, so that two renames cannot wait for each other.
        let _first = self.turn_for(caller, paths[0].min(paths[1]))?;
        let _second = self.turn_for(caller, paths[0].max(paths[1]))?;
        if rename.flags.contains(RenameFlags::EXCHANGE) {
            return self.gate.exchange(caller, paths, &mut || {
                self.move_entry(rename)?;
                self.carry(&moving, &rename.to)?;
                self.carry(&replaced, &rename.from)
            });
        }
        self.gate.rename(caller, paths[0], paths[1], &mut |moved| {
            let old_target = match moved {
                Moved::AsAsked => self.move_entry(rename)?,
                Moved::Merged(text) => self.move_as_new_file(rename, Some(text))?,
                Moved::Copied => self.move_as_new_file(rename, None)?,
            };
            self.detach(&replaced, old_target.as_ref())?;
            self.carry(&moving, &rename.to)
        })
    }

    /// Returns what the target name led to before.
    fn move_entry(&self, rename: &Rename) -> io::Result<Option<Arc<File>>> {
        let Rename { from, to, flags } = rename;
        let (source, target) = (self.locate(from.folder)?, self.folder(to.folder)?);
        let _names = self.names.write();
        let replaced = if_present(open_in(&target, &to.file, OFlags::PATH, 0))?.map(Arc::new);
        let is_same_inode = match &replaced {
            Some(replaced) => {
                Identity::from(&rustix::fs::fstat(replaced)?)
                    == (&stat_in(&source, &from.file)?).into()
            }
            None => false,
        };
        rustix::fs::renameat_with(&source, &*from.file, &target, &*to.file, *flags)?;
        if !is_same_inode {
            let mut tree = self.tree.lock();
            if !flags.contains(RenameFlags::EXCHANGE) {
                tree.remove_name(to, replaced.clone());
            }
            tree.swap_names(from, to);
        }
        Ok(replaced)
    }

    /// Gives the target `merged` and removes the source, or without it, a copy of the source.
    fn move_as_new_file(
        &self,
        rename: &Rename,
        merged: Option<&[u8]>,
    ) -> io::Result<Option<Arc<File>>> {
        let Rename { from, to, flags } = rename;
        let (source, target) = (self.locate(from.folder)?, self.folder(to.folder)?);
        let original = open_in(&source, &from.file, OFlags::PATH, 0)?;
        let new = match merged {
            Some(text) => scratch_with(&target, text)?,
            None => {
                let copy = scratch_in(&target)?;
                Bytes::of(reopen(&original, OFlags::RDONLY | OFlags::NONBLOCK)?)?
                    .copy_to(0, &copy)?;
                copy
            }
        };
        copy_metadata(&original, &new)?;

        let names = self.names.write();
        let replaced = if_present(open_in(&target, &to.file, OFlags::PATH, 0))?.map(Arc::new);
        if replaced.is_some() && flags.contains(RenameFlags::NOREPLACE) {
            return Err(rustix::io::Errno::EXIST.into());
        }
        put_in_place(&target, &to.file, &new)?;
        if merged.is_some() {
            rustix::fs::unlinkat(&source, &*from.file, AtFlags::empty())?;
        }
        let stat = stat_in(&target, &to.file)?;
        // Once answered, the kernel has the source's node under the target's name, whatever we did.
        let mut tree = self.tree.lock();
        tree.remove_name(to, replaced.clone());
        tree.swap_names(from, to);
        let rebound = tree.rebind(to, &stat);
        drop((tree, names));
        if let Some(id) = rebound {
            self.invalidate_content(id);
        }
        Ok(replaced)
    }

    fn carry(&self, drafts: &[Arc<Draft>], to: &Name) -> io::Result<()> {
        let mut tree = self.tree.lock();
        for draft in drafts {
            if tree.is_private(draft.node) {
                tree.make_private(draft.node, Some(to))?;
            }
        }
        Ok(())
    }

    /// These drafts now behave as an unlinked file does: they can be used, and never land.
    fn detach(&self, drafts: &[Arc<Draft>], unlinked: Option<&Arc<File>>) -> io::Result<()> {
        let mut tree = self.tree.lock();
        for draft in drafts {
            if tree.is_private(draft.node) {
                tree.make_private(draft.node, None)?;
                tree.node_mut(draft.node)?.descriptor = unlinked.cloned();
            }
        }
        Ok(())
    }
}

struct Rename {
    from: Name,
    to: Name,
    flags: RenameFlags,
}
