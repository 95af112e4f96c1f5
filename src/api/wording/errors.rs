//! Why a request failed, and the cure.

use super::notices;
use crate::api::{Failure, NegotiationState, printable, shell_word};

pub fn empty_message() -> Failure {
    Failure::Error("the message is empty; say what you need".into())
}

pub fn message_too_long(length: usize, limit: usize) -> Failure {
    Failure::Error(format!(
        "the message has {length} characters and the limit is {limit}; shorten it, or point to a file"
    ))
}

pub fn too_many_messages(limit: usize) -> Failure {
    Failure::Denied(format!(
        "the limit is {limit} messages a minute; wait, then send one that says it all"
    ))
}

pub fn deadlock(peer: &str) -> Failure {
    let notice = notices::deadlock(peer);
    Failure::Denied(format!(
        "deadlock: {}; {}",
        printable(&notice.detail),
        notice.action
    ))
}

pub fn unknown_negotiation(id: u64) -> Failure {
    Failure::Error(format!(
        "there is no negotiation {id}; `leasefs handoff list` shows them"
    ))
}

pub fn negotiation_over(id: u64, state: NegotiationState, address: &str) -> Failure {
    Failure::Error(format!(
        "negotiation {id} is over ({state}); `leasefs yield {}` asks again",
        shell_word(address)
    ))
}

pub fn only_a_person_approves(id: u64) -> Failure {
    Failure::Denied(format!(
        "only a person can approve a handoff; ask one to run `leasefs handoff approve {id}` in a terminal"
    ))
}

pub fn not_yours_to_decide(id: u64, holder: &str) -> Failure {
    Failure::Denied(format!(
        "negotiation {id} waits for its holder, {holder}, or for a person's `leasefs handoff approve {id}`"
    ))
}
