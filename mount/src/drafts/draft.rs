//! The life of a draft: opened, changed under the gate's eye, landed or poisoned.

use std::fs::File;
use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, OFlags, Stat};

use super::review::{Review, Text};
use super::staging::{Scratch, Staging};
use super::writers::{HandleId, Writers};
use crate::caller::Caller;
use crate::disk::{Bytes, Identity, if_present, open_in, read_at};
use crate::gatekeeper::without_panic;
use crate::in_place::InPlaceFile;
use crate::inodes::{InodeId, Name, ROOT};
use crate::landing::{Lander, Replacement};
use crate::process;
use crate::protocol::{Ending, LARGEST_TEXT, Landing};
use crate::replace::{Durability, scratch_in, scratch_with};
use crate::tree::Tree;
use crate::turns::Turn;

pub struct Draft {
    pub inode: InodeId,
    /// The file as it was opened. It gives mode and owner when a peer has since removed the path.
    pub origin: Arc<File>,
    pub review: Review,
    pub writers: Writers,
    lander: Arc<Lander>,
    /// Every change holds this lock, for as long as the gate takes. So no quick part takes it.
    turn: Mutex<Option<Turn>>,
    staging: Mutex<Staging>,
    state: Mutex<State>,
    /// Once the file has turned out to be a database, the draft stages nothing.
    database: OnceLock<Arc<InPlaceFile>>,
}

#[derive(Default)]
struct State {
    /// The errno of the call that poisoned the draft.
    failure: Option<i32>,
    /// Until its text is read or changed, a draft follows what peers land.
    is_pinned: bool,
    /// The last write was an append, so the draft moves onto what peers land while it has no turn.
    is_appending: bool,
}

impl Draft {
    pub fn new(lander: &Arc<Lander>, inode: InodeId, version: Bytes, review: Review) -> Draft {
        Draft {
            inode,
            origin: Arc::clone(&version.file),
            review,
            writers: Writers::default(),
            lander: Arc::clone(lander),
            turn: Mutex::default(),
            staging: Mutex::new(Staging::new(version)),
            state: Mutex::default(),
            database: OnceLock::new(),
        }
    }

    /// Fails as the call that poisoned the draft did.
    pub fn check(&self) -> io::Result<()> {
        let failure = self.state.lock().failure;
        failure.map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    /// Whether there are changes that may still land.
    pub fn is_pending(&self) -> bool {
        self.check().is_ok() && self.staging.lock().is_changed()
    }

    pub fn only_adds(&self) -> bool {
        self.staging.lock().extends().is_some()
    }

    /// Whether it stands for its file: it has changes to land, or is what the disk holds.
    pub fn is_up_to_date(&self) -> bool {
        let is_landed = || {
            let is_pinned = self.state.lock().is_pinned;
            let bytes = self.staging.lock().bytes();
            let stat = self.name().and_then(|name| self.tree().stat(&name).ok()?);
            stat.is_some_and(|stat| !is_pinned || bytes.is(&stat).unwrap_or(false))
        };
        self.check().is_ok() && self.database().is_none() && (self.is_pending() || is_landed())
    }

    /// Whether the caller opened it, or has inherited a descriptor on it.
    pub fn is_held_by(&self, caller: &Caller) -> bool {
        let written = || process::written_inodes(caller.thread, self.tree().kernel.device());
        (caller.program()).is_some_and(|program| self.writers.is_kept_by(program.process))
            || written().is_ok_and(|written| written.contains(&self.inode))
    }

    /// `None` once its writer has unlinked it.
    pub fn name(&self) -> Option<Name> {
        self.tree().name_of(self.inode)
    }

    pub fn database(&self) -> Option<&Arc<InPlaceFile>> {
        self.database.get()
    }

    /// The draft's own file, once it has one.
    pub fn staged_file(&self) -> io::Result<Option<Arc<File>>> {
        let mut staging = self.staging.lock();
        staging.complete()?;
        Ok(staging.copy())
    }

    /// What its readers are left with when it is over.
    pub fn last_version(&self) -> Arc<File> {
        match self.database() {
            Some(database) => Arc::clone(&database.file),
            None if self.check().is_err() => Arc::clone(&self.origin),
            None => (self.staging.lock().complete())
                .map_or_else(|_| Arc::clone(&self.origin), |it| it.file),
        }
    }

    /// Puts the draft's size and times in place of the landed file's.
    pub fn show(&self, stat: &mut Stat) -> io::Result<()> {
        if let Some(database) = self.database() {
            *stat = rustix::fs::fstat(&database.file)?;
            return Ok(());
        }
        let staging = self.staging.lock();
        if self.state.lock().is_pinned {
            stat.st_size = staging.bytes().size as _;
        }
        if let Some(copy) = staging.copy() {
            let staged = rustix::fs::fstat(copy)?;
            stat.st_blocks = staged.st_blocks;
            (stat.st_atime, stat.st_atime_nsec) = (staged.st_atime, staged.st_atime_nsec);
            (stat.st_mtime, stat.st_mtime_nsec) = (staged.st_mtime, staged.st_mtime_nsec);
            (stat.st_ctime, stat.st_ctime_nsec) =
                (staged.st_ctime, staged.st_ctime_nsec).max((stat.st_ctime, stat.st_ctime_nsec));
        }
        Ok(())
    }

    pub fn read(&self, caller: &Caller, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        if let Some(database) = self.database() {
            return read_at(&database.file, offset, size);
        }
        if !self.state.lock().is_pinned {
            let path = self.tree().inodes().path(self.inode);
            if let Ok(path) = path {
                self.lander.keeper.tell_read(caller, &path);
            }
            self.pin()?;
        }
        let bytes = self.staging.lock().complete()?;
        bytes.read(offset, size)
    }

    /// Writes at `offset`, or else at the end.
    pub fn write(
        &self,
        caller: &Caller,
        handle: HandleId,
        offset: Option<u64>,
        data: &[u8],
    ) -> io::Result<()> {
        self.change(|turn| {
            self.writers.note_change(handle, Some(caller));
            self.state.lock().is_appending = offset.is_none();
            let name = self.take_turn(turn, Some(caller))?;
            self.pin()?;
            let mut staging = self.staging.lock();
            staging.write(offset, data, &|| self.scratch())?;
            let (size, known) = staging.take_progress();
            let Some(name) = name.filter(|_| self.review.is_watched()) else {
                return Ok(());
            };
            let mut text = self.text(&name, &mut staging, known)?;
            drop(staging);
            text.bytes.size = size;
            self.review.write(text)
        })
    }

    /// Makes a change that proves nothing yet, so the gate judges it with the next write or at the end.
    pub fn reshape(
        &self,
        handle: HandleId,
        reshape: impl FnOnce(&mut Staging, Scratch) -> io::Result<()>,
    ) -> io::Result<()> {
        self.change(|_| {
            self.writers.note_change(handle, None);
            self.pin()?;
            reshape(&mut self.staging.lock(), &|| self.scratch())
        })
    }

    /// Puts the draft's changes, if it has any, up for landing.
    pub fn finish(&self, ending: Ending, durability: Durability) -> io::Result<()> {
        let other_links = self.change(|turn| {
            if !self.staging.lock().is_changed() {
                return Ok(Vec::new());
            }
            let Some(name) = self.take_turn(turn, None)? else {
                return Ok(Vec::new());
            };
            let mut staging = self.staging.lock();
            let (_, known) = staging.take_progress();
            let text = self.text(&name, &mut staging, known)?;
            let extends = staging.extends().map(|base| Identity::of(&base.file));
            let (bytes, extends) = (staging.bytes(), extends.transpose()?);
            drop(staging);
            let land = |landing| self.land(&name, &bytes, extends, landing, durability);
            let other_links = self.review.save(text, ending, land)?;
            self.staging.lock().mark_landed();
            self.writers.note_landed();
            *turn = None;
            Ok(other_links)
        })?;
        for name in &other_links {
            self.tree().kernel.invalidate_name(name);
        }
        Ok(())
    }

    /// Lands the draft so that it survives a power loss.
    pub fn sync(&self) -> io::Result<()> {
        self.finish(Ending::Finished, Durability::Synced)?;
        let (tree, Some(name)) = (self.tree(), self.name()) else {
            return Ok(());
        };
        if let Some(version) = tree.landed_version(&name)? {
            version.file.sync_all()?;
        }
        if let Some(inode) = tree.inodes().get_at(&name) {
            inode.mark_synced();
        }
        tree.open(name.folder, OFlags::RDONLY)?.sync_all()
    }

    pub fn give_up_turn(&self) {
        *self.turn.lock() = None;
    }

    /// A draft without changes goes on from whatever is landed at its next use.
    pub fn unpin(&self) {
        let staging = self.staging.lock();
        self.state.lock().is_pinned &= staging.is_changed();
    }

    /// From now on its writers share the file on the disk with all others. Nothing happens to a
    /// draft that has changes, or has lost its file.
    pub fn become_database(&self, is_direct: bool) -> io::Result<()> {
        let mut turn = self.turn.lock();
        let is_fit = self.database().is_none() && !self.staging.lock().is_changed();
        let Some(name) = self.name().filter(|_| is_fit) else {
            return Ok(());
        };
        let folder = self.tree().locate(name.folder)?;
        let flags = OFlags::RDWR | OFlags::NONBLOCK;
        if let Some(file) = if_present(open_in(&folder, &name.file, flags, 0))? {
            let _ = self.database.set(Arc::new(InPlaceFile {
                inode: self.inode,
                file: Arc::new(file),
                opener: self.review.opener.clone(),
                is_direct,
                is_admitted: false.into(),
                is_inspected: false,
            }));
            *turn = None;
            self.review.close();
        }
        Ok(())
    }

    fn tree(&self) -> &Tree {
        &self.lander.tree
    }

    fn text(&self, name: &Name, staging: &mut Staging, known: u64) -> io::Result<Text> {
        let mut text = Text {
            known,
            ..Text::whole(staging.bytes())
        };
        if let Some(base) = staging.extends().filter(|base| base.size > 0)
            && let Some(stat) = self.tree().stat(name)?
            && base.is(&stat)?
        {
            text.landed = base.size;
        }
        if text.landed == 0 || text.bytes.size > LARGEST_TEXT {
            staging.complete()?;
        }
        Ok(text)
    }

    fn land(
        &self,
        name: &Name,
        written: &Bytes,
        extends: Option<Identity>,
        landing: Landing,
        mut durability: Durability,
    ) -> io::Result<Vec<Name>> {
        let start = self.staging.lock().uncopied();
        if let Some(start) = start.filter(|_| !matches!(landing, Landing::Merged(_)))
            && self.lander.append(name, &start, written, durability)?
        {
            self.staging.lock().mark_appended();
            return Ok(Vec::new());
        }
        self.staging.lock().complete()?;
        let (file, extends) = match &landing {
            Landing::Merged(text) => {
                let folder = self.tree().locate(name.folder)?;
                (Arc::new(scratch_with(&folder, text)?), None)
            }
            Landing::AsAsked | Landing::Copied => (Arc::clone(&written.file), extends),
        };
        let is_merged = matches!(landing, Landing::Merged(_));
        // On a plain disk, neither an append nor a peer's save would put synced bytes at risk.
        if durability == Durability::Unsynced && (is_merged || extends.is_some()) {
            durability = self.lander.durability_of(name);
        }
        let new = Replacement {
            file,
            extends,
            like: Some(&self.origin),
            mode: None,
            durability,
        };
        let other_links = self.lander.land(name, &new)?;
        if let Some(saver) = self.writers.saver().filter(|_| is_merged) {
            self.lander.expect_size_check(name, saver, written.size);
        }
        Ok(other_links)
    }

    /// Runs one call on the draft. A failure poisons it, because some programs truncate after one.
    fn change<T>(&self, call: impl FnOnce(&mut Option<Turn>) -> io::Result<T>) -> io::Result<T> {
        let mut turn = self.turn.lock();
        self.check()?;
        let outcome = without_panic(|| call(&mut turn));
        if let Err(error) = &outcome {
            self.state.lock().failure = Some(error.raw_os_error().unwrap_or(libc::EIO));
            // An empty file that cannot be removed is no reason to hide the first error.
            let _ = self.take_back_creation();
            *turn = None;
        } else if let Some(turn) = &*turn {
            turn.rest();
        }
        outcome
    }

    /// Returns where the draft will land, or `None` when its writer has unlinked it.
    fn take_turn(
        &self,
        turn: &mut Option<Turn>,
        waiter: Option<&Caller>,
    ) -> io::Result<Option<Name>> {
        let Some(name) = self.name() else {
            return Ok(None);
        };
        let path = self.tree().path_of(&name)?;
        if !turn.as_ref().is_some_and(|turn| turn.resume(&path)) {
            if turn.take().is_some() {
                self.review.watch_again();
            }
            *turn = Some(self.lander.keeper.turn(&path, waiter)?);
            self.review.move_to(&path);
            let mut staging = self.staging.lock();
            staging.judge_afresh();
            if self.state.lock().is_appending {
                self.catch_up(&mut staging)?;
            }
        }
        Ok(Some(name))
    }

    /// Fixes the version that the draft starts from, at its first use.
    fn pin(&self) -> io::Result<()> {
        let mut staging = self.staging.lock();
        let was_pinned = std::mem::replace(&mut self.state.lock().is_pinned, true);
        if was_pinned || staging.is_changed() {
            return Ok(());
        }
        self.catch_up(&mut staging)
    }

    /// Moves a draft that holds nothing but additions onto the version that is landed now.
    fn catch_up(&self, staging: &mut Staging) -> io::Result<()> {
        let (Some(name), Some(base)) = (self.name(), staging.extends()) else {
            return Ok(());
        };
        match self.tree().landed_version(&name)? {
            Some(version) if !base.is(&rustix::fs::fstat(&version.file)?)? => {
                staging.rebase(version, &|| self.scratch())
            }
            _ => Ok(()),
        }
    }

    fn take_back_creation(&self) -> io::Result<()> {
        let Some(name) = self.name().filter(|_| self.review.is_new_file()) else {
            return Ok(());
        };
        let (tree, created) = (self.tree(), Identity::of(&self.origin)?);
        if (tree.stat(&name)?).is_some_and(|found| found.st_size == 0 && created == (&found).into())
        {
            if let Some((bytes, mode)) = self.review.take_old_file() {
                let old = Replacement {
                    file: Arc::new(scratch_with(&*tree.locate(name.folder)?, &bytes)?),
                    extends: None,
                    like: None,
                    mode,
                    durability: Durability::Synced,
                };
                return self.lander.land(&name, &old).map(drop);
            }
            tree.remove(&name, AtFlags::empty())?;
            tree.kernel.invalidate_content(name.folder);
        }
        Ok(())
    }

    fn scratch(&self) -> io::Result<File> {
        let folder = self.name().map_or(ROOT, |name| name.folder);
        scratch_in(&*self.tree().locate(folder)?)
    }
}
