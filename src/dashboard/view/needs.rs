//! What waits for the person, and what they have discarded and may yet take back.

use std::sync::Arc;

use leasefs_api::ids::EntryId;
use leasefs_api::wording::answers::way_back;
use leasefs_api::{Overview, WorkSummary};

use super::drafts::Row;
use super::handoffs::{self, Handoff};
use super::pager::Paged;
use super::sessions::Card;
use super::viewer::{Viewer, Who};
use super::words::{When, counted};
use crate::actions::Discard;

const ROWS_A_PAGE: usize = 5;

pub struct Needs {
    pub count: usize,
    pub handoffs: Paged<Handoff>,
    pub stuck: Paged<Row>,
    pub finished: Paged<Card>,
    pub discarded: Paged<Discarded>,
}

pub struct Discarded {
    pub id: u64,
    pub who: Who,
    pub changes: String,
    pub when: When,
    pub command: String,
}

impl Needs {
    pub fn new(overview: &Overview, discards: &[Arc<Discard>], viewer: &Viewer) -> Self {
        let address = viewer.address;
        // The person's own requests wait for the holder.
        let asked = (overview.survey.handoffs.iter())
            .filter(|it| it.negotiation.state.is_live() && !it.only_frees);
        let stuck: Vec<_> = overview.stuck.iter().collect();
        // A session's own view has its work at the top already.
        let is_left =
            |it: &&WorkSummary| it.ended && it.is_in_scope && address.scope.session.is_none();
        let finished: Vec<_> = overview.work.iter().filter(is_left).collect();
        let discards =
            (discards.iter()).filter(|it| address.scope.includes(&[&it.work.session], &[]));
        let discarded = |discard: &Arc<Discard>| {
            let [first, last] = discard.entries;
            Discarded {
                id: first,
                who: viewer.who(&discard.work.session),
                changes: counted(discard.work.changes.len(), "change"),
                when: viewer.when(discard.at),
                command: way_back(EntryId(first), EntryId(last)).replace('`', ""),
            }
        };
        Self {
            count: asked.count() + stuck.len() + finished.len(),
            handoffs: handoffs::pending(overview, viewer),
            stuck: Paged::of(stuck, address, "stuck", ROWS_A_PAGE, |it| {
                Row::new(it, viewer)
            }),
            finished: Paged::of(finished, address, "finished", ROWS_A_PAGE, |it| {
                Card::new(&it.session, overview, viewer)
            }),
            discarded: Paged::of(
                discards.collect(),
                address,
                "discarded",
                ROWS_A_PAGE,
                discarded,
            ),
        }
    }
}
