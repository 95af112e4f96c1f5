//! What each session has committed to each branch. That work is still in the tree, so without this
//! a later change to the same lines would look like a conflict with the branch, or with upstream.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use leasefs_api::{Failure, FileChange, PlannedFile, RepoPath};
use leasefs_authorship::carry;
use serde::{Deserialize, Serialize};

use super::files::Files;
use super::git::Repository;

/// How many of upstream's commits to a record's files are searched for its squash.
const MOST_SEARCHED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub branch: String,
    pub session: String,
    pub commit: String,
    /// From HEAD as it was, to HEAD with the session's work.
    pub files: Vec<FileChange>,
}

fn folder(repository: &Repository) -> PathBuf {
    repository.git_dir.join("leasefs-sent")
}

impl Sent {
    /// A record that cannot be read costs only a conflict, which is reported.
    pub fn all(repository: &Repository) -> Vec<Self> {
        let entries = fs::read_dir(folder(repository))
            .into_iter()
            .flatten()
            .flatten();
        let read = |path: PathBuf| serde_json::from_slice(&fs::read(path).ok()?).ok();
        entries.filter_map(|entry| read(entry.path())).collect()
    }

    fn path(&self, repository: &Repository) -> PathBuf {
        let name = blake3::hash(format!("{}\0{}", self.branch, self.session).as_bytes());
        folder(repository).join(&name.to_hex()[..32])
    }

    pub fn store(&self, repository: &Repository) -> Result<(), Failure> {
        let store = || {
            fs::create_dir_all(folder(repository))?;
            let mut file = tempfile::NamedTempFile::new_in(folder(repository))?;
            file.write_all(&serde_json::to_vec(self)?)?;
            Ok::<_, io::Error>(file.persist(self.path(repository))?)
        };
        store().map(drop).map_err(Failure::from_error)
    }

    pub fn forget(&self, repository: &Repository) {
        let _ = fs::remove_file(self.path(repository));
    }

    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.files.iter().map(|it| it.path.0.clone()).collect()
    }

    /// The files are in the order of their paths.
    pub fn change_of(&self, path: &Path) -> Option<&FileChange> {
        let place = self
            .files
            .binary_search_by(|it| it.path.0.as_path().cmp(path));
        self.files.get(place.ok()?)
    }

    /// Whether a commit between the two has the work, whatever later ones did to it.
    fn came_through(
        &self,
        repository: &Repository,
        [old, new]: [&str; 2],
    ) -> Result<bool, Failure> {
        let (git, paths) = (&repository.git, self.paths());
        if git.is_ancestor(&self.commit, new) {
            return Ok(true);
        }
        // A squash changes every one of the files, so any one finds it.
        let Some(path) = paths.first() else {
            return Ok(false);
        };
        let range = format!("{old}..{new}");
        let arguments =
            ["--literal-pathspecs", "rev-list", "--reverse", &range, "--"].map(Path::new);
        let commits = git.output(&[&arguments[..], &[path]].concat(), b"")?;
        for commit in String::from_utf8_lossy(&commits)
            .lines()
            .take(MOST_SEARCHED)
        {
            let files = repository.files_at(commit, &paths)?;
            if self.files.iter().all(|it| has(&files, it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has(files: &Files, change: &FileChange) -> bool {
    files.get(&change.path.0).is_some_and(|file| {
        let carried = carry(&change.path, [&change.before, &change.after, file]);
        !carried.overlaps && carried.content == *file
    })
}

/// The work that went to a branch, and that a move of HEAD brings back.
pub struct Returned {
    /// The old HEAD's files, with that work in them.
    pub files: Vec<PlannedFile>,
    /// The records of which all is back.
    pub finished: Vec<Sent>,
}

impl Returned {
    pub fn between(repository: &Repository, [old, new]: [&str; 2]) -> Result<Self, Failure> {
        let records = Sent::all(repository);
        let paths = records.iter().flat_map(Sent::paths).collect();
        let at_old = repository.files_at(old, &paths)?;
        let at_new = repository.files_at(new, &paths)?;
        let (mut files, mut finished) = (Files::new(), Vec::new());
        for record in records {
            let is_back = record.files.iter().all(|it| has(&at_new, it))
                || record.came_through(repository, [old, new])?;
            for change in record.files.iter().filter(|it| is_back || has(&at_new, it)) {
                let path = &change.path.0;
                let file = files.entry(path.clone());
                let file = file.or_insert_with(|| at_old.get(path).cloned().flatten());
                *file = carry(path, [&change.before, &change.after, file]).content;
            }
            finished.extend(is_back.then_some(record));
        }
        let files = files.into_iter().map(|(path, content)| PlannedFile {
            path: RepoPath(path),
            mode: content.as_ref().map(|it| it.mode).unwrap_or_default(),
            text: content.map(|it| it.text),
        });
        Ok(Self {
            files: files.collect(),
            finished,
        })
    }
}
