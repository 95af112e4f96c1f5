//! The process behind a mount: it answers the filesystem's questions and the control channel.
//!
//! Locks are taken in this order: a file's turn (in the mount), the file, the store, the ledger.
//! Nobody waits for the keeper thread while holding a file or anything after it.

mod bypass;
mod calls;
mod chores;
mod comparison;
mod control;
mod file;
mod files;
mod fleet;
mod gate;
mod head;
mod keeper;
mod land;
mod moves;
mod reads;
mod record;
mod refuse;
mod save;
mod start;
mod text;
mod timeline;
mod treatment;
mod unjudged;
mod unsettled;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use leasefs_mount::{Caller, Disk, Editor};
use parking_lot::Mutex;

pub use start::{StartError, serve};

use crate::git::{Ignores, Repo};
use crate::policy::Policy;
use crate::sessions::{Identity, Sessions};
use crate::store::{History, LogReader};

struct Daemon {
    mount_point: PathBuf,
    /// Only to be shown: mounted in place, this path leads back into the mount.
    source: PathBuf,
    disk: Disk,
    editor: OnceLock<Editor>,
    repo: Option<Repo>,
    ignores: Ignores,
    sessions: Sessions,
    fleet: fleet::Fleet,
    log: Mutex<Box<dyn LogReader>>,
    history: History,
    files: files::Files,
    reads: reads::Reads,
    refusals: refuse::Refusals,
    head: head::HeadWatch,
    keeper: keeper::Keeper,
    calls: calls::Unindexed,
    /// What `status` warns of, by subject.
    warnings: Mutex<BTreeMap<&'static str, String>>,
}

impl Daemon {
    fn policy(&self) -> Arc<Policy> {
        self.fleet.policy()
    }

    fn writer(&self, caller: Caller, path: &Path) -> Arc<Identity> {
        self.sessions
            .for_path(self.sessions.identify(caller.thread, &self.policy()), path)
    }
}

/// Background work has no caller to tell, so its failures go to the daemon's log file.
fn report<T>(doing: &str, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
    use std::io::Write;
    // Unlike `eprintln!`, this survives a full disk.
    outcome
        .map_err(|error| {
            writeln!(
                std::io::stderr(),
                "{:.0}: {doing}: {error}",
                jiff::Timestamp::now()
            )
        })
        .ok()
}
