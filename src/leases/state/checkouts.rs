//! The fleet's checkouts, and when each was last heard from.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, CommitId, EntryId, SessionId};
use leasefs_host::workspace::Record;
use serde::{Deserialize, Serialize};

use crate::rows::{Row, machine};
use crate::timers::{Timer, later};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub id: CheckoutId,
    pub branch: Option<String>,
    pub mounted: bool,
    pub seen: Timestamp,
    /// Sessions with a file open for writing.
    pub writing: Vec<SessionId>,
    /// The entries of its journal that the ledger has taken in since its last checkpoint.
    #[serde(rename = "booked", default, skip_serializing_if = "Vec::is_empty")]
    recorded: Vec<RangeInclusive<u64>>,
    #[serde(default)]
    pub git: Description,
}

/// What other checkouts need to know to compare their changes with this one's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The same for all worktrees of one repository.
    pub repository: Option<String>,
    pub head: Option<CommitId>,
    pub workspace: Option<Record>,
}

impl Description {
    pub fn is_same_repository(&self, other: &Self) -> bool {
        self.repository.is_some() && self.repository == other.repository
    }

    /// Whether the two go by their whole changes, however old, and not by the window.
    pub fn is_compared_with(&self, other: &Self) -> bool {
        self.is_same_repository(other) && (self.workspace.is_some() || other.workspace.is_some())
    }

    pub fn is_rival_of(&self, other: &Self) -> bool {
        let both = self.workspace.as_ref().zip(other.workspace.as_ref());
        both.is_some_and(|(one, other)| one.is_rival_of(other)) && self.is_same_repository(other)
    }
}

impl Checkout {
    /// True also when it has gone quiet, since the session may be working on, cut off.
    pub fn may_be_writing(&self, session: &SessionId, now: Timestamp) -> bool {
        self.mounted
            && (self.writing.contains(session) || !Timer::Silence.is_running(self.seen, now))
    }
}

impl Row for Checkout {
    const KIND: &str = "checkout";
    type Index = ();

    fn key(&self) -> String {
        self.id.to_string()
    }
}

machine!(Checkouts, Checkout);

impl Checkouts {
    pub fn has_others(&self, here: &CheckoutId) -> bool {
        self.rows.iter().any(|checkout| checkout.id != *here)
    }

    pub(crate) fn set(
        &mut self,
        id: &CheckoutId,
        branch: Option<String>,
        mounted: bool,
        now: Timestamp,
    ) {
        let old = self.rows.get(id);
        let (recorded, git) = old
            .map(|it| (it.recorded.clone(), it.git.clone()))
            .unwrap_or_default();
        self.rows.put(Checkout {
            id: id.clone(),
            branch,
            mounted,
            seen: now,
            writing: Vec::new(),
            recorded,
            git,
        });
    }

    pub(crate) fn describe(&mut self, here: &CheckoutId, git: &Description) {
        self.rows.update(here, |mine| mine.git = git.clone());
    }

    pub fn recorded(&self, here: &CheckoutId) -> &[RangeInclusive<u64>] {
        self.rows.get(here).map_or(&[], |mine| &mine.recorded)
    }

    pub(crate) fn add_recorded(&mut self, here: &CheckoutId, EntryId(id): EntryId) {
        self.rows.update(here, |mine| {
            let run = mine.recorded.pop_if(|run| run.end() + 1 == id);
            mine.recorded.push(run.map_or(id, |run| *run.start())..=id);
        });
    }

    pub(crate) fn forget_recorded(&mut self, here: &CheckoutId) {
        self.rows.update(here, |mine| mine.recorded.clear());
    }

    pub(crate) fn beat(
        &mut self,
        here: &CheckoutId,
        branch: Option<String>,
        writing: Vec<SessionId>,
        now: Timestamp,
    ) {
        // After a long sleep, another checkout may have given this one up.
        let Some(mine) = self.rows.get(here) else {
            return self.set(here, branch, true, now);
        };
        let due = !Timer::Heartbeat.is_running(mine.seen, now) || writing != mine.writing;
        if due && self.has_others(here) {
            self.rows
                .update(here, |mine| (mine.seen, mine.writing) = (now, writing));
        }
    }

    pub(crate) fn sweep(&mut self, here: &CheckoutId, now: Timestamp, window: Duration) {
        let gone = self.rows.select(|checkout| {
            let may_wake = checkout.mounted && Timer::QuietCheckout.is_running(checkout.seen, now);
            checkout.id != *here && !may_wake && later(checkout.seen, window) <= now
        });
        self.rows.remove_all(gone);
    }
}
