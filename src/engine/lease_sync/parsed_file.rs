//! One governed file's recent versions, parsed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::{CommitId, EntryId, SessionId};
use leasefs_authorship::Text;
use leasefs_leases::Names;
use leasefs_leases::timers::later;
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{Context, OwnDraft, Past};

use crate::state::reads::Read;

const MOST_VERSIONS: usize = 128;
/// With their outlines, which for a file of short lines are most of it.
const MOST_BYTES: usize = 16 << 20;
/// A saver that never read the file is compared with this many recent versions, and the oldest.
const MOST_UNSEEN: usize = 32;
/// The versions that a file starts with when it comes back into memory, and keeps when that is short.
pub const FEWEST_VERSIONS: usize = 12;
pub const NEVER: EntryId = EntryId(u64::MAX);

/// One version that was on the disk.
#[derive(Clone)]
pub struct Revision {
    pub version: Arc<Version>,
    /// The version numbers that name it.
    pub numbers: Range<EntryId>,
    pub by: Option<SessionId>,
    /// Nothing was merged in, so its saver has seen it.
    pub as_written: bool,
    pub replaced_at: Option<Timestamp>,
    /// A saver needed it back after it was dropped, and will again at its next save.
    pub is_recalled: bool,
}

#[derive(Clone)]
pub struct ParsedFile {
    pub names: Names,
    pub current: Revision,
    /// Oldest first.
    pub earlier: Vec<Revision>,
    /// What a session wrote, where something else landed.
    pub own_drafts: HashMap<SessionId, (Arc<Version>, Timestamp)>,
    /// The file at a commit, which a later comparison with that commit reuses.
    pub at_head: Option<(Option<CommitId>, Arc<Version>)>,
}

/// Who is looking at a file, and what they have read of it.
pub struct Saver<'a> {
    pub session: &'a SessionId,
    pub reads: Vec<Read>,
    /// Its own saves after this version are as unknown to its text as a peer's.
    pub until: EntryId,
    /// Its text lands as written.
    pub is_exact: bool,
    /// It puts back a version that there once was.
    pub restores: bool,
}

/// A file as one saver knows it.
pub struct SaverView {
    pub history: Vec<Past>,
    pub own_draft: Option<OwnDraft>,
    pub current: Arc<Version>,
    pub names: Names,
    pub exact: bool,
    restores: bool,
    pub reads: Vec<Read>,
}

impl SaverView {
    pub fn context(&self) -> Context<'_> {
        Context {
            history: &self.history,
            own_draft: self.own_draft.as_ref(),
            exact: self.exact,
        }
    }

    /// Gives the ids that [`ParsedFile::next`] would, were the save not judged.
    pub fn allocator(&self) -> impl FnMut(&str, u128) -> NodeId {
        let restoring = self.restores || self.current.text().is_empty();
        move |address, fingerprint| {
            (self.names).allocate(&self.current, address, fingerprint, restoring)
        }
    }

    /// The version that the saver started from, as far as is known.
    pub fn base(&self) -> &Arc<Version> {
        let seen = self.history.iter().rev().find(|past| past.seen);
        seen.map_or(&self.current, |past| &past.version)
    }

    /// A peer may have changed the file under this saver.
    pub fn may_be_stale(&self) -> bool {
        !self.exact
            && (self.own_draft.is_some() || self.history.iter().skip(1).any(|past| !past.by_saver))
    }
}

impl ParsedFile {
    pub fn new(names: Names, current: Revision) -> Self {
        Self {
            names,
            current,
            earlier: Vec::new(),
            own_drafts: HashMap::new(),
            at_head: None,
        }
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.current.version
    }

    /// The version that would follow the current one. A `restoring` text gives nodes that it puts
    /// back their old ids.
    pub fn next(&self, text: Text, restoring: bool) -> Arc<Version> {
        let current = self.version();
        if *current.text() == text {
            return Arc::clone(current);
        }
        let allocate = &mut |address: &str, fingerprint| {
            (self.names).allocate(current, address, fingerprint, restoring)
        };
        let mut earlier = self.earlier.iter().rev().map(|it| &it.version);
        Arc::new(match earlier.find(|it| *it.text() == text) {
            Some(known) => current.back_to(known, allocate),
            None => current.next(text, allocate),
        })
    }

    /// Another text of this file, with the ids that its nodes have or had here.
    pub fn read_as(&self, text: Text) -> Arc<Version> {
        let version = self.next(text, true);
        if !Arc::ptr_eq(&version, self.version()) {
            version.shed_tree();
        }
        version
    }

    /// Two texts to be compared. The older takes its ids from the newer, and not from the current
    /// version, where one of its nodes may look like another's old self.
    pub fn read_pair(&self, [old, new]: [Text; 2]) -> [Arc<Version>; 2] {
        let new = self.read_as(new);
        let old = new.next(old, &mut |address, fingerprint| {
            self.names.allocate(&new, address, fingerprint, true)
        });
        [Arc::new(old), new]
    }

    pub fn knows(&self, number: EntryId) -> bool {
        let mut all = self.earlier.iter().chain([&self.current]);
        all.any(|revision| revision.numbers.contains(&number))
    }

    /// Makes `revision` the current one.
    pub fn push(&mut self, revision: Revision, at: Timestamp) {
        let mut old = std::mem::replace(&mut self.current, revision);
        old.numbers.end = self.current.numbers.start;
        old.replaced_at = Some(at);
        old.version.shed_tree();
        self.earlier.push(old);
        self.thin_out(MOST_VERSIONS);
    }

    /// Frees what only saves time. The journal has the versions that are dropped.
    pub fn lighten(&mut self) {
        self.version().shed_tree();
        self.thin_out(FEWEST_VERSIONS + 1);
    }

    /// The oldest version stays, as the one that a saver is likeliest to be sitting on.
    fn thin_out(&mut self, most: usize) {
        let size = |revision: &Revision| revision.version.weight();
        let mut bytes: usize = self.earlier.iter().map(size).sum();
        while self.earlier.len() > 2 && (self.earlier.len() > most || bytes > MOST_BYTES) {
            let unwanted = (1..self.earlier.len() / 2).find(|&at| !self.earlier[at].is_recalled);
            bytes -= size(&self.earlier.remove(unwanted.unwrap_or(1)));
        }
    }

    /// Puts back a version that had been dropped from memory.
    pub fn recall(&mut self, revision: Revision) {
        let is_older = |other: &Revision| other.numbers.start < revision.numbers.start;
        (self.earlier).insert(self.earlier.partition_point(is_older), revision);
    }

    pub fn view(&self, saver: Saver, window: Duration, now: Timestamp) -> SaverView {
        let is_recent = |at: Timestamp| now < later(at, window);
        let mut history: Vec<Past> = Vec::new();
        let (mut unseen, mut has_base, mut after_a_peer) = (0, false, false);
        for (index, revision) in self.earlier.iter().chain([&self.current]).rev().enumerate() {
            let by_saver = revision.by.as_ref() == Some(saver.session)
                && revision.numbers.start <= saver.until;
            let read = (saver.reads.iter().rev()).find(|it| revision.numbers.contains(&it.version));
            let seen = read.is_some() || (by_saver && revision.as_written);
            let in_window = revision.replaced_at.is_none_or(is_recent)
                || read.is_some_and(|it| is_recent(it.at));
            let is_oldest = index == self.earlier.len();
            let matters = in_window && (seen || unseen < MOST_UNSEEN || is_oldest);
            if matters || (seen && !has_base) {
                history.push(Past {
                    version: Arc::clone(&revision.version),
                    seen,
                    by_saver,
                    in_window,
                });
            }
            unseen += usize::from(!seen);
            has_base |= seen;
            after_a_peer |= !by_saver && !is_oldest;
            if saver.is_exact {
                break;
            }
        }
        let own_draft = (self.own_drafts.get(saver.session))
            .filter(|_| !saver.is_exact && saver.until == NEVER)
            .map(|(version, at)| OwnDraft {
                version: Arc::clone(version),
                opened_since: saver.reads.iter().any(|read| read.at > *at),
            });
        let is_up_to_date = (history.first()).is_some_and(|it| it.seen || it.by_saver);
        if !after_a_peer && own_draft.is_none() && is_up_to_date {
            // A lone writer has nothing to merge with.
            history.truncate(1);
            history.iter_mut().for_each(|current| current.seen = true);
        }
        history.reverse();
        SaverView {
            history,
            own_draft,
            current: Arc::clone(self.version()),
            names: self.names.clone(),
            exact: saver.is_exact,
            restores: saver.restores,
            reads: saver.reads,
        }
    }

    /// Roughly the bytes that it keeps alive.
    pub fn weight(&self) -> usize {
        let landed = (self.earlier.iter().chain([&self.current])).map(|it| &it.version);
        let drafts = self.own_drafts.values().map(|(version, _)| version);
        let at_head = self.at_head.iter().map(|(_, version)| version);
        let all = landed.chain(drafts).chain(at_head);
        size_of::<Self>() + all.map(|version| version.weight()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn revision(version: Arc<Version>) -> Revision {
        Revision {
            version,
            numbers: EntryId::default()..NEVER,
            by: None,
            as_written: true,
            replaced_at: None,
            is_recalled: false,
        }
    }

    #[test]
    fn an_earlier_text_is_read_as_a_new_one_would_be() {
        let texts = [
            "def a(x):\n    return x\n\n\ndef b(x):\n    return x + 1\n",
            "def a(x:\n    return x\n\n\ndef b(x):\n    return x + 1\n",
            "def c(x):\n    return x\n\n\ndef b(y):\n    return y + 1\n",
            "def d():\n    pass\n",
        ]
        .map(|text| Text::from(text.as_bytes()));
        let first = Version::first(Path::new("a.py"), texts[0].clone(), &mut |it, _| it.into());
        let mut file = ParsedFile::new(Names::default(), revision(Arc::new(first)));
        let outline = |version: Arc<Version>| -> Vec<_> {
            let nodes = version.nodes().iter().cloned();
            nodes
                .map(|it| (it.id, it.address, it.range, it.fingerprint))
                .collect()
        };
        for text in &texts[1..] {
            file.push(revision(file.next(text.clone(), false)), Timestamp::MIN);
            let forgetful = ParsedFile::new(file.names.clone(), file.current.clone());
            for text in &texts {
                let [known, new] = [&file, &forgetful].map(|it| outline(it.read_as(text.clone())));
                assert!(!known.is_empty());
                assert_eq!(known, new);
            }
        }
    }
}
