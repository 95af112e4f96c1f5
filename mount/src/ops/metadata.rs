//! Attributes, extended attributes and symlink targets. None of these waits for the gate.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{AtFlags, Gid, Mode, StatVfs, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::virtual_folder::VirtualFolder;
use crate::caller::Caller;
use crate::disk::{descriptor_path, kind_of};
use crate::drafts::Drafts;
use crate::gatekeeper::Gatekeeper;
use crate::inodes::{InodeId, Role, is_virtual};
use crate::owners::Owners;
use crate::protocol::Event;
use crate::replace::{XATTR_LIMIT, scratch_in};
use crate::tree::{Attributes, Tree};

pub struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub times: Option<Timestamps>,
}

pub struct Metadata {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub drafts: Arc<Drafts>,
    pub virtual_folder: Arc<VirtualFolder>,
    pub owners: Owners,
}

impl Metadata {
    pub fn attributes(&self, id: InodeId) -> io::Result<Attributes> {
        if is_virtual(id) {
            return self.virtual_folder.attributes(id);
        }
        let mut stat = rustix::fs::fstat(self.holder(id)?)?;
        if let Some(draft) = self.drafts.get(id) {
            draft.show(&mut stat)?;
        }
        let inodes = self.tree.inodes();
        let inode = inodes.get(id)?;
        if kind_of(&stat) != inode.kind {
            return Err(Errno::STALE.into());
        }
        stat.st_ino = inode.serial;
        inode.show(&mut stat);
        if inode.role != Role::Current && !inode.names.is_empty() {
            // With no links, the kernel would tell watchers that the file was deleted.
            stat.st_nlink = stat.st_nlink.max(1);
        }
        let is_cacheable = inode.role != Role::Private && inode.size_checker().is_none();
        let lifetime = self.tree.watches.cache_lifetime() * u32::from(is_cacheable);
        Ok(Attributes { stat, lifetime })
    }

    /// As `attributes`, but for the one look that a process takes after its save was merged.
    pub fn attributes_for(&self, caller: &Caller, id: InodeId) -> io::Result<Attributes> {
        let mut found = self.attributes(id)?;
        let checker = (self.tree.inodes().get(id).ok()).and_then(|inode| inode.size_checker());
        if checker.is_some()
            && checker == caller.program()
            && let Some(size) = self.tree.inodes().get_mut(id)?.take_written_size()
        {
            (found.stat.st_size, found.lifetime) = (size as _, Duration::ZERO);
        }
        Ok(found)
    }

    /// Makes all of `changes` but that of the size.
    pub fn change(&self, caller: &Caller, id: InodeId, changes: &Changes) -> io::Result<()> {
        let holder = self.holder(id)?;
        let is_chown = changes.uid.is_some() || changes.gid.is_some();
        // `chown(-1, -1)` arrives as no change at all, and still updates the change time.
        let is_empty = changes.mode.is_none() && changes.size.is_none() && changes.times.is_none();
        if is_chown || is_empty {
            let uid = changes.uid.map(Uid::from_raw);
            let gid = changes.gid.map(Gid::from_raw);
            rustix::fs::chownat(&holder, "", uid, gid, AtFlags::EMPTY_PATH)?;
        }
        if let Some(mode) = changes.mode {
            let before = rustix::fs::fstat(&holder)?;
            rustix::fs::chmod(descriptor_path(&holder), Mode::from_raw_mode(mode))?;
            let is_switched =
                kind_of(&before).is_file() && (before.st_mode ^ mode) & libc::S_IXUSR != 0;
            let path = is_switched.then(|| self.tree.inodes().path(id));
            if let Some(Ok(path)) = path {
                let (path, old_mode) = (path.into(), before.st_mode & 0o7777);
                (self.keeper.gate).tell(caller, Event::ModeChanged { path, old_mode });
            }
        }
        if let Some(times) = &changes.times {
            let staged = self
                .drafts
                .get(id)
                .map_or(Ok(None), |draft| draft.staged_file())?;
            rustix::fs::utimensat(staged.unwrap_or(holder), "", times, AtFlags::EMPTY_PATH)?;
        }
        self.invalidate_twins(id);
        Ok(())
    }

    /// Clears set-user-id and set-group-id, as a write by an unprivileged program must.
    pub fn drop_privileges(&self, id: InodeId) -> io::Result<()> {
        // Under any other user, the disk does it.
        if !self.owners.is_root || is_virtual(id) {
            return Ok(());
        }
        let holder = self.holder(id)?;
        let mode = rustix::fs::fstat(&holder)?.st_mode;
        let group_bit = if mode & libc::S_IXGRP != 0 {
            libc::S_ISGID
        } else {
            0
        };
        let plain = mode & !(libc::S_ISUID | group_bit);
        if plain != mode {
            rustix::fs::chmod(descriptor_path(&holder), Mode::from_raw_mode(plain))?;
            self.tree.kernel.invalidate_attributes(id);
        }
        Ok(())
    }

    pub fn read_link(&self, id: InodeId) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(self.tree.locate(id)?, "", Vec::new())?.into_bytes())
    }

    pub fn space(&self) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(self.tree.disk.root())?)
    }

    /// The value of the extended attribute `name`, or without one, the list of names.
    pub fn read_xattr(&self, id: InodeId, name: Option<&OsStr>) -> io::Result<Vec<u8>> {
        if is_virtual(id) {
            return name.map_or(Ok(Vec::new()), |_| Err(Errno::NODATA.into()));
        }
        let holder = self.holder(id)?;
        let mut bytes = Vec::with_capacity(XATTR_LIMIT);
        let buffer = rustix::buffer::spare_capacity(&mut bytes);
        let read = match name {
            Some(name) => rustix::fs::getxattr(descriptor_path(&holder), name, buffer),
            None => rustix::fs::listxattr(descriptor_path(&holder), buffer),
        };
        match read {
            // The kernel reads these to check permissions, and would deny everything.
            Err(Errno::OPNOTSUPP) if name.is_some_and(is_access_list) => Err(Errno::NODATA.into()),
            read => Ok(read.map(|_| bytes)?),
        }
    }

    /// Sets an extended attribute, or without a value, removes it.
    pub fn write_xattr(
        &self,
        id: InodeId,
        name: &OsStr,
        value: Option<(&[u8], XattrFlags)>,
    ) -> io::Result<()> {
        if is_virtual(id) {
            return Err(Errno::PERM.into());
        }
        let holder = self.holder(id)?;
        let path = descriptor_path(&holder);
        match value {
            Some((value, flags)) => rustix::fs::setxattr(path, name, value, flags)?,
            None => rustix::fs::removexattr(path, name)?,
        }
        // Setting an access list sets the mode too.
        if is_access_list(name) {
            self.tree.kernel.invalidate_attributes(id);
            self.invalidate_twins(id);
        }
        Ok(())
    }

    /// A draft has its path's metadata, so the inode that everyone else finds has changed too.
    fn invalidate_twins(&self, id: InodeId) {
        let twins = self.tree.inodes().twins_of(id);
        for twin in twins {
            self.tree.kernel.invalidate_attributes(twin);
        }
    }

    /// Where the inode's metadata lives. A draft has its path's, and takes it along when it lands.
    fn holder(&self, id: InodeId) -> io::Result<Arc<File>> {
        self.tree
            .locate(id)
            .or_else(|error| match self.drafts.get(id) {
                Some(draft) => Ok(Arc::clone(&draft.origin)),
                // A peer has unlinked the file between the lookup and the open of a redirected writer.
                None if self.tree.inodes().is_private(id) => {
                    scratch_in(self.tree.disk.root()).map(Arc::new)
                }
                None => Err(error),
            })
    }
}

fn is_access_list(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"system.posix_acl_")
}
