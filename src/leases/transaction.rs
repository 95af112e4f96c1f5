//! One change to the ledger, made at one moment by one checkout.

use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::wording::log;
use leasefs_api::{Kind, LogEntry, Party};
use leasefs_host::policy::Policy;

use super::ledger::Ledger;
use crate::timers::later;

/// What every rule is given. Whoever makes one then stores the ledger's changes, or takes them back.
pub struct Transaction<'a> {
    pub ledger: &'a mut Ledger,
    pub now: Timestamp,
    pub policy: &'a Policy,
    pub here: &'a CheckoutId,
    /// Whether a session has a file open for writing here.
    pub is_writing: &'a dyn Fn(&SessionId) -> bool,
    /// Whether this process serves the checkout, and so can ask it for its latest saves.
    pub is_local: &'a dyn Fn(&CheckoutId) -> bool,
}

impl Transaction<'_> {
    pub(super) fn is_within(&self, span: Duration, since: Timestamp) -> bool {
        self.now < later(since, span)
    }

    pub(super) fn in_window(&self, since: Timestamp) -> bool {
        self.is_within(self.policy.window, since)
    }

    /// A session as others see it, whether or not it is still there.
    pub fn party(&self, session: &SessionId) -> Party {
        self.ledger.presence.get(session).map_or_else(
            || Party {
                session: session.to_string(),
                agent_kind: log::ENDED_KIND.to_owned(),
                intent: None,
            },
            |known| known.party.clone(),
        )
    }

    /// A log line about something that `session` did.
    pub fn entry(&self, kind: Kind, session: &SessionId, detail: String) -> LogEntry {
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
