//! The queue for held nodes, in the order of arrival.

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_syntax::nodes::NodeId;
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use crate::node_ref::NodeRef;
use crate::rows::{Row, machine, number_key};
use crate::timers::Timer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub ticket: u64,
    pub session: SessionId,
    pub checkout: CheckoutId,
    pub nodes: Vec<NodeRef>,
    /// Leases that the wait has brought so far. They go back if it is given up.
    pub taken: Vec<NodeId>,
    pub asked: Timestamp,
}

impl Waiter {
    pub fn is_present(&self, now: Timestamp) -> bool {
        Timer::WaiterPatience.is_running(self.asked, now)
    }

    /// The node, as this waiter named it.
    pub fn wanted(&self, node: &NodeRef) -> Option<&NodeRef> {
        self.nodes.iter().find(|wanted| wanted.is(node))
    }
}

impl Row for Waiter {
    const KIND: &str = "waiter";
    type Index = ();

    fn key(&self) -> String {
        number_key(self.ticket)
    }
}

machine!(Queue, Waiter);

impl Queue {
    /// Joins the queue, or keeps a place in it.
    pub(crate) fn join(
        &mut self,
        session: &SessionId,
        checkout: &CheckoutId,
        nodes: &[NodeRef],
        now: Timestamp,
        counters: &mut Counters,
    ) -> Waiter {
        let same = |waiter: &&Waiter| {
            waiter.session == *session
                && nodes
                    .first()
                    .is_some_and(|first| waiter.wanted(first).is_some())
        };
        let place = self.rows.iter().find(same).cloned();
        let mut waiter = place.unwrap_or_else(|| Waiter {
            ticket: counters.next(Waiter::KIND),
            session: session.clone(),
            checkout: checkout.clone(),
            nodes: Vec::new(),
            taken: Vec::new(),
            asked: now,
        });
        waiter.nodes = nodes.to_vec();
        if !Timer::ActivityGrain.is_running(waiter.asked, now) {
            waiter.asked = now;
        }
        self.rows.put(waiter.clone());
        waiter
    }

    pub(crate) fn record_taken(&mut self, ticket: u64, node: &NodeId) {
        self.rows.update(&number_key(ticket), |waiter| {
            waiter.taken.push(node.clone())
        });
    }

    pub(crate) fn leave(&mut self, ticket: u64) -> Option<Waiter> {
        self.rows.remove(&number_key(ticket))
    }
}
