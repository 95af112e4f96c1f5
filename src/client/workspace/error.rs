//! Why a workspace command failed.

use std::io;
use std::path::Path;

use leasefs_api::{Failure, RepoPath, quoted, shell_word};
use leasefs_host::workspace::removed::DAYS_KEPT;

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
    #[error(
        "cannot copy files from {0} to {1}: {2}; check the free space, or leave some out with `workspace.exclude` in leasefs.toml"
    )]
    Copy(RepoPath, RepoPath, String),
    #[error(
        "the work in {0} conflicts with the workspace's branch, so nothing was moved; take it to a \
         new branch that starts at HEAD, and merge there"
    )]
    TakeConflict(RepoPath),
    #[error("{0} is the main checkout; attach a linked worktree, or run `leasefs mount` here")]
    NotLinked(RepoPath),
    /// With what is in the way, and what to do about it.
    #[error("workspace {0} {1}, or run `leasefs workspace remove {word} --force`", word = shell_word(.0))]
    InUse(String, String),
    #[error(
        "{0} was not removed, because its uncommitted work could not be kept: {1}; check the free space"
    )]
    NotKept(RepoPath, String),
    #[error("some files in {0} could not be deleted; check who owns them")]
    NotDeleted(RepoPath),
    #[error("no workspace named {} was removed in the last {DAYS_KEPT} days", quoted(.0))]
    NotRemoved(String),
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
            Error::InUse(..) => Self::Denied(error.to_string()),
            error => Self::from_error(error),
        }
    }
}

impl From<crate::git::GitError> for Error {
    fn from(error: crate::git::GitError) -> Self {
        Self::Other(error.into())
    }
}
