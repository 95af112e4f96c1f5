//! Finds the peers that a save costs something which no lease covers: an import that they added or
//! use, a comment of theirs, their entry in a lock file, or a change that an old copy takes back.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_authorship::views;
use leasefs_syntax::nodes::{Role, Version, text};
use leasefs_syntax::verdict::NodeChange;
use rustc_hash::FxHashSet;

use crate::checkout::Checkout;
use crate::committed::settle_work;
use crate::error::Result;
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

/// The peers with uncommitted lines, still there in `before`, that `is_hit` picks.
fn owners_of(
    checkout: &mut Checkout,
    saver: &SessionId,
    path: &Path,
    before: &[u8],
    is_hit: impl Fn(&[u8]) -> bool,
) -> Result<Vec<SessionId>> {
    let Some(work) = settle_work(checkout, path, false)? else {
        return Ok(Vec::new());
    };
    let present: Set = lines(before).collect();
    let mut owners = Vec::new();
    for (owner, added) in
        views::added_lines(&work, &|it| it != saver, &mut checkout.history.texts())?
    {
        if lines(&added).any(|it| present.contains(it) && is_hit(it)) && !owners.contains(&owner) {
            owners.push(owner);
        }
    }
    Ok(owners)
}

fn has_peers(checkout: &Checkout, saver: &SessionId, path: &Path) -> bool {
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
    owners_of(checkout, saver, path, before.text(), |line| {
        comments.contains(line) || words(line).any(|word| names.contains(word))
    })
}

/// For a file that belongs to its last writer.
pub fn in_unleased(
    checkout: &mut Checkout,
    saver: &SessionId,
    path: &Path,
    [before, after]: [&[u8]; 2],
) -> Result<Vec<SessionId>> {
    if !has_peers(checkout, saver, path) {
        return Ok(Vec::new());
    }
    let gone = lost(lines(before), lines(after));
    owners_of(checkout, saver, path, before, |line| gone.contains(line))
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
