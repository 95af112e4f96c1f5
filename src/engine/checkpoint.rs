//! Stores what the engine has made of the journal, so that the next one reads only the entries since.

use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::state::life::Life;
use crate::ids::{CommitId, EntryId};
use crate::leases;
use crate::store::{Checkpoint, StoreError};

/// How far the journal had been taken in. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Authorship has every landing up to this one, but for `open`.
    pub through: EntryId,
    /// Granted and not yet on the disk, or removals that were still in doubt.
    pub open: Vec<RangeInclusive<u64>>,
    /// In authorship, and not yet in the ledger.
    pub unbooked: Vec<RangeInclusive<u64>>,
    /// The commit that authorship is on.
    pub head: Option<CommitId>,
    /// What format 1 knew of authorship has been taken over.
    pub is_upgraded: bool,
}

fn runs(ids: impl Iterator<Item = RangeInclusive<u64>>) -> Vec<RangeInclusive<u64>> {
    RangeInclusiveSet::from_iter(ids).into_iter().collect()
}

/// Once this has succeeded, all reads so far are stored.
pub fn store(checkout: &mut Checkout) -> Result<(), StoreError> {
    // What counts as booked must be in the ledger.
    if let Some(trouble) = checkout
        .fleet
        .trouble()
        .filter(|_| checkout.fleet.has_deferred())
    {
        return Err(StoreError::Other(trouble));
    }
    checkout.fleet.flush()?;
    let vacated = checkout.lives.iter().filter_map(|(_, life)| match life {
        Life::Vacated(vacated) => Some(&vacated.removal),
        _ => None,
    });
    let unlogged = checkout.lives.iter().flat_map(|(_, life)| match life {
        Life::Provisional(provisional) => &provisional.unlogged[..],
        _ => &[],
    });
    let waiting = checkout.backlog.entries().iter().cloned();
    let progress = Progress {
        through: checkout.journal.newest()?,
        open: runs(
            checkout
                .grants
                .landings()
                .chain(vacated)
                .map(|it| it.entry.id.run()),
        ),
        unbooked: runs(waiting.chain(unlogged.map(|saved| saved.entry.run()))),
        head: checkout.head.position.commit.clone(),
        is_upgraded: checkout.is_upgraded,
    };
    let progress = serde_json::to_string(&progress).unwrap_or_default();
    let (mut work, mut texts) = (Vec::new(), Vec::new());
    for (path, record) in checkout.authorship.changes() {
        work.push((path, record.and_then(|it| serde_json::to_string(it).ok())));
        let needed = record.into_iter().flat_map(|record| record.texts());
        texts.extend(needed.filter_map(|id| Some((id, &**checkout.library.made(id)?))));
    }
    if !work.is_empty() || checkout.reads.has_unstored() || progress != checkout.stored_progress {
        checkout.journal.checkpoint(&Checkpoint {
            at: checkout.now,
            work,
            texts,
            reads: &checkout.reads.unstored(),
            progress: progress.clone(),
        })?;
    }
    if (checkout.fleet).peek(|tx| !tx.ledger.checkouts.booked(tx.here).is_empty()) {
        checkout.fleet.defer(leases::forget_booked);
    }
    checkout.stored_progress = progress;
    checkout.authorship.mark_stored();
    checkout.reads.mark_stored();
    checkout.library.forget_made();
    Ok(())
}
