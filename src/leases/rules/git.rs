//! The ledger's part in guarding against git: who made what, who is at work, and the notices.

use leasefs_api::ids::{CommitId, SessionId};
use leasefs_api::wording::notices::{CollisionKind, Wording};
use leasefs_api::{LogEntry, Refusal};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::Identity;

use super::collisions::collide;
use super::lookup::mode_of_holder;
use super::notify::{Notice, notify};
use super::presence::start_work;
use super::refusals::{naming_lease, refuse_plainly};
use crate::state::holds::{Lease, Progress};
use crate::state::presence::Session;
use crate::timers::{Timer, later};
use crate::transaction::Transaction;

pub fn record_maker(tx: &mut Transaction, commit: &CommitId, by: &SessionId, kept: Timer) {
    tx.ledger.makers.sweep(tx.now);
    (tx.ledger.makers).record(commit, by, later(tx.now, kept.duration()));
}

/// Whether peers are refused over a session's work, rather than told.
pub fn is_protected(tx: &Transaction, owner: &SessionId) -> bool {
    mode_of_holder(tx, owner) == Mode::Block
}

/// Whether an agent is there, and has not let go of all that it changed.
pub fn is_at_work(tx: &Transaction, session: &SessionId) -> bool {
    let mut held = tx.ledger.holds.of_session(session);
    let mut edits = tx.ledger.edits.iter();
    (tx.ledger.presence.get(session)).is_some_and(Session::is_agent)
        && (held.any(|it| it.checkout == *tx.here && it.progress == Progress::Uncommitted)
            || !edits.any(|it| it.uncommitted && it.session == *session))
}

/// Names the owner in a refusal, and logs it: as a collision if the owner has this `lease`.
pub fn refuse_over_work(
    tx: &mut Transaction,
    who: &Identity,
    (owner, lease): (&SessionId, Option<&Lease>),
    refusal: Refusal,
) -> Refusal {
    let Some(lease) = lease else {
        let holder = Some(tx.party(owner));
        return refuse_plainly(tx, who, Refusal { holder, ..refusal });
    };
    start_work(tx, who);
    collide(
        tx,
        &who.session,
        owner,
        &lease.node,
        CollisionKind::Refused,
        None,
    );
    naming_lease(tx, lease, refusal)
}

/// Tells a session what someone's git command has cost.
pub fn tell_of_git(tx: &mut Transaction, by: &SessionId, to: &SessionId, wording: &Wording) {
    notify(tx, to, Notice::new(wording.clone()).from(by));
    tx.log(LogEntry {
        peer_agent: Some(tx.party(to)),
        ..tx.entry(wording.kind, by, wording.detail.clone())
    });
}

/// The session now knows that the branch was switched under it.
pub fn hear_of_switch(tx: &mut Transaction, session: &SessionId) {
    tx.ledger.presence.set_unheard_switch(session, None);
}
