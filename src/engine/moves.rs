//! Changes of names: unlinks, renames, symlinks, and opens of files that are written in place.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::wording::history::EntryReason;
use leasefs_authorship::{FileMode, Text};
use leasefs_host::policy::FILE_NAME;
use leasefs_host::sessions::Identity;
use leasefs_host::treatment::{Backup, backup, is_inside_git};
use leasefs_leases as leases;
use leasefs_mount::Treatment;
use leasefs_mount::protocol::{Landing, Outcome, RawPath};
use leasefs_store::EntryState;
use leasefs_syntax::verdict;

use crate::attempt::{Attempt, Base, how};
use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::drafts::grant;
use crate::error::Result;
use crate::habits::{Habit, has_habit};
use crate::history::{EntryDetails, PendingDeleteKind};
use crate::state::grants::Step;
use crate::world::{FileContent, Kind, source_text};
use crate::{admission, apply, bypass, lease_sync, save};

/// Runs `plan`, which adds steps. If it fails, those that it had added are cancelled.
pub fn planning(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    plan: impl FnOnce(&mut Checkout, &mut Vec<Step>) -> Result<()>,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    match plan(checkout, &mut steps) {
        Ok(()) => Ok(steps),
        Err(error) => {
            apply::cancel(checkout, who, steps);
            Err(error)
        }
    }
}

fn details(who: &Arc<Identity>, entry_reason: EntryReason) -> EntryDetails {
    EntryDetails {
        reason: entry_reason.to_string(),
        by_checkout: who.checks_out(),
        who: Some(Arc::clone(who)),
        how: how(who),
        ..EntryDetails::default()
    }
}

fn step(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    sides: [Option<&FileContent>; 2],
    details: EntryDetails,
) -> Result<Step> {
    let landed = Some(checkout.keep(path, &who.session, EntryState::Saved, sides, details)?);
    Ok(Step {
        landed,
        ..Step::at(path)
    })
}

pub fn remove(checkout: &mut Checkout, who: &Arc<Identity>, path: &Path) -> Result<Outcome> {
    let is_placeholder = checkout.open_files.remove_placeholder(path)
        && (checkout.world.read(path)?).is_some_and(|it| it.text.is_empty());
    if is_placeholder || !checkout.is_governed(path) {
        return Ok(Outcome::Proceed);
    }
    let is_replacing = has_habit(who, Habit::UnlinksBeforeWriting)
        && !checkout.open_files.is_moving_out(who.process);
    let pending_delete = match is_replacing && checkout.is_leased(path) {
        true if must_stay(checkout, who, path)? => PendingDeleteKind::HeldByPeer,
        true => PendingDeleteKind::Aside,
        false => PendingDeleteKind::Unlink,
    };
    let step = plan_removal(checkout, who, path, Some(pending_delete))?;
    Ok(grant(checkout, who, vec![step]))
}

/// Whether removing the file would be refused.
fn must_stay(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<bool> {
    let ledger = lease_sync::ledger_for(checkout, &who.session, path)?;
    Ok(path == Path::new(FILE_NAME)
        || ledger.peek(|tx| leases::admit_removal(tx, who, path, false).is_err()))
}

/// Without a `pending_delete`, the removal is known to be meant.
pub fn plan_removal(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    pending_delete: Option<PendingDeleteKind>,
) -> Result<Step> {
    let found = bypass::read(checkout, path)?;
    let mut attempt = Attempt::new(who, Base::Exact);
    if !checkout.is_leased(path) {
        admission::admit_writer(checkout, who, path)?;
    } else if pending_delete == Some(PendingDeleteKind::HeldByPeer) {
        admission::admit_path(checkout, who, path)?;
    } else {
        admission::admit_removal(checkout, who, path, false)?;
        admission::guard_policy(checkout, who, path, &source_text(found.as_ref()), |_| false)?;
    }
    if checkout.file_states.is_temporary_of(path, &who.session) {
        return Ok(Step {
            was_temporary: true,
            ..Step::at(path)
        });
    }
    // An empty file in place of a deleted one is a save that never came.
    if found.is_none() || checkout.file_states.deleted(path).is_some() {
        return Ok(Step::default());
    }
    let is_meant =
        matches!(pending_delete, None | Some(PendingDeleteKind::Unlink)) && !who.checks_out();
    if is_meant
        && checkout.is_leased(path)
        && checkout.fleet.peek(|tx| leases::has_other_checkouts(tx))
        && save::needs_verdict(checkout, &attempt, path)?
    {
        let view = save::view(checkout, &attempt, path)?;
        let gone = view.current.next(Text::default(), &mut view.allocator());
        admission::admit(
            checkout,
            &mut attempt,
            path,
            &verdict::changes(&view.current, &gone),
        )?;
    }
    let git = who.git.as_ref().map(|git| git.subcommand.as_str());
    let details = EntryDetails {
        pending_delete,
        ..details(who, EntryReason::Deleted { git })
    };
    match step(checkout, who, path, [found.as_ref(), None], details) {
        Ok(step) => Ok(Step {
            taken: attempt.taken,
            ..step
        }),
        Err(error) => {
            apply::give_back(checkout, &who.session, attempt.taken);
            Err(error)
        }
    }
}

pub fn rename(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    from: &Path,
    to: &Path,
) -> Result<Outcome> {
    if is_inside_git(from) && is_inside_git(to) {
        return Ok(Outcome::Proceed);
    }
    let kind =
        (checkout.world.kind(from)).ok_or_else(|| io::Error::from(io::ErrorKind::NotFound))?;
    if kind == Kind::File && checkout.is_leased(from) && backup(from, to) != Backup::No {
        return move_aside(checkout, who, from, to);
    }
    let steps = planning(checkout, who, |checkout, steps| match kind {
        Kind::Folder => move_folder(checkout, who, [from, to], steps),
        _ => move_file(checkout, who, [from, to], steps),
    })?;
    Ok(grant(checkout, who, steps))
}

fn move_file(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    [from, to]: [&Path; 2],
    steps: &mut Vec<Step>,
) -> Result<()> {
    let is_from_governed = checkout.is_governed(from);
    if !checkout.is_governed(to) {
        let removal = is_from_governed
            .then(|| plan_removal(checkout, who, from, Some(PendingDeleteKind::Unlink)));
        steps.extend(removal.transpose()?);
        return Ok(());
    }
    let source = match is_from_governed {
        true => bypass::read(checkout, from)?,
        false => checkout.world.read(from)?,
    };
    let is_free_name =
        checkout.world.kind(to).is_none() && checkout.file_states.deleted(to).is_none();
    let is_temporary = checkout.file_states.is_temporary_of(from, &who.session);
    if let Some(file) = source
        .as_ref()
        .filter(|_| is_from_governed && is_free_name && !is_temporary)
    {
        if checkout.is_leased(from) {
            admission::admit_removal(checkout, who, from, false)?;
            admission::guard_policy(checkout, who, from, &file.text, |_| false)?;
        }
        admission::admit_path(checkout, who, to)?;
        admission::guard_policy(checkout, who, to, &[], |_| false)?;
        return plan_move(checkout, who, [from, to], file, steps);
    }
    if is_from_governed {
        steps.push(plan_removal(checkout, who, from, None)?);
    }
    steps.push(plan_arrival(checkout, who, to, source)?);
    Ok(())
}

/// A rename over a governed file is a save of the source's content.
pub fn plan_arrival(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    to: &Path,
    source: Option<FileContent>,
) -> Result<Step> {
    let is_text = source.as_ref().is_some_and(|it| !it.is_symlink());
    if !is_text && checkout.is_leased(to) {
        admission::admit_removal(checkout, who, to, false)?;
    }
    let mut attempt = Attempt::new(who, if is_text { Base::Read } else { Base::Exact });
    save::plan(checkout, &mut attempt, to, source)
}

/// A file goes to a free name, and its ids, leases and owners go with it.
pub fn plan_move(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    [from, to]: [&Path; 2],
    file: &FileContent,
    steps: &mut Vec<Step>,
) -> Result<()> {
    settle_work(checkout, from, false)?;
    bypass::read(checkout, to)?;
    let leaving = EntryDetails {
        moves_away: true,
        ..details(who, EntryReason::MovedTo(&to.into()))
    };
    let left = step(checkout, who, from, [Some(file), None], leaving)?;
    let arriving = EntryDetails {
        moved_from: left.landed.as_ref().map(|it| it.entry.id),
        ..details(who, EntryReason::MovedFrom(&from.into()))
    };
    steps.push(left);
    steps.push(step(checkout, who, to, [None, Some(file)], arriving)?);
    Ok(())
}

/// A program makes a backup of a file by renaming it, and is about to write the new one.
fn move_aside(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    from: &Path,
    to: &Path,
) -> Result<Outcome> {
    let will_write =
        backup(from, to) == Backup::Yes || has_habit(who, Habit::RenamesOriginalToBackup);
    // The program then writes over the original, and that save is judged like any other.
    let is_copied = will_write && must_stay(checkout, who, from)?;
    let steps = planning(checkout, who, |checkout, steps| {
        let original = checkout.world.read(from)?;
        if !is_copied {
            steps.push(plan_removal(
                checkout,
                who,
                from,
                Some(PendingDeleteKind::Aside),
            )?);
        }
        if checkout.is_governed(to) {
            admission::admit_removal(checkout, who, to, false)?;
            let before = bypass::read(checkout, to)?;
            let details = EntryDetails {
                is_quiet: true,
                ..details(who, EntryReason::ReplacedByBackup)
            };
            steps.push(step(
                checkout,
                who,
                to,
                [before.as_ref(), original.as_ref()],
                details,
            )?);
        }
        Ok(())
    })?;
    let landing = if is_copied {
        Landing::Copied
    } else {
        Landing::AsAsked
    };
    Ok(Outcome::Land(checkout.grants.issue(who, steps), landing))
}

fn move_folder(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    [from, to]: [&Path; 2],
    steps: &mut Vec<Step>,
) -> Result<()> {
    admission::admit_removal(checkout, who, from, true)?;
    let has_zones = checkout
        .fleet
        .peek(|tx| tx.ledger.zones.iter().next().is_some());
    for rest in files_within(checkout, [from, to])? {
        let (old, new) = (&from.join(&rest), &to.join(&rest));
        let governed = [old, new].map(|path| checkout.is_governed(path));
        for (path, _) in [old, new]
            .into_iter()
            .zip(governed)
            .filter(|it| has_zones && it.1)
        {
            admission::admit_path(checkout, who, path)?;
        }
        let found = match governed[0] {
            true => bypass::read(checkout, old)?,
            false => checkout.world.read(old)?,
        };
        let Some(file) = &found else { continue };
        // What the folder's own rules ignore here, they will ignore there.
        let is_ignored_inside = checkout.treatment(from, true) != Treatment::Free;
        match governed {
            [true, true] => plan_move(checkout, who, [old, new], file, steps)?,
            [true, false] => steps.push(plan_removal(checkout, who, old, None)?),
            [false, true] if !is_ignored_inside => {
                let details = details(who, EntryReason::MovedFrom(&old.as_path().into()));
                steps.push(step(checkout, who, new, [None, Some(file)], details)?);
            }
            [false, _] => {}
        }
    }
    Ok(())
}

/// The files and symlinks beneath `from`, in folders that are governed there or will be beneath `to`.
fn files_within(checkout: &Checkout, [from, to]: [&Path; 2]) -> Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for (name, kind) in checkout.world.list(&from.join(&folder))? {
            let (rest, is_dir) = (folder.join(name), kind == Kind::Folder);
            let is_governed =
                |root: &Path| checkout.treatment(&root.join(&rest), is_dir) != Treatment::Free;
            if !is_inside_git(&rest) && (is_governed(from) || is_governed(to)) {
                if is_dir { &mut folders } else { &mut found }.push(rest);
            }
        }
    }
    Ok(found)
}

/// A symlink, or without a target a special file.
pub fn make(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    target: Option<RawPath>,
) -> Result<Outcome> {
    if !checkout.is_governed(path) {
        return Ok(Outcome::Proceed);
    }
    admission::guard_policy(checkout, who, path, &[], |_| false)?;
    admission::admit_path(checkout, who, path)?;
    let Some(target) = target else {
        return Ok(Outcome::Proceed);
    };
    let link = FileContent::new(target.as_bytes().into(), FileMode::Symlink);
    let step = save::plan(
        checkout,
        &mut Attempt::new(who, Base::Exact),
        path,
        Some(link),
    )?;
    Ok(grant(checkout, who, vec![step]))
}

/// A database is leased whole when it is opened for writing, and its text before that is kept.
pub fn open_in_place(checkout: &mut Checkout, who: &Arc<Identity>, path: &Path) -> Result<Outcome> {
    if !checkout.is_governed(path) {
        return Ok(Outcome::Proceed);
    }
    let is_same_writer = |it: &Arc<Identity>| it.process == who.process;
    if checkout
        .open_files
        .in_place_writer(path)
        .is_some_and(is_same_writer)
    {
        return Ok(Outcome::Proceed);
    }
    let mut attempt = Attempt::new(who, Base::Exact);
    let before = save::current(checkout, &attempt, path)?;
    if checkout.is_leased(path) {
        let view = save::view(checkout, &attempt, path)?;
        // Any binary text stands for the change to come.
        let changed = view
            .current
            .next(Text::from(&b"\0"[..]), &mut view.allocator());
        admission::admit(
            checkout,
            &mut attempt,
            path,
            &verdict::changes(&view.current, &changed),
        )?;
        let (who, taken) = (Arc::clone(who), attempt.taken);
        checkout
            .fleet
            .defer(move |tx| leases::end_with_process(tx, &who, &taken));
    } else {
        admission::admit_writer(checkout, who, path)?;
    }
    if checkout.history.last_write(path)?.is_none() {
        let after = before
            .clone()
            .unwrap_or(FileContent::new(Text::default(), FileMode::Regular));
        bypass::record_quietly(
            checkout,
            who,
            path,
            [before.as_ref(), Some(&after)],
            EntryReason::OpenedInPlace,
        )?;
    }
    checkout.open_files.open_in_place(path, who);
    Ok(Outcome::Proceed)
}
