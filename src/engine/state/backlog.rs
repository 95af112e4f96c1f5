//! What has happened to files that only one session has a stake in. Their nodes, leases and log
//! lines are worked out when a peer arrives, when someone asks, or when there is time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::head::{Position, Written};
use super::landed::Landed;
use crate::ids::{EntryId, SessionId};
use crate::leases::Committers;
use crate::store::Entry;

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
    /// Paths by when they got their first fact. Some have been taken since.
    order: VecDeque<(PathBuf, Timestamp)>,
    /// Each file's last entry that an earlier engine booked after its last checkpoint.
    booked: BTreeMap<PathBuf, EntryId>,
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

    pub fn has(&self, path: &Path) -> bool {
        self.facts.contains_key(path)
    }

    pub fn note_booked(&mut self, entry: &Entry) {
        let last = self.booked.entry(entry.path.0.clone()).or_default();
        *last = entry.id.max(*last);
    }

    pub fn was_booked(&self, entry: &Entry) -> bool {
        (self.booked.get(&*entry.path)).is_some_and(|last| entry.id <= *last)
    }

    pub fn push(&mut self, path: &Path, fact: Fact, now: Timestamp) {
        if !self.has(path) {
            self.order.push_back((path.to_owned(), now));
        }
        let facts = self.facts.entry(path.to_owned()).or_default();
        facts.push_back(fact);
    }

    pub fn pop(&mut self, path: &Path) -> Option<Fact> {
        let facts = self.facts.get_mut(path)?;
        let first = facts.pop_front();
        if facts.is_empty() {
            self.facts.remove(path);
        }
        first
    }

    pub fn forget(&mut self, path: &Path) {
        self.facts.remove(path);
    }

    /// The file that has waited longest, and since when.
    pub fn oldest(&mut self) -> Option<(PathBuf, Timestamp)> {
        let facts = &self.facts;
        while (self.order)
            .pop_front_if(|(path, _)| !facts.contains_key(path))
            .is_some()
        {}
        self.order.front().cloned()
    }

    pub fn first_landing(&self, path: &Path) -> Option<&Landed> {
        landings(self.facts.get(path)?).next()
    }

    pub fn landings(&self) -> impl Iterator<Item = &Landed> {
        self.facts.values().flat_map(landings)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.facts.keys()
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
