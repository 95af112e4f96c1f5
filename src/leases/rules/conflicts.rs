//! Keeping the list of conflicts, and telling each side of each once.

use std::collections::HashMap;

use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::wording::conflicts::fails_alone;
use leasefs_api::wording::notices::Wording;
use leasefs_api::{ConflictKind, Kind, LogEntry, Party};

use super::notify::{Notice, notify};
use crate::rows::{Row, key};
use crate::state::conflicts::{Side, StoredConflict};
use crate::transaction::Transaction;

/// A session is told of so many at a time, and finds the rest in `status`.
const MOST_TOLD: usize = 10;

/// `found` are all that the code shows among this daemon's checkouts. A failed check stands for as
/// long as each of its sides `is_unchanged`.
pub fn set_conflicts(
    tx: &mut Transaction,
    found: &[StoredConflict],
    is_unchanged: &dyn Fn(&Side) -> bool,
) {
    let served: Vec<CheckoutId> = (tx.ledger.checkouts.iter())
        .filter(|it| it.mounted && !(tx.is_local)(&it.id))
        .map(|it| it.id.clone())
        .collect();
    let is_replaced = |conflict: &StoredConflict| {
        let mut own = conflict
            .sides
            .iter()
            .filter(|it| !served.contains(&it.checkout));
        own.any(|side| conflict.view.kind != ConflictKind::FailsTogether || !is_unchanged(side))
    };
    replace(tx, is_replaced, found);
}

/// Nobody reads later of a conflict that has gone.
fn replace(
    tx: &mut Transaction,
    is_replaced: impl Fn(&StoredConflict) -> bool,
    found: &[StoredConflict],
) {
    for gone in tx.ledger.conflicts.replace(is_replaced, found) {
        for session in &gone.told {
            tx.ledger.inbox.retract(session, &gone.key());
        }
    }
}

/// What a check of the changes with these names found.
pub fn record_check(
    tx: &mut Transaction,
    checked: &[String],
    together: &[StoredConflict],
    alone: &[(Side, String)],
) {
    let is_replaced = |it: &StoredConflict| {
        it.view.kind == ConflictKind::FailsTogether
            && it.view.between.iter().all(|it| checked.contains(it))
    };
    replace(tx, is_replaced, together);
    for (side, output) in alone {
        for session in Sessions::of(tx).on(side) {
            let mut notice = Notice::new(fails_alone(&side.name));
            notice.text = Some(output.clone());
            let topic = key(&[&side.name, &side.digest.unwrap_or_default().to_string()]);
            notify(tx, &session, notice.once(topic));
        }
    }
    tell_of_conflicts(tx);
}

/// Those who are there, by checkout.
struct Sessions(HashMap<CheckoutId, Vec<SessionId>>);

impl Sessions {
    fn of(tx: &Transaction) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for session in tx.ledger.presence.iter() {
            all.entry(session.checkout.clone())
                .or_default()
                .push(session.id());
        }
        Self(all)
    }

    fn on(&self, side: &Side) -> Vec<SessionId> {
        let there = self.0.get(&side.checkout).filter(|_| side.is_workspace);
        let named = self.0.values().flatten().filter(|it| ***it == *side.name);
        let mut all: Vec<_> = there.into_iter().flatten().chain(named).cloned().collect();
        all.sort();
        all.dedup();
        all
    }
}

/// Also those who have come to a workspace since.
pub fn tell_of_conflicts(tx: &mut Transaction) {
    if tx.ledger.conflicts.iter().next().is_none() {
        return;
    }
    let (sessions, mut counts) = (Sessions::of(tx), HashMap::<SessionId, usize>::new());
    let is_news = |it: &StoredConflict| {
        (it.sides.iter().flat_map(|side| sessions.on(side)))
            .any(|session| !it.told.contains(&session))
    };
    for conflict in tx.ledger.conflicts.select(is_news) {
        let (view, mut is_logged) = (&conflict.view, !conflict.told.is_empty());
        let kind = match view.kind {
            ConflictKind::BrokenReference => Kind::BrokenReference,
            ConflictKind::FailsTogether => Kind::FailsTogether,
            _ => Kind::Conflict,
        };
        for side in &conflict.sides {
            let peer = conflict.sides.iter().find(|it| *it != side).map(|other| {
                let there = sessions.on(other).into_iter().next();
                there.map_or_else(|| absent(tx, other), |it| tx.party(&it))
            });
            for session in sessions
                .on(side)
                .iter()
                .filter(|it| !conflict.told.contains(it))
            {
                tx.ledger.conflicts.note_told(&conflict, session);
                let count = counts.entry(session.clone()).or_default();
                *count += 1;
                let wording = Wording {
                    kind,
                    detail: view.detail.clone(),
                    action: view.next.clone(),
                };
                let mut notice = Notice::new(wording).once(conflict.key());
                if matches!(
                    view.kind,
                    ConflictKind::SameNode | ConflictKind::BrokenReference
                ) {
                    notice = notice.about(&view.subject.split(" in ").next().unwrap_or_default());
                }
                (notice.stranger, notice.text) = (peer.clone(), conflict.output.clone());
                if *count <= MOST_TOLD && notify(tx, session, notice) && !is_logged {
                    is_logged = true;
                    tx.log(LogEntry {
                        peer_agent: peer.clone(),
                        path: Some(view.path.clone()).filter(|it| it.parent().is_some()),
                        ..tx.entry(kind, session, view.detail.clone())
                    });
                }
            }
        }
    }
}

fn absent(tx: &Transaction, side: &Side) -> Party {
    let party = tx.party(&side.name.as_str().into());
    match side.is_workspace {
        true => Party {
            agent_kind: "workspace".to_owned(),
            ..party
        },
        false => party,
    }
}
