//! The one path by which a text reaches a governed file: judge, admit, keep, write, record.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use leasefs_mount::{Land, Landed};

use super::file::{File, View};
use super::reads::Sighting;
use super::refuse::{Refused, Stop};
use super::text::{self, Text};
use super::timeline::{Keep, Remark};
use super::{Daemon, report};
use crate::api::wording::some_of;
use crate::api::{Cause, Refusal};
use crate::leases::{Saved, Stage};
use crate::nodes::Version;
use crate::policy::FILE_NAME;
use crate::sessions::{Identity, Origin};
use crate::store::Fate;
use crate::verdict::{self, Change, Conflict, Landing, Reason};

/// How often a save is judged again because the file changed under it without taking its turn.
const MOST_ROUNDS: usize = 4;
/// Stands for the author of synced nodes in the history.
const ANOTHER_CHECKOUT: &str = "(sync)";

/// What a saver is taken to have started from.
#[derive(Clone)]
pub enum Base {
    /// What it has opened.
    Opened,
    /// These versions, as at an earlier refusal.
    Seen(Vec<Sighting>),
    /// The text lands as written.
    Exact,
    /// The daemon put the text together from history, so the saver has not seen it.
    Restored,
    /// As `Restored`, from another checkout: the change is not the saver's own.
    Synced,
}

/// One save on its way.
pub struct Attempt {
    pub who: Arc<Identity>,
    pub base: Base,
    /// There was no file before this.
    pub creating: bool,
    pub fate: Fate,
    pub writer_died: bool,
    /// The judgement of this very text against that version, where a write already made it.
    pub judged: Option<(Arc<Version>, Text, Landing)>,
    /// Leases taken for it. They go back unless it lands.
    pub taken: Vec<crate::nodes::NodeId>,
}

impl Attempt {
    pub fn new(who: Arc<Identity>, base: Base, creating: bool) -> Self {
        Self {
            who,
            base,
            creating,
            fate: Fate::Saved,
            writer_died: false,
            judged: None,
            taken: Vec::new(),
        }
    }
}

impl Daemon {
    /// Lands `text`, or with `None` removes the file. The caller holds the file's turn.
    pub(super) fn land(
        &self,
        attempt: &mut Attempt,
        path: &Path,
        text: Option<Text>,
        write: Land,
    ) -> Result<(), Stop> {
        let outcome = if self.needs_verdict(&attempt.who, path) {
            self.land_leased(attempt, path, text, write)
        } else {
            self.land_unjudged(attempt, path, text, write)
        };
        self.give_back(attempt);
        if outcome.is_ok() {
            attempt.creating = false;
            self.changed(Some(&attempt.who), path);
        }
        outcome
    }

    /// Returns the leases that an attempt took and has not used.
    pub(super) fn give_back(&self, attempt: &mut Attempt) {
        if !attempt.taken.is_empty() {
            let (who, taken) = (Arc::clone(&attempt.who), std::mem::take(&mut attempt.taken));
            self.fleet
                .defer(move |step| crate::leases::give_back(step, &who.session, &taken));
        }
    }

    pub(super) fn view_for(&self, attempt: &Attempt, path: &Path) -> Result<View, Stop> {
        let who = &attempt.who;
        self.with_fresh_file(path, |file| {
            if file
                .vacancy
                .as_ref()
                .is_some_and(|vacancy| vacancy.who.session != who.session)
            {
                self.confirm_removal(file);
            }
            let sightings = match &attempt.base {
                Base::Seen(sightings) => sightings.clone(),
                _ => self.reads.sightings(&who.session, path),
            };
            // Whoever makes a file where there is none means all of it, unless they moved it aside
            // to do so, or have a copy from before a peer removed it.
            let is_peers_doing = file
                .current
                .by
                .as_ref()
                .is_some_and(|by| **by != *who.session);
            let has_old_copy = is_peers_doing
                && sightings.last().is_some_and(|seen| {
                    !file.current.numbers.contains(&seen.version)
                        && seen.at.elapsed() < self.policy().window
                });
            let starts_afresh = file.vacancy.as_ref().map_or(
                file.version().text().is_empty() && !has_old_copy,
                |vacancy| !vacancy.is_backup,
            );
            let exact = !matches!(attempt.base, Base::Opened | Base::Seen(_))
                || starts_afresh
                || who.checks_out();
            for seen in [sightings.first(), sightings.last()]
                .into_iter()
                .flatten()
                .filter(|_| !exact)
            {
                self.recall(file, seen.version)?;
            }
            Ok(file.view(&who.session, sightings, self.policy().window, exact))
        })
    }

    fn land_leased(
        &self,
        attempt: &mut Attempt,
        path: &Path,
        text: Option<Text>,
        write: Land,
    ) -> Result<(), Stop> {
        let draft = text.clone().unwrap_or_else(text::empty);
        let _in_memory = self.files.slot(path);
        for _ in 0..MOST_ROUNDS {
            let view = self.view_for(attempt, path)?;
            let landing = self.grant(attempt, path, &view, &draft).map_err(|stop| {
                match (&attempt.base, &text) {
                    (Base::Opened, Some(text)) => self.keep_draft(
                        &attempt.who,
                        path,
                        stop,
                        &Refused {
                            view: Some(&view),
                            text,
                            is_partial: attempt.writer_died,
                        },
                    ),
                    _ => stop,
                }
            })?;
            let landed = self.with_file(path, |file| {
                let is_current = Arc::ptr_eq(file.version(), &view.current);
                is_current
                    .then(|| self.store(file, attempt, &landing, text.is_some(), write))
                    .transpose()
            })?;
            if landed.is_some() {
                self.explain_merge(&attempt.who, path, &view, &landing);
                self.note_same_changes(&attempt.who, &view, &landing);
                return Ok(());
            }
        }
        Err(io::Error::from_raw_os_error(libc::EAGAIN).into())
    }

    /// Judges the draft and takes the leases that it needs.
    fn grant(
        &self,
        attempt: &mut Attempt,
        path: &Path,
        view: &View,
        draft: &Text,
    ) -> Result<Landing, Stop> {
        let who = Arc::clone(&attempt.who);
        self.guard_policy(&who, path, view.current.text(), |allowed| {
            allowed == &**draft
        })?;
        let judged = attempt
            .judged
            .take()
            .filter(|(against, text, _)| Arc::ptr_eq(against, &view.current) && text == draft);
        let landing = match judged {
            Some((_, _, landing)) => landing,
            None => verdict::judge(&view.context(), Arc::clone(draft), &mut view.allocator())
                .map_err(|conflict| self.refuse_stale(&who, path, &conflict))?,
        };
        self.guard_revival(&who, path, view, &landing)?;
        let written = landing.draft.as_ref().unwrap_or(&landing.version);
        if attempt.writer_died
            && draft.len() < view.current.text().len()
            && written.syntax_errors() > view.current.syntax_errors()
        {
            let refusal = Refusal::new(
                Cause::Incomplete,
                path.into(),
                "the writer was killed, and left the file cut short",
                Timestamp::now(),
            );
            return Err(self.refuse_plainly(
                &who,
                &refusal.then("run the edit again; the file is as it was"),
            ));
        }
        self.admit(attempt, path, &landing.changes)?;
        Ok(landing)
    }

    /// Merging with a peer's removal of the whole file would leave an empty or gutted one.
    pub(super) fn guard_revival(
        &self,
        who: &Identity,
        path: &Path,
        view: &View,
        landing: &Landing,
    ) -> Result<(), Stop> {
        if landing.draft.is_none() || !view.current.text().is_empty() {
            return Ok(());
        }
        let conflict = Conflict {
            reason: Reason::Stale,
            id: None,
            address: None,
            diff: String::new(),
        };
        Err(self.refuse_stale(who, path, &conflict))
    }

    pub(super) fn refuse_stale(&self, who: &Identity, path: &Path, conflict: &Conflict) -> Stop {
        self.keeper.settle();
        let mut stop =
            self.refusal_by(|step| crate::leases::refuse_stale(step, who, path, conflict));
        let is_gone = !self.disk.metadata(path).is_ok_and(|found| found.len() > 0);
        if let Stop::Refused(refusal) = &mut stop
            && is_gone
        {
            // A file that is not there cannot be read again, so the refusal stands for that.
            self.reads.opened(&Arc::new(who.clone()), path);
            refusal.reason =
                "a peer removed, moved or emptied the file after you read it".to_owned();
            refusal.next = vec!["see where it went with `git status` or `leasefs log`; to make it again, save again".to_owned()];
        }
        stop
    }

    pub(super) fn admit(
        &self,
        attempt: &mut Attempt,
        path: &Path,
        changes: &[Change],
    ) -> Result<(), Stop> {
        let who = &attempt.who;
        let stage = if matches!(attempt.base, Base::Synced) {
            Stage::Merging
        } else {
            self.stage()
        };
        let taken = self.ask(path, |step| {
            let needs_leases = crate::leases::needs_leases(step, who, changes);
            Ok((
                crate::leases::admit(step, who, path, changes, stage)?,
                needs_leases,
            ))
        })?;
        attempt.taken.extend(taken);
        Ok(())
    }

    pub(super) fn stage(&self) -> Stage {
        let is_merging = self
            .fleet
            .peek(|step| crate::leases::has_other_checkouts(step))
            && self.repo.as_ref().is_some_and(|repo| repo.is_merging());
        if is_merging {
            Stage::Merging
        } else {
            Stage::Ordinary
        }
    }

    /// Only a person changes an existing policy to something that is not committed.
    pub(super) fn guard_policy(
        &self,
        who: &Identity,
        path: &Path,
        current: &[u8],
        could_be: impl Fn(&[u8]) -> bool,
    ) -> Result<(), Stop> {
        if path != Path::new(FILE_NAME)
            || who.origin == Origin::Person
            || who.checks_out()
            || could_be(current)
        {
            return Ok(());
        }
        let committed = self.text_at_head(path)?;
        if committed.as_deref().map_or(current.is_empty(), &could_be) {
            return Ok(());
        }
        let refusal = Refusal::new(Cause::Policy, path.into(), "only a person may change the policy", Timestamp::now())
            .then("ask a person to edit it, with `leasefs policy` or `leasefs run --human -- EDITOR leasefs.toml`");
        Err(self.refuse_plainly(who, &refusal))
    }

    /// Keeps the old text, writes the new, and tells the ledger.
    fn store(
        &self,
        file: &mut File,
        attempt: &mut Attempt,
        landing: &Landing,
        exists: bool,
        write: Land,
    ) -> Result<(), Stop> {
        let who = Arc::clone(&attempt.who);
        let (before, after) = (Arc::clone(file.version()), &landing.version);
        let landed = if landing.draft.is_some() {
            Landed::Merged(after.text())
        } else {
            Landed::AsWritten
        };
        let is_new = attempt.creating && file.vacancy.is_none();
        let is_change = before.text() != after.text() || !exists;
        let is_synced = matches!(attempt.base, Base::Synced);
        let is_seen =
            landing.draft.is_none() && !is_synced && !matches!(attempt.base, Base::Restored);
        let author = if is_synced {
            ANOTHER_CHECKOUT
        } else {
            &who.session
        };
        let entry = if is_change {
            let keep = Keep {
                path: &file.path,
                session: author,
                fate: attempt.fate,
                before: (!is_new).then_some(before.text()),
                after: exists.then_some(after.text()),
                remark: Remark {
                    merged: !is_seen,
                    ..Remark::by(&who, describe(&who, &landing.changes))
                },
            };
            let entry = self.keep_then(keep, || write(landed))?;
            self.advance(file, Arc::clone(after), entry, Some(author), is_seen);
            entry
        } else {
            write(landed)?;
            file.current.numbers.start
        };
        let is_replacement = who.checks_out()
            || file
                .vacancy
                .as_ref()
                .is_some_and(|vacancy| !vacancy.is_backup);
        if let Some(vacancy) = file.vacancy.take() {
            report(
                "dropping the entry of a replaced file",
                self.history.remove(vacancy.entry),
            );
            attempt.taken.extend(vacancy.taken);
        }
        match &landing.draft {
            Some(draft) => {
                draft.shed_tree();
                file.own_drafts
                    .insert(who.session.to_string(), (Arc::clone(draft), Instant::now()));
            }
            None if !is_seen => {}
            None => {
                file.own_drafts.remove(&*who.session);
                self.reads.opened(&who, &file.path);
            }
        }
        let kept = landing
            .kept
            .iter()
            .map(|kept| kept.address.to_string())
            .collect();
        let saved = Saved {
            who,
            path: file.path.as_path().into(),
            changes: landing.changes.clone(),
            kept,
            entry: crate::ids::EntryId(entry),
        };
        if is_synced {
            self.fleet
                .defer(move |step| crate::leases::log_sync(step, &saved));
        } else if is_change || !saved.kept.is_empty() {
            let used: HashSet<&str> = landing.changes.iter().map(|change| &*change.id.0).collect();
            attempt.taken.retain(|id| !used.contains(&*id.0));
            let replaced = is_replacement.then(|| saved.clone());
            self.record(file, saved, is_new);
            if let Some(saved) = replaced {
                self.warn_of_replacement(file, &before, &saved);
            }
        }
        Ok(())
    }

    /// The entry comes first, so that no crash can lose the text that is replaced.
    pub(super) fn keep_then(
        &self,
        keep: Keep,
        apply: impl FnOnce() -> io::Result<()>,
    ) -> Result<u64, Stop> {
        let (path, stays) = (keep.path, keep.after.is_some());
        let entry = self.keep(keep)?;
        self.reads.expect(path, stays.then_some(entry));
        if let Err(error) = apply() {
            self.reads.expect(path, None);
            report(
                "dropping the entry of a failed save",
                self.history.remove(entry),
            );
            return Err(error.into());
        }
        Ok(entry)
    }
}

/// A change in a few words, for the list of replaced versions.
pub fn describe(who: &Identity, changes: &[Change]) -> String {
    let names: Vec<&str> = changes
        .iter()
        .map(|change| {
            change
                .address
                .split_once("::")
                .map_or("the file", |(_, name)| name)
        })
        .collect();
    let what = if names.is_empty() {
        "the file".to_owned()
    } else {
        some_of(&names)
    };
    match &who.git {
        Some(git) => format!("git {} changed {what}", git.subcommand),
        None => format!("a save changed {what}"),
    }
}
