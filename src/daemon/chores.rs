//! Background work that no caller waits for.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::Receiver;
use jiff::Timestamp;

use super::treatment::holds_rules;
use super::{Daemon, report};
use crate::nodes::MAX_PARSED_BYTES;
use crate::policy::{self, FILE_NAME};
use crate::sessions::{Identity, tell};

const TICK: Duration = Duration::from_millis(100);
/// PostgreSQL announces changes, so asking it is only a safety net.
const REMOTE_POLL: Duration = Duration::from_secs(2);

/// What the chores last saw.
#[derive(Default)]
struct Seen {
    ticks: u64,
    index: Option<u64>,
    policy_files: Vec<Option<(u64, i64, i64)>>,
}

fn forever(name: &str, mut round: impl FnMut() + Send + 'static) -> io::Result<()> {
    let rounds = move || {
        loop {
            // The panic has been logged; one bad round must not end the thread.
            let _ = catch_unwind(AssertUnwindSafe(&mut round));
        }
    };
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(rounds)
        .map(drop)
}

impl Daemon {
    pub(super) fn start_threads(self: &Arc<Self>, store_changed: Receiver<()>) -> io::Result<()> {
        let daemon = Arc::clone(self);
        forever("store", move || {
            let _ = store_changed.recv_timeout(if daemon.fleet.is_remote {
                REMOTE_POLL
            } else {
                TICK
            });
            if daemon.fleet.refresh().is_err() {
                thread::sleep(TICK);
            }
        })?;
        let (daemon, mut ticks) = (Arc::clone(self), 0);
        forever("keeper", move || daemon.keep_house(&mut ticks))?;
        let (daemon, mut seen) = (Arc::clone(self), Seen::default());
        forever("chores", move || {
            daemon.do_chores(&mut seen);
            thread::sleep(TICK);
        })
    }

    fn do_chores(&self, seen: &mut Seen) {
        seen.ticks += 1;
        self.follow_index(&mut seen.index);
        let stamps = self.policy_stamps();
        if std::mem::replace(&mut seen.policy_files, stamps) != seen.policy_files {
            self.reload_policy(None);
        }
        if seen.ticks.is_multiple_of(3) {
            self.index_calls();
            self.share_sources();
        }
        if seen.ticks.is_multiple_of(10) {
            self.ignores.forget_outer_rules_if_changed();
            self.reads.trim();
            self.files.trim();
            let _ = self.fleet.transact_if_changing(crate::leases::tidy);
        }
        if seen.ticks % 600 == 50 {
            report(
                "pruning the history",
                self.history.maintain(Timestamp::now()),
            );
        }
    }

    fn follow_index(&self, known: &mut Option<u64>) {
        let Some(repo) = &self.repo else { return };
        let stamp = Some(repo.stamp().index);
        if std::mem::replace(known, stamp) != stamp
            && let Some(tracked) = report("listing tracked files", repo.tracked())
        {
            self.ignores.set_tracked(tracked);
        }
    }

    fn policy_stamps(&self) -> Vec<Option<(u64, i64, i64)>> {
        let stamp = |path: PathBuf| {
            fs::metadata(path)
                .ok()
                .map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
        };
        let files = [
            Some(self.disk.proc_path().join(FILE_NAME)),
            policy::user_config_path(),
        ];
        files.into_iter().flatten().map(stamp).collect()
    }

    /// A path's content has changed, by whatever route.
    pub(super) fn changed(&self, by: Option<&Identity>, path: &Path) {
        if holds_rules(path) {
            self.ignores.forget_rules();
        }
        // A policy that is being replaced is missing for a moment; the chores see a real removal.
        if path == Path::new(FILE_NAME) && self.disk.metadata(path).is_ok() {
            self.reload_policy(by);
        }
    }

    fn reload_policy(&self, by: Option<&Identity>) {
        let old = self.policy();
        let new = match policy::load(&self.disk.proc_path()) {
            Ok(new) => new,
            Err(error) => {
                let warning = format!("{error}; the last good policy stays in force");
                if let Some(who) = by {
                    tell(who, &format!("leasefs: {warning}\n"));
                }
                self.warnings.lock().insert("policy", warning);
                return;
            }
        };
        let mut warnings = self.warnings.lock();
        warnings.remove("policy");
        if (new.worktrees, &new.fleet_id) != (old.worktrees, &old.fleet_id) {
            warnings.insert(
                "fleet",
                "a change under [fleet] takes effect at the next `leasefs mount`".to_owned(),
            );
        }
        drop(warnings);
        let (is_switched, has_new_window) = (new.enabled != old.enabled, new.window != old.window);
        self.fleet.set_policy(new);
        if has_new_window {
            self.fleet.defer(crate::leases::restamp_leases);
        }
        if is_switched {
            // Files change unwatched while leasefs is off.
            self.files
                .paths()
                .iter()
                .for_each(|path| self.files.forget(path));
        }
    }

    /// Gives other checkouts the texts that `sync` needs.
    pub(super) fn share_sources(&self) {
        for path in self.fleet.peek(|step| crate::leases::unshared_paths(step)) {
            let shared = self.with_file(&path, |file| {
                let text = Arc::clone(file.version().text());
                let text = (text.len() <= MAX_PARSED_BYTES && !super::text::is_stand_in(&text))
                    .then_some(text);
                let path = path.clone();
                self.fleet
                    .defer(move |step| crate::leases::share_source(step, &path, text.as_deref()));
                Ok(())
            });
            report("sharing a changed file", shared);
            if self.fleet.refresh().is_err() {
                return;
            }
        }
    }
}
