//! Who holds what, and what each session is told. These are state machines: time is passed in, and
//! nothing here reads a file, a process or a database.

mod admission;
mod claims;
mod collisions;
mod commits;
mod edits;
mod holding;
mod interest;
mod landing;
mod ledger;
mod messages;
mod names;
mod negotiation;
mod notices;
mod presence;
mod references;
mod rows;
mod sweep;
#[cfg(test)]
mod tests;
mod waiting;
mod zones;

pub use admission::Stage;
pub use commits::{Committers, NodeState};
pub use edits::{Edit, Touch, short};
pub use holding::{Lease, NodeRef, Work};
pub use interest::Watched;
pub use landing::Saved;
pub use ledger::{Ledger, Step, some_of};
pub use names::Names;
pub use references::{Callee, bare_name};
pub use zones::{Glob, is_glob};
