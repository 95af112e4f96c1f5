//! Unlinks and renames.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use leasefs_mount::{Landed, Moved};

use super::land::{Attempt, Base};
use super::refuse::Stop;
use super::timeline::{Keep, Remark};
use super::treatment::{Backup, backup};
use super::unsettled::Vacancy;
use super::{Daemon, report, text};
use crate::api::RepoPath;
use crate::sessions::{Identity, tell};
use crate::store::Fate;
use crate::verdict;

/// In a moved folder, files past this many keep their ids only if someone holds or changed them.
const MOST_FOLLOWED: usize = 500;

/// Programs that can be told to keep the original under any suffix.
const IN_PLACE_EDITORS: [&str; 6] = ["sed", "perl", "ruby", "gawk", "patch", "rsync"];

type Apply<'a> = &'a mut dyn FnMut(Moved<'_>) -> io::Result<()>;

impl Daemon {
    /// Removes the file at `path` by `apply`, if no peer has a stake in it.
    pub(super) fn remove(
        &self,
        who: &Arc<Identity>,
        path: &Path,
        is_backup: bool,
        apply: &mut dyn FnMut() -> io::Result<()>,
    ) -> Result<(), Stop> {
        let mut attempt = Attempt::new(Arc::clone(who), Base::Exact, false);
        if !self.needs_verdict(who, path) {
            return self.land(&mut attempt, path, None, &mut |_| apply());
        }
        self.keep_from_patch(who, path)?;
        self.admit_removal(who, path, false)?;
        let found = self.disk.metadata(path)?;
        if !found.is_file() {
            self.record_textless(who, path);
            return Ok(apply()?);
        }
        let view = self.view_for(&attempt, path)?;
        self.guard_policy(who, path, view.current.text(), |_| false)?;
        if !is_backup
            && !who.checks_out()
            && self
                .fleet
                .peek(|step| crate::leases::has_other_checkouts(step))
        {
            let gone = view.current.next(text::empty(), &mut view.allocator());
            self.admit(&mut attempt, path, &verdict::changes(&view.current, &gone))?;
        }
        let removed = self.with_file(path, |file| {
            self.confirm_removal(file);
            let remark = Remark::by(
                who,
                who.git.as_ref().map_or("it was deleted".to_owned(), |git| {
                    format!("git {} deleted it", git.subcommand)
                }),
            );
            let keep = Keep {
                path,
                session: &who.session,
                fate: Fate::Saved,
                before: Some(file.version().text()),
                after: None,
                remark,
            };
            let entry = self.keep_then(keep, apply)?;
            let is_temporary = file
                .newborn
                .as_ref()
                .is_some_and(|newborn| newborn.is_by(&who.session));
            if !is_temporary {
                self.confirm_birth(file);
                let taken = std::mem::take(&mut attempt.taken);
                file.vacancy = Some(Vacancy {
                    who: Arc::clone(who),
                    at: Instant::now(),
                    entry,
                    is_backup,
                    taken,
                    permissions: Some(found.permissions()),
                });
                self.keeper.watch(path);
            }
            Ok(is_temporary)
        });
        self.give_back(&mut attempt);
        if removed? {
            self.forget_temporary(path);
        }
        self.changed(Some(who), path);
        Ok(())
    }

    /// `git apply` unlinks a file before it patches it. If that fails, it renames the new text over
    /// the file instead, which can be judged by node. So its unlink is no collision yet.
    fn keep_from_patch(&self, who: &Identity, path: &Path) -> Result<(), Stop> {
        if who.git.as_ref().is_none_or(|git| git.subcommand != "apply") {
            return Ok(());
        }
        self.keeper.settle();
        let held = self
            .fleet
            .peek(|step| crate::leases::blocking_leases(step, who, path, false));
        let Some(lease) = held.first() else {
            return Ok(());
        };
        let (path, holder) = (RepoPath::from(path), &lease.session);
        tell(
            who,
            &format!(
                "leasefs: {holder} holds part of {path}, so a patch may change the rest, but does not delete or move it; `leasefs status` shows the lease\n"
            ),
        );
        Err(io::Error::from_raw_os_error(libc::EACCES).into())
    }

    fn admit_removal(&self, who: &Identity, path: &Path, is_dir: bool) -> Result<(), Stop> {
        self.ask(path, |step| {
            Ok((
                crate::leases::admit_removal(step, who, path, is_dir)?,
                false,
            ))
        })
    }

    pub(super) fn admit_path(&self, who: &Identity, path: &Path) -> Result<(), Stop> {
        self.ask(path, |step| {
            Ok((crate::leases::admit_path(step, who, path)?, false))
        })
    }

    pub(super) fn rename(
        &self,
        who: &Arc<Identity>,
        from: &Path,
        to: &Path,
        apply: Apply,
    ) -> Result<(), Stop> {
        let source = self.disk.metadata(from)?;
        if source.is_dir() {
            return self.move_folder(who, from, to, apply);
        }
        let target_exists = self.disk.metadata(to).is_ok();
        if source.is_file() && self.is_leased(from) && backup(from, to) != Backup::No {
            return self.move_aside(who, from, to, apply);
        }
        if !self.is_governed(to) {
            return self.remove(who, from, false, &mut || apply(Moved::AsAsked));
        }
        if self.is_leased(from) {
            self.admit_removal(who, from, false)?;
            self.guard_policy(
                who,
                from,
                &self.text_on_disk(from)?.unwrap_or_else(text::empty),
                |_| false,
            )?;
        }
        if !source.is_file() {
            self.guard_policy(
                who,
                to,
                &self.text_on_disk(to)?.unwrap_or_else(text::empty),
                |_| false,
            )?;
            self.admit_path(who, to)?;
            self.record_textless(who, from);
            self.record_textless(who, to);
            let apply = &mut || apply(Moved::AsAsked);
            return if target_exists {
                self.remove(who, to, false, apply)
            } else {
                Ok(apply()?)
            };
        }
        let is_temporary = self.is_leased(from)
            && self.with_fresh_file(from, |file| {
                Ok(file
                    .newborn
                    .as_ref()
                    .is_some_and(|it| it.is_by(&who.session)))
            })?;
        let is_plain_move =
            self.is_leased(from) && self.is_leased(to) && !is_temporary && !target_exists;
        if is_plain_move && self.with_fresh_file(to, |file| Ok(file.vacancy.is_none()))? {
            self.admit_path(who, to)?;
            self.guard_policy(who, to, &[], |_| false)?;
            return self.follow(who, &[(from.to_owned(), to.to_owned())], &mut || {
                apply(Moved::AsAsked)
            });
        }
        self.save_by_rename(who, from, to, is_temporary, apply)
    }

    /// A rename over a governed file is a save of the source's content.
    fn save_by_rename(
        &self,
        who: &Arc<Identity>,
        from: &Path,
        to: &Path,
        is_temporary: bool,
        apply: Apply,
    ) -> Result<(), Stop> {
        let text = self
            .text_on_disk(from)?
            .ok_or_else(|| io::Error::from_raw_os_error(libc::ENOENT))?;
        let mut attempt = Attempt::new(
            Arc::clone(who),
            Base::Opened,
            self.disk.metadata(to).is_err(),
        );
        let mut save = || {
            self.land(
                &mut attempt,
                to,
                Some(Arc::clone(&text)),
                &mut |landed| match landed {
                    Landed::AsWritten => apply(Moved::AsAsked),
                    Landed::Merged(merged) => apply(Moved::Merged(merged)),
                },
            )
        };
        if !self.is_governed(from) {
            return save();
        }
        // The source's lock is not held, so the watcher must not take its going for a bypass.
        let _moving = self.keeper.moving(&[from]);
        save()?;
        if is_temporary {
            self.forget_temporary(from);
        } else {
            self.record_departure(who, from, &text);
        }
        self.changed(Some(who), from);
        Ok(())
    }

    /// Records that a file has gone as part of a rename.
    fn record_departure(&self, who: &Arc<Identity>, path: &Path, text: &[u8]) {
        let keep = Keep {
            path,
            session: &who.session,
            fate: Fate::Saved,
            before: Some(text),
            after: None,
            remark: Remark::saying("it was moved away"),
        };
        let recorded = self.keep(keep).map_err(Stop::from).and_then(|entry| {
            self.with_file(path, |file| {
                file.vacancy = Some(Vacancy {
                    who: Arc::clone(who),
                    at: Instant::now(),
                    entry,
                    is_backup: false,
                    taken: Vec::new(),
                    permissions: None,
                });
                self.confirm_removal(file);
                Ok(())
            })
        });
        report("recording a moved file", recorded);
    }

    /// A program makes a backup of a file by renaming it, and is about to write the new one.
    fn move_aside(
        &self,
        who: &Arc<Identity>,
        from: &Path,
        to: &Path,
        apply: Apply,
    ) -> Result<(), Stop> {
        let will_write =
            backup(from, to) == Backup::Yes || who.process.is_one_of(&IN_PLACE_EDITORS);
        let must_stay = from == Path::new(crate::policy::FILE_NAME)
            || self
                .fleet
                .peek(|step| crate::leases::admit_removal(step, who, from, false).is_err());
        let mut move_it = || {
            if will_write && must_stay {
                // The program then writes over the original, and that save is judged like any other.
                return Ok(apply(Moved::Copied)?);
            }
            self.remove(who, from, true, &mut || apply(Moved::AsAsked))
        };
        if !self.is_governed(to) {
            return move_it();
        }
        self.admit_removal(who, to, false)?;
        let (before, after) = (self.text_on_disk(to)?, self.text_on_disk(from)?);
        let _moving = self.keeper.moving(&[to]);
        move_it()?;
        let remark = Remark::saying("a backup replaced it");
        let entry = self.keep(Keep {
            path: to,
            session: &who.session,
            fate: Fate::Saved,
            before: before.as_deref(),
            after: after.as_deref(),
            remark,
        })?;
        self.record_unparsed(who, to, entry);
        Ok(())
    }

    fn move_folder(
        &self,
        who: &Arc<Identity>,
        from: &Path,
        to: &Path,
        apply: Apply,
    ) -> Result<(), Stop> {
        self.admit_removal(who, from, true)?;
        let mut inside = Vec::new();
        self.files_within(from, to, Path::new(""), &mut inside)?;
        let has_zones = self
            .fleet
            .peek(|step| step.ledger.zones.iter().next().is_some());
        let (mut followed, mut others) = (Vec::new(), Vec::new());
        for (old, new) in inside.iter().map(|rest| (from.join(rest), to.join(rest))) {
            for path in [&old, &new]
                .into_iter()
                .filter(|path| has_zones && self.is_governed(path))
            {
                self.admit_path(who, path)?;
            }
            let has_stake = || {
                self.fleet
                    .peek(|step| crate::leases::has_stake_in(step, &old.as_path().into()))
            };
            if self.is_leased(&old)
                && self.is_leased(&new)
                && (followed.len() < MOST_FOLLOWED || has_stake())
            {
                followed.push((old, new));
            } else {
                others.extend([old, new]);
            }
        }
        let _moving = self.keeper.moving(&[from, to]);
        self.follow(who, &followed, &mut || apply(Moved::AsAsked))?;
        for path in others {
            self.files.forget(&path);
            self.head.compare_soon(&path);
        }
        self.ignores.forget_rules();
        Ok(())
    }

    /// The regular files beneath `from` that are governed there or will be beneath `to`.
    fn files_within(
        &self,
        from: &Path,
        to: &Path,
        folder: &Path,
        found: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(self.disk.proc_path().join(from).join(folder))? {
            let entry = entry?;
            let (rest, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            let is_governed = |root: &Path| {
                self.treatment_of(&root.join(&rest), kind.is_dir())
                    != leasefs_mount::Treatment::Free
            };
            if kind.is_dir() && (is_governed(from) || is_governed(to)) {
                self.files_within(from, to, &rest, found)?;
            } else if kind.is_file() && (is_governed(from) || is_governed(to)) {
                found.push(rest);
            }
        }
        Ok(())
    }

    /// Carries out a move, and lets each file's ids, leases and authors follow it.
    fn follow(
        &self,
        who: &Arc<Identity>,
        moves: &[(PathBuf, PathBuf)],
        apply: &mut dyn FnMut() -> io::Result<()>,
    ) -> Result<(), Stop> {
        let mut versions = Vec::new();
        for (from, to) in moves {
            versions.push(self.with_fresh_file(from, |file| Ok(Arc::clone(file.version())))?);
            self.with_fresh_file(to, |file| {
                self.confirm_removal(file);
                Ok(())
            })?;
        }
        let ends: Vec<&Path> = moves
            .iter()
            .flat_map(|(from, to)| [from.as_path(), to])
            .collect();
        let _moving = self.keeper.moving(&ends);
        apply()?;
        for ((from, to), version) in moves.iter().zip(versions) {
            report(
                "following a moved file",
                self.follow_file(who, from, to, &version),
            );
            self.changed(Some(who), from);
            self.changed(Some(who), to);
        }
        Ok(())
    }

    fn follow_file(
        &self,
        who: &Arc<Identity>,
        from: &Path,
        to: &Path,
        version: &crate::nodes::Version,
    ) -> Result<(), Stop> {
        let (session, text) = (&who.session, Some(&**version.text()));
        let moved_to = Remark::saying(format!("it was moved to {}", to.display()));
        let left = self.keep(Keep {
            path: from,
            session,
            fate: Fate::Saved,
            before: text,
            after: None,
            remark: moved_to,
        })?;
        self.with_file(from, |file| {
            self.confirm_birth(file);
            let gone = file.read_as(text::empty());
            file.names.follow(version, &gone, true);
            self.store_names(file);
            self.reads.publish(from, left);
            file.push(gone, left, Some(session), true);
            Ok(())
        })?;
        let remark = Remark {
            moved_from: Some(left),
            ..Remark::saying(format!("it was moved from {}", from.display()))
        };
        let entry = self.keep(Keep {
            path: to,
            session,
            fate: Fate::Saved,
            before: None,
            after: text,
            remark,
        })?;
        let moved = Arc::new(version.moved(to, &mut |address, _| address.into()));
        self.with_file(to, |file| {
            self.advance(file, Arc::clone(&moved), entry, Some(session), true);
            Ok(())
        })?;
        let (who, old, new) = (Arc::clone(who), from.to_owned(), to.to_owned());
        self.fleet.defer(move |step| {
            let address_of =
                |id: &crate::nodes::NodeId| moved.node(id).map(|node| node.address.to_string());
            crate::leases::follow_move(
                step,
                &who.session,
                &old,
                &new,
                crate::ids::EntryId(left),
                &address_of,
            );
        });
        self.head.compare_soon(from);
        self.head.compare_soon(to);
        Ok(())
    }
}
