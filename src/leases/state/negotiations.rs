//! Requests for a peer's lease, each with its turns.

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::{Negotiation, NegotiationState, RepoPath, Turn};
use leasefs_syntax::nodes::NodeId;
use serde::{Deserialize, Serialize};

use super::holds::{Holds, Lease};
use crate::node_ref::NodeRef;
use crate::rows::{Row, machine, number_key};
use crate::timers::Timer;

const MOST_TURNS: usize = 20;

/// A stored negotiation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredNegotiation {
    pub view: Negotiation,
    pub node: NodeRef,
    /// The requester's checkout, which a lease that moves takes on.
    pub checkout: CheckoutId,
    pub last_asked: Timestamp,
    pub reached_out: Option<Timestamp>,
    /// The requester wants the node freed, and does not want it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_frees: bool,
    /// A person declined it, which stands for as long as the lease that began at this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vetoed_lease: Option<Timestamp>,
}

impl StoredNegotiation {
    pub fn new(
        id: u64,
        requester: &SessionId,
        lease: &Lease,
        checkout: &CheckoutId,
        now: Timestamp,
    ) -> Self {
        let view = Negotiation {
            id,
            state: NegotiationState::Open,
            node_id: lease.node.id.to_string(),
            address: lease.node.address.clone(),
            holder: lease.session.to_string(),
            requester: requester.to_string(),
            opened: now,
            wait_until: None,
            turns: Vec::new(),
        };
        Self {
            view,
            node: lease.node.clone(),
            checkout: checkout.clone(),
            last_asked: now,
            reached_out: None,
            only_frees: false,
            vetoed_lease: None,
        }
    }

    pub fn holder(&self) -> SessionId {
        self.view.holder.as_str().into()
    }

    pub fn requester(&self) -> SessionId {
        self.view.requester.as_str().into()
    }

    pub fn is_live(&self) -> bool {
        self.view.state.is_live()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.view.state == NegotiationState::Declined
            && (self.view.turns.last()).is_some_and(|turn| turn.by == self.view.requester)
    }

    pub fn last_turn(&self) -> Timestamp {
        self.view
            .turns
            .last()
            .map_or(self.view.opened, |turn| turn.at)
    }

    /// Returns false for a wait that is offered again, which replaces the last offer.
    pub fn take_turn(&mut self, turn: Turn) -> bool {
        let repeats = turn.state == NegotiationState::Countered && self.view.state == turn.state;
        if repeats || self.view.turns.len() >= MOST_TURNS {
            self.view.turns.pop();
        }
        self.view.state = turn.state;
        self.view.turns.push(turn);
        !repeats
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Node(NodeId),
    ReachedOut(RepoPath),
    Live,
    Ended(Timestamp),
}

impl Row for StoredNegotiation {
    const KIND: &str = "negotiation";
    type Index = Index;

    fn key(&self) -> String {
        number_key(self.view.id)
    }

    fn indexes(&self) -> Vec<Index> {
        let stage = if self.is_live() {
            Index::Live
        } else {
            Index::Ended(self.last_turn())
        };
        let mut indexes = vec![Index::Node(self.node.id.clone()), stage];
        indexes.extend(
            self.reached_out
                .map(|_| Index::ReachedOut(self.node.path.clone())),
        );
        indexes
    }
}

machine!(Negotiations, StoredNegotiation);

impl Negotiations {
    pub fn get(&self, id: u64) -> Option<&StoredNegotiation> {
        self.rows.get(&number_key(id))
    }

    pub fn about<'a>(
        &'a self,
        node: &NodeId,
    ) -> impl Iterator<Item = &'a StoredNegotiation> + use<'a> {
        self.rows.under(&Index::Node(node.clone()))
    }

    /// The requests for this lease that a person has declined.
    pub fn vetoes<'a>(&'a self, lease: &'a Lease) -> impl Iterator<Item = &'a StoredNegotiation> {
        (self.about(&lease.node.id)).filter(|it| it.vetoed_lease == Some(lease.since))
    }

    pub fn live(&self) -> impl Iterator<Item = &StoredNegotiation> {
        self.rows.under(&Index::Live)
    }

    /// When this requester last reached out to this holder over any node of the file.
    pub fn last_reach_out(&self, like: &StoredNegotiation) -> Option<Timestamp> {
        self.rows
            .under(&Index::ReachedOut(like.node.path.clone()))
            .filter(|other| {
                other.view.holder == like.view.holder && other.view.requester == like.view.requester
            })
            .filter_map(|other| other.reached_out)
            .max()
    }

    pub(crate) fn store(&mut self, negotiation: &StoredNegotiation) {
        self.rows.put(negotiation.clone());
    }

    pub(crate) fn sweep(&mut self, now: Timestamp, holds: &Holds) {
        let mut old = (self.rows).due(Index::Ended, Timer::EndedNegotiation.cutoff(now));
        old.retain(|it| {
            (holds.get(&it.node.id)).is_none_or(|held| it.vetoed_lease != Some(held.since))
        });
        self.rows.remove_all(old);
    }
}
