//! Why nothing was pulled.

use leasefs_api::Failure;
use leasefs_api::wording::some_of;

use crate::git::GitError;

/// After any of these but [`GitError::IndexBehind`], HEAD, the index and the files are as they were.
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
            PullError::Conflicts(_) => Self::Denied(text),
            _ => Self::Error(text),
        }
    }
}
