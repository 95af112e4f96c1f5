//! What sessions are told: what happened, and what to do about it.

use super::{send, some_of};
use crate::ids::EntryId;
use crate::{Kind, RepoPath, shell_word};

#[derive(Clone)]
pub struct Wording {
    pub kind: Kind,
    pub detail: String,
    pub action: String,
}

impl Wording {
    /// The first command that the advice names. Without one, it is to look at how things stand.
    pub fn tool(&self) -> &str {
        let command = self.action.split_once("`leasefs ").map(|(_, rest)| rest);
        (command.and_then(|rest| rest.split([' ', '`']).next())).unwrap_or("status")
    }
}

/// Takes the place of advice that has been overtaken.
pub const SETTLED: &str = "nothing: this has been settled since";

/// Which of two sessions a notice is for: the one that acted, or the one that was there.
#[derive(Clone, Copy)]
pub enum Side {
    Actor,
    Peer,
}

/// How the second session came to a node.
#[derive(Clone, Copy, PartialEq)]
pub enum CollisionKind {
    Refused,
    Overwrote,
    /// It took a snapshot of a node that the peer holds.
    Looked,
    /// It changed a node that the peer has an interest in.
    ChangedWatched,
}

impl CollisionKind {
    pub fn detail(self, comer: &str, peer: &str, address: &str) -> String {
        match self {
            Self::Refused => {
                format!("{comer} was refused a change to {address}, which {peer} is working on")
            }
            Self::Overwrote => format!("{comer} changed {address} while {peer} held it"),
            Self::Looked => format!("{comer} plans to work on {address}, which {peer} holds"),
            Self::ChangedWatched => {
                format!("{comer} changed {address}, which {peer} plans to work on")
            }
        }
    }
}

/// What a person did to a session's node.
#[derive(Clone, Copy)]
pub enum Intervention<'a> {
    Changed(EntryId),
    ChangedThroughGit(&'a str, EntryId),
    Committed,
    BrokeLease,
}

fn restore_hint(entry: EntryId) -> String {
    format!(
        "re-read it before you edit it again; `leasefs drafts {entry}` shows the text it replaced"
    )
}

fn wait_hint(address: &str) -> String {
    format!(
        "do other work, or wait for your turn with `leasefs wait {}`",
        shell_word(address)
    )
}

fn call(kind: Kind, what: &str, call: &BrokenCall, other: &str) -> Wording {
    let BrokenCall {
        author,
        caller,
        name,
        owner,
        callee,
        callee_path,
    } = call;
    Wording {
        kind,
        detail: format!(
            "an edit by {author} in {caller} calls {name}, which {owner} {what} ({callee})"
        ),
        action: format!(
            "check the call against {callee_path}, and tell them with {}",
            send(other)
        ),
    }
}

/// One session's edit calls another's node.
pub struct BrokenCall<'a> {
    pub author: &'a str,
    pub caller: &'a str,
    pub name: &'a str,
    pub owner: &'a str,
    pub callee: &'a str,
    pub callee_path: &'a RepoPath,
}

pub fn calls_held(it: &BrokenCall, other: &str) -> Wording {
    call(Kind::Collision, "is working on", it, other)
}

fn watched(actor: &str, verb: &str, addresses: &[&str]) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!("{actor} {verb} {}", some_of(addresses)),
        action: "re-read it, and check what depends on it".into(),
    }
}

pub fn watched_changed(actor: &str, addresses: &[&str]) -> Wording {
    watched(actor, "changed", addresses)
}

pub fn watched_committed(actor: &str, addresses: &[&str]) -> Wording {
    watched(actor, "committed", addresses)
}

pub fn collision(side: Side, detail: &str, address: &str, other: &str, is_hot: bool) -> Wording {
    let target = shell_word(address);
    let step = match side {
        Side::Actor => format!(
            "wait for your turn with `leasefs wait {target}`, then re-read the file and redo your edit"
        ),
        Side::Peer => format!("run `leasefs release {target}` when you are done"),
    };
    let advice = if is_hot {
        "; edits to this code keep colliding today, so claim it before you start, or split it"
    } else {
        ""
    };
    Wording {
        kind: Kind::Collision,
        detail: detail.into(),
        action: format!("{step}, or send a message with {}{advice}", send(other)),
    }
}

pub fn simulated_collision(peer: &str, address: &str) -> Wording {
    Wording {
        kind: Kind::Collision,
        detail: format!("simulated: {peer} was refused a change to {address}"),
        action: "nothing: this only shows that notices reach you".into(),
    }
}

pub fn same_plans(
    comer: &str,
    peer: &str,
    path: &RepoPath,
    addresses: &[&str],
    other: &str,
) -> Wording {
    let nodes = match addresses {
        [] => String::new(),
        _ => format!(": {}", some_of(addresses)),
    };
    Wording {
        kind: Kind::Collision,
        detail: format!("{comer} and {peer} both plan to work on {path}{nodes}"),
        action: format!(
            "reserve the functions that you need with `leasefs claim FILE::NAME`, or send a message with {}",
            send(other)
        ),
    }
}

pub fn zone_violation(
    side: Side,
    intruder: &str,
    owner: &str,
    glob: &str,
    path: &RepoPath,
    refused: bool,
) -> Wording {
    let verb = if refused { "was refused" } else { "changed" };
    Wording {
        kind: Kind::ZoneViolation,
        detail: format!("{intruder} {verb} {path}, in the zone {glob} of {owner}"),
        action: match side {
            Side::Actor => format!("ask before you edit there: {}", send(owner)),
            Side::Peer => format!(
                "if you are done there: `leasefs release {}`",
                shell_word(glob)
            ),
        },
    }
}

pub fn zone_wanted(requester: &str, target: &str, glob: &str) -> Wording {
    Wording {
        kind: Kind::ReachOut,
        detail: format!("{requester} needs {target}, in your zone {glob}"),
        action: format!(
            "if you are done there: `leasefs release {}`",
            shell_word(glob)
        ),
    }
}

pub fn zone_broken(glob: &str) -> Wording {
    Wording {
        kind: Kind::HumanEdit,
        detail: format!("a person ended your zone {glob}"),
        action: "ask before you claim it again".into(),
    }
}

pub fn person_intervened(how: Intervention, address: &str, holder: &str) -> Wording {
    let (verb, action): (String, String) = match how {
        Intervention::Changed(entry) => ("changed".into(), restore_hint(entry)),
        Intervention::ChangedThroughGit(command, entry) => (
            format!("changed, through `git {command}`,"),
            restore_hint(entry),
        ),
        Intervention::Committed => (
            "committed".into(),
            "your lease has ended; re-read it before you go on".into(),
        ),
        Intervention::BrokeLease => (
            "broke the lease on".into(),
            "stop editing it, or claim it again".into(),
        ),
    };
    Wording {
        kind: Kind::HumanEdit,
        detail: format!("a person {verb} {address}, which {holder} was working on"),
        action,
    }
}

/// `checked` says that the pre-commit hook saw the commit.
pub fn commit_took_work(
    side: Side,
    committer: &str,
    holder: &str,
    path: &RepoPath,
    checked: bool,
) -> Wording {
    let action = match side {
        Side::Actor => "tell them, and use `leasefs commit -m ...` to commit only your own",
        Side::Peer => "you still hold it; check `git show`, and commit the rest when done",
    };
    Wording {
        kind: if checked {
            Kind::Impact
        } else {
            Kind::BypassedCommit
        },
        detail: format!("a commit by {committer} included unfinished work of {holder} in {path}"),
        action: action.into(),
    }
}

pub fn merged(path: &RepoPath, kept: &[String]) -> Wording {
    Wording {
        kind: Kind::Merged,
        detail: format!(
            "your save of {path} was merged with another session's edits, and kept the newer text of {}",
            some_of(kept)
        ),
        action: "re-read the file before you edit those".into(),
    }
}

pub fn edit_overwritten(
    side: Side,
    saver: &str,
    author: &str,
    address: &str,
    entry: EntryId,
) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!("{saver} changed {address}, which had an uncommitted edit by {author}"),
        action: match side {
            Side::Actor => "check that their change still works before you commit".into(),
            Side::Peer => restore_hint(entry),
        },
    }
}

pub fn git_changed_file(command: &str, session: &str, path: &RepoPath, checkout: &str) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!("`git {command}` by {session} changed {path} in {checkout}"),
        action: "you still hold your part; re-read the file".into(),
    }
}

pub fn lines_lost(saver: &str, path: &RepoPath, entry: EntryId) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!("{saver} replaced or removed lines of {path} that you added or rely on"),
        action: restore_hint(entry),
    }
}

pub fn mount_bypassed(path: &RepoPath, entry: Option<EntryId>) -> Wording {
    Wording {
        kind: Kind::UnmanagedWrite,
        detail: format!("{path} was changed without going through the mount"),
        action: match entry {
            Some(entry) => {
                format!("re-read it; `leasefs retry {entry}` brings back the text it replaced")
            }
            None => "re-read it; `leasefs doctor` names programs that bypass the mount".into(),
        },
    }
}

pub fn message(sender: &str, is_person: bool) -> Wording {
    Wording {
        kind: Kind::Message,
        detail: format!(
            "a message from {}",
            if is_person { "a person" } else { sender }
        ),
        action: format!("answer with {}", send(sender)),
    }
}

pub fn lease_wanted(requester: &str, address: &str, id: u64) -> Wording {
    Wording {
        kind: Kind::ReachOut,
        detail: format!("{requester} needs {address}, which you hold"),
        action: format!(
            "if you are done with it: `leasefs handoff accept {id}`; to keep it: `leasefs handoff decline {id}`"
        ),
    }
}

pub fn asked_to_free(address: &str, id: u64) -> Wording {
    Wording {
        detail: format!("a person asks you to let go of {address} (request {id})"),
        ..lease_wanted("", address, id)
    }
}

pub fn freed(address: &str, how: &str) -> Wording {
    Wording {
        kind: Kind::Handoff,
        detail: format!("your lease on {address} has ended at a person's request: {how}"),
        action: "your edit is still there; re-read it before you edit it again".into(),
    }
}

pub fn holder_at_work(holder: &str, address: &str, seconds: i64) -> Wording {
    Wording {
        kind: Kind::Negotiation,
        detail: format!(
            "{holder} is still at work on {address}; leasefs tries your request again in {seconds}s"
        ),
        action: wait_hint(address),
    }
}

pub fn request_declined(address: &str, why: &str) -> Wording {
    Wording {
        kind: Kind::Negotiation,
        detail: format!("your request for {address} was declined: {why}"),
        action: wait_hint(address),
    }
}

pub fn request_withdrawn(address: &str) -> Wording {
    Wording {
        kind: Kind::Negotiation,
        detail: format!("the request for {address} was withdrawn"),
        action: "go on with your work; it is still yours".into(),
    }
}

pub fn handed_over(side: Side, address: &str, from: &str, to: &str, how: &str) -> Wording {
    let action = match side {
        Side::Actor => "it is yours; re-read it, then make your edit",
        Side::Peer => "your edit is still there; re-read it before you edit it again",
    };
    Wording {
        kind: Kind::Handoff,
        detail: format!("{address} passed from {from} to {to}: {how}"),
        action: action.into(),
    }
}

pub fn no_longer_held(holder: &str, address: &str) -> Wording {
    Wording {
        kind: Kind::Negotiation,
        detail: format!("{holder} no longer holds {address}"),
        action: "re-read it and redo your edit, or `leasefs retry`".into(),
    }
}

pub fn deadlock(peer: &str) -> Wording {
    Wording {
        kind: Kind::Negotiation,
        detail: format!("you and {peer} are waiting for each other, and you came last"),
        action: "let them go first: run `leasefs release`, then wait again".into(),
    }
}

pub fn shared_branch(peer: &str, branch: &str) -> Wording {
    Wording {
        kind: Kind::BranchContention,
        detail: format!("{peer} is also working on branch {branch}"),
        action: "commit with `leasefs commit`, which takes only your changes, and tell them before you switch branch"
            .into(),
    }
}

pub fn branch_changed(old: Option<&str>, new: Option<&str>) -> Wording {
    let [old, new] = [old, new].map(|branch| branch.unwrap_or("a detached HEAD"));
    Wording {
        kind: Kind::BranchChanged,
        detail: format!("this checkout went from {old} to {new}"),
        action: "re-read the files you are editing, and check `git status` before you commit"
            .into(),
    }
}

pub fn work_handed_on(by: &str, to: &str) -> Wording {
    Wording {
        kind: Kind::HumanEdit,
        detail: format!("{by} handed your uncommitted work to {to}"),
        action: "stop working on it, and ask before you start again".into(),
    }
}
