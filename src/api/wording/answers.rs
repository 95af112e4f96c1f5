//! What a command is told when it has worked.

use std::fmt::{self, Display, Formatter};

use super::some_of;
use crate::ids::{EntryId, SessionId};
use crate::{Done, FileMode, Negotiation, Reply, RepoPath, printable};

/// Those that end in a space go on with a few of the targets.
#[derive(thiserror::Error, Debug)]
pub enum Success<'a> {
    #[error("claimed ")]
    Claimed,
    #[error("claimed the zone ")]
    ClaimedZone,
    #[error("released ")]
    Released,
    #[error("nothing was held")]
    NothingHeld,
    #[error("stopped waiting")]
    StoppedWaiting,
    #[error("intent set")]
    IntentSet,
    #[error("intent cleared")]
    IntentCleared,
    #[error("the session has ended")]
    SessionEnded,
    #[error("the chat has ended")]
    ChatEnded,
    #[error("noted")]
    Noted,
    #[error("nothing is known to stand in the way")]
    WouldLand,
    #[error("cleared away ended sessions; still running: {0}")]
    Swept(usize),
    #[error("sent to ")]
    Sent,
    #[error("watching ")]
    Watching,
    #[error("no peer holds {}; go ahead", printable(.0))]
    NobodyToAsk(&'a str),
    #[error("asked {} to release the zone", printable(.0))]
    AskedForZone(&'a str),
    #[error("{}", negotiation(.0))]
    Negotiation(&'a Negotiation),
    #[error("a simulated collision is in your inbox; see `leasefs inbox`")]
    Simulated,
    #[error("saved draft {0} to ")]
    LandedDraft(EntryId),
    #[error("brought back the replaced text of ")]
    BroughtBack,
    #[error("took back your last save of ")]
    UndidSave,
    #[error("took back your change of ")]
    UndidNode,
    #[error("took back your edits in ")]
    UndidFiles,
    #[error("discarded the work of {} in ", printable(.0))]
    Discarded(&'a str),
    #[error("you have no uncommitted edits there")]
    NothingToUndo,
    #[error("{} now owns the work of {} in ", printable(.1), printable(.0))]
    Adopted(&'a str, &'a str),
    #[error("the commit includes no other session's work")]
    CommitIsOwn,
    #[error("saved all together: ")]
    SavedTogether,
    #[error("no file changed")]
    NothingChanged,
    #[error("pulled upstream's changes to ")]
    Pulled,
    #[error("pulled commits that change no file")]
    PulledNoChange,
    #[error("brought in ")]
    Synced,
    #[error("this checkout already has every recent change")]
    NothingToSync,
}

fn negotiation(negotiation: &Negotiation) -> String {
    let Negotiation {
        id,
        address,
        state,
        turns,
        ..
    } = negotiation;
    let note = turns.last().map_or("", |turn| &turn.note);
    printable(&format!(
        "negotiation {id} over {address} is {state}: {note}"
    ))
}

impl Success<'_> {
    pub fn done(&self, targets: Vec<String>) -> Done {
        let mut message = self.to_string();
        if message.ends_with(' ') {
            message += &printable(&some_of(&targets));
        }
        Done {
            message,
            targets,
            way_back: None,
        }
    }

    pub fn reply(&self, targets: Vec<String>) -> Reply {
        Reply::Done(self.done(targets))
    }
}

/// A line that follows an answer.
pub enum Remark<'a> {
    /// A commit takes lines of this node or file that are not the committer's. `None` is nobody's.
    TakesLines(&'a str, &'a [Option<SessionId>]),
    LinesStay(&'a str, &'a [Option<SessionId>]),
    LeavesUnowned(&'a [String]),
    TooLargeToUndo(&'a RepoPath),
    WayBack(EntryId, EntryId),
}

pub fn owners(owners: &[Option<SessionId>]) -> String {
    let names = owners
        .iter()
        .map(|it| it.as_deref().unwrap_or("someone outside the mount"));
    printable(&some_of(&names.collect::<Vec<_>>()))
}

/// The command that brings back what the entries from `first` to `last` replaced.
pub fn way_back(first: EntryId, last: EntryId) -> String {
    if first == last {
        format!("`leasefs retry {first}`")
    } else {
        format!("`leasefs retry {first} --through {last}`")
    }
}

impl Display for Remark<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::TakesLines(place, by) => write!(
                f,
                "This includes uncommitted changes to {place} by {}, because one of you edited lines that the other wrote.",
                owners(by)
            ),
            Self::LeavesUnowned(files) => write!(
                f,
                "Some changes to {} were not made through the mount, so no session owns them and they are left out. If they are yours, commit them with git.",
                some_of(files)
            ),
            Self::LinesStay(place, by) => write!(
                f,
                "The changes to {place} stay, and now belong to {}, because one of you edited lines that the other wrote.",
                owners(by)
            ),
            Self::TooLargeToUndo(path) => write!(
                f,
                "{path} stays as it is, because it is too large for leasefs to keep a copy; remove it, or restore it with git."
            ),
            Self::WayBack(first, last) => write!(f, "{} brings it back.", way_back(*first, *last)),
        }
    }
}

/// How a file changed beyond its text, as the first line of a diff.
pub fn file_change(
    before: Option<FileMode>,
    after: Option<FileMode>,
    from: Option<&RepoPath>,
) -> String {
    let name = |mode| match mode {
        FileMode::Regular => "file",
        FileMode::Executable => "executable file",
        FileMode::Symlink => "symlink",
    };
    match (before, after, from) {
        (None, Some(_), Some(from)) => format!("moved from {from}\n"),
        (None, Some(mode), None) => format!("new {}\n", name(mode)),
        (Some(mode), None, _) => format!("removed {}\n", name(mode)),
        (Some(old), Some(new), _) if old != new => {
            format!("mode: from {} to {}\n", name(old), name(new))
        }
        _ => String::new(),
    }
}

pub fn both_changes(theirs: &str, ours: &str) -> String {
    format!("the peer's change:\n{theirs}yours:\n{ours}")
}
