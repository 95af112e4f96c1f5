//! Puts a changed policy in force. A broken one leaves the old one in force, with a warning.

use std::sync::Arc;

use leasefs_api::wording::hints::{Hint, Warning};
use leasefs_host::sessions::Identity;

use crate::checkout::Checkout;
use crate::lease_sync;

pub fn reload(checkout: &mut Checkout, by: Option<&Arc<Identity>>) {
    let (old, new) = match checkout.world.policy() {
        Ok(new) => (checkout.policy(), new),
        Err(problem) => {
            let warning = Warning::BrokenPolicy(&problem).to_string();
            by.inspect(|who| checkout.tell(who, Hint::Warning(&warning)));
            checkout.outbox.warn("policy", warning);
            return;
        }
    };
    checkout.outbox.withdraw_warning("policy");
    if (new.worktrees, &new.fleet_id) != (old.worktrees, &old.fleet_id) {
        (checkout.outbox).warn("fleet", Warning::FleetChanged.to_string());
    }
    if new.enabled != old.enabled {
        // Files change unwatched while leasefs is off.
        checkout.history.restart_watching();
    }
    lease_sync::set_policy(checkout, new);
}
