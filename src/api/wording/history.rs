//! What `drafts` says of a journal entry.

use std::fmt::{self, Display, Formatter};

use super::some_of;
use crate::RepoPath;

/// Stands for the unknown writer of a change that went round the mount.
pub const OUTSIDER: &str = "(outside the mount)";
/// Stands for the author of synced nodes.
pub const ANOTHER_CHECKOUT: &str = "(sync)";

/// `git` is the subcommand, where git made the change.
pub enum EntryReason<'a> {
    Changed {
        git: Option<&'a str>,
        nodes: &'a [&'a str],
    },
    Deleted {
        git: Option<&'a str>,
    },
    Made,
    ModeChanged,
    MovedTo(&'a RepoPath),
    MovedFrom(&'a RepoPath),
    ReplacedByBackup,
    OpenedInPlace,
    WrittenInPlace,
    WentRound,
    Interrupted,
    KeptNewerText(&'a [&'a str]),
}

impl Display for EntryReason<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changed { git, nodes } => {
                let names = nodes
                    .iter()
                    .map(|it| it.split_once("::").map_or("the file", |it| it.1));
                let names = some_of(&names.collect::<Vec<_>>());
                let what = if nodes.is_empty() { "the file" } else { &names };
                match git {
                    Some(git) => write!(f, "git {git} changed {what}"),
                    None => write!(f, "a save changed {what}"),
                }
            }
            Self::Deleted { git: Some(git) } => write!(f, "git {git} deleted it"),
            Self::Deleted { git: None } => f.write_str("it was deleted"),
            Self::Made => f.write_str("it was made, empty"),
            Self::ModeChanged => f.write_str("its mode was changed"),
            Self::MovedTo(path) => write!(f, "it was moved to {path}"),
            Self::MovedFrom(path) => write!(f, "it was moved from {path}"),
            Self::ReplacedByBackup => f.write_str("a backup replaced it"),
            Self::OpenedInPlace => f.write_str("it was opened for writing in place"),
            Self::WrittenInPlace => f.write_str("it was written in place"),
            Self::Interrupted => f.write_str("an interrupted command's change was taken back"),
            Self::WentRound => f.write_str("it was changed without going through the mount"),
            Self::KeptNewerText(nodes) => write!(
                f,
                "kept a peer's newer text of {}, which your copy had as it was before",
                some_of(nodes)
            ),
        }
    }
}
