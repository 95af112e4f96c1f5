//! Everything that the command line prints. A reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use leasefs_api::{Failure, Reply, Request};

use super::{Outcome, REFUSED, connect};
pub use leasefs_client::diagnostics::{complain, warn};

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for failures too
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Sends one request and prints its reply.
    pub fn call(self, request: Request) -> Outcome {
        self.show(&connect()?.call(request)?)
    }

    pub fn show(self, reply: &Reply) -> Outcome {
        if self.json {
            say(reply.json())?;
        } else {
            say(reply)?;
        }
        Ok(if reply.is_refusal() {
            REFUSED.into()
        } else {
            ExitCode::SUCCESS
        })
    }
}

/// Prints a line to stdout.
pub fn say(text: impl Display) -> Result<(), Failure> {
    write_out(format!("{text}\n").as_bytes())
}

pub fn write_out(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Error(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// The line typed in answer, trimmed and in lower case.
pub fn ask(question: &str) -> Result<String, Failure> {
    let _ = io::stderr().write_all(question.as_bytes());
    let mut answer = String::new();
    io::stdin()
        .read_line(&mut answer)
        .map_err(|error| Failure::Error(format!("cannot read your answer: {error}")))?;
    Ok(answer.trim().to_lowercase())
}

/// Reports a failure and gives its exit code.
pub fn fail(failure: &Failure, json: bool) -> ExitCode {
    if json {
        // If stdout is the trouble, stderr below still tells.
        let _ = say(failure.json());
    }
    match failure {
        Failure::Error(text) => {
            complain(format_args!("leasefs: {text}"));
            return ExitCode::FAILURE;
        }
        Failure::Denied(text) => complain(format_args!("leasefs: refused: {text}")),
        Failure::Refused(refusal) => complain(refusal),
    }
    REFUSED.into()
}
