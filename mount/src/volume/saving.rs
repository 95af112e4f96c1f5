//! The life of a draft: opened, changed under the gate's eye, landed or poisoned.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use fuser::FopenFlags;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::draft::{Draft, Judge};
use super::files::{Write, can_see, can_write};
use super::handles::{Handle, Opened};
use super::{Volume, landing::Replacement};
use crate::disk::{if_present, kind_of, open_in, stat_in};
use crate::gate::{Caller, Content, Ending, Landed};
use crate::process::{self, Status};
use crate::replace::{scratch_in, scratch_with};
use crate::staging::{Bytes, Scratch, Staging};
use crate::tree::{Name, NodeId, ROOT};

impl Volume {
    pub(super) fn draft(&self, id: NodeId) -> Option<Arc<Draft>> {
        self.drafts.lock().get(&id).cloned()
    }

    pub(super) fn drafts_at(&self, name: &Name) -> Vec<Arc<Draft>> {
        let private = self.tree.lock().private_at(name).to_vec();
        private
            .into_iter()
            .filter_map(|id| self.draft(id))
            .collect()
    }

    /// Those of `drafts` that the caller opened, or has inherited a descriptor on.
    pub(super) fn owned_by(&self, caller: Caller, mut drafts: Vec<Arc<Draft>>) -> Vec<Arc<Draft>> {
        if !drafts.is_empty() {
            let process = Status::of(caller.thread).map(|status| status.process);
            let written = process::written_nodes(caller.thread, self.device()).unwrap_or_default();
            drafts.retain(|draft| {
                written.contains(&draft.node) || process.is_some_and(|id| draft.is_kept_by(id))
            });
        }
        drafts
    }

    /// Starts a draft of `name` on node `id`, which is private unless the open had no lookup.
    pub(super) fn open_draft(
        &self,
        caller: Caller,
        id: NodeId,
        name: &Name,
        flags: OFlags,
    ) -> io::Result<Opened> {
        let path = self.path_of(name)?;
        if can_see(flags) {
            self.gate.opened(caller, &path);
        }
        // A peer may have unlinked the file since the lookup, as git does before it writes one.
        let version = match self.landed_version(name)? {
            Some(version) => version,
            None => self.missing_version(name)?,
        };
        let save = self.gate.begin(caller, &path, false)?;
        let was_shared = !self.tree.lock().is_private(id);
        if was_shared {
            // Its readers keep the version that they opened.
            self.reader(id)?;
        }
        self.tree.lock().make_private(id, Some(name))?;
        if was_shared {
            self.invalidate_name(name);
        }
        let draft = Arc::new(Draft::new(id, version, save));
        self.join_draft(draft, caller, flags)
    }

    /// Adds a handle. All of a writer's opens share its draft, as they would share a file.
    pub(super) fn join_draft(
        &self,
        draft: Arc<Draft>,
        caller: Caller,
        flags: OFlags,
    ) -> io::Result<Opened> {
        let (id, can_write) = (draft.node, can_write(flags));
        self.tree.lock().opened(id, None);
        draft.state.lock().handles += 1;
        self.drafts.lock().insert(id, Arc::clone(&draft));
        if can_write {
            draft.add_writer(caller);
        }
        let mut truncated = Ok(());
        if flags.contains(OFlags::TRUNC) {
            truncated = self.truncate_draft(&draft, 0);
        }
        // Through the page cache, a refused write would stay readable.
        let mut reply = FopenFlags::FOPEN_DIRECT_IO;
        reply.set(FopenFlags::FOPEN_NOFLUSH, !can_write);
        let opened = self.handles.add(Handle::Draft { draft, can_write }, reply);
        if truncated.is_err() {
            self.release(id, opened.handle)?.complete(self)?;
        }
        truncated.map(|()| opened)
    }

    pub(super) fn read_draft(
        &self,
        draft: &Draft,
        caller: Caller,
        offset: u64,
        size: usize,
    ) -> io::Result<Vec<u8>> {
        if !draft.state.lock().is_pinned {
            let path = self.tree.lock().path(draft.node);
            if let Ok(path) = path {
                self.gate.opened(caller, &path);
            }
            self.pin(draft)?;
        }
        let bytes = draft.staging.lock().bytes();
        bytes.read(offset, size)
    }

    pub(super) fn write_draft(
        &self,
        draft: &Draft,
        caller: Caller,
        write: &Write,
    ) -> io::Result<()> {
        draft.note_write(caller, write.offset.is_none());
        self.change(draft, |judge| {
            let place = self.take_turn(draft, judge, &|| process::is_told_to_stop(caller))?;
            self.pin(draft)?;
            let (bytes, (written, unchanged)) = {
                let mut staging = draft.staging.lock();
                staging.write(write.offset, write.data, &|| self.scratch_for(draft))?;
                (staging.bytes(), staging.take_progress())
            };
            place.map_or(Ok(()), |_| judge.save.wrote(&bytes, written, unchanged))
        })
    }

    pub(super) fn truncate_draft(&self, draft: &Draft, size: u64) -> io::Result<()> {
        self.reshape_draft(draft, |staging, scratch| staging.truncate(size, scratch))
    }

    /// Makes a change that proves nothing yet, so the gate judges it with the next write or at the end.
    pub(super) fn reshape_draft(
        &self,
        draft: &Draft,
        reshape: impl FnOnce(&mut Staging, Scratch) -> io::Result<()>,
    ) -> io::Result<()> {
        self.change(draft, |_| {
            self.pin(draft)?;
            reshape(&mut draft.staging.lock(), &|| self.scratch_for(draft))
        })
    }

    pub(super) fn sync_draft(&self, draft: &Draft) -> io::Result<()> {
        self.finish_draft(draft, Ending::Finished, true)?;
        let name = self.tree.lock().name_of(draft.node);
        let Some(name) = name else {
            return Ok(());
        };
        if let Some(version) = self.landed_version(&name)? {
            version.file.sync_all()?;
        }
        self.open_node(name.folder, OFlags::RDONLY)?.sync_all()
    }

    /// Puts the draft's changes, if it has any, up for landing.
    pub(super) fn finish_draft(
        &self,
        draft: &Draft,
        ending: Ending,
        durable: bool,
    ) -> io::Result<()> {
        let mut other_links = Vec::new();
        self.change(draft, |judge| {
            if !draft.staging.lock().is_changed() {
                return Ok(());
            }
            let Some((name, path)) = self.take_turn(draft, judge, &|| false)? else {
                return Ok(());
            };
            let (bytes, extends) = {
                let staging = draft.staging.lock();
                (
                    staging.bytes(),
                    staging.extends().map(Bytes::identity).transpose()?,
                )
            };
            judge.save.finish(&path, &bytes, ending, &mut |landed| {
                let (file, extends) = match landed {
                    Landed::AsWritten => (Arc::clone(&bytes.file), extends),
                    Landed::Merged(text) => (
                        Arc::new(scratch_with(&*self.locate(name.folder)?, text)?),
                        None,
                    ),
                };
                if durable {
                    file.sync_data()?;
                }
                let like = Some(&*draft.origin);
                other_links = self.land(
                    &name,
                    &Replacement {
                        file,
                        extends,
                        like,
                    },
                )?;
                Ok(())
            })?;
            draft.staging.lock().mark_landed();
            draft.state.lock().is_new_file = false;
            judge.turn = None;
            Ok(())
        })?;
        other_links
            .iter()
            .for_each(|name| self.invalidate_name(name));
        Ok(())
    }

    /// Runs one call on a draft. A failure poisons it, because some programs truncate after one.
    fn change(
        &self,
        draft: &Draft,
        call: impl FnOnce(&mut Judge) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut judge = draft.judge.lock();
        draft.check()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| call(&mut judge)));
        let outcome = outcome.unwrap_or_else(|_| Err(Errno::IO.into()));
        if let Err(error) = &outcome {
            draft.state.lock().failure = Some(error.raw_os_error().unwrap_or(libc::EIO));
            // An empty file that cannot be removed is no reason to hide the first error.
            let _ = self.remove_if_new(draft);
            judge.turn = None;
        } else if let Some(turn) = &judge.turn {
            turn.rest();
        }
        outcome
    }

    /// Returns where the draft will land, or `None` when its writer has unlinked it.
    fn take_turn(
        &self,
        draft: &Draft,
        judge: &mut Judge,
        give_up: &dyn Fn() -> bool,
    ) -> io::Result<Option<(Name, PathBuf)>> {
        let Some(name) = self.tree.lock().name_of(draft.node) else {
            return Ok(None);
        };
        let path = self.path_of(&name)?;
        if !judge.turn.as_ref().is_some_and(|turn| turn.resume(&path)) {
            judge.turn = None;
            judge.turn = Some(self.turns.take(&path, give_up)?);
            let mut staging = draft.staging.lock();
            staging.judge_afresh();
            if draft.state.lock().is_appending {
                self.catch_up(draft, &mut staging)?;
            }
        }
        Ok(Some((name, path)))
    }

    /// Fixes the version that the draft starts from, at its first use.
    fn pin(&self, draft: &Draft) -> io::Result<()> {
        let mut staging = draft.staging.lock();
        let was_pinned = std::mem::replace(&mut draft.state.lock().is_pinned, true);
        if was_pinned || staging.is_changed() {
            return Ok(());
        }
        self.catch_up(draft, &mut staging)
    }

    /// Moves a draft that holds nothing but additions onto the version that is landed now.
    fn catch_up(&self, draft: &Draft, staging: &mut Staging) -> io::Result<()> {
        let name = self.tree.lock().name_of(draft.node);
        let (Some(name), Some(base)) = (name, staging.extends()) else {
            return Ok(());
        };
        match self.landed_version(&name)? {
            Some(version)
                if (version.identity()?, version.size) != (base.identity()?, base.size) =>
            {
                staging.rebase(version, &|| self.scratch_for(draft))
            }
            _ => Ok(()),
        }
    }

    fn remove_if_new(&self, draft: &Draft) -> io::Result<()> {
        let name = self.tree.lock().name_of(draft.node);
        let Some(name) = name.filter(|_| draft.state.lock().is_new_file) else {
            return Ok(());
        };
        let found = stat_in(&*self.locate(name.folder)?, &name.file)?;
        if found.st_size == 0 && found.st_ino == rustix::fs::fstat(&draft.origin)?.st_ino {
            self.remove_entry(&name, false)?;
            self.invalidate_content(name.folder);
        }
        Ok(())
    }

    fn landed_version(&self, name: &Name) -> io::Result<Option<Bytes>> {
        let folder = self.locate(name.folder)?;
        let file = if_present(open_in(
            &folder,
            &name.file,
            OFlags::RDONLY | OFlags::NONBLOCK,
            0,
        ))?;
        match file {
            Some(file) if kind_of(&rustix::fs::fstat(&file)?).is_file() => {
                Bytes::of(file).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn missing_version(&self, name: &Name) -> io::Result<Bytes> {
        Bytes::of(scratch_in(&*self.locate(name.folder)?)?)
    }

    fn scratch_for(&self, draft: &Draft) -> io::Result<File> {
        let name = self.tree.lock().name_of(draft.node);
        scratch_in(&*self.locate(name.map_or(ROOT, |name| name.folder))?)
    }
}
