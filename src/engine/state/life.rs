//! A file's life. Two of its changes show their meaning only a moment later: a new file may be a
//! temporary one, and a removal may be half of a save.
//!
//! ```text
//!            created                  time passes, or someone else looks or saves
//!  (absent) ─────────▶ Provisional ─────────────────────────────────────────▶ Settled
//!     ▲  ▲                  │ its maker removes it or renames it over another    │  ▲
//!     │  └──────────────────┘ (and it leaves no trace)                   removed │  │ saved again,
//!     │                                                                          ▼  │ or put back
//!     └───────────────── time passes, or its remover exits or asks ──────────── Vacated
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::landed::Landed;
use crate::ids::{EntryId, SessionId};
use crate::leases::Saved;
use crate::nodes::NodeId;

#[derive(Default)]
pub enum Life {
    #[default]
    Settled,
    Provisional(Provisional),
    Vacated(Box<Vacated>),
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
pub struct Vacated {
    pub removal: Landed,
    /// Leases taken for the removal.
    pub taken: Vec<NodeId>,
}

/// The files that are not settled.
#[derive(Default)]
pub struct Lives(BTreeMap<PathBuf, Life>);

impl Lives {
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Life)> {
        self.0.iter().map(|(path, life)| (path.as_path(), life))
    }

    pub fn set(&mut self, path: &Path, life: Life) {
        self.0.insert(path.to_owned(), life);
    }

    /// Makes the file settled, and gives what it was.
    pub fn settle(&mut self, path: &Path) -> Life {
        self.0.remove(path).unwrap_or_default()
    }

    pub fn vacated(&self, path: &Path) -> Option<&Vacated> {
        match self.0.get(path)? {
            Life::Vacated(vacated) => Some(vacated),
            _ => None,
        }
    }

    pub fn provisional(&mut self, path: &Path) -> Option<&mut Provisional> {
        match self.0.get_mut(path)? {
            Life::Provisional(provisional) => Some(provisional),
            _ => None,
        }
    }

    pub fn is_temporary_of(&self, path: &Path, session: &SessionId) -> bool {
        matches!(self.0.get(path), Some(Life::Provisional(it)) if it.maker == *session)
    }
}
