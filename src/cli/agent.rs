//! `mcp` and `hook`: the commands that agents and git run.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use leasefs_api::{Failure, printable};
use leasefs_client::hooks::{self, HookAnswer, Vendor};
use leasefs_client::working_directory;

use super::output::{say, warn};
use super::{Outcome, commit, workspace};

/// Well inside the time-out that `init` gives the agents.
const PATIENCE: Duration = Duration::from_secs(5);
const INPUT_LIMIT: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Mcp {
    /// A folder in the mount [default: the working directory]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
}

impl Mcp {
    pub fn run(self) -> Outcome {
        let directory = self.dir.map_or_else(working_directory, Ok)?;
        crate::mcp::serve(directory)
            .map_err(|error| Failure::Error(format!("the MCP connection failed: {error}")))?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Hook {
    // Not checked by clap, whose exit code 2 would block the agent's tool.
    /// claude-code, codex, gemini-cli, cursor, copilot-cli, qwen-code, opencode, pi, git for its pre-commit hook, or worktree for Claude Code's worktrees
    agent: String,
}

impl Hook {
    /// Agents take a failed hook for a denial, so trouble is only reported.
    pub fn run(self) -> Outcome {
        if self.agent == "git" {
            return commit::check();
        }
        if self.agent == "worktree" {
            return workspace::hook();
        }
        let (sender, receiver) = mpsc::channel();
        // On a thread, so that neither a panic nor a hung mount reaches the agent.
        let _ = thread::Builder::new().spawn(move || sender.send(answer(&self.agent)));
        let gave_up = |_| {
            Err(Failure::Error(
                "the hook got no answer; see `leasefs doctor`".to_owned(),
            ))
        };
        let HookAnswer { stdout, code } = receiver
            .recv_timeout(PATIENCE)
            .unwrap_or_else(gave_up)
            .unwrap_or_else(|failure| {
                warn(failure);
                HookAnswer::default()
            });
        if !stdout.is_empty() {
            let _ = say(stdout);
        }
        Ok(code.into())
    }
}

fn answer(agent: &str) -> Result<HookAnswer, Failure> {
    let vendor = Vendor::from_str(agent, true).map_err(|_| {
        Failure::Error(format!(
            "there is no hook for `{}`; `leasefs hook --help` lists the agents",
            printable(agent)
        ))
    })?;
    let mut input = Vec::new();
    io::stdin()
        .take(INPUT_LIMIT)
        .read_to_end(&mut input)
        .map_err(Failure::from_error)?;
    hooks::answer(vendor, &input)
}
