//! Keeping track of who has uncommitted saves in a file.

use super::notify::{Notice, notify};
use crate::api::RepoPath;
use crate::api::wording::notices;
use crate::ids::{EntryId, SessionId};
use crate::leases::saved::Saved;
use crate::leases::state::holds::{Lease, Progress};
use crate::leases::state::touches::Touch;
use crate::leases::transaction::Transaction;

pub fn record_touch(tx: &mut Transaction, session: &SessionId, path: &RepoPath, save: EntryId) {
    tx.ledger
        .touches
        .record(session, path, tx.here, save, tx.now);
}

pub fn clear_touches(tx: &mut Transaction, path: &RepoPath, of: impl Fn(&Touch) -> bool) {
    tx.ledger
        .touches
        .clear(path, |touch| touch.checkout == *tx.here && of(touch));
}

/// A save landed under this lease, and the daemon died before it could say so.
pub fn resume_work(tx: &mut Transaction, lease: &Lease, save: EntryId) {
    tx.ledger
        .holds
        .set_progress(&lease.node.id, Progress::Uncommitted);
    record_touch(tx, &lease.session, &lease.node.path, save);
}

/// Tells the `reverted` peers, and if lines outside any node were lost, every peer with
/// uncommitted saves in the file.
pub fn tell_of_replacement(
    tx: &mut Transaction,
    saved: &Saved,
    lost_lines: bool,
    reverted: &[SessionId],
) {
    let saver = &saved.who.session;
    let touches = tx
        .ledger
        .touches
        .in_file(&saved.path)
        .filter(|touch| lost_lines && touch.checkout == *tx.here);
    let peers: Vec<SessionId> = touches
        .map(|touch| &touch.session)
        .chain(reverted)
        .filter(|peer| *peer != saver)
        .cloned()
        .collect();
    for peer in peers {
        let wording = notices::file_replaced(saver, &saved.path, saved.entry);
        notify(tx, &peer, Notice::new(wording).from(saver));
    }
}
