//! Refuses, once, a save that replaces a peer's change with no sign that its saver saw it.

use std::path::Path;

use super::admission;
use super::attempt::{Attempt, Base};
use super::checkout::Checkout;
use super::error::Result;
use super::state::file::View;
use crate::leases;
use crate::nodes::{NodeId, Version};
use crate::sessions::Origin;
use crate::verdict::{self, Change, Conflict};

/// They work on the file as it is, and are never handed a copy of it.
const STREAM_EDITORS: [&str; 4] = ["git", "patch", "perl", "sed"];
const MOST_DIFFS: usize = 5;

/// A text that only lacks the file's end proves nothing before its close, where Codex and Bun miss
/// an error. But an agent's edit tool writes all of a file at once.
pub fn guard_first_write(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    path: &Path,
    view: &View,
    text: &[u8],
) -> Result<()> {
    let is_edit_tool = attempt.who.origin == Origin::Agent && !attempt.who.is_shell_command;
    if !is_edit_tool || !view.may_be_stale() || text.len() >= view.current.text().len() {
        return Ok(());
    }
    let Ok(landing) = verdict::judge(&view.context(), text.into(), &mut view.allocator()) else {
        return Ok(());
    };
    let (landed, changes) = (&*landing.version, &*landing.changes);
    if verdict::unseen(&view.context(), landed, changes)
        .next()
        .is_some()
    {
        admission::admit(checkout, attempt, path, changes)?;
    }
    guard(checkout, attempt, path, view, (landed, changes))
}

/// Call it after admission, since a holder is the better reason to give.
pub fn guard(
    checkout: &mut Checkout,
    attempt: &Attempt,
    path: &Path,
    view: &View,
    (landed, changes): (&Version, &[Change]),
) -> Result<()> {
    let who = &attempt.who;
    let is_exempt = who.origin == Origin::Person || STREAM_EDITORS.contains(&who.program.as_str());
    let current = &*view.current;
    // Whole files come and go under other rules.
    let is_whole = landed.text().is_empty() || current.text().is_empty();
    if is_exempt || is_whole || !matches!(attempt.base, Base::Read) {
        return Ok(());
    }
    // Where versions have been dropped from memory, its own change may look like the next saver's.
    let is_own = |id: &NodeId| {
        let now = leases::short(current.node(id).map(|node| node.fingerprint));
        checkout.fleet.peek(|tx| {
            leases::edit_here(tx, id)
                .is_some_and(|edit| edit.session == who.session && edit.fingerprint == now)
        })
    };
    let is_news = |id: &NodeId| !checkout.shown.has(&who.session, path, current, id) && !is_own(id);
    let conflicts: Vec<Conflict> = verdict::unseen(&view.context(), landed, changes)
        .filter(|it| it.id.as_ref().is_some_and(is_news))
        .collect();
    let Some(first) = conflicts.first() else {
        return Ok(());
    };
    for id in conflicts.iter().filter_map(|it| it.id.as_ref()) {
        checkout.shown.note(&who.session, path, current, id);
    }
    // It does not read a file again that has not changed, and a person decides whether to retry.
    if who.is_graphical_editor() {
        checkout.shown.note_read(&who.session, path);
    }
    let diffs = conflicts.iter().take(MOST_DIFFS).map(|it| it.diff.as_str());
    let all = Conflict {
        diff: diffs.collect(),
        ..first.clone()
    };
    Err(admission::refuse_stale(checkout, who, path, &all))
}
