//! All the state that a fleet shares, and one step of change to it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::collisions::{Collision, Tally};
use super::edits::{Edit, Source, Touch};
use super::holding::Lease;
use super::interest::{Interest, Watch};
use super::names::Names;
use super::negotiation::Talk;
use super::notices::Notice;
use super::presence::{Checkout, Session};
use super::rows::{Row, Rows, Table};
use super::waiting::Waiter;
use super::zones::Zone;
use crate::api::{Kind, LogEntry};
use crate::policy::Policy;
use crate::store::{Record, Update};

#[derive(Default)]
pub struct Ledger {
    pub checkouts: Rows<Checkout>,
    pub sessions: Rows<Session>,
    pub leases: Rows<Lease>,
    pub zones: Rows<Zone>,
    pub edits: Rows<Edit>,
    pub touches: Rows<Touch>,
    pub sources: Rows<Source>,
    pub names: Rows<Names>,
    pub talks: Rows<Talk>,
    pub(super) interests: Rows<Interest>,
    pub(super) watches: Rows<Watch>,
    pub(super) notices: Rows<Notice>,
    pub(super) collisions: Rows<Collision>,
    pub(super) tallies: Rows<Tally>,
    pub(super) waiters: Rows<Waiter>,
    counters: Rows<Counter>,
    /// The log lines of the step under way.
    pub log: Vec<LogEntry>,
}

impl Ledger {
    fn tables(&mut self) -> [&mut dyn Table; 16] {
        [
            &mut self.checkouts,
            &mut self.sessions,
            &mut self.leases,
            &mut self.zones,
            &mut self.edits,
            &mut self.touches,
            &mut self.sources,
            &mut self.names,
            &mut self.talks,
            &mut self.interests,
            &mut self.watches,
            &mut self.notices,
            &mut self.collisions,
            &mut self.tallies,
            &mut self.waiters,
            &mut self.counters,
        ]
    }

    /// Takes in what other daemons stored. Kinds that only a newer release knows are passed over.
    pub fn load(&mut self, update: &Update) -> serde_json::Result<()> {
        if update.complete {
            *self = Self::default();
        }
        let mut tables = self.tables();
        for record in &update.records {
            if let Some(table) = tables.iter_mut().find(|table| table.kind() == record.kind) {
                table.load(record)?;
            }
        }
        Ok(())
    }

    pub fn is_changed(&mut self) -> bool {
        !self.log.is_empty() || self.tables().iter().any(|table| table.is_changed())
    }

    pub fn changed(&mut self) -> serde_json::Result<Vec<Record>> {
        let mut records = Vec::new();
        for table in self.tables() {
            table.changed(&mut records)?;
        }
        Ok(records)
    }

    pub fn keep(&mut self) {
        self.log.clear();
        self.tables().into_iter().for_each(Table::keep);
    }

    pub fn take_back(&mut self) {
        self.log.clear();
        self.tables().into_iter().for_each(Table::take_back);
    }

    pub(super) fn next_number(&mut self, name: &str) -> u64 {
        let last = self.counters.get(name).map_or(0, |counter| counter.last) + 1;
        self.counters.put(Counter {
            name: name.to_owned(),
            last,
        });
        last
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Counter {
    name: String,
    last: u64,
}

impl Row for Counter {
    const KIND: &str = "counter";

    fn key(&self) -> String {
        self.name.clone()
    }
}

/// The ledger at one moment, as one checkout sees it. Every rule is a method of this.
pub struct Step<'a> {
    pub ledger: &'a mut Ledger,
    pub now: Timestamp,
    pub policy: &'a Policy,
    /// The id of this checkout.
    pub here: &'a str,
    /// Whether a session has a file open for writing here.
    pub is_writing: &'a dyn Fn(&str) -> bool,
}

impl Step<'_> {
    pub(super) fn is_within(&self, span: Duration, since: Timestamp) -> bool {
        self.now < later(since, span)
    }

    pub(super) fn in_window(&self, since: Timestamp) -> bool {
        self.is_within(self.policy.window, since)
    }

    /// A log line about something that `session` did.
    pub(super) fn entry(&self, kind: Kind, session: &str, detail: String) -> LogEntry {
        LogEntry {
            at: self.now,
            kind,
            agent: Some(self.party(session)),
            detail,
            ..LogEntry::default()
        }
    }

    pub fn log(&mut self, entry: LogEntry) {
        self.ledger.log.push(entry);
    }
}

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn later(moment: Timestamp, span: Duration) -> Timestamp {
    moment.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// The first few of a list, for a line of bounded length.
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    const SHOWN: usize = 4;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(T::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
