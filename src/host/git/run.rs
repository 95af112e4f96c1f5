//! The one way to call git. [`Git`] runs it as the caller would, with the caller's environment and
//! no time-out. The daemon adds its own limits to that in `process`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use leasefs_api::{Failure, RepoPath};
use rustix::fs::{MemfdFlags, memfd_create};

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    NotRun(io::Error),
    /// With what git printed on its standard error.
    #[error("git says: {0}")]
    Failed(String),
    #[error("there are no commits yet; make the first with `leasefs commit -m MESSAGE`")]
    NoCommits,
    #[error("another git command holds {0}; try again, or remove that file if none is running")]
    Locked(RepoPath),
    #[error(
        "cannot write in {folder} ({kind}); if a sandbox keeps .git read-only, call leasefs's MCP \
         tool `{tool}`, which runs outside it (`leasefs init` sets that up), or ask a person"
    )]
    ReadOnly {
        folder: RepoPath,
        kind: io::ErrorKind,
        tool: String,
    },
    #[error("HEAD has moved, but the index is behind it ({0}); run `git reset`")]
    IndexBehind(Box<GitError>),
    #[error(
        "cannot prepare git's files: {0}; run `leasefs doctor`, and check that the disk has room"
    )]
    Io(#[from] io::Error),
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        Self::from_error(error)
    }
}

type Result<T> = std::result::Result<T, GitError>;

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<String>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            variables: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// Works at `top`, which need not be the repository's own working tree.
    pub fn in_tree(git_dir: &Path, top: &Path) -> Self {
        Self::at(top).moved_to(git_dir, top)
    }

    /// As [`Self::in_tree`], with this one's variables and settings.
    #[must_use]
    pub fn moved_to(&self, git_dir: &Path, top: &Path) -> Self {
        (self.in_folder(top).with_env("GIT_DIR", git_dir)).with_env("GIT_WORK_TREE", top)
    }

    #[must_use]
    pub fn in_folder(&self, folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            ..self.clone()
        }
    }

    #[must_use]
    pub fn with_env(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.as_ref().to_owned()));
        git
    }

    #[must_use]
    pub fn with_index(&self, index: &Path) -> Self {
        self.with_env("GIT_INDEX_FILE", index)
    }

    /// Each setting is `KEY=VALUE`, as after `git -c`.
    #[must_use]
    pub fn with_settings(&self, settings: &[&str]) -> Self {
        let mut git = self.clone();
        git.settings.extend(settings.iter().map(|it| (*it).into()));
        git
    }

    /// Git and its hooks talk to the user on stderr, since stdout is for our answer.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut git = Command::new("git");
        git.args(self.settings.iter().flat_map(|it| ["-c", it]))
            .args(arguments)
            .current_dir(&self.folder)
            .envs(self.variables.iter().cloned())
            .stdout(Stdio::from(io::stderr()));
        git
    }

    /// For a command whose exit code is part of its answer.
    pub fn ask(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut git = self.command(arguments);
        git.stdin(as_file(input)?).stdout(Stdio::piped());
        git.output().map_err(GitError::NotRun)
    }

    pub fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        checked(Ok(self.ask(arguments, input)?))
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        self.output(arguments, b"").map(drop)
    }

    pub fn line(&self, arguments: &[&str]) -> Result<OsString> {
        let mut line = self.output(arguments, b"")?;
        line.pop();
        Ok(OsString::from_vec(line))
    }

    /// For an answer such as an id or a ref's name.
    pub fn word(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.line(arguments)?.to_string_lossy().into_owned())
    }

    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(split_paths(&self.output(arguments, b"")?))
    }

    /// The id of the commit that a revision names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        (self.word(&["rev-parse", "-q", "--verify", "--end-of-options", &revision])).ok()
    }

    /// `None` when HEAD is detached.
    pub fn current_branch(&self) -> Option<String> {
        let reference = self.word(&["symbolic-ref", "-q", "HEAD"]).ok()?;
        reference.strip_prefix("refs/heads/").map(str::to_owned)
    }

    pub fn changed_paths(&self, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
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

/// Input in a file cannot fill a pipe while git waits for its output to be read.
pub(super) fn as_file(input: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(input)?;
    file.rewind()?;
    Ok(file)
}

/// What git printed, if it succeeded.
pub fn checked(ran: io::Result<Output>) -> Result<Vec<u8>> {
    let ran = ran.map_err(GitError::NotRun)?;
    if !ran.status.success() {
        let said = String::from_utf8_lossy(&ran.stderr);
        return Err(GitError::Failed(said.trim().to_owned()));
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

/// What one path becomes, by a line of git's raw diff format.
pub struct RawChange {
    pub path: PathBuf,
    /// `000000` for a deletion.
    pub mode: String,
    pub id: String,
}

impl RawChange {
    /// Reads `:MODE MODE OLD NEW STATUS`, each followed by its path, as `-z --no-renames` prints them.
    pub fn parse_all(listed: &[u8]) -> Vec<Self> {
        let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
        let changes = fields.as_chunks().0.iter().filter_map(|[change, path]| {
            let words: Vec<_> = str::from_utf8(change).ok()?.split(' ').collect();
            Some(Self {
                path: OsStr::from_bytes(path).into(),
                mode: (*words.get(1)?).to_owned(),
                id: (*words.get(3)?).to_owned(),
            })
        });
        changes.collect()
    }

    pub fn is_deletion(&self) -> bool {
        self.mode == "000000"
    }

    /// The input with which `update-index -z --index-info` makes these changes.
    pub fn index_info<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let entry = |Self { path, mode, id }: &Self| {
            let start = format!("{mode} {id}\t");
            [start.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
        };
        changes.into_iter().flat_map(entry).collect()
    }
}
