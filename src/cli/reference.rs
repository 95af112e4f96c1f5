//! `reference`, a hidden command that writes docs/cli.md and the man pages from the help texts.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Command, CommandFactory};
use leasefs_api::Failure;

use super::output::write_out;
use super::{Cli, Outcome};

const PREFACE: &str = "\
# Command reference

Generated from each command's `-h`. To update it, run `cargo run -- reference > docs/cli.md`.
";

#[derive(clap::Args)]
pub struct Reference {
    /// Write man pages into this folder, instead of printing Markdown
    #[arg(long, value_name = "FOLDER")]
    man_pages: Option<PathBuf>,
}

impl Reference {
    pub fn run(self) -> Outcome {
        match self.man_pages {
            Some(folder) => clap_mangen::generate_to(Cli::command(), &folder).map_err(|error| {
                Failure::Error(format!("cannot write into {}: {error}", folder.display()))
            })?,
            None => write_out(markdown().as_bytes())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn markdown() -> String {
    let mut root = super::command()
        .disable_help_subcommand(true)
        .disable_help_flag(true);
    root.build();
    let mut page = PREFACE.to_owned();
    describe(&mut root, &mut page);
    page
}

fn describe(command: &mut Command, page: &mut String) {
    let help = command.render_help().to_string();
    let help: Vec<_> = help.lines().map(str::trim_end).collect();
    let name = command.get_bin_name().unwrap_or(command.get_name());
    let _ = write!(page, "\n## {name}\n\n```text\n{}\n```\n", help.join("\n"));
    for inner in command
        .get_subcommands_mut()
        .filter(|inner| !inner.is_hide_set())
    {
        describe(inner, page);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_reference_is_current() {
        assert!(
            super::markdown() == include_str!("../../docs/cli.md"),
            "docs/cli.md is stale; run `cargo run -- reference > docs/cli.md`"
        );
    }
}
