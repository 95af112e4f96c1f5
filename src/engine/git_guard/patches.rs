//! `git apply` unlinks a file before it patches it. If that fails, it warns and renames the new text
//! over the file instead, which can be judged by node. So its unlink of a held file is turned down,
//! and only what follows shows whether the patch meant to delete it.

use std::path::Path;
use std::sync::Arc;

use leasefs_mount::protocol::{Change, Outcome};

use crate::api::RepoPath;
use crate::api::wording::git::{GitHint, GitReason, NotDeleted};
use crate::engine::checkout::Checkout;
use crate::engine::error::Result;
use crate::engine::state::git_runs::Kept;
use crate::engine::{admission, booking, upkeep};
use crate::ids::SessionId;
use crate::leases;
use crate::sessions::{Identity, Process};
use crate::treatment::INDEX_LOCK;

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
    booking::catch_up_on_peers(checkout, &who.session, path)?;
    let holder = |checkout: &Checkout| {
        let held = (checkout.fleet).peek(|tx| leases::blocking_leases(tx, who, path, false));
        held.into_iter().next().map(|lease| lease.session)
    };
    if holder(checkout).is_some() {
        upkeep::catch_up(checkout);
    }
    Ok(holder(checkout))
}

/// Git has exited without patching the file. It reports success whatever becomes of a deletion.
pub fn leave_word_of(checkout: &Checkout, kept: &Kept) {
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
