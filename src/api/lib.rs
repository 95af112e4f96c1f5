//! The values that cross the control channel. The CLI, MCP, hooks and dashboard all render these.

mod bytes;
mod conflict;
mod content;
mod event;
pub mod ids;
mod overview;
mod refusal;
mod reply;
mod request;
mod scope;
mod text;
pub mod wording;
mod words;

pub use bytes::{Bytes, RepoPath};
pub use conflict::{Conflict, ConflictKind, FailingSet};
pub use content::{FileContent, FileId, FileMode, Text};
pub use event::{Event, Figure, Kind, LONGEST_MESSAGE, LogEntry, LogQuery, Party, Resolution};
pub use overview::*;
pub use refusal::{Cause, Refusal};
pub use reply::*;
pub use request::{Chat, Decision, Envelope, FileChange, Request, StagedFile, UndoScope};
pub use scope::{Page, Scope};
pub use text::{printable_lines, table};
pub use words::{ago, printable, quoted, shell_word};
