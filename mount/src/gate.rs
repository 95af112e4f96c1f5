//! What the filesystem asks before it changes a file.
//!
//! Paths are relative to the mount's root. Methods marked *quick* must not wait. The rest may, for
//! a bounded time.
//!
//! While a file is created, removed or renamed, the kernel keeps its folder locked. Whoever decides
//! that change must not list the folder through the mount, or look up a name in it.

use std::io;
use std::path::Path;

use crate::caller::Caller;
use crate::protocol::{Change, Event, Outcome};

/// How writes to a path reach the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Straight through, and the gate is not asked.
    Free,
    /// Straight through, once the gate has agreed to each open for writing or truncation.
    /// For databases, whose writers share pages and locks, and for git's index lock.
    InPlace,
    /// As `InPlace`, and the gate has to agree to each write. For the files by which git moves a ref.
    Inspected,
    /// Staged in a draft that lands whole or not at all.
    Drafted,
}

/// How far two callers are one writer, and so share their drafts as they would share a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallerRelation {
    Strangers,
    /// One agent started both, perhaps for different chats. Each sees the other's draft and can
    /// add to it, but cannot wipe it out.
    SameAgent,
    SameSession,
}

/// Decides every change to governed paths, and answers the virtual `.leasefs/` folder.
pub trait Gate: Send + Sync + 'static {
    /// *Quick.* Asked per operation, never cached. `path` need not exist.
    fn treatment(&self, path: &Path, is_dir: bool) -> Treatment;

    /// Everything about a draft has its opener for the caller. Each receipt in an outcome comes
    /// back exactly once, in `Event::Applied` or `Change::Failed`.
    fn ask(&self, caller: &Caller, change: Change) -> Outcome;

    /// *Quick.*
    fn tell(&self, caller: &Caller, event: Event);

    /// The mount has put, moved or removed something at a path that is not free, which may bear on
    /// the treatment of others. The program that did it has not been answered yet.
    fn changed(&self, path: &Path, is_dir: bool);

    /// *Quick.* Whether [`Self::allows`] is to be asked.
    fn restricts_callers(&self) -> bool {
        false
    }

    /// *Quick.* Whether the caller may open `path` to read, or change it in any way, free or not.
    fn allows(&self, _: &Caller, _path: &Path, _is_change: bool) -> bool {
        true
    }

    /// *Quick.* Whether [`Self::before_removal`] is to be called for this unlink, even of a free file.
    fn watches_removal(&self, _: &Caller, _: &Path) -> bool {
        false
    }

    /// An error fails the unlink.
    fn before_removal(&self, _: &Caller, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn relation(&self, one: &Caller, other: &Caller) -> CallerRelation;
}
