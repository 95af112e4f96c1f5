//! A save that landed, as the rules are told of it.

use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::EntryId;
use leasefs_host::sessions::Identity;
use leasefs_syntax::verdict::NodeChange;

use super::node_ref::NodeRef;

#[derive(Clone)]
pub struct Saved {
    pub who: Arc<Identity>,
    pub path: RepoPath,
    pub changes: Vec<NodeChange>,
    /// Addresses of peers' changes that the merge kept.
    pub kept: Vec<String>,
    /// Its entry in the checkout's history.
    pub entry: EntryId,
    /// The saver held the file's lock, which does the work of a lease.
    pub is_locked: bool,
}

impl Saved {
    pub(super) fn nodes(&self) -> impl Iterator<Item = (NodeRef, &NodeChange)> {
        (self.changes.iter()).map(|change| (NodeRef::of_change(change, &self.path), change))
    }

    pub(super) fn addresses(&self) -> Vec<&str> {
        self.changes.iter().map(|change| &*change.address).collect()
    }
}
