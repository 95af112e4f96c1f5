//! The real folder and the inode table, kept in step.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustix::fs::{AtFlags, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use crate::disk::{Bytes, Disk, Identity, children, if_present, kind_of, open_in, reopen, stat_in};
use crate::inodes::{InodeId, InodeTable, Name, ROOT};
use crate::kernel::Kernel;
use crate::watches::Watches;

pub struct Attributes {
    pub stat: Stat,
    pub lifetime: Duration,
}

/// What a name leads to.
pub struct Entry {
    /// `None` when there is no such file.
    pub inode: Option<(InodeId, Stat)>,
    pub name_lifetime: Duration,
    pub attribute_lifetime: Duration,
}

impl Entry {
    pub fn uncached(id: InodeId, stat: Stat) -> Entry {
        Entry {
            inode: Some((id, stat)),
            name_lifetime: Duration::ZERO,
            attribute_lifetime: Duration::ZERO,
        }
    }
}

pub struct Rename {
    pub from: Name,
    pub to: Name,
    pub flags: RenameFlags,
}

enum Place {
    Descriptor(Arc<File>),
    Path(PathBuf),
}

pub struct Tree {
    pub disk: Disk,
    pub kernel: Kernel,
    pub watches: Watches,
    names: RwLock<()>,
    inodes: Mutex<InodeTable>,
}

impl Tree {
    pub fn new(disk: Disk) -> io::Result<Tree> {
        Ok(Tree {
            inodes: Mutex::new(InodeTable::new(&rustix::fs::fstat(disk.root())?)),
            disk,
            kernel: Kernel::default(),
            watches: Watches::new(),
            names: RwLock::default(),
        })
    }

    pub fn inodes(&self) -> MutexGuard<'_, InodeTable> {
        self.inodes.lock()
    }

    /// Held from reading a name on the disk until it is in the table.
    pub fn reading_names(&self) -> RwLockReadGuard<'_, ()> {
        self.names.read()
    }

    /// Held while a name is taken from an inode, on the disk and in the table.
    pub fn changing_names(&self) -> RwLockWriteGuard<'_, ()> {
        self.names.write()
    }

    pub fn name_of(&self, id: InodeId) -> Option<Name> {
        self.inodes().name_of(id)
    }

    pub fn path_of(&self, name: &Name) -> io::Result<PathBuf> {
        let mut path = self.inodes().path(name.folder)?;
        path.push(&*name.file);
        Ok(path)
    }

    /// A descriptor that is good for the inode's attributes, and as a parent.
    pub fn locate(&self, id: InodeId) -> io::Result<Arc<File>> {
        if id == ROOT {
            return Ok(Arc::clone(self.disk.root()));
        }
        let _names = self.names.read();
        match self.place(id)? {
            Place::Descriptor(file) => Ok(file),
            Place::Path(path) => self.open_path(&path, OFlags::PATH).map(Arc::new),
        }
    }

    /// As `locate`, for a folder in which names are about to be cached.
    pub fn folder(&self, id: InodeId) -> io::Result<Arc<File>> {
        let folder = self.locate(id)?;
        self.watch(id, &folder);
        Ok(folder)
    }

    /// Must come before anything in the folder is read for the kernel to cache.
    pub fn watch(&self, id: InodeId, folder: &File) {
        let is_watched = self.inodes().get(id).is_ok_and(|inode| inode.is_watched);
        if !is_watched
            && self.watches.add(id, folder)
            && let Ok(inode) = self.inodes().get_mut(id)
        {
            inode.is_watched = true;
        }
    }

    pub fn open(&self, id: InodeId, flags: OFlags) -> io::Result<File> {
        let _names = self.names.read();
        // A FIFO may have been put in the file's place round the mount.
        let flags = flags | OFlags::NONBLOCK;
        match self.place(id)? {
            Place::Descriptor(file) => reopen(&file, flags),
            Place::Path(path) => self.open_path(&path, flags),
        }
    }

    /// The one descriptor that all readers of the inode share.
    pub fn reader(&self, id: InodeId) -> io::Result<Arc<File>> {
        let (identity, reader) = {
            let inodes = self.inodes();
            let inode = inodes.get(id)?;
            (inode.identity, inode.reader.clone())
        };
        if let Some(reader) = reader {
            return Ok(reader);
        }
        let reader = Arc::new(self.open(id, OFlags::RDONLY)?);
        let mut inodes = self.inodes();
        let inode = inodes.get_mut(id)?;
        if inode.identity == identity {
            inode.reader = Some(Arc::clone(&reader));
            inode.descriptor.get_or_insert_with(|| Arc::clone(&reader));
        }
        Ok(reader)
    }

    pub fn stat(&self, name: &Name) -> io::Result<Option<Stat>> {
        if_present(stat_in(&*self.locate(name.folder)?, &name.file))
    }

    /// The regular file that is on the disk under `name`.
    pub fn landed_version(&self, name: &Name) -> io::Result<Option<Bytes>> {
        let (folder, flags) = (self.locate(name.folder)?, OFlags::RDONLY | OFlags::NONBLOCK);
        let Some(file) = if_present(open_in(&folder, &name.file, flags, 0))? else {
            return Ok(None);
        };
        let stat = rustix::fs::fstat(&file)?;
        let (file, size) = (Arc::new(file), stat.st_size as u64);
        Ok(kind_of(&stat).is_file().then_some(Bytes { file, size }))
    }

    /// Enters a name into the table without telling the kernel.
    pub fn enter(&self, folder: &File, name: &Name) -> io::Result<InodeId> {
        let _names = self.names.read();
        let stat = stat_in(folder, &name.file)?;
        Ok(self.inodes().enter(name, &stat))
    }

    /// Enters `name` for a reply. The caller has been `reading_names` since it got `stat`.
    pub fn entry(&self, name: &Name, stat: Option<Stat>) -> Entry {
        let (mut inodes, lifetime) = (self.inodes(), self.watches.cache_lifetime());
        let mut inode = stat.map(|stat| (inodes.enter(name, &stat), stat));
        let mut is_cacheable = false;
        if let Some((id, ref mut stat)) = inode {
            inodes.remember(id);
            let _ = inodes.get(id).map(|inode| inode.show(stat));
            // An entry can show no inode number but the id, so the kernel must ask for another.
            is_cacheable = (inodes.get(id))
                .is_ok_and(|inode| inode.serial == id && inode.size_checker().is_none());
        } else {
            inodes.remove_name(name, None);
        }
        Entry {
            inode,
            // While a name has a draft, the answer depends on who asks and may change at any moment.
            name_lifetime: lifetime * u32::from(inodes.private_at(name).is_empty()),
            attribute_lifetime: lifetime * u32::from(is_cacheable),
        }
    }

    pub fn forget(&self, id: InodeId, lookups: u64) {
        let forgotten = self.inodes().forget(id, lookups);
        // Closing the last descriptor of an unlinked file frees its blocks, which takes time.
        drop(forgotten);
    }

    pub fn close(&self, id: InodeId) {
        let closed = self.inodes().closed(id);
        drop(closed);
    }

    /// Returns a descriptor for what was removed, which serves those who still have it open.
    pub fn remove(&self, name: &Name, flags: AtFlags) -> io::Result<Arc<File>> {
        let folder = self.locate(name.folder)?;
        let _names = self.names.write();
        let removed = Arc::new(open_in(&folder, &name.file, OFlags::PATH, 0)?);
        rustix::fs::unlinkat(&folder, &*name.file, flags)?;
        self.inodes().remove_name(name, Some(Arc::clone(&removed)));
        Ok(removed)
    }

    /// Returns what the target name led to before.
    pub fn rename(&self, Rename { from, to, flags }: &Rename) -> io::Result<Option<Arc<File>>> {
        let (source, target) = (self.locate(from.folder)?, self.folder(to.folder)?);
        let _names = self.names.write();
        let replaced = if_present(open_in(&target, &to.file, OFlags::PATH, 0))?.map(Arc::new);
        let is_same_inode = match &replaced {
            Some(replaced) => Identity::of(replaced)? == (&stat_in(&source, &from.file)?).into(),
            None => false,
        };
        rustix::fs::renameat_with(&source, &*from.file, &target, &*to.file, *flags)?;
        if !is_same_inode {
            let mut inodes = self.inodes();
            if !flags.contains(RenameFlags::EXCHANGE) {
                inodes.remove_name(to, replaced.clone());
            }
            inodes.swap_names(from, to);
        }
        Ok(replaced)
    }

    /// Watches `top` and the folders below it that are `wanted`, and visits their files.
    pub fn walk(
        &self,
        top: InodeId,
        wanted: impl Fn(&Path) -> bool,
        mut visit: impl FnMut(&File, &Name) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut waiting = vec![top];
        while let Some(id) = waiting.pop() {
            let Ok(folder) = self.folder(id) else {
                continue;
            };
            for (file, is_folder) in children(&folder).unwrap_or_default() {
                let name = Name::new(id, &file);
                if !is_folder {
                    visit(&folder, &name)?;
                } else if !name.is_virtual() && self.path_of(&name).is_ok_and(|path| wanted(&path))
                {
                    waiting.extend(self.enter(&folder, &name));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn place(&self, id: InodeId) -> io::Result<Place> {
        let inodes = self.inodes();
        let inode = inodes.get(id)?;
        match &inode.descriptor {
            Some(file) => Ok(Place::Descriptor(Arc::clone(file))),
            None if id == ROOT || inode.is_reached_by_name() => inodes.path(id).map(Place::Path),
            None => Err(Errno::STALE.into()),
        }
    }

    /// ESTALE makes the kernel look the path up afresh, which is right when the disk has changed.
    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let outcome = self.disk.open_with(path, flags);
        outcome.map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Errno::STALE.into(),
            _ => error,
        })
    }
}
