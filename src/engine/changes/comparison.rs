//! Keeps the list of conflicts up to date, a slice at a time, so that no save waits long for it.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::Conflict;
use leasefs_api::ids::{CheckoutId, CommitId, TextId};
use leasefs_api::wording::conflicts::too_large_to_compare;
use leasefs_conflicts::{Change, ChangedNode, FileDiff, Interest, Stage};
use leasefs_host::sessions::acts_for;
use leasefs_leases::timers::later;
use leasefs_leases::{self as leases, StoredConflict};
use rustc_hash::FxBuildHasher;

use super::branches::{self, text_at};
use super::reverts;
use super::sides::{self, Kind, Side};
use crate::checkout::Checkout;
use crate::error::report;

const PERIOD: Duration = Duration::from_millis(200);
/// Of a change with more files, only those that could meet another change are parsed.
const LARGE_CHANGE: usize = 500;
/// The work of one slice, where reading a file counts one.
const SLICE: usize = 256;
const PARSING: usize = 16;

#[derive(Default)]
pub struct Progress {
    due: Timestamp,
    /// The members' stamps at the last look, and when the list was last complete.
    seen: Vec<u64>,
    listed: Vec<u64>,
    members: BTreeMap<CheckoutId, Member>,
    /// Workspaces that left their base at one commit share its diffs.
    diffs: HashMap<(PathBuf, [Option<TextId>; 2]), Arc<FileDiff>>,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Member {
    stamp: u64,
    sides: Vec<Read>,
    reverts: Option<Vec<Conflict>>,
}

/// A side, and the files of it that have been read.
struct Read {
    side: Side,
    files: BTreeMap<PathBuf, File>,
    /// What was wanted of it when it was last read to the end.
    complete: Option<u64>,
    /// Where the last slice stopped. The next starts there, and comes round to the files before.
    next: PathBuf,
}

struct File {
    stamp: u64,
    after: Option<TextId>,
    /// `None` for one that cannot be in a conflict.
    diff: Option<Arc<FileDiff>>,
}

impl Read {
    fn is_large(&self) -> bool {
        self.side.paths.len() > LARGE_CHANGE
    }

    /// The same for the same content, whether or not it is committed.
    fn digest(&self) -> u64 {
        let changed = self.files.iter().filter(|it| it.1.diff.is_some());
        match self.is_large() {
            true => FxBuildHasher.hash_one(&self.side.paths),
            false => {
                FxBuildHasher.hash_one(Vec::from_iter(changed.map(|(path, it)| (path, it.after))))
            }
        }
    }

    fn stored(&self) -> leases::Side {
        leases::Side {
            name: self.side.name.clone(),
            checkout: self.side.checkout.clone(),
            is_workspace: self.side.kind == Kind::Workspace,
            digest: None,
        }
    }
}

/// Tells whether there is more to do. It waits until the saves have paused.
pub fn compare_when_due(checkout: &mut Checkout) -> bool {
    let (shared, now) = (std::rc::Rc::clone(&checkout.siblings), checkout.now);
    let mut progress = shared.comparisons.progress.borrow_mut();
    // The clock may have been set back.
    if now < progress.due && progress.due <= later(now, PERIOD) {
        return false;
    }
    let members = sides::members(checkout);
    let stamps = Vec::from_iter(members.iter().map(|it| it.stamp));
    let has_paused = std::mem::replace(&mut progress.seen, stamps) == progress.seen;
    let is_busy =
        has_paused && checkout.fleet.trouble().is_none() && !progress.advance(checkout, &members);
    // Each engine of the mount gets the tick, and one slice is enough.
    progress.due = later(
        now,
        if is_busy {
            Duration::from_millis(1)
        } else {
            PERIOD
        },
    );
    is_busy
}

/// Does one slice, and tells whether the ledger's list is now up to date.
pub fn compare(checkout: &mut Checkout) -> bool {
    let shared = std::rc::Rc::clone(&checkout.siblings);
    let members = sides::members(checkout);
    checkout.fleet.trouble().is_some()
        || shared
            .comparisons
            .progress
            .borrow_mut()
            .advance(checkout, &members)
}

pub fn warnings(checkout: &Checkout) -> Vec<String> {
    checkout
        .siblings
        .comparisons
        .progress
        .borrow()
        .warnings
        .clone()
}

/// The workspace or session of this name, with the digest of its change.
pub fn side_named(checkout: &Checkout, name: &str) -> Option<leases::Side> {
    let progress = checkout.siblings.comparisons.progress.borrow();
    let named = progress
        .reads()
        .filter(|it| it.side.name == name && it.side.kind <= Kind::Session);
    let read = named.min_by_key(|it| it.side.kind)?;
    Some(leases::Side {
        digest: Some(read.digest()),
        ..read.stored()
    })
}

impl Progress {
    fn reads(&self) -> impl Iterator<Item = &Read> {
        self.members.values().flat_map(|it| &it.sides)
    }

    fn advance(&mut self, checkout: &mut Checkout, members: &[sides::Member]) -> bool {
        let stamps = Vec::from_iter(members.iter().map(|it| it.stamp));
        if stamps != self.listed {
            if !self.read(checkout, members) {
                return false;
            }
            let found = self.conflicts(checkout);
            let is_unchanged = |side: &leases::Side| {
                self.reads().any(|it| {
                    it.side.kind <= Kind::Session
                        && it.side.name == side.name
                        && Some(it.digest()) == side.digest
                })
            };
            let set = checkout
                .fleet
                .transact_if_changing(|tx| leases::set_conflicts(tx, &found, &is_unchanged));
            // `status` warns of a store that fails, and the next look tries again.
            if report("storing conflicts", set).is_some() {
                self.listed = stamps;
            }
            self.diffs.retain(|_, diff| Arc::strong_count(diff) > 1);
        }
        report(
            "telling of conflicts",
            checkout
                .fleet
                .transact_if_changing(leases::tell_of_conflicts),
        );
        true
    }

    /// Tells whether all has been read.
    fn read(&mut self, checkout: &mut Checkout, members: &[sides::Member]) -> bool {
        let mut budget = SLICE;
        self.members
            .retain(|id, _| members.iter().any(|it| it.id == *id));
        for member in members {
            let known = self.members.entry(member.id.clone()).or_default();
            if known.stamp == member.stamp {
                continue;
            } else if !spend(&mut budget, PARSING) {
                return false;
            }
            let mut old = std::mem::take(&mut known.sides);
            for side in sides::sides_of(checkout, member)
                .into_iter()
                .filter(|it| !it.paths.is_empty())
            {
                let same = old
                    .iter_mut()
                    .find(|it| (it.side.kind, &it.side.name) == (side.kind, &side.name));
                let (mut files, next) = same
                    .map(|it| (std::mem::take(&mut it.files), std::mem::take(&mut it.next)))
                    .unwrap_or_default();
                files.retain(|path, _| side.paths.contains(path));
                known.sides.push(Read {
                    side,
                    files,
                    complete: None,
                    next,
                });
            }
            (known.stamp, known.reverts) = (member.stamp, None);
        }
        let first = self.reads().next().map(|it| &it.side.name);
        let is_alone = self
            .reads()
            .all(|it| Some(&it.side.name) == first && it.side.kind != Kind::Workspace);
        self.warnings.clear();
        if is_alone {
            return true;
        }
        let all_paths =
            Vec::from_iter(self.reads().map(|it| (it.side.kind, it.side.paths.clone())));
        let mut interest = Interest::default();
        for is_large in [false, true] {
            let wanted = if is_large {
                FxBuildHasher.hash_one(&interest)
            } else {
                0
            };
            let own_wanted = |read: &Read| {
                let mut shared = Vec::new();
                for (kind, paths) in all_paths
                    .iter()
                    .filter(|it| is_large && !std::rc::Rc::ptr_eq(&it.1, &read.side.paths))
                {
                    if *kind != Kind::Commits
                        && read.side.kind != Kind::Commits
                        && (*kind, read.side.kind) != (Kind::Base, Kind::Base)
                    {
                        shared.extend(paths.iter().filter(|it| read.side.paths.contains(*it)));
                    }
                }
                shared.sort();
                shared
            };
            for member in self.members.values_mut() {
                for read in member
                    .sides
                    .iter_mut()
                    .filter(|it| it.is_large() == is_large)
                {
                    let shared = own_wanted(read);
                    let key = FxBuildHasher.hash_one((wanted, &shared));
                    if read.complete != Some(key) {
                        let filter = is_large.then_some((&interest, &shared[..]));
                        if !read.read_files(
                            checkout,
                            &mut self.diffs,
                            (member.stamp, wanted),
                            filter,
                            &mut budget,
                        ) {
                            return false;
                        }
                        read.complete = Some(key);
                    }
                    if !is_large && read.side.kind <= Kind::Session {
                        read.files
                            .values()
                            .flat_map(|it| &it.diff)
                            .for_each(|it| interest.add(it));
                    } else if read.side.kind <= Kind::Session && all_paths.len() > 1 {
                        self.warnings
                            .push(too_large_to_compare(&read.side.name, read.side.paths.len()));
                    }
                }
            }
        }
        true
    }

    fn conflicts(&mut self, checkout: &mut Checkout) -> Vec<StoredConflict> {
        let stored = |view, reads: &[&Read]| StoredConflict {
            view,
            sides: reads
                .iter()
                .filter(|it| it.side.kind != Kind::Base)
                .map(|it| it.stored())
                .collect(),
            output: None,
            told: Vec::new(),
        };
        let mut found = Vec::new();
        for Member { sides, reverts, .. } in self.members.values_mut() {
            if let Some(read) = sides.iter().find(|it| it.side.kind == Kind::Workspace) {
                let diffs = read.files.values().flat_map(|it| it.diff.as_deref());
                let reverts =
                    reverts.get_or_insert_with(|| reverts::of(checkout, &read.side, diffs));
                found.extend(reverts.iter().map(|view| stored(view.clone(), &[read])));
            }
        }
        let reads = Vec::from_iter(self.reads());
        let change = |read: &&Read| Change {
            name: read.side.name.clone(),
            stage: if read.side.kind == Kind::Commits {
                Stage::Committed
            } else {
                Stage::Open
            },
            files: read
                .files
                .iter()
                .filter_map(|(path, it)| Some((path.clone(), it.diff.clone()?)))
                .collect(),
        };
        let changes = Vec::from_iter(reads.iter().map(change));
        let pairs = Pairs {
            checkout,
            reads: &reads,
        };
        let between = leasefs_conflicts::find(&changes, &pairs).into_iter();
        found.extend(between.map(|(pair, view)| stored(view, &pair.map(|it| reads[it]))));
        found
    }
}

fn spend(budget: &mut usize, cost: usize) -> bool {
    let has_some = *budget > 0;
    *budget = budget.saturating_sub(cost);
    has_some
}

impl Read {
    /// A large change comes with a `filter`: what the small ones are about, and the paths that it shares.
    fn read_files(
        &mut self,
        checkout: &mut Checkout,
        diffs: &mut HashMap<(PathBuf, [Option<TextId>; 2]), Arc<FileDiff>>,
        (member, wanted): (u64, u64),
        filter: Option<(&Interest, &[&PathBuf])>,
        budget: &mut usize,
    ) -> bool {
        let (side, first) = (&self.side, std::mem::take(&mut self.next));
        for path in (side.paths.range(first.clone()..)).chain(side.paths.range(..first)) {
            // It has to be read to tell whether it matters.
            let in_doubt = filter.filter(|(interest, shared)| {
                shared.binary_search(&path).is_err() && !interest.wants_path(path)
            });
            if in_doubt.is_some_and(|(interest, _)| !interest.looks_at_texts()) {
                self.files.remove(path);
                continue;
            }
            let stamp = side.stamp_of(checkout, path, member) ^ in_doubt.map_or(0, |_| wanted);
            if self.files.get(path).is_some_and(|it| it.stamp == stamp) {
                continue;
            } else if !spend(budget, 1) {
                self.next.clone_from(path);
                return false;
            }
            let (before, after) = (
                text_at(checkout, &side.from, path),
                side.text(checkout, path),
            );
            let has_landed = || {
                side.lands_on
                    .iter()
                    .any(|tip| *tip != side.from && text_at(checkout, tip, path) == after)
            };
            let matters = before != after
                && checkout.is_leased(path)
                && in_doubt.is_none_or(|(interest, _)| {
                    interest.wants_text(after.as_deref().unwrap_or_default())
                })
                && !has_landed();
            let mut diff_to = |after: &Option<Arc<[u8]>>| {
                let ids = [&before, after].map(|it| it.as_deref().map(TextId::of));
                Arc::clone(diffs.entry((path.clone(), ids)).or_insert_with(|| {
                    spend(budget, PARSING);
                    FileDiff::new(path, before.clone(), after.clone()).into()
                }))
            };
            let mut diff = matters.then(|| diff_to(&after));
            if let Some(diff) = diff.as_mut().filter(|_| side.kind == Kind::Commits) {
                // Somebody may have mended it since, without a commit.
                let now = side.text_in_tree(checkout, path);
                if now != after {
                    *diff = diff.still_in(&diff_to(&now)).into();
                }
            }
            let after = after.as_deref().map(TextId::of);
            self.files.insert(path.clone(), File { stamp, after, diff });
        }
        true
    }
}

struct Pairs<'a> {
    checkout: &'a Checkout,
    reads: &'a [&'a Read],
}

impl Pairs<'_> {
    /// In the order of their kinds.
    fn sides(&self, pair: [usize; 2]) -> [&Side; 2] {
        let mut sides = pair.map(|it| &self.reads[it].side);
        sides.sort_by_key(|it| it.kind);
        sides
    }

    fn common_commit(&self, pair: [usize; 2]) -> Option<CommitId> {
        branches::merge_base(self.checkout, self.sides(pair).map(|it| &it.to))
    }
}

impl leasefs_conflicts::Repository for Pairs<'_> {
    fn will_meet(&self, pair: [usize; 2]) -> bool {
        let [one, other] = self.sides(pair);
        let is_one_author = acts_for(&one.name, &other.name) || acts_for(&other.name, &one.name);
        match [one.kind, other.kind] {
            [Kind::Workspace, Kind::Base] => one.checkout == other.checkout,
            [_, Kind::Base] | [Kind::Workspace, Kind::Commits] => false,
            [_, Kind::Commits] => one.checkout == other.checkout && !is_one_author,
            _ => {
                !(one.git.is_rival_of(&other.git)
                    || is_one_author && one.checkout == other.checkout)
            }
        }
    }

    fn shares_tree(&self, pair: [usize; 2]) -> bool {
        let [one, other] = self.sides(pair);
        [one.kind, other.kind] == [Kind::Session; 2]
            && one.checkout == other.checkout
            && self.will_meet(pair)
    }

    /// In one tree, the second change was made on top of the first.
    fn is_contested(&self, pair: [usize; 2], node: &ChangedNode) -> bool {
        !self.shares_tree(pair) && self.checkout.policy().leases_kind(node.kind)
    }

    fn common_text(&self, pair: [usize; 2], path: &Path) -> Option<Arc<[u8]>> {
        text_at(self.checkout, &self.common_commit(pair)?, path)
    }

    fn common_names(&self, pair: [usize; 2], folder: &Path) -> Vec<String> {
        let names = || {
            // The commits of a shared checkout have the new files in them already.
            let commit = match self.sides(pair) {
                [_, other] if other.kind == Kind::Commits => other.from.clone(),
                _ => self.common_commit(pair)?,
            };
            self.checkout
                .world
                .repository()?
                .ancestry()?
                .names_in(&commit, folder)
                .ok()
        };
        names().unwrap_or_default()
    }
}
