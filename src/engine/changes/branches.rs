//! Where each workspace's branch left its base, and what either has changed since. Git is asked once
//! for each pair of commits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use leasefs_api::ids::CommitId;
use leasefs_authorship::Text;
use leasefs_host::git::Tip;
use leasefs_leases::Description;
use rustc_hash::FxHashMap;

use crate::checkout::Checkout;
use crate::error::report;

/// Each cache starts afresh when it has this many entries.
const MOST_KEPT: usize = 512;

pub type Paths = Rc<BTreeSet<PathBuf>>;

#[derive(Default)]
pub struct Branches {
    /// By base, each with the stamp of its refs.
    tips: FxHashMap<String, (u64, Option<Tip>)>,
    merge_bases: FxHashMap<[CommitId; 2], Option<CommitId>>,
    paths: FxHashMap<[CommitId; 2], Paths>,
}

pub struct Branch {
    pub tip: Tip,
    /// The last commit that the branch and its base share.
    pub fork: CommitId,
    /// What the branch has committed since.
    pub committed: Paths,
}

fn cached<V: Clone>(
    cache: &mut FxHashMap<[CommitId; 2], V>,
    key: [&CommitId; 2],
    make: impl FnOnce() -> V,
) -> V {
    if cache.len() >= MOST_KEPT {
        cache.clear();
    }
    cache
        .entry(key.map(CommitId::clone))
        .or_insert_with(make)
        .clone()
}

/// `None` for a base that is gone.
pub fn tip(checkout: &Checkout, base: &str) -> Option<Tip> {
    let ancestry = checkout.world.repository()?.ancestry()?;
    let tips = &mut checkout.siblings.comparisons.branches.borrow_mut().tips;
    let stamp_of = |tip: Option<&Tip>| match tip {
        Some(tip) => ancestry.stamp_of(&tip.refs),
        None => ancestry.stamp_of(&[format!("refs/heads/{base}")]),
    };
    // The stamp is taken first, so that a move while git is asked shows the next time.
    let stamp = stamp_of(tips.get(base).and_then(|it| it.1.as_ref()));
    if tips.get(base).is_none_or(|known| known.0 != stamp) {
        let tip = report("finding a workspace's base", ancestry.tip(base)).flatten();
        tips.insert(base.to_owned(), (stamp, tip));
    }
    tips.get(base)?.1.clone()
}

pub fn merge_base(checkout: &Checkout, commits: [&CommitId; 2]) -> Option<CommitId> {
    let ancestry = checkout.world.repository()?.ancestry()?;
    let known = &mut checkout
        .siblings
        .comparisons
        .branches
        .borrow_mut()
        .merge_bases;
    cached(known, commits, || {
        report("comparing two branches", ancestry.merge_base(commits)).flatten()
    })
}

pub fn changed_paths(checkout: &Checkout, [from, to]: [&CommitId; 2]) -> Paths {
    let known = &mut checkout.siblings.comparisons.branches.borrow_mut().paths;
    cached(known, [from, to], || {
        let repository = checkout.world.repository().filter(|_| from != to);
        let paths =
            repository.and_then(|it| report("comparing two commits", it.changed_paths(from, to)));
        Rc::new(paths.into_iter().flatten().collect())
    })
}

/// Whether a workspace's commits left the file alone when its base was last looked at. A base that
/// has moved on since cannot add to them. It reads nothing, since every save asks it of every workspace.
pub fn is_known_untouched(checkout: &Checkout, of: &Description, path: &Path) -> bool {
    let known = checkout.siblings.comparisons.branches.borrow();
    let committed = || {
        let (base, head) = (&of.workspace.as_ref()?.base, of.head.clone()?);
        let tip = known.tips.get(base)?.1.as_ref()?.commit.clone();
        let fork = known.merge_bases.get(&[head.clone(), tip])?.clone()?;
        known.paths.get(&[fork, head])
    };
    committed().is_some_and(|it| !it.contains(path))
}

/// The tips of the bases that one question has needed so far, since most workspaces share one.
#[derive(Default)]
pub struct Tips(FxHashMap<String, Option<Tip>>);

impl Tips {
    /// `None` for a checkout that is no workspace, or has no history in common with its base.
    pub fn branch(&mut self, checkout: &Checkout, of: &Description) -> Option<Branch> {
        let (base, head) = (&of.workspace.as_ref()?.base, of.head.as_ref()?);
        let tip = self
            .0
            .entry(base.clone())
            .or_insert_with(|| tip(checkout, base))
            .clone()?;
        let fork = merge_base(checkout, [head, &tip.commit])?;
        let committed = changed_paths(checkout, [&fork, head]);
        Some(Branch {
            tip,
            fork,
            committed,
        })
    }
}

/// `None` for a file that is not there, or is a symlink.
pub fn text_at(checkout: &Checkout, commit: &CommitId, path: &Path) -> Option<Text> {
    let file = report(
        "reading a commit",
        checkout.world.repository()?.file(commit, path),
    )??;
    (!file.is_symlink()).then_some(file.text)
}

pub fn text_on_disk(checkout: &Checkout, path: &Path) -> Option<Text> {
    let file = report("reading a changed file", checkout.world.read(path))??;
    (!file.is_symlink()).then_some(file.text)
}
