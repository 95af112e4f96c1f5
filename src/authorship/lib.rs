//! Whose uncommitted work is whose: HEAD plus every session's work is the tree, byte for byte.
//!
//! A file's record is a stack of layers over its text at HEAD. Each layer is one owner's run of
//! saves, kept as the id of the text that it led to, so recording a save reads and parses nothing.
//! Texts are compared only to answer a question ([`views`]) or after git has moved ([`settle`]).

mod carry;
mod merge;
mod record;
pub mod settle;
pub mod views;
mod work;

pub use carry::carry;
pub use record::Authorship;
pub use work::{File, FileMode, How, Layer, Owner, State, Text, Texts, Unavailable, Work};

#[cfg(test)]
mod tests;
