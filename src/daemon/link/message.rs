//! What reaches the engine from the front.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_host::sessions::Program;
use leasefs_mount::protocol::{Change, Event};

/// What a new engine is told first.
#[derive(Clone, Debug)]
pub struct Startup {
    /// The folder that is served. Mounted in place, this path leads into the mount.
    pub root: PathBuf,
    pub mount_point: PathBuf,
    /// Leads to the real folder, beneath any mount.
    pub backing: PathBuf,
    pub state_home: PathBuf,
    pub front_pid: u32,
    /// An earlier engine has served this mount.
    pub is_restart: bool,
}

/// Who is behind a request, as the front saw it at that moment.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// `None` for a process that was gone, or outside the front's PID namespace.
    pub program: Option<Arc<Program>>,
    pub uid: u32,
    pub gid: u32,
    /// That moment, which tells a new engine what version a repeated read was of.
    pub seen_at: Timestamp,
}

/// Ties an outcome to its change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChangeId(pub u64);

#[derive(Clone, Debug)]
pub enum Message {
    Event {
        caller: Caller,
        event: Event,
        /// A read that an earlier engine was told of, and may not have stored.
        is_repeat: bool,
    },
    /// Everything about a draft has its opener for the caller.
    Change {
        /// `None` where nobody waits for the outcome.
        id: Option<ChangeId>,
        caller: Caller,
        change: Change,
        /// An earlier engine was asked, and died without answering.
        is_repeat: bool,
    },
}
