//! What git, exits and time have changed, with no change of a file to say so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_host::sessions::{Identity, Process};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases};
use leasefs_syntax::nodes::has_grammar;

use crate::checkout::Checkout;
use crate::history::PendingDeleteKind;
use crate::state::file_states::{FileState, PendingDelete};
use crate::{apply, git_state};

/// Brings the ledger up to date with commits and exits, before anyone is refused or answered.
pub fn catch_up(checkout: &mut Checkout) {
    git_state::follow_head(checkout);
    sweep(checkout);
    catch_up_others(checkout);
}

/// As [`catch_up`], for the other checkouts of this mount in which a session is at work.
pub fn catch_up_others(checkout: &Checkout) {
    let in_use: HashSet<_> = checkout.fleet.peek(|tx| {
        tx.ledger
            .presence
            .iter()
            .map(|it| it.checkout.clone())
            .collect()
    });
    crate::siblings::each_other(checkout, |other| {
        if in_use.contains(&other.fleet.here) {
            git_state::follow_head(other);
            sweep(other);
        }
    });
}

/// Ends what an exit or time has ended. A store that fails here is tried again, and `status` warns of it.
pub fn sweep(checkout: &mut Checkout) {
    if checkout.fleet.refresh().is_err() {
        return;
    }
    let watched_processes = checkout
        .fleet
        .peek(|tx| leases::watched_processes(tx))
        .into_iter();
    let exited: HashSet<_> = watched_processes
        .filter(|it| !checkout.world.is_alive(*it))
        .collect();
    let _ = checkout.fleet.transact_if_changing(|tx| {
        if !exited.is_empty() {
            leases::end_exited_sessions(tx, &exited);
        }
        leases::expire(tx);
        leases::beat(tx, checkout.git.position().branch.clone());
    });
}

/// Who wants new and removed files settled.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    Clock,
    /// A session is asking how things stand.
    Session(&'a SessionId),
    /// The engine is stopping. The next one takes over any removal that is still in doubt.
    Stop,
}

/// Confirms the new and removed files whose meaning has become clear.
pub fn settle_files(checkout: &mut Checkout, asker: Asker) {
    let mut living = LivenessCache::default();
    let is_due = |since| !Timer::UnsettledFile.is_running(since, checkout.now);
    let mut is_clear = |path: &Path, file_state: &FileState| match (file_state, asker) {
        (FileState::PendingDelete(deleted), _) if must_return(checkout, deleted) => false,
        (FileState::Settled, _) | (FileState::Provisional(_), Asker::Stop) => true,
        (FileState::Provisional(it), Asker::Session(asker)) if it.maker == *asker => true,
        (FileState::Provisional(_), Asker::Session(_)) if has_grammar(path) => true,
        (FileState::Provisional(it), _) => is_due(it.since),
        (FileState::PendingDelete(deleted), _) => {
            let entry = &deleted.removal.entry;
            let is_being_saved =
                checkout.grants.covers(path) || checkout.open_files.is_being_written(path);
            let remover = deleted.removal.details.who.as_ref();
            let is_over = remover.is_some_and(|who| match asker {
                Asker::Session(asker) if *asker == entry.session => true,
                Asker::Clock if who.git.is_none() => false,
                _ => !living.is_alive(checkout, who.process),
            });
            !is_being_saved && (is_due(entry.at) || is_over)
        }
    };
    let clear = checkout
        .file_states
        .iter()
        .filter(|(path, file_state)| is_clear(path, file_state));
    for path in clear.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        apply::settle(checkout, &path);
    }
}

/// One `rm` may have removed thousands of files, and is asked after only once.
#[derive(Default)]
struct LivenessCache(Option<(Process, bool)>);

impl LivenessCache {
    fn is_alive(&mut self, checkout: &Checkout, process: Process) -> bool {
        self.0.take_if(|(known, _)| *known != process);
        (self
            .0
            .get_or_insert_with(|| (process, checkout.world.is_alive(process))))
        .1
    }
}

/// `git apply` unlinks all of its files before it writes any, and gives up at a refusal. So does
/// `mv` with its one file.
fn must_return(checkout: &Checkout, deleted: &PendingDelete) -> bool {
    let details = &deleted.removal.details;
    let was_stopped = |who: &Arc<Identity>| {
        let meant_to_write =
            who.git.is_some() || details.pending_delete == Some(PendingDeleteKind::Aside);
        meant_to_write && checkout.refusals.has_stopped(who.process)
    };
    details.pending_delete == Some(PendingDeleteKind::HeldByPeer)
        || details.who.as_ref().is_some_and(was_stopped)
}

/// Whether the front has to ask for the engine's own changes.
pub fn has_files_to_put_back(checkout: &Checkout) -> bool {
    !checkout.interrupted.runs().is_empty() || !abandoned(checkout).is_empty()
}

/// The files that were removed for a save which will not come, and have to be put back.
pub fn abandoned(checkout: &Checkout) -> Vec<PathBuf> {
    let is_abandoned = |deleted: &PendingDelete| {
        let (at, remover) = (deleted.removal.entry.at, &deleted.removal.details.who);
        let has_left = remover
            .iter()
            .all(|who| !checkout.world.is_alive(who.process));
        has_left || !Timer::LongestGit.is_running(at, checkout.now)
    };
    let due = checkout.file_states.iter().filter(|(path, file_state)| {
        matches!(file_state, FileState::PendingDelete(it) if must_return(checkout, it) && is_abandoned(it))
            && !checkout.open_files.is_being_written(path)
    });
    due.map(|(path, _)| path.to_owned()).collect()
}
