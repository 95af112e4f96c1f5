//! The inodes that one file has beside its current one: drafts, and versions that a save replaced.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::Stat;

use super::{Inode, InodeId, InodeTable, Name, Role};
use crate::disk::Identity;

impl InodeTable {
    pub fn private_at(&self, name: &Name) -> &[InodeId] {
        self.private.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a writer has a file open that is to land in `folder`.
    pub fn has_private_in(&self, folder: InodeId) -> bool {
        let inside = self
            .private
            .iter()
            .filter(|(name, _)| name.folder == folder);
        let mut ids = inside.flat_map(|(_, ids)| ids);
        ids.any(|id| self.get(*id).is_ok_and(Inode::is_open))
    }

    /// Whether it is private, and still open.
    pub fn is_drafting(&self, id: InodeId) -> bool {
        self.is_private(id) && self.get(id).is_ok_and(Inode::is_open)
    }

    pub fn is_superseded(&self, id: InodeId) -> bool {
        self.get(id)
            .is_ok_and(|inode| inode.role == Role::Superseded)
    }

    pub fn is_private(&self, id: InodeId) -> bool {
        self.get(id).is_ok_and(|inode| inode.role == Role::Private)
    }

    /// The other inodes through which the file behind a private one can be read.
    pub fn twins_of(&self, id: InodeId) -> Vec<InodeId> {
        let Some(name) = self.name_of(id).filter(|_| self.is_private(id)) else {
            return Vec::new();
        };
        let all = self.private_at(&name).iter().copied().chain(self.at(&name));
        all.filter(|twin| *twin != id).collect()
    }

    /// The replaced versions of a file that the kernel still knows.
    pub fn elders_of(&self, id: InodeId) -> Vec<InodeId> {
        let elders = self
            .inodes
            .get(&id)
            .and_then(|n| self.elders.get(&n.family));
        elders.cloned().unwrap_or_default()
    }

    /// Adds a stand-in for the file at `name`.
    pub fn add_private(&mut self, name: &Name, stat: &Stat) -> io::Result<InodeId> {
        let current = self.enter(name, stat);
        let current = self.get_mut(current)?;
        current.kept = true;
        let (family, serial) = (current.family, current.serial);
        let id = self.next_synthetic();
        self.inodes.insert(id, Inode::new(id, stat, family));
        self.borrow_serial(id, serial);
        self.make_private(id, Some(name))?;
        Ok(id)
    }

    /// Makes the inode a stand-in for `name`, or for a file that has been unlinked.
    pub fn make_private(&mut self, id: InodeId, name: Option<&Name>) -> io::Result<()> {
        if self.get(id)?.role == Role::Current && !self.get(id)?.names.is_empty() {
            self.hand_over(id)?;
        }
        self.unlist(id);
        let inode = self.get_mut(id)?;
        inode.role = Role::Private;
        inode.names = name.into_iter().cloned().collect();
        inode.descriptor = None;
        inode.claimant = None;
        if let Some(name) = name {
            self.private.entry(name.clone()).or_default().push(id);
        }
        Ok(())
    }

    /// The kernel keeps the inode until the name is next looked up, so it must hold no descriptor,
    /// unless it has readers. Those from before it was private keep their version, and those of
    /// its draft get `last`.
    pub fn end_private(&mut self, id: InodeId, last: Option<(Identity, Arc<File>)>) {
        let Some(inode) = self.inodes.get_mut(&id) else {
            return;
        };
        match (inode.reader.clone(), last) {
            (Some(version), _) => self.supersede(id, Some(version)),
            (None, Some((identity, version))) if inode.opens > 0 => {
                inode.identity = identity;
                self.supersede(id, Some(version));
            }
            _ => self.unlist(id),
        }
    }

    /// Pins the inode to `content`, whatever happens under its name from now on.
    pub fn supersede(&mut self, id: InodeId, content: Option<Arc<File>>) {
        self.unlist(id);
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.role = Role::Superseded;
            inode.descriptor = content;
            self.elders.entry(inode.family).or_default().push(id);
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
    ) -> InodeId {
        let old = self
            .at(name)
            .and_then(|id| Some((id, self.inodes.get(&id)?)));
        let Some((old_id, old)) = old else {
            return self.enter(name, stat);
        };
        let (family, serial) = (old.family, old.serial);
        // Two texts that can both be read must not share an inode number: `tail -F` goes by it.
        let keeps_serial = old.names.len() == 1 && (old.opens == 0 || appended);
        if old.names.len() == 1 {
            self.supersede(old_id, replaced);
        }
        if keeps_serial && !self.inodes.contains_key(&serial) {
            // The kernel has let go of this id, and listings show ids as inode numbers.
            self.inodes.insert(serial, Inode::new(serial, stat, family));
            self.by_identity.insert(stat.into(), serial);
        }
        let id = self.enter(name, stat);
        if keeps_serial {
            self.borrow_serial(id, serial);
        }
        if let Some(inode) = self.inodes.get_mut(&id) {
            inode.family = family;
            inode.kept = true;
        }
        id
    }

    /// Lets the readers of `old` go on into `new`, which starts with the same bytes.
    pub fn extend_elders(
        &mut self,
        id: InodeId,
        old: Identity,
        new: (Identity, &Arc<File>),
    ) -> Vec<InodeId> {
        let mut elders = self.elders_of(id);
        elders.retain(|elder| match self.inodes.get_mut(elder) {
            Some(inode) if inode.identity == old && inode.opens > 0 => {
                inode.identity = new.0;
                inode.descriptor = Some(Arc::clone(new.1));
                inode.reader = None;
                true
            }
            _ => false,
        });
        elders
    }

    /// Points the inode at `name` to another inode, because the kernel will keep it under that name.
    pub fn rebind(&mut self, name: &Name, stat: &Stat) -> Option<InodeId> {
        let id = self.at(name)?;
        self.unlist(id);
        let serial = self.next_synthetic();
        let inode = self.inodes.get_mut(&id)?;
        inode.identity = stat.into();
        inode.names.clear();
        inode.descriptor = None;
        inode.reader = None;
        self.by_identity.insert(stat.into(), id);
        self.add_name(id, name);
        self.borrow_serial(id, serial);
        Some(id)
    }

    /// Gives a current inode's names to a new inode for the same inode.
    fn hand_over(&mut self, id: InodeId) -> io::Result<()> {
        let heir_id = self.next_synthetic();
        let inode = self.get_mut(id)?;
        let serial = inode.serial;
        let heir = Inode {
            names: std::mem::take(&mut inode.names),
            serial: heir_id,
            descriptor: None,
            reader: None,
            claimant: None,
            lookups: 0,
            opens: 0,
            kept: true,
            ..*inode
        };
        self.by_identity.insert(heir.identity, heir_id);
        for name in &heir.names {
            self.by_name.insert(name.clone(), heir_id);
        }
        self.inodes.insert(heir_id, heir);
        self.borrow_serial(heir_id, serial);
        Ok(())
    }

    fn borrow_serial(&mut self, id: InodeId, serial: u64) {
        let Some(inode) = self.inodes.get_mut(&id) else {
            return;
        };
        let previous = std::mem::replace(&mut inode.serial, serial);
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
