//! Commits one session's changes, to HEAD or to a branch that is not checked out.

mod attempt;
mod branch;
mod check;
mod error;
mod work;

use std::ffi::OsString;

use leasefs_api::wording::some_of;
use leasefs_api::{CommitPlan, Done, FileChange, RepoPath, Request, printable};

use crate::Client;
use crate::git::{Console, GitError, IndexLock, Repository};
use attempt::{Attempt, Ending};
use branch::Branch;
pub use check::check_staged;
pub use error::CommitError;
use work::Work;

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

impl Job<'_> {
    /// Works as `git commit PATHS` does: on an index of its own, with the real one locked until it
    /// agrees with the new commit.
    fn commit_to_head(&self) -> Result<Done, CommitError> {
        let (repository, git) = (self.repository, &self.repository.git);
        let lock = IndexLock::take(repository, self.console)?;
        for _ in 0..ATTEMPTS {
            let parent = git.commit("HEAD");
            let work = Work::of(self)?;
            let attempt = Attempt {
                job: self,
                git_dir: &repository.git_dir,
                parent: parent.as_deref(),
                files: &work.files,
                staged: &work.staged,
            };
            let Ending {
                is_committed,
                fixes,
            } = attempt.run()?.ok_or_else(|| self.no_changes(&work))?;
            if is_committed {
                let base = repository.tree_of(parent.as_deref())?;
                let caught_up = lock.catch_up(git, [&base, "HEAD"]);
                self.land_fixes(&fixes);
                caught_up?;
                return self.done([&base, "HEAD"], "", work.notes);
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
        let mut branch = Branch::find(repository, name)?;
        let mut work = Work::of(self)?;
        let head = &work.head.clone().ok_or(GitError::NoCommits)?;
        if let Some(revision) = &self.options.onto {
            branch.go_onto(revision, head, &work.files)?;
        }
        let sending = branch.plan(&work.session, head, &work.files)?;
        let is_updated = branch
            .old_tip
            .as_ref()
            .is_some_and(|it| *it != branch.parent);
        if work.files.is_empty()
            && work.staged.is_empty()
            && sending.files.is_empty()
            && !is_updated
        {
            return Err(self.no_changes(&work));
        }
        self.console.hold_signals()?;
        let side = repository.side_head(&branch.reference)?;
        branch.begin()?;
        let attempt = Attempt {
            job: self,
            git_dir: side.path(),
            parent: Some(&branch.parent),
            files: &sending.files,
            staged: &work.staged,
        };
        let ending = attempt.run();
        let updated = format!(
            "Brought {} up to date with {}.",
            printable(name),
            printable(self.options.onto.as_deref().unwrap_or_default())
        );
        if is_updated && matches!(ending, Ok(None)) {
            branch.record(sending, [head, &branch.parent], &[])?;
            return Ok(Done {
                message: updated,
                ..Done::default()
            });
        } else if !ending.iter().flatten().any(|it| it.is_committed) {
            branch.give_up();
        }
        let Ending {
            is_committed,
            fixes,
        } = ending?.ok_or_else(|| CommitError::AlreadyOnBranch(name.to_owned()))?;
        let is_fixed = self.land_fixes(&fixes);
        let commit = git.commit(&branch.reference).filter(|_| is_committed);
        let commit = commit.ok_or_else(|| self.not_committed(is_fixed))?;
        branch.record(
            sending,
            [head, &commit],
            if is_fixed { &fixes } else { &[] },
        )?;
        let stays = "They stay in the tree until `leasefs pull` or a merge brings them to HEAD.";
        work.notes.splice(
            ..0,
            [stays.to_owned()]
                .into_iter()
                .chain(is_updated.then_some(updated)),
        );
        self.done(
            [&branch.parent, &commit],
            &format!(" on {}", printable(name)),
            work.notes,
        )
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
        [parent, commit]: [&str; 2],
        place: &str,
        notes: Vec<String>,
    ) -> Result<Done, CommitError> {
        let git = &self.repository.git;
        let paths = git.changed_paths(parent, commit)?.into_iter();
        let targets = Vec::from_iter(paths.map(|it| RepoPath(it).to_string()));
        let session = self.options.session.as_deref();
        let whose = session.map_or("your".to_owned(), |it| printable(it) + "'s");
        let (commit, files) = (
            git.word(&["rev-parse", "--short", commit])?,
            some_of(&targets),
        );
        let message = format!("Committed {commit}{place} with {whose} changes to {files}.");
        Ok(Done {
            message: [vec![message], notes].concat().join("\n"),
            targets,
            ..Done::default()
        })
    }

    fn no_changes(&self, work: &Work) -> CommitError {
        CommitError::NoChanges {
            session: self.options.session.clone(),
            notes: work.notes.clone(),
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
