//! Worktrees that another tool has made.

use std::path::Path;

use leasefs_api::{RepoPath, shell_word};
use leasefs_host::git::Repo;
use leasefs_host::workspace::{self, Record};

use super::add::{free_port, new_group};
use super::creation::Turn;
use super::{Added, Error, Progress, Project, Workspace, fill};
use crate::Client;

const UNSEEN_EDITS: &str = "this worktree already has uncommitted edits; commit them, so that other \
    checkouts' saves are checked against them. Until then only `leasefs check` includes them";

/// Makes the worktree that `project` was found from into a workspace. The caller mounts it.
pub fn attach(project: &Project, progress: Progress) -> Result<Added, Error> {
    let here = &project.here;
    if here.top == project.main {
        return Err(Error::NotLinked(here.top.as_path().into()));
    }
    here.require_writable("workspace")?;
    crate::merge::driver::install(here)?;
    let known = Record::read(&here.git_dir);
    let is_new = known.is_none();
    let workspace = Workspace {
        record: known.map_or_else(|| register(project), Ok)?,
        path: here.top.clone(),
        git_dir: here.git_dir.clone(),
    };
    let mut notes = fill::warm(project, &workspace, &here.git, progress)
        .inspect_err(|_| drop(is_new.then(|| Record::remove(&here.git_dir))))?;
    if is_new && workspace.is_dirty()? {
        notes.push(UNSEEN_EDITS.to_owned());
    }
    Ok(Added { workspace, notes })
}

/// It is named after its branch, or else its folder.
fn register(project: &Project) -> Result<Record, Error> {
    let (here, _turn) = (&project.here, Turn::take(project)?);
    let folder = here.top.file_name().unwrap_or_default().to_string_lossy();
    let wanted = here.git.current_branch().unwrap_or_else(|| folder.into());
    let numbered = (2u32..).map(|number| format!("{wanted}-{number}"));
    let mut names = std::iter::once(wanted.clone()).chain(numbered);
    let name = names
        .find(|it| project.find(it).is_err())
        .unwrap_or_default();
    let head = here.head()?;
    let base = project
        .git()
        .current_branch()
        .unwrap_or_else(|| head.clone());
    let record = Record {
        start: here.git.word(&["merge-base", &base, &head]).unwrap_or(head),
        rivals: new_group(&name),
        port: free_port(project, &here.top),
        name,
        base,
    };
    record
        .write(&here.git_dir)
        .map_err(Error::writing(&here.git_dir))?;
    Ok(record)
}

/// A warning for each worktree of the checkout's repository that no mount serves.
pub fn ungoverned(top: &Path) -> Vec<String> {
    let trees = Repo::discover(top, top).map(|repo| workspace::worktrees(repo.common_dir()));
    let tops = trees.into_iter().flatten().map(|tree| tree.top);
    let tops = tops.filter(|it| !it.starts_with(top) && it.join(".git").exists());
    let warning = |top: std::path::PathBuf| {
        let word = shell_word(&top.to_string_lossy());
        format!(
            "the worktree at {} is not governed, so its edits are not checked against others'; \
             run `leasefs workspace attach {word}`",
            RepoPath(top)
        )
    };
    let tops = tops.filter(|it| Client::find_from(it).is_err());
    tops.map(warning).collect()
}
