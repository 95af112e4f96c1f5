//! Files that sessions plan to work on.

use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::SessionId;
use serde::{Deserialize, Serialize};

use crate::rows::{Row, key, machine};
use crate::timers::earlier;

/// A session plans to work on any node of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interest {
    pub session: SessionId,
    pub path: RepoPath,
    pub since: Timestamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Path(RepoPath),
    Since(Timestamp),
}

impl Row for Interest {
    const KIND: &str = "interest";
    type Index = Index;

    fn key(&self) -> String {
        key(&[&self.session, &self.path.key()])
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::Path(self.path.clone()), Index::Since(self.since)]
    }
}

machine!(Interests, Interest);

impl Interests {
    pub fn in_file<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a Interest> + use<'a> {
        self.rows.under(&Index::Path(path.clone()))
    }

    pub(crate) fn add(&mut self, session: &SessionId, path: &RepoPath, now: Timestamp) {
        self.rows.put(Interest {
            session: session.clone(),
            path: path.clone(),
            since: now,
        });
    }

    pub(crate) fn end(&mut self, session: &SessionId) -> Vec<Interest> {
        self.rows
            .remove_all(self.rows.starting_with(session).cloned().collect())
    }

    /// Interest lapses after one window, and is swept after two.
    pub(crate) fn sweep(&mut self, now: Timestamp, window: Duration) {
        self.rows
            .remove_due(Index::Since, earlier(now, window.saturating_mul(2)));
    }
}
