//! A journal entry as the engine reads it: all that is needed to take the change in, now or after a crash.

use std::ops::Range;
use std::sync::Arc;

use leasefs_api::Refusal;
use leasefs_api::ids::{EntryId, TextId};
use leasefs_authorship::{FileId, FileMode, How, Owner, State};
use leasefs_host::sessions::Identity;
use leasefs_store::Entry;
use serde::{Deserialize, Serialize};

/// How a file came to be missing for what may be only a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingDeleteKind {
    /// It was unlinked. If the same session makes it again, it means all of the new text.
    Unlink,
    /// It was moved or unlinked to make way for a save, which is merged as any other.
    Aside,
    /// As `Aside`, though a peer holds part of it. It comes back unless that save lands.
    #[serde(rename = "borrowed")]
    HeldByPeer,
}

/// What an entry says beyond its texts. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryDetails {
    /// What happened, for `drafts`.
    pub reason: String,
    /// The saver has not seen the text that landed.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: bool,
    /// Git made it in moving between versions.
    #[serde(skip_serializing_if = "is_default")]
    pub by_checkout: bool,
    /// The entry for the other end of a move.
    #[serde(skip_serializing_if = "is_default")]
    pub moved_from: Option<EntryId>,
    /// The versions that a refused saver had seen, so that `retry` judges as the save was judged.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: Vec<EntryId>,
    #[serde(skip_serializing_if = "is_default")]
    pub refusal: Option<Box<Refusal>>,

    /// `None` for a change that is nobody's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub who: Option<Arc<Identity>>,
    #[serde(skip_serializing_if = "is_default")]
    pub how: How,
    /// It only added these bytes, after the file's last line end.
    #[serde(skip_serializing_if = "is_default")]
    pub appended: Option<Range<usize>>,
    /// Before and after.
    #[serde(skip_serializing_if = "is_default")]
    pub modes: [FileMode; 2],
    /// The permission bits before.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Option<u32>,
    /// What the saver wrote, where something else landed.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Option<TextId>,
    #[serde(rename = "vacancy", skip_serializing_if = "is_default")]
    pub pending_delete: Option<PendingDeleteKind>,
    /// The next entry is the other end of this move.
    #[serde(skip_serializing_if = "is_default")]
    pub moves_away: bool,
    /// It was brought in from another checkout, so it is not the caller's work.
    #[serde(skip_serializing_if = "is_default")]
    pub is_synced: bool,
    /// It takes no lease, and nobody is told of it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_quiet: bool,
    /// Its saver held the file's lock, so it leaves no lease.
    #[serde(skip_serializing_if = "is_default")]
    pub is_locked: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug)]
pub struct Landed {
    pub entry: Entry,
    pub details: EntryDetails,
}

impl From<Entry> for Landed {
    fn from(mut entry: Entry) -> Self {
        let details = std::mem::take(&mut entry.details);
        let details = serde_json::from_str(&details).unwrap_or_default();
        Self { entry, details }
    }
}

impl Landed {
    /// The file before and after.
    pub fn states(&self) -> [State; 2] {
        let [before, after] = self.details.modes;
        [(self.entry.before, before), (self.entry.after, after)]
            .map(|(text, mode)| text.map(|text| FileId { text, mode }))
    }

    pub fn owner(&self) -> Owner {
        let is_own = |_: &_| !self.details.is_synced && self.details.how != How::Pull;
        self.details
            .who
            .as_ref()
            .filter(is_own)
            .map(|who| who.session.clone())
    }

    pub fn appends_to_long_text(&self) -> bool {
        (self.details.appended.as_ref()).is_some_and(|added| added.start >= super::LONG_TEXT)
    }

    /// It makes a file that its maker may remove or rename in a moment.
    pub fn may_be_temporary(&self) -> bool {
        let Self { entry, details } = self;
        let is_an_edit = details.who.is_some() && details.how == How::Edit && !details.is_synced;
        is_an_edit
            && details.moved_from.is_none()
            && entry.before.is_none()
            && entry.after.is_some()
    }

    /// As `states`, for the texts that have nodes.
    pub fn sources(&self) -> [Option<TextId>; 2] {
        let is_source = |file: &FileId| file.mode != FileMode::Symlink;
        (self.states()).map(|state| state.filter(is_source).map(|file| file.text))
    }
}
