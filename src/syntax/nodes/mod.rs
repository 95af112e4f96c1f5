//! Maps a file's text to its logic nodes, and carries their ids from one version to the next.
//!
//! Text goes in and values come out: nothing here touches the disk or knows of sessions.

mod address;
mod calls;
mod comments;
mod component;
mod dividers;
mod entries;
mod fingerprint;
mod identity;
mod language;
mod languages;
mod last_parse;
mod memory;
mod outline;
mod parse;
mod patch;
mod piece;
mod plain;
mod project;
mod reading;
mod select;
mod signature;
pub mod text;
mod version;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use address::{file_address, path_label};
pub use calls::{CallSite, Reference, family};
pub(crate) use dividers::Dividers;
pub(crate) use entries::wholes_of;
pub(crate) use identity::Lineage;
pub use languages::{kind_includes, kinds};
pub use piece::{Form, Part, Rank, Role, Shape};
pub use signature::{Arguments, Signature};
pub use version::Version;

/// A larger file is one node, but for what is appended to it.
pub const MAX_PARSED_BYTES: usize = 2 << 20;

/// A node's lasting name: the address it had when first seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeId(pub Arc<str>);

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl From<&str> for NodeId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

/// Something that a session can hold.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    /// Where the node is now, unique in its file: `py:src/auth.py::UserService.authenticate`.
    pub address: Arc<str>,
    pub kind: &'static str,
    /// The ranges of a file's nodes never overlap: a container's is its header.
    pub range: Range<usize>,
    /// Covers tree, tokens and comments, but neither layout nor position nor members.
    pub fingerprint: u128,
}

/// Gives an id to a node with no predecessor, from its address and fingerprint.
pub type Allocate<'a> = &'a mut dyn FnMut(&str, u128) -> NodeId;

/// Whether a file of this name is read by a grammar. A script may also be known by its `#!` line.
pub fn has_grammar(path: &Path) -> bool {
    languages::by_name(path).is_some()
}
