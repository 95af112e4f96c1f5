//! What each session has committed to each branch. That work is still in the tree, so without this
//! a later change to the same lines would look like a conflict with the branch, or with upstream.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::Repository;
use crate::api::{Failure, FileChange};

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
}
