//! Finds the peers that a save costs something which no lease covers: an import that they added or
//! use, a comment of theirs, their entry in a lock file, or a change that an old copy takes back.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::hints::Hint;
use leasefs_api::wording::work::{link_in_use, mode_taken_back};
use leasefs_authorship::{FileMode, Work, views};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_leases as leases;
use leasefs_syntax::nodes::{Role, Version, text};
use leasefs_syntax::verdict::NodeChange;
use rustc_hash::FxHashSet;

use crate::admission;
use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::error::{Result, report};
use crate::history::Landed;
use crate::lease_sync::ParsedFile;
use crate::state::reads::Read;

type Set<'a> = FxHashSet<&'a [u8]>;

/// Without the comma that comes and goes with the next entry.
fn lines(source: &[u8]) -> impl Iterator<Item = &[u8]> {
    let bare = |line| <[u8]>::trim_ascii(line);
    let lines = text::lines(source)
        .map(bare)
        .map(|it| it.strip_suffix(b",").unwrap_or(it));
    lines.filter(|line| line.iter().copied().any(text::is_word_byte))
}

fn words(source: &[u8]) -> impl Iterator<Item = &[u8]> {
    text::tokens(source).filter(|token| text::is_word_byte(token[0]))
}

fn lost<'a>(
    before: impl Iterator<Item = &'a [u8]>,
    after: impl Iterator<Item = &'a [u8]>,
) -> Set<'a> {
    let mut lost: Set = before.collect();
    after.for_each(|kept| _ = lost.remove(kept));
    lost
}

/// The peers with uncommitted lines that `is_hit` picks.
fn owners_of(
    checkout: &mut Checkout,
    saver: &SessionId,
    path: &Path,
    is_hit: impl Fn(&[u8]) -> bool,
) -> Result<Vec<SessionId>> {
    let Some(work) = settle_work(checkout, path, false)? else {
        return Ok(Vec::new());
    };
    let is_wanted = |added: &[u8]| lines(added).any(&is_hit);
    let mut owners = views::owners_of_lines(&work, is_wanted, &mut checkout.history.texts())?;
    owners.retain(|it| it != saver);
    Ok(owners)
}

pub fn has_peers(checkout: &Checkout, saver: &SessionId, path: &Path) -> bool {
    let work = checkout.authorship.get(path);
    work.is_some_and(|work| work.claimants().any(|owner| owner != saver))
}

pub fn outside_nodes(
    checkout: &mut Checkout,
    saver: &SessionId,
    path: &Path,
    [before, after]: [&Version; 2],
) -> Result<Vec<SessionId>> {
    fn loose(version: &Version, role: Role) -> impl Iterator<Item = &[u8]> {
        let parts = version
            .parts()
            .filter(move |it| it.shape().role == role && !it.is_node());
        parts.map(|part| part.head())
    }
    if !has_peers(checkout, saver, path) {
        return Ok(Vec::new());
    }
    let imported = |version| loose(version, Role::Import).flat_map(words);
    let commented = |version| loose(version, Role::Prose).flat_map(lines);
    let names = lost(imported(before), imported(after));
    let mut comments = lost(commented(before), commented(after));
    if !comments.is_empty() {
        // A comment may only have joined the node below it.
        comments = lost(comments.into_iter(), lines(after.text()));
    }
    if names.is_empty() && comments.is_empty() {
        return Ok(Vec::new());
    }
    owners_of(checkout, saver, path, |line| {
        comments.contains(line) || words(line).any(|word| names.contains(word))
    })
}

/// For a file that belongs to its last writer, or a saver that cannot have seen what it replaces.
pub fn in_lines(
    checkout: &mut Checkout,
    saver: &SessionId,
    path: &Path,
    [before, after]: [&[u8]; 2],
) -> Result<Vec<SessionId>> {
    if !has_peers(checkout, saver, path) || after.starts_with(before) {
        return Ok(Vec::new());
    }
    let gone = lost(lines(before), lines(after));
    owners_of(checkout, saver, path, |line| gone.contains(line))
}

/// The peers who changed the symlink that is there now.
pub fn of_symlink(checkout: &Checkout, who: &Identity, path: &Path) -> Vec<SessionId> {
    let is_link = |work: &&Work| work.top().is_some_and(|it| it.mode == FileMode::Symlink);
    let work = checkout.authorship.get(path).filter(is_link);
    let owners = work.into_iter().flat_map(Work::owners);
    owners.filter(|it| who.is_peer_of(it)).cloned().collect()
}

/// A symlink has no node to lease, so replacing a peer's is refused once.
pub fn guard_symlink(checkout: &mut Checkout, who: &Identity, path: &Path) -> Result<()> {
    if who.origin == Origin::Person || who.checks_out() {
        return Ok(());
    }
    for owner in of_symlink(checkout, who, path) {
        let refusal = link_in_use(&path.into(), &owner, checkout.now);
        let is_repeated = (checkout.refusals.last(&who.session))
            .is_some_and(|it| it.path == refusal.path && it.reason == refusal.reason);
        admission::check(checkout, who, path, |tx| {
            match !is_repeated && leases::is_protected(tx, &owner) && leases::is_at_work(tx, &owner)
            {
                true => {
                    Err(leases::refuse_over_work(tx, who, (&owner, None), refusal.clone()).into())
                }
                false => Ok(()),
            }
        })?;
    }
    Ok(())
}

/// A `chmod` has happened by the time that the engine hears of it, so both sides can only be told.
pub fn tell_of_mode(checkout: &mut Checkout, landed: &Landed) {
    let Landed { entry, details } = landed;
    let Some(who) = details.who.as_ref().filter(|it| !it.checks_out()) else {
        return;
    };
    let is_chmod = matches!(landed.states(), [Some(old), Some(new)] if old.mode != new.mode);
    if !is_chmod || !has_peers(checkout, &who.session, &entry.path) {
        return;
    }
    let work = report(
        "settling a file's work",
        settle_work(checkout, &entry.path, false),
    )
    .flatten();
    for owner in work
        .iter()
        .flat_map(views::mode_changers)
        .filter(|it| who.is_peer_of(it))
    {
        let wording = mode_taken_back(&who.session, &entry.path, owner, entry.id);
        checkout.tell(
            who,
            Hint::Warning(&format!("{}; {}", wording.detail, wording.action)),
        );
        let (by, owner) = (who.session.clone(), owner.clone());
        (checkout.fleet).defer(move |tx| leases::tell_of_git(tx, &by, &owner, &wording));
    }
}

/// A file that is replaced as written is merged with nothing. If it puts nodes back as they were
/// in the saver's copy, these peers have saved since that copy.
pub fn by_old_copy(
    file: &ParsedFile,
    saver: &SessionId,
    reads: &[Read],
    changes: &[NodeChange],
) -> Vec<SessionId> {
    let place_of = |read: &Read| {
        file.earlier
            .iter()
            .position(|it| it.numbers.contains(&read.version))
    };
    let Some([copy, since @ ..]) = reads
        .iter()
        .rev()
        .find_map(place_of)
        .map(|at| &file.earlier[at..])
    else {
        return Vec::new();
    };
    let is_stale_node =
        |it: &NodeChange| copy.version.node(&it.id).map(|node| node.fingerprint) == it.after;
    let savers = since
        .iter()
        .chain([&file.current])
        .flat_map(|it| it.by.clone());
    savers
        .filter(|it| it != saver && changes.iter().any(is_stale_node))
        .collect()
}
