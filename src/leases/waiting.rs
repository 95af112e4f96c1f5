//! The queue for held nodes: first come, first served, with cycles broken.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holding::NodeRef;
use super::ledger::Step;
use super::notices::Note;
use super::rows::{Row, number_key};
use crate::api::{Failure, Kind, Party};
use crate::sessions::Identity;

/// A client asks again and again; one that has stopped asking has gone.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_GRAIN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    ticket: u64,
    pub session: String,
    checkout: String,
    nodes: Vec<NodeRef>,
    /// Leases that the wait has brought so far. They go back if it is given up.
    taken: Vec<String>,
    asked: Timestamp,
}

impl Row for Waiter {
    const KIND: &str = "waiter";

    fn key(&self) -> String {
        number_key(self.ticket)
    }
}

impl Step<'_> {
    /// Joins the queue or keeps a place in it. Gives whoever is in the way, or `None` once the
    /// session holds every node.
    pub fn wait(&mut self, who: &Identity, nodes: &[NodeRef]) -> Result<Option<Party>, Failure> {
        self.start_work(who);
        let same = |waiter: &&Waiter| {
            waiter.session == who.session
                && nodes
                    .first()
                    .is_some_and(|first| waiter.nodes.iter().any(|node| node.is(first)))
        };
        let place = self.ledger.waiters.iter().find(same).cloned();
        let mut waiter = place.unwrap_or_else(|| Waiter {
            ticket: self.ledger.next_number("waiter"),
            session: who.session.clone(),
            checkout: self.here.to_owned(),
            nodes: Vec::new(),
            taken: Vec::new(),
            asked: self.now,
        });
        waiter.nodes = nodes.to_vec();
        if !self.is_within(POLL_GRAIN, waiter.asked) {
            waiter.asked = self.now;
        }
        self.ledger.waiters.put(waiter.clone());
        for node in nodes {
            match self.peer_lease_on(&who.session, node).cloned() {
                Some(lease) => self.ask(&who.session, &lease),
                None => self.serve_waiter(node),
            }
        }
        let Some(blocker) = self.blockers(&waiter).into_iter().next() else {
            self.ledger.waiters.remove(&waiter.key());
            return Ok(None);
        };
        if let Some(peer) = self.cycle_through(&waiter) {
            let detail = format!("you and {peer} are waiting for each other, and you came last");
            let action = "yield: `leasefs release`, then wait again";
            self.leave(&waiter.key());
            self.notify(
                &who.session,
                Note::new(Kind::Negotiation, detail.clone(), action).from(&peer),
            );
            return Err(Failure::Denied(format!(
                "deadlock: {}; {action}",
                crate::api::printable(&detail)
            )));
        }
        Ok(Some(self.party(&blocker)))
    }

    /// The sessions whose leases, zones or earlier places keep the waiter waiting.
    fn blockers(&self, waiter: &Waiter) -> BTreeSet<String> {
        let blocker = |node: &NodeRef| match self.lease_on(node) {
            Some(lease) => Some(&lease.session),
            None => self
                .peer_zone_over(&waiter.session, &node.path)
                .map(|zone| &zone.session)
                .or_else(|| self.first_waiter(node).map(|first| &first.session)),
        };
        waiter
            .nodes
            .iter()
            .filter_map(blocker)
            .filter(|session| **session != waiter.session)
            .cloned()
            .collect()
    }

    /// The next session of a cycle of waits in which this waiter is the latest to come.
    fn cycle_through(&self, waiter: &Waiter) -> Option<String> {
        self.blockers(waiter).into_iter().find(|first| {
            let mut seen = BTreeSet::new();
            let mut open = vec![first.clone()];
            while let Some(session) = open.pop() {
                if session == waiter.session {
                    return true;
                }
                if seen.insert(session.clone()) {
                    let earlier =
                        self.ledger.waiters.iter().filter(|other| {
                            other.session == session && other.ticket < waiter.ticket
                        });
                    open.extend(earlier.flat_map(|other| self.blockers(other)));
                }
            }
            false
        })
    }

    /// Whose turn is next for a node.
    pub(super) fn first_waiter(&self, node: &NodeRef) -> Option<&Waiter> {
        let holder = self.lease_on(node).map(|lease| &lease.session);
        self.ledger.waiters.iter().find(|waiter| {
            Some(&waiter.session) != holder
                && self.is_within(PATIENCE, waiter.asked)
                && waiter.nodes.iter().any(|wanted| wanted.is(node))
                && self.peer_zone_over(&waiter.session, &node.path).is_none()
        })
    }

    /// Gives a free node to whoever has waited longest.
    pub(super) fn serve_waiter(&mut self, node: &NodeRef) {
        if self.lease_on(node).is_some() {
            return;
        }
        let Some(waiter) = self.first_waiter(node).cloned() else {
            return;
        };
        let node = waiter
            .nodes
            .iter()
            .find(|wanted| wanted.is(node))
            .unwrap_or(node);
        if self.hold(&waiter.session, node, &waiter.checkout, None) {
            self.ledger
                .waiters
                .update(&waiter.key(), |waiter| waiter.taken.push(node.id.clone()));
        }
    }

    pub fn stop_waiting(&mut self, session: &str) {
        for waiter in self
            .ledger
            .waiters
            .select(|waiter| waiter.session == session)
        {
            self.leave(&waiter.key());
        }
    }

    fn leave(&mut self, place: &str) {
        if let Some(waiter) = self.ledger.waiters.remove(place) {
            self.give_back(&waiter.session, &waiter.taken);
        }
    }

    pub(super) fn sweep_waiters(&mut self) {
        for waiter in self
            .ledger
            .waiters
            .select(|waiter| !self.is_within(PATIENCE, waiter.asked))
        {
            self.leave(&waiter.key());
        }
    }
}
