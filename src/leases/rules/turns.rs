//! Taking a turn in a negotiation, and the turns that follow from a lease's or a session's end.

use leasefs_api::NegotiationState::{Expired, Open, Resolved};
use leasefs_api::ids::SessionId;
use leasefs_api::wording::turns::AUTOMATIC;
use leasefs_api::wording::{log, notices, turns};
use leasefs_api::{Kind, LogEntry, NegotiationState, Turn};
use leasefs_host::sessions::acts_for;

use super::lookup::lease_on;
use super::notify::{Notice, notify, settle_notices};
use crate::rows::Row;
use crate::state::holds::Lease;
use crate::state::negotiations::StoredNegotiation;
use crate::transaction::Transaction;

pub(super) fn turn(
    tx: &mut Transaction,
    negotiation: &mut StoredNegotiation,
    state: NegotiationState,
    by: &str,
    note: String,
) {
    let detail = log::negotiation_turn(negotiation.view.id, state, &note);
    if negotiation.take_turn(Turn {
        at: tx.now,
        state,
        by: by.to_owned(),
        note,
    }) {
        tx.log(LogEntry {
            peer_agent: Some(tx.party(&negotiation.holder())),
            node_id: Some(negotiation.node.id.to_string()),
            path: Some(negotiation.node.path.clone()),
            ..tx.entry(Kind::Negotiation, &negotiation.requester(), detail)
        });
    }
    if !state.is_live() {
        retract_request(tx, negotiation);
    }
    tx.ledger.negotiations.store(negotiation);
}

pub(super) fn open_negotiation(
    tx: &mut Transaction,
    requester: &SessionId,
    lease: &Lease,
    only_frees: bool,
) -> StoredNegotiation {
    let id = tx.ledger.counters.next(StoredNegotiation::KIND);
    let mut negotiation = StoredNegotiation::new(id, requester, lease, tx.here, tx.now);
    negotiation.only_frees = only_frees;
    let note = if only_frees {
        turns::asked_to_free(&lease.session)
    } else {
        turns::asked(requester, &lease.session)
    };
    turn(tx, &mut negotiation, Open, requester, note);
    negotiation
}

pub(super) fn reach_out(tx: &mut Transaction, negotiation: &mut StoredNegotiation) {
    negotiation.reached_out = Some(tx.now);
    let (requester, node) = (negotiation.requester(), &negotiation.node);
    let wording = if negotiation.only_frees {
        notices::asked_to_free(&node.address, negotiation.view.id)
    } else {
        notices::lease_wanted(&requester, &node.address, negotiation.view.id)
    };
    notify(
        tx,
        &negotiation.holder(),
        Notice::new(wording).from(&requester).about(&node.id),
    );
}

/// The request is over, so the holder must not go on being told to yield.
fn retract_request(tx: &mut Transaction, negotiation: &mut StoredNegotiation) {
    let (requester, holder) = (negotiation.requester(), negotiation.holder());
    let node = negotiation.node.id.0.clone();
    (tx.ledger.inbox).retract_requests(&holder, &requester, None);
    if negotiation.view.state == Resolved {
        return settle_notices(tx, [&requester, &holder], &node);
    }
    let inbox = &mut tx.ledger.inbox;
    let was_unread = inbox.retract_requests(&holder, &requester, Some(&node));
    inbox.settle(&holder, &requester, &node, notices::SETTLED);
    if was_unread {
        // It never heard of this one, so the cooldown must not keep the next from it.
        negotiation.reached_out = None;
    } else if negotiation.reached_out.is_some() && negotiation.is_withdrawn() {
        let notice = Notice::new(notices::request_withdrawn(&negotiation.node.address));
        notify(tx, &holder, notice.from(&requester).about(&node));
    }
}

/// A request names its holder, so when the lease changes hands it ends, and a new one asks the
/// new holder. An answer that was meant for the old one then takes nothing from the new.
pub(super) fn follow_holder(tx: &mut Transaction, lease: &Lease) {
    let outdated = |it: &&StoredNegotiation| it.is_live() && it.holder() != lease.session;
    let about = tx.ledger.negotiations.about(&lease.node.id);
    for old in about.filter(outdated).cloned().collect::<Vec<_>>() {
        redirect(tx, old, lease);
    }
}

fn redirect(tx: &mut Transaction, mut old: StoredNegotiation, lease: &Lease) {
    old.view.wait_until = None;
    turn(
        tx,
        &mut old,
        Expired,
        AUTOMATIC,
        turns::passed_to(&lease.session),
    );
    if old.only_frees || acts_for(&old.requester(), &lease.session) {
        return;
    }
    let mut new = open_negotiation(tx, &old.requester(), lease, false);
    (new.checkout, new.last_asked) = (old.checkout, old.last_asked);
    reach_out(tx, &mut new);
    tx.ledger.negotiations.store(&new);
}

/// The lease has ended or moved: its requests are met, or go to the new holder.
pub(super) fn conclude_negotiations(tx: &mut Transaction, old: &Lease) {
    let about = tx.ledger.negotiations.about(&old.node.id);
    let live: Vec<StoredNegotiation> = about.filter(|it| it.is_live()).cloned().collect();
    let new = lease_on(tx, &old.node).cloned();
    for mut negotiation in live {
        let is_in_way =
            |new: &&Lease| new.session != negotiation.requester() && !negotiation.only_frees;
        if let Some(new) = new.as_ref().filter(is_in_way) {
            redirect(tx, negotiation, new);
            continue;
        }
        negotiation.view.wait_until = None;
        turn(
            tx,
            &mut negotiation,
            Resolved,
            &old.session,
            turns::lease_ended(),
        );
        let notice = Notice::new(notices::no_longer_held(&old.session, &old.node.address));
        notify(
            tx,
            &negotiation.requester(),
            notice.from(&old.session).about(&old.node.id),
        );
    }
}

pub(super) fn drop_requests_of(tx: &mut Transaction, session: &SessionId) {
    let zone_owners: Vec<SessionId> = tx
        .ledger
        .zones
        .iter()
        .map(|it| it.session.clone())
        .collect();
    for owner in zone_owners {
        tx.ledger.inbox.retract_requests(&owner, session, None);
    }
    let live = tx.ledger.negotiations.live();
    let own: Vec<_> = live
        .filter(|it| it.requester() == *session)
        .cloned()
        .collect();
    for mut negotiation in own {
        turn(
            tx,
            &mut negotiation,
            Expired,
            AUTOMATIC,
            turns::requester_left(),
        );
    }
}
