//! The table of kernel inodes, called nodes here, and the names that lead to them. It does no I/O.
//!
//! A node holds no descriptor while it has a name and is not open, so the table scales to any tree.

mod versions;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::disk::kind_of;

pub type NodeId = u64;

pub const ROOT: NodeId = 1;
/// Ids from here up are made up. Below, a node's id is its inode number on the disk.
const FIRST_SYNTHETIC: NodeId = 1 << 52;
/// Ids below the made-up ones that are set aside for the virtual folder.
pub const FIRST_VIRTUAL: NodeId = FIRST_SYNTHETIC - 16;
/// No real path is deeper. Moves made round the mount can leave a cycle for a moment.
const MAX_DEPTH: usize = 2048;

/// An entry of a folder. It stays valid when the folder moves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub folder: NodeId,
    pub file: Arc<OsStr>,
}

impl Name {
    pub fn new(folder: NodeId, file: &OsStr) -> Name {
        let file = file.into();
        Name { folder, file }
    }
}

/// An inode of the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    device: u64,
    inode: u64,
}

impl From<&Stat> for Identity {
    fn from(stat: &Stat) -> Identity {
        Identity {
            device: stat.st_dev,
            inode: stat.st_ino,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What everyone finds under its names.
    Current,
    /// One writer's stand-in for a name, with a size and a page cache of its own.
    Private,
    /// A version that a save has replaced, kept for whoever has it open or watches it.
    Superseded,
}

pub struct Node {
    /// The most recently used comes last. None once unlinked.
    pub names: Vec<Name>,
    pub identity: Identity,
    pub kind: FileType,
    pub role: Role,
    /// What programs see as `st_ino`.
    pub serial: u64,
    /// Shared by all versions and drafts of one file. File locks belong to it.
    pub family: u64,
    /// Reaches the inode without a path. Present while the node is open or has lost its name.
    pub descriptor: Option<Arc<File>>,
    /// Opened at the first read that the page cache could not answer.
    pub reader: Option<Arc<File>>,
    /// Whether changes made round the mount to this folder are reported.
    pub is_watched: bool,
    /// Whether any open has let the kernel cache the file's pages.
    pub may_be_cached: bool,
    lookups: u64,
    opens: u32,
    /// Stays while it has a name, even when the kernel forgets it.
    kept: bool,
}

impl Node {
    fn new(id: NodeId, stat: &Stat, family: u64) -> Node {
        Node {
            names: Vec::with_capacity(1),
            identity: stat.into(),
            kind: kind_of(stat),
            role: Role::Current,
            serial: id,
            family,
            descriptor: None,
            reader: None,
            is_watched: false,
            may_be_cached: false,
            lookups: 0,
            opens: 0,
            kept: kind_of(stat).is_dir(),
        }
    }

    /// False once the file has been unlinked or replaced.
    pub fn is_reached_by_name(&self) -> bool {
        self.role != Role::Superseded && !self.names.is_empty()
    }
}

pub struct Tree {
    nodes: FxHashMap<NodeId, Node>,
    by_name: FxHashMap<Name, NodeId>,
    by_identity: FxHashMap<Identity, NodeId>,
    private: FxHashMap<Name, Vec<NodeId>>,
    /// The superseded nodes of each family.
    elders: FxHashMap<u64, Vec<NodeId>>,
    /// How many nodes show each serial in place of their id.
    borrowed_serials: FxHashMap<u64, u32>,
    device: u64,
    last_synthetic: u64,
}

impl Tree {
    pub fn new(root: &Stat) -> Tree {
        let mut node = Node::new(ROOT, root, ROOT);
        node.serial = root.st_ino;
        Tree {
            nodes: FxHashMap::from_iter([(ROOT, node)]),
            by_name: FxHashMap::default(),
            by_identity: FxHashMap::default(),
            private: FxHashMap::default(),
            elders: FxHashMap::default(),
            borrowed_serials: FxHashMap::default(),
            device: root.st_dev,
            last_synthetic: FIRST_SYNTHETIC,
        }
    }

    pub fn node(&self, id: NodeId) -> io::Result<&Node> {
        self.nodes.get(&id).ok_or(Errno::STALE.into())
    }

    pub fn node_mut(&mut self, id: NodeId) -> io::Result<&mut Node> {
        self.nodes.get_mut(&id).ok_or(Errno::STALE.into())
    }

    pub fn at(&self, name: &Name) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn with_identity(&self, identity: Identity) -> Option<NodeId> {
        self.by_identity.get(&identity).copied()
    }

    pub fn name_of(&self, id: NodeId) -> Option<Name> {
        self.nodes.get(&id)?.names.last().cloned()
    }

    pub fn named_nodes(&self) -> Vec<(Name, NodeId)> {
        let entries = self.by_name.iter();
        entries.map(|(name, id)| (name.clone(), *id)).collect()
    }

    pub fn path(&self, mut id: NodeId) -> io::Result<PathBuf> {
        let mut parts = Vec::with_capacity(8);
        while id != ROOT {
            let name = self.node(id)?.names.last().ok_or(Errno::NOENT)?;
            if parts.len() == MAX_DEPTH {
                return Err(Errno::STALE.into());
            }
            parts.push(&*name.file);
            id = name.folder;
        }
        let mut path = PathBuf::with_capacity(parts.iter().map(|part| part.len() + 1).sum());
        path.extend(parts.iter().rev());
        Ok(path)
    }

    /// Records that `name` leads to this inode, and returns its node.
    pub fn enter(&mut self, name: &Name, stat: &Stat) -> NodeId {
        let known = self.with_identity(stat.into());
        let known = known.filter(|id| self.node(*id).is_ok_and(|node| node.kind == kind_of(stat)));
        let id = known.unwrap_or_else(|| self.insert(stat));
        if self.at(name) != Some(id) {
            self.remove_name(name, None);
            self.add_name(id, name);
        }
        let has_one_name = stat.st_nlink == 1 || kind_of(stat).is_dir();
        if let Some(node) = self.nodes.get_mut(&id).filter(|_| has_one_name) {
            for outdated in node.names.extract_if(.., |other| other != name) {
                self.by_name.remove(&outdated);
            }
        }
        id
    }

    /// Takes `name` from its node, which goes on to reach its inode by `descriptor`.
    pub fn remove_name(&mut self, name: &Name, descriptor: Option<Arc<File>>) {
        let Some(id) = self.by_name.remove(name) else {
            return;
        };
        if let Some(node) = self.nodes.get_mut(&id) {
            node.names.retain(|other| other != name);
            if node.names.is_empty() {
                node.descriptor = node.descriptor.take().or(descriptor);
            }
        }
        self.drop_if_unused(id);
    }

    /// Swaps the nodes under two names, either of which may be vacant.
    pub fn swap_names(&mut self, a: &Name, b: &Name) {
        let moves = [(a, b), (b, a)].map(|(from, to)| (self.by_name.remove(from), from, to));
        for (id, from, to) in moves {
            if let Some((id, node)) = id.and_then(|id| Some((id, self.nodes.get_mut(&id)?))) {
                node.names.retain(|name| name != from);
                self.add_name(id, to);
            }
        }
    }

    /// Counts a reply that tells the kernel about the node.
    pub fn remember(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.lookups += 1;
        }
    }

    /// Returns the node if that was the end of it, so that it can be closed outside the lock.
    pub fn forget(&mut self, id: NodeId, lookups: u64) -> Option<Node> {
        let node = self.nodes.get_mut(&id)?;
        node.lookups = node.lookups.saturating_sub(lookups);
        self.drop_if_unused(id)
    }

    pub fn opened(&mut self, id: NodeId, descriptor: Option<&Arc<File>>) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.opens += 1;
            node.descriptor = node.descriptor.take().or_else(|| descriptor.cloned());
        }
    }

    pub fn closed(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.get_mut(&id)?;
        node.opens = node.opens.saturating_sub(1);
        if node.opens == 0 {
            node.reader = None;
            if node.is_reached_by_name() {
                node.descriptor = None;
            }
        }
        self.drop_if_unused(id)
    }

    fn add_name(&mut self, id: NodeId, name: &Name) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.names.push(name.clone());
            if node.opens == 0 {
                node.descriptor = None;
            }
            self.by_name.insert(name.clone(), id);
        }
    }

    /// Uses the disk's inode number where it can, so that git's index stays valid across mounts.
    fn insert(&mut self, stat: &Stat) -> NodeId {
        let family = self.next_synthetic();
        let is_usable = stat.st_dev == self.device
            && (ROOT + 1..FIRST_VIRTUAL).contains(&stat.st_ino)
            && !self.nodes.contains_key(&stat.st_ino)
            && !self.borrowed_serials.contains_key(&stat.st_ino);
        let id = if is_usable { stat.st_ino } else { family };
        self.nodes.insert(id, Node::new(id, stat, family));
        self.by_identity.insert(stat.into(), id);
        id
    }

    fn next_synthetic(&mut self) -> u64 {
        self.last_synthetic += 1;
        self.last_synthetic
    }

    fn drop_if_unused(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.get(&id)?;
        let is_kept = node.kept && node.role == Role::Current && !node.names.is_empty();
        if id == ROOT || node.lookups > 0 || node.opens > 0 || is_kept {
            return None;
        }
        self.unlist(id);
        let node = self.nodes.remove(&id)?;
        if node.serial != id {
            self.return_serial(node.serial);
        }
        Some(node)
    }

    /// Removes the node from whichever indexes its role put it in.
    fn unlist(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id) else {
            return;
        };
        match node.role {
            Role::Current => {
                for name in &node.names {
                    self.by_name.remove(name);
                }
                if self.by_identity.get(&node.identity) == Some(&id) {
                    self.by_identity.remove(&node.identity);
                }
            }
            Role::Private => {
                for name in &node.names {
                    remove_member(&mut self.private, name, id);
                }
            }
            Role::Superseded => remove_member(&mut self.elders, &node.family, id),
        }
    }
}

fn remove_member<K: Eq + std::hash::Hash>(
    groups: &mut FxHashMap<K, Vec<NodeId>>,
    key: &K,
    id: NodeId,
) {
    if let Some(members) = groups.get_mut(key) {
        members.retain(|member| *member != id);
        if members.is_empty() {
            groups.remove(key);
        }
    }
}
