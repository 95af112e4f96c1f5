//! Where the mount's repository is, and whether it can take a commit.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_api::Failure;
use tempfile::TempDir;

use super::{Git, GitError};

const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
];

#[derive(Clone)]
pub struct Repository {
    /// Runs at the mount's root.
    pub git: Git,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    pub top: PathBuf,
    /// From `top` to the mount's root.
    pub prefix: PathBuf,
}

impl Repository {
    pub fn of(root: &Path) -> Result<Self, GitError> {
        let git = Git::at(root);
        let ask = |question| git.line(&["rev-parse", question]).map(PathBuf::from);
        let prefix = ask("--show-prefix")?;
        let top = root.ancestors().nth(prefix.iter().count()).unwrap_or(root);
        Ok(Self {
            git_dir: ask("--absolute-git-dir")?,
            common_dir: root.join(ask("--git-common-dir")?),
            top: top.to_owned(),
            prefix,
            git,
        })
    }

    /// The name of an operation that has begun and not finished.
    pub fn unfinished(&self) -> Option<&'static str> {
        let mut marks = UNFINISHED.iter();
        // A reftable keeps some of these marks as refs, with no file.
        let has_reftable = self.has_reftable();
        let is_ref =
            |mark: &str| has_reftable && mark.ends_with("_HEAD") && self.git.commit(mark).is_some();
        let found = marks.find(|(mark, _)| self.git_dir.join(mark).exists() || is_ref(mark));
        found.map(|(_, name)| *name)
    }

    fn has_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    pub fn head(&self) -> Result<String, GitError> {
        self.git.commit("HEAD").ok_or(GitError::NoCommits)
    }

    /// The working tree that has this branch checked out, if any has.
    pub fn checked_out_in(&self, branch: &str) -> Result<Option<PathBuf>, GitError> {
        let reference = format!("refs/heads/{branch}");
        let place = self
            .git
            .line(&["for-each-ref", "--format=%(worktreepath)", &reference])?;
        Ok((!place.is_empty()).then(|| place.into()))
    }

    /// Whether git's config gives the event a hook, as git 2.54 and later allow.
    pub fn has_configured_hook(&self, event: &str) -> bool {
        let value = format!("^{event}$");
        (self.git)
            .run(&["config", "--get-regexp", r"^hook\..*\.event$", &value])
            .is_ok()
    }

    /// Only a real write shows a sandbox. `tool` is the MCP tool that does the same from outside it.
    pub fn require_writable(&self, tool: &str) -> Result<(), GitError> {
        let explain = |error: io::Error| match error.kind() {
            kind @ (ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied) => {
                GitError::ReadOnly {
                    folder: self.git_dir.as_path().into(),
                    kind,
                    tool: tool.to_owned(),
                }
            }
            _ => error.into(),
        };
        let probe = tempfile::NamedTempFile::with_prefix_in("leasefs-", &self.git_dir);
        probe.map(drop).map_err(explain)
    }

    /// A git folder with a HEAD of its own, as a linked worktree has. It lies in the real one, so
    /// that `includeIf gitdir:` still applies.
    pub fn side_head(&self, revision: &str) -> Result<TempDir, GitError> {
        let is_branch = revision.starts_with("refs/");
        let has_reftable = self.has_reftable();
        let make = || {
            let side = TempDir::with_prefix_in("leasefs-", &self.git_dir)?;
            let file = |name| side.path().join(name);
            fs::write(file("commondir"), self.common_dir.as_os_str().as_bytes())?;
            let label = if is_branch { "ref: " } else { "" };
            fs::write(file("HEAD"), format!("{label}{revision}\n"))?;
            if has_reftable {
                fs::create_dir(file("reftable"))?;
            }
            fs::create_dir(file("info"))?;
            for name in ["config.worktree", "info/sparse-checkout"] {
                if self.git_dir.join(name).exists() {
                    fs::copy(self.git_dir.join(name), file(name))?;
                }
            }
            Ok::<_, io::Error>(side)
        };
        let side = make()?;
        let git = Git::in_tree(side.path(), &self.top);
        match (has_reftable, is_branch) {
            (false, _) => {}
            (true, true) => git.run(&["symbolic-ref", "HEAD", revision])?,
            (true, false) => git.run(&["update-ref", "--no-deref", "HEAD", revision])?,
        }
        Ok(side)
    }
}

pub fn no_commits() -> Failure {
    GitError::NoCommits.into()
}
