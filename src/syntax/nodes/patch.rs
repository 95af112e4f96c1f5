//! The fast path for the usual save, whose edits all lie inside existing functions.
//!
//! Even an incremental parse takes time in proportion to the file, and in Python it reuses little.
//! So each edited piece is parsed alone, between its neighbours and inside its containers' headers.

use std::ops::Range;

use super::language::Language;
use super::piece::{Piece, members};
use super::text::{self, Hunk};
use super::{MAX_PARSED_BYTES, outline, parse};

/// With more hunks, parsing the file is no slower.
const MAX_HUNKS: usize = 16;
/// A longer neighbour is left out of an excerpt.
const MAX_NEIGHBOUR_BYTES: usize = 4096;

/// The outline of `new`, given the `pieces` of an `old` text without errors. `None` unless every
/// edited piece is still one sound piece of its kind.
pub fn patch(language: &Language, pieces: &[Piece], old: &[u8], new: &[u8]) -> Option<Vec<Piece>> {
    if new.len() > MAX_PARSED_BYTES || language.is_prose || language.is_component {
        return None;
    }
    let outer = text::outer_hunk(old, new);
    let hunks = match leaf_around(pieces, &outer) {
        Some(_) => vec![outer],
        None => text::line_hunks(old, new)
            .iter()
            .map(|hunk| narrowed(hunk, old, new))
            .collect(),
    };
    if hunks.len() > MAX_HUNKS {
        return None;
    }
    let mut edited: Vec<usize> = hunks
        .iter()
        .map(|hunk| leaf_around(pieces, hunk))
        .collect::<Option<_>>()?;
    edited.dedup();

    let shift = |at: usize| {
        let passed = hunks.iter().rfind(|hunk| hunk.old.end <= at);
        passed.map_or(at, |hunk| at - hunk.old.end + hunk.new.end)
    };
    let mut pieces = pieces.to_vec();
    for piece in &mut pieces {
        for range in [&mut piece.head, &mut piece.tail, &mut piece.comma] {
            *range = shift(range.start)..shift(range.end);
        }
    }
    for at in edited {
        pieces[at] = reread(language, &pieces, at, new)?;
    }
    Some(pieces)
}

fn narrowed(hunk: &Hunk, old: &[u8], new: &[u8]) -> Hunk {
    let inner = text::outer_hunk(&old[hunk.old.clone()], &new[hunk.new.clone()]);
    let offset = |range: Range<usize>, by: usize| range.start + by..range.end + by;
    Hunk {
        old: offset(inner.old, hunk.old.start),
        new: offset(inner.new, hunk.new.start),
    }
}

/// The piece, if it is no container, that holds all of `hunk` and starts before it.
fn leaf_around(pieces: &[Piece], hunk: &Hunk) -> Option<usize> {
    let at = pieces
        .partition_point(|piece| piece.head.start < hunk.old.start)
        .checked_sub(1)?;
    (!pieces[at].shape.container && hunk.old.end <= pieces[at].head.end).then_some(at)
}

/// Parses the piece `at` in an excerpt of `text`.
fn reread(language: &Language, pieces: &[Piece], at: usize, text: &[u8]) -> Option<Piece> {
    let piece = &pieces[at];
    let siblings: Vec<usize> = members(pieces, piece.parent).collect();
    let place = siblings.binary_search(&at).ok()?;
    let neighbour = |place: Option<usize>| {
        let neighbour = &pieces[*siblings.get(place?)?];
        (neighbour.tail.end - neighbour.head.start <= MAX_NEIGHBOUR_BYTES).then_some(neighbour)
    };
    let first = neighbour(place.checked_sub(1)).unwrap_or(piece);
    // JSON allows no comma before a closing brace.
    let end_of = |piece: &Piece| match text.get(piece.comma.clone()) {
        Some(b",") => piece.comma.start,
        _ => piece.tail.end,
    };
    let end = neighbour(Some(place + 1)).map_or(piece.head.end, end_of);
    let with_space_before =
        |range: Range<usize>| text.get(text[..range.start].trim_ascii_end().len()..range.end);

    let ancestors: Vec<&Piece> =
        std::iter::successors(Some(piece), |inner| Some(&pieces[inner.parent?]))
            .skip(1)
            .collect();
    // Whether a comment is free depends on more than its neighbours, and a list with no name of
    // its own is named after its entries.
    let is_named_by_entries =
        |container: &&Piece| container.shape.list.is_some() && !container.shape.declared;
    if piece.shape.is_comment() || ancestors.iter().any(is_named_by_entries) {
        return None;
    }
    let mut excerpt = language.preamble.as_bytes().to_vec();
    for container in ancestors.iter().rev() {
        excerpt.extend(with_space_before(container.head.clone())?);
    }
    excerpt.extend(with_space_before(first.head.start..end)?);
    let start = excerpt
        .len()
        .checked_sub(end.checked_sub(piece.head.start)?)?;
    for container in ancestors
        .iter()
        .filter(|container| !container.tail.is_empty())
    {
        excerpt.extend(with_space_before(container.tail.start..end_of(container))?);
    }
    excerpt.push(b'\n');

    let tree =
        parse::parse(language, &excerpt, None).filter(|tree| !tree.root_node().has_error())?;
    let read = outline::outline(
        language,
        &excerpt,
        &parse::top_level(&tree),
        pieces.get(siblings[place.saturating_sub(1)]..(at + 2).min(pieces.len()))?,
    )
    .ok()?;
    let found = read
        .iter()
        .find(|found| found.head == (start..start + piece.head.len()))?;
    let depth = std::iter::successors(found.parent, |&parent| read[parent].parent).count();
    let is_as_before = !found.shape.container
        && found.shape.kind == piece.shape.kind
        && found.shape.form == piece.shape.form
        && depth == ancestors.len();
    let back = |at: usize| at - start + piece.head.start;
    // Annotations are named after their type.
    let renames_a_type = piece.shape.kind == "class" && found.shape.name != piece.shape.name;
    (is_as_before && !renames_a_type).then(|| Piece {
        comma: back(found.comma.start)..back(found.comma.end),
        ..Piece::leaf(found.shape.clone(), piece.parent, piece.head.clone(), text)
    })
}
