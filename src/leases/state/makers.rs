//! Which session made a recent commit or a stash entry. Git knows only the user, whom all share.

use jiff::Timestamp;
use leasefs_api::ids::{CommitId, SessionId};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, machine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maker {
    commit: CommitId,
    pub session: SessionId,
    until: Timestamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Until(Timestamp),
}

impl Row for Maker {
    const KIND: &str = "maker";
    type Index = Index;

    fn key(&self) -> String {
        self.commit.to_string()
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::Until(self.until)]
    }
}

machine!(Makers, Maker);

impl Makers {
    pub fn of(&self, commit: &CommitId) -> Option<&SessionId> {
        self.rows.get(commit).map(|maker| &maker.session)
    }

    /// The first to be named stays.
    pub(crate) fn record(&mut self, commit: &CommitId, by: &SessionId, until: Timestamp) {
        if self.of(commit).is_none() {
            self.rows.put(Maker {
                commit: commit.clone(),
                session: by.clone(),
                until,
            });
        }
    }

    pub(crate) fn sweep(&mut self, now: Timestamp) {
        self.rows.remove_due(Index::Until, now);
    }
}
