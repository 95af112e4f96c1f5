//! Changes that reached the disk with no grant: round the mount, in place, or with no text to judge.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::ids::TextId;
use leasefs_api::wording::history::{EntryReason, OUTSIDER};
use leasefs_authorship::FileMode;
use leasefs_host::sessions::Identity;
use leasefs_mount::Treatment;
use leasefs_store::EntryState;

use crate::apply;
use crate::checkout::Checkout;
use crate::committed::file_at_head;
use crate::error::Result;
use crate::history::EntryDetails;
use crate::world::{FileContent, Kind};

/// What is on the disk, after taking in whatever the engine did not put there.
pub fn read(checkout: &mut Checkout, path: &Path) -> Result<Option<FileContent>> {
    let found = checkout.world.read(path)?;
    reconcile(checkout, path, found)
}

/// How the engine comes to look at a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// It needs the file. A difference may date from a time when nothing was mounted.
    Needed,
    /// The front has just seen the file change.
    Reported,
}

/// As [`read`], for one who has just `found` that on the disk.
pub fn reconcile(
    checkout: &mut Checkout,
    path: &Path,
    found: Option<FileContent>,
) -> Result<Option<FileContent>> {
    compare(checkout, path, found, Cause::Needed)
}

fn compare(
    checkout: &mut Checkout,
    path: &Path,
    found: Option<FileContent>,
    cause: Cause,
) -> Result<Option<FileContent>> {
    let has_text = found.as_ref().is_some_and(|it| !it.text.is_empty());
    if checkout.grants.covers(path) || (checkout.file_states.deleted(path).is_some() && !has_text) {
        return Ok(found);
    }
    if let Some(deleted) = checkout.file_states.deleted(path) {
        if deleted.removal.states()[0] == found.as_ref().map(FileContent::id) {
            apply::cancel_pending_delete(checkout, path, None);
        } else {
            apply::settle(checkout, path);
        }
    }
    // A new file is there, empty, from its open on.
    let is_known = |known: Option<TextId>| match known.filter(|it| *it != TextId::of(b"")) {
        Some(known) => found
            .as_ref()
            .is_some_and(|it| TextId::of(&it.text) == known),
        None => !has_text,
    };
    let (known, is_news) = match checkout.history.last_write(path)? {
        Some(last_write) if is_known(last_write.text) => return Ok(found),
        Some(last_write) => {
            let text = last_write
                .text
                .and_then(|id| checkout.history.text(Some(id)).ok());
            (
                text,
                cause == Cause::Reported
                    || checkout.history.is_watched_since(last_write.last.0)
                    || is_held(checkout, path),
            )
        }
        None => match checkout
            .lease_sync
            .last_parsed(path)
            .map(|it| it.text().clone())
        {
            Some(text) if text != crate::world::source_text(found.as_ref()) => (Some(text), true),
            _ => return Ok(found),
        },
    };
    let recorded = checkout.authorship.get(path).and_then(|work| work.top());
    let mode = recorded
        .map(|it| it.mode)
        .or(found.as_ref().map(|it| it.mode));
    let before = known.map(|text| FileContent::new(text, mode.unwrap_or_default()));
    take_in(checkout, path, [before.as_ref(), found.as_ref()], is_news)?;
    Ok(found)
}

fn is_held(checkout: &Checkout, path: &Path) -> bool {
    (checkout.fleet).peek(|tx| leasefs_leases::leases_in(tx, &path.into()).next().is_some())
}

/// What changed while nothing was mounted is no news.
fn take_in(
    checkout: &mut Checkout,
    path: &Path,
    sides: [Option<&FileContent>; 2],
    is_news: bool,
) -> Result<()> {
    let is_in_place = checkout.treatment(path, false) == Treatment::InPlace;
    let who = checkout.open_files.in_place_writer(path).cloned();
    let entry_reason = who
        .as_ref()
        .map_or(EntryReason::WentRound, |_| EntryReason::WrittenInPlace);
    let session = who
        .as_ref()
        .map_or(OUTSIDER.into(), |who| who.session.clone());
    let details = EntryDetails {
        reason: entry_reason.to_string(),
        merged: true,
        is_quiet: is_in_place || !is_news,
        who,
        ..EntryDetails::default()
    };
    let landed = checkout.keep(path, &session, EntryState::Saved, sides, details)?;
    apply::take_in(checkout, landed);
    Ok(())
}

/// The front saw the path change. An empty path stands for any.
pub fn noticed(checkout: &mut Checkout, path: &Path) -> Result<()> {
    apply::note_change(checkout, None, path);
    let kind = checkout.world.kind(path);
    if matches!(kind, None | Some(Kind::Folder)) {
        let mut inside = checkout.lease_sync.parsed_paths();
        inside.retain(|it| it.starts_with(path));
        inside.extend(
            checkout
                .authorship
                .within(path)
                .map(|(it, _)| it.to_owned()),
        );
        for inside in inside.iter().filter(|inside| *inside != path) {
            read(checkout, inside)?;
        }
    }
    if kind == Some(Kind::Folder) {
        checkout.world.forget_rules();
    }
    if !checkout.is_leased(path) || !matches!(kind, None | Some(Kind::File)) {
        return Ok(());
    }
    let last_write = checkout.history.last_write(path)?;
    if last_write.is_some()
        || checkout.lease_sync.last_parsed(path).is_some()
        || checkout.grants.covers(path)
    {
        let found = checkout.world.read(path)?;
        return compare(checkout, path, found, Cause::Reported).map(drop);
    }
    // Nothing is known of it, so what was overwritten is taken to be HEAD's.
    let (before, found) = (file_at_head(checkout, path)?, checkout.world.read(path)?);
    if before.as_ref().map(|it| &it.text) != found.as_ref().map(|it| &it.text) {
        take_in(checkout, path, [before.as_ref(), found.as_ref()], true)?;
    }
    Ok(())
}

/// Records a change that takes no lease, and that the front has already made.
pub fn record_quietly(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    sides: [Option<&FileContent>; 2],
    entry_reason: EntryReason,
) -> Result<()> {
    let details = EntryDetails {
        reason: entry_reason.to_string(),
        merged: true,
        by_checkout: who.checks_out(),
        how: crate::attempt::how(who),
        is_quiet: true,
        who: Some(Arc::clone(who)),
        ..EntryDetails::default()
    };
    let landed = checkout.keep(path, &who.session, EntryState::Saved, sides, details)?;
    apply::take_in(checkout, landed);
    Ok(())
}

pub fn mode_changed(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    old_mode: u32,
) -> Result<()> {
    let is_being_made = (checkout.open_files.writers()).any(|it| it.is_new_file && it.path == path);
    if is_being_made || !checkout.is_governed(path) {
        return Ok(());
    }
    let Some(found) = read(checkout, path)?.filter(|it| !it.is_symlink()) else {
        return Ok(());
    };
    let was_executable = old_mode & libc::S_IXUSR != 0;
    let modes = [FileMode::Regular, FileMode::Executable];
    let before = FileContent {
        mode: modes[usize::from(was_executable)],
        permissions: Some(old_mode & 0o7777),
        ..found.clone()
    };
    let after = FileContent::new(found.text, modes[usize::from(!was_executable)]);
    let sides = [Some(&before), Some(&after)];
    record_quietly(checkout, who, path, sides, EntryReason::ModeChanged)
}
