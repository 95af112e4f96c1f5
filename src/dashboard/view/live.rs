//! The whole page: the team's view, or one session's.

use std::path::Path;

use askama::Template;
use leasefs_api::{Failure, RepoPath, printable};

use super::pager::Paged;
use super::viewer::Viewer;
use super::words::{NodeName, window_choices};
use super::{activity, drafts, figures, files, handoffs, needs, profile, sessions, workspaces};
use crate::address::Address;
use crate::branches::Branches;
use crate::discards::Discard;
use crate::observe::Observed;

#[derive(Template)]
#[template(path = "page.html")]
pub struct Document {
    repository: String,
    root: RepoPath,
    search: String,
    live: Option<Live>,
    trouble: String,
}

impl Document {
    pub fn new(root: &Path, address: &Address, live: Result<Live, Failure>) -> Self {
        Self {
            repository: RepoPath::from(root.file_name().unwrap_or_default()).to_string(),
            root: root.into(),
            search: address.scope.search.clone(),
            trouble: live
                .as_ref()
                .err()
                .map(Failure::to_string)
                .unwrap_or_default(),
            live: live.ok(),
        }
    }
}

/// The part of the page that the script keeps current.
#[derive(Template)]
#[template(path = "live.html")]
pub struct Live {
    /// The branch and the settings that decide what happens next.
    facts: Vec<(&'static str, String)>,
    windows: Vec<Window>,
    warnings: Vec<String>,
    is_searched: bool,
    /// In the view of one session.
    profile: Option<profile::Profile>,
    workspaces: workspaces::Workspaces,
    needs: needs::Needs,
    tiles: Vec<figures::Tile>,
    sessions: Paged<sessions::Card>,
    zones: Paged<sessions::Zone>,
    messages: Paged<sessions::Message>,
    hotspots: Vec<(NodeName, u64)>,
    settled: Paged<handoffs::Handoff>,
    map: files::Map,
    drafts: Paged<drafts::Row>,
    activity: activity::Activity,
    usage_link: String,
}

struct Window {
    name: String,
    link: String,
    chosen: bool,
}

impl Live {
    pub fn new(
        observed: &Observed,
        branches: &Branches,
        address: &Address,
        discards: &[Discard],
    ) -> Self {
        let overview = &observed.overview;
        let viewer = &Viewer::new(overview, branches, address, observed.now);
        let (status, scope) = (&overview.status, &address.scope);
        let facts = [
            ("Branch", status.mount.branch.as_ref()),
            ("Mode", Some(&status.mount.mode)),
            ("Autonomy", Some(&status.mount.autonomy_level)),
        ];
        let facts = (facts.into_iter()).filter_map(|(name, value)| Some((name, printable(value?))));
        let window = |(name, chosen): (String, bool)| Window {
            link: if chosen {
                address.with(&[])
            } else {
                address.with(&[("window", &name), ("before", "")])
            },
            name,
            chosen,
        };
        let hotspots = observed.trends.hotspots.iter().filter_map(|(id, count)| {
            let node = overview.survey.addresses.get(id).unwrap_or(id);
            scope
                .includes(&[], &[node])
                .then(|| (NodeName::new(node), *count))
        });
        Self {
            facts: facts.collect(),
            windows: window_choices(address.window)
                .into_iter()
                .map(window)
                .collect(),
            warnings: status
                .warnings
                .iter()
                .chain(&branches.warnings)
                .map(|text| printable(text))
                .collect(),
            is_searched: !scope.search.is_empty(),
            profile: (scope.session.as_ref())
                .map(|name| profile::Profile::new(name, overview, viewer)),
            workspaces: workspaces::Workspaces::new(overview, viewer),
            needs: needs::Needs::new(overview, discards, viewer),
            tiles: figures::tiles(observed, address),
            sessions: sessions::cards(overview, viewer),
            zones: sessions::zones(overview, viewer),
            messages: sessions::messages(overview, viewer),
            hotspots: hotspots.collect(),
            settled: handoffs::settled(overview, viewer),
            map: files::Map::new(overview, viewer),
            drafts: drafts::rows(overview, viewer),
            activity: activity::Activity::new(observed, viewer),
            usage_link: address.part("usage"),
        }
    }
}
