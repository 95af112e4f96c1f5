//! Finds each piece of a new outline in the versions before it, so that it keeps its id.

mod adopt;
mod documents;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use self::adopt::{Relation, adopt};
use super::piece::{self, Form, Piece, Rank, Role, Shape, members};
use super::text::{self, Bag, Hunk};
use super::{NodeId, Version};

/// The share of words, in percent, that a piece must keep to be known under another name.
const RENAMED_LIKENESS: usize = 60;

/// Comparing every lost piece with every new one is quadratic, so it stops here.
const MAX_COMPARISONS: usize = 40_000;

/// The versions from which a text may have been written.
pub struct Lineage<'a> {
    /// Pieces are followed from here through renames, rewrites and moves.
    pub base: &'a Version,
    /// What peers made of the base. They may have added a piece that the writer adds too.
    pub current: Option<&'a Version>,
    /// Older texts that the writer may have had, with pieces that the base has lost.
    pub copies: &'a [&'a Version],
    /// Whether the writer's copy may predate this piece of the base.
    pub maybe_unseen: &'a dyn Fn(&NodeId) -> bool,
}

impl<'a> Lineage<'a> {
    pub fn of(base: &'a Version) -> Self {
        Self {
            base,
            current: None,
            copies: &[],
            maybe_unseen: &|_| false,
        }
    }
}

/// The id that each of `pieces` inherits, if any.
pub fn inherit(pieces: &[Piece], text: &[u8], lineage: &Lineage) -> Vec<Option<NodeId>> {
    let base = lineage.base;
    let mut matcher = Matcher {
        old: Side {
            pieces: base.pieces(),
            text: base.text(),
        },
        new: Side { pieces, text },
        lineage,
        origin: vec![None; pieces.len()],
        taken: vec![false; base.pieces().len()],
    };
    for members in documents::pair(matcher.old, matcher.new) {
        matcher.match_among(members);
    }
    matcher.match_members(None, None);
    matcher.match_moved();
    let id = |origin: &Option<usize>| origin.map(|at| base.id_at(at).clone());
    let mut ids: Vec<_> = matcher.origin.iter().map(id).collect();
    let current = lineage.current.map(|current| (current, Relation::Rival));
    let copies = lineage.copies.iter().map(|&copy| (copy, Relation::Source));
    for (other, relation) in current.into_iter().chain(copies) {
        if ids.contains(&None) {
            adopt(&mut ids, matcher.new, other, relation, base);
        }
    }
    ids
}

#[derive(Clone, Copy)]
struct Side<'a> {
    pieces: &'a [Piece],
    text: &'a [u8],
}

impl<'a> Side<'a> {
    fn shape(self, at: usize) -> &'a Shape {
        &self.pieces[at].shape
    }

    /// The piece's text with all its members.
    fn source(self, at: usize) -> &'a [u8] {
        &self.text[self.pieces[at].head.start..self.pieces[at].tail.end]
    }

    /// The fingerprints of the piece and all its members, as one.
    fn content(self, at: usize) -> u128 {
        piece::content(piece::family(self.pieces, at))
    }

    /// A short line such as `endif` that goes in one place and comes in another has not moved.
    fn is_commonplace(self, at: usize) -> bool {
        let shape = self.shape(at);
        let is_loose = shape.form == Form::Text
            && !shape.declared
            && !shape.container
            && shape.kind != "entry";
        is_loose && text::words(self.source(at)).nth(2).is_none()
    }

    fn is_number(self, at: usize) -> bool {
        let digits = self
            .source(at)
            .strip_prefix(b"-")
            .unwrap_or(self.source(at));
        self.shape(at).kind == "entry" && digits.first().is_some_and(u8::is_ascii_digit)
    }
}

struct Matcher<'a> {
    old: Side<'a>,
    new: Side<'a>,
    lineage: &'a Lineage<'a>,
    /// For each new piece, the old one that it continues.
    origin: Vec<Option<usize>>,
    taken: Vec<bool>,
}

/// Old and new pieces that are not paired yet.
#[derive(Clone)]
struct Unpaired {
    old: Vec<usize>,
    new: Vec<usize>,
}

impl<'a> Matcher<'a> {
    fn pair(&mut self, old: usize, new: usize) {
        self.origin[new] = Some(old);
        self.taken[old] = true;
        if self.new.pieces[new].descendants > 0 {
            self.match_members(Some(old), Some(new));
        }
    }

    fn match_members(&mut self, old_parent: Option<usize>, new_parent: Option<usize>) {
        self.match_among(Unpaired {
            old: members(self.old.pieces, old_parent).collect(),
            new: members(self.new.pieces, new_parent).collect(),
        });
    }

    /// Pairs two rows of siblings, going from the surest evidence to the weakest.
    fn match_among(&mut self, all: Unpaired) {
        let mut left = all.clone();
        self.drop_paired(&mut left);
        self.pair_unchanged_ends(&mut left);
        self.pair_numbers(&mut left);
        self.pair_in_order(&mut left);
        let old = self.old;
        let commonplace: Vec<usize> = left
            .old
            .extract_if(.., |&mut at| old.is_commonplace(at))
            .collect();
        self.pair_by(&mut left, |side, at| Some(side.content(at)));
        self.pair_namesakes(&mut left);
        self.pair_alike(&mut left, |old, new| match old.name == new.name {
            true if old.declared => Some(0),
            true if old.role != Role::Prose => Some(RENAMED_LIKENESS / 2),
            _ => (old.kind == new.kind && old.role != Role::Import).then_some(RENAMED_LIKENESS),
        });
        left.old.extend(commonplace);
        self.pair_in_place(&left, &all);
    }

    /// Pairs pieces that left one container for another.
    fn match_moved(&mut self) {
        let mut left = Unpaired {
            old: (0..self.taken.len()).collect(),
            new: (0..self.origin.len()).collect(),
        };
        self.drop_paired(&mut left);
        // Short members such as `name: String` recur in unrelated containers.
        let is_distinctive = |shape: &Shape| {
            shape.role == Role::Import
                || shape.callable.is_some()
                || shape.container
                || (shape.form == Form::Text && shape.kind != "row")
        };
        let old = self.old;
        let is_seen = |at: usize| {
            !std::iter::successors(Some(at), |&at| old.pieces[at].parent)
                .any(|at| self.maybe_unseen(at))
        };
        left.old
            .retain(|&at| is_distinctive(old.shape(at)) && !old.is_commonplace(at) && is_seen(at));
        self.pair_by(&mut left, |side, at| Some(side.content(at)));
        self.pair_alike(&mut left, |old, new| {
            (old.callable.is_some() && old.callable == new.callable).then_some(RENAMED_LIKENESS)
        });
    }

    fn maybe_unseen(&self, old: usize) -> bool {
        (self.lineage.maybe_unseen)(self.lineage.base.id_at(old))
    }

    fn drop_paired(&self, left: &mut Unpaired) {
        left.old.retain(|&at| !self.taken[at]);
        left.new.retain(|&at| self.origin[at].is_none());
    }

    /// The usual save changes one member, and this finds all the others without hashing.
    fn pair_unchanged_ends(&mut self, left: &mut Unpaired) {
        let (old, new) = (self.old, self.new);
        let unchanged = |&(&a, &b): &(&usize, &usize)| {
            old.source(a) == new.source(b) && old.shape(a).name == new.shape(b).name
        };
        let front = left.old.iter().zip(&left.new).take_while(unchanged).count();
        let back = left.old[front..]
            .iter()
            .rev()
            .zip(left.new[front..].iter().rev());
        for (&a, &b) in left
            .old
            .iter()
            .zip(&left.new)
            .take(front)
            .chain(back.take_while(unchanged))
        {
            self.pair(a, b);
        }
        self.drop_paired(left);
    }

    /// In `[1, 2, 3]`, a number is known by its place: `[1, 3, 0]` has two changed, and none moved.
    fn pair_numbers(&mut self, left: &mut Unpaired) {
        let is_comparable = |(&old, &new): (&usize, &usize)| {
            self.old.is_number(old) && self.new.is_number(new) && !self.maybe_unseen(old)
        };
        if left.old.len() == left.new.len() && left.old.iter().zip(&left.new).all(is_comparable) {
            for (old, new) in left.old.drain(..).zip(left.new.drain(..)) {
                self.pair(old, new);
            }
        }
    }

    /// Pairs equal pieces that have kept their order. Where they recur, that tells which is which.
    fn pair_in_order(&mut self, left: &mut Unpaired) {
        if left.old.is_empty() || left.new.is_empty() {
            return;
        }
        let contents = |side: Side, indices: &[usize]| -> Vec<u128> {
            indices.iter().map(|&at| side.content(at)).collect()
        };
        let (old, new) = (contents(self.old, &left.old), contents(self.new, &left.new));

        let end = Hunk {
            old: old.len()..old.len(),
            new: new.len()..new.len(),
        };
        let (mut old_at, mut new_at) = (0, 0);
        for hunk in text::hunks(&old, &new).into_iter().chain([end]) {
            for (old, new) in (old_at..hunk.old.start).zip(new_at..hunk.new.start) {
                self.pair(left.old[old], left.new[new]);
            }
            (old_at, new_at) = (hunk.old.end, hunk.new.end);
        }
        self.drop_paired(left);
    }

    /// Pairs pieces with equal keys, in file order.
    fn pair_by<K: Hash + Eq>(
        &mut self,
        left: &mut Unpaired,
        key: impl Fn(Side<'a>, usize) -> Option<K>,
    ) {
        let mut waiting: FxHashMap<K, VecDeque<usize>> = FxHashMap::default();
        for &old in &left.old {
            if let Some(key) = key(self.old, old) {
                waiting.entry(key).or_default().push_back(old);
            }
        }
        for &new in &left.new {
            let old = key(self.new, new).and_then(|key| waiting.get_mut(&key)?.pop_front());
            if let Some(old) = old.filter(|&old| !self.taken[old] && self.origin[new].is_none()) {
                self.pair(old, new);
            }
        }
        self.drop_paired(left);
    }

    /// Pairs pieces by declared name and parameters, where that leaves no choice.
    fn pair_namesakes(&mut self, left: &mut Unpaired) {
        let key = |side: Side<'a>, at: usize| {
            let shape = side.shape(at);
            is_singular(shape).then_some((&shape.name, shape.role, shape.signature))
        };
        let mut counts: FxHashMap<_, [usize; 2]> = FxHashMap::default();
        for (which, side, indices) in [(0, self.old, &left.old), (1, self.new, &left.new)] {
            for &at in indices {
                counts.entry(key(side, at)).or_default()[which] += 1;
            }
        }
        self.pair_by(left, |side, at| {
            key(side, at).filter(|&key| counts[&Some(key)] == [1, 1])
        });
    }

    /// Pairs the most alike first. `needed` gives the likeness that two shapes must reach, if any can.
    fn pair_alike(
        &mut self,
        left: &mut Unpaired,
        needed: impl Fn(&Shape, &Shape) -> Option<usize>,
    ) {
        if left.old.is_empty() || left.new.is_empty() {
            return;
        }
        if left.old.len() * left.new.len() > MAX_COMPARISONS {
            return self.pair_by(left, |side, at| {
                side.shape(at).declared.then(|| &side.shape(at).name)
            });
        }
        // Namesakes win whatever the others' likeness, and after a codemod they leave none to compare.
        self.pair_most_alike(left, |old, new| {
            are_namesakes(old, new).then(|| needed(old, new))?
        });
        self.pair_most_alike(left, needed);
    }

    fn pair_most_alike(
        &mut self,
        left: &mut Unpaired,
        needed: impl Fn(&Shape, &Shape) -> Option<usize>,
    ) {
        let bag_of = |side, at| LazyCell::new(move || words(side, at));
        let new_bags: Vec<_> = left.new.iter().map(|&at| bag_of(self.new, at)).collect();
        let mut candidates = Vec::new();
        for &old in &left.old {
            let (before, bag) = (self.old.shape(old), bag_of(self.old, old));
            let unseen = self.maybe_unseen(old);
            for (&new, new_bag) in left.new.iter().zip(&new_bags) {
                let after = self.new.shape(new);
                let Some(needed) = needed(before, after).filter(|_| before.role == after.role)
                else {
                    continue;
                };
                let likeness = bag.likeness(new_bag);
                // A piece that the writer may never have seen is renamed only on strong evidence.
                let is_convincing = || !is_boilerplate(before) && bag.is_nearly(new_bag);
                if likeness >= needed
                    && (are_namesakes(before, after) || !unseen || is_convincing())
                {
                    candidates.push((Reverse(likeness), old, new));
                }
            }
        }
        candidates.sort_unstable();
        for (_, old, new) in candidates {
            if !self.taken[old] && self.origin[new].is_none() {
                self.pair(old, new);
            }
        }
        self.drop_paired(left);
    }

    /// A nameless piece that stands where another of its sort stood is that piece, rewritten.
    fn pair_in_place(&mut self, left: &Unpaired, all: &Unpaired) {
        if left.old.is_empty() || left.new.is_empty() {
            return;
        }
        let (olds, mut next) = (&all.old, 0);
        for &new in &all.new {
            if self.origin[new].is_none()
                && let Some(&old) = olds.get(next)
            {
                let (before, after) = (self.old.shape(old), self.new.shape(new));
                let same_sort = before.kind == after.kind
                    && (before.name == after.name
                        || (before.is_known_by_place() && after.is_known_by_place()));
                // Whether this is an edit or an addition to an old copy is left to the verdict.
                let looks_edited = || {
                    before.is_known_by_place()
                        && !is_boilerplate(before)
                        && is_small_edit(self.old.source(old), self.new.source(new))
                };
                if same_sort && !self.taken[old] && (!self.maybe_unseen(old) || looks_edited()) {
                    self.pair(old, new);
                }
            }
            if let Some(place) = self.origin[new].and_then(|old| olds.binary_search(&old).ok()) {
                next = place + 1;
            }
        }
    }
}

/// The words of a piece, without its own name, which a rename changes.
fn words(side: Side, at: usize) -> Bag {
    let (source, shape) = (side.source(at), side.shape(at));
    let name = shape.callable.as_ref().unwrap_or(&shape.name);
    match memchr::memmem::find(source, name.as_bytes()).filter(|_| shape.declared) {
        Some(start) => Bag::of(&[&source[..start], &source[start + name.len()..]].concat()),
        None => Bag::of(source),
    }
}

fn are_namesakes(old: &Shape, new: &Shape) -> bool {
    old.declared && old.name == new.name
}

/// The records of a journal, and the cells of a notebook, are all much alike.
fn is_boilerplate(shape: &Shape) -> bool {
    matches!(shape.kind, "record" | "cell")
}

/// Whether two thirds of the shorter text are the start and the end of the other.
fn is_small_edit(old: &[u8], new: &[u8]) -> bool {
    let kept = old.len() - text::outer_hunk(old, new).old.len();
    3 * kept >= 2 * old.len().min(new.len())
}

/// Whether a container has at most one piece of this name, overloads aside.
fn is_singular(shape: &Shape) -> bool {
    shape.declared
        || (shape.role == Role::Frame && shape.container)
        || shape.kind == "docstring"
        || shape.rank == Some(Rank::Shebang)
}
