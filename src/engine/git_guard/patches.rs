//! `git apply` unlinks a file before it patches it. If that fails, it warns and renames the new text
//! over the file instead, which can be judged by node. So its unlink of a held file is turned down,
//! and only what follows shows whether the patch meant to delete it.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::SessionId;
use leasefs_api::wording::git::{GitHint, GitReason, NotDeleted};
use leasefs_host::sessions::{Identity, Process};
use leasefs_host::treatment::INDEX_LOCK;
use leasefs_leases as leases;
use leasefs_mount::protocol::{Change, Outcome};

use super::runs::Kept;
use crate::checkout::Checkout;
use crate::error::Result;
use crate::{admission, lease_sync, reconcile};

pub fn admit(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    process: Process,
    change: &Change,
) -> Result<Option<Outcome>> {
    let holder = match change {
        Change::Remove { path } => holder_in(checkout, who, path.as_ref())?,
        _ => None,
    };
    let run = checkout.git_runs.by_process.entry(process).or_default();
    match (change, holder) {
        (Change::Remove { path }, Some(holder)) => {
            let (who, path) = (Arc::clone(who), RepoPath(path.into()));
            let kept = Kept { who, path, holder };
            run.kept.push(kept.clone());
            checkout.tell(&kept.who, GitHint::PatchKeepsFile(wording_of(&kept)));
            return Ok(Some(Outcome::Fail(libc::EACCES)));
        }
        // With `--index`, git would stage a deletion that has not happened.
        (Change::Rename { from, .. }, _) if from == INDEX_LOCK => {
            if let Some(kept) = run.kept.pop() {
                let reason = GitReason::PatchDeletes(wording_of(&kept));
                let refusal = reason.refusal(&kept.path, checkout.now);
                return Err(admission::refuse_with(checkout, who, &refusal));
            }
        }
        (Change::Rename { to, .. }, _) => run.kept.retain(|it| it.path.as_os_str() != to),
        _ => {}
    }
    Ok(None)
}

fn holder_in(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<Option<SessionId>> {
    if !checkout.is_governed(path) {
        return Ok(None);
    }
    let ledger = lease_sync::ledger_for(checkout, &who.session, path)?;
    let holder = || {
        let held = ledger.peek(|tx| leases::blocking_leases(tx, who, path, false));
        held.into_iter().next().map(|lease| lease.session)
    };
    if holder().is_some() {
        reconcile::catch_up(checkout);
    }
    Ok(holder())
}

/// Git has exited without patching the file. It reports success whatever becomes of a deletion.
pub fn notify_of(checkout: &Checkout, kept: &Kept) {
    if !checkout.refusals.has_stopped(kept.who.process) {
        let (session, wording) = (kept.who.session.clone(), wording_of(kept).notice());
        (checkout.fleet).defer(move |tx| leases::tell_of_git(tx, &session, &session, &wording));
    }
}

fn wording_of(kept: &Kept) -> NotDeleted<'_> {
    NotDeleted {
        path: &kept.path,
        holder: &kept.holder,
    }
}
