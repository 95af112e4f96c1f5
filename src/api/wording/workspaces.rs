//! What a session hears when it works in one workspace and reaches into another checkout.

use jiff::Timestamp;

use super::notices::Wording;
use crate::{Cause, Kind, Refusal, RepoPath};

/// Both paths are absolute: the one that was written, and the same file in the writer's workspace.
pub fn stray_write(workspace: &str, path: &RepoPath, meant: &RepoPath, at: Timestamp) -> Refusal {
    let reason = format!("you work in workspace {workspace}, and this file is in another checkout");
    Refusal {
        next: vec![
            format!("make the change in {meant}"),
            "if you do mean the other checkout's file, save it again".to_owned(),
        ],
        ..Refusal::new(Cause::Policy, path.clone(), reason, at)
    }
}

pub fn foreign_source(program: &str, path: &RepoPath, own: &RepoPath) -> Wording {
    Wording {
        kind: Kind::Impact,
        detail: format!(
            "{program} loaded {path}, which differs from your workspace's {own}, so it did not run \
             your code. An editable install or a search path outside the workspace probably leads there"
        ),
        action:
            "install the project again in the workspace, for example in a virtualenv of its own, \
                 or set the search path, such as PYTHONPATH, to the workspace"
                .to_owned(),
    }
}
