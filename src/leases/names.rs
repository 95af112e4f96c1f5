//! Node ids. An id is its node's address until something moves, so only the exceptions are stored.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::{DAY, Step, later};
use super::rows::{Row, key};
use crate::api::RepoPath;
use crate::nodes::{NodeId, Version};

/// The exceptions of one file in one checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    path: RepoPath,
    checkout: String,
    stored: Timestamp,
    /// Address to id, where they differ.
    aliases: BTreeMap<String, String>,
    /// Ids that have left the file, with the address and fingerprint of a node that was deleted.
    retired: BTreeMap<String, Option<(String, u64)>>,
}

impl Row for Names {
    const KIND: &str = "names";

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout])
    }

    fn group(&self) -> String {
        self.path.key()
    }
}

impl Names {
    pub fn alias(&self, address: &str) -> Option<NodeId> {
        self.aliases.get(address).map(|id| id.as_str().into())
    }

    /// The id for a node at `address` that `current` has no predecessor of. A deleted node that is
    /// put back unchanged, or by git, gets its old id.
    pub fn allocate(
        &self,
        current: &Version,
        address: &str,
        fingerprint: u128,
        restoring: bool,
    ) -> NodeId {
        let is_free = |id: &NodeId| current.node(id).is_none();
        let deleted_here = self
            .retired
            .iter()
            .filter_map(|(id, last)| Some((id, last.as_ref()?)));
        let mut put_back = deleted_here
            .filter(|(_, last)| last.0 == address && (restoring || last.1 == fingerprint as u64));
        if let Some(id) = put_back
            .next_back()
            .map(|(id, _)| NodeId::from(id.as_str()))
            .filter(is_free)
        {
            return id;
        }
        let mut id = NodeId::from(address);
        for suffix in 2.. {
            if is_free(&id) && !self.retired.contains_key(&*id.0) {
                break;
            }
            id = NodeId::from(format!("{address}~{suffix}").as_str());
        }
        id
    }

    /// Follows a change of the file. Returns whether there is anything new to store.
    pub fn follow(&mut self, before: &Version, after: &Version, moved_away: bool) -> bool {
        let old = self.clone();
        for node in before
            .nodes()
            .iter()
            .filter(|node| after.node(&node.id).is_none())
        {
            let last = (!moved_away).then(|| (node.address.to_string(), node.fingerprint as u64));
            self.retired.insert(node.id.to_string(), last);
        }
        self.retired
            .retain(|id, _| after.node(&id.as_str().into()).is_none());
        let renamed = after
            .nodes()
            .iter()
            .filter(|node| node.id.0 != node.address);
        self.aliases = renamed
            .map(|node| (node.address.to_string(), node.id.to_string()))
            .collect();
        *self != old
    }
}

impl Step<'_> {
    /// This checkout's names for a file. One that has none yet takes another checkout's, where
    /// those fit its text, so that ids agree across the fleet.
    pub fn names_for(&self, path: &Path, has_address: &dyn Fn(&str) -> bool) -> Names {
        let path = RepoPath::from(path);
        let known = || self.ledger.names.group(&path.key());
        let fits = |names: &&Names| {
            !names.aliases.is_empty() && names.aliases.keys().all(|address| has_address(address))
        };
        let found = known()
            .find(|names| names.checkout == self.here)
            .or_else(|| known().find(fits));
        Names {
            checkout: self.here.to_owned(),
            path: path.clone(),
            ..found.cloned().unwrap_or_default()
        }
    }

    pub fn store_names(&mut self, names: &Names) {
        if names.aliases.is_empty() && names.retired.is_empty() {
            self.ledger.names.remove(&names.key());
        } else {
            self.ledger.names.put(Names {
                stored: self.now,
                ..names.clone()
            });
        }
    }

    /// A month after a file last lost a node, its addresses count as never used.
    pub(super) fn sweep_names(&mut self) {
        let now = self.now;
        self.ledger
            .names
            .remove_where(|names| names.aliases.is_empty() && later(names.stored, 30 * DAY) <= now);
    }
}
