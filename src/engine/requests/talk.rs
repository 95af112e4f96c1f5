//! Requests between sessions.

use std::cmp::Reverse;

use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Problem;
use leasefs_api::{Decision, Done, Event, Failure, Negotiation, Reply, RepoPath};
use leasefs_leases::{self as leases, Lease};

use super::call::{Answered, Call, done};
use super::target::{self, target};

const MOST_LISTED: usize = 200;
const LONGEST_NAME: usize = 64;

pub fn send(call: &Call, session: &str, text: &str) -> Answered {
    let to = target::session(call.checkout, session)?;
    call.checkout.fleet.transact(|tx| {
        let is_this = |event: &Event| event.text.as_deref() == Some(text);
        if call.is_repeat && leases::unread(tx, &to).iter().any(is_this) {
            return Ok(());
        }
        leases::send(tx, &call.who, &to, text)
    })??;
    done(Success::Sent, vec![session.to_owned()])
}

pub fn watch(call: &mut Call, typed: &RepoPath) -> Answered {
    let what = target(call, typed)?.what;
    let name = what.name();
    (call.checkout.fleet).transact(|tx| leases::watch(tx, &call.who, what))?;
    done(Success::Watching, vec![name])
}

pub fn ask_to_yield(call: &mut Call, typed: &RepoPath) -> Answered {
    let (what, who) = (target(call, typed)?.what, &call.who);
    let (asked, zone_owner) = call.checkout.fleet.transact(|tx| {
        leases::mark_present(tx, who);
        let held: Vec<Lease> = tx.ledger.holds.select(|lease| {
            lease.session != who.session && lease.is_live(tx.now) && what.covers(&lease.node)
        });
        let held = held.iter().take(MOST_LISTED);
        let asked: Vec<Negotiation> = held.map(|lease| leases::request(tx, who, lease)).collect();
        (asked, leases::ask_for_zone(tx, &who.session, &what))
    })?;
    let (name, mut lines) = (what.name(), Vec::new());
    lines.extend(asked.iter().map(Success::Negotiation));
    lines.extend(zone_owner.as_deref().map(Success::AskedForZone));
    if lines.is_empty() {
        lines.push(Success::NobodyToAsk(&name));
    }
    let message = lines
        .iter()
        .map(Success::to_string)
        .collect::<Vec<_>>()
        .join("\n");
    let targets = asked.iter().map(|it| it.node_id.clone()).collect();
    Ok(Reply::Done(Done {
        message,
        targets,
        way_back: None,
    })
    .into())
}

/// The newest few, oldest first.
pub fn handoffs(call: &Call) -> Reply {
    let mut all: Vec<Negotiation> = (call.checkout.fleet).peek(|tx| {
        tx.ledger
            .negotiations
            .iter()
            .map(|it| leases::negotiation_view(tx, it))
            .collect()
    });
    all.sort_by_key(|negotiation| Reverse((negotiation.state.is_live(), negotiation.id)));
    all.truncate(MOST_LISTED);
    all.sort_by_key(|negotiation| negotiation.id);
    Reply::Handoffs(all)
}

pub fn decide(call: &Call, id: u64, decision: Decision) -> Answered {
    let negotiation =
        (call.checkout.fleet).transact(|tx| leases::decide(tx, &call.who, id, decision))??;
    done(
        Success::Negotiation(&negotiation),
        vec![negotiation.node_id.clone()],
    )
}

pub fn simulate_collision(call: &mut Call, node: String, peer: &str) -> Answered {
    let nodes = target(call, &node.into())?.nodes;
    let node = nodes
        .first()
        .ok_or_else(|| Failure::from(Problem::NotOneNode))?;
    let peer: String = peer.chars().take(LONGEST_NAME).collect();
    call.checkout.fleet.transact(|tx| {
        leases::mark_present(tx, &call.who);
        leases::simulate_collision(tx, &call.who.session, node, &peer);
    })?;
    done(Success::Simulated, vec![node.id.to_string()])
}
