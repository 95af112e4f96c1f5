//! `check` and `land`, and the command that git's merge driver calls.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use leasefs_api::Failure;
use leasefs_client::check::{self, CommandOptions};
use leasefs_client::git::Console;
use leasefs_client::{land, merge};
use serde::Serialize;

use super::output::{say, write_out};
use super::{Format, Outcome, REFUSED, connect, parse_duration};

/// How far `--watch` lowers the priority of itself and its command.
const NICENESS: i32 = 10;

#[derive(clap::Args)]
struct CheckCommand {
    /// End the command after this long, and count it as failed [default: the policy's check.timeout]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The program and its arguments [default: the policy's check.command]
    #[arg(last = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl From<CheckCommand> for CommandOptions {
    fn from(CheckCommand { timeout, words }: CheckCommand) -> Self {
        Self { words, timeout }
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// Workspaces, or sessions with work in the main checkout [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Keep running, and check again whenever edits pause
    #[arg(long)]
    watch: bool,
    /// Run the command even on files that it has been run on
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    command: CheckCommand,
}

impl Check {
    pub fn run(self) -> Outcome {
        let (client, console) = (connect()?, Console::terminal());
        let options = check::Options {
            names: self.names,
            command: self.command.into(),
            fresh: self.fresh,
        };
        if self.watch {
            let _ = rustix::process::nice(NICENESS);
            // Or this command would keep the mount busy for as long as it waits.
            let _ = std::env::set_current_dir("/");
            check::watch(&client, &options, &console, |report| {
                drop(print(self.format, report))
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let report = check::check(&client, &options, &console)?;
        print(self.format, &report)?;
        Ok(if report.has_passed() {
            ExitCode::SUCCESS
        } else {
            REFUSED.into()
        })
    }
}

#[derive(clap::Args)]
pub struct Land {
    /// The workspace
    name: String,
    /// Land on this branch [default: the workspace's base]
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// Make one commit of all the workspace's
    #[arg(long)]
    squash: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    command: CheckCommand,
}

impl Land {
    pub fn run(self) -> Outcome {
        let Self {
            name,
            onto,
            squash,
            format,
            command,
        } = self;
        let options = land::Options {
            name,
            onto,
            squash,
            tip: None,
            command: command.into(),
        };
        print(
            format,
            &land::land(&connect()?, &options, &Console::terminal())?,
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

fn print(format: Format, result: &(impl Serialize + Display)) -> Result<(), Failure> {
    match format.json {
        true => say(serde_json::to_string(result).map_err(Failure::from_error)?),
        false => say(result),
    }
}

#[derive(clap::Args)]
pub struct MergeFile {
    git_dir: PathBuf,
    path: PathBuf,
    base: PathBuf,
    ours: PathBuf,
    theirs: PathBuf,
}

impl MergeFile {
    /// Prints the merged text, or exits with 3.
    pub fn run(self) -> Outcome {
        match merge::driver::merge(
            &self.git_dir,
            &self.path,
            [&self.base, &self.ours, &self.theirs],
        ) {
            Some(text) => write_out(&text).map(|()| ExitCode::SUCCESS),
            None => Ok(REFUSED.into()),
        }
    }
}
