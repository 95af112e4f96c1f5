//! The note on each turn of a negotiation.

/// Who takes a turn that follows from the policy.
pub const AUTOMATIC: &str = "leasefs";

pub fn asked(requester: &str, holder: &str) -> String {
    format!("{requester} asked {holder} for it")
}

pub fn policy_declines() -> String {
    "the policy declines requests".into()
}

pub fn said_no(session: &str, is_person: bool) -> String {
    format!("{} said no", if is_person { "a person" } else { session })
}

pub fn withdrawn() -> String {
    "the request was withdrawn".into()
}

pub fn person_may_approve() -> String {
    "the holder is idle; a person may approve".into()
}

pub fn wait_offered(seconds: i64) -> String {
    format!("the holder is at work; wait {seconds}s")
}

pub fn wait_agreed() -> String {
    "agreed to wait".into()
}

/// Why a lease was handed over.
pub fn grounds(holder: &str, by: &str, is_person: bool) -> String {
    if by == AUTOMATIC {
        format!("{holder} was idle")
    } else if is_person {
        "a person agreed".into()
    } else {
        format!("{by} agreed")
    }
}

pub fn handed_over(grounds: &str) -> String {
    format!("handed over: {grounds}")
}

pub fn asked_to_free(holder: &str) -> String {
    format!("a person asked {holder} to let it go")
}

pub fn freed(grounds: &str) -> String {
    format!("freed: {grounds}")
}

pub fn passed_to(holder: &str) -> String {
    format!("it passed to {holder}")
}

pub fn lease_ended() -> String {
    "the lease ended".into()
}

pub fn requester_left() -> String {
    "the requester left".into()
}

pub fn not_repeated() -> String {
    "nobody asked again".into()
}
