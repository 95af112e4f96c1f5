//! The ledger's state machines. Each owns one kind of row: anyone may read its rows, and only its
//! own methods change them. None knows the policy or the ledger.

pub mod checkouts;
pub mod collisions;
pub mod conflicts;
pub mod counters;
pub mod edits;
pub mod holds;
pub mod inbox;
pub mod interests;
pub mod makers;
pub mod names;
pub mod negotiations;
pub mod past_sessions;
pub mod presence;
pub mod queue;
pub mod sources;
pub mod tallies;
pub mod watches;
pub mod zones;
