//! What sessions are told about each other's uncommitted work, outside any lease.

use jiff::Timestamp;

use super::answers::owners;
use super::notices::Wording;
use super::{send, some_of};
use crate::ids::{EntryId, SessionId};
use crate::{Cause, Kind, Refusal, RepoPath, printable};

/// Stands for the author of what a pull or a merge brought.
pub const UPSTREAM: &str = "(upstream)";

pub const TAKEN_BACK: &str = "a batch, undo or pull was interrupted after it had changed some of its files, so leasefs changed those back; run it again";

pub const HALF_LANDED: &str = "leasefs: this command has already changed other files. `leasefs undo` takes back one save, and `leasefs batch -- COMMAND` changes all of its files or none";

/// The nodes, or without any the file.
pub fn place(path: &RepoPath, nodes: &[String]) -> String {
    match nodes {
        [] => path.to_string(),
        nodes => printable(&some_of(nodes)),
    }
}

/// The first line of a diff that has several owners.
pub fn shared_with(others: &[Option<SessionId>]) -> String {
    format!("shared with {}\n", owners(others))
}

pub fn link_in_use(path: &RepoPath, owner: &str, at: Timestamp) -> Refusal {
    let reason =
        format!("{owner} has changed where this symlink points, and has not committed that");
    Refusal {
        next: vec![
            format!("send them a message: {}", send(owner)),
            "to replace it anyway, run the command again; they will be told".into(),
        ],
        ..Refusal::new(Cause::Held, path.clone(), reason, at)
    }
}

pub fn mode_taken_back(by: &str, path: &RepoPath, owner: &str, entry: EntryId) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!(
            "{by} took back the uncommitted change that {owner} made to the mode of {path}"
        ),
        action: format!("`leasefs retry {entry}` puts the mode back"),
    }
}
