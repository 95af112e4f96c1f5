//! A record that HEAD is being moved. After a kill, it keeps the files that git had already checked
//! out from being committed as somebody's work.

use std::path::PathBuf;
use std::{fs, io};

use super::advance::changes_between;
use crate::git::{GitError, Repository};

fn file(repository: &Repository) -> PathBuf {
    repository.git_dir.join("leasefs-pull")
}

pub(super) fn begin(repository: &Repository, [old, new]: [&str; 2]) -> io::Result<()> {
    fs::write(file(repository), format!("{old} {new}"))
}

/// A record that is left behind means nothing once HEAD has moved.
pub(super) fn end(repository: &Repository) {
    let _ = fs::remove_file(file(repository));
}

/// The paths that an unfinished move from the current HEAD changes.
pub fn paths(repository: &Repository) -> Result<Vec<PathBuf>, GitError> {
    let record = fs::read_to_string(file(repository)).unwrap_or_default();
    let git = &repository.git;
    let is_current = |(old, new): &(&str, &str)| {
        git.commit("HEAD").as_deref() == Some(*old) && git.commit(new).is_some()
    };
    let Some((old, new)) = record.split_once(' ').filter(is_current) else {
        return Ok(Vec::new());
    };
    let changes = changes_between(git, [old, new])?;
    Ok(changes.into_iter().map(|it| it.path).collect())
}
