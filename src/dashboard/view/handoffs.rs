//! Negotiations as timelines: those that await an answer, and the last few that have one.

use std::cmp::Reverse;

use super::{NodeName, Observed, Palette, When, Who};
use crate::api::{Negotiation, NegotiationState, printable};

const MOST_PENDING: usize = 20;
const MOST_SETTLED: usize = 5;

pub struct Handoffs {
    pub pending: Vec<Handoff>,
    pub pending_count: usize,
    pub settled: Vec<Handoff>,
}

pub struct Handoff {
    pub id: u64,
    pub pending: bool,
    pub node: NodeName,
    pub holder: Who,
    pub requester: Who,
    /// When the wait that the requester was offered ends.
    pub wait: Option<When>,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub state: NegotiationState,

    pub note: String,
    pub when: When,
}

impl Handoffs {
    pub fn new(observed: &Observed, palette: &Palette) -> Self {
        let now = observed.now;
        let handoff = |negotiation: &Negotiation| {
            let steps = negotiation.turns.iter().map(|turn| Step {
                state: turn.state,

                note: printable(&turn.note),
                when: When::new(turn.at, now),
            });
            let wait = negotiation.wait_until.filter(|until| *until > now);
            Handoff {
                id: negotiation.id,
                pending: negotiation.state.is_live(),
                node: NodeName::new(&negotiation.node_id),
                holder: palette.who(&negotiation.holder),
                requester: palette.who(&negotiation.requester),
                wait: wait.map(|until| When::new(until, now)),
                steps: steps.collect(),
            }
        };
        let (mut pending, mut settled): (Vec<_>, Vec<_>) = observed
            .negotiations
            .iter()
            .partition(|negotiation| negotiation.state.is_live());
        // Oldest first, so that a new request never slides in under a pointer that is about to click.
        pending.sort_by_key(|negotiation| negotiation.id);
        settled.sort_by_key(|negotiation| Reverse(negotiation.turns.last().map(|turn| turn.at)));
        Self {
            pending_count: pending.len(),
            pending: pending
                .into_iter()
                .take(MOST_PENDING)
                .map(handoff)
                .collect(),
            settled: settled
                .into_iter()
                .take(MOST_SETTLED)
                .map(handoff)
                .collect(),
        }
    }
}
