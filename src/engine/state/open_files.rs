//! Who has which file open for writing, or locked.

use std::collections::hash_map::Values;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_host::sessions::{Identity, Process};
use leasefs_host::treatment::guarded_by_lock;
use leasefs_mount::protocol::DraftId;

/// A file that is open for writing.
pub struct Writer {
    pub who: Arc<Identity>,
    pub path: PathBuf,
    pub is_new_file: bool,
    /// Its session had just removed the file that was there.
    pub replaces: bool,
}

#[derive(Default)]
pub struct OpenFiles {
    writers: HashMap<DraftId, Writer>,
    /// Empty files that a sandbox has made to mount something on. They are nobody's work.
    placeholders: BTreeSet<PathBuf>,
    /// Who last opened each in-place file for writing, and so owns what changes in it.
    in_place: HashMap<PathBuf, Arc<Identity>>,
    /// The last `mv` that read a file. It is copying out of the mount, so what it unlinks is its source.
    moving_out: Option<Process>,
    /// Exclusive `flock` and `fcntl` locks, by the front's handle. A new engine knows of none, and so
    /// takes a lease for a save that would have needed none.
    locks: HashMap<u64, (SessionId, PathBuf)>,
}

impl OpenFiles {
    pub fn writers(&self) -> Values<'_, DraftId, Writer> {
        self.writers.values()
    }

    pub fn has(&self, draft: DraftId) -> bool {
        self.writers.contains_key(&draft)
    }

    pub fn is_being_written(&self, path: &Path) -> bool {
        self.writers().any(|it| it.path == path)
    }

    /// Tells whether the draft is new.
    pub fn open(&mut self, draft: DraftId, mut writer: Writer) -> bool {
        writer.replaces |= self.writers.get(&draft).is_some_and(|it| it.replaces);
        self.writers.insert(draft, writer).is_none()
    }

    pub fn note_saved(&mut self, draft: DraftId) {
        if let Some(writer) = self.writers.get_mut(&draft) {
            writer.is_new_file = false;
        }
    }

    pub fn close(&mut self, draft: DraftId) -> Option<Writer> {
        self.writers.remove(&draft)
    }

    pub fn add_placeholder(&mut self, path: &Path) {
        self.placeholders.insert(path.to_owned());
    }

    /// Tells whether it was one.
    pub fn remove_placeholder(&mut self, path: &Path) -> bool {
        self.placeholders.remove(path)
    }

    pub fn open_in_place(&mut self, path: &Path, who: &Arc<Identity>) {
        self.in_place.insert(path.to_owned(), Arc::clone(who));
    }

    pub fn in_place_writer(&self, path: &Path) -> Option<&Arc<Identity>> {
        self.in_place.get(path)
    }

    pub fn written_in_place(&self) -> Vec<PathBuf> {
        self.in_place.keys().cloned().collect()
    }

    pub fn note_moving_out(&mut self, process: Process) {
        self.moving_out = Some(process);
    }

    pub fn is_moving_out(&self, process: Process) -> bool {
        self.moving_out == Some(process)
    }

    pub fn lock(&mut self, handle: u64, session: &SessionId, path: PathBuf) {
        self.locks.insert(handle, (session.clone(), path));
    }

    pub fn unlock(&mut self, handle: u64) {
        self.locks.remove(&handle);
    }

    /// Whether the session holds a lock on the file, or on its lock file.
    pub fn is_locked_by(&self, session: &SessionId, path: &Path) -> bool {
        let mut own = self.locks.values().filter(|(holder, _)| holder == session);
        own.any(|(_, locked)| guarded_by_lock(locked).any(|guarded| guarded == path))
    }
}
