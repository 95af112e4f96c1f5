//! `try` and `batch`, and the process that supervises a command in a scratch workspace.

use std::ffi::OsString;

use leasefs_api::{Failure, Reply};
use leasefs_client::isolated::{self, IsolatedError};
use leasefs_client::view::{Supervisor, SupervisorError};

use super::output::warn;
use super::run::{exit_like, not_started};
use super::{Format, Outcome, connect};

#[derive(clap::Args)]
struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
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
        let (session, words) = (self.session.as_deref(), &self.program.command);
        let ended = isolated::try_command(&connect()?, session, words, &|it| warn(it))?;
        Ok(exit_like(ended))
    }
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
        match isolated::batch(&connect()?, &self.program.command) {
            Err(error @ IsolatedError::CommandFailed(ended)) => {
                warn(error);
                Ok(exit_like(ended))
            }
            done => self.format.show(&Reply::Done(done?)),
        }
    }
}

pub fn supervise(supervisor: Supervisor) -> Outcome {
    match supervisor.run() {
        Err(SupervisorError::NotStarted(program, error)) => Ok(not_started(&program, &error)),
        ended => ended.map(exit_like).map_err(Failure::from_error),
    }
}
