//! Shuts daemons of older formats out of the fleet, and takes over from format 1. That had no record
//! of authorship. It kept a `touch` in the ledger for each session and file with uncommitted saves,
//! and those saves are still in the journal.

use std::collections::BTreeMap;
use std::path::Path;

use leasefs_api::RepoPath;
use leasefs_api::ids::{CheckoutId, EntryId, SessionId};
use leasefs_api::wording::history::{ANOTHER_CHECKOUT, OUTSIDER};
use leasefs_authorship::{FileId, How, Save, State, Texts, Work};
use leasefs_store::{EntryState, Filter, Record};
use serde::Deserialize;

use crate::checkout::Checkout;
use crate::checkpoint;
use crate::committed::{file_at_head, settle_work};
use crate::error::{Result, report};
use crate::history::Landed;
use crate::world::FileContent;

const TOUCH: &str = "touch";

#[derive(Deserialize)]
struct Touch {
    path: RepoPath,
    checkout: CheckoutId,
    session: SessionId,
    first_save: EntryId,
}

/// A daemon of format 1 cannot read this record, so it changes nothing in the fleet and asks for
/// an upgrade. It would otherwise go on taking leases that stand for no authorship.
fn fence() -> Record {
    Record {
        kind: TOUCH.to_owned(),
        key: "format".to_owned(),
        value: Some("\"format 2\"".to_owned()),
    }
}

/// Does nothing once it has succeeded.
pub fn upgrade(checkout: &mut Checkout) -> Result<()> {
    if checkout.checkpoints.is_upgraded() {
        return Ok(());
    }
    let (mut by_path, mut taken) = (BTreeMap::<RepoPath, Vec<Touch>>::new(), Vec::new());
    checkout.fleet.rewrite_records(|records| {
        for record in records.iter().filter(|record| record.kind == TOUCH) {
            let touch = record
                .value
                .as_deref()
                .and_then(|it| serde_json::from_str::<Touch>(it).ok());
            if let Some(touch) = touch.filter(|touch| touch.checkout == checkout.fleet.here) {
                by_path.entry(touch.path.clone()).or_default().push(touch);
                taken.push(Record {
                    value: None,
                    ..record.clone()
                });
            }
        }
        [fence(), leasefs_leases::fence()]
            .into_iter()
            .filter(|it| !records.contains(it))
            .collect()
    })?;
    for (path, mut touches) in by_path {
        touches.sort_by_key(|touch| touch.first_save);
        report(
            "rebuilding a file's authorship",
            rebuild(checkout, &path, &touches),
        );
    }
    checkout.checkpoints.note_upgraded();
    checkpoint::store(checkout)?;
    if !taken.is_empty() {
        checkout.fleet.rewrite_records(|_| taken)?;
    }
    Ok(())
}

fn state_of(checkout: &mut Checkout, found: Option<FileContent>) -> State {
    found.map(|FileContent { text, mode, .. }| FileId {
        text: checkout.history.texts().put(text),
        mode,
    })
}

fn rebuild(checkout: &mut Checkout, path: &Path, touches: &[Touch]) -> Result<()> {
    let (Some(first), Some(last)) = (touches.first(), touches.last()) else {
        return Ok(());
    };
    let entries = checkout.history.journal().find(&Filter {
        states: EntryState::LANDINGS,
        path: Some(path),
        after: Some(EntryId(first.first_save.0.saturating_sub(1))),
        ..Filter::default()
    })?;
    let (at_head, on_disk) = (file_at_head(checkout, path)?, checkout.world.read(path)?);
    let (at_head, on_disk) = (state_of(checkout, at_head), state_of(checkout, on_disk));
    // Its entries have no modes.
    let mode = at_head
        .or(on_disk)
        .map(|file| file.mode)
        .unwrap_or_default();
    let state = |text: Option<_>| text.map(|text| FileId { text, mode });
    let mut work = Work::new(entries.last().map_or(at_head, |it| state(it.before)), None);
    work.is_based = true;
    let has_saves = !entries.is_empty();
    for Landed { entry, details } in entries.into_iter().rev().map(Landed::from) {
        let owner = Some(entry.session).filter(|it| ![OUTSIDER, ANOTHER_CHECKOUT].contains(&&**it));
        let how = if details.by_checkout {
            How::Replace
        } else {
            How::Edit
        };
        work.record(
            state(entry.before),
            Save::new(owner, state(entry.after), how, entry.at),
        );
    }
    // A touch with no save stood for a mode, a symlink or an empty file.
    let [text, text_on_disk] = [work.top(), on_disk].map(|state| state.map(|file| file.text));
    let owner = (!has_saves || text == text_on_disk).then(|| last.session.clone());
    work.record(
        work.top(),
        Save::new(owner, on_disk, How::Edit, checkout.now),
    );
    checkout.authorship.put(path, work);
    settle_work(checkout, path, true).map(drop)
}
