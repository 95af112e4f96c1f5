//! Rules that span several state machines, as functions of a transaction. They are layered: a file
//! imports only from the lines above its own.
//!
//! 1. `lookup`
//! 2. `notify`, `edits`, `survey`
//! 3. `presence`, `collisions`, `turns`, `references`
//! 4. `zones`, `holding`, `interest`, `messages`
//! 5. `negotiation`, `landing`
//! 6. `waiting`, `refusals`
//! 7. `admission`, `commits`, `git`, `sweep`
//! 8. `claims`
//! 9. `orders`

pub mod admission;
pub mod claims;
pub mod collisions;
pub mod commits;
pub mod conflicts;
pub mod edits;
pub mod git;
pub mod holding;
pub mod interest;
pub mod landing;
pub mod lookup;
pub mod messages;
pub mod negotiation;
pub mod notify;
pub mod orders;
pub mod presence;
pub mod references;
pub mod refusals;
pub mod survey;
pub mod sweep;
pub mod turns;
pub mod waiting;
pub mod zones;
