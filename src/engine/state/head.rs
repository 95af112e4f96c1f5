//! Where HEAD was last seen, and which git commands may have moved it or written files since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use crate::ids::{CommitId, SessionId, TextId};
use crate::sessions::{Identity, Process};

const MOVES_HEAD: [&str; 12] = [
    "am",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "pull",
    "rebase",
    "reset",
    "revert",
    "stash",
    "switch",
    "update-ref",
];

#[derive(Default)]
pub struct Position {
    /// `None` before the first commit, and outside a repository.
    pub commit: Option<CommitId>,
    pub branch: Option<String>,
    /// The newest few.
    pub stashes: Vec<CommitId>,
}

/// Git wrote a file in moving between versions.
#[derive(Clone)]
pub struct Written {
    pub who: Arc<Identity>,
    pub before: Option<TextId>,
}

/// A git command that has written files, which are compared with HEAD when it is done.
pub struct GitRun {
    pub who: Arc<Identity>,
    pub last_write: Timestamp,
    pub files: BTreeMap<PathBuf, Written>,
}

#[derive(Default)]
pub struct HeadWatch {
    /// The repository's stamp when `position` was read.
    pub stamp: Option<u64>,
    pub position: Arc<Position>,
    /// The process of the last change, unless git has been at work since.
    pub last_changer: Option<Process>,
    /// The ledger has yet to be told of the branch, and of who moved HEAD.
    pub unannounced: Option<Option<SessionId>>,
    /// Git commands that may move HEAD, oldest first.
    pub movers: Vec<Arc<Identity>>,
    /// Who has written HEAD since it was read, where the mount sees that.
    pub writer: Option<SessionId>,
    /// Sessions whose commit the pre-commit hook has passed.
    pub checked: Vec<SessionId>,
    /// Where `leasefs pull` is moving HEAD. Work that this brings is nobody's taking.
    pub pulled: Option<CommitId>,
    /// The last `git pull` that was told of `leasefs pull`.
    pub advised: Option<Process>,
    pub runs: Vec<GitRun>,
    /// Files whose leases are due to be compared with HEAD.
    pub due: BTreeSet<PathBuf>,
}

impl HeadWatch {
    pub fn is_new_mover(&self, who: &Identity) -> bool {
        let may_move = (who.git.iter()).any(|git| MOVES_HEAD.contains(&git.subcommand.as_str()));
        may_move && !self.movers.iter().any(|it| it.process == who.process)
    }

    pub fn saw(&mut self, who: &Arc<Identity>) {
        if self.is_new_mover(who) {
            self.movers.push(Arc::clone(who));
        }
    }

    /// Whether HEAD may have moved since the last change. It has not within one process's run of
    /// changes to the tree, which spares a bulk change a dozen system calls for each file.
    pub fn is_in_doubt(&mut self, changer: Process, is_of_git: bool) -> bool {
        let last = std::mem::replace(&mut self.last_changer, (!is_of_git).then_some(changer));
        is_of_git || last != Some(changer) || self.movers.iter().any(|it| it.process != changer)
    }

    pub fn git_wrote(&mut self, path: &Path, written: Written, now: Timestamp) {
        let is_its = |run: &GitRun| run.who.process == written.who.process;
        let place = self.runs.iter().position(is_its).unwrap_or_else(|| {
            self.runs.push(GitRun {
                who: Arc::clone(&written.who),
                last_write: now,
                files: BTreeMap::new(),
            });
            self.runs.len() - 1
        });
        let run = &mut self.runs[place];
        run.last_write = now;
        run.files.entry(path.to_owned()).or_insert(written);
    }

    /// Git may be half-way through this file.
    pub fn is_being_written(&self, path: &Path) -> bool {
        self.runs.iter().any(|run| run.files.contains_key(path))
    }
}
