//! Asks the daemon for everything that one rendering of the page shows.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::{
    Client, DraftView, Failure, Figure, LeaseView, LogEntry, LogQuery, Negotiation, NodeView,
    RepoPath, Report, Request, Status, Trends,
};

const TREND_STEPS: u32 = 30;
const MOST_FILES: usize = 20;
const MOST_DRAFTS: u32 = 6;
pub const MOST_EVENTS: u32 = 100;

/// What the viewer chose to look at.
#[derive(Clone, Copy)]
pub struct Selection {
    pub window: Duration,
    /// Narrows the events to those behind one figure.
    pub figure: Option<Figure>,
}

impl Selection {
    pub fn start(self) -> Timestamp {
        Timestamp::now()
            .checked_sub(self.window)
            .unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

pub struct Observed {
    pub selection: Selection,
    pub now: Timestamp,
    pub status: Status,
    pub report: Report,
    pub trends: Trends,
    /// Oldest first.
    pub events: Vec<LogEntry>,
    pub negotiations: Vec<Negotiation>,
    pub drafts: Vec<DraftView>,
    /// The nodes of the files that were leased in last, by path.
    pub outlines: Vec<(RepoPath, Vec<NodeView>)>,
}

pub fn observe(client: &Client, selection: Selection) -> Result<Observed, Failure> {
    let Selection { window, figure } = selection;
    let status: Status = client.ask(Request::Status)?;
    // A file may be gone, or exist only in another checkout. Its leases still show.
    let outline = |path: &RepoPath| {
        let nodes = client.ask(Request::Nodes { path: path.clone() });
        (path.clone(), nodes.unwrap_or_default())
    };
    Ok(Observed {
        selection,
        report: client.ask(Request::Report { window })?,
        trends: client.ask(Request::Trends {
            window,
            buckets: TREND_STEPS,
        })?,
        events: client.ask(Request::Log(LogQuery {
            after: None,
            since: Some(selection.start()),
            figure,
            limit: MOST_EVENTS,
            ..LogQuery::default()
        }))?,
        negotiations: client.ask(Request::Handoffs)?,
        drafts: client.ask(Request::Drafts {
            replaced: false,
            path: None,
            limit: MOST_DRAFTS,
        })?,
        outlines: busiest_files(&status.leases)
            .into_iter()
            .map(outline)
            .collect(),
        status,
        now: Timestamp::now(),
    })
}

/// Chosen by their latest lease, and then put in order of path so that they do not jump about.
fn busiest_files(leases: &[LeaseView]) -> Vec<&RepoPath> {
    let mut latest = HashMap::new();
    for lease in leases {
        let since = latest.entry(&lease.path).or_insert(lease.since);
        *since = lease.since.max(*since);
    }
    let mut files: Vec<_> = latest.keys().copied().collect();
    files.sort_by_key(|path| (Reverse(latest[path]), *path));
    files.truncate(MOST_FILES);
    files.sort();
    files
}
