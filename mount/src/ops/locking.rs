//! Lock requests, and what they mean for a draft.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::answer::{Answer, later};
use super::handles::{Handle, Handles};
use crate::caller::Caller;
use crate::drafts::HandleId;
use crate::gatekeeper::Gatekeeper;
use crate::inodes::InodeId;
use crate::locks::{Access, Lock, Locks, Style};
use crate::protocol::{Ending, Event, RawPath};
use crate::replace::Durability;
use crate::tree::Tree;

/// The lock-byte page of SQLite's file format. It locks bytes in here before it touches a database.
const SQLITE_LOCK_BYTES: Range<u64> = 0x4000_0000..0x4000_0200;

pub struct Locking {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub handles: Arc<Handles>,
    pub locks: Locks,
    /// The exclusive locks that the gate has been told of, by handle.
    pub announced: Mutex<FxHashMap<HandleId, Announced>>,
}

pub struct Announced {
    family: u64,
    path: RawPath,
}

impl Locking {
    pub fn blocker(&self, id: InodeId, wanted: &Lock) -> Option<Lock> {
        self.locks.blocker(self.family(id), wanted)
    }

    pub fn lock(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        lock: Lock,
        may_wait: bool,
    ) -> io::Result<Answer<()>> {
        let (family, is_exclusive) = (self.family(id), lock.access == Access::Exclusive);
        let is_quick = match self.handles.get(lock.handle)? {
            Handle::Draft { .. } => false,
            Handle::InPlace { open, .. } => open.is_admitted() || !is_exclusive,
            _ => true,
        };
        if is_quick && self.locks.try_set(family, lock) {
            self.announce(&caller, id, &lock);
            return Ok(Answer::Now(()));
        }
        later(self, move |this| {
            let mut landed = Ok(());
            let draft = match this.handles.get(lock.handle)? {
                Handle::Draft { draft, is_direct } => Some((draft, is_direct)),
                _ => None,
            };
            match &draft {
                // Whoever takes the lock next must find what was written under it.
                Some((draft, _)) if lock.access == Access::Unlock => {
                    landed = draft.finish(Ending::Finished, Durability::Unsynced);
                }
                Some((draft, is_direct)) if is_sqlites(&lock) => {
                    draft.become_database(*is_direct)?
                }
                _ => {}
            }
            // A refusal is best heard before the transaction has written anything.
            if is_exclusive && let Handle::InPlace { open, .. } = this.handles.get(lock.handle)? {
                open.admit(&this.tree, &this.keeper)?;
            }
            this.locks.set(family, lock, may_wait.then_some(&caller))?;
            this.announce(&caller, id, &lock);
            if let Some((draft, is_direct)) = draft {
                draft.unpin();
                if !is_direct {
                    this.tree.kernel.invalidate_content(id);
                }
            }
            landed
        })
        .map(Answer::open_ended)
    }

    pub fn release(&self, id: InodeId, ends: impl Fn(&Lock) -> bool) {
        let family = self.family(id);
        self.locks.release(family, ends);
        self.announce_ends(family);
    }

    /// Sessions that take turns under a lock need no lease, so the gate hears who has one.
    fn announce(&self, caller: &Caller, id: InodeId, lock: &Lock) {
        let (family, handle) = (self.family(id), lock.handle);
        if lock.access != Access::Exclusive {
            return self.announce_ends(family);
        }
        let path = self.tree.inodes().path(id);
        if let Some(path) = path.ok().filter(|_| !is_sqlites(lock)).map(RawPath::from) {
            let event = Event::Locked {
                path: path.clone(),
                handle,
            };
            (self.announced.lock()).insert(handle, Announced { family, path });
            self.keeper.gate.tell(caller, event);
        }
    }

    fn announce_ends(&self, family: u64) {
        let has_ended = |handle: &HandleId, lock: &mut Announced| {
            lock.family == family && !self.locks.is_exclusive(family, *handle)
        };
        let ended: Vec<_> = self.announced.lock().extract_if(has_ended).collect();
        for (handle, Announced { path, .. }) in ended {
            (self.keeper.gate).tell(&Caller::nobody(), Event::Unlocked { path, handle });
        }
    }

    fn family(&self, id: InodeId) -> u64 {
        self.tree.inodes().get(id).map_or(id, |inode| inode.family)
    }
}

fn is_sqlites(lock: &Lock) -> bool {
    let is_inside = |byte| SQLITE_LOCK_BYTES.contains(&byte);
    lock.style == Style::Fcntl && is_inside(lock.first) && is_inside(lock.last)
}
