//! Keeps one FUSE thread awake through a run of requests.
//!
//! A program such as `tar` sends its next request as soon as it has the last answer, and waking a
//! thread for it costs more than answering. So the thread that answered watches for the next one a
//! little longer. The others stand aside meanwhile, or the kernel would wake them all the same.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const WATCH: Duration = Duration::from_micros(100);
/// The others come back when the watcher has answered nothing for this long.
const STALL: Duration = Duration::from_millis(1);
/// They also come back when so many requests in a row were already waiting.
const BACKLOG: u32 = 8;
/// Watching only pays on a core that nothing else wants. After a stall there is none for this long.
const REST: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct BusyPoll {
    device: OnceLock<OwnedFd>,
    state: Mutex<State>,
    stood_down: Condvar,
}

#[derive(Default)]
struct State {
    watcher: Option<ThreadId>,
    answered: u64,
    backlog: u32,
    stalled_at: Option<Instant>,
}

impl BusyPoll {
    /// `device` is the mount's `/dev/fuse`.
    pub fn watch(&self, device: OwnedFd) {
        self.device.get_or_init(|| device);
    }

    /// Called after each answer. Returns when the thread should read the next request.
    pub fn await_request(&self) {
        let me = thread::current().id();
        let mut state = self.state.lock();
        if state.stalled_at.is_some_and(|at| at.elapsed() < REST) {
            return;
        }
        if *state.watcher.get_or_insert(me) != me {
            return self.stand_aside(&mut state);
        }
        state.answered += 1;
        state.backlog = if self.has_request() {
            state.backlog + 1
        } else {
            0
        };
        let start = Instant::now();
        let goes_on = match state.backlog {
            0 => MutexGuard::unlocked(&mut state, || self.request_comes(start)),
            backlog => backlog < BACKLOG,
        };
        if start.elapsed() > STALL {
            state.stalled_at = Some(Instant::now());
            self.stand_down(&mut state);
        } else if !goes_on {
            self.stand_down(&mut state);
        }
    }

    fn stand_aside(&self, state: &mut MutexGuard<State>) {
        loop {
            let answered = state.answered;
            if !self.stood_down.wait_for(state, STALL).timed_out() || state.watcher.is_none() {
                return;
            }
            if state.answered == answered {
                state.stalled_at = Some(Instant::now());
                return self.stand_down(state);
            }
        }
    }

    fn stand_down(&self, state: &mut State) {
        (state.watcher, state.backlog) = (None, 0);
        self.stood_down.notify_all();
    }

    fn request_comes(&self, start: Instant) -> bool {
        while start.elapsed() < WATCH {
            // The caller may have been woken on this very core.
            thread::yield_now();
            if self.has_request() {
                return true;
            }
        }
        false
    }

    /// An error counts as a request, so that the read reports it.
    fn has_request(&self) -> bool {
        self.device.get().is_none_or(|device| {
            let mut device = [PollFd::new(device, PollFlags::IN)];
            poll(&mut device, Some(&Timespec::default())) != Ok(0)
        })
    }
}
