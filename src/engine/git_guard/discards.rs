//! Commands that throw uncommitted work away or put it aside. Authorship says whose it is, so
//! nothing is parsed unless a peer has some.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::{EntryId, SessionId, TextId};
use leasefs_api::wording::git::{GitHint, GitReason};
use leasefs_api::{Refusal, RepoPath};
use leasefs_authorship::{Work, views};
use leasefs_host::git::{GitEffect, Index, Pathspecs, Reach};
use leasefs_host::policy::{FinishedWork, Human, Policy};
use leasefs_host::sessions::{Identity, Origin, Process};
use leasefs_leases::{self as leases, Lease, Progress, Transaction};
use leasefs_store::{EntryState, Filter};

use super::runs::{GitRun, Loss};
use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::error::{Result, report};
use crate::history::Landed;
use crate::reconcile::{self, Asker};
use crate::{admission, bypass};

/// Whether the caller is refused what a peer holds, or has left behind.
pub fn is_stopped(policy: &Policy, who: &Identity, is_held: bool) -> bool {
    match who.origin {
        Origin::Person => is_held && policy.human == Human::Block,
        Origin::Unmanaged => is_held,
        // A commit's hook brings back what it takes away.
        Origin::Named | Origin::Agent => {
            is_held || (policy.finished_work == FinishedWork::Protect && who.hook.is_none())
        }
    }
}

fn peers_in(work: &Work, who: &Identity) -> Vec<SessionId> {
    let peers = work.owners().into_iter().filter(|it| who.is_peer_of(it));
    peers.cloned().collect()
}

/// The file's record as it is now, if a peer has work in it.
pub fn peers_work(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<Option<Work>> {
    let may_have_peers = |work: &Work| work.claimants().any(|it| who.is_peer_of(it));
    if !checkout.authorship.get(path).is_some_and(may_have_peers) || !checkout.is_governed(path) {
        return Ok(None);
    }
    bypass::read(checkout, path)?;
    let work = settle_work(checkout, path, false)?;
    Ok(work.filter(|work| !peers_in(work, who).is_empty()))
}

/// Judges all that a command is about to discard, before it has changed anything.
pub fn admit_plan(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    run: &mut GitRun,
    reach: Reach,
    typed: &[String],
) -> Result<()> {
    admission::admit_writer(checkout, who, Path::new(".git/index"))?;
    reconcile::settle_files(checkout, Asker::Session(&who.session));
    let named = named_paths(checkout, who, typed);
    let mut index = None;
    for path in named {
        let (Some(work), Some(repository)) = (
            peers_work(checkout, who, &path)?,
            checkout.world.repository(),
        ) else {
            continue;
        };
        let index = match &mut index {
            Some(index) => index,
            unread => unread.insert(repository.index()?),
        };
        let staged = (index.get(&path).map(|id| repository.blob(id, &path))).transpose()?;
        let staged = staged.flatten();
        let staged_id = staged.as_deref().map(TextId::of);
        if !is_reached(&work, reach, staged_id, || {
            has_tracked_sibling(index, &path)
        }) {
            continue;
        }
        let mut owners = match staged.filter(|_| matches!(reach, Reach::Unstaged)) {
            Some(kept) => views::owners_beyond(&work, &kept, &mut checkout.history.texts())?,
            None => peers_in(&work, who),
        };
        owners.retain(|it| who.is_peer_of(it));
        if !owners.is_empty() {
            admit_discard(checkout, who, &path, &owners, true)?;
            run.expected.insert(path);
        } else {
            run.spared.insert(path, work.top());
        }
    }
    Ok(())
}

/// Judges a command that is about to remove the whole checkout.
pub fn admit_wiping(checkout: &mut Checkout, who: &Identity) -> Result<()> {
    let paths = checkout.authorship.paths_of(|it| who.is_peer_of(it));
    admit_whole_files(checkout, who, &paths)
}

/// Judges the loss of all work in these files, before anything has changed.
pub fn admit_whole_files(checkout: &mut Checkout, who: &Identity, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        if let Some(work) = peers_work(checkout, who, path)? {
            admit_discard(checkout, who, path, &peers_in(&work, who), true)?;
        }
    }
    Ok(())
}

/// The files with a record that the pathspecs name.
fn named_paths(checkout: &Checkout, who: &Identity, typed: &[String]) -> Vec<PathBuf> {
    let (root, directory) = (&checkout.mount.point, super::directory_of(checkout, who));
    let pathspecs = Pathspecs::new(typed, &directory, super::top_of(checkout));
    let recorded = checkout.authorship.all().map(|(path, _)| path);
    (recorded.filter(|path| pathspecs.matches(&root.join(path))))
        .map(Path::to_owned)
        .collect()
}

/// Whether a command replaces the file. The index has `staged`.
fn is_reached(
    work: &Work,
    reach: Reach,
    staged: Option<TextId>,
    is_in_tracked_folder: impl Fn() -> bool,
) -> bool {
    match reach {
        Reach::All => true,
        Reach::Tracked => staged.is_some() || work.base.is_some(),
        Reach::Staged => staged != work.base.map(|it| it.text),
        Reach::Untracked { in_new_folders } => {
            staged.is_none() && work.top().is_some() && (in_new_folders || is_in_tracked_folder())
        }
        Reach::Unstaged => staged.is_some(),
    }
}

fn has_tracked_sibling(index: &Index, path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    let mut after = index.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
    folder == Path::new("") || after.next().is_some_and(|(it, _)| it.starts_with(folder))
}

/// Judges a file that git is replacing or removing, and notes whose work that costs.
pub fn admit_file(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    process: Process,
    path: &Path,
) -> Result<()> {
    // Once the file is gone, a refusal would only keep git from making it again.
    let deleted = checkout.file_states.deleted(path);
    if deleted.is_some_and(|it| it.removal.entry.session == who.session) {
        return Ok(());
    }
    let Some(work) = peers_work(checkout, who, path)? else {
        return Ok(());
    };
    let run = checkout.git_runs.by_process.get(&process);
    let is_patch = who.git_effect() == Some(GitEffect::Patches);
    if run.is_some_and(|run| run.spared.get(path) == Some(&work.top())) {
        return Ok(());
    }
    let owners = peers_in(&work, who);
    admit_discard(checkout, who, path, &owners, false)?;
    if is_patch {
        return Ok(());
    }
    let since = checkout.history.journal().newest()?;
    let run = checkout.git_runs.by_process.entry(process).or_default();
    let loss = run.loss.get_or_insert_with(|| Loss {
        who: Arc::clone(who),
        since,
        owners: Default::default(),
        paths: Default::default(),
    });
    loss.owners.extend(owners);
    loss.paths.insert(path.to_owned());
    Ok(())
}

/// Refuses to discard peers' work in a file. `is_early` says that git has changed none yet.
fn admit_discard(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    owners: &[SessionId],
    is_early: bool,
) -> Result<()> {
    if !is_stopped(&checkout.policy(), who, true) {
        return Ok(());
    }
    let (command, key) = (
        who.git.as_ref().map_or("", |it| &it.subcommand),
        path.into(),
    );
    let admit_one = |tx: &mut Transaction, owner: &SessionId| {
        let lease = lease_of(tx, owner, &key);
        if !leases::is_protected(tx, owner) || !is_stopped(tx.policy, who, lease.is_some()) {
            return Ok(());
        }
        let reason = GitReason::Discards {
            command,
            owner,
            is_finished: lease.is_none(),
            is_early,
        };
        let refusal = reason.refusal(&key, tx.now);
        let refusal = leases::refuse_over_work(tx, who, (owner, lease.as_ref()), refusal);
        Err(Box::<Refusal>::from(refusal))
    };
    admission::check(checkout, who, path, |tx| {
        owners.iter().try_for_each(|owner| admit_one(tx, owner))
    })
}

fn lease_of(tx: &Transaction, owner: &SessionId, path: &RepoPath) -> Option<Lease> {
    let is_on_work = |it: &&Lease| {
        it.session == *owner && it.checkout == *tx.here && it.progress == Progress::Uncommitted
    };
    leases::leases_in(tx, path).find(is_on_work).cloned()
}

/// Says on the caller's standard error whose work went, and how it comes back.
pub fn tell_of(checkout: &mut Checkout, who: &Identity, loss: &Loss) {
    if let Some(text) = describe(checkout, loss, |hint| hint.to_string()) {
        checkout.tell(&Arc::new(who.clone()), text);
    }
}

pub fn notify_of(checkout: &mut Checkout, loss: &Loss) {
    if let Some(wording) = describe(checkout, loss, |hint| hint.notice()) {
        let session = loss.who.session.clone();
        (checkout.fleet).defer(move |tx| leases::tell_of_git(tx, &session, &session, &wording));
    }
}

fn describe<T>(checkout: &Checkout, loss: &Loss, word: impl Fn(GitHint) -> T) -> Option<T> {
    let shown = |path: &PathBuf| RepoPath::from(path.as_path()).to_string();
    Some(word(GitHint::TookWork {
        command: &loss.who.git.as_ref()?.subcommand,
        owners: &Vec::from_iter(loss.owners.iter().cloned()),
        paths: &Vec::from_iter(loss.paths.iter().map(shown)),
        entries: report("looking for discarded work", entries_of(checkout, loss))??,
    }))
}

/// The first and last of the entries that hold what was lost.
fn entries_of(checkout: &Checkout, loss: &Loss) -> Result<Option<[EntryId; 2]>> {
    let found = checkout.history.journal().find(&Filter {
        states: EntryState::LANDINGS,
        session: Some(&loss.who.session),
        after: Some(loss.since),
        ..Filter::default()
    })?;
    let mut found: Vec<Landed> = found.into_iter().map(Landed::from).collect();
    found.retain(|it| loss.paths.contains(&*it.entry.path));
    // A removal's entry goes once the file that replaces it, which is newer, has landed.
    found.dedup_by(|older, newer| {
        older.details.pending_delete.is_some() && older.entry.path == newer.entry.path
    });
    let ends = found.last().zip(found.first());
    Ok(ends.map(|(first, last)| [first.entry.id, last.entry.id]))
}
