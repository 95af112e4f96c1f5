//! Follows HEAD and the ignore rules, so that leases and work end when git takes them over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_host::git::GitEffect;
use leasefs_host::sessions::{Identity, Origin, Process};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, Committers};

use super::{GitState, Move, Position, WritingGit, Written};
use crate::checkout::Checkout;
use crate::committed::{follow_commit, settle_work};
use crate::error::report;
use crate::lease_sync;
use crate::repository::Repository;

const MOST_STASHES: usize = 8;

pub fn has_head_moved(checkout: &Checkout) -> bool {
    let repository = checkout.world.repository();
    repository.is_some_and(|it| Some(it.refs_stamp()) != checkout.git.stamp)
}

/// Follows HEAD, so that leases and work end when they are committed or restored.
pub fn follow_head(checkout: &mut Checkout) {
    if checkout.world.repository().is_none() {
        checkout.git = GitState {
            ignore_rules_changed: std::mem::take(&mut checkout.git.ignore_rules_changed),
            ..GitState::default()
        };
        return;
    }
    // Exits are looked at before HEAD is, so that whatever an exited git did is seen below.
    let (now, world, head) = (checkout.now, &checkout.world, &mut checkout.git);
    let movers = head.movers.iter().map(|mover| mover.process);
    let exited: Vec<Process> = movers.filter(|it| !world.is_alive(*it)).collect();
    // A pull has one git write the files, and another move HEAD.
    let is_pulling = head.pulled.iter().any(|(to, puller)| {
        world.is_alive(*puller)
            && world.repository().and_then(|it| it.head().commit).as_ref() != Some(to)
    });
    let is_done = |run: &mut WritingGit| {
        // What a commit's hook takes away is back by the time that it exits.
        !run.who.hook.is_some_and(|hook| world.is_alive(hook))
            && ((!world.is_alive(run.who.process) && !is_pulling)
                || !Timer::LongestGit.is_running(run.last_write, now))
    };
    let mut due: BTreeMap<PathBuf, Vec<Written>> = BTreeMap::new();
    for (path, written) in head.runs.extract_if(.., is_done).flat_map(|run| run.files) {
        due.entry(path).or_default().push(written);
    }
    let mut by = Arc::default();
    if has_head_moved(checkout) {
        by = Arc::new(committers(checkout));
        read_head(checkout, &by);
    }
    let head = &mut checkout.git;
    head.movers.retain(|mover| !exited.contains(&mover.process));
    let is_committing = |session: &SessionId| head.movers.iter().any(|it| it.session == *session);
    head.checked.retain(is_committing);
    for path in checkout.authorship.returning() {
        report(
            "giving work back to its owners",
            settle_work(checkout, &path, false),
        );
    }
    announce_branch(checkout);
    lease_sync::compare_due(checkout, due, &by);
}

fn committers(checkout: &mut Checkout) -> Committers {
    let now_at = || checkout.world.repository().and_then(|it| it.head().commit);
    if (checkout
        .git
        .pulled
        .take_if(|(pulled, _)| now_at().as_ref() == Some(pulled)))
    .is_some()
    {
        return Committers::default();
    }
    let movers = checkout.git.movers.iter();
    let (persons, agents): (Vec<_>, Vec<_>) = movers.partition(|it| it.origin == Origin::Person);
    Committers {
        agents: agents.iter().map(|it| it.session.clone()).collect(),
        person: persons.first().map(|it| it.session.clone()),
        checked: !std::mem::take(&mut checkout.git.checked).is_empty(),
    }
}

fn position_of(repository: &dyn Repository) -> Position {
    let head = repository.head();
    let mut stashes = report("listing stashes", repository.stashes()).unwrap_or_default();
    stashes.truncate(MOST_STASHES);
    Position {
        commit: head.commit,
        branch: head.branch,
        stashes,
    }
}

/// Reads the new HEAD, puts authorship on it, and marks the files whose leases it may affect.
fn read_head(checkout: &mut Checkout, by: &Committers) {
    let Some(repository) = checkout.world.repository() else {
        return;
    };
    let (stamp, position) = (repository.refs_stamp(), position_of(repository));
    // HEAD cannot be read while the git folder is being moved or removed.
    if position.commit.is_none() && position.branch.is_none() {
        return;
    }
    let head = &mut checkout.git;
    head.stamp = Some(stamp);
    let old = std::mem::replace(&mut head.position, position.into());
    let last_mover = head.movers.last().map(|mover| mover.session.clone());
    head.unannounced = Some(Move {
        by: head.head_writer.take().or(last_mover),
    });
    let changed: Option<BTreeSet<PathBuf>> = match (&old.commit, &head.position.commit) {
        (old, new) if old == new => Some(BTreeSet::new()),
        (Some(old), Some(new)) => repository
            .changed_paths(old, new)
            .ok()
            .map(BTreeSet::from_iter),
        _ => None,
    };
    let is_changed = |path: &Path| changed.as_ref().is_none_or(|all| all.contains(path));
    if old.commit != head.position.commit {
        let commits = |it: &&Arc<Identity>| it.git_effect() == Some(GitEffect::Commits);
        for committer in head.movers.iter().filter(commits).cloned() {
            (checkout.fleet).defer(move |tx| leases::end_interest(tx, &committer.session));
        }
    }

    follow_commit(checkout, old.commit.as_ref(), changed.as_ref());
    lease_sync::note_head_moved(checkout, by, &is_changed);
}

/// A rebase detaches HEAD as it works, which is no change of branch.
fn announce_branch(checkout: &mut Checkout) {
    let (branch, repository) = (&checkout.git.position.branch, checkout.world.repository());
    let is_clear = |_: &mut _| branch.is_some() || !repository.is_some_and(Repository::is_merging);
    if let Some(Move { by }) = checkout.git.unannounced.take_if(is_clear) {
        let branch = branch.clone();
        if std::mem::replace(&mut checkout.git.announced, branch.clone()) != branch {
            checkout.git.switcher.clone_from(&by);
        }
        (checkout.fleet).defer(move |tx| leases::switch_branch(tx, branch.clone(), by.as_ref()));
    }
}

/// Ends the leases on files that git has come to ignore, as when a cache folder ignores itself.
pub fn follow_ignore_rules(checkout: &mut Checkout) {
    for folder in std::mem::take(&mut checkout.git.ignore_rules_changed) {
        let recorded = checkout.authorship.within(&folder).map(|(path, _)| path);
        let ignored = recorded.filter(|path| !checkout.is_governed(path));
        for path in ignored.map(Path::to_owned).collect::<Vec<_>>() {
            checkout.file_states.settle(&path);
            lease_sync::forget_file(checkout, &path);
        }
    }
}
