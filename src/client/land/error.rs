//! Why a workspace did not land.

use leasefs_api::wording::some_of;
use leasefs_api::{Failure, RepoPath, printable, quoted, shell_word};

use crate::check::{CheckError, quote};
use crate::git::GitError;
use crate::pull::PullError;

fn some_paths(paths: &[RepoPath]) -> String {
    some_of(&Vec::from_iter(paths.iter().map(RepoPath::to_string)))
}

/// After any of these, every branch and checkout is as it was.
#[derive(Debug, thiserror::Error)]
pub enum LandError {
    #[error("{} is not a local branch; name one with `--onto BRANCH`", quoted(.0))]
    NoBranch(String),
    #[error("{} is the workspace's own branch; name another with `--onto BRANCH`", printable(.0))]
    OwnBranch(String),
    #[error("a {0} is under way in the workspace; finish or abort it with git")]
    Unfinished(&'static str),
    #[error("the workspace has uncommitted changes to {}; commit them, or remove them", some_paths(.0))]
    Uncommitted(Vec<RepoPath>),
    #[error(
        "it conflicts with {} in {}; run `git rebase {}` in the workspace, resolve the conflict, and land again",
        printable(base),
        some_paths(paths),
        shell_word(base)
    )]
    Conflicts { base: String, paths: Vec<RepoPath> },
    #[error(
        "both it and {} have changed {}. The lines merge, but only a test can show that the result is \
         right; land again with a check command, as in `leasefs land {} -- npm test`",
        printable(base),
        some_of(addresses),
        shell_word(name)
    )]
    NeedsCheck {
        name: String,
        base: String,
        addresses: Vec<String>,
    },
    #[error(
        "{command} fails on {} with the workspace's commits. Run `git rebase {}` in the workspace, fix the failure, \
         and land again.\n{}",
        printable(base),
        shell_word(base),
        quote(output)
    )]
    CheckFailed {
        base: String,
        command: String,
        output: String,
    },
    #[error("the workspace has other commits than those that you looked at; look at it again")]
    Changed,
    #[error("{} kept moving while the check ran; land again", printable(.0))]
    BaseKeepsMoving(String),
    #[error(
        "uncommitted work in {checkout} overlaps its changes to {path}; have that work committed or \
         undone (`leasefs diff` there shows whose it is), and land again"
    )]
    WorkInTheWay { checkout: RepoPath, path: RepoPath },
    #[error(
        "its commits add {}, which would overwrite what git ignores in {checkout}; take that out of \
         the commits with `git rm --cached`, or move the ignored files away, and land again",
        some_paths(paths)
    )]
    IgnoredInTheWay {
        checkout: RepoPath,
        paths: Vec<RepoPath>,
    },
    #[error("the checkout at {0} cannot take the commits: {1}")]
    Checkout(RepoPath, PullError),
    #[error(transparent)]
    Check(#[from] CheckError),
    #[error(transparent)]
    Git(#[from] GitError),
}

impl From<LandError> for Failure {
    fn from(error: LandError) -> Self {
        let text = format!("nothing was landed: {error}");
        match error {
            LandError::Checkout(_, PullError::Git(error @ GitError::IndexBehind(_))) => {
                error.into()
            }
            LandError::NoBranch(_)
            | LandError::OwnBranch(_)
            | LandError::Check(_)
            | LandError::Git(_) => Self::Error(text),
            _ => Self::Denied(text),
        }
    }
}
