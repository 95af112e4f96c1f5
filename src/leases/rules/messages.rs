//! Messages between sessions, within limits that protect the reader's context.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::{errors, notices};
use leasefs_api::{Failure, Kind, LONGEST_MESSAGE, LogEntry};
use leasefs_host::sessions::{Identity, Origin};

use super::collisions::talk_over;
use super::notify::{Notice, notify};
use super::presence::mark_present;
use crate::transaction::Transaction;

const MOST_A_MINUTE: usize = 20;

pub fn send(
    tx: &mut Transaction,
    who: &Identity,
    to: &SessionId,
    text: &str,
) -> Result<(), Failure> {
    let length = text.chars().count();
    if text.trim().is_empty() {
        return Err(errors::empty_message());
    }
    if length > LONGEST_MESSAGE {
        return Err(errors::message_too_long(length, LONGEST_MESSAGE));
    }
    mark_present(tx, who);
    if !tx
        .ledger
        .presence
        .count_message(&who.session, MOST_A_MINUTE, tx.now)
    {
        return Err(errors::too_many_messages(MOST_A_MINUTE));
    }
    let mut notice = Notice::new(notices::message(&who.session, who.origin == Origin::Person))
        .from(&who.session);
    notice.text = Some(text.to_owned());
    notify(tx, to, notice);
    talk_over(tx, &who.session, to);
    tx.log(LogEntry {
        peer_agent: Some(tx.party(to)),
        ..tx.entry(Kind::Message, &who.session, text.to_owned())
    });
    Ok(())
}
