//! Requests to the gate, and the changes of its own with which it may answer them.

use std::fs::File;
use std::io;
use std::path::{Component, Path};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::caller::Caller;
use crate::disk::{if_present, kind_of, open_in};
use crate::gatekeeper::{Gatekeeper, without_panic};
use crate::inodes::{Name, ROOT};
use crate::landing::{Lander, Replacement};
use crate::owners::Owners;
use crate::protocol::{Change, Effect, Event, Outcome, RawPath, Receipt, Request};
use crate::replace::scratch_with;
use crate::tree::Tree;

/// How often a request that the gate has put off looks at its caller's signals.
const POLL: Duration = Duration::from_millis(50);

/// An effect that needs no more room on the disk.
enum Staged<'a> {
    Put(Arc<File>, Option<u32>),
    Symlink(&'a Path),
    Remove,
}

pub struct Effects {
    pub tree: Arc<Tree>,
    pub keeper: Arc<Gatekeeper>,
    pub lander: Arc<Lander>,
    pub owners: Owners,
}

impl Effects {
    /// Gives the gate's reply. Programs see its effects by then.
    pub fn request(&self, caller: &Caller, request: &Request) -> io::Result<Vec<u8>> {
        let mut paths: Vec<RawPath> = Vec::new();
        loop {
            let turns = (self.keeper).turns(paths.iter().map(Path::new).collect(), caller)?;
            let change = Change::Request {
                request: request.clone(),
                turns: paths,
            };
            let mut changed = Vec::new();
            let outcome = match self.keeper.gate.ask(caller, change) {
                Outcome::Edit {
                    receipt,
                    effects,
                    reply,
                } => self.edit(caller, receipt, &effects, &mut changed, reply),
                other => other,
            };
            drop(turns);
            self.invalidate(&changed);
            match outcome {
                Outcome::Reply(reply) => return Ok(reply),
                Outcome::Again { after, turns } => {
                    pause(caller, after)?;
                    paths = turns;
                }
                other => return Err(self.keeper.error_for(caller, &other)),
            }
        }
    }

    pub fn make_folders(&self, path: &Path) -> io::Result<()> {
        let mut created = Vec::new();
        let outcome = self.name_at(&path.join("any"), Some(&mut created));
        self.invalidate(&created);
        outcome.map(drop)
    }

    fn invalidate(&self, names: &[Name]) {
        for name in names {
            self.tree.kernel.invalidate_name(name);
        }
    }

    fn edit(
        &self,
        caller: &Caller,
        receipt: Receipt,
        effects: &[Effect],
        changed: &mut Vec<Name>,
        reply: Vec<u8>,
    ) -> Outcome {
        let mut applied = 0;
        let outcome = without_panic(|| {
            let staged = effects.iter().map(|effect| self.stage(effect));
            for (path, staged) in staged.collect::<io::Result<Vec<_>>>()? {
                self.apply(path, staged, changed)?;
                applied += 1;
            }
            Ok(())
        });
        if let Err(error) = outcome {
            return self.keeper.report_failure(caller, receipt, applied, &error);
        }
        self.keeper.gate.tell(caller, Event::Applied(receipt));
        Outcome::Reply(reply)
    }

    fn stage<'a>(&self, effect: &'a Effect) -> io::Result<(&'a Path, Staged<'a>)> {
        let (Effect::Put { path, .. } | Effect::Symlink { path, .. } | Effect::Remove { path }) =
            effect;
        let path = Path::new(path);
        if !is_plain(path) {
            return Err(Errno::INVAL.into());
        }
        let staged = match effect {
            Effect::Put { bytes, mode, .. } => {
                let open = |path| {
                    self.tree
                        .disk
                        .open_with(path, OFlags::PATH | OFlags::DIRECTORY)
                };
                let nearest = path.ancestors().skip(1).find_map(|above| open(above).ok());
                let file = scratch_with(&nearest.ok_or(Errno::NOENT)?, bytes)?;
                Staged::Put(Arc::new(file), *mode)
            }
            Effect::Symlink { target, .. } => Staged::Symlink(Path::new(target)),
            Effect::Remove { .. } => Staged::Remove,
        };
        Ok((path, staged))
    }

    fn apply(&self, path: &Path, staged: Staged, changed: &mut Vec<Name>) -> io::Result<()> {
        match staged {
            Staged::Put(file, mode) => {
                let (name, folder) = self.make_way(path, changed)?;
                self.owners.inherit(&folder, &file)?;
                let new = Replacement {
                    file,
                    extends: None,
                    like: None,
                    mode,
                    durability: self.lander.durability_of(&name),
                };
                changed.extend(self.lander.land(&name, &new)?);
            }
            Staged::Symlink(target) => {
                let (name, folder) = self.make_way(path, changed)?;
                self.lander.land_symlink(&name, target)?;
                let link = open_in(&folder, &name.file, OFlags::PATH, 0)?;
                self.owners.inherit(&folder, &link)?;
                self.keeper.gate.changed(path, false);
            }
            Staged::Remove => {
                if_present(self.remove(path, changed))?;
                self.keeper.gate.changed(path, false);
            }
        }
        Ok(())
    }

    /// Makes the folders above `path`, and removes an empty one in its place.
    fn make_way(&self, path: &Path, changed: &mut Vec<Name>) -> io::Result<(Name, Arc<File>)> {
        let name = self.name_at(path, Some(changed))?;
        changed.push(name.clone());
        if (self.tree.stat(&name)?).is_some_and(|stat| kind_of(&stat).is_dir()) {
            self.tree.remove(&name, AtFlags::REMOVEDIR)?;
        }
        let folder = self.tree.folder(name.folder)?;
        Ok((name, folder))
    }

    fn remove(&self, path: &Path, changed: &mut Vec<Name>) -> io::Result<()> {
        let mut name = self.name_at(path, None)?;
        self.tree.remove(&name, AtFlags::empty())?;
        loop {
            let above = self.tree.name_of(name.folder);
            let is_awaited = self.tree.inodes().has_private_in(name.folder);
            changed.push(name);
            match above.filter(|_| !is_awaited) {
                Some(above) if self.tree.remove(&above, AtFlags::REMOVEDIR).is_ok() => name = above,
                _ => return Ok(()),
            }
        }
    }

    /// Walks to `path`. With `created`, makes the folders that are missing and lists them there.
    fn name_at(&self, path: &Path, mut created: Option<&mut Vec<Name>>) -> io::Result<Name> {
        let mut parts = path.iter();
        let mut name = Name::new(ROOT, parts.next().ok_or(Errno::ISDIR)?);
        name.require_real()?;
        for part in parts {
            let folder = self.tree.folder(name.folder)?;
            let open = || open_in(&folder, &name.file, OFlags::PATH | OFlags::DIRECTORY, 0);
            if if_present(open())?.is_none() {
                let created = created.as_mut().ok_or(Errno::NOENT)?;
                match rustix::fs::mkdirat(&folder, &*name.file, Mode::from_raw_mode(0o777)) {
                    Ok(()) => self.owners.inherit(&folder, &open()?)?,
                    Err(Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
                created.push(name.clone());
            }
            name = Name::new(self.tree.enter(&folder, &name)?, part);
        }
        Ok(name)
    }
}

/// Whether the path leads down from the root, and nowhere else.
pub fn is_plain(path: &Path) -> bool {
    (path.components()).all(|part| matches!(part, Component::Normal(_)))
}

fn pause(caller: &Caller, length: Duration) -> io::Result<()> {
    let interrupted = || caller.is_told_to_stop().then(|| Err(Errno::INTR.into()));
    crate::poll(length, POLL, interrupted).unwrap_or(Ok(()))
}
