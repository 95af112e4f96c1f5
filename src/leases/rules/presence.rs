//! Sessions and checkouts showing that they are there.

use leasefs_api::ids::{EntryId, SessionId};
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, Kind, LogEntry};
use leasefs_host::policy::Autonomy;
use leasefs_host::sessions::{Identity, Origin, acts_for};

use super::lookup::branch_of;
use super::notify::{Notice, notify};
use crate::rows::key;
use crate::state::presence::{Session, Switch};
use crate::transaction::Transaction;

/// A newcomer to a branch meets only its most recently active peers, or a large fleet's notices
/// would grow with the square of its size.
const MOST_INTRODUCED: usize = 4;

/// Notes that a session is there.
pub fn mark_present(tx: &mut Transaction, who: &Identity) {
    let starts_run = who.origin == Origin::Named && who.anchor == Some(who.process);
    if starts_run && (tx.ledger.presence.get(&who.session)).is_none_or(|it| it.anchor != who.anchor)
    {
        tx.ledger.inbox.abandon_messages(&who.session);
    }
    let changes_chat =
        |it: &&Session| it.chat_id.is_some() && who.chat_id.is_some() && it.chat_id != who.chat_id;
    if let Some(session) = tx.ledger.presence.get(&who.session).filter(changes_chat) {
        tx.ledger.past_sessions.remember(session, tx.now);
    }
    tx.ledger.presence.mark_present(who, tx.here, tx.now);
}

/// Git and leasefs read other checkouts on a session's behalf, which does not take it there.
pub fn mark_inspecting(tx: &mut Transaction, who: &Identity) {
    let is_here = match tx.ledger.presence.get(&who.session) {
        Some(session) => session.checkout == *tx.here,
        None => (tx.ledger.checkouts.get(tx.here)).is_none_or(|it| it.git.workspace.is_none()),
    };
    if is_here {
        mark_present(tx, who);
    }
}

/// Notes that a session is about to change or hold something.
pub fn start_work(tx: &mut Transaction, who: &Identity) {
    mark_present(tx, who);
    if tx.ledger.presence.start_work(&who.session) {
        warn_of_shared_branch(tx, &who.session);
    }
}

fn warn_of_shared_branch(tx: &mut Transaction, newcomer: &SessionId) {
    let Some(branch) = branch_of(tx, tx.here) else {
        return;
    };
    let is_agent = tx
        .ledger
        .presence
        .get(newcomer)
        .is_some_and(Session::is_agent);
    if tx.policy.autonomy_level == Autonomy::Manual || !is_agent {
        return;
    }
    let mut peers = tx.ledger.presence.select(|peer| {
        !acts_for(newcomer, &peer.party.session)
            && !acts_for(&peer.party.session, newcomer)
            && peer.working
            && peer.is_agent()
            && tx.in_window(peer.last_active)
            && branch_of(tx, &peer.checkout).as_ref() == Some(&branch)
    });
    peers.sort_by_key(|peer| std::cmp::Reverse(peer.last_active));
    let mut first_met = None;
    for peer in peers.iter().take(MOST_INTRODUCED) {
        let peer = &peer.id();
        for (to, about) in [(newcomer, peer), (peer, newcomer)] {
            let notice = Notice::new(notices::shared_branch(about, &branch));
            if notify(tx, to, notice.from(about).once(key(&[about, &branch]))) {
                first_met.get_or_insert_with(|| tx.party(peer));
            }
        }
    }
    // Joining is one event, however many are there already.
    if first_met.is_some() {
        tx.log(LogEntry {
            figure: Some(Figure::ConflictsCaught),
            peer_agent: first_met,
            ..tx.entry(
                Kind::BranchContention,
                newcomer,
                log::shared_branch(&branch),
            )
        });
    }
}

pub fn set_intent(tx: &mut Transaction, who: &Identity, intent: Option<String>) {
    mark_present(tx, who);
    tx.ledger.presence.set_intent(&who.session, intent);
}

pub fn set_tool(tx: &mut Transaction, who: &Identity, id: &str, running: bool) {
    mark_present(tx, who);
    tx.ledger
        .presence
        .set_tool(&who.session, id, running, tx.now);
}

/// True also when its daemon has gone quiet, since it may be working on, cut off.
pub(super) fn has_tool_in_flight(tx: &Transaction, name: &SessionId) -> bool {
    let Some(session) = tx.ledger.presence.get(name) else {
        return false;
    };
    let elsewhere = tx
        .ledger
        .checkouts
        .get(&session.checkout)
        .filter(|checkout| checkout.id != *tx.here);
    (tx.is_writing)(name)
        || session.runs_tool(tx.now)
        || elsewhere.is_some_and(|checkout| checkout.may_be_writing(name, tx.now))
}

pub fn set_checkout(tx: &mut Transaction, branch: Option<String>, mounted: bool) {
    tx.ledger.checkouts.set(tx.here, branch, mounted, tx.now);
}

/// So that an engine which reads its journal back after a crash records no entry twice.
pub fn mark_recorded(tx: &mut Transaction, entry: EntryId) {
    tx.ledger.checkouts.add_recorded(tx.here, entry);
}

/// A checkpoint has been stored, and says what is recorded.
pub fn forget_recorded(tx: &mut Transaction) {
    tx.ledger.checkouts.forget_recorded(tx.here);
}

/// Shows other checkouts that this one is alive, and who is writing in it.
pub fn beat(tx: &mut Transaction, branch: Option<String>) {
    let sessions = tx.ledger.presence.iter().map(Session::id);
    let writing = sessions.filter(tx.is_writing).collect();
    tx.ledger.checkouts.beat(tx.here, branch, writing, tx.now);
}

/// Tells those at work in this checkout that the branch moved under them.
pub fn switch_branch(tx: &mut Transaction, branch: Option<String>, by: Option<&SessionId>) {
    let old = branch_of(tx, tx.here);
    if old == branch {
        return;
    }
    let wording = notices::branch_changed(old.as_deref(), branch.as_deref());
    set_checkout(tx, branch, true);
    let peers = tx
        .ledger
        .presence
        .select(|peer| peer.checkout == *tx.here && peer.working && Some(&peer.id()) != by);
    if let Some(by) = by {
        tx.ledger.presence.set_unheard_switch(by, None);
    }
    for peer in &peers {
        let from = (peer.unheard_switch.as_ref())
            .map_or(&old, |earlier| &earlier.from)
            .clone();
        let switch = (from != branch_of(tx, tx.here)).then(|| Switch {
            from,
            by: by.cloned(),
        });
        tx.ledger.presence.set_unheard_switch(&peer.id(), switch);
        let mut notice = Notice::new(wording.clone());
        notice.peer = by.cloned();
        notify(tx, &peer.id(), notice);
    }
    if !peers.is_empty() {
        tx.log(tx.entry(
            Kind::BranchChanged,
            by.unwrap_or(&log::UNKNOWN_SESSION.into()),
            wording.detail,
        ));
    }
}
