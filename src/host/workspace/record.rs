//! What makes a worktree a workspace: one JSON file in its own git folder, which goes when it does.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// The branch that it will land on. It is a commit id if the main checkout was on no branch.
    pub base: String,
    /// The commit that its own work began from.
    pub start: String,
    /// Workspaces with the same group are rivals. One without rivals has a group to itself.
    pub rivals: String,
    /// The first of its [`Self::PORTS`] ports.
    pub port: u16,
}

impl Record {
    pub const FILE_NAME: &str = "leasefs-workspace.json";
    pub const PORTS: u16 = 10;

    /// `git_dir` is the worktree's own, such as `.git/worktrees/login`.
    pub fn read(git_dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(git_dir.join(Self::FILE_NAME)).ok()?).ok()
    }

    /// A reader finds the whole record or none.
    pub fn write(&self, git_dir: &Path) -> io::Result<()> {
        let temporary = git_dir.join(Self::FILE_NAME).with_extension("tmp");
        fs::write(&temporary, serde_json::to_vec_pretty(self)?)?;
        fs::rename(temporary, git_dir.join(Self::FILE_NAME))
    }

    pub fn remove(git_dir: &Path) -> io::Result<()> {
        fs::remove_file(git_dir.join(Self::FILE_NAME))
    }

    pub fn is_rival_of(&self, other: &Self) -> bool {
        self.rivals == other.rivals && self.name != other.name
    }
}
