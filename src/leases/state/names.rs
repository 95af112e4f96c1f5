//! Node ids. An id is its node's address until something moves, so only the exceptions are stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::CheckoutId;
use leasefs_syntax::nodes::{NodeId, Version};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, key, machine};
use crate::timers::Timer;

/// The exceptions of one file in one checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    path: RepoPath,
    checkout: CheckoutId,
    stored: Timestamp,
    /// Address to id, where they differ.
    aliases: BTreeMap<String, NodeId>,
    /// Ids that have left the file, with the address and fingerprint of a node that was deleted.
    retired: BTreeMap<NodeId, Option<(String, u64)>>,
}

impl Names {
    pub fn alias(&self, address: &str) -> Option<NodeId> {
        self.aliases.get(address).cloned()
    }

    pub(crate) fn path(&self) -> &RepoPath {
        &self.path
    }

    /// The address of a node that was renamed or moved.
    pub(crate) fn address_of(&self, id: &NodeId) -> Option<&str> {
        let mut aliases = self.aliases.iter();
        aliases
            .find(|(_, aliased)| *aliased == id)
            .map(|(address, _)| address.as_str())
    }

    pub(crate) fn is_retired(&self, id: &NodeId) -> bool {
        self.retired.contains_key(id)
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
            .map(|(id, _)| id.clone())
            .filter(is_free)
        {
            return id;
        }
        let mut id = NodeId::from(address);
        for suffix in 2.. {
            if is_free(&id) && !self.retired.contains_key(&id) {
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
            self.retired.insert(node.id.clone(), last);
        }
        self.retired.retain(|id, _| after.node(id).is_none());
        let renamed = after
            .nodes()
            .iter()
            .filter(|node| node.id.0 != node.address);
        self.aliases = renamed
            .map(|node| (node.address.to_string(), node.id.clone()))
            .collect();
        *self != old
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Path(RepoPath),
    OnlyRetired(Timestamp),
}

impl Row for Names {
    const KIND: &str = "names";
    type Index = Index;

    fn key(&self) -> String {
        key(&[&self.path.key(), &self.checkout])
    }

    fn indexes(&self) -> Vec<Index> {
        let mut indexes = vec![Index::Path(self.path.clone())];
        indexes.extend(
            self.aliases
                .is_empty()
                .then_some(Index::OnlyRetired(self.stored)),
        );
        indexes
    }
}

machine!(NameTable, Names);

impl NameTable {
    pub fn in_file<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a Names> + use<'a> {
        self.rows.under(&Index::Path(path.clone()))
    }

    /// Each renamed or moved node of a checkout, with its address.
    pub fn aliases_in(&self, checkout: &CheckoutId) -> impl Iterator<Item = (&NodeId, &String)> {
        let files = self.rows.iter().filter(move |it| it.checkout == *checkout);
        files.flat_map(|names| names.aliases.iter().map(|(address, id)| (id, address)))
    }

    /// A checkout's names for a file. One that has none yet takes another checkout's, where
    /// those fit its text, so that ids agree across the fleet.
    pub fn of(
        &self,
        path: &RepoPath,
        checkout: &CheckoutId,
        has_address: &dyn Fn(&str) -> bool,
    ) -> Names {
        let fits = |names: &&Names| {
            !names.aliases.is_empty() && names.aliases.keys().all(|address| has_address(address))
        };
        let found = self
            .in_file(path)
            .find(|names| names.checkout == *checkout)
            .or_else(|| self.in_file(path).find(fits));
        Names {
            checkout: checkout.clone(),
            path: path.clone(),
            ..found.cloned().unwrap_or_default()
        }
    }

    pub(crate) fn store(&mut self, names: &Names, now: Timestamp) {
        if names.aliases.is_empty() && names.retired.is_empty() {
            self.rows.remove(&names.key());
        } else {
            self.rows.put(Names {
                stored: now,
                ..names.clone()
            });
        }
    }

    pub(crate) fn forget(&mut self, path: &RepoPath, checkout: &CheckoutId) {
        self.rows.remove(&key(&[&path.key(), checkout]));
    }

    /// Long after a file last lost a node, its addresses count as never used.
    pub(crate) fn sweep(&mut self, now: Timestamp) {
        self.rows
            .remove_due(Index::OnlyRetired, Timer::RetiredName.cutoff(now));
    }
}
