//! The state of a file. Two kinds of change show their meaning only a moment later: a new file may be a
//! temporary one, and a removal may be half of a save.
//!
//! ```text
//!            created                  time passes, or someone else looks or saves
//!  (absent) ─────────▶ Provisional ─────────────────────────────────────────▶ Settled
//!     ▲  ▲                  │ its maker removes it or renames it over another    │  ▲
//!     │  └──────────────────┘ (and it leaves no trace)                   removed │  │ saved again,
//!     │                                                                          ▼  │ or put back
//!     └───────────────── time passes, or its remover exits or asks ──────────── PendingDelete
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, SessionId};
use leasefs_leases::Saved;
use leasefs_syntax::nodes::NodeId;

use crate::history::Landed;

#[derive(Default)]
pub enum FileState {
    #[default]
    Settled,
    Provisional(Provisional),
    PendingDelete(Box<PendingDelete>),
}

pub struct Provisional {
    pub maker: SessionId,
    pub since: Timestamp,
    pub entries: Vec<EntryId>,
    /// Saves whose lines in the log have to wait.
    pub unlogged: Vec<Arc<Saved>>,
}

/// Until the removal is confirmed the old text counts as current, so that a new file in its place
/// leases, and is owned for, only the net change.
pub struct PendingDelete {
    pub removal: Landed,
    /// Leases taken for the removal.
    pub taken: Vec<NodeId>,
}

/// The files that are not settled.
#[derive(Default)]
pub struct FileStates(BTreeMap<PathBuf, FileState>);

impl FileStates {
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &FileState)> {
        self.0
            .iter()
            .map(|(path, file_state)| (path.as_path(), file_state))
    }

    pub fn set(&mut self, path: &Path, file_state: FileState) {
        self.0.insert(path.to_owned(), file_state);
    }

    /// Makes the file settled, and gives what it was.
    pub fn settle(&mut self, path: &Path) -> FileState {
        self.0.remove(path).unwrap_or_default()
    }

    pub fn deleted(&self, path: &Path) -> Option<&PendingDelete> {
        match self.0.get(path)? {
            FileState::PendingDelete(deleted) => Some(deleted),
            _ => None,
        }
    }

    pub fn provisional(&mut self, path: &Path) -> Option<&mut Provisional> {
        match self.0.get_mut(path)? {
            FileState::Provisional(provisional) => Some(provisional),
            _ => None,
        }
    }

    pub fn is_temporary_of(&self, path: &Path, session: &SessionId) -> bool {
        matches!(self.0.get(path), Some(FileState::Provisional(it)) if it.maker == *session)
    }
}
