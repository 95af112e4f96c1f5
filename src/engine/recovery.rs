//! Takes up where the last engine of this checkout left off, whether it stopped or was killed.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, TextId};
use leasefs_api::wording::hints::Warning;
use leasefs_authorship::Authorship;
use leasefs_leases as leases;
use leasefs_leases::timers::Timer;
use leasefs_store::{Entry, EntryState, Filter, Journal, StoreError};

use crate::checkout::{Checkout, Mount};
use crate::checkpoint::{Checkpoints, Progress};
use crate::error::{Result, report};
use crate::git_state::GitState;
use crate::history::History;
use crate::history::Landed;
use crate::lease_sync::{self, Judging, LeaseSync};
use crate::state::file_states::FileState;
use crate::state::fleet::Fleet;
use crate::state::grants::Step;
use crate::state::reads::Reads;
use crate::world::World;
use crate::{apply, bypass, git_state, upgrade};

/// A read is repeated within moments, so its file has had fewer saves since.
const MOST_SINCE_A_READ: u32 = 256;

/// What an engine is made of.
pub struct Parts {
    pub mount: Mount,
    pub world: Box<dyn World>,
    pub fleet: Arc<Fleet>,
    pub journal: Journal,
    pub siblings: std::rc::Rc<crate::Siblings>,
    pub judging: Judging,
}

/// Every change that was granted has by now reached the disk or never will.
pub fn open(mut parts: Parts, now: Timestamp) -> Result<Checkout> {
    let _ = parts.journal.forget_reads(Timer::StoredRead.cutoff(now));
    let (stored, newest) = (parts.journal.stored()?, parts.journal.newest()?);
    let progress = stored
        .progress
        .as_deref()
        .and_then(|it| serde_json::from_str(it).ok());
    let progress = progress.unwrap_or(Progress {
        through: newest,
        ..Progress::default()
    });
    let records = leasefs_authorship::read_records(stored.work).into_iter();
    let records = records.filter_map(|(path, it)| Some((path, report("reading work", it)?)));
    let mut checkout = Checkout {
        mount: parts.mount,
        now,
        world: parts.world,
        fleet: parts.fleet,
        siblings: parts.siblings,
        change: Default::default(),
        history: History::new(parts.journal)?,
        checkpoints: Checkpoints::new(stored.progress.unwrap_or_default(), &progress),
        authorship: Authorship::new(records),
        syntax_error_owners: Default::default(),
        lease_sync: LeaseSync::new(parts.judging),
        git: GitState::at(progress.head.clone()),
        git_runs: Default::default(),
        open_files: Default::default(),
        grants: Default::default(),
        interrupted: Default::default(),
        file_states: Default::default(),
        reads: Reads::new(progress.through, &stored.reads),
        shown: Default::default(),
        refusals: Default::default(),
        outbox: Default::default(),
    };
    rejoin(&mut checkout)?;
    replay(&mut checkout, &progress)?;
    recall_refusals(&mut checkout)?;
    // Files may have changed while nothing was mounted.
    for path in checkout.authorship.paths_of(|_| true) {
        report(
            "looking at a file with work in it",
            bypass::read(&mut checkout, &path),
        );
        checkout.lease_sync.reindex_calls(&path);
    }
    git_state::follow_head(&mut checkout);
    report("taking over from format 1", upgrade::upgrade(&mut checkout));
    Ok(checkout)
}

/// The versions that an open of `path` may have got, at a time before this engine started.
pub fn versions_at(checkout: &Checkout, path: &Path, at: Timestamp) -> Result<Vec<EntryId>> {
    let newest_first = checkout.history.journal().find(&Filter {
        states: EntryState::LANDINGS,
        path: Some(path),
        limit: MOST_SINCE_A_READ,
        ..Filter::default()
    })?;
    let replaced_by = |entry: &Entry| EntryId(entry.id.0.saturating_sub(1));
    Ok(match newest_first.iter().find(|entry| entry.at < at) {
        // It was written before it landed, so the open may have got the one before.
        Some(last) if last.id > checkout.reads.before_restart() => vec![last.id, replaced_by(last)],
        Some(last) => vec![last.id],
        None => vec![(newest_first.last()).map_or(checkout.reads.latest(path), replaced_by)],
    })
}

/// A remote store may be down for now.
fn rejoin(checkout: &mut Checkout) -> Result<()> {
    let repository = checkout.world.repository();
    if repository.is_none() {
        checkout
            .outbox
            .warn("git", Warning::NoRepository.to_string());
    }
    let branch = repository.and_then(|it| it.head().branch);
    checkout
        .fleet
        .defer(move |tx| leases::set_checkout(tx, branch.clone(), true));
    match checkout.fleet.refresh() {
        Ok(()) | Err(StoreError::Unreachable(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A program that was refused a moment ago may go on as if it had not been.
fn recall_refusals(checkout: &mut Checkout) -> Result<()> {
    let recent = checkout.history.journal().find(&Filter {
        states: &[EntryState::Refused, EntryState::Partial],
        since: Some(Timer::UnheardRefusal.cutoff(checkout.now)),
        ..Filter::default()
    })?;
    for Landed { entry, details } in recent.into_iter().rev().map(Landed::from) {
        let saved_since = checkout.history.journal().find(&Filter {
            states: EntryState::LANDINGS,
            path: Some(&entry.path),
            session: Some(&entry.session),
            after: Some(entry.id),
            limit: 1,
            ..Filter::default()
        })?;
        let refusals = &mut checkout.refusals;
        if !details.merged && saved_since.is_empty() {
            refusals.note_unheard(&entry.session, &entry.path, entry.at);
        }
        if let Some(who) = details.who {
            refusals.note_stopped(who.process);
        }
    }
    Ok(())
}

/// Oldest first.
fn landings(checkout: &Checkout, runs: &[RangeInclusive<u64>]) -> Result<Vec<Landed>> {
    let mut landings = Vec::new();
    for run in runs {
        let entries = checkout.history.journal().find(&Filter {
            states: EntryState::LANDINGS,
            after: Some(EntryId(run.start().saturating_sub(1))),
            before: Some(EntryId(run.end().saturating_add(1))),
            ..Filter::default()
        })?;
        landings.extend(entries.into_iter().rev().map(Landed::from));
    }
    Ok(landings)
}

fn replay(checkout: &mut Checkout, progress: &Progress) -> Result<()> {
    let since = [
        progress.open.clone(),
        vec![progress.through.0 + 1..=u64::MAX],
    ]
    .concat();
    let mut new = landings(checkout, &since)?;
    // An entry is written before its change lands, so each file's last may be of one that never did.
    let mut last: HashMap<&Path, (&Landed, bool)> = HashMap::new();
    for landed in &new {
        let was_deleted =
            (last.get(&*landed.entry.path)).is_some_and(|it| it.0.details.pending_delete.is_some());
        last.insert(&landed.entry.path, (landed, was_deleted));
    }
    let mut unapplied = Vec::new();
    for (path, (landed, was_deleted)) in last {
        let Landed { entry, details } = landed;
        let on_disk = checkout
            .world
            .read(path)
            .ok()
            .flatten()
            .map(|it| TextId::of(&it.text));
        let is_missing = on_disk.is_none_or(|it| it == TextId::of(b""));
        let is_as_before =
            on_disk == entry.before || (is_missing && (was_deleted || entry.before.is_none()));
        // An empty file in place of a deleted one is a save that has yet to come.
        let is_applied = on_disk == entry.after
            || (is_missing && details.pending_delete.is_some())
            || (on_disk.is_none() && landed.may_be_temporary());
        unapplied.extend((!is_applied && is_as_before).then_some(entry.id));
    }
    let is_cut_off = |run: &&RangeInclusive<u64>| unapplied.iter().any(|it| run.contains(&it.0));
    for run in progress
        .interrupted
        .iter()
        .chain(progress.requests.iter().filter(is_cut_off))
    {
        checkout.interrupted.add(run.clone());
    }
    checkout.history.remove([], &unapplied)?;
    new.retain(|landed| !unapplied.contains(&landed.entry.id));
    let unrecorded = landings(checkout, &progress.unrecorded)?;
    let recorded = (checkout.fleet).peek(|tx| tx.ledger.checkouts.recorded(tx.here).to_vec());
    for Landed { entry, .. } in unrecorded.iter().chain(&new) {
        if recorded.iter().any(|run| run.contains(&entry.id.0)) {
            checkout.lease_sync.note_already_recorded(entry);
        }
    }
    for landed in unrecorded {
        lease_sync::queue(checkout, &landed, None);
    }
    let mut new = new.into_iter().peekable();
    while let Some(landed) = new.next() {
        let other_end = new.next_if(|next| next.details.moved_from == Some(landed.entry.id));
        let who = landed.details.who.clone();
        let step = |landed: Landed| {
            let step = Step::at(&landed.entry.path);
            Step {
                landed: Some(landed),
                ..step
            }
        };
        let steps = [landed].into_iter().chain(other_end).map(step).collect();
        apply::take_in_all(checkout, who.as_ref(), steps);
    }
    // A temporary file's end has no entry.
    let is_over = |(path, file_state): &(&Path, &FileState)| {
        matches!(file_state, FileState::Provisional(_)) && checkout.world.kind(path).is_none()
    };
    let end = |(path, _)| Step {
        was_temporary: true,
        ..Step::at(path)
    };
    let ends = checkout
        .file_states
        .iter()
        .filter(is_over)
        .map(end)
        .collect();
    apply::take_in_all(checkout, None, ends);
    Ok(())
}
