//! New files, folders and links.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use super::draft::Draft;
use super::files::access_on_disk;
use super::handles::Opened;
use super::landing::Replacement;
use super::lookup::Entry;
use super::{Step, Volume, virtual_folder};
use crate::disk::{descriptor_path, kind_of, open_in, reopen, stat_in};
use crate::gate::{Caller, Ending, Landed, Treatment};
use crate::replace::scratch_with;
use crate::staging::Bytes;
use crate::tree::{Name, NodeId};

/// Who creates a file, and so owns it.
#[derive(Clone, Copy)]
pub struct Maker {
    pub caller: Caller,
    pub uid: u32,
    pub gid: u32,
}

pub enum NewNode {
    Folder { mode: u32 },
    Symlink { target: PathBuf },
    Special { mode: u32, device: u32 },
}

impl Volume {
    pub fn create(
        &self,
        maker: Maker,
        name: Name,
        mode: u32,
        flags: OFlags,
    ) -> io::Result<Step<(Entry, Opened)>> {
        let caller = maker.caller;
        self.redirects.end(caller);
        let (path, treatment) = self.treat(&name, false)?;
        self.run(treatment != Treatment::Free, move |volume| {
            if treatment == Treatment::Drafted {
                return volume.create_draft(maker, (&name, &path), mode, flags);
            }
            if treatment == Treatment::InPlace {
                volume.gate.admit(caller, &path)?;
            }
            let folder = volume.folder(name.folder)?;
            let names = volume.names.read();
            let file = create_file(
                &folder,
                &name,
                access_on_disk(flags) | (flags & OFlags::EXCL),
                mode,
            )?;
            let stat = volume.adopt(maker, &folder, &file, mode)?;
            let entry = volume.entry(&name, stat);
            let (id, _) = entry.node.ok_or(Errno::NOENT)?;
            let opened = volume.add_in_place(caller, id, file, flags);
            drop(names);
            volume.gate.touched(caller, &path);
            Ok((entry, opened))
        })
    }

    pub fn make(&self, maker: Maker, name: Name, new: NewNode) -> io::Result<Step<Entry>> {
        let is_folder = matches!(new, NewNode::Folder { .. });
        let (path, treatment) = if is_folder {
            virtual_folder::forbid(&name)?;
            (None, Treatment::Free)
        } else {
            self.treat(&name, false)
                .map(|(path, treatment)| (Some(path), treatment))?
        };
        self.run(treatment != Treatment::Free, move |volume| {
            if let Some(path) = path.as_ref().filter(|_| treatment != Treatment::Free) {
                volume.gate.admit(maker.caller, path)?;
            }
            let folder = volume.folder(name.folder)?;
            let names = volume.names.read();
            let mode = make_on_disk(&folder, &name, &new)?;
            let made = open_in(&folder, &name.file, OFlags::PATH, 0)?;
            let entry = volume.entry(&name, volume.adopt(maker, &folder, &made, mode)?);
            drop(names);
            if let Some(path) = path {
                volume.report_touch(maker.caller, &path, treatment);
            }
            Ok(entry)
        })
    }

    pub fn link(&self, caller: Caller, id: NodeId, name: Name) -> io::Result<Step<Entry>> {
        let (path, treatment) = self.treat(&name, false)?;
        let draft = self.draft(id);
        self.run(
            treatment != Treatment::Free || draft.is_some(),
            move |volume| {
                if let Some(draft) = draft {
                    volume.finish_draft(&draft, Ending::Finished, false)?;
                }
                let (source, folder) = (volume.locate(id)?, volume.folder(name.folder)?);
                let link = || {
                    let source = descriptor_path(&source);
                    Ok(rustix::fs::linkat(
                        CWD,
                        source,
                        &folder,
                        &*name.file,
                        AtFlags::SYMLINK_FOLLOW,
                    )?)
                };
                let is_file = kind_of(&rustix::fs::fstat(&source)?).is_file();
                match treatment {
                    Treatment::Free => link()?,
                    Treatment::Drafted if is_file => {
                        volume.save_link(caller, (&name, &path), &source, &link)?
                    }
                    _ => volume.gate.admit(caller, &path).and_then(|()| link())?,
                }
                volume.report_touch(caller, &path, treatment);
                let _names = volume.names.read();
                Ok(volume.entry(&name, stat_in(&folder, &name.file)?))
            },
        )
    }

    /// The path of a name that is about to change, and how the gate wants it treated.
    pub(super) fn treat(&self, name: &Name, is_folder: bool) -> io::Result<(PathBuf, Treatment)> {
        virtual_folder::forbid(name)?;
        let path = self.path_of(name)?;
        let treatment = self.gate.treatment(&path, is_folder);
        Ok((path, treatment))
    }

    pub(super) fn report_touch(&self, caller: Caller, path: &Path, treatment: Treatment) {
        if treatment != Treatment::Drafted {
            self.gate.touched(caller, path);
        }
    }

    /// Gives a new inode the owner and mode that it would have had if its maker had created it.
    pub(super) fn adopt(
        &self,
        maker: Maker,
        folder: &File,
        new: &File,
        mode: u32,
    ) -> io::Result<Stat> {
        let stat = rustix::fs::fstat(new)?;
        let is_foreign = self.is_root && (stat.st_uid, stat.st_gid) != (maker.uid, maker.gid);
        if is_foreign {
            let inherits_group = rustix::fs::fstat(folder)?.st_mode & libc::S_ISGID != 0;
            let group = (!inherits_group).then(|| Gid::from_raw(maker.gid));
            rustix::fs::chownat(
                new,
                "",
                Some(Uid::from_raw(maker.uid)),
                group,
                AtFlags::EMPTY_PATH,
            )?;
        }
        // The daemon's umask and the change of owner both clear bits.
        let chown_clears = if is_foreign {
            libc::S_ISUID | libc::S_ISGID
        } else {
            0
        };
        let lost = (mode & self.umask) | (stat.st_mode & chown_clears);
        if lost != 0 {
            rustix::fs::chmod(
                descriptor_path(new),
                Mode::from_raw_mode(stat.st_mode | lost),
            )?;
        }
        if is_foreign || lost != 0 {
            return Ok(rustix::fs::fstat(new)?);
        }
        Ok(stat)
    }

    fn create_draft(
        &self,
        maker: Maker,
        (name, path): (&Name, &Path),
        mode: u32,
        flags: OFlags,
    ) -> io::Result<(Entry, Opened)> {
        let save = self.gate.begin(maker.caller, path, true)?;
        let folder = self.folder(name.folder)?;
        let names = self.names.read();
        let file = create_file(&folder, name, OFlags::RDONLY | (flags & OFlags::EXCL), mode)?;
        let stat = self.adopt(maker, &folder, &file, mode)?;
        let id = self.tree.lock().add_private(name, &stat)?;
        self.tree.lock().remember(id);
        drop(names);
        let file = Arc::new(file);
        let draft = Arc::new(Draft::new(id, Bytes { file, size: 0 }, save));
        draft.state.lock().is_new_file = true;
        let opened = self.join_draft(draft, maker.caller, flags - OFlags::TRUNC)?;
        Ok((Entry::uncached(id, stat), opened))
    }

    /// A new link brings content to a governed path, so it is judged as a save of that content.
    fn save_link(
        &self,
        caller: Caller,
        (name, path): (&Name, &Path),
        source: &File,
        link: &dyn Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let content = Bytes::of(reopen(source, OFlags::RDONLY)?)?;
        let _turn = self.turn_for(caller, path)?;
        let mut save = self.gate.begin(caller, path, true)?;
        save.finish(
            path,
            &content,
            Ending::Finished,
            &mut |landed| match landed {
                Landed::AsWritten => link(),
                Landed::Merged(text) => {
                    let file = Arc::new(scratch_with(&*self.locate(name.folder)?, text)?);
                    let merged = Replacement {
                        file,
                        extends: None,
                        like: Some(source),
                    };
                    self.land(name, &merged).map(drop)
                }
            },
        )
    }
}

/// Never opens an existing file: the kernel has not checked the caller's right to that one.
fn create_file(folder: &File, name: &Name, flags: OFlags, mode: u32) -> io::Result<File> {
    match open_in(
        folder,
        &name.file,
        flags | OFlags::CREATE | OFlags::EXCL,
        mode,
    ) {
        Err(error)
            if error.kind() == io::ErrorKind::AlreadyExists && !flags.contains(OFlags::EXCL) =>
        {
            Err(Errno::STALE.into())
        }
        outcome => outcome,
    }
}

/// Returns the mode that was asked for.
fn make_on_disk(folder: &File, name: &Name, new: &NewNode) -> io::Result<u32> {
    let file = &*name.file;
    match *new {
        NewNode::Folder { mode } => {
            rustix::fs::mkdirat(folder, file, Mode::from_raw_mode(mode))?;
            Ok(mode)
        }
        NewNode::Symlink { ref target } => {
            rustix::fs::symlinkat(target, folder, file)?;
            Ok(0)
        }
        NewNode::Special { mode, device } => {
            let kind = FileType::from_raw_mode(mode);
            rustix::fs::mknodat(folder, file, kind, Mode::from_raw_mode(mode), device.into())?;
            Ok(mode)
        }
    }
}
