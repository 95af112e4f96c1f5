//! The nodes that one file has beside its current one: drafts, and versions that a save replaced.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::Stat;

use super::{Identity, Name, Node, NodeId, Role, Tree};

impl Tree {
    pub fn private_at(&self, name: &Name) -> &[NodeId] {
        self.private.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn is_private(&self, id: NodeId) -> bool {
        self.node(id).is_ok_and(|node| node.role == Role::Private)
    }

    /// The replaced versions of a file that the kernel still knows.
    pub fn elders_of(&self, id: NodeId) -> Vec<NodeId> {
        let elders = self.nodes.get(&id).and_then(|n| self.elders.get(&n.family));
        elders.cloned().unwrap_or_default()
    }

    /// Adds a stand-in for the file at `name`.
    pub fn add_private(&mut self, name: &Name, stat: &Stat) -> io::Result<NodeId> {
        let current = self.enter(name, stat);
        let current = self.node_mut(current)?;
        current.kept = true;
        let (family, serial) = (current.family, current.serial);
        let id = self.next_synthetic();
        self.nodes.insert(id, Node::new(id, stat, family));
        self.borrow_serial(id, serial);
        self.make_private(id, Some(name))?;
        Ok(id)
    }

    /// Makes the node a stand-in for `name`, or for a file that has been unlinked.
    pub fn make_private(&mut self, id: NodeId, name: Option<&Name>) -> io::Result<()> {
        if self.node(id)?.role == Role::Current && !self.node(id)?.names.is_empty() {
            self.hand_over(id)?;
        }
        self.unlist(id);
        let node = self.node_mut(id)?;
        node.role = Role::Private;
        node.names = name.into_iter().cloned().collect();
        node.descriptor = None;
        if let Some(name) = name {
            self.private.entry(name.clone()).or_default().push(id);
        }
        Ok(())
    }

    /// The kernel keeps the node until the name is next looked up, so it must hold no descriptor.
    /// The exception is a node that was shared before, and still has readers.
    pub fn end_draft(&mut self, id: NodeId) {
        match self.nodes.get(&id).and_then(|node| node.reader.clone()) {
            Some(version) => self.supersede(id, Some(version)),
            None => self.unlist(id),
        }
    }

    /// Pins the node to `content`, whatever happens under its name from now on.
    pub fn supersede(&mut self, id: NodeId, content: Option<Arc<File>>) {
        self.unlist(id);
        if let Some(node) = self.nodes.get_mut(&id) {
            node.role = Role::Superseded;
            node.descriptor = content;
            self.elders.entry(node.family).or_default().push(id);
        }
        self.drop_if_unused(id);
    }

    /// Records that a save has put a new inode at `name`, in place of `replaced`.
    pub fn land(
        &mut self,
        name: &Name,
        stat: &Stat,
        replaced: Option<Arc<File>>,
        appended: bool,
    ) -> NodeId {
        let old = self
            .at(name)
            .and_then(|id| Some((id, self.nodes.get(&id)?)));
        let Some((old_id, old)) = old else {
            return self.enter(name, stat);
        };
        let (family, serial) = (old.family, old.serial);
        // Two texts that can both be read must not share an inode number: `tail -F` goes by it.
        let keeps_serial = old.names.len() == 1 && (old.opens == 0 || appended);
        if old.names.len() == 1 {
            self.supersede(old_id, replaced);
        }
        if keeps_serial && !self.nodes.contains_key(&serial) {
            // The kernel has let go of this id, and listings show ids as inode numbers.
            self.nodes.insert(serial, Node::new(serial, stat, family));
            self.by_identity.insert(stat.into(), serial);
        }
        let id = self.enter(name, stat);
        if keeps_serial {
            self.borrow_serial(id, serial);
        }
        if let Some(node) = self.nodes.get_mut(&id) {
            node.family = family;
            node.kept = true;
        }
        id
    }

    /// Lets the readers of `old` go on into `new`, which starts with the same bytes.
    pub fn extend_elders(
        &mut self,
        id: NodeId,
        old: Identity,
        new: (Identity, &Arc<File>),
    ) -> Vec<NodeId> {
        let mut elders = self.elders_of(id);
        elders.retain(|elder| match self.nodes.get_mut(elder) {
            Some(node) if node.identity == old && node.opens > 0 => {
                node.identity = new.0;
                node.descriptor = Some(Arc::clone(new.1));
                node.reader = None;
                true
            }
            _ => false,
        });
        elders
    }

    /// Points the node at `name` to another inode, because the kernel will keep it under that name.
    pub fn rebind(&mut self, name: &Name, stat: &Stat) -> Option<NodeId> {
        let id = self.at(name)?;
        self.unlist(id);
        let serial = self.next_synthetic();
        let node = self.nodes.get_mut(&id)?;
        node.identity = stat.into();
        node.names.clear();
        node.descriptor = None;
        node.reader = None;
        self.by_identity.insert(stat.into(), id);
        self.add_name(id, name);
        self.borrow_serial(id, serial);
        Some(id)
    }

    /// Gives a current node's names to a new node for the same inode.
    fn hand_over(&mut self, id: NodeId) -> io::Result<()> {
        let heir_id = self.next_synthetic();
        let node = self.node_mut(id)?;
        let serial = node.serial;
        let heir = Node {
            names: std::mem::take(&mut node.names),
            serial: heir_id,
            descriptor: None,
            reader: None,
            lookups: 0,
            opens: 0,
            kept: true,
            ..*node
        };
        self.by_identity.insert(heir.identity, heir_id);
        for name in &heir.names {
            self.by_name.insert(name.clone(), heir_id);
        }
        self.nodes.insert(heir_id, heir);
        self.borrow_serial(heir_id, serial);
        Ok(())
    }

    fn borrow_serial(&mut self, id: NodeId, serial: u64) {
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        let previous = std::mem::replace(&mut node.serial, serial);
        if serial != id {
            *self.borrowed_serials.entry(serial).or_default() += 1;
        }
        if previous != id {
            self.return_serial(previous);
        }
    }

    pub(super) fn return_serial(&mut self, serial: u64) {
        match self.borrowed_serials.remove(&serial) {
            None | Some(1) => {}
            Some(count) => _ = self.borrowed_serials.insert(serial, count - 1),
        }
    }
}
