//! New files, folders and links.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::answer::{Answer, later_if};
use super::handles::Opened;
use super::opening::{Opening, access_on_disk};
use super::redirects::Purpose;
use crate::caller::Caller;
use crate::disk::{Bytes, descriptor_path, kind_of, open_in, reopen, stat_in};
use crate::drafts::{Drafts, Text};
use crate::gate::Treatment;
use crate::inodes::{InodeId, Name};
use crate::landing::{Lander, Replacement};
use crate::owners::{Maker, Owners};
use crate::protocol::{Change, Ending, Landing};
use crate::replace::{Durability, scratch_with};
use crate::tree::{Entry, Tree};

pub enum NewInode {
    Folder,
    Symlink { target: PathBuf },
    Special { device: u32 },
}

pub struct Creating {
    pub tree: Arc<Tree>,
    pub lander: Arc<Lander>,
    pub drafts: Arc<Drafts>,
    pub opening: Arc<Opening>,
    pub owners: Owners,
}

impl Creating {
    pub fn create(
        self: &Arc<Self>,
        caller: Caller,
        maker: Maker,
        name: Name,
        flags: OFlags,
    ) -> io::Result<Answer<(Entry, Opened)>> {
        self.opening.redirects.end(&caller);
        let (path, treatment) = self.lander.treat(&name, false)?;
        later_if(treatment != Treatment::Free, self, move |this| {
            let created = match treatment {
                Treatment::Drafted => this.create_draft(&caller, maker, (&name, &path), flags),
                _ => this.create_in_place(&caller, maker, (&name, &path), treatment, flags),
            };
            match created {
                Err(error)
                    if error.kind() == io::ErrorKind::AlreadyExists
                        && !flags.contains(OFlags::EXCL) =>
                {
                    this.open_newcomer(&caller, &name, treatment, flags)
                }
                created => created,
            }
        })
    }

    pub fn make(
        self: &Arc<Self>,
        caller: Caller,
        maker: Maker,
        name: Name,
        new: NewInode,
    ) -> io::Result<Answer<Entry>> {
        if matches!(new, NewInode::Folder) {
            name.require_real()?;
            return self.make_on_disk(maker, &name, &new).map(Answer::Now);
        }
        let (path, treatment) = self.lander.treat(&name, false)?;
        later_if(treatment != Treatment::Free, self, move |this| {
            let target = match &new {
                NewInode::Symlink { target } => Some(target.as_path()),
                _ => None,
            };
            this.make_textless(&caller, (&path, treatment), target, || {
                this.make_on_disk(maker, &name, &new)
            })
        })
    }

    pub fn link(
        self: &Arc<Self>,
        caller: Caller,
        id: InodeId,
        name: Name,
    ) -> io::Result<Answer<Entry>> {
        let (path, treatment) = self.lander.treat(&name, false)?;
        let draft = self.drafts.get(id);
        let may_wait = treatment != Treatment::Free || draft.is_some();
        later_if(may_wait, self, move |this| {
            if let Some(draft) = draft {
                draft.finish(Ending::Finished, Durability::Unsynced)?;
            }
            let (source, folder) = (this.tree.locate(id)?, this.tree.folder(name.folder)?);
            let link = || {
                let (source, follow) = (descriptor_path(&source), AtFlags::SYMLINK_FOLLOW);
                Ok(rustix::fs::linkat(
                    CWD,
                    source,
                    &folder,
                    &*name.file,
                    follow,
                )?)
            };
            let is_file = kind_of(&rustix::fs::fstat(&source)?).is_file();
            if is_file && treatment == Treatment::Drafted {
                this.save_link(&caller, (&name, &path), &source, link)?;
            } else if is_file && treatment != Treatment::Free {
                this.lander.keeper.admit_in_place(&caller, &path)?;
                link()?;
                this.lander.keeper.tell_touched(&caller, &path, treatment);
            } else {
                let target = rustix::fs::readlinkat(&source, "", Vec::new()).ok();
                let target =
                    target.map(|target| PathBuf::from(OsString::from_vec(target.into_bytes())));
                this.make_textless(&caller, (&path, treatment), target.as_deref(), link)?;
            }
            let _names = this.tree.reading_names();
            Ok(this.tree.entry(&name, Some(stat_in(&folder, &name.file)?)))
        })
    }

    fn create_in_place(
        &self,
        caller: &Caller,
        maker: Maker,
        (name, path): (&Name, &Path),
        treatment: Treatment,
        flags: OFlags,
    ) -> io::Result<(Entry, Opened)> {
        if treatment != Treatment::Free {
            self.lander.keeper.admit_in_place(caller, path)?;
        }
        let folder = self.tree.folder(name.folder)?;
        let names = self.tree.reading_names();
        let (file, stat) = self.create_file(maker, &folder, name, access_on_disk(flags))?;
        let entry = self.tree.entry(name, Some(stat));
        let (id, _) = entry.inode.ok_or(Errno::NOENT)?;
        let opened = self
            .opening
            .add_in_place(caller.clone(), id, file, flags, treatment);
        drop(names);
        self.lander.keeper.tell_touched(caller, path, treatment);
        Ok((entry, opened))
    }

    fn create_draft(
        &self,
        caller: &Caller,
        maker: Maker,
        (name, path): (&Name, &Path),
        flags: OFlags,
    ) -> io::Result<(Entry, Opened)> {
        let review = self.drafts.review(caller, path, true)?;
        let folder = self.tree.folder(name.folder)?;
        let names = self.tree.reading_names();
        let (file, stat) = self.create_file(maker, &folder, name, OFlags::RDONLY)?;
        let id = self.add_private(name, &stat)?;
        drop(names);
        let handle = self.opening.handles.next_id();
        let draft = self.drafts.create(review, handle, (id, name), file)?;
        let opened = (self.opening).add_writer(handle, draft, flags - OFlags::TRUNC)?;
        Ok((Entry::uncached(id, stat), opened))
    }

    /// A peer's save has put a file there since the kernel looked. ESTALE would have it look again,
    /// but this may be its one retry already. It has not checked the caller's right to that file.
    fn open_newcomer(
        &self,
        caller: &Caller,
        name: &Name,
        treatment: Treatment,
        flags: OFlags,
    ) -> io::Result<(Entry, Opened)> {
        let is_callers = |stat: &Stat| {
            let owner_may = stat.st_uid == caller.uid && stat.st_mode & 0o600 == 0o600;
            kind_of(stat).is_file() && (caller.uid == 0 || owner_may)
        };
        let folder = self.tree.folder(name.folder)?;
        let names = self.tree.reading_names();
        let stat = stat_in(&folder, &name.file).ok().filter(is_callers);
        let Some(stat) = stat.filter(|_| treatment == Treatment::Drafted) else {
            (self.opening.redirects).begin(caller, None, Purpose::of(flags));
            return Err(Errno::STALE.into());
        };
        let id = self.add_private(name, &stat)?;
        drop(names);
        let opened = self.opening.open_draft(caller, id, Some(name), flags);
        let opened = opened.inspect_err(|_| self.tree.forget(id, 1))?;
        Ok((Entry::uncached(id, stat), opened))
    }

    fn add_private(&self, name: &Name, stat: &Stat) -> io::Result<InodeId> {
        let mut inodes = self.tree.inodes();
        let id = inodes.add_private(name, stat)?;
        inodes.remember(id);
        Ok(id)
    }

    fn create_file(
        &self,
        maker: Maker,
        folder: &File,
        name: &Name,
        access: OFlags,
    ) -> io::Result<(File, Stat)> {
        let flags = access | OFlags::CREATE | OFlags::EXCL;
        let create = |mode| open_in(folder, &name.file, flags, mode);
        self.owners.create(maker, folder, create)
    }

    fn make_on_disk(&self, maker: Maker, name: &Name, new: &NewInode) -> io::Result<Entry> {
        let (folder, file) = (self.tree.folder(name.folder)?, &*name.file);
        let _names = self.tree.reading_names();
        let (_, stat) = self.owners.create(maker, &folder, |raw_mode| {
            let (kind, mode) = (
                FileType::from_raw_mode(raw_mode),
                Mode::from_raw_mode(raw_mode),
            );
            match new {
                NewInode::Folder => rustix::fs::mkdirat(&folder, file, mode),
                NewInode::Symlink { target } => rustix::fs::symlinkat(target, &folder, file),
                NewInode::Special { device } => {
                    rustix::fs::mknodat(&folder, file, kind, mode, (*device).into())
                }
            }?;
            open_in(&folder, file, OFlags::PATH, 0)
        })?;
        Ok(self.tree.entry(name, Some(stat)))
    }

    /// Makes a symlink to `target`, or a special file, once the gate has agreed.
    fn make_textless<T>(
        &self,
        caller: &Caller,
        (path, treatment): (&Path, Treatment),
        target: Option<&Path>,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let keeper = &self.lander.keeper;
        let made = if treatment == Treatment::Free {
            make()?
        } else {
            let _turn = keeper.turn(path, Some(caller))?;
            let (path, target) = (path.into(), target.map(Into::into));
            keeper.apply_as_asked(caller, Change::Make { path, target }, make)?
        };
        keeper.tell_touched(caller, path, treatment);
        Ok(made)
    }

    /// A new link brings content to a governed path, so it is judged as a save of that content.
    fn save_link(
        &self,
        caller: &Caller,
        (name, path): (&Name, &Path),
        source: &File,
        link: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let text = Text::whole(Bytes::of(reopen(source, OFlags::RDONLY)?)?);
        let _turn = self.lander.keeper.turn(path, Some(caller))?;
        let review = self.drafts.review(caller, path, true)?;
        review.save(text, Ending::Finished, |landing| {
            let Landing::Merged(text) = landing else {
                return link().map(|()| self.lander.keeper.gate.changed(path, false));
            };
            let merged = Replacement {
                file: Arc::new(scratch_with(&*self.tree.locate(name.folder)?, &text)?),
                extends: None,
                like: Some(source),
                mode: None,
                durability: Durability::Synced,
            };
            self.lander.land(name, &merged).map(drop)
        })
    }
}
