//! A write through any hard link of a governed file is a save of that file.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use super::Volume;
use crate::disk::stat_in;
use crate::gate::Treatment;
use crate::tree::{Identity, Name, NodeId, ROOT};

impl Volume {
    /// The name under which a write to the node is judged: its own, or else another link's.
    pub(super) fn governed_name(&self, id: NodeId) -> Option<Name> {
        let own = self.tree.lock().name_of(id)?;
        if self.is_drafted(&own) {
            return Some(own);
        }
        let mut links = self.other_links(&own).into_iter();
        links.find(|link| self.is_drafted(link))
    }

    /// The links that move along with a save. Governed ones do not: they have leases of their own.
    pub(super) fn free_links(&self, name: &Name) -> Vec<Name> {
        let mut links = self.other_links(name);
        links.retain(|link| !self.is_drafted(link));
        links
    }

    /// Searches the governed folders for a name of `file` that has not been looked up yet.
    pub(super) fn discover_governed_link(&self, file: &File) -> io::Result<bool> {
        let wanted = Identity::from(&rustix::fs::fstat(file)?);
        let found = self.walk_governed(ROOT, &mut |folder, name| {
            let is_link = || stat_in(folder, &name.file).is_ok_and(|stat| wanted == (&stat).into());
            let is_known = || self.tree.lock().at(name).is_some();
            if !is_known() && is_link() && self.is_drafted(name) && self.enter(folder, name).is_ok()
            {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        Ok(found.is_break())
    }

    fn other_links(&self, name: &Name) -> Vec<Name> {
        let tree = self.tree.lock();
        let node = tree.at(name).and_then(|id| tree.node(id).ok());
        let names = node.iter().flat_map(|node| &node.names);
        names.filter(|other| *other != name).cloned().collect()
    }

    fn is_drafted(&self, name: &Name) -> bool {
        let path = self.path_of(name);
        path.is_ok_and(|path| self.gate.treatment(&path, false) == Treatment::Drafted)
    }
}
