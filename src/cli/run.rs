//! `run`: a command as one session, from its start to its exit.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use leasefs_api::{Failure, Party, RepoPath, Request};
use leasefs_client::signals::{self, Held};
use leasefs_client::{Client, working_directory};
use leasefs_host::sessions;

use super::Outcome;
use super::output::fail;
use super::workspace::{self, AddOptions};

const SESSION: &str = "LEASEFS_SESSION";
const KIND: &str = "LEASEFS_KIND";
const INTENT: &str = "LEASEFS_INTENT";
const HUMAN: &str = "LEASEFS_HUMAN";
pub const SESSION_VARIABLES: [&str; 4] = [SESSION, KIND, INTENT, HUMAN];

#[derive(clap::Args)]
#[command(mut_group("AddOptions", |group| group.requires("workspace")))]
pub struct Run {
    /// Run it in this workspace, which is made if need be, and mount the repository if need be
    #[arg(short, long, value_name = "WORKSPACE")]
    workspace: Option<String>,
    #[command(flatten)]
    options: AddOptions,
    /// The session's name, as peers see it [default: the workspace's, or made up]
    #[arg(long)]
    name: Option<String>,
    /// The kind of agent, as in the policy's [agents] table
    #[arg(long)]
    kind: Option<String>,
    /// What the session is for, as peers see it
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    /// Count the command's saves as a person's, as for a graphical editor; only a person may
    #[arg(long, conflicts_with = "kind")]
    human: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Outcome {
        let open = |name| workspace::open(&working_directory()?, name, self.options);
        let workspace = self.workspace.as_deref().map(open).transpose()?;
        let client = match &workspace {
            Some(workspace) => Client::find_from(&workspace.path)?,
            None => Client::find()?,
        };
        let party: Party = client.ask(Request::StartRun {
            name: self.name.or(self.workspace),
            kind: self.kind,
            intent: self.intent,
            human: self.human,
        })?;
        let program = Path::new(&self.command[0]);
        let mut command = Command::new(program);
        // Entering the folder by its path puts the child on the mount, even if our shell is not.
        command
            .args(&self.command[1..])
            .current_dir(client.directory());
        for name in SESSION_VARIABLES {
            command.env_remove(name);
        }
        if let Some(workspace) = &workspace {
            let port = workspace.record.port.to_string();
            command
                .envs([("PORT", &port), ("LEASEFS_PORT", &port)])
                .env("PWD", &workspace.path);
        }
        if self.human {
            let terminal_session = rustix::process::getsid(None).map_err(Failure::from_error)?;
            command.env(
                HUMAN,
                sessions::person_token(terminal_session.as_raw_pid().cast_unsigned()),
            );
        } else {
            command
                .env(SESSION, &party.session)
                .env(KIND, &party.agent_kind)
                .envs(party.intent.iter().map(|intent| (INTENT, intent)));
        }
        let ended = Held::hold().and_then(|held| {
            // Only now, so that its thread holds the signals too. Without it `leasefs why` still explains.
            let _ = sessions::start_stderr_relay();
            held.supervise(&mut command)
        });
        // The daemon also ends a run whose process has gone, so a failure here loses nothing.
        let _ = client.call(Request::EndRun {
            session: party.session,
        });
        Ok(ended.map_or_else(|error| not_started(program, &error), exit_like))
    }
}

pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        signals::die_of(signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Reports it with a shell's exit codes, which a caller can tell from the command's own.
pub fn not_started(program: &Path, error: &io::Error) -> ExitCode {
    let (cure, code) = match error.kind() {
        io::ErrorKind::NotFound => ("check its spelling and your PATH", 127),
        _ => ("check that it is an executable file", 126),
    };
    let message = format!("cannot run {}: {error}; {cure}", RepoPath::from(program));
    fail(&Failure::Error(message), false);
    code.into()
}
