//! Unlinking and renaming.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;

use super::answer::{Answer, later, later_if};
use crate::caller::Caller;
use crate::drafts::{Draft, Drafts};
use crate::gate::{CallerRelation, Treatment};
use crate::inodes::Name;
use crate::landing::Lander;
use crate::protocol::{Change, Ending, Landing};
use crate::replace::Durability;
use crate::tree::{Rename, Tree};

pub struct Removing {
    pub tree: Arc<Tree>,
    pub lander: Arc<Lander>,
    pub drafts: Arc<Drafts>,
}

impl Removing {
    /// A folder is not empty while a peer's save is to land in it.
    pub fn remove_folder(self: &Arc<Self>, name: Name) -> io::Result<Answer<()>> {
        name.require_real()?;
        if let Some(stored) = self.tree.placeholder_for(&name) {
            let removed = self.tree.remove_stored(&name, &stored, AtFlags::REMOVEDIR);
            return removed.map(Answer::Now);
        }
        let id = self.tree.inodes().at(&name);
        let inside = id.map(|id| self.drafts.inside(id)).unwrap_or_default();
        later_if(!inside.is_empty(), self, move |this| {
            if (inside.iter()).any(|draft| draft.is_pending() || draft.writers.is_open()) {
                return Err(Errno::NOTEMPTY.into());
            }
            this.tree.remove(&name, AtFlags::REMOVEDIR).map(drop)
        })
    }

    pub fn unlink(self: &Arc<Self>, caller: Caller, name: Name) -> io::Result<Answer<()>> {
        let (path, treatment) = self.lander.treat(&name, false)?;
        let is_free = treatment == Treatment::Free;
        let is_watched = self.lander.keeper.gate.watches_removal(&caller, &path);
        let may_wait = !is_free || is_watched || !self.drafts.at(&name).is_empty();
        later_if(may_wait, self, move |this| {
            let keeper = &this.lander.keeper;
            if is_watched {
                keeper.gate.before_removal(&caller, &path)?;
            }
            if let Some(stored) = this.tree.placeholder_for(&name) {
                return this.tree.remove_stored(&name, &stored, AtFlags::empty());
            }
            // Another chat of the agent may be saving the file, but a new one is likelier its output.
            let doomed = this.own_drafts(&caller, &name, |draft| draft.review.is_new_file());
            doomed.iter().for_each(|draft| draft.give_up_turn());
            let remove = || {
                let removed = this.tree.remove(&name, AtFlags::empty())?;
                this.drafts.detach(&doomed, Some(&removed))
            };
            if is_free {
                remove()?;
            } else {
                let _turn = keeper.turn(&path, Some(&caller))?;
                let change = Change::Remove {
                    path: path.clone().into(),
                };
                keeper.apply_as_asked(&caller, change, remove)?;
                keeper.gate.changed(&path, false);
            }
            keeper.tell_touched(&caller, &path, treatment);
            Ok(())
        })
    }

    pub fn rename(self: &Arc<Self>, caller: Caller, rename: Rename) -> io::Result<Answer<()>> {
        if !self.tree.is_near_shared(&rename) {
            return self.rename_own(caller, rename);
        }
        later(self, move |this| {
            this.tree.unshare_for_rename(&rename)?;
            this.rename_own(caller, rename)?.complete()
        })
    }

    fn rename_own(self: &Arc<Self>, caller: Caller, rename: Rename) -> io::Result<Answer<()>> {
        let is_folder = (self.tree.inodes().get_at(&rename.from)).is_some_and(|i| i.kind.is_dir());
        let from = self.lander.treat(&rename.from, is_folder)?;
        let to = self.lander.treat(&rename.to, is_folder)?;
        let is_free = from.1 == Treatment::Free && to.1 == Treatment::Free;
        // Programs fall back to plain renames, which the gate can judge.
        if !is_free && rename.flags.contains(RenameFlags::EXCHANGE) {
            return Err(Errno::INVAL.into());
        }
        let has_drafts = |name| !self.drafts.at(name).is_empty();
        let may_wait = !is_free || has_drafts(&rename.from) || has_drafts(&rename.to);
        later_if(may_wait, self, move |this| {
            let keeper = &this.lander.keeper;
            let stays_governed = to.1 == Treatment::Drafted;
            let moving = this.own_drafts(&caller, &rename.from, |_| stays_governed);
            let replaced = this.own_drafts(&caller, &rename.to, |_| false);
            // The gate judges a rename by what is on the disk.
            for draft in moving.iter().chain(&replaced) {
                match draft.finish(Ending::Finished, Durability::Unsynced) {
                    Err(error) if draft.is_held_by(&caller) => return Err(error),
                    _ => {}
                }
            }
            let apply = |landing| {
                if from.1 == Treatment::Drafted
                    && let Some(inode) = this.tree.inodes().get_at(&rename.from)
                {
                    inode.was_drafted = true;
                }
                let old_target = match landing {
                    Landing::AsAsked => this.tree.rename(&rename)?,
                    Landing::Copied => this.lander.rename_as_new_file(&rename, None)?,
                    Landing::Merged(text) => this.rename_merged(&caller, &rename, &text)?,
                };
                this.drafts.detach(&replaced, old_target.as_ref())?;
                this.drafts.carry(&moving, &rename.to)
            };
            if is_free {
                apply(Landing::AsAsked)?;
            } else {
                this.ask_to_rename(&caller, [&from.0, &to.0], is_folder, apply)?;
            }
            for (path, treatment) in [&from, &to] {
                keeper.tell_touched(&caller, path, *treatment);
            }
            Ok(())
        })
    }

    fn ask_to_rename(
        &self,
        caller: &Caller,
        paths: [&Path; 2],
        is_folder: bool,
        apply: impl FnOnce(Landing) -> io::Result<()>,
    ) -> io::Result<()> {
        let keeper = &self.lander.keeper;
        let _turns = keeper.turns(paths.to_vec(), caller)?;
        let [from, to] = paths.map(Into::into);
        let outcome = keeper.gate.ask(caller, Change::Rename { from, to });
        keeper.carry_out(caller, outcome, apply)?;
        for path in paths {
            keeper.gate.changed(path, is_folder);
        }
        Ok(())
    }

    fn rename_merged(
        &self,
        caller: &Caller,
        rename: &Rename,
        text: &[u8],
    ) -> io::Result<Option<Arc<File>>> {
        let written = self.tree.stat(&rename.from)?;
        let old_target = self.lander.rename_as_new_file(rename, Some(text))?;
        if let (Some(written), Some(saver)) = (written, caller.program()) {
            (self.lander).expect_size_check(&rename.to, saver, written.st_size as u64);
        }
        Ok(old_target)
    }

    /// The drafts at `name` of the caller's session, and those of its agent that are `also` its own.
    fn own_drafts(
        &self,
        caller: &Caller,
        name: &Name,
        also: impl Fn(&Draft) -> bool,
    ) -> Vec<Arc<Draft>> {
        let mut drafts = self.drafts.at(name);
        drafts.retain(|draft| match self.drafts.relation(caller, draft) {
            CallerRelation::SameSession => true,
            CallerRelation::SameAgent => also(draft),
            CallerRelation::Strangers => false,
        });
        drafts
    }
}
