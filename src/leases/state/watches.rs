//! What sessions have asked to hear about.

use leasefs_api::RepoPath;
use leasefs_api::ids::SessionId;
use serde::{Deserialize, Serialize};

use crate::glob::Glob;
use crate::node_ref::NodeRef;
use crate::rows::{Row, key, machine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub session: SessionId,
    pub target: Watched,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    Node(NodeRef),
    File(RepoPath),
    Glob(Glob),
}

impl Watched {
    pub fn name(&self) -> String {
        match self {
            Self::Node(node) => node.address.clone(),
            Self::File(path) => path.key(),
            Self::Glob(glob) => glob.text().to_owned(),
        }
    }

    pub fn covers(&self, other: &NodeRef) -> bool {
        match self {
            Self::Node(node) => node.includes(other),
            _ => self.covers_path(&other.path),
        }
    }

    pub fn covers_path(&self, other: &RepoPath) -> bool {
        match self {
            Self::Node(NodeRef { path, .. }) | Self::File(path) => path == other,
            Self::Glob(glob) => glob.matches(other),
        }
    }
}

impl Row for Watch {
    const KIND: &str = "watch";
    type Index = ();

    fn key(&self) -> String {
        key(&[&self.session, &self.target.name()])
    }
}

machine!(Watches, Watch);

impl Watches {
    pub(crate) fn add(&mut self, session: &SessionId, target: Watched) {
        self.rows.put(Watch {
            session: session.clone(),
            target,
        });
    }

    pub(crate) fn end(&mut self, session: &SessionId) {
        self.rows
            .remove_all(self.rows.starting_with(session).cloned().collect());
    }
}
