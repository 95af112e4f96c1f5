//! Refused saves: one row for a session's tries at one file, and the diff of each.

use askama::Template;
use jiff::Timestamp;
use leasefs_api::{DraftText, DraftView, Overview, RepoPath, Tries, shell_word};

use super::diff::Diff;
use super::pager::Paged;
use super::viewer::{Viewer, Who};
use super::words::{When, without_file};
use crate::address::Address;

const MOST_EARLIER: usize = 20;

pub struct Row {
    /// The same from one try to the next, so that an opened row stays open.
    pub key: String,
    pub path: RepoPath,
    pub who: Who,
    pub is_live: bool,
    pub count: usize,
    pub state: String,
    pub reason: String,
    pub when: When,
    pub link: String,
}

impl Row {
    pub fn new(Tries { latest, count }: &Tries, viewer: &Viewer) -> Self {
        Self {
            key: format!("{} {}", latest.session, latest.path.key()),
            path: latest.path.clone(),
            who: viewer.who(&latest.session),
            is_live: viewer.is_live(&latest.session),
            count: *count,
            state: latest.state.clone(),
            reason: without_file(&viewer.words(&latest.reason), &latest.path),
            when: viewer.when(latest.at),
            link: viewer.address.detail(&format!("tries/{}", latest.id), &[]),
        }
    }
}

pub fn rows(overview: &Overview, viewer: &Viewer) -> Paged<Row> {
    Paged::from_page(&overview.drafts, viewer.address, "refusals", |it| {
        Row::new(it, viewer)
    })
}

#[derive(Template)]
#[template(path = "draft.html")]
pub struct Draft {
    id: u64,
    diff: Diff,
    /// Each with its id and the link to its diff.
    earlier: Vec<(u64, When, String)>,
    more_earlier: usize,
    path: String,
}

impl Draft {
    pub fn new(text: &DraftText, earlier: &[DraftView], address: &Address, now: Timestamp) -> Self {
        let row = |draft: &DraftView| {
            let link = address.detail(&format!("drafts/{}", draft.id), &[]);
            (draft.id, When::new(draft.at, now), link)
        };
        Self {
            id: text.draft.id,
            diff: Diff::of_draft(text),
            earlier: earlier.iter().take(MOST_EARLIER).map(row).collect(),
            more_earlier: earlier.len().saturating_sub(MOST_EARLIER),
            path: shell_word(&text.draft.path.key()),
        }
    }
}
