//! Refuses, once, a save that replaces a peer's change with no sign that its saver saw it.

use std::path::Path;

use leasefs_host::sessions::Origin;
use leasefs_leases as leases;
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{self, Conflict, NodeChange};

use crate::admission;
use crate::attempt::{Attempt, Base};
use crate::checkout::Checkout;
use crate::error::Result;
use crate::habits::{Habit, has_habit};
use crate::lease_sync::SaverView;

const MOST_DIFFS: usize = 5;

/// A text that only lacks the file's end proves nothing before its close, where Codex and Bun miss
/// an error. But an agent's edit tool writes all of a file at once.
pub fn guard_first_write(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    path: &Path,
    view: &SaverView,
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
    view: &SaverView,
    (landed, changes): (&Version, &[NodeChange]),
) -> Result<()> {
    let who = &attempt.who;
    let is_exempt = who.origin == Origin::Person || has_habit(who, Habit::EditsCurrentText);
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
