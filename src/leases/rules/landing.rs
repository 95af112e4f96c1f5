//! What follows from a change that reached the disk: leases, authorship, notices and the log.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use leasefs_api::ids::{EntryId, SessionId};
use leasefs_api::wording::log::LeaseEnd;
use leasefs_api::wording::notices::{CollisionKind, Intervention, Side};
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, Kind, LogEntry, RepoPath, Resolution};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_syntax::nodes::{NodeId, file_address};
use leasefs_syntax::verdict::NodeChange;

use super::collisions::{MOST_COLLISIONS, collide, settle_collisions};
use super::holding::{end_leases, free, hold, renew_wholes};
use super::interest::{interested_peers, tell_watchers};
use super::lookup::{
    branch_of, edit_here, edits_here, lease_on, leases_in, peer_lease_on, peer_zone_over,
};
use super::notify::{Notice, notify, tell_of_person};
use super::presence::start_work;
use super::zones::{Touch, violate_zone, zone_against};
use crate::node_ref::NodeRef;
use crate::rows::key;
use crate::saved::Saved;
use crate::state::edits::{Edit, short};
use crate::state::holds::{Lease, Progress};
use crate::transaction::Transaction;

/// A rewrite of a whole file tells each peer of a few nodes, and floods nobody.
#[derive(Default)]
struct Told(HashMap<SessionId, usize>);

impl Told {
    fn has_room(&mut self, peer: &SessionId) -> bool {
        let count = self.0.entry(peer.to_owned()).or_default();
        *count += 1;
        *count <= MOST_COLLISIONS
    }
}

pub fn record_save(tx: &mut Transaction, saved: &Saved) {
    let who = &*saved.who;
    start_work(tx, who);
    tx.ledger.presence.record_save(&who.session, tx.now);
    if let Some(zone) = zone_against(tx, &who.session, &saved.path, Touch::Change(&saved.changes)) {
        violate_zone(tx, &who.session, &zone, &saved.path, false);
    }
    let mut told = Told::default();
    let interested = interested_peers(tx, &who.session, &saved.path);
    for (node, change) in saved.nodes() {
        match peer_lease_on(tx, &who.session, &node).cloned() {
            Some(lease) => overrun(tx, saved, &lease, &mut told),
            None => tell_author(tx, saved, &node, &mut told),
        }
        adopt(tx, who, &node, change);
        if saved.is_locked {
            leave_to_lock(tx, who, &node);
        }
        settle_collisions(tx, &node.id, &who.session, short(change.after));
        for peer in interested.iter().filter(|peer| told.has_room(peer)) {
            collide(
                tx,
                &who.session,
                peer,
                &node,
                CollisionKind::ChangedWatched,
                None,
            );
        }
    }
    let changed: Vec<NodeRef> = saved.nodes().map(|(node, _)| node).collect();
    tell_watchers(tx, &who.session, &changed, notices::watched_changed);
    if !saved.kept.is_empty() {
        notify(
            tx,
            &who.session,
            Notice::new(notices::merged(&saved.path, &saved.kept)),
        );
    }
}

/// Sessions that take turns under a lock hold nothing between their turns, but what they claimed.
fn leave_to_lock(tx: &mut Transaction, who: &Identity, node: &NodeRef) {
    tx.ledger.edits.mark_locked(&node.id, tx.here);
    let is_own = |lease: &&Lease| lease.session == who.session && !lease.claimed;
    if let Some(lease) = tx.ledger.holds.get(&node.id).filter(is_own).cloned() {
        free(tx, &lease, Resolution::Release);
    }
}

/// Makes the session the author of a change, and the holder unless a peer is.
pub fn adopt(tx: &mut Transaction, who: &Identity, node: &NodeRef, change: &NodeChange) {
    let edit = Edit::new(
        &who.session,
        node,
        change,
        tx.here,
        branch_of(tx, tx.here),
        tx.now,
    );
    tx.ledger.sources.outdate(&edit);
    tx.ledger.edits.record(edit);
    renew_wholes(tx, who, node);
    if edit_here(tx, &node.id).is_some_and(|edit| edit.session != who.session) {
        // The session took its change back, and what is left is a peer's.
        let own = lease_on(tx, node)
            .filter(|lease| lease.session == who.session && lease.node.is(node))
            .cloned();
        return end_leases(tx, own.as_slice(), Resolution::Release, LeaseEnd::TakenBack);
    }
    if tx.policy.leases_kind(change.kind) && peer_lease_on(tx, &who.session, node).is_none() {
        hold(tx, &who.session, node, tx.here, who.job);
        if tx
            .ledger
            .holds
            .get(&node.id)
            .is_some_and(|lease| lease.session == who.session)
        {
            tx.ledger
                .holds
                .set_progress(&node.id, Progress::Uncommitted);
        }
    }
}

/// Logged apart from the rest, since a new file may turn out to be a temporary one.
pub fn log_save(tx: &mut Transaction, saved: &Saved) {
    let Some(first) = saved.changes.first() else {
        return;
    };

    tx.log(LogEntry {
        figure: Some(Figure::EditsCoordinated),
        node_id: Some(first.id.to_string()),
        path: Some(saved.path.clone()),
        ..tx.entry(
            Kind::Edit,
            &saved.who.session,
            log::saved(&saved.addresses(), !saved.kept.is_empty()),
        )
    });
}

pub fn log_sync(tx: &mut Transaction, saved: &Saved) {
    let detail = log::synced(&saved.addresses());
    tx.log(LogEntry {
        path: Some(saved.path.clone()),
        ..tx.entry(Kind::Edit, &saved.who.session, detail)
    });
}

/// A save went over a peer's lease: a person's, or any in `warn` or `silent` mode.
fn overrun(tx: &mut Transaction, saved: &Saved, lease: &Lease, told: &mut Told) {
    let (who, has_room) = (&saved.who, told.has_room(&lease.session));
    if who.origin == Origin::Person {
        if has_room {
            tell_of_person(
                tx,
                &who.session,
                &lease.session,
                &lease.node,
                Intervention::Changed(saved.entry),
            );
        }
        return free(tx, lease, Resolution::Release);
    }
    if has_room {
        collide(
            tx,
            &who.session,
            &lease.session,
            &lease.node,
            CollisionKind::Overwrote,
            None,
        );
    }
    if lease.checkout == *tx.here {
        tx.ledger.holds.end(&lease.node.id);
    }
}

/// The author of an uncommitted change hears when it is overwritten, lease or no lease.
fn tell_author(tx: &mut Transaction, saved: &Saved, node: &NodeRef, told: &mut Told) {
    let saver = &saved.who.session;
    let edit = edit_here(tx, &node.id).filter(|edit| edit.uncommitted && edit.session != *saver);
    let Some(author) = edit
        .filter(|edit| !(edit.is_locked && saved.is_locked))
        .map(|edit| edit.session.clone())
        .filter(|author| told.has_room(author))
    else {
        return;
    };
    if saved.who.origin == Origin::Person {
        return tell_of_person(tx, saver, &author, node, Intervention::Changed(saved.entry));
    }
    let wording =
        |side| notices::edit_overwritten(side, saver, &author, &node.address, saved.entry);
    notify(
        tx,
        &author,
        Notice::new(wording(Side::Peer)).from(saver).about(&node.id),
    );
    if !saved.who.checks_out() && tx.ledger.presence.get(&author).is_some() {
        let notice = Notice::new(wording(Side::Actor));
        notify(
            tx,
            saver,
            notice
                .from(&author)
                .about(&node.id)
                .once(key(&[&author, &node.id.0])),
        );
    }
}

/// Git replaced a file. It leases nothing yet, and whoever holds a changed node is told.
pub fn record_checkout(tx: &mut Transaction, saved: &Saved) {
    let who = &saved.who;
    let command = who.git.as_ref().map_or("", |git| git.subcommand.as_str());
    let is_merge = matches!(command, "merge" | "pull" | "rebase" | "cherry-pick" | "am");
    let zone_owner = peer_zone_over(tx, &who.session, &saved.path).map(|zone| zone.session.clone());
    let mut told = Told::default();
    for (node, change) in saved.nodes() {
        if is_merge {
            tx.ledger.edits.absorb(&node, tx.here);
        }
        let lease = lease_on(tx, &node).cloned();
        let is_holders_own_text = lease.as_ref().is_some_and(|lease| {
            tx.ledger
                .edits
                .get(&lease.node.id, &lease.checkout)
                .is_some_and(|edit| edit.fingerprint == short(change.after))
        });
        let holder = lease
            .map(|lease| lease.session)
            .or_else(|| zone_owner.clone());
        match holder
            .filter(|holder| (*holder != who.session || command == "pull") && !is_holders_own_text)
        {
            Some(holder) if !told.has_room(&holder) => {}
            Some(holder) if command == "pull" || who.origin == Origin::Person => {
                tell_of_person(
                    tx,
                    &who.session,
                    &holder,
                    &node,
                    Intervention::ChangedThroughGit(command, saved.entry),
                );
            }
            Some(holder) => {
                let notice = Notice::new(notices::git_changed_file(
                    command,
                    &who.session,
                    &saved.path,
                    tx.here,
                ));
                notify(tx, &holder, notice.from(&who.session).about(&node.id));
            }
            None => tell_author(tx, saved, &node, &mut told),
        }
    }
}

/// Something wrote to the disk without going through the mount.
pub fn record_bypass(
    tx: &mut Transaction,
    path: &RepoPath,
    changes: &[NodeChange],
    entry: Option<EntryId>,
) {
    let wording = notices::mount_bypassed(path, entry);
    let changed: HashSet<&NodeId> = changes.iter().map(|change| &change.id).collect();
    let holders = leases_in(tx, path)
        .filter(|lease| lease.checkout == *tx.here)
        .map(|lease| (lease.session.clone(), lease.node.id.clone()));
    let authors = edits_here(tx, path)
        .into_iter()
        .filter(|edit| edit.uncommitted)
        .map(|edit| (edit.session, edit.node.id));
    let mut concerned: Vec<(SessionId, NodeId)> = holders.chain(authors).collect();
    // One notice each, about a node that changed if there is one.
    concerned.sort_by_key(|(session, node)| (session.clone(), !changed.contains(node)));
    concerned.dedup_by(|one, other| one.0 == other.0);
    for (session, node) in &concerned {
        notify(tx, session, Notice::new(wording.clone()).about(node));
    }
    tx.log(LogEntry {
        at: tx.now,
        kind: Kind::UnmanagedWrite,
        figure: Some(Figure::ConflictsCaught),
        peer_agent: concerned.first().map(|(session, _)| tx.party(session)),
        node_id: changes.first().map(|change| change.id.to_string()),
        path: Some(path.clone()),
        detail: wording.detail,
        ..LogEntry::default()
    });
}

/// Leases and authorship follow a moved file. `address_of` gives a node's new address by its id.
pub fn follow_move(
    tx: &mut Transaction,
    from: &Path,
    to: &Path,
    address_of: &dyn Fn(&NodeId) -> Option<String>,
) {
    let (from, to) = (RepoPath::from(from), RepoPath::from(to));
    let moved = |node: &NodeRef| {
        Some(NodeRef {
            address: address_of(&node.id).or_else(|| node.is_file().then(|| file_address(&to)))?,
            path: to.clone(),
            ..node.clone()
        })
    };
    let leases: Vec<_> = leases_in(tx, &from)
        .filter(|lease| lease.checkout == *tx.here)
        .cloned()
        .collect();
    for lease in leases {
        if let Some(node) = moved(&lease.node) {
            tx.ledger.holds.relocate(&node);
        }
    }
    for edit in edits_here(tx, &from) {
        if let Some(node) = moved(&edit.node) {
            tx.ledger.edits.relocate(edit, node);
        }
    }
}

/// Forgets a temporary file without a trace.
pub fn forget_file(tx: &mut Transaction, path: &RepoPath) {
    let leases: Vec<Lease> = leases_in(tx, path)
        .filter(|lease| lease.checkout == *tx.here && !lease.claimed)
        .cloned()
        .collect();
    for lease in leases {
        free(tx, &lease, Resolution::Release);
    }
    for edit in edits_here(tx, path) {
        tx.ledger.edits.forget(&edit);
    }
    tx.ledger.names.forget(path, tx.here);
}

/// Tells the peers whose lines outside any node a change took away.
pub fn tell_of_loss(
    tx: &mut Transaction,
    saver: &SessionId,
    path: &RepoPath,
    entry: EntryId,
    losers: &[SessionId],
) {
    for peer in losers {
        let wording = notices::lines_lost(saver, path, entry);
        notify(tx, peer, Notice::new(wording).from(saver));
    }
}

/// One session's uncommitted changes in this checkout become another's, and so do its leases on them.
pub fn hand_on(tx: &mut Transaction, from: &SessionId, to: &SessionId, by: &SessionId) {
    let is_here =
        |lease: &&Lease| lease.checkout == *tx.here && lease.progress != Progress::NotStarted;
    let held: Vec<Lease> = tx
        .ledger
        .holds
        .of_session(from)
        .filter(is_here)
        .cloned()
        .collect();
    for lease in held {
        tx.ledger.holds.reassign(lease, to);
    }
    tx.ledger.edits.reassign(tx.here, from, to);
    if by != from && tx.ledger.presence.get(from).is_some() {
        notify(
            tx,
            from,
            Notice::new(notices::work_handed_on(by, to)).from(by),
        );
    }
    tx.log(LogEntry {
        peer_agent: Some(tx.party(from)),
        ..tx.entry(Kind::Claim, to, log::adopted(from))
    });
}
