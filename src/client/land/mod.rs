//! `land`: a local merge queue. It rebases a workspace's commits onto their base, tests exactly that
//! result, and then moves the base.

mod error;
mod rebase;

use std::fmt;
use std::fs::{File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::{Failure, RepoPath, printable, shell_word};
use serde::Serialize;

use crate::Client;
use crate::check::{CheckError, CommandOptions, Context};
use crate::files;
use crate::git::{Console, Git, GitError, Repository};
use crate::merge::Merger;
use crate::pull::{self, PullError};
use crate::view::{Shows, View};
use crate::workspace::Workspace;
use crate::workspace::ignored::check_ignore;
pub use error::LandError;
use rebase::Rebase;

/// A plain `git commit` may move the base while the check runs, and then it all starts again.
const ATTEMPTS: usize = 5;
const STEP: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub name: String,
    /// In place of the workspace's base.
    pub onto: Option<String>,
    pub squash: bool,
    /// Lands nothing unless the workspace's HEAD is this commit, as for a person who has looked at it.
    pub tip: Option<String>,
    pub command: CommandOptions,
}

#[derive(Debug, Serialize)]
pub struct Landed {
    pub name: String,
    pub onto: String,
    /// Where `onto` is now.
    pub commit: String,
    /// How many it gained. None if it had all of the work already.
    pub commits: usize,
    /// Whether a check command passed on `commit`.
    pub checked: bool,
}

pub fn land(caller: &Client, options: &Options, console: &Console) -> Result<Landed, LandError> {
    let context = Context::around(caller, &options.command)?;
    let workspace = context
        .project
        .find(&options.name)
        .map_err(CheckError::from)?;
    context.project.here.require_writable("land")?;
    let onto = options.onto.as_ref().unwrap_or(&workspace.record.base);
    if workspace.branch().as_ref() == Some(onto) {
        return Err(LandError::OwnBranch(onto.clone()));
    }
    let _turn = wait_for_turn(&context.project.here.common_dir, console)?;
    let landing = Landing {
        git: context.project.git(),
        context: &context,
        workspace: &workspace,
        onto,
        options,
        console,
    };
    for _ in 0..ATTEMPTS {
        if let Some(landed) = landing.attempt()? {
            return Ok(landed);
        }
        console.say(format_args!(
            "leasefs: {} has moved; starting again",
            printable(onto)
        ));
    }
    Err(LandError::BaseKeepsMoving(onto.clone()))
}

/// The lock is on a folder that is there anyway, and it ends with this process, so a kill leaves nothing.
fn wait_for_turn(common_dir: &Path, console: &Console) -> Result<File, CheckError> {
    let (folder, mut has_said) = (File::open(common_dir.join("objects"))?, false);
    let turn = leasefs_mount::poll(Duration::MAX, STEP, || match folder.try_lock() {
        Ok(()) => Some(Ok(())),
        Err(TryLockError::Error(error)) => Some(Err(error.into())),
        Err(TryLockError::WouldBlock) => {
            if !std::mem::replace(&mut has_said, true) {
                console.say("leasefs: waiting for another landing to finish");
            }
            console.is_cancelled().then_some(Err(CheckError::Cancelled))
        }
    });
    turn.unwrap_or(Err(CheckError::Cancelled)).map(|()| folder)
}

struct Landing<'a> {
    context: &'a Context,
    git: Git,
    workspace: &'a Workspace,
    onto: &'a str,
    options: &'a Options,
    console: &'a Console,
}

impl Landing<'_> {
    /// `None` if the base moved meanwhile.
    fn attempt(&self) -> Result<Option<Landed>, LandError> {
        let Self {
            git,
            onto,
            workspace,
            ..
        } = self;
        let tip = self.committed_tip()?;
        if self.options.tip.as_ref().is_some_and(|it| *it != tip) {
            return Err(LandError::Changed);
        }
        let old = git
            .commit(&self.reference())
            .ok_or_else(|| LandError::NoBranch((*onto).to_owned()))?;
        let new = self.rebase(&tip, &old)?;
        let checked = new != old && self.check(&new)?;
        if new != old && !self.move_base([&old, &new])? {
            return Ok(None);
        }
        // The workspace goes on from what has landed. Its old commits stay in its reflog.
        if *onto == workspace.record.base
            && new != tip
            && new != old
            && let Err(error) = self.move_checkout(&workspace.path, [&tip, &new])
        {
            self.console.say(format_args!(
                "leasefs: warning: the workspace still has its old commits ({error}); run `git rebase {}` in it",
                shell_word(onto)
            ));
        }
        let commits = git.word(&["rev-list", "--count", &format!("{old}..{new}")])?;
        Ok(Some(Landed {
            name: self.options.name.clone(),
            onto: (*onto).to_owned(),
            commits: commits.parse().unwrap_or_default(),
            commit: new,
            checked,
        }))
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.onto)
    }

    /// The workspace's HEAD, if that has all of its work.
    fn committed_tip(&self) -> Result<String, LandError> {
        let repository = Repository::of(&self.workspace.path)?;
        if let Some(what) = repository.unfinished() {
            return Err(LandError::Unfinished(what));
        }
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "-unormal",
            "--no-renames",
        ];
        let listed = repository.git.output(&status, b"")?;
        let paths = listed
            .split(|byte| *byte == 0)
            .filter_map(|line| line.get(3..));
        let paths =
            Vec::from_iter(paths.map(|it| RepoPath(std::ffi::OsStr::from_bytes(it).into())));
        match paths.is_empty() {
            true => Ok(repository.head()?),
            false => Err(LandError::Uncommitted(paths)),
        }
    }

    fn rebase(&self, tip: &str, old: &str) -> Result<String, LandError> {
        let Self {
            git,
            onto,
            workspace,
            ..
        } = self;
        // With another target, the commits of its own base stay behind.
        let base = git
            .commit(&workspace.record.base)
            .filter(|it| !git.is_ancestor(tip, it));
        let fork = git.word(&[
            "merge-base",
            tip,
            old,
            base.as_deref().unwrap_or(&workspace.record.start),
        ])?;
        let merger = Merger {
            git,
            policy: &self.context.policy,
        };
        let rebase = Rebase {
            merger: &merger,
            tip,
            fork: &fork,
            onto: old,
        };
        let new = if self.options.squash {
            rebase.squashed()
        } else {
            rebase.each_commit()
        }?;
        let base = (*onto).to_owned();
        let new = new.map_err(|paths| LandError::Conflicts {
            base: base.clone(),
            paths,
        })?;
        if self.context.command.is_none() && new != old {
            let addresses = merger.changed_twice(&fork, [old, tip])?;
            if !addresses.is_empty() {
                let addresses = addresses.iter().map(|it| printable(it)).collect();
                return Err(LandError::NeedsCheck {
                    name: self.options.name.clone(),
                    base,
                    addresses,
                });
            }
        }
        Ok(new)
    }

    /// Tells whether there is a command.
    fn check(&self, commit: &str) -> Result<bool, LandError> {
        let Some(command) = &self.context.command else {
            return Ok(false);
        };
        let (onto, name) = (printable(self.onto), printable(&self.options.name));
        self.console.say(format_args!(
            "leasefs: running {command} on {onto} with {name}"
        ));
        let view = View::open(&self.context.client, Some(commit), Shows::Nothing)
            .map_err(CheckError::from)?;
        match command.run(&view, self.console).map_err(CheckError::from)? {
            None => Ok(true),
            Some(failure) if failure.could_not_start => {
                Err(CheckError::NotStarted(failure.output).into())
            }
            Some(failure) => Err(LandError::CheckFailed {
                base: self.onto.to_owned(),
                command: command.to_string(),
                output: failure.output,
            }),
        }
    }

    /// False if the base is no longer at `old`.
    fn move_base(&self, [old, new]: [&str; 2]) -> Result<bool, LandError> {
        if self.console.is_cancelled() {
            return Err(CheckError::Cancelled.into());
        }
        let reference = self.reference();
        let checkout = self
            .git
            .line(&["for-each-ref", "--format=%(worktreepath)", &reference])?;
        let moved = match PathBuf::from(checkout) {
            checkout if checkout.join(".git").exists() && checkout.is_absolute() => {
                let paths = ignored_in_the_way(&checkout, [old, new])?;
                if !paths.is_empty() {
                    let checkout = RepoPath(checkout);
                    return Err(LandError::IgnoredInTheWay { checkout, paths });
                }
                let moved = self.move_checkout(&checkout, [old, new]);
                moved.map_err(|error| match error {
                    PullError::Request(Failure::Refused(refusal)) => LandError::WorkInTheWay {
                        checkout: RepoPath(checkout),
                        path: refusal.path,
                    },
                    error => LandError::Checkout(RepoPath(checkout), error),
                })
            }
            _ => Ok(self
                .git
                .run(&["update-ref", "-m", &self.reason(), &reference, new, old])?),
        };
        match moved {
            Err(_)
                if self
                    .git
                    .commit(&reference)
                    .is_some_and(|it| it != old && it != new) =>
            {
                Ok(false)
            }
            moved => moved.map(|()| true),
        }
    }

    fn move_checkout(&self, top: &Path, [old, new]: [&str; 2]) -> Result<(), PullError> {
        if Client::find_from(top).is_ok_and(|it| it.root() == top) {
            return pull::advance(top, [old, new], &self.reason(), self.console).map(drop);
        }
        // Git refuses this where it would lose uncommitted changes.
        let git = Git::at(top).with_env("GIT_REFLOG_ACTION", self.reason());
        if git.commit("HEAD").ok_or(GitError::NoCommits)? != old {
            return Err(PullError::HeadMoved);
        }
        Ok(git.run(&["reset", "-q", "--keep", new])?)
    }

    fn reason(&self) -> String {
        format!("leasefs land {}", self.options.name)
    }
}

/// The ignored files and folders at `top` in whose place `new` has something else. Git would
/// overwrite them without a word, and nothing keeps a copy.
fn ignored_in_the_way(top: &Path, [old, new]: [&str; 2]) -> Result<Vec<RepoPath>, GitError> {
    let repository = Repository::of(top)?;
    let list = "diff-tree -r -z --name-only --diff-filter=A".split(' ');
    let added = repository
        .git
        .paths(&Vec::from_iter(list.chain([old, new])))?;
    let taken = added
        .iter()
        .filter(|it| top.join(it).symlink_metadata().is_ok());
    let taken = Vec::from_iter(taken.map(|it| Path::new(".").join(it)));
    let ignored = check_ignore(&repository.git, &taken)?.into_iter();
    let ignored = ignored.map(|it| it.components().skip(1).collect::<PathBuf>());
    let mut wanted = repository.files_at(new, &ignored.collect())?;
    wanted.retain(|path, file| files::read(&top.join(path)).ok().as_ref() != Some(&*file));
    Ok(wanted.into_keys().map(RepoPath).collect())
}

impl fmt::Display for Landed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, onto) = (printable(&self.name), printable(&self.onto));
        let commits = match self.commits {
            0 => return write!(f, "{onto} already has all of {name}'s commits."),
            1 => "1 commit".to_owned(),
            count => format!("{count} commits"),
        };
        let check = if self.checked {
            "The check passed"
        } else {
            "No check command was given"
        };
        write!(
            f,
            "Landed {commits} of {name} on {onto}, which is now at {:.7}. {check}.",
            self.commit
        )
    }
}
