//! Keeps the ledger in step with the changes that land.
//!
//! A save to a file that only one session has touched is not parsed at once. It waits in a backlog,
//! so the ledger and the parsed files can be behind the disk. Both are reached through [`file`] and
//! [`ledger_for`], which first record whatever the answer depends on.

mod backlog;
mod calls;
mod catch_up;
mod changes;
mod compare;
mod parsed_file;
mod parsed_files;
mod record;
mod versions;
mod whole_files;

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::{SessionId, TextId};
use leasefs_leases::timers::Timer;
use leasefs_store::Entry;
use leasefs_syntax::nodes::Version;

use crate::checkout::Checkout;
use crate::error::Result;
use crate::state::fleet::Fleet;
use backlog::{Backlog, SMALL_BACKLOG};
pub use calls::{index_calls, share_sources};
pub use catch_up::{
    catch_up_on, catch_up_outside_bulk, is_worth_catching_up, sample_bulk_of_peers,
};
pub use changes::{
    close, follow_move, forget_file, forget_temporary, mark_active, queue, set_policy,
};
pub use compare::{compare_due, fingerprint_in, node_in, note_head_moved};
pub use parsed_file::{NEVER, ParsedFile, Saver, SaverView};
use parsed_files::ParsedFiles;
pub use record::{kept, log_save};
pub use versions::recall;
pub use whole_files::waiting_leases;

/// When a save's nodes are worked out. Both give the same answers, which the scenario tests check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Judging {
    /// Once a peer comes to the file, or someone asks.
    #[default]
    Lazy,
    /// At each save.
    Eager,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activity {
    Reading,
    /// Reading through git or leasefs.
    Inspecting,
    Working,
}

#[derive(Default)]
pub struct LeaseSync {
    judging: Judging,
    backlog: Backlog,
    files: ParsedFiles,
    /// Files whose leases are due to be compared with HEAD.
    due: BTreeSet<PathBuf>,
    /// Files that have changed since their calls were last read.
    unindexed: BTreeSet<RepoPath>,
    /// How many checkouts the fleet had when all changed texts were last shared.
    shared_with: Option<usize>,
    /// When the ledger was last told that a session is there.
    marked_active: HashMap<(SessionId, Activity), Timestamp>,
}

/// The file as it is now, parsed, with the ids that the ledger knows its nodes by.
pub fn file<'c>(checkout: &'c mut Checkout, path: &Path) -> Result<&'c mut ParsedFile> {
    catch_up::catch_up_on_siblings(checkout, path)?;
    catch_up::catch_up(checkout, path)?;
    versions::file(checkout, path)
}

/// The ledger, with everything that the peers of `session` have saved at or beneath `top`.
pub fn ledger_for(checkout: &mut Checkout, session: &SessionId, top: &Path) -> Result<Arc<Fleet>> {
    catch_up::catch_up_on_peers(checkout, session, top)?;
    Ok(Arc::clone(&checkout.fleet))
}

impl LeaseSync {
    pub fn note_read(&mut self, path: &Path) {
        self.backlog.note_read(path);
    }

    pub fn new(judging: Judging) -> Self {
        Self {
            judging,
            ..Self::default()
        }
    }

    pub fn judging(&self) -> Judging {
        self.judging
    }

    /// The file as it was last parsed, if it is in memory. Saves in the backlog are not in it.
    pub fn last_parsed(&self, path: &Path) -> Option<&Arc<Version>> {
        self.files.peek(path).map(ParsedFile::version)
    }

    pub fn forget_versions(&mut self, path: &Path) {
        self.files.forget(path);
    }

    pub fn parsed_paths(&self) -> Vec<PathBuf> {
        self.files.paths()
    }

    /// Remembers what a session wrote, where a merge landed in its place.
    pub fn set_own_draft(
        &mut self,
        path: &Path,
        session: &SessionId,
        draft: Option<Arc<Version>>,
        at: Timestamp,
    ) {
        let Some(file) = self.files.get(path) else {
            return;
        };
        match draft {
            Some(draft) => {
                draft.shed_tree();
                file.own_drafts.insert(session.clone(), (draft, at))
            }
            None => file.own_drafts.remove(session),
        };
    }

    pub fn is_waiting(&self, path: &Path) -> bool {
        self.backlog.has(path)
    }

    /// Whether too many files are waiting to record them all for a request that needs none.
    pub fn has_large_backlog(&self) -> bool {
        self.backlog.files() > SMALL_BACKLOG
    }

    pub fn has_waiting_saves_of(&self, session: &SessionId) -> bool {
        !(self.backlog.saved_by(Path::new(""), |it| it == session)).is_empty()
    }

    pub fn waiting_entries(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.backlog.entries().iter().cloned()
    }

    /// The texts that the journal has to keep until the backlog is recorded.
    pub fn waiting_texts(&self) -> impl Iterator<Item = TextId> {
        let sides = self
            .backlog
            .landings()
            .map(|it| [it.entry.before, it.entry.after]);
        sides.flatten().flatten()
    }

    /// Someone is watching, so even a bulk change is recorded when there is time.
    pub fn want_everything(&mut self) {
        self.backlog.is_wanted = true;
    }

    /// An earlier engine recorded the entry after its last checkpoint.
    pub fn note_already_recorded(&mut self, entry: &Entry) {
        self.backlog.note_already_recorded(entry);
    }

    pub fn reindex_calls(&mut self, path: &Path) {
        self.unindexed.insert(path.into());
    }

    pub fn trim(&mut self, now: Timestamp) {
        self.files.trim();
        (self.marked_active).retain(|_, at| Timer::ReaderPresence.is_running(*at, now));
    }
}
