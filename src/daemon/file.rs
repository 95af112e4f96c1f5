//! What the daemon remembers of one governed file.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::reads::Sighting;
use super::text::Text;
use super::unsettled::{Newborn, Vacancy};
use crate::leases::Names;
use crate::nodes::{NodeId, Version};
use crate::verdict::{Context, OwnDraft, Past};

const MOST_VERSIONS: usize = 128;
const MOST_BYTES: usize = 8 << 20;
/// A saver that never read the file is compared with this many recent versions, and the oldest.
const MOST_UNSEEN: usize = 32;
/// The versions that a file starts with when it comes back into memory, and keeps when that is short.
pub const FEWEST_VERSIONS: usize = 12;

/// One version that was on the disk.
#[derive(Clone)]
pub struct Landed {
    pub version: Arc<Version>,
    /// The version numbers that name it.
    pub numbers: Range<u64>,
    pub by: Option<String>,
    /// Nothing was merged in, so its saver has seen it.
    pub as_written: bool,
    pub replaced_at: Option<Timestamp>,
    /// A saver needed it back after it was dropped, and will again at its next save.
    pub is_recalled: bool,
}

pub struct File {
    pub path: PathBuf,
    pub names: Names,
    pub current: Landed,
    /// Oldest first.
    pub earlier: Vec<Landed>,
    /// What a session wrote, where something else landed.
    pub own_drafts: HashMap<String, (Arc<Version>, Instant)>,
    /// The file at a commit, if it is there, which a later comparison with that commit reuses.
    pub at_head: Option<(String, Option<Arc<Version>>)>,
    pub vacancy: Option<Vacancy>,
    pub newborn: Option<Newborn>,
}

/// A file as one saver knows it, detached from the file's lock.
pub struct View {
    pub history: Vec<Past>,
    pub own_draft: Option<OwnDraft>,
    pub current: Arc<Version>,
    pub names: Names,
    pub exact: bool,
    pub sightings: Vec<Sighting>,
}

impl View {
    pub fn context(&self) -> Context<'_> {
        Context {
            history: &self.history,
            own_draft: self.own_draft.as_ref(),
            exact: self.exact,
        }
    }

    /// A text that is written as it is puts nodes back, so they get the ids that they had.
    pub fn allocator(&self) -> impl FnMut(&str, u128) -> NodeId {
        |address, fingerprint| {
            self.names
                .allocate(&self.current, address, fingerprint, self.exact)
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

impl File {
    pub fn new(path: &Path, names: Names, current: Landed, earlier: Vec<Landed>) -> Self {
        Self {
            path: path.to_owned(),
            names,
            current,
            earlier,
            own_drafts: HashMap::new(),
            at_head: None,
            vacancy: None,
            newborn: None,
        }
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.current.version
    }

    /// Another text of this file, with the ids that its nodes have or had here.
    pub fn read_as(&self, text: Text) -> Arc<Version> {
        let current = self.version();
        if *current.text() == text {
            return Arc::clone(current);
        }
        let version = current.next(text, &mut |address, fingerprint| {
            self.names.allocate(current, address, fingerprint, true)
        });
        version.shed_tree();
        Arc::new(version)
    }

    pub fn knows(&self, number: u64) -> bool {
        self.earlier
            .iter()
            .chain([&self.current])
            .any(|landed| landed.numbers.contains(&number))
    }

    pub fn push(&mut self, version: Arc<Version>, number: u64, by: Option<&str>, as_written: bool) {
        let landed = Landed {
            version,
            numbers: number..u64::MAX,
            by: by.map(str::to_owned),
            as_written,
            replaced_at: None,
            is_recalled: false,
        };
        let mut old = std::mem::replace(&mut self.current, landed);
        old.numbers.end = number;
        old.replaced_at = Some(Timestamp::now());
        old.version.shed_tree();
        self.earlier.push(old);
        self.thin_out(MOST_VERSIONS);
    }

    /// Frees what only saves time. History has the versions that are dropped.
    pub fn lighten(&mut self) {
        self.version().shed_tree();
        self.thin_out(FEWEST_VERSIONS + 1);
    }

    /// The oldest version stays, as the one that a saver is likeliest to be sitting on.
    fn thin_out(&mut self, most: usize) {
        let size = |landed: &Landed| landed.version.text().len();
        let mut bytes: usize = self.earlier.iter().map(size).sum();
        while self.earlier.len() > 2 && (self.earlier.len() > most || bytes > MOST_BYTES) {
            let unwanted = (1..self.earlier.len() / 2).find(|&at| !self.earlier[at].is_recalled);
            bytes -= size(&self.earlier.remove(unwanted.unwrap_or(1)));
        }
    }

    /// Puts back a version that had been dropped from memory.
    pub fn recall(&mut self, landed: Landed) {
        let place = self
            .earlier
            .partition_point(|other| other.numbers.start < landed.numbers.start);
        self.earlier.insert(place, landed);
    }

    pub fn view(
        &self,
        session: &str,
        sightings: Vec<Sighting>,
        window: Duration,
        exact: bool,
    ) -> View {
        let now = Timestamp::now();
        let sighting_of = |landed: &Landed| {
            sightings
                .iter()
                .rev()
                .find(|seen| landed.numbers.contains(&seen.version))
        };
        let mut history: Vec<Past> = Vec::new();
        let mut unseen = 0;
        let mut has_base = false;
        let mut after_a_peer = false;
        for (index, landed) in self.earlier.iter().chain([&self.current]).rev().enumerate() {
            let by_saver = landed.by.as_deref() == Some(session);
            let sighting = sighting_of(landed);
            let seen = sighting.is_some() || (by_saver && landed.as_written);
            let was_current = landed
                .replaced_at
                .is_none_or(|at| now.duration_since(at).unsigned_abs() < window);
            let in_window = was_current || sighting.is_some_and(|seen| seen.at.elapsed() < window);
            let is_oldest = index == self.earlier.len();
            let matters = in_window && (seen || unseen < MOST_UNSEEN || is_oldest);
            if matters || (seen && !has_base) {
                history.push(Past {
                    version: Arc::clone(&landed.version),
                    seen,
                    by_saver,
                    in_window,
                });
            }
            unseen += usize::from(!seen);
            has_base |= seen;
            after_a_peer |= !by_saver && !is_oldest;
            if exact {
                break;
            }
        }
        let own_draft = self
            .own_drafts
            .get(session)
            .filter(|_| !exact)
            .map(|(version, at)| OwnDraft {
                version: Arc::clone(version),
                opened_since: sightings.last().is_some_and(|seen| seen.at > *at),
            });
        if !after_a_peer
            && own_draft.is_none()
            && history
                .first()
                .is_some_and(|current| current.seen || current.by_saver)
        {
            // A lone writer has nothing to merge with.
            history.truncate(1);
            history.iter_mut().for_each(|current| current.seen = true);
        }
        history.reverse();
        View {
            history,
            own_draft,
            current: Arc::clone(self.version()),
            names: self.names.clone(),
            exact,
            sightings,
        }
    }

    /// Roughly the bytes that it keeps alive.
    pub fn weight(&self) -> usize {
        let landed = (self.earlier.iter().chain([&self.current])).map(|landed| &landed.version);
        let drafts = self.own_drafts.values().map(|(version, _)| version);
        let at_head = self.at_head.iter().flat_map(|(_, version)| version);
        (landed.chain(drafts).chain(at_head))
            .map(|version| version.weight())
            .sum()
    }

    pub fn is_settled(&self) -> bool {
        self.vacancy.is_none() && self.newborn.is_none()
    }
}
