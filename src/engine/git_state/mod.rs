//! Where HEAD was last seen, and which git commands may have moved it or written files since.

mod follow;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::ids::{CommitId, SessionId, TextId};
use leasefs_host::git::GitEffect;
use leasefs_host::sessions::{Identity, Process};

pub use follow::{follow_head, follow_ignore_rules, has_head_moved};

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
struct WritingGit {
    who: Arc<Identity>,
    last_write: Timestamp,
    files: BTreeMap<PathBuf, Written>,
}

#[derive(Default)]
pub struct GitState {
    /// The repository's stamp when `position` was read.
    stamp: Option<u64>,
    position: Arc<Position>,
    /// The process of the last change, unless git has been at work since.
    last_changer: Option<Process>,
    /// The branch that the ledger was last told of.
    announced: Option<String>,
    /// A move of HEAD that the ledger has yet to be told of.
    unannounced: Option<Move>,
    /// Git commands that may move HEAD, oldest first.
    movers: Vec<Arc<Identity>>,
    /// Who has written HEAD since it was read, where the mount sees that.
    head_writer: Option<SessionId>,
    /// Sessions whose commit the pre-commit hook has passed.
    checked: Vec<SessionId>,
    /// Where `leasefs pull` is moving HEAD. Nobody here is committing the work that this brings.
    pulled: Option<(CommitId, Process)>,
    /// Who switched the checkout to its branch, if that was seen.
    switcher: Option<SessionId>,
    /// The last `git pull` that was told of `leasefs pull`.
    advised: Option<Process>,
    runs: Vec<WritingGit>,
    /// Folders in which git may have come to ignore files.
    ignore_rules_changed: BTreeSet<PathBuf>,
}

struct Move {
    by: Option<SessionId>,
}

impl GitState {
    /// `commit` is the one that stored authorship is on.
    pub fn at(commit: Option<CommitId>) -> Self {
        let position = Position {
            commit,
            ..Position::default()
        };
        Self {
            position: position.into(),
            ..Self::default()
        }
    }

    /// Where HEAD was last seen.
    pub fn position(&self) -> &Arc<Position> {
        &self.position
    }

    pub fn note_head_written(&mut self, by: &SessionId) {
        self.head_writer = Some(by.clone());
    }

    pub fn note_commit_checked(&mut self, of: &SessionId) {
        self.checked.push(of.clone());
    }

    pub fn switcher(&self) -> Option<&SessionId> {
        self.switcher.as_ref()
    }

    pub fn note_pull(&mut self, to: CommitId, puller: Process) {
        self.pulled = Some((to, puller));
    }

    pub fn is_pulling(&self, to: &CommitId) -> bool {
        self.pulled.iter().any(|(commit, _)| commit == to)
    }

    /// True the first time for each `git pull`.
    pub fn should_advise(&mut self, pull: Process) -> bool {
        self.advised.replace(pull) != Some(pull)
    }

    pub fn note_ignore_rules_changed(&mut self, folder: &Path) {
        self.ignore_rules_changed.insert(folder.to_owned());
    }

    pub fn is_new_mover(&self, who: &Identity) -> bool {
        let may_move = who.git_effect().is_some_and(GitEffect::may_move_head);
        may_move && !self.movers.iter().any(|it| it.process == who.process)
    }

    pub fn saw(&mut self, who: &Arc<Identity>) {
        if self.is_new_mover(who) {
            self.note_mover(who);
        }
    }

    pub fn note_mover(&mut self, who: &Arc<Identity>) {
        self.movers.push(Arc::clone(who));
    }

    /// Whether HEAD may have moved since the last change. It has not within one process's run of
    /// changes to the tree, which spares a bulk change a dozen system calls for each file.
    pub fn is_in_doubt(&mut self, changer: Process, is_of_git: bool) -> bool {
        let last = std::mem::replace(&mut self.last_changer, (!is_of_git).then_some(changer));
        is_of_git || last != Some(changer) || self.movers.iter().any(|it| it.process != changer)
    }

    pub fn git_wrote(&mut self, path: &Path, written: Written, now: Timestamp) {
        let is_its = |run: &WritingGit| run.who.process == written.who.process;
        let place = self.runs.iter().position(is_its).unwrap_or_else(|| {
            self.runs.push(WritingGit {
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
