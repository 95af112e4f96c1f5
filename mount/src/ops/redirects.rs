//! Moving an open to a private inode.
//!
//! The kernel keeps one size and one page cache per inode, and truncates both before the filesystem
//! has a say. So an open for writing is answered with ESTALE. The kernel then looks the path up
//! again and retries once, and those lookups are answered with an inode that no stranger gets.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;

use super::handles::can_write;
use crate::caller::Caller;
use crate::inodes::{InodeId, Name};

/// A retry follows at once, unless the thread was killed or denied on the way.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    /// An open that truncates.
    Rewrite,
}

impl Purpose {
    pub fn of(flags: OFlags) -> Purpose {
        match (flags.contains(OFlags::TRUNC), can_write(flags)) {
            (true, _) => Purpose::Rewrite,
            (false, true) => Purpose::Write,
            (false, false) => Purpose::Read,
        }
    }
}

/// By thread.
#[derive(Default)]
pub struct Redirects(Mutex<FxHashMap<u32, Redirect>>);

struct Redirect {
    since: Instant,
    purpose: Purpose,
    /// The retry's last lookup, and what it found. The file may vanish and return between two.
    lookup: Option<(Name, Option<InodeId>)>,
}

impl Redirects {
    /// Whether to answer ESTALE to an open of `id`. False for the retry, even when that has come
    /// without a lookup, as for `/dev/stdout`, and for a caller with no id in this PID namespace.
    pub fn begin(&self, caller: &Caller, id: Option<InodeId>, purpose: Purpose) -> bool {
        let mut pending = self.0.lock();
        pending.retain(|_, redirect| redirect.since.elapsed() < PATIENCE);
        let is_retry = (pending.remove(&caller.thread))
            .is_some_and(|earlier| earlier.lookup.is_none_or(|(_, found)| found == id));
        if is_retry || caller.thread == 0 {
            return false;
        }
        let redirect = Redirect {
            since: Instant::now(),
            purpose,
            lookup: None,
        };
        pending.insert(caller.thread, redirect);
        true
    }

    /// What the caller's open is for, if this lookup may belong to its retry.
    pub fn purpose(&self, caller: &Caller, name: &Name) -> Option<Purpose> {
        let pending = self.0.lock();
        let redirect = pending.get(&caller.thread)?;
        let is_retry = redirect.since.elapsed() < PATIENCE
            && (redirect.lookup.as_ref()).is_none_or(|(earlier, _)| earlier == name);
        is_retry.then_some(redirect.purpose)
    }

    /// The retry's lookup has found this regular file, or nothing.
    pub fn note_lookup(&self, caller: &Caller, name: &Name, found: Option<InodeId>) {
        if let Some(redirect) = self.0.lock().get_mut(&caller.thread) {
            redirect.lookup = Some((name.clone(), found));
        }
    }

    /// Whether there was one to end.
    pub fn end(&self, caller: &Caller) -> bool {
        self.0.lock().remove(&caller.thread).is_some()
    }
}
