//! The commit gate: HEAD's branch is about to move to a new commit.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, SessionId};
use leasefs_api::wording::git::{GitHint, GitReason, Switched};
use leasefs_authorship::{Work, views};
use leasefs_host::policy::{Commits, Mode, Policy};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, NodeRef, Transaction};
use leasefs_syntax::nodes::text;
use rustc_hash::FxHashSet;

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

pub fn admit(checkout: &mut Checkout, who: &Arc<Identity>, new: &CommitId) -> Result<()> {
    let is_on_branch = checkout.git.position().branch.is_some();
    match who.git.as_ref().map(|git| git.subcommand.as_str()) {
        // The tree has what upstream made already, and nobody here is committing it.
        _ if checkout.git.is_pulling(new) => return Ok(()),
        // Without a git process it is a library, such as libgit2.
        None | Some("commit" | "update-ref") => {}
        Some("reset") if adds_a_commit_softly(checkout, who, new)? => {}
        // These have changed the index and the files by now, so a refusal would leave them half done.
        Some("reset" | "checkout" | "switch") if is_on_branch => {
            return history::admit(checkout, who, new, false);
        }
        Some("cherry-pick" | "revert" | "am") => {
            record_maker(checkout, who, new);
            return Ok(());
        }
        Some(_) => return Ok(()),
    }
    admit_branch(checkout, who)?;
    let owners = admit_files(checkout, who, new)?;
    let policy = checkout.policy();
    history::admit(checkout, who, new, is_gated(&policy, who))?;
    if !owners.is_empty() {
        checkout.tell(who, GitHint::CommitsWork(&owners));
    }
    record_maker(checkout, who, new);
    Ok(())
}

/// `reset --soft` to a child of HEAD is how some scripts finish a `commit-tree`.
fn adds_a_commit_softly(checkout: &Checkout, who: &Identity, new: &CommitId) -> Result<bool> {
    let is_soft = who.git.iter().any(|git| git.step.is_soft_reset());
    match (checkout.world.repository(), &checkout.git.position().commit) {
        (Some(repository), Some(old)) if is_soft => Ok(repository.parents(new)?.contains(old)),
        _ => Ok(false),
    }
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

/// Gives the peers whose work the commit may take in.
fn admit_files(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    new: &CommitId,
) -> Result<Vec<SessionId>> {
    reconcile::settle_files(checkout, Asker::Session(&who.session));
    let mut paths = checkout.authorship.paths_of(|it| who.is_peer_of(it));
    let (old, repository) = (&checkout.git.position().commit, checkout.world.repository());
    if let (Some(old), Some(repository), false) = (old, repository, paths.is_empty()) {
        let changed = repository.changed_paths(old, new)?;
        paths.retain(|path| changed.binary_search(path).is_ok());
    }
    let mut owners = Vec::new();
    for path in paths {
        let on_disk = || Ok(checkout.world.read(&path)?);
        let committed = file_at(checkout, Some(new), &path, on_disk)?;
        owners.extend(admit_staged(checkout, who, &path, committed.as_ref())?);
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
    if staged.map(FileContent::file) == work.top() {
        let peers = work.owners().into_iter().filter(|it| is_peer(it));
        return Ok(peers.cloned().collect());
    }
    let (before, after) = (
        checkout.history.text(work.base.map(|it| it.text))?,
        source_text(staged),
    );
    let hunks = text::line_hunks(&before, &after).into_iter();
    let new_lines = hunks.flat_map(|hunk| text::lines(&after[hunk.new]));
    let new_lines: FxHashSet<&[u8]> = new_lines.filter(|it| !text::is_blank(it)).collect();
    let added = views::added_lines(work, &is_peer, &mut checkout.history.texts())?.into_iter();
    let taken = added.filter(|(_, added)| text::lines(added).any(|it| new_lines.contains(it)));
    Ok(taken.map(|(owner, _)| owner).collect())
}
