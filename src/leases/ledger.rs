//! All the state that a fleet shares, and its way to and from the store.

use leasefs_api::LogEntry;
use leasefs_store::{Record, Update};

use super::rows::Table;
use super::state::checkouts::Checkouts;
use super::state::collisions::Collisions;
use super::state::conflicts::Conflicts;
use super::state::counters::Counters;
use super::state::edits::Edits;
use super::state::holds::Holds;
use super::state::inbox::Inbox;
use super::state::interests::Interests;
use super::state::makers::Makers;
use super::state::names::NameTable;
use super::state::negotiations::Negotiations;
use super::state::past_sessions::PastSessions;
use super::state::presence::Presence;
use super::state::queue::Queue;
use super::state::sources::Sources;
use super::state::tallies::Tallies;
use super::state::watches::Watches;
use super::state::zones::Zones;

#[derive(Default)]
pub struct Ledger {
    pub checkouts: Checkouts,
    pub presence: Presence,
    pub past_sessions: PastSessions,
    pub holds: Holds,
    pub zones: Zones,
    pub edits: Edits,
    pub sources: Sources,
    pub names: NameTable,
    pub negotiations: Negotiations,
    pub interests: Interests,
    pub watches: Watches,
    pub inbox: Inbox,
    pub collisions: Collisions,
    pub conflicts: Conflicts,
    pub tallies: Tallies,
    pub queue: Queue,
    pub makers: Makers,
    pub counters: Counters,
    /// The log lines of the transaction under way.
    pub log: Vec<LogEntry>,
}

impl Ledger {
    fn tables(&mut self) -> [&mut dyn Table; 18] {
        [
            self.checkouts.table(),
            self.presence.table(),
            self.past_sessions.table(),
            self.holds.table(),
            self.zones.table(),
            self.edits.table(),
            self.sources.table(),
            self.names.table(),
            self.negotiations.table(),
            self.interests.table(),
            self.watches.table(),
            self.inbox.table(),
            self.collisions.table(),
            self.conflicts.table(),
            self.tallies.table(),
            self.queue.table(),
            self.makers.table(),
            self.counters.table(),
        ]
    }

    /// Takes in what other daemons stored. Kinds that only a newer release knows are passed over.
    pub fn load(&mut self, update: &Update) -> serde_json::Result<()> {
        if update.complete {
            *self = Self::default();
        }
        let mut tables = self.tables();
        for record in update.records.iter().filter(|it| **it != fence()) {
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
}

/// A daemon of format 2 cannot read this record, so it changes nothing in the fleet and asks for an
/// upgrade.
pub fn fence() -> Record {
    Record {
        kind: "counter".to_owned(),
        key: "format".to_owned(),
        value: Some("\"format 3\"".to_owned()),
    }
}
