//! Interest and watches: they raise notices, and block nobody.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices;
use leasefs_api::wording::notices::{CollisionKind, Wording};
use leasefs_api::{Kind, LogEntry, RepoPath, Resolution};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::Identity;

use super::collisions::{MOST_COLLISIONS, collide, open_collision, resolve_collision};
use super::lookup::{edit_here, leases_in, mode_of_holder, peer_zone_over};
use super::notify::{Notice, notify};
use super::presence::{mark_present, start_work};
use crate::node_ref::NodeRef;
use crate::state::holds::Lease;
use crate::state::watches::Watched;
use crate::transaction::Transaction;

fn overlap_subject(path: &RepoPath) -> String {
    format!("interest:{}", path.key())
}

/// Registers interest in a file. Returns whether a peer's hold blocks part of it.
pub fn snapshot(tx: &mut Transaction, who: &Identity, path: &RepoPath, nodes: &[NodeRef]) -> bool {
    start_work(tx, who);
    let held: Vec<Lease> = leases_in(tx, path)
        .filter(|lease| lease.session != who.session)
        .cloned()
        .collect();
    for lease in held.iter().take(MOST_COLLISIONS) {
        collide(
            tx,
            &who.session,
            &lease.session,
            &lease.node,
            CollisionKind::Looked,
            None,
        );
    }
    for peer in interested_peers(tx, &who.session, path) {
        if !held.iter().any(|lease| lease.session == peer) {
            report_overlap(tx, &who.session, &peer, path, nodes);
        }
    }
    tx.ledger.interests.add(&who.session, path, tx.now);
    let zone_owner = peer_zone_over(tx, &who.session, path).map(|zone| &zone.session);
    held.iter()
        .map(|lease| &lease.session)
        .chain(zone_owner)
        .any(|holder| mode_of_holder(tx, holder) == Mode::Block)
}

pub(super) fn interested_peers(
    tx: &Transaction,
    session: &SessionId,
    path: &RepoPath,
) -> Vec<SessionId> {
    let interests = tx.ledger.interests.in_file(path);
    interests
        .filter(|it| it.session != *session && tx.in_window(it.since))
        .map(|it| it.session.clone())
        .collect()
}

/// One notice for the file, where one for each node would flood a model's context.
fn report_overlap(
    tx: &mut Transaction,
    comer: &SessionId,
    peer: &SessionId,
    path: &RepoPath,
    nodes: &[NodeRef],
) {
    if !open_collision(tx, comer, peer, &overlap_subject(path)) {
        return;
    }
    // Interest covers a whole file, unless what either has begun says more.
    let is_begun = |node: &&NodeRef| {
        let holder = tx.ledger.holds.get(&node.id).map(|lease| &lease.session);
        let author = edit_here(tx, &node.id).filter(|edit| edit.uncommitted);
        let mut sessions = holder.into_iter().chain(author.map(|edit| &edit.session));
        sessions.any(|session| session == comer || session == peer)
    };
    let mut overlap: Vec<&NodeRef> = nodes.iter().filter(is_begun).collect();
    let node_id = match (overlap.first().copied(), nodes) {
        (Some(node), _) | (None, [node]) => node.id.to_string(),
        (None, _) => overlap_subject(path),
    };
    if overlap.is_empty() {
        overlap.extend(nodes);
    }
    let addresses: Vec<&str> = overlap.iter().map(|node| node.address.as_str()).collect();
    let wording = |other| notices::same_plans(comer, peer, path, &addresses, other);
    if mode_of_holder(tx, peer) != Mode::Silent {
        for (to, from) in [(comer, peer), (peer, comer)] {
            notify(
                tx,
                to,
                Notice::new(wording(from)).from(from).about(&node_id),
            );
        }
    }
    tx.log(LogEntry {
        peer_agent: Some(tx.party(peer)),
        node_id: Some(node_id),
        path: Some(path.clone()),
        first_seen: Some(tx.now),
        ..tx.entry(Kind::Collision, comer, wording(peer).detail)
    });
}

pub fn end_interest(tx: &mut Transaction, session: &SessionId) {
    for interest in tx.ledger.interests.end(session) {
        resolve_collision(
            tx,
            session,
            &overlap_subject(&interest.path),
            Resolution::Release,
        );
    }
}

pub fn watch(tx: &mut Transaction, who: &Identity, target: Watched) {
    mark_present(tx, who);
    tx.ledger.watches.add(&who.session, target);
}

pub(super) fn tell_watchers(
    tx: &mut Transaction,
    actor: &SessionId,
    nodes: &[NodeRef],
    wording: fn(&str, &[&str]) -> Wording,
) {
    for watch in tx.ledger.watches.select(|watch| watch.session != *actor) {
        let covered: Vec<&NodeRef> = nodes
            .iter()
            .filter(|node| watch.target.covers(node))
            .collect();
        let Some(first) = covered.first() else {
            continue;
        };
        let addresses: Vec<&str> = covered.iter().map(|node| node.address.as_str()).collect();
        let notice = Notice::new(wording(actor, &addresses));
        notify(tx, &watch.session, notice.from(actor).about(&first.id));
    }
}
