//! Outlines a text that does not parse, by carrying the last outline over a line diff.
//!
//! A parser recovering from one stray bracket may swallow every function after it. Going by its
//! tree would hand those functions to whoever made the typo.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::outline::first_words;
use super::piece::{Piece, Rank, Shape, members, spelling};
use super::text::{self, Hunk};

/// Whether the `parsed` outline of a text with errors harms no piece of the `projected` one.
pub fn agrees(parsed: &[Piece], projected: &[Piece], earlier: &[Piece]) -> bool {
    let spellings = |pieces: &[Piece]| -> FxHashSet<u64> {
        pieces.iter().map(|piece| piece.spelling).collect()
    };
    let before = spellings(earlier);
    let place = |pieces: &[Piece], piece: &Piece| {
        (piece.spelling, piece.parent.map(|at| pieces[at].head.end))
    };
    let places: FxHashSet<_> = parsed.iter().map(|piece| place(parsed, piece)).collect();
    let names: FxHashSet<&str> = parsed.iter().map(|piece| &*piece.shape.name).collect();
    let edit_is_sound = parsed
        .iter()
        .all(|piece| !piece.shape.broken || before.contains(&piece.spelling));
    projected
        .iter()
        .all(|piece| match before.contains(&piece.spelling) {
            true => places.contains(&place(projected, piece)),
            false => edit_is_sound || !piece.shape.declared || names.contains(&*piece.shape.name),
        })
}

/// `pieces`, and statements for any of `text` that they leave out. A parser may give up halfway,
/// and what is in no piece would be neither held nor merged.
pub fn covering(pieces: Vec<Piece>, text: &[u8]) -> Vec<Piece> {
    let mut stretches = Vec::new();
    list_stretches(&pieces, None, &mut stretches);
    let filled = || {
        stretches
            .iter()
            .map(|stretch| &stretch.range)
            .filter(|range| !range.is_empty())
    };
    let gap_starts = [text::start(text)]
        .into_iter()
        .chain(filled().map(|range| range.end));
    let gap_ends = filled().map(|range| range.start).chain([text.len()]);
    let mut gaps = gap_starts
        .zip(gap_ends)
        .filter_map(|(start, end)| text.get(start..end));
    match gaps.all(text::is_blank) {
        true => pieces,
        false => project(&pieces, text, text),
    }
}

/// The pieces of `old` as they lie in `new`. Text that none of them accounts for becomes statements.
pub fn project(pieces: &[Piece], old: &[u8], new: &[u8]) -> Vec<Piece> {
    let mut stretches = Vec::new();
    list_stretches(pieces, None, &mut stretches);
    carry(&mut stretches, &fine_hunks(old, new));
    let stretches = account_for_gaps(stretches, pieces, new);

    let mut out: Vec<Piece> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    for Stretch { owner, range } in stretches {
        let parent = open.last().copied();
        match owner {
            Owner::Nobody => {
                let source = &new[range.clone()];
                // Like Ruby's `__END__`, it may change the meaning of all that follows it.
                let shape = Shape {
                    rank: Some(Rank::Divider),
                    ..Shape::opaque("statement", first_words(source), source)
                };
                out.push(Piece::leaf(Arc::new(shape), parent, range, new));
            }
            Owner::Head(at) if pieces[at].shape.container => {
                open.push(out.len());
                out.push(Piece::leaf(pieces[at].shape.clone(), parent, range, new));
            }
            Owner::Head(_) if range.is_empty() => {}
            Owner::Head(at) => {
                let mut piece = Piece::leaf(pieces[at].shape.clone(), parent, range, new);
                settle(&mut piece, &pieces[at], new);
                out.push(piece);
            }
            Owner::Tail(at) => {
                let Some(index) = open.pop() else { continue };
                let inside_end = out[index..]
                    .iter()
                    .map(|piece| piece.tail.end)
                    .max()
                    .unwrap_or(0);
                out[index].descendants = out.len() - index - 1;
                out[index].tail = if range.is_empty() {
                    inside_end..inside_end
                } else {
                    range
                };
                if out[index].head.start == out[index].tail.end {
                    out.truncate(index);
                } else {
                    settle(&mut out[index], &pieces[at], new);
                }
            }
        }
    }
    out
}

/// Fills in what follows from a piece's new place.
fn settle(piece: &mut Piece, before: &Piece, text: &[u8]) {
    piece.spelling = spelling(text, &piece.head, &piece.tail);
    let end = piece.tail.end;
    if piece.spelling == before.spelling {
        let back = |at: usize| end.saturating_sub(before.tail.end.saturating_sub(at));
        piece.comma = back(before.comma.start)..back(before.comma.end);
        return;
    }
    piece.comma = end - usize::from(text[..end].ends_with(b","))..end;
    let source = [&text[piece.head.clone()], &text[piece.tail.clone()]].concat();
    let fingerprint = xxhash_rust::xxh3::xxh3_128(&source);
    piece.shape = Arc::new(Shape {
        fingerprint,
        broken: true,
        ..Shape::clone(&before.shape)
    });
}

#[derive(Clone, Copy)]
enum Owner {
    Head(usize),
    Tail(usize),
    Nobody,
}

/// A run of text that belongs to one piece.
struct Stretch {
    owner: Owner,
    range: Range<usize>,
}

fn list_stretches(pieces: &[Piece], parent: Option<usize>, out: &mut Vec<Stretch>) {
    for at in members(pieces, parent) {
        out.push(Stretch {
            owner: Owner::Head(at),
            range: pieces[at].head.clone(),
        });
        if pieces[at].shape.container {
            list_stretches(pieces, Some(at), out);
            out.push(Stretch {
                owner: Owner::Tail(at),
                range: pieces[at].tail.clone(),
            });
        }
    }
}

/// Line hunks, narrowed to the differing bytes wherever lines were replaced one for one.
fn fine_hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    let mut fine = Vec::new();
    for hunk in text::line_hunks(old, new) {
        let (removed, added) = (&old[hunk.old.clone()], &new[hunk.new.clone()]);
        if text::lines(removed).count() != text::lines(added).count() {
            fine.push(hunk);
            continue;
        }
        let (mut old_at, mut new_at) = (hunk.old.start, hunk.new.start);
        for (before, after) in text::lines(removed).zip(text::lines(added)) {
            let Hunk { old, new } = text::outer_hunk(before, after);
            fine.push(Hunk {
                old: old_at + old.start..old_at + old.end,
                new: new_at + new.start..new_at + new.end,
            });
            old_at += before.len();
            new_at += after.len();
        }
    }
    fine
}

/// Moves stretches to their new offsets. Replaced text goes to the first stretch that it overlaps.
fn carry(stretches: &mut [Stretch], hunks: &[Hunk]) {
    let shifted = |at: usize, passed: usize| match passed.checked_sub(1) {
        Some(last) => hunks[last].new.end + at.saturating_sub(hunks[last].old.end),
        None => at,
    };
    let mut floor = 0;
    for Stretch { range, .. } in stretches {
        if range.start == range.end {
            *range = floor..floor;
            continue;
        }
        let passed = hunks.partition_point(|hunk| hunk.old.end <= range.start);
        let start = match hunks.get(passed) {
            Some(hunk) if hunk.old.start <= range.start => hunk.new.start,
            _ => shifted(range.start, passed),
        };
        let end = shifted(
            range.end,
            hunks.partition_point(|hunk| hunk.old.start < range.end),
        );
        *range = start.max(floor)..end.max(floor);
        floor = range.end;
    }
}

/// Trims the stretches, and gives any text between them to a neighbour or to a new stretch.
fn account_for_gaps(stretches: Vec<Stretch>, pieces: &[Piece], text: &[u8]) -> Vec<Stretch> {
    let mut out: Vec<Stretch> = Vec::new();
    let mut last_filled: Option<usize> = None;
    let mut floor = text::start(text);
    let end_of_file = Stretch {
        owner: Owner::Nobody,
        range: text.len()..text.len(),
    };
    for Stretch { owner, range } in stretches.into_iter().chain([end_of_file]) {
        let mut range = text::trimmed(text, range.start.max(floor)..range.end.max(floor));
        let at_end = matches!(owner, Owner::Nobody);
        if range.is_empty() && !at_end {
            out.push(Stretch {
                owner,
                range: floor..floor,
            });
            continue;
        }
        let stray = text::trimmed(text, floor..range.start);
        if !stray.is_empty() {
            match last_filled.filter(|&last| continues(&out[last], stray.start, pieces, text)) {
                Some(last) => {
                    out[last].range.end = stray.end;
                    out[last + 1..]
                        .iter_mut()
                        .for_each(|empty| empty.range = stray.end..stray.end);
                }
                None if !at_end && !text[stray.end..range.start].contains(&b'\n') => {
                    range.start = stray.start
                }
                None => out.push(Stretch {
                    owner: Owner::Nobody,
                    range: stray,
                }),
            }
        }
        if !at_end {
            floor = range.end;
            last_filled = Some(out.len());
            out.push(Stretch { owner, range });
        }
    }
    out
}

/// Whether the text at `at` goes on with `stretch`: on its last line, or indented below it.
fn continues(stretch: &Stretch, at: usize, pieces: &[Piece], text: &[u8]) -> bool {
    let is_leaf = matches!(stretch.owner, Owner::Head(index) if !pieces[index].shape.container);
    let own_indent = text::indent_before(text, stretch.range.start).map_or(usize::MAX, <[u8]>::len);
    text::indent_before(text, at).is_none_or(|indent| is_leaf && indent.len() > own_indent)
}
