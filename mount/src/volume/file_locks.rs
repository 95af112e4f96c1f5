//! Lock requests, and what they mean for a draft.

use std::io;

use super::handles::Handle;
use super::{Step, Volume};
use crate::gate::{Caller, Ending};
use crate::locks::{Access, Lock};
use crate::process;
use crate::tree::NodeId;

impl Volume {
    pub fn blocking_lock(&self, id: NodeId, wanted: &Lock) -> Option<Lock> {
        self.locks.blocker(self.family(id), wanted)
    }

    pub fn lock(
        &self,
        caller: Caller,
        id: NodeId,
        lock: Lock,
        may_wait: bool,
    ) -> io::Result<Step<()>> {
        let family = self.family(id);
        let draft = match self.handles.get(lock.handle)? {
            Handle::Draft { draft, .. } => Some(draft),
            _ if self.locks.try_set(family, lock) => return Ok(Step::Done(())),
            _ => None,
        };
        Step::later(move |volume| {
            // Whoever takes the lock next must find what was written under it.
            let mut landed = Ok(());
            if let Some(draft) = draft.as_ref().filter(|_| lock.access == Access::Unlock) {
                landed = volume.finish_draft(draft, Ending::Finished, false);
            }
            let give_up: &dyn Fn() -> bool = &|| process::is_signalled(caller);
            volume
                .locks
                .set(family, lock, may_wait.then_some(give_up))?;
            if let Some(draft) = draft.filter(|draft| !draft.is_pending()) {
                draft.state.lock().is_pinned = false;
            }
            landed
        })
    }

    pub(super) fn release_locks(&self, id: NodeId, ends: impl Fn(&Lock) -> bool) {
        self.locks.release(self.family(id), ends);
    }

    fn family(&self, id: NodeId) -> u64 {
        self.tree.lock().node(id).map_or(id, |node| node.family)
    }
}
