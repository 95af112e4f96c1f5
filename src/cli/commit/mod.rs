//! `commit`, which takes only the caller's changes, and the pre-commit hook, which points to it.

mod git;
mod index_lock;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::output::{complain, warn};
use super::{Format, Outcome, connect};
use crate::api::{
    Client, CommitPlan, Done, Failure, PlannedFile, Reply, RepoPath, Request, StagedFile,
    working_directory,
};
use crate::hooks;
use git::Git;
use index_lock::{IndexLock, copy_index};

const ATTEMPTS: usize = 3;
const UNFINISHED: [(&str, &str); 3] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

#[derive(clap::Args)]
pub struct Commit {
    /// The message; several become paragraphs
    #[arg(
        short,
        long = "message",
        value_name = "MESSAGE",
        required = true,
        allow_hyphen_values = true
    )]
    messages: Vec<OsString>,
    #[command(flatten)]
    format: Format,
}

impl Commit {
    /// Works as `git commit PATHS` does: on an index of its own, with the real one locked until it
    /// agrees with the new commit.
    pub fn run(self) -> Outcome {
        let client = connect()?;
        let git = Git {
            root: client.root(),
            index: None,
        };
        let index = git.path("index")?;
        let git_dir = index.parent().unwrap_or(&index);
        if let Some((_, what)) = UNFINISHED
            .iter()
            .find(|(file, _)| git_dir.join(file).exists())
        {
            return Err(Failure::Error(format!(
                "a {what} is under way, and cannot be committed in part; finish it with `git commit`"
            )));
        }
        let (signals, lock) = IndexLock::take(&index)?;
        let scratch = tempfile::tempdir().map_err(Failure::from_error)?;
        let own_index = scratch.path().join("index");
        let own = Git {
            index: Some(&own_index),
            ..git
        };
        for _ in 0..ATTEMPTS {
            let base = git.head();
            let CommitPlan { files, notes } = client.ask(Request::CommitPlan { session: None })?;
            let files = without_nested(client.root(), files);
            if files.is_empty() {
                return Err(Failure::Error(
                    "you have no uncommitted changes; `leasefs diff` shows whose there are"
                        .to_owned(),
                ));
            }
            // Starting from the real index spares git from reading every file again.
            if index.exists() {
                copy_index(&index, &own_index).map_err(Failure::from_error)?;
            }
            let start = base
                .as_deref()
                .map_or(vec!["read-tree", "--empty"], |base| {
                    vec!["read-tree", "--reset", base]
                });
            own.output(&start, b"")?;
            own.stage(&files)?;
            if own.commit(&self.messages, base.as_deref(), &signals)? {
                lock.catch_up(git, &files)?;
                let commit = git.line(&["rev-parse", "--short", "HEAD"])?;
                let targets: Vec<_> = files.iter().map(|file| file.path.to_string()).collect();
                let message = format!(
                    "Committed {} with your changes to {}.",
                    commit.display(),
                    targets.join(", ")
                );
                let message = [vec![message], notes].concat().join("\n");
                return self.format.show(&Reply::Done(Done {
                    message,
                    targets,
                    way_back: None,
                }));
            }
            if git.head() == base {
                break;
            }
            warn("a peer committed at the same moment; trying again");
        }
        Err(Failure::Error(
            "git made no commit, for the reason above; your changes are as they were".to_owned(),
        ))
    }
}

/// Staging a file of a submodule would replace the submodule's link with that file.
fn without_nested(root: &Path, mut files: Vec<PlannedFile>) -> Vec<PlannedFile> {
    files.retain(|file| {
        let mut folders = file.path.ancestors().skip(1);
        let nested = folders
            .find(|folder| folder.parent().is_some() && root.join(folder).join(".git").exists());
        if let Some(folder) = nested {
            warn(format_args!(
                "left out {}, as {} is a repository of its own; commit it there with git",
                file.path,
                RepoPath::from(folder)
            ));
        }
        nested.is_none()
    });
    files
}

/// The pre-commit hook. Only a refusal stops the commit.
pub fn check() -> Outcome {
    let top = working_directory()?;
    // Git runs hooks at the top of the tree. A mount above that belongs to another checkout.
    let started_in = top.join(env::var_os("GIT_PREFIX").unwrap_or_default());
    let Some(client) = Client::find_from(&started_in)
        .ok()
        .filter(|client| client.root().starts_with(&top))
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let prefix = client.root().strip_prefix(&top).unwrap_or(&top);
    let index = env::var_os("GIT_INDEX_FILE").map(PathBuf::from);
    let git = Git {
        root: &top,
        index: index.as_deref(),
    };
    let listed = git.output(
        &[
            "diff",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--no-relative",
        ],
        b"",
    );
    let verdict = listed.and_then(|listed| {
        client.call(Request::CheckCommit {
            files: staged_files(&listed, prefix),
        })
    });
    if let Ok(Some(notices)) = hooks::notices(&client) {
        complain(notices);
    }
    match verdict {
        Err(Failure::Error(problem)) => {
            warn(format_args!("this commit was not checked: {problem}"))
        }
        verdict => drop(verdict?),
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads `:MODE MODE OLD NEW STATUS`, each followed by its path.
fn staged_files(listed: &[u8], prefix: &Path) -> Vec<StagedFile> {
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let files = fields.as_chunks().0.iter().filter_map(|[change, path]| {
        let blob = str::from_utf8(change).ok()?.split(' ').nth(3)?;
        Some(StagedFile {
            path: Path::new(OsStr::from_bytes(path))
                .strip_prefix(prefix)
                .ok()?
                .into(),
            blob: blob
                .bytes()
                .any(|digit| digit != b'0')
                .then(|| blob.to_owned()),
        })
    });
    files.collect()
}
