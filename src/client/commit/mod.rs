//! Commits one session's changes, to HEAD or to a branch that is not checked out.

mod attempt;
mod branch;
mod check;
mod error;

use std::ffi::OsString;
use std::path::Path;

use leasefs_api::wording::some_of;
use leasefs_api::{CommitPlan, Done, FileChange, RepoPath, Request, printable};

use crate::Client;
use crate::files::{self, Files};
use crate::git::{Console, GitError, IndexLock, Repository};
use crate::sent::Sent;
use attempt::{Attempt, Ending};
use branch::Branch;
pub use check::check_staged;
pub use error::CommitError;

const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Options<'a> {
    /// Several become paragraphs.
    pub messages: Vec<OsString>,
    pub branch: Option<String>,
    /// Where a new branch starts, or what an existing one is brought up to date with.
    pub onto: Option<String>,
    /// Whose work to commit, in place of the caller's.
    pub session: Option<String>,
    /// Asked about each plan that is about to be committed. Its `false` gives [`CommitError::Changed`].
    pub accept: Option<&'a dyn Fn(&CommitPlan) -> bool>,
}

pub fn commit(client: &Client, options: &Options, console: &Console) -> Result<Done, CommitError> {
    let repository = &Repository::of(client.root())?;
    // A rebase that has stopped for an edit takes commits, as any branch does.
    let unfinished = repository.unfinished();
    if let Some(what) = unfinished.filter(|it| *it != "rebase" || options.branch.is_some()) {
        return Err(CommitError::Unfinished(what));
    }
    repository.require_writable("commit")?;
    let job = Job {
        client,
        repository,
        options,
        console,
    };
    match &options.branch {
        Some(name) => job.commit_to_branch(name),
        None => job.commit_to_head(),
    }
}

struct Job<'a> {
    client: &'a Client,
    repository: &'a Repository,
    options: &'a Options<'a>,
    console: &'a Console,
}

/// One session's work, with the rest of the plan that it came in.
struct Work {
    files: Files,
    plan: CommitPlan,
}

impl Job<'_> {
    fn work(&self) -> Result<Work, CommitError> {
        let session = self.options.session.clone();
        let mut plan: CommitPlan = self.client.ask(Request::CommitPlan { session })?;
        if self.options.accept.is_some_and(|accept| !accept(&plan)) {
            return Err(CommitError::Changed);
        }
        let files = files::planned(std::mem::take(&mut plan.files));
        Ok(Work { files, plan })
    }

    /// Works as `git commit PATHS` does: on an index of its own, with the real one locked until it
    /// agrees with the new commit.
    fn commit_to_head(&self) -> Result<Done, CommitError> {
        let (repository, git) = (self.repository, &self.repository.git);
        let lock = IndexLock::take(repository, self.console)?;
        for _ in 0..ATTEMPTS {
            let parent = git.commit("HEAD");
            let Work { files, plan } = self.work()?;
            let attempt = Attempt {
                job: self,
                git_dir: &repository.git_dir,
                parent: parent.as_deref(),
                files: &files,
            };
            let Ending {
                is_committed,
                fixes,
            } = attempt.run()?.ok_or_else(|| self.no_changes(&plan))?;
            if is_committed {
                let caught_up =
                    lock.catch_up(git, [&repository.tree_of(parent.as_deref())?, "HEAD"]);
                self.land_fixes(&fixes);
                caught_up?;
                let commit = git.word(&["rev-parse", "--short", "HEAD"])?;
                return Ok(self.done(&commit, files.keys(), plan.notes));
            }
            if git.commit("HEAD") == parent {
                return Err(self.not_committed(self.land_fixes(&fixes)));
            }
            (self.console).say("leasefs: a peer committed at the same moment; trying again");
        }
        Err(CommitError::Rejected)
    }

    fn commit_to_branch(&self, name: &str) -> Result<Done, CommitError> {
        let (repository, git) = (self.repository, &self.repository.git);
        let branch = Branch::find(repository, name, self.options.onto.as_deref())?;
        let Work { files, plan } = self.work()?;
        let head = plan.head.as_ref().ok_or(GitError::NoCommits)?;
        let (files, changes) = branch.files_with(repository, &plan.session, head, &files)?;
        if files.is_empty() {
            return Err(self.no_changes(&plan));
        }
        self.console.hold_signals()?;
        let Branch { reference, tip, .. } = &branch;
        let side = repository.side_head(reference)?;
        if branch.is_new {
            git.run(&["branch", "--no-track", name, tip])?;
        }
        let attempt = Attempt {
            job: self,
            git_dir: side.path(),
            parent: Some(tip),
            files: &files,
        };
        let ending = attempt.run();
        if branch.is_new && !ending.iter().flatten().any(|it| it.is_committed) {
            git.run(&["update-ref", "-d", reference, tip])?;
        }
        let Ending {
            is_committed,
            fixes,
        } = ending?.ok_or_else(|| CommitError::AlreadyOnBranch(name.to_owned()))?;
        let is_fixed = self.land_fixes(&fixes);
        let commit = git.commit(reference).filter(|_| is_committed);
        let commit = commit.ok_or_else(|| self.not_committed(is_fixed))?;
        let short = git.word(&["rev-parse", "--short", &commit])?;
        let paths = git.changed_paths(tip, &commit)?;
        let sent = Sent {
            branch: branch.name,
            session: plan.session,
            commit,
            files: branch::with_fixes(changes, if is_fixed { &fixes } else { &[] }),
        };
        sent.store(repository)?;
        let stays = "They stay in the tree until `leasefs pull` or a merge brings them to HEAD.";
        let notes = [plan.notes, vec![stays.to_owned()]].concat();
        Ok(self.done(
            &format!("{short} on {}", printable(name)),
            paths.iter(),
            notes,
        ))
    }

    /// Tells whether the tree now has them.
    fn land_fixes(&self, fixes: &[FileChange]) -> bool {
        let session = self.options.session.clone();
        let land = || self.client.call(Request::batch(fixes.to_vec(), session)?);
        let explain = |failure| {
            self.console.say(format_args!(
                "leasefs: warning: the hooks' fixes could not be made in the tree:\n{failure}"
            ));
        };
        !fixes.is_empty() && land().map_err(explain).is_ok()
    }

    fn done(
        &self,
        commit: &str,
        paths: impl Iterator<Item = impl AsRef<Path>>,
        notes: Vec<String>,
    ) -> Done {
        let targets = Vec::from_iter(paths.map(|it| RepoPath::from(it.as_ref()).to_string()));
        let session = self.options.session.as_deref();
        let whose = session.map_or("your".to_owned(), |it| printable(it) + "'s");
        let message = format!(
            "Committed {commit} with {whose} changes to {}.",
            some_of(&targets)
        );
        Done {
            message: [vec![message], notes].concat().join("\n"),
            targets,
            ..Done::default()
        }
    }

    fn no_changes(&self, plan: &CommitPlan) -> CommitError {
        CommitError::NoChanges {
            session: self.options.session.clone(),
            notes: plan.notes.clone(),
        }
    }

    fn not_committed(&self, is_fixed: bool) -> CommitError {
        match is_fixed {
            _ if self.console.is_cancelled() => CommitError::Cancelled,
            true => CommitError::FixedByHooks,
            false => CommitError::Rejected,
        }
    }
}
