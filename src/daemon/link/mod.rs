//! The connection between the front and one engine: two socket pairs, which the engine gets as its
//! standard input and output.
//!
//! ```text
//! front ── version, greeting, then events and changes in one order ──▶ engine      (standard input)
//!       ◀─ outcomes ──
//!       ◀─ version, then notices ──                                                (standard output)
//! ```

mod engine_end;
mod front_end;
mod message;
mod wire;

pub use engine_end::{Answerer, EngineEnd};
pub use front_end::{FrontEnd, Notices};
pub use message::{Caller, ChangeId, Message, Startup};
pub use wire::Notice;

#[cfg(test)]
mod tests;
