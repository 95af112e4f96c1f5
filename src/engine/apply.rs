//! Takes in a change that has reached the disk. Everything that the engine knows of a file changes
//! here and nowhere else, whether the change has just landed or is read back after a crash.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use leasefs_api::ids::SessionId;
use leasefs_authorship::{How, Save, Work};
use leasefs_host::policy::FILE_NAME;
use leasefs_host::sessions::Identity;
use leasefs_host::treatment::holds_rules;
use leasefs_leases::{self as leases, Saved};
use leasefs_syntax::nodes::NodeId;

use crate::checkout::Checkout;
use crate::committed::{settle_work, state_at};
use crate::error::report;
use crate::history::Landed;
use crate::state::file_states::{FileState, PendingDelete, Provisional};
use crate::state::grants::{Grant, Step, Verdict};
use crate::state::reads::Read;
use crate::{lease_sync, losses, policy_reload};

/// In a moved folder, files past this many keep their ids only if someone holds or changed them.
const MOST_FOLLOWED: usize = 500;

/// The first `applied` steps of a grant have reached the disk, and the rest never will.
pub fn apply_grant(checkout: &mut Checkout, grant: Grant, applied: usize) {
    let Grant {
        who,
        mut steps,
        marks,
        ..
    } = grant;
    let failed = steps.split_off(applied.min(steps.len()));
    if failed.is_empty() {
        for (id, state) in marks {
            report("marking an entry", checkout.history.set_state(id, state));
        }
    }
    cancel(checkout, &who, failed);
    take_in_all(checkout, Some(&who), steps);
}

/// Undoes the planning of steps that will not land.
pub fn cancel(checkout: &mut Checkout, who: &Arc<Identity>, steps: Vec<Step>) {
    let landings = steps.iter().flat_map(|step| &step.landed);
    let entries: Vec<_> = landings.map(|landed| landed.entry.id).collect();
    // A new engine drops such an entry too, since its change is not on the disk.
    let paths = steps.iter().map(|step| step.path.as_path());
    report(
        "dropping a failed change",
        checkout.history.remove(paths, &entries),
    );
    for step in steps {
        give_back(checkout, &who.session, step.taken);
    }
}

/// Returns leases that were taken for a save and not used.
pub fn give_back(checkout: &Checkout, session: &SessionId, taken: Vec<NodeId>) {
    if !taken.is_empty() {
        let session = session.clone();
        (checkout.fleet).defer(move |tx| leases::give_back(tx, &session, &taken));
    }
}

/// The two ends of a move are neighbours in `steps`.
pub fn take_in_all(checkout: &mut Checkout, who: Option<&Arc<Identity>>, steps: Vec<Step>) {
    let (mut steps, mut moves) = (steps.into_iter(), 0);
    while let Some(step) = steps.next() {
        let path = step.path.clone();
        match step.landed {
            Some(left) if left.details.moves_away => {
                if let Some(arrived) = steps.next().and_then(|next| next.landed) {
                    moves += 1;
                    take_in_move(checkout, &left, &arrived, moves <= MOST_FOLLOWED);
                    note_change(checkout, who, &arrived.entry.path);
                }
            }
            _ => take_in_step(checkout, who, step),
        }
        note_change(checkout, who, &path);
    }
}

/// Takes in a change that no grant went before.
pub fn take_in(checkout: &mut Checkout, landed: Landed) {
    let who = landed.details.who.clone();
    let step = Step::at(&landed.entry.path);
    let landed = Some(landed);
    take_in_all(checkout, who.as_ref(), vec![Step { landed, ..step }]);
}

fn take_in_step(checkout: &mut Checkout, who: Option<&Arc<Identity>>, mut step: Step) {
    let path = step.path.as_path();
    if step.was_temporary {
        return forget_temporary(checkout, path);
    }
    if let Some(removal) = step
        .landed
        .take_if(|it| it.details.pending_delete.is_some())
    {
        settle(checkout, path);
        checkout.history.note_applied(&removal.entry);
        let deleted = PendingDelete {
            removal,
            taken: step.taken,
        };
        return checkout
            .file_states
            .set(path, FileState::PendingDelete(deleted.into()));
    }
    if checkout.file_states.deleted(path).is_some() {
        cancel_pending_delete(checkout, path, step.landed.as_ref());
    }
    if let Some(landed) = &step.landed {
        follow_file_state(checkout, landed);
        record(checkout, landed, step.verdict.as_ref());
    }
    let Some(who) = who.filter(|_| !step.is_put_back) else {
        return;
    };
    note_what_was_seen(checkout, who, &step);
    if let Some(Verdict {
        landing,
        same_changes,
        ..
    }) = &step.verdict
    {
        let used: HashSet<&NodeId> = landing.changes.iter().map(|it| &it.id).collect();
        step.taken.retain(|id| !used.contains(id));
        let (session, same) = (who.session.clone(), same_changes.clone());
        if !same.is_empty() {
            (checkout.fleet).defer(move |tx| leases::record_same_change(tx, &session, &same));
        }
    }
    tell_ledger_of_merge(checkout, who, &step);
    if let Some(landed) = &step.landed {
        tell_losers(checkout, landed, step.losers);
    }
    give_back(checkout, &who.session, step.taken);
}

/// Authorship and reads follow at once, and the ledger when it has to.
fn record(checkout: &mut Checkout, landed: &Landed, verdict: Option<&Verdict>) {
    let Landed { entry, details } = landed;
    let (path, [before, after]) = (&*entry.path, landed.states());
    checkout.history.note_applied(entry);
    checkout.reads.publish(path, entry.id);
    losses::tell_of_mode(checkout, landed);
    let save = Save {
        appended: details.appended.clone(),
        ..Save::new(landed.owner(), after, details.how, entry.at)
    };
    let head = checkout.git.position().commit.as_ref();
    checkout.authorship.update(path, before, head, |work| {
        work.permissions = work.permissions.or(details.permissions);
        work.record(before, save);
    });
    if checkout.authorship.get(path).is_some_and(Work::is_overdue) {
        report("settling a file's work", settle_work(checkout, path, false));
    }
    lease_sync::queue(checkout, landed, verdict);
}

fn take_in_move(checkout: &mut Checkout, left: &Landed, arrived: &Landed, has_room: bool) {
    let (from, to) = (&*left.entry.path, &*arrived.entry.path);
    for Landed { entry, .. } in [left, arrived] {
        settle(checkout, &entry.path);
        checkout.history.note_applied(entry);
        checkout.reads.publish(&entry.path, entry.id);
    }
    // An undo may have written the file just before, and what that covered is shelved under this name.
    report("settling a file's work", settle_work(checkout, from, false));
    let (mover, file) = (Some(left.entry.session.clone()), left.states()[0]);
    let head = checkout.git.position().commit.clone();
    let committed = report(
        "reading HEAD",
        state_at(checkout, head.as_ref(), from, file),
    );
    let files = [committed.flatten(), file];
    (checkout.authorship).record_move(&mover, [from, to], files, head.as_ref(), left.entry.at);
    lease_sync::follow_move(checkout, left, arrived, has_room);
}

/// A new file is provisional for as long as only its maker saves it.
fn follow_file_state(checkout: &mut Checkout, landed: &Landed) {
    let entry = &landed.entry;
    if entry.after.is_some()
        && checkout
            .file_states
            .is_temporary_of(&entry.path, &entry.session)
    {
        let provisional = checkout.file_states.provisional(&entry.path);
        provisional
            .into_iter()
            .for_each(|it| it.entries.push(entry.id));
        return;
    }
    settle(checkout, &entry.path);
    if landed.may_be_temporary() {
        let provisional = Provisional {
            maker: entry.session.clone(),
            since: entry.at,
            entries: vec![entry.id],
            unlogged: Vec::new(),
        };
        checkout
            .file_states
            .set(&entry.path, FileState::Provisional(provisional));
    }
}

/// Takes a new file for a lasting one, and a removal for meant.
pub fn settle(checkout: &mut Checkout, path: &Path) {
    match checkout.file_states.settle(path) {
        FileState::Settled => {}
        FileState::Provisional(Provisional { unlogged, .. }) if unlogged.is_empty() => {}
        FileState::Provisional(Provisional { unlogged, .. }) => {
            (checkout.fleet)
                .defer(move |tx| unlogged.iter().for_each(|it| lease_sync::log_save(tx, it)));
        }
        FileState::PendingDelete(deleted) => {
            let PendingDelete { removal, taken } = *deleted;
            let session = &removal.entry.session;
            let owners = checkout.authorship.get(path).map(|work| work.owners());
            let peers = owners.into_iter().flatten().filter(|it| *it != session);
            let losers = peers.cloned().collect();
            record(checkout, &removal, None);
            tell_losers(checkout, &removal, losers);
            give_back(checkout, session, taken);
        }
    }
}

/// The removal was half of a save, or has been made good, so it leaves no trace.
pub fn cancel_pending_delete(checkout: &mut Checkout, path: &Path, by: Option<&Landed>) {
    if by.is_some_and(|landed| landed.entry.before.is_none()) {
        return settle(checkout, path);
    }
    if let FileState::PendingDelete(deleted) = checkout.file_states.settle(path) {
        let entry = deleted.removal.entry;
        // A save in its place is the file's last write, whatever came before.
        let changed = by.is_none().then_some(path);
        report(
            "dropping a removal",
            checkout.history.remove(changed, &[entry.id]),
        );
        give_back(checkout, &entry.session, deleted.taken);
    }
}

/// The temporary file has gone, and takes its leases and history with it.
fn forget_temporary(checkout: &mut Checkout, path: &Path) {
    let entries = match checkout.file_states.provisional(path) {
        Some(provisional) => provisional.entries.clone(),
        None => Vec::new(),
    };
    lease_sync::forget_temporary(checkout, path, &entries);
    checkout.file_states.settle(path);
    report(
        "forgetting a temporary file",
        checkout.history.remove([path], &entries),
    );
    if let Some(mut work) = checkout.authorship.get(path).cloned() {
        let maker = work.owners().first().copied().cloned();
        work.record(work.top(), Save::new(maker, None, How::Edit, checkout.now));
        checkout.authorship.put(path, work);
    }
    checkout.syntax_error_owners.forget(path);
}

/// A saver knows its own text: the file's, or where that was merged, its draft.
fn note_what_was_seen(checkout: &mut Checkout, who: &Identity, step: &Step) {
    let (path, at) = (&step.path, checkout.now);
    let draft = step
        .verdict
        .as_ref()
        .and_then(|it| it.landing.draft.clone());
    let is_merged = step.landed.as_ref().is_some_and(|it| it.details.merged);
    if draft.is_some() {
        checkout
            .lease_sync
            .set_own_draft(path, &who.session, draft, at);
    } else if !is_merged {
        checkout
            .lease_sync
            .set_own_draft(path, &who.session, None, at);
        let version = checkout.reads.latest(path);
        checkout
            .reads
            .note(&who.session, path, Read { version, at });
    }
}

/// A save that changed nothing has no entry to record, and its saver still hears what was kept.
fn tell_ledger_of_merge(checkout: &Checkout, who: &Arc<Identity>, step: &Step) {
    let kept = step
        .verdict
        .as_ref()
        .map(lease_sync::kept)
        .unwrap_or_default();
    if step.landed.is_none() && !kept.is_empty() {
        let saved = Saved {
            who: Arc::clone(who),
            path: step.path.as_path().into(),
            changes: Vec::new(),
            kept,
            entry: checkout.reads.latest(&step.path),
            is_locked: false,
        };
        checkout
            .fleet
            .defer(move |tx| leases::record_save(tx, &saved));
    }
}

fn tell_losers(checkout: &Checkout, Landed { entry, .. }: &Landed, losers: Vec<SessionId>) {
    if !losers.is_empty() {
        let (saver, path, id) = (entry.session.clone(), entry.path.clone(), entry.id);
        (checkout.fleet).defer(move |tx| leases::tell_of_loss(tx, &saver, &path, id, &losers));
    }
}

/// A path's content has changed, by whatever route.
pub fn note_change(checkout: &mut Checkout, by: Option<&Arc<Identity>>, path: &Path) {
    if holds_rules(path) {
        checkout.world.forget_rules();
        let folder = path.parent().filter(|_| !path.starts_with(".git"));
        checkout
            .git
            .note_ignore_rules_changed(folder.unwrap_or(Path::new("")));
    }
    // A policy that is being replaced is missing for a moment; the server sees a real removal.
    if path == Path::new(FILE_NAME) && checkout.world.kind(path).is_some() {
        policy_reload::reload(checkout, by);
    }
}
