//! Where workspaces are kept, and what leasefs records about each.

mod build;
pub mod copy;
mod parallel;
mod record;
pub mod removed;
mod rewrite;
mod scan;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use leasefs_api::RepoPath;
use leasefs_syntax::nodes::has_grammar;
use serde::{Deserialize, Serialize};

pub use leasefs_mount::shared::FOLDER;
pub use record::Record;

/// The scratch workspaces of `try`, `batch`, `check` and `land`, from the mount's root.
pub const VIEWS: &str = "_leasefs/.views";

/// Starts the name of the note beside a workspace that is being made or removed.
const UNFINISHED_PREFIX: &str = ".unfinished-";

/// Work that the front does straight on the disk. Its paths are from the mount's root. The answer is
/// a `Result<Option<Copied>, Failure>`, in which `None` leaves the work to the caller.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    CopyFiles(copy::Order),
    /// Keeps what `restore` needs of this workspace.
    KeepWorkspace(RepoPath),
    /// Deletes a workspace that has a note beside it.
    DeleteWorkspace(RepoPath),
}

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

/// Whether `path` is among leasefs's own files in [`FOLDER`], such as views, which are never governed.
pub fn is_internal(path: &Path) -> bool {
    let mut pairs = path.iter().zip(path.iter().skip(1));
    pairs.any(|(folder, name)| folder == FOLDER && name.as_bytes().starts_with(b"."))
}

/// The file that exists while the workspace at `top` is being made or removed.
pub fn note_of(top: &Path) -> PathBuf {
    let name = top.file_name().unwrap_or_default().to_string_lossy();
    top.with_file_name(format!("{UNFINISHED_PREFIX}{name}"))
}

/// The workspace that a file is the note of.
pub fn noted_by(note: &Path) -> Option<PathBuf> {
    let name = note
        .file_name()?
        .to_str()?
        .strip_prefix(UNFINISHED_PREFIX)?;
    Some(note.with_file_name(name))
}

/// `a/b.py` for `a/__pycache__/b.cpython-313.pyc`, which Python reads in its place.
pub fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_suffix(".pyc")?;
    let cache = path.parent().filter(|it| it.ends_with("__pycache__"))?;
    Some(cache.with_file_name(format!("{}.py", name.split('.').next()?)))
}

/// Tools look for files of settings in parent folders too, which for a workspace is harmless.
pub fn is_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = name.rsplit('.').next().unwrap_or_default();
    let is_data = [
        "json", "toml", "yaml", "yml", "cfg", "ini", "xml", "md", "rst",
    ]
    .contains(&ending);
    has_grammar(path) && !is_data && !name.starts_with('.')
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
