//! Decides what a save does, node by node, as pure functions: no I/O, no clock and no leases.
//!
//! The caller checks the reported changes against the lease table. `docs/merging.md` has the rules.

mod assemble;
mod build;
mod change;
mod compare;
mod conflict;
mod history;
mod imports;
mod lines;
mod meaning;
mod order;
mod places;
mod plan;
mod progress;
mod proof;
mod releases;
mod stale;
mod transplant;
mod unseen;

use std::sync::Arc;

use crate::nodes::{Allocate, NodeId, Version};

pub use change::{NodeChange, changes};
pub use conflict::{Conflict, Reason, unified_diff};
pub use lines::{SamePlace, merge_lines};
pub use progress::{Progress, Proven};
pub use transplant::{merge_file, rebase, transplant};
pub use unseen::unseen;

/// A landed version, and what it is to the session that saves.
pub struct Past {
    pub version: Arc<Version>,
    /// The saver opened or wrote this very text.
    pub seen: bool,
    /// The saver's save made it.
    pub by_saver: bool,
    /// It was still current, or last seen by the saver, within the window.
    pub in_window: bool,
}

pub struct Context<'a> {
    /// Landed versions, oldest first and never empty. The last is current. There may be holes.
    pub history: &'a [Past],
    /// The saver's last save as it wrote it, when that landed merged.
    pub own_draft: Option<&'a OwnDraft>,
    /// Land the text as written: nothing is merged, and stale nodes land too.
    pub exact: bool,
}

pub struct OwnDraft {
    pub version: Arc<Version>,
    /// The saver opened the file after that save.
    pub opened_since: bool,
}

#[derive(Clone, Debug)]
pub struct Landing {
    /// What goes on disk: the current version itself if nothing changes.
    pub version: Arc<Version>,
    /// The text as written, when it differs from `version`.
    pub draft: Option<Arc<Version>>,
    /// Against the current version. Never a change of layout alone.
    pub changes: Vec<NodeChange>,
    pub kept: Vec<Kept>,
}

/// A peer's change that stayed although the draft lacks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    pub id: NodeId,
    pub address: Arc<str>,
    /// The saver had opened the newer text. Only then are imports and comments listed too.
    pub was_reread: bool,
}

/// What saving `draft` would put on disk, or why it cannot land whoever holds what.
pub fn judge(context: &Context, draft: Arc<[u8]>, allocate: Allocate) -> Result<Landing, Conflict> {
    let history = history::History::new(context);
    let draft = history.read_draft(draft, allocate);
    compare::Comparison::new(&history, &draft).land(allocate)
}
