//! Reads a file's versions back from the journal into memory.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::EntryId;
use leasefs_authorship::Text;
use leasefs_host::policy::Policy;
use leasefs_leases as leases;
use leasefs_leases::timers::later;
use leasefs_store::{EntryState, Filter};
use leasefs_syntax::nodes::{NodeId, Version};

use super::parsed_file::{FEWEST_VERSIONS, NEVER, ParsedFile, Revision};
use crate::checkout::Checkout;
use crate::error::Result;
use crate::history::Landed;
use crate::world::source_text;

/// A saver that has read nothing is compared with the oldest of this many recent versions too.
const MOST_SEARCHED: u32 = 5_000;

/// The file as the ledger knows it, which is without what is still in the backlog.
pub fn file<'c>(checkout: &'c mut Checkout, path: &Path) -> Result<&'c mut ParsedFile> {
    if checkout.lease_sync.files.peek(path).is_some() {
        return cached(checkout, path);
    }
    let next = next_change(checkout, path);
    file_before(checkout, path, next.as_ref())
}

/// A copy of [`file`], for work that needs no earlier versions. If it is not in memory it stays
/// out, since such work may pass over thousands of files.
pub fn snapshot(checkout: &mut Checkout, path: &Path) -> Result<ParsedFile> {
    if let Some(file) = checkout.lease_sync.files.peek(path) {
        return Ok(file.clone());
    }
    let next = next_change(checkout, path);
    Ok(load_current(checkout, path, next.as_ref())?.0)
}

fn next_change(checkout: &Checkout, path: &Path) -> Option<Landed> {
    (checkout.lease_sync.backlog.first_landing(path))
        .or_else(|| checkout.file_states.deleted(path).map(|it| &it.removal))
        .or_else(|| checkout.grants.landing_at(path))
        .cloned()
}

/// As [`file`], where `next` is the first change that the ledger has yet to hear of.
pub fn file_before<'c>(
    checkout: &'c mut Checkout,
    path: &Path,
    next: Option<&Landed>,
) -> Result<&'c mut ParsedFile> {
    if checkout.lease_sync.files.peek(path).is_none() {
        let file = load(checkout, path, next)?;
        checkout.lease_sync.files.insert(path, file);
    }
    cached(checkout, path)
}

fn cached<'c>(checkout: &'c mut Checkout, path: &Path) -> Result<&'c mut ParsedFile> {
    Ok((checkout.lease_sync.files.get(path))
        .ok_or_else(|| io::Error::from(io::ErrorKind::NotFound))?)
}

/// Newest first.
fn landings(checkout: &Checkout, path: &Path, before: EntryId, limit: u32) -> Result<Vec<Landed>> {
    let entries = checkout.history.journal().find(&Filter {
        states: EntryState::LANDINGS,
        path: Some(path),
        before: Some(before),
        limit,
        ..Filter::default()
    })?;
    Ok(entries.into_iter().map(Landed::from).collect())
}

/// A file with no earlier versions, and its last landings.
fn load_current(
    checkout: &mut Checkout,
    path: &Path,
    next: Option<&Landed>,
) -> Result<(ParsedFile, Vec<Landed>)> {
    let text = match next {
        Some(next) => checkout.history.text(next.sources()[0])?,
        None => source_text(checkout.world.read(path)?.as_ref()),
    };
    let before = next.map_or(NEVER, |next| next.entry.id);
    let history = landings(checkout, path, before, FEWEST_VERSIONS as u32 + 1)?;
    let mut version = outline(checkout, path, text, &history)?;
    let has_address = |address: &str| version.node_by_address(address).is_some();
    let names = (checkout.fleet).peek(|tx| leases::names_for(tx, path, &has_address));
    version.relabel(&|address| names.alias(address));
    let file = ParsedFile::new(names, revision(Arc::new(version), history.first()));
    Ok((file, history))
}

fn load(checkout: &mut Checkout, path: &Path, next: Option<&Landed>) -> Result<ParsedFile> {
    let (mut file, history) = load_current(checkout, path, next)?;
    let (now, window) = (checkout.now, checkout.policy().window);
    let is_recent = |landed: &Landed| now < later(landed.entry.at, window);
    let recent = history.iter().take(FEWEST_VERSIONS);
    for (place, landed) in recent.take_while(|it| is_recent(it)).enumerate() {
        let text = checkout.history.text(landed.sources()[0])?;
        file.recall(replaced_by(&file, &history, place, text));
        let session = &landed.entry.session;
        let is_its_last = history[..place]
            .iter()
            .all(|it| it.entry.session != *session);
        if let Some(written) = landed.details.written.filter(|_| is_its_last)
            && let Ok(written) = checkout.history.text(Some(written))
        {
            let draft = (file.read_as(written), landed.entry.at);
            file.own_drafts.insert(session.clone(), draft);
        }
    }
    if history.len() > FEWEST_VERSIONS && history.last().is_some_and(is_recent) {
        let before = next.map_or(NEVER, |next| next.entry.id);
        let all = landings(checkout, path, before, MOST_SEARCHED)?;
        if let Some(oldest) = all.iter().rposition(is_recent) {
            let text = checkout.history.text(all[oldest].sources()[0])?;
            file.recall(replaced_by(&file, &all, oldest, text));
        }
    }
    Ok(file)
}

/// The version that `made_by` made.
pub fn revision(version: Arc<Version>, made_by: Option<&Landed>) -> Revision {
    Revision {
        version,
        numbers: made_by.map(|it| it.entry.id).unwrap_or_default()..NEVER,
        by: made_by.map(|it| it.entry.session.clone()),
        as_written: made_by.is_some_and(|it| !it.details.merged),
        replaced_at: None,
        is_recalled: false,
    }
}

/// Broken syntax is read against the last text that parsed, as it was when it was saved.
fn outline(
    checkout: &mut Checkout,
    path: &Path,
    text: Text,
    history: &[Landed],
) -> Result<Version> {
    let by_address = &mut |address: &str, _| NodeId::from(address);
    if checkout.policy().is_whole(path) {
        return Ok(Version::first_whole(path, text, by_address));
    }
    let version = Version::first(path, text.clone(), by_address);
    let older = history.iter().filter_map(|landed| landed.sources()[0]);
    for older in (older.take(FEWEST_VERSIONS / 2)).take_while(|_| version.syntax_errors() > 0) {
        let older = Version::first(path, checkout.history.text(Some(older))?, by_address);
        if older.syntax_errors() < version.syntax_errors() {
            let mut version = older.next(text, by_address);
            version.relabel(&|address| Some(address.into()));
            return Ok(version);
        }
    }
    Ok(version)
}

/// The version that the landing at `place` replaced, which had `text`.
fn replaced_by(file: &ParsedFile, history: &[Landed], place: usize, text: Text) -> Revision {
    let (landed, made_by) = (&history[place], history.get(place + 1));
    let maker = made_by.filter(|it| it.entry.after == landed.entry.before);
    Revision {
        numbers: made_by.map(|it| it.entry.id).unwrap_or_default()..landed.entry.id,
        replaced_at: Some(landed.entry.at),
        ..revision(file.read_as(text), maker)
    }
}

/// Drops the files that `files.whole` has come to name, or no longer does. Their holders keep them.
pub fn apply_whole_files(checkout: &mut Checkout, old: &Policy) {
    let new = checkout.policy();
    let differs = |path: &Path| old.is_whole(path) != new.is_whole(path);
    for path in checkout
        .lease_sync
        .files
        .paths()
        .iter()
        .filter(|path| differs(path))
    {
        checkout.lease_sync.files.forget(path);
    }
    let held: BTreeSet<RepoPath> = checkout.fleet.peek(|tx| {
        let paths = tx.ledger.holds.iter().map(|lease| &lease.node.path);
        paths.filter(|path| differs(path)).cloned().collect()
    });
    (checkout.fleet).defer(move |tx| held.iter().for_each(|path| leases::cover_file(tx, path)));
}

/// Brings a version that a saver started from back into memory, however old it is.
pub fn recall(checkout: &mut Checkout, path: &Path, number: EntryId) -> Result<()> {
    let known = super::file(checkout, path)?;
    if known.knows(number) {
        return Ok(());
    }
    let after_current = EntryId(known.current.numbers.start.0 + 1);
    let history = landings(checkout, path, after_current, MOST_SEARCHED)?;
    if let Some(place) = history.iter().rposition(|it| it.entry.id > number) {
        let text = checkout.history.text(history[place].sources()[0])?;
        let file = file(checkout, path)?;
        let mut replaced = replaced_by(file, &history, place, text);
        replaced.numbers.start = replaced.numbers.start.min(number);
        replaced.is_recalled = true;
        file.recall(replaced);
    }
    Ok(())
}
