//! The filesystem's questions, each passed to the part of the daemon that answers it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use leasefs_mount::{Caller, Moved, Treatment};

use super::Daemon;
use super::land::{Attempt, Base};
use super::refuse::Stop;
use super::save::Save;
use super::timeline::{Keep, Remark};
use super::treatment::{INDEX_LOCK, holds_rules, is_inside_git};
use crate::sessions::Identity;
use crate::store::Fate;
use crate::verdict;

pub struct Gate(pub(super) Arc<Daemon>);

impl Gate {
    /// Runs a change for its caller, and turns whatever stops it into an explained errno.
    fn govern<R>(
        &self,
        caller: Caller,
        path: &Path,
        change: impl FnOnce(&Arc<Identity>) -> Result<R, Stop>,
    ) -> io::Result<R> {
        let daemon = &self.0;
        let who = daemon.writer(caller, path);
        daemon.fleet.set_writing(&who.session, true);
        let outcome = daemon.before_change(&who).and_then(|()| change(&who));
        daemon.fleet.set_writing(&who.session, false);
        outcome.map_err(|stop| daemon.errno(&who, stop))
    }
}

impl Daemon {
    fn before_change(&self, who: &Arc<Identity>) -> Result<(), Stop> {
        // A commit must be seen before the next change hides what it took in.
        if self
            .repo
            .as_ref()
            .is_some_and(|repo| self.head.has_moved(repo))
        {
            self.keeper.settle();
        }
        self.head.saw(who);
        // This comes first at `index.lock`. A linked worktree has that outside the mount, so there
        // the first file stops the command, still before any has changed.
        match who.git.as_ref().filter(|git| git.discards_tree) {
            Some(git) => self.ask(Path::new(INDEX_LOCK), |step| {
                Ok((
                    crate::leases::admit_discard(step, who, &git.subcommand)?,
                    false,
                ))
            }),
            None => Ok(()),
        }
    }

    /// A database is leased whole when it is opened for writing, and its text before that is kept.
    fn admit_in_place(&self, who: &Arc<Identity>, path: &Path) -> Result<(), Stop> {
        if self.treatment_of(path, false) != Treatment::InPlace || !self.is_leased(path) {
            self.guard_policy(who, path, &[], |_| false)?;
            self.admit_path(who, path)?;
            self.record_textless(who, path);
            return Ok(());
        }
        let mut attempt = Attempt::new(Arc::clone(who), Base::Exact, false);
        let view = self.view_for(&attempt, path)?;
        // Any binary text stands for the change to come.
        let changed = view
            .current
            .next(Arc::from(&b"\0"[..]), &mut view.allocator());
        self.admit(
            &mut attempt,
            path,
            &verdict::changes(&view.current, &changed),
        )?;
        if !attempt.taken.is_empty() {
            let text = Some(&**view.current.text());
            let remark = Remark::saying("it was opened for writing in place");
            self.keep(Keep {
                path,
                session: &who.session,
                fate: Fate::Saved,
                before: text,
                after: text,
                remark,
            })?;
            let who = Arc::clone(who);
            self.fleet
                .defer(move |step| crate::leases::end_with_process(step, &who, &attempt.taken));
        }
        Ok(())
    }
}

impl leasefs_mount::Gate for Gate {
    fn treatment(&self, path: &Path, is_dir: bool) -> Treatment {
        self.0.treatment_of(path, is_dir)
    }

    fn opened(&self, caller: Caller, path: &Path) {
        let daemon = &self.0;
        let who = daemon
            .sessions
            .identify_reader(caller.thread, &daemon.policy());
        if is_inside_git(path) {
            daemon.head.saw(&who);
        } else {
            daemon
                .reads
                .opened(&daemon.sessions.for_path(who, path), path);
        }
    }

    fn touched(&self, _: Caller, path: &Path) {
        if holds_rules(path) {
            self.0.ignores.forget_rules();
        }
    }

    fn mode_changed(&self, caller: Caller, path: &Path) {
        let daemon = &self.0;
        if daemon.is_governed(path) {
            let who = daemon
                .sessions
                .identify_reader(caller.thread, &daemon.policy());
            daemon.record_textless(&daemon.sessions.for_path(who, path), path);
        }
    }

    fn admit(&self, caller: Caller, path: &Path) -> io::Result<()> {
        self.govern(caller, path, |who| {
            if is_inside_git(path) {
                Ok(())
            } else {
                self.0.admit_in_place(who, path)
            }
        })
    }

    fn begin(
        &self,
        caller: Caller,
        path: &Path,
        creating: bool,
    ) -> io::Result<Box<dyn leasefs_mount::Save>> {
        let daemon = &self.0;
        self.govern(caller, path, |who| {
            // A new file is there from its open on, so a zone cannot wait for the first write.
            if creating && daemon.is_leased(path) {
                daemon.admit_path(who, path)?;
            } else {
                daemon.ask(path, |step| {
                    Ok((crate::leases::admit_writer(step, who, path)?, false))
                })?;
            }
            Ok(Box::new(Save::begin(
                Arc::clone(daemon),
                Arc::clone(who),
                path,
                creating,
            )) as _)
        })
    }

    fn remove(
        &self,
        caller: Caller,
        path: &Path,
        apply: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        if is_inside_git(path) {
            return apply();
        }
        self.govern(caller, path, |who| self.0.remove(who, path, false, apply))
    }

    fn rename(
        &self,
        caller: Caller,
        from: &Path,
        to: &Path,
        apply: &mut dyn FnMut(Moved<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        if is_inside_git(from) && is_inside_git(to) {
            return apply(Moved::AsAsked);
        }
        self.govern(caller, to, |who| self.0.rename(who, from, to, apply))
    }

    fn bypassed(&self, path: &Path) {
        if !is_inside_git(path) || holds_rules(path) {
            self.0.keeper.bypassed(path);
        }
    }

    fn virtual_file(&self, caller: Caller, name: &str) -> Option<Vec<u8>> {
        self.0.virtual_file(caller, name)
    }

    fn control(&self, caller: Caller, request: &[u8]) -> Vec<u8> {
        self.0.control(caller, request)
    }
}
