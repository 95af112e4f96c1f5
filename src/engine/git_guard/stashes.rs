//! The stash is one stack for all of a repository's sessions and worktrees, so the ledger keeps
//! whose each entry is.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::ids::{CommitId, SessionId};
use leasefs_api::wording::git::{GitHint, GitReason};
use leasefs_host::git::STASH;
use leasefs_host::sessions::Identity;
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, Progress};

use super::discards::{admit_whole_files, is_stopped};
use crate::admission;
use crate::checkout::Checkout;
use crate::error::Result;

/// A commit is about to be the stash's newest entry. Where the command line named no files, it
/// `shows_files` that are about to go.
pub fn admit_entry(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    commit: &CommitId,
    shows_files: bool,
) -> Result<()> {
    let Some(repository) = checkout.world.repository() else {
        return Ok(());
    };
    // Dropping an entry makes an old one the newest.
    if repository.stashes()?.contains(commit) {
        return Ok(());
    }
    if shows_files {
        let paths = repository.changed_paths(&format!("{commit}^2"), commit)?;
        admit_whole_files(checkout, who, &paths)?;
    }
    let (commit, by) = (commit.clone(), who.session.clone());
    (checkout.fleet).defer(move |tx| leases::record_maker(tx, &commit, &by, Timer::ShelvedWork));
    Ok(())
}

/// A command is about to take an entry off the stash, or with `None` all of them.
pub fn admit_taking(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    taken: Option<usize>,
) -> Result<()> {
    let Some(repository) = checkout.world.repository() else {
        return Ok(());
    };
    let entries = repository.stashes()?;
    let _ = checkout.fleet.refresh();
    let owners: Vec<Option<SessionId>> = (checkout.fleet)
        .peek(|tx| (entries.iter().map(|it| tx.ledger.makers.of(it).cloned())).collect());
    let own_entry = (owners.iter()).position(|it| it.iter().any(|it| !who.is_peer_of(it)));
    let of_peers: Vec<(usize, &SessionId)> = (owners.iter().enumerate())
        .filter_map(|(entry, owner)| Some((entry, owner.as_ref()?)))
        .filter(|(entry, owner)| taken.is_none_or(|it| it == *entry) && who.is_peer_of(owner))
        .collect();
    let path = Path::new(".git").join(STASH);
    for &(entry, owner) in &of_peers {
        admission::check(checkout, who, &path, |tx| {
            let is_held =
                (tx.ledger.holds.of_session(owner)).any(|it| it.progress == Progress::Stashed);
            if !leases::is_protected(tx, owner) || !is_stopped(tx.policy, who, is_held) {
                return Ok(());
            }
            let reason = GitReason::TakesStash {
                entry,
                owner,
                own_entry,
            };
            let refusal = reason.refusal(&path.as_path().into(), tx.now);
            Err(leases::refuse_over_work(tx, who, (owner, None), refusal).into())
        })?;
    }
    for (entry, owner) in of_peers {
        let commit = &entries[entry];
        let hint = GitHint::TookStash { owner, commit };
        let (by, owner, wording) = (who.session.clone(), owner.clone(), hint.notice());
        (checkout.fleet).defer(move |tx| leases::tell_of_git(tx, &by, &owner, &wording));
        checkout.tell(who, hint);
    }
    Ok(())
}
