//! What the filesystem asks before it changes a file.
//!
//! Paths are relative to the mount's root. An error from a gate goes to the caller as its OS error
//! number (EIO when it has none). Methods marked *quick* run on FUSE threads. The rest run on worker
//! threads and may wait, for a bounded time, on a database or a subprocess.
//!
//! While a file is created, removed or renamed, the kernel keeps its folder locked. A subprocess of
//! that call must not list the folder through the mount, or look up a name in it for the first time.

use std::io;
use std::path::Path;

/// The thread behind a request, by its id in the daemon's PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub thread: u32,
}

/// How writes to a path reach the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Straight through, and the gate hears nothing.
    Free,
    /// Straight through, once `Gate::admit` has agreed to each open for writing or truncation.
    /// For databases, whose writers share pages and locks, and for git's index lock.
    InPlace,
    /// Staged in a draft that lands whole or not at all.
    Drafted,
}

/// The bytes of a draft. They may be far too many to hold in memory.
pub trait Content {
    fn size(&self) -> u64;
    /// At most `limit` bytes from `offset`.
    fn read(&self, offset: u64, limit: usize) -> io::Result<Vec<u8>>;
}

/// What a granted save puts on the disk.
#[derive(Clone, Copy, Debug)]
pub enum Landed<'a> {
    AsWritten,
    /// The draft with peers' changes spliced in, or what is there already.
    Merged(&'a [u8]),
}

/// Carries out a granted save, atomically. A gate calls it at most once, and not when it refuses.
pub type Land<'a> = &'a mut dyn FnMut(Landed<'_>) -> io::Result<()>;

/// Why a draft is up for landing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// An fsync, a truncation by path, or the opener closed its last descriptor.
    Finished,
    /// The opener was killed by a signal, or its fate is unknown.
    WriterDied,
}

/// One open of a drafted file for writing. It may land several times, once per fsync.
pub trait Save: Send {
    /// Called with the file's turn held, after each write has been staged and before it is answered.
    /// The first `written` bytes count as a prefix of the file to come; the first `unchanged` of
    /// them are as they were at the last call.
    fn wrote(&mut self, draft: &dyn Content, written: u64, unchanged: u64) -> io::Result<()>;

    /// Called with the turn held, when the draft has been written to or truncated since it last landed.
    fn finish(
        &mut self,
        path: &Path,
        draft: &dyn Content,
        ending: Ending,
        land: Land<'_>,
    ) -> io::Result<()>;
}

/// What a granted rename does.
#[derive(Clone, Copy, Debug)]
pub enum Moved<'a> {
    AsAsked,
    /// The source goes, and the target gets these bytes in place of the source's.
    Merged(&'a [u8]),
    /// The target becomes a copy and the source stays: an editor's backup of a file that a peer holds.
    Copied,
}

/// Decides every change to governed paths, and answers the virtual `.leasefs/` folder.
pub trait Gate: Send + Sync + 'static {
    /// *Quick.* Asked per operation, never cached. `path` need not exist.
    fn treatment(&self, path: &Path, is_dir: bool) -> Treatment;

    /// *Quick.* A file is being opened in a way that lets the caller read what it holds now.
    fn opened(&self, caller: Caller, path: &Path);

    /// *Quick.* A free or in-place file was created, renamed to, removed, or closed after writing.
    fn touched(&self, caller: Caller, path: &Path);

    /// *Quick.* A file became executable, or stopped being so.
    fn mode_changed(&self, _caller: Caller, _path: &Path) {}

    /// An in-place file is about to be created, opened for writing or truncated. Also asked before
    /// a symlink or special file is created at a path that is not free.
    fn admit(&self, caller: Caller, path: &Path) -> io::Result<()>;

    /// A drafted file is being opened for writing. When `creating`, the empty file appears on the
    /// disk after this returns, and is removed again if its first save is refused.
    fn begin(&self, caller: Caller, path: &Path, creating: bool) -> io::Result<Box<dyn Save>>;

    /// Unlinks a path that is not free, with its turn held.
    fn remove(
        &self,
        caller: Caller,
        path: &Path,
        apply: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()>;

    /// Renames a file or folder where either end is not free, with the turns of both ends held.
    fn rename(
        &self,
        caller: Caller,
        from: &Path,
        to: &Path,
        apply: &mut dyn FnMut(Moved<'_>) -> io::Result<()>,
    ) -> io::Result<()>;

    /// Swaps two paths, either of which is not free, with the turns of both held. The default is
    /// the answer of a filesystem without `RENAME_EXCHANGE`, on which programs use plain renames.
    fn exchange(
        &self,
        _caller: Caller,
        _paths: [&Path; 2],
        _apply: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        Err(io::Error::from_raw_os_error(libc::EINVAL))
    }

    /// *Quick.* Something changed `path` without going through the mount; the kernel's caches are
    /// already invalidated. An empty path means that changes were missed and any file may differ.
    fn bypassed(&self, path: &Path);

    /// The text of `.leasefs/<name>` for this reader, or `None` when there is no such file.
    fn virtual_file(&self, caller: Caller, name: &str) -> Option<Vec<u8>>;

    /// Answers a request written to `.leasefs/control`. The caller reads the answer from the same
    /// descriptor; its first read marks the end of the request.
    fn control(&self, caller: Caller, request: &[u8]) -> Vec<u8>;
}
