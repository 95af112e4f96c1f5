//! Tells a command of an agent's shell tool, whose output the model reads, from the agent's own calls.

use std::time::Duration;

use super::process::{Process, Program};
use super::{Identity, Origin, agents, stderr};
use crate::policy::Policy;

pub struct ShellCommand {
    /// The outermost process, whose standard error is the one that the agent gave.
    process: Process,
    is_shell: bool,
    /// Since boot. A shell may serve many commands, so it counts only where it is the command.
    pub started: Duration,
}

impl ShellCommand {
    /// Tells whether the text was written.
    pub fn tell(&self, who: &Identity, text: &str) -> bool {
        // A shell that has made way for its command may have pointed it at a file of the user's.
        (self.is_shell || !stderr::is_file(self.process))
            && stderr::tell_process(self.process, who, text)
    }
}

impl Program {
    /// The shell command that this is part of. `who` is what it resolves to.
    pub fn shell_command(&self, who: &Identity, policy: &Policy) -> Option<ShellCommand> {
        let is_below_agent = |elder: &&Self| {
            let is_inside = match who.origin {
                Origin::Named => elder.variables.session.is_some(),
                Origin::Agent => true,
                Origin::Unmanaged | Origin::Person => Some(elder.stat.process) != who.job,
            };
            is_inside && elder.agent(policy).is_none() && !agents::is_sandbox(elder.name())
        };
        let chain: Vec<&Self> = self.lineage().take_while(is_below_agent).collect();
        let outermost = chain
            .iter()
            .rposition(|it| it.is_shell() || it.is_from_a_shell())?;
        let (chain, top) = (&chain[..=outermost], chain[outermost]);
        let is_integration = |it: &&Self| it.is_leasefs("hook") || it.is_leasefs("mcp");
        // Agents keep an eye on the repository by running git, directly or through `sh`.
        let is_git_alone = chain.iter().all(|it| matches!(it.name(), "git" | "sh"))
            && self.name() == "git"
            && who.git.as_ref().is_none_or(|it| it.subcommand != "commit")
            && self.variables.chat_ids.is_empty();
        if chain.iter().any(is_integration) || is_git_alone {
            return None;
        }
        let command = chain.iter().rfind(|it| !it.is_shell()).unwrap_or(&self);
        let tick = Duration::from_secs(1).div_f64(procfs::ticks_per_second() as f64);
        Some(ShellCommand {
            process: top.stat.process,
            is_shell: top.is_shell(),
            started: tick.mul_f64(command.stat.process.started as f64),
        })
    }

    /// `bash -c` makes way for its last command, and leaves only `_` behind, set to that command.
    pub(super) fn is_from_a_shell(&self) -> bool {
        let inherited = (self.parent.as_ref()).and_then(|parent| parent.variables.command.as_ref());
        (self.variables.command.as_ref())
            .is_some_and(|own| Some(own) != inherited || agents::name(own) == self.name())
    }
}
