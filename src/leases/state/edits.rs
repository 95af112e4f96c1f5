//! The last change of each node in each checkout, as the fleet needs to know it: to show other
//! checkouts what they lack, to find the callers of held nodes, and to end leases at a commit. Whose work
//! is whose is in `authorship`.

use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_syntax::nodes::NodeId;
use leasefs_syntax::verdict::NodeChange;
use serde::{Deserialize, Serialize};

use crate::node_ref::NodeRef;
use crate::rows::{Row, key, machine};
use crate::timers::{Timer, earlier};

/// Half of a fingerprint is plenty to tell versions of one node apart, and fits a JSON number.
pub fn short(fingerprint: Option<u128>) -> Option<u64> {
    fingerprint.map(|fingerprint| fingerprint as u64)
}

/// A name that a node calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Callee {
    pub name: String,
    /// The caller's own file defines the name, so another file's function of that name is not meant.
    pub is_local: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub node: NodeRef,
    pub checkout: CheckoutId,
    pub branch: Option<String>,
    pub session: SessionId,
    pub at: Timestamp,
    /// `None` for a deletion.
    pub fingerprint: Option<u64>,
    pub uncommitted: bool,
    /// The node before any uncommitted change.
    pub base: Option<u64>,
    /// `base` came from a commit that other checkouts may still lack.
    pub base_is_recent: bool,
    /// Whose uncommitted change this one replaced, in case it is taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced: Option<Replaced>,
    /// Checkouts where git merged this change with another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_into: Vec<CheckoutId>,
    /// Sessions that made this same change on their own, and so may commit it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_by: Vec<SessionId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Callee>,
    /// It was made under the file's lock, so its author expects others to follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_locked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Replaced {
    session: SessionId,
    fingerprint: Option<u64>,
}

impl Edit {
    pub fn new(
        session: &SessionId,
        node: &NodeRef,
        change: &NodeChange,
        checkout: &CheckoutId,
        branch: Option<String>,
        now: Timestamp,
    ) -> Self {
        Self {
            node: node.clone(),
            checkout: checkout.clone(),
            branch,
            session: session.clone(),
            at: now,
            fingerprint: short(change.after),
            uncommitted: true,
            base: short(change.before),
            base_is_recent: false,
            replaced: None,
            merged_into: Vec::new(),
            also_by: Vec::new(),
            calls: Vec::new(),
            is_locked: false,
        }
    }

    /// Takes over from the uncommitted change beneath this one.
    fn build_on(&mut self, old: Self) {
        (self.base, self.base_is_recent) = (old.base, old.base_is_recent);
        let is_own = old.session == self.session;
        match old.replaced {
            Some(first) if is_own && first.fingerprint == self.fingerprint => {
                self.session = first.session;
            }
            first if is_own => self.replaced = first,
            _ => {
                self.replaced = Some(Replaced {
                    session: old.session,
                    fingerprint: old.fingerprint,
                });
            }
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Path(RepoPath),
    Alias(String),
    Committed(Timestamp),
    Uncommitted(Timestamp),
    Calls(String),
}

impl Row for Edit {
    const KIND: &str = "edit";
    type Index = Index;

    fn key(&self) -> String {
        key(&[&self.node.id.0, &self.checkout])
    }

    fn indexes(&self) -> Vec<Index> {
        let mut indexes = vec![Index::Path(self.node.path.clone())];
        indexes.extend(self.node.alias().map(Index::Alias));
        if self.uncommitted {
            indexes.push(Index::Uncommitted(self.at));
            indexes.extend(
                self.calls
                    .iter()
                    .map(|call| Index::Calls(call.name.clone())),
            );
        } else {
            indexes.push(Index::Committed(self.at));
        }
        indexes
    }
}

machine!(Edits, Edit);

impl Edits {
    pub fn get(&self, node: &NodeId, checkout: &CheckoutId) -> Option<&Edit> {
        self.rows.get(&key(&[&node.0, checkout]))
    }

    /// In every checkout.
    pub fn in_file<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a Edit> + use<'a> {
        self.rows.under(&Index::Path(path.clone()))
    }

    /// In every checkout. One may come up twice.
    pub fn of_node<'a>(&'a self, node: &NodeRef) -> impl Iterator<Item = &'a Edit> {
        let aliased = self.rows.under(&Index::Alias(node.address.clone()));
        let by_address = self.rows.starting_with(&node.address).chain(aliased);
        self.rows
            .starting_with(&node.id.0)
            .chain(by_address)
            .filter(|edit| edit.node.is(node))
    }

    /// Uncommitted edits that call a name.
    pub fn calling<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Edit> + use<'a> {
        self.rows.under(&Index::Calls(name.to_owned()))
    }

    pub(crate) fn mark_locked(&mut self, node: &NodeId, checkout: &CheckoutId) {
        (self.rows).update(&key(&[&node.0, checkout]), |edit| edit.is_locked = true);
    }

    pub(crate) fn reassign(&mut self, here: &CheckoutId, from: &SessionId, to: &SessionId) {
        let is_theirs =
            |edit: &Edit| edit.uncommitted && edit.checkout == *here && edit.session == *from;
        for edit in self.rows.select(is_theirs) {
            let session = to.clone();
            self.rows.put(Edit { session, ..edit });
        }
    }

    pub(crate) fn record(&mut self, mut edit: Edit) {
        let old = self.rows.get(&edit.key()).cloned();
        edit.base_is_recent = old.is_some();
        if let Some(old) = old.filter(|old| old.uncommitted) {
            edit.build_on(old);
        }
        self.rows.put(edit);
    }

    pub(crate) fn mark_committed(&mut self, edit: &Edit) {
        self.rows
            .update(&edit.key(), |edit| edit.uncommitted = false);
    }

    /// The node is as at HEAD again. The row stays if other checkouts may still lack that.
    pub(crate) fn revert(&mut self, edit: &Edit, at_head: Option<u64>) {
        if edit.base_is_recent {
            self.rows.update(&edit.key(), |edit| {
                (edit.uncommitted, edit.fingerprint) = (false, at_head)
            });
        } else {
            self.forget(edit);
        }
    }

    pub(crate) fn forget(&mut self, edit: &Edit) {
        self.rows.remove(&edit.key());
    }

    /// The session made the same change on its own. Returns whether that is news.
    pub(crate) fn add_author(
        &mut self,
        node: &NodeId,
        checkout: &CheckoutId,
        session: &SessionId,
    ) -> bool {
        let is_news = |edit: &&Edit| {
            edit.uncommitted && edit.session != *session && !edit.also_by.contains(session)
        };
        let Some(mut edit) = self.get(node, checkout).filter(is_news).cloned() else {
            return false;
        };
        edit.also_by.push(session.clone());
        self.rows.put(edit);
        true
    }

    /// Git merged a change to the node into the checkout, so committed edits of it are there.
    pub(crate) fn absorb(&mut self, node: &NodeRef, into: &CheckoutId) {
        let merged: Vec<Edit> = self
            .of_node(node)
            .filter(|edit| {
                edit.checkout != *into && !edit.uncommitted && !edit.merged_into.contains(into)
            })
            .cloned()
            .collect();
        for mut edit in merged {
            edit.merged_into.push(into.clone());
            self.rows.put(edit);
        }
    }

    pub(crate) fn set_calls(&mut self, edit: &Edit, calls: Vec<Callee>) {
        self.rows.update(&edit.key(), |edit| edit.calls = calls);
    }

    pub(crate) fn relocate(&mut self, edit: Edit, node: NodeRef) {
        self.rows.put(Edit { node, ..edit });
    }

    pub(crate) fn sweep(&mut self, now: Timestamp, window: Duration) {
        self.rows.remove_due(Index::Committed, earlier(now, window));
        self.rows
            .remove_due(Index::Uncommitted, Timer::UncommittedEdit.cutoff(now));
    }
}
