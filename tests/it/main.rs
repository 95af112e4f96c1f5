//! Tests from outside, in one binary so that they link once. Those that need a real mount fail, and
//! never skip, where FUSE is missing.

mod cli;
mod database;
mod harness;
mod store;
mod usage;
