//! Writes a file's versions to the checkout's history, and reads them back into memory.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Daemon;
use super::file::{FEWEST_VERSIONS, File, Landed};
use super::refuse::Stop;
use super::text::{self, Text};
use crate::api::Refusal;
use crate::nodes::{NodeId, Version};
use crate::sessions::Identity;
use crate::store::{Entry, Fate, Filter, NewEntry, StoreError, TextId};

pub const MOST_SEARCHED: u32 = 5_000;

pub const LANDINGS: &[Fate] = &[Fate::Saved, Fate::Undone];
pub const DRAFTS: &[Fate] = &[Fate::Refused, Fate::Partial, Fate::Retried];

/// What a history entry says beyond its texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remark {
    /// What happened, for `drafts`.
    pub reason: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
    /// Git made it in moving between versions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_checkout: bool,
    /// The entry for the other end of a move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<u64>,
    /// The versions that a refused saver had seen, so that `retry` judges as the save was judged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
}

impl Remark {
    pub fn saying(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            ..Self::default()
        }
    }

    pub fn by(who: &Identity, reason: String) -> Self {
        Self {
            by_checkout: who.checks_out(),
            ..Self::saying(reason)
        }
    }

    pub fn of(entry: &Entry) -> Self {
        serde_json::from_str(&entry.note).unwrap_or_default()
    }
}

/// A change to keep. A text of `None` is a file that is not there.
pub struct Keep<'a> {
    pub path: &'a Path,
    pub session: &'a str,
    pub fate: Fate,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub remark: Remark,
}

impl Daemon {
    pub(super) fn keep(
        &self,
        Keep {
            path,
            session,
            fate,
            before,
            after,
            remark,
        }: Keep,
    ) -> Result<u64, StoreError> {
        let note = &serde_json::to_string(&remark).unwrap_or_default();
        self.history.add(&NewEntry {
            at: Timestamp::now(),
            path,
            session,
            fate,
            before,
            after,
            note,
        })
    }

    pub(super) fn kept_text(&self, id: Option<&TextId>) -> Result<Text, StoreError> {
        id.map_or_else(|| Ok(text::empty()), |id| Ok(self.history.text(id)?.into()))
    }

    /// Newest first.
    pub(super) fn landings(&self, path: &Path, limit: u32) -> Result<Vec<Entry>, StoreError> {
        self.history.find(&Filter {
            fates: LANDINGS,
            path: Some(path),
            limit,
            ..Filter::default()
        })
    }

    pub(super) fn all_landings(&self, path: &Path) -> Result<Vec<Entry>, StoreError> {
        self.landings(path, MOST_SEARCHED)
    }

    /// The file as it is on the disk, with the versions that it had within the window.
    pub(super) fn load(&self, path: &Path) -> Result<File, Stop> {
        let on_disk = self.text_on_disk(path)?.unwrap_or_else(text::empty);
        let mut entries = self.landings(path, FEWEST_VERSIONS as u32 + 1)?;
        let is_on_disk = |id: &Option<TextId>| {
            id.as_ref()
                .map_or(on_disk.is_empty(), |id| *id == TextId::of(&on_disk))
        };
        // An entry is written before its save lands, and a crash may have come in between.
        if entries
            .first()
            .is_some_and(|last| !is_on_disk(&last.after) && is_on_disk(&last.before))
        {
            entries.remove(0);
        }
        let last = entries.first().filter(|last| is_on_disk(&last.after));
        let mut version = self.outline(path, on_disk.clone(), &entries)?;
        let names = self.fleet.peek(|step| {
            crate::leases::names_for(step, path, &|address| {
                version.nodes().iter().any(|node| &*node.address == address)
            })
        });
        version.relabel(&|address| names.alias(address));
        let current = Landed {
            version: Arc::new(version),
            numbers: entries.first().map_or(0, |last| last.id)..u64::MAX,
            by: last.map(|last| last.session.clone()),
            as_written: last.is_some_and(|last| !Remark::of(last).merged),
            replaced_at: None,
            is_recalled: false,
        };
        let mut file = File::new(path, names, current, Vec::new());
        let window = self.policy().window;
        for (index, entry) in entries.iter().enumerate().take(FEWEST_VERSIONS) {
            if Timestamp::now().duration_since(entry.at).unsigned_abs() >= window {
                break;
            }
            let landed = self.replaced_by(&file, entry, entries.get(index + 1))?;
            file.recall(landed);
        }
        Ok(file)
    }

    /// Broken syntax is read against the last text that parsed, as it was when it was saved.
    fn outline(&self, path: &Path, text: Text, entries: &[Entry]) -> Result<Version, Stop> {
        let by_address = &mut |address: &str, _| NodeId::from(address);
        let version = Version::first(path, text.clone(), by_address);
        if version.syntax_errors() > 0 {
            for entry in entries
                .iter()
                .filter(|entry| entry.before.is_some())
                .take(FEWEST_VERSIONS / 2)
            {
                let earlier =
                    Version::first(path, self.kept_text(entry.before.as_ref())?, by_address);
                if earlier.syntax_errors() < version.syntax_errors() {
                    let mut version = earlier.next(text, by_address);
                    version.relabel(&|address| Some(address.into()));
                    return Ok(version);
                }
            }
        }
        Ok(version)
    }

    /// The version that `entry` replaced, and that `made_by` had made.
    fn replaced_by(
        &self,
        file: &File,
        entry: &Entry,
        made_by: Option<&Entry>,
    ) -> Result<Landed, StoreError> {
        let maker = made_by.filter(|earlier| earlier.after == entry.before);
        Ok(Landed {
            version: file.read_as(self.kept_text(entry.before.as_ref())?),
            numbers: made_by.map_or(0, |earlier| earlier.id)..entry.id,
            by: maker.map(|earlier| earlier.session.clone()),
            as_written: maker.is_some_and(|earlier| !Remark::of(earlier).merged),
            replaced_at: Some(entry.at),
            is_recalled: false,
        })
    }

    /// Brings a version that a saver started from back into memory, however old it is.
    pub(super) fn recall(&self, file: &mut File, number: u64) -> Result<(), StoreError> {
        if file.knows(number) {
            return Ok(());
        }
        let entries = self.all_landings(&file.path)?;
        if let Some(index) = entries.iter().rposition(|entry| entry.id > number) {
            let landed = self.replaced_by(file, &entries[index], entries.get(index + 1))?;
            file.recall(Landed {
                numbers: number.min(landed.numbers.start)..landed.numbers.end,
                is_recalled: true,
                ..landed
            });
        }
        Ok(())
    }
}
