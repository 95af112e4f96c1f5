//! Each session's durable queue of notices.

use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::SessionId;
use leasefs_api::{Event, Kind, MessageView};
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use crate::rows::{Row, machine, number_key};
use crate::timers::{Timer, earlier, later};

/// Past this many, a session's least important notices are dropped.
const MOST_KEPT: usize = 200;
/// One delivery must fit a model's context; the rest wait for the next.
const MOST_DELIVERED: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredNotice {
    number: u64,
    session: SessionId,
    event: Event,
    /// A delivered notice with a topic stays for the window, to keep repeats out. A delivered
    /// message stays as long as an unread one, to show that it was read.
    topic: Option<String>,
    delivered: bool,
    /// It counts as delivered only because its addressee has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    abandoned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    for_a_person: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Session(SessionId),
    Lasting(Timestamp),
    Spent(Timestamp),
    Message,
}

impl Row for StoredNotice {
    const KIND: &str = "notice";
    type Index = Index;

    fn key(&self) -> String {
        number_key(self.number)
    }

    fn indexes(&self) -> Vec<Index> {
        let is_message = self.event.kind == Kind::Message;
        let stage = if self.delivered && !is_message {
            Index::Spent
        } else {
            Index::Lasting
        };
        let mut indexes = vec![
            Index::Session(self.session.clone()),
            stage(self.event.first_seen),
        ];
        indexes.extend(is_message.then_some(Index::Message));
        indexes
    }
}

machine!(Inbox, StoredNotice);

impl Inbox {
    pub fn of_session<'a>(
        &'a self,
        session: &SessionId,
    ) -> impl Iterator<Item = &'a StoredNotice> + use<'a> {
        self.rows.under(&Index::Session(session.clone()))
    }

    pub fn waiting<'a>(&'a self, session: &SessionId) -> impl Iterator<Item = &'a Event> + use<'a> {
        let unread = self.of_session(session).filter(|notice| !notice.delivered);
        unread.map(|notice| &notice.event)
    }

    pub fn unread(&self, session: &SessionId) -> Vec<Event> {
        self.waiting(session).cloned().collect()
    }

    /// Drops unread news of a wait for the node. A collision or a request stays, with other `advice`.
    pub(crate) fn settle(
        &mut self,
        session: &SessionId,
        peer: &SessionId,
        node: &str,
        advice: &str,
    ) {
        let is_overtaken = |StoredNotice {
                                event, delivered, ..
                            }: &&StoredNotice| {
            !delivered
                && event.node_id.as_deref() == Some(node)
                && (event.peer_agent.iter()).any(|it| *it.session == **peer)
                && matches!(
                    event.recommended_tool.as_deref(),
                    Some("wait" | "release" | "handoff")
                )
        };
        let overtaken: Vec<_> = self
            .of_session(session)
            .filter(is_overtaken)
            .cloned()
            .collect();
        for mut notice in overtaken {
            if notice.event.kind == Kind::Negotiation {
                self.rows.remove(&notice.key());
            } else {
                notice.event.recommended_action = advice.to_owned();
                notice.event.recommended_tool = Some("status".to_owned());
                self.rows.put(notice);
            }
        }
    }

    /// Drops the peer's unread requests for the node, or for zones. Tells whether there was one.
    pub(crate) fn retract_requests(
        &mut self,
        session: &SessionId,
        peer: &SessionId,
        node: Option<&str>,
    ) -> bool {
        let is_request = |StoredNotice {
                              event, delivered, ..
                          }: &&StoredNotice| {
            !delivered
                && event.kind == Kind::ReachOut
                && event.node_id.as_deref() == node
                && (event.peer_agent.iter()).any(|it| *it.session == **peer)
        };
        let requests = self
            .of_session(session)
            .filter(is_request)
            .cloned()
            .collect();
        !self.rows.remove_all(requests).is_empty()
    }

    /// Keeps the session's unread messages from a later agent of the same name.
    pub(crate) fn abandon_messages(&mut self, session: &SessionId) {
        let unread = |it: &&StoredNotice| !it.delivered && it.event.kind == Kind::Message;
        let keys: Vec<_> = self
            .of_session(session)
            .filter(unread)
            .map(Row::key)
            .collect();
        for key in keys {
            (self.rows).update(&key, |it| (it.delivered, it.abandoned) = (true, true));
        }
    }

    /// Drops the session's unread notices of the topic.
    pub(crate) fn retract(&mut self, session: &SessionId, topic: &str) {
        let is_stale = |it: &&StoredNotice| !it.delivered && it.topic.as_deref() == Some(topic);
        let stale = self.of_session(session).filter(is_stale).cloned().collect();
        self.rows.remove_all(stale);
    }

    pub(crate) fn mark_read(&mut self, message: u64) {
        self.rows.update(&number_key(message), |it| {
            it.delivered |= it.event.kind == Kind::Message
        });
    }

    /// Oldest first.
    pub fn messages(&self) -> impl Iterator<Item = MessageView> {
        self.rows.under(&Index::Message).filter_map(|notice| {
            Some(MessageView {
                id: notice.number,
                at: notice.event.first_seen,
                from: notice.event.peer_agent.as_ref()?.session.clone(),
                to: notice.session.to_string(),
                text: notice.event.text.clone()?,
                is_read: notice.delivered && !notice.abandoned,
                is_abandoned: notice.abandoned,
                is_for_a_person: notice.for_a_person,
            })
        })
    }

    /// Whether the session has yet to read the same words, or has heard of the topic in the window.
    pub fn is_repeat(
        &self,
        session: &SessionId,
        event: &Event,
        topic: Option<&str>,
        window: Duration,
    ) -> bool {
        self.of_session(session).any(|old| {
            let same_topic = topic.is_some()
                && old.topic.as_deref() == topic
                && event.first_seen < later(old.event.first_seen, window);
            let still_unread =
                !old.delivered && old.event.detail == event.detail && event.text.is_none();
            old.event.kind == event.kind && (same_topic || still_unread)
        })
    }

    pub(crate) fn push(
        &mut self,
        session: &SessionId,
        event: Event,
        topic: Option<String>,
        for_a_person: bool,
        counters: &mut Counters,
    ) {
        self.rows.put(StoredNotice {
            number: counters.next(StoredNotice::KIND),
            session: session.clone(),
            event,
            topic,
            delivered: false,
            abandoned: false,
            for_a_person,
        });
        if self.of_session(session).nth(MOST_KEPT).is_none() {
            return;
        }
        let worth = |notice: &&StoredNotice| {
            let routine = matches!(
                notice.event.kind,
                Kind::Merged | Kind::Impact | Kind::BranchContention
            );
            (!notice.delivered, !routine, notice.number)
        };
        if let Some(least) = self.of_session(session).min_by_key(worth).map(Row::key) {
            self.rows.remove(&least);
        }
    }

    pub(crate) fn deliver(&mut self, session: &SessionId) -> Vec<Event> {
        let unread = self.of_session(session).filter(|notice| !notice.delivered);
        let due: Vec<StoredNotice> = unread.take(MOST_DELIVERED).cloned().collect();
        for notice in &due {
            if notice.topic.is_some() || notice.event.kind == Kind::Message {
                self.rows
                    .update(&notice.key(), |notice| notice.delivered = true);
            } else {
                self.rows.remove(&notice.key());
            }
        }
        due.into_iter().map(|notice| notice.event).collect()
    }

    pub(crate) fn sweep(&mut self, now: Timestamp, window: Duration) {
        self.rows.remove_due(Index::Spent, earlier(now, window));
        self.rows
            .remove_due(Index::Lasting, Timer::UnreadNotice.cutoff(now));
    }
}
