//! Why a change was refused, and the ways out. A new reason is a variant of [`Reason`].

use jiff::Timestamp;

use super::send;
use crate::{Cause, Refusal, RepoPath, shell_word};

/// Another checkout.
pub struct Place<'a> {
    pub checkout: &'a str,
    pub branch: Option<&'a str>,
    /// Its name, if it is a workspace of the reader's repository.
    pub workspace: Option<&'a str>,
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(name) = self.workspace {
            return write!(f, "in the workspace {name}");
        }
        if let Some(branch) = self.branch {
            write!(f, "on branch {branch} ")?;
        }
        write!(f, "in {}", self.checkout)
    }
}

pub enum Reason<'a> {
    PolicyIsForPersons,
    StoreUnavailable(&'a str),
    /// The writer was killed.
    CutShort,
    /// A peer has just made the file, and has it open.
    BeingWritten(&'a str),
    /// The saver's copy is of a file that is no longer there.
    FileRemoved,
    /// A peer's save filled the empty file that the saver had made in the old one's place.
    EmptyingOvertaken,
    AppendAfterRefusal,
    UnmanagedWriter,
    Held {
        address: &'a str,
        holder: &'a str,
        elsewhere: Option<Place<'a>>,
    },
    InZone {
        glob: &'a str,
        owner: &'a str,
    },
    ChangedElsewhere {
        address: &'a str,
        place: Place<'a>,
        moved_to: Option<&'a RepoPath>,
    },
    /// The save cannot be merged, for a reason that lies in no one node.
    StaleFile {
        conflict: &'a str,
    },
    StaleNode {
        conflict: &'a str,
    },
    /// Redoing the edit would not help yet, since a peer holds the node.
    StaleAndHeld {
        conflict: &'a str,
        address: &'a str,
        holder: &'a str,
    },
    /// A pull changes a node or a file that has an uncommitted change.
    UpstreamMeetsWork {
        place: &'a str,
        owner: Option<&'a str>,
    },
}

impl Reason<'_> {
    pub fn refusal(&self, path: &RepoPath, at: Timestamp) -> Refusal {
        Refusal {
            next: self.next_steps(path),
            ..Refusal::new(self.cause(), path.clone(), self.sentence(), at)
        }
    }

    fn cause(&self) -> Cause {
        match self {
            Self::UnmanagedWriter | Self::PolicyIsForPersons => Cause::Policy,
            Self::StoreUnavailable(_) => Cause::StoreUnavailable,
            Self::CutShort => Cause::Incomplete,
            Self::BeingWritten(_) => Cause::Held,
            Self::Held { .. } | Self::UpstreamMeetsWork { .. } => Cause::Held,
            Self::FileRemoved | Self::EmptyingOvertaken | Self::AppendAfterRefusal => Cause::Stale,
            Self::InZone { .. } => Cause::Zone,
            Self::ChangedElsewhere { .. } => Cause::ChangedElsewhere,
            Self::StaleFile { .. } | Self::StaleNode { .. } | Self::StaleAndHeld { .. } => {
                Cause::Stale
            }
        }
    }

    fn sentence(&self) -> String {
        match self {
            Self::PolicyIsForPersons => "only a person may change the policy".into(),
            Self::StoreUnavailable(why) => format!("leasefs must record who edits this, and {why}"),
            Self::CutShort => "the writer was killed, and left the file cut short".into(),
            Self::BeingWritten(maker) => format!("{maker} has just created this file, and is still writing it"),
            Self::FileRemoved => "another session removed, moved or emptied the file after you read it".into(),
            Self::EmptyingOvertaken => "another session saved the file while you were emptying it".into(),
            Self::AppendAfterRefusal => {
                "your last save of it was refused, so this would be added to the text that you meant to replace".into()
            }
            Self::UnmanagedWriter => {
                "this repository's policy denies writes by programs that are not a known agent or a person".into()
            }
            Self::Held {
                address,
                holder,
                elsewhere,
            } => match elsewhere {
                Some(place) => format!("{address} is held by {holder} {place}"),
                None => format!("{address} is held by {holder}, who is working on it"),
            },
            Self::InZone { glob, owner } => format!("it is in the zone {glob}, claimed by {owner}, who has reserved those paths"),
            Self::ChangedElsewhere { address, place, .. } => {
                format!("{address} was changed {place}, and this checkout lacks the change")
            }
            Self::StaleFile { conflict }
            | Self::StaleNode { conflict }
            | Self::StaleAndHeld { conflict, .. } => (*conflict).into(),
            Self::UpstreamMeetsWork { place, owner } => format!(
                "upstream changes {place}, and so does uncommitted work by {}, so nothing was pulled",
                owner.unwrap_or("someone outside the mount")
            ),
        }
    }

    /// Best first.
    fn next_steps(&self, path: &RepoPath) -> Vec<String> {
        let reread = || format!("re-read {path} and redo the edit on its current text");
        match self {
            Self::PolicyIsForPersons => vec![
                "ask a person to edit it, with `leasefs policy` or `leasefs run --human -- EDITOR leasefs.toml`".into(),
            ],
            Self::StoreUnavailable(_) => vec![
                "keep to the functions that you have already changed, and run `leasefs retry` when `leasefs status` no longer warns".into(),
            ],
            Self::CutShort => vec!["run the edit again; the file is as it was".into()],
            Self::BeingWritten(maker) => vec![format!("leave it, or ask them: {}", send(maker))],
            Self::FileRemoved => vec![
                "see where it went with `git status` or `leasefs log`; to create it anyway, save again".into(),
            ],
            Self::AppendAfterRefusal => vec![format!("re-read {path}, then write all of it with one command")],
            Self::UnmanagedWriter => vec![
                "run it as a session: `leasefs run --name NAME -- COMMAND`".into(),
                "as a person, on a terminal: `leasefs run --human -- COMMAND`".into(),
            ],
            Self::Held { address, holder, .. } | Self::StaleAndHeld { address, holder, .. } => vec![
                format!("`leasefs wait {}` returns when it is your turn; then re-read the file and redo the edit", shell_word(address)),
                format!("send the holder a message: {}", send(holder)),
                format!(
                    "{} meanwhile; retrying or chmod will not help",
                    if address.contains("::") { "edit another part of the file" } else { "work on other files" }
                ),
            ],
            Self::InZone { owner, .. } => vec![format!("ask them to release it: {}", send(owner))],
            Self::ChangedElsewhere { place, moved_to, .. } => {
                let now = match moved_to {
                    Some(to) => format!("it was also moved to {to}, so only git can bring it in"),
                    None => format!("`leasefs sync {}` copies that change here; then re-read the file and redo the edit", shell_word(&path.to_string())),
                };
                let merge = |branch| format!("once it is committed: `git merge {}`", shell_word(branch));
                let without = "to go on without that change, and merge it later: `leasefs retry --exact`".into();
                [now].into_iter().chain(place.branch.map(merge)).chain([without]).collect()
            }
            Self::StaleFile { .. } | Self::EmptyingOvertaken => vec![reread()],
            Self::StaleNode { .. } => vec![reread(), "if you do mean to replace the newer text: `leasefs retry --exact`".into()],
            Self::UpstreamMeetsWork { place, owner: Some(owner) } => vec![
                format!("ask its owner to run `leasefs undo {}`, and to redo the change after the pull: {}", shell_word(place), send(owner)),
                format!("if that session has ended, `leasefs adopt {}` makes you the owner", shell_word(owner)),
            ],
            Self::UpstreamMeetsWork { owner: None, .. } => vec![format!("commit {path}, or move it aside, then pull again")],
        }
    }
}

/// For an undo or a retry that conflicts with a later change. There is no draft to save again.
pub fn ways_to_reverse(path: &RepoPath, entry: u64) -> Vec<String> {
    let word = shell_word(&path.to_string());
    vec![
        format!("make the change by hand; `leasefs drafts {entry}` shows the earlier text"),
        format!("to take back all your own changes to the file: `leasefs undo {word}`"),
        format!(
            "to put back the earlier text whole, without the later changes: `leasefs retry --exact {entry}`"
        ),
    ]
}
