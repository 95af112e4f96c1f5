//! Commits that hold one session's work and no peer's.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::answers::{Remark, Success};
use leasefs_api::wording::errors::Problem;
use leasefs_api::wording::work::place;
use leasefs_api::{CommitPlan, Failure, PlannedFile, Reply, RepoPath, StagedFile};
use leasefs_authorship::views::{self, Chosen, View};
use leasefs_authorship::{State, Work};
use leasefs_host::sessions::acts_for;
use leasefs_leases::{self as leases, Lease, Progress};
use leasefs_syntax::nodes::Version;

use super::call::{Answered, Call, done};
use super::diff::current_work;
use super::target;
use crate::checkout::Checkout;
use crate::error::SaveError;
use crate::git_guard;
use crate::large_file::is_stand_in;
use crate::lease_sync::{self, fingerprint_in};
use crate::world::{Access, FileContent, source_text};

/// HEAD's file with only the chosen sessions' work, and what of others' it cannot do without.
pub fn only(
    checkout: &mut Checkout,
    path: &Path,
    work: &Work,
    chosen: Chosen,
) -> Result<View, SaveError> {
    if checkout.is_leased(path) {
        Ok(views::only(
            path,
            work,
            chosen,
            &mut checkout.history.texts(),
        )?)
    } else {
        Ok(views::whole(work, chosen))
    }
}

fn version_of(
    checkout: &mut Checkout,
    path: &Path,
    state: State,
) -> Result<std::sync::Arc<Version>, SaveError> {
    let text = source_text(checkout.history.content(state)?.as_ref());
    Ok(lease_sync::file(checkout, path)?.read_as(text))
}

pub fn plan(call: &mut Call, session: Option<&str>) -> Answered {
    let session = session.map(|it| target::session_to_act_for(call, it));
    let session = session.transpose()?;
    git_guard::admit_branch(call.checkout, &call.who)?;
    files_of(call, session, guard_live_work)
}

/// To look at a session's work takes nothing from anyone.
pub fn work(call: &mut Call, session: Option<&str>) -> Answered {
    let session = session.map(|it| target::session(call.checkout, it));
    files_of(call, session.transpose()?, |_, _, _, _| Ok(()))
}

/// `guard` rules on each file in which the work sits on others' lines.
fn files_of(
    call: &mut Call,
    session: Option<SessionId>,
    guard: impl Fn(&mut Checkout, &RepoPath, &Work, &View) -> Result<(), Failure>,
) -> Answered {
    call.checkout
        .world
        .repository()
        .ok_or(Problem::NoRepository)?;
    let session = session.unwrap_or_else(|| call.who.session.clone());
    let chosen = &|owner: &SessionId| acts_for(owner, &session);
    let mut plan = CommitPlan {
        session: session.to_string(),
        head: call
            .checkout
            .git
            .position()
            .commit
            .as_ref()
            .map(ToString::to_string),
        ..CommitPlan::default()
    };
    let mut with_unowned = Vec::new();
    for path in call.checkout.authorship.paths_of(chosen) {
        let Some(work) = current_work(call.checkout, &path)? else {
            continue;
        };
        let view = only(call.checkout, &path, &work, chosen)?;
        if view.state == work.base {
            continue;
        }
        call.require(&path, Access::Read)?;
        let path = RepoPath(path);
        if work.has_unowned() && !view.entangled.contains(&None) {
            with_unowned.push(path.to_string());
        }
        if !view.entangled.is_empty() {
            guard(call.checkout, &path, &work, &view)?;
            plan.notes
                .push(Remark::TakesLines(&place(&path, &view.nodes), &view.entangled).to_string());
        }
        let content = call.checkout.history.content(view.state)?;
        if content.as_ref().is_some_and(|it| is_stand_in(&it.text)) {
            return Err(Problem::TooLargeToCommit(&path).into());
        }
        // Half of a peer's move would leave the file in two places.
        let is_own = |origin: &RepoPath| {
            (call.checkout.authorship.get(origin))
                .is_some_and(|it| it.owners().into_iter().any(chosen))
        };
        let origin = work
            .moved
            .map(|it| it.from)
            .filter(|it| !is_own(it) && call.checkout.world.kind(it).is_none());
        plan.files.extend(origin.map(|path| PlannedFile {
            path,
            content: None,
        }));
        plan.files.push(PlannedFile { path, content });
    }
    if !with_unowned.is_empty() {
        plan.notes
            .push(Remark::LeavesUnowned(&with_unowned).to_string());
    }
    Ok(Reply::CommitPlan(plan).into())
}

/// A peer's lines may come along, but not those of a node that it still holds, nor its move.
fn guard_live_work(
    checkout: &mut Checkout,
    path: &RepoPath,
    work: &Work,
    view: &View,
) -> Result<(), Failure> {
    let mut movers = work.moved.iter().flat_map(|it| it.by.iter().flatten());
    let is_at_work = |it: &&SessionId| {
        view.entangled.iter().flatten().any(|owner| owner == *it) && target::is_live(checkout, it)
    };
    if let Some(mover) = movers.find(is_at_work) {
        return Err(Problem::SitsOnLiveWork(&path.to_string(), mover).into());
    }
    if !checkout.is_leased(path) {
        return Ok(());
    }
    let (head, planned) = (
        version_of(checkout, path, work.base)?,
        version_of(checkout, path, view.state)?,
    );
    let holder = checkout.fleet.peek(|tx| {
        let is_taken = |lease: &&Lease| {
            lease.checkout == *tx.here
                && lease.progress == Progress::Uncommitted
                && view
                    .entangled
                    .iter()
                    .flatten()
                    .any(|it| *it == lease.session)
                && fingerprint_in(&head, &lease.node) != fingerprint_in(&planned, &lease.node)
        };
        leases::leases_in(tx, path)
            .find(is_taken)
            .map(|lease| lease.session.clone())
    });
    holder.map_or(Ok(()), |holder| {
        Err(Problem::SitsOnLiveWork(&place(path, &view.nodes), &holder).into())
    })
}

/// For the pre-commit hook.
pub fn check(call: &mut Call, files: &[StagedFile]) -> Answered {
    let (checkout, who) = (&mut *call.checkout, &call.who);
    lease_sync::index_calls(checkout);
    let _ = checkout.fleet.refresh();
    git_guard::admit_branch(checkout, who)?;
    for StagedFile { path, blob } in files {
        let Some(work) = checkout.authorship.get(path) else {
            continue;
        };
        if work.owners().into_iter().any(|it| who.is_peer_of(it)) {
            let mode = work.top().map(|it| it.mode).unwrap_or_default();
            let repository = checkout.world.repository().ok_or(Problem::NoRepository)?;
            let staged = blob.as_ref().map(|id| repository.blob(id, path));
            let staged = staged.transpose().map_err(SaveError::from)?.flatten();
            let staged = staged.map(|text| FileContent::new(text, mode));
            git_guard::admit_staged(checkout, who, path, staged.as_ref())?;
        }
    }
    checkout.git.note_commit_checked(&who.session);
    done(Success::CommitIsOwn, Vec::new())
}
