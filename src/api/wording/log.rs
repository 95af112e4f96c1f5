//! The details of log lines. One that goes with a notice or a refusal uses that one's words.

use super::some_of;
use crate::{NegotiationState, Resolution};

/// Stands for a session, where none is known to have acted.
pub const UNKNOWN_SESSION: &str = "unknown";
/// The agent kind of a session that is no longer there.
pub const ENDED_KIND: &str = "ended";
/// The agent kind of the peer in `simulate-collision`.
pub const SIMULATED_KIND: &str = "simulated";

/// Why a lease ended.
#[derive(Clone, Copy)]
pub enum LeaseEnd {
    Released,
    ReleasedByPerson,
    MatchesHead,
    TakenBack,
    WindowPassed,
    SessionEnded,
    JobExited,
    CheckoutRemoved,
}

pub fn leases_ended(nodes: &[&str], why: LeaseEnd) -> String {
    let why = match why {
        LeaseEnd::Released => "released",
        LeaseEnd::ReleasedByPerson => "released by a person",
        LeaseEnd::MatchesHead => "it matches HEAD",
        LeaseEnd::TakenBack => "its change was taken back",
        LeaseEnd::WindowPassed => "its window passed",
        LeaseEnd::SessionEnded => "its session ended",
        LeaseEnd::CheckoutRemoved => "its checkout was removed",
        LeaseEnd::JobExited => "its job exited",
    };
    format!("{}: {why}", some_of(nodes))
}

pub fn claimed(addresses: &[&str]) -> String {
    some_of(addresses)
}

pub fn zone(glob: &str) -> String {
    format!("zone:{glob}")
}

pub fn saved(addresses: &[&str], was_merged: bool) -> String {
    let merged = if was_merged {
        ", merged with a peer's changes"
    } else {
        ""
    };
    format!("changed {}{merged}", some_of(addresses))
}

pub fn restored(addresses: &[&str]) -> String {
    format!("brought back an earlier version of {}", some_of(addresses))
}

pub fn synced(addresses: &[&str]) -> String {
    format!("brought in {} from another checkout", some_of(addresses))
}

pub fn collision_resolved(how: Resolution) -> String {
    format!("resolved by {}", how.to_string().replace('_', " "))
}

pub fn negotiation_turn(id: u64, state: NegotiationState, note: &str) -> String {
    format!("{id} {state}: {note}")
}

pub fn shared_branch(branch: &str) -> String {
    format!("both are on branch {branch}")
}

pub fn adopted(from: &str) -> String {
    format!("took over the uncommitted work of {from}")
}
