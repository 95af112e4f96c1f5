//! Finds each piece of a new outline in the versions before it, so that it keeps its id.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::piece::{Part, Piece, Role, Shape, members};
use super::text::{self, Bag};
use super::{NodeId, Version};

/// The share of words, in percent, that a piece must keep to be known under another name.
const RENAMED_LIKENESS: usize = 60;
/// A piece that the writer may never have seen is taken as renamed only on strong evidence.
const UNSEEN_LIKENESS: usize = 90;
const UNSEEN_MIN_WORDS: usize = 7;
/// Comparing every lost piece with every new one is quadratic, so it stops here.
const MAX_COMPARISONS: usize = 40_000;

/// The versions from which a text may have been written.
pub struct Lineage<'a> {
    /// Pieces are followed from here through renames, rewrites and moves.
    pub base: &'a Version,
    /// Pieces that the base lacks are looked up here by name.
    pub others: &'a [&'a Version],
    /// Whether the writer's copy may predate this piece of the base.
    pub maybe_unseen: &'a dyn Fn(&NodeId) -> bool,
}

impl<'a> Lineage<'a> {
    pub fn of(base: &'a Version) -> Self {
        Self {
            base,
            others: &[],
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
    matcher.match_members(None, None);
    matcher.match_moved();
    let id = |origin: &Option<usize>| origin.map(|at| base.id_at(at).clone());
    let mut ids: Vec<_> = matcher.origin.iter().map(id).collect();
    for other in lineage.others {
        if ids.contains(&None) {
            adopt(&mut ids, matcher.new, other, base);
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
        let family = &self.pieces[at..=at + self.pieces[at].descendants];
        family
            .iter()
            .fold(0, |sum, piece| sum.rotate_left(1) ^ piece.shape.fingerprint)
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

    /// Pairs the members of two containers, going from the surest evidence to the weakest.
    fn match_members(&mut self, old_parent: Option<usize>, new_parent: Option<usize>) {
        let mut left = Unpaired {
            old: members(self.old.pieces, old_parent).collect(),
            new: members(self.new.pieces, new_parent).collect(),
        };
        self.drop_paired(&mut left);
        self.pair_unchanged_ends(&mut left);
        self.pair_by(&mut left, |side, at| Some(side.content(at)));
        self.pair_namesakes(&mut left);
        self.pair_alike(&mut left, |old, new| match old.name == new.name {
            true if old.declared => Some(0),
            true if old.role != Role::Prose => Some(RENAMED_LIKENESS / 2),
            _ => (old.kind == new.kind && old.role != Role::Import).then_some(RENAMED_LIKENESS),
        });
        self.pair_in_place(&mut left, old_parent, new_parent);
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
            shape.role == Role::Import || shape.callable.is_some() || shape.container
        };
        left.old
            .retain(|&at| is_distinctive(self.old.shape(at)) && !self.maybe_unseen(at));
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
        let unchanged = |&(&a, &b): &(&usize, &usize)| old.source(a) == new.source(b);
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
        let new_bags: Vec<Bag> = left.new.iter().map(|&at| words(self.new, at)).collect();
        let mut candidates = Vec::new();
        for &old in &left.old {
            let (before, bag, unseen) = (
                self.old.shape(old),
                words(self.old, old),
                self.maybe_unseen(old),
            );
            for (&new, new_bag) in left.new.iter().zip(&new_bags) {
                let after = self.new.shape(new);
                let Some(needed) = needed(before, after).filter(|_| before.role == after.role)
                else {
                    continue;
                };
                let likeness = bag.likeness(new_bag);
                let namesakes = before.declared && before.name == after.name;
                let convincing = likeness >= UNSEEN_LIKENESS && bag.size() >= UNSEEN_MIN_WORDS;
                if likeness >= needed && (namesakes || !unseen || convincing) {
                    candidates.push((Reverse((namesakes, likeness)), old, new));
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
    fn pair_in_place(
        &mut self,
        left: &mut Unpaired,
        old_parent: Option<usize>,
        new_parent: Option<usize>,
    ) {
        if left.old.is_empty() || left.new.is_empty() {
            return;
        }
        let olds: Vec<usize> = members(self.old.pieces, old_parent).collect();
        let mut next = 0;
        for new in members(self.new.pieces, new_parent) {
            if self.origin[new].is_none()
                && let Some(&old) = olds.get(next)
            {
                let (before, after) = (self.old.shape(old), self.new.shape(new));
                let same_sort = before.kind == after.kind && before.name == after.name;
                if same_sort && !self.taken[old] && !self.maybe_unseen(old) {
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

/// Whether a container has at most one piece of this name, overloads aside.
fn is_singular(shape: &Shape) -> bool {
    shape.declared || (shape.role == Role::Frame && shape.container) || shape.kind == "docstring"
}

/// Gives pieces with no id that of their counterpart in `other`, where `base` has no such piece.
fn adopt(ids: &mut [Option<NodeId>], new: Side, other: &Version, base: &Version) {
    let used: FxHashSet<NodeId> = ids.iter().flatten().cloned().collect();
    let mut free: FxHashMap<&str, Vec<Part>> = FxHashMap::default();
    for part in other
        .parts()
        .filter(|part| !used.contains(part.id()) && base.part(part.id()).is_none())
    {
        free.entry(&part.shape().name).or_default().push(part);
    }
    for (at, piece) in new.pieces.iter().enumerate() {
        let shape = &*piece.shape;
        let Some(namesakes) = free.get_mut(&*shape.name).filter(|_| ids[at].is_none()) else {
            continue;
        };
        let parent = piece.parent.map(|parent| ids[parent].as_ref());
        let is_sibling = |part: &Part| parent == part.parent_id().map(Some);
        let is_equal = |part: &Part| {
            let equal = match shape.container && !is_singular(shape) {
                true => part.version.text()[part.span()] == *new.source(at),
                false => part.shape().fingerprint == shape.fingerprint,
            };
            equal && (is_sibling(part) || is_free_import(part, parent))
        };
        let is_rival = |part: &Part| {
            let overloaded = other.has_overloads() && part.shape().signature != shape.signature;
            let same_thing = match shape.role {
                Role::Import => {
                    !shape.name.is_empty()
                        && share_an_imported_name(part.head(), new.source(at), &shape.name)
                }
                _ => is_singular(shape) && !overloaded,
            };
            is_sibling(part) && part.shape().kind == shape.kind && same_thing
        };
        let found = namesakes
            .iter()
            .position(is_equal)
            .or_else(|| namesakes.iter().position(is_rival));
        ids[at] = found.map(|found| namesakes.remove(found).id().clone());
    }
}

/// An import is the same import inside or outside brackets that belong to nobody.
fn is_free_import(part: &Part, other_parent: Option<Option<&NodeId>>) -> bool {
    let unowned = part.parent().is_none_or(|parent| !parent.is_node());
    let either_at_top = part.parent().is_none() || other_parent.is_none();
    part.shape().role == Role::Import
        && unowned
        && either_at_top
        && part.version.has_import_frames()
}

fn share_an_imported_name(a: &[u8], b: &[u8], module: &str) -> bool {
    const KEYWORDS: [&[u8]; 8] = [
        b"from", b"import", b"use", b"pub", b"as", b"type", b"crate", b"export",
    ];
    let is_name = |word: &&[u8]| {
        text::is_word_byte(word[0])
            && !KEYWORDS.contains(word)
            && !text::tokens(module.as_bytes()).any(|part| part == *word)
    };
    let names: FxHashSet<&[u8]> = text::tokens(a).filter(is_name).collect();
    text::tokens(b).any(|word| names.contains(word))
}
