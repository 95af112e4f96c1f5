//! Why a request failed, and what to do about it.

use super::notices;
use crate::{Failure, NegotiationState, RepoPath, printable, shell_word};

pub fn empty_message() -> Failure {
    Failure::Error("the message is empty; say what you need".into())
}

pub fn message_too_long(length: usize, limit: usize) -> Failure {
    Failure::Error(format!(
        "the message has {length} characters and the limit is {limit}; shorten it, or point to a file"
    ))
}

pub fn too_many_messages(limit: usize) -> Failure {
    Failure::Denied(format!(
        "the limit is {limit} messages a minute; wait, then send one that says it all"
    ))
}

pub fn deadlock(peer: &str) -> Failure {
    let notice = notices::deadlock(peer);
    Failure::Denied(format!(
        "deadlock: {}; {}",
        printable(&notice.detail),
        notice.action
    ))
}

pub fn unknown_negotiation(id: u64) -> Failure {
    Failure::Error(format!(
        "there is no negotiation {id}; `leasefs handoff list` shows them"
    ))
}

pub fn negotiation_over(id: u64, state: NegotiationState, address: &str) -> Failure {
    Failure::Error(format!(
        "negotiation {id} is over ({state}); `leasefs yield {}` asks again",
        shell_word(address)
    ))
}

pub fn only_a_person_approves(id: u64) -> Failure {
    Failure::Denied(format!(
        "only a person can approve a handoff; ask one to run `leasefs handoff approve {id}` in a terminal"
    ))
}

pub fn not_yours_to_decide(id: u64, holder: &str) -> Failure {
    Failure::Denied(format!(
        "negotiation {id} waits for its holder, {holder}, or for a person's `leasefs handoff approve {id}`"
    ))
}

/// `; the nearest: …`, or nothing.
fn suggest(nearest: &[String]) -> String {
    match nearest {
        [] => String::new(),
        names => format!("; the nearest: {}", printable(&names.join(", "))),
    }
}

/// What is wrong with a request. The text gives the cause and the next step.
#[derive(thiserror::Error, Debug)]
pub enum Problem<'a> {
    #[error(
        "the mount does not understand this request ({0}); if leasefs was upgraded, run `leasefs restart`"
    )]
    Unreadable(&'a str),
    #[error("{0} is outside the mount, {1}")]
    OutsideMount(&'a RepoPath, &'a RepoPath),
    #[error("{0} is not a file; name a file inside it")]
    NotAFile(&'a RepoPath),
    #[error("there is no file {}{}", .0, suggest(.1))]
    NoFile(&'a RepoPath, &'a [String]),
    #[error(
        "{0} is never leased: it is ignored by git, a lock file or generated; just write to it"
    )]
    NeverLeased(&'a RepoPath),
    #[error("the target is empty; name a node (FILE::NAME), a file, a folder or a glob")]
    EmptyTarget,
    #[error("{}; a zone looks like 'src/api/**'", printable(.0))]
    BadGlob(&'a str),
    #[error("{} does not name exactly one function or other node{}; `leasefs nodes {}` lists them", printable(.0), suggest(.1), shell_word(.2))]
    NoNode(&'a str, &'a [String], &'a str),
    #[error(
        "{} is the id of the node now called {}, and also the address of another; name the first as {}, or the other as {}",
        printable(.0), printable(.1), shell_word(&format!("id:{}", .0)), shell_word(&format!("id:{}", .2))
    )]
    IdAndAddress(&'a str, &'a str, &'a str),
    #[error("there is no node with the id {}; `leasefs status --json` and `leasefs nodes FILE --json` give ids", printable(.0))]
    NoNodeId(&'a str),
    #[error("name one node; `leasefs nodes FILE` lists them")]
    NotOneNode,
    #[error("there is no session {}{}; `leasefs status` lists them", printable(.0), suggest(.1))]
    NoSession(&'a str, &'a [String]),
    #[error("--force needs a target; `leasefs status` lists what is held")]
    ForceWithoutTarget,
    #[error(
        "you can wait for a function or a file, but not for a folder; name one inside that folder"
    )]
    WaitForFolder,
    #[error("an intent has at most {0} characters; say it in one line")]
    LongIntent(usize),
    #[error("there is no draft {0}; `leasefs drafts` and `leasefs drafts --replaced` list them")]
    NoDraft(u64),
    #[error(
        "you have no refused draft waiting; `leasefs drafts` lists everyone's, and `leasefs retry ID` saves one"
    )]
    NoOwnDraft,
    #[error(
        "draft {0} may stop short of the file's end, because its program stopped writing when it was refused; make the edit again, or check `leasefs drafts {0}` and use --exact"
    )]
    PartialDraft(u64),
    #[error(
        "--through is for replaced versions, from an earlier id to a later one; `leasefs drafts --replaced` lists them"
    )]
    BadRange,
    #[error("{0} was over {1} MiB, so its text was not kept")]
    NotKept(&'a RepoPath, u64),
    #[error(
        "{0} has changed since, and is never merged; `leasefs retry --exact {1}` puts back its earlier text whole"
    )]
    NeverMerged(&'a RepoPath, u64),
    #[error("you have no save to take back")]
    NoSave,
    #[error("{} has no uncommitted change of yours; `leasefs diff` shows who changed what", printable(.0))]
    NotYourChange(&'a str),
    #[error("{} has no uncommitted work here; `leasefs status` lists the sessions that do", printable(.0))]
    NoWork(&'a str),
    #[error("this mount is not a git repository; run `git init`, then unmount and mount again")]
    NoRepository,
    #[error("{0} is too large for `leasefs commit`; commit it with git first")]
    TooLargeToCommit(&'a RepoPath),
    #[error("your changes to {} cannot be separated from those that {} is still working on; let them commit first, or ask them to run `leasefs release`", .0, printable(.1))]
    SitsOnLiveWork(&'a str, &'a str),
    #[error(
        "nothing was changed: {0} is over {1} MiB, so leasefs could not bring it back; change or remove that file yourself"
    )]
    TooLargeToReplace(&'a RepoPath, u64),
    #[error("{} has not shared its text of {} (it is unmounted, or the file is large); mount it, or merge {} with git", printable(.0), .1, printable(.2.unwrap_or("its branch")))]
    NotShared(&'a str, &'a RepoPath, Option<&'a str>),
    #[error(
        "nothing was saved: the changed files, old and new, come to over {0} MiB; change fewer at once"
    )]
    LargeBatch(usize),
    #[error(
        "writing failed after {0} of {1} files: {2}; those are being changed back. Fix the cause, then run the command again"
    )]
    NotWritten(usize, usize, &'a str),
}

impl From<Problem<'_>> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Error(problem.to_string())
    }
}

/// What the caller may not do.
#[derive(thiserror::Error, Debug)]
pub enum Denial<'a> {
    #[error(
        "only a person at a terminal can break a lease; ask the holder with `leasefs yield TARGET`"
    )]
    BreakLease,
    #[error("that is held by {}, not by you; ask with `leasefs yield`, or as a person use --force", printable(.0))]
    NotYourLease(&'a str),
    #[error("{} is still at work, so only a person at a terminal can do that with its changes; ask it with {}", printable(.0), super::send(.0))]
    LiveSession(&'a str),
    #[error(
        "only a person at a terminal can hand work to another session; let that one run `leasefs adopt`"
    )]
    HandOn,
    #[error("you have no permission for {0}; ask its owner")]
    NoPermission(&'a RepoPath),
}

impl From<Denial<'_>> for Failure {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial.to_string())
    }
}
