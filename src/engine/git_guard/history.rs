//! Moves of a branch that undo a peer's commit: by leaving it behind, as an amend or a reset does, or
//! by committing its files as they were before it, as a stale index does.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, SessionId};
use leasefs_api::wording::git::{GitHint, GitReason, Undone};
use leasefs_authorship::Work;
use leasefs_host::sessions::Identity;
use leasefs_leases as leases;

use crate::admission;
use crate::checkout::Checkout;
use crate::committed::file_at;
use crate::error::Result;
use crate::repository::Repository;
use crate::world::FileContent;

/// So many of a branch's latest commits are guarded.
const MOST_RECENT: usize = 50;
/// So many ancestors of the new commit are searched for them.
const MOST_SEARCHED: usize = 1_000;

/// An undoing may be meant, so one that `can_refuse` is refused once. Otherwise both sides are told.
pub fn admit(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    new: &CommitId,
    can_refuse: bool,
) -> Result<()> {
    let (Some(repository), Some(old)) =
        (checkout.world.repository(), &checkout.git.position().commit)
    else {
        return Ok(());
    };
    let recent = recent_of_peers(checkout, repository, who, old)?;
    let mut found = Vec::new();
    if !recent.is_empty() && repository.parents(new)?.contains(old) {
        let changed = repository.changed_paths(old, new)?;
        for (commit, maker) in &recent {
            let reverted = reverted_path(checkout, who, repository, commit, new, &changed)?;
            found.extend(reverted.map(|path| (commit, maker, Some(RepoPath(path)))));
        }
    } else if !recent.is_empty() {
        let kept = ancestors(repository, new, old)?;
        let left = recent
            .iter()
            .take_while(|it| !kept.contains(old) && !kept.contains(&it.0));
        found.extend(left.map(|(commit, maker)| (commit, maker, None)));
    }
    let undone = found.iter().map(|(commit, maker, reverted)| {
        let reverted = reverted.as_ref();
        (
            *commit,
            *maker,
            Undone {
                commit,
                maker,
                reverted,
            },
        )
    });
    let mut first_unwarned = None;
    for (commit, maker, undone) in undone.clone().filter(|_| can_refuse) {
        if (checkout.fleet).peek(|tx| leases::is_protected(tx, maker))
            && (checkout.git_runs.warned).insert((who.session.clone(), commit.clone()))
        {
            first_unwarned.get_or_insert(undone);
        }
    }
    if let Some(undone) = first_unwarned {
        let path = undone.reverted.cloned().unwrap_or(Path::new("HEAD").into());
        let refusal = GitReason::UndoesCommit(undone).refusal(&path, checkout.now);
        return Err(admission::refuse_with(checkout, who, &refusal));
    }
    for (_, maker, undone) in undone {
        let (by, maker, wording) = (
            who.session.clone(),
            maker.clone(),
            undone.notice(&who.session),
        );
        (checkout.fleet).defer(move |tx| leases::tell_of_git(tx, &by, &maker, &wording));
        checkout.tell(who, GitHint::UndidCommit(undone));
    }
    Ok(())
}

/// The latest commits from `head` back that peers made, newest first.
fn recent_of_peers(
    checkout: &Checkout,
    repository: &dyn Repository,
    who: &Identity,
    head: &CommitId,
) -> io::Result<Vec<(CommitId, SessionId)>> {
    let fleet = &checkout.fleet;
    if fleet.trouble().is_none() {
        let _ = fleet.flush();
    }
    let (mut found, mut next) = (Vec::new(), Some(head.clone()));
    if fleet.peek(|tx| {
        tx.ledger
            .makers
            .iter()
            .any(|it| who.is_peer_of(&it.session))
    }) {
        for _ in 0..MOST_RECENT {
            let Some(commit) = next else { break };
            next = repository.parents(&commit)?.into_iter().next();
            let maker = fleet.peek(|tx| tx.ledger.makers.of(&commit).cloned());
            found.extend(maker.filter(|it| who.is_peer_of(it)).map(|it| (commit, it)));
        }
    }
    Ok(found)
}

/// A commit and its nearest ancestors, as far back as `wanted`.
fn ancestors(
    repository: &dyn Repository,
    commit: &CommitId,
    wanted: &CommitId,
) -> io::Result<HashSet<CommitId>> {
    let (mut found, mut next) = (HashSet::new(), VecDeque::from([commit.clone()]));
    while let Some(commit) = next.pop_front() {
        if found.len() < MOST_SEARCHED && !found.contains(wanted) && found.insert(commit.clone()) {
            next.extend(repository.parents(&commit)?);
        }
    }
    Ok(found)
}

/// A file among `changed` that `new` has as it was before `commit`, though the working tree does not.
fn reverted_path(
    checkout: &Checkout,
    who: &Identity,
    repository: &dyn Repository,
    commit: &CommitId,
    new: &CommitId,
    changed: &[PathBuf],
) -> Result<Option<PathBuf>> {
    let Some(parent) = repository.parents(commit)?.into_iter().next() else {
        return Ok(None);
    };
    // A shallow clone lacks the parent.
    let theirs = repository
        .changed_paths(&parent, commit)
        .unwrap_or_default();
    for path in theirs
        .into_iter()
        .filter(|it| changed.binary_search(it).is_ok())
    {
        let on_disk = checkout.world.read(&path)?;
        let at = |commit: &str| -> Result<_> {
            let found = file_at(checkout, Some(commit), &path, || Ok(on_disk.clone()))?;
            Ok(found.as_ref().map(FileContent::id))
        };
        let committed = at(new)?;
        // `leasefs commit` may take a file back while a peer's work stays in the tree.
        let is_left_to_peers = |work: &Work| {
            work.owners().into_iter().any(|it| who.is_peer_of(it))
                && work.owners().into_iter().any(|it| who.commits_for(it))
        };
        if committed == at(&parent)?
            && committed != on_disk.as_ref().map(FileContent::id)
            && !checkout.authorship.get(&path).is_some_and(is_left_to_peers)
        {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
