//! Requests that report.

use std::collections::BTreeMap;
use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::hints::Warning;
use leasefs_api::{
    Event, MountView, NodeView, Party, Refusal, Reply, RepoPath, SessionView, Status, WorkFile,
    WorkView,
};
use leasefs_authorship::{Owner, Work, views};
use leasefs_host::sessions::Origin;
use leasefs_leases::{self as leases, Lease, NodeRef, Zone};
use leasefs_store::{EntryState, Filter};
use leasefs_syntax::nodes::Version;

use super::call::{Answered, Call};
use super::target;
use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::error::{Result, report};
use crate::history::Landed;
use crate::{changes, lease_sync, siblings};

pub fn warnings(checkout: &Checkout) -> Vec<String> {
    let disabled = (!checkout.policy().enabled).then(|| Warning::Disabled.to_string());
    let known = checkout.outbox.warnings();
    known
        .chain(checkout.fleet.trouble())
        .chain(disabled)
        .collect()
}

pub fn status(call: &mut Call) -> Reply {
    let (work, mut status) = (work(call.checkout), status_with_conflicts(call));
    call.checkout.fleet.peek(|tx| {
        let live = tx.ledger.holds.iter().filter(|lease| lease.is_live(tx.now));
        status.leases = live.map(Lease::view).collect();
        status.zones = tx.ledger.zones.iter().map(Zone::view).collect();
    });
    siblings::each(call.checkout, |it| {
        status.leases.extend(lease_sync::waiting_leases(it))
    });
    Reply::Status(Status { work, ..status })
}

pub fn status_with_conflicts(call: &Call) -> Status {
    let mut status = status_without_lists(call);
    status.warnings.extend(changes::warnings(call.checkout));
    (call.checkout.fleet).peek(|tx| {
        status.conflicts = tx
            .ledger
            .conflicts
            .iter()
            .map(|it| it.view.clone())
            .collect()
    });
    status
}

/// With no leases, zones or work.
pub fn status_without_lists(call: &Call) -> Status {
    let (checkout, who) = (&*call.checkout, &call.who);
    let (mount, warnings) = (&checkout.mount, warnings(checkout));
    let store = if checkout.fleet.is_remote {
        "postgresql"
    } else {
        "sqlite"
    };
    checkout.fleet.peek(|tx| {
        let ledger = &tx.ledger;
        let unregistered = || Party {
            session: who.session.to_string(),
            agent_kind: who.kind.clone(),
            intent: who.intent.clone(),
        };
        let sessions = ledger.presence.iter().map(|session| SessionView {
            party: session.party.clone(),
            checkout: session.checkout.to_string(),
            branch: leases::branch_of(tx, &session.checkout),
            started: session.started,
            last_active: session.last_active,
            chat_id: session.chat_id.clone(),
            may_be_several_chats: session.may_be_several_chats,
        });
        Status {
            mount: MountView {
                pid: mount.front_pid,
                engine_pid: mount.engine_pid,
                root: mount.point.as_path().into(),
                source: mount.source.as_path().into(),
                branch: leases::branch_of(tx, tx.here),
                store: store.to_owned(),
                mode: tx.policy.mode.to_string(),
                autonomy_level: tx.policy.autonomy_level.to_string(),
            },
            you: (ledger.presence.get(&who.session))
                .filter(|it| who.origin != Origin::Person || it.party.agent_kind == who.kind)
                .map_or_else(unregistered, |it| it.party.clone()),
            you_are_a_person: who.origin == Origin::Person,
            sessions: sessions.collect(),
            leases: Vec::new(),
            zones: Vec::new(),
            work: Vec::new(),
            conflicts: Vec::new(),
            warnings,
        }
    })
}

pub fn work(checkout: &mut Checkout) -> Vec<WorkView> {
    let mut by_session: BTreeMap<SessionId, Vec<WorkFile>> = BTreeMap::new();
    for path in checkout.authorship.paths_of(|_| true) {
        let settled = report(
            "settling a file's work",
            settle_work(checkout, &path, false),
        );
        let Some(work) = settled.flatten().filter(|_| checkout.is_governed(&path)) else {
            continue;
        };
        let syntax_error_owner =
            report("parsing a file", syntax_error_owner(checkout, &path, &work)).flatten();
        for owner in work.owners() {
            by_session.entry(owner.clone()).or_default().push(WorkFile {
                sent: Vec::new(),
                path: path.as_path().into(),
                parses: syntax_error_owner.is_none(),
                broke_it: syntax_error_owner.iter().flatten().any(|it| it == owner),
            });
        }
    }
    let view = |(session, files): (SessionId, _)| WorkView {
        ended: !target::is_live(checkout, &session),
        session: session.to_string(),
        files,
    };
    by_session.into_iter().map(view).collect()
}

fn syntax_error_owner(checkout: &mut Checkout, path: &Path, work: &Work) -> Result<Option<Owner>> {
    let text = work.top().map(|file| file.text);
    if let Some(known) = checkout.syntax_error_owners.get(path, text) {
        return Ok(known.clone());
    }
    if checkout.lease_sync.is_waiting(path) {
        return Ok(None);
    }
    let is_parsed = checkout.is_leased(path);
    let found =
        is_parsed.then(|| views::syntax_error_owner(path, work, &mut checkout.history.texts()));
    let found = found.transpose()?.flatten();
    checkout
        .syntax_error_owners
        .set(path.to_owned(), text, found.clone());
    Ok(found)
}

pub fn nodes(call: &mut Call, typed: &RepoPath) -> Answered {
    let (path, version) = target::file(call, typed)?;
    Ok(Reply::Nodes(node_views(call.checkout, &path, &version)).into())
}

pub fn node_views(checkout: &Checkout, path: &Path, version: &Version) -> Vec<NodeView> {
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', version.text()).collect();
    let line_of = |byte: usize| line_ends.partition_point(|end| *end < byte) + 1;
    checkout.fleet.peek(|tx| {
        let zone = tx.ledger.zones.iter().find(|zone| zone.glob.matches(path));
        let views = version.nodes().iter().map(|node| NodeView {
            zone_holder: zone.map(|zone| zone.session.to_string()),
            node_id: node.id.to_string(),
            address: node.address.to_string(),
            kind: node.kind.to_owned(),
            start_byte: node.range.start,
            end_byte: node.range.end,
            start_line: line_of(node.range.start),
            end_line: line_of(node.range.end.saturating_sub(1).max(node.range.start)),
            holder: leases::lease_on(tx, &NodeRef::of_node(node, version, path))
                .map(|lease| lease.session.to_string()),
        });
        views.collect()
    })
}

/// While the store is down, notices are shown without being marked, and so come again.
pub fn inbox(call: &Call, peek: bool) -> Vec<Event> {
    let (fleet, who) = (&call.checkout.fleet, &call.who);
    let deliver = || {
        fleet.transact_if_changing(|tx| {
            if matches!(who.origin, Origin::Named | Origin::Agent) {
                leases::mark_present(tx, who);
            }
            leases::deliver(tx, &who.session)
        })
    };
    let delivered = (!peek).then(deliver).and_then(std::result::Result::ok);
    delivered.unwrap_or_else(|| fleet.peek(|tx| leases::unread(tx, &who.session)))
}

/// After a restart, the refusal that is stored with the session's last draft.
pub fn last_refusal(checkout: &Checkout, session: &SessionId) -> Option<Refusal> {
    checkout.refusals.last(session).or_else(|| {
        let filter = Filter {
            states: EntryState::DRAFTS,
            session: Some(session),
            limit: 1,
            ..Filter::default()
        };
        let Landed { entry, details } =
            checkout.history.journal().find(&filter).ok()?.pop()?.into();
        Some(Refusal {
            draft: Some(entry.id.0),
            ..*details.refusal?
        })
    })
}
