//! What the front says when it has no engine to ask, and when it replaces one.

use std::path::Path;

use crate::RepoPath;

/// Why a change or a request got no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    #[error(
        "the leasefs engine for this mount does not answer; run `leasefs restart`, then try again"
    )]
    Silent,
    #[error(
        "the leasefs engine for this mount keeps stopping ({0}), so nothing can be saved; run \
         `leasefs restart`, and if that does not help, read the log that `leasefs doctor` names"
    )]
    KeepsCrashing(String),
    #[error(
        "the leasefs engine for this mount crashed each time it was asked this; other work goes on. \
         Please report it, with the log that `leasefs doctor` names"
    )]
    CrashedByChange,
    #[error("the request was interrupted")]
    Interrupted,
}

pub fn unchanged(path: &Path, outage: &Outage) -> String {
    format!(
        "leasefs: {} was not changed: {outage}",
        RepoPath::from(path)
    )
}

/// The disk failed a command, and the engine that granted it is not there to explain.
pub fn half_done(applied: usize, error: &std::io::Error) -> String {
    format!(
        "the command stopped after {applied} of its changes to files: {error}; see `git status`"
    )
}

pub fn ended(how: impl std::fmt::Display) -> String {
    format!("it ended with {how}")
}

pub fn cannot_run(error: &std::io::Error) -> String {
    format!("it cannot be run: {error}")
}

pub const SLOW_START: &str = "it did not come up in time";

pub fn other_protocol(its: u32, ours: u32) -> String {
    format!(
        "it speaks protocol {its} and the mount {ours}, so run `leasefs unmount` and then \
         `leasefs mount`"
    )
}

pub fn restarted(binary: &Path, pid: u32, warnings: &[String]) -> String {
    let binary = RepoPath::from(binary);
    let mut message = format!("Restarted the engine from {binary}, as process {pid}.");
    for warning in warnings {
        message += &format!("\nwarning: {}", crate::printable(warning));
    }
    message
}

pub fn not_restarted(binary: &Path, cause: &str) -> String {
    let binary = RepoPath::from(binary);
    format!("{binary} did not take over: {cause}. The mount keeps the binary that it had")
}

pub const UNMOUNTING: &str = "the mount is ending";

pub fn no_first_engine(cause: &str) -> String {
    format!("the engine did not start: {cause}; `leasefs mount --foreground` shows its log")
}
