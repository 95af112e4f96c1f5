//! What waits for the person, and what they have discarded and may yet take back.

use leasefs_api::ids::EntryId;
use leasefs_api::wording::answers::way_back;
use leasefs_api::{Overview, Tries};

use super::drafts::Row;
use super::handoffs::{self, Handoff};
use super::pager::Paged;
use super::sessions::{Card, Message, is_found};
use super::viewer::{Viewer, Who};
use super::words::{When, counted};
use crate::discards::Discard;

const ROWS_A_PAGE: usize = 5;

pub struct Needs {
    /// Whatever the search or the session that is chosen.
    pub count: usize,
    /// How many of those this view leaves out.
    pub hidden: usize,
    pub whole_link: String,
    pub replies: Paged<Message>,
    pub handoffs: Paged<Handoff>,
    pub stuck: Paged<Row>,
    pub finished: Paged<Card>,
    pub discarded: Paged<Discarded>,
}

pub struct Discarded {
    pub id: u64,
    pub who: Who,
    pub files: String,
    pub when: When,
    pub command: String,
}

impl Needs {
    pub fn new(overview: &Overview, discards: &[Discard], viewer: &Viewer) -> Self {
        let (address, survey) = (viewer.address, &overview.survey);
        let scope = &address.scope;
        // The person's own requests wait for the holder.
        let asked =
            (survey.handoffs.iter()).filter(|it| it.negotiation.state.is_live() && !it.only_frees);
        let replies = (survey.replies.iter()).filter(|it| scope.includes(&[&it.from], &[&it.text]));
        let replies = Vec::from_iter(replies);
        let stuck = Vec::from_iter(overview.stuck.iter().filter(|Tries { latest, .. }| {
            scope.includes(
                &[&latest.session],
                &[&latest.path.to_string(), &latest.reason],
            )
        }));
        let is_on_a_branch = |session| {
            viewer
                .branches
                .sent
                .get(session)
                .is_some_and(|it| it.is_whole)
        };
        let left = (overview.work.iter()).filter(|it| it.ended && !is_on_a_branch(&it.session));
        let mut finished = Vec::from_iter(left.clone().filter(|it| is_found(it, overview, viewer)));
        let count =
            survey.open_handoffs + survey.replies.len() + overview.stuck.len() + left.count();
        let shown = asked.count() + replies.len() + stuck.len() + finished.len();
        // A session's own view has its work at the top already.
        finished.retain(|_| scope.session.is_none());
        let discards = (discards.iter())
            .filter(|it| it.at >= address.start() && scope.includes(&[&it.session], &[]));
        let discarded = |discard: &Discard| {
            let [first, last] = discard.entries;
            Discarded {
                id: first,
                who: viewer.who(&discard.session),
                files: counted(discard.files, "file"),
                when: viewer.when(discard.at),
                command: way_back(EntryId(first), EntryId(last)).replace('`', ""),
            }
        };
        Self {
            count,
            hidden: count.saturating_sub(shown),
            whole_link: address.afresh(&[]),
            handoffs: handoffs::pending(overview, viewer),
            replies: Paged::of(replies, address, "replies", ROWS_A_PAGE, |it| {
                Message::new(it, viewer)
            }),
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
