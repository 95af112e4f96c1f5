//! Stores what the engine has made of the journal, so that the next one reads only the entries since.

use std::ops::RangeInclusive;

use leasefs_api::ids::{CommitId, EntryId};
use leasefs_leases as leases;
use leasefs_store::{Checkpoint, StoreError};
use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

use crate::checkout::Checkout;
use crate::state::file_states::FileState;

/// What the last checkpoint stored.
pub struct Checkpoints {
    stored_progress: String,
    is_upgraded: bool,
}

impl Checkpoints {
    pub fn new(stored_progress: String, progress: &Progress) -> Self {
        Self {
            stored_progress,
            is_upgraded: progress.is_upgraded,
        }
    }

    /// Whether older formats have been taken over, and their daemons shut out.
    pub fn is_upgraded(&self) -> bool {
        self.is_upgraded
    }

    pub fn note_upgraded(&mut self) {
        self.is_upgraded = true;
    }
}

/// How far the journal had been taken in. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Authorship has every landing up to this one, but for `open`.
    pub through: EntryId,
    /// Granted and not yet on the disk, or removals that were still in doubt.
    pub open: Vec<RangeInclusive<u64>>,
    /// In authorship, and not yet in the ledger.
    #[serde(rename = "unbooked")]
    pub unrecorded: Vec<RangeInclusive<u64>>,
    /// The requests among `open` that change several files.
    pub requests: Vec<RangeInclusive<u64>>,
    /// Requests that landed in part, and have yet to be taken back.
    pub interrupted: Vec<RangeInclusive<u64>>,
    /// The commit that authorship is on.
    pub head: Option<CommitId>,
    /// Older formats have been taken over, and their daemons shut out.
    pub is_upgraded: bool,
}

fn runs(ids: impl Iterator<Item = RangeInclusive<u64>>) -> Vec<RangeInclusive<u64>> {
    RangeInclusiveSet::from_iter(ids).into_iter().collect()
}

/// Once this has succeeded, all reads so far are stored.
pub fn store(checkout: &mut Checkout) -> Result<(), StoreError> {
    // What counts as recorded must be in the ledger.
    if let Some(trouble) = checkout
        .fleet
        .trouble()
        .filter(|_| checkout.fleet.has_deferred())
    {
        return Err(StoreError::Other(trouble));
    }
    checkout.fleet.flush()?;
    let deleted = checkout
        .file_states
        .iter()
        .filter_map(|(_, file_state)| match file_state {
            FileState::PendingDelete(deleted) => Some(&deleted.removal),
            _ => None,
        });
    let unlogged = checkout
        .file_states
        .iter()
        .flat_map(|(_, file_state)| match file_state {
            FileState::Provisional(provisional) => &provisional.unlogged[..],
            _ => &[],
        });
    let waiting = checkout.lease_sync.waiting_entries();
    let progress = Progress {
        through: checkout.history.journal().newest()?,
        open: runs(
            checkout
                .grants
                .landings()
                .chain(deleted)
                .map(|it| it.entry.id.run()),
        ),
        unrecorded: runs(waiting.chain(unlogged.map(|saved| saved.entry.run()))),
        requests: checkout.grants.request_entries().collect(),
        interrupted: checkout.interrupted.runs().to_vec(),
        head: checkout.git.position().commit.clone(),
        is_upgraded: checkout.checkpoints.is_upgraded,
    };
    let progress = serde_json::to_string(&progress).unwrap_or_default();
    let (mut work, mut needed) = (Vec::new(), Vec::new());
    for (path, record) in checkout.authorship.changes() {
        work.push((path, record.and_then(|it| serde_json::to_string(it).ok())));
        needed.extend(record.into_iter().flat_map(|record| record.texts()));
    }
    let is_due = !work.is_empty()
        || checkout.reads.has_unstored()
        || progress != checkout.checkpoints.stored_progress;
    let reads = checkout.reads.unstored();
    let checkpoint = is_due.then(|| Checkpoint {
        at: checkout.now,
        work,
        texts: Vec::new(),
        reads: &reads,
        progress: progress.clone(),
    });
    checkout.history.checkpoint(checkpoint, &needed)?;
    if (checkout.fleet).peek(|tx| !tx.ledger.checkouts.recorded(tx.here).is_empty()) {
        checkout.fleet.defer(leases::forget_recorded);
    }
    checkout.checkpoints.stored_progress = progress;
    checkout.authorship.mark_stored();
    checkout.reads.mark_stored();
    Ok(())
}
