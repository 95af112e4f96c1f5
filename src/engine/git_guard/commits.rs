//! The commit gate. It judges what a ref is about to contain, whichever program moves it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, SessionId};
use leasefs_api::wording::git::{GitHint, GitReason, Switched};
use leasefs_authorship::{Work, views};
use leasefs_host::git::GitEffect;
use leasefs_host::policy::{Commits, Mode, Policy};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, NodeRef, Transaction};

use super::discards::peers_work;
use super::history;
use crate::admission;
use crate::checkout::Checkout;
use crate::committed::file_at;
use crate::error::Result;
use crate::lease_sync::{self, fingerprint_in};
use crate::reconcile::{self, Asker};
use crate::world::{FileContent, source_text};

/// Whether the caller's commits can be refused. If not, it is told what they do.
fn is_gated(policy: &Policy, who: &Identity) -> bool {
    who.origin != Origin::Person && policy.commits == Commits::Gate
}

/// HEAD's own branch, or a HEAD that is detached, is about to get the commit.
pub fn admit(checkout: &mut Checkout, who: &Arc<Identity>, new: &CommitId) -> Result<()> {
    let effect = who.git_effect();
    let only_commits = match effect {
        // Without a git process it is a library, such as libgit2.
        None | Some(GitEffect::Commits | GitEffect::SetsRef) => true,
        Some(GitEffect::Switches) => adds_a_commit_softly(checkout, who, new)?,
        Some(GitEffect::Unknown) => is_new(checkout, new)?,
        Some(_) => false,
    };
    if only_commits {
        admit_branch(checkout, who)?;
        let paths = paths_of_peers(checkout, who, new)?;
        let owners = admit_files(checkout, who, new, &paths)?;
        history::admit(checkout, who, new, is_gated(&checkout.policy(), who))?;
        tell_of(checkout, who, &owners);
    } else {
        admit_content(checkout, who, new)?;
    }
    // These have changed the index and the files by now, so a refusal would leave them half done.
    if !only_commits
        && effect == Some(GitEffect::Switches)
        && checkout.git.position().branch.is_some()
    {
        history::admit(checkout, who, new, false)?;
    }
    if only_commits || effect == Some(GitEffect::Replays) {
        record_maker(checkout, who, new);
    }
    if only_commits && effect == Some(GitEffect::Unknown) {
        checkout.git.note_mover(who);
    }
    Ok(())
}

/// Whatever moves a ref, a commit that no ref has had must not hold the lines of a peer's live work.
pub fn admit_content(checkout: &mut Checkout, who: &Arc<Identity>, new: &CommitId) -> Result<()> {
    let mut taken = Vec::new();
    for path in paths_of_peers(checkout, who, new)? {
        let committed = file_in(checkout, new, &path)?;
        if let Some(work) = peers_work(checkout, who, &path)?
            && !owners_in(checkout, who, &work, committed.as_ref())?.is_empty()
        {
            taken.push(path);
        }
    }
    if !taken.is_empty() && is_new(checkout, new)? {
        let owners = admit_files(checkout, who, new, &taken)?;
        tell_of(checkout, who, &owners);
    }
    Ok(())
}

/// A commit on top of this HEAD is about to be given to a branch that is not checked out here.
pub fn admit_on_other_branch(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    new: &CommitId,
) -> Result<()> {
    // Such a command commits in another worktree, or for `leasefs commit --branch`, which has been judged.
    let is_elsewhere = who.git_effect().is_some_and(GitEffect::makes_commits);
    if is_elsewhere
        || who.git.iter().any(|git| git.step.renames_branch())
        || !is_child_of_head(checkout, new)?
    {
        return Ok(());
    }
    admit_content(checkout, who, new)
}

fn is_new(checkout: &Checkout, commit: &CommitId) -> Result<bool> {
    let known = checkout.world.repository().map(|it| it.is_on_a_ref(commit));
    Ok(known.transpose()? == Some(false))
}

fn is_child_of_head(checkout: &Checkout, commit: &CommitId) -> Result<bool> {
    match (checkout.world.repository(), &checkout.git.position().commit) {
        (Some(repository), Some(head)) => Ok(repository.parents(commit)?.contains(head)),
        _ => Ok(false),
    }
}

fn tell_of(checkout: &mut Checkout, who: &Arc<Identity>, owners: &[SessionId]) {
    if !owners.is_empty() {
        checkout.tell(who, GitHint::CommitsWork(owners));
    }
}

/// `reset --soft` to a child of HEAD is how some scripts finish a `commit-tree`.
fn adds_a_commit_softly(checkout: &Checkout, who: &Identity, new: &CommitId) -> Result<bool> {
    let is_soft = who.git.iter().any(|git| git.step.is_soft_reset());
    Ok(is_soft && is_child_of_head(checkout, new)?)
}

fn record_maker(checkout: &Checkout, who: &Identity, commit: &CommitId) {
    let (commit, by) = (commit.clone(), who.session.clone());
    (checkout.fleet).defer(move |tx| leases::record_maker(tx, &commit, &by, Timer::RecentCommit));
}

/// Refuses the first commit of a session that has not heard of a peer's switch of branch.
pub fn admit_branch(checkout: &mut Checkout, who: &Arc<Identity>) -> Result<()> {
    let fleet = Arc::clone(&checkout.fleet);
    if fleet.trouble().is_none() {
        let _ = fleet.flush();
    }
    let unheard = |tx: &mut Transaction| {
        let switch = tx.ledger.presence.get(&who.session)?.unheard_switch.clone();
        Some((
            switch?,
            tx.policy.mode_of(&who.kind).unwrap_or(tx.policy.mode),
        ))
    };
    let Some((switch, mode)) = fleet.peek(unheard) else {
        return Ok(());
    };
    let (session, position) = (who.session.clone(), Arc::clone(checkout.git.position()));
    fleet.defer(move |tx| leases::hear_of_switch(tx, &session));
    let switched = Switched {
        by: switch.by.as_deref(),
        from: switch.from.as_deref(),
        to: position.branch.as_deref(),
    };
    if mode != Mode::Block || !is_gated(&fleet.policy(), who) {
        checkout.tell(who, GitHint::Switched(switched));
        return Ok(());
    }
    let refusal = GitReason::Switched(switched).refusal(&Path::new("HEAD").into(), checkout.now);
    Err(admission::refuse_with(checkout, who, &refusal))
}

/// The files with peers' work that the commit changes.
fn paths_of_peers(checkout: &mut Checkout, who: &Identity, new: &CommitId) -> Result<Vec<PathBuf>> {
    reconcile::settle_files(checkout, Asker::Session(&who.session));
    let mut paths = checkout.authorship.paths_of(|it| who.is_peer_of(it));
    let (old, repository) = (&checkout.git.position().commit, checkout.world.repository());
    if let (Some(old), Some(repository), false) = (old, repository, paths.is_empty()) {
        let changed = repository.changed_paths(old, new)?;
        paths.retain(|path| changed.binary_search(path).is_ok());
    }
    Ok(paths)
}

fn file_in(checkout: &Checkout, commit: &CommitId, path: &Path) -> Result<Option<FileContent>> {
    file_at(checkout, Some(commit), path, || {
        Ok(checkout.world.read(path)?)
    })
}

/// Gives the peers whose work the commit may take in.
fn admit_files(
    checkout: &mut Checkout,
    who: &Identity,
    new: &CommitId,
    paths: &[PathBuf],
) -> Result<Vec<SessionId>> {
    let mut owners = Vec::new();
    for path in paths {
        let committed = file_in(checkout, new, path)?;
        owners.extend(admit_staged(checkout, who, path, committed.as_ref())?);
    }
    owners.sort();
    owners.dedup();
    Ok(owners)
}

/// Refuses to commit a file with work that a peer is still at. Gives the peers whose work it has.
pub fn admit_staged(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    staged: Option<&FileContent>,
) -> Result<Vec<SessionId>> {
    let Some(work) = peers_work(checkout, who, path)? else {
        return Ok(Vec::new());
    };
    let owners = owners_in(checkout, who, &work, staged)?;
    if !is_gated(&checkout.policy(), who) {
        return Ok(owners);
    }
    let ledger = lease_sync::ledger_for(checkout, &who.session, path)?;
    let key = RepoPath::from(path);
    if ledger.peek(|tx| leases::leases_in(tx, &key).any(|it| it.session != who.session)) {
        admit_nodes(checkout, who, &key, &work, staged)?;
    }
    // Imports, modes and lock files have no node to hold.
    for owner in &owners {
        admission::check(checkout, who, path, |tx| {
            let mut edits = leases::edits_here(tx, &key).into_iter();
            if edits.any(|it| it.uncommitted)
                || !leases::is_protected(tx, owner)
                || !leases::is_at_work(tx, owner)
            {
                return Ok(());
            }
            let what = &key.to_string();
            let refusal = GitReason::CommitTakesWork { what, owner }.refusal(&key, tx.now);
            Err(leases::refuse_over_work(tx, who, (owner, None), refusal).into())
        })?;
    }
    Ok(owners)
}

fn admit_nodes(
    checkout: &mut Checkout,
    who: &Identity,
    path: &RepoPath,
    work: &Work,
    staged: Option<&FileContent>,
) -> Result<()> {
    let own = views::only(
        path,
        work,
        &|it| who.commits_for(it),
        &mut checkout.history.texts(),
    )?;
    // A node that has changed hands may be staged as the committer left it.
    let own = own.entangled.is_empty().then_some(own.state);
    let mut innocent = Vec::new();
    for state in [work.base].into_iter().chain(own) {
        let text = source_text(checkout.history.content(state)?.as_ref());
        innocent.push(lease_sync::file(checkout, path)?.read_as(text));
    }
    let staged = lease_sync::file(checkout, path)?.read_as(source_text(staged));
    let has_peers_lines = |node: &NodeRef| {
        (innocent.iter()).all(|it| fingerprint_in(it, node) != fingerprint_in(&staged, node))
    };
    admission::check(checkout, who, path, |tx| {
        leases::admit_commit(tx, who, path, &has_peers_lines)
    })
}

/// The peers of whose work in a file the staged version has any.
fn owners_in(
    checkout: &mut Checkout,
    who: &Identity,
    work: &Work,
    staged: Option<&FileContent>,
) -> Result<Vec<SessionId>> {
    let is_peer = |owner: &SessionId| who.is_peer_of(owner);
    if staged.map(FileContent::id) == work.top() {
        let peers = work.owners().into_iter().filter(|it| is_peer(it));
        return Ok(peers.cloned().collect());
    }
    let mut owners =
        views::owners_within(work, &source_text(staged), &mut checkout.history.texts())?;
    owners.retain(is_peer);
    Ok(owners)
}
