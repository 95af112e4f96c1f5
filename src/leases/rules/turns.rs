//! Taking a turn in a negotiation, and the turns that follow from a lease's or a session's end.

use leasefs_api::NegotiationState::{Expired, Open, Resolved};
use leasefs_api::ids::SessionId;
use leasefs_api::wording::turns::AUTOMATIC;
use leasefs_api::wording::{log, notices, turns};
use leasefs_api::{Kind, LogEntry, NegotiationState, Turn};

use super::lookup::lease_on;
use super::notify::{Notice, notify, settle_notices};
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
    tx.ledger.negotiations.store(negotiation);
    if state == Resolved {
        let (requester, holder) = (negotiation.requester(), negotiation.holder());
        settle_notices(tx, [&requester, &holder], &negotiation.node.id.0);
    }
}

/// The lease has ended or moved: its requests are met, or go to the new holder.
pub(super) fn conclude_negotiations(tx: &mut Transaction, old: &Lease) {
    let live: Vec<StoredNegotiation> = tx
        .ledger
        .negotiations
        .about(&old.node.id)
        .filter(|negotiation| negotiation.is_live())
        .cloned()
        .collect();
    let holder = lease_on(tx, &old.node).map(|lease| lease.session.clone());
    for mut negotiation in live {
        negotiation.view.wait_until = None;
        if let Some(holder) = holder
            .clone()
            .filter(|holder| *holder != negotiation.requester() && !negotiation.only_frees)
        {
            let note = turns::passed_to(&holder);
            negotiation.view.holder = holder.to_string();
            turn(tx, &mut negotiation, Open, AUTOMATIC, note);
            continue;
        }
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
