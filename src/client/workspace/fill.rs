//! Puts the files into a new or restored workspace, so that the main checkout's builds stay valid.
//!
//! Build tools compare times. So a file that is the same as the main checkout's gets that one's time,
//! and any other gets a time later than all the build output.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use leasefs_api::RepoPath;
use leasefs_host::workspace::copy::Kind;
use rustix::fs::UTIME_NOW;

use super::ignored::{self, Share};
use super::{Error, Progress, Project, Workspace};
use crate::files;
use crate::git::Git;

const INDEX: &str = "leasefs-index";
const OTHER_LOCK_FILES: [&str; 6] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "bun.lockb",
    "go.sum",
    "packages.lock.json",
];

/// The mount takes a worktree with an `index.lock` and no `index` for one that git is filling, whose
/// files are nobody's work. So the index has another name until [`Self::finish`].
pub struct Filling<'a> {
    project: &'a Project,
    workspace: &'a Workspace,
    git: Git,
}

impl<'a> Filling<'a> {
    pub fn begin(project: &'a Project, workspace: &'a Workspace) -> Result<Self, Error> {
        let lock = workspace.git_dir.join("index.lock");
        File::create(&lock).map_err(Error::writing(&lock))?;
        let git = workspace.git().with_index(&index_in(&workspace.git_dir));
        Ok(Self {
            project,
            workspace,
            git,
        })
    }

    /// Writes the files of HEAD.
    pub fn check_out(&self) -> Result<(), Error> {
        self.git.run(&["read-tree", "HEAD"])?;
        self.copy_tracked()?;
        let reset = [
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            "HEAD",
        ];
        Ok(self.git.run(&reset)?)
    }

    /// Writes the files of an index that has been restored.
    pub fn check_out_index(&self) -> Result<(), Error> {
        self.copy_tracked()?;
        Ok(self
            .git
            .run(&["checkout-index", "--all", "--force", "-u"])?)
    }

    /// Starts from the main checkout's files, and leaves it to git to replace those that differ.
    fn copy_tracked(&self) -> Result<(), Error> {
        let paths = BTreeSet::from_iter(self.git.paths(&["ls-files", "-z"])?);
        ignored::copy(
            &self.project.main,
            &self.workspace.path,
            paths,
            Kind::Tracked,
        )?;
        self.git
            .ask(&["update-index", "-q", "--unmerged", "--refresh"], b"")?;
        Ok(())
    }

    pub fn warm(&self, progress: Progress) -> Result<Vec<String>, Error> {
        warm(self.project, self.workspace, &self.git, progress)
    }

    pub fn finish(self) -> Result<(), Error> {
        let git_dir = &self.workspace.git_dir;
        let finish = || {
            fs::rename(index_in(git_dir), git_dir.join("index"))?;
            fs::remove_file(git_dir.join("index.lock"))
        };
        finish().map_err(Error::writing(git_dir))
    }
}

/// Where the index is while the workspace is filled.
pub fn index_in(git_dir: &Path) -> PathBuf {
    git_dir.join(INDEX)
}

/// Gives the workspace the main checkout's ignored files, and says what the user should know of them.
pub fn warm(
    project: &Project,
    workspace: &Workspace,
    git: &Git,
    progress: Progress,
) -> Result<Vec<String>, Error> {
    progress("Copying ignored files");
    let (main, path) = (&project.main, &workspace.path);
    let options = Share {
        rewrite_paths: true,
        state: None,
        git,
    };
    let shared = ignored::share(main, path, &options)?;
    let mut notes = Vec::new();
    if let [first, others @ ..] = &shared.unreadable[..] {
        let others = Some(others.len()).filter(|it| *it > 0);
        let others = others
            .map(|it| format!(" and {it} more"))
            .unwrap_or_default();
        notes.push(format!(
            "you may not read {first}{others}, so the workspace lacks that"
        ));
    }
    if path.join(".gitmodules").exists() {
        let advice = "run `git submodule update --init` in the workspace to get its submodules";
        notes.push(advice.to_owned());
    }
    if shared.stamp == 0 {
        return Ok(notes);
    }
    // Only now, since a peer may have edited and built while the files were copied.
    let head = git.word(&["rev-parse", "HEAD"])?;
    let diff = "--no-optional-locks diff --name-only -z --no-renames --ignore-submodules";
    let diff = Vec::from_iter(diff.split(' ').chain([&*head, "--"]));
    let differing = [project.git().paths(&diff)?, git.paths(&diff)?].concat();
    for file in BTreeSet::from_iter(differing) {
        let _ = files::set_modified(&path.join(&file), (0, UTIME_NOW));
        let differs = || {
            fs::read(path.join(&file)).is_ok_and(|it| fs::read(main.join(&file)).ok() != Some(it))
        };
        if is_lock_file(&file) && differs() {
            notes.push(format!(
                "{} differs from the main checkout's, where the dependencies were installed; \
                 install them again in the workspace",
                RepoPath(file)
            ));
        }
    }
    Ok(notes)
}

fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    OTHER_LOCK_FILES.contains(&&*name)
        || name.ends_with(".lock")
        || name.ends_with(".lockfile")
        || (name.starts_with("requirements") && name.ends_with(".txt"))
}
