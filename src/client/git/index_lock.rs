//! Keeps peers from committing the real index while it lags behind HEAD, which would undo our commit.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_host::git::{INDEX_DRAFT, LOCK_LABEL};

use super::{Console, Git, GitError, RawChange, Repository};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Git's own lock on the index, until this is dropped.
pub struct IndexLock {
    index: PathBuf,
    lock: PathBuf,
}

impl IndexLock {
    /// Signals are held from then on, so that Ctrl-C leaves no lock behind.
    pub fn take(repository: &Repository, console: &Console) -> Result<Self, GitError> {
        let index = repository.git_dir.join("index");
        let lock = index.with_added_extension("lock");
        let attempt = || match File::create_new(&lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => None,
            made => Some(made),
        };
        let mut file = leasefs_mount::poll(LOCK_PATIENCE, Duration::from_millis(20), attempt)
            .ok_or_else(|| GitError::Locked(lock.as_path().into()))??;
        let taken = Self { index, lock };
        console.hold_signals()?;
        // If we are killed after HEAD has moved, the daemon brings the index up to date from here.
        let tree = repository.tree_of(repository.git.commit("HEAD").as_deref())?;
        write!(file, "{LOCK_LABEL}{tree}")?;
        Ok(taken)
    }

    /// A copy of the index, for git to change while the real one is locked.
    pub fn draft(&self) -> io::Result<PathBuf> {
        let draft = self.draft_path();
        // Only a holder of the lock uses these, so they are left over from one that was killed.
        let _ = [draft.clone(), draft.with_added_extension("lock")].map(fs::remove_file);
        if self.index.exists() {
            copy_index(&self.index, &draft)?;
        }
        Ok(draft)
    }

    fn draft_path(&self) -> PathBuf {
        self.index.with_file_name(INDEX_DRAFT)
    }

    /// Makes the draft the index.
    pub fn publish(&self) -> io::Result<()> {
        fs::rename(self.draft_path(), &self.index)
    }

    /// Carries the index from one tree to another. What is staged in other files stays. A private
    /// index of the caller's follows too, or its next commit would undo this one.
    pub fn catch_up(self, git: &Git, [from, to]: [&str; 2]) -> Result<(), GitError> {
        let carry = || {
            let changes =
                RawChange::parse_all(&git.output(&["diff-tree", "-r", "-z", from, to], b"")?);
            let update = |index: &Path| {
                let git = git.with_index(index);
                git.output(
                    &["update-index", "-z", "--index-info"],
                    &RawChange::index_info(&changes),
                )?;
                git.run(&["update-index", "-q", "--unmerged", "--refresh"])
            };
            update(&self.draft()?)?;
            self.publish()?;
            let private = env::var_os("GIT_INDEX_FILE").and_then(|it| fs::canonicalize(it).ok());
            let private = private.filter(|it| *it != self.index);
            private.map_or(Ok(()), |index| update(&index))
        };
        carry().map_err(|error| GitError::IndexBehind(error.into()))
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        let _ = [&self.draft_path(), &self.lock].map(fs::remove_file);
    }
}

/// Git trusts the entries that are older than the index file, so a copy must not look newer.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = File::create(to)?;
    copy.write_all(&fs::read(from)?)?;
    copy.set_modified(fs::metadata(from)?.modified()?)
}
