//! What the engine does when time passes. None of it decides an outcome: a change or a request
//! first does whatever of this it depends on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_host::sessions::Identity;
use leasefs_leases as leases;
use leasefs_leases::timers::{Timer, later};
use leasefs_mount::protocol::Outcome;

use crate::changes;
use crate::checkout::Checkout;
use crate::error::{Result, report};
use crate::reconcile::{self, Asker};
use crate::requests::effect;
use crate::state::grants::Step;
use crate::world::FileContent;
use crate::{apply, checkpoint, git_guard, git_state, large_file, lease_sync, upgrade};

/// The backlog waits for a pause this long, so that a run of saves is not slowed down.
const PAUSE: Duration = Duration::from_millis(80);
const UNUSED_AFTER: Duration = Duration::from_secs(3);
const RECORDED_AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Idle,
    FollowHead,
    Checkpoint,
    Share,
    Sweep,
    Tidy,
    Prune,
}

impl Task {
    fn period(self) -> Duration {
        Duration::from_millis(match self {
            Self::Idle => 500,
            Self::FollowHead => 100,
            Self::Checkpoint => 250,
            Self::Share => 300,
            Self::Sweep => 500,
            Self::Tidy => 1_000,
            Self::Prune => 60_000,
        })
    }
}

#[derive(Default)]
pub struct PeriodicTasks {
    last_done: HashMap<Task, Timestamp>,
    pub last_change: Timestamp,
    pub last_input: Timestamp,
}

#[derive(Default)]
pub struct Report {
    /// There is more to do, and no reason to wait.
    pub is_busy: bool,
    pub has_stored_reads: bool,
    /// There are files to put back.
    pub has_edits: bool,
}

impl PeriodicTasks {
    fn is_due(&mut self, chore: Task, now: Timestamp) -> bool {
        let last = self.last_done.entry(chore).or_insert(now);
        // The clock may have been set back.
        let is_due = now < *last || later(*last, chore.period()) <= now;
        if is_due {
            *last = now;
        }
        is_due
    }

    pub fn run(&mut self, checkout: &mut Checkout) -> Report {
        let (now, mut done) = (checkout.now, Report::default());
        // A mount may have dozens of workspaces in which nothing is going on.
        let is_unused =
            later(self.last_input, UNUSED_AFTER) <= now && checkout.siblings.has_several();
        done.is_busy = changes::compare_when_due(checkout);
        if is_unused && !self.is_due(Task::Idle, now) {
            return done;
        }
        // A store that is down makes each try wait, so the thread that talks to it finds out when it is back.
        let has_store = checkout.fleet.trouble().is_none();
        if self.is_due(Task::FollowHead, now) {
            reconcile::settle_files(checkout, Asker::Clock);
            git_state::follow_ignore_rules(checkout);
            git_state::follow_head(checkout);
            git_guard::sweep(checkout);
            changes::describe(checkout);
        }
        done.has_edits = reconcile::has_files_to_put_back(checkout);
        let is_idle = later(self.last_change, PAUSE) <= now;
        if has_store && lease_sync::is_worth_catching_up(checkout, is_idle) {
            done.is_busy |= lease_sync::catch_up_on(checkout, RECORDED_AT_ONCE);
        }
        if has_store && self.is_due(Task::Sweep, now) {
            reconcile::sweep(checkout);
        }
        if has_store && self.is_due(Task::Share, now) {
            lease_sync::index_calls(checkout);
            lease_sync::share_sources(checkout);
        }
        if self.is_due(Task::Tidy, now) {
            checkout.reads.trim();
            checkout.lease_sync.trim(now);
            if has_store {
                let _ = checkout.fleet.transact_if_changing(leases::tidy);
                report("taking over from format 1", upgrade::upgrade(checkout));
            }
        }
        if self.is_due(Task::Checkpoint, now) {
            done.has_stored_reads = checkpoint::store(checkout).is_ok();
        }
        if self.is_due(Task::Prune, now)
            && report("pruning the journal", prune(checkout)) == Some(false)
        {
            self.last_done.insert(Task::Prune, Timestamp::MIN);
        }
        done
    }
}

/// Tells whether the journal and the log are within their bounds.
fn prune(checkout: &mut Checkout) -> Result<bool> {
    let is_log_pruned = checkout.fleet.prune_log()?;
    let Checkout {
        authorship,
        syntax_error_owners,
        lease_sync,
        history,
        now,
        ..
    } = checkout;
    authorship.forget_shelves(Timer::ShelvedWork.cutoff(*now));
    syntax_error_owners.retain(|path| authorship.get(path).is_some());
    let waiting = lease_sync.waiting_texts();
    let needed = authorship.all().flat_map(|(_, work)| work.texts());
    Ok(history.prune(*now, needed.chain(waiting))? && is_log_pruned)
}

/// Puts back the files that were removed for a save which will not come.
pub fn put_back(checkout: &mut Checkout, turns: &[PathBuf]) -> Result<Outcome> {
    let paths = reconcile::abandoned(checkout);
    if paths.is_empty() && !checkout.interrupted.runs().is_empty() {
        return crate::interrupted::take_back(checkout, turns);
    }
    if paths.iter().any(|path| !turns.contains(path)) {
        let turns = paths.into_iter().map(Into::into).collect();
        return Ok(Outcome::Again {
            after: Duration::ZERO,
            turns,
        });
    }
    let (mut steps, mut effects) = (Vec::new(), Vec::new());
    for path in paths {
        let Some(removal) = checkout
            .file_states
            .deleted(&path)
            .map(|it| it.removal.clone())
        else {
            continue;
        };
        let is_refilled = checkout
            .world
            .read(&path)?
            .is_some_and(|it| !it.text.is_empty());
        let old = checkout.history.content(removal.states()[0]).ok().flatten();
        match old.filter(|it| !is_refilled && !large_file::is_stand_in(&it.text)) {
            Some(old) => {
                let old = FileContent {
                    permissions: removal.details.permissions,
                    ..old
                };
                effects.push(effect(&path, None, Some(&old)));
                steps.push(Step {
                    is_put_back: true,
                    ..Step::at(&path)
                });
            }
            None => apply::settle(checkout, &path),
        }
    }
    let receipt = checkout.grants.issue(&Identity::unknown(), steps);
    Ok(Outcome::Edit {
        receipt,
        effects,
        reply: Vec::new(),
    })
}
