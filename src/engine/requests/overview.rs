//! The dashboard's two requests: all that it shows of the present, and a person's orders.

use std::collections::BTreeMap;
use std::time::Duration;

use leasefs_api::{
    AuthoredChange, Cause, Done, Failure, Order, Overview, OverviewQuery, Page, Reply, RepoPath,
    Scope, Status, Tries, WorkSummary, WorkView,
};
use leasefs_leases::timers::earlier;
use leasefs_leases::{self as leases, NodeRef};
use leasefs_store::{DraftGroup, EntryState, Filter};

use super::call::{Answered, Call};
use super::diff::whole_diff;
use super::{look, recover, target};
use crate::checkout::Checkout;
use crate::history::Landed;
use crate::lease_sync;
use crate::world::Access;

const DRAFTS_A_PAGE: usize = 10;
const DRAFTS_SEARCHED: u32 = 20;
/// A session is stuck once it has been refused a file so often within this span, and has landed
/// nothing there since.
const STUCK_TRIES: usize = 3;
const STUCK_SPAN: Duration = Duration::from_secs(10 * 60);

pub fn overview(call: &mut Call, query: &OverviewQuery) -> Answered {
    let scope = &query.scope;
    call.checkout.lease_sync.want_everything();
    let mut work = look::work(call.checkout);
    let mut query = query.clone();
    (query.ended).extend(
        work.iter()
            .map(|it| it.session.clone())
            .chain(scope.session.clone()),
    );
    let survey = call.checkout.fleet.peek(|tx| leases::survey(tx, &query));
    let mut outlines = BTreeMap::new();
    for lease in &survey.leases.rows {
        if !outlines.contains_key(&lease.path)
            && let Ok((path, version)) = target::file(call, &call.root.join(&*lease.path))
        {
            let nodes = look::node_views(call.checkout, &path, &version);
            outlines.insert(lease.path.clone(), nodes);
        }
    }
    let summaries = work.iter_mut().map(|view| narrow(view, scope)).collect();
    work.retain(|view| scope.session.as_ref() == Some(&view.session));
    let (drafts, stuck) = tries(call, &query)?;
    let overview = Overview {
        status: Status {
            work,
            ..look::status_with_conflicts(call)
        },
        survey,
        outlines,
        work: summaries,
        drafts,
        stuck,
    };
    Ok(Reply::Overview(Box::new(overview)).into())
}

/// Sums up all of a session's files, and leaves it those in scope.
fn narrow(view: &mut WorkView, scope: &Scope) -> WorkSummary {
    let (files, broken) = (
        view.files.len(),
        view.files.iter().filter(|it| it.broke_it).count(),
    );
    (view.files).retain(|file| scope.includes(&[&view.session], &[&file.path.to_string_lossy()]));
    WorkSummary {
        session: view.session.clone(),
        ended: view.ended,
        files,
        broken,
        is_in_scope: !view.files.is_empty(),
    }
}

/// One page of everyone's tries, and those of the sessions that are stuck.
fn tries(call: &Call, query: &OverviewQuery) -> Result<(Page<Tries>, Vec<Tries>), Failure> {
    let checkout = &*call.checkout;
    let mut groups = checkout
        .history
        .journal()
        .draft_groups(earlier(checkout.now, STUCK_SPAN))?;
    groups.retain(|group| call.may(&group.path, Access::Read));
    let mut stuck = Vec::new();
    for group in groups.iter().filter(|it| it.recent >= STUCK_TRIES) {
        if target::is_live(checkout, &group.session) && is_still_blocked(checkout, group)? {
            let count = tries_in_a_row(checkout, group)?;
            stuck.extend(described(checkout, group, count).filter(|_| count >= STUCK_TRIES));
        }
    }
    stuck.sort_by_key(|it| (it.latest.session.clone(), it.latest.path.clone()));
    groups.retain(|group| {
        // The reason names the node, and only a search needs it.
        let latest = (!query.scope.search.is_empty()).then(|| described(checkout, group, 0));
        let reason = latest
            .flatten()
            .map(|it| it.latest.reason)
            .unwrap_or_default();
        query
            .scope
            .includes(&[&group.session], &[&group.path.to_string_lossy(), &reason])
    });
    let page = Page::of(groups, query.draft_page, DRAFTS_A_PAGE);
    Ok((
        page.filter_map(|group| described(checkout, &group, group.count)),
        stuck,
    ))
}

/// False once the lease or zone that refused the last try is out of the way.
fn is_still_blocked(checkout: &Checkout, group: &DraftGroup) -> Result<bool, Failure> {
    let latest = checkout.history.journal().get(group.latest)?;
    let Some(refusal) = latest.and_then(|it| Landed::from(it).details.refusal) else {
        return Ok(true);
    };
    let (session, path) = (&group.session, &group.path);
    Ok(checkout.fleet.peek(|tx| {
        let lease = (refusal.node_id.as_deref().zip(refusal.address.as_deref())).and_then(
            |(id, address)| {
                leases::peer_lease_on(tx, session, &NodeRef::new(&id.into(), address, path))
            },
        );
        match refusal.cause {
            Cause::Zone => {
                leases::peer_zone_over(tx, session, path).is_some()
                    && !leases::leases_in(tx, path)
                        .any(|it| it.session == *session && it.since > refusal.at)
            }
            Cause::Held => lease.is_some(),
            _ => lease.is_some() || refusal.held_since.is_none(),
        }
    }))
}

pub fn draft_of_node(call: &mut Call, session: &str, path: &RepoPath, node_id: &str) -> Answered {
    call.require(path, Access::Read)?;
    let checkout = &mut *call.checkout;
    let filter = Filter {
        states: &[EntryState::Refused, EntryState::Partial],
        path: Some(path),
        session: Some(session),
        limit: DRAFTS_SEARCHED,
        ..Filter::default()
    };
    for Landed { entry, .. } in recover::find(checkout, &filter)? {
        let texts = [
            checkout.history.text(entry.before)?,
            checkout.history.text(entry.after)?,
        ];
        let file = lease_sync::file(checkout, path)?;
        let [base, draft] = texts.map(|text| file.read_as(text));
        let nodes = [&base, &draft]
            .into_iter()
            .flat_map(|it| target::refs(path, it));
        let mut nodes = nodes.chain([NodeRef::of_file(path)]);
        let Some(node) = nodes.find(|it| *it.id.0 == *node_id) else {
            continue;
        };
        let diff = whole_diff(&base, &draft, &node);
        if !diff.is_empty() {
            let change = AuthoredChange {
                session: session.to_owned(),
                path: node.path,
                node_id: node_id.to_owned(),
                address: node.address,
                diff,
            };
            return Ok(Reply::Diff(vec![change]).into());
        }
    }
    Ok(Reply::Diff(Vec::new()).into())
}

fn tries_in_a_row(checkout: &Checkout, group: &DraftGroup) -> Result<usize, Failure> {
    let entries = checkout.history.journal().find(&Filter {
        path: Some(&group.path),
        session: Some(&group.session),
        since: Some(earlier(checkout.now, STUCK_SPAN)),
        ..Filter::default()
    })?;
    let is_refused = |state| matches!(state, EntryState::Refused | EntryState::Partial);
    Ok(entries.iter().take_while(|it| is_refused(it.state)).count())
}

fn described(checkout: &Checkout, group: &DraftGroup, count: usize) -> Option<Tries> {
    let latest = recover::view(&checkout.history.journal().get(group.latest).ok()??.into());
    Some(Tries { latest, count })
}

pub fn order(call: &Call, order: &Order) -> Answered {
    let message = (call.checkout.fleet).transact(|tx| leases::obey(tx, &call.who, order))??;
    Ok(Reply::Done(Done {
        message,
        ..Done::default()
    })
    .into())
}
