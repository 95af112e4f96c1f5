//! The merge of [`super::merge`], for a caller that has the texts in hand.

use std::path::Path;

use leasefs_api::ids::TextId;
use leasefs_api::{Bytes, Content};
use rustc_hash::FxHashMap;

use super::merge::merge;
use super::work::{File, Text, Texts, Unavailable};

pub struct Carried {
    pub content: Option<Content>,
    /// Both changed the same lines, and `content` has ours.
    pub overlaps: bool,
}

impl Texts for FxHashMap<TextId, Text> {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable> {
        let missing = || Unavailable("the text is not one of the sides".to_owned());
        Self::get(self, &id).cloned().ok_or_else(missing)
    }

    fn put(&mut self, text: Text) -> TextId {
        let id = TextId::of(&text);
        self.insert(id, text);
        id
    }
}

/// Makes the change from `base` to `ours` in `theirs`. `None` is a file that is not there.
pub fn carry(path: &Path, sides @ [_, ours, _]: [&Option<Content>; 3]) -> Carried {
    let mut texts = FxHashMap::<TextId, Text>::default();
    let states = sides.map(|side| {
        side.as_ref().map(|Content { text, mode }| File {
            text: texts.put(text.0.as_slice().into()),
            mode: *mode,
        })
    });
    let merged = merge(path, states, &|_| true, &mut texts).and_then(|merged| {
        let content = |File { text, mode }| {
            let text = Bytes(Texts::get(&mut texts, text)?.to_vec());
            Ok(Content { text, mode })
        };
        Ok(Carried {
            content: merged.state.map(content).transpose()?,
            overlaps: !merged.overlaps.is_empty(),
        })
    });
    merged.unwrap_or_else(|_| Carried {
        content: ours.clone(),
        overlaps: true,
    })
}
