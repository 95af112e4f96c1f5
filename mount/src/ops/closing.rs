//! Closing files. A FLUSH comes with every `close`; a RELEASE comes once, and nobody waits for it.

use std::io;
use std::sync::Arc;

use super::answer::{Answer, later, later_if};
use super::handles::{Handle, Handles};
use super::locking::Locking;
use crate::caller::Caller;
use crate::drafts::{Drafts, HandleId};
use crate::gate::Treatment;
use crate::gatekeeper::Gatekeeper;
use crate::in_place::InPlaceFile;
use crate::inodes::InodeId;
use crate::locks::Style;
use crate::replace::Durability;
use crate::tree::Tree;

pub struct Closing {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub drafts: Arc<Drafts>,
    pub handles: Arc<Handles>,
    pub locking: Arc<Locking>,
}

impl Closing {
    pub fn flush(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        handle: HandleId,
        lock_owner: u64,
    ) -> io::Result<Answer<()>> {
        let draft = match self.handles.get(handle)? {
            Handle::Draft { draft, .. } => Some(draft),
            _ => None,
        };
        let is_pending = draft.as_ref().is_some_and(|draft| draft.is_pending());
        later_if(is_pending, self, move |this| {
            let outcome = draft.map_or(Ok(()), |draft| {
                let (writers, device) = (&draft.writers, this.tree.kernel.device());
                writers.note_flush();
                if is_pending && writers.note_close(&caller, id, device, draft.only_adds()) {
                    draft.finish(writers.ending(), Durability::Unsynced)?;
                }
                draft.check()
            });
            (this.locking).release(id, |lock| {
                lock.style == Style::Fcntl && lock.owner == lock_owner
            });
            outcome
        })
    }

    pub fn release(self: &Arc<Self>, id: InodeId, handle: HandleId) -> io::Result<Answer<()>> {
        match self.handles.remove(handle)? {
            Handle::Draft { draft, .. } => {
                let is_due = draft.writers.begin_release(handle, draft.only_adds());
                return later(self, move |this| {
                    // Nobody hears an error from a RELEASE. The gate has told the writer otherwise.
                    if is_due {
                        let _ = draft.finish(draft.writers.ending(), Durability::Unsynced);
                    }
                    if let Some(open) = draft.database().filter(|open| open.is_admitted()) {
                        this.report_written(open, false);
                    }
                    this.locking.release(id, |lock| lock.handle == handle);
                    this.drafts.leave(&draft);
                    Ok(())
                });
            }
            Handle::InPlace { open, opened_as } => {
                self.report_written(&open, self.tree.name_of(id) != opened_as);
            }
            _ => {}
        }
        self.locking.release(id, |lock| lock.handle == handle);
        self.tree.close(id);
        Ok(Answer::Now(()))
    }

    fn report_written(&self, open: &InPlaceFile, has_moved: bool) {
        let Ok(path) = self.tree.inodes().path(open.inode) else {
            return;
        };
        // A free file that was renamed to a governed path while open may have been written unjudged.
        if has_moved && self.keeper.is_drafted(&path) {
            self.keeper.tell_bypassed(&path);
        } else {
            (self.keeper).tell_touched(&open.opener, &path, Treatment::InPlace);
        }
    }
}
