//! Turns what was observed into what the templates print, without I/O.
//!
//! Templates escape HTML. Control and text-direction characters are escaped here, by `printable`.

mod activity;
mod dialog;
mod diff;
mod drafts;
mod figures;
mod files;
mod handoffs;
mod live;
mod needs;
mod pager;
mod profile;
mod sessions;
mod spend;
mod viewer;
mod words;
mod workspaces;

pub use dialog::Dialog;
pub use diff::Changes;
pub use drafts::Draft;
pub use handoffs::Evidence;
pub use live::{Document, Live};
pub use spend::Spend;
pub use viewer::Viewer;
pub use workspaces::WorkspaceDiff;
