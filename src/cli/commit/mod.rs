//! `commit`, which takes only one session's changes, and the pre-commit hook, which points to it.

mod attempt;
mod branch;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use leasefs_api::wording::some_of;
use leasefs_api::{CommitPlan, Done, Failure, Reply, RepoPath, Request, StagedFile, printable};
use leasefs_client::files::{self, Files};
use leasefs_client::git::{Git, IndexLock, Repository, no_commits};
use leasefs_client::hooks;
use leasefs_client::sent::Sent;
use leasefs_client::signals::Held;
use leasefs_client::{Client, working_directory};

use super::output::{complain, warn};
use super::{Format, Outcome, connect};
use attempt::{Attempt, Ending, land_fixes};
use branch::Branch;

const ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct Commit {
    /// The message; several become paragraphs
    #[arg(
        short,
        long = "message",
        value_name = "MESSAGE",
        required = true,
        allow_hyphen_values = true
    )]
    messages: Vec<OsString>,
    /// Commit to this branch, new or not; HEAD and the files stay as they are
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Start the new branch here [default: HEAD]
    #[arg(long, value_name = "REV", requires = "branch")]
    onto: Option<String>,
    /// Commit this session's work instead; only a person can, while it is live
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// One session's work, with the rest of the plan that it came in.
struct Work {
    files: Files,
    plan: CommitPlan,
}

impl Commit {
    pub fn run(self) -> Outcome {
        let client = connect()?;
        let repository = Repository::of(client.root())?;
        // A rebase that has stopped for an edit takes commits, as any branch does.
        if let Some(what) = repository
            .unfinished()
            .filter(|it| *it != "rebase" || self.branch.is_some())
        {
            return Err(Failure::Error(format!(
                "a {what} is under way, and cannot be committed in part; finish it with git first"
            )));
        }
        repository.require_writable("commit")?;
        let done = match &self.branch {
            Some(name) => self.commit_to_branch(&client, &repository, name)?,
            None => self.commit_to_head(&client, &repository)?,
        };
        self.format.show(&Reply::Done(done))
    }

    fn work(&self, client: &Client) -> Result<Work, Failure> {
        let session = self.session.clone();
        let mut plan: CommitPlan = client.ask(Request::CommitPlan { session })?;
        if plan.files.is_empty() {
            plan.notes.iter().for_each(warn);
        }
        let files = files::planned(std::mem::take(&mut plan.files));
        Ok(Work { files, plan })
    }

    /// Works as `git commit PATHS` does: on an index of its own, with the real one locked until it
    /// agrees with the new commit.
    fn commit_to_head(&self, client: &Client, repository: &Repository) -> Result<Done, Failure> {
        let git = &repository.git;
        let (signals, lock) = IndexLock::take(&repository.git_dir.join("index"))?;
        for _ in 0..ATTEMPTS {
            let parent = git.commit("HEAD");
            let Work { files, plan } = self.work(client)?;
            let attempt = Attempt {
                client,
                repository,
                git_dir: &repository.git_dir,
                parent: parent.as_deref(),
                files: &files,
                messages: &self.messages,
                signals: &signals,
            };
            let Ending {
                is_committed,
                fixes,
            } = attempt.run()?.ok_or_else(|| self.no_changes())?;
            let land_fixes = || land_fixes(client, &fixes, self.session.as_deref());
            if is_committed {
                let caught_up =
                    lock.catch_up(git, [&repository.tree_of(parent.as_deref())?, "HEAD"]);
                land_fixes();
                caught_up?;
                let commit = git.word(&["rev-parse", "--short", "HEAD"])?;
                return Ok(self.done(&commit, files.keys(), plan.notes));
            }
            if git.commit("HEAD") == parent {
                return Err(no_commit(land_fixes()));
            }
            warn("a peer committed at the same moment; trying again");
        }
        Err(no_commit(false))
    }

    fn commit_to_branch(
        &self,
        client: &Client,
        repository: &Repository,
        name: &str,
    ) -> Result<Done, Failure> {
        let git = &repository.git;
        let branch = Branch::find(repository, name, self.onto.as_deref())?;
        let Work { files, plan } = self.work(client)?;
        let head = plan.head.ok_or_else(no_commits)?;
        let (files, changes) = branch.files_with(repository, &plan.session, &head, &files)?;
        if files.is_empty() {
            return Err(self.no_changes());
        }
        let signals = Held::hold().map_err(Failure::from_error)?;
        let Branch { reference, tip, .. } = &branch;
        let side = repository.side_head(reference)?;
        if branch.is_new {
            git.run(&["branch", "--no-track", name, tip])?;
        }
        let attempt = Attempt {
            client,
            repository,
            git_dir: side.path(),
            parent: Some(tip),
            files: &files,
            messages: &self.messages,
            signals: &signals,
        };
        let ending = attempt.run();
        if branch.is_new
            && !matches!(
                ending,
                Ok(Some(Ending {
                    is_committed: true,
                    ..
                }))
            )
        {
            git.run(&["update-ref", "-d", reference, tip])?;
        }
        let nothing_new = || format!("{} has all of these changes already", printable(name));
        let Ending {
            is_committed,
            fixes,
        } = ending?.ok_or_else(|| Failure::Error(nothing_new()))?;
        let is_fixed = land_fixes(client, &fixes, self.session.as_deref());
        let commit = git.commit(reference).filter(|_| is_committed);
        let commit = commit.ok_or_else(|| no_commit(is_fixed))?;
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

    fn done(
        &self,
        commit: &str,
        paths: impl Iterator<Item = impl AsRef<Path>>,
        notes: Vec<String>,
    ) -> Done {
        let targets: Vec<_> = paths
            .map(|it| RepoPath::from(it.as_ref()).to_string())
            .collect();
        let whose = self
            .session
            .as_deref()
            .map_or("your".to_owned(), |it| printable(it) + "'s");
        let message = format!(
            "Committed {commit} with {whose} changes to {}.",
            some_of(&targets)
        );
        let message = [vec![message], notes].concat().join("\n");
        Done {
            message,
            targets,
            way_back: None,
        }
    }

    fn no_changes(&self) -> Failure {
        let who = self
            .session
            .as_deref()
            .map_or("you have".to_owned(), |it| printable(it) + " has");
        Failure::Error(format!(
            "{who} no uncommitted changes; `leasefs diff` shows whose there are"
        ))
    }
}

fn no_commit(is_fixed: bool) -> Failure {
    let state = match is_fixed {
        true => "the hooks' fixes are in the tree, so look at them and commit again",
        false => "your changes are as they were",
    };
    Failure::Error(format!("git made no commit, for the reason above; {state}"))
}

/// The pre-commit hook. Only a refusal stops the commit.
pub fn check() -> Outcome {
    let top = working_directory()?;
    // Git runs hooks at the top of the tree. A mount above that belongs to another checkout.
    let started_in = top.join(env::var_os("GIT_PREFIX").unwrap_or_default());
    let Some(client) = Client::find_from(&started_in)
        .ok()
        .filter(|client| client.root().starts_with(&top))
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let prefix = client.root().strip_prefix(&top).unwrap_or(&top);
    let listed = Git::at(&top).output(
        &[
            "diff",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--no-relative",
        ],
        b"",
    );
    let verdict = listed.and_then(|listed| {
        client.call(Request::CheckCommit {
            files: staged_files(&listed, prefix),
        })
    });
    if let Ok(Some(notices)) = hooks::notices(&client) {
        complain(notices);
    }
    match verdict {
        Err(Failure::Error(problem)) => {
            warn(format_args!("this commit was not checked: {problem}"))
        }
        verdict => drop(verdict?),
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads `:MODE MODE OLD NEW STATUS`, each followed by its path.
fn staged_files(listed: &[u8], prefix: &Path) -> Vec<StagedFile> {
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let files = fields.as_chunks().0.iter().filter_map(|[change, path]| {
        let blob = str::from_utf8(change).ok()?.split(' ').nth(3)?;
        Some(StagedFile {
            path: Path::new(OsStr::from_bytes(path))
                .strip_prefix(prefix)
                .ok()?
                .into(),
            blob: blob
                .bytes()
                .any(|digit| digit != b'0')
                .then(|| blob.to_owned()),
        })
    });
    files.collect()
}
