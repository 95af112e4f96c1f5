//! `collision.include_callers`: tells both sessions when one edits a direct caller of a node that the
//! other holds.

use std::collections::{BTreeSet, HashMap};

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices;
use leasefs_api::{Kind, LogEntry, RepoPath};
use leasefs_host::policy::Mode;
use leasefs_syntax::nodes::NodeId;

use super::lookup::{edits_here, leases_in, mode_of_holder};
use super::notify::{Notice, notify};
use crate::node_ref::{NodeRef, bare_name};
use crate::rows::key;
use crate::state::edits::{Callee, Edit};
use crate::state::holds::Lease;
use crate::transaction::Transaction;

fn may_mean(call: &Callee, caller: &NodeRef, callee: &NodeRef) -> bool {
    let family = |address: &str| {
        leasefs_syntax::nodes::family(address.split(':').next().unwrap_or_default()).to_owned()
    };
    caller.path == callee.path
        || (!call.is_local && family(&caller.address) == family(&callee.address))
}

/// Stores what the changed nodes of a file call, by node id.
pub fn record_calls(tx: &mut Transaction, path: &RepoPath, calls: &HashMap<NodeId, Vec<Callee>>) {
    for edit in edits_here(tx, path)
        .into_iter()
        .filter(|edit| edit.uncommitted)
    {
        let calls = calls.get(&edit.node.id).cloned().unwrap_or_default();
        tx.ledger.edits.set_calls(&edit, calls);
    }
}

/// Tells both sides of each pair of caller and callee that involves one of these files.
pub fn check_references(tx: &mut Transaction, paths: &BTreeSet<RepoPath>) {
    let mut pairs = Vec::new();
    for caller in callers_involving(tx, paths) {
        for call in &caller.calls {
            let held = tx
                .ledger
                .holds
                .named(&call.name)
                .filter(|lease| lease.is_live(tx.now));
            for Lease { session, node, .. } in held {
                let is_news = paths.contains(&caller.node.path) || paths.contains(&node.path);
                if is_news && caller.session != *session && may_mean(call, &caller.node, node) {
                    pairs.push((
                        caller.clone(),
                        call.name.clone(),
                        session.clone(),
                        node.clone(),
                    ));
                }
            }
        }
    }
    for (caller, name, owner, callee) in pairs {
        report_call(tx, &caller, &name, &owner, &callee);
    }
}

/// The uncommitted edits that are in these files, or call a name that is held in them.
fn callers_involving<'s>(tx: &'s Transaction, paths: &BTreeSet<RepoPath>) -> Vec<&'s Edit> {
    let edits = &tx.ledger.edits;
    let (mut callers, mut names) = (Vec::new(), BTreeSet::new());
    for path in paths {
        callers.extend(edits.in_file(path).filter(|edit| edit.uncommitted));
        names.extend(leases_in(tx, path).map(|lease| bare_name(&lease.node.address)));
    }
    callers.extend(names.into_iter().flat_map(|name| edits.calling(name)));
    callers.sort_by_key(|edit| (&edit.node.id, &edit.checkout));
    callers.dedup_by(|one, other| std::ptr::eq(*one, *other));
    callers
}

fn report_call(
    tx: &mut Transaction,
    caller: &Edit,
    name: &str,
    owner: &SessionId,
    callee: &NodeRef,
) {
    if mode_of_holder(tx, owner) == Mode::Silent {
        return;
    }
    let call = notices::BrokenCall {
        author: &caller.session,
        caller: &caller.node.address,
        name,
        owner,
        callee: &callee.address,
        callee_path: &callee.path,
    };
    let wording = notices::calls_held;
    let mut is_news = false;
    for (to, from) in [(&caller.session, owner), (owner, &caller.session)] {
        let notice = Notice::new(wording(&call, from))
            .from(from)
            .about(&callee.id);
        is_news |= notify(
            tx,
            to,
            notice.once(key(&[from, &callee.id.0, &caller.node.id.0])),
        );
    }
    if is_news {
        tx.log(LogEntry {
            peer_agent: Some(tx.party(owner)),
            node_id: Some(callee.id.to_string()),
            path: Some(callee.path.clone()),
            ..tx.entry(
                Kind::Collision,
                &caller.session,
                wording(&call, owner).detail,
            )
        });
    }
}
