//! Putting a notice in a session's inbox.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices;
use leasefs_api::wording::notices::{Intervention, Wording};
use leasefs_api::{Event, Kind, LogEntry, Party};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::HUMAN_KIND;

use crate::ledger::Ledger;
use crate::node_ref::NodeRef;
use crate::transaction::Transaction;

/// A notice on its way to a session.
pub(super) struct Notice {
    wording: Wording,
    node: Option<String>,
    topic: Option<String>,
    pub peer: Option<SessionId>,
    /// A peer that is no session.
    pub stranger: Option<Party>,
    pub text: Option<String>,
}

impl Notice {
    pub fn new(wording: Wording) -> Self {
        Self {
            wording,
            node: None,
            topic: None,
            peer: None,
            stranger: None,
            text: None,
        }
    }

    pub fn from(self, peer: &SessionId) -> Self {
        Self {
            peer: Some(peer.clone()),
            ..self
        }
    }

    pub fn about(self, subject: &impl ToString) -> Self {
        Self {
            node: Some(subject.to_string()),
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

/// Returns false for a repeat.
pub(super) fn notify(tx: &mut Transaction, session: &SessionId, notice: Notice) -> bool {
    let tool = notice.wording.tool().to_owned();
    let Wording {
        kind,
        detail,
        action,
    } = notice.wording;
    let party = tx.party(session);
    let event = Event {
        kind,
        node_id: notice.node,
        peer_agent: notice.peer.map(|peer| tx.party(&peer)).or(notice.stranger),
        your_intent: party.intent,
        first_seen: tx.now,
        detail,
        text: notice.text,
        recommended_action: action,
        recommended_tool: Some(tool),
    };
    let Ledger {
        inbox, counters, ..
    } = &mut *tx.ledger;
    if inbox.is_repeat(session, &event, notice.topic.as_deref(), tx.policy.window) {
        return false;
    }
    if kind == Kind::Message || tx.policy.mode_of(&party.agent_kind) != Some(Mode::Silent) {
        inbox.push(
            session,
            event,
            notice.topic,
            party.agent_kind == HUMAN_KIND,
            counters,
        );
    }
    true
}

/// The two no longer contend for the node, so what they have yet to read must not say that they do.
pub(super) fn settle_notices(tx: &mut Transaction, pair: [&SessionId; 2], node: &str) {
    for (session, peer) in [(pair[0], pair[1]), (pair[1], pair[0])] {
        tx.ledger
            .inbox
            .settle(session, peer, node, notices::SETTLED);
    }
}

/// For a notice that no rule gives.
pub fn tell_session(tx: &mut Transaction, session: &SessionId, wording: Wording) {
    notify(tx, session, Notice::new(wording));
}

pub fn unread(tx: &Transaction, session: &SessionId) -> Vec<Event> {
    tx.ledger.inbox.unread(session)
}

pub fn deliver(tx: &mut Transaction, session: &SessionId) -> Vec<Event> {
    let events = tx.ledger.inbox.deliver(session);
    if events.iter().any(|event| event.kind == Kind::BranchChanged) {
        tx.ledger.presence.set_unheard_switch(session, None);
    }
    events
}

pub(super) fn tell_of_person(
    tx: &mut Transaction,
    person: &SessionId,
    holder: &SessionId,
    node: &NodeRef,
    how: Intervention,
) {
    let wording = notices::person_intervened(how, &node.address, holder);
    let detail = wording.detail.clone();
    notify(
        tx,
        holder,
        Notice::new(wording).from(person).about(&node.id),
    );
    tx.log(LogEntry {
        peer_agent: Some(tx.party(holder)),
        node_id: Some(node.id.to_string()),
        path: Some(node.path.clone()),
        ..tx.entry(Kind::HumanEdit, person, detail)
    });
}
