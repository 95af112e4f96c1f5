//! Changes that reached the disk with no grant: round the mount, in place, or with no text to judge.

use std::path::Path;
use std::sync::Arc;

use leasefs_mount::Treatment;

use super::checkout::Checkout;
use super::committed::file_at_head;
use super::error::Result;
use super::landing;
use super::state::landed::EntryDetails;
use super::world::{Found, Kind};
use crate::api::wording::history::{OUTSIDER, Story};
use crate::authorship::FileMode;
use crate::ids::TextId;
use crate::sessions::Identity;
use crate::store::EntryState;

/// What is on the disk, after taking in whatever the engine did not put there.
pub fn read(checkout: &mut Checkout, path: &Path) -> Result<Option<Found>> {
    let found = checkout.world.read(path)?;
    reconcile(checkout, path, found)
}

/// As [`read`], for one who has just `found` that on the disk.
pub fn reconcile(
    checkout: &mut Checkout,
    path: &Path,
    found: Option<Found>,
) -> Result<Option<Found>> {
    let has_text = found.as_ref().is_some_and(|it| !it.text.is_empty());
    if checkout.grants.covers(path) || (checkout.lives.vacated(path).is_some() && !has_text) {
        return Ok(found);
    }
    if let Some(vacated) = checkout.lives.vacated(path) {
        if vacated.removal.states()[0] == found.as_ref().map(Found::file) {
            landing::fill_vacancy(checkout, path, None);
        } else {
            landing::settle(checkout, path);
        }
    }
    // A new file is there, empty, from its open on.
    let is_known = |known: Option<TextId>| match known.filter(|it| *it != TextId::of(b"")) {
        Some(known) => found
            .as_ref()
            .is_some_and(|it| TextId::of(&it.text) == known),
        None => !has_text,
    };
    let (known, is_news) = match checkout.trails.get(path, &checkout.journal)? {
        Some(trail) if is_known(trail.text) => return Ok(found),
        Some(trail) => {
            let text = trail.text.and_then(|id| checkout.text(Some(id)).ok());
            (
                text,
                trail.last.0 > checkout.first_entry || is_held(checkout, path),
            )
        }
        None => match checkout
            .files
            .peek(path)
            .map(|it| it.version().text().clone())
        {
            Some(text) if text != super::world::source_text(found.as_ref()) => (Some(text), true),
            _ => return Ok(found),
        },
    };
    let recorded = checkout.authorship.get(path).and_then(|work| work.top());
    let mode = recorded
        .map(|it| it.mode)
        .or(found.as_ref().map(|it| it.mode));
    let before = known.map(|text| Found::new(text, mode.unwrap_or_default()));
    take_in(checkout, path, [before.as_ref(), found.as_ref()], is_news)?;
    Ok(found)
}

fn is_held(checkout: &Checkout, path: &Path) -> bool {
    (checkout.fleet).peek(|tx| crate::leases::leases_in(tx, &path.into()).next().is_some())
}

/// What changed while nothing was mounted is no news.
fn take_in(
    checkout: &mut Checkout,
    path: &Path,
    sides: [Option<&Found>; 2],
    is_news: bool,
) -> Result<()> {
    let is_in_place = checkout.treatment(path, false) == Treatment::InPlace;
    let who = checkout.in_place_writers.get(path).cloned();
    let story = who
        .as_ref()
        .map_or(Story::WentRound, |_| Story::WrittenInPlace);
    let session = who
        .as_ref()
        .map_or(OUTSIDER.into(), |who| who.session.clone());
    let details = EntryDetails {
        reason: story.to_string(),
        merged: true,
        is_quiet: is_in_place || !is_news,
        who,
        ..EntryDetails::default()
    };
    let landed = checkout.keep(path, &session, EntryState::Saved, sides, details)?;
    landing::take_in(checkout, landed);
    Ok(())
}

/// The front saw the path change. An empty path stands for any.
pub fn noticed(checkout: &mut Checkout, path: &Path) -> Result<()> {
    landing::note_change(checkout, None, path);
    let kind = checkout.world.kind(path);
    if matches!(kind, None | Some(Kind::Folder)) {
        let mut inside = checkout.files.paths();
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
    let trail = checkout.trails.get(path, &checkout.journal)?;
    if trail.is_some() || checkout.files.peek(path).is_some() || checkout.grants.covers(path) {
        // The front has seen it happen, so it is news however old the last entry is.
        let first_entry = std::mem::take(&mut checkout.first_entry);
        let outcome = read(checkout, path);
        checkout.first_entry = first_entry;
        return outcome.map(drop);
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
    sides: [Option<&Found>; 2],
    story: Story,
) -> Result<()> {
    let details = EntryDetails {
        reason: story.to_string(),
        merged: true,
        by_checkout: who.checks_out(),
        how: super::attempt::how(who),
        is_quiet: true,
        who: Some(Arc::clone(who)),
        ..EntryDetails::default()
    };
    let landed = checkout.keep(path, &who.session, EntryState::Saved, sides, details)?;
    landing::take_in(checkout, landed);
    Ok(())
}

pub fn mode_changed(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    old_mode: u32,
) -> Result<()> {
    let is_being_made = (checkout.writers.values()).any(|it| it.is_new_file && it.path == path);
    if is_being_made || !checkout.is_governed(path) {
        return Ok(());
    }
    let Some(found) = read(checkout, path)?.filter(|it| !it.is_symlink()) else {
        return Ok(());
    };
    let was_executable = old_mode & libc::S_IXUSR != 0;
    let modes = [FileMode::Regular, FileMode::Executable];
    let before = Found {
        mode: modes[usize::from(was_executable)],
        permissions: Some(old_mode & 0o7777),
        ..found.clone()
    };
    let after = Found::new(found.text, modes[usize::from(!was_executable)]);
    let sides = [Some(&before), Some(&after)];
    record_quietly(checkout, who, path, sides, Story::ModeChanged)
}
