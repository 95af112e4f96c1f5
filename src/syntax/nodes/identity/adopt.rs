//! Finds the pieces that the base lacks in another version of the file.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Side, is_singular};
use crate::nodes::dividers::dividers;
use crate::nodes::piece::{self, Form, Part, Piece, Rank, Role, Shape};
use crate::nodes::{NodeId, Version, text};

/// How many candidates with one name or one text are tried for a piece.
const MAX_CANDIDATES: usize = 64;

/// How far above a bullet its heading is looked for.
const MAX_BULLETS: usize = 500;

/// How far two runs of additions are compared.
const MAX_RUN: usize = 64;

/// What the other version is to the new text.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    /// It was written apart. Equal lines in it may be a coincidence.
    Rival,
    /// The new text may have been written from it.
    Source,
}

/// Gives pieces with no id that of their counterpart in `other`, where `base` has no such piece.
pub fn adopt(
    ids: &mut [Option<NodeId>],
    new: Side,
    other: &Version,
    relation: Relation,
    base: &Version,
) {
    let mut used: FxHashSet<NodeId> = ids.iter().flatten().cloned().collect();
    let mut by_text: FxHashMap<_, VecDeque<Part>> = FxHashMap::default();
    let mut by_name: FxHashMap<_, VecDeque<Part>> = FxHashMap::default();
    for part in other
        .parts()
        .filter(|part| !used.contains(part.id()) && base.part(part.id()).is_none())
    {
        let (shape, parent) = (part.shape(), part.parent_id().cloned());
        by_text
            .entry((
                parent.clone(),
                &shape.name,
                text_of(other.pieces(), part.index),
            ))
            .or_default()
            .push_back(part);
        let scope = parent.filter(|_| shape.role != Role::Import);
        by_name
            .entry((scope, &shape.name))
            .or_default()
            .push_back(part);
    }
    let own_dividers = dividers(new.pieces, new.text);
    let other_dividers = dividers(other.pieces(), other.text());
    for at in 0..ids.len() {
        let (piece, shape) = (&new.pieces[at], &*new.pieces[at].shape);
        let parent = piece.parent.map(|parent| ids[parent].as_ref());
        if ids[at].is_some() || (parent == Some(None) && shape.role != Role::Import) {
            continue;
        }
        let divider = own_dividers[at].filter(|&divider| divider != at);
        let is_sibling = |part: &Part| {
            let theirs = other_dividers[part.index].filter(|&divider| divider != part.index);
            parent == part.parent_id().map(Some)
                && (relation == Relation::Source
                    || !is_placed(*part)
                    || follows_alike(ids, new, at, *part))
                && divider.map(|at| ids[at].as_ref()) == theirs.map(|at| Some(other.id_at(at)))
        };
        let is_equal = |part: &Part| {
            is_sibling(part)
                && (relation == Relation::Source || is_one_addition(ids, new, at, *part, base))
        };
        let is_equal_import = |part: &Part| {
            part.shape().fingerprint == shape.fingerprint && is_free_import(part, parent)
        };
        let is_namesake = |part: &Part| {
            let overloaded = other.has_overloads() && part.shape().signature != shape.signature;
            let same_thing = match shape.role {
                Role::Import => {
                    !shape.name.is_empty()
                        && share_an_imported_name(part.head(), new.source(at), &shape.name)
                }
                // An equal line elsewhere, as in another `ifdef`, must not pass for this one.
                _ if shape.form == Form::Text && part.shape().fingerprint == shape.fingerprint => {
                    shape.container && shape.declared
                }
                _ => is_singular(shape) && !overloaded,
            };
            is_sibling(part) && part.shape().kind == shape.kind && same_thing
        };
        let take = |candidates: Option<&mut VecDeque<Part>>, fits: &dyn Fn(&Part) -> bool| {
            let candidates = candidates?;
            while candidates
                .pop_front_if(|part| used.contains(part.id()))
                .is_some()
            {}
            let mut free = candidates
                .iter()
                .take(MAX_CANDIDATES)
                .filter(|part| !used.contains(part.id()));
            free.find(|part| fits(part)).map(|part| part.id().clone())
        };
        let parent_id = parent.flatten().cloned();
        let named = (
            parent_id.clone().filter(|_| shape.role != Role::Import),
            &shape.name,
        );
        let found = take(
            by_text.get_mut(&(parent_id, &shape.name, text_of(new.pieces, at))),
            &is_equal,
        )
        .or_else(|| take(by_name.get_mut(&named), &is_equal_import))
        .or_else(|| take(by_name.get_mut(&named), &is_namesake));
        used.extend(found.clone());
        ids[at] = found;
    }
}

/// What two equal pieces share. A container with no name is known only by all that is in it.
fn text_of(pieces: &[Piece], at: usize) -> u128 {
    match is_singular(&pieces[at].shape) {
        true => pieces[at].shape.fingerprint,
        false => piece::content(piece::family(pieces, at)),
    }
}

/// Whether a container may be opened again elsewhere, where its members mean something else:
/// a later `@media` overrides what stands between, and a later `namespace` may use it.
fn is_placed(part: Part) -> bool {
    let is_ordered = matches!(part.version.prefix(), "css" | "cpp");
    part.shape().container
        && (part.shape().kind == "rule" || (part.shape().kind == "module" && is_ordered))
}

fn follows_alike(ids: &[Option<NodeId>], new: Side, at: usize, part: Part) -> bool {
    let previous = piece::previous(new.pieces, at).map(|previous| ids[previous].as_ref());
    previous == part.previous().map(|previous| Some(previous.id()))
}

/// Whether the new piece `at` and a peer's equal `part` are one addition made twice. Where a text
/// may well recur, they must also stand alike.
fn is_one_addition(
    ids: &[Option<NodeId>],
    new: Side,
    at: usize,
    part: Part,
    base: &Version,
) -> bool {
    let follows_alike = follows_alike(ids, new, at, part);
    let next = piece::next(new.pieces, at).map(|next| new.shape(next).fingerprint);
    let leads_alike = next == part.next().map(|next| next.shape().fingerprint);
    let shape = new.shape(at);
    // The nearest heading above a bullet of plain text.
    let heading = |pieces: &[Piece], at: usize| {
        let mut above = pieces[..at].iter().rev().take(MAX_BULLETS);
        above
            .position(|piece| piece.shape.rank == Some(Rank::Divider))
            .map(|back| at - 1 - back)
    };
    let is_under_one_heading = || {
        let theirs =
            heading(part.version.pieces(), part.index).map(|at| Some(part.version.id_at(at)));
        heading(new.pieces, at).map(|at| ids[at].as_ref()) == theirs
    };
    // The pieces that each side added before or after its own, pair by pair.
    let run = |step: fn(&[Piece], usize) -> Option<usize>| {
        let mine = std::iter::successors(step(new.pieces, at), move |&at| step(new.pieces, at));
        let mine = mine.take_while(|&at| ids[at].as_ref().is_none_or(|id| base.part(id).is_none()));
        let (version, pieces) = (part.version, part.version.pieces());
        let theirs = std::iter::successors(step(pieces, part.index), move |&at| step(pieces, at));
        let theirs = theirs.take_while(move |&at| base.part(version.id_at(at)).is_none());
        mine.zip(theirs).take(MAX_RUN)
    };
    let differ = |&(mine, theirs): &(usize, usize)| {
        new.content(mine) != piece::content(piece::family(part.version.pieces(), theirs))
    };
    // `BEGIN; a` and `BEGIN; b` each need their first line. `gem "x"` among other gems does not.
    let is_step = |shape: &Shape| shape.kind == "statement" && shape.name != part.shape().name;
    let are_steps = |&(mine, theirs): &(usize, usize)| {
        is_step(new.shape(mine)) && is_step(&part.version.pieces()[theirs].shape)
    };
    let is_in_a_sequence = match shape.form {
        Form::Text => shape.kind != "row" && (part.version.is_prose() || part.parent().is_none()),
        _ => shape.kind == "divider" || part.may_recur(),
    };
    match shape.kind {
        _ if part.is_unique() => true,
        "comment" => follows_alike || leads_alike,
        "statement" if shape.rank.is_none() => leads_alike,
        "entry" => follows_alike && !run(piece::next).any(|pair| differ(&pair)),
        "bullet" => follows_alike || is_under_one_heading(),
        _ if is_in_a_sequence && !shape.declared => {
            follows_alike && !run(piece::next).any(|pair| differ(&pair))
        }
        "statement" => [piece::previous, piece::next]
            .into_iter()
            .all(|step| !run(step).take_while(are_steps).any(|pair| differ(&pair))),
        _ => shape.form != Form::Text || follows_alike,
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
    const KEYWORDS: [&[u8]; 9] = [
        b"from", b"import", b"use", b"pub", b"as", b"type", b"crate", b"export", b"alias",
    ];
    let is_name = |word: &&[u8]| {
        !KEYWORDS.contains(word) && !text::words(module.as_bytes()).any(|part| part == *word)
    };
    let names: FxHashSet<&[u8]> = text::words(a).filter(is_name).collect();
    text::words(b).any(|word| names.contains(word))
}
