//! Who holds an exclusive `flock` or `fcntl` lock. A new engine knows of none, and so takes a lease
//! for a save that would have needed none.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::ids::SessionId;
use crate::treatment::guarded_by_lock;

/// By the front's handle.
#[derive(Default)]
pub struct Locks(FxHashMap<u64, (SessionId, PathBuf)>);

impl Locks {
    pub fn begin(&mut self, handle: u64, session: &SessionId, path: PathBuf) {
        self.0.insert(handle, (session.clone(), path));
    }

    pub fn end(&mut self, handle: u64) {
        self.0.remove(&handle);
    }

    /// Whether it is the session's turn at the file.
    pub fn covers(&self, session: &SessionId, path: &Path) -> bool {
        let mut own = self.0.values().filter(|(holder, _)| holder == session);
        own.any(|(_, locked)| guarded_by_lock(locked).any(|guarded| guarded == path))
    }
}
