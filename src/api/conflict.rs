//! Two changes that merge in text, or nearly, and are wrong together.

use serde::{Deserialize, Serialize};

use super::RepoPath;
use super::event::display_as_json_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    SameNode,
    BrokenReference,
    NeedsPeer,
    SameNumber,
    RevertsBase,
    FailsTogether,
}

display_as_json_name!(ConflictKind);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    pub kind: ConflictKind,
    /// The names of workspaces, sessions or a base branch, sorted.
    pub between: Vec<String>,
    /// Empty where it lies in no one file.
    pub path: RepoPath,
    pub detail: String,
    /// The node, name or number that it is about.
    pub subject: String,
    /// The best next step.
    pub next: String,
}

/// Changes that fail the check, although no smaller set of them does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailingSet {
    pub names: Vec<String>,
    /// The end of what the command printed, of bounded length.
    pub output: String,
}
