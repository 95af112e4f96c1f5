//! Tests from outside, in one binary so that they link once. Those that need a real mount fail, and
//! never skip, where FUSE is missing.

mod browser;
mod bulk;
mod cli;
mod commit;
mod dashboard;
mod database;
mod faults;
mod fleet;
mod git;
mod git_guard;
mod handoffs;
mod harness;
mod hearing;
mod hook_managers;
mod hooks;
mod init;
mod lifetimes;
mod losses;
mod mcp;
mod mounting;
mod nested;
mod notices;
mod policy;
mod porcelain;
mod recovery;
mod restart;
mod saves;
mod sessions;
mod shapes;
mod shop;
mod store;
mod tools;
mod upgrade;
mod usage;
mod work;
