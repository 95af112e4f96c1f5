//! Reads facts from the machine: the policy files, the git repository, and the processes behind a
//! request. It changes none of them, and knows nothing of leases. It writes only workspaces' files.

pub mod checkouts;
pub mod folders;
pub mod git;
pub mod policy;
pub mod sessions;
pub mod treatment;
pub mod views;
pub mod workspace;
