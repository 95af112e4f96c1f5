//! `try` and `batch`: a command of the caller's, in a view of the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use leasefs_api::wording::some_of;
use leasefs_api::{CommitPlan, Done, Failure, FileChange, RepoPath, Request, Status, printable};
use leasefs_host::policy::{self, FinishedWork};
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::git::{GitError, Repository};
use crate::signals::Held;
use crate::view::{Shows, View, ViewError};
use crate::{Client, files};

/// With lock files, these say which dependencies are installed among the ignored files.
const MANIFESTS: [&str; 5] = [
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "composer.json",
    "Pipfile",
];

#[derive(Debug, thiserror::Error)]
pub enum IsolatedError {
    #[error("the command failed, so none of its changes were saved")]
    CommandFailed(ExitStatus),
    #[error(
        "nothing was saved: the command changed files in {0}, which is a repository of its own; run \
         a batch in each repository"
    )]
    InnerRepository(RepoPath),
    #[error(
        "nothing was saved: the command changed {0}, which your sandbox keeps read-only; leave that \
         file out, or ask a person"
    )]
    ReadOnly(RepoPath),
    #[error(
        "nothing was saved: the command discards {owner}'s uncommitted changes to {path}; to take back \
         only your own, run `leasefs undo`"
    )]
    DiscardsWork { path: RepoPath, owner: String },
    #[error(
        "nothing was saved: the command ran `git stash`, and a batch would lose the stash; run it outside a batch"
    )]
    Stashed,
    #[error("cannot start the command: {0}")]
    NotStarted(#[from] io::Error),
    #[error(transparent)]
    View(#[from] ViewError),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Request(#[from] Failure),
}

impl From<IsolatedError> for Failure {
    fn from(error: IsolatedError) -> Self {
        match error {
            IsolatedError::Request(failure) => failure,
            IsolatedError::ReadOnly(_) | IsolatedError::DiscardsWork { .. } => {
                Self::Denied(error.to_string())
            }
            _ => Self::from_error(error),
        }
    }
}

/// Runs the command on HEAD and one session's work, with the caller's terminal and signals.
pub fn try_command(
    client: &Client,
    session: Option<&str>,
    words: &[OsString],
    warn: &dyn Fn(&str),
) -> Result<ExitStatus, IsolatedError> {
    let plan: CommitPlan = client.ask(Request::Work {
        session: session.map(str::to_owned),
    })?;
    let head = plan.head.ok_or(GitError::NoCommits)?;
    plan.notes.iter().for_each(|it| warn(it));
    let view = View::open(
        client,
        Some(&head),
        Shows::Work(&files::planned(plan.files), session),
    )?;
    for (peer, path) in peers_manifests(client, &view, &plan.session)? {
        warn(&format!(
            "{} has changed {path}, so the installed dependencies may not be those that you expect; for \
             your own, work in a workspace (`leasefs workspace add NAME --take`)",
            printable(&peer)
        ));
    }
    let ended = run(client, &view, words)?;
    let changed = view.changes(false).unwrap_or_default();
    let changed = Vec::from_iter(changed.iter().map(|it| it.path.to_string()));
    if !changed.is_empty() {
        warn(&format!(
            "the command changed {}, and `try` does not keep that; to keep it, run the command with \
             `leasefs batch` or by itself",
            some_of(&changed)
        ));
    }
    Ok(ended)
}

/// Runs the command on the whole checkout, and then saves all of its changes or none.
pub fn batch(client: &Client, words: &[OsString]) -> Result<Done, IsolatedError> {
    let mut view = View::take(client)?;
    let head = view.repository().git.commit("HEAD");
    view.show(head.as_deref(), Shows::Tree)?;
    let ended = run(client, &view, words)?;
    if !ended.success() {
        return Err(IsolatedError::CommandFailed(ended));
    }
    if let Some(folder) = view.changed_repository()? {
        return Err(IsolatedError::InnerRepository(folder));
    }
    let changes = view.changes(true)?;
    if let Some(head) = head {
        require_no_discard(client, view.repository(), &head, &changes)?;
    }
    if view.has_stash() {
        return Err(IsolatedError::Stashed);
    }
    for change in &changes {
        require_writable(client.root(), &change.path)?;
    }
    Ok(client.ask(Request::batch(changes, None)?)?)
}

fn run(client: &Client, view: &View, words: &[OsString]) -> io::Result<ExitStatus> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(client.directory());
    Held::hold()?.supervise(&mut view.wrap(&command)?)
}

/// Each file that sessions other than `session` have changed, with who did.
fn peers_files(status: Status, session: &str) -> impl Iterator<Item = (String, RepoPath)> {
    let peers = status
        .work
        .into_iter()
        .filter(move |it| it.session != session);
    peers.flat_map(|work| {
        work.files
            .into_iter()
            .map(move |it| (work.session.clone(), it.path))
    })
}

fn peers_manifests(
    client: &Client,
    view: &View,
    session: &str,
) -> Result<Vec<(String, RepoPath)>, Failure> {
    let defaults = policy::Policy::default();
    let is_manifest =
        |path: &&Path| MANIFESTS.iter().any(|it| path.ends_with(it)) || defaults.is_unleased(path);
    let manifests: BTreeSet<_> = view.differing().filter(is_manifest).collect();
    if manifests.is_empty() {
        return Ok(Vec::new());
    }
    let files = peers_files(client.ask(Request::Status)?, session);
    Ok(files
        .filter(|(_, path)| manifests.contains(path.0.as_path()))
        .collect())
}

/// The daemon stops an agent's git from discarding a peer's work, but does not see the git in a view.
fn require_no_discard(
    client: &Client,
    repository: &Repository,
    head: &str,
    changes: &[FileChange],
) -> Result<(), IsolatedError> {
    let status: Status = client.ask(Request::Status)?;
    let is_protected =
        policy::load(client.root()).map_or(true, |it| it.finished_work == FinishedWork::Protect);
    if status.you_are_a_person || !is_protected {
        return Ok(());
    }
    let you = status.you.session.clone();
    let owners = BTreeMap::<PathBuf, _>::from_iter(
        peers_files(status, &you).map(|(owner, path)| (path.0, owner)),
    );
    let is_moved = |it: &FileChange| {
        changes
            .iter()
            .any(|new| new.before.is_none() && new.after == it.before)
    };
    let at_risk = changes
        .iter()
        .filter(|it| owners.contains_key(&it.path.0) && !is_moved(it));
    let at_risk = Vec::from_iter(at_risk);
    let at_head =
        repository.files_at(head, &at_risk.iter().map(|it| it.path.0.clone()).collect())?;
    match at_risk
        .into_iter()
        .find(|it| at_head.get(&it.path.0) == Some(&it.after))
    {
        Some(FileChange { path, .. }) => Err(IsolatedError::DiscardsWork {
            path: path.clone(),
            owner: printable(&owners[&path.0]),
        }),
        None => Ok(()),
    }
}

/// The daemon checks permissions, but does not know what the caller's sandbox keeps read-only.
fn require_writable(root: &Path, path: &RepoPath) -> Result<(), IsolatedError> {
    let file = root.join(&path.0);
    let existing = file.ancestors().take_while(|it| it.starts_with(root));
    let existing = existing.filter_map(|it| Some((it, it.symlink_metadata().ok()?)));
    let is_read_only = |(path, facts): (&Path, Metadata)| match facts.is_file() || facts.is_dir() {
        true => statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY)),
        // A sandbox may cover a name with /dev/null.
        false => !facts.is_symlink(),
    };
    match existing.take(2).any(is_read_only) {
        true => Err(IsolatedError::ReadOnly(path.clone())),
        false => Ok(()),
    }
}
