//! What the rest of the engine reports: each change that has landed, and files that no longer count.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::ids::EntryId;
use leasefs_host::policy::Policy;
use leasefs_host::sessions::Identity;
use leasefs_leases as leases;
use leasefs_leases::timers::Timer;

use super::backlog::Fact;
use super::catch_up::{catch_up, catch_up_on, catch_up_on_peers};
use super::{Activity, Judging, record, versions};
use crate::checkout::Checkout;
use crate::error::report;
use crate::git_state::Written;
use crate::history::Landed;
use crate::state::grants::Verdict;

/// Records a change in the ledger: now if a peer has a lease or an edit in the file, and else later.
pub fn queue(checkout: &mut Checkout, landed: &Landed, verdict: Option<&Verdict>) {
    let Landed { entry, details } = landed;
    let path = &*entry.path;
    if !checkout.is_leased(path) {
        return checkout.lease_sync.files.forget(path);
    }
    if let Some(who) = details.who.clone().filter(|_| details.by_checkout) {
        let before = landed.sources()[0];
        let written = Written { who, before };
        checkout.git.git_wrote(path, written, checkout.now);
    }
    if checkout.lease_sync.backlog.is_already_recorded(entry) {
        checkout.lease_sync.due.insert(path.to_owned());
        return checkout.lease_sync.files.forget(path);
    }
    // The ledger may be ahead of an entry that is read back, so a file's are recorded all at once.
    let is_read_back = !checkout.history.is_watched_since(entry.id);
    if !is_read_back {
        let by_peers = catch_up_on_peers(checkout, &entry.session, path);
        report("recording a save", by_peers);
    }
    let (is_of_no_concern, is_alone) = checkout.fleet.peek(|tx| {
        (
            leases::is_of_no_concern(tx, &entry.session, &entry.path),
            leases::is_alone_in(tx, &entry.session, &entry.path),
        )
    });
    let is_untouched = is_of_no_concern && !checkout.lease_sync.backlog.has(path);
    if (details.by_checkout || details.is_quiet) && is_untouched && verdict.is_none() {
        // A switch of branch replaces thousands of files that nobody is working on.
        return checkout.lease_sync.files.forget(path);
    }
    if verdict.is_some() {
        let recorded = record::record_change(checkout, landed, verdict);
        report("recording a save", recorded);
        return;
    }
    let fact = Fact::Landed(landed.clone().into());
    checkout.lease_sync.backlog.push(path, fact);
    let may_wait =
        is_alone && checkout.lease_sync.judging == Judging::Lazy && !checkout.fleet.is_remote;
    if !(is_read_back || (may_wait && checkout.lease_sync.backlog.has_room_for(path))) {
        report("recording a save", catch_up(checkout, path));
    } else if let Some(who) = &details.who
        && !(details.by_checkout || details.is_quiet)
    {
        mark_active(checkout, who, Activity::Working);
    }
}

/// Tells the ledger, now and then, that a session is there.
pub fn mark_active(checkout: &mut Checkout, who: &Arc<Identity>, activity: Activity) {
    let (key, now) = ((who.session.clone(), activity), checkout.now);
    let (timer, rule): (_, fn(&mut leases::Transaction, &Identity)) = match activity {
        Activity::Working => (Timer::ActivityGrain, leases::start_work),
        Activity::Reading => (Timer::ReaderPresence, leases::mark_present),
        Activity::Inspecting => (Timer::ReaderPresence, leases::mark_inspecting),
    };
    let marked = &mut checkout.lease_sync.marked_active;
    if marked
        .get(&key)
        .is_none_or(|at| !timer.is_running(*at, now))
    {
        marked.insert(key, now);
        let who = Arc::clone(who);
        checkout.fleet.defer(move |tx| rule(tx, &who));
    }
}

/// Lets a moved file's ids and leases follow it. Unless it `has_room`, that is done only for a file
/// that someone holds or has changed.
pub fn follow_move(checkout: &mut Checkout, left: &Landed, arrived: &Landed, has_room: bool) {
    let (from, to) = (&*left.entry.path, &*arrived.entry.path);
    let caught_up = [from, to].map(|path| catch_up(checkout, path));
    let has_leases_or_edits =
        (checkout.fleet).peek(|tx| leases::has_leases_or_edits_in(tx, &left.entry.path));
    let is_followed = caught_up.iter().all(Result::is_ok)
        && !checkout.lease_sync.backlog.is_already_recorded(&left.entry)
        && (has_room || has_leases_or_edits)
        && checkout.is_leased(from)
        && checkout.is_leased(to)
        && report(
            "following a move",
            record::record_move(checkout, left, arrived),
        )
        .is_some();
    if !is_followed {
        checkout.lease_sync.files.forget(from);
        checkout.lease_sync.files.forget(to);
    }
}

/// A temporary file has gone, and the `entries` of its saves are about to be removed.
pub fn forget_temporary(checkout: &mut Checkout, path: &Path, entries: &[EntryId]) {
    // An earlier file of this name may have saves that are still to be recorded.
    let waiting = checkout
        .lease_sync
        .backlog
        .first_landing(path)
        .map(|it| it.entry.id);
    if waiting.is_some_and(|first| !entries.contains(&first)) {
        report("recording a save", catch_up(checkout, path));
    }
    checkout.lease_sync.backlog.forget(path);
    if checkout.lease_sync.files.peek(path).is_some()
        || (checkout.fleet).peek(|tx| leases::has_leases_or_edits_in(tx, &path.into()))
    {
        forget_file(checkout, path);
        // Without its entries, nothing would end its leases after a crash.
        report("forgetting a temporary file", checkout.fleet.flush());
    }
}

/// Ends the leases on a file that is no longer governed.
pub fn forget_file(checkout: &mut Checkout, path: &Path) {
    checkout.lease_sync.backlog.forget(path);
    checkout.lease_sync.files.forget(path);
    let path = path.into();
    checkout
        .fleet
        .defer(move |tx| leases::forget_file(tx, &path));
}

/// The checkout is gone, and its leases end.
pub fn close(checkout: &mut Checkout) {
    checkout.lease_sync.backlog = Default::default();
    checkout.fleet.defer(leases::close_checkout);
}

pub fn set_policy(checkout: &mut Checkout, new: Policy) {
    let old = checkout.policy();
    let (has_new_nodes, has_new_window) = (!new.holds_whole_as(&old), new.window != old.window);
    if has_new_window || has_new_nodes {
        // Leases that are still to be worked out belong to the old window and the old nodes.
        while catch_up_on(checkout, usize::MAX) {}
    }
    let is_switched = new.enabled != old.enabled;
    checkout.fleet.set_policy(new);
    if has_new_window {
        checkout.fleet.defer(leases::restamp_leases);
    }
    if has_new_nodes {
        versions::apply_whole_files(checkout, &old);
    }
    if is_switched {
        checkout.lease_sync.files = Default::default();
    }
}
