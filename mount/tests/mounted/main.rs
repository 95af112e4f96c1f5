//! The filesystem on a real mount, behind a small gate, driven by ordinary programs.

mod alone;
mod around;
mod differential;
mod disks;
mod drafts;
mod names;
mod races;
mod support;
mod tools;
mod word_gate;
