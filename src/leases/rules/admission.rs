//! Whether a session may change these nodes now.

use std::collections::HashSet;
use std::path::Path;

use leasefs_api::ids::CheckoutId;
use leasefs_api::wording::notices::CollisionKind;
use leasefs_api::wording::refusals::Reason;
use leasefs_api::{Refusal, RepoPath};
use leasefs_host::policy::{Human, Mode, Unmanaged};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_syntax::nodes::NodeId;
use leasefs_syntax::verdict::{Conflict, NodeChange};

use super::collisions::collide;
use super::edits::missing_edit;
use super::holding::hold;
use super::lookup::{
    edit_here, is_peers, leases_in, mode_of_holder, peer_lease_on, peer_leases_against,
};
use super::negotiation::{ask, moves_by_itself, request};
use super::presence::start_work;
use super::refusals::{refuse_held, refuse_lagging, refuse_plainly, zone_refusal};
use super::zones::{Touch, violate_zone, zone_against};
use crate::node_ref::NodeRef;
use crate::state::edits::short;
use crate::state::holds::Lease;
use crate::transaction::Transaction;

/// Whose holds stand in a save's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Ordinary,
    /// The save resolves a merge or rebase, or is a sync, which other checkouts never block.
    Merging,
    /// The saver has chosen to go on without another checkout's change. Its leases still count.
    Diverging,
}

/// A person's change wins, unless the policy says otherwise.
fn overrides(tx: &Transaction, who: &Identity) -> bool {
    who.origin == Origin::Person && tx.policy.human == Human::Override
}

/// Refuses a writer that the policy shuts out.
pub fn admit_writer(tx: &mut Transaction, who: &Identity, path: &Path) -> Result<(), Box<Refusal>> {
    if who.origin != Origin::Unmanaged || tx.policy.unmanaged != Unmanaged::Deny {
        return Ok(());
    }
    let refusal = Reason::UnmanagedWriter.refusal(&path.into(), tx.now);
    Err(refuse_plainly(tx, who, refusal).into())
}

/// Refuses a change to a path in a peer's zone.
pub fn admit_path(tx: &mut Transaction, who: &Identity, path: &Path) -> Result<(), Box<Refusal>> {
    admit_touch(tx, who, path, Touch::Open)
}

fn admit_touch(
    tx: &mut Transaction,
    who: &Identity,
    path: &Path,
    touch: Touch,
) -> Result<(), Box<Refusal>> {
    admit_writer(tx, who, path)?;
    start_work(tx, who);
    let zone = zone_against(tx, &who.session, path, touch);
    match zone.filter(|zone| mode_of_holder(tx, &zone.session) == Mode::Block) {
        Some(zone) if !overrides(tx, who) && !who.checks_out() => {
            violate_zone(tx, &who.session, &zone, &path.into(), true);
            Err(zone_refusal(tx, &zone, path.into()).into())
        }
        _ => Ok(()),
    }
}

/// Grants all of the changes or none, and returns the ids of the leases that are new.
/// An idle holder's lease moves here, where the policy allows it.
pub fn admit(
    tx: &mut Transaction,
    who: &Identity,
    path: &Path,
    changes: &[NodeChange],
    stage: Stage,
) -> Result<Vec<NodeId>, Box<Refusal>> {
    admit_touch(tx, who, path, Touch::Change(changes))?;
    let wanted: Vec<(NodeRef, &NodeChange)> = changes
        .iter()
        .filter(|change| tx.policy.leases_kind(change.kind))
        .map(|change| (NodeRef::of_change(change, path), change))
        .collect();
    let counts = |checkout: &CheckoutId| checkout == tx.here || stage != Stage::Merging;
    let mut met = HashSet::new();
    let held: Vec<(Lease, Option<u64>)> = wanted
        .iter()
        .flat_map(|(node, change)| {
            let leases = peer_leases_against(tx, &who.session, node);
            leases.into_iter().map(|lease| (lease, short(change.after)))
        })
        .filter(|(lease, _)| met.insert(&lease.node.id))
        .filter(|(lease, _)| counts(&lease.checkout) && blocks(tx, lease, who))
        .map(|(lease, after)| (lease.clone(), after))
        .collect();
    let firm: Vec<_> = held
        .iter()
        .filter(|(lease, _)| !moves_by_itself(tx, lease, &who.session))
        .cloned()
        .collect();
    refuse_held(tx, who, path, &firm)?;
    if stage == Stage::Ordinary && !overrides(tx, who) && !who.checks_out() {
        for (node, change) in &wanted {
            if let Some(edit) = missing_edit(tx, &who.session, node, short(change.before)).cloned()
            {
                return Err(refuse_lagging(tx, who, node, &edit).into());
            }
        }
    }
    if who.checks_out() {
        // What git wrote is leased afterwards, and only where it differs from the new HEAD.
        return Ok(Vec::new());
    }
    for (lease, _) in &held {
        request(tx, who, lease);
    }
    let here = tx.here;
    let taken = wanted
        .into_iter()
        .filter(|(node, _)| hold(tx, &who.session, node, here, who.job));
    Ok(taken.map(|(node, _)| node.id).collect())
}

/// Whether a grant of these changes would take a lease, and so has to be stored before it counts.
pub fn needs_leases(tx: &Transaction, who: &Identity, changes: &[NodeChange]) -> bool {
    let is_own = |lease: &Lease| {
        lease.session == who.session && lease.checkout == *tx.here && lease.is_live(tx.now)
    };
    let mut leased = changes
        .iter()
        .filter(|change| tx.policy.leases_kind(change.kind));
    !who.checks_out() && leased.any(|change| !tx.ledger.holds.get(&change.id).is_some_and(is_own))
}

/// What git may replace is decided by whose work it is, and not here.
fn blocks(tx: &Transaction, lease: &Lease, who: &Identity) -> bool {
    mode_of_holder(tx, &lease.session) == Mode::Block
        && !overrides(tx, who)
        && !who.checks_out()
        && !who.may_edit_after(&lease.session)
}

/// Refuses to delete, move or replace a file or folder with a peer's lease inside.
pub fn admit_removal(
    tx: &mut Transaction,
    who: &Identity,
    path: &Path,
    is_dir: bool,
) -> Result<(), Box<Refusal>> {
    admit_touch(tx, who, path, Touch::Remove)?;
    let inside = blocking_leases(tx, who, path, is_dir);
    refuse_held(
        tx,
        who,
        path,
        &inside
            .into_iter()
            .map(|lease| (lease, None))
            .collect::<Vec<_>>(),
    )
}

/// Refuses to move or remove this whole checkout while a peer is at work in it.
pub fn admit_checkout_removal(tx: &mut Transaction, who: &Identity) -> Result<(), Box<Refusal>> {
    // `git worktree move` is no checkout of files, and is judged as `mv` is.
    let mut mover = who.clone();
    mover.git = None;
    let leases = blocking_leases(tx, &mover, Path::new(""), true).into_iter();
    let here = leases.filter(|lease| lease.checkout == *tx.here);
    let held: Vec<_> = here.map(|lease| (lease, None)).collect();
    (held.first()).map_or(Ok(()), |(first, _)| {
        refuse_held(tx, who, &first.node.path, &held)
    })
}

pub fn blocking_leases(tx: &Transaction, who: &Identity, path: &Path, is_dir: bool) -> Vec<Lease> {
    let blocks = |lease: &Lease| {
        is_peers(tx, &who.session, lease) && lease.is_live(tx.now) && blocks(tx, lease, who)
    };
    if is_dir {
        tx.ledger
            .holds
            .in_folder(path)
            .into_iter()
            .filter(|lease| blocks(lease))
            .cloned()
            .collect()
    } else {
        leases_in(tx, &path.into())
            .filter(|lease| blocks(lease))
            .cloned()
            .collect()
    }
}

/// Refuses a save that cannot be merged, and tells whoever made the change that it ran into.
pub fn refuse_stale(
    tx: &mut Transaction,
    who: &Identity,
    path: &Path,
    conflict: &Conflict,
) -> Refusal {
    start_work(tx, who);
    let (why, file, now) = (&conflict.reason.to_string(), RepoPath::from(path), tx.now);
    let stale = |reason: Reason| Refusal {
        diff: Some(conflict.diff.clone()).filter(|diff| !diff.is_empty()),
        ..reason.refusal(&file, now)
    };
    let (Some(id), Some(address)) = (&conflict.id, &conflict.address) else {
        return refuse_plainly(tx, who, stale(Reason::StaleFile { conflict: why }));
    };
    let node = NodeRef::new(id, address, path);
    let mut refusal = Refusal {
        node_id: Some(node.id.to_string()),
        address: Some(node.address.clone()),
        ..stale(Reason::StaleNode { conflict: why })
    };
    let lease = peer_lease_on(tx, &who.session, &node).cloned();
    let author = edit_here(tx, &node.id)
        .map(|edit| edit.session.clone())
        .filter(|author| *author != who.session);
    match lease.as_ref().map(|lease| lease.session.clone()).or(author) {
        Some(peer) => {
            collide(tx, &who.session, &peer, &node, CollisionKind::Refused, None);
            refusal.holder = Some(tx.party(&peer));
        }
        None => refusal = refuse_plainly(tx, who, refusal),
    }
    match lease.filter(|lease| blocks(tx, lease, who) && !moves_by_itself(tx, lease, &who.session))
    {
        Some(lease) => {
            ask(tx, &who.session, &lease);
            let reason = Reason::StaleAndHeld {
                conflict: why,
                address: &lease.node.address,
                holder: &lease.session,
            };
            Refusal {
                held_since: Some(lease.since),
                next: stale(reason).next,
                ..refusal
            }
        }
        None => refusal,
    }
}
