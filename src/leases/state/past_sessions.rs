//! What is remembered of a session or a chat once it is over, so that the work and the cost that
//! it left can still be put to a name.

use jiff::Timestamp;
use leasefs_api::Party;
use serde::{Deserialize, Serialize};

use super::presence::Session;
use crate::rows::{Row, key, machine};
use crate::timers::Timer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastSession {
    pub party: Party,
    pub chat_id: Option<String>,
    pub ended: Timestamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Ended(Timestamp),
}

impl Row for PastSession {
    const KIND: &str = "past_session";
    type Index = Index;

    fn key(&self) -> String {
        key(&[
            &self.party.session,
            self.chat_id.as_deref().unwrap_or_default(),
        ])
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::Ended(self.ended)]
    }
}

machine!(PastSessions, PastSession);

impl PastSessions {
    pub fn latest(&self, session: &str) -> Option<&PastSession> {
        self.rows.starting_with(session).max_by_key(|it| it.ended)
    }

    pub(crate) fn remember(&mut self, session: &Session, now: Timestamp) {
        if session.chat_id.is_some() || session.last_save.is_some() {
            self.rows.put(PastSession {
                party: session.party.clone(),
                chat_id: session.chat_id.clone(),
                ended: now,
            });
        }
    }

    pub(crate) fn sweep(&mut self, now: Timestamp) {
        (self.rows).remove_due(Index::Ended, Timer::UncommittedEdit.cutoff(now));
    }
}
