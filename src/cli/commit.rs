//! `commit`, which takes only one session's changes, and the pre-commit hook, which points to it.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use leasefs_api::{Failure, Reply};
use leasefs_client::commit::{self, Options};
use leasefs_client::git::Console;
use leasefs_client::{Client, hooks, working_directory};

use super::output::{complain, warn};
use super::{Format, Outcome, connect};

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
    /// Start a new branch here, or merge this into an existing one [default: HEAD, if it is new]
    #[arg(long, value_name = "REV", requires = "branch")]
    onto: Option<String>,
    /// Commit this session's work instead; only a person can, while it is live
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Commit {
    pub fn run(self) -> Outcome {
        let options = Options {
            messages: self.messages,
            branch: self.branch,
            onto: self.onto,
            session: self.session,
            accept: None,
        };
        let done = commit::commit(&connect()?, &options, &Console::terminal())?;
        self.format.show(&Reply::Done(done))
    }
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
    let verdict = commit::check_staged(&client, &top);
    if let Ok(Some(notices)) = hooks::notices(&client) {
        complain(notices);
    }
    match verdict {
        Err(Failure::Error(problem)) => {
            warn(format_args!("this commit was not checked: {problem}"))
        }
        verdict => verdict?,
    }
    Ok(ExitCode::SUCCESS)
}
