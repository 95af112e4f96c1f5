//! Makes a workspace.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_host::workspace::Record;
use serde_json::{Value, json};

use super::creation::{self, Creation, Turn};
use super::fill::Filling;
use super::take::Taken;
use super::{Error, Progress, Project, Workspace, ports};
use crate::files;
use crate::git::{Git, Repository};

const LONGEST_NAME: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where a new branch starts. If it names a branch, that is the workspace's base.
    pub from: Option<String>,
    pub take: Option<Take>,
    pub rival_of: Option<String>,
}

/// Whose uncommitted work moves into the workspace.
#[derive(Clone, Debug)]
pub enum Take {
    Own,
    Session(String),
}

pub struct Added {
    pub workspace: Workspace,
    /// What the user should know before working in it.
    pub notes: Vec<String>,
}

impl Added {
    /// As `list` gives it, with the notes.
    pub fn json(&self) -> Result<Value, Error> {
        let mut summary = json!(self.workspace.summary(None)?);
        summary["notes"] = json!(self.notes);
        Ok(summary)
    }
}

/// Where the workspace's branch comes from.
enum Branch {
    Local,
    /// It is made from this remote-tracking branch.
    Remote(String),
    New,
}

/// Makes the workspace `name`, on the branch of that name. A failure leaves nothing behind.
pub fn add(
    project: &Project,
    name: &str,
    options: &Options,
    progress: Progress,
) -> Result<Added, Error> {
    let git = &project.here.git;
    check_name(git, name)?;
    project.here.require_writable("workspace")?;
    let rival = options.rival_of.as_deref().map(|it| project.find(it));
    let rival = rival.transpose()?.map(|it| it.record);
    let start = match (&options.from, &rival) {
        (Some(from), _) => git.commit(from).ok_or(Error::NoRevision(from.clone()))?,
        (None, Some(rival)) => rival.start.clone(),
        (None, None) => project.here.head()?,
    };
    let base = (options.from.as_deref().and_then(|it| branch_named(git, it)))
        .filter(|base| base != name)
        .or_else(|| rival.as_ref().map(|it| it.base.clone()))
        .or_else(|| project.git().current_branch())
        .unwrap_or_else(|| start.clone());

    let turn = turn_for(project, name)?;
    let (branch, commit) = find_branch(git, name).unwrap_or((Branch::New, start));
    let mut notes = Vec::new();
    if options.from.is_some() && !matches!(branch, Branch::New) {
        notes.push(format!(
            "branch {name} exists already, so it is checked out as it is, whatever --from names"
        ));
    }
    let take = |take| Taken::plan(project, take, name, &commit);
    let taken = options.take.as_ref().map(take).transpose()?;
    let path = free_folder(project, name);
    let record = Record {
        start: match branch {
            Branch::New => commit.clone(),
            _ => (git.word(&["merge-base", &base, &commit])).unwrap_or_else(|_| commit.clone()),
        },
        rivals: rival.map_or_else(|| new_group(name), |it| it.rivals),
        port: free_port(project, &path),
        name: name.to_owned(),
        base,
    };
    let new_branch = (!matches!(branch, Branch::Local)).then(|| (name.to_owned(), commit.clone()));
    let creation = Creation::begin(project, &turn, &path, new_branch)?;
    let (options, revision) = match &branch {
        Branch::Local => (vec![], name),
        Branch::Remote(remote) => (vec!["--track", "-b", name], remote.as_str()),
        Branch::New => (vec!["-b", name], commit.as_str()),
    };
    let workspace = register(project, &path, record, &options, revision)?;
    crate::merge::driver::install(&project.here)?;
    drop(turn);

    progress("Checking out files");
    let filling = Filling::begin(project, &workspace)?;
    filling.check_out()?;
    if let Some(taken) = &taken {
        files::write_all(&path, &taken.files).map_err(Error::writing(&path))?;
    }
    notes.extend(filling.warm(progress)?);
    filling.finish()?;
    creation.finish()?;
    notes.extend(taken.map(Taken::withdraw).unwrap_or_default());
    notes.extend(run_post_checkout(&workspace, &commit, progress));
    Ok(Added { workspace, notes })
}

fn check_name(git: &Git, name: &str) -> Result<(), Error> {
    let is_plain = name.len() <= LONGEST_NAME && !name.starts_with('-') && name != "@";
    let checked = || git.word(&["check-ref-format", "--branch", name]);
    if is_plain && checked().is_ok_and(|it| it == name) {
        return Ok(());
    }
    Err(Error::BadName(name.to_owned()))
}

/// Fails if the name or its branch is in use. Waits for another command that is making that workspace.
pub(super) fn turn_for(project: &Project, name: &str) -> Result<Turn, Error> {
    loop {
        let turn = Turn::take(project)?;
        let mut trees = project.worktrees().into_iter();
        match trees.find(|tree| tree.record.as_ref().is_some_and(|it| it.name == name)) {
            // Its folder was deleted, and git still counts its branch as checked out.
            Some(tree) if !tree.top.join(".git").exists() => {
                fs::remove_dir_all(&tree.git_dir).map_err(Error::writing(&tree.git_dir))?;
            }
            Some(tree) if creation::is_unfinished(&tree.top) => {
                drop(turn);
                creation::await_finish(&tree.top);
            }
            Some(tree) => return Err(Error::Exists(name.to_owned(), tree.top.as_path().into())),
            None => return Ok(turn),
        }
    }
}

/// The branch that a revision names. `origin/main` stands for `main` where that exists.
fn branch_named(git: &Git, revision: &str) -> Option<String> {
    let arguments = ["rev-parse", "--verify", "--symbolic-full-name", revision];
    let full = git.word(&arguments).ok()?;
    let Some(remote) = full.strip_prefix("refs/remotes/") else {
        return full.strip_prefix("refs/heads/").map(str::to_owned);
    };
    let local = remote.split_once('/').map(|(_, local)| local);
    let local = local.filter(|it| git.commit(&format!("refs/heads/{it}")).is_some());
    Some(local.unwrap_or(remote).to_owned())
}

/// The local or remote branch of that name, and its commit. `origin` comes before other remotes.
fn find_branch(git: &Git, name: &str) -> Option<(Branch, String)> {
    if let Some(commit) = git.commit(&format!("refs/heads/{name}")) {
        return Some((Branch::Local, commit));
    }
    let remotes = git.word(&["remote"]).ok()?;
    let mut remotes = Vec::from_iter(remotes.lines());
    remotes.sort_by_key(|remote| *remote != "origin");
    remotes.into_iter().find_map(|remote| {
        let full = format!("refs/remotes/{remote}/{name}");
        git.commit(&full).map(|it| (Branch::Remote(full), it))
    })
}

/// The folder's name keeps only characters that no shell or build tool treats specially.
pub(super) fn free_folder(project: &Project, name: &str) -> PathBuf {
    let is_plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let name = name.replace(|c| !is_plain(c), "-");
    let (folder, known) = (project.folder(), project.worktrees());
    let is_free = |path: &PathBuf| {
        fs::symlink_metadata(path).is_err() && known.iter().all(|tree| tree.top != *path)
    };
    let numbered = (2u32..).map(|number| folder.join(format!("{name}-{number}")));
    let mut candidates = std::iter::once(folder.join(&name)).chain(numbered);
    candidates.find(is_free).unwrap_or_default()
}

pub(super) fn free_port(project: &Project, path: &Path) -> u16 {
    let records = project.worktrees().into_iter().filter_map(|it| it.record);
    ports::choose(path, &Vec::from_iter(records.map(|it| it.port)))
}

/// A removed workspace's rivals are not those of a later one with its name.
pub(super) fn new_group(name: &str) -> String {
    format!("{name}@{}", Timestamp::now().as_microsecond())
}

/// Has git make an empty worktree, and gives it its record.
pub(super) fn register(
    project: &Project,
    path: &Path,
    record: Record,
    options: &[&str],
    revision: &str,
) -> Result<Workspace, Error> {
    let git = project.git();
    if let Some(holder) = holder_of(&git, revision) {
        return Err(Error::BranchInUse(
            revision.to_owned(),
            holder.as_path().into(),
        ));
    }
    let words = ["worktree", "add", "-q", "--no-checkout"]
        .iter()
        .chain(options);
    let mut arguments = Vec::from_iter(words.map(OsStr::new));
    arguments.extend([path.as_os_str(), revision.as_ref()]);
    git.output(&arguments, b"")?;
    let git_dir = Repository::of(path)?.git_dir;
    record.write(&git_dir).map_err(Error::writing(&git_dir))?;
    Ok(Workspace {
        path: path.to_owned(),
        git_dir,
        record,
    })
}

/// The worktree that has the branch checked out.
pub(super) fn holder_of(git: &Git, branch: &str) -> Option<PathBuf> {
    let branch = format!("refs/heads/{branch}");
    let holder = git.line(&["for-each-ref", "--format=%(worktreepath)", &branch]);
    Some(PathBuf::from(holder.ok()?)).filter(|it| it.is_absolute())
}

/// Runs the hook as `git worktree add` would. As there, a failure leaves the worktree in place.
fn run_post_checkout(workspace: &Workspace, commit: &str, progress: Progress) -> Option<String> {
    progress("");
    let nothing = "0".repeat(commit.len());
    let hook = ["hook", "run", "--ignore-missing", "post-checkout", "--"];
    let mut git = (workspace.git()).command(&[&hook[..], &[&nothing, commit, "1"]].concat());
    let status = git.stdin(std::process::Stdio::null()).status();
    (!status.is_ok_and(|it| it.success()))
        .then(|| "git's post-checkout hook failed, so the workspace may lack its set-up".to_owned())
}
