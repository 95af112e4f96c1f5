//! Moving an open to a private node.
//!
//! The kernel keeps one size and one page cache per inode, and truncates both before the filesystem
//! has a say. So an open for writing is answered with ESTALE. The kernel then looks the path up
//! again and retries once, and those lookups are answered with a node that nobody else gets.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::gate::Caller;
use crate::tree::Name;

/// A retry follows at once, unless the thread was killed or denied on the way.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Redirects(Mutex<FxHashMap<Caller, Redirect>>);

struct Redirect {
    since: Instant,
    name: Option<Name>,
}

impl Redirects {
    /// Whether to answer ESTALE. False when the retry has come without a lookup, as it does for
    /// `/dev/stdout`, and for a caller that has no id in this PID namespace.
    pub fn begin(&self, caller: Caller) -> bool {
        let mut pending = self.0.lock();
        pending.retain(|_, redirect| redirect.since.elapsed() < PATIENCE);
        let is_first_try = pending.remove(&caller).is_none() && caller.thread != 0;
        if is_first_try {
            let since = Instant::now();
            pending.insert(caller, Redirect { since, name: None });
        }
        is_first_try
    }

    /// Whether this lookup of a regular file belongs to the caller's retry.
    pub fn claims(&self, caller: Caller, name: &Name) -> bool {
        let mut pending = self.0.lock();
        let Some(redirect) = pending.get_mut(&caller) else {
            return false;
        };
        let is_retry = redirect.since.elapsed() < PATIENCE
            && redirect.name.get_or_insert_with(|| name.clone()) == name;
        if !is_retry {
            pending.remove(&caller);
        }
        is_retry
    }

    pub fn end(&self, caller: Caller) {
        self.0.lock().remove(&caller);
    }
}
