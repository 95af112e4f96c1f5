//! Finding a name. While it has drafts, the answer depends on who asks.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::Stat;
use rustix::io::Errno;

use super::answer::{Answer, later};
use super::metadata::Metadata;
use super::redirects::{Purpose, Redirects};
use super::virtual_folder::VirtualFolder;
use crate::caller::Caller;
use crate::disk::{if_present, kind_of, stat_in};
use crate::drafts::{Draft, Drafts};
use crate::gate::CallerRelation;
use crate::inodes::{InodeId, Name, ROOT};
use crate::landing::Lander;
use crate::tree::{Entry, Tree};

pub struct Lookups {
    pub tree: Arc<Tree>,
    pub lander: Arc<Lander>,
    pub drafts: Arc<Drafts>,
    pub redirects: Arc<Redirects>,
    pub metadata: Arc<Metadata>,
    pub virtual_folder: Arc<VirtualFolder>,
    /// Held while a writer is given an inode, so that two of one session get the same.
    pub choosing: Mutex<()>,
}

impl Lookups {
    pub fn lookup(self: &Arc<Self>, caller: Caller, name: Name) -> io::Result<Answer<Entry>> {
        if name.is_virtual() {
            return self.lookup_virtual(&caller, &name).map(Answer::Now);
        }
        let retry = self.redirects.purpose(&caller, &name);
        let is_writer = retry.is_some_and(|purpose| purpose != Purpose::Read);
        let choosing = is_writer.then(|| self.choosing.try_lock());
        if !matches!(choosing, Some(None)) && self.drafts.at(&name).is_empty() {
            let claims = self.claims(&name, is_writer);
            if (claims.iter()).all(|(_, claimant)| claimant.thread == caller.thread) {
                let own = claims.first().map(|(id, _)| *id);
                return self.find(&caller, &name, retry, own).map(Answer::Now);
            }
        }
        later(self, move |this| {
            // A chat must not wipe out the draft of another chat of its agent.
            let needed = match retry {
                Some(Purpose::Rewrite) => CallerRelation::SameSession,
                _ => CallerRelation::SameAgent,
            };
            let drafts = this.drafts.at(&name);
            for draft in drafts.iter().filter(|draft| draft.is_pending()) {
                draft.writers.await_release();
            }
            let is_shared = |draft: &&Arc<Draft>| this.is_shared(draft, &caller, needed);
            let mut shared = drafts.iter().find(is_shared).map(|draft| draft.inode);
            let _choosing = is_writer.then(|| this.choosing.lock());
            if is_writer && shared.is_none() {
                // In this order, since a claim may become a draft at any moment.
                let is_kin = |claimant: &Caller| {
                    claimant.thread == caller.thread
                        || this.lander.keeper.gate.relation(&caller, claimant) >= needed
                };
                let mut claims = this.claims(&name, true).into_iter();
                shared = claims.find(|claim| is_kin(&claim.1)).map(|claim| claim.0);
                let mut newer = this.drafts.at(&name);
                newer.retain(|draft| !drafts.iter().any(|seen| Arc::ptr_eq(seen, draft)));
                shared = shared.or_else(|| newer.iter().find(is_shared).map(|draft| draft.inode));
            }
            this.find(&caller, &name, retry, shared)
        })
    }

    /// Whether the caller finds this draft under its name.
    fn is_shared(&self, draft: &Draft, caller: &Caller, needed: CallerRelation) -> bool {
        draft.is_up_to_date()
            && self.drafts.relation(caller, draft) >= needed
            && (draft.is_pending() || draft.writers.is_open())
    }

    /// The private inodes at `name` that wait for a writer's open. They concern only writers.
    fn claims(&self, name: &Name, is_writer: bool) -> Vec<(InodeId, Caller)> {
        if !is_writer {
            return Vec::new();
        }
        let inodes = self.tree.inodes();
        let claim = |id: &InodeId| Some((*id, inodes.get(*id).ok()?.claimant.clone()?));
        inodes.private_at(name).iter().filter_map(claim).collect()
    }

    fn find(
        &self,
        caller: &Caller,
        name: &Name,
        retry: Option<Purpose>,
        shared: Option<InodeId>,
    ) -> io::Result<Entry> {
        // The kernel may have forgotten a shared inode since it was chosen.
        let entry = match shared.and_then(|id| self.private_entry(id).ok()) {
            Some(entry) => entry,
            None => self.find_on_disk(caller, name, retry)?,
        };
        let is_final = (entry.inode).is_none_or(|(_, stat)| kind_of(&stat).is_file());
        if retry.is_some() && is_final {
            (self.redirects).note_lookup(caller, name, entry.inode.map(|(id, _)| id));
        }
        Ok(entry)
    }

    fn find_on_disk(
        &self,
        caller: &Caller,
        name: &Name,
        retry: Option<Purpose>,
    ) -> io::Result<Entry> {
        let folder = self.tree.folder(name.folder)?;
        if self.tree.is_store(name) {
            return Err(Errno::NOENT.into());
        }
        let mut _names = self.tree.reading_names();
        let mut stat = if_present(stat_in(&folder, &name.file))?;
        if stat.is_some_and(|stat| kind_of(&stat).is_symlink()) {
            drop(_names);
            if let Some(stored) = self.tree.stored_entry(name)? {
                return Ok(stored);
            }
            _names = self.tree.reading_names();
            stat = if_present(stat_in(&folder, &name.file))?;
        }
        if let (Some(stat), Some(purpose)) = (&stat, retry)
            && self.needs_private(name, stat, purpose)
        {
            let mut inodes = self.tree.inodes();
            let id = inodes.add_private(name, stat)?;
            inodes.get_mut(id)?.claimant = (purpose != Purpose::Read).then(|| caller.clone());
            inodes.remember(id);
            return Ok(Entry::uncached(id, *stat));
        }
        Ok(self.tree.entry(name, stat))
    }

    fn needs_private(&self, name: &Name, stat: &Stat, purpose: Purpose) -> bool {
        let is_governed = || {
            self.tree.inodes().enter(name, stat);
            self.lander.governed_name(name).is_some()
        };
        kind_of(stat).is_file() && (purpose == Purpose::Read || is_governed())
    }

    fn private_entry(&self, id: InodeId) -> io::Result<Entry> {
        let stat = self.metadata.attributes(id)?.stat;
        let mut inodes = self.tree.inodes();
        inodes.get(id)?;
        inodes.remember(id);
        Ok(Entry::uncached(id, stat))
    }

    fn lookup_virtual(&self, caller: &Caller, name: &Name) -> io::Result<Entry> {
        let waker = &self.lander.waker;
        if name.folder == ROOT || !waker.is_behind(caller) {
            return self.virtual_folder.lookup(name);
        }
        let id = Some(waker.aliased()).filter(|id| self.tree.inodes().is_superseded(*id));
        self.private_entry(id.ok_or(Errno::NOENT)?)
    }
}
