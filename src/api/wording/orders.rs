//! The answers to a person's orders.

use super::some_of;
use crate::{Failure, Negotiation, NegotiationState, RepoPath, printable};

pub fn only_a_person() -> Failure {
    Failure::Denied("only a person at a terminal can do that; ask one to".into())
}

/// `holder` is who has the node or zone now.
pub fn changed(holder: Option<&str>) -> Failure {
    let now = holder.map_or_else(
        || "nobody holds it now".to_owned(),
        |holder| format!("{} holds it now", printable(holder)),
    );
    Failure::Denied(format!(
        "Nothing was done, because this has changed: {now}. Check the new state, and decide again."
    ))
}

pub fn not_as_shown() -> Failure {
    Failure::Denied("Nothing was done, because this has changed since you looked.".into())
}

pub fn replaces_later_changes(subject: &str) -> String {
    printable(&format!(
        "{subject} has been changed since, in a way that cannot be merged. This replaces those changes, and `leasefs drafts --replaced` keeps them."
    ))
}

pub fn already_settled(state: NegotiationState) -> Failure {
    Failure::Denied(format!(
        "Nothing was done, because this has changed: the request is already {state}."
    ))
}

pub fn addressee_ended(session: &str) -> Failure {
    Failure::Denied(format!(
        "Not sent: {} has ended, so nobody would read it.",
        printable(session)
    ))
}

pub fn policy_declines() -> Failure {
    Failure::Denied(
        "The policy declines all requests to yield. Send the holder a message, or break the lease."
            .into(),
    )
}

pub fn own_lease() -> Failure {
    Failure::Denied("You hold this yourself. Break the lease to free it.".into())
}

pub fn asked(holder: &str, address: &str) -> String {
    printable(&format!("Asked {holder} to yield {address}."))
}

pub fn ended(holder: &str, subject: &str) -> String {
    printable(&format!("{holder} no longer holds {subject}."))
}

pub fn decided(negotiation: &Negotiation) -> String {
    let note = negotiation.turns.last().map_or("", |turn| &turn.note);
    printable(&format!(
        "The request for {} is {}: {note}.",
        negotiation.address, negotiation.state
    ))
}

pub const PURGED: &str = "purged the file's kept versions and drafts";

/// `copies` are other files that have had one of its texts.
pub fn purged(path: &RepoPath, entries: usize, copies: &[String]) -> String {
    let mut lines = vec![
        match entries {
            0 => format!("leasefs keeps no versions or drafts of {path}."),
            _ => format!("Deleted the kept versions and drafts of {path} ({entries})."),
        },
        "The file as it is now stays, and so does whatever git has. If it held a secret, change that secret too.".to_owned(),
    ];
    if !copies.is_empty() {
        lines.push(format!(
            "The same text was also saved to {}; purge that too.",
            some_of(copies)
        ));
    }
    lines.join("\n")
}

pub fn purge_of_folder(path: &RepoPath) -> Failure {
    Failure::Error(format!("{path} is a folder; name each file to purge"))
}

pub fn marked_read() -> String {
    "Marked as read.".into()
}

pub fn sent(session: &str) -> String {
    printable(&format!("Sent to {session}, who has not read it yet."))
}
