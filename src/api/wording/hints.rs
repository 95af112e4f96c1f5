//! What a program finds on its standard error beside refusals, and what `status` warns of.

use std::fmt::{self, Display, Formatter};

use super::some_of;
use crate::ids::{EntryId, SessionId};
use crate::{Event, RepoPath, printable};

pub enum Hint<'a> {
    Warning(&'a str),
    NothingChanged(&'a str),
    Notice(&'a Event),
    /// The save landed, without something that its saver may have meant.
    SavedBut {
        path: &'a RepoPath,
        reason: &'a str,
        draft: Option<EntryId>,
    },
    CostPeers {
        path: &'a RepoPath,
        peers: &'a [SessionId],
        entry: EntryId,
    },
    /// The disk failed a save that had been granted.
    NotWritten {
        path: &'a RepoPath,
        error: &'a str,
        draft: Option<EntryId>,
    },
}

impl Display for Hint<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("leasefs: ")?;
        match self {
            Self::Warning(warning) => f.write_str(warning),
            Self::Notice(event) => event.fmt(f),
            Self::NothingChanged(error) => write!(f, "nothing was changed: {error}"),
            Self::SavedBut {
                path,
                reason,
                draft,
            } => {
                write!(f, "saved {path}, but {}", printable(reason))?;
                draft.map_or(Ok(()), |id| {
                    write!(f, "; if you meant that: `leasefs retry --exact {id}`")
                })
            }
            Self::CostPeers { path, peers, entry } => write!(
                f,
                "saved {path}, but that removed lines which {} added or relies on; `leasefs retry {entry}` takes that back",
                printable(&some_of(peers))
            ),
            Self::NotWritten { path, error, draft } => {
                write!(f, "{path} was not changed: {error}")?;
                draft.map_or(Ok(()), |id| {
                    write!(
                        f,
                        "; once that is fixed, `leasefs retry {id}` saves your text"
                    )
                })
            }
        }
    }
}

pub enum Warning<'a> {
    BrokenPolicy(&'a str),
    BrokenPolicyAtRestart(&'a str),
    FleetChanged,
    Disabled,
    NoRepository,
}

impl Display for Warning<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BrokenPolicy(problem) => {
                return write!(f, "{problem}; the last good policy stays in force");
            }
            Self::BrokenPolicyAtRestart(problem) => {
                return write!(f, "{problem}; the defaults are in force until it is fixed");
            }
            Self::FleetChanged => "a change under [fleet] takes effect at the next `leasefs mount`",
            Self::Disabled => "`enabled = false` in the policy: nothing is governed",
            Self::NoRepository => {
                "this is no git repository, so leases end only by release, exit or time"
            }
        })
    }
}
