//! Follows HEAD, so that leases end when their nodes are committed or restored.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::text::{self, Text};
use super::{Daemon, report};
use crate::api::RepoPath;
use crate::git::Repo;
use crate::ids::CommitId;
use crate::leases::{Committers, Progress, Saved};
use crate::sessions::{Identity, Origin, Process};

/// What git wrote is compared with HEAD when git exits, or after this long.
const LONGEST_GIT: Duration = Duration::from_secs(10);
const MOST_STASHES: usize = 8;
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
struct Known {
    refs: Option<u64>,
    commit: Option<CommitId>,
    stashes: Vec<CommitId>,
    branch: Option<String>,
    moved_by: Option<crate::ids::SessionId>,
    /// The ledger has been told of the branch since HEAD last moved.
    is_announced: bool,
}

#[derive(Default)]
struct Due {
    paths: BTreeSet<PathBuf>,
    by_git: Vec<(Arc<Saved>, Instant)>,
    /// Git commands that may move HEAD, oldest first.
    movers: Vec<Arc<Identity>>,
    /// Sessions whose commit the pre-commit hook has passed.
    checked: Vec<String>,
}

#[derive(Default)]
pub struct HeadWatch {
    known: Mutex<Known>,
    due: Mutex<Due>,
}

impl HeadWatch {
    pub fn compare_soon(&self, path: &Path) {
        self.due.lock().paths.insert(path.to_owned());
    }

    pub fn git_wrote(&self, saved: Arc<Saved>) {
        self.due.lock().by_git.push((saved, Instant::now()));
    }

    /// Whether the git command that made this history entry may still be at work.
    pub fn is_being_written(&self, entry: u64) -> bool {
        self.due
            .lock()
            .by_git
            .iter()
            .rev()
            .any(|(saved, _)| saved.entry == crate::ids::EntryId(entry))
    }

    pub fn saw(&self, who: &Arc<Identity>) {
        if who
            .git
            .as_ref()
            .is_some_and(|git| MOVES_HEAD.contains(&git.subcommand.as_str()))
        {
            let movers = &mut self.due.lock().movers;
            if !movers.iter().any(|mover| mover.process == who.process) {
                movers.push(Arc::clone(who));
            }
        }
    }

    pub fn hook_passed(&self, session: &str) {
        self.due.lock().checked.push(session.to_owned());
    }

    /// The commit is empty before the first one.
    pub fn commit_and_stashes(&self) -> (String, Vec<CommitId>) {
        let known = self.known.lock();
        (
            known.commit.as_deref().unwrap_or_default().to_owned(),
            known.stashes.clone(),
        )
    }

    pub fn branch(&self) -> Option<String> {
        self.known.lock().branch.clone()
    }

    pub fn has_moved(&self, repo: &Repo) -> bool {
        let refs = repo.stamp().refs;
        self.known.lock().refs != Some(refs)
    }
}

impl Daemon {
    /// `None` outside a git repository too.
    pub(super) fn text_at_head(&self, path: &Path) -> io::Result<Option<Text>> {
        self.repo.as_ref().map_or(Ok(None), |repo| {
            let commit = if self.head.has_moved(repo) {
                repo.head().commit
            } else {
                self.head.known.lock().commit.clone()
            };
            text_at(repo, commit.as_deref(), path)
        })
    }

    /// For the keeper thread alone.
    pub(super) fn follow_head(&self) {
        let Some(repo) = &self.repo else {
            *self.head.due.lock() = Due::default();
            return;
        };
        // Exits are looked at before HEAD is, so that whatever an exited git did is seen below.
        let (movers, exited, written) = self.take_finished_git();
        let mut paths = std::mem::take(&mut self.head.due.lock().paths);
        let mut by = Committers::default();
        if self.head.has_moved(repo) {
            by = self.committers(&movers);
            paths.extend(self.read_head(repo, &movers));
        }
        {
            let due = &mut *self.head.due.lock();
            due.movers.retain(|mover| !exited.contains(&mover.process));
            due.checked
                .retain(|session| due.movers.iter().any(|mover| *mover.session == **session));
            for (unfinished, _) in &due.by_git {
                // Git is half-way through this file; it comes up again when git is done.
                paths.remove(&*unfinished.path);
            }
        }
        self.announce_branch(repo);
        let mut by_path: HashMap<PathBuf, Vec<Arc<Saved>>> =
            paths.into_iter().map(|path| (path, Vec::new())).collect();
        for saved in written {
            by_path.entry(saved.path.0.clone()).or_default().push(saved);
        }
        if !by_path.is_empty() {
            let _ = self.fleet.refresh();
        }
        for (path, written) in by_path {
            report(
                "comparing a file with HEAD",
                self.compare(repo, &path, &written, &by),
            );
        }
    }

    fn take_finished_git(&self) -> (Vec<Arc<Identity>>, Vec<Process>, Vec<Arc<Saved>>) {
        let (movers, mut processes) = {
            let due = self.head.due.lock();
            let writers = due.by_git.iter().map(|(saved, _)| saved.who.process);
            (
                due.movers.clone(),
                writers
                    .chain(due.movers.iter().map(|mover| mover.process))
                    .collect::<Vec<_>>(),
            )
        };
        processes.dedup();
        processes.retain(|process| !process.is_alive());
        let is_done = |(saved, at): &mut (Arc<Saved>, Instant)| {
            processes.contains(&saved.who.process) || at.elapsed() > LONGEST_GIT
        };
        let written = self
            .head
            .due
            .lock()
            .by_git
            .extract_if(.., is_done)
            .map(|(saved, _)| saved)
            .collect();
        (movers, processes, written)
    }

    fn committers(&self, movers: &[Arc<Identity>]) -> Committers {
        let is_person = |mover: &&Arc<Identity>| mover.origin == Origin::Person;
        Committers {
            agents: movers
                .iter()
                .filter(|mover| !is_person(mover))
                .map(|mover| mover.session.clone())
                .collect(),
            person: movers
                .iter()
                .find(is_person)
                .map(|mover| mover.session.clone()),
            last_save: crate::ids::EntryId(self.reads.newest()),
            checked: !std::mem::take(&mut self.head.due.lock().checked).is_empty(),
        }
    }

    /// Reads the new HEAD, and gives the files with a stake in them that it may affect.
    fn read_head(&self, repo: &Repo, movers: &[Arc<Identity>]) -> Vec<PathBuf> {
        let refs = repo.stamp().refs;
        let head = repo.head();
        let mut stashes = report("listing stashes", repo.stashes()).unwrap_or_default();
        stashes.truncate(MOST_STASHES);
        let moved_by = movers.last().map(|mover| mover.session.clone());
        let old = std::mem::replace(
            &mut *self.head.known.lock(),
            Known {
                refs: Some(refs),
                commit: head.commit.clone(),
                stashes,
                branch: head.branch,
                moved_by,
                is_announced: false,
            },
        );
        let changed: Option<BTreeSet<PathBuf>> = old
            .commit
            .as_ref()
            .zip(head.commit.as_ref())
            .and_then(|(old, new)| Some(repo.changed_paths(old, new).ok()?.into_iter().collect()));
        let committers: Vec<_> = movers
            .iter()
            .filter(|mover| {
                mover
                    .git
                    .as_ref()
                    .is_some_and(|git| git.subcommand == "commit")
            })
            .map(|mover| mover.session.clone())
            .collect();
        if old.commit != head.commit {
            self.fleet.defer(move |step| {
                committers
                    .iter()
                    .for_each(|session| crate::leases::end_interest(step, session))
            });
        }
        let _ = self.fleet.refresh();
        self.fleet.peek(|step| {
            let is_affected = |path: &RepoPath| {
                changed
                    .as_ref()
                    .is_none_or(|changed| changed.contains(&**path))
            };
            let leases = step.ledger.holds.iter().filter(|lease| {
                lease.checkout == *step.here
                    && (lease.progress != Progress::Uncommitted || is_affected(&lease.node.path))
            });
            let edits = step.ledger.edits.iter().filter(|edit| {
                edit.checkout == *step.here && edit.uncommitted && is_affected(&edit.node.path)
            });
            let touches = step
                .ledger
                .touches
                .iter()
                .filter(|touch| touch.checkout == *step.here && is_affected(&touch.path));
            let paths = leases
                .map(|lease| &lease.node.path)
                .chain(edits.map(|edit| &edit.node.path))
                .chain(touches.map(|touch| &touch.path));
            paths.map(|path| path.0.clone()).collect()
        })
    }

    /// A rebase detaches HEAD as it works, which is no change of branch.
    fn announce_branch(&self, repo: &Repo) {
        let mut known = self.head.known.lock();
        if !known.is_announced && (known.branch.is_some() || !repo.is_merging()) {
            known.is_announced = true;
            let (branch, by) = (known.branch.clone(), known.moved_by.clone());
            self.fleet
                .defer(move |step| crate::leases::switch_branch(step, branch.clone(), by.as_ref()));
        }
    }
}

pub fn text_at(repo: &Repo, commit: Option<&str>, path: &Path) -> io::Result<Option<Text>> {
    commit.map_or(Ok(None), |commit| {
        Ok(repo.blob(commit, path)?.map(text::of_bytes))
    })
}
