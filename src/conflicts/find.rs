//! Compares changes. Each rule goes through an index, so the cost follows the number of changed
//! files and not the number of pairs.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::wording::conflicts::{Breakage, Finding, Place};
use leasefs_api::{Conflict, RepoPath};
use leasefs_syntax::nodes::{Reference, Signature, text};

use crate::diff::{Broken, ChangedNode, FileDiff, parse};
use crate::numbers::{is_sequence, number_of, title};
use crate::reverts::fingerprint;
use crate::scope::needs_imports;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It has yet to land.
    Open,
    /// It is in the commit that the others start from, so it can only break them.
    Committed,
}

pub struct Change {
    /// A workspace's, a session's or a branch's.
    pub name: String,
    pub stage: Stage,
    pub files: BTreeMap<PathBuf, Arc<FileDiff>>,
}

/// What the rules ask about changes, by their places in the list.
pub trait Repository {
    /// Whether the two will meet, as rivals for example never do.
    fn will_meet(&self, pair: [usize; 2]) -> bool;
    /// Whether the two are uncommitted work in one checkout.
    fn shares_tree(&self, pair: [usize; 2]) -> bool;
    /// Whether a change of this node by both is a conflict.
    fn is_contested(&self, pair: [usize; 2], node: &ChangedNode) -> bool;
    /// The file at the last commit that both have.
    fn common_text(&self, pair: [usize; 2], path: &Path) -> Option<Arc<[u8]>>;
    /// The names in a folder at that commit.
    fn common_names(&self, pair: [usize; 2], folder: &Path) -> Vec<String>;
}

pub(crate) type Found = Vec<([usize; 2], Conflict)>;

/// Each conflict, with the places of its two changes.
pub fn find(changes: &[Change], repository: &dyn Repository) -> Found {
    let mut found = same_nodes(changes, repository);
    found.extend(broken_references(changes, repository));
    found.extend(same_numbers(changes, repository));
    found.extend(crate::needs::needs_peers(changes, repository));
    found
}

pub(crate) fn files(changes: &[Change]) -> impl Iterator<Item = (usize, &FileDiff)> {
    let places = changes.iter().enumerate();
    places.flat_map(|(place, change)| change.files.values().map(move |file| (place, &**file)))
}

fn pairs<T>(group: &[(usize, T)]) -> impl Iterator<Item = ([usize; 2], [&T; 2])> {
    group.iter().enumerate().flat_map(|(at, (one, first))| {
        (group[at + 1..].iter()).map(move |(other, second)| ([*one, *other], [first, second]))
    })
}

fn names(changes: &[Change], pair: [usize; 2]) -> [&str; 2] {
    pair.map(|place| changes[place].name.as_str())
}

fn same_nodes(changes: &[Change], repository: &dyn Repository) -> Found {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for (place, file) in files(changes).filter(|it| changes[it.0].stage == Stage::Open) {
        for node in file.nodes.iter().filter(|it| it.before != it.after) {
            by_node
                .entry((file.path(), &node.address))
                .or_default()
                .push((place, node));
        }
    }
    let (mut found, mut common) = (Vec::new(), HashMap::new());
    for ((path, address), group) in by_node {
        for (pair, [one, other]) in pairs(&group) {
            let builds_on = |one: &ChangedNode, other: &ChangedNode| one.before == other.after;
            if pair[0] == pair[1]
                || one.after == other.after
                || builds_on(one, other)
                || builds_on(other, one)
                || !repository.will_meet(pair)
                || !repository.is_contested(pair, one)
            {
                continue;
            }
            // One may have merged the other's branch, and gone on from there.
            let common = (common.entry((pair, path)))
                .or_insert_with(|| parse(path, repository.common_text(pair, path)));
            let shared = fingerprint(common, address);
            if shared.is_none() || (shared != one.after && shared != other.after) {
                let finding = Finding::SameNode { address };
                found.push((pair, finding.conflict(names(changes, pair), path)));
            }
        }
    }
    found
}

pub(crate) fn place_of(file: &FileDiff, at: usize) -> (RepoPath, usize) {
    (
        file.path().as_path().into(),
        text::newlines(&file.scope.text[..at]) + 1,
    )
}

fn broken_references(changes: &[Change], repository: &dyn Repository) -> Found {
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for (place, file) in files(changes) {
        for broken in &file.broken {
            by_name
                .entry(&broken.definition.name)
                .or_default()
                .push((place, file, broken));
        }
    }
    let mut found = Vec::new();
    for (caller, file) in files(changes) {
        let mut told = Vec::new();
        for call in &file.calls {
            for &(breaker, home, broken) in by_name.get(&*call.name).into_iter().flatten() {
                let (pair, subject) = ([breaker, caller], (breaker, &broken.address));
                if breaker == caller
                    || told.contains(&subject)
                    || !breaks(
                        [&changes[breaker], &changes[caller]],
                        (home, broken),
                        (file, call),
                    )
                    || !repository.will_meet(pair)
                {
                    continue;
                }
                told.push(subject);
                let name = &broken.definition.name;
                let written = |all: &[Signature]| {
                    format!("{name}{}", all.first().map_or("()", |it| it.text.as_str()))
                };
                let (new, (path, line)) = (written(&broken.new), place_of(file, call.at));
                let finding = Finding::BrokenReference {
                    address: &broken.address,
                    old: &written(&broken.old),
                    how: match (&broken.renamed_to, broken.new.is_empty()) {
                        (_, false) => Breakage::Changed(&new),
                        (Some(to), true) => Breakage::Renamed(to),
                        (None, true) => Breakage::Removed,
                    },
                    call: Place { path: &path, line },
                    code: &line_at(file, call.at),
                };
                found.push((pair, finding.conflict(names(changes, pair), home.path())));
            }
        }
    }
    found
}

fn line_at(file: &FileDiff, at: usize) -> String {
    let rest = &file.scope.text[text::line_start(&file.scope.text, at)..];
    String::from_utf8_lossy(text::lines(rest).next().unwrap_or_default().trim_ascii()).into_owned()
}

/// Whether the call would have worked before the first change, and does not after it.
fn breaks(
    [breaker, caller]: [&Change; 2],
    (home, broken): (&FileDiff, &Broken),
    (file, call): (&FileDiff, &Reference),
) -> bool {
    let fits = |signatures: &[Signature]| {
        let mut signatures = signatures.iter();
        signatures.any(|it| {
            call.arguments
                .as_ref()
                .is_none_or(|given| it.accepts(given))
        })
    };
    let definition = &broken.definition;
    // Then the two change one node, and whoever settles that will see the call.
    let is_changed_by_both = caller.files.get(home.path()).is_some_and(|own| {
        own.broken.iter().any(|it| it.definition == *definition) || own.added.contains(definition)
    });
    let is_moved = || {
        let mut added = breaker.files.values().flat_map(|it| &it.added);
        let follows = definition.owner.is_some()
            || !needs_imports(home.scope.family)
            || breaker.files.contains_key(file.path());
        broken.new.is_empty() && follows && added.any(|it| it.name == definition.name)
    };
    home.scope.family == file.scope.family
        && fits(&broken.old)
        && !fits(&broken.new)
        && !is_changed_by_both
        && file.scope.means(call, definition, home.path())
        && !is_moved()
}

fn same_numbers(changes: &[Change], repository: &dyn Repository) -> Found {
    let mut by_number = BTreeMap::<_, Vec<(usize, &str)>>::new();
    for (place, file) in files(changes).filter(|it| it.1.is_new) {
        // A step may be a folder, as in `0004_tags/up.sql`.
        for path in file.path().ancestors() {
            let name = path
                .file_name()
                .and_then(|it| it.to_str())
                .unwrap_or_default();
            if let Some((folder, number)) = path.parent().zip(number_of(name)) {
                let group = by_number.entry((folder, number)).or_default();
                if group.last().is_none_or(|last| last.0 != place) {
                    group.push((place, name));
                }
            }
        }
    }
    let mut found = Vec::new();
    for ((folder, number), group) in by_number {
        for (pair, [one, other]) in pairs(&group) {
            if title(one) == title(other) || !repository.will_meet(pair) {
                continue;
            }
            let known = repository.common_names(pair, folder);
            if is_sequence(&known) && !known.iter().any(|it| it == one || it == other) {
                let finding = Finding::SameNumber {
                    number,
                    names: [one, other],
                };
                found.push((pair, finding.conflict(names(changes, pair), folder)));
            }
        }
    }
    found
}
