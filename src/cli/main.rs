//! The command line. A command turns its arguments into requests and prints the replies; the rules
//! live in the daemon.

mod agent;
mod commit;
mod completions;
mod dashboard;
mod demo;
mod detach;
mod doctor;
mod folders;
mod hearing;
mod help;
mod hold;
mod init;
mod isolated;
mod landing;
mod log;
mod look;
mod mcp;
mod mount;
mod occupants;
mod output;
mod policy;
mod progress;
mod proxy;
mod pull;
mod recover;
mod reference;
mod run;
mod talk;
mod unmount;
mod workspace;

use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use leasefs_api::{Failure, RepoPath, Request};
use leasefs_client::Client;
use leasefs_host::policy::parse_duration;

use output::{Format, fail, warn};

/// A failure is printed for the command, as JSON too if it was given `--json`.
type Outcome = Result<ExitCode, Failure>;

/// The exit code for a refusal or a time-out.
const REFUSED: u8 = 3;

const AFTER_HELP: &str = "\
New here? Try `leasefs demo`, then `leasefs run -w NAME -- AGENT` in a repository.

A session is one agent or person. A node is a function, method, key or similar part of a file.
A TARGET is a node (auth.py::UserService.login), a file, a folder or a quoted glob.
Exit codes: 0 done, 1 error, 2 usage, 3 refused or timed out.";

/// Lets coding agents work on one repository at once, and tells them when their changes collide
#[derive(Parser)]
#[command(name = "leasefs", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mount a repository, so that leasefs checks every save in it
    Mount(mount::Mount),
    /// Make the repository an ordinary folder again
    Unmount(unmount::Unmount),
    /// Restart leasefs from the installed binary, and keep the mount and its open files
    Restart(Format),
    #[command(hide = true)]
    Daemon(detach::Daemon),
    #[command(hide = true)]
    Engine,
    #[command(hide = true)]
    Supervise(leasefs_client::view::Supervisor),
    #[command(hide = true)]
    MergeFile(landing::MergeFile),
    /// Run the tests on everyone's changes together, and name the smallest sets that fail
    Check(landing::Check),
    /// Rebase a workspace onto its base, test the result, and move the base to it
    Land(landing::Land),
    /// Start an agent or other command as a session; with -w NAME, in its own workspace
    Run(run::Run),
    /// Create, list and remove workspaces, which are git worktrees with dependencies in place
    #[command(subcommand)]
    Workspace(workspace::Workspace),
    /// Watch scripted agents collide, check and land, in a scratch repository
    Demo,
    /// Check FUSE, the mounts and the policy, and clear away ended sessions
    Doctor(Format),

    /// Show the sessions, what each is editing, and their conflicts
    Status(Format),
    /// List a file's nodes and their holders
    Nodes(look::Nodes),
    /// Explain your last refusal
    Why(Format),
    /// Show what has happened, oldest first
    Log(log::Log),
    /// Count collisions prevented, conflicts caught and edits coordinated
    Report(look::Report),
    /// Serve a live page of sessions, leases, handoffs and cost
    Dashboard(dashboard::Dashboard),

    /// Hold a node, a file or a glob before you edit it
    Claim(Target),
    /// Give up what you hold
    Release(hold::Release),
    /// Wait until a node is free, and then hold it
    Wait(hold::Wait),
    /// Say that you plan to edit a file, and see which of its nodes are free
    Snapshot(hold::Snapshot),
    /// Tell other sessions what you are working on
    Intent(hold::Intent),

    /// List refused saves and replaced versions, or show one
    Drafts(recover::Drafts),
    /// Try a refused save again, or bring back a replaced version
    Retry(recover::Retry),
    /// Delete a file's kept versions and drafts for good, as after saving a secret
    Purge(recover::Purge),
    /// Show the uncommitted changes of each session
    Diff(recover::Diff),
    /// Take back your own edits, and leave other sessions' edits in place
    Undo(recover::Undo),
    /// Make an ended session's uncommitted work your own
    Adopt(recover::Adopt),
    /// Commit only your own changes, here or to a branch of their own
    Commit(commit::Commit),
    /// Run a command on a copy of HEAD with only your changes
    Try(isolated::Try),
    /// Run a command, and save all of its changes or none
    Batch(isolated::Batch),
    /// Pull, and keep everyone's uncommitted changes
    Pull(pull::Pull),
    /// Copy in nodes that were changed in another checkout
    Sync(recover::Sync),

    /// Read your notices
    Inbox(talk::Inbox),
    /// Send a message to another session
    Send(talk::Send),
    /// Get a notice when a target changes or is committed
    Watch(Target),
    /// Ask the holder of a target to release it
    Yield(Target),
    /// List and answer requests to hand a lease over
    #[command(subcommand)]
    Handoff(talk::Handoff),
    /// Send yourself and a peer a collision notice, to check that notices arrive
    SimulateCollision(talk::SimulateCollision),

    /// Relay agents' API calls, and record their tokens for the dashboard
    Proxy(proxy::Proxy),
    /// Set up MCP, hooks and instructions for your agents, and the git hook
    Init(init::Init),
    /// Show the policy in force and where each value came from, or choose a preset
    Policy(policy::Policy),
    /// Serve the commands as MCP tools, over stdio
    Mcp(agent::Mcp),
    /// Answer an agent's hook, or git's
    Hook(agent::Hook),
    /// Print a completion script for a shell
    Completions(completions::Completions),
    /// Print the command reference, or write the man pages
    #[command(hide = true)]
    Reference(reference::Reference),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Mount(command) => command.run(),
            Self::Unmount(command) => command.run(),
            Self::Restart(format) => format.call(Request::Restart),
            Self::Daemon(command) => command.run(),
            Self::Engine => detach::run_engine(),
            Self::Supervise(supervisor) => isolated::supervise(supervisor),
            Self::MergeFile(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Land(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Workspace(command) => command.run(),
            Self::Demo => demo::run(),
            Self::Doctor(format) => doctor::run(format),

            Self::Status(format) => look::status(format),
            Self::Nodes(command) => command.run(),
            Self::Why(format) => format.call(Request::Why),
            Self::Log(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Dashboard(command) => command.run(),

            Self::Claim(Target { target, format }) => format.call(Request::Claim { target }),
            Self::Release(command) => command.run(),
            Self::Wait(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Intent(command) => command.run(),

            Self::Drafts(command) => command.run(),
            Self::Retry(command) => command.run(),
            Self::Purge(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Undo(command) => command.run(),
            Self::Adopt(command) => command.run(),
            Self::Commit(command) => command.run(),
            Self::Try(command) => command.run(),
            Self::Batch(command) => command.run(),
            Self::Pull(command) => command.run(),
            Self::Sync(command) => command.run(),

            Self::Inbox(command) => command.run(),
            Self::Send(command) => command.run(),
            Self::Watch(Target { target, format }) => format.call(Request::Watch { target }),
            Self::Yield(Target { target, format }) => format.call(Request::Yield { target }),
            Self::Handoff(command) => command.run(),
            Self::SimulateCollision(command) => command.run(),

            Self::Proxy(command) => command.run(),
            Self::Init(command) => command.run(),
            Self::Policy(command) => command.run(),
            Self::Mcp(command) => command.run(),
            Self::Hook(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Reference(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
struct Target {
    /// A node, a file, a folder or a quoted glob
    #[arg(value_parser = repo_path())]
    target: RepoPath,
    #[command(flatten)]
    format: Format,
}

fn command() -> clap::Command {
    help::grouped(Cli::command())
}

fn main() -> ExitCode {
    let matches = command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command
        .run()
        .unwrap_or_else(|failure| fail(&failure, wants_json(&matches)))
}

fn wants_json(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, inner)) => wants_json(inner),
        None => matches!(matches.try_get_one("json"), Ok(Some(true))),
    }
}

/// The mount around the working directory, with a warning if the caller's edits would miss it.
fn connect() -> Result<Client, Failure> {
    let client = Client::find()?;
    if let Some(warning) = client.stale_directory_warning() {
        warn(warning);
    }
    Ok(client)
}

/// Parses a path or a target, which need not be UTF-8.
fn repo_path() -> impl TypedValueParser<Value = RepoPath> {
    PathBufValueParser::new().map(RepoPath)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        Cli::command().debug_assert();
    }

    #[test]
    fn json_is_noticed_on_nested_commands_and_not_in_a_childs_arguments() {
        let wanted = |line: &str| wants_json(&Cli::command().get_matches_from(line.split(' ')));
        assert!(wanted("leasefs handoff approve 3 --json"));
        assert!(!wanted("leasefs status"));
        assert!(!wanted("leasefs run -- tool --json"));
    }
}
