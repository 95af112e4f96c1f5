//! Questions that the other rules ask of the ledger.

use std::path::Path;

use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::{Negotiation, RepoPath};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::acts_for;
use leasefs_syntax::nodes::NodeId;

use crate::node_ref::NodeRef;
use crate::state::checkouts::Description;
use crate::state::edits::Edit;
use crate::state::holds::Lease;
use crate::state::negotiations::StoredNegotiation;
use crate::state::queue::Waiter;
use crate::state::watches::Watch;
use crate::state::zones::Zone;
use crate::transaction::Transaction;

pub fn leases_in<'s>(
    tx: &'s Transaction,
    path: &RepoPath,
) -> impl Iterator<Item = &'s Lease> + use<'s> {
    let now = tx.now;
    tx.ledger
        .holds
        .in_file(path)
        .filter(move |lease| lease.is_live(now))
}

/// The lease on the node itself, or else on a whole that covers it.
pub fn lease_on<'s>(tx: &'s Transaction, node: &NodeRef) -> Option<&'s Lease> {
    let holds = &tx.ledger.holds;
    (holds.on(node, tx.here, tx.now)).or_else(|| holds.over(node, tx.now).first().copied())
}

/// A node that was noted a while ago, under the name that it has now, as far as that is known.
pub(super) fn current_node<'s>(tx: &'s Transaction, node: &'s NodeRef) -> &'s NodeRef {
    let held = tx.ledger.holds.get(&node.id).map(|lease| &lease.node);
    held.or_else(|| Some(&edit_here(tx, &node.id)?.node))
        .unwrap_or(node)
}

pub fn negotiation_view(tx: &Transaction, stored: &StoredNegotiation) -> Negotiation {
    Negotiation {
        address: current_node(tx, &stored.node).address.clone(),
        ..stored.view.clone()
    }
}

pub fn peer_lease_on<'s>(
    tx: &'s Transaction,
    session: &SessionId,
    node: &NodeRef,
) -> Option<&'s Lease> {
    lease_on(tx, node).filter(|lease| is_peers(tx, session, lease))
}

/// The peers' leases that a change of the node meets. A change of a whole file meets all in it.
pub(super) fn peer_leases_against<'s>(
    tx: &'s Transaction,
    session: &SessionId,
    node: &NodeRef,
) -> Vec<&'s Lease> {
    let mut leases: Vec<&Lease> = lease_on(tx, node).into_iter().collect();
    if node.is_file() {
        leases.extend(leases_in(tx, &node.path));
    }
    leases.retain(|lease| is_peers(tx, session, lease));
    leases
}

/// A rival workspace's lease is nothing to a session here.
pub(super) fn is_peers(tx: &Transaction, session: &SessionId, lease: &Lease) -> bool {
    !acts_for(session, &lease.session) && !is_rival(tx, &lease.checkout)
}

fn relates(
    tx: &Transaction,
    other: &CheckoutId,
    how: fn(&Description, &Description) -> bool,
) -> bool {
    let checkouts = &tx.ledger.checkouts;
    other != tx.here
        && (checkouts.get(tx.here).zip(checkouts.get(other)))
            .is_some_and(|(here, there)| how(&here.git, &there.git))
}

pub(super) fn is_rival(tx: &Transaction, checkout: &CheckoutId) -> bool {
    relates(tx, checkout, Description::is_rival_of)
}

/// Whether this checkout and that one go by their whole changes, and not by the window.
pub fn is_compared_with(tx: &Transaction, checkout: &CheckoutId) -> bool {
    relates(tx, checkout, Description::is_compared_with)
}

pub fn peer_zone_over<'s>(
    tx: &'s Transaction,
    session: &SessionId,
    path: &Path,
) -> Option<&'s Zone> {
    let is_rivals = |zone: &Zone| {
        (tx.ledger.presence.get(&zone.session)).is_some_and(|it| is_rival(tx, &it.checkout))
    };
    let mut zones = tx.ledger.zones.iter();
    zones.find(|zone| {
        !acts_for(session, &zone.session) && zone.glob.matches(path) && !is_rivals(zone)
    })
}

/// What a hold of this session does to others.
pub(super) fn mode_of_holder(tx: &Transaction, session: &SessionId) -> Mode {
    let kind = tx
        .ledger
        .presence
        .get(session)
        .map(|known| &known.party.agent_kind);
    match kind.and_then(|kind| tx.policy.mode_of(kind)) {
        Some(Mode::Silent) | None => tx.policy.mode,
        Some(mode) => mode,
    }
}

/// Whose turn is next for a node.
pub(super) fn first_waiter<'s>(tx: &'s Transaction, node: &NodeRef) -> Option<&'s Waiter> {
    let holder = lease_on(tx, node).map(|lease| &lease.session);
    tx.ledger.queue.iter().find(|waiter| {
        Some(&waiter.session) != holder
            && waiter.is_present(tx.now)
            && waiter.wanted(node).is_some()
            && peer_zone_over(tx, &waiter.session, &node.path).is_none()
    })
}

pub fn edit_here<'s>(tx: &'s Transaction, node: &NodeId) -> Option<&'s Edit> {
    tx.ledger.edits.get(node, tx.here)
}

pub fn edits_here(tx: &Transaction, path: &RepoPath) -> Vec<Edit> {
    tx.ledger
        .edits
        .in_file(path)
        .filter(|edit| edit.checkout == *tx.here)
        .cloned()
        .collect()
}

pub fn branch_of(tx: &Transaction, checkout: &CheckoutId) -> Option<String> {
    tx.ledger.checkouts.get(checkout)?.branch.clone()
}

pub fn has_other_checkouts(tx: &Transaction) -> bool {
    tx.ledger.checkouts.has_others(tx.here)
}

/// Whether another daemon serves a checkout of the fleet. It sees only what is in the ledger, so
/// nothing may be put off.
pub fn has_remote_checkouts(tx: &Transaction) -> bool {
    (tx.ledger.checkouts.iter()).any(|it| it.mounted && !(tx.is_local)(&it.id))
}

/// Whether anyone holds, or has changed, a node of the file in this checkout.
pub fn has_leases_or_edits_in(tx: &Transaction, path: &RepoPath) -> bool {
    let ledger = &tx.ledger;
    ledger
        .holds
        .in_file(path)
        .any(|lease| lease.checkout == *tx.here)
        || ledger
            .edits
            .in_file(path)
            .any(|edit| edit.checkout == *tx.here && edit.uncommitted)
}

/// Whether a change to the file could matter to no session in any checkout.
pub fn is_of_no_concern(tx: &Transaction, session: &SessionId, path: &RepoPath) -> bool {
    let ledger = &tx.ledger;
    ledger.holds.in_file(path).next().is_none()
        && ledger.edits.in_file(path).next().is_none()
        && ledger.names.in_file(path).next().is_none()
        && peer_zone_over(tx, session, path).is_none()
}

/// Whether a save by this session could meet anyone here, so that it must be judged as it is written.
pub fn is_contested(tx: &Transaction, session: &SessionId, path: &Path) -> bool {
    has_remote_checkouts(tx)
        || (tx.ledger.edits.in_file(&path.into())).any(|it| it.checkout != *tx.here)
        || peer_zone_over(tx, session, path).is_some()
        || leases_in(tx, &path.into()).any(|lease| lease.session != *session)
}

/// Whether a change to the file could matter to no session but this one.
pub fn is_alone_in(tx: &Transaction, session: &SessionId, path: &RepoPath) -> bool {
    let ledger = &tx.ledger;
    let is_watched = |watch: &Watch| watch.session != *session && watch.target.covers_path(path);
    !has_remote_checkouts(tx)
        && peer_zone_over(tx, session, path).is_none()
        && ledger
            .holds
            .in_file(path)
            .all(|it| it.session == *session && it.checkout == *tx.here)
        && ledger
            .edits
            .in_file(path)
            .all(|it| it.session == *session && it.checkout == *tx.here)
        && (ledger.interests.in_file(path)).all(|it| it.session == *session)
        && !ledger.watches.iter().any(is_watched)
        && ledger.queue.iter().next().is_none()
}
