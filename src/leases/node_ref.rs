//! A node, as the ledger's rows name it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::RepoPath;
use crate::nodes::NodeId;

/// A node and where it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRef {
    pub id: NodeId,
    pub address: String,
    pub path: RepoPath,
}

impl NodeRef {
    pub fn new(id: &NodeId, address: &str, path: &Path) -> Self {
        Self {
            id: id.clone(),
            address: address.to_owned(),
            path: path.into(),
        }
    }

    /// Checkouts that gave a new node different ids still agree on its address.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id || self.address == other.address
    }

    /// Whether the node is still in the file where it got its id.
    pub fn is_at_home(&self) -> bool {
        let file = self.address.split("::").next().unwrap_or_default();
        self.id.0.starts_with(file)
    }

    /// The address, for the few nodes whose id is not their address.
    pub(super) fn alias(&self) -> Option<String> {
        (*self.id.0 != *self.address).then(|| self.address.clone())
    }
}

/// `login` for `py:a.py::Service.login`, with any overload or repeat marker dropped.
pub fn bare_name(address: &str) -> &str {
    let name = address.split_once("::").map_or("", |(_, name)| name);
    let name = name.split(['(', '#', '~']).next().unwrap_or(name);
    name.rsplit(['.', ':']).next().unwrap_or(name)
}
