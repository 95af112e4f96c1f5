//! Who holds what, and what each session is told. Time is passed in, wording is in `api::wording`,
//! and nothing here reads a file, a process or a database.
//!
//! Imports run one way: `rules` ▸ `transaction` ▸ `ledger` ▸ `state` ▸ `rows`.

mod glob;
mod ledger;
mod node_ref;
mod rows;
mod rules;
mod saved;
mod state;
#[cfg(test)]
mod tests;
pub mod timers;
mod transaction;

pub use glob::{Glob, is_glob};
pub use ledger::{Ledger, fence};
pub use node_ref::{NodeRef, bare_name};
pub use rules::admission::{
    Stage, admit, admit_checkout_removal, admit_path, admit_removal, admit_writer, blocking_leases,
    needs_leases, refuse_stale,
};
pub use rules::claims::{claim, claim_zone, release};
pub use rules::collisions::simulate_collision;
pub use rules::commits::{
    Committers, NodeState, admit_commit, compare_with_head, record_same_change,
};
pub use rules::conflicts::{record_check, set_conflicts, tell_of_conflicts};
pub use rules::edits::{
    describe_checkout, edit_to_sync, names_for, share_source, source_in, source_of, store_names,
    unshared_paths,
};
pub use rules::git::{
    hear_of_switch, is_at_work, is_protected, record_maker, refuse_over_work, tell_of_git,
};
pub use rules::holding::{cover_file, end_with_process, give_back, restamp_leases};
pub use rules::interest::{end_interest, snapshot, watch};
pub use rules::landing::{
    adopt, follow_move, forget_file, hand_on, log_save, log_sync, record_bypass, record_checkout,
    record_save, tell_of_loss,
};
pub use rules::lookup::{
    branch_of, edit_here, edits_here, has_leases_or_edits_in, has_other_checkouts,
    has_remote_checkouts, is_alone_in, is_compared_with, is_contested, is_of_no_concern, lease_on,
    leases_in, negotiation_view, peer_lease_on, peer_zone_over,
};
pub use rules::messages::send;
pub use rules::negotiation::{decide, request};
pub use rules::notify::{deliver, tell_session, unread};
pub use rules::orders::{log_restore, obey, purge};
pub use rules::presence::{
    beat, forget_recorded, mark_inspecting, mark_present, mark_recorded, set_checkout, set_intent,
    set_tool, start_work, switch_branch,
};
pub use rules::references::{check_references, record_calls};
pub use rules::refusals::refuse_plainly;
pub use rules::survey::survey;
pub use rules::sweep::{
    close_checkout, end_exited_sessions, end_session, expire, tidy, watched_processes,
};
pub use rules::waiting::{stop_waiting, wait};
pub use rules::zones::ask_for_zone;
pub use saved::Saved;
pub use state::checkouts::{Checkout as CheckoutRow, Description};
pub use state::conflicts::{Side, StoredConflict};
pub use state::edits::{Callee, Edit, short};
pub use state::holds::{Lease, Progress};
pub use state::names::Names;
pub use state::presence::Session;
pub use state::watches::Watched;
pub use state::zones::Zone;
pub use transaction::Transaction;
