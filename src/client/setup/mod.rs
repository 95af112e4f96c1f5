//! What `leasefs init` and `leasefs policy` write. It needs no mount.

mod agents;
mod change;
mod git_hook;
mod instructions;
mod json;
mod preset;

use std::path::Path;

use leasefs_api::Failure;

use crate::hooks::Vendor;
pub use agents::{condition, has_hooks, is_in_use};
pub use change::Plan;
pub use git_hook::{is_missing as lacks_git_hook, is_only_ours as is_only_our_git_hook};
pub use preset::Preset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Install,
    Remove,
}

/// The changes that set up `vendors` and git in the repository at `root`, or take that back.
pub fn plan(root: &Path, vendors: &[Vendor], goal: Goal) -> Result<Plan, Failure> {
    let mut plan = Plan::new(root);
    for vendor in vendors {
        agents::plan(&mut plan, *vendor, goal)?;
    }
    instructions::plan(&mut plan, vendors, goal)?;
    git_hook::plan(&mut plan, goal)?;
    Ok(plan)
}
