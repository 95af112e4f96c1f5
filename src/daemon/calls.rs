//! Indexes what uncommitted edits call, off the path of any save, and only once something could match.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Daemon, report};
use crate::api::RepoPath;
use crate::leases::{Callee, bare_name};
use crate::nodes::Version;

/// Files that have changed since their calls were last read.
#[derive(Default)]
pub struct Unindexed {
    paths: Mutex<BTreeSet<RepoPath>>,
    indexing: Mutex<()>,
}

impl Unindexed {
    pub fn add(&self, path: &Path) {
        self.paths.lock().insert(path.into());
    }
}

fn callees_by_node(version: &Version) -> HashMap<String, Vec<Callee>> {
    let defined: HashSet<&str> = version
        .nodes()
        .iter()
        .map(|node| bare_name(&node.address))
        .collect();
    let mut callees: HashMap<String, BTreeSet<Callee>> = HashMap::new();
    for call in version.calls() {
        let is_local = defined.contains(call.callee.as_str());
        callees
            .entry(call.from.to_string())
            .or_default()
            .insert(Callee {
                name: call.callee,
                is_local,
            });
    }
    callees
        .into_iter()
        .map(|(node, callees)| (node, callees.into_iter().collect()))
        .collect()
}

impl Daemon {
    pub(super) fn index_calls(&self) {
        let _one_at_a_time = self.calls.indexing.lock();
        if self.calls.paths.lock().is_empty()
            || self.fleet.refresh().is_err()
            || !self.fleet.peek(|step| crate::leases::calls_matter(step))
        {
            return;
        }
        let paths = std::mem::take(&mut *self.calls.paths.lock());
        let _ = self.fleet.refresh();
        for path in &paths {
            if !self.fleet.peek(|step| {
                crate::leases::edits_here(step, path)
                    .iter()
                    .any(|edit| edit.uncommitted)
            }) {
                continue;
            }
            if let Some(version) = report(
                "indexing calls",
                self.with_file(path, |file| Ok(Arc::clone(file.version()))),
            ) {
                let (path, calls) = (path.clone(), callees_by_node(&version));
                let calls = calls
                    .into_iter()
                    .map(|(id, calls)| (id.as_str().into(), calls))
                    .collect();
                self.fleet
                    .defer(move |step| crate::leases::record_calls(step, &path, &calls));
            }
        }
        self.fleet
            .defer(move |step| crate::leases::check_references(step, &paths));
    }
}
