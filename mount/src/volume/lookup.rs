//! Finding names, one at a time or a folder at once.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{OFlags, RawDir, SeekFrom, Stat};

use super::{Step, Volume, virtual_folder};
use crate::disk::{if_present, is_dot, kind_of, stat_in};
use crate::gate::Caller;
use crate::replace;
use crate::tree::{Name, NodeId, Tree};

/// What a name leads to.
pub struct Entry {
    /// `None` when there is no such file.
    pub node: Option<(NodeId, Stat)>,
    pub name_lifetime: Duration,
    pub attribute_lifetime: Duration,
}

impl Entry {
    pub(super) fn uncached(id: NodeId, stat: Stat) -> Entry {
        Entry {
            node: Some((id, stat)),
            name_lifetime: Duration::ZERO,
            attribute_lifetime: Duration::ZERO,
        }
    }
}

impl Volume {
    pub fn lookup(&self, caller: Caller, name: Name) -> io::Result<Step<Entry>> {
        if virtual_folder::covers(&name) {
            return self.lookup_virtual(caller, &name).map(Step::Done);
        }
        let mut drafts = self.drafts_at(&name);
        drafts.retain(|draft| draft.is_pending());
        self.run(!drafts.is_empty(), move |volume| {
            drafts.iter().for_each(|draft| draft.await_release());
            let own = volume.owned_by(caller, drafts);
            match own.iter().find(|draft| draft.is_pending()) {
                Some(draft) => volume.private_entry(draft.node),
                None => volume.find(caller, &name),
            }
        })
    }

    pub fn forget(&self, id: NodeId, lookups: u64) {
        let forgotten = self.tree.lock().forget(id, lookups);
        // Closing the last descriptor of an unlinked file frees its blocks, which takes time.
        drop(forgotten);
    }

    /// Offers `add` each entry from `offset` on, with the offset after it, until it returns false.
    ///
    /// Offsets are the disk's own, so a listing needs no state and no OPENDIR.
    pub fn list(
        &self,
        id: NodeId,
        offset: u64,
        add: &mut dyn FnMut(&OsStr, u64, &Entry) -> bool,
    ) -> io::Result<()> {
        if virtual_folder::is_virtual(id) {
            return self.list_virtual(offset, add);
        }
        let folder = self.open_node(id, OFlags::RDONLY | OFlags::DIRECTORY)?;
        self.watch(id, &folder);
        if offset > 0 {
            rustix::fs::seek(&folder, SeekFrom::Start(offset))?;
        }
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut listing = RawDir::new(&folder, &mut buffer);
        while let Some(listed) = listing.next() {
            let listed = listed?;
            let file = OsStr::from_bytes(listed.file_name().to_bytes());
            let Some(entry) = self.listed_entry(&folder, &Name::new(id, file), listed.ino())?
            else {
                continue;
            };
            if !add(file, listed.next_entry_cookie(), &entry) {
                if let Some((id, _)) = entry.node.filter(|_| !is_dot(file)) {
                    self.forget(id, 1);
                }
                break;
            }
        }
        Ok(())
    }

    /// A folder in which names are about to be cached.
    pub(super) fn folder(&self, id: NodeId) -> io::Result<Arc<File>> {
        let folder = self.locate(id)?;
        self.watch(id, &folder);
        Ok(folder)
    }

    /// Enters `name` into the tree for a reply. The caller has held `names` since it got `stat`.
    pub(super) fn entry(&self, name: &Name, stat: Stat) -> Entry {
        let mut tree = self.tree.lock();
        let id = tree.enter(name, &stat);
        tree.remember(id);
        // An entry can show no inode number but the id, so the kernel must ask for another.
        let shows_id = tree.node(id).is_ok_and(|node| node.serial == id);
        Entry {
            node: Some((id, stat)),
            name_lifetime: self.name_lifetime(&tree, name),
            attribute_lifetime: self.cache_lifetime() * u32::from(shows_id),
        }
    }

    pub(super) fn private_entry(&self, id: NodeId) -> io::Result<Entry> {
        let stat = self.attributes(id)?.stat;
        let mut tree = self.tree.lock();
        tree.node(id)?;
        tree.remember(id);
        Ok(Entry::uncached(id, stat))
    }

    fn find(&self, caller: Caller, name: &Name) -> io::Result<Entry> {
        let folder = self.folder(name.folder)?;
        let _names = self.names.read();
        let Some(stat) = if_present(stat_in(&folder, &name.file))? else {
            self.redirects.end(caller);
            let mut tree = self.tree.lock();
            tree.remove_name(name, None);
            return Ok(Entry {
                node: None,
                name_lifetime: self.name_lifetime(&tree, name),
                attribute_lifetime: Duration::ZERO,
            });
        };
        if kind_of(&stat).is_file() && self.redirects.claims(caller, name) {
            let mut tree = self.tree.lock();
            let id = tree.add_private(name, &stat)?;
            tree.remember(id);
            return Ok(Entry::uncached(id, stat));
        }
        Ok(self.entry(name, stat))
    }

    fn listed_entry(&self, folder: &File, name: &Name, inode: u64) -> io::Result<Option<Entry>> {
        if is_dot(&name.file) {
            // The kernel shows their number and type, and counts no lookup.
            return Ok(Some(Entry::uncached(inode, rustix::fs::fstat(folder)?)));
        }
        if replace::is_temporary(&name.file) || virtual_folder::covers(name) {
            return Ok(None);
        }
        let _names = self.names.read();
        let stat = if_present(stat_in(folder, &name.file))?;
        Ok(stat.map(|stat| self.entry(name, stat)))
    }

    /// While a name has a draft, the answer depends on who asks and may change at any moment.
    fn name_lifetime(&self, tree: &Tree, name: &Name) -> Duration {
        self.cache_lifetime() * u32::from(tree.private_at(name).is_empty())
    }
}
