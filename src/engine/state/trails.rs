//! The end of each file's history: enough to tell, without reading that history, whether the disk
//! is as it was left and whether a saver could be behind a peer.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::ids::{EntryId, SessionId, TextId};
use crate::store::{Entry, EntryState, Filter, Journal, StoreError};

const MOST_KEPT: usize = 100_000;
const MOST_SEARCHED: usize = 16;

#[derive(Clone)]
pub struct Trail {
    pub text: Option<TextId>,
    pub last: (EntryId, Timestamp),
    by: SessionId,
    /// The last landing by anyone but `by`.
    other: Option<(EntryId, Timestamp)>,
}

impl Trail {
    fn after(earlier: Option<Self>, entry: &Entry) -> Self {
        Self {
            text: entry.after,
            last: (entry.id, entry.at),
            by: entry.session.clone(),
            other: earlier.and_then(|earlier| earlier.last_by_peer(&entry.session)),
        }
    }

    pub fn last_by_peer(&self, session: &SessionId) -> Option<(EntryId, Timestamp)> {
        if self.by == *session {
            self.other
        } else {
            Some(self.last)
        }
    }
}

#[derive(Default)]
pub struct Trails(FxHashMap<PathBuf, Option<Trail>>);

impl Trails {
    /// `None` for a file with no history.
    pub fn get(&mut self, path: &Path, journal: &Journal) -> Result<Option<Trail>, StoreError> {
        if let Some(known) = self.0.get(path) {
            return Ok(known.clone());
        }
        let entries = journal.find(&Filter {
            states: EntryState::LANDINGS,
            path: Some(path),
            limit: MOST_SEARCHED as u32,
            ..Filter::default()
        })?;
        let follow = |trail, entry| Some(Trail::after(trail, entry));
        let mut trail = entries.iter().rev().fold(None, follow);
        if let (Some(trail), Some(oldest)) = (&mut trail, entries.get(MOST_SEARCHED - 1)) {
            // A peer's landing may lie just beyond what was searched.
            trail.other.get_or_insert((oldest.id, oldest.at));
        }
        if self.0.len() >= MOST_KEPT {
            self.0.clear();
        }
        self.0.insert(path.to_owned(), trail.clone());
        Ok(trail)
    }

    pub fn follow(&mut self, entry: &Entry) {
        if let Some(trail) = self.0.get_mut(&*entry.path) {
            *trail = Some(Trail::after(trail.take(), entry));
        }
    }

    /// Entries have been removed, so the journal is asked again.
    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }
}
