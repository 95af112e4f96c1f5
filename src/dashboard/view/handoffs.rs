//! Negotiations as timelines, and the two changes that a person decides between.

use std::cmp::Reverse;

use askama::Template;
use leasefs_api::{AuthoredChange, HandoffView, NegotiationState, Overview};

use super::diff::Diff;
use super::pager::Paged;
use super::viewer::{Viewer, Who};
use super::words::{NodeName, When};

const HANDOFFS_A_PAGE: usize = 3;

pub struct Handoff {
    pub id: u64,
    pub pending: bool,
    pub only_frees: bool,
    pub node: NodeName,
    pub holder: Who,
    pub requester: Who,
    /// When the wait that the requester was offered ends.
    pub wait: Option<When>,
    pub steps: Vec<Step>,
    pub evidence_link: String,
}

pub struct Step {
    pub state: NegotiationState,
    pub note: String,
    pub when: When,
}

impl Handoff {
    fn new(view: &HandoffView, viewer: &Viewer) -> Self {
        let asked = &view.negotiation;
        let steps = asked.turns.iter().map(|turn| Step {
            state: turn.state,
            note: viewer.words(&turn.note),
            when: viewer.when(turn.at),
        });
        let contest = [
            ("holder", asked.holder.as_str()),
            ("requester", &asked.requester),
            ("path", &view.path.key()),
            ("node", &asked.node_id),
        ];
        let wait = asked.wait_until.filter(|until| *until > viewer.now);
        Self {
            id: asked.id,
            pending: asked.state.is_live(),
            only_frees: view.only_frees,
            node: NodeName::new(&asked.address),
            holder: viewer.who(&asked.holder),
            requester: viewer.who(&asked.requester),
            wait: wait.map(|until| viewer.when(until)),
            steps: steps.collect(),
            evidence_link: viewer.address.detail("evidence", &contest),
        }
    }
}

/// Oldest first, so that a new request never slides in under a pointer that is about to click.
pub fn pending(overview: &Overview, viewer: &Viewer) -> Paged<Handoff> {
    let all = overview.survey.handoffs.iter();
    let live = all.filter(|it| it.negotiation.state.is_live()).collect();
    Paged::of(live, viewer.address, "handoffs", HANDOFFS_A_PAGE, |it| {
        Handoff::new(it, viewer)
    })
}

pub fn settled(overview: &Overview, viewer: &Viewer) -> Paged<Handoff> {
    let all = overview.survey.handoffs.iter();
    let mut over: Vec<_> = all.filter(|it| !it.negotiation.state.is_live()).collect();
    over.sort_by_key(|it| Reverse(it.negotiation.turns.last().map(|turn| turn.at)));
    Paged::of(over, viewer.address, "settled", HANDOFFS_A_PAGE, |it| {
        Handoff::new(it, viewer)
    })
}

#[derive(Template)]
#[template(path = "evidence.html")]
pub struct Evidence {
    holder: Who,
    changes: Vec<Diff>,
    requester: Who,
    drafts: Vec<Diff>,
}

impl Evidence {
    /// Each side with its changes of the one node.
    pub fn new(held: (Who, &[AuthoredChange]), wanted: (Who, &[AuthoredChange])) -> Self {
        Self {
            holder: held.0,
            changes: held.1.iter().map(Diff::of_change).collect(),
            requester: wanted.0,
            drafts: wanted.1.iter().map(Diff::of_change).collect(),
        }
    }
}
