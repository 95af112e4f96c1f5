//! What the front and the engine say to each other. Everything here is a value: a [`Change`] goes
//! in, an [`Outcome`] comes out, and the front carries it out.
//!
//! ```text
//! front ── Change ──▶ engine        with the turns of the change's paths held
//!       ◀─ Outcome ──
//!       ── Event::Applied ──▶       after `Land` or `Edit`, before those turns are given up
//!       ── Change::Failed ──▶       in its place, if the disk said no
//! ```
//!
//! Paths are relative to the mount's root. A change says all that the engine needs, so a new
//! engine can answer one that the last left unanswered.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A front outlives upgrades of its engine, so any change to how these values are encoded raises this.
pub const VERSION: u32 = 2;

/// A larger file travels as its digest.
pub const LARGEST_TEXT: u64 = 64 << 20;

/// A path as bytes, since a `PathBuf` that is not UTF-8 cannot be serialised.
pub type RawPath = OsString;

/// One open of a drafted file for writing. It may land several times, once per fsync.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DraftId(pub u64);

/// Names a granted outcome until the front has said what became of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Receipt(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub id: DraftId,
    /// Where it would land now.
    pub path: RawPath,
    /// Its open created the file, and nothing has landed since.
    pub is_new_file: bool,
}

/// A draft's bytes, or as many as can be taken for the start of the file to come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Whole(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The file that is on the disk now, and then these.
    Appended(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The first `kept` bytes of the text that this draft's last `Write` stood for, and then these.
    /// The answer may be [`Outcome::Resend`].
    Continued {
        kept: u64,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The BLAKE3 hash of more than [`LARGEST_TEXT`] bytes.
    Digest([u8; 32]),
}

/// Why a draft is up for landing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// An fsync, a truncation by path, or the opener closed its last descriptor.
    Finished,
    /// The opener was killed by a signal, or its fate is unknown.
    WriterDied,
}

/// Something that waits for the engine's answer. Any may be answered with [`Outcome::Fail`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A drafted file is being opened for writing. A new one appears on the disk, empty, after the
    /// answer, and goes again if its first save is refused. Gives `Proceed` or `Unwatched`.
    Open(Draft),
    /// A write has been staged and not yet answered. Gives `Proceed`, `Unwatched` or `Resend`.
    Write(Draft, Content),
    /// A draft, or a new hard link, is up for landing. Gives `Land`, `Proceed` or `Resend`.
    Save(Draft, Content, Ending),
    /// An in-place file is about to be created, opened for writing or truncated. Gives `Proceed`.
    OpenInPlace { path: RawPath },
    /// These bytes are about to be written to an inspected file. Gives `Proceed`.
    WriteInPlace {
        path: RawPath,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// A symlink to `target`, or without one a special file, is about to be made. Gives `Land` or `Proceed`.
    Make {
        path: RawPath,
        target: Option<RawPath>,
    },
    /// A path that is not free is about to be unlinked. Gives `Land` or `Proceed`.
    Remove { path: RawPath },
    /// A file or folder is about to be renamed, and either end is not free. Gives `Land` or `Proceed`.
    Rename { from: RawPath, to: RawPath },
    /// Gives `Reply`, `Edit` or `Again`. The front holds the turns of `turns`, none at first.
    Request {
        request: Request,
        turns: Vec<RawPath>,
    },
    /// The disk failed a granted outcome, after `applied` of an `Edit`'s effects. Gives `Fail` for
    /// a `Land`, and for an `Edit` the `Reply` to give in place of its own.
    Failed {
        receipt: Receipt,
        applied: usize,
        errno: i32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// What a client wrote to `.leasefs/control`.
    Control(#[serde(with = "serde_bytes")] Vec<u8>),
    /// An open of `.leasefs/<name>`.
    File(String),
    /// The engine asked to be called, because it has files to change. Nobody reads the reply.
    RestoreFiles,
}

/// Something that has happened. Nothing waits for the engine to hear of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A file is being opened only for reading, or a writer reads its draft for the first time.
    Read {
        path: RawPath,
    },
    /// A draft is over, whether or not it landed.
    Closed(Draft),
    /// A free or in-place file was created, renamed to, removed, or closed after writing.
    Touched {
        path: RawPath,
    },
    /// A file became executable, or stopped being so. It had `old_mode` before.
    ModeChanged {
        path: RawPath,
        old_mode: u32,
    },
    /// Something changed `path` without going through the mount. An empty path means that changes
    /// were missed, and any file may differ.
    Bypassed {
        path: RawPath,
    },
    Applied(Receipt),
    /// The caller has got an exclusive `flock` or `fcntl` lock, on the open file `handle`.
    Locked {
        path: RawPath,
        handle: u64,
    },
    /// That lock has ended, after whatever was written through its handle has landed.
    Unlocked {
        path: RawPath,
        handle: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// Carry on as asked. Nothing is reported back.
    Proceed,
    /// As `Proceed`, and send no more `Write`s of this draft until it has landed or lost its turn.
    Unwatched,
    /// The engine lacks the text that a `Continued` refers to. Ask again without one.
    Resend,
    /// The caller gets this OS error number, and nothing changes.
    Fail(i32),
    /// As `Fail`, for a draft whose file was removed to make way for it. The old file comes back.
    Revert {
        errno: i32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    Land(Receipt, Landing),
    Reply(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Give up any turns, wait, and ask again holding these.
    Again {
        after: Duration,
        turns: Vec<RawPath>,
    },
    /// Stage all of the effects, so that a full disk stops them before any shows. Then carry them
    /// out in order and give the reply.
    Edit {
        receipt: Receipt,
        effects: Vec<Effect>,
        #[serde(with = "serde_bytes")]
        reply: Vec<u8>,
    },
}

/// What a granted change does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landing {
    AsAsked,
    /// The file, or a rename's target, gets these bytes in place of the caller's.
    Merged(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A rename's target becomes a copy and its source stays: an editor's backup of a file that a
    /// peer has a stake in.
    Copied,
}

/// A change of the engine's own. Missing folders are made, and those that it empties are removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Replaces whatever is there. Without a `mode` the file keeps its own, or gets a new file's.
    Put {
        path: RawPath,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    /// Replaces whatever is there.
    Symlink {
        path: RawPath,
        target: RawPath,
    },
    Remove {
        path: RawPath,
    },
}

impl Change {
    /// A rename's target comes last.
    pub fn paths(&self) -> Vec<&Path> {
        let paths = match self {
            Change::Open(draft) | Change::Write(draft, _) | Change::Save(draft, ..) => {
                vec![&draft.path]
            }
            Change::OpenInPlace { path }
            | Change::WriteInPlace { path, .. }
            | Change::Make { path, .. }
            | Change::Remove { path } => {
                vec![path]
            }
            Change::Rename { from, to } => vec![from, to],
            Change::Request { turns, .. } => turns.iter().collect(),
            Change::Failed { .. } => Vec::new(),
        };
        paths.into_iter().map(Path::new).collect()
    }
}

/// For the log, which gets no file's text.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Change::Write(draft, _) => write!(f, "Write({draft:?})"),
            Change::Save(draft, _, ending) => write!(f, "Save({draft:?}, {ending:?})"),
            Change::WriteInPlace { path, .. } => write!(f, "WriteInPlace({path:?})"),
            Change::Request { turns, .. } => write!(f, "Request, with the turns of {turns:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

/// For the log, which gets no file's text.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Land(receipt, Landing::Merged(_)) => write!(f, "Land({receipt:?}, Merged)"),
            Outcome::Revert { errno, .. } => write!(f, "Revert({errno})"),
            Outcome::Reply(_) => write!(f, "Reply"),
            Outcome::Edit {
                receipt, effects, ..
            } => write!(f, "Edit({receipt:?}, {} effects)", effects.len()),
            other => write!(f, "{other:?}"),
        }
    }
}
