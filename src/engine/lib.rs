//! The engine: changes in, outcomes out, as values. It looks at the disk, git and processes through
//! [`World`], and changes nothing there; the front carries its outcomes out.
//!
//! | Layer | Modules |
//! |---|---|
//! | The entry point | `dispatch` |
//! | Starting, and time passing | `recovery`, `upgrade`, `interrupted`, `periodic_tasks` |
//! | Commands | `requests` |
//! | Kinds of change | `drafts`, `moves`, `nesting` |
//! | Granting or refusing | `git_guard`, `save`, `append`, `losses`, `unseen`, `open_editor`, `admission` |
//! | Comparing with other workspaces and sessions | `changes`, `siblings` |
//! | Changes that nobody asks for | `reconcile`, `bypass`, `policy_reload`, `mail` |
//! | Recording what has landed | `apply`, `committed`, `checkpoint` |
//! | The parts of a `checkout` | `history`, `lease_sync`, `git_state`, `state` |

mod admission;
mod append;
mod apply;
mod attempt;
mod bypass;
mod changes;
mod checkout;
mod checkpoint;
mod committed;
mod dispatch;
mod drafts;
mod error;
mod git_guard;
mod git_state;
mod habits;
mod history;
mod interrupted;
pub mod large_file;
mod lease_sync;
mod losses;
mod mail;
mod moves;
mod nesting;
mod open_editor;
mod periodic_tasks;
mod policy_reload;
mod reconcile;
mod recovery;
mod repository;
mod requests;
mod save;
mod siblings;
mod state;
mod unseen;
mod upgrade;
mod world;

pub use checkout::Mount;
pub use dispatch::{ClientRequest, Engine, Input, Output, encode};
pub use error::report;
pub use lease_sync::Judging;
pub use leasefs_authorship::Text;
pub use mail::Mail;
pub use nesting::{CrossCheckoutChange, PeersFile};
pub use recovery::Parts;
pub use repository::Repository;
pub use requests::{Question, from_root};
pub use siblings::Siblings;
pub use state::fleet::Fleet;
pub use world::{Access, FileContent, Kind, User, World};
