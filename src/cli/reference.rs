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
Where a usage line has `[--json]`, that option prints JSON, for failures too.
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
    describe(&mut root, 0, &mut page);
    page
}

fn describe(command: &mut Command, depth: usize, page: &mut String) {
    let help = command.render_help().to_string();
    let mut help = Vec::from_iter(help.lines().map(|it| it.trim_end().to_owned()));
    let is_json = |line: &String| line.trim_start().starts_with("--json ");
    if help.iter().any(is_json) {
        help.retain(|line| !is_json(line));
        let has_no_other = help.pop_if(|last| last == "Options:").is_some();
        for usage in help.iter_mut().filter(|it| it.starts_with("Usage:")) {
            *usage = usage.replace(
                "[OPTIONS]",
                if has_no_other {
                    "[--json]"
                } else {
                    "[--json] [OPTIONS]"
                },
            );
        }
    }
    help.retain(|line| depth == 0 || !line.is_empty());
    let name = command.get_bin_name().unwrap_or(command.get_name());
    let _ = write!(page, "\n## {name}\n\n```text\n{}\n```\n", help.join("\n"));
    for inner in command
        .get_subcommands_mut()
        .filter(|inner| !inner.is_hide_set())
    {
        describe(inner, depth + 1, page);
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
