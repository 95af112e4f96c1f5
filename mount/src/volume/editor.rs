//! The daemon's own changes to files.

use std::fs::File;
use std::io;
use std::path::{Component, Path};
use std::sync::{Arc, Weak};

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::landing::Replacement;
use super::{Volume, virtual_folder};
use crate::disk::{descriptor_path, if_present, open_in};
use crate::gate::Treatment;
use crate::replace::scratch_with;
use crate::tree::{Name, ROOT};

/// Changes files as a landing does, without asking the gate.
#[derive(Clone)]
pub struct Editor {
    /// Weak, because the gate that the volume owns keeps an editor.
    volume: Weak<Volume>,
}

/// Replaces the file's content, or with `None`, removes the file.
type Apply<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> io::Result<()>;

impl Editor {
    pub(crate) fn new(volume: &Arc<Volume>) -> Editor {
        let volume = Arc::downgrade(volume);
        Editor { volume }
    }

    /// Takes the file's turn and calls `decide`, which may call its argument once to replace the
    /// file (creating it and its folders if need be) or remove it. Programs see the change by the
    /// time this returns. Call it from [`crate::Gate::control`] or a thread of the daemon's own.
    pub fn edit(
        &self,
        path: &Path,
        decide: &mut dyn FnMut(Apply<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let volume = self.volume.upgrade().ok_or(Errno::NOTCONN)?;
        if !is_plain(path) {
            return Err(Errno::INVAL.into());
        }
        let mut changed = Vec::new();
        let turn = volume.turns.take(path, &|| false)?;
        let outcome = decide(&mut |content| match content {
            Some(content) => volume.put(path, content, &mut changed),
            None => if_present(volume.take_away(path, &mut changed)).map(drop),
        });
        drop(turn);
        changed.iter().for_each(|name| volume.invalidate_name(name));
        outcome
    }
}

impl Volume {
    pub fn is_free_folder(&self, path: &Path) -> bool {
        is_plain(path) && self.gate.treatment(path, true) == Treatment::Free
    }

    pub fn make_folders(&self, path: &Path) -> io::Result<()> {
        let mut created = Vec::new();
        let outcome = self.name_at(&path.join("any"), Some(&mut created));
        created.iter().for_each(|name| self.invalidate_name(name));
        outcome.map(drop)
    }

    fn put(&self, path: &Path, content: &[u8], changed: &mut Vec<Name>) -> io::Result<()> {
        let name = self.name_at(path, Some(changed))?;
        let folder = self.folder(name.folder)?;
        let file = Arc::new(scratch_with(&folder, content)?);
        self.inherit_owner(&folder, &file)?;
        changed.extend(self.land(
            &name,
            &Replacement {
                file,
                extends: None,
                like: None,
            },
        )?);
        changed.push(name);
        Ok(())
    }

    fn take_away(&self, path: &Path, changed: &mut Vec<Name>) -> io::Result<()> {
        let name = self.name_at(path, None)?;
        self.remove_entry(&name, false)?;
        changed.push(name);
        Ok(())
    }

    /// Walks to `path`. With `created`, makes the folders that are missing and lists them there.
    fn name_at(&self, path: &Path, mut created: Option<&mut Vec<Name>>) -> io::Result<Name> {
        let mut parts = path.iter();
        let mut name = Name::new(ROOT, parts.next().ok_or(Errno::ISDIR)?);
        virtual_folder::forbid(&name)?;
        for part in parts {
            let folder = self.folder(name.folder)?;
            let open = || open_in(&folder, &name.file, OFlags::PATH | OFlags::DIRECTORY, 0);
            if if_present(open())?.is_none() {
                let created = created.as_mut().ok_or(Errno::NOENT)?;
                match rustix::fs::mkdirat(&folder, &*name.file, Mode::from_raw_mode(0o777)) {
                    Ok(()) => self.inherit_owner(&folder, &open()?)?,
                    Err(Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
                created.push(name.clone());
            }
            name = Name::new(self.enter(&folder, &name)?, part);
        }
        Ok(name)
    }

    /// A daemon that runs as root must not leave files that the folder's owner cannot change.
    fn inherit_owner(&self, folder: &File, new: &File) -> io::Result<()> {
        if self.is_root {
            let stat = rustix::fs::fstat(folder)?;
            let (owner, group) = (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
            rustix::fs::chown(descriptor_path(new), Some(owner), Some(group))?;
        }
        Ok(())
    }
}

fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_)))
}
