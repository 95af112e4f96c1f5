//! Closing files. A FLUSH comes with every `close`; a RELEASE comes once, and nobody waits for it.

use std::io;

use super::draft::Draft;
use super::handles::{Handle, HandleId};
use super::{Step, Volume};
use crate::gate::{Caller, Treatment};
use crate::locks::Style;
use crate::tree::{Name, NodeId, Role};

impl Volume {
    pub fn flush(
        &self,
        caller: Caller,
        id: NodeId,
        handle: HandleId,
        lock_owner: u64,
    ) -> io::Result<Step<()>> {
        let draft = match self.handles.get(handle)? {
            Handle::Draft { draft, .. } => Some(draft),
            _ => None,
        };
        let is_pending = draft.as_ref().is_some_and(|draft| draft.is_pending());
        self.run(is_pending, move |volume| {
            let outcome = draft.map_or(Ok(()), |draft| {
                if is_pending && draft.note_close(caller, volume.device()) {
                    volume.finish_draft(&draft, draft.ending(), false)?;
                }
                draft.check()
            });
            volume.release_locks(id, |lock| {
                lock.style == Style::Fcntl && lock.owner == lock_owner
            });
            outcome
        })
    }

    pub fn release(&self, id: NodeId, handle: HandleId) -> io::Result<Step<()>> {
        match self.handles.remove(handle)? {
            Handle::Draft { draft, can_write } => {
                let is_last_writer = {
                    let mut state = draft.state.lock();
                    state.writers -= u32::from(can_write);
                    state.is_releasing |= can_write && state.writers == 0;
                    can_write && state.writers == 0
                };
                // Dropping the gate's `Save` is not a quick call either.
                return Step::later(move |volume| {
                    let mut outcome = Ok(());
                    if is_last_writer {
                        outcome = volume.finish_draft(&draft, draft.ending(), false);
                        draft.note_released();
                    }
                    volume.leave_draft(&draft);
                    volume.close_node(id, handle);
                    outcome
                });
            }
            Handle::InPlace {
                opener, opened_as, ..
            } => self.report_written(opener, id, opened_as),
            _ => {}
        }
        self.close_node(id, handle);
        Ok(Step::Done(()))
    }

    fn leave_draft(&self, draft: &Draft) {
        let mut state = draft.state.lock();
        state.handles -= 1;
        if state.handles == 0 {
            self.tree.lock().end_draft(draft.node);
            self.drafts.lock().remove(&draft.node);
        }
    }

    fn close_node(&self, id: NodeId, handle: HandleId) {
        self.release_locks(id, |lock| lock.handle == handle);
        let closed = self.tree.lock().closed(id);
        drop(closed);
    }

    fn report_written(&self, opener: Caller, id: NodeId, opened_as: Option<Name>) {
        let tree = self.tree.lock();
        let path = tree.path(id);
        // After a lost race the writer is on a private node, and the shared one has not seen its writes.
        let is_private = tree.node(id).is_ok_and(|node| node.role == Role::Private);
        let shared = tree
            .name_of(id)
            .filter(|_| is_private)
            .and_then(|name| tree.at(&name));
        let has_moved = tree.name_of(id) != opened_as;
        drop(tree);
        if let Some(shared) = shared {
            self.invalidate_content(shared);
        }
        let Ok(path) = path else {
            return;
        };
        // A free file that was renamed to a governed path while open may have been written unjudged.
        if has_moved && self.gate.treatment(&path, false) == Treatment::Drafted {
            self.gate.bypassed(&path);
        } else {
            self.gate.touched(opener, &path);
        }
    }
}
