//! Which agent a hook speaks to.

use std::fmt;

use clap::ValueEnum;

/// The agents whose hooks leasefs speaks, named as their sessions' kinds are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Vendor {
    ClaudeCode,
    Codex,
    GeminiCli,
    Cursor,
    CopilotCli,
    QwenCode,
    Opencode,
    Pi,
}

impl Vendor {
    pub(super) fn takes_context_with_prompts(self) -> bool {
        !matches!(self, Self::Cursor | Self::CopilotCli)
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
