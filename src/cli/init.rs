//! `init`: shows what it would write for agents and git, asks, and writes it.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::ValueEnum;
use leasefs_api::{Done, Failure, Reply};
use leasefs_client::hooks::Vendor;
use leasefs_client::setup::{self, Goal, Preset};

use super::folders::{repository_around, resolve};
use super::output::{ask, say};
use super::{Format, Outcome};

#[derive(clap::Args)]
pub struct Init {
    /// Make the changes without asking
    #[arg(short, long)]
    yes: bool,
    /// Also write this policy to leasefs.toml
    #[arg(long)]
    preset: Option<Preset>,
    /// Set up this agent; may be repeated [default: those installed, or configured here]
    #[arg(long = "agent", value_name = "AGENT", conflicts_with = "remove")]
    agents: Vec<Vendor>,
    /// Take out everything that init adds, except leasefs.toml
    #[arg(long, conflicts_with = "preset")]
    remove: bool,
    #[command(flatten)]
    format: Format,
}

impl Init {
    pub fn run(self) -> Outcome {
        let root = repository_around(&resolve(Path::new("."))?)?;
        let goal = if self.remove {
            Goal::Remove
        } else {
            Goal::Install
        };
        let mut vendors = self.agents.clone();
        if vendors.is_empty() {
            vendors.extend(
                Vendor::value_variants()
                    .iter()
                    .filter(|vendor| self.remove || setup::is_in_use(**vendor, &root)),
            );
        }
        let mut plan = setup::plan(&root, &vendors, goal)?;
        // Last, because the new policy may shut this very process out.
        if let Some(preset) = self.preset {
            preset.plan(&mut plan)?;
        }
        let targets = plan.files();
        let mut lines = vec![if targets.is_empty() {
            "Nothing to change.".to_owned()
        } else {
            format!("Changed {}.", targets.join(", "))
        }];
        if !targets.is_empty() {
            if !self.format.json {
                say(plan.diff())?;
            }
            self.confirm(&targets)?;
            plan.apply()?;
        }
        if vendors.is_empty() {
            lines.push("Found no agent that takes hooks; name yours with --agent.".to_owned());
        } else if goal == Goal::Install && !targets.is_empty() {
            lines.push(
                "Restart your agents, and approve the MCP server and hooks when they ask. `leasefs doctor` says whose hooks have fired."
                    .to_owned(),
            );
        }
        if goal == Goal::Install {
            let conditions = vendors.iter().filter_map(|it| setup::condition(*it));
            lines.extend(conditions.map(str::to_owned));
        }
        lines.extend(plan.notes);
        self.format.show(&Reply::Done(Done {
            way_back: None,
            message: lines.join("\n"),
            targets,
        }))
    }

    fn confirm(&self, files: &[String]) -> Result<(), Failure> {
        let can_ask = io::stdin().is_terminal() && !self.format.json;
        if self.yes
            || (can_ask && matches!(ask("Make these changes? [y/N] ")?.as_str(), "y" | "yes"))
        {
            return Ok(());
        }
        Err(Failure::Error(format!(
            "nothing was changed; with --yes this changes {}",
            files.join(", ")
        )))
    }
}
