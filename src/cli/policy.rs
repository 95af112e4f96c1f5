//! `policy`: each value in force and where it came from, and a choice of presets.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use clap::ValueEnum;
use leasefs_api::{Failure, RepoPath, table};
use leasefs_client::setup::{Plan, Preset};
use leasefs_host::policy::{self, Setting, Source};
use serde_json::json;

use super::folders::{repository_around, resolve};
use super::output::{ask, say};
use super::{Format, Outcome};

#[derive(clap::Args)]
pub struct Policy {
    /// Write this preset to leasefs.toml first, keeping its comments and other keys
    #[arg(long)]
    preset: Option<Preset>,
    #[command(flatten)]
    format: Format,
}

impl Policy {
    pub fn run(self) -> Outcome {
        let root = repository_around(&resolve(Path::new("."))?)?;
        if let Some(preset) = self.preset {
            write(&root, preset)?;
        }
        show(&root, self.format)?;
        let on_a_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        if on_a_terminal
            && self.preset.is_none()
            && !self.format.json
            && let Some(preset) = choose()?
        {
            say(write(&root, preset)?.diff())?;
            say(format_args!(
                "{} now has the {preset} preset. A mount follows it at once.",
                policy::FILE_NAME
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write(root: &Path, preset: Preset) -> Result<Plan, Failure> {
    let mut plan = Plan::new(root);
    preset.plan(&mut plan)?;
    plan.apply()?;
    Ok(plan)
}

fn show(root: &Path, format: Format) -> Result<(), Failure> {
    let policy = policy::load(root).map_err(|error| {
        Failure::Error(format!(
            "{error}. A running mount keeps its last good policy"
        ))
    })?;
    let user_file = policy::user_config_path().map(RepoPath);
    if format.json {
        let repo_file = RepoPath(root.join(policy::FILE_NAME));
        return say(
            json!({"settings": policy.settings(), "repo_file": repo_file, "user_file": user_file}),
        );
    }
    let rows = policy
        .settings()
        .into_iter()
        .map(|Setting { key, value, source }| {
            let from = match (source, &user_file) {
                (Source::Repo, _) => policy::FILE_NAME.to_owned(),
                (Source::User, Some(file)) => file.to_string(),
                _ => "default".to_owned(),
            };
            [
                key,
                if value.is_null() {
                    "(unset)".to_owned()
                } else {
                    value.to_string()
                },
                from,
            ]
        });
    say(table("KEY\tVALUE\tFROM", rows))?;
    match user_file {
        Some(file) if policy.is_locked() && file.exists() => say(format_args!(
            "\nThe policy is locked, so {file} does not apply."
        )),
        _ => Ok(()),
    }
}

fn choose() -> Result<Option<Preset>, Failure> {
    let presets = Preset::value_variants();
    say("\nPresets:")?;
    for (number, preset) in (1..).zip(presets) {
        let help = preset
            .to_possible_value()
            .and_then(|value| value.get_help().cloned())
            .unwrap_or_default();
        say(format_args!("  {number}  {preset:<10}  {help}"))?;
    }
    loop {
        let answer = ask("Choose one, or press Enter to change nothing: ")?;
        let chosen = (1..)
            .zip(presets)
            .find(|(number, preset)| answer == number.to_string() || answer == preset.to_string());
        if answer.is_empty() || chosen.is_some() {
            return Ok(chosen.map(|(_, preset)| *preset));
        }
    }
}
