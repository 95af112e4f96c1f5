//! Records who made each uncommitted change.
//!
//! A file's record ([`Work`]) holds one diff, from HEAD to the file on the disk, with owners for
//! each changed line. A session's version of the file is a selection from that diff ([`views`]), so
//! it has no line that is in neither.
//!
//! Recording a save reads no text. While one session has made all of a file's changes, the diff is
//! never computed. Otherwise saves wait in the record until [`settle`] brings the diff up to date.

mod align;
mod attribute;
mod blame;
mod entries;
mod format_2;
mod functions;
mod record;
mod save;
pub mod settle;
pub mod views;
mod work;

pub use format_2::read_records;
pub use record::Authorship;
pub use work::{
    FileId, FileMode, How, Move, Owner, PastSave, Save, State, Text, Texts, Unavailable, Work,
};

#[cfg(test)]
mod tests;
