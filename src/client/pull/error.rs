//! Why nothing was pulled.

use leasefs_api::wording::some_of;
use leasefs_api::{Failure, RepoPath, printable};

use crate::git::GitError;

/// After any of these but `HalfDone` and [`GitError::IndexBehind`], HEAD, the index and the files are as they were.
#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error("a {0} is under way; finish or abort it with git")]
    Unfinished(&'static str),
    #[error("only a part of the working tree is mounted; use `git pull`")]
    PartMounted,
    #[error(
        "there is no upstream branch; name one (`leasefs pull origin main`), or set it with \
         `git branch --set-upstream-to`"
    )]
    NoUpstream,
    #[error("git could not fetch, for the reason above")]
    NotFetched,
    #[error(
        "both the branch and upstream have new commits, and {0}; run `leasefs pull --rebase` or \
         `leasefs pull --no-rebase`"
    )]
    Diverged(&'static str),
    #[error(
        "upstream conflicts with local commits in {}; once the work in those files is committed, \
         run `git pull` and resolve it",
        some_of(.0)
    )]
    Conflicts(Vec<String>),
    #[error(
        "upstream changes {}, whose staged version differs from the file and would be lost; run \
         `git add` or `git restore --staged` on it, and pull again",
        some_of(.0)
    )]
    Staged(Vec<String>),
    #[error("a file is in the way of upstream's; move it aside, or commit it, and pull again. {0}")]
    InTheWay(GitError),
    #[error("{} is checked out in {place}; pull there", printable(branch))]
    CheckedOut { branch: String, place: RepoPath },
    #[error(
        "upstream's {0} conflicts with the local one in {paths}; resolve that in a workspace: \
         `leasefs workspace add {0}`",
        paths = some_of(.1)
    )]
    BranchConflicts(String, Vec<String>),
    #[error(
        "the pull failed, and some files have upstream's version while HEAD does not. Fix the \
         cause, and pull again to finish it. {0}"
    )]
    HalfDone(GitError),
    #[error("HEAD has moved in the meantime; try again")]
    HeadMoved,
    #[error(transparent)]
    Git(#[from] GitError),
    /// The daemon refused, or could not be reached.
    #[error(transparent)]
    Request(#[from] Failure),
}

impl From<std::io::Error> for PullError {
    fn from(error: std::io::Error) -> Self {
        Self::Git(error.into())
    }
}

impl From<PullError> for Failure {
    fn from(error: PullError) -> Self {
        let text = format!("nothing was pulled: {error}");
        match error {
            PullError::Request(failure) => failure,
            PullError::Git(error @ GitError::IndexBehind(_)) => error.into(),
            PullError::HalfDone(_) => Self::from_error(error),
            PullError::Conflicts(_)
            | PullError::BranchConflicts(..)
            | PullError::Staged(_)
            | PullError::InTheWay(_) => Self::Denied(text),
            _ => Self::Error(text),
        }
    }
}
