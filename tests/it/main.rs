//! Tests from outside, in one binary so that they link once. Those that need a real mount fail, and
//! never skip, where FUSE is missing.

mod browser;
mod cli;
mod commit;
mod dashboard;
mod database;
mod fleet;
mod harness;
mod hooks;
mod init;
mod mcp;
mod mounting;
mod policy;
mod sessions;
mod store;
mod tools;
mod usage;
