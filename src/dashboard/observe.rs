//! Asks the engine for everything that one rendering of the page shows.

use std::path::Path;

use jiff::Timestamp;
use leasefs_api::{
    AuthoredChange, DraftText, DraftView, Failure, LogEntry, LogQuery, Overview, OverviewQuery,
    RepoPath, Request, Scope, Trends,
};
use leasefs_client::Client;

use super::address::Address;

const TREND_STEPS: u32 = 30;
/// Events are counted up to this many, since a search has to read each one.
pub const MOST_EVENTS: u32 = 1_000;
/// How far back a file's drafts are looked through.
const MOST_DRAFTS: u32 = 1_000;

pub struct Observed {
    pub now: Timestamp,
    pub overview: Overview,
    pub trends: Trends,
    /// Oldest first.
    pub events: Vec<LogEntry>,
}

pub fn observe(client: &Client, address: &Address) -> Result<Observed, Failure> {
    let (client, window) = (client, address.window);
    let mut query = OverviewQuery {
        scope: address.scope.clone(),
        lease_page: address.page("leases"),
        draft_page: address.page("refusals"),
        message_page: address.page("messages"),
        ..OverviewQuery::default()
    };
    let events: Vec<LogEntry> = client.ask(Request::Log(LogQuery {
        after: None,
        before: address.before(),
        scope: address.scope.clone(),
        since: Some(address.start()),
        figure: address.figure,
        limit: MOST_EVENTS,
    }))?;
    let buckets = TREND_STEPS;
    let trends: Trends = client.ask(Request::Trends { window, buckets })?;
    (query.node_ids).extend(events.iter().filter_map(|entry| entry.node_id.clone()));
    (query.node_ids).extend(trends.hotspots.iter().map(|(id, _)| id.clone()));
    Ok(Observed {
        overview: overview(client, query)?,
        trends,
        events,
        now: Timestamp::now(),
    })
}

/// Every session, and the lists of one.
pub fn overview_of(client: &Client, session: Option<&str>) -> Result<Overview, Failure> {
    overview(
        client,
        OverviewQuery {
            scope: Scope {
                session: session.map(str::to_owned),
                ..Scope::default()
            },
            ..OverviewQuery::default()
        },
    )
}

/// As [`overview_of`], with the session of every chat.
pub fn overview_with_chats(client: &Client) -> Result<Overview, Failure> {
    let query = OverviewQuery {
        wants_chats: true,
        ..OverviewQuery::default()
    };
    overview(client, query)
}

/// A client of the checkout where a session last acted, if that is a workspace of this one.
pub fn client_at(client: &Client, overview: &Overview, session: &str) -> Client {
    let view = overview
        .status
        .sessions
        .iter()
        .find(|it| it.party.session == session);
    let folder = view.and_then(|it| Some(Path::new(it.checkout.split_once(':')?.1)));
    let inside = folder.filter(|it| it.starts_with(client.root()));
    (inside.and_then(|it| Client::find_from(it).ok())).unwrap_or_else(|| client.clone())
}

fn overview(client: &Client, query: OverviewQuery) -> Result<Overview, Failure> {
    Ok(*client.ask::<Box<Overview>>(Request::Overview(query))?)
}

/// A session's uncommitted work.
pub struct Work {
    pub session: String,
    pub has_ended: bool,
    pub changes: Vec<AuthoredChange>,
}

impl Work {
    pub fn observe(client: &Client, overview: &Overview, session: &str) -> Result<Self, Failure> {
        let summary = overview.work.iter().find(|it| it.session == session);
        let diff = || {
            client.ask(Request::Diff {
                session: Some(session.to_owned()),
            })
        };
        Ok(Self {
            session: session.to_owned(),
            has_ended: summary.is_some_and(|it| it.ended),
            changes: summary.map(|_| diff()).transpose()?.unwrap_or_default(),
        })
    }

    /// Differs when a person would have to look again.
    pub fn digest(&self) -> String {
        let changes = self.changes.iter().map(|it| (&it.address, &it.diff));
        let shown = (&self.session, self.has_ended, changes.collect::<Vec<_>>());
        blake3::hash(&serde_json::to_vec(&shown).unwrap_or_default()).to_string()
    }
}

/// A session's drafts of one file, newest first.
pub fn drafts_of(
    client: &Client,
    session: &str,
    path: &RepoPath,
) -> Result<Vec<DraftView>, Failure> {
    let mut drafts: Vec<DraftView> = client.ask(Request::Drafts {
        replaced: false,
        path: Some(path.clone()),
        limit: MOST_DRAFTS,
    })?;
    drafts.retain(|draft| draft.session == session);
    Ok(drafts)
}

pub fn draft(client: &Client, id: u64) -> Result<DraftText, Failure> {
    client.ask(Request::Draft { id })
}
