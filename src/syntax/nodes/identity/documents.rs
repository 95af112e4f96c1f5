//! Pairs the documents of a YAML file, or the stages of a Dockerfile, before their members.
//!
//! They are all much alike, so a new one above would otherwise take the first lines of the next.

use std::cmp::Reverse;

use super::{MAX_COMPARISONS, Side, Unpaired};
use crate::nodes::piece::{self, members};
use crate::nodes::text::Bag;

/// The share of words, in percent, that a document must keep.
const LIKENESS: usize = 50;

/// The members of each old document, with those of the new one that is most like it.
pub fn pair(old: Side, new: Side) -> Vec<Unpaired> {
    let is_divided = |side: Side| side.pieces.iter().any(|it| it.shape.kind == "divider");
    if !is_divided(old) && !is_divided(new) {
        return Vec::new();
    }
    let [mut olds, mut news] = [old, new].map(documents);
    let mut pairs = Vec::new();
    let is_unchanged = |(a, b): &(&Vec<usize>, &Vec<usize>)| content(old, a) == content(new, b);
    for _ in 0..2 {
        let same = (olds.iter().rev().zip(news.iter().rev())).take_while(is_unchanged);
        let count = same.count();
        let ends = (olds.drain(olds.len() - count..)).zip(news.drain(news.len() - count..));
        pairs.extend(ends.map(|(old, new)| Unpaired { old, new }));
        olds.reverse();
        news.reverse();
    }
    if olds.len() * news.len() > MAX_COMPARISONS {
        return pairs;
    }
    let new_bags: Vec<Bag> = news.iter().map(|it| words(new, it)).collect();
    let mut candidates = Vec::new();
    for (a, bag) in olds.iter().map(|it| words(old, it)).enumerate() {
        let likenesses = new_bags.iter().map(|other| bag.likeness(other)).enumerate();
        let alike = likenesses.filter(|&(_, likeness)| likeness >= LIKENESS);
        candidates.extend(alike.map(|(b, likeness)| (Reverse(likeness), a, b)));
    }
    candidates.sort_unstable();
    for (_, a, b) in candidates {
        if !olds[a].is_empty() && !news[b].is_empty() {
            let [old, new] = [&mut olds[a], &mut news[b]].map(std::mem::take);
            pairs.push(Unpaired { old, new });
        }
    }
    pairs
}

/// The members at the top of the file, cut before each divider.
fn documents(side: Side) -> Vec<Vec<usize>> {
    let all: Vec<usize> = members(side.pieces, None).collect();
    let documents = all.chunk_by(|_, &next| side.shape(next).kind != "divider");
    documents.map(<[usize]>::to_vec).collect()
}

fn content(side: Side, document: &[usize]) -> u128 {
    let last = document[document.len() - 1];
    piece::content(&side.pieces[document[0]..=last + side.pieces[last].descendants])
}

fn words(side: Side, document: &[usize]) -> Bag {
    let (first, last) = (document[0], document[document.len() - 1]);
    Bag::of(&side.text[side.pieces[first].head.start..side.pieces[last].tail.end])
}
