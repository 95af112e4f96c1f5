//! Keeps peers from committing the real index while it lags behind HEAD, which would undo our commit.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::{Failure, RepoPath};

use super::Git;
use crate::signals::Held;

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Git's own lock on the index. Dropping it leaves the index as it was.
pub struct IndexLock {
    index: PathBuf,
    /// `None` once it has become the index.
    lock: Option<PathBuf>,
}

impl IndexLock {
    /// Signals are held from then on, so that Ctrl-C leaves no lock behind.
    pub fn take(index: &Path) -> Result<(Held, Self), Failure> {
        let lock = index.with_added_extension("lock");
        let name = RepoPath::from(lock.as_path());
        let attempt = || match File::create_new(&lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => None,
            made => Some(made),
        };
        leasefs_mount::poll(LOCK_PATIENCE, Duration::from_millis(20), attempt)
            .ok_or_else(|| {
                Failure::Error(format!(
                    "another git command holds {name}; try again, or remove that file if none is running"
                ))
            })?
            .map_err(|error| Failure::Error(format!("cannot create {name}: {error}")))?;
        let taken = Self {
            index: index.to_owned(),
            lock: Some(lock),
        };
        Ok((Held::hold().map_err(Failure::from_error)?, taken))
    }

    /// Carries the index from one tree to another. What is staged in other files stays. A private
    /// index of the caller's follows too, or its next commit would undo this one.
    pub fn catch_up(mut self, git: &Git, [from, to]: [&str; 2]) -> Result<(), Failure> {
        let mut carry = || {
            let changes = git.output(&["diff-tree", "-r", "-z", from, to], b"")?;
            let update = |index: &Path| {
                let git = git.with_index(index);
                git.output(&["update-index", "-z", "--index-info"], &entries(&changes))?;
                git.run(&["update-index", "-q", "--unmerged", "--refresh"])
            };
            let scratch = tempfile::tempdir().map_err(Failure::from_error)?;
            let next = scratch.path().join("index");
            if self.index.exists() {
                copy_index(&self.index, &next).map_err(Failure::from_error)?;
            }
            update(&next)?;
            self.replace_index(&next).map_err(Failure::from_error)?;
            let private = env::var_os("GIT_INDEX_FILE").and_then(|it| fs::canonicalize(it).ok());
            let private = private.filter(|it| *it != self.index);
            private.map_or(Ok(()), |index| update(&index))
        };
        carry().map_err(|error| {
            Failure::Error(format!(
                "HEAD has moved, but the index is behind it ({error}); run `git reset`"
            ))
        })
    }

    fn replace_index(&mut self, next: &Path) -> io::Result<()> {
        if let Some(lock) = &self.lock {
            copy_index(next, lock)?;
            fs::rename(lock, &self.index)?;
        }
        self.lock = None;
        Ok(())
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(fs::remove_file);
    }
}

/// From `:MODE MODE OLD NEW STATUS`, each followed by its path, to `MODE NEW<tab>PATH`.
fn entries(changes: &[u8]) -> Vec<u8> {
    let fields: Vec<_> = changes.split(|byte| *byte == 0).collect();
    let entries = fields.as_chunks().0.iter().filter_map(|[change, path]| {
        let words: Vec<_> = change.split(|byte| *byte == b' ').collect();
        Some([words.get(1)?, &b" "[..], words.get(3)?, b"\t", path, b"\0"].concat())
    });
    entries.flatten().collect()
}

/// Git trusts the entries that are older than the index file, so a copy must not look newer.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = File::create(to)?;
    copy.write_all(&fs::read(from)?)?;
    copy.set_modified(fs::metadata(from)?.modified()?)
}
