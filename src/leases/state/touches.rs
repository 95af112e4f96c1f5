//! Which sessions have uncommitted saves in each file.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::RepoPath;
use crate::ids::{CheckoutId, EntryId, SessionId};
use crate::leases::rows::{Row, key, machine};
use crate::timers::Timer;

/// A session has uncommitted saves in a file, if only of imports or comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub path: RepoPath,
    pub checkout: CheckoutId,
    pub session: SessionId,
    pub first_save: EntryId,
    pub last_save: EntryId,
    pub since: Timestamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Path(RepoPath),
    Since(Timestamp),
}

impl Row for Touch {
    const KIND: &str = "touch";
    type Index = Index;

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout, &self.session])
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::Path(self.path.clone()), Index::Since(self.since)]
    }
}

machine!(Touches, Touch);

impl Touches {
    pub fn in_file<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a Touch> + use<'a> {
        self.rows.under(&Index::Path(path.clone()))
    }

    pub(in crate::leases) fn record(
        &mut self,
        session: &SessionId,
        path: &RepoPath,
        checkout: &CheckoutId,
        save: EntryId,
        now: Timestamp,
    ) {
        let mut touch = Touch {
            path: path.clone(),
            checkout: checkout.clone(),
            session: session.clone(),
            first_save: save,
            last_save: save,
            since: now,
        };
        if let Some(old) = self.rows.get(&touch.key()) {
            touch.first_save = old.first_save;
        }
        self.rows.put(touch);
    }

    pub(in crate::leases) fn clear(&mut self, path: &RepoPath, of: impl Fn(&Touch) -> bool) {
        let cleared = self
            .in_file(path)
            .filter(|touch| of(touch))
            .cloned()
            .collect();
        self.rows.remove_all(cleared);
    }

    pub(in crate::leases) fn sweep(&mut self, now: Timestamp) {
        self.rows
            .remove_due(Index::Since, Timer::UncommittedEdit.cutoff(now));
    }
}
