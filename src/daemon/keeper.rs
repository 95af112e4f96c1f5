//! The thread that settles what git, exits and time have changed, so that no caller runs git while
//! the kernel holds a folder locked for it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use parking_lot::Mutex;

use super::unsettled::Asker;
use super::{Daemon, report};

const TICK: Duration = Duration::from_millis(100);
/// Exits and expiry are looked for on every so many ticks, and whenever someone asks.
const TICKS_PER_SWEEP: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_millis(1500);

type Request = (Asker, Sender<()>);

pub struct Keeper {
    requests: (Sender<Request>, Receiver<Request>),
    unsettled: Mutex<BTreeSet<PathBuf>>,
    bypassed: Mutex<BTreeSet<PathBuf>>,
    moving: Mutex<Vec<PathBuf>>,
}

impl Default for Keeper {
    fn default() -> Self {
        Self {
            requests: unbounded(),
            unsettled: Mutex::default(),
            bypassed: Mutex::default(),
            moving: Mutex::default(),
        }
    }
}

/// While this lives, the daemon is itself moving its paths.
pub struct Moving<'a>(&'a Keeper, Vec<PathBuf>);

impl Drop for Moving<'_> {
    fn drop(&mut self) {
        let mut moving = self.0.moving.lock();
        for path in &self.1 {
            if let Some(index) = moving.iter().position(|other| other == path) {
                moving.swap_remove(index);
            }
        }
    }
}

impl Keeper {
    /// Waits, for a bounded time, until the ledger reflects all that has happened so far.
    pub fn settle(&self) {
        self.settle_for(Asker::Clock);
    }

    pub fn settle_for(&self, asker: Asker) {
        let (done, wait) = bounded(1);
        if self.requests.0.send((asker, done)).is_ok() {
            let _ = wait.recv_timeout(LONGEST_WAIT);
        }
    }

    pub fn watch(&self, path: &Path) {
        self.unsettled.lock().insert(path.to_owned());
    }

    pub fn bypassed(&self, path: &Path) {
        self.bypassed.lock().insert(path.to_owned());
    }

    pub fn moving(&self, paths: &[&Path]) -> Moving<'_> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.to_path_buf()).collect();
        self.moving.lock().extend(paths.iter().cloned());
        Moving(self, paths)
    }

    pub fn is_moving(&self, path: &Path) -> bool {
        self.moving
            .lock()
            .iter()
            .any(|moving| path.starts_with(moving))
    }
}

impl Daemon {
    pub(super) fn keep_house(&self, ticks: &mut u32) {
        let requests = &self.keeper.requests.1;
        let asked: Vec<Request> = requests
            .recv_timeout(TICK)
            .into_iter()
            .chain(requests.try_iter())
            .collect();
        let bypassed = std::mem::take(&mut *self.keeper.bypassed.lock());
        for path in bypassed {
            report(
                "looking at a write that went round the mount",
                self.check_bypass(&path),
            );
        }
        let unsettled = std::mem::take(&mut *self.keeper.unsettled.lock());
        for path in unsettled {
            report(
                "putting back what a refused git command removed",
                self.mend_after_git(&path),
            );
            let mut askers = asked.iter().map(|(asker, _)| asker).chain([&Asker::Clock]);
            let settled = self.with_file(&path, |file| {
                Ok(askers.any(|asker| self.settle_file(file, asker)))
            });
            if report("settling a file", settled) == Some(false) {
                self.keeper.watch(&path);
            }
        }
        self.follow_head();
        *ticks = ticks.wrapping_add(1);
        if !asked.is_empty() || ticks.is_multiple_of(TICKS_PER_SWEEP) {
            self.sweep();
        }
        for (_, done) in asked {
            let _ = done.send(());
        }
    }

    /// A store that fails here is tried again, and `status` warns of it.
    fn sweep(&self) {
        for who in self.reads.take_arrivals() {
            self.fleet
                .defer(move |step| crate::leases::greet(step, &who));
        }
        if self.fleet.refresh().is_err() {
            return;
        }
        let branch = self.head.branch();
        let lifelines = self.fleet.peek(|step| crate::leases::lifelines(step));
        let exited: HashSet<_> = lifelines
            .into_iter()
            .filter(|process| !process.is_alive())
            .collect();
        let _ = self.fleet.transact_if_changing(|step| {
            if !exited.is_empty() {
                crate::leases::bury(step, &exited);
            }
            crate::leases::expire(step);
            crate::leases::beat(step, branch.clone());
        });
    }
}
