//! What happens after a refusal: asking the holder, and moving the lease.

use jiff::Timestamp;
use leasefs_api::NegotiationState::{Accepted, Countered, Declined, Expired, Open, Resolved};
use leasefs_api::ids::SessionId;
use leasefs_api::wording::log::LeaseEnd;
use leasefs_api::wording::notices::Side;
use leasefs_api::wording::turns::AUTOMATIC;
use leasefs_api::wording::{errors, notices, orders, turns};
use leasefs_api::{Decision, Failure, Figure, Kind, LogEntry, Negotiation, Resolution};
use leasefs_host::policy::{Autonomy, OnRequest};
use leasefs_host::sessions::{Identity, Origin};

use super::collisions::resolve_collisions;
use super::holding::{end_leases, hold};
use super::lookup::{
    current_node, first_waiter, lease_on, negotiation_view, peer_lease_on, peer_zone_over,
};
use super::notify::{Notice, notify};
use super::presence::{has_tool_in_flight, mark_present};
use super::turns::{conclude_negotiations, follow_holder, open_negotiation, reach_out, turn};
use crate::rows::Row;
use crate::state::holds::{Lease, Progress};
use crate::state::negotiations::StoredNegotiation;
use crate::timers::{Timer, later};
use crate::transaction::Transaction;

/// What the holder's side says to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HolderAnswer {
    Decline,
    AskPerson,
    WaitUntil(Timestamp),
    Grant,
}

/// Who wants a lease, and what for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asking {
    /// It may be retrying in a loop, so the holder hears of it once in the cooldown.
    Session,
    Person,
    /// A person who only wants the node free.
    Supervisor,
}

/// In strict order: the policy, then the holder's activity, and only then a grant.
fn answer(tx: &Transaction, lease: &Lease, requester: &SessionId) -> HolderAnswer {
    let policy = tx.policy;
    match policy.on_request {
        OnRequest::Decline => return HolderAnswer::Decline,
        OnRequest::AskHuman => return HolderAnswer::AskPerson,
        OnRequest::GrantIfIdle if policy.autonomy_level == Autonomy::Manual => {
            return HolderAnswer::AskPerson;
        }
        OnRequest::GrantIfIdle => {}
    }
    let last_save = tx
        .ledger
        .presence
        .get(&lease.session)
        .and_then(|holder| holder.last_save);
    let protected_until = later(
        lease.renewed.max(last_save.unwrap_or(lease.since)),
        policy.protect_holder,
    );
    let is_overtaking =
        first_waiter(tx, &lease.node).is_some_and(|waiter| waiter.session != *requester);
    if has_tool_in_flight(tx, &lease.session) || is_overtaking {
        HolderAnswer::WaitUntil(later(
            tx.now,
            policy.protect_holder.max(Timer::ShortestWait.duration()),
        ))
    } else if tx.now < protected_until {
        HolderAnswer::WaitUntil(protected_until)
    } else if policy.autonomy_level == Autonomy::Auto
        && !lease.claimed
        && !stands_declined(tx, lease, requester)
        && peer_zone_over(tx, requester, &lease.node.path).is_none()
    {
        HolderAnswer::Grant
    } else {
        HolderAnswer::AskPerson
    }
}

/// A person's no lasts as long as the lease, whoever asks next. The holder's lasts for the cooldown.
fn stands_declined(tx: &Transaction, lease: &Lease, requester: &SessionId) -> bool {
    let negotiations = &tx.ledger.negotiations;
    negotiations.vetoes(lease).next().is_some()
        || (negotiations.about(&lease.node.id))
            .any(|it| it.requester() == *requester && was_just_declined(tx, it, lease))
}

fn was_just_declined(tx: &Transaction, negotiation: &StoredNegotiation, lease: &Lease) -> bool {
    negotiation.view.state == Declined
        && !negotiation.is_withdrawn()
        && negotiation.holder() == lease.session
        && tx.is_within(tx.policy.reach_out_cooldown, negotiation.last_turn())
}

pub(super) fn moves_by_itself(tx: &Transaction, lease: &Lease, requester: &SessionId) -> bool {
    answer(tx, lease, requester) == HolderAnswer::Grant
}

/// Asks for a lease on behalf of a refused session, as far as the autonomy level allows.
pub(super) fn ask(tx: &mut Transaction, requester: &SessionId, lease: &Lease) {
    // A person who has said no is not asked again by each retry.
    let is_vetoed = (tx.ledger.negotiations.vetoes(lease)).any(|it| it.requester() == *requester);
    if tx.policy.autonomy_level != Autonomy::Manual && !is_vetoed {
        negotiate(tx, requester, lease, Asking::Session);
    }
}

/// Asks for a lease at any level, and gives the negotiation as it then stands.
pub fn request(tx: &mut Transaction, who: &Identity, lease: &Lease) -> Negotiation {
    let asking = if who.origin == Origin::Person {
        Asking::Person
    } else {
        Asking::Session
    };
    negotiate(tx, &who.session, lease, asking)
}

/// As `request`, but the node is then free, or goes to whoever waits for it.
pub(super) fn ask_to_free(tx: &mut Transaction, who: &Identity, lease: &Lease) -> Negotiation {
    negotiate(tx, &who.session, lease, Asking::Supervisor)
}

fn negotiate(
    tx: &mut Transaction,
    requester: &SessionId,
    lease: &Lease,
    asking: Asking,
) -> Negotiation {
    follow_holder(tx, lease);
    let (has_cooldown, only_frees) = (asking == Asking::Session, asking == Asking::Supervisor);
    let stands = |negotiation: &&StoredNegotiation| {
        let just_declined = has_cooldown && was_just_declined(tx, negotiation, lease);
        negotiation.requester() == *requester
            && negotiation.holder() == lease.session
            && negotiation.only_frees == only_frees
            && (negotiation.is_live() || just_declined)
    };
    let standing = tx
        .ledger
        .negotiations
        .about(&lease.node.id)
        .find(stands)
        .cloned();
    let mut negotiation =
        standing.unwrap_or_else(|| open_negotiation(tx, requester, lease, only_frees));
    negotiation.node = current_node(tx, &negotiation.node).clone();
    if !Timer::ActivityGrain.is_running(negotiation.last_asked, tx.now) {
        negotiation.last_asked = tx.now;
    }
    if negotiation.is_live() {
        advance(tx, &mut negotiation, lease);
    }
    let last = tx.ledger.negotiations.last_reach_out(&negotiation);
    let is_cooling = last.is_some_and(|at| tx.is_within(tx.policy.reach_out_cooldown, at));
    if negotiation.is_live() && !(has_cooldown && is_cooling) {
        reach_out(tx, &mut negotiation);
    }
    tx.ledger.negotiations.store(&negotiation);
    negotiation_view(tx, &negotiation)
}

/// Applies the holder's side's present answer.
fn advance(tx: &mut Transaction, negotiation: &mut StoredNegotiation, lease: &Lease) {
    match answer(tx, lease, &negotiation.requester()) {
        HolderAnswer::Grant => hand_over(tx, negotiation, lease, None),
        HolderAnswer::Decline => decline(tx, negotiation, AUTOMATIC, &turns::policy_declines()),
        HolderAnswer::AskPerson if negotiation.view.state != Open => {
            negotiation.view.wait_until = None;
            turn(
                tx,
                negotiation,
                Open,
                AUTOMATIC,
                turns::person_may_approve(),
            );
        }
        HolderAnswer::WaitUntil(until)
            if negotiation
                .view
                .wait_until
                .is_none_or(|agreed| agreed <= tx.now) =>
        {
            negotiation.view.wait_until = Some(until);
            let seconds = until.duration_since(tx.now).as_secs().max(1);
            turn(
                tx,
                negotiation,
                Countered,
                AUTOMATIC,
                turns::wait_offered(seconds),
            );
            let wording = notices::holder_at_work(&lease.session, &lease.node.address, seconds);
            let notice = Notice::new(wording)
                .from(&lease.session)
                .about(&lease.node.id);
            notify(tx, &negotiation.requester(), notice.once(negotiation.key()));
        }
        HolderAnswer::AskPerson | HolderAnswer::WaitUntil(_) => {}
    }
}

fn decline(tx: &mut Transaction, negotiation: &mut StoredNegotiation, by: &str, why: &str) {
    turn(tx, negotiation, Declined, by, why.to_owned());
    let wording = notices::request_declined(&negotiation.node.address, why);
    notify(
        tx,
        &negotiation.requester(),
        Notice::new(wording)
            .from(&negotiation.holder())
            .about(&negotiation.node.id),
    );
}

fn hand_over(
    tx: &mut Transaction,
    negotiation: &mut StoredNegotiation,
    lease: &Lease,
    decider: Option<&Identity>,
) {
    let by = decider.map_or(AUTOMATIC, |who| &who.session);
    let (from, to) = (&lease.session, negotiation.requester());
    let how = turns::grounds(
        from,
        by,
        decider.is_some_and(|who| who.origin == Origin::Person),
    );
    negotiation.view.wait_until = None;
    if negotiation.only_frees {
        turn(tx, negotiation, Resolved, by, turns::freed(&how));
        let notice = Notice::new(notices::freed(&lease.node.address, &how));
        notify(tx, from, notice.from(&to).about(&lease.node.id));
        return end_leases(
            tx,
            std::slice::from_ref(lease),
            Resolution::Release,
            LeaseEnd::Released,
        );
    }
    turn(tx, negotiation, Resolved, by, turns::handed_over(&how));
    tx.ledger.holds.end(&lease.node.id);
    resolve_collisions(tx, &lease.node.id.0, Resolution::Handoff);
    hold(tx, &to, &lease.node, &negotiation.checkout, None);
    if lease.covers_parts {
        tx.ledger.holds.cover_parts(&lease.node.id, &to);
    }
    if lease.progress == Progress::Uncommitted && lease.checkout == negotiation.checkout {
        // The old holder's change is still in the file, and still needs guarding from git.
        tx.ledger
            .holds
            .set_progress(&lease.node.id, Progress::Uncommitted);
    }
    conclude_negotiations(tx, lease);
    let wording = |side| notices::handed_over(side, &lease.node.address, from, &to, &how);
    for (side, session, peer) in [(Side::Peer, from, &to), (Side::Actor, &to, from)] {
        notify(
            tx,
            session,
            Notice::new(wording(side)).from(peer).about(&lease.node.id),
        );
    }
    tx.log(LogEntry {
        figure: (by == AUTOMATIC).then_some(Figure::CoordinatedAutonomously),
        peer_agent: Some(tx.party(from)),
        node_id: Some(lease.node.id.to_string()),
        path: Some(lease.node.path.clone()),
        ..tx.entry(Kind::Handoff, &to, wording(Side::Actor).detail)
    });
}

/// A person's, holder's or requester's word on a negotiation.
pub fn decide(
    tx: &mut Transaction,
    who: &Identity,
    id: u64,
    decision: Decision,
) -> Result<Negotiation, Failure> {
    let mut negotiation = tx
        .ledger
        .negotiations
        .get(id)
        .cloned()
        .ok_or_else(|| errors::unknown_negotiation(id))?;
    let lease = lease_on(tx, &negotiation.node)
        .filter(|_| negotiation.is_live())
        .cloned();
    let Some(lease) = lease else {
        let state = negotiation.view.state;
        return Err(errors::negotiation_over(
            id,
            state,
            &negotiation.node.address,
        ));
    };
    if lease.session != negotiation.holder() {
        follow_holder(tx, &lease);
        return Err(orders::changed(Some(&lease.session)));
    }
    mark_present(tx, who);
    let is_person = who.origin == Origin::Person;
    let (is_holder, is_requester) = (
        who.session == lease.session,
        who.session == negotiation.requester(),
    );
    match decision {
        Decision::Approve if is_person => hand_over(tx, &mut negotiation, &lease, Some(who)),
        Decision::Accept if is_holder => hand_over(tx, &mut negotiation, &lease, Some(who)),
        Decision::Accept if is_requester && negotiation.view.state != Open => {
            turn(
                tx,
                &mut negotiation,
                Accepted,
                &who.session,
                turns::wait_agreed(),
            );
        }
        Decision::Decline if is_requester => {
            turn(
                tx,
                &mut negotiation,
                Declined,
                &who.session,
                turns::withdrawn(),
            );
        }
        Decision::Decline if is_person || is_holder => {
            negotiation.vetoed_lease = is_person.then_some(lease.since);
            let why = turns::said_no(&who.session, is_person);
            decline(tx, &mut negotiation, &who.session, &why);
        }
        Decision::Approve => {
            return Err(errors::only_a_person_approves(id));
        }
        Decision::Accept | Decision::Decline => {
            return Err(errors::not_yours_to_decide(id, &lease.session));
        }
    }
    Ok(negotiation_view(tx, &negotiation))
}

/// Expires old requests, and applies the level's rule again where an agreed wait has ended.
/// Each checkout sees to its own requests, under its own policy.
pub(super) fn sweep_negotiations(tx: &mut Transaction) {
    let live: Vec<u64> = tx.ledger.negotiations.live().map(|it| it.view.id).collect();
    for id in live {
        let Some(mut negotiation) = tx
            .ledger
            .negotiations
            .get(id)
            .filter(|negotiation| negotiation.is_live())
            .cloned()
        else {
            continue;
        };
        let lease = peer_lease_on(tx, &negotiation.requester(), &negotiation.node).cloned();
        match lease.filter(|_| tx.in_window(negotiation.last_asked)) {
            Some(lease) if lease.session != negotiation.holder() => follow_holder(tx, &lease),
            None => turn(
                tx,
                &mut negotiation,
                Expired,
                AUTOMATIC,
                turns::not_repeated(),
            ),
            Some(lease)
                if negotiation.checkout == *tx.here
                    && negotiation
                        .view
                        .wait_until
                        .is_none_or(|until| until <= tx.now) =>
            {
                advance(tx, &mut negotiation, &lease);
            }
            Some(_) => {}
        }
    }
    tx.ledger.negotiations.sweep(tx.now, &tx.ledger.holds);
}
