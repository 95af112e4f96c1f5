//! `try` and `batch`: a command in a private view of the checkout.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use leasefs_api::{CommitPlan, Failure, RepoPath, Request};
use leasefs_client::files;
use leasefs_client::git::{Repository, no_commits};
use leasefs_client::signals::Held;
use leasefs_client::view::{Shows, View};
use leasefs_client::{Client, IN_VIEW};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::output::warn;
use super::run::{exit_like, not_started};
use super::{Format, Outcome, connect};

#[derive(clap::Args)]
struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Program {
    fn run_in(&self, view: &View, client: &Client, signals: &Held) -> io::Result<ExitStatus> {
        let directory = client.directory();
        let inside = directory.strip_prefix(client.root()).unwrap_or(&directory);
        let directory: PathBuf = view.root().join(inside).components().collect();
        // It may hold only a peer's files.
        std::fs::create_dir_all(&directory)?;
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .current_dir(&directory)
            .env(IN_VIEW, "1")
            .env("PWD", directory);
        let die_with_us = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: that is one system call, which may be made between fork and exec.
        signals.supervise(unsafe { command.pre_exec(die_with_us) })
    }

    /// Call it with the view and the signals given up, since it may end this process.
    fn exit(&self, ended: io::Result<ExitStatus>) -> Outcome {
        let program = Path::new(&self.command[0]);
        Ok(ended.map_or_else(|error| not_started(program, &error), exit_like))
    }
}

#[derive(clap::Args)]
pub struct Try {
    /// Use this session's work in place of your own
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    program: Program,
}

impl Try {
    pub fn run(self) -> Outcome {
        let (client, session) = (connect()?, self.session);
        let plan: CommitPlan = client.ask(Request::Work { session })?;
        let head = plan.head.ok_or_else(no_commits)?;
        plan.notes.iter().for_each(warn);
        let ended = {
            let (view, signals) = open(
                &client,
                Some(&head),
                Shows::Work(&files::planned(plan.files)),
            )?;
            self.program.run_in(&view, &client, &signals)
        };
        self.program.exit(ended)
    }
}

fn open(client: &Client, head: Option<&str>, shows: Shows) -> Result<(View, Held), Failure> {
    // Held first, since the view's thread must not be the one that gets them.
    let signals = Held::hold().map_err(Failure::from_error)?;
    Ok((View::open(client.root(), head, shows)?, signals))
}

#[derive(clap::Args)]
pub struct Batch {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    program: Program,
}

impl Batch {
    pub fn run(self) -> Outcome {
        let client = connect()?;
        let repository = Repository::of(client.root())?;
        let head = repository.git.commit("HEAD");
        let (view, signals) = open(&client, head.as_deref(), Shows::Tree)?;
        let ended = self.program.run_in(&view, &client, &signals);
        if !ended.as_ref().is_ok_and(ExitStatus::success) {
            drop((view, signals));
            warn("the command failed, so none of its changes were saved");
            return self.program.exit(ended);
        }
        if let Some(folder) = view.changed_repository() {
            return Err(Failure::Error(format!(
                "nothing was saved: the command changed files in {}, which is a repository of its own; \
                 run a batch in each repository",
                RepoPath(folder)
            )));
        }
        let request = Request::batch(view.into_changes(&repository)?, None)?;
        self.format.show(&client.call(request)?)
    }
}
