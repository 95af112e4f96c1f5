//! Compares whole changes: all that a workspace differs by from its base, and each session's work in a
//! shared checkout. Nothing here is stored but the conflicts that come of it; the rest is read from
//! git and from the files, and cached.

mod announce;
mod branches;
mod comparison;
mod reverts;
mod save_rule;
mod sides;

use std::cell::RefCell;
use std::collections::HashSet;

use leasefs_api::ids::SessionId;
use leasefs_leases::{self as leases, Description};

use crate::checkout::Checkout;
pub use announce::{admit_commit, before_ref_write, record_check};
pub use comparison::{compare, compare_when_due, warnings};
pub use save_rule::{admit_save, is_changed_elsewhere};

/// The caches that the checkouts of one mount share.
#[derive(Default)]
pub struct Comparisons {
    branches: RefCell<branches::Branches>,
    progress: RefCell<comparison::Progress>,
}

/// One checkout's part in the comparisons.
#[derive(Default)]
pub struct OwnChange {
    /// As the ledger was last told.
    description: Description,
    /// Rises when work changes hands with no change of a file.
    handovers: u64,
    has_left: bool,
    shown: save_rule::Shown,
    /// The conflicts that a session has been told of at a commit, or refused a commit for.
    raised_at_commit: HashSet<(SessionId, String)>,
}

impl OwnChange {
    pub fn note_owners_changed(&mut self) {
        self.handovers += 1;
    }
}

/// Tells the ledger where HEAD is, and whether this is a workspace.
pub fn describe(checkout: &mut Checkout) {
    let ancestry = checkout.world.repository().and_then(|it| it.ancestry());
    let Some(ancestry) = ancestry else { return };
    let description = Description {
        repository: checkout.mount.repository.clone(),
        head: checkout.git.position().commit.clone(),
        workspace: ancestry.workspace(),
    };
    if description != checkout.change.description {
        checkout.change.description = description.clone();
        checkout
            .fleet
            .defer(move |tx| leases::describe_checkout(tx, &description));
    }
}

/// The checkout has been removed, so its change is none any more.
pub fn leave(checkout: &mut Checkout) {
    checkout.change.has_left = true;
}
