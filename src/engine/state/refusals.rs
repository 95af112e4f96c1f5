//! Recent refusals, for `why`, for hooks, and for what a refused program does next.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_api::Refusal;
use leasefs_api::ids::SessionId;
use leasefs_host::sessions::{Identity, Process};
use leasefs_leases::timers::Timer;

const MOST_REMEMBERED: usize = 1_024;

struct Last {
    refusal: Refusal,
    is_given_to_a_hook: bool,
}

#[derive(Default)]
pub struct Refusals {
    last: HashMap<SessionId, Last>,
    processes: VecDeque<Process>,
    /// Saves that were refused at their close, which a shell does not notice.
    unheard: HashMap<(SessionId, PathBuf), Timestamp>,
}

impl Refusals {
    pub fn remember(&mut self, who: &Identity, refusal: &Refusal) {
        self.note_stopped(who.process);
        if self.last.len() >= MOST_REMEMBERED {
            let oldest = self.last.iter().min_by_key(|(_, last)| last.refusal.at);
            let oldest = oldest.map(|(session, _)| session.clone());
            self.last.remove(&oldest.unwrap_or_default());
        }
        let last = Last {
            refusal: refusal.clone(),
            is_given_to_a_hook: false,
        };
        self.last.insert(who.session.clone(), last);
    }

    pub fn last(&self, session: &SessionId) -> Option<Refusal> {
        self.last.get(session).map(|last| last.refusal.clone())
    }

    /// The session's last refusal, once.
    pub fn take_for_hook(&mut self, session: &SessionId) -> Option<Refusal> {
        let last = self.last.get_mut(session)?;
        let was_given = std::mem::replace(&mut last.is_given_to_a_hook, true);
        (!was_given).then(|| last.refusal.clone())
    }

    /// A refusal may quote the file.
    pub fn forget_file(&mut self, path: &Path) {
        self.last.retain(|_, last| *last.refusal.path != *path);
    }

    pub fn note_stopped(&mut self, process: Process) {
        self.processes.truncate(MOST_REMEMBERED);
        self.processes.push_front(process);
    }

    pub fn has_stopped(&self, process: Process) -> bool {
        self.processes.contains(&process)
    }

    pub fn note_unheard(&mut self, session: &SessionId, path: &Path, now: Timestamp) {
        (self.unheard).retain(|_, at| Timer::UnheardRefusal.is_running(*at, now));
        self.unheard.insert((session.clone(), path.to_owned()), now);
    }

    pub fn is_unheard(&self, session: &SessionId, path: &Path, now: Timestamp) -> bool {
        let at = self.unheard.get(&(session.clone(), path.to_owned()));
        at.is_some_and(|at| Timer::UnheardRefusal.is_running(*at, now))
    }

    /// The session has seen the file as it really is.
    pub fn forget_unheard(&mut self, session: &SessionId, path: &Path) {
        if !self.unheard.is_empty() {
            self.unheard.remove(&(session.clone(), path.to_owned()));
        }
    }
}
