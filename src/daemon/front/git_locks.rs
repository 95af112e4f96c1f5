//! Removes the lock files that a killed git leaves behind, which would stop everyone else's.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasefs_host::git::{LOCK_LABEL, is_lock, remove_lock};
use leasefs_host::sessions::{Program, Programs, Stat};
use leasefs_host::treatment::is_inside_git;
use parking_lot::Mutex;

use super::rules::Rules;

/// The lock stays this long after a repair, so that no git reads the old index from the kernel's cache.
const UNTIL_NOTICED: Duration = Duration::from_millis(300);

/// A later lock may get the inode number of an earlier one, but not its time of birth.
type FileId = (u64, Option<SystemTime>);

#[derive(Clone, PartialEq)]
struct Lock {
    file: FileId,
    /// Its maker, and whoever has replaced it since, as `git add` in a commit's hook does.
    writers: Vec<Stat>,
}

pub struct GitLocks {
    rules: Arc<Rules>,
    /// By path from the mount's root.
    known: Mutex<HashMap<PathBuf, Lock>>,
    removing: Mutex<()>,
}

impl GitLocks {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            rules,
            known: Mutex::default(),
            removing: Mutex::default(),
        }
    }

    fn id_of(&self, path: &Path) -> Option<FileId> {
        let file = fs::symlink_metadata(self.rules.beneath(path)).ok()?;
        Some((file.ino(), file.created().ok()))
    }

    /// A program has made, replaced or removed a file. A lock whose maker is unknown is never removed.
    pub fn note(&self, path: &Path, writer: Option<&Program>) {
        if !is_inside_git(path) || !is_lock(path) {
            return;
        }
        let mut known = self.known.lock();
        match (self.id_of(path), writer) {
            (None, _) => drop(known.remove(path)),
            (Some(file), Some(writer)) => {
                let before = known.remove(path);
                let mut writers = before.map(|it| it.writers).unwrap_or_default();
                writers.push(writer.stat.clone());
                writers.dedup();
                known.insert(path.to_owned(), Lock { file, writers });
            }
            // The close of a program that has gone may be handled after another has replaced the file.
            (Some(_), None) => {}
        }
    }

    /// A repair runs git, so a FUSE thread leaves such a lock to a caller that `may_repair`.
    pub fn remove_stale(&self, programs: &Programs, may_repair: bool) {
        let Some(_alone) = self.removing.try_lock() else {
            return;
        };
        let locks = self.known.lock().clone();
        for (path, lock) in locks {
            if !lock.writers.iter().all(|it| programs.has_ended(it)) {
                continue;
            }
            if self.id_of(&path) == Some(lock.file)
                && let Some(tree) = self.tree_in(&path)
            {
                if !may_repair {
                    continue;
                } else if let Some(Err(error)) =
                    self.rules.repo_of(&path).map(|it| it.catch_up_index(&tree))
                {
                    tracing::warn!("cannot bring the index up to date with HEAD: {error}");
                }
                std::thread::sleep(UNTIL_NOTICED);
            }
            let mut known = self.known.lock();
            if known.get(&path) == Some(&lock) {
                known.remove(&path);
                if self.id_of(&path) == Some(lock.file) {
                    let removed = remove_lock(&self.rules.beneath(&path));
                    tracing::info!(?path, ?removed, "the maker of a git lock has died");
                }
            }
        }
    }

    /// The tree that the index was at, if the lock is that of a `leasefs commit` or `pull`.
    fn tree_in(&self, path: &Path) -> Option<String> {
        let mut text = String::new();
        let file = self.rules.open_beneath(path).ok()?;
        file.take(100).read_to_string(&mut text).ok()?;
        text.strip_prefix(LOCK_LABEL).map(str::to_owned)
    }
}
