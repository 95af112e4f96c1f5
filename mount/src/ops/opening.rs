//! Opening a file that exists: as a reader, in place, or as a draft.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use fuser::FopenFlags;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::answer::{Answer, later, later_if};
use super::closing::Closing;
use super::files::Files;
use super::handles::{Handle, Handles, Opened, can_write};
use super::redirects::{Purpose, Redirects};
use super::virtual_folder::{CONTROL, VirtualFolder};
use crate::caller::Caller;
use crate::disk::Identity;
use crate::drafts::{Draft, Drafts, HandleId};
use crate::gate::{CallerRelation, Treatment};
use crate::in_place::InPlaceFile;
use crate::inodes::{InodeId, Name, Role, is_virtual};
use crate::landing::Lander;
use crate::tree::Tree;

/// The kernel's `__FMODE_EXEC`.
const FOR_EXEC: OFlags = OFlags::from_bits_retain(0x20);
const UNCACHED_READER: FopenFlags = FopenFlags::FOPEN_DIRECT_IO.union(FopenFlags::FOPEN_NOFLUSH);

/// The kernel marks each write that appends or must be synced, so only the access mode is passed on.
pub fn access_on_disk(flags: OFlags) -> OFlags {
    if flags.contains(OFlags::WRONLY) {
        OFlags::WRONLY
    } else {
        OFlags::RDWR
    }
}

pub struct Opening {
    pub tree: Arc<Tree>,
    pub lander: Arc<Lander>,
    pub drafts: Arc<Drafts>,
    pub handles: Arc<Handles>,
    pub redirects: Arc<Redirects>,
    pub files: Arc<Files>,
    pub closing: Arc<Closing>,
    pub virtual_folder: Arc<VirtualFolder>,
}

impl Opening {
    pub fn open(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        flags: OFlags,
    ) -> io::Result<Answer<Opened>> {
        if is_virtual(id) {
            return self.open_virtual(caller, id, flags);
        }
        if let Some(draft) = self.drafts.get(id) {
            return self.join(caller, draft, flags);
        }
        if !can_write(flags) {
            return self.open_reader(&caller, id, flags).map(Answer::Now);
        }
        // For a truncation without write access, the kernel checks this only after the open.
        if !flags.intersects(OFlags::WRONLY | OFlags::RDWR) && self.handles.is_running(id) {
            return Err(Errno::TXTBSY.into());
        }
        let governed = (self.tree.name_of(id)).and_then(|name| self.lander.governed_name(&name));
        // Either way, the name that the caller gave may lead to another file by now.
        let is_in_doubt = (self.tree.inodes().get(id))
            .map(|inode| inode.was_drafted || !inode.is_reached_by_name())?;
        self.redirect_if(governed.is_some() || is_in_doubt, &caller, id, flags)?;
        match governed {
            Some(name) => later(self, move |this| {
                this.open_draft(&caller, id, Some(&name), flags)
            }),
            None => self.open_in_place(caller, id, flags),
        }
    }

    /// Opens or starts the inode's draft.
    pub fn open_draft(
        &self,
        caller: &Caller,
        id: InodeId,
        name: Option<&Name>,
        flags: OFlags,
    ) -> io::Result<Opened> {
        let handle = self.handles.next_id();
        let draft = self.drafts.open(caller, handle, id, name)?;
        self.add_writer(handle, draft, flags)
    }

    pub fn add_writer(
        &self,
        handle: HandleId,
        draft: Arc<Draft>,
        flags: OFlags,
    ) -> io::Result<Opened> {
        // Through the page cache, a write is cut at each page and stays readable when refused. An
        // old kernel can map no other file, and the inode is the writer's own.
        let is_direct = !flags.contains(OFlags::RDWR) || self.tree.kernel.can_map_direct_files();
        let (id, mut reply) = (draft.inode, FopenFlags::empty());
        reply.set(FopenFlags::FOPEN_DIRECT_IO, is_direct);
        if !is_direct && let Ok(inode) = self.tree.inodes().get_mut(id) {
            inode.may_be_cached = true;
        }
        let opened = (self.handles).insert(handle, Handle::Draft { draft, is_direct }, reply);
        if flags.contains(OFlags::TRUNC)
            && let Err(error) = self.files.truncate(handle, 0)
        {
            self.closing.release(id, handle)?.complete()?;
            return Err(error);
        }
        Ok(opened)
    }

    pub fn add_in_place(
        &self,
        opener: Caller,
        id: InodeId,
        file: File,
        flags: OFlags,
        treatment: Treatment,
    ) -> Opened {
        let file = Arc::new(file);
        let mut inodes = self.tree.inodes();
        inodes.opened(id, Some(&file));
        let opened_as = inodes.name_of(id);
        // Skipping the cache saves a copy, and a request for each write that ends inside a page.
        let is_direct = inodes.get_mut(id).is_ok_and(|inode| {
            inode.claimant = None;
            inode.may_be_cached |= !flags.contains(OFlags::WRONLY);
            !inode.may_be_cached
        });
        drop(inodes);
        let mut reply = self.cached_open();
        reply.set(FopenFlags::FOPEN_DIRECT_IO, is_direct);
        // A FLUSH only serves to end `fcntl` locks at a close, and their users open for both.
        reply.set(FopenFlags::FOPEN_NOFLUSH, !flags.contains(OFlags::RDWR));
        let open = Arc::new(InPlaceFile {
            inode: id,
            file,
            opener,
            is_direct,
            is_admitted: true.into(),
            is_inspected: treatment == Treatment::Inspected,
        });
        self.handles.add(Handle::InPlace { open, opened_as }, reply)
    }

    /// All of a session's opens share its draft, as they would share a file.
    fn join(
        self: &Arc<Self>,
        caller: Caller,
        draft: Arc<Draft>,
        flags: OFlags,
    ) -> io::Result<Answer<Opened>> {
        let (id, was_redirected) = (draft.inode, self.redirects.end(&caller));
        if !can_write(flags) {
            self.tree.inodes().opened(id, None);
            if !draft.is_pending() {
                self.tell_read(&caller, draft.name().as_ref());
            }
            let opened = self.handles.add(Handle::DraftReader, UNCACHED_READER);
            return Ok(Answer::Now(opened));
        }
        later(self, move |this| {
            if flags.contains(OFlags::TRUNC)
                && !was_redirected
                && this.drafts.relation(&caller, &draft) == CallerRelation::SameAgent
                && this.redirects.begin(&caller, Some(id), Purpose::Rewrite)
            {
                return Err(Errno::STALE.into());
            }
            this.open_draft(&caller, id, draft.name().as_ref(), flags)
        })
    }

    /// Touches no file: most readers are served from the kernel's page cache.
    fn open_reader(&self, caller: &Caller, id: InodeId, flags: OFlags) -> io::Result<Opened> {
        let mut inodes = self.tree.inodes();
        let inode = inodes.get_mut(id)?;
        inode.may_be_cached = true;
        // The kernel ends cached reads at the last size that it gave to anyone.
        let (is_named, is_direct) = (inode.is_reached_by_name(), inode.size_checker().is_some());
        inodes.opened(id, None);
        let path = inodes.path(id).ok().filter(|_| is_named);
        drop(inodes);
        if let Some(path) = path {
            self.lander.keeper.tell_read(caller, &path);
        }
        // Checked after the gate has heard, so that no reader gets older text than the gate thinks.
        if let Err(error) = self.settle_reader(caller, id, flags) {
            self.tree.close(id);
            return Err(error);
        }
        let handle = if flags.contains(FOR_EXEC) {
            Handle::Program(id)
        } else {
            Handle::Reader
        };
        let mut reply = self.cached_open() | FopenFlags::FOPEN_NOFLUSH;
        reply.set(FopenFlags::FOPEN_DIRECT_IO, is_direct);
        Ok(self.handles.add(handle, reply))
    }

    fn settle_reader(&self, caller: &Caller, id: InodeId, flags: OFlags) -> io::Result<()> {
        let (is_outdated, role) =
            (self.tree.inodes().get(id)).map(|inode| (!inode.is_reached_by_name(), inode.role))?;
        self.redirect_if(is_outdated, caller, id, flags)?;
        if role == Role::Private {
            // Its name may have gone since the lookup, and the kernel retries only once.
            let version = self.tree.locate(id).map_err(|_| Errno::NOENT)?;
            let identity = Identity::of(&version)?;
            let mut inodes = self.tree.inodes();
            inodes.get_mut(id)?.identity = identity;
            inodes.supersede(id, Some(version));
        }
        Ok(())
    }

    fn open_in_place(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        flags: OFlags,
    ) -> io::Result<Answer<Opened>> {
        let path = self.tree.inodes().path(id).ok();
        let treat = |path: &PathBuf| self.lander.keeper.gate.treatment(path, false);
        let treatment = path.as_ref().map_or(Treatment::Free, treat);
        let is_guarded = treatment != Treatment::Free;
        let file = self.tree.open(id, access_on_disk(flags))?;
        let links = file.metadata()?.nlink();
        let has_unknown_names = links > self.tree.inodes().get(id)?.names.len() as u64;
        later_if(is_guarded || has_unknown_names, self, move |this| {
            let keeper = &this.lander.keeper;
            if has_unknown_names && this.lander.discover_governed_link(&file)? {
                return this.open(caller, id, flags)?.complete();
            }
            if let Some(path) = path.as_ref().filter(|_| is_guarded) {
                keeper.admit_in_place(&caller, path)?;
            }
            if flags.contains(OFlags::TRUNC) {
                file.set_len(0)?;
            }
            Ok(this.add_in_place(caller, id, file, flags, treatment))
        })
    }

    fn open_virtual(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        flags: OFlags,
    ) -> io::Result<Answer<Opened>> {
        if id == CONTROL {
            let control = Handle::Control(Arc::default());
            return Ok(Answer::Now(self.handles.add(control, UNCACHED_READER)));
        }
        if can_write(flags) {
            return Err(Errno::ACCESS.into());
        }
        later(self, move |this| {
            let text = Handle::Text(this.virtual_folder.text(&caller, id)?.into());
            Ok(this.handles.add(text, UNCACHED_READER))
        })
    }

    fn redirect_if(
        &self,
        wanted: bool,
        caller: &Caller,
        id: InodeId,
        flags: OFlags,
    ) -> io::Result<()> {
        if !wanted || self.tree.inodes().is_private(id) {
            self.redirects.end(caller);
        } else if self.redirects.begin(caller, Some(id), Purpose::of(flags)) {
            return Err(Errno::STALE.into());
        }
        Ok(())
    }

    fn tell_read(&self, caller: &Caller, name: Option<&Name>) {
        if let Some(Ok(path)) = name.map(|name| self.tree.path_of(name)) {
            self.lander.keeper.tell_read(caller, &path);
        }
    }

    fn cached_open(&self) -> FopenFlags {
        match self.tree.watches.gap() {
            None => FopenFlags::FOPEN_KEEP_CACHE,
            Some(_) => FopenFlags::empty(),
        }
    }
}
