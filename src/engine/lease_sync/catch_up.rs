//! Works off the backlog: for one file when a query needs it, and in slices when there is time.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_leases as leases;

use super::backlog::{Comparison, Fact, SMALL_BACKLOG};
use super::compare::compare;
use super::record::record_change;
use crate::checkout::Checkout;
use crate::error::{Result, report};
use crate::siblings;

/// Records all of a file's backlog. The ledger has it when this returns.
pub(super) fn catch_up(checkout: &mut Checkout, path: &Path) -> Result<()> {
    if checkout.lease_sync.backlog.has(path) {
        record_file(checkout, path);
        checkout.fleet.flush()?;
    }
    Ok(())
}

/// Records what this mount's other checkouts have saved at or beneath `top`.
pub(super) fn catch_up_on_siblings(checkout: &Checkout, top: &Path) -> Result<()> {
    let mut has_recorded = false;
    siblings::each_other(checkout, |other| {
        for path in other.lease_sync.backlog.saved_by(top, |_| true) {
            record_without_caching(other, &path);
            has_recorded = true;
        }
    });
    if has_recorded {
        checkout.fleet.flush()?;
    }
    Ok(())
}

/// Records what anyone but `session` has saved at or beneath `top`.
pub(super) fn catch_up_on_peers(
    checkout: &mut Checkout,
    session: &SessionId,
    top: &Path,
) -> Result<()> {
    catch_up_on_siblings(checkout, top)?;
    let paths = checkout
        .lease_sync
        .backlog
        .saved_by(top, |it| it != session);
    paths.iter().for_each(|path| record_file(checkout, path));
    Ok(paths.first().map_or(Ok(()), |_| checkout.fleet.flush())?)
}

/// Where peers have many files waiting beneath `top`, records only the first and returns it.
pub fn sample_bulk_of_peers(
    checkout: &mut Checkout,
    session: &SessionId,
    top: &Path,
) -> Result<Option<PathBuf>> {
    let mut paths = checkout
        .lease_sync
        .backlog
        .saved_by(top, |it| it != session);
    let first = (paths.len() > SMALL_BACKLOG).then(|| paths.swap_remove(0));
    first.iter().try_for_each(|path| catch_up(checkout, path))?;
    Ok(first)
}

/// Whether to work off the backlog although no query needs it. A bulk change is left until someone
/// asks for it.
pub fn is_worth_catching_up(checkout: &Checkout, is_idle: bool) -> bool {
    let backlog = &checkout.lease_sync.backlog;
    let is_worth_it = backlog.files() <= SMALL_BACKLOG || backlog.is_wanted;
    backlog.files() > 0
        && ((is_worth_it && is_idle) || checkout.fleet.peek(|tx| leases::has_remote_checkouts(tx)))
}

/// Records the files that have waited longest. Tells whether any are left.
pub fn catch_up_on(checkout: &mut Checkout, files: usize) -> bool {
    in_one_transaction(checkout, |checkout| {
        for _ in 0..files {
            let Some(path) = checkout.lease_sync.backlog.oldest() else {
                break;
            };
            record_without_caching(checkout, &path);
        }
    });
    checkout.lease_sync.backlog.files() > 0
}

/// Records files that are no part of a bulk change. Tells whether to go on.
pub fn catch_up_outside_bulk(checkout: &mut Checkout, files: usize) -> bool {
    let paths = checkout.lease_sync.backlog.outside_bulk(files);
    if paths.is_empty() {
        return false;
    }
    in_one_transaction(checkout, |checkout| {
        (paths.iter()).for_each(|path| record_without_caching(checkout, path));
    });
    true
}

/// What cannot be stored now stays queued, and `status` warns of the store.
fn in_one_transaction(checkout: &mut Checkout, record: impl FnOnce(&mut Checkout)) {
    let fleet = Arc::clone(&checkout.fleet);
    report("storing leases", fleet.batch(|| record(checkout)));
}

/// With more files waiting than the cache holds, this one would only push out those in use.
fn record_without_caching(checkout: &mut Checkout, path: &Path) {
    let is_in_use = checkout.lease_sync.files.peek(path).is_some();
    record_file(checkout, path);
    if !is_in_use && checkout.lease_sync.backlog.files() > SMALL_BACKLOG {
        checkout.lease_sync.files.forget(path);
    }
}

/// Leaves the comparison with HEAD that follows to the caller.
pub(super) fn record_facts(checkout: &mut Checkout, path: &Path) {
    while let Some(fact) = checkout.lease_sync.backlog.pop(path) {
        let recorded = match fact {
            Fact::Landed(landed) => record_change(checkout, &landed, None),
            Fact::Compared(comparison) => compare(checkout, path, &comparison),
        };
        if report("working out what a save changed", recorded).is_none() {
            checkout.lease_sync.files.forget(path);
        }
    }
}

fn record_file(checkout: &mut Checkout, path: &Path) {
    record_facts(checkout, path);
    let is_in_git = checkout.world.repository().is_some();
    if is_in_git && !checkout.git.is_being_written(path) && checkout.lease_sync.due.remove(path) {
        let comparison = Comparison {
            position: Arc::clone(checkout.git.position()),
            by: Arc::default(),
            written: Vec::new(),
        };
        report("comparing with HEAD", compare(checkout, path, &comparison));
    }
}
