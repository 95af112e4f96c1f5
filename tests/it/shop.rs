//! The scene that most tests start from: ann has changed `Cart.total`, and ben is about to work too.

use crate::harness::{Ran, Repo, SHOP, Session};

pub const FILE: &str = "shop.py";
pub const TOTAL: &str = "py:shop.py::Cart.total";
/// Ann's edit.
pub const FSUM: (&str, &str) = ("sum(prices)", "math.fsum(prices)");
/// An edit of another line of `Cart.total`.
pub const TWICE: (&str, &str) = ("+= 1", "+= 2");
/// An edit of `greet`.
pub const HI: (&str, &str) = ("hello", "hi");

pub fn sessions(repo: &Repo) -> (Session<'_>, Session<'_>) {
    (
        repo.session("ann").intent("Sum exactly"),
        repo.session("ben").intent("Count checks"),
    )
}

/// The shop with these edits.
pub fn with(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(SHOP.to_owned(), |text, (old, new)| {
        text.replacen(old, new, 1)
    })
}

#[track_caller]
pub fn edit(session: &Session, (old, new): (&str, &str)) -> Ran {
    session.edit(FILE, old, new)
}

/// The shop under `policy`, after ann's edit.
#[track_caller]
pub fn held(policy: &str) -> Repo {
    let repo = Repo::shop(policy);
    edit(&sessions(&repo).0, FSUM).succeeded();
    repo
}

/// The log's entries of one kind.
#[track_caller]
pub fn logged(repo: &Repo, kind: &str) -> Vec<serde_json::Value> {
    let log = repo.session("observer").ok("leasefs log --json");
    let entries = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    entries.filter(|entry| entry["kind"] == kind).collect()
}

#[track_caller]
pub fn figure(repo: &Repo, name: &str) -> u64 {
    repo.session("observer").json("leasefs report --json")[name]
        .as_u64()
        .unwrap()
}
