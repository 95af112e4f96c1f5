//! Brings a removed workspace back.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use jiff::Timestamp;
use leasefs_api::{RepoPath, ago};
use leasefs_host::workspace::removed::{self, Removed};
use leasefs_host::workspace::{Record, normalized};

use super::add::{self, Added, free_folder, free_port, holder_of, register};
use super::creation::Creation;
use super::fill::{Filling, index_in};
use super::{Error, Progress, Project};
use crate::files;

/// What git has made anew for the restored worktree, and what described the old one's place.
const NOT_RESTORED: [&str; 6] = [
    "HEAD",
    "reftable",
    "gitdir",
    "commondir",
    "locked",
    "index.lock",
];

/// So many earlier workspaces of the same name are pointed out.
const MOST_NAMESAKES: usize = 3;

/// Oldest first.
pub fn restorable(project: &Project) -> Vec<Removed> {
    let common_dir = normalized(&project.here.common_dir);
    // The front fills this folder straight on the disk, so the kernel must not learn that it is absent.
    let _ = fs::create_dir_all(common_dir.join(removed::FOLDER));
    removed::list(&common_dir)
}

/// Restores the workspace of that name that was removed last. One that was attached comes back
/// among the others.
pub fn restore(project: &Project, name: &str, progress: Progress) -> Result<Added, Error> {
    project.here.require_writable("workspace")?;
    let turn = add::turn_for(project, name)?;
    let mut namesakes = restorable(project);
    namesakes.retain(|it| it.record.name == name);
    let removed = namesakes
        .pop()
        .ok_or_else(|| Error::NotRemoved(name.to_owned()))?;
    let git = project.git();
    let old = removed.commit.clone().unwrap_or_default();
    let commit = git.commit(&old).ok_or(Error::NoRevision(old))?;

    // The uncommitted work belongs on the commit that it was made on.
    let tip = |branch: &str| git.commit(&format!("refs/heads/{branch}"));
    let fits = |branch: &String| {
        tip(branch).is_none_or(|tip| tip == commit) && holder_of(&git, branch).is_none()
    };
    let branch = removed.branch.as_ref().and_then(|branch| {
        let others = (1u32..).map(|number| format!("{branch}-restored-{number}"));
        std::iter::once(branch.clone()).chain(others).find(fits)
    });
    let earlier = namesakes.iter().rev().take(MOST_NAMESAKES);
    let mut notes = Vec::from_iter(earlier.map(where_kept));
    if let Some((old, new)) = removed
        .branch
        .as_ref()
        .zip(branch.as_ref())
        .filter(|(old, new)| old != new)
    {
        notes.push(format!(
            "branch {old} has moved or is in use, so the workspace is on {new}"
        ));
    }
    let new_branch = branch.clone().filter(|it| tip(it).is_none());
    let (options, revision) = match (&new_branch, &branch) {
        (Some(new), _) => (vec!["-b", new], &commit),
        (None, Some(branch)) => (vec![], branch),
        (None, None) => (vec!["--detach"], &commit),
    };

    let path = free_folder(project, name);
    let mut record = removed.record.clone();
    if project
        .workspaces()
        .iter()
        .any(|it| it.record.port == record.port)
    {
        record.port = free_port(project, &path);
    }
    let made = new_branch.clone().map(|branch| (branch, commit.clone()));
    let creation = Creation::begin(project, &turn, &path, made)?;
    let workspace = register(project, &path, record, &options, revision)?;
    drop(turn);

    progress("Checking out files");
    let filling = Filling::begin(project, &workspace)?;
    restore_git_dir(&removed, &workspace.git_dir).map_err(Error::writing(&workspace.git_dir))?;
    filling.check_out_index()?;
    let deleted = removed.deleted.iter().map(|it| (it.0.clone(), None));
    files::write_all(&path, &deleted.collect()).map_err(Error::writing(&path))?;
    notes.extend(filling.warm(progress)?);
    overlay(&removed.files(), &path).map_err(Error::writing(&path))?;
    // The main checkout's build output is not of these sources.
    let changed = [
        "ls-files",
        "-z",
        "--modified",
        "--others",
        "--exclude-standard",
    ];
    for file in workspace
        .git()
        .with_index(&index_in(&workspace.git_dir))
        .paths(&changed)?
    {
        let _ = files::set_modified(&path.join(file), (0, rustix::fs::UTIME_NOW));
    }
    filling.finish()?;
    creation.finish()?;
    let _ = fs::remove_dir_all(&removed.folder);
    Ok(Added { workspace, notes })
}

/// No command reaches a workspace whose name a later one has taken.
fn where_kept(earlier: &Removed) -> String {
    format!(
        "an earlier workspace of this name was removed {} ago, at commit {:.7}; its uncommitted \
         files are in {}",
        ago(earlier.at, Timestamp::now()),
        earlier.commit.as_deref().unwrap_or_default(),
        RepoPath(earlier.files())
    )
}

/// Brings back the index, the reflog, and the state of a merge or a rebase.
fn restore_git_dir(removed: &Removed, git_dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(removed.git_dir())? {
        let (name, from) = entry.map(|it| (it.file_name(), it.path()))?;
        let is = |other: &&str| name == OsStr::new(other);
        if name == "index" {
            files::copy(&from, &index_in(git_dir))?;
        } else if !NOT_RESTORED.iter().any(is) && !is(&Record::FILE_NAME) {
            files::copy(&from, &git_dir.join(name))?;
        }
    }
    Ok(())
}

/// Copies the kept files over whatever is in their way.
fn overlay(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        let [is_folder, replaces_folder] =
            [&from, &to].map(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir()));
        match (is_folder, replaces_folder) {
            (true, true) => {}
            (false, true) => fs::remove_dir_all(&to)?,
            (_, false) => drop(fs::remove_file(&to)),
        }
        if is_folder {
            fs::create_dir_all(&to)?;
            overlay(&from, &to)?;
        } else {
            files::copy(&from, &to)?;
        }
    }
    Ok(())
}
