//! Taking and ending leases. A node that comes free goes to whoever has waited longest.

use std::collections::BTreeMap;

use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::wording::log;
use leasefs_api::wording::log::LeaseEnd;
use leasefs_api::{Kind, LogEntry, RepoPath, Resolution};
use leasefs_host::sessions::{Identity, Process};
use leasefs_syntax::nodes::NodeId;

use super::collisions::resolve_collisions;
use super::lookup::{first_waiter, lease_on};
use super::turns::conclude_negotiations;
use crate::node_ref::NodeRef;
use crate::state::holds::{Lease, Progress};
use crate::transaction::Transaction;

/// Gives the session a node that no peer holds, or renews its lease. Returns whether it is new.
pub(super) fn hold(
    tx: &mut Transaction,
    session: &SessionId,
    node: &NodeRef,
    checkout: &CheckoutId,
    job: Option<Process>,
) -> bool {
    if let Some(lapsed) = tx
        .ledger
        .holds
        .get(&node.id)
        .filter(|lease| !lease.is_live(tx.now))
        .cloned()
    {
        end_leases(tx, &[lapsed], Resolution::Expiry, LeaseEnd::WindowPassed);
    }
    // A rival's lease stops no save, and stays the rival's.
    if lease_on(tx, node).is_some_and(|it| !leasefs_host::sessions::acts_for(session, &it.session))
    {
        return false;
    }
    tx.ledger
        .holds
        .grant(session, node, checkout, job, tx.now, tx.policy.window)
}

/// A change of a part renews the session's leases on the wholes, and is work on them.
pub(super) fn renew_wholes(tx: &mut Transaction, who: &Identity, part: &NodeRef) {
    let is_own = |lease: &&Lease| lease.session == who.session && lease.checkout == *tx.here;
    let leases = tx.ledger.holds.over(part, tx.now).into_iter();
    let wholes: Vec<NodeRef> = leases.filter(is_own).map(|it| it.node.clone()).collect();
    for whole in wholes {
        hold(tx, &who.session, &whole, tx.here, who.job);
        (tx.ledger.holds).set_progress(&whole.id, Progress::Uncommitted);
    }
}

/// A file that was one node is now cut up, and its holder goes on holding all of it.
pub fn cover_file(tx: &mut Transaction, path: &RepoPath) {
    let leases = tx.ledger.holds.in_file(path);
    let whole: Vec<Lease> = leases.filter(|it| it.node.is_file()).cloned().collect();
    for lease in whole {
        tx.ledger.holds.cover_parts(&lease.node.id, &lease.session);
    }
}

/// Ends leases, with a log line for each holder.
pub(super) fn end_leases(tx: &mut Transaction, leases: &[Lease], how: Resolution, why: LeaseEnd) {
    let mut by_holder: BTreeMap<&SessionId, Vec<&NodeRef>> = BTreeMap::new();
    for lease in leases {
        by_holder
            .entry(&lease.session)
            .or_default()
            .push(&lease.node);
    }
    for (session, nodes) in by_holder {
        let addresses: Vec<&str> = nodes.iter().map(|node| node.address.as_str()).collect();
        tx.log(LogEntry {
            node_id: nodes.first().map(|node| node.id.to_string()),
            resolution: Some(how),
            ..tx.entry(Kind::Release, session, log::leases_ended(&addresses, why))
        });
    }
    for lease in leases {
        free(tx, lease, how);
    }
}

/// Ends one lease and passes the node to whoever has waited longest.
pub(super) fn free(tx: &mut Transaction, lease: &Lease, how: Resolution) {
    tx.ledger.holds.end(&lease.node.id);
    resolve_collisions(tx, &lease.node.id.0, how);
    serve_waiter(tx, &lease.node);
    conclude_negotiations(tx, lease);
}

/// Gives a free node to whoever has waited longest.
pub(super) fn serve_waiter(tx: &mut Transaction, node: &NodeRef) {
    if lease_on(tx, node).is_some() {
        return;
    }
    let Some(waiter) = first_waiter(tx, node).cloned() else {
        return;
    };
    let node = waiter.wanted(node).unwrap_or(node);
    if hold(tx, &waiter.session, node, &waiter.checkout, None) {
        tx.ledger.queue.record_taken(waiter.ticket, &node.id);
    }
}

/// Gives back leases that were taken for a save which never landed.
pub fn give_back(tx: &mut Transaction, session: &SessionId, nodes: &[NodeId]) {
    for id in nodes {
        let unused = |lease: &&Lease| {
            lease.session == *session && lease.progress == Progress::NotStarted && !lease.claimed
        };
        if let Some(lease) = tx.ledger.holds.get(id).filter(unused).cloned() {
            free(tx, &lease, Resolution::Release);
        }
    }
}

/// Ties leases to the caller's process.
pub fn end_with_process(tx: &mut Transaction, who: &Identity, nodes: &[NodeId]) {
    for id in nodes {
        tx.ledger.holds.tie_to(id, who.process);
    }
}

/// Applies a changed window to this checkout's leases.
pub fn restamp_leases(tx: &mut Transaction) {
    tx.ledger.holds.restamp(tx.here, tx.now, tx.policy.window);
}
