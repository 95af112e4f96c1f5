//! Staying awake for what is about to come. Waking a sleeping core costs more than most requests do.

use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A spin that takes this long has lost its core to other work.
pub(crate) const STALL: Duration = Duration::from_millis(1);
/// Spinning only pays on a core that nothing else wants. After a stall there is none for this long.
const REST: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Spinner {
    stalled_at: Mutex<Option<Instant>>,
}

impl Spinner {
    /// Whether `source` became readable within `limit`, with the core to spare.
    pub fn until_readable(&self, source: impl AsFd, limit: Duration) -> bool {
        let start = Instant::now();
        while !self.is_resting() && start.elapsed() < limit {
            // Whoever is to write may have been woken on this very core.
            thread::yield_now();
            if start.elapsed() > STALL {
                self.rest();
            } else if is_readable(&source) {
                return true;
            }
        }
        false
    }

    pub(crate) fn rest(&self) {
        *self.stalled_at.lock() = Some(Instant::now());
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.stalled_at.lock().is_some_and(|at| at.elapsed() < REST)
    }
}

/// An error counts, so that the read reports it.
pub(crate) fn is_readable(source: impl AsFd) -> bool {
    let mut source = [PollFd::new(&source, PollFlags::IN)];
    poll(&mut source, Some(&Timespec::default())) != Ok(0)
}
