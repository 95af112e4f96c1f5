//! Making a refusal, with the collision, request and log line that go with it.

use std::path::Path;

use leasefs_api::ids::CheckoutId;
use leasefs_api::wording::notices::CollisionKind;
use leasefs_api::wording::refusals::{Place, Reason};
use leasefs_api::{Kind, LogEntry, Refusal, RepoPath};
use leasefs_host::sessions::Identity;

use super::collisions::{MOST_COLLISIONS, collide};
use super::lookup::branch_of;
use super::negotiation::ask;
use super::presence::mark_present;
use crate::node_ref::NodeRef;
use crate::state::edits::Edit;
use crate::state::holds::Lease;
use crate::state::zones::Zone;
use crate::transaction::Transaction;

/// Logs a refusal that is no collision.
pub fn refuse_plainly(tx: &mut Transaction, who: &Identity, refusal: Refusal) -> Refusal {
    mark_present(tx, who);
    tx.log(LogEntry {
        path: Some(refusal.path.clone()),
        ..tx.entry(Kind::Refusal, &who.session, refusal.reason.clone())
    });
    refusal
}

/// Names a lease and its holder in a refusal.
pub(super) fn naming_lease(tx: &Transaction, lease: &Lease, refusal: Refusal) -> Refusal {
    Refusal {
        node_id: Some(lease.node.id.to_string()),
        address: Some(lease.node.address.clone()),
        holder: Some(tx.party(&lease.session)),
        held_since: Some(lease.since),
        ..refusal
    }
}

fn place<'a>(tx: &'a Transaction, checkout: &'a CheckoutId, branch: Option<&'a str>) -> Place<'a> {
    let [here, there] = [tx.here, checkout].map(|it| tx.ledger.checkouts.get(it).map(|it| &it.git));
    let there = there.filter(|it| here.is_some_and(|here| here.is_same_repository(it)));
    Place {
        checkout,
        branch,
        workspace: there.and_then(|it| Some(it.workspace.as_ref()?.name.as_str())),
    }
}

fn held_refusal(tx: &Transaction, lease: &Lease, path: &Path) -> Refusal {
    let branch = branch_of(tx, &lease.checkout);
    let place = place(tx, &lease.checkout, branch.as_deref());
    let reason = Reason::Held {
        address: &lease.node.address,
        holder: &lease.session,
        elsewhere: (lease.checkout != *tx.here).then_some(place),
    };
    naming_lease(tx, lease, reason.refusal(&path.into(), tx.now))
}

pub(super) fn zone_refusal(tx: &Transaction, zone: &Zone, path: RepoPath) -> Refusal {
    let reason = Reason::InZone {
        glob: zone.glob.text(),
        owner: &zone.session,
    };
    Refusal {
        holder: Some(tx.party(&zone.session)),
        held_since: Some(zone.since),
        ..reason.refusal(&path, tx.now)
    }
}

pub(super) fn refuse_held(
    tx: &mut Transaction,
    who: &Identity,
    path: &Path,
    held: &[(Lease, Option<u64>)],
) -> Result<(), Box<Refusal>> {
    let Some((first, _)) = held.first() else {
        return Ok(());
    };
    for (lease, wanted) in held.iter().take(MOST_COLLISIONS) {
        collide(
            tx,
            &who.session,
            &lease.session,
            &lease.node,
            CollisionKind::Refused,
            *wanted,
        );
        ask(tx, &who.session, lease);
    }
    let (mut refusal, mut named) = (held_refusal(tx, first, path), vec![&first.session]);
    for (lease, _) in held {
        if !named.contains(&&lease.session) {
            named.push(&lease.session);
            refusal.also.push(held_refusal(tx, lease, path).reason);
        }
    }
    Err(refusal.into())
}

pub(super) fn refuse_claim(tx: &mut Transaction, who: &Identity, lease: &Lease) -> Refusal {
    collide(
        tx,
        &who.session,
        &lease.session,
        &lease.node,
        CollisionKind::Refused,
        None,
    );
    ask(tx, &who.session, lease);
    held_refusal(tx, lease, &lease.node.path)
}

pub(super) fn refuse_lagging(
    tx: &mut Transaction,
    who: &Identity,
    node: &NodeRef,
    edit: &Edit,
) -> Refusal {
    collide(
        tx,
        &who.session,
        &edit.session,
        node,
        CollisionKind::Refused,
        None,
    );
    let reason = Reason::ChangedElsewhere {
        address: &node.address,
        place: place(tx, &edit.checkout, edit.branch.as_deref()),
        moved_to: Some(&edit.node.path).filter(|path| **path != node.path),
    };
    Refusal {
        node_id: Some(node.id.to_string()),
        address: Some(node.address.clone()),
        holder: Some(tx.party(&edit.session)),
        ..reason.refusal(&node.path, tx.now)
    }
}
