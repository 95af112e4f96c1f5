//! Putting a new version under a name, on the disk and in the tree at once.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::Volume;
use crate::disk::{if_present, open_in, stat_in};
use crate::replace::{copy_metadata, put_in_place};
use crate::tree::{Identity, Name};

pub struct Replacement<'a> {
    /// An unnamed file with the new content.
    pub file: Arc<File>,
    /// The version that it only adds to. Those who are reading that one read on into this one.
    pub extends: Option<Identity>,
    /// Gives mode and owner when there is no file to replace.
    pub like: Option<&'a File>,
}

impl Volume {
    /// Returns the file's other hard links that moved along, for the caller to invalidate once it
    /// has given up the turn.
    pub(super) fn land(&self, name: &Name, new: &Replacement) -> io::Result<Vec<Name>> {
        let mut links = self.free_links(name);
        self.replace(name, new)?;
        // The save has landed. A link that cannot follow keeps the old text, as after a rename.
        links.retain(|link| self.replace(link, new).is_ok());
        Ok(links)
    }

    fn replace(&self, name: &Name, new: &Replacement) -> io::Result<()> {
        let folder = self.locate(name.folder)?;
        let replaced = if_present(open_in(&folder, &name.file, OFlags::PATH, 0))?.map(Arc::new);
        if let Some(model) = replaced.as_deref().or(new.like) {
            copy_metadata(model, &new.file)?;
        }
        let names = self.names.write();
        put_in_place(&folder, &name.file, &new.file)?;
        let stat = stat_in(&folder, &name.file)?;
        let mut tree = self.tree.lock();
        let id = tree.land(name, &stat, replaced.clone(), new.extends.is_some());
        let followers = new
            .extends
            .map(|old| tree.extend_elders(id, old, ((&stat).into(), &new.file)));
        drop((tree, names));

        for follower in followers.unwrap_or_default() {
            self.invalidate_attributes(follower);
        }
        if replaced.is_none() {
            self.invalidate_content(name.folder);
        }
        self.announce(name, id);
        Ok(())
    }
}
