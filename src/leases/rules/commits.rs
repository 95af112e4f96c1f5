//! How leases and authorship follow HEAD.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::git::GitReason;
use leasefs_api::wording::log::LeaseEnd;
use leasefs_api::wording::notices::{Intervention, Side, Wording};
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, LogEntry, Refusal, RepoPath, Resolution};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::Identity;
use leasefs_syntax::nodes::NodeId;

use super::collisions::resolve_collision;
use super::holding::end_leases;
use super::interest::tell_watchers;
use super::lookup::{edit_here, edits_here, leases_in, mode_of_holder};
use super::notify::{Notice, notify, tell_of_person};
use super::refusals::{naming_lease, refuse_plainly};
use crate::node_ref::NodeRef;
use crate::state::edits::Edit;
use crate::state::holds::{Lease, Progress};
use crate::transaction::Transaction;

/// Fingerprints of one node; `None` where it is absent.
#[derive(Clone, Debug, Default)]
pub struct NodeState {
    pub on_disk: Option<u64>,
    pub at_head: Option<u64>,
    pub in_stashes: Vec<Option<u64>>,
    /// The disk and HEAD differ in a part of the node, such as an entry.
    pub parts_differ: bool,
}

impl NodeState {
    fn differs_under(&self, lease: &Lease) -> bool {
        self.on_disk != self.at_head || (lease.covers_parts && self.parts_differ)
    }
}

/// The sessions that may have moved HEAD since it was last looked at. Empty when none is known.
#[derive(Clone, Debug, Default)]
pub struct Committers {
    pub agents: Vec<SessionId>,
    pub person: Option<SessionId>,
    /// The pre-commit hook saw the commit and let it pass.
    pub checked: bool,
}

impl Committers {
    fn any(&self) -> Option<&SessionId> {
        self.person.as_ref().or(self.agents.last())
    }

    fn includes(&self, session: &SessionId) -> bool {
        self.agents
            .iter()
            .chain(&self.person)
            .any(|committer| committer == session)
    }
}

/// Settles every node of a file that matches HEAD again, or differs from it only by others' work.
pub fn compare_with_head(
    tx: &mut Transaction,
    path: &RepoPath,
    state_of: &dyn Fn(&NodeRef) -> NodeState,
    has_work: &dyn Fn(&SessionId) -> bool,
    by: &Committers,
) {
    let mut committed = Vec::new();
    let mut ended = Vec::new();
    let leases: Vec<Lease> = leases_in(tx, path)
        .filter(|lease| lease.checkout == *tx.here && lease.progress != Progress::NotStarted)
        .cloned()
        .collect();
    for lease in leases {
        let state = state_of(&lease.node);
        let is_left_to_others = state.differs_under(&lease) && !has_work(&lease.session);
        match progress_after(tx, &lease, &state, by).filter(|_| !is_left_to_others) {
            Some(progress) => tx.ledger.holds.set_progress(&lease.node.id, progress),
            None => ended.push(lease),
        }
    }
    for edit in edits_here(tx, path)
        .into_iter()
        .filter(|edit| edit.uncommitted)
    {
        let state = state_of(&edit.node);
        if state.on_disk != state.at_head || is_stashed(&edit, &state) {
            continue;
        }
        if is_committed(&edit, &state) {
            committed.push(edit.node.clone());
            tx.ledger.edits.mark_committed(&edit);
        } else {
            tx.ledger.edits.revert(&edit, state.at_head);
        }
    }
    end_leases(tx, &ended, Resolution::Release, LeaseEnd::MatchesHead);
    tell_watchers(
        tx,
        by.any().unwrap_or(&log::UNKNOWN_SESSION.into()),
        &committed,
        notices::watched_committed,
    );
}

/// What a lease's progress has become, or `None` when the lease is over.
fn progress_after(
    tx: &mut Transaction,
    lease: &Lease,
    state: &NodeState,
    by: &Committers,
) -> Option<Progress> {
    if state.differs_under(lease) {
        return Some(Progress::Uncommitted);
    }
    if lease.progress == Progress::Swept {
        return (!by.includes(&lease.session)).then_some(Progress::Swept);
    }
    let edit = edit_here(tx, &lease.node.id)?;
    if is_stashed(edit, state) {
        return Some(Progress::Stashed);
    }
    if !is_committed(edit, state) || by.includes(&lease.session) {
        return None;
    }
    if let Some(person) = &by.person {
        tell_of_person(
            tx,
            person,
            &lease.session,
            &lease.node,
            Intervention::Committed,
        );
        return None;
    }
    report_sweep(tx, by.any()?, lease, by.checked);
    Some(Progress::Swept)
}

fn report_sweep(tx: &mut Transaction, committer: &SessionId, lease: &Lease, checked: bool) {
    let wording = |side| {
        notices::commit_took_work(side, committer, &lease.session, &lease.node.path, checked)
    };
    let notice = |side| Notice::new(wording(side)).about(&lease.node.id);
    let Wording { kind, detail, .. } = wording(Side::Actor);
    if mode_of_holder(tx, &lease.session) != Mode::Silent {
        notify(tx, &lease.session, notice(Side::Peer).from(committer));
        notify(tx, committer, notice(Side::Actor).from(&lease.session));
    }
    let is_logged = tx
        .ledger
        .log
        .iter()
        .any(|entry| entry.kind == kind && entry.detail == detail);
    if !is_logged {
        tx.log(LogEntry {
            figure: (!checked).then_some(Figure::ConflictsCaught),
            peer_agent: Some(tx.party(&lease.session)),
            node_id: Some(lease.node.id.to_string()),
            path: Some(lease.node.path.clone()),
            ..tx.entry(kind, committer, detail.clone())
        });
    }
}

/// Refuses a commit of a node that a peer holds. `is_staged` says whether the commit changes a node.
pub fn admit_commit(
    tx: &mut Transaction,
    who: &Identity,
    path: &RepoPath,
    is_staged: &dyn Fn(&NodeRef) -> bool,
) -> Result<(), Box<Refusal>> {
    let swept_in = |lease: &&Lease| {
        lease.session != who.session
            && lease.checkout == *tx.here
            && lease.progress == Progress::Uncommitted
            && mode_of_holder(tx, &lease.session) == Mode::Block
            && is_staged(&lease.node)
            && !wanted_the_same(tx, &who.session, lease)
    };
    let Some(lease) = leases_in(tx, path).find(swept_in).cloned() else {
        return Ok(());
    };
    let reason = GitReason::CommitTakesWork {
        what: &lease.node.address,
        owner: &lease.session,
    };
    let refusal = naming_lease(tx, &lease, reason.refusal(path, tx.now));
    Err(refuse_plainly(tx, who, refusal).into())
}

fn wanted_the_same(tx: &Transaction, session: &SessionId, lease: &Lease) -> bool {
    edit_here(tx, &lease.node.id)
        .is_some_and(|edit| edit.session == *session || edit.also_by.contains(session))
}

/// The session made, on its own, the very change that a peer had already landed.
pub fn record_same_change(tx: &mut Transaction, session: &SessionId, nodes: &[NodeId]) {
    for node in nodes {
        if tx.ledger.edits.add_author(node, tx.here, session) {
            resolve_collision(tx, session, &node.0, Resolution::IdenticalResult);
        }
    }
}

fn is_committed(edit: &Edit, state: &NodeState) -> bool {
    edit.fingerprint == state.at_head && edit.fingerprint != edit.base
}

fn is_stashed(edit: &Edit, state: &NodeState) -> bool {
    edit.fingerprint != state.at_head && state.in_stashes.contains(&edit.fingerprint)
}
