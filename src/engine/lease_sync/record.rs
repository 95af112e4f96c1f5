//! Records one landed change in the ledger: the nodes that it changed, and from them the leases,
//! notices and log lines.

use std::sync::Arc;

use jiff::Timestamp;
use leasefs_authorship::How;
use leasefs_leases::{self as leases, Saved, Transaction};
use leasefs_syntax::nodes::Version;
use leasefs_syntax::verdict;

use super::versions::{self, revision};
use crate::checkout::Checkout;
use crate::error::Result;
use crate::history::Landed;
use crate::state::grants::Verdict;

/// Runs a rule as if at the moment of the change that it is about.
fn defer_as_of(
    checkout: &Checkout,
    at: Timestamp,
    rule: impl Fn(&mut Transaction) + Send + 'static,
) {
    let is_own_clock = !checkout.fleet.is_remote;
    checkout.fleet.defer(move |tx| {
        let now = tx.now;
        tx.now = if is_own_clock { at.min(now) } else { now };
        rule(tx);
        tx.now = now;
    });
}

/// Makes `version` the file's current one.
fn advance(checkout: &mut Checkout, landed: &Landed, version: Arc<Version>) -> Result<()> {
    let file = versions::file_before(checkout, &landed.entry.path, Some(landed))?;
    let before = Arc::clone(file.version());
    let is_renamed = (file.names).follow(&before, &version, landed.details.moves_away);
    let names = is_renamed.then(|| file.names.clone());
    let parses = version.syntax_errors() == 0;
    file.push(revision(version, Some(landed)), landed.entry.at);
    if let Some(names) = names {
        checkout
            .fleet
            .defer(move |tx| leases::store_names(tx, &names));
    }
    if parses {
        let path = landed.entry.path.0.clone();
        checkout
            .syntax_error_owners
            .set(path, landed.entry.after, None);
    }
    checkout.lease_sync.due.insert(landed.entry.path.0.clone());
    checkout.lease_sync.shared_with = None;
    Ok(())
}

/// `verdict` is what judging the save found, if it was judged.
pub fn record_change(
    checkout: &mut Checkout,
    landed: &Landed,
    verdict: Option<&Verdict>,
) -> Result<()> {
    let Landed { entry, details } = landed;
    let file = versions::file_before(checkout, &entry.path, Some(landed))?;
    let before = Arc::clone(file.version());
    let (after, changes) = match verdict.filter(|it| Arc::ptr_eq(&it.against, &before)) {
        Some(Verdict { landing, .. }) => (Arc::clone(&landing.version), landing.changes.clone()),
        None => {
            let text = checkout.history.text(landed.sources()[1])?;
            let is_restoring = details.how != How::Edit || before.text().is_empty();
            let after = versions::file(checkout, &entry.path)?.next(text, is_restoring);
            let changes = verdict::changes(&before, &after);
            (after, changes)
        }
    };
    advance(checkout, landed, after)?;
    if details.is_quiet {
        return Ok(());
    }
    let (path, id) = (entry.path.clone(), entry.id);
    let Some(who) = details.who.clone() else {
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_bypass(tx, &path, &changes, Some(id));
            leases::mark_recorded(tx, id);
        });
        return Ok(());
    };
    let saved = Arc::new(Saved {
        who,
        path,
        changes,
        kept: verdict.map(kept).unwrap_or_default(),
        entry: id,
        is_locked: details.is_locked,
    });
    if details.is_synced {
        checkout.fleet.defer(move |tx| leases::log_sync(tx, &saved));
    } else if details.by_checkout {
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_checkout(tx, &saved);
            leases::mark_recorded(tx, id);
        });
    } else {
        let provisional = checkout.file_states.provisional(&entry.path);
        let is_held_back = (provisional.filter(|it| it.entries.contains(&id)))
            .map(|it| it.unlogged.push(Arc::clone(&saved)))
            .is_some();
        checkout.lease_sync.unindexed.insert(entry.path.clone());
        let is_restored =
            details.how == How::Undo && entry.state == leasefs_store::EntryState::Saved;
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_save(tx, &saved);
            if is_restored {
                leases::log_restore(tx, &saved);
            } else if !is_held_back {
                log_save(tx, &saved);
            }
        });
    }
    Ok(())
}

/// A save is recorded only once it is in the log.
pub fn log_save(tx: &mut Transaction, saved: &Saved) {
    leases::log_save(tx, saved);
    leases::mark_recorded(tx, saved.entry);
}

/// The addresses of peers' changes that a merge kept.
pub fn kept(verdict: &Verdict) -> Vec<String> {
    let kept = verdict.landing.kept.iter();
    kept.map(|kept| kept.address.to_string()).collect()
}

/// Lets a moved file's ids and leases follow it.
pub fn record_move(checkout: &mut Checkout, left: &Landed, arrived: &Landed) -> Result<()> {
    let (from, to) = (left.entry.path.clone(), arrived.entry.path.clone());
    let is_whole = checkout.policy().is_whole(&to);
    let file = versions::file_before(checkout, &from, Some(left))?;
    let by_address = &mut |address: &str, _| address.into();
    let moved = Arc::new(file.version().moved(&to, is_whole, by_address));
    let gone = file.read_as(Default::default());
    advance(checkout, left, gone)?;
    advance(checkout, arrived, Arc::clone(&moved))?;
    let entries = [left.entry.id, arrived.entry.id];
    checkout.fleet.defer(move |tx| {
        entries.iter().for_each(|id| leases::mark_recorded(tx, *id));
        let address_of = |id: &_| moved.node(id).map(|node| node.address.to_string());
        leases::follow_move(tx, &from, &to, &address_of);
    });
    Ok(())
}
