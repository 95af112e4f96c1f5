//! The end of each file's history: enough to tell, without reading that history, whether the disk
//! is as it was left and whether a saver could be behind a peer.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, SessionId, TextId};
use leasefs_store::{Entry, EntryState, Filter, Journal, StoreError};
use rustc_hash::FxHashMap;

const MOST_KEPT: usize = 100_000;
const MOST_SEARCHED: usize = 16;

#[derive(Clone)]
pub struct LastWrite {
    pub text: Option<TextId>,
    pub last: (EntryId, Timestamp),
    by: SessionId,
    /// The last landing by anyone but `by`.
    other: Option<(EntryId, Timestamp)>,
}

impl LastWrite {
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
pub struct LastWrites(FxHashMap<PathBuf, Option<LastWrite>>);

impl LastWrites {
    /// `None` for a file with no history.
    pub fn get(&mut self, path: &Path, journal: &Journal) -> Result<Option<LastWrite>, StoreError> {
        if let Some(known) = self.0.get(path) {
            return Ok(known.clone());
        }
        let entries = journal.find(&Filter {
            states: EntryState::LANDINGS,
            path: Some(path),
            limit: MOST_SEARCHED as u32,
            ..Filter::default()
        })?;
        let follow = |last_write, entry| Some(LastWrite::after(last_write, entry));
        let mut last_write = entries.iter().rev().fold(None, follow);
        if let (Some(last_write), Some(oldest)) = (&mut last_write, entries.get(MOST_SEARCHED - 1))
        {
            // A peer's landing may lie just beyond what was searched.
            last_write.other.get_or_insert((oldest.id, oldest.at));
        }
        if self.0.len() >= MOST_KEPT {
            self.0.clear();
        }
        self.0.insert(path.to_owned(), last_write.clone());
        Ok(last_write)
    }

    pub fn follow(&mut self, entry: &Entry) {
        if let Some(last_write) = self.0.get_mut(&*entry.path) {
            *last_write = Some(LastWrite::after(last_write.take(), entry));
        }
    }

    /// Entries have been removed, so the journal is asked again.
    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }
}
