//! One run of `git commit`, on an index of its own. Hooks run in a view that has only the commit.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use leasefs_api::{Failure, FileChange};

use super::{CommitError, Job};
use crate::files::Files;
use crate::git::{Git, GitError, RawChange, Repository};
use crate::view::{Shows, View};
use crate::{hooks, setup};

pub struct Attempt<'a> {
    pub job: &'a Job<'a>,
    /// Has the HEAD that is to move.
    pub git_dir: &'a Path,
    pub parent: Option<&'a str>,
    pub files: &'a Files,
    pub staged: &'a [RawChange],
}

pub struct Ending {
    pub is_committed: bool,
    /// What the hooks changed in the view.
    pub fixes: Vec<FileChange>,
}

impl Attempt<'_> {
    /// `None` when the parent has all of it already.
    pub fn run(&self) -> Result<Option<Ending>, CommitError> {
        let Job {
            client,
            repository,
            console,
            ..
        } = self.job;
        let base = repository.tree_of(self.parent)?;
        let tree =
            repository.write_tree(&repository.write_entries(&base, self.staged)?, self.files)?;
        if tree == base {
            return Ok(None);
        }
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        repository.index_for(&tree, &index)?;

        let open = || View::open(client, self.parent, Shows::Commit(self.files));
        let view = needs_view(repository)?
            .then(open)
            .transpose()
            .map_err(Failure::from)?;
        let git = match self.git_dir == repository.git_dir {
            true => Git::at(client.root()),
            false => Git::in_tree(self.git_dir, &repository.top),
        };
        let ended = self.commit(&git.with_index(&index), view.as_ref())?;
        let is_committed = ended.success();
        // A hook that was stopped may have left the files half-way.
        let Some(view) = view.filter(|_| ended.code().is_some()) else {
            return Ok(Some(Ending {
                is_committed,
                fixes: Vec::new(),
            }));
        };
        let mut fixes = view.changes(true).map_err(Failure::from)?;
        // Our own hook could not reach the engine from inside the view.
        if let Ok(Some(notices)) = hooks::notices(client) {
            console.say(notices);
        }
        if let Some(parent) = self.parent.filter(|_| !is_committed) {
            // A hook that stashed the work and then failed has fixed nothing.
            let at_parent =
                repository.files_at(parent, &fixes.iter().map(|it| it.path.0.clone()).collect())?;
            fixes.retain(|fix| at_parent.get(&fix.path.0) != Some(&fix.after));
        }
        Ok(Some(Ending {
            is_committed,
            fixes,
        }))
    }

    /// It fails on any other parent than ours, on which this tree would undo a peer's commit.
    fn commit(&self, git: &Git, view: Option<&View>) -> Result<std::process::ExitStatus, GitError> {
        // Git picks the parent, then runs the editor, and in the end moves HEAD only from that parent.
        let still_at_parent = format!(
            "test \"$(git rev-parse -q --verify HEAD)\" = '{}' #",
            self.parent.unwrap_or_default()
        );
        let mut command = git.command(&[
            "-c",
            "advice.waitingForEditor=false",
            "-c",
            "core.splitIndex=false",
            "commit",
            "--quiet",
            "--edit",
            "--no-status",
            "--cleanup=whitespace",
        ]);
        command
            .args(
                self.job
                    .options
                    .messages
                    .iter()
                    .flat_map(|it| [OsStr::new("-m"), it]),
            )
            .env("GIT_EDITOR", still_at_parent);
        if let Some(view) = view {
            command = view.wrap(&command)?;
            command.stdout(std::io::stderr());
        }
        self.job.console.run(&mut command)
    }
}

/// Whether a hook will look at the files. Where the mount is only part of the working tree, no
/// view could show it the whole commit.
fn needs_view(repository: &Repository) -> Result<bool, GitError> {
    let hook = repository
        .git
        .line(&["rev-parse", "--git-path", "hooks/pre-commit"])?;
    let hook = repository.top.join(hook);
    let is_executable = hook
        .metadata()
        .is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
    let has_hook = (is_executable && !setup::is_only_our_git_hook(&hook))
        || repository.has_configured_hook("pre-commit");
    Ok(has_hook && repository.prefix.as_os_str().is_empty())
}
