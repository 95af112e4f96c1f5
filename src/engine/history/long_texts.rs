//! The long texts that were last appended to, as far as is needed to name them after one more append.

use leasefs_api::ids::TextId;
use rustc_hash::FxHashMap;

/// An append to a shorter text is a save like any other.
pub const LONG_TEXT: usize = 256 << 10;
const MOST_KEPT: usize = 64;

#[derive(Clone, Default)]
pub struct LongText {
    hasher: blake3::Hasher,
    pub ends_line: bool,
}

impl LongText {
    #[must_use]
    pub fn and(mut self, added: &[u8]) -> Self {
        self.hasher.update(added);
        self.ends_line = added.ends_with(b"\n");
        self
    }

    pub fn id(&self) -> TextId {
        TextId(self.hasher.finalize().into())
    }

    pub fn size(&self) -> u64 {
        self.hasher.count()
    }
}

#[derive(Default)]
pub struct LongTexts(FxHashMap<TextId, LongText>);

impl LongTexts {
    pub fn take(&mut self, id: TextId) -> Option<LongText> {
        self.0.remove(&id)
    }

    pub fn put(&mut self, text: LongText) {
        if self.0.len() >= MOST_KEPT {
            self.0.clear();
        }
        self.0.insert(text.id(), text);
    }
}
