//! Merges the difference between two commits into the files that have uncommitted changes. The
//! client then moves HEAD, and authorship follows as after any other move.

use std::collections::HashMap;
use std::sync::Arc;

use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Problem;
use leasefs_api::wording::git::{move_work_out, take_own_work_back};
use leasefs_api::wording::refusals::Reason;
use leasefs_api::{Failure, PlannedFile, Refusal, RepoPath};
use leasefs_authorship::How;
use leasefs_host::git::GitCommand;
use leasefs_host::sessions::Identity;
use leasefs_host::treatment::is_inside_git;
use leasefs_leases as leases;
use leasefs_syntax::nodes::has_grammar;
use leasefs_syntax::verdict::{self, Conflict};

use super::batch::{in_order, is_same, merge, whole_file};
use super::call::{Answer, Answered, Call};
use super::diff::current_work;
use super::rewrite::{self, Edit, Rewrite, rewrite, together};
use super::target::{is_live, normalized};
use crate::attempt::Base;
use crate::checkout::Checkout;
use crate::committed::file_at;
use crate::world::{Access, FileContent};

/// `returned` has files of `from` with the sessions' work that `to` brings back. What a session
/// has done to those lines since is then no conflict.
pub fn pull(
    call: &mut Call,
    [from, to]: [&str; 2],
    paths: Vec<RepoPath>,
    returned: Vec<PlannedFile>,
) -> Answered {
    let entry = |PlannedFile { path, content }| (path, content);
    let returned: HashMap<RepoPath, Option<FileContent>> =
        returned.into_iter().map(entry).collect();
    let (mut edits, mut refusals, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        // Upstream named these, and git would not check out such a name either.
        if normalized(&path).as_ref() != Some(&path.0) || is_inside_git(&path) {
            return Err(Problem::OutsideMount(&path, &call.root).into());
        }
        call.require(&path, Access::Write)?;
        let checkout = &mut *call.checkout;
        let now = rewrite::current(checkout, &path)?;
        let [before, after] =
            [from, to].map(|it| file_at(checkout, Some(it), &path, || Ok(now.clone())));
        let (before, after) = (before?, after?);
        let mut merge_from =
            |base: &Option<FileContent>| match is_same(base.as_ref(), after.as_ref()) {
                true => Ok(Ok(now.clone())),
                false => merge(checkout, &path, [base, &after, &now].map(Option::as_ref)),
            };
        let merged = match returned.get(&path).map(&mut merge_from).transpose()? {
            Some(Ok(merged)) => Ok(merged),
            _ => merge_from(&before)?.and_then(|new| {
                // Two new files without a grammar would only be put one after the other.
                let is_either = [&after, &now]
                    .iter()
                    .any(|it| is_same(it.as_ref(), new.as_ref()));
                match before.is_some() || is_either || has_grammar(&path) {
                    true => Ok(new),
                    false => Err(whole_file(verdict::Reason::AddedTwice)),
                }
            }),
        };
        targets.push(path.key());
        match merged {
            Ok(new) if is_same(new.as_ref(), now.as_ref()) => {}
            Ok(new) => edits.push(Edit::Write(path.0, new)),
            Err(conflict) => refusals.push(refuse(checkout, &call.who, &path, &conflict)?),
        }
    }
    if let Some(refusal) = together(refusals) {
        return Err(Failure::Refused(refusal.into()));
    }
    // These changes are git's, so they take no leases and only uncommitted work stands in their way.
    let git = Some(GitCommand {
        subcommand: "merge".to_owned(),
        step: Default::default(),
    });
    call.who = Arc::new(Identity {
        git,
        ..Identity::clone(&call.who)
    });
    let edits = Rewrite::new(in_order(edits), Base::Restored, How::Pull);
    let answer = rewrite(call, edits, Success::Pulled.done(targets))?;
    if matches!(answer, Answer::Edit(..)) {
        call.checkout.git.note_pull(to.into(), call.who.process);
    }
    Ok(answer)
}

fn refuse(
    checkout: &mut Checkout,
    who: &Identity,
    path: &RepoPath,
    conflict: &Conflict,
) -> Result<Refusal, Failure> {
    let work = current_work(checkout, path)?;
    let last_owner = work.and_then(|work| work.owners().last().copied().cloned());
    let holder = checkout.fleet.peek(|tx| {
        let edit = conflict
            .id
            .as_ref()
            .and_then(|id| leases::edit_here(tx, id));
        let author = edit
            .filter(|it| it.uncommitted)
            .map(|it| it.session.clone());
        author.or(last_owner.clone()).map(|it| tx.party(&it))
    });
    let address = conflict.address.as_deref();
    let place = &address.map_or_else(|| path.to_string(), str::to_owned);
    let mut reason = Reason::UpstreamMeetsWork {
        place,
        owner: holder.as_ref().map(|it| &*it.session),
    }
    .refusal(path, checkout.now);
    match holder.as_ref().map(|it| &it.session) {
        Some(owner) if !who.is_peer_of(owner) => reason.next = take_own_work_back(place),
        Some(owner) if !is_live(checkout, &owner.as_str().into()) => {
            reason.next[0] = move_work_out(owner)
        }
        _ => {}
    }
    Ok(Refusal {
        node_id: conflict.id.as_ref().map(ToString::to_string),
        address: address.map(str::to_owned),
        holder,
        ..reason
    })
}
