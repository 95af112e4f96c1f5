//! Requests that take or end holds, and that start or end sessions.

use std::collections::HashSet;
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::{Denial, Problem};
use leasefs_api::{Bytes, Failure, Party, Reply, RepoPath, Resolution, Snapshot, Wait};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_leases::{self as leases, Glob, NodeRef, Watched};
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{self, Context};

use super::call::{Answered, Call, done};
use super::diff::whole_diff;
use super::look::node_views;
use super::target::{self, Target, target};
use crate::admission::{self, Refused};
use crate::attempt::{Attempt, Base};
use crate::world::Access;
use crate::{large_file, save};

const LONGEST_INTENT: usize = 500;

fn addresses(nodes: Vec<NodeRef>) -> Vec<String> {
    nodes.into_iter().map(|node| node.address).collect()
}

pub fn claim(call: &mut Call, typed: &RepoPath) -> Answered {
    let Target { what, nodes } = target(call, typed)?;
    let zone = match &what {
        Watched::Glob(glob) => Some(glob.clone()),
        // A file with no node yet can only be held as a path.
        Watched::File(path) if nodes.is_empty() => {
            Glob::try_from(globset::escape(&path.key())).ok()
        }
        _ => None,
    };
    admission::ask(call.checkout, &call.who, typed, |tx| {
        match &zone {
            Some(glob) => leases::claim_zone(tx, &call.who, glob)?,
            None => leases::claim(tx, &call.who, &nodes)?,
        }
        Ok(((), true))
    })?;
    match zone {
        Some(glob) => done(Success::ClaimedZone, vec![glob.text().to_owned()]),
        None => done(Success::Claimed, addresses(nodes)),
    }
}

pub fn release(call: &mut Call, typed: Option<&RepoPath>, force: bool) -> Answered {
    if force && call.who.origin != Origin::Person {
        return Err(Denial::BreakLease.into());
    }
    if force && typed.is_none() {
        return Err(Problem::ForceWithoutTarget.into());
    }
    let what = typed
        .map(|typed| target(call, typed))
        .transpose()?
        .map(|it| it.what);
    let covers_node = |node: &NodeRef| what.as_ref().is_none_or(|what| what.covers(node));
    let covers_zone = |zone: &Glob| match &what {
        Some(Watched::Glob(glob)) => glob == zone || glob.matches(zone.text().as_ref()),
        Some(Watched::File(path)) => zone.text() == globset::escape(&path.key()),
        Some(Watched::Node(node)) => {
            node.is_file() && zone.text() == globset::escape(&node.path.key())
        }
        None => true,
    };
    let (ended, other) = call.checkout.fleet.transact(|tx| {
        let ended = leases::release(tx, &call.who.session, force, &covers_node, &covers_zone);
        let zones = tx
            .ledger
            .zones
            .iter()
            .filter(|zone| covers_zone(&zone.glob));
        let held = tx
            .ledger
            .holds
            .iter()
            .filter(|lease| covers_node(&lease.node));
        let mut holders = held
            .map(|it| &it.session)
            .chain(zones.map(|it| &it.session));
        (ended, what.as_ref().and_then(|_| holders.next()).cloned())
    })?;
    match other {
        _ if !ended.is_empty() => done(Success::Released, ended),
        Some(holder) => Err(Denial::NotYourLease(&holder).into()),
        None => done(Success::NothingHeld, ended),
    }
}

pub fn wait(call: &mut Call, typed: &RepoPath) -> Answered {
    let Target { what, nodes } = target(call, typed)?;
    if matches!(what, Watched::Glob(_)) {
        return Err(Problem::WaitForFolder.into());
    }
    let holder =
        (call.checkout.fleet).transact_if_changing(|tx| leases::wait(tx, &call.who, &nodes))??;
    let diff = holder
        .is_none()
        .then(|| changes_since_read(call, &nodes))
        .transpose()?;
    for node in nodes.iter().filter(|_| holder.is_none()) {
        (call.checkout).note_shown(&call.who.session, &node.path, &node.id);
    }
    let wait = Wait {
        held: holder.is_none(),
        targets: addresses(nodes),
        holder,
        diff: diff.unwrap_or_default(),
    };
    Ok(Reply::Wait(wait).into())
}

/// What has become of the nodes since the caller read their file, or else since HEAD.
fn changes_since_read(call: &mut Call, nodes: &[NodeRef]) -> Result<String, Failure> {
    let Some(node) = nodes.first().filter(|it| call.may(&it.path, Access::Read)) else {
        return Ok(String::new());
    };
    let view = save::view(
        call.checkout,
        &Attempt::new(&call.who, Base::Read),
        &node.path,
    )?;
    let oldest = view
        .history
        .first()
        .map_or(&view.current, |past| &past.version);
    let named: HashSet<&NodeId> = nodes.iter().map(|it| &it.id).collect();
    let is_part = |it: &NodeRef| {
        it.id != node.id && (node.is_file() || it.within.iter().any(|id| named.contains(id)))
    };
    let wholes: Vec<&NodeRef> = nodes.iter().filter(|it| !is_part(it)).collect();
    let shows_change = |base: &Arc<Version>| {
        let diffs = (wholes.iter()).map(|node| whole_diff(base, &view.current, node));
        Some(diffs.collect::<String>()).filter(|diff| !diff.is_empty())
    };
    // A refused saver has usually read the holder's text already, and is still shown the change.
    Ok(shows_change(view.base())
        .or_else(|| shows_change(oldest))
        .unwrap_or_default())
}

pub fn stop_waiting(call: &Call) -> Answered {
    (call.checkout.fleet).transact(|tx| leases::stop_waiting(tx, &call.who.session))?;
    done(Success::StoppedWaiting, Vec::new())
}

pub fn snapshot(call: &mut Call, typed: &RepoPath) -> Answered {
    let (path, version) = target::file(call, typed)?;
    let (key, nodes, who) = (
        path.as_path().into(),
        target::refs(&path, &version),
        &call.who,
    );
    let fleet = &call.checkout.fleet;
    let blocked = fleet.transact(|tx| leases::snapshot(tx, who, &key, &nodes))?;
    let mut views = node_views(call.checkout, &path, &version);
    let zone_owner = fleet.peek(|tx| {
        Some(
            leases::peer_zone_over(tx, &who.session, &path)?
                .session
                .to_string(),
        )
    });
    for view in &mut views {
        view.holder = zone_owner.clone().or(view.holder.take());
    }
    let (held, free) =
        (views.into_iter()).partition(|it| it.holder.iter().any(|it| **it != *who.session));
    Ok(Reply::Snapshot(Snapshot {
        blocked,
        held,
        free,
    })
    .into())
}

pub fn intent(call: &Call, text: &str) -> Answered {
    let text = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    if text
        .iter()
        .any(|text| text.chars().count() > LONGEST_INTENT)
    {
        return Err(Problem::LongIntent(LONGEST_INTENT).into());
    }
    let success = text
        .as_ref()
        .map_or(Success::IntentCleared, |_| Success::IntentSet);
    (call.checkout.fleet).transact(|tx| leases::set_intent(tx, &call.who, text))?;
    done(success, Vec::new())
}

/// The caller is already the session that is starting.
pub fn start_run(call: &Call, intent: Option<String>, is_human: bool) -> Answered {
    let intent = intent.map(|intent| intent.chars().take(LONGEST_INTENT).collect());
    let who = Identity {
        intent: intent.or_else(|| call.who.intent.clone()),
        ..(*call.who).clone()
    };
    let party = Party {
        session: who.session.to_string(),
        agent_kind: who.kind.clone(),
        intent: who.intent.clone(),
    };
    let rule = if is_human {
        leases::mark_present
    } else {
        leases::start_work
    };
    call.checkout.fleet.defer(move |tx| rule(tx, &who));
    let _ = call.checkout.fleet.flush();
    Ok(Reply::Started(party).into())
}

/// Only the `leasefs run` that a session hangs on can end it.
pub fn end_run(call: &mut Call, session: SessionId) -> Answered {
    let process = call.who.process;
    // Its reads stay, since the chat may be resumed under this name with its copies.
    call.checkout.fleet.defer(move |tx| {
        if (tx.ledger.presence.get(&session)).is_some_and(|it| it.anchor == Some(process)) {
            leases::end_session(tx, &session, Resolution::Release);
        }
    });
    let _ = call.checkout.fleet.flush();
    done(Success::SessionEnded, Vec::new())
}

pub fn end_chat(call: &Call) -> Answered {
    // A named session outlasts the chats that are held in it.
    if call.who.origin == Origin::Agent {
        let session = call.who.session.clone();
        (call.checkout.fleet)
            .defer(move |tx| leases::end_session(tx, &session, Resolution::Release));
    }
    done(Success::ChatEnded, Vec::new())
}

pub fn tool(call: &Call, id: String, running: bool) -> Answered {
    let who = Arc::clone(&call.who);
    (call.checkout.fleet).defer(move |tx| leases::set_tool(tx, &who, &id, running));
    done(Success::Noted, Vec::new())
}

/// A foreseen refusal is a real one: both sides hear of it, and the text is kept. A foreseen grant
/// takes nothing, since the tool may never run.
pub fn predict(call: &mut Call, typed: &RepoPath, text: Option<Bytes>) -> Answered {
    let path = target::path(call, typed)
        .ok()
        .map(|it| target::through_links(call.checkout, it));
    let path = path.filter(|it| call.checkout.is_leased(it) && call.may(it, Access::Read));
    let (checkout, who) = (&mut *call.checkout, &call.who);
    let would_land = done(Success::WouldLand, Vec::new());
    let Some(path) = &path else {
        return would_land;
    };
    let Some(text) = text.map(|text| large_file::of_bytes(text.0)) else {
        admission::admit_removal(checkout, who, path, false)?;
        return would_land;
    };
    let attempt = Attempt::new(who, Base::Read);
    save::current(checkout, &attempt, path)?;
    if !save::needs_verdict(checkout, &attempt, path)? {
        admission::admit_writer(checkout, who, path)?;
        return would_land;
    }
    let view = save::view(checkout, &attempt, path)?;
    let judge = |exact| {
        let context = Context {
            exact,
            ..view.context()
        };
        verdict::judge(&context, text.clone(), &mut view.allocator())
    };
    // The tool may yet re-read the file, which would cure a stale copy; only holds are certain.
    let Ok(landing) = judge(view.exact).or_else(|_| judge(true)) else {
        return would_land;
    };
    let stage = admission::stage(checkout, &attempt.base);
    let ruling =
        admission::guard_policy(checkout, who, path, view.current.text(), |it| it == &*text)
            .and_then(|()| {
                admission::check(checkout, who, path, |tx| {
                    let taken = leases::admit(tx, who, path, &landing.changes, stage)?;
                    leases::give_back(tx, &who.session, &taken);
                    Ok(())
                })
            });
    let refused = Refused {
        view: Some(&view),
        text: &text,
        is_partial: false,
    };
    ruling.map_err(|error| admission::keep_draft(checkout, who, path, error, refused))?;
    would_land
}

pub fn sweep(call: &Call) -> Answered {
    let left = call.checkout.fleet.transact(|tx| {
        leases::expire(tx);
        leases::tidy(tx);
        tx.ledger.presence.iter().count()
    })?;
    done(Success::Swept(left), Vec::new())
}
