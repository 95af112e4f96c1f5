//! Attributes, extended attributes and symlink targets. Only a change of size concerns the gate.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{AtFlags, Gid, Mode, OFlags, Stat, StatVfs, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::draft::Draft;
use super::handles::{Handle, HandleId};
use super::{Step, Volume, virtual_folder};
use crate::disk::{descriptor_path, kind_of};
use crate::gate::{Caller, Ending};
use crate::replace::XATTR_LIMIT;
use crate::tree::{NodeId, Role};

pub struct Attributes {
    pub stat: Stat,
    pub lifetime: Duration,
}

pub struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub times: Option<Timestamps>,
}

impl Volume {
    pub fn attributes(&self, id: NodeId) -> io::Result<Attributes> {
        if virtual_folder::is_virtual(id) {
            return self.virtual_attributes(id);
        }
        let mut stat = rustix::fs::fstat(self.inode(id)?)?;
        if let Some(draft) = self.draft(id) {
            show_draft(&draft, &mut stat)?;
        }
        let tree = self.tree.lock();
        let node = tree.node(id)?;
        if kind_of(&stat) != node.kind {
            return Err(Errno::STALE.into());
        }
        stat.st_ino = node.serial;
        if node.role != Role::Current && !node.names.is_empty() {
            // With no links, the kernel would tell watchers that the file was deleted.
            stat.st_nlink = stat.st_nlink.max(1);
        }
        let lifetime = self.cache_lifetime() * u32::from(node.role != Role::Private);
        Ok(Attributes { stat, lifetime })
    }

    pub fn set_attributes(
        &self,
        caller: Caller,
        id: NodeId,
        handle: Option<HandleId>,
        changes: Changes,
    ) -> io::Result<Step<Attributes>> {
        if self.is_announcer(caller) {
            return self.answer_announcer(id).map(Step::Done);
        }
        if virtual_folder::is_virtual(id) {
            return self.attributes(id).map(Step::Done);
        }
        let handle = handle.map(|handle| self.handles.get(handle)).transpose()?;
        let is_quick = changes.size.is_none() || matches!(handle, Some(Handle::InPlace { .. }));
        self.run(!is_quick, move |volume| {
            match (changes.size, handle) {
                (Some(size), Some(handle)) => volume.truncate(&handle, size)?,
                (Some(size), None) => volume.truncate_by_path(caller, id, size)?,
                (None, _) => {}
            }
            volume.change_metadata(caller, id, &changes)?;
            volume.attributes(id)
        })
    }

    /// Clears set-user-id and set-group-id, as a write by an unprivileged program must.
    pub fn drop_privileges(&self, id: NodeId) -> io::Result<()> {
        // Under any other user, the disk does it.
        if !self.is_root || virtual_folder::is_virtual(id) {
            return Ok(());
        }
        let inode = self.inode(id)?;
        let mode = rustix::fs::fstat(&inode)?.st_mode;
        let group_bit = if mode & libc::S_IXGRP != 0 {
            libc::S_ISGID
        } else {
            0
        };
        let plain = mode & !(libc::S_ISUID | group_bit);
        if plain != mode {
            rustix::fs::chmod(descriptor_path(&inode), Mode::from_raw_mode(plain))?;
            self.invalidate_attributes(id);
        }
        Ok(())
    }

    pub fn read_link(&self, id: NodeId) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(self.locate(id)?, "", Vec::new())?.into_bytes())
    }

    pub fn space(&self) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(self.disk.root())?)
    }

    /// The value of the extended attribute `name`, or without one, the list of names.
    pub fn read_xattr(&self, id: NodeId, name: Option<&OsStr>) -> io::Result<Vec<u8>> {
        if virtual_folder::is_virtual(id) {
            return name.map_or(Ok(Vec::new()), |_| Err(Errno::NODATA.into()));
        }
        let inode = self.inode(id)?;
        let mut bytes = Vec::with_capacity(XATTR_LIMIT);
        let buffer = rustix::buffer::spare_capacity(&mut bytes);
        match name {
            Some(name) => rustix::fs::getxattr(descriptor_path(&inode), name, buffer)?,
            None => rustix::fs::listxattr(descriptor_path(&inode), buffer)?,
        };
        Ok(bytes)
    }

    /// Sets an extended attribute, or without a value, removes it.
    pub fn write_xattr(
        &self,
        id: NodeId,
        name: &OsStr,
        value: Option<(&[u8], XattrFlags)>,
    ) -> io::Result<()> {
        if virtual_folder::is_virtual(id) {
            return Err(Errno::PERM.into());
        }
        let inode = self.inode(id)?;
        match value {
            Some((value, flags)) => {
                rustix::fs::setxattr(descriptor_path(&inode), name, value, flags)?
            }
            None => rustix::fs::removexattr(descriptor_path(&inode), name)?,
        }
        // Setting an access list sets the mode too.
        if name.as_bytes().starts_with(b"system.") {
            self.invalidate_attributes(id);
        }
        Ok(())
    }

    /// Where the node's metadata lives. A draft has its path's, and takes it along when it lands.
    fn inode(&self, id: NodeId) -> io::Result<Arc<File>> {
        self.locate(id).or_else(|error| match self.draft(id) {
            Some(draft) => Ok(Arc::clone(&draft.origin)),
            // A peer has unlinked the file between the lookup and the open of a redirected writer.
            None if self.tree.lock().is_private(id) => {
                crate::replace::scratch_in(self.disk.root()).map(Arc::new)
            }
            None => Err(error),
        })
    }

    fn truncate(&self, handle: &Handle, size: u64) -> io::Result<()> {
        match handle {
            Handle::InPlace { file, .. } => file.set_len(size),
            Handle::Draft { draft, .. } => self.truncate_draft(draft, size),
            _ => Err(Errno::INVAL.into()),
        }
    }

    /// Is an open, a truncation and a close in one.
    fn truncate_by_path(&self, caller: Caller, id: NodeId, size: u64) -> io::Result<()> {
        let opened = self.open(caller, id, OFlags::WRONLY)?.complete(self)?;
        let handle = self.handles.get(opened.handle)?;
        let outcome = self.truncate(&handle, size).and_then(|()| match &handle {
            Handle::Draft { draft, .. } => self.finish_draft(draft, Ending::Finished, false),
            _ => Ok(()),
        });
        let released = self.release(id, opened.handle)?.complete(self);
        outcome.and(released)
    }

    fn change_metadata(&self, caller: Caller, id: NodeId, changes: &Changes) -> io::Result<()> {
        let inode = self.inode(id)?;
        let is_chown = changes.uid.is_some() || changes.gid.is_some();
        // `chown(-1, -1)` arrives as no change at all, and still updates the change time.
        let is_empty = changes.mode.is_none() && changes.size.is_none() && changes.times.is_none();
        if is_chown || is_empty {
            let (uid, gid) = (
                changes.uid.map(Uid::from_raw),
                changes.gid.map(Gid::from_raw),
            );
            rustix::fs::chownat(&inode, "", uid, gid, AtFlags::EMPTY_PATH)?;
        }
        if let Some(mode) = changes.mode {
            let before = rustix::fs::fstat(&inode)?;
            rustix::fs::chmod(descriptor_path(&inode), Mode::from_raw_mode(mode))?;
            if kind_of(&before).is_file() && (before.st_mode ^ mode) & libc::S_IXUSR != 0 {
                let path = self.tree.lock().path(id);
                path.iter()
                    .for_each(|path| self.gate.mode_changed(caller, path));
            }
        }
        if let Some(times) = &changes.times {
            let staged = self.draft(id).and_then(|draft| draft.staging.lock().copy());
            rustix::fs::utimensat(staged.unwrap_or(inode), "", times, AtFlags::EMPTY_PATH)?;
        }
        Ok(())
    }
}

fn show_draft(draft: &Draft, stat: &mut Stat) -> io::Result<()> {
    let staging = draft.staging.lock();
    if draft.state.lock().is_pinned {
        stat.st_size = staging.bytes().size as _;
    }
    if let Some(copy) = staging.copy() {
        let staged = rustix::fs::fstat(copy)?;
        stat.st_blocks = staged.st_blocks;
        (stat.st_atime, stat.st_atime_nsec) = (staged.st_atime, staged.st_atime_nsec);
        (stat.st_mtime, stat.st_mtime_nsec) = (staged.st_mtime, staged.st_mtime_nsec);
        (stat.st_ctime, stat.st_ctime_nsec) =
            (staged.st_ctime, staged.st_ctime_nsec).max((stat.st_ctime, stat.st_ctime_nsec));
    }
    Ok(())
}
