//! What earlier checks found. It is kept with the views, and goes with them at an unmount.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::command::FailedRun;
use super::{Outcome, Report};
use crate::{Client, view};

const RUNS_FILE: &str = "runs.json";
const RESULTS_FILE: &str = "results.json";
const RUNS_KEPT: usize = 300;

/// The runs of one command on one tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Runs {
    pub at: Timestamp,
    pub failures: u32,
    /// `None` once a run has passed.
    pub last_failure: Option<FailedRun>,
}

/// By a hash of the tree, the command and the ignored files.
pub type KnownRuns = BTreeMap<String, Runs>;

/// How a change did in the last check that included it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastResult {
    pub outcome: Outcome,
    /// The other changes of the set that failed or did not merge.
    pub with: Vec<String>,
    pub at: Timestamp,
    pub output: String,
}

fn load<T: DeserializeOwned + Default>(client: &Client, name: &str) -> T {
    let text = fs::read(view::own_folder(client).join(name)).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}

/// A check is still right if this fails, so no error is reported.
fn store(folder: &Path, name: &str, value: &impl Serialize) -> Option<()> {
    let file = tempfile::NamedTempFile::new_in(folder).ok()?;
    fs::write(&file, serde_json::to_vec(value).ok()?).ok()?;
    file.persist(folder.join(name)).ok().map(drop)
}

pub fn known_runs(client: &Client) -> KnownRuns {
    load(client, RUNS_FILE)
}

pub fn store_runs(client: &Client, runs: &KnownRuns) {
    let mut newest = Vec::from_iter(runs);
    newest.sort_by_key(|(_, it)| std::cmp::Reverse(it.at));
    let kept = BTreeMap::from_iter(newest.into_iter().take(RUNS_KEPT));
    store(&view::own_folder(client), RUNS_FILE, &kept);
}

/// By the name of the workspace or session. `client` is the main checkout's.
pub fn last_results(client: &Client) -> BTreeMap<String, LastResult> {
    load(client, RESULTS_FILE)
}

pub fn store_results(client: &Client, report: &Report, is_of_all: bool) {
    let mut results = if is_of_all {
        BTreeMap::new()
    } else {
        last_results(client)
    };
    for name in &report.checked {
        let problem = report.problems.iter().find(|it| it.names.contains(name));
        let others = problem
            .iter()
            .flat_map(|it| &it.names)
            .filter(|it| *it != name);
        let result = LastResult {
            outcome: problem.map_or(Outcome::Passed, |it| it.outcome),
            with: others.cloned().collect(),
            at: Timestamp::now(),
            output: problem.map(|it| it.output.clone()).unwrap_or_default(),
        };
        results.insert(name.clone(), result);
    }
    store(&view::own_folder(client), RESULTS_FILE, &results);
}
