//! The engine: changes in, outcomes out, as values. It looks at the world through [`World`], and
//! changes nothing there; the front carries its outcomes out.
//!
//! Each layer imports only from those below it.
//!
//! | Layer | Files |
//! |---|---|
//! | The process, and all real I/O | `shell` |
//! | The one function | `dispatch` |
//! | Starting, and time passing | `recovery`, `upgrade`, `chores` |
//! | Commands | `requests` |
//! | Kinds of change | `drafts`, `moves`, `nesting` |
//! | Granting or refusing | `git_guard`, `save`, `losses`, `unseen`, `admission` |
//! | What no change announces | `upkeep`, `bypass`, `calls`, `mail` |
//! | Taking in what has landed | `landing`, `booking`, `checkpoint` |
//! | Reading back | `versions`, `committed` |
//! | Data | `checkout`, `state`, `attempt`, `world` |

mod admission;
mod attempt;
mod booking;
mod bypass;
mod calls;
mod checkout;
mod checkpoint;
mod chores;
mod committed;
mod dispatch;
mod drafts;
mod error;
mod git_guard;
mod landing;
mod losses;
mod mail;
mod moves;
mod nesting;
mod recovery;
mod requests;
mod save;
mod shell;
mod state;
mod text;
mod unseen;
mod upgrade;
mod upkeep;
mod versions;
mod world;

pub use checkout::Mount;
pub use dispatch::{ClientRequest, Engine, Input, Output};
pub use recovery::Parts;
pub use shell::serve;
pub use state::fleet::Fleet;
pub use world::{Access, Found, Kind, Repository, User, World};
