//! One checkout's journal, with the caches that have to follow it. Anyone may read the journal;
//! every write goes through [`History`], so that no cache is left behind.

mod entry;
mod last_writes;
mod long_texts;
mod text_cache;

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, TextId};
use leasefs_authorship::{FileId, State, Text, Texts};
use leasefs_store::{Checkpoint, Entry, EntryState, Journal, NewEntry, Remnant, StoreError};
use leasefs_syntax::nodes::text::is_binary;

use crate::error::Result;
use crate::world::FileContent;
pub use entry::{EntryDetails, Landed, PendingDeleteKind};
use last_writes::{LastWrite, LastWrites};
pub use long_texts::LONG_TEXT;
use long_texts::{LongText, LongTexts};
use text_cache::{Reader, TextCache};

pub struct History {
    journal: Journal,
    texts: TextCache,
    last_writes: LastWrites,
    long_texts: LongTexts,
    /// The last entry from before the engine began to see every change.
    watched_after: EntryId,
    revision: u64,
}

impl History {
    pub fn new(journal: Journal) -> Result<Self> {
        Ok(Self {
            watched_after: journal.newest()?,
            revision: 0,
            journal,
            texts: TextCache::default(),
            last_writes: LastWrites::default(),
            long_texts: LongTexts::default(),
        })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Differs whenever a file has changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn into_journal(self) -> Journal {
        self.journal
    }

    /// Whether this engine has seen every change since the entry was written.
    pub fn is_watched_since(&self, entry: EntryId) -> bool {
        entry > self.watched_after
    }

    /// Files may have changed unseen since any entry so far.
    pub fn restart_watching(&mut self) {
        self.watched_after = self.journal.newest().unwrap_or(self.watched_after);
    }

    pub fn texts(&mut self) -> Reader<'_> {
        Reader::new(&mut self.texts, &self.journal)
    }

    /// Empty for a file that is not there.
    pub fn text(&mut self, id: Option<TextId>) -> Result<Text> {
        Ok((id.map(|id| self.texts().get(id)).transpose()?).unwrap_or_default())
    }

    pub fn content(&mut self, state: State) -> Result<Option<FileContent>> {
        let content = |file: FileId| Ok(FileContent::new(self.text(Some(file.text))?, file.mode));
        state.map(content).transpose()
    }

    /// `None` for a file with no history.
    pub fn last_write(&mut self, path: &Path) -> Result<Option<LastWrite>> {
        Ok(self.last_writes.get(path, &self.journal)?)
    }

    pub fn add(
        &mut self,
        at: Timestamp,
        path: &Path,
        session: &str,
        state: EntryState,
        [before, after]: [Option<&FileContent>; 2],
        mut details: EntryDetails,
    ) -> Result<Landed> {
        details.modes = [before, after].map(|side| side.map(|it| it.mode).unwrap_or_default());
        details.appended = before.zip(after).and_then(|(before, after)| {
            let is_append = before.text.ends_with(b"\n") && after.text.starts_with(&before.text);
            let added = before.text.len()..after.text.len();
            let is_lines = || !added.is_empty() && !is_binary(&after.text[added.clone()]);
            (is_append && before.mode == after.mode && is_lines()).then_some(added)
        });
        details.permissions = before.and_then(|file| file.permissions);
        let mut entry = self.journal.add(&NewEntry {
            at,
            path,
            session,
            state,
            before: before.map(|file| &*file.text),
            after: after.map(|file| &*file.text),
            details: &serde_json::to_string(&details).unwrap_or_default(),
        })?;
        entry.details = String::new();
        if let Some((before, after)) = before.zip(after)
            && before.text.len() >= LONG_TEXT
            && after.text.starts_with(&before.text)
        {
            self.long_texts.put(LongText::default().and(&after.text));
        }
        Ok(Landed { entry, details })
    }

    /// As [`Self::add`] for a save of `added` after a file of `size` bytes, without reading that file.
    /// `None` unless its last change was an append to a long text too.
    pub fn add_append(
        &mut self,
        at: Timestamp,
        path: &Path,
        session: &str,
        (size, added): (u64, &[u8]),
        mut details: EntryDetails,
    ) -> Result<Option<Landed>> {
        let known = self
            .last_write(path)?
            .and_then(|it| self.long_texts.take(it.text?));
        let Some(before) = known.filter(|it| it.size() == size) else {
            return Ok(None);
        };
        let (after, start) = (before.clone().and(added), size as usize);
        details.appended =
            (before.ends_line && !is_binary(added)).then_some(start..start + added.len());
        let new = NewEntry {
            at,
            path,
            session,
            state: EntryState::Saved,
            before: None,
            after: None,
            details: &serde_json::to_string(&details).unwrap_or_default(),
        };
        let entry = self
            .journal
            .add_append(&new, [before.id(), after.id()], added)?;
        self.long_texts.put(after);
        Ok(entry.map(|entry| Landed {
            entry: Entry {
                details: String::new(),
                ..entry
            },
            details,
        }))
    }

    /// Keeps one more text for as long as the entry is kept.
    pub fn add_text(&mut self, text: &[u8], entry: EntryId) -> Result<()> {
        self.journal.add_text(text, entry)?;
        Ok(())
    }

    /// The entry's change has reached the disk.
    pub fn note_applied(&mut self, entry: &Entry) {
        self.revision += 1;
        self.last_writes.follow(entry);
    }

    pub fn set_state(&mut self, entry: EntryId, state: EntryState) -> Result<()> {
        Ok(self.journal.set_state(entry, state)?)
    }

    /// Removes entries of these files, whose changes never reached the disk or left no trace there.
    pub fn remove<'p>(
        &mut self,
        paths: impl IntoIterator<Item = &'p Path>,
        entries: &[EntryId],
    ) -> Result<()> {
        self.revision += 1;
        paths.into_iter().for_each(|it| self.last_writes.forget(it));
        if !entries.is_empty() {
            self.journal.remove(entries)?;
        }
        Ok(())
    }

    /// Stores a checkpoint, with those of the `needed` texts that no entry holds.
    pub fn checkpoint(
        &mut self,
        checkpoint: Option<Checkpoint>,
        needed: &[TextId],
    ) -> std::result::Result<(), StoreError> {
        if let Some(checkpoint) = checkpoint {
            let made = |id: &TextId| Some((*id, &**self.texts.made(*id)?));
            let texts = needed.iter().filter_map(made).collect();
            self.journal.checkpoint(&Checkpoint {
                texts,
                ..checkpoint
            })?;
        }
        self.texts.forget_made();
        Ok(())
    }

    /// Deletes entries and their texts for good. Call it after a checkpoint.
    pub fn purge(
        &mut self,
        entries: &[EntryId],
        remnant: Option<Remnant>,
        needed: HashSet<TextId>,
    ) -> Result<()> {
        (self.texts, self.last_writes) = Default::default();
        Ok(self.journal.purge(entries, remnant, needed)?)
    }

    /// Tells whether the journal is now within its bounds.
    pub fn prune(&mut self, now: Timestamp, needed: impl Iterator<Item = TextId>) -> Result<bool> {
        Ok(self.journal.prune(now, needed)?)
    }
}
