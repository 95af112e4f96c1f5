//! What a commit and a finished check have to do with the list of conflicts.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::wording::conflicts::{commit_needs_peer, fails_together};
use leasefs_api::{ConflictKind, FailingSet, Failure, Kind};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::{Identity, acts_for};
use leasefs_leases::{self as leases, StoredConflict};

use super::comparison::{compare, side_named};
use crate::checkout::Checkout;
use crate::mail;

/// Git waits while the list is brought up to date, so that gets only this many slices.
const MOST_SLICES: usize = 32;
const LONGEST_OUTPUT: usize = 4_000;

/// A session hears of its conflicts no later than at its next commit.
pub fn before_ref_write(checkout: &mut Checkout, who: &Arc<Identity>, path: &Path) {
    let is_commit = who
        .git
        .as_ref()
        .is_none_or(|git| git.subcommand == "commit");
    if !is_commit || !(path.starts_with(".git/refs/heads") || path.starts_with(".git/reftable")) {
        return;
    }
    (0..MOST_SLICES).find(|_| compare(checkout));
    let unread = checkout.fleet.peek(|tx| leases::unread(tx, &who.session));
    for event in unread.iter().filter(|it| {
        matches!(
            it.kind,
            Kind::BrokenReference | Kind::Conflict | Kind::FailsTogether
        )
    }) {
        if (checkout.change.raised_at_commit).insert((who.session.clone(), event.detail.clone())) {
            mail::show_now(checkout, who, event);
        }
    }
}

/// Refuses, once, a commit that uses what only a peer's uncommitted work has.
pub fn admit_commit(
    checkout: &mut Checkout,
    who: &Identity,
    session: Option<&str>,
) -> Result<(), Failure> {
    let session = session.unwrap_or(&who.session);
    let is_own = |it: &StoredConflict| {
        let user = it
            .sides
            .first()
            .filter(|_| it.view.kind == ConflictKind::NeedsPeer);
        user.is_some_and(|it| it.checkout == checkout.fleet.here && acts_for(&it.name, session))
    };
    let needs = checkout.fleet.peek(|tx| tx.ledger.conflicts.select(is_own));
    let raised = &mut checkout.change.raised_at_commit;
    let needs = needs.into_iter().map(|it| it.view);
    let news =
        Vec::from_iter(needs.filter(|it| raised.insert((session.into(), it.subject.clone()))));
    match news.is_empty() || checkout.policy().mode != Mode::Block {
        true => Ok(()),
        false => Err(Failure::Denied(commit_needs_peer(&news))),
    }
}

pub fn record_check(
    checkout: &mut Checkout,
    checked: &[String],
    failures: Vec<FailingSet>,
) -> Result<(), Failure> {
    let (mut together, mut alone) = (Vec::new(), Vec::new());
    for FailingSet { names, output } in failures {
        // One of them may have landed or gone while the check ran.
        let Some(mut sides) = names
            .iter()
            .map(|it| side_named(checkout, it))
            .collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let output = output
            [output.ceil_char_boundary(output.len().saturating_sub(LONGEST_OUTPUT))..]
            .to_owned();
        match sides.len() {
            0 | 1 => alone.extend(sides.pop().map(|side| (side, output))),
            _ => together.push(StoredConflict {
                view: fails_together(names),
                sides,
                output: Some(output),
                told: Vec::new(),
            }),
        }
    }
    Ok(checkout
        .fleet
        .transact(|tx| leases::record_check(tx, checked, &together, &alone))?)
}
