//! Changes to one file take turns, so that a verdict given at `write()` still holds at landing.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use rustix::io::Errno;

/// How often a waiter looks at the holder and at its own signals. Many may wait for one file.
const POLL: Duration = Duration::from_millis(200);
/// A holder that has made no call for this long loses the turn to whoever waits.
const STALL: Duration = Duration::from_secs(2);
/// So does one that has kept it this long, such as a program that logs without pause.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Turns {
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    by_path: FxHashMap<PathBuf, Queue>,
    tickets_issued: u64,
}

#[derive(Default)]
struct Queue {
    holder: Option<Holder>,
    waiting: VecDeque<(u64, Arc<Condvar>)>,
}

struct Holder {
    ticket: u64,
    since: Instant,
    /// `None` during a call, when the turn cannot be taken away.
    resting_since: Option<Instant>,
}

impl Holder {
    fn has_overstayed(&self, now: Instant) -> bool {
        self.resting_since
            .is_some_and(|rest| now - rest >= STALL || now - self.since >= LONGEST_HOLD)
    }
}

impl Queue {
    fn try_take(&mut self, ticket: u64, now: Instant) -> bool {
        let is_next = self.waiting.front().is_some_and(|next| next.0 == ticket);
        let is_free = (self.holder.as_ref()).is_none_or(|holder| holder.has_overstayed(now));
        if is_next && is_free {
            self.waiting.pop_front();
            self.holder = Some(Holder {
                ticket,
                since: now,
                resting_since: None,
            });
        }
        is_next && is_free
    }
}

impl Turns {
    /// Waits for the turn at `path`, first come first served. EINTR once `give_up` says so.
    pub fn take(self: &Arc<Self>, path: &Path, give_up: &dyn Fn() -> bool) -> io::Result<Turn> {
        let wake = Arc::new(Condvar::new());
        let mut queues = self.queues.lock();
        queues.tickets_issued += 1;
        let turn = Turn {
            turns: Arc::clone(self),
            path: path.to_owned(),
            ticket: queues.tickets_issued,
        };
        let queue = queues.by_path.entry(path.to_owned()).or_default();
        queue.waiting.push_back((turn.ticket, Arc::clone(&wake)));
        loop {
            let queue = queues.by_path.get_mut(path);
            if queue.is_some_and(|queue| queue.try_take(turn.ticket, Instant::now())) {
                return Ok(turn);
            }
            let timed_out = wake.wait_for(&mut queues, POLL).timed_out();
            if timed_out && MutexGuard::unlocked(&mut queues, give_up) {
                drop(queues);
                return Err(Errno::INTR.into());
            }
        }
    }
}

/// The right to change one file, until dropped.
pub struct Turn {
    turns: Arc<Turns>,
    path: PathBuf,
    ticket: u64,
}

impl Turn {
    /// Keeps the turn between two calls of a writer, for as long as the writer does not stall.
    pub fn rest(&self) {
        self.set_resting(Some(Instant::now()));
    }

    /// Whether the turn is still held, and is the one for `path`.
    pub fn resume(&self, path: &Path) -> bool {
        self.path == path && self.set_resting(None)
    }

    fn set_resting(&self, since: Option<Instant>) -> bool {
        let mut queues = self.turns.queues.lock();
        let queue = queues.by_path.get_mut(&self.path);
        match queue.and_then(|queue| queue.holder.as_mut()) {
            Some(holder) if holder.ticket == self.ticket => {
                holder.resting_since = since;
                true
            }
            _ => false,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut queues = self.turns.queues.lock();
        let Some(queue) = queues.by_path.get_mut(&self.path) else {
            return;
        };
        queue.holder.take_if(|holder| holder.ticket == self.ticket);
        queue.waiting.retain(|waiter| waiter.0 != self.ticket);
        if let Some((_, wake)) = queue.waiting.front() {
            wake.notify_one();
        } else if queue.holder.is_none() {
            queues.by_path.remove(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_displaced_only_between_calls() {
        let since = Instant::now();
        let holder = |resting_since| Holder {
            ticket: 1,
            since,
            resting_since,
        };
        let late = since + LONGEST_HOLD;
        assert!(!holder(None).has_overstayed(late));
        assert!(!holder(Some(since)).has_overstayed(since + STALL / 2));
        assert!(holder(Some(since)).has_overstayed(since + STALL));
        assert!(holder(Some(late)).has_overstayed(late));
    }

    #[test]
    fn a_waiter_that_gives_up_leaves_the_queue() {
        let turns = Arc::new(Turns::default());
        let held = turns.take(Path::new("a"), &|| false).unwrap();
        assert!(turns.take(Path::new("a"), &|| true).is_err());
        drop(held);
        assert!(turns.queues.lock().by_path.is_empty());
    }
}
