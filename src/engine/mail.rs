//! What sessions without hooks are to find on the standard error of their next shell command.
//! That command does not wait for the engine, so the front is given the text beforehand.

use std::collections::HashMap;
use std::hash::BuildHasher;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::hints::Hint;
use leasefs_api::{Event, Kind};
use leasefs_host::sessions::{Identity, Process};
use leasefs_leases::{Session, Transaction};
use leasefs_syntax::verdict::NodeChange;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::checkout::Checkout;

/// Only the newest few, since the inbox keeps them all.
const MOST_NOTICES: usize = 8;

/// Text for the standard error of a session's next shell command.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mail {
    /// It was meant for a program whose standard error no model reads.
    Unheard {
        session: SessionId,
        job: Option<Process>,
        text: String,
    },
    /// What was unheard need not be delivered any more.
    Withdrawn(SessionId, String),
    /// The session's urgent notices, by id, in place of the last list.
    Notices(SessionId, Vec<(u64, String)>),
    /// A notice that cannot wait for the next command. Only the front knows whether it has been shown.
    Due {
        session: SessionId,
        process: Process,
        run: Option<Process>,
        is_shell_command: bool,
        notice: (u64, String),
    },
}

/// What the front has been given.
#[derive(Default)]
pub struct Posted {
    revision: u64,
    notices: HashMap<SessionId, Vec<u64>>,
}

/// Advice to wait only repeats a refusal.
fn is_urgent(event: &Event) -> bool {
    !matches!(event.kind, Kind::BranchContention | Kind::Merged)
        && event.recommended_tool.as_deref() != Some("wait")
}

fn id_of(session: &SessionId, event: &Event) -> u64 {
    FxBuildHasher.hash_one((session, event.first_seen, &event.detail, &event.text))
}

fn urgent_notices<'a>(tx: &'a Transaction, session: &SessionId) -> Vec<(u64, &'a Event)> {
    let waiting = tx.ledger.inbox.waiting(session).filter(|it| is_urgent(it));
    let mut all: Vec<_> = waiting
        .map(|event| (id_of(session, event), event))
        .collect();
    all.split_off(all.len().saturating_sub(MOST_NOTICES))
}

impl Posted {
    /// Posts the inboxes that have changed.
    pub fn follow(&mut self, checkout: &mut Checkout) {
        let revision = checkout.fleet.revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        let (mut before, outbox) = (std::mem::take(&mut self.notices), &mut checkout.outbox);
        checkout.fleet.peek(|tx| {
            let lacks_hooks = |it: &&Session| it.chat_id.is_none() && it.checkout == *tx.here;
            for session in tx
                .ledger
                .presence
                .iter()
                .filter(lacks_hooks)
                .map(Session::id)
            {
                let notices = urgent_notices(tx, &session);
                let ids: Vec<u64> = notices.iter().map(|(id, _)| *id).collect();
                if before.remove(&session).unwrap_or_default() != ids {
                    let word = |(id, event)| (id, Hint::Notice(event).to_string());
                    let texts = notices.into_iter().map(word).collect();
                    outbox.post(Mail::Notices(session.clone(), texts));
                }
                if !ids.is_empty() {
                    self.notices.insert(session, ids);
                }
            }
        });
        for session in before.into_keys() {
            outbox.post(Mail::Notices(session, Vec::new()));
        }
    }
}

/// Shows the caller a notice of its inbox now, unless its session has been shown it.
pub fn show_now(checkout: &mut Checkout, who: &Identity, event: &Event) {
    checkout.outbox.post(Mail::Due {
        session: who.session.clone(),
        process: who.process,
        run: who.run,
        is_shell_command: who.is_shell_command,
        notice: (id_of(&who.session, event), Hint::Notice(event).to_string()),
    });
}

/// The session has been given its last refusal in another way.
pub fn withdraw_refusal(checkout: &mut Checkout, session: &SessionId) {
    if let Some(refusal) = checkout.refusals.last(session) {
        let text = refusal.to_string();
        checkout.outbox.post(Mail::Withdrawn(session.clone(), text));
    }
}

/// A refusal is no news once the change that it stopped has been granted.
pub fn note_granted(checkout: &mut Checkout, session: &SessionId, changes: &[NodeChange]) {
    let refused = checkout.refusals.last(session).and_then(|it| it.node_id);
    if refused.is_some_and(|id| changes.iter().any(|change| *change.id.0 == *id)) {
        withdraw_refusal(checkout, session);
    }
}
