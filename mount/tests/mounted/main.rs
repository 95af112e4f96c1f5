//! The filesystem on a real mount, behind a small gate, driven by ordinary programs.

mod around;
mod drafts;
mod names;
mod support;
mod tools;
