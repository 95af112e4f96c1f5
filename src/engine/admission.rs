//! Asks the ledger and the policy, and gets a refusal to the one who was refused.

use std::io;
use std::path::Path;
use std::sync::Arc;

use leasefs_api::Refusal;
use leasefs_api::wording::git::GitReason;
use leasefs_api::wording::hints::Hint;
use leasefs_api::wording::refusals::Reason;
use leasefs_authorship::{FileMode, Text};
use leasefs_host::policy::FILE_NAME;
use leasefs_host::sessions::{Identity, Origin};
use leasefs_host::treatment::is_inside_git;
use leasefs_leases::{self as leases, Stage, Transaction};
use leasefs_store::{EntryState, StoreError};
use leasefs_syntax::verdict::{Conflict, NodeChange};

use crate::attempt::{Attempt, Base};
use crate::changes;
use crate::checkout::Checkout;
use crate::committed::file_at_head;
use crate::error::{Result, SaveError, report};
use crate::history::EntryDetails;
use crate::large_file::is_stand_in;
use crate::lease_sync::SaverView;
use crate::repository::Repository;
use crate::state::fleet::Fleet;
use crate::state::reads::Read;
use crate::world::FileContent;
use crate::{git_state, lease_sync, reconcile};

type Ruling<R> = std::result::Result<R, Box<Refusal>>;

/// Asks the ledger about leases at or beneath `path`. `rule` says whether its grant has to be
/// stored. One that need not be costs no round trip.
pub fn ask<R>(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    rule: impl Fn(&mut Transaction) -> Ruling<(R, bool)>,
) -> Result<R> {
    let ledger = lease_sync::ledger_for(checkout, &who.session, path)?;
    decide(checkout, &ledger, path, rule)
}

/// A refusal that the copy in memory foresees may rest on a lease that a commit or
/// an exit has just ended, so those are looked for first.
fn decide<R>(
    checkout: &mut Checkout,
    fleet: &Fleet,
    path: &Path,
    rule: impl Fn(&mut Transaction) -> Ruling<(R, bool)>,
) -> Result<R> {
    if !fleet.is_remote && fleet.peek(|tx| leases::has_remote_checkouts(tx)) {
        fleet.refresh()?;
    }
    let foreseen = match fleet.peek(&rule) {
        Ok((granted, false)) => return Ok(granted),
        Ok(_) => None,
        Err(refusal) => Some(refusal),
    };
    if foreseen.is_some() {
        reconcile::catch_up(checkout);
    }
    match (fleet.transact(&rule), foreseen) {
        (Ok(ruling), _) => Ok(ruling?.0),
        (Err(_), Some(refusal)) => Err(refusal.into()),
        (Err(error @ StoreError::Unreachable(_)), None) => {
            let reason = Reason::StoreUnavailable(&error.to_string());
            Err(reason.refusal(&path.into(), checkout.now).into())
        }
        (Err(error), None) => Err(error.into()),
    }
}

/// As [`ask`], for a rule whose grant changes nothing that has to be stored.
pub fn check(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    rule: impl Fn(&mut Transaction) -> Ruling<()>,
) -> Result<()> {
    ask(checkout, who, path, |tx| Ok((rule(tx)?, false)))
}

/// As [`check`], for a rule that no save in the backlog could change, such as one about zones.
fn check_as_recorded(
    checkout: &mut Checkout,
    path: &Path,
    rule: impl Fn(&mut Transaction) -> Ruling<()>,
) -> Result<()> {
    let fleet = Arc::clone(&checkout.fleet);
    decide(checkout, &fleet, path, |tx| Ok((rule(tx)?, false)))
}

/// What comes before any change: a commit must be seen before the next change hides what it took in.
pub fn begin(checkout: &mut Checkout, who: &Arc<Identity>, paths: &[&Path]) {
    let is_of_git = paths.iter().copied().any(is_inside_git);
    if checkout.git.is_in_doubt(who.process, is_of_git) && git_state::has_head_moved(checkout) {
        git_state::follow_head(checkout);
    }
    checkout.git.saw(who);
}

/// A hook that has put work aside throws away whatever is in the way when it puts that back.
fn guard_set_aside(checkout: &Checkout, who: &Identity, path: &Path) -> Result<()> {
    match checkout.set_aside_by(who) {
        Some(by) if file_at_head(checkout, path)?.is_some() => {
            let refusal = GitReason::SetAside { by }.refusal(&path.into(), checkout.now);
            Err(refuse_with(checkout, who, &refusal))
        }
        _ => Ok(()),
    }
}

/// Takes the leases that the changes need, all or none.
pub fn admit(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    path: &Path,
    changes: &[NodeChange],
) -> Result<()> {
    guard_set_aside(checkout, &attempt.who, path)?;
    let (who, stage) = (&attempt.who, stage(checkout, &attempt.base));
    let taken = ask(checkout, who, path, |tx| {
        let needs_leases = leases::needs_leases(tx, who, changes);
        Ok((leases::admit(tx, who, path, changes, stage)?, needs_leases))
    })?;
    attempt.taken.extend(taken);
    match stage {
        Stage::Ordinary => changes::admit_save(checkout, &attempt.who, path, changes),
        Stage::Merging | Stage::Diverging => Ok(()),
    }
}

pub fn stage(checkout: &Checkout, base: &Base) -> Stage {
    let is_merging = || {
        checkout.fleet.peek(|tx| leases::has_other_checkouts(tx))
            && (checkout.world.repository()).is_some_and(Repository::is_merging)
    };
    if matches!(base, Base::Synced) || is_merging() {
        Stage::Merging
    } else if matches!(base, Base::Insisted) {
        Stage::Diverging
    } else {
        Stage::Ordinary
    }
}

pub fn admit_path(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<()> {
    check_as_recorded(checkout, path, |tx| leases::admit_path(tx, who, path))
}

pub fn admit_writer(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<()> {
    check_as_recorded(checkout, path, |tx| leases::admit_writer(tx, who, path))
}

/// Refuses to delete, move or replace a file or folder in which a peer is at work.
pub fn admit_removal(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    is_dir: bool,
) -> Result<()> {
    guard_set_aside(checkout, who, path)?;
    crate::losses::guard_symlink(checkout, who, path)?;
    let rule = |tx: &mut Transaction| leases::admit_removal(tx, who, path, is_dir);
    // One held file is reason enough, and recording all of a bulk change holds up every save.
    if let Some(file) = lease_sync::sample_bulk_of_peers(checkout, &who.session, path)?
        && (checkout.fleet).peek(|tx| leases::admit_removal(tx, who, &file, false).is_err())
    {
        check_as_recorded(checkout, path, rule)?;
    }
    let mut writers = checkout.open_files.writers();
    let maker = writers
        .find(|it| it.is_new_file && it.path.starts_with(path) && it.who.session != who.session);
    if let Some(maker) = maker.filter(|_| who.origin != Origin::Person && !who.checks_out()) {
        let reason = Reason::BeingWritten(&maker.who.session);
        return Err(refuse(checkout, who, &maker.path, &reason));
    }
    check(checkout, who, path, rule)
}

/// Only a person changes an existing policy to something that is not committed.
pub fn guard_policy(
    checkout: &Checkout,
    who: &Identity,
    path: &Path,
    current: &[u8],
    could_be: impl Fn(&[u8]) -> bool,
) -> Result<()> {
    let is_free = who.origin == Origin::Person || who.checks_out();
    if path != Path::new(FILE_NAME) || is_free || could_be(current) {
        return Ok(());
    }
    let committed = file_at_head(checkout, path)?;
    if committed.map_or(current.is_empty(), |found| could_be(&found.text)) {
        return Ok(());
    }
    Err(refuse(checkout, who, path, &Reason::PolicyIsForPersons))
}

/// Makes a refusal that the ledger has to know of, even while the store cannot be reached.
fn refusal_by(checkout: &Checkout, make: impl Fn(&mut Transaction) -> Refusal) -> Refusal {
    let fleet = &checkout.fleet;
    fleet.transact(&make).unwrap_or_else(|_| fleet.peek(&make))
}

/// Refuses for a reason that is no collision.
pub fn refuse(checkout: &Checkout, who: &Identity, path: &Path, reason: &Reason) -> SaveError {
    refuse_with(checkout, who, &reason.refusal(&path.into(), checkout.now))
}

pub fn refuse_with(checkout: &Checkout, who: &Identity, refusal: &Refusal) -> SaveError {
    refusal_by(checkout, |tx| {
        leases::refuse_plainly(tx, who, refusal.clone())
    })
    .into()
}

pub fn refuse_stale(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    conflict: &Conflict,
) -> SaveError {
    reconcile::catch_up(checkout);
    let refusal = refusal_by(checkout, |tx| leases::refuse_stale(tx, who, path, conflict));
    let current = checkout.lease_sync.last_parsed(path).map(|it| it.text());
    if current.is_none_or(|text| !text.is_empty()) {
        return refusal.into();
    }
    // A file that is not there cannot be read again, so the refusal stands for that.
    let (version, at) = (checkout.reads.latest(path), checkout.now);
    checkout
        .reads
        .note(&who.session, path, Read { version, at });
    let Refusal { reason, next, .. } = Reason::FileRemoved.refusal(&path.into(), at);
    Refusal {
        reason,
        next,
        ..refusal
    }
    .into()
}

/// What a refused saver wrote.
pub struct Refused<'a> {
    pub view: Option<&'a SaverView>,
    pub text: &'a Text,
    /// The writer was stopped before the end of the file.
    pub is_partial: bool,
}

/// Keeps the draft of a refused save, and names it in the refusal.
pub fn keep_draft(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    error: SaveError,
    Refused {
        view,
        text,
        is_partial,
    }: Refused,
) -> SaveError {
    let SaveError::Refused(mut refusal) = error else {
        return error;
    };
    if !is_stand_in(text) {
        let details = EntryDetails {
            reason: refusal.reason.clone(),
            seen: view
                .iter()
                .flat_map(|it| &it.reads)
                .map(|it| it.version)
                .collect(),
            refusal: Some(refusal.clone()),
            who: Some(Arc::new(who.clone())),
            ..EntryDetails::default()
        };
        let state = if is_partial {
            EntryState::Partial
        } else {
            EntryState::Refused
        };
        let [base, draft] = [view.map(|view| view.base().text()), Some(text)]
            .map(|text| text.map(|text| FileContent::new(text.clone(), FileMode::Regular)));
        let kept = checkout.keep(
            path,
            &who.session,
            state,
            [base.as_ref(), draft.as_ref()],
            details,
        );
        refusal.draft = report("keeping a refused draft", kept).map(|kept| kept.entry.id.0);
    }
    SaveError::Refused(refusal)
}

/// Any refusal over a node has told its saver that a peer was there.
pub fn note_refused_node(checkout: &mut Checkout, who: &Identity, refusal: &Refusal) {
    if let Some(id) = &refusal.node_id {
        checkout.note_shown(&who.session, &refusal.path, &id.as_str().into());
    }
}

/// Whether the caller is a command such as `sed`, and some of its edits have landed.
fn has_changed_other_files(checkout: &Checkout, who: &Identity, refused: &Path) -> bool {
    let latest = leasefs_store::Filter {
        states: &[EntryState::Saved],
        session: Some(&who.session),
        limit: 8,
        ..Default::default()
    };
    let is_its_edit = |it: crate::history::Landed| {
        let is_edit = it.entry.before.is_some() && it.entry.after.is_some();
        is_edit
            && *it.entry.path != *refused
            && it.details.who.is_some_and(|by| by.process == who.process)
    };
    let is_shell = ["bash", "dash", "sh", "zsh"].contains(&&*who.program);
    let is_command = who.is_shell_command || who.origin == Origin::Named;
    is_command
        && !is_shell
        && who.git.is_none()
        && (checkout.history.journal().find(&latest))
            .is_ok_and(|all| all.into_iter().map(Into::into).any(is_its_edit))
}

/// The error number for a system call, explained on the caller's standard error.
pub fn explain(checkout: &mut Checkout, who: &Arc<Identity>, error: &SaveError) -> i32 {
    tracing::debug!(%error, "refused");
    let errno = match error {
        SaveError::Refused(refusal) => {
            checkout.refusals.remember(who, refusal);
            note_refused_node(checkout, who, refusal);
            checkout.tell(who, refusal);
            if has_changed_other_files(checkout, who, &refusal.path) {
                checkout.tell(who, leasefs_api::wording::work::HALF_LANDED);
            }
            return libc::EACCES;
        }
        SaveError::Io(error) if error.kind() == io::ErrorKind::NotFound => return libc::ENOENT,
        SaveError::Io(error) => error.raw_os_error().unwrap_or(libc::EIO),
        SaveError::Store(StoreError::Full) => libc::ENOSPC,
        SaveError::Store(_) => libc::EIO,
    };
    checkout.tell(who, Hint::NothingChanged(&error.to_string()));
    errno
}
