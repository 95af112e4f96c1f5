//! The one value behind every explanation of a refusal.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Party, RepoPath, ago, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A peer holds the node.
    Held,
    /// A peer's zone covers the path.
    Zone,
    /// The node changed since the saver's copy, or the two cannot be merged.
    Stale,
    /// The node changed in another checkout, in a way that this one lacks.
    ChangedElsewhere,
    /// A git command would discard a peer's uncommitted work, stash entry or commit.
    DiscardsWork,
    /// The policy shuts this writer out, or keeps the change for a person.
    Policy,
    /// The writer died and left the file cut short.
    Incomplete,
    /// The lease store cannot be reached.
    StoreUnavailable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub at: Timestamp,
    pub cause: Cause,
    pub path: RepoPath,
    pub node_id: Option<String>,
    pub address: Option<String>,
    pub reason: String,
    pub holder: Option<Party>,
    pub held_since: Option<Timestamp>,
    /// What the peer changed, as a unified diff.
    pub diff: Option<String>,
    /// The kept draft, for `drafts` and `retry`.
    pub draft: Option<u64>,
    /// What else stands in the way of the same change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// A git command was refused as a whole, and `path` is one reason for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_git: bool,
    /// Ways out, best first.
    pub next: Vec<String>,
}

impl Refusal {
    pub fn new(cause: Cause, path: RepoPath, reason: impl Into<String>, at: Timestamp) -> Self {
        Self {
            at,
            cause,
            path,
            node_id: None,
            address: None,
            reason: reason.into(),
            holder: None,
            held_since: None,
            diff: None,
            draft: None,
            also: Vec::new(),
            is_of_git: false,
            next: Vec::new(),
        }
    }

    #[must_use]
    pub fn then(mut self, step: impl Into<String>) -> Self {
        self.next.push(step.into());
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.is_of_git {
            true => format!("a git command, because of {}", self.path),
            false => format!("a change to {}", self.path),
        };
        write!(f, "leasefs: refused {what}: {}", printable(&self.reason))?;
        if let Some(address) = &self.address {
            write!(f, "\n  node:   {}", printable(address))?;
        }
        match (&self.holder, self.held_since) {
            (Some(holder), Some(since)) => {
                write!(
                    f,
                    "\n  holder: {holder}, for the last {}",
                    ago(since, self.at)
                )?;
            }
            (Some(peer), None) => write!(f, "\n  peer:   {peer}")?,
            (None, _) => {}
        }
        for line in self.diff.iter().flat_map(|diff| diff.lines()) {
            write!(f, "\n  | {}", printable(&line.replace('\t', "    ")))?;
        }
        for other in &self.also {
            write!(f, "\n  also:   {}", printable(other))?;
        }
        if let Some(draft) = self.draft {
            write!(
                f,
                "\n  kept:   your text is draft {draft} (`leasefs drafts {draft}`)"
            )?;
        }
        for (index, step) in self.next.iter().enumerate() {
            let label = if index == 0 { "next:" } else { "or:  " };
            write!(f, "\n  {label}   {}", printable(step))?;
        }
        Ok(())
    }
}
