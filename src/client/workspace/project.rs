//! A main checkout, and the workspaces of its repository.

use std::path::{Path, PathBuf};

use leasefs_host::workspace::{self, FOLDER, Record, Worktree};

use super::Error;
use crate::git::{Git, Repository};

#[derive(Clone, Debug)]
pub struct Workspace {
    pub path: PathBuf,
    pub git_dir: PathBuf,
    pub record: Record,
}

impl Workspace {
    pub fn git(&self) -> Git {
        Git::at(&self.path)
    }

    /// `None` on a detached HEAD.
    pub fn branch(&self) -> Option<String> {
        self.git().current_branch()
    }
}

pub struct Project {
    /// The top of the main checkout.
    pub main: PathBuf,
    /// The checkout that the caller is in, which may be a workspace.
    pub here: Repository,
}

impl Project {
    pub fn around(directory: &Path) -> Result<Self, Error> {
        let here = Repository::of(directory)?;
        let common_dir = workspace::normalized(&here.common_dir);
        let main = match workspace::top_around(&here.top) {
            _ if common_dir == here.git_dir => None,
            Some(top) => top.ancestors().nth(2),
            // The worktrees of a bare repository have no main checkout but themselves.
            None => common_dir.parent().filter(|_| common_dir.ends_with(".git")),
        };
        let main = main.unwrap_or(&here.top).to_owned();
        Ok(Self { main, here })
    }

    /// Runs in the main checkout.
    pub fn git(&self) -> Git {
        Git::at(&self.main)
    }

    /// The folder that holds the workspaces.
    pub fn folder(&self) -> PathBuf {
        self.main.join(FOLDER)
    }

    /// All linked worktrees, workspaces or not.
    pub fn worktrees(&self) -> Vec<Worktree> {
        workspace::worktrees(&workspace::normalized(&self.here.common_dir))
    }

    /// By name.
    pub fn workspaces(&self) -> Vec<Workspace> {
        let whole = |tree: Worktree| {
            let record = tree.record.filter(|_| tree.top.join(".git").exists())?;
            Some(Workspace {
                path: tree.top,
                git_dir: tree.git_dir,
                record,
            })
        };
        let mut all = Vec::from_iter(self.worktrees().into_iter().filter_map(whole));
        all.retain(|it| !super::creation::is_unfinished(&it.path));
        all.sort_by(|one, other| one.record.name.cmp(&other.record.name));
        all
    }

    pub fn find(&self, name: &str) -> Result<Workspace, Error> {
        let mut all = self.workspaces().into_iter();
        (all.find(|it| it.record.name == name)).ok_or_else(|| Error::Unknown(name.to_owned()))
    }
}

/// The workspaces of the repository around `directory`. It need not be mounted.
pub fn list(directory: &Path) -> Result<Vec<Workspace>, Error> {
    Ok(Project::around(directory)?.workspaces())
}

pub fn find(directory: &Path, name: &str) -> Result<Workspace, Error> {
    Project::around(directory)?.find(name)
}
