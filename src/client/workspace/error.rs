//! Why a workspace command failed.

use std::io;
use std::path::Path;

use leasefs_api::{Failure, RepoPath, quoted, shell_word};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} cannot name a workspace; use a name that git accepts for a branch, such as `fix-login`",
        quoted(.0)
    )]
    BadName(String),
    #[error("{} is not a commit of this repository; check its spelling, or run `git fetch`", quoted(.0))]
    NoRevision(String),
    #[error("there is no workspace named {}; `leasefs workspace list` shows them", quoted(.0))]
    Unknown(String),
    #[error(
        "workspace {0} exists already, at {1}; work in it with `leasefs run -w {word} -- COMMAND`",
        word = shell_word(.0)
    )]
    Exists(String, RepoPath),
    #[error("branch {0} is checked out at {1}; choose another name, or work there")]
    BranchInUse(String, RepoPath),
    #[error("cannot write {0}: {1}; check the free space and the permissions")]
    Write(RepoPath, io::Error),
    #[error(transparent)]
    Other(#[from] Failure),
}

impl Error {
    pub(super) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Write(path.into(), error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Other(failure) => failure,
            error => Self::from_error(error),
        }
    }
}

impl From<crate::git::GitError> for Error {
    fn from(error: crate::git::GitError) -> Self {
        Self::Other(error.into())
    }
}
