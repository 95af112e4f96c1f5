//! What git, exits and time have changed, with no change of a file to say so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::booking;
use super::checkout::Checkout;
use super::committed::settle_work;
use super::error::report;
use super::landing;
use super::state::backlog::Comparison;
use super::state::head::{Position, Written};
use super::state::landed::Vacancy;
use super::state::life::{Life, Vacated};
use super::world::Repository;
use crate::ids::SessionId;
use crate::leases::{self, Committers, Progress};
use crate::nodes::has_grammar;
use crate::sessions::{Identity, Origin, Process};
use crate::timers::Timer;

const MOST_STASHES: usize = 8;

/// Brings the ledger up to date with commits and exits, before anyone is refused or answered.
pub fn catch_up(checkout: &mut Checkout) {
    follow_head(checkout);
    sweep(checkout);
}

pub fn has_head_moved(checkout: &Checkout) -> bool {
    let repository = checkout.world.repository();
    repository.is_some_and(|it| Some(it.refs_stamp()) != checkout.head.stamp)
}

/// Follows HEAD, so that leases and work end when they are committed or restored.
pub fn follow_head(checkout: &mut Checkout) {
    if checkout.world.repository().is_none() {
        checkout.head = Default::default();
        return;
    }
    // Exits are looked at before HEAD is, so that whatever an exited git did is seen below.
    let (now, world, head) = (checkout.now, &checkout.world, &mut checkout.head);
    let movers = head.movers.iter().map(|mover| mover.process);
    let exited: Vec<Process> = movers.filter(|it| !world.is_alive(*it)).collect();
    let is_done = |run: &mut super::state::head::GitRun| {
        // What a commit's hook takes away is back by the time that it exits.
        !run.who.hook.is_some_and(|hook| world.is_alive(hook))
            && (!world.is_alive(run.who.process)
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
    let head = &mut checkout.head;
    head.movers.retain(|mover| !exited.contains(&mover.process));
    let is_committing = |session: &SessionId| head.movers.iter().any(|it| it.session == *session);
    head.checked.retain(is_committing);
    for path in std::mem::take(&mut head.due) {
        // One that git is half-way through comes up again when git is done.
        if !head.is_being_written(&path) {
            due.entry(path).or_default();
        }
    }
    for path in checkout.authorship.returning() {
        report(
            "giving work back to its owners",
            settle_work(checkout, &path, false),
        );
    }
    announce_branch(checkout);
    if !due.is_empty() {
        let _ = checkout.fleet.flush();
    }
    for (path, written) in due {
        let (position, by) = (Arc::clone(&checkout.head.position), Arc::clone(&by));
        let comparison = Comparison {
            position,
            by,
            written,
        };
        let compared = booking::compare_in_turn(checkout, &path, comparison);
        report("comparing a file with HEAD", compared);
    }
}

fn committers(checkout: &mut Checkout) -> Committers {
    let now_at = || checkout.world.repository().and_then(|it| it.head().commit);
    if (checkout
        .head
        .pulled
        .take_if(|pulled| now_at().as_ref() == Some(pulled)))
    .is_some()
    {
        return Committers::default();
    }
    let movers = checkout.head.movers.iter();
    let (persons, agents): (Vec<_>, Vec<_>) = movers.partition(|it| it.origin == Origin::Person);
    Committers {
        agents: agents.iter().map(|it| it.session.clone()).collect(),
        person: persons.first().map(|it| it.session.clone()),
        checked: !std::mem::take(&mut checkout.head.checked).is_empty(),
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
    let head = &mut checkout.head;
    head.stamp = Some(repository.refs_stamp());
    let old = std::mem::replace(&mut head.position, position_of(repository).into());
    let last_mover = head.movers.last().map(|mover| mover.session.clone());
    head.unannounced = Some(head.writer.take().or(last_mover));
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
        let commits = |it: &&Arc<Identity>| it.git.iter().any(|git| git.subcommand == "commit");
        for committer in head.movers.iter().filter(commits).cloned() {
            (checkout.fleet).defer(move |tx| leases::end_interest(tx, &committer.session));
        }
    }

    let recorded = checkout.authorship.all().map(|(path, _)| path.to_owned());
    for path in recorded.filter(|it| is_changed(it)).collect::<Vec<_>>() {
        report("following a commit", settle_work(checkout, &path, true));
    }
    // Someone else's commit of a session's work has to be told of now.
    let is_sole_committer =
        |session: &SessionId| by.agents.iter().chain(&by.person).all(|it| it == session);
    for path in (checkout.backlog).saved_by(Path::new(""), |it| !is_sole_committer(it)) {
        if is_changed(&path) {
            booking::book_facts(checkout, &path);
        }
    }
    let _ = checkout.fleet.refresh();
    let waiting = checkout.backlog.paths().filter(|it| is_changed(it));
    checkout.head.due.extend(waiting.cloned());
    checkout.fleet.peek(|tx| {
        let leases = tx.ledger.holds.iter().filter(|it| it.checkout == *tx.here);
        let leases =
            leases.filter(|it| it.progress != Progress::Uncommitted || is_changed(&it.node.path));
        let edits = tx.ledger.edits.iter().filter(|it| it.checkout == *tx.here);
        let edits = edits.filter(|it| it.uncommitted && is_changed(&it.node.path));
        let nodes = leases.map(|it| &it.node).chain(edits.map(|it| &it.node));
        checkout
            .head
            .due
            .extend(nodes.map(|node| node.path.0.clone()));
    });
}

/// A rebase detaches HEAD as it works, which is no change of branch.
fn announce_branch(checkout: &mut Checkout) {
    let (branch, repository) = (&checkout.head.position.branch, checkout.world.repository());
    let is_clear = |_: &mut _| branch.is_some() || !repository.is_some_and(Repository::is_merging);
    if let Some(by) = checkout.head.unannounced.take_if(is_clear) {
        let branch = branch.clone();
        (checkout.fleet).defer(move |tx| leases::switch_branch(tx, branch.clone(), by.as_ref()));
    }
}

/// Ends what an exit or time has ended. A store that fails here is tried again, and `status` warns of it.
pub fn sweep(checkout: &mut Checkout) {
    if checkout.fleet.refresh().is_err() {
        return;
    }
    let lifelines = checkout.fleet.peek(|tx| leases::lifelines(tx)).into_iter();
    let exited: HashSet<_> = lifelines
        .filter(|it| !checkout.world.is_alive(*it))
        .collect();
    let _ = checkout.fleet.transact_if_changing(|tx| {
        if !exited.is_empty() {
            leases::bury(tx, &exited);
        }
        leases::expire(tx);
        leases::beat(tx, checkout.head.position.branch.clone());
    });
}

/// Who wants new and removed files settled.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    Clock,
    /// A session is asking how things stand.
    Session(&'a SessionId),
    /// The engine is stopping. The next one takes over any removal that is still in doubt.
    Stop,
}

/// Confirms the new and removed files whose meaning has become clear.
pub fn settle_lives(checkout: &mut Checkout, asker: Asker) {
    let mut living = Living::default();
    let is_due = |since| !Timer::UnsettledFile.is_running(since, checkout.now);
    let mut is_clear = |path: &Path, life: &Life| match (life, asker) {
        (Life::Vacated(vacated), _) if must_return(checkout, vacated) => false,
        (Life::Settled, _) | (Life::Provisional(_), Asker::Stop) => true,
        (Life::Provisional(it), Asker::Session(asker)) if it.maker == *asker => true,
        (Life::Provisional(_), Asker::Session(_)) if has_grammar(path) => true,
        (Life::Provisional(it), _) => is_due(it.since),
        (Life::Vacated(vacated), _) => {
            let entry = &vacated.removal.entry;
            let is_being_saved =
                checkout.grants.covers(path) || checkout.writers.values().any(|it| it.path == path);
            let remover = vacated.removal.details.who.as_ref();
            let is_over = remover.is_some_and(|who| match asker {
                Asker::Session(asker) if *asker == entry.session => true,
                Asker::Clock if who.git.is_none() => false,
                _ => !living.is_alive(checkout, who.process),
            });
            !is_being_saved && (is_due(entry.at) || is_over)
        }
    };
    let clear = checkout
        .lives
        .iter()
        .filter(|(path, life)| is_clear(path, life));
    for path in clear.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        landing::settle(checkout, &path);
    }
}

/// One `rm` may have removed thousands of files, and is asked after only once.
#[derive(Default)]
struct Living(Option<(Process, bool)>);

impl Living {
    fn is_alive(&mut self, checkout: &Checkout, process: Process) -> bool {
        self.0.take_if(|(known, _)| *known != process);
        (self
            .0
            .get_or_insert_with(|| (process, checkout.world.is_alive(process))))
        .1
    }
}

/// `git apply` unlinks all of its files before it writes any, and gives up at a refusal. So does
/// `mv` with its one file.
fn must_return(checkout: &Checkout, vacated: &Vacated) -> bool {
    let details = &vacated.removal.details;
    let was_stopped = |who: &Arc<Identity>| {
        let meant_to_write = who.git.is_some() || details.vacancy == Some(Vacancy::Aside);
        meant_to_write && checkout.refusals.has_stopped(who.process)
    };
    details.vacancy == Some(Vacancy::Borrowed) || details.who.as_ref().is_some_and(was_stopped)
}

/// The files that were removed for a save which will not come, and have to be put back.
pub fn abandoned(checkout: &Checkout) -> Vec<PathBuf> {
    let is_abandoned = |vacated: &Vacated| {
        let (at, remover) = (vacated.removal.entry.at, &vacated.removal.details.who);
        let has_left = remover
            .iter()
            .all(|who| !checkout.world.is_alive(who.process));
        has_left || !Timer::LongestGit.is_running(at, checkout.now)
    };
    let due = checkout.lives.iter().filter(|(path, life)| {
        matches!(life, Life::Vacated(it) if must_return(checkout, it) && is_abandoned(it))
            && !checkout.writers.values().any(|it| it.path == *path)
    });
    due.map(|(path, _)| path.to_owned()).collect()
}

/// Ends the leases on files that git has come to ignore, as when a cache folder ignores itself.
pub fn follow_rules(checkout: &mut Checkout) {
    for folder in std::mem::take(&mut checkout.reruled) {
        let recorded = checkout.authorship.within(&folder).map(|(path, _)| path);
        let ignored = recorded.filter(|path| !checkout.is_governed(path));
        for path in ignored.map(Path::to_owned).collect::<Vec<_>>() {
            checkout.lives.settle(&path);
            checkout.backlog.forget(&path);
            checkout.files.forget(&path);
            let path = path.as_path().into();
            checkout
                .fleet
                .defer(move |tx| leases::forget_file(tx, &path));
        }
    }
}
