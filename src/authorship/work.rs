//! One file's uncommitted work.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use leasefs_api::FileMode;
use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, SessionId, TextId};

/// As many discards of one file can be brought back with their owners.
const MOST_SHELVES: usize = 8;

pub type Text = Arc<[u8]>;

/// `None` is nobody: the change was there before the mount, or came round it.
pub type Owner = Option<SessionId>;

/// `None` is a file that is not there.
pub type State = Option<File>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// A symlink's text is its target.
    pub text: TextId,
    pub mode: FileMode,
}

/// A text cannot be had, for the reason given.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Where texts are kept by their ids.
pub trait Texts {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable>;
    fn put(&mut self, text: Text) -> TextId;
}

/// How a change came about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    #[default]
    Edit,
    /// A patch, or a version brought back. It may be shelved work, which keeps its owners.
    Restore,
    /// Git moving between versions, or an undo. As `Restore`, and what it covers is shelved.
    Replace,
    /// `leasefs pull` brings it from upstream, so it is nobody's.
    Pull,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    pub owner: Owner,
    /// The file with this layer and all beneath it.
    pub state: State,
    /// It has yet to be compared with the shelves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_restore: bool,
}

/// Work that was discarded or stashed, as it was just before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shelf {
    pub base: State,
    pub layers: Vec<Layer>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The commit that was HEAD when `base` was taken.
    pub commit: Option<CommitId>,
    pub base: State,
    /// `base` is the file at `commit`. Until then it is only what the first save replaced.
    pub is_based: bool,
    /// Lowest first. The last one's state is on the disk.
    pub layers: Vec<Layer>,
    /// The permission bits that the file had at first, since git knows only one of them.
    pub permissions: Option<u32>,
    /// The lowest layer brought the file here from there.
    pub moved_from: Option<RepoPath>,
    /// Oldest first.
    pub shelves: Vec<Shelf>,
    /// Owners whose latest saves may have taken their earlier ones back.
    pub(super) unchecked: Vec<SessionId>,
}

impl Layer {
    pub fn new(owner: Owner, state: State) -> Self {
        Self {
            owner,
            state,
            may_restore: false,
        }
    }
}

/// Each layer with the state beneath it.
pub(super) fn steps(
    base: State,
    layers: &[Layer],
) -> impl Iterator<Item = (State, &Layer)> + Clone {
    let beneath = std::iter::once(base).chain(layers.iter().map(|layer| layer.state));
    beneath.zip(layers)
}

impl Work {
    /// The file as it is on the disk.
    pub fn top(&self) -> State {
        self.layers.last().map_or(self.base, |layer| layer.state)
    }

    /// The sessions with a layer, each once, lowest first.
    pub fn owners(&self) -> Vec<&SessionId> {
        let mut owners = Vec::new();
        for owner in self.layers.iter().flat_map(|layer| &layer.owner) {
            if !owners.contains(&owner) {
                owners.push(owner);
            }
        }
        owners
    }

    /// The owners, and those whose shelved work may have come back.
    pub fn claimants(&self) -> impl Iterator<Item = &SessionId> {
        let may_restore = self.layers.iter().any(|layer| layer.may_restore);
        let shelves = self.shelves.iter().filter(move |_| may_restore);
        let layers = shelves.flat_map(|shelf| &shelf.layers).chain(&self.layers);
        layers.flat_map(|layer| &layer.owner)
    }

    /// Whether the file may differ from HEAD.
    pub fn has_changes(&self) -> bool {
        !self.layers.is_empty()
    }

    /// Nothing would be lost with this record.
    pub fn is_empty(&self) -> bool {
        self.owners().is_empty() && self.shelves.is_empty()
    }

    /// Every text that the record needs.
    pub fn texts(&self) -> impl Iterator<Item = TextId> {
        let shelves = self.shelves.iter().map(|shelf| (shelf.base, &shelf.layers));
        let stacks = shelves.chain([(self.base, &self.layers)]);
        stacks
            .flat_map(|(base, layers)| layers.iter().map(|layer| layer.state).chain([base]))
            .flatten()
            .map(|file| file.text)
    }

    /// Notes a change from `before` to `after`. What lies between the last change and `before` went
    /// round the mount.
    pub fn record(&mut self, owner: Owner, before: State, after: State, how: How, at: Timestamp) {
        self.push(Layer::new(None, before));
        let is_second_half = self.layers.last().is_some_and(|top| top.may_restore);
        if how == How::Replace && !is_second_half && !self.layers.is_empty() {
            if self.shelves.len() == MOST_SHELVES {
                self.shelves.remove(0);
            }
            self.shelves.push(Shelf {
                base: self.base,
                layers: self.layers.clone(),
                at,
            });
        }
        if let Some(owner) = owner.clone().filter(|it| !self.unchecked.contains(it)) {
            self.unchecked.push(owner);
        }
        self.push(Layer {
            owner,
            state: after,
            may_restore: how != How::Edit,
        });
    }

    /// Adds a layer on top. One that returns to an earlier state takes back all that came since.
    pub(super) fn push(&mut self, layer: Layer) {
        if layer.state == self.top() {
            return;
        }
        let same = steps(self.base, &self.layers).position(|(it, _)| it == layer.state);
        if let Some(same) = same {
            self.layers.truncate(same);
            self.moved_from.take_if(|_| same == 0);
            return;
        }
        self.layers
            .pop_if(|top| top.owner == layer.owner && top.may_restore == layer.may_restore);
        self.layers.push(layer);
    }

    /// Makes one session's layers another's.
    pub fn reassign(&mut self, from: &SessionId, to: &SessionId) {
        let shelved = self.shelves.iter_mut().flat_map(|shelf| &mut shelf.layers);
        for layer in shelved.chain(&mut self.layers) {
            if layer.owner.as_ref() == Some(from) {
                layer.owner = Some(to.clone());
            }
        }
        for layer in std::mem::take(&mut self.layers) {
            self.push(layer);
        }
    }
}
