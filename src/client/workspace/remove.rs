//! Removes workspaces, and keeps what `restore` needs.

use std::fmt;
use std::path::Path;
use std::{fs, iter};

use leasefs_api::{Failure, Status, printable, shell_word};
use leasefs_host::workspace::removed::{self, DAYS_KEPT};
use leasefs_host::workspace::{Job, Record};
use leasefs_mount::{Disk, MountState};
use serde::Serialize;

use super::creation::{Creation, Turn};
use super::{Error, Progress, Project, Summary, Workspace, list};
use crate::Client;

#[derive(Default, Serialize)]
pub struct Removal {
    pub removed: Vec<String>,
    /// The branches that went with them, because they had landed.
    pub deleted_branches: Vec<String>,
    /// Why each other workspace that has landed is still there.
    pub kept: Vec<String>,
}

/// Unless forced, it refuses over work that no branch has, and over a running agent.
pub fn remove(
    project: &Project,
    name: &str,
    force: bool,
    progress: Progress,
) -> Result<Removal, Error> {
    let (workspace, mut removal) = (project.find(name)?, Removal::default());
    if !force {
        require_idle(&workspace, list::status(project).as_ref())?;
    }
    let has_landed = workspace.has_landed();
    removal.add(project, &workspace, has_landed, progress)?;
    Ok(removal)
}

pub fn remove_landed(project: &Project, progress: Progress) -> Result<Removal, Error> {
    let (status, mut removal) = (list::status(project), Removal::default());
    for workspace in project
        .workspaces()
        .into_iter()
        .filter(Workspace::has_landed)
    {
        match require_idle(&workspace, status.as_ref()) {
            Ok(()) => removal.add(project, &workspace, true, progress)?,
            Err(reason) => removal.kept.push(reason.to_string()),
        }
    }
    Ok(removal)
}

/// For an agent that has decided to remove the workspace that it asked for. A branch that was made
/// for it and never used goes too.
pub fn discard(project: &Project, workspace: &Workspace) -> Result<Removal, Error> {
    let is_unused = |branch: String| {
        let log = [
            "log",
            "-g",
            "--format=%gs",
            &format!("refs/heads/{branch}"),
            "--",
        ];
        let made = format!("branch: Created from {}", workspace.record.start);
        project.git().word(&log).is_ok_and(|log| log == made)
    };
    let drops_branch = workspace.has_landed() || workspace.branch().is_some_and(is_unused);
    let mut removal = Removal::default();
    removal.add(project, workspace, drops_branch, &|_| {})?;
    Ok(removal)
}

fn require_idle(workspace: &Workspace, status: Option<&Status>) -> Result<(), Error> {
    let summary = workspace.summary(status)?;
    match obstacles(workspace, &summary).first() {
        Some(obstacle) => Err(Error::InUse(summary.name, obstacle.to_string())),
        None => Ok(()),
    }
}

/// A reason not to remove a workspace, which only a forced removal passes over.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("has uncommitted work; commit it")]
    Uncommitted,
    #[error("has commits that are on no branch; run `git switch -c BRANCH` there")]
    OnNoBranch,
    #[error("is in use by {}; let the programs in it finish", printable(&.0.join(", ")))]
    InUse(Vec<String>),
    #[error("is locked; run `git worktree unlock` on it")]
    Locked,
}

pub fn obstacles(workspace: &Workspace, summary: &Summary) -> Vec<Obstacle> {
    let is_on_no_branch = || {
        let holders = ["for-each-ref", "--count=1", "--contains", "HEAD"];
        workspace.git().word(&holders).is_ok_and(|it| it.is_empty())
    };
    let is_in_use = !summary.sessions.is_empty() && is_occupied(&workspace.path);
    let all = [
        summary.dirty.then_some(Obstacle::Uncommitted),
        (summary.branch.is_none() && is_on_no_branch()).then_some(Obstacle::OnNoBranch),
        is_in_use.then(|| Obstacle::InUse(summary.sessions.clone())),
        (workspace.git_dir.join("locked").exists()).then_some(Obstacle::Locked),
    ];
    all.into_iter().flatten().collect()
}

/// Whether it is the working directory of a process other than this one and its ancestors.
fn is_occupied(top: &Path) -> bool {
    let parent = |pid: &i32| Some(procfs::process::Process::new(*pid).ok()?.stat().ok()?.ppid);
    let own = Vec::from_iter(iter::successors(
        i32::try_from(std::process::id()).ok(),
        parent,
    ));
    let mut all = procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten();
    all.any(|it| !own.contains(&it.pid) && it.cwd().is_ok_and(|cwd| cwd.starts_with(top)))
}

impl Removal {
    fn add(
        &mut self,
        project: &Project,
        workspace: &Workspace,
        drops_branch: bool,
        progress: Progress,
    ) -> Result<(), Error> {
        let Workspace { path, record, .. } = workspace;
        project.here.require_writable("workspace")?;
        progress(&format!("Removing {}", printable(&record.name)));
        let branch = (workspace.branch()).filter(|it| drops_branch && *it != record.base);
        keep(path)?;
        // This process may be inside.
        if std::env::current_dir().is_ok_and(|it| it.starts_with(path)) {
            let _ = std::env::set_current_dir(&project.main);
        }
        if path.starts_with(project.folder()) {
            let turn = Turn::take(project)?;
            let removal = Creation::begin(project, &turn, path, None)?;
            drop((turn, removal));
        } else {
            delete_attached(workspace)?;
        }
        if path.exists() {
            return Err(Error::NotDeleted(path.as_path().into()));
        }
        self.removed.push(record.name.clone());
        if let Some(branch) =
            branch.filter(|it| project.git().run(&["branch", "-D", "--", it]).is_ok())
        {
            for stacked in project
                .workspaces()
                .into_iter()
                .filter(|it| it.record.base == branch)
            {
                let base = record.base.clone();
                let moved = Record {
                    base,
                    ..stacked.record
                };
                moved
                    .write(&stacked.git_dir)
                    .map_err(Error::writing(&stacked.git_dir))?;
            }
            self.deleted_branches.push(branch);
        }
        Ok(())
    }
}

fn keep(top: &Path) -> Result<(), Error> {
    let not_kept = |error: String| Error::NotKept(top.into(), error);
    if let Ok(client) = Client::find_from(top)
        && let Ok(inside) = top.strip_prefix(client.mount_point())
        && let Some(_) = (client.run(&Job::KeepWorkspace(inside.into())))
            .map_err(|it| not_kept(it.to_string()))?
    {
        return Ok(());
    }
    let kept = Disk::open(top).and_then(|disk| removed::keep(top, top, &disk, Path::new("")));
    kept.map(drop).map_err(|error| not_kept(error.to_string()))
}

fn delete_attached(Workspace { path, git_dir, .. }: &Workspace) -> Result<(), Error> {
    // Through a mount, this also ends the worktree's leases.
    let _ = fs::remove_file(path.join(".git"));
    if leasefs_mount::state(path) != MountState::NotMounted {
        leasefs_mount::unmount(path, true).map_err(Failure::from_error)?;
    }
    fs::remove_dir_all(path).map_err(Error::writing(path))?;
    fs::remove_dir_all(git_dir).map_err(Error::writing(git_dir))
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let removed = self.removed.iter().map(|name| {
            format!(
                "Removed workspace {}. For {DAYS_KEPT} days, `leasefs workspace restore {}` brings it back.",
                printable(name),
                shell_word(name)
            )
        });
        let branches = self.deleted_branches.iter();
        let branches =
            branches.map(|it| format!("Deleted branch {}, which had landed.", printable(it)));
        let kept = self.kept.iter().map(|reason| format!("Kept: {reason}."));
        match Vec::from_iter(removed.chain(branches).chain(kept)) {
            lines if lines.is_empty() => f.write_str("No workspace has landed."),
            lines => f.write_str(&lines.join("\n")),
        }
    }
}
