//! Follows HEAD, so that leases end when their nodes are committed or restored.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::file::File;
use super::refuse::Stop;
use super::text::{self, Text};
use super::{Daemon, report};
use crate::api::RepoPath;
use crate::git::Repo;
use crate::leases::{Committers, NodeRef, NodeState, Saved, Step, Work, short};
use crate::nodes::Version;
use crate::sessions::{Identity, Origin, Process};
use crate::verdict;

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
    commit: Option<String>,
    stashes: Vec<String>,
    branch: Option<String>,
    moved_by: Option<String>,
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
            .any(|(saved, _)| saved.entry == entry)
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
                .retain(|session| due.movers.iter().any(|mover| mover.session == *session));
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
            last_save: self.reads.newest(),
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
        let committers: Vec<String> = movers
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
                    .for_each(|session| step.end_interest(session))
            });
        }
        let _ = self.fleet.refresh();
        self.fleet.peek(|step| {
            let is_affected = |path: &RepoPath| {
                changed
                    .as_ref()
                    .is_none_or(|changed| changed.contains(&**path))
            };
            let leases = step.ledger.leases.iter().filter(|lease| {
                lease.checkout == step.here
                    && (lease.work != Work::Uncommitted || is_affected(&lease.node.path))
            });
            let edits = step.ledger.edits.iter().filter(|edit| {
                edit.checkout == step.here && edit.uncommitted && is_affected(&edit.node.path)
            });
            let touches = step
                .ledger
                .touches
                .iter()
                .filter(|touch| touch.checkout == step.here && is_affected(&touch.path));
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
                .defer(move |step| step.switch_branch(branch.clone(), by.as_deref()));
        }
    }

    /// Settles one file's leases and authors, and leases what git left there that HEAD lacks.
    fn compare(
        &self,
        repo: &Repo,
        path: &Path,
        written: &[Arc<Saved>],
        by: &Committers,
    ) -> Result<(), Stop> {
        let key = RepoPath::from(path);
        let (commit, stashes) = {
            let known = self.head.known.lock();
            (
                known.commit.clone().unwrap_or_default(),
                known.stashes.clone(),
            )
        };
        let has_stake = self.fleet.peek(|step| step.has_stake_in(&key));
        if !has_stake && written.is_empty() {
            return Ok(());
        }
        let committed = || {
            text_at(
                repo,
                Some(&commit)
                    .filter(|commit| !commit.is_empty())
                    .map(String::as_str),
                path,
            )
        };
        if !has_stake || !self.is_leased(path) {
            let is_clean = committed()? == self.text_on_disk(path)?;
            if is_clean && !has_stake {
                return Ok(());
            }
            if !self.is_leased(path) {
                let by = by.clone();
                self.fleet.defer(move |step| {
                    step.clear_touches(&key, |touch| is_clean || by.covers(touch))
                });
                return Ok(());
            }
        }
        let cached = self.with_file(path, |file| {
            Ok(file.at_head.clone().filter(|(at, _)| *at == commit))
        })?;
        let head_text = match &cached {
            Some((_, version)) => version.as_ref().map(|version| Arc::clone(version.text())),
            None => committed()?,
        };
        // Only what git has just written, or a move of HEAD or the stash, can bring a stash into play.
        let may_be_stashed = !written.is_empty()
            || self.fleet.peek(|step| {
                step.leases_in(&key)
                    .any(|lease| lease.work == Work::Stashed)
            });
        let mut stashed = Vec::new();
        for stash in stashes.iter().filter(|_| may_be_stashed) {
            let tracked = text_at(repo, Some(stash), path)?;
            stashed.push(
                tracked
                    .or(text_at(repo, Some(&format!("{stash}^3")), path)?)
                    .unwrap_or_else(text::empty),
            );
        }
        self.with_fresh_file(path, |file| {
            if file.vacancy.is_some() || self.keeper.is_moving(path) {
                // Confirming the removal, or filling the vacancy, brings the file up again.
                return Ok(());
            }
            let at_head = cached.map_or_else(
                || head_text.map(|text| file.read_as(text)),
                |(_, version)| version,
            );
            file.at_head = Some((commit.clone(), at_head.clone()));
            let on_disk = self
                .disk
                .metadata(path)
                .is_ok()
                .then(|| file.version().text());
            let comparison = Comparison {
                path: key,
                is_clean: on_disk == at_head.as_ref().map(|version| version.text()),
                on_disk: Arc::clone(file.version()),
                at_head: at_head.unwrap_or_else(|| file.read_as(text::empty())),
                stashed: stashed.into_iter().map(|text| file.read_as(text)).collect(),
                written_by_git: written
                    .iter()
                    .map(|saved| self.parsed(file, saved))
                    .collect::<Result<_, _>>()?,
                by: by.clone(),
            };
            // Deferred under the file's lock, so that it keeps its place among the file's saves.
            self.fleet.defer(move |step| comparison.apply(step));
            Ok(())
        })
    }

    /// Works out what git changed, where that was put off.
    fn parsed(&self, file: &File, saved: &Saved) -> Result<Saved, Stop> {
        let mut saved = saved.clone();
        if saved.changes.is_empty()
            && let Some(entry) = self.history.get(saved.entry)?
        {
            let before = file.read_as(self.kept_text(entry.before.as_ref())?);
            saved.changes = verdict::changes(&before, file.version());
        }
        Ok(saved)
    }
}

fn text_at(repo: &Repo, commit: Option<&str>, path: &Path) -> io::Result<Option<Text>> {
    commit.map_or(Ok(None), |commit| {
        Ok(repo.blob(commit, path)?.map(text::of_bytes))
    })
}

/// One file on the disk, at HEAD and in the stashes.
struct Comparison {
    path: RepoPath,
    on_disk: Arc<Version>,
    at_head: Arc<Version>,
    stashed: Vec<Arc<Version>>,
    is_clean: bool,
    written_by_git: Vec<Saved>,
    by: Committers,
}

/// By id, or by address for a node that was deleted and made again.
pub fn fingerprint_in(version: &Version, node: &NodeRef) -> Option<u64> {
    let by_id = version.node(&node.id.as_str().into());
    short(
        by_id
            .or_else(|| {
                version
                    .nodes()
                    .iter()
                    .find(|other| *other.address == node.address)
            })
            .map(|node| node.fingerprint),
    )
}

impl Comparison {
    fn state_of(&self, node: &NodeRef) -> NodeState {
        NodeState {
            on_disk: fingerprint_in(&self.on_disk, node),
            at_head: fingerprint_in(&self.at_head, node),
            in_stashes: self
                .stashed
                .iter()
                .map(|version| fingerprint_in(version, node))
                .collect(),
        }
    }

    fn apply(&self, step: &mut Step) {
        for saved in &self.written_by_git {
            for change in &saved.changes {
                let node = NodeRef::new(&change.id, &change.address, &self.path);
                let state = self.state_of(&node);
                let is_known = step
                    .edit_here(&node.id)
                    .is_some_and(|edit| edit.uncommitted && edit.fingerprint == state.on_disk);
                if state.on_disk != state.at_head
                    && state.on_disk == short(change.after)
                    && !is_known
                {
                    step.start_work(&saved.who);
                    step.record_touch(&saved.who.session, &self.path, saved.entry);
                    step.adopt(&saved.who, &node, change, saved.entry);
                }
            }
        }
        step.compare_with_head(&self.path, &|node| self.state_of(node), &self.by);

        let authors: Vec<String> = step
            .edits_here(&self.path)
            .into_iter()
            .filter(|edit| edit.uncommitted)
            .map(|edit| edit.session)
            .collect();
        step.clear_touches(&self.path, |touch| {
            (self.is_clean || self.by.covers(touch)) && !authors.contains(&touch.session)
        });
    }
}
