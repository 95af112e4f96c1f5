//! A person's orders. Each is checked against what they were shown, in the transaction that acts.

use leasefs_api::wording::{errors, log, orders};
use leasefs_api::{Decision, Failure, Kind, LogEntry, NegotiationState, Order, RepoPath};
use leasefs_host::sessions::{Identity, Origin};

use super::claims::release;
use super::lookup::lease_on;
use super::messages::send;
use super::negotiation::{ask_to_free, decide};
use super::presence::{mark_present, mark_recorded};
use crate::saved::Saved;
use crate::state::holds::Lease;
use crate::transaction::Transaction;

/// Says what was done.
pub fn obey(tx: &mut Transaction, who: &Identity, order: &Order) -> Result<String, Failure> {
    if who.origin != Origin::Person {
        return Err(orders::only_a_person());
    }
    mark_present(tx, who);
    match order {
        Order::Approve {
            negotiation,
            holder,
        } => settle(tx, who, *negotiation, holder.as_deref(), Decision::Approve),
        Order::Decline {
            negotiation,
            holder,
        } => settle(tx, who, *negotiation, holder.as_deref(), Decision::Decline),
        Order::Yield { target, holder } => {
            let lease = shown_lease(tx, target, holder.as_deref())?;
            if lease.session == who.session {
                return Err(orders::own_lease());
            }
            match ask_to_free(tx, who, &lease).state {
                NegotiationState::Declined => Err(orders::policy_declines()),
                NegotiationState::Resolved => {
                    Ok(orders::ended(&lease.session, &lease.node.address))
                }
                _ => Ok(orders::asked(&lease.session, &lease.node.address)),
            }
        }
        Order::Break { target, holder } => {
            let lease = shown_lease(tx, target, holder.as_deref())?;
            release(
                tx,
                &who.session,
                true,
                &|node| node.id == lease.node.id,
                &|_| false,
            );
            Ok(orders::ended(&lease.session, &lease.node.address))
        }
        Order::BreakZone { glob, holder } => {
            let zone = tx
                .ledger
                .zones
                .get(glob)
                .ok_or_else(|| orders::changed(None))?;
            let owner = zone.session.clone();
            check_holder(holder.as_deref(), &owner)?;
            release(tx, &who.session, true, &|_| false, &|zone| {
                zone.text() == glob
            });
            Ok(orders::ended(&owner, &log::zone(glob)))
        }
        Order::Send { session, text } => {
            if tx.ledger.presence.get(session).is_none() {
                return Err(orders::addressee_ended(session));
            }
            send(tx, who, &session.as_str().into(), text)?;
            Ok(orders::sent(session))
        }
        Order::MarkRead { message } => {
            tx.ledger.inbox.mark_read(*message);
            Ok(orders::marked_read())
        }
    }
}

/// Drops the copy of a file that this checkout shared with the others, and logs the purge.
pub fn purge(tx: &mut Transaction, who: &Identity, path: &RepoPath) {
    mark_present(tx, who);
    tx.ledger.sources.forget(path, tx.here);
    tx.log(LogEntry {
        path: Some(path.clone()),
        ..tx.entry(Kind::HumanEdit, &who.session, orders::PURGED.to_owned())
    });
}

/// Logs a save that brought back an earlier version. It is no edit, and counts as none.
pub fn log_restore(tx: &mut Transaction, saved: &Saved) {
    mark_recorded(tx, saved.entry);
    if let Some(first) = saved.changes.first() {
        tx.log(LogEntry {
            node_id: Some(first.id.to_string()),
            path: Some(saved.path.clone()),
            ..tx.entry(
                Kind::Restore,
                &saved.who.session,
                log::restored(&saved.addresses()),
            )
        });
    }
}

fn check_holder(shown: Option<&str>, holder: &str) -> Result<(), Failure> {
    if shown.is_some_and(|shown| shown != holder) {
        return Err(orders::changed(Some(holder)));
    }
    Ok(())
}

fn shown_lease(tx: &Transaction, id: &str, holder: Option<&str>) -> Result<Lease, Failure> {
    let lease = tx.ledger.holds.get(&id.into());
    let lease =
        (lease.filter(|lease| lease.is_live(tx.now))).ok_or_else(|| orders::changed(None))?;
    check_holder(holder, &lease.session)?;
    Ok(lease.clone())
}

fn settle(
    tx: &mut Transaction,
    who: &Identity,
    id: u64,
    holder: Option<&str>,
    decision: Decision,
) -> Result<String, Failure> {
    let shown = (tx.ledger.negotiations.get(id)).ok_or_else(|| errors::unknown_negotiation(id))?;
    let present = lease_on(tx, &shown.node).map(|lease| &*lease.session);
    if let Some(present) = present.filter(|it| **it != shown.view.requester) {
        check_holder(holder, present)?;
    }
    if !shown.is_live() {
        return Err(orders::already_settled(shown.view.state));
    }
    Ok(orders::decided(&decide(tx, who, id, decision)?))
}
