//! Changes across checkouts: what this one lacks, what it shares, and the ids of moved nodes.

use std::path::Path;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CheckoutId, SessionId};

use super::lookup::{has_other_checkouts, is_compared_with};
use crate::node_ref::NodeRef;
use crate::state::checkouts::Description;
use crate::state::edits::Edit;
use crate::state::names::Names;
use crate::state::sources::Source;
use crate::transaction::Transaction;

/// A peer's change to the node in another checkout that this one, at `fingerprint`, lacks.
/// Each change builds on the one before, so only the newest matters.
pub fn edit_to_sync<'s>(
    tx: &'s Transaction,
    node: &NodeRef,
    fingerprint: Option<u64>,
) -> Option<&'s Edit> {
    newest_missing(tx, tx.ledger.edits.of_node(node), fingerprint)
}

/// As [`edit_to_sync`], where a save has to wait for that. Workspaces have a rule of their own.
pub(super) fn missing_edit<'s>(
    tx: &'s Transaction,
    session: &SessionId,
    node: &NodeRef,
    fingerprint: Option<u64>,
) -> Option<&'s Edit> {
    let edits = tx.ledger.edits.of_node(node);
    let edits = edits.filter(|it| !is_compared_with(tx, &it.checkout));
    newest_missing(tx, edits, fingerprint).filter(|edit| edit.session != *session)
}

fn newest_missing<'s>(
    tx: &Transaction,
    edits: impl Iterator<Item = &'s Edit>,
    fingerprint: Option<u64>,
) -> Option<&'s Edit> {
    if !has_other_checkouts(tx) {
        return None;
    }
    edits.max_by_key(|edit| edit.at).filter(|edit| {
        edit.checkout != *tx.here
            && edit.fingerprint != fingerprint
            && tx.in_window(edit.at)
            && !edit.merged_into.contains(tx.here)
    })
}

/// Files changed here whose text other checkouts have not been given yet.
pub fn unshared_paths(tx: &Transaction) -> Vec<RepoPath> {
    if !has_other_checkouts(tx) {
        return Vec::new();
    }

    let recent = tx
        .ledger
        .edits
        .iter()
        .filter(|edit| edit.checkout == *tx.here && tx.in_window(edit.at));
    let mut paths: Vec<RepoPath> = recent
        .filter(|edit| tx.ledger.sources.including(edit).is_none())
        .map(|edit| edit.node.path.clone())
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

pub fn share_source(tx: &mut Transaction, path: &RepoPath, text: Option<&[u8]>) {
    tx.ledger.sources.share(path, tx.here, text, tx.now);
}

/// The text of the edit's file in its own checkout, once that includes the edit.
pub fn source_of<'s>(tx: &'s Transaction, edit: &Edit) -> Option<&'s [u8]> {
    Some(&tx.ledger.sources.including(edit)?.text.as_ref()?.0)
}

/// The file as another checkout last shared it.
pub fn source_in<'s>(
    tx: &'s Transaction,
    checkout: &CheckoutId,
    path: &RepoPath,
) -> Option<&'s Source> {
    tx.ledger.sources.of(checkout, path)
}

pub fn describe_checkout(tx: &mut Transaction, description: &Description) {
    tx.ledger.checkouts.describe(tx.here, description);
}

pub fn names_for(tx: &Transaction, path: &Path, has_address: &dyn Fn(&str) -> bool) -> Names {
    tx.ledger.names.of(&path.into(), tx.here, has_address)
}

/// Leases follow, since a node's address also changes when someone renames what it is in.
pub fn store_names(tx: &mut Transaction, names: &Names) {
    let old = tx.ledger.names.of(names.path(), tx.here, &|_| false);
    let renamed = |node: &NodeRef| {
        let is_back = || old.address_of(&node.id).is_some() && !names.is_retired(&node.id);
        let address = (names.address_of(&node.id)).or_else(|| is_back().then_some(&*node.id.0))?;
        (address != node.address).then(|| NodeRef {
            address: address.to_owned(),
            ..node.clone()
        })
    };
    let leases = tx.ledger.holds.in_file(names.path());
    let nodes: Vec<NodeRef> = (leases.filter(|lease| lease.checkout == *tx.here))
        .filter_map(|lease| renamed(&lease.node))
        .collect();
    for node in &nodes {
        tx.ledger.holds.relocate(node);
    }
    tx.ledger.names.store(names, tx.now);
}
