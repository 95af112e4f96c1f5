//! Takes in a change that has reached the disk. Everything that the engine knows of a file changes
//! here and nowhere else, whether the change has just landed or is read back after a crash.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::checkout::Checkout;
use super::committed::state_at;
use super::error::{Result, report};
use super::state::backlog::Fact;
use super::state::grants::{Grant, Step, Verdict};
use super::state::head::Written;
use super::state::landed::Landed;
use super::state::life::{Life, Provisional, Vacated};
use super::state::reads::Read;
use super::{booking, versions};
use crate::api::wording::hints::{Hint, Warning};
use crate::authorship::{How, Layer};
use crate::ids::SessionId;
use crate::leases::{self, Saved};
use crate::nodes::NodeId;
use crate::policy::FILE_NAME;
use crate::sessions::Identity;
use crate::timers::Timer;
use crate::treatment::holds_rules;

/// In a moved folder, files past this many keep their ids only if someone holds or changed them.
const MOST_FOLLOWED: usize = 500;

/// The first `applied` steps of a grant have reached the disk, and the rest never will.
pub fn redeem(checkout: &mut Checkout, grant: Grant, applied: usize) {
    let Grant {
        who,
        mut steps,
        marks,
        ..
    } = grant;
    let failed = steps.split_off(applied.min(steps.len()));
    if failed.is_empty() {
        for (id, state) in marks {
            report("marking an entry", checkout.journal.set_state(id, state));
        }
    }
    cancel(checkout, &who, failed);
    take_in_all(checkout, Some(&who), steps);
}

/// Undoes the planning of steps that will not land.
pub fn cancel(checkout: &mut Checkout, who: &Arc<Identity>, steps: Vec<Step>) {
    let landings = steps.iter().flat_map(|step| &step.landed);
    let entries: Vec<_> = landings.map(|landed| landed.entry.id).collect();
    if !entries.is_empty() {
        report(
            "dropping a failed change",
            checkout.journal.remove(&entries),
        );
    }
    for step in steps {
        checkout.trails.forget(&step.path);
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
    if let Some(removal) = step.landed.take_if(|it| it.details.vacancy.is_some()) {
        settle(checkout, path);
        checkout.trails.follow(&removal.entry);
        let vacated = Vacated {
            removal,
            taken: step.taken,
        };
        return checkout.lives.set(path, Life::Vacated(vacated.into()));
    }
    if checkout.lives.vacated(path).is_some() {
        fill_vacancy(checkout, path, step.landed.as_ref());
    }
    if let Some(landed) = &step.landed {
        follow_life(checkout, landed);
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
    checkout.trails.follow(entry);
    checkout.reads.publish(path, entry.id);
    let owner = (details.who.is_some() && !details.is_synced).then(|| entry.session.clone());
    let head = checkout.head.position.commit.as_ref();
    checkout.authorship.update(path, before, head, |work| {
        work.permissions = work.permissions.or(details.permissions);
        work.record(owner, before, after, details.how, entry.at);
    });
    queue(checkout, landed, verdict);
}

/// Sees to it that the ledger hears of a change: now if anyone else has a stake, and else later.
pub fn queue(checkout: &mut Checkout, landed: &Landed, verdict: Option<&Verdict>) {
    let Landed { entry, details } = landed;
    let path = &*entry.path;
    if !checkout.is_leased(path) {
        return checkout.files.forget(path);
    }
    if let Some(who) = details.who.clone().filter(|_| details.by_checkout) {
        let before = landed.sources()[0];
        let written = Written { who, before };
        checkout.head.git_wrote(path, written, checkout.now);
    }
    if checkout.backlog.was_booked(entry) {
        checkout.head.due.insert(path.to_owned());
        return checkout.files.forget(path);
    }
    // The ledger may be ahead of an entry that is read back, so a file's are booked all at once.
    let is_read_back = entry.id <= checkout.first_entry;
    if !is_read_back {
        let by_peers = booking::catch_up_on_peers(checkout, &entry.session, path);
        report("booking a save", by_peers);
    }
    let (is_of_no_concern, is_alone) = checkout.fleet.peek(|tx| {
        (
            leases::is_of_no_concern(tx, &entry.session, &entry.path),
            leases::is_alone_in(tx, &entry.session, &entry.path),
        )
    });
    let is_untouched = is_of_no_concern && !checkout.backlog.has(path);
    if (details.by_checkout || details.is_quiet) && is_untouched && verdict.is_none() {
        // A switch of branch replaces thousands of files that nobody is working on.
        return checkout.files.forget(path);
    }
    if verdict.is_some() {
        let booked = booking::book(checkout, landed, verdict);
        report("booking a save", booked);
        return;
    }
    let fact = Fact::Landed(landed.clone().into());
    checkout.backlog.push(path, fact, entry.at);
    let may_wait = is_alone && checkout.is_lazy && !checkout.fleet.is_remote;
    if !(is_read_back || (may_wait && checkout.backlog.has_room_for(path))) {
        report("booking a save", booking::catch_up(checkout, path));
    } else if let Some(who) = &details.who
        && !(details.by_checkout || details.is_quiet)
    {
        greet(checkout, who, true);
    }
}

/// Tells the ledger, now and then, that a session is there.
pub fn greet(checkout: &mut Checkout, who: &Arc<Identity>, is_working: bool) {
    let (key, now) = ((who.session.clone(), is_working), checkout.now);
    let timer = if is_working {
        Timer::ActivityGrain
    } else {
        Timer::ReaderPresence
    };
    if (checkout.greeted.get(&key)).is_none_or(|at| !timer.is_running(*at, now)) {
        checkout.greeted.insert(key, now);
        let rule = if is_working {
            leases::start_work
        } else {
            leases::greet
        };
        let who = Arc::clone(who);
        checkout.fleet.defer(move |tx| rule(tx, &who));
    }
}

fn take_in_move(checkout: &mut Checkout, left: &Landed, arrived: &Landed, has_room: bool) {
    let (from, to) = (&*left.entry.path, &*arrived.entry.path);
    for Landed { entry, .. } in [left, arrived] {
        settle(checkout, &entry.path);
        checkout.trails.follow(entry);
        checkout.reads.publish(&entry.path, entry.id);
    }
    let (mover, file) = (Some(left.entry.session.clone()), left.states()[0]);
    let head = checkout.head.position.commit.clone();
    let committed = report(
        "reading HEAD",
        state_at(checkout, head.as_ref(), from, file),
    );
    let files = [committed.flatten().or(file), file];
    (checkout.authorship).record_move(&mover, [from, to], files, head.as_ref(), left.entry.at);
    let booked = [from, to].map(|path| booking::catch_up(checkout, path));
    let has_stake = (checkout.fleet).peek(|tx| leases::has_stake_in(tx, &left.entry.path));
    let is_followed = booked.iter().all(Result::is_ok)
        && !checkout.backlog.was_booked(&left.entry)
        && (has_room || has_stake)
        && checkout.is_leased(from)
        && checkout.is_leased(to)
        && report(
            "following a move",
            booking::book_move(checkout, left, arrived),
        )
        .is_some();
    if !is_followed {
        checkout.files.forget(from);
        checkout.files.forget(to);
    }
}

/// A new file is provisional for as long as only its maker saves it.
fn follow_life(checkout: &mut Checkout, landed: &Landed) {
    let entry = &landed.entry;
    if entry.after.is_some() && checkout.lives.is_temporary_of(&entry.path, &entry.session) {
        let provisional = checkout.lives.provisional(&entry.path);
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
            .lives
            .set(&entry.path, Life::Provisional(provisional));
    }
}

/// Takes a new file for a lasting one, and a removal for meant.
pub fn settle(checkout: &mut Checkout, path: &Path) {
    match checkout.lives.settle(path) {
        Life::Settled => {}
        Life::Provisional(Provisional { unlogged, .. }) if unlogged.is_empty() => {}
        Life::Provisional(Provisional { unlogged, .. }) => {
            (checkout.fleet)
                .defer(move |tx| unlogged.iter().for_each(|it| booking::log_save(tx, it)));
        }
        Life::Vacated(vacated) => {
            let Vacated { removal, taken } = *vacated;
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
pub fn fill_vacancy(checkout: &mut Checkout, path: &Path, by: Option<&Landed>) {
    if by.is_some_and(|landed| landed.entry.before.is_none()) {
        return settle(checkout, path);
    }
    if let Life::Vacated(vacated) = checkout.lives.settle(path) {
        let entry = vacated.removal.entry;
        report("dropping a removal", checkout.journal.remove(&[entry.id]));
        if by.is_none() {
            checkout.trails.forget(path);
        }
        give_back(checkout, &entry.session, vacated.taken);
    }
}

/// The temporary file has gone, and takes its leases and history with it.
fn forget_temporary(checkout: &mut Checkout, path: &Path) {
    // Its name may have had an earlier life, which is still to be booked.
    let waiting = checkout.backlog.first_landing(path).map(|it| it.entry.id);
    let own = checkout.lives.provisional(path).map(|it| &it.entries);
    if waiting.is_some_and(|first| own.is_none_or(|own| !own.contains(&first))) {
        report("booking a save", booking::catch_up(checkout, path));
    }
    if let Life::Provisional(Provisional { entries, .. }) = checkout.lives.settle(path) {
        report(
            "forgetting a temporary file",
            checkout.journal.remove(&entries),
        );
    }
    if let Some(mut work) = checkout.authorship.get(path).cloned() {
        let owner = work
            .layers
            .last()
            .and_then(|Layer { owner, .. }| owner.clone());
        work.record(owner, work.top(), None, How::Edit, checkout.now);
        checkout.authorship.put(path, work);
    }
    checkout.backlog.forget(path);
    checkout.trails.forget(path);
    checkout.breakers.remove(path);
    if checkout.files.peek(path).is_some()
        || (checkout.fleet).peek(|tx| leases::has_stake_in(tx, &path.into()))
    {
        checkout.files.forget(path);
        let path = path.into();
        checkout
            .fleet
            .defer(move |tx| leases::forget_file(tx, &path));
        // Its entries have gone, so after a crash nothing would end its leases.
        report("forgetting a temporary file", checkout.fleet.flush());
    }
}

/// A saver knows its own text: the file's, or where that was merged, its draft.
fn note_what_was_seen(checkout: &mut Checkout, who: &Identity, step: &Step) {
    let (path, at) = (&step.path, checkout.now);
    let draft = step
        .verdict
        .as_ref()
        .and_then(|it| it.landing.draft.clone());
    let own_drafts = checkout.files.get(path).map(|file| &mut file.own_drafts);
    match (draft, own_drafts) {
        (Some(draft), Some(own_drafts)) => {
            draft.shed_tree();
            own_drafts.insert(who.session.clone(), (draft, at));
        }
        (Some(_), None) => {}
        (None, _) if step.landed.as_ref().is_some_and(|it| it.details.merged) => {}
        (None, own_drafts) => {
            own_drafts.and_then(|drafts| drafts.remove(&who.session));
            let version = checkout.reads.latest(path);
            checkout
                .reads
                .note(&who.session, path, Read { version, at });
        }
    }
}

/// A save that changed nothing has no entry to book, and its saver still hears what was kept.
fn tell_ledger_of_merge(checkout: &Checkout, who: &Arc<Identity>, step: &Step) {
    let kept = step.verdict.as_ref().map(booking::kept).unwrap_or_default();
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
            .reruled
            .insert(folder.unwrap_or(Path::new("")).to_owned());
    }
    // A policy that is being replaced is missing for a moment; the shell sees a real removal.
    if path == Path::new(FILE_NAME) && checkout.world.kind(path).is_some() {
        reload_policy(checkout, by);
    }
}

pub fn reload_policy(checkout: &mut Checkout, by: Option<&Arc<Identity>>) {
    let (old, new) = match checkout.world.policy() {
        Ok(new) => (checkout.policy(), new),
        Err(problem) => {
            let warning = Warning::BrokenPolicy(&problem).to_string();
            by.inspect(|who| checkout.tell(who, Hint::Warning(&warning)));
            checkout.warnings.insert("policy", warning);
            return;
        }
    };
    checkout.warnings.remove("policy");
    if (new.worktrees, &new.fleet_id) != (old.worktrees, &old.fleet_id) {
        (checkout.warnings).insert("fleet", Warning::FleetChanged.to_string());
    }
    let is_cut_anew = !new.holds_whole_as(&old);
    if new.window != old.window || is_cut_anew {
        // Leases that are still to be worked out belong to the old window and the old nodes.
        while booking::catch_up_on(checkout, usize::MAX) {}
    }
    let (is_switched, has_new_window) = (new.enabled != old.enabled, new.window != old.window);
    checkout.fleet.set_policy(new);
    if has_new_window {
        checkout.fleet.defer(leases::restamp_leases);
    }
    if is_cut_anew {
        versions::cut_anew(checkout, &old);
    }
    if is_switched {
        // Files change unwatched while leasefs is off.
        checkout.files = Default::default();
        checkout.first_entry = checkout.journal.newest().unwrap_or(checkout.first_entry);
    }
}
