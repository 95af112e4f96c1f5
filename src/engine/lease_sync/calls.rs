//! What the rest of the fleet needs from changed files, worked out off the path of any save: the
//! names that they call, and their texts.

use std::collections::{BTreeSet, HashMap, HashSet};

use leasefs_leases::{self as leases, Callee, bare_name};
use leasefs_syntax::nodes::{MAX_PARSED_BYTES, NodeId, Version};

use super::versions;
use crate::checkout::Checkout;
use crate::error::report;
use crate::large_file::is_stand_in;

/// So many files are read before saves that are waiting get their turn.
const MOST_AT_ONCE: usize = 32;

fn callees_by_node(version: &Version) -> HashMap<NodeId, Vec<Callee>> {
    let defined: HashSet<&str> = version
        .nodes()
        .iter()
        .map(|it| bare_name(&it.address))
        .collect();
    let mut callees: HashMap<NodeId, BTreeSet<Callee>> = HashMap::new();
    for call in version.calls() {
        let (is_local, name) = (defined.contains(call.callee.as_str()), call.callee);
        callees
            .entry(call.from)
            .or_default()
            .insert(Callee { name, is_local });
    }
    let listed = |(node, callees): (_, BTreeSet<_>)| (node, callees.into_iter().collect());
    callees.into_iter().map(listed).collect()
}

/// Indexes what uncommitted edits call, for `collision.include_callers`.
pub fn index_calls(checkout: &mut Checkout) {
    if !checkout.policy().include_callers
        || checkout.lease_sync.unindexed.is_empty()
        || checkout.fleet.refresh().is_err()
    {
        return;
    }
    let paths: BTreeSet<_> = (0..MOST_AT_ONCE)
        .filter_map(|_| checkout.lease_sync.unindexed.pop_first())
        .collect();
    for path in &paths {
        let edits = checkout.fleet.peek(|tx| leases::edits_here(tx, path));
        if edits.iter().any(|edit| edit.uncommitted)
            && let Some(file) = report("indexing calls", versions::snapshot(checkout, path))
        {
            let (path, calls) = (path.clone(), callees_by_node(file.version()));
            checkout
                .fleet
                .defer(move |tx| leases::record_calls(tx, &path, &calls));
        }
    }
    checkout
        .fleet
        .defer(move |tx| leases::check_references(tx, &paths));
}

/// Gives other checkouts the texts that `sync` needs.
pub fn share_sources(checkout: &mut Checkout) {
    if checkout.fleet.trouble().is_some() || checkout.fleet.flush().is_err() {
        return;
    }
    // The search walks every edit of the fleet, so it is made only when something may be due.
    let checkouts = checkout.fleet.peek(|tx| tx.ledger.checkouts.iter().count());
    if checkout.lease_sync.shared_with.replace(checkouts) == Some(checkouts) {
        return;
    }
    let paths = checkout.fleet.peek(|tx| leases::unshared_paths(tx));
    checkout
        .lease_sync
        .shared_with
        .take_if(|_| !paths.is_empty());
    for path in paths.into_iter().take(MOST_AT_ONCE) {
        let file = versions::snapshot(checkout, &path);
        if let Some(file) = report("sharing a changed file", file) {
            let text = Some(file.version().text().clone());
            let text = text.filter(|it| it.len() <= MAX_PARSED_BYTES && !is_stand_in(it));
            checkout
                .fleet
                .defer(move |tx| leases::share_source(tx, &path, text.as_deref()));
        }
    }
}
