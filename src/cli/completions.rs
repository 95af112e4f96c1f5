//! `completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use super::output::write_out;
use super::{Cli, Outcome};

#[derive(clap::Args)]
#[command(after_help = "For example, in ~/.bashrc: source <(leasefs completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        // The generator panics when a write fails, so it gets no pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "leasefs", &mut script);
        write_out(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
