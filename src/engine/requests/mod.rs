//! Answers what clients ask through `.leasefs/control`.

mod batch;
mod call;
mod commit;
mod diff;
mod hold;
mod look;
mod overview;
mod pull;
mod purge;
mod recover;
mod review;
mod rewrite;
mod sync;
mod talk;
mod target;
mod undo;

use std::path::Path;
use std::time::Duration;

pub use call::{Answer, Answered, Call, Question};
pub use look::{last_refusal, warnings};
pub use rewrite::effect;
pub use target::from_root;

use crate::checkout::Checkout;
use crate::reconcile::{self, Asker};
use crate::{admission, bypass, git_guard, git_state, lease_sync, mail};
use crate::{changes, siblings};
use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Problem;
use leasefs_api::{Failure, Inbox, Reply, Request, Why};
use leasefs_authorship::Text;

/// So many are recorded before saves that are waiting get their turn.
const RECORDED_AT_ONCE: usize = 16;
/// Until the files that a stopped program left missing are back.
const RESTORE_WAIT: Duration = Duration::from_millis(10);

/// How much of what has happened the answer to a request must take into account.
#[derive(PartialEq, Eq)]
enum Needs {
    Nothing,
    /// Commits, exits and new or removed files. A bulk change by one session can tell nobody anything.
    Events,
    /// Every lease.
    Everything,
}

fn needs(request: &Request) -> Needs {
    match request {
        Request::BriefStatus | Request::Why | Request::Tool { .. } | Request::Nodes { .. } => {
            Needs::Nothing
        }
        Request::Inbox { .. }
        | Request::NewRefusal
        | Request::Predict { .. }
        | Request::Intent { .. }
        | Request::Send { .. }
        | Request::Drafts { .. }
        | Request::Draft { .. }
        | Request::Retry { .. }
        | Request::Undo(_)
        | Request::CommitPlan { .. }
        | Request::Checked { .. }
        | Request::Work { .. }
        | Request::Unowned { .. }
        | Request::Batch { .. }
        | Request::CheckCommit { .. }
        | Request::StartRun { .. }
        | Request::EndRun { .. } => Needs::Events,
        _ => Needs::Everything,
    }
}

/// Gives the answer to ask again with, while there is more to do.
fn prepare(call: &mut Call, request: &Request) -> Result<Option<Answer>, Failure> {
    let (checkout, needs) = (&mut *call.checkout, needs(request));
    if needs == Needs::Nothing {
        return Ok(None);
    }
    if reconcile::has_files_to_put_back(checkout) {
        return Ok(Some(Answer::Again(RESTORE_WAIT, Vec::new())));
    }
    for path in checkout.open_files.written_in_place() {
        bypass::read(checkout, &path)?;
    }
    reconcile::settle_files(checkout, Asker::Session(&call.who.session));
    git_state::follow_ignore_rules(checkout);
    git_state::follow_head(checkout);
    // What an earlier run of this name saved must not be recorded to this one.
    let is_reused = matches!(request, Request::StartRun { .. })
        && checkout.lease_sync.has_waiting_saves_of(&call.who.session);
    let is_listing = matches!(request, Request::Status | Request::Overview(_));
    let catch_up = |checkout: &mut Checkout| match needs {
        _ if is_listing => lease_sync::catch_up_outside_bulk(checkout, RECORDED_AT_ONCE),
        Needs::Events if !is_reused && checkout.lease_sync.has_large_backlog() => false,
        _ => lease_sync::catch_up_on(checkout, RECORDED_AT_ONCE),
    };
    let mut has_more =
        catch_up(checkout) || (is_listing && crate::committed::settle_some(checkout));
    if needs == Needs::Everything {
        siblings::each_other(checkout, |other| {
            reconcile::settle_files(other, Asker::Session(&call.who.session));
            has_more = has_more || catch_up(other);
        });
    }
    if !has_more && needs == Needs::Everything {
        reconcile::catch_up_others(checkout);
    }
    let needs_conflicts = is_listing
        || matches!(
            request,
            Request::Checked { .. } | Request::CommitPlan { .. }
        );
    if has_more || (needs_conflicts && !changes::compare(checkout)) {
        return Ok(Some(Answer::Again(Duration::ZERO, Vec::new())));
    }
    reconcile::sweep(checkout);
    Ok(None)
}

/// HEAD's file with only this session's work in it.
pub fn version_of_session(checkout: &mut Checkout, path: &Path, session: &str) -> Option<Text> {
    let mut read = || {
        let Some(work) = diff::current_work(checkout, path)? else {
            return Ok(checkout.world.read(path)?);
        };
        let view = commit::only(checkout, path, &work, &|it| **it == *session)?;
        checkout.history.content(view.state)
    };
    let file = crate::report("reading a session's work", read())??;
    (!file.is_symlink()).then_some(file.text)
}

pub fn answer(call: &mut Call, request: Request) -> Answered {
    let answer = prepare(call, &request)?.map_or_else(|| dispatch(call, request), Ok);
    if let Err(Failure::Refused(refusal)) = &answer {
        let refusals = &mut call.checkout.refusals;
        refusals.remember(&call.who, refusal);
        // The answer itself explains it, so no hook need do so again.
        refusals.take_for_hook(&call.who.session);
        admission::note_refused_node(call.checkout, &call.who, refusal);
    }
    answer
}

fn dispatch(call: &mut Call, request: Request) -> Answered {
    let why = |refusal| Ok(Reply::Why(Why { refusal }).into());
    let to = call.checkout.fleet.peek(|tx| tx.now);
    if matches!(request, Request::Why | Request::NewRefusal) {
        mail::withdraw_refusal(call.checkout, &call.who.session);
    }
    match request {
        Request::Status => Ok(look::status(call).into()),
        Request::BriefStatus => Ok(Reply::Status(look::status_without_lists(call)).into()),
        Request::Overview(query) => overview::overview(call, &query),
        Request::DraftOfNode {
            session,
            path,
            node_id,
        } => overview::draft_of_node(call, &session, &path, &node_id),
        Request::Order(order) => overview::order(call, &order),
        Request::Nodes { path } => look::nodes(call, &path),
        Request::Why => why(look::last_refusal(call.checkout, &call.who.session)),
        Request::NewRefusal => why(call.checkout.refusals.take_for_hook(&call.who.session)),
        Request::Inbox { peek } => {
            let sentinel_events = look::inbox(call, peek);
            Ok(Reply::Inbox(Inbox { sentinel_events }).into())
        }
        Request::Log(query) => Ok(Answer::FromLog(Question::Entries(query))),
        Request::Report { window } => Ok(Answer::FromLog(Question::Report { window, to })),
        Request::Trends { window, buckets } => Ok(Answer::FromLog(Question::Trends {
            window,
            to,
            buckets,
        })),

        Request::Claim { target } => hold::claim(call, &target),
        Request::Release { target, force } => hold::release(call, target.as_ref(), force),
        Request::Wait { target } => hold::wait(call, &target),
        Request::StopWaiting => hold::stop_waiting(call),
        Request::Snapshot { path } => hold::snapshot(call, &path),
        Request::Intent { text } => hold::intent(call, &text),

        Request::Drafts {
            replaced,
            path,
            limit,
        } => recover::drafts(call, replaced, path.as_ref(), limit),
        Request::Draft { id } => recover::draft(call, id),
        Request::Retry { id, exact, through } => recover::retry(call, id, exact, through),
        Request::Diff { session } => diff::diff(call, session.as_deref()),
        Request::Purge { path } => purge::purge(call, &path),
        Request::Undo(scope) => undo::undo(call, &scope),
        Request::Adopt { session, to } => {
            call.checkout.change.note_owners_changed();
            undo::adopt(call, &session, to.as_deref())
        }
        Request::CommitPlan { session } => {
            let plan = commit::plan(call, session.as_deref())?;
            changes::admit_commit(call.checkout, &call.who, session.as_deref()).map(|()| plan)
        }
        Request::Checked { checked, failures } => {
            changes::record_check(call.checkout, &checked, failures)?;
            call::done(Success::Noted, checked)
        }
        Request::Work { session } => commit::work(call, session.as_deref()),
        Request::Batch { files, session } => batch::batch(call, files, session.as_deref()),
        Request::Pull {
            from,
            to,
            paths,
            returned,
        } => pull::pull(call, [&from, &to], paths, returned),
        Request::Unowned { session, paths } => {
            Ok(Reply::Unowned(git_guard::unowned(call.checkout, &session, paths)).into())
        }
        Request::CheckCommit { files } => commit::check(call, &files),
        Request::Sync { path } => sync::sync(call, path.as_ref()),

        Request::Send { session, text } => talk::send(call, &session, &text),
        Request::Watch { target } => talk::watch(call, &target),
        Request::Yield { target } => talk::ask_to_yield(call, &target),
        Request::Handoffs => Ok(talk::handoffs(call).into()),
        Request::Decide {
            negotiation,
            decision,
        } => talk::decide(call, negotiation, decision),
        Request::SimulateCollision { node, peer_agent } => {
            talk::simulate_collision(call, node, &peer_agent)
        }

        Request::StartRun { intent, human, .. } => hold::start_run(call, intent, human),
        Request::EndRun { session } => hold::end_run(call, session.into()),
        Request::Tool { id, running, .. } => hold::tool(call, id, running),
        Request::Predict { path, text } => hold::predict(call, &path, text),
        Request::EndChat => hold::end_chat(call),
        Request::Sweep => hold::sweep(call),
        Request::Checkout => Ok(Reply::Checkout(Path::new("").into()).into()),
        Request::Restart => Err(Problem::Unreadable("it is for the front").into()),
    }
}
