//! A scratch workspace, in which `try`, `batch`, commit hooks, `check` and `land` run their commands.
//!
//! It holds a commit's files, some files on top of them, and copy-on-write ignored files. It takes
//! no leases, has a git folder of its own, and is kept for the next command so that builds stay warm.
//! It lies inside the mount, because that is where agents' sandboxes allow writes.
//!
//! Where the system allows a private mount, a command finds the view at the checkout's own path.
//! Elsewhere it runs at the view's real path, and the mount keeps it out of the checkout.

mod git_folder;
mod slot;
mod supervisor;
mod times;
mod worktree;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use leasefs_api::{Failure, FileChange, RepoPath};
use leasefs_host::views::{FENCE, FENCE_EXCEPT_GIT};
use leasefs_host::workspace::FOLDER;

use crate::files::Files;
use crate::git::{GitError, Repository};
use crate::{Client, IN_VIEW, workspace};
use git_folder::Mounts;
use slot::Slot;
pub use slot::own_folder;
pub use supervisor::{STOP, Supervisor, SupervisorError};
use worktree::Worktree;

/// These would lead a command's git back to the real repository.
const GIT_LOCATIONS: [&str; 4] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
];

/// What a view has on top of its commit.
#[derive(Clone, Copy)]
pub enum Shows<'a> {
    /// One session's files, and its work in submodules. `None` is the caller's session.
    Work(&'a Files, Option<&'a str>),
    /// These files, and the real git folder, so that git can commit them there.
    Commit(&'a Files),
    /// All that the checkout has now.
    Tree,
    Nothing,
}

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error(
        "cannot prepare a scratch workspace: {0}; check the free space, and that you may write in the repository"
    )]
    Io(#[from] io::Error),
    #[error("cannot prepare a scratch workspace: {0}")]
    Git(#[from] GitError),
    #[error("cannot prepare a scratch workspace: {0}")]
    Ignored(#[from] workspace::Error),
}

impl From<ViewError> for Failure {
    fn from(error: ViewError) -> Self {
        Self::from_error(error)
    }
}

pub struct View {
    client: Client,
    slot: Slot,
    /// The real repository, except that new objects go to the slot.
    repository: Repository,
    is_at_checkouts_path: bool,
    /// Of the ignored files, from when they were brought in.
    ignored_stamp: Option<u64>,
    shown: Option<Shown>,
}

struct Shown {
    worktree: Worktree,
    mounts: Mounts,
    has_real_git: bool,
}

impl View {
    /// Takes one of the checkout's views that is not in use. It shows nothing yet.
    pub fn take(client: &Client) -> Result<Self, ViewError> {
        let mut repository = Repository::of(client.root())?;
        let is_whole = repository.top == client.root();
        let is_at_checkouts_path = (is_whole || repository.top.join(".git").is_dir())
            && supervisor::can_mount(client.root());
        workspace::make_folder(client.mount_point())?;
        let slot = Slot::take(client, is_at_checkouts_path)?;
        let objects = slot.scratch().join("objects");
        git_folder::borrow_objects(&objects, &[repository.common_dir.join("objects")])?;
        repository.git = repository.git.with_env("GIT_OBJECT_DIRECTORY", objects);
        Ok(Self {
            client: client.clone(),
            slot,
            repository,
            is_at_checkouts_path,
            ignored_stamp: None,
            shown: None,
        })
    }

    pub fn open(client: &Client, commit: Option<&str>, shows: Shows) -> Result<Self, ViewError> {
        let mut view = Self::take(client)?;
        view.show(commit, shows)?;
        Ok(view)
    }

    /// The checkout's repository. The objects that this writes last only as long as the view.
    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// It changes when the checkout's ignored files do. `None` until the view shows something.
    pub fn ignored_stamp(&self) -> Option<u64> {
        self.ignored_stamp
    }

    /// Replaces what the view shows. Files that stay the same keep their times.
    pub fn show(&mut self, commit: Option<&str>, shows: Shows) -> Result<(), ViewError> {
        let (repository, top) = (&self.repository, self.slot.tree());
        let fill = || Worktree::fill(repository.clone(), &top, self.slot.index(), commit, shows);
        // An earlier command may have left something that cannot be replaced, such as a read-only folder.
        let mut worktree = fill().or_else(|_| {
            self.ignored_stamp = None;
            self.slot.start_over()?;
            fill()
        })?;
        let mut mounts = Mounts::new(self.is_at_checkouts_path);
        let has_real_git = matches!(shows, Shows::Commit(_));
        let objects = self.slot.scratch().join("objects");
        worktree.add_git_folders(has_real_git, Some(objects), &mut mounts)?;
        let root = self.root();
        fs::create_dir_all(&root)?;
        if self.ignored_stamp.is_none() {
            self.ignored_stamp = Some(worktree.share_ignored(!self.is_at_checkouts_path)?);
            worktree.align_times(self.slot.clock()?)?;
        }
        worktree.start_recording(self.slot.clock()?)?;
        if self.is_at_checkouts_path {
            if root != top {
                mounts.add(top.join(".git"), repository.top.join(".git"));
            }
            mounts.add(root, self.client.root().to_owned());
        }
        self.shown = Some(Shown {
            worktree,
            mounts,
            has_real_git,
        });
        Ok(())
    }

    /// The folder that stands for the checkout's root, by its real path.
    fn root(&self) -> PathBuf {
        let root = self.slot.tree().join(&self.repository.prefix);
        root.components().collect()
    }

    pub fn has_stash(&self) -> bool {
        self.slot.tree().join(".git/refs/stash").exists()
    }

    /// Makes a command that was meant for the checkout run in the view. Its standard streams are
    /// not carried over. Sending [`STOP`] to the new command ends it with all of its children.
    pub fn wrap(&self, command: &Command) -> io::Result<Command> {
        let shown = self.shown.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut wrapped = supervisor::command();
        let parent = std::process::id().to_string();
        wrapped
            .args(["--parent", &parent, "--lock"])
            .arg(self.slot.running());
        // At the mount's own path, the view hides every real checkout.
        if !self.is_at_checkouts_path || self.client.root() != self.client.mount_point() {
            let fence = if shown.has_real_git {
                FENCE_EXCEPT_GIT
            } else {
                FENCE
            };
            wrapped.arg("--fence").arg(self.slot.path().join(fence));
        }
        wrapped.args(shown.mounts.arguments());
        wrapped.args(shown.has_real_git.then_some("--keep-leftovers"));

        let directory = command.get_current_dir().unwrap_or(self.client.root());
        let inside = directory
            .strip_prefix(self.client.root())
            .unwrap_or(Path::new(""));
        // It may hold only a peer's files.
        fs::create_dir_all(self.root().join(inside))?;
        wrapped
            .arg("--directory")
            .arg(self.relocate(directory.as_os_str()));
        wrapped.arg("--").arg(self.relocate(command.get_program()));
        match shown.has_real_git {
            true => wrapped.args(command.get_args()),
            false => wrapped.args(command.get_args().map(|it| self.relocate(it))),
        };

        let given = command
            .get_envs()
            .filter_map(|(name, it)| Some((name.into(), it?.into())));
        let inherited =
            env::vars_os().filter(|(name, _)| !GIT_LOCATIONS.iter().any(|it| name == it));
        wrapped.env_clear();
        for (name, value) in inherited.chain(given) {
            // An active virtualenv, for example, is named in PATH.
            let parts = env::split_paths(&value).map(|it| self.relocate(it.as_os_str()));
            wrapped.env(name, env::join_paths(parts).unwrap_or(value));
        }
        wrapped.env(IN_VIEW, self.client.mount_point());
        Ok(wrapped)
    }

    /// The name by which a command finds a path of the checkout in the view. Other text stays.
    fn relocate(&self, text: &OsStr) -> OsString {
        match Path::new(text).strip_prefix(self.client.root()) {
            Ok(inside)
                if !self.is_at_checkouts_path
                    && !inside.starts_with(".git")
                    && !inside.starts_with(FOLDER) =>
            {
                let path: PathBuf = self.root().join(inside).components().collect();
                path.into()
            }
            _ => text.to_owned(),
        }
    }

    /// The files that have another text in the checkout.
    pub fn differing(&self) -> impl Iterator<Item = &Path> {
        let differing = self.shown.iter().flat_map(|it| it.worktree.differing());
        differing.filter_map(|it| it.strip_prefix(&self.repository.prefix).ok())
    }

    /// What has changed in the view since it was shown, except in ignored files and inner repositories.
    pub fn changes(&self, with_new_files: bool) -> Result<Vec<FileChange>, ViewError> {
        let changes = self
            .shown
            .as_ref()
            .map(|it| it.worktree.changes(with_new_files));
        Ok(changes.transpose()?.unwrap_or_default())
    }

    /// A submodule or other inner repository whose files have changed.
    pub fn changed_repository(&self) -> Result<Option<RepoPath>, ViewError> {
        let found = self
            .shown
            .as_ref()
            .map(|it| it.worktree.changed_repository());
        Ok(found.transpose()?.flatten().map(RepoPath))
    }
}
