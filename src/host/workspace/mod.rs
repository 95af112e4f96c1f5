//! Where workspaces are kept, and what leasefs records about each.

mod record;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

pub use record::Record;

/// The folder of a main checkout that holds its workspaces. The name has no leading dot, because
/// tools such as Express refuse to serve a path with one.
pub const FOLDER: &str = "_leasefs";
/// The scratch workspaces of `try`, `batch`, `check` and `land`, from the mount's root.
pub const VIEWS: &str = "_leasefs/.views";

/// A linked worktree of a repository. It is a workspace if it has a record.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub git_dir: PathBuf,
    pub top: PathBuf,
    pub record: Option<Record>,
}

impl Worktree {
    pub fn read(git_dir: &Path) -> Option<Self> {
        let link = fs::read(git_dir.join("gitdir")).ok()?;
        let dot_git = normalized(&git_dir.join(OsStr::from_bytes(link.trim_ascii_end())));
        Some(Self {
            top: dot_git.parent()?.to_owned(),
            record: Record::read(git_dir),
            git_dir: git_dir.to_owned(),
        })
    }
}

/// The linked worktrees that git knows of, even those whose folder has gone.
pub fn worktrees(common_dir: &Path) -> Vec<Worktree> {
    let entries = fs::read_dir(common_dir.join("worktrees")).into_iter();
    let entries = entries.flatten().flatten();
    let mut all = Vec::from_iter(entries.filter_map(|entry| Worktree::read(&entry.path())));
    all.sort_by(|one, other| one.top.cmp(&other.top));
    all
}

/// The top of the workspace that `path` is in, if that is in a main checkout's [`FOLDER`].
pub fn top_around(path: &Path) -> Option<&Path> {
    let is_top = |folder: &&Path| folder.parent().is_some_and(|it| it.ends_with(FOLDER));
    let is_ours = |name: &OsStr| name.as_bytes().starts_with(b".");
    let top = path.ancestors().find(is_top)?;
    (!is_ours(top.file_name()?)).then_some(top)
}

/// Resolves `.` and `..` without looking at the disk.
pub fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}
