//! Each session's durable queue of events.

use serde::{Deserialize, Serialize};

use super::ledger::{DAY, Step};
use super::rows::{Row, number_key};
use crate::api::{Event, Kind, Party};
use crate::policy::Mode;

/// Past this many, a session's least important notices are dropped.
const MOST_KEPT: usize = 200;
/// One delivery must fit a model's context; the rest wait for the next.
const MOST_DELIVERED: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    number: u64,
    session: String,
    event: Event,
    /// A delivered notice with a topic stays for the window, to keep repeats out.
    topic: Option<String>,
    delivered: bool,
}

impl Row for Notice {
    const KIND: &str = "notice";

    fn key(&self) -> String {
        number_key(self.number)
    }

    fn group(&self) -> String {
        self.session.clone()
    }
}

/// A notice on its way to a session.
#[derive(Clone)]
pub(super) struct Note {
    kind: Kind,
    detail: String,
    action: String,
    node: Option<String>,
    topic: Option<String>,
    pub peer: Option<String>,
    /// A peer that is no session.
    pub stranger: Option<Party>,
    pub text: Option<String>,
}

impl Note {
    pub fn new(kind: Kind, detail: String, action: impl Into<String>) -> Self {
        Self {
            kind,
            detail,
            action: action.into(),
            node: None,
            topic: None,
            peer: None,
            stranger: None,
            text: None,
        }
    }

    pub fn from(self, peer: &str) -> Self {
        Self {
            peer: Some(peer.to_owned()),
            ..self
        }
    }

    pub fn about(self, node: &str) -> Self {
        Self {
            node: Some(node.to_owned()),
            ..self
        }
    }

    /// At most one notice of this kind and topic goes to a session in a window.
    pub fn once(self, topic: String) -> Self {
        Self {
            topic: Some(topic),
            ..self
        }
    }
}

impl Step<'_> {
    /// Returns false for a repeat.
    pub(super) fn notify(&mut self, session: &str, note: Note) -> bool {
        let repeats = |old: &Notice| {
            let same_topic = note.topic.is_some()
                && old.topic == note.topic
                && self.in_window(old.event.first_seen);
            let still_unread =
                !old.delivered && old.event.detail == note.detail && note.text.is_none();
            old.event.kind == note.kind && (same_topic || still_unread)
        };
        if self.ledger.notices.group(session).any(repeats) {
            return false;
        }
        let party = self.party(session);
        if note.kind != Kind::Message
            && self.policy.mode_of(&party.agent_kind) == Some(Mode::Silent)
        {
            return true;
        }
        let event = Event {
            kind: note.kind,
            node_id: note.node,
            peer_agent: note.peer.map(|peer| self.party(&peer)).or(note.stranger),
            your_intent: party.intent,
            first_seen: self.now,
            detail: note.detail,
            text: note.text,
            recommended_action: note.action,
        };
        let number = self.ledger.next_number("notice");
        self.ledger.notices.put(Notice {
            number,
            session: session.to_owned(),
            event,
            topic: note.topic,
            delivered: false,
        });
        self.trim_inbox(session);
        true
    }

    fn trim_inbox(&mut self, session: &str) {
        if self.ledger.notices.group(session).nth(MOST_KEPT).is_none() {
            return;
        }
        let worth = |notice: &&Notice| {
            let routine = matches!(
                notice.event.kind,
                Kind::Merged | Kind::Impact | Kind::BranchContention
            );
            (!notice.delivered, !routine, notice.number)
        };
        if let Some(least) = self
            .ledger
            .notices
            .group(session)
            .min_by_key(worth)
            .map(Row::key)
        {
            self.ledger.notices.remove(&least);
        }
    }

    pub fn unread(&self, session: &str) -> Vec<Event> {
        self.ledger
            .notices
            .group(session)
            .filter(|notice| !notice.delivered)
            .map(|notice| notice.event.clone())
            .collect()
    }

    pub fn deliver(&mut self, session: &str) -> Vec<Event> {
        let unread = self
            .ledger
            .notices
            .group(session)
            .filter(|notice| !notice.delivered);
        let due: Vec<Notice> = unread.take(MOST_DELIVERED).cloned().collect();
        for notice in &due {
            if notice.topic.is_some() {
                self.ledger
                    .notices
                    .update(&notice.key(), |notice| notice.delivered = true);
            } else {
                self.ledger.notices.remove(&notice.key());
            }
        }
        due.into_iter().map(|notice| notice.event).collect()
    }

    /// Unread notices wait a week, for a chat that is resumed.
    pub(super) fn sweep_notices(&mut self) {
        let old = self.ledger.notices.select(|notice| {
            let life = if notice.delivered {
                self.policy.window
            } else {
                7 * DAY
            };
            !self.is_within(life, notice.event.first_seen)
        });
        for notice in old {
            self.ledger.notices.remove(&notice.key());
        }
    }
}
