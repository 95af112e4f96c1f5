//! What the engine does when time passes. None of it decides an outcome: a change or a request
//! first does whatever of this it depends on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_mount::protocol::Outcome;

use super::checkout::Checkout;
use super::error::{Result, report};
use super::requests::effect;
use super::state::backlog::SMALL_BACKLOG;
use super::state::grants::Step;
use super::upkeep::{self, Asker};
use super::world::Found;
use super::{booking, calls, checkpoint, git_guard, landing, text, upgrade};
use crate::leases;
use crate::sessions::Identity;
use crate::timers::{Timer, later};

/// The backlog waits for a pause this long, so that a run of saves is not slowed down.
const PAUSE: Duration = Duration::from_millis(80);
const BOOKED_AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Chore {
    FollowHead,
    Checkpoint,
    Share,
    Sweep,
    Tidy,
    Prune,
}

impl Chore {
    fn period(self) -> Duration {
        Duration::from_millis(match self {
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
pub struct Chores {
    last_done: HashMap<Chore, Timestamp>,
    pub last_change: Timestamp,
}

#[derive(Default)]
pub struct Report {
    /// There is more to do, and no reason to wait.
    pub is_busy: bool,
    pub has_stored_reads: bool,
    /// There are files to put back.
    pub has_edits: bool,
}

impl Chores {
    fn is_due(&mut self, chore: Chore, now: Timestamp) -> bool {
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
        // A store that is down makes each try wait, so the thread that talks to it finds out when it is back.
        let has_store = checkout.fleet.trouble().is_none();
        if self.is_due(Chore::FollowHead, now) {
            upkeep::settle_lives(checkout, Asker::Clock);
            upkeep::follow_rules(checkout);
            upkeep::follow_head(checkout);
            git_guard::sweep(checkout);
        }
        done.has_edits = !upkeep::abandoned(checkout).is_empty();
        if has_store && self.has_time_for_backlog(checkout) {
            done.is_busy = booking::catch_up_on(checkout, BOOKED_AT_ONCE);
        }
        if has_store && self.is_due(Chore::Sweep, now) {
            upkeep::sweep(checkout);
        }
        if has_store && self.is_due(Chore::Share, now) {
            calls::index(checkout);
            calls::share_sources(checkout);
        }
        if self.is_due(Chore::Tidy, now) {
            checkout.reads.trim();
            checkout.files.trim();
            (checkout.greeted).retain(|_, at| Timer::ReaderPresence.is_running(*at, now));
            if has_store {
                let _ = checkout.fleet.transact_if_changing(leases::tidy);
                report("taking over from format 1", upgrade::upgrade(checkout));
            }
        }
        if self.is_due(Chore::Checkpoint, now) {
            done.has_stored_reads = checkpoint::store(checkout).is_ok();
        }
        if self.is_due(Chore::Prune, now)
            && report("pruning the journal", prune(checkout)) == Some(false)
        {
            self.last_done.insert(Chore::Prune, Timestamp::MIN);
        }
        done
    }

    /// A bulk change is left until someone asks, or its leases have run out anyway.
    fn has_time_for_backlog(&self, checkout: &mut Checkout) -> bool {
        let Some((_, since)) = checkout.backlog.oldest() else {
            return false;
        };
        let is_worth_it = checkout.backlog.files() <= SMALL_BACKLOG
            || checkout.backlog.is_wanted
            || later(since, checkout.policy().window) <= checkout.now;
        (is_worth_it && later(self.last_change, PAUSE) <= checkout.now)
            || checkout.fleet.peek(|tx| leases::has_other_checkouts(tx))
    }
}

/// Tells whether the journal and the log are within their bounds.
fn prune(checkout: &mut Checkout) -> Result<bool> {
    let is_log_pruned = checkout.fleet.prune_log()?;
    let Checkout {
        authorship,
        breakers,
        backlog,
        journal,
        now,
        ..
    } = checkout;
    authorship.forget_shelves(Timer::ShelvedWork.cutoff(*now));
    breakers.retain(|path, _| authorship.get(path).is_some());
    let waiting = backlog
        .landings()
        .flat_map(|it| [it.entry.before, it.entry.after])
        .flatten();
    let needed = authorship.all().flat_map(|(_, work)| work.texts());
    Ok(journal.prune(*now, needed.chain(waiting))? && is_log_pruned)
}

/// Puts back the files that were removed for a save which will not come.
pub fn put_back(checkout: &mut Checkout, turns: &[PathBuf]) -> Result<Outcome> {
    let paths = upkeep::abandoned(checkout);
    if paths.iter().any(|path| !turns.contains(path)) {
        let turns = paths.into_iter().map(Into::into).collect();
        return Ok(Outcome::Again {
            after: Duration::ZERO,
            turns,
        });
    }
    let (mut steps, mut effects) = (Vec::new(), Vec::new());
    for path in paths {
        let Some(removal) = checkout.lives.vacated(&path).map(|it| it.removal.clone()) else {
            continue;
        };
        let is_refilled = checkout
            .world
            .read(&path)?
            .is_some_and(|it| !it.text.is_empty());
        let old = checkout.found(removal.states()[0]).ok().flatten();
        match old.filter(|it| !is_refilled && !text::is_stand_in(&it.text)) {
            Some(old) => {
                let old = Found {
                    permissions: removal.details.permissions,
                    ..old
                };
                effects.push(effect(&path, None, Some(&old)));
                steps.push(Step {
                    is_put_back: true,
                    ..Step::at(&path)
                });
            }
            None => landing::settle(checkout, &path),
        }
    }
    let receipt = checkout.grants.issue(&Identity::unknown(), steps);
    Ok(Outcome::Edit {
        receipt,
        effects,
        reply: Vec::new(),
    })
}
