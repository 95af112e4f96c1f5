//! What has happened to files that only one session has touched. Their nodes, leases and log
//! lines are worked out when a peer arrives, when someone asks, or when there is time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::{EntryId, SessionId};
use leasefs_host::sessions::Identity;
use leasefs_leases::Committers;
use leasefs_store::Entry;
use rangemap::RangeInclusiveSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::git_state::{Position, Written};
use crate::history::Landed;

/// So few files are recorded for any request, and between requests when there is time.
pub const SMALL_BACKLOG: usize = 200;
/// A session with more files than this waiting has made a bulk change.
const BULK: usize = 500;
/// A file's facts are recorded all at once, and every save waits meanwhile.
const MOST_FACTS: usize = 32;

pub enum Fact {
    Landed(Box<Landed>),
    /// The file is due to be compared with HEAD as it was at this point.
    Compared(Comparison),
}

#[derive(Clone)]
pub struct Comparison {
    pub position: Arc<Position>,
    pub by: Arc<Committers>,
    pub written: Vec<Written>,
}

#[derive(Default)]
pub struct Backlog {
    facts: BTreeMap<PathBuf, VecDeque<Fact>>,
    /// The journal entries among the facts. Every checkpoint stores these, however many files wait.
    entries: RangeInclusiveSet<u64>,
    /// Paths by when they got their first fact. Some have been taken since.
    order: VecDeque<PathBuf>,
    /// Each file's last entry that an earlier engine recorded after its last checkpoint.
    recorded: BTreeMap<PathBuf, EntryId>,
    /// One program makes most of a long backlog, whose facts can share it.
    last_saver: Option<Arc<Identity>>,
    /// The files whose last fact is an append to a long text, and that nobody has read since.
    unread: FxHashSet<PathBuf>,
    /// Someone is watching for the rest, however much it is.
    pub is_wanted: bool,
}

fn landings(facts: &VecDeque<Fact>) -> impl Iterator<Item = &Landed> {
    facts.iter().filter_map(|fact| match fact {
        Fact::Landed(landed) => Some(&**landed),
        Fact::Compared(_) => None,
    })
}

impl Backlog {
    pub fn files(&self) -> usize {
        self.facts.len()
    }

    /// Whether it has held a bulk change since it was last empty.
    pub fn is_bulk(&self) -> bool {
        self.order.len() > BULK
    }

    pub fn has(&self, path: &Path) -> bool {
        self.facts.contains_key(path)
    }

    /// Whether more of the file's changes may be put off.
    pub fn has_room_for(&self, path: &Path) -> bool {
        (self.facts.get(path)).is_none_or(|facts| facts.len() < MOST_FACTS)
    }

    pub fn note_already_recorded(&mut self, entry: &Entry) {
        let last = self.recorded.entry(entry.path.0.clone()).or_default();
        *last = entry.id.max(*last);
    }

    pub fn is_already_recorded(&self, entry: &Entry) -> bool {
        (self.recorded.get(&*entry.path)).is_some_and(|last| entry.id <= *last)
    }

    pub fn push(&mut self, path: &Path, mut fact: Fact) {
        let is_unread = self.unread.remove(path);
        if let Fact::Landed(landed) = &mut fact {
            if landed.appends_to_long_text() {
                self.unread.insert(path.to_owned());
                if is_unread {
                    self.join_to_last(path, landed);
                }
            }
            if landed.details.who != self.last_saver {
                self.last_saver.clone_from(&landed.details.who);
            }
            landed.details.who.clone_from(&self.last_saver);
            self.entries.insert(landed.entry.id.run());
        }
        self.is_wanted &= !self.facts.is_empty();
        let facts = self.facts.entry(path.to_owned()).or_insert_with(|| {
            self.order.push_back(path.to_owned());
            VecDeque::new()
        });
        // Most files never have a second fact, and there may be a great many files.
        facts.reserve_exact(usize::from(facts.is_empty()));
        facts.push_back(fact);
    }

    /// To record a change takes time by the file's size, so a run of appends is recorded as one.
    fn join_to_last(&mut self, path: &Path, next: &mut Landed) {
        let follows = |fact: &mut Fact| {
            matches!(fact, Fact::Landed(last) if last.entry.session == next.entry.session
                && last.entry.after == next.entry.before)
        };
        let facts = self.facts.get_mut(path);
        if let Some(Fact::Landed(last)) = facts.and_then(|it| it.pop_back_if(follows)) {
            next.entry.before = last.entry.before;
            self.entries.remove(last.entry.id.run());
        }
    }

    /// The reader may save from this version, so it has to be recorded by itself.
    pub fn note_read(&mut self, path: &Path) {
        self.unread.remove(path);
    }

    pub fn pop(&mut self, path: &Path) -> Option<Fact> {
        let facts = self.facts.get_mut(path)?;
        let first = facts.pop_front();
        if facts.is_empty() {
            self.facts.remove(path);
            self.unread.remove(path);
        }
        if let Some(Fact::Landed(landed)) = &first {
            self.entries.remove(landed.entry.id.run());
        }
        if self.facts.is_empty() {
            self.order = VecDeque::new();
        }
        first
    }

    pub fn forget(&mut self, path: &Path) {
        while self.pop(path).is_some() {}
    }

    pub fn entries(&self) -> &RangeInclusiveSet<u64> {
        &self.entries
    }

    /// The file that has waited longest.
    pub fn oldest(&mut self) -> Option<PathBuf> {
        let facts = &self.facts;
        while (self.order)
            .pop_front_if(|path| !facts.contains_key(path))
            .is_some()
        {}
        self.order.front().cloned()
    }

    pub fn first_landing(&self, path: &Path) -> Option<&Landed> {
        landings(self.facts.get(path)?).next()
    }

    pub fn last_landings(&self) -> impl Iterator<Item = &Landed> {
        self.facts
            .values()
            .filter_map(|facts| landings(facts).last())
    }

    pub fn landings(&self) -> impl Iterator<Item = &Landed> {
        self.facts.values().flat_map(landings)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.facts.keys()
    }

    /// At most `limit` files, that are no part of a bulk change.
    pub fn outside_bulk(&self, limit: usize) -> Vec<PathBuf> {
        let mut counts = FxHashMap::<&SessionId, usize>::default();
        for first in self.facts.values().filter_map(|it| landings(it).next()) {
            *counts.entry(&first.entry.session).or_default() += 1;
        }
        let is_few = |it: &Landed| counts.get(&it.entry.session).is_none_or(|n| *n <= BULK);
        let few =
            (self.facts.iter()).filter(|(_, facts)| landings(facts).next().is_none_or(is_few));
        few.take(limit).map(|(path, _)| path.clone()).collect()
    }

    /// The files at or beneath `top` with a save by a session that `wanted` picks.
    pub fn saved_by(&self, top: &Path, wanted: impl Fn(&SessionId) -> bool) -> Vec<PathBuf> {
        (self.facts)
            .range::<Path, _>((Bound::Included(top), Bound::Unbounded))
            .take_while(|(path, _)| path.starts_with(top))
            .filter(|(_, facts)| landings(facts).any(|landed| wanted(&landed.entry.session)))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::Timestamp;
    use leasefs_store::EntryState;

    #[test]
    fn the_entries_are_those_of_the_saves_that_still_wait() {
        let (mut backlog, at) = (Backlog::default(), Timestamp::UNIX_EPOCH);
        let [a, b, c] = ["a", "b", "c"].map(Path::new);
        for (id, path) in (1..).zip([a, b, a, b, c]) {
            let entry = Entry {
                id: EntryId(id),
                at,
                path: path.into(),
                session: "ann".into(),
                state: EntryState::Saved,
                before: None,
                after: None,
                details: String::new(),
            };
            backlog.push(path, Fact::Landed(Box::new(entry.into())));
        }
        let runs = |backlog: &Backlog| Vec::from_iter(backlog.entries().clone());
        assert_eq!(runs(&backlog), [1..=5]);
        backlog.pop(a);
        assert_eq!(runs(&backlog), [2..=5]);
        backlog.forget(b);
        assert_eq!(runs(&backlog), [3..=3, 5..=5]);
    }
}
