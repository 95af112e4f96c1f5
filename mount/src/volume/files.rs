//! Opening, reading and writing. Drafted files are passed on to `saving`.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use fuser::FopenFlags;
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::handles::{Handle, HandleId, Opened};
use super::{Step, Volume, virtual_folder};
use crate::disk::read_at;
use crate::gate::{Caller, Treatment};
use crate::tree::{NodeId, Role};

/// The kernel's `__FMODE_EXEC`.
const FOR_EXEC: OFlags = OFlags::from_bits_retain(0x20);

pub struct Write<'a> {
    /// `None` appends.
    pub offset: Option<u64>,
    pub data: &'a [u8],
}

pub(super) fn can_write(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

/// Whether the opener can read what the file holds now.
pub(super) fn can_see(flags: OFlags) -> bool {
    !flags.intersects(OFlags::WRONLY | OFlags::TRUNC)
}

/// The kernel turns appends into offsets and syncs by FSYNC, so only the access mode is passed on.
pub(super) fn access_on_disk(flags: OFlags) -> OFlags {
    if flags.contains(OFlags::WRONLY) {
        OFlags::WRONLY
    } else {
        OFlags::RDWR
    }
}

impl Volume {
    pub fn open(&self, caller: Caller, id: NodeId, flags: OFlags) -> io::Result<Step<Opened>> {
        if virtual_folder::is_virtual(id) {
            return self.open_virtual(caller, id, flags);
        }
        if let Some(draft) = self.draft(id) {
            self.redirects.end(caller);
            return Step::later(move |volume| volume.join_draft(draft, caller, flags));
        }
        if !can_write(flags) {
            return self.open_reader(caller, id, flags).map(Step::Done);
        }
        // For a truncation without write access, the kernel checks this only after the open.
        if !flags.intersects(OFlags::WRONLY | OFlags::RDWR) && self.handles.is_running(id) {
            return Err(Errno::TXTBSY.into());
        }
        let governed = self.governed_name(id);
        self.redirect_if(governed.is_some() || self.is_outdated(id)?, caller, id)?;
        match governed {
            Some(name) => Step::later(move |volume| volume.open_draft(caller, id, &name, flags)),
            None => self.open_in_place(caller, id, flags),
        }
    }

    pub fn read(
        &self,
        caller: Caller,
        id: NodeId,
        handle: HandleId,
        offset: u64,
        size: usize,
    ) -> io::Result<Step<Vec<u8>>> {
        let bytes = match self.handles.get(handle)? {
            Handle::Reader | Handle::Program(_) => read_at(&*self.reader(id)?, offset, size)?,
            Handle::InPlace { file, .. } => read_at(&file, offset, size)?,
            Handle::Draft { draft, .. } => self.read_draft(&draft, caller, offset, size)?,
            Handle::Text(text) => virtual_folder::slice(&text, offset, size),
            Handle::Control(conversation) => return self.read_answer(caller, conversation, size),
        };
        Ok(Step::Done(bytes))
    }

    pub fn write(
        &self,
        caller: Caller,
        id: NodeId,
        handle: HandleId,
        write: &Write,
    ) -> io::Result<Step<usize>> {
        let (offset, size) = (write.offset, write.data.len());
        match self.handles.get(handle)? {
            Handle::InPlace {
                file, is_direct, ..
            } => {
                let written = write_in_place(&file, write)?;
                // A reader that came since the open may have cached what this write replaced.
                let is_stale = is_direct && self.tree.lock().node(id)?.may_be_cached;
                self.run(is_stale, move |volume| {
                    if is_stale {
                        volume.invalidate_content(id);
                    }
                    Ok(written)
                })
            }
            Handle::Draft { draft, .. } => {
                let data = write.data.to_vec();
                Step::later(move |volume| {
                    volume.write_draft(
                        &draft,
                        caller,
                        &Write {
                            offset,
                            data: &data,
                        },
                    )?;
                    Ok(size)
                })
            }
            Handle::Control(conversation) => conversation.lock().hear(write.data).map(Step::Done),
            _ => Err(Errno::BADF.into()),
        }
    }

    pub fn allocate(
        &self,
        handle: HandleId,
        mode: FallocateFlags,
        offset: u64,
        length: u64,
    ) -> io::Result<Step<()>> {
        match self.handles.get(handle)? {
            Handle::InPlace { file, .. } => {
                rustix::fs::fallocate(file, mode, offset, length)?;
                Ok(Step::Done(()))
            }
            // Reserving space changes no content, and the draft is not the file to come.
            Handle::Draft { .. } if mode == FallocateFlags::KEEP_SIZE => Ok(Step::Done(())),
            Handle::Draft { draft, .. } => Step::later(move |volume| {
                volume.reshape_draft(&draft, |staging, scratch| {
                    staging.allocate(mode, offset, length, scratch)
                })
            }),
            _ => Err(Errno::OPNOTSUPP.into()),
        }
    }

    pub fn sync(&self, id: NodeId, handle: Option<HandleId>) -> io::Result<Step<()>> {
        match handle.map(|handle| self.handles.get(handle)).transpose()? {
            _ if virtual_folder::is_virtual(id) => Ok(Step::Done(())),
            Some(Handle::InPlace { file, .. }) => Step::later(move |_| file.sync_all()),
            Some(Handle::Draft { draft, .. }) => {
                Step::later(move |volume| volume.sync_draft(&draft))
            }
            _ => Step::later(move |volume| volume.open_node(id, OFlags::RDONLY)?.sync_all()),
        }
    }

    pub(super) fn add_in_place(
        &self,
        opener: Caller,
        id: NodeId,
        file: File,
        flags: OFlags,
    ) -> Opened {
        let file = Arc::new(file);
        let mut tree = self.tree.lock();
        tree.opened(id, Some(&file));
        let opened_as = tree.name_of(id);
        // Skipping the cache saves a copy, and a request for each write that ends inside a page.
        let is_direct = tree.node_mut(id).is_ok_and(|node| {
            node.may_be_cached |= !flags.contains(OFlags::WRONLY);
            !node.may_be_cached
        });
        drop(tree);
        let mut reply = self.cached_open();
        reply.set(FopenFlags::FOPEN_DIRECT_IO, is_direct);
        // A FLUSH only serves to end `fcntl` locks at a close, and their users open for both.
        reply.set(FopenFlags::FOPEN_NOFLUSH, !flags.contains(OFlags::RDWR));
        self.handles.add(
            Handle::InPlace {
                file,
                opener,
                opened_as,
                is_direct,
            },
            reply,
        )
    }

    /// Touches no file: most readers are served from the kernel's page cache.
    fn open_reader(&self, caller: Caller, id: NodeId, flags: OFlags) -> io::Result<Opened> {
        let path = {
            let mut tree = self.tree.lock();
            let is_named = tree.node(id)?.is_reached_by_name();
            tree.node_mut(id)?.may_be_cached = true;
            tree.opened(id, None);
            tree.path(id).ok().filter(|_| is_named)
        };
        if let Some(path) = path {
            self.gate.opened(caller, &path);
        }
        // Checked after the gate has heard, so that no reader gets older text than the gate thinks.
        if let Err(error) = self.settle_reader(caller, id) {
            self.tree.lock().closed(id);
            return Err(error);
        }
        let handle = if flags.contains(FOR_EXEC) {
            Handle::Program(id)
        } else {
            Handle::Reader
        };
        Ok(self
            .handles
            .add(handle, self.cached_open() | FopenFlags::FOPEN_NOFLUSH))
    }

    fn settle_reader(&self, caller: Caller, id: NodeId) -> io::Result<()> {
        self.redirect_if(self.is_outdated(id)?, caller, id)?;
        if self.tree.lock().node(id)?.role == Role::Private {
            let version = self.locate(id)?;
            let identity = (&rustix::fs::fstat(&version)?).into();
            let mut tree = self.tree.lock();
            tree.node_mut(id)?.identity = identity;
            tree.supersede(id, Some(version));
        }
        Ok(())
    }

    fn open_in_place(&self, caller: Caller, id: NodeId, flags: OFlags) -> io::Result<Step<Opened>> {
        let path = self.tree.lock().path(id).ok();
        let guarded =
            (path.clone()).filter(|path| self.gate.treatment(path, false) != Treatment::Free);
        let file = self.open_node(id, access_on_disk(flags))?;
        let metadata = file.metadata()?;
        let has_unknown_names = metadata.nlink() > self.tree.lock().node(id)?.names.len() as u64;
        self.run(guarded.is_some() || has_unknown_names, move |volume| {
            if has_unknown_names && volume.discover_governed_link(&file)? {
                return volume.open(caller, id, flags)?.complete(volume);
            }
            if let Some(path) = guarded {
                volume.gate.admit(caller, &path)?;
            }
            if flags.contains(OFlags::TRUNC) {
                file.set_len(0)?;
            }
            if let Some(path) = path.filter(|_| can_see(flags)) {
                volume.gate.opened(caller, &path);
            }
            Ok(volume.add_in_place(caller, id, file, flags))
        })
    }

    /// Whether the file was replaced or unlinked after the kernel looked it up.
    fn is_outdated(&self, id: NodeId) -> io::Result<bool> {
        Ok(!self.tree.lock().node(id)?.is_reached_by_name())
    }

    fn redirect_if(&self, wanted: bool, caller: Caller, id: NodeId) -> io::Result<()> {
        if !wanted || self.tree.lock().node(id)?.role == Role::Private {
            self.redirects.end(caller);
        } else if self.redirects.begin(caller) {
            return Err(Errno::STALE.into());
        }
        Ok(())
    }

    pub(super) fn reader(&self, id: NodeId) -> io::Result<Arc<File>> {
        let (identity, reader) = {
            let tree = self.tree.lock();
            let node = tree.node(id)?;
            (node.identity, node.reader.clone())
        };
        if let Some(reader) = reader {
            return Ok(reader);
        }
        let reader = Arc::new(self.open_node(id, OFlags::RDONLY)?);
        let mut tree = self.tree.lock();
        let node = tree.node_mut(id)?;
        if node.identity == identity {
            node.reader = Some(Arc::clone(&reader));
            node.descriptor.get_or_insert_with(|| Arc::clone(&reader));
        }
        Ok(reader)
    }

    fn cached_open(&self) -> FopenFlags {
        if self.watcher.is_complete() {
            FopenFlags::FOPEN_KEEP_CACHE
        } else {
            FopenFlags::empty()
        }
    }
}

fn write_in_place(file: &File, write: &Write) -> io::Result<usize> {
    match write.offset {
        Some(offset) => file.write_at(write.data, offset),
        // A program outside the mount may have moved the end that the kernel knows.
        None => {
            let data = [IoSlice::new(write.data)];
            Ok(rustix::io::pwritev2(
                file,
                &data,
                0,
                ReadWriteFlags::APPEND,
            )?)
        }
    }
}
