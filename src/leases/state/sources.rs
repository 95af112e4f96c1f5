//! The texts of changed files, for other checkouts.

use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::CheckoutId;
use leasefs_api::{Bytes, RepoPath};
use serde::{Deserialize, Serialize};

use super::edits::{Edit, Edits};
use crate::rows::{Row, key, machine};
use crate::timers::earlier;

/// A changed file's text, shared so that other checkouts can `sync` from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub path: RepoPath,
    pub checkout: CheckoutId,
    pub at: Timestamp,
    /// `None` for a file too large to share.
    pub text: Option<Bytes>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    At(Timestamp),
}

impl Row for Source {
    const KIND: &str = "source";
    type Index = Index;

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout])
    }

    fn indexes(&self) -> Vec<Index> {
        vec![Index::At(self.at)]
    }
}

machine!(Sources, Source);

impl Sources {
    /// The edit's file in its own checkout, once that includes the edit.
    pub fn including(&self, edit: &Edit) -> Option<&Source> {
        (self.of(&edit.checkout, &edit.node.path)).filter(|source| source.at >= edit.at)
    }

    pub fn of(&self, checkout: &CheckoutId, path: &RepoPath) -> Option<&Source> {
        self.rows.get(&key(&[&path.key(), checkout]))
    }

    pub(crate) fn share(
        &mut self,
        path: &RepoPath,
        checkout: &CheckoutId,
        text: Option<&[u8]>,
        now: Timestamp,
    ) {
        self.rows.put(Source {
            path: path.clone(),
            checkout: checkout.clone(),
            at: now,
            text: text.map(|text| Bytes(text.to_vec())),
        });
    }

    /// A text that was shared before the edit is recorded lacks it, whatever their times say. Both
    /// may be stored in one transaction, and an edit may be recorded as of an earlier moment.
    pub(crate) fn outdate(&mut self, edit: &Edit) {
        if let Some(source) = self.including(edit).cloned() {
            let at = earlier(edit.at, Duration::from_nanos(1));
            self.rows.put(Source { at, ..source });
        }
    }

    pub(crate) fn forget(&mut self, path: &RepoPath, checkout: &CheckoutId) {
        self.rows.remove(&key(&[&path.key(), checkout]));
    }

    /// The text of an uncommitted change stays, so that other daemons can compare theirs with it.
    pub(crate) fn sweep(&mut self, now: Timestamp, window: Duration, edits: &Edits) {
        let due = self
            .rows
            .groups(..=Index::At(earlier(now, window)))
            .flat_map(|(_, rows)| rows);
        let is_over = |source: &&Source| {
            !(edits.in_file(&source.path))
                .any(|it| it.uncommitted && it.checkout == source.checkout)
        };
        self.rows.remove_all(due.filter(is_over).cloned().collect());
    }
}
