//! A node, as the ledger's rows name it.

use std::path::Path;

use leasefs_api::RepoPath;
use leasefs_syntax::nodes::{Node, NodeId, Version, file_address};
use leasefs_syntax::verdict::NodeChange;
use serde::{Deserialize, Serialize};

/// A node and where it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRef {
    pub id: NodeId,
    pub address: String,
    pub path: RepoPath,
    /// The lists, section or type that it is part of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<NodeId>,
}

impl NodeRef {
    pub fn new(id: &NodeId, address: &str, path: &Path) -> Self {
        Self {
            id: id.clone(),
            address: address.to_owned(),
            path: path.into(),
            within: Vec::new(),
        }
    }

    pub fn of_node(node: &Node, version: &Version, path: &Path) -> Self {
        Self {
            within: version.wholes_of(&node.id),
            ..Self::new(&node.id, &node.address, path)
        }
    }

    pub fn of_change(change: &NodeChange, path: &Path) -> Self {
        Self {
            within: change.within.clone(),
            ..Self::new(&change.id, &change.address, path)
        }
    }

    /// All of a file, however it is cut.
    pub fn of_file(path: &Path) -> Self {
        let address = file_address(path);
        Self::new(&address.as_str().into(), &address, path)
    }

    pub fn is_file(&self) -> bool {
        self.address.starts_with("file:") && self.address == file_address(&self.path)
    }

    /// Whether `other` is this node or a part of it.
    pub fn includes(&self, other: &Self) -> bool {
        self.is(other)
            || other.within.contains(&self.id)
            || (self.path == other.path && self.is_file())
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
