//! The git processes that are changing this checkout, and what the guard has made of each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, EntryId, SessionId};
use leasefs_authorship::State;
use leasefs_host::sessions::{Identity, Process};

#[derive(Default)]
pub struct GitRuns {
    pub(super) by_process: HashMap<Process, GitRun>,
    /// A commit's hook that has taken work out of the tree, to put it back when it is done.
    pub(super) set_aside: Option<(Process, SessionId)>,
    /// Commits of peers that a session has been stopped from undoing once.
    pub(super) warned: HashSet<(SessionId, CommitId)>,
    /// Who last staged each file or folder by name.
    pub(super) stagers: BTreeMap<PathBuf, SessionId>,
}

impl GitRuns {
    pub fn set_aside(&self) -> Option<&(Process, SessionId)> {
        self.set_aside.as_ref()
    }
}

/// What the guard has made of a command's plan.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ruling {
    #[default]
    Unjudged,
    Admitted,
    /// It was stopped before it began.
    Refused,
}

#[derive(Default)]
pub struct GitRun {
    pub ruling: Ruling,
    pub has_index_lock: bool,
    /// Files with peers' work that it is expected to replace, and has not yet.
    pub expected: HashSet<PathBuf>,
    /// Files in which it leaves peers' work alone, for as long as they are in this state.
    pub spared: HashMap<PathBuf, State>,
    pub loss: Option<Loss>,
    pub kept: Vec<Kept>,
}

/// A held file that `git apply` was not allowed to unlink, and has not patched since.
#[derive(Clone)]
pub struct Kept {
    pub who: Arc<Identity>,
    pub path: RepoPath,
    pub holder: SessionId,
}

/// Peers' work that a command has been allowed to discard, and has not been told of.
pub struct Loss {
    pub who: Arc<Identity>,
    /// The last entry from before it.
    pub since: EntryId,
    pub owners: BTreeSet<SessionId>,
    pub paths: BTreeSet<PathBuf>,
}
