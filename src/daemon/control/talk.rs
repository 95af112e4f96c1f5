//! Requests between sessions.

use std::cmp::Reverse;

use super::target::Target;
use super::{Answer, Call, done, done_to};
use crate::api::RepoPath;
use crate::api::{Decision, Failure, Negotiation, Reply, printable};
use crate::leases::Lease;

const MOST_LISTED: usize = 200;
const LONGEST_NAME: usize = 64;

fn summary(negotiation: &Negotiation) -> String {
    let note = negotiation.turns.last().map_or("", |turn| &turn.note);
    printable(&format!(
        "negotiation {} over {} is {}: {note}",
        negotiation.id, negotiation.node_id, negotiation.state
    ))
}

impl Call<'_> {
    pub(super) fn send(&self, session: &str, text: &str) -> Answer {
        self.known_session(session)?;
        self.daemon
            .fleet
            .transact(|step| crate::leases::send(step, &self.who, &session.into(), text))??;
        done_to("sent to", vec![session.to_owned()])
    }

    pub(super) fn watch(&self, typed: &RepoPath) -> Answer {
        let what = self.target(typed)?.what;
        let name = what.name();
        self.daemon
            .fleet
            .transact(|step| crate::leases::watch(step, &self.who, what))?;
        done_to("watching", vec![name])
    }

    pub(super) fn ask_to_yield(&self, typed: &RepoPath) -> Answer {
        let (Target { what, .. }, who) = (self.target(typed)?, &self.who);
        let (asked, zone_owner) = self.daemon.fleet.transact(|step| {
            crate::leases::greet(step, who);
            let held: Vec<Lease> = step.ledger.holds.select(|lease| {
                lease.session != who.session && lease.is_live(step.now) && what.covers(&lease.node)
            });
            let asked: Vec<Negotiation> = held
                .iter()
                .take(MOST_LISTED)
                .map(|lease| crate::leases::request(step, who, lease))
                .collect();
            (
                asked,
                crate::leases::ask_for_zone(step, &who.session, &what),
            )
        })?;
        let mut lines: Vec<String> = asked.iter().map(summary).collect();
        lines.extend(
            zone_owner.map(|owner| format!("asked {} to release the zone", printable(&owner))),
        );
        if lines.is_empty() {
            lines.push(format!(
                "no peer holds {}; go ahead",
                printable(&what.name())
            ));
        }
        done(
            lines.join("\n"),
            asked
                .into_iter()
                .map(|negotiation| negotiation.node_id)
                .collect(),
        )
    }

    /// The newest few, oldest first.
    pub(super) fn handoffs(&self) -> Reply {
        let mut all: Vec<Negotiation> = self.daemon.fleet.peek(|step| {
            step.ledger
                .negotiations
                .iter()
                .map(|talk| talk.view.clone())
                .collect()
        });
        all.sort_by_key(|negotiation| Reverse((negotiation.state.is_live(), negotiation.id)));
        all.truncate(MOST_LISTED);
        all.sort_by_key(|negotiation| negotiation.id);
        Reply::Handoffs(all)
    }

    pub(super) fn decide(&self, id: u64, decision: Decision) -> Answer {
        let negotiation = self
            .daemon
            .fleet
            .transact(|step| crate::leases::decide(step, &self.who, id, decision))??;
        done(summary(&negotiation), vec![negotiation.node_id])
    }

    pub(super) fn simulate_collision(&self, node: String, peer: &str) -> Answer {
        let nodes = self.target(&node.into())?.nodes;
        let node = nodes.first().ok_or_else(|| {
            Failure::Error("name one node; `leasefs nodes FILE` lists them".to_owned())
        })?;
        let peer: String = peer.chars().take(LONGEST_NAME).collect();
        self.daemon.fleet.transact(|step| {
            crate::leases::greet(step, &self.who);
            crate::leases::simulate_collision(step, &self.who.session, node, &peer);
        })?;
        done(
            "a simulated collision is in your inbox; see `leasefs inbox`",
            vec![node.id.to_string()],
        )
    }
}
