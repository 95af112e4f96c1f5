//! Which checkout answers a client's request: the one that it names something of, or else the one
//! that it is made in. A few also take in the repositories nested in that.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::wording::nesting::Nested;
use leasefs_api::{Envelope, Failure, Reply, RepoPath, Request, UndoScope};
use leasefs_engine::{ClientRequest, Input, encode, from_root};
use leasefs_mount::protocol::Outcome;

use super::engines::Engines;
use super::open::Opened;
use super::paths::{self, beneath};

pub fn answer(engines: &mut Engines, mut call: ClientRequest) -> Option<Outcome> {
    let is_text = call.is_text;
    let reply = |answer| Some(Outcome::Reply(encode(answer, is_text)));
    let here = engines.checkouts.around(&call.envelope.directory);
    if let Request::Checkout = call.envelope.request {
        return reply(Ok(Reply::Checkout(RepoPath(here.top.clone()))));
    }
    let named = by_path(engines, &here.top, &mut call.envelope)
        .or_else(|| by_name(engines, &here.top, &mut call.envelope.request))
        .or_else(|| by_owner(engines, &here.top, &call.envelope.request))
        .or_else(|| by_refusal(engines, &here.top, &call));
    let tree = named.map_or(here, |top| engines.checkouts.around(&top));
    if let Err(problem) = engines.meet(&tree) {
        return reply(Err(Failure::Error(problem)));
    }
    let others = other_fleets(engines, &tree.top, &call.envelope.request);
    if others.is_empty() {
        return engines.ask(&tree.top, input_for(&tree.top, call));
    }
    call.is_text = false;
    let mut whole = match engines.ask(&tree.top, input_for(&tree.top, call.clone()))? {
        Outcome::Reply(bytes) => match serde_json::from_slice(&bytes) {
            Ok(Ok(whole)) => whole,
            Ok(failure) => return reply(failure),
            Err(_) => return Some(Outcome::Reply(bytes)),
        },
        other => return Some(other),
    };
    for top in others {
        match engines.handle(&top, input_for(&top, call.clone())) {
            Some(again @ Outcome::Again { .. }) if matches!(whole, Reply::Status(_)) => {
                return Some(again);
            }
            Some(Outcome::Reply(bytes)) => {
                if let Ok(Ok::<_, Failure>(part)) = serde_json::from_slice(&bytes) {
                    let folder = top.strip_prefix(&tree.top).unwrap_or(&top);
                    add(&mut whole, part, folder, &engines.open[&top].fleet.here);
                }
            }
            _ => {}
        }
    }
    reply(Ok(whole))
}

fn input_for(top: &Path, mut call: ClientRequest) -> Input {
    let Envelope {
        root, directory, ..
    } = &mut call.envelope;
    *root = RepoPath(beneath(root, top));
    *directory = directory.strip_prefix(top).unwrap_or(Path::new("")).into();
    call.turns = paths::within(top, &call.turns);
    Input::Request(call.into())
}

/// A path that leads into another checkout is rewritten to start at that one's top.
fn by_path(engines: &Engines, here: &Path, envelope: &mut Envelope) -> Option<PathBuf> {
    let typed = paths::of_request(&mut envelope.request)?;
    let roots = [&*envelope.root, &engines.opener.startup.mount_point];
    let path = from_root(typed, roots, &envelope.directory)?;
    let bytes = path.as_os_str().as_bytes();
    let file = &bytes[..memchr::memmem::find(bytes, b"::").unwrap_or(bytes.len())];
    let tree = engines.checkouts.around(OsStr::from_bytes(file).as_ref());
    let inside = (path.strip_prefix(&tree.top).ok()).filter(|_| tree.top != here)?;
    *typed = match inside.as_os_str().is_empty() {
        true => Path::new(".").into(),
        false => inside.into(),
    };
    envelope.directory = RepoPath(tree.top.clone());
    Some(tree.top.clone())
}

/// Refusals and `status` name nodes and sessions that only a nested repository knows.
fn by_name(engines: &Engines, here: &Path, request: &mut Request) -> Option<PathBuf> {
    let name = match request {
        Request::Send { session, .. } => session.clone(),
        _ => paths::of_request(request)?.key(),
    };
    let knows = |opened: &Opened| {
        opened.fleet.peek(|tx| {
            let mut nodes = tx.ledger.holds.iter().map(|lease| &lease.node);
            match request {
                Request::Send { .. } => tx.ledger.presence.get(&SessionId::from(&*name)).is_some(),
                _ => nodes.any(|node| node.id.to_string() == name || node.address == name),
            }
        })
    };
    let tops = Some(engines.within(here)).filter(|tops| tops.len() > 1)?;
    tops.into_iter().find(|top| knows(&engines.open[top]))
}

/// Refusals and `status` name sessions whose only work is in a nested checkout.
fn by_owner(engines: &Engines, here: &Path, request: &Request) -> Option<PathBuf> {
    let (Request::Adopt { session, .. }
    | Request::Undo(UndoScope::Session(session))
    | Request::Diff {
        session: Some(session),
    }) = request
    else {
        return None;
    };
    let mut tops = engines.within(here).into_iter();
    tops.find(|top| engines.open[top].engine.borrow().has_work_of(session))
}

/// A save into a nested checkout can be made from outside it, and so can what its refusal advises.
fn by_refusal(engines: &Engines, here: &Path, call: &ClientRequest) -> Option<PathBuf> {
    let draft = match call.envelope.request {
        Request::Why | Request::NewRefusal => None,
        Request::Retry { id, .. } => id,
        Request::Draft { id } => Some(id),
        _ => return None,
    };
    let tops = Some(engines.within(here)).filter(|tops| tops.len() > 1)?;
    let refusals = tops.into_iter().filter_map(|top| {
        let refusal = engines.open[&top]
            .engine
            .borrow()
            .last_refusal(&call.who.session)?;
        Some((refusal, top))
    });
    let (last, top) = refusals.max_by_key(|(refusal, _)| refusal.at)?;
    (draft.is_none() || draft == last.draft).then_some(top)
}

/// A checkout of each other fleet that a request spans: those inside `here`, or for what concerns
/// the session itself all in the mount.
fn other_fleets(engines: &Engines, here: &Path, request: &Request) -> Vec<PathBuf> {
    let folder = match request {
        Request::Status | Request::CommitPlan { .. } | Request::Release { target: None, .. } => {
            here
        }
        Request::Inbox { .. }
        | Request::Intent { .. }
        | Request::StopWaiting
        | Request::EndRun { .. }
        | Request::EndChat => Path::new(""),
        _ => return Vec::new(),
    };
    let mut seen = HashSet::from([&engines.open[here].fleet_name]);
    let mut tops = engines.within(folder);
    tops.retain(|top| seen.insert(&engines.open[top].fleet_name));
    tops
}

/// Adds the reply of the checkout in `folder` to that of the one around it.
fn add(whole: &mut Reply, part: Reply, folder: &Path, checkout: &CheckoutId) {
    let lift = |path: &mut RepoPath| *path = RepoPath(folder.join(&**path));
    match (whole, part) {
        (Reply::Status(whole), Reply::Status(mut part)) => {
            let leases = part.leases.iter_mut();
            let own = leases.filter(|lease| lease.checkout == checkout.to_string());
            own.for_each(|lease| lift(&mut lease.path));
            whole.leases.append(&mut part.leases);
            part.conflicts.iter_mut().for_each(|it| lift(&mut it.path));
            whole.conflicts.append(&mut part.conflicts);
            let known = whole.sessions.iter().map(|it| it.party.session.clone());
            let known: HashSet<_> = known.collect();
            (part.sessions).retain(|it| !known.contains(&it.party.session));
            whole.sessions.append(&mut part.sessions);
            for mut work in part.work {
                work.files.iter_mut().for_each(|file| lift(&mut file.path));
                match whole.work.iter_mut().find(|it| it.session == work.session) {
                    Some(same) => same.files.append(&mut work.files),
                    None => whole.work.push(work),
                }
            }
        }
        (Reply::Inbox(whole), Reply::Inbox(mut part)) => {
            whole.sentinel_events.append(&mut part.sentinel_events);
        }
        (Reply::CommitPlan(whole), Reply::CommitPlan(part)) if !part.files.is_empty() => {
            let files = part.files.iter().map(|it| RepoPath(folder.join(&*it.path)));
            let files: Vec<_> = files.map(|path| path.to_string()).collect();
            (whole.notes).push(Nested::LeftOut(&folder.into(), &files).to_string());
        }
        (Reply::Done(whole), Reply::Done(mut part)) if !part.targets.is_empty() => {
            whole.message = match whole.targets.is_empty() {
                true => part.message,
                false => format!("{}\n{}", whole.message, part.message),
            };
            whole.targets.append(&mut part.targets);
        }
        _ => {}
    }
}
