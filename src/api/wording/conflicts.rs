//! What is said of changes that are wrong together.

use std::path::Path;

use jiff::Timestamp;

use super::some_of;
use crate::{Cause, Conflict, ConflictKind, Refusal, RepoPath, shell_word};

/// A line of code is shown up to this many characters, and a diff up to this many lines.
const LONGEST_CODE: usize = 120;
const LONGEST_DIFF: usize = 60;

pub struct Place<'a> {
    pub path: &'a RepoPath,
    pub line: usize,
}

pub enum Breakage<'a> {
    Removed,
    Renamed(&'a str),
    Changed(&'a str),
}

pub enum Finding<'a> {
    SameNode {
        address: &'a str,
    },
    /// The first change breaks the function, and the second calls it.
    BrokenReference {
        address: &'a str,
        old: &'a str,
        how: Breakage<'a>,
        call: Place<'a>,
        code: &'a str,
    },
    /// The first change needs the second.
    NeedsPeer {
        name: &'a str,
        user: Place<'a>,
    },
    SameNumber {
        number: &'a str,
        names: [&'a str; 2],
    },
    /// The first change takes back work of the second, which is its base.
    RevertsBase {
        addresses: &'a [&'a str],
    },
}

/// `total` for `py:shop.py::total`.
fn short(address: &str) -> &str {
    address
        .split_once("::")
        .map_or("the file", |(_, name)| name)
}

impl Finding<'_> {
    pub fn conflict(&self, [one, other]: [&str; 2], path: &Path) -> Conflict {
        let path = RepoPath::from(path);
        let (kind, subject, detail, next) = match self {
            Self::SameNode { address } => (
                ConflictKind::SameNode,
                (*address).to_owned(),
                format!(
                    "{one} and {other} both change `{}` in {path}.",
                    short(address)
                ),
                "whoever merges second has to combine the two; `leasefs check` tests them together"
                    .to_owned(),
            ),
            Self::BrokenReference {
                address,
                old,
                how,
                call,
                code,
            } => {
                let what = match how {
                    Breakage::Removed => format!("removed `{old}` from {path}"),
                    Breakage::Renamed(new) => format!("renamed `{old}` in {path} to `{new}`"),
                    Breakage::Changed(new) => format!("changed `{old}` in {path} to `{new}`"),
                };
                let code: String = code.chars().take(LONGEST_CODE).collect();
                (
                    ConflictKind::BrokenReference,
                    format!("{address} in {}", call.path),
                    format!(
                        "{one} {what}. {other}'s new call in {}, line {}, would then fail: `{code}`",
                        call.path, call.line
                    ),
                    format!(
                        "{other} changes the call, after a rebase if {one} is the base branch. A workspace or session can instead keep the old form working; agree with `leasefs send NAME \"...\"`"
                    ),
                )
            }
            Self::NeedsPeer { name, user } => (
                ConflictKind::NeedsPeer,
                format!("{name} in {}", user.path),
                format!(
                    "{one}'s change in {}, line {}, uses `{name}`, which only {other}'s uncommitted work in {path} has.",
                    user.path, user.line
                ),
                format!("{other} commits first; ask with {}", super::send(other)),
            ),
            Self::SameNumber {
                number,
                names: [first, second],
            } => (
                ConflictKind::SameNumber,
                (*number).to_owned(),
                format!(
                    "{one} adds {first} and {other} adds {second}, so {path} would have two steps numbered {number}."
                ),
                "whoever merges second gives theirs the next free number".to_owned(),
            ),
            Self::RevertsBase { addresses } => {
                let nodes = some_of(&Vec::from_iter(addresses.iter().map(|it| short(it))));
                (
                    ConflictKind::RevertsBase,
                    String::new(),
                    format!(
                        "{one}'s commits take back newer work of {other} in {path} ({nodes}), which {one} never edited. `git reset --soft` onto a branch that has moved does this."
                    ),
                    format!(
                        "go back to the commit before that reset, which `git reflog` shows, then run `git rebase {0}`; or take the file from {other} with `git checkout {0} -- {1}`",
                        shell_word(other),
                        shell_word(&path.to_string())
                    ),
                )
            }
        };
        let mut between = vec![one.to_owned(), other.to_owned()];
        between.sort();
        Conflict {
            kind,
            between,
            path,
            detail,
            subject,
            next,
        }
    }
}

pub fn fails_together(mut between: Vec<String>) -> Conflict {
    between.sort();
    let names = between.join(" and ");
    let words = Vec::from_iter(between.iter().map(|it| shell_word(it))).join(" ");
    Conflict {
        kind: ConflictKind::FailsTogether,
        detail: format!("The changes of {names} each pass the check alone, and fail it together."),
        next: format!("read the output, agree who changes what, then run `leasefs check {words}`"),
        path: RepoPath::default(),
        subject: String::new(),
        between,
    }
}

pub fn fails_alone(name: &str) -> super::notices::Wording {
    super::notices::Wording {
        kind: crate::Kind::Conflict,
        detail: format!("The change of {name} fails the check by itself, on a base that passes."),
        action: format!(
            "read the output and fix the failure, then run `leasefs check {}`",
            shell_word(name)
        ),
    }
}

/// Who else has changed a node.
#[derive(Clone, Copy)]
pub enum Changer<'a> {
    Workspace {
        name: &'a str,
        branch: Option<&'a str>,
    },
    /// Uncommitted work in a shared checkout.
    Checkout(&'a str),
    Base(&'a str),
}

/// The one refusal of a save to nodes that another change alters too.
pub fn changed_too(
    changer: Changer,
    addresses: &[&str],
    diff: &str,
    path: &RepoPath,
    at: Timestamp,
) -> Refusal {
    let nodes = some_of(&Vec::from_iter(
        addresses.iter().map(|it| format!("`{}`", short(it))),
    ));
    let again = "read that change above. If you still need yours, save again; the two are then listed as a conflict"
        .to_owned();
    let (reason, next) = match changer {
        Changer::Workspace { name, branch } => {
            let merge = |branch| {
                format!(
                    "to build on that change, once it is committed: `git merge {}`",
                    shell_word(branch)
                )
            };
            (
                format!(
                    "the workspace {name} has also changed {nodes}, and that change has not landed on its base branch yet"
                ),
                [again].into_iter().chain(branch.map(merge)).collect(),
            )
        }
        Changer::Checkout(name) => (
            format!(
                "{name} has also changed {nodes} in another checkout, and has not committed it"
            ),
            vec![again],
        ),
        Changer::Base(branch) => (
            format!("{branch} has changed {nodes} since this branch began"),
            vec![
                format!(
                    "bring that in with `git rebase --autostash {}`, and redo the edit",
                    shell_word(branch)
                ),
                again,
            ],
        ),
    };
    let lines = diff.split_inclusive('\n');
    let more = lines.clone().count().saturating_sub(LONGEST_DIFF);
    let rest = (more > 0).then(|| format!("... and {more} more lines\n"));
    Refusal {
        diff: Some(lines.take(LONGEST_DIFF).chain(rest.as_deref()).collect()),
        address: addresses.first().map(|it| (*it).to_owned()),
        next,
        ..Refusal::new(Cause::ChangedElsewhere, path.clone(), reason, at)
    }
}

/// The one refusal of a commit that needs a peer's uncommitted work.
pub fn commit_needs_peer(conflicts: &[Conflict]) -> String {
    let details = Vec::from_iter(conflicts.iter().take(5).map(|it| it.detail.as_str()));
    let next = conflicts.first().map_or("", |it| &it.next);
    format!(
        "this commit would not work by itself, so nothing was committed. {}\n  next:   {next}\n  or:     run the same command again to commit anyway",
        details.join(" ")
    )
}

pub fn too_large_to_compare(name: &str, files: usize) -> String {
    format!(
        "{name} changes {files} files, so only those that another change edits, imports or breaks were searched for conflicts; `leasefs check` tests all of it"
    )
}
