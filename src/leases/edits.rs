//! Who changed each node in each checkout. This outlasts the lease: it names the author until the
//! change is committed, and shows other checkouts what they lack until the window has passed.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holding::NodeRef;
use super::ledger::{DAY, Step};
use super::references::Callee;
use super::rows::{Row, key};
use crate::api::{Bytes, RepoPath};
use crate::verdict::Change;

/// Half of a fingerprint is plenty to tell versions of one node apart, and fits a JSON number.
pub fn short(fingerprint: Option<u128>) -> Option<u64> {
    fingerprint.map(|fingerprint| fingerprint as u64)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub node: NodeRef,
    pub checkout: String,
    pub branch: Option<String>,
    pub session: String,
    pub at: Timestamp,
    /// `None` for a deletion.
    pub fingerprint: Option<u64>,
    pub uncommitted: bool,
    /// The history entry that began this author's change.
    pub first_save: u64,
    /// The node before any uncommitted change.
    pub(super) base: Option<u64>,
    /// `base` came from a commit that other checkouts may still lack.
    pub(super) base_is_recent: bool,
    /// Whose uncommitted change this one replaced, in case it is taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced: Option<Replaced>,
    /// Checkouts where git merged this change with another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    merged_into: Vec<String>,
    /// Sessions that made this same change on their own, and so may commit it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) also_by: Vec<String>,
    /// The name whose callers this change breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) breaks: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) calls: Vec<Callee>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Replaced {
    session: String,
    fingerprint: Option<u64>,
    first_save: u64,
}

impl Row for Edit {
    const KIND: &str = "edit";

    fn key(&self) -> String {
        key(&[&self.node.id, &self.checkout])
    }

    fn group(&self) -> String {
        self.node.path.key()
    }

    fn alias(&self) -> Option<String> {
        self.node.alias()
    }
}

/// A session has uncommitted saves in a file, if only of imports or comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub path: RepoPath,
    pub checkout: String,
    pub session: String,
    pub first_save: u64,
    pub last_save: u64,
    pub(super) since: Timestamp,
}

impl Row for Touch {
    const KIND: &str = "touch";

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout, &self.session])
    }

    fn group(&self) -> String {
        self.path.key()
    }
}

/// A changed file's text, shared so that other checkouts can `sync` from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    path: RepoPath,
    checkout: String,
    at: Timestamp,
    /// `None` for a file too large to share.
    text: Option<Bytes>,
}

impl Row for Source {
    const KIND: &str = "source";

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout])
    }
}

impl Step<'_> {
    pub fn edit_here(&self, node: &str) -> Option<&Edit> {
        self.ledger.edits.get(&key(&[node, self.here]))
    }

    pub fn edits_here(&self, path: &RepoPath) -> Vec<Edit> {
        self.ledger
            .edits
            .group(&path.key())
            .filter(|edit| edit.checkout == self.here)
            .cloned()
            .collect()
    }

    /// Whether anyone holds, or has uncommitted work in, the file in this checkout.
    pub fn has_stake_in(&self, path: &RepoPath) -> bool {
        let (ledger, group) = (&self.ledger, path.key());
        ledger
            .leases
            .group(&group)
            .any(|lease| lease.checkout == self.here)
            || ledger
                .touches
                .group(&group)
                .any(|touch| touch.checkout == self.here)
            || ledger
                .edits
                .group(&group)
                .any(|edit| edit.checkout == self.here && edit.uncommitted)
    }

    /// Whether a change to the file could matter to no session in any checkout.
    pub fn is_of_no_concern(&self, session: &str, path: &RepoPath) -> bool {
        let (ledger, group) = (&self.ledger, path.key());
        ledger.leases.group(&group).next().is_none()
            && ledger.edits.group(&group).next().is_none()
            && ledger.touches.group(&group).next().is_none()
            && ledger.names.group(&group).next().is_none()
            && self.peer_zone_over(session, path).is_none()
    }

    pub(super) fn record_edit(
        &mut self,
        session: &str,
        node: &NodeRef,
        change: &Change,
        save: u64,
    ) {
        let old = self.edit_here(&node.id).cloned();
        let fingerprint = short(change.after);
        let mut edit = Edit {
            node: node.clone(),
            checkout: self.here.to_owned(),
            branch: self.branch_of(self.here),
            session: session.to_owned(),
            at: self.now,
            fingerprint,
            uncommitted: true,
            first_save: save,
            base: short(change.before),
            base_is_recent: old.is_some(),
            replaced: None,
            merged_into: Vec::new(),
            also_by: Vec::new(),
            breaks: change.broken_name.clone(),
            calls: Vec::new(),
        };
        if let Some(old) = old.filter(|old| old.uncommitted) {
            (edit.base, edit.base_is_recent) = (old.base, old.base_is_recent);
            edit.breaks = old.breaks.or(edit.breaks);
            match old.replaced {
                Some(earlier) if earlier.fingerprint == fingerprint && old.session == session => {
                    (edit.session, edit.first_save) = (earlier.session, earlier.first_save);
                }
                earlier if old.session == session => {
                    (edit.replaced, edit.first_save) = (earlier, old.first_save)
                }
                _ => {
                    edit.replaced = Some(Replaced {
                        session: old.session,
                        fingerprint: old.fingerprint,
                        first_save: old.first_save,
                    })
                }
            }
        }
        self.ledger.edits.put(edit);
    }

    pub fn record_touch(&mut self, session: &str, path: &RepoPath, save: u64) {
        let mut touch = Touch {
            path: path.clone(),
            checkout: self.here.to_owned(),
            session: session.to_owned(),
            first_save: save,
            last_save: save,
            since: self.now,
        };
        if let Some(earlier) = self.ledger.touches.get(&touch.key()) {
            touch.first_save = earlier.first_save;
        }
        self.ledger.touches.put(touch);
    }

    /// In every checkout. One may come up twice.
    fn edits_of<'s>(&'s self, node: &NodeRef) -> impl Iterator<Item = &'s Edit> {
        let edits = &self.ledger.edits;
        let by_address = edits
            .starting_with(&node.address)
            .chain(edits.group(&node.alias_group()));
        edits
            .starting_with(&node.id)
            .chain(by_address)
            .filter(|edit| edit.node.is(node))
    }

    /// A peer's change to the node in another checkout that this one, at `fingerprint`, lacks.
    /// Each change builds on the one before, so only the newest matters.
    pub fn missing_edit(
        &self,
        session: &str,
        node: &NodeRef,
        fingerprint: Option<u64>,
    ) -> Option<&Edit> {
        if !self.has_other_checkouts() {
            return None;
        }
        self.edits_of(node)
            .max_by_key(|edit| edit.at)
            .filter(|edit| {
                edit.checkout != self.here
                    && edit.session != session
                    && edit.fingerprint != fingerprint
                    && self.in_window(edit.at)
                    && !edit
                        .merged_into
                        .iter()
                        .any(|checkout| checkout == self.here)
            })
    }

    /// Git merged a change to the node into this checkout, so committed edits of it are here.
    pub(super) fn absorb_edits(&mut self, node: &NodeRef) {
        let merged: Vec<Edit> = self
            .edits_of(node)
            .filter(|edit| edit.checkout != self.here && !edit.uncommitted)
            .cloned()
            .collect();
        for mut edit in merged {
            if !edit
                .merged_into
                .iter()
                .any(|checkout| checkout == self.here)
            {
                edit.merged_into.push(self.here.to_owned());
                self.ledger.edits.put(edit);
            }
        }
    }

    /// Files changed here whose text other checkouts have not been given yet.
    pub fn unshared_paths(&self) -> Vec<RepoPath> {
        if !self.has_other_checkouts() {
            return Vec::new();
        }
        let is_shared = |edit: &Edit| {
            self.ledger
                .sources
                .get(&key(&[&edit.node.path.key(), self.here]))
                .is_some_and(|source| source.at >= edit.at)
        };
        let recent = self
            .ledger
            .edits
            .iter()
            .filter(|edit| edit.checkout == self.here && self.in_window(edit.at));
        let mut paths: Vec<RepoPath> = recent
            .filter(|edit| !is_shared(edit))
            .map(|edit| edit.node.path.clone())
            .collect();
        paths.sort();
        paths.dedup();
        paths
    }

    pub fn share_source(&mut self, path: &RepoPath, text: Option<&[u8]>) {
        self.ledger.sources.put(Source {
            path: path.clone(),
            checkout: self.here.to_owned(),
            at: self.now,
            text: text.map(|text| Bytes(text.to_vec())),
        });
    }

    /// The text of the edit's file in its own checkout, once that includes the edit.
    pub fn source_of(&self, edit: &Edit) -> Option<&[u8]> {
        let source = self
            .ledger
            .sources
            .get(&key(&[&edit.node.path.key(), &edit.checkout]))?;
        source
            .text
            .as_ref()
            .filter(|_| source.at >= edit.at)
            .map(|text| &*text.0)
    }

    /// Leases and authorship follow a moved file. `address_of` gives a node's new address by its id.
    pub fn follow_move(
        &mut self,
        session: &str,
        from: &Path,
        to: &Path,
        save: u64,
        address_of: &dyn Fn(&str) -> Option<String>,
    ) {
        let (from, to) = (RepoPath::from(from), RepoPath::from(to));
        let moved = |node: &NodeRef| {
            Some(NodeRef {
                id: node.id.clone(),
                address: address_of(&node.id)?,
                path: to.clone(),
            })
        };
        let leases: Vec<_> = self
            .leases_in(&from)
            .filter(|lease| lease.checkout == self.here)
            .cloned()
            .collect();
        for mut lease in leases {
            if let Some(node) = moved(&lease.node) {
                lease.node = node;
                self.ledger.leases.put(lease);
            }
        }
        for mut edit in self.edits_here(&from) {
            if let Some(node) = moved(&edit.node) {
                edit.node = node;
                self.ledger.edits.put(edit);
            }
        }
        self.record_touch(session, &from, save);
        self.record_touch(session, &to, save);
    }

    /// An uncommitted change keeps its author for a month.
    pub(super) fn sweep_edits(&mut self) {
        let (now, window) = (self.now, self.policy.window);
        let is_past = |span, since| super::ledger::later(since, span) <= now;
        self.ledger.edits.remove_where(|edit| {
            is_past(if edit.uncommitted { 30 * DAY } else { window }, edit.at)
        });
        self.ledger
            .touches
            .remove_where(|touch| is_past(30 * DAY, touch.since));
        self.ledger
            .sources
            .remove_where(|source| is_past(window, source.at));
    }
}
