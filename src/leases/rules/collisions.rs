//! Two sessions coming to one node: told once, counted once, and resolved in the log.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices::{CollisionKind, Side};
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, Kind, LogEntry, Party, Resolution};
use leasefs_host::policy::Mode;
use leasefs_syntax::nodes::NodeId;

use super::lookup::mode_of_holder;
use super::notify::{Notice, notify, settle_notices};
use crate::node_ref::NodeRef;
use crate::state::collisions::Collision;
use crate::timers::earlier;
use crate::transaction::Transaction;

/// One save or snapshot raises notices about this many nodes at most.
pub(super) const MOST_COLLISIONS: usize = 5;

/// Returns false if the two already have a collision over the subject.
pub(super) fn open_collision(
    tx: &mut Transaction,
    comer: &SessionId,
    peer: &SessionId,
    subject: &str,
) -> bool {
    let (comer, peer) = (tx.party(comer), tx.party(peer));
    tx.ledger.collisions.open(comer, peer, subject, tx.now)
}

/// `wanted` is the fingerprint that a refused session meant the node to have.
pub(super) fn collide(
    tx: &mut Transaction,
    comer: &SessionId,
    peer: &SessionId,
    node: &NodeRef,
    kind: CollisionKind,
    wanted: Option<u64>,
) {
    let is_new = open_collision(tx, comer, peer, &node.id.0);
    let is_first_refusal = kind == CollisionKind::Refused
        && tx
            .ledger
            .collisions
            .record_refusal(comer, peer, &node.id.0, wanted);
    let figure = is_first_refusal.then_some(Figure::CollisionsPrevented);
    if !is_new && figure.is_none() {
        return;
    }
    let detail = kind.detail(comer, peer, &node.address);
    if is_new {
        announce(tx, comer, peer, node, &detail);
    }
    tx.log(LogEntry {
        figure,
        peer_agent: Some(tx.party(peer)),
        node_id: Some(node.id.to_string()),
        path: Some(node.path.clone()),
        first_seen: tx
            .ledger
            .collisions
            .between(comer, peer, &node.id.0)
            .map(|collision| collision.first_seen),
        ..tx.entry(
            if is_new {
                Kind::Collision
            } else {
                Kind::Refusal
            },
            comer,
            detail,
        )
    });
}

fn announce(
    tx: &mut Transaction,
    comer: &SessionId,
    peer: &SessionId,
    node: &NodeRef,
    detail: &str,
) {
    let is_hot = tx.ledger.tallies.count(&node.id, tx.now);
    if mode_of_holder(tx, peer) == Mode::Silent {
        return;
    }
    for (side, to, from) in [(Side::Actor, comer, peer), (Side::Peer, peer, comer)] {
        let wording = notices::collision(side, detail, &node.address, from, is_hot);
        notify(tx, to, Notice::new(wording).from(from).about(&node.id));
    }
}

pub(super) fn resolve_collisions(tx: &mut Transaction, subject: &str, how: Resolution) {
    for collision in tx.ledger.collisions.over(subject) {
        close(tx, &collision, how);
    }
}

/// Ends one session's collisions over a subject.
pub(super) fn resolve_collision(
    tx: &mut Transaction,
    session: &SessionId,
    subject: &str,
    how: Resolution,
) {
    for collision in tx.ledger.collisions.over(subject) {
        if collision.involves(session) {
            close(tx, &collision, how);
        }
    }
}

/// Ends the collisions that a landed change of the node settles.
pub(super) fn settle_collisions(
    tx: &mut Transaction,
    node: &NodeId,
    saver: &SessionId,
    fingerprint: Option<u64>,
) {
    for collision in tx.ledger.collisions.over(&node.0) {
        if let Some(how) = collision.settled_by(saver, fingerprint) {
            close(tx, &collision, how);
        }
    }
}

pub(super) fn talk_over(tx: &mut Transaction, from: &SessionId, to: &SessionId) {
    for collision in tx.ledger.collisions.record_message(from, to) {
        log_resolution(tx, &collision, Resolution::MessagesExchanged);
    }
}

fn close(tx: &mut Transaction, collision: &Collision, how: Resolution) {
    tx.ledger.collisions.close(collision);
    let [comer, peer] = [&collision.comer, &collision.peer].map(|it| it.session.as_str().into());
    settle_notices(tx, [&comer, &peer], &collision.subject);
    if !collision.talked_over {
        log_resolution(tx, collision, how);
    }
}

fn log_resolution(tx: &mut Transaction, collision: &Collision, how: Resolution) {
    tx.log(LogEntry {
        at: tx.now,
        kind: Kind::CollisionResolved,
        agent: Some(collision.comer.clone()),
        peer_agent: Some(collision.peer.clone()),
        node_id: Some(collision.subject.clone()),
        detail: log::collision_resolved(how),
        first_seen: Some(collision.first_seen),
        resolution: Some(how),
        ..LogEntry::default()
    });
}

pub(super) fn sweep_collisions(tx: &mut Transaction) {
    for collision in tx
        .ledger
        .collisions
        .opened_by(earlier(tx.now, tx.policy.window))
    {
        if tx
            .ledger
            .holds
            .get(&collision.subject.as_str().into())
            .is_none()
        {
            close(tx, &collision, Resolution::Expiry);
        }
    }
}

/// Sends the caller a notice like a real one, and the peer too if it is a session. Counts nothing.
pub fn simulate_collision(tx: &mut Transaction, session: &SessionId, node: &NodeRef, peer: &str) {
    let wording = notices::simulated_collision(peer, &node.address);
    let detail = wording.detail.clone();
    let peer_id = SessionId::from(peer);
    if peer_id != *session && tx.ledger.presence.get(&peer_id).is_some() {
        let notice = Notice::new(wording.clone()).from(session).about(&node.id);
        notify(tx, &peer_id, notice);
    }
    let peer = Party {
        session: peer.to_owned(),
        agent_kind: log::SIMULATED_KIND.to_owned(),
        intent: None,
    };
    let mut notice = Notice::new(wording).about(&node.id);
    notice.stranger = Some(peer.clone());
    notify(tx, session, notice);
    tx.log(LogEntry {
        peer_agent: Some(peer),
        node_id: Some(node.id.to_string()),
        simulated: true,
        ..tx.entry(Kind::Collision, session, detail)
    });
}
