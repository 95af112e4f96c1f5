//! Finds where a workspace's commits take back work that its base gained after the workspace began.

use std::path::Path;

use leasefs_api::Conflict;
use leasefs_api::ids::CommitId;
use leasefs_api::wording::conflicts::Finding;
use leasefs_authorship::Text;
use leasefs_conflicts::{FileDiff, reverted};
use leasefs_store::{EntryState, Filter};

use super::branches::{self, text_at};
use super::sides::Side;
use crate::checkout::Checkout;
use crate::siblings;

/// So many of the base's commits, and of a file's saves, are searched.
const MOST_COMMITS: usize = 200;
const MOST_VERSIONS: usize = 16;

pub fn of<'d>(
    checkout: &mut Checkout,
    side: &Side,
    diffs: impl Iterator<Item = &'d FileDiff>,
) -> Vec<Conflict> {
    let Some(record) = &side.git.workspace else {
        return Vec::new();
    };
    let Some(start) = branches::merge_base(checkout, [&record.start.as_str().into(), &side.from])
    else {
        return Vec::new();
    };
    let gained = branches::changed_paths(checkout, [&start, &side.from]);
    let committed = branches::changed_paths(checkout, [&side.from, &side.to]);
    let suspects = diffs.filter(|it| gained.contains(it.path()) && committed.contains(it.path()));
    let conflict = |diff: &FileDiff| {
        let path = diff.path();
        // Only its own daemon has the workspace's history.
        let seen = siblings::with(checkout, &side.checkout, |it| versions_seen(it, path))?;
        let addresses = reverted(
            path,
            diff,
            &older_versions(checkout, path, [&start, &side.from]),
            &seen,
        );
        let addresses = &Vec::from_iter(addresses.iter().map(|it| &**it));
        (!addresses.is_empty())
            .then(|| Finding::RevertsBase { addresses }.conflict([&side.name, &record.base], path))
    };
    suspects.filter_map(conflict).collect()
}

fn older_versions(
    checkout: &Checkout,
    path: &Path,
    [start, end]: [&CommitId; 2],
) -> Vec<Option<Text>> {
    let parent = |commit: &CommitId| {
        checkout
            .world
            .repository()?
            .parents(commit)
            .ok()?
            .into_iter()
            .next()
    };
    let commits = std::iter::successors(parent(end), parent).take(MOST_COMMITS);
    let commits = commits.take_while(|it| it != start);
    let mut texts = Vec::from_iter(commits.map(|it| text_at(checkout, &it, path)));
    texts.dedup();
    texts.truncate(MOST_VERSIONS);
    texts.push(text_at(checkout, start, path));
    texts
}

/// What the file has been in the workspace itself.
fn versions_seen(checkout: &mut Checkout, path: &Path) -> Vec<Option<Text>> {
    let filter = Filter {
        states: EntryState::LANDINGS,
        path: Some(path),
        ..Filter::default()
    };
    let entries = checkout.history.journal().find(&filter).unwrap_or_default();
    let is_by_git = |entry: &leasefs_store::Entry| {
        crate::history::Landed::from(entry.clone())
            .details
            .by_checkout
    };
    // The base's text arrives by git's hand, however many saves came after that.
    let (by_git, saves): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_by_git);
    let entries = [by_git, saves].map(|it| it.into_iter().take(MOST_VERSIONS));
    let mut ids = Vec::from_iter(
        entries
            .into_iter()
            .flatten()
            .flat_map(|it| [it.after, it.before]),
    );
    ids.dedup();
    ids.into_iter()
        .filter_map(|id| checkout.history.text(id).ok())
        .map(Some)
        .collect()
}
