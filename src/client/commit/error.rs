//! Why nothing was committed.

use leasefs_api::wording::some_of;
use leasefs_api::{Failure, RepoPath, printable, shell_word};

use crate::git::GitError;

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("a {0} is under way, and cannot be committed in part; finish it with git first")]
    Unfinished(&'static str),
    #[error(
        "a `leasefs pull` or `leasefs land` has not finished, so {} may hold text that is not your \
         work; run that command again, then commit",
        some_of(.0)
    )]
    HalfPulled(Vec<String>),
    /// `session` is the one that was named, and `notes` say what was left out.
    #[error(
        "{} no uncommitted changes; `leasefs diff` shows who changed what{}",
        session.as_deref().map_or("you have".to_owned(), |it| printable(it) + " has"),
        notes.iter().map(|it| format!("\n{it}")).collect::<String>()
    )]
    NoChanges {
        session: Option<String>,
        notes: Vec<String>,
    },
    #[error("{} has all of these changes already", printable(.0))]
    AlreadyOnBranch(String),
    #[error("'{}' is no name for a branch; try one like fix/login", printable(.0))]
    BadBranchName(String),
    #[error("{} is a remote's branch; name a local one, and push that", printable(.0))]
    RemoteBranch(String),
    #[error("there is no commit or branch '{}'; `git branch --all` lists them", printable(.0))]
    UnknownRevision(String),
    #[error(
        "{} is checked out in {place}; commit there without --branch, or name another branch",
        printable(branch)
    )]
    CheckedOut { branch: String, place: RepoPath },
    #[error(
        "{} has other changes to the lines that you changed in {path}, so nothing was committed; \
         name a new branch, without --onto",
        printable(branch)
    )]
    Conflict { branch: String, path: RepoPath },
    #[error(
        "{} conflicts with {} in {}, so nothing was committed; resolve that in a workspace: \
         `leasefs workspace add {} --take`",
        printable(branch),
        printable(revision),
        some_of(paths),
        shell_word(branch)
    )]
    OntoConflicts {
        branch: String,
        revision: String,
        paths: Vec<String>,
    },
    #[error("git made no commit, for the reason above; your changes are as they were")]
    Rejected,
    #[error(
        "git made no commit, for the reason above; the hooks' fixes are in the tree, so look at \
         them and commit again"
    )]
    FixedByHooks,
    #[error("the work has changed since it was shown, so nothing was committed; look at it again")]
    Changed,
    #[error("the commit was cancelled, and your changes are as they were")]
    Cancelled,
    #[error(transparent)]
    Git(#[from] GitError),
    /// The daemon refused, or could not be reached.
    #[error(transparent)]
    Request(#[from] Failure),
}

impl From<std::io::Error> for CommitError {
    fn from(error: std::io::Error) -> Self {
        Self::Git(error.into())
    }
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Request(failure) => failure,
            CommitError::Conflict { .. } | CommitError::OntoConflicts { .. } => {
                Self::Denied(error.to_string())
            }
            _ => Self::from_error(error),
        }
    }
}
