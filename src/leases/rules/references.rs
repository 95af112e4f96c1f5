//! What leases alone miss: one session's edit calls what another's has broken.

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
use crate::transaction::Transaction;

fn may_mean(call: &Callee, caller: &NodeRef, callee: &NodeRef) -> bool {
    caller.path == callee.path
        || (!call.is_local && family(&caller.address) == family(&callee.address))
}

/// Languages whose files call each other.
fn family(address: &str) -> &str {
    match address.split(':').next().unwrap_or_default() {
        "ts" | "tsx" | "vue" | "svelte" => "js",
        "cpp" => "c",
        "kt" | "scala" => "java",
        other => other,
    }
}

/// Whether any call could raise a notice.
pub fn calls_matter(tx: &Transaction) -> bool {
    tx.policy.include_callers || tx.ledger.edits.any_breaks_callers()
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
            let broken = tx
                .ledger
                .edits
                .breaking(&call.name)
                .map(|edit| (Kind::BrokenReference, &edit.session, &edit.node));
            let held = tx
                .ledger
                .holds
                .named(&call.name)
                .take_while(|_| tx.policy.include_callers)
                .filter(|lease| lease.is_live(tx.now))
                .map(|lease| (Kind::Collision, &lease.session, &lease.node));
            for (kind, owner, callee) in broken.chain(held) {
                let is_news = paths.contains(&caller.node.path) || paths.contains(&callee.path);
                if is_news && caller.session != *owner && may_mean(call, &caller.node, callee) {
                    pairs.push((
                        kind,
                        caller.clone(),
                        call.name.clone(),
                        owner.clone(),
                        callee.clone(),
                    ));
                }
            }
        }
    }
    for (kind, caller, name, owner, callee) in pairs {
        report_call(tx, kind, &caller, &name, &owner, &callee);
    }
}

/// The uncommitted edits that are in these files, or call a name that is broken or held in them.
fn callers_involving<'s>(tx: &'s Transaction, paths: &BTreeSet<RepoPath>) -> Vec<&'s Edit> {
    let edits = &tx.ledger.edits;
    let (mut callers, mut names) = (Vec::new(), BTreeSet::new());
    for path in paths {
        for edit in edits.in_file(path).filter(|edit| edit.uncommitted) {
            callers.push(edit);
            names.extend(edit.breaks.as_deref());
        }
        if tx.policy.include_callers {
            names.extend(leases_in(tx, path).map(|lease| bare_name(&lease.node.address)));
        }
    }
    callers.extend(names.into_iter().flat_map(|name| edits.calling(name)));
    callers.sort_by_key(|edit| (&edit.node.id, &edit.checkout));
    callers.dedup_by(|one, other| std::ptr::eq(*one, *other));
    callers
}

fn report_call(
    tx: &mut Transaction,
    kind: Kind,
    caller: &Edit,
    name: &str,
    owner: &SessionId,
    callee: &NodeRef,
) {
    if kind == Kind::Collision && mode_of_holder(tx, owner) == Mode::Silent {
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
    let wording = if kind == Kind::Collision {
        notices::calls_held
    } else {
        notices::calls_broken
    };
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
            ..tx.entry(kind, &caller.session, wording(&call, owner).detail)
        });
    }
}
