//! The user's own git, for the commands that make commits or move HEAD. The number of git processes
//! that a job takes does not grow with its files.

mod index_lock;
mod repository;
mod trees;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use index_lock::{IndexLock, copy_index};
use leasefs_api::Failure;
pub use repository::{Repository, no_commits};

/// Git as the caller would run it, with the caller's environment and no time-out.
#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            variables: Vec::new(),
        }
    }

    pub fn with_index(&self, index: &Path) -> Self {
        let mut git = self.clone();
        git.variables.push(("GIT_INDEX_FILE", index.to_owned()));
        git
    }

    /// Works at `top`, which need not be the repository's own working tree.
    pub fn in_tree(git_dir: &Path, top: &Path) -> Self {
        let variables = [("GIT_DIR", git_dir), ("GIT_WORK_TREE", top)];
        Self {
            folder: top.to_owned(),
            variables: variables.map(|(name, it)| (name, it.to_owned())).into(),
        }
    }

    /// Git and its hooks talk to the user on stderr, since stdout is for our answer.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut git = Command::new("git");
        git.args(arguments)
            .current_dir(&self.folder)
            .envs(self.variables.iter().cloned())
            .stdout(Stdio::from(io::stderr()));
        git
    }

    pub fn output(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let run = || {
            let mut stdin = tempfile::tempfile()?;
            stdin.write_all(input)?;
            stdin.rewind()?;
            let mut git = self.command(arguments);
            git.stdin(stdin).stdout(Stdio::piped()).output()
        };
        checked(run())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<(), Failure> {
        self.output(arguments, b"").map(drop)
    }

    pub fn line(&self, arguments: &[&str]) -> Result<OsString, Failure> {
        let mut line = self.output(arguments, b"")?;
        line.pop();
        Ok(OsString::from_vec(line))
    }

    /// For an answer such as an id or a ref's name.
    pub fn word(&self, arguments: &[&str]) -> Result<String, Failure> {
        Ok(self.line(arguments)?.to_string_lossy().into_owned())
    }

    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>, Failure> {
        Ok(split_paths(&self.output(arguments, b"")?))
    }

    /// The id of the commit that a revision names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        (self.word(&["rev-parse", "-q", "--verify", "--end-of-options", &revision])).ok()
    }

    pub fn changed_paths(&self, from: &str, to: &str) -> Result<BTreeSet<PathBuf>, Failure> {
        let arguments = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--relative",
            from,
            to,
        ];
        Ok(self.paths(&arguments)?.into_iter().collect())
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        (self.run(&["merge-base", "--is-ancestor", older, newer])).is_ok()
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.word(&["config", "--get", key]).ok()
    }
}

pub fn not_run(error: io::Error) -> Failure {
    Failure::Error(format!("cannot run git: {error}"))
}

/// What git printed, if it succeeded.
pub fn checked(ran: io::Result<std::process::Output>) -> Result<Vec<u8>, Failure> {
    let ran = ran.map_err(not_run)?;
    if !ran.status.success() {
        let said = String::from_utf8_lossy(&ran.stderr);
        return Err(Failure::Error(format!("git says: {}", said.trim())));
    }
    Ok(ran.stdout)
}

pub fn split_paths(listed: &[u8]) -> Vec<PathBuf> {
    let names = listed.split(|byte| *byte == 0).filter(|it| !it.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

pub fn join_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut joined = Vec::new();
    for path in paths {
        joined.extend(path.as_ref().as_os_str().as_bytes());
        joined.push(0);
    }
    joined
}
