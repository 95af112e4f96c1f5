//! Keeps peers from committing the real index while it lags behind HEAD, which would undo our commit.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::git::Git;
use crate::api::{Failure, PlannedFile, RepoPath};
use crate::cli::signals::Held;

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
        let started = Instant::now();
        while let Err(error) = File::create_new(&lock) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(Failure::Error(format!(
                    "cannot create {name}: {error}; a sandbox may keep .git read-only"
                )));
            }
            if started.elapsed() > LOCK_PATIENCE {
                return Err(Failure::Error(format!(
                    "another git command holds {name}; try again, or remove that file if none is running"
                )));
            }
            thread::sleep(Duration::from_millis(20));
        }
        let taken = Self {
            index: index.to_owned(),
            lock: Some(lock),
        };
        Ok((Held::hold().map_err(Failure::from_error)?, taken))
    }

    /// Makes the index agree with HEAD on `files`. What is staged in other files stays.
    pub fn catch_up(mut self, git: Git<'_>, files: &[PlannedFile]) -> Result<(), Failure> {
        let scratch = tempfile::tempdir().map_err(Failure::from_error)?;
        let next = scratch.path().join("index");
        if self.index.exists() {
            copy_index(&self.index, &next).map_err(Failure::from_error)?;
        }
        let paths: Vec<u8> = files
            .iter()
            .flat_map(|file| [file.path.as_os_str().as_bytes(), b"\0"].concat())
            .collect();
        let reset = [
            "--literal-pathspecs",
            "reset",
            "--quiet",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        let caught_up = Git {
            index: Some(&next),
            ..git
        }
        .output(&reset, &paths)
        .and_then(|_| self.replace_index(&next).map_err(Failure::from_error));
        caught_up.map_err(|error| {
            Failure::Error(format!(
                "the commit was made, but the index is behind it ({error}); run `git reset`"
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

/// Git trusts the entries that are older than the index file, so a copy must not look newer.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = File::create(to)?;
    copy.write_all(&fs::read(from)?)?;
    copy.set_modified(fs::metadata(from)?.modified()?)
}
