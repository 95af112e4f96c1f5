//! What only git knows: where each workspace stands, and which work is on a branch. Asking takes
//! several processes for each workspace, so it is done beside the page's updates and not in them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leasefs_api::{Failure, Request, SentTo, Status};
use leasefs_client::check::{LastResult, last_results};
use leasefs_client::workspace::{Project, Summary, restorable};
use leasefs_client::{Client, sent};
use leasefs_host::workspace::removed::Removed;
use parking_lot::{Condvar, Mutex};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a look is so many times as long as the look, to leave the machine to the agents.
const PAUSE_FACTOR: u32 = 4;
/// So long does a page wait for a look, when it has none or only an old one.
const PATIENCE: Duration = Duration::from_millis(1500);
const OLD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Branches {
    /// By name.
    pub workspaces: Vec<WorkspaceState>,
    /// Those that can be restored, newest first.
    pub removed: Vec<Removed>,
    /// By session.
    pub sent: BTreeMap<String, SentWork>,
    pub warnings: Vec<String>,
}

pub struct WorkspaceState {
    pub summary: Summary,
    /// The same for all attempts at one task.
    pub rivals: String,
    pub last_check: Option<LastResult>,
}

pub struct SentWork {
    pub branches: Vec<String>,
    /// The session has no change that the branches lack.
    pub is_whole: bool,
}

impl Branches {
    fn read(client: &Client) -> Self {
        let mut branches = Self::default();
        // A folder that is no git repository has none of this.
        if let Ok(project) = Project::around(client.root()) {
            branches.read_workspaces(client, &project);
            branches.sent = sent_work(client).unwrap_or_default();
        }
        branches
    }

    fn read_workspaces(&mut self, client: &Client, project: &Project) {
        let mut checks = last_results(client);
        for workspace in project.workspaces() {
            match workspace.summary(None) {
                Ok(summary) => self.workspaces.push(WorkspaceState {
                    last_check: checks.remove(&summary.name),
                    rivals: workspace.record.rivals,
                    summary,
                }),
                Err(error) => (self.warnings).push(format!(
                    "Workspace {} cannot be read: {error}",
                    workspace.record.name
                )),
            }
        }
        for removed in restorable(project).into_iter().rev() {
            let name = &removed.record.name;
            let is_taken = self.workspaces.iter().any(|it| it.summary.name == *name)
                || self.removed.iter().any(|it| it.record.name == *name);
            self.removed.extend((!is_taken).then_some(removed));
        }
    }

    /// `checkout` is a session's `host:path`.
    pub fn workspace_at(&self, checkout: &str) -> Option<&Summary> {
        let (_, path) = checkout.split_once(':')?;
        let mut all = self.workspaces.iter().map(|it| &it.summary);
        all.find(|it| it.path.as_os_str() == path)
    }
}

fn sent_work(client: &Client) -> Result<BTreeMap<String, SentWork>, Failure> {
    if !sent::has_records(client) {
        return Ok(BTreeMap::new());
    }
    let mut status: Status = client.ask(Request::Status)?;
    sent::mark(client, &mut status);
    let all = status.work.into_iter().filter_map(|work| {
        let sent = work.files.iter().flat_map(|file| &file.sent);
        let mut branches = Vec::from_iter(sent.map(|it| it.branch.clone()));
        branches.sort();
        branches.dedup();
        let is_current = |it: &SentTo| !it.has_changed_since;
        let is_whole = work
            .files
            .iter()
            .all(|file| file.sent.iter().any(is_current));
        (!branches.is_empty()).then_some((work.session, SentWork { branches, is_whole }))
    });
    Ok(all.collect())
}

/// Keeps [`Branches`] current for as long as a page asks for them.
pub struct Watcher {
    client: Client,
    state: Mutex<State>,
    has_looked: Condvar,
}

#[derive(Default)]
struct State {
    latest: Arc<Branches>,
    /// When the next look is due. `None` is at once.
    due: Option<Instant>,
    is_looking: bool,
    /// Something has changed since the look that is under way began.
    is_outdated: bool,
}

impl Watcher {
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            state: Mutex::default(),
            has_looked: Condvar::new(),
        })
    }

    pub fn latest(self: &Arc<Self>) -> Arc<Branches> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if !state.is_looking && state.due.is_none_or(|due| due <= now) {
            (state.is_looking, state.is_outdated) = (true, false);
            let watcher = Arc::clone(self);
            std::thread::spawn(move || watcher.look());
            if state.due.is_none_or(|due| due + OLD <= now) {
                self.has_looked.wait_for(&mut state, PATIENCE);
            }
        }
        Arc::clone(&state.latest)
    }

    pub fn note_change(&self) {
        let mut state = self.state.lock();
        (state.due, state.is_outdated) = (None, true);
    }

    fn look(&self) {
        let started = Instant::now();
        let branches = Branches::read(&self.client);
        let pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
        let mut state = self.state.lock();
        state.due = (!state.is_outdated).then(|| Instant::now() + pause);
        (state.latest, state.is_looking) = (Arc::new(branches), false);
        self.has_looked.notify_all();
    }
}
