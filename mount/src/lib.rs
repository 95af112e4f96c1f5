//! A FUSE filesystem that serves a folder and asks a [`Gate`] before it changes a governed file.

mod gate;

pub use gate::{Caller, Content, Ending, Gate, Land, Landed, Moved, Save, Treatment};
