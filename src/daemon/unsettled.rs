//! Changes whose meaning shows only a moment later. An unlink may be half of a replacement, and a
//! new file may be a temporary one that is about to be renamed over its target.

use std::fs::{self, Permissions};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::file::File;
use super::refuse::Stop;
use super::{Daemon, report, text};
use crate::leases::Saved;
use crate::nodes::has_grammar;
use crate::sessions::Identity;
use crate::verdict;

const UNSETTLED_FOR: Duration = Duration::from_secs(2);

/// The file was unlinked or moved aside. Until that is confirmed its old text counts as current,
/// so that a new file in its place leases only the net change.
pub struct Vacancy {
    pub who: Arc<Identity>,
    pub at: Instant,
    pub entry: u64,
    pub is_backup: bool,
    pub taken: Vec<crate::nodes::NodeId>,
    /// What the file had, in case it has to be put back.
    pub permissions: Option<Permissions>,
}

/// A new file, whose saves are not in the log yet.
pub struct Newborn {
    at: Instant,
    saves: Vec<Arc<Saved>>,
}

impl Newborn {
    pub fn is_by(&self, session: &str) -> bool {
        self.saves
            .iter()
            .all(|saved| *saved.who.session == *session)
    }
}

/// Who wants things settled.
#[derive(Clone, Debug)]
pub enum Asker {
    Clock,
    /// A session is asking how things stand.
    Session(String),
    Shutdown,
}

impl Daemon {
    /// Returns whether the save's log line has to wait.
    pub(super) fn hold_back_log(&self, file: &mut File, saved: &Arc<Saved>, is_new: bool) -> bool {
        if is_new && file.newborn.is_none() {
            file.newborn = Some(Newborn {
                at: Instant::now(),
                saves: Vec::new(),
            });
            self.keeper.watch(&file.path);
        }
        file.newborn
            .as_mut()
            .map(|newborn| newborn.saves.push(Arc::clone(saved)))
            .is_some()
    }

    /// The temporary file has gone, and takes its leases and history with it.
    pub(super) fn forget_temporary(&self, path: &Path) {
        let newborn = self.with_file(path, |file| Ok(file.newborn.take()));
        for saved in report("forgetting a temporary file", newborn)
            .flatten()
            .iter()
            .flat_map(|newborn| &newborn.saves)
        {
            report(
                "forgetting a temporary file",
                self.history.remove(saved.entry.0),
            );
        }
        self.files.forget(path);
        let path = path.into();
        self.fleet
            .defer(move |step| crate::leases::forget_file(step, &path));
    }

    pub(super) fn confirm_birth(&self, file: &mut File) {
        if let Some(Newborn { saves, .. }) = file.newborn.take() {
            self.fleet.defer(move |step| {
                saves
                    .iter()
                    .for_each(|saved| crate::leases::log_save(step, saved))
            });
        }
    }

    pub(super) fn confirm_removal(&self, file: &mut File) {
        let Some(Vacancy { who, entry, .. }) = file.vacancy.take() else {
            return;
        };
        let gone = file.read_as(text::empty());
        let before = Arc::clone(file.version());
        let changes = verdict::changes(&before, &gone);
        self.advance(file, gone, entry, Some(&who.session), true);
        let saved = Saved {
            who,
            path: file.path.as_path().into(),
            changes,
            kept: Vec::new(),
            entry: crate::ids::EntryId(entry),
        };
        self.record(file, saved.clone(), false);
        self.warn_of_replacement(file, &before, &saved);
    }

    /// `git apply` unlinks all of its files before it writes any, and gives up at a refusal. The
    /// files that it then leaves missing are put back.
    pub(super) fn mend_after_git(&self, path: &Path) -> Result<(), Stop> {
        let is_abandoned = |vacancy: &Vacancy| {
            let git = vacancy.who.process;
            self.refusals.stopped_git(git) && !git.is_alive() && self.disk.metadata(path).is_err()
        };
        let is_due = self.with_file(path, |file| {
            Ok(file.vacancy.as_ref().is_some_and(is_abandoned))
        })?;
        let Some(editor) = self.editor.get().filter(|_| is_due) else {
            return Ok(());
        };
        let mut outcome = Ok(());
        editor.edit(path, &mut |replace| {
            outcome = self.with_file(path, |file| {
                let text = Arc::clone(file.version().text());
                if !file.vacancy.as_ref().is_some_and(is_abandoned) || text::is_stand_in(&text) {
                    return Ok(());
                }
                replace(Some(&text))?;
                (file.vacancy.take()).map_or(Ok(()), |vacancy| self.cancel_removal(path, vacancy))
            });
            Ok(())
        })?;
        outcome
    }

    /// The file's text is back, so its removal leaves no lease, no entry and no change of mode.
    fn cancel_removal(&self, path: &Path, vacancy: Vacancy) -> Result<(), Stop> {
        let (who, taken) = (vacancy.who, vacancy.taken);
        self.fleet
            .defer(move |step| crate::leases::give_back(step, &who.session, &taken));
        self.history.remove(vacancy.entry)?;
        if let Some(mode) = vacancy.permissions {
            fs::set_permissions(self.disk.proc_path().join(path), mode)?;
        }
        Ok(())
    }

    /// Confirms what has become clear. Returns whether the file is settled.
    pub(super) fn settle_file(&self, file: &mut File, asker: &Asker) -> bool {
        let is_due =
            |at: Instant| at.elapsed() >= UNSETTLED_FOR || matches!(asker, Asker::Shutdown);
        let is_born = |newborn: &Newborn| {
            is_due(newborn.at)
                || matches!(asker, Asker::Session(name) if newborn.is_by(name) || has_grammar(&file.path))
        };
        if file.newborn.as_ref().is_some_and(is_born) {
            self.confirm_birth(file);
        }
        let is_gone = |vacancy: &Vacancy| {
            let is_being_written = self.disk.metadata(&file.path).is_ok()
                && self
                    .fleet
                    .peek(|step| (step.is_writing)(&vacancy.who.session));
            let is_over = (matches!(asker, Asker::Session(_)) || vacancy.who.git.is_some())
                && !vacancy.who.process.is_alive()
                && !self.refusals.stopped_git(vacancy.who.process);
            matches!(asker, Asker::Shutdown)
                || (!is_being_written && (is_due(vacancy.at) || is_over))
        };
        if file.vacancy.as_ref().is_some_and(is_gone) {
            self.confirm_removal(file);
        }
        file.is_settled()
    }
}
