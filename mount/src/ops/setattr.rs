//! Changing attributes. Only a change of size concerns the gate.

use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::answer::{Answer, later_if};
use super::files::Files;
use super::handles::Handle;
use super::metadata::{Changes, Metadata};
use super::opening::Opening;
use crate::caller::Caller;
use crate::drafts::HandleId;
use crate::inodes::{InodeId, is_virtual};
use crate::protocol::Ending;
use crate::replace::Durability;
use crate::tree::Attributes;
use crate::watcher_waker::WatcherWaker;

pub struct Setattr {
    pub metadata: Arc<Metadata>,
    pub opening: Arc<Opening>,
    pub files: Arc<Files>,
    pub waker: Arc<WatcherWaker>,
}

impl Setattr {
    pub fn set(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        handle: Option<HandleId>,
        changes: Changes,
    ) -> io::Result<Answer<Attributes>> {
        let is_waker = self.waker.is_behind(&caller);
        // If a race has left an old version cached under the file's name, ESTALE replaces it.
        if is_waker && self.waker.aliased() != id && self.metadata.tree.inodes().is_superseded(id) {
            return Err(Errno::STALE.into());
        }
        if is_waker || is_virtual(id) {
            return self.metadata.attributes(id).map(Answer::Now);
        }
        let is_quick = changes.size.is_none() || handle.is_some_and(|h| self.files.is_plain(h));
        later_if(!is_quick, self, move |this| {
            match (changes.size, handle) {
                (Some(size), Some(handle)) => this.files.truncate(handle, size)?,
                (Some(size), None) => this.truncate_by_path(&caller, id, size)?,
                (None, _) => {}
            }
            this.metadata.change(&caller, id, &changes)?;
            this.metadata.attributes(id)
        })
    }

    /// Is an open, a truncation and a close in one.
    fn truncate_by_path(&self, caller: &Caller, id: InodeId, size: u64) -> io::Result<()> {
        let opened = self.opening.open(caller.clone(), id, OFlags::WRONLY)?;
        let handle = opened.complete()?.handle;
        let outcome = self.files.truncate(handle, size).and_then(|()| {
            match self.files.handles.get(handle)? {
                Handle::Draft { draft, .. } => draft.finish(Ending::Finished, Durability::Unsynced),
                _ => Ok(()),
            }
        });
        outcome.and(self.opening.closing.release(id, handle)?.complete())
    }
}
