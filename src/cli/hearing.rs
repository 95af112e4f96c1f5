//! `doctor`'s checks of whether agents get to hear of a refusal.

use std::fs;
use std::path::Path;

use clap::ValueEnum;
use jiff::Timestamp;
use leasefs_api::ago;
use leasefs_client::hooks::{Vendor, last_fired};
use leasefs_client::setup;

/// For each agent whose hooks are set up or have fired: when they last did, or what to do about it.
pub fn hooks(root: &Path) -> impl Iterator<Item = Result<String, String>> {
    Vendor::value_variants().iter().filter_map(|&vendor| {
        match last_fired(root, vendor).and_then(|at| Timestamp::try_from(at).ok()) {
            Some(at) => {
                let age = ago(at, Timestamp::now());
                Some(Ok(format!("{vendor}'s hooks last fired {age} ago")))
            }
            None if setup::has_hooks(vendor, root) => Some(Err(format!(
                "{vendor}'s hooks are set up, and have never fired here. {}",
                setup::condition(vendor).unwrap_or("Restart it in this folder.")
            ))),
            None => None,
        }
    })
}

/// Why a refusal may miss a standard error that is a socket.
pub fn socket_trouble() -> Option<String> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?;
    trouble_at(
        scope.trim().parse().ok()?,
        rustix::process::geteuid().is_root(),
    )
}

fn trouble_at(scope: u8, is_root: bool) -> Option<String> {
    let cure = match (scope, is_root) {
        (0, _) | (1 | 2, true) => return None,
        (1, false) => {
            "start such an agent with `leasefs run`, or set up its hooks with `leasefs init`"
        }
        _ => "`leasefs run` cannot help, so set up its hooks with `leasefs init`",
    };
    Some(format!(
        "with kernel.yama.ptrace_scope = {scope}, a refusal cannot reach a stderr that is a socket, \
         which is what an agent built on Node gives its commands; {cure}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_is_advised_only_where_it_helps() {
        assert_eq!([trouble_at(0, false), trouble_at(2, true)], [None, None]);
        assert!(trouble_at(1, false).unwrap().contains("with `leasefs run`"));
        assert!(trouble_at(3, true).unwrap().contains("cannot help"));
    }
}
