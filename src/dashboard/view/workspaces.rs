//! The workspaces, with rivals side by side, and the conflicts between changes.

use askama::Template;
use leasefs_api::{Conflict, Overview, printable};
use leasefs_client::check::{LastResult, Outcome};
use leasefs_client::workspace::Summary;
use leasefs_host::workspace::removed::Removed;

use super::diff::ChangeRow;
use super::pager::Paged;
use super::sessions::Card;
use super::viewer::{Viewer, oldest_first};
use super::words::{When, around_code, counted};
use crate::actions::without_colours;
use crate::branches::WorkspaceState;
use crate::workspaces::Diffs;

const TASKS_A_PAGE: usize = 8;
const ROWS_A_PAGE: usize = 5;

pub struct Workspaces {
    pub count: usize,
    pub tasks: Paged<Task>,
    pub conflicts: Paged<ConflictRow>,
    pub removed: Paged<RemovedRow>,
}

/// One workspace, or several rivals.
pub struct Task {
    pub key: String,
    pub attempts: Vec<Attempt>,
}

pub struct Attempt {
    /// As git and the buttons know it.
    pub key: String,
    pub name: String,
    pub path: String,
    pub branch: String,
    pub base: String,
    pub port: u16,
    pub agents: Vec<Card>,
    /// Each with its CSS class.
    pub state: Vec<(&'static str, String)>,
    pub check: Option<Check>,
    pub can_land: bool,
    pub diff_link: String,
}

pub struct Check {
    pub verdict: String,
    pub tone: &'static str,
    pub when: When,
    pub output: String,
}

pub struct ConflictRow {
    pub key: String,
    pub between: String,
    pub kind: String,
    pub detail: Vec<String>,
    pub next: Vec<String>,
}

pub struct RemovedRow {
    pub key: String,
    pub name: String,
    pub when: When,
}

impl Workspaces {
    pub fn new(overview: &Overview, viewer: &Viewer) -> Self {
        let (address, branches) = (viewer.address, viewer.branches);
        let (scope, sessions) = (&address.scope, oldest_first(&overview.status));
        let agents = |workspace: &Summary| {
            let is_here = |checkout| {
                branches
                    .workspace_at(checkout)
                    .is_some_and(|it| it.name == workspace.name)
            };
            let here = sessions.iter().filter(|it| {
                is_here(&it.checkout) && it.party.session != overview.status.you.session
            });
            Vec::from_iter(here.map(|it| it.party.session.as_str()))
        };
        let is_found = |WorkspaceState { summary, .. }: &WorkspaceState| {
            let names = [&agents(summary)[..], &[&summary.name]].concat();
            scope.includes(&names, &[summary.branch.as_deref().unwrap_or_default()])
        };
        let mut tasks: Vec<Vec<&WorkspaceState>> = Vec::new();
        for workspace in &branches.workspaces {
            match tasks
                .iter_mut()
                .find(|task| task[0].rivals == workspace.rivals)
            {
                Some(task) => task.push(workspace),
                None => tasks.push(vec![workspace]),
            }
        }
        tasks.retain(|task| task.iter().any(|it| is_found(it)));
        let task = |attempts: Vec<&WorkspaceState>| Task {
            key: attempts[0].rivals.clone(),
            attempts: Vec::from_iter(
                attempts
                    .iter()
                    .map(|it| Attempt::new(it, &agents(&it.summary), overview, viewer)),
            ),
        };
        let conflicts = overview.status.conflicts.iter().filter(|conflict| {
            let inside = (branches.workspaces.iter().map(|it| &it.summary))
                .filter(|it| conflict.between.contains(&it.name));
            let names = conflict
                .between
                .iter()
                .map(String::as_str)
                .chain(inside.flat_map(agents));
            scope.includes(&Vec::from_iter(names), &[&conflict.detail])
        });
        let conflict = |conflict: &Conflict| ConflictRow {
            key: format!(
                "{} {:?} {} {}",
                conflict.kind, conflict.between, conflict.path, conflict.subject
            ),
            between: viewer.words(&conflict.between.join(" and ")),
            kind: conflict.kind.to_string().replace('_', " "),
            detail: around_code(&viewer.words(&conflict.detail)),
            next: around_code(&viewer.words(&conflict.next)),
        };
        let removed = branches
            .removed
            .iter()
            .filter(|it| scope.includes(&[&it.record.name], &[]));
        let removed_row = |removed: &Removed| RemovedRow {
            key: removed.record.name.clone(),
            name: printable(&removed.record.name),
            when: viewer.when(removed.at),
        };
        Self {
            count: tasks.iter().map(Vec::len).sum(),
            tasks: Paged::of(tasks, address, "tasks", TASKS_A_PAGE, task),
            conflicts: Paged::of(
                conflicts.collect(),
                address,
                "conflicts",
                ROWS_A_PAGE,
                conflict,
            ),
            removed: Paged::of(
                removed.collect(),
                address,
                "removed",
                ROWS_A_PAGE,
                removed_row,
            ),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.conflicts.rows.is_empty() && self.removed.rows.is_empty()
    }
}

impl Attempt {
    fn new(
        workspace: &WorkspaceState,
        agents: &[&str],
        overview: &Overview,
        viewer: &Viewer,
    ) -> Self {
        let summary = &workspace.summary;
        let mut state = state(summary);
        let conflicts =
            (overview.status.conflicts.iter()).filter(|it| it.between.contains(&summary.name));
        state.extend(match conflicts.count() {
            0 => None,
            count => Some(("bad", counted(count, "conflict"))),
        });
        Self {
            key: summary.name.clone(),
            name: printable(&summary.name),
            path: summary.path.to_string(),
            branch: printable(summary.branch.as_deref().unwrap_or("no branch")),
            base: printable(&summary.base),
            port: summary.port,
            agents: Vec::from_iter(agents.iter().map(|it| Card::new(it, overview, viewer))),
            state,
            check: workspace
                .last_check
                .as_ref()
                .map(|it| Check::new(it, viewer)),
            can_land: summary.ahead > 0 && !summary.landed,
            diff_link: (viewer.address).detail("workspace", &[("name", &summary.name)]),
        }
    }
}

fn state(summary: &Summary) -> Vec<(&'static str, String)> {
    let is_open = !summary.landed;
    let tags = [
        (summary.landed, "good", "landed".to_owned()),
        (
            is_open && summary.ahead > 0,
            "talk",
            format!("{} to land", counted(summary.ahead, "commit")),
        ),
        (summary.dirty, "wary", "uncommitted work".to_owned()),
        (
            is_open && summary.ahead == 0 && !summary.dirty,
            "plain",
            "unchanged".to_owned(),
        ),
        (
            is_open && summary.behind > 0,
            "plain",
            format!("{} behind", summary.behind),
        ),
    ];
    (tags
        .into_iter()
        .filter_map(|(holds, tone, text)| holds.then_some((tone, text))))
    .collect()
}

impl Check {
    fn new(result: &LastResult, viewer: &Viewer) -> Self {
        let with = viewer.words(&result.with.join(" and "));
        let (tone, verdict) = match result.outcome {
            Outcome::Passed => ("active", "Check passed".to_owned()),
            Outcome::FailsAlone => ("hot", "Check failed".to_owned()),
            Outcome::FailsTogether => ("hot", format!("Check failed together with {with}")),
            Outcome::Unmergeable if with.is_empty() => {
                ("hot", "Did not merge with its base".to_owned())
            }
            Outcome::Unmergeable => ("hot", format!("Did not merge with {with}")),
            Outcome::BaseFails => ("held-up", "Check failed on its base alone".to_owned()),
        };
        Self {
            verdict,
            tone,
            when: viewer.when(result.at),
            output: without_colours(&result.output),
        }
    }
}

#[derive(Template)]
#[template(path = "workspace_diff.html")]
pub struct WorkspaceDiff {
    files: Vec<ChangeRow>,
}

impl WorkspaceDiff {
    pub fn new(diffs: Diffs) -> Self {
        Self {
            files: ChangeRow::of_diffs(diffs.into_iter(), "git diff"),
        }
    }
}
