//! Keeps one FUSE thread awake through a run of requests.
//!
//! A program such as `tar` sends its next request as soon as it has the last answer, and waking a
//! thread for it costs more than answering. So the thread that answered watches for the next one a
//! little longer. The others stand aside meanwhile, or the kernel would wake them all the same.
//!
//! For the same reason, one thread at a time may be lent to a request that can wait.

use std::mem;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::spin::{STALL, Spinner, is_readable};

const WATCH: Duration = Duration::from_micros(100);
/// The others come back when the watcher stalls, or when so many requests in a row were waiting.
const BACKLOG: u32 = 8;

#[derive(Default)]
pub struct BusyPoll {
    device: OnceLock<OwnedFd>,
    state: Mutex<State>,
    stood_down: Condvar,
    spinner: Spinner,
}

#[derive(Default)]
struct State {
    watcher: Option<ThreadId>,
    answered: u64,
    backlog: u32,
    last_caller: u32,
    lent: Option<ThreadId>,
}

impl BusyPoll {
    /// `device` is the mount's `/dev/fuse`.
    pub fn watch(&self, device: OwnedFd) {
        self.device.get_or_init(|| device);
    }

    /// Whether this thread may wait until its next `await_request`. It may not while another does,
    /// or if a request would be left with nobody to read it.
    pub fn lend(&self) -> bool {
        let me = Some(thread::current().id());
        let mut state = self.state.lock();
        let is_free = state.lent.is_none() && !(state.watcher == me && state.backlog > 2);
        if is_free {
            state.lent = me;
        }
        is_free
    }

    /// Called after each answer, with the thread that asked, or 0 for the kernel itself. Returns
    /// when this thread should read the next request.
    pub fn await_request(&self, caller: u32) {
        let me = thread::current().id();
        let mut state = self.state.lock();
        state.lent.take_if(|lent| *lent == me);
        if self.spinner.is_resting() {
            return;
        }
        if *state.watcher.get_or_insert(me) != me {
            return self.stand_aside(&mut state);
        }
        state.answered += 1;
        // One caller that was woken on this very core is back at once too, and needs no second thread.
        let is_another = caller != 0 && mem::replace(&mut state.last_caller, caller) != caller;
        let goes_on = if self.has_request() {
            state.backlog += u32::from(is_another);
            state.backlog < BACKLOG
        } else {
            state.backlog = 0;
            MutexGuard::unlocked(&mut state, || self.request_comes())
        };
        if !goes_on {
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
                if state.lent != state.watcher {
                    self.spinner.rest();
                }
                return self.stand_down(state);
            }
        }
    }

    fn stand_down(&self, state: &mut State) {
        (state.watcher, state.backlog) = (None, 0);
        self.stood_down.notify_all();
    }

    fn request_comes(&self) -> bool {
        (self.device.get()).is_none_or(|device| self.spinner.until_readable(device, WATCH))
    }

    fn has_request(&self) -> bool {
        self.device.get().is_none_or(is_readable)
    }
}
