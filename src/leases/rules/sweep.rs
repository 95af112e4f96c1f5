//! Ends what time or an exit has ended. With nothing due, these look at no lease or edit.

use std::collections::HashSet;

use leasefs_api::Resolution;
use leasefs_api::ids::SessionId;
use leasefs_api::wording::log::LeaseEnd;
use leasefs_host::sessions::{Origin, Process};

use super::collisions::sweep_collisions;
use super::holding::end_leases;
use super::negotiation::sweep_negotiations;
use super::turns::drop_requests_of;
use super::waiting::{stop_waiting, sweep_waiters};
use super::zones::end_zones;
use crate::state::holds::Lease;
use crate::state::presence::Session;
use crate::timers::Timer;
use crate::transaction::Transaction;

pub fn end_session(tx: &mut Transaction, name: &SessionId, how: Resolution) {
    stop_waiting(tx, name);
    drop_requests_of(tx, name);
    let held: Vec<Lease> = tx.ledger.holds.of_session(name).cloned().collect();
    end_leases(tx, &held, how, LeaseEnd::SessionEnded);
    end_zones(tx, |zone| zone.session == *name, how);
    tx.ledger.interests.end(name);
    tx.ledger.watches.end(name);
    // A chat can be resumed, but a run that has exited is over, and its name is free for another.
    let is_run = |it: &Session| it.origin == Origin::Named && it.anchor.is_some();
    if how == Resolution::Release && tx.ledger.presence.get(name).is_some_and(is_run) {
        tx.ledger.inbox.abandon_messages(name);
    }
    if let Some(session) = tx.ledger.presence.get(name) {
        tx.ledger.past_sessions.remember(session, tx.now);
    }
    tx.ledger.presence.end(name);
}

/// This checkout is gone, with all that was not committed in it.
pub fn close_checkout(tx: &mut Transaction) {
    let held = tx.ledger.holds.select(|lease| lease.checkout == *tx.here);
    end_leases(tx, &held, Resolution::Release, LeaseEnd::CheckoutRemoved);
    let edits = &mut tx.ledger.edits;
    for edit in edits.select(|edit| edit.checkout == *tx.here && edit.uncommitted) {
        edits.forget(&edit);
    }
}

/// The processes that this checkout's sessions and leases end with.
pub fn watched_processes(tx: &Transaction) -> HashSet<Process> {
    let anchors = tx
        .ledger
        .presence
        .iter()
        .filter(|it| it.checkout == *tx.here)
        .filter_map(|it| it.anchor);
    anchors.chain(tx.ledger.holds.jobs(tx.here)).collect()
}

pub fn end_exited_sessions(tx: &mut Transaction, exited: &HashSet<Process>) {
    let has_ended = |session: &Session| {
        session.checkout == *tx.here && session.anchor.is_some_and(|it| exited.contains(&it))
    };
    for session in tx.ledger.presence.select(has_ended) {
        end_session(tx, &session.id(), Resolution::Release);
    }
    let tied = exited.iter().flat_map(|job| tx.ledger.holds.of_job(*job));
    let mut leases: Vec<Lease> = tied
        .filter(|lease| lease.checkout == *tx.here)
        .cloned()
        .collect();
    leases.sort_by(|one, other| one.node.id.cmp(&other.node.id));
    end_leases(tx, &leases, Resolution::Release, LeaseEnd::JobExited);
}

/// Ends what a waiting or refused session may be held up by.
pub fn expire(tx: &mut Transaction) {
    sweep_waiters(tx);
    let lapsed = tx.ledger.holds.lapsed(tx.now);
    end_leases(tx, &lapsed, Resolution::Expiry, LeaseEnd::WindowPassed);
    for session in tx
        .ledger
        .presence
        .select(|session| !tx.in_window(session.last_active))
    {
        let name = &session.id();
        if (tx.is_writing)(name) || tx.ledger.holds.of_session(name).next().is_some() {
            continue;
        }
        // A running agent stays listed while it idles, though its zones lapse.
        if session.anchor.is_some() && Timer::IdleAgent.is_running(session.last_active, tx.now) {
            end_zones(tx, |zone| zone.session == *name, Resolution::Expiry);
        } else {
            end_session(tx, name, Resolution::Expiry);
        }
    }
    sweep_negotiations(tx);
}

/// Drops what only takes up room.
pub fn tidy(tx: &mut Transaction) {
    sweep_collisions(tx);
    let (ledger, now, window) = (&mut *tx.ledger, tx.now, tx.policy.window);
    ledger.tallies.sweep(now);
    ledger.past_sessions.sweep(now);
    ledger.interests.sweep(now, window);
    ledger.inbox.sweep(now, window);
    ledger.edits.sweep(now, window);
    ledger.sources.sweep(now, window, &ledger.edits);
    ledger.names.sweep(now);
    ledger.checkouts.sweep(tx.here, now, window);
}
