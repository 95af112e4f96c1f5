//! The drafts that are open, and whose they are.
//!
//! A draft belongs to a path, so a peer's unlink or rename leaves it where it is. Only its own
//! writers see it, take it along, or leave it without a name.

mod draft;
mod review;
mod staging;
mod writers;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

pub use draft::Draft;
pub use review::{Review, Text};
pub use writers::HandleId;

use crate::caller::Caller;
use crate::disk::{Bytes, Identity};
use crate::gate::CallerRelation;
use crate::inodes::{InodeId, Name};
use crate::landing::Lander;
use crate::process::Program;
use crate::protocol::DraftId;
use crate::replace::scratch_in;

pub struct Drafts {
    lander: Arc<Lander>,
    by_inode: Mutex<FxHashMap<InodeId, Arc<Draft>>>,
    issued: AtomicU64,
}

impl Drafts {
    pub fn new(lander: Arc<Lander>) -> Drafts {
        Drafts {
            lander,
            by_inode: Mutex::default(),
            issued: AtomicU64::default(),
        }
    }

    pub fn get(&self, id: InodeId) -> Option<Arc<Draft>> {
        self.by_inode.lock().get(&id).cloned()
    }

    pub fn at(&self, name: &Name) -> Vec<Arc<Draft>> {
        let private = self.lander.tree.inodes().private_at(name).to_vec();
        private.into_iter().filter_map(|id| self.get(id)).collect()
    }

    /// Those that would have nowhere to land without `folder`.
    pub fn inside(&self, folder: InodeId) -> Vec<Arc<Draft>> {
        let mut all: Vec<_> = self.by_inode.lock().values().cloned().collect();
        all.retain(|draft| {
            let is_inside = draft.name().is_some_and(|name| name.folder == folder);
            is_inside && draft.check().is_ok() && draft.database().is_none()
        });
        all
    }

    /// Whoever opened a draft, or has inherited a descriptor on it, counts as its own session.
    pub fn relation(&self, caller: &Caller, draft: &Draft) -> CallerRelation {
        let relation = (self.lander.keeper.gate).relation(caller, &draft.review.opener);
        if relation < CallerRelation::SameSession && draft.is_held_by(caller) {
            return CallerRelation::SameSession;
        }
        relation
    }

    /// Asks the gate whether `opener` may write to `path`.
    pub fn review(&self, opener: &Caller, path: &Path, is_new_file: bool) -> io::Result<Review> {
        let id = DraftId(self.issued.fetch_add(1, Ordering::Relaxed) + 1);
        Review::open(&self.lander.keeper, opener, id, path, is_new_file)
    }

    /// Adds a writer to the inode's draft, which it starts at `name` if there is none. The inode is
    /// private already, unless the open had no lookup.
    pub fn open(
        &self,
        caller: &Caller,
        handle: HandleId,
        id: InodeId,
        name: Option<&Name>,
    ) -> io::Result<Arc<Draft>> {
        let (tree, program) = (&self.lander.tree, caller.program());
        if let Some(draft) = self.by_inode.lock().get(&id) {
            return Ok(self.join(draft, caller, program, handle));
        }
        let name = name.ok_or(Errno::STALE)?;
        // A peer may have unlinked the file since the lookup, as git does before it writes one.
        let version = match tree.landed_version(name)? {
            Some(version) => version,
            None => Bytes::of(scratch_in(&*tree.locate(name.folder)?)?)?,
        };
        let review = self.review(caller, &tree.path_of(name)?, false)?;
        let was_shared = !tree.inodes().is_private(id);
        if was_shared {
            // Its readers keep the version that they opened.
            tree.reader(id)?;
        }
        let new = Draft::new(&self.lander, id, version, review);
        let draft = self.add(new, name, program, handle)?;
        if was_shared {
            tree.kernel.invalidate_name(name);
        }
        Ok(draft)
    }

    /// Starts the draft of a file that its opener has just created.
    pub fn create(
        &self,
        review: Review,
        handle: HandleId,
        (id, name): (InodeId, &Name),
        file: File,
    ) -> io::Result<Arc<Draft>> {
        let (file, program) = (Arc::new(file), review.opener.program());
        let new = Draft::new(&self.lander, id, Bytes { file, size: 0 }, review);
        self.add(new, name, program, handle)
    }

    /// Ends the draft if its last writer has gone.
    pub fn leave(&self, draft: &Arc<Draft>) {
        let version = draft.last_version();
        let last = Identity::of(&version).ok().map(|id| (id, version));
        let tree = &self.lander.tree;
        let mut drafts = self.by_inode.lock();
        tree.close(draft.inode);
        draft.writers.note_released();
        if draft.writers.is_empty() {
            tree.inodes().end_private(draft.inode, last);
            drafts.remove(&draft.inode);
            drop(drafts);
            draft.give_up_turn();
            draft.review.close();
        }
    }

    pub fn carry(&self, drafts: &[Arc<Draft>], to: &Name) -> io::Result<()> {
        let path = self.lander.tree.path_of(to)?;
        let mut inodes = self.lander.tree.inodes();
        for draft in drafts {
            if inodes.is_drafting(draft.inode) {
                inodes.make_private(draft.inode, Some(to))?;
                draft.review.move_to(&path);
            }
        }
        Ok(())
    }

    /// These drafts now behave as an unlinked file does: they can be used, and never land.
    pub fn detach(&self, drafts: &[Arc<Draft>], unlinked: Option<&Arc<File>>) -> io::Result<()> {
        let mut inodes = self.lander.tree.inodes();
        for draft in drafts {
            if inodes.is_drafting(draft.inode) {
                inodes.make_private(draft.inode, None)?;
                inodes.get_mut(draft.inode)?.descriptor = unlinked.cloned();
            }
        }
        Ok(())
    }

    /// Another process of the session may have got there first, and then `new` is dropped.
    fn add(
        &self,
        new: Draft,
        name: &Name,
        program: Option<Program>,
        handle: HandleId,
    ) -> io::Result<Arc<Draft>> {
        let new = Arc::new(new);
        let mut drafts = self.by_inode.lock();
        if !drafts.contains_key(&new.inode) {
            (self.lander.tree.inodes()).make_private(new.inode, Some(name))?;
        }
        let draft = drafts.entry(new.inode).or_insert_with(|| Arc::clone(&new));
        Ok(self.join(draft, &new.review.opener, program, handle))
    }

    /// With the list locked, so that the draft cannot end meanwhile.
    fn join(
        &self,
        draft: &Arc<Draft>,
        caller: &Caller,
        program: Option<Program>,
        handle: HandleId,
    ) -> Arc<Draft> {
        self.lander.tree.inodes().opened(draft.inode, None);
        draft.writers.add(handle, caller, program);
        Arc::clone(draft)
    }
}
