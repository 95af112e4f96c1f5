//! The files of a bulk change are held whole, and are never parsed unless a peer comes to one.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::LeaseView;
use leasefs_leases::timers::later;
use leasefs_leases::{self as leases, NodeRef, Saved};
use leasefs_syntax::verdict::NodeChange;

use super::backlog::Fact;
use super::record::log_save;
use crate::checkout::Checkout;
use crate::history::Landed;

/// One lease for each file whose saves are still waiting.
pub fn waiting_leases(checkout: &Checkout) -> Vec<LeaseView> {
    checkout.fleet.peek(|tx| {
        let lease = |Landed { entry, details }: &Landed| {
            let who = details.who.as_ref().filter(|_| !details.is_quiet)?;
            let expires = later(entry.at, tx.policy.window);
            let is_held = tx.now < expires
                && tx.ledger.presence.get(&who.session).is_some()
                && has_work(checkout, &entry.path);
            let node = NodeRef::of_file(&entry.path);
            is_held.then(|| LeaseView {
                node_id: node.id.to_string(),
                address: node.address,
                session: who.session.to_string(),
                path: node.path,
                checkout: tx.here.to_string(),
                claimed: false,
                since: entry.at,
                expires,
            })
        };
        checkout
            .lease_sync
            .backlog
            .last_landings()
            .filter_map(lease)
            .collect()
    })
}

fn has_work(checkout: &Checkout, path: &Path) -> bool {
    checkout
        .authorship
        .get(path)
        .is_some_and(|work| !work.owners().is_empty())
}

/// A file of a bulk change that is as HEAD has it again needs no lease, so its saves are only
/// logged. Tells whether it was one.
pub fn finish_unparsed(checkout: &mut Checkout, path: &Path) -> bool {
    let backlog = &checkout.lease_sync.backlog;
    let is_of_no_concern = |first: &Landed| {
        checkout.fleet.peek(|tx| {
            let mut others = tx.ledger.checkouts.iter().filter(|it| it.id != *tx.here);
            leases::is_of_no_concern(tx, &first.entry.session, &first.entry.path)
                && leases::is_alone_in(tx, &first.entry.session, &first.entry.path)
                // A plain worktree learns what it lacks from the ledger alone.
                && others.all(|it| leases::is_compared_with(tx, &it.id))
        })
    };
    if !backlog.is_bulk()
        || has_work(checkout, path)
        || !backlog.first_landing(path).is_some_and(is_of_no_concern)
    {
        return false;
    }
    checkout.lease_sync.files.forget(path);
    while let Some(fact) = checkout.lease_sync.backlog.pop(path) {
        let Fact::Landed(landed) = fact else { continue };
        let Landed { entry, details } = *landed;
        let Some(who) = details
            .who
            .filter(|_| !details.by_checkout && !details.is_quiet)
        else {
            continue;
        };
        let node = NodeRef::of_file(path);
        let change = NodeChange {
            address: node.address.into(),
            id: node.id,
            old_address: None,
            kind: "file",
            before: None,
            after: None,
            broken_name: None,
            within: Vec::new(),
        };
        let saved = Arc::new(Saved {
            who,
            path: entry.path,
            changes: vec![change],
            kept: Vec::new(),
            entry: entry.id,
            is_locked: false,
        });
        checkout.fleet.defer(move |tx| log_save(tx, &saved));
    }
    true
}
