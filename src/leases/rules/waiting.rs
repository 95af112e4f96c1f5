//! Waiting for held nodes: first come, first served, with cycles broken.

use std::collections::BTreeSet;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::{errors, notices};
use leasefs_api::{Failure, Party};
use leasefs_host::sessions::Identity;

use super::holding::{give_back, serve_waiter};
use super::lookup::{first_waiter, lease_on, peer_lease_on, peer_zone_over};
use super::negotiation::ask;
use super::notify::{Notice, notify};
use super::presence::start_work;
use crate::ledger::Ledger;
use crate::node_ref::NodeRef;
use crate::state::queue::Waiter;
use crate::transaction::Transaction;

/// Joins the queue or keeps a place in it. Gives whoever is in the way, or `None` once the
/// session holds every node.
pub fn wait(
    tx: &mut Transaction,
    who: &Identity,
    nodes: &[NodeRef],
) -> Result<Option<Party>, Failure> {
    start_work(tx, who);
    let Ledger {
        queue, counters, ..
    } = &mut *tx.ledger;
    let waiter = queue.join(&who.session, tx.here, nodes, tx.now, counters);
    for node in nodes {
        match peer_lease_on(tx, &who.session, node).cloned() {
            Some(lease) => ask(tx, &who.session, &lease),
            None => serve_waiter(tx, node),
        }
    }
    let Some(blocker) = blockers(tx, &waiter).into_iter().next() else {
        tx.ledger.queue.leave(waiter.ticket);
        for node in nodes {
            tx.ledger.holds.cover_parts(&node.id, &who.session);
        }
        return Ok(None);
    };
    if let Some(peer) = cycle_through(tx, &waiter) {
        leave(tx, waiter.ticket);
        notify(
            tx,
            &who.session,
            Notice::new(notices::deadlock(&peer)).from(&peer),
        );
        return Err(errors::deadlock(&peer));
    }
    Ok(Some(tx.party(&blocker)))
}

/// The sessions whose leases, zones or earlier places keep the waiter waiting.
fn blockers(tx: &Transaction, waiter: &Waiter) -> BTreeSet<SessionId> {
    let blocker = |node: &NodeRef| match lease_on(tx, node) {
        Some(lease) => Some(&lease.session),
        None => peer_zone_over(tx, &waiter.session, &node.path)
            .map(|zone| &zone.session)
            .or_else(|| first_waiter(tx, node).map(|first| &first.session)),
    };
    waiter
        .nodes
        .iter()
        .filter_map(blocker)
        .filter(|session| **session != waiter.session)
        .cloned()
        .collect()
}

/// The next session of a cycle of waits in which this waiter is the latest to come.
fn cycle_through(tx: &Transaction, waiter: &Waiter) -> Option<SessionId> {
    blockers(tx, waiter).into_iter().find(|first| {
        let mut seen = BTreeSet::new();
        let mut open = vec![first.clone()];
        while let Some(session) = open.pop() {
            if session == waiter.session {
                return true;
            }
            if seen.insert(session.clone()) {
                let earlier = tx
                    .ledger
                    .queue
                    .iter()
                    .filter(|other| other.session == session && other.ticket < waiter.ticket);
                open.extend(earlier.flat_map(|other| blockers(tx, other)));
            }
        }
        false
    })
}

pub fn stop_waiting(tx: &mut Transaction, session: &SessionId) {
    for waiter in tx.ledger.queue.select(|waiter| waiter.session == *session) {
        leave(tx, waiter.ticket);
    }
}

fn leave(tx: &mut Transaction, ticket: u64) {
    if let Some(waiter) = tx.ledger.queue.leave(ticket) {
        give_back(tx, &waiter.session, &waiter.taken);
    }
}

pub(super) fn sweep_waiters(tx: &mut Transaction) {
    for waiter in tx.ledger.queue.select(|waiter| !waiter.is_present(tx.now)) {
        leave(tx, waiter.ticket);
    }
}
