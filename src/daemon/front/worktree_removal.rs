//! Notices `git worktree remove` or `rm -r` of a whole worktree at its first unlink, even of an
//! ignored file. So a refusal leaves the worktree whole, and a workspace can be restored.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::shell_word;
use leasefs_host::checkouts::DOT_GIT;
use leasefs_host::sessions::{Process, Program};
use leasefs_host::workspace::{self, Worktree, copy, normalized};
use leasefs_mount::protocol::{Change, Outcome};
use parking_lot::Mutex;

use super::workspaces::Workspaces;

const MOST_REMEMBERED: usize = 256;

/// What an unlink is part of, by its path from the mount's root.
#[derive(Clone, PartialEq, Eq)]
enum Target {
    /// A workspace, or the mount's own checkout.
    Tree(PathBuf),
    /// A linked worktree's folder in `.git/worktrees`.
    GitDir(PathBuf),
}

pub struct Removals {
    workspaces: Arc<Workspaces>,
    root_is_worktree: bool,
    /// With the error number, for a removal that was refused.
    decided: Mutex<VecDeque<(Process, Target, Option<i32>)>>,
}

impl Removals {
    pub fn new(workspaces: Arc<Workspaces>) -> Self {
        let dot_git = workspaces.disk.metadata(Path::new(DOT_GIT));
        Self {
            root_is_worktree: dot_git.is_ok_and(|it| it.is_file()),
            decided: Mutex::default(),
            workspaces,
        }
    }

    /// *Quick.*
    pub fn is_undecided(
        &self,
        path: &Path,
        program: impl FnOnce() -> Option<Arc<Program>>,
    ) -> bool {
        let Some((target, program)) = self.target(path).and_then(|it| Some((it, program()?)))
        else {
            return false;
        };
        (is_git_removing(&program) || is_rm(&program))
            && self.decision(&program, &target) != Some(None)
    }

    /// `ask` asks the engine, and `say` writes to the program's standard error.
    pub fn decide(
        &self,
        path: &Path,
        program: &Program,
        ask: impl Fn(Change) -> Outcome,
        say: impl Fn(&str),
    ) -> io::Result<()> {
        let Some(target) = self.target(path) else {
            return Ok(());
        };
        let decision = self.decision(program, &target);
        let refusal = decision.map_or_else(|| self.judge(&target, program, ask, say), Ok)?;
        if decision.is_none() {
            let mut decided = self.decided.lock();
            decided.truncate(MOST_REMEMBERED - 1);
            decided.push_front((program.stat.process, target, refusal));
        }
        refusal.map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    fn decision(&self, program: &Program, target: &Target) -> Option<Option<i32>> {
        let decided = self.decided.lock();
        let found = decided
            .iter()
            .find(|it| it.0 == program.stat.process && it.1 == *target);
        found.map(|(_, _, refusal)| *refusal)
    }

    /// Gives the error number if the removal is refused.
    fn judge(
        &self,
        target: &Target,
        program: &Program,
        ask: impl Fn(Change) -> Outcome,
        say: impl Fn(&str),
    ) -> io::Result<Option<i32>> {
        match target {
            // Git goes on to delete this folder even after it has been refused the worktree's files.
            Target::GitDir(folder) if is_git_removing(program) && self.is_in_use(folder) => {
                return Ok(Some(libc::EACCES));
            }
            Target::Tree(top) if self.is_whole(program, top) => {
                let path = top.join(DOT_GIT).into();
                if let Outcome::Fail(errno) = ask(Change::Remove { path }) {
                    return Ok(Some(errno));
                }
                self.keep(top, say)?;
                // A mount point cannot be removed. The program goes on in the real folder.
                if top.as_os_str().is_empty() && self.workspaces.root == self.workspaces.mount_point
                {
                    leasefs_mount::unmount(&self.workspaces.mount_point, true)
                        .map_err(io::Error::other)?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn keep(&self, top: &Path, say: impl Fn(&str)) -> io::Result<()> {
        let kept = self.workspaces.keep(top).inspect_err(|error| {
            say(&format!(
                "leasefs: the workspace was not removed, because its uncommitted work could not be \
                 kept: {error}; check the free space"
            ));
        })?;
        if let Some(name) = kept {
            let name = shell_word(&name);
            say(&format!(
                "leasefs: `leasefs workspace restore {name}` brings this workspace back."
            ));
        }
        Ok(())
    }

    fn target(&self, path: &Path) -> Option<Target> {
        let is_git_dir = |it: &&Path| it.parent().is_some_and(|it| it.ends_with(".git/worktrees"));
        let top = copy::owner_of(path).or_else(|| workspace::top_around(path).map(Path::to_owned));
        (top.map(Target::Tree))
            .or_else(|| {
                Some(Target::GitDir(
                    path.ancestors().find(is_git_dir)?.to_owned(),
                ))
            })
            .or_else(|| self.root_is_worktree.then(|| Target::Tree(PathBuf::new())))
    }

    /// Whether the program's command line says that the worktree at `top` goes.
    fn is_whole(&self, program: &Program, top: &Path) -> bool {
        let Workspaces {
            mount_point, disk, ..
        } = &*self.workspaces;
        let is_whole = disk.metadata(&top.join(DOT_GIT)).is_ok();
        let is_unfinished = disk.metadata(&workspace::note_of(top)).is_ok();
        let directory = program.directory_now().unwrap_or_default();
        let names_it = |word: &String| {
            let named = normalized(&directory.join(word));
            // `rm` refuses these names.
            let is_dots = matches!(
                word.trim_end_matches('/').rsplit('/').next(),
                Some("" | "." | "..")
            );
            !is_dots && mount_point.join(top).starts_with(named)
        };
        // The root is the target of whatever lies in it, which may be another worktree.
        let is_another = || {
            let mut named = program
                .arguments
                .iter()
                .map(|it| normalized(&directory.join(it)));
            top.as_os_str().is_empty()
                && named.any(|it| {
                    let inside = it.strip_prefix(mount_point).unwrap_or(Path::new(""));
                    inside.parent().is_some() && disk.metadata(&inside.join(DOT_GIT)).is_ok()
                })
        };
        let is_named = match is_git_removing(program) {
            true => !is_another(),
            false => program.arguments.iter().skip(1).any(names_it),
        };
        is_whole && !is_unfinished && is_named
    }

    /// Whether the worktree that has this git folder still exists.
    fn is_in_use(&self, git_dir: &Path) -> bool {
        let Workspaces {
            mount_point, disk, ..
        } = &*self.workspaces;
        let tree = Worktree::read(&disk.proc_path().join(git_dir));
        tree.is_some_and(|tree| match tree.top.strip_prefix(mount_point) {
            Ok(inside) => disk.metadata(&inside.join(DOT_GIT)).is_ok(),
            Err(_) => tree.top.join(DOT_GIT).exists(),
        })
    }
}

fn is_git_removing(program: &Program) -> bool {
    program.stat.name == "git"
        && (program.arguments.windows(2)).any(|it| it == ["worktree", "remove"])
}

fn is_rm(program: &Program) -> bool {
    let is_recursive = |word: &String| word.starts_with('-') && word.contains(['r', 'R']);
    program.stat.name == "rm" && program.arguments.iter().any(is_recursive)
}
