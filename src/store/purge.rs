//! Removing a file's history so that nothing of it stays on the disk.

use std::collections::HashSet;

use leasefs_api::ids::{EntryId, TextId};
use rusqlite::params;

use super::rows::signed;
use super::{Journal, StoreError, texts};

/// The one entry that stays of a file's history. It reads as if the file had just been made, so that
/// a save from an older copy is seen to be out of date.
pub struct Remnant<'a> {
    pub entry: EntryId,
    pub session: &'a str,
    pub details: &'a str,
}

impl Journal {
    /// Deletes the entries, and every text that neither another entry has nor is `needed`.
    pub fn purge(
        &mut self,
        entries: &[EntryId],
        remnant: Option<Remnant>,
        needed: HashSet<TextId>,
    ) -> Result<(), StoreError> {
        self.remove(entries)?;
        self.database.write(|sql| {
            if let Some(Remnant { entry, session, details }) = remnant {
                sql.execute(
                    "UPDATE entries SET text_before = NULL, fate = 'saved', session = ?, note = ? WHERE id = ?",
                    params![session, details, signed(entry.0)],
                )?;
            }
            let mut kept = needed;
            let mut used = sql.prepare("SELECT text_before, text_after FROM entries")?;
            for sides in used.query_map([], |row| Ok([row.get::<_, Option<_>>(0)?, row.get(1)?]))? {
                kept.extend(sides?.into_iter().flatten().map(TextId));
            }
            texts::keep_only(sql, kept)
        })?;
        self.database.scrub()
    }
}
