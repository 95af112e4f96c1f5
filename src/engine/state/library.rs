//! The texts that authorship works with: the journal's, and those made since the last checkpoint.

use rustc_hash::FxHashMap;

use crate::authorship::{Text, Texts, Unavailable};
use crate::ids::TextId;
use crate::store::Journal;

const MOST_CACHED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Library {
    made: FxHashMap<TextId, Text>,
    cached: FxHashMap<TextId, Text>,
    cached_bytes: usize,
}

pub struct Reader<'a> {
    pub library: &'a mut Library,
    pub journal: &'a Journal,
}

impl Library {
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
        let library = &mut *self.library;
        if let Some(text) = library.made.get(&id).or(library.cached.get(&id)) {
            return Ok(text.clone());
        }
        let stored = self.journal.text(id);
        let text = Text::from(stored.map_err(|error| Unavailable(error.to_string()))?);
        if library.cached_bytes > MOST_CACHED_BYTES {
            (library.cached, library.cached_bytes) = Default::default();
        }
        if text.len() < MOST_CACHED_BYTES {
            library.cached_bytes += text.len();
            library.cached.insert(id, text.clone());
        }
        Ok(text)
    }

    fn put(&mut self, text: Text) -> TextId {
        let id = TextId::of(&text);
        self.library.made.insert(id, text);
        id
    }
}
