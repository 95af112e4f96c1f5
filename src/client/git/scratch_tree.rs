//! Merges and rebases away from the real working tree. Where git stops at a conflict, the file is
//! merged by node.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs_api::{FileMode, RepoPath};
use leasefs_syntax::verdict::merge_file;
use tempfile::TempDir;

use super::{Git, GitError, Repository, join_paths};
use crate::files;

/// The commit that came of it, or the files that conflict.
pub type Joined = Result<String, Vec<String>>;

pub struct ScratchTree {
    side: TempDir,
    top: TempDir,
    git: Git,
}

impl ScratchTree {
    pub fn at(repository: &Repository, commit: &str) -> Result<Self, GitError> {
        let (side, top) = (repository.side_head(commit)?, tempfile::tempdir()?);
        // Hooks would find none of the ignored files here, and no merge needs LFS's contents.
        let git = Git::in_tree(side.path(), top.path())
            .with_index(&side.path().join("index"))
            .with_env("GIT_EDITOR", "true")
            .with_env("GIT_LFS_SKIP_SMUDGE", "1")
            .with_settings(&["core.hooksPath=/dev/null", "core.fsmonitor=false"])
            .with_settings(&["rebase.updateRefs=false", "submodule.recurse=false"]);
        git.run(&["read-tree", "--reset", "-u", commit])?;
        Ok(Self { side, top, git })
    }

    /// Lets a merge name `FETCH_HEAD`, from which git words its message.
    pub fn set_fetched(&self, line: &str) -> Result<(), GitError> {
        Ok(fs::write(self.side.path().join("FETCH_HEAD"), line)?)
    }

    /// Runs `git merge` or `git rebase` to its end. `resolve` may give the text of a file that does
    /// not merge by node either.
    pub fn join(
        &self,
        command: &[&str],
        resolve: &dyn Fn(&Path) -> Option<Vec<u8>>,
    ) -> Result<Joined, GitError> {
        let mut ran = self.git.run(command);
        while let Err(error) = ran {
            let conflicts = self
                .git
                .paths(&["diff", "-z", "--name-only", "--diff-filter=U"])?;
            if conflicts.is_empty() {
                return Err(error);
            }
            let mut unresolved = Vec::new();
            for path in &conflicts {
                match self.merge_by_node(path)?.or_else(|| resolve(path)) {
                    Some(text) if self.is_text(path) => {
                        fs::write(self.top.path().join(path), text)?
                    }
                    _ => unresolved.push(RepoPath::from(path.as_path()).to_string()),
                }
            }
            if !unresolved.is_empty() {
                return Ok(Err(unresolved));
            }
            (self.git).output(&["update-index", "-z", "--stdin"], &join_paths(conflicts))?;
            ran = self.git.run(&[command[0], "--continue"]);
        }
        self.git.word(&["rev-parse", "HEAD"]).map(Ok)
    }

    /// Git leaves markers only in a file that its attributes let it merge as text.
    fn is_text(&self, path: &Path) -> bool {
        let file = files::read(&self.top.path().join(path)).ok().flatten();
        file.is_some_and(|it| {
            it.mode != FileMode::Symlink && memchr::memmem::find(&it.text, b"<<<<<<<").is_some()
        })
    }

    fn merge_by_node(&self, path: &Path) -> Result<Option<Vec<u8>>, GitError> {
        // Git writes the base, ours and theirs, and prints their names with `.` for one that is missing.
        let arguments = ["checkout-index", "--stage=all", "-z", "--stdin"];
        let listed = self.git.ask(&arguments, &join_paths([path]))?.stdout;
        let names = listed.split(|byte| b" \t".contains(byte)).take(3);
        let read = |name| fs::read(self.top.path().join(OsStr::from_bytes(name))).ok();
        Ok(match &Vec::from_iter(names.map(read))[..] {
            [base, Some(ours), Some(theirs)] => {
                merge_file(path, base.as_deref().unwrap_or_default(), ours, theirs).ok()
            }
            _ => None,
        })
    }
}
