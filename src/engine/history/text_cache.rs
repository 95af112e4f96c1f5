//! The texts that authorship works with: the journal's, and those made since the last checkpoint.

use std::path::Path;

use leasefs_api::ids::TextId;
use leasefs_authorship::{PastSave, Text, Texts, Unavailable};
use leasefs_store::{EntryState, Filter, Journal};
use rustc_hash::FxHashMap;

use super::Landed;

/// A line with no known owner is looked for in so many saves.
const MOST_PAST_SAVES: u32 = 256;
const MOST_CACHED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct TextCache {
    made: FxHashMap<TextId, Text>,
    cached: FxHashMap<TextId, Text>,
    cached_bytes: usize,
}

pub struct Reader<'a> {
    cache: &'a mut TextCache,
    journal: &'a Journal,
}

impl<'a> Reader<'a> {
    pub fn new(cache: &'a mut TextCache, journal: &'a Journal) -> Self {
        Self { cache, journal }
    }
}

impl TextCache {
    /// A text that the journal may lack.
    pub fn made(&self, id: TextId) -> Option<&Text> {
        self.made.get(&id)
    }

    /// Call it once those that a record needs are stored.
    pub fn forget_made(&mut self) {
        self.made = FxHashMap::default();
    }
}

impl Texts for Reader<'_> {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable> {
        let cache = &mut *self.cache;
        if let Some(text) = cache.made.get(&id).or(cache.cached.get(&id)) {
            return Ok(text.clone());
        }
        let stored = self.journal.text(id);
        let text = Text::from(stored.map_err(|error| Unavailable(error.to_string()))?);
        if cache.cached_bytes > MOST_CACHED_BYTES {
            (cache.cached, cache.cached_bytes) = Default::default();
        }
        if text.len() < MOST_CACHED_BYTES {
            cache.cached_bytes += text.len();
            cache.cached.insert(id, text.clone());
        }
        Ok(text)
    }

    fn past_saves(&mut self, path: &Path) -> Result<Vec<PastSave>, Unavailable> {
        let entries = self.journal.find(&Filter {
            states: EntryState::LANDINGS,
            path: Some(path),
            limit: MOST_PAST_SAVES,
            ..Filter::default()
        });
        let entries = entries.map_err(|error| Unavailable(error.to_string()))?;
        let save = |landed: Landed| PastSave {
            owner: landed.owner(),
            states: landed.states(),
            how: landed.details.how,
            at: landed.entry.at,
        };
        Ok(entries.into_iter().map(Landed::from).map(save).collect())
    }

    fn put(&mut self, text: Text) -> TextId {
        let id = TextId::of(&text);
        self.cache.made.insert(id, text);
        id
    }
}
