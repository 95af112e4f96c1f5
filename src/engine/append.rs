//! An append to a long file by a session that is alone in it. This costs what it adds, where any other
//! save reads and hashes the whole file.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::FileMode;
use leasefs_api::wording::history::EntryReason;
use leasefs_authorship::How;
use leasefs_leases as leases;
use leasefs_mount::protocol::LARGEST_TEXT;

use crate::attempt::Attempt;
use crate::checkout::Checkout;
use crate::error::Result;
use crate::history::{EntryDetails, LONG_TEXT};
use crate::save;
use crate::state::grants::Step;

/// `None` where it has to go the way of [`save::plan`].
pub fn plan(
    checkout: &mut Checkout,
    attempt: &Attempt,
    path: &Path,
    added: &[u8],
) -> Result<Option<Step>> {
    let who = &attempt.who;
    let is_plain = attempt.how == How::Edit && who.git.is_none() && !attempt.writer_died;
    let is_long = |&(size, _): &(u64, u32)| {
        size >= LONG_TEXT as u64 && (size + 1..=LARGEST_TEXT).contains(&(size + added.len() as u64))
    };
    let file = checkout.world.size_and_permissions(path).filter(is_long);
    let Some((size, permissions)) = file.filter(|_| is_plain) else {
        return Ok(None);
    };
    // A refusal comes from there too, since it keeps the whole text as a draft.
    if !checkout.is_governed(path)
        || checkout.file_states.deleted(path).is_some()
        || save::needs_verdict(checkout, attempt, path)?
        || (checkout.fleet).peek(|tx| leases::admit_writer(tx, who, path).is_err())
    {
        return Ok(None);
    }
    let details = EntryDetails {
        reason: EntryReason::Changed {
            git: None,
            nodes: &[],
        }
        .to_string(),
        merged: true,
        who: Some(Arc::clone(who)),
        modes: [FileMode::of_permissions(permissions); 2],
        permissions: Some(permissions),
        is_locked: checkout.open_files.is_locked_by(&who.session, path),
        ..EntryDetails::default()
    };
    let (history, now) = (&mut checkout.history, checkout.now);
    let landed = history.add_append(now, path, &who.session, (size, added), details)?;
    Ok(landed.map(|landed| Step {
        landed: Some(landed),
        ..Step::at(path)
    }))
}
