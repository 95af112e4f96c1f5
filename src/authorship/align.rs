//! Cuts the difference between two texts into the smallest pieces that can be taken apart.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;

use leasefs_syntax::nodes::Version;
use leasefs_syntax::nodes::text::{self, Bag, Hunk};
use leasefs_syntax::verdict;

use super::work::Text;

/// How many lines up or down a hunk is tried.
const MOST_SLID: usize = 64;
/// In a hunk with more pairs of lines than this, lines are paired in order.
const MOST_COMPARED: usize = 4_096;

/// One added, removed or rewritten line, or several lines that were wrapped in another way.
#[derive(Clone, Debug)]
pub struct Piece {
    pub old: Range<usize>,
    pub new: Range<usize>,
    /// Only the formatting differs.
    pub is_layout: bool,
}

/// The width of the first line's indentation. `None` if all lines are blank.
pub fn indent(lines: &[u8]) -> Option<usize> {
    let line = text::lines(lines).find(|line| !text::is_blank(line))?;
    Some(line.len() - line.trim_ascii_start().len())
}

/// A blank line or a bracket could have come from anywhere.
pub fn has_words(lines: &[u8]) -> bool {
    lines.iter().copied().any(text::is_word_byte)
}

pub fn starts_with_closer(lines: &[u8]) -> bool {
    matches!(
        text::tokens(lines).next(),
        Some(b")" | b"]" | b"}" | b"end")
    )
}

pub fn ends_with_comma(lines: &[u8]) -> bool {
    lines.trim_ascii_end().ends_with(b",")
}

pub fn differs_by_comma(old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(<[u8]>::trim_ascii_end);
    old.strip_suffix(b",") == Some(new) || new.strip_suffix(b",") == Some(old)
}

/// What a line assigns, declares or calls, or else all of it.
pub fn subject(line: &[u8]) -> &[u8] {
    let end = line.iter().position(|byte| b"=:(".contains(byte));
    line[..end.unwrap_or(line.len())].trim_ascii_end()
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// The hunks by line. Where lines repeat, an addition or a removal fits in several places. It gets
/// the one with the lowest `cost`, and among those the one that starts and ends a block.
pub fn hunks(old: &[u8], new: &[u8], cost: &dyn Fn(&Hunk) -> usize) -> Vec<Hunk> {
    let mut hunks = text::line_hunks(old, new);
    if let Some(halves) = hunks.last().and_then(|it| past_last_line(old, new, it)) {
        hunks.pop();
        hunks.extend(halves);
    }
    for at in 0..hunks.len() {
        let hunk = hunks[at].clone();
        let (source, side): (_, fn(&Hunk) -> Range<usize>) = match &hunk {
            it if it.old.is_empty() => (new, |it| it.new.clone()),
            it if it.new.is_empty() => (old, |it| it.old.clone()),
            _ => continue,
        };
        let lowest = at.checked_sub(1).map_or(0, |it| side(&hunks[it]).end);
        let highest = hunks.get(at + 1).map_or(source.len(), |it| side(it).start);
        let start = side(&hunk).start;
        let moved = |to: Range<usize>| {
            let shift = |it: &Range<usize>| it.start + to.start - start..it.end + to.start - start;
            Hunk {
                old: shift(&hunk.old),
                new: shift(&hunk.new),
            }
        };
        let places = places(source, side(&hunk), lowest..highest);
        if places.len() > 1 {
            let rank = |it: &Hunk| {
                (
                    cost(it),
                    awkwardness(source, side(it)),
                    Reverse(it.old.start),
                )
            };
            let best = places.into_iter().map(moved).min_by_key(rank);
            hunks[at] = best.unwrap_or(hunk);
        }
    }
    hunks
}

/// A last line without a line end equals no line above it. So a block that ends like the one before
/// it seems to be added inside that one. This gives the line end and the block below it instead,
/// and likewise for a removal.
fn past_last_line(old: &[u8], new: &[u8], hunk: &Hunk) -> Option<[Hunk; 2]> {
    let last = &old[hunk.old.end..];
    let lines = match (&old[hunk.old.clone()], &new[hunk.new.clone()]) {
        ([], lines) | (lines, []) => lines,
        _ => return None,
    };
    let first = text::lines(lines).next()?;
    if !only_ends_line(last, first) {
        return None;
    }
    let middle = |it: &Range<usize>| it.start + if it.is_empty() { last } else { first }.len();
    let (in_old, in_new) = (middle(&hunk.old), middle(&hunk.new));
    Some([
        Hunk {
            old: hunk.old.start..in_old,
            new: hunk.new.start..in_new,
        },
        Hunk {
            old: in_old..old.len(),
            new: in_new..new.len(),
        },
    ])
}

/// Whether `new` is `old` with the line end that it lacked.
pub fn only_ends_line(old: &[u8], new: &[u8]) -> bool {
    !old.is_empty() && matches!(new.strip_prefix(old), Some(b"\n" | b"\r\n"))
}

/// The ranges within `bounds` whose removal leaves the same text as that of `range`.
fn places(source: &[u8], range: Range<usize>, bounds: Range<usize>) -> Vec<Range<usize>> {
    let up = |it: &Range<usize>| {
        let line = text::lines(&source[bounds.start..it.start]).next_back()?;
        let is_same = text::lines(&source[it.clone()]).next_back() == Some(line);
        is_same.then(|| it.start - line.len()..it.end - line.len())
    };
    let down = |it: &Range<usize>| {
        let line = text::lines(&source[it.end..bounds.end]).next()?;
        let is_same = text::lines(&source[it.clone()]).next() == Some(line);
        is_same.then(|| it.start + line.len()..it.end + line.len())
    };
    let above = std::iter::successors(up(&range), up).take(MOST_SLID);
    let below = std::iter::successors(Some(range), down).take(MOST_SLID);
    above.chain(below).collect()
}

fn awkwardness(source: &[u8], range: Range<usize>) -> (bool, usize, bool) {
    let (above, lines) = (&source[..range.start], &source[range.clone()]);
    let depth = indent(lines).unwrap_or(0) + indent(&source[range.end..]).unwrap_or(0);
    let edge = [text::lines(above).next_back(), text::lines(lines).next()];
    let is_parted = edge.into_iter().any(|it| it.is_none_or(text::is_blank));
    (starts_with_closer(lines), depth, !is_parted)
}

/// The pieces of all differences between two texts.
pub fn all_pieces(path: &Path, [old, new]: [&Text; 2]) -> Vec<Piece> {
    pieces(path, [old, new], hunks(old, new, &|_| 0))
}

pub fn pieces(path: &Path, [old, new]: [&Text; 2], hunks: Vec<Hunk>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for hunk in hunks {
        let [olds, news] = [(old, &hunk.old), (new, &hunk.new)].map(|(source, range)| {
            let lines = text::lines(&source[range.clone()]);
            lines.collect::<Vec<_>>()
        });
        let (mut rest, mut at) = ([&olds[..], &news[..]], [hunk.old.start, hunk.new.start]);
        for (counts, is_layout) in cuts(&olds, &news) {
            let [old_range, new_range] = [0, 1].map(|side| {
                let (taken, start) = (&rest[side][..counts[side]], at[side]);
                rest[side] = &rest[side][counts[side]..];
                at[side] += taken.iter().map(|line| line.len()).sum::<usize>();
                start..at[side]
            });
            if old[old_range.clone()] != new[new_range.clone()] {
                pieces.push(Piece {
                    old: old_range,
                    new: new_range,
                    is_layout,
                });
            }
        }
    }
    confirm_layout(path, [old, new], &mut pieces);
    pieces
}

/// How many old and new lines a piece has, and whether they look like the same code.
type Cut = ([usize; 2], bool);

/// A line without what a formatter may add, remove or exchange.
fn essence(line: &[u8]) -> Vec<u8> {
    let kept = line.iter().filter(|it| !b" \t\r\n,;()\\".contains(it));
    kept.map(|&it| if it == b'\'' { b'"' } else { it })
        .collect()
}

fn cuts(olds: &[&[u8]], news: &[&[u8]]) -> Vec<Cut> {
    if olds.is_empty() || news.is_empty() {
        return pair(olds, news);
    }
    let keys = |lines: &[&[u8]]| -> Vec<_> {
        let key = |line: &&[u8]| (essence(line), text::is_blank(line));
        lines.iter().map(key).collect()
    };
    let (old_keys, new_keys) = (keys(olds), keys(news));
    let (mut cuts, mut at) = (Vec::new(), 0);
    for Hunk { mut old, mut new } in text::hunks(&old_keys, &new_keys) {
        cuts.extend((at..old.start).map(|_| ([1, 1], true)));
        at = old.end;
        // Lines that were wrapped anew may stand before and after those that were edited.
        while !(old.is_empty() && new.is_empty()) {
            let find = |skipped: usize| {
                let [old, new] = [&old, &new].map(|it| (it.start + skipped).min(it.end)..it.end);
                Some((skipped, rewrapped(&old_keys[old], &new_keys[new])?))
            };
            let found = (0..old.len().min(new.len()).min(MOST_SLID)).find_map(find);
            let Some((skipped, counts)) = found else {
                cuts.extend(pair(&olds[old], &news[new]));
                break;
            };
            cuts.extend((0..skipped).map(|_| ([1, 1], false)));
            cuts.push((counts, true));
            old.start += skipped + counts[0];
            new.start += skipped + counts[1];
        }
    }
    cuts.extend((at..olds.len()).map(|_| ([1, 1], true)));
    cuts
}

/// How many lines at the start of each side have the same essence, if any do.
fn rewrapped(olds: &[(Vec<u8>, bool)], news: &[(Vec<u8>, bool)]) -> Option<[usize; 2]> {
    let sides = [olds, news];
    let (mut joined, mut counts) = ([Vec::<u8>::new(), Vec::new()], [0, 0]);
    while joined[0].is_empty() || joined[0] != joined[1] {
        let shorter = usize::from(joined[1].len() < joined[0].len());
        if !joined[1 - shorter].starts_with(&joined[shorter]) {
            return None;
        }
        joined[shorter].extend(&sides[shorter].get(counts[shorter])?.0);
        counts[shorter] += 1;
    }
    let is_bracket = |(essence, is_blank): &&(Vec<u8>, bool)| essence.is_empty() && !is_blank;
    Some([0, 1].map(|it| {
        counts[it]
            + sides[it][counts[it]..]
                .iter()
                .take_while(is_bracket)
                .count()
    }))
}

/// Pairs each old line with the new one that is most like it, keeping their order.
fn pair(olds: &[&[u8]], news: &[&[u8]]) -> Vec<Cut> {
    let (rows, columns) = (olds.len(), news.len());
    if rows * columns == 0 || rows * columns > MOST_COMPARED {
        let cut = |at| ([usize::from(at < rows), usize::from(at < columns)], false);
        return (0..rows.max(columns)).map(cut).collect();
    }
    let [old_bags, new_bags] =
        [olds, news].map(|lines| Vec::from_iter(lines.iter().map(|line| Bag::of(line))));
    let mut best = vec![vec![(0, [1, 0]); columns + 1]; rows + 1];
    best[rows].fill((0, [0, 1]));
    for row in (0..rows).rev() {
        for column in (0..columns).rev() {
            let is_alike = text::is_blank(olds[row]) == text::is_blank(news[column]);
            let likeness = 1 + old_bags[row].likeness(&new_bags[column]);
            let paired = is_alike.then(|| (best[row + 1][column + 1].0 + likeness, [1, 1]));
            let apart = [
                (best[row + 1][column].0, [1, 0]),
                (best[row][column + 1].0, [0, 1]),
            ];
            best[row][column] = apart.into_iter().chain(paired).max().unwrap_or_default();
        }
    }
    let (mut cuts, mut row, mut column) = (Vec::new(), 0, 0);
    while (row, column) != (rows, columns) {
        let counts = best[row][column].1;
        cuts.push((counts, false));
        (row, column) = (row + counts[0], column + counts[1]);
    }
    cuts
}

/// Indentation, brackets and the space in a string can mean something. Only the parser knows.
fn confirm_layout(path: &Path, [old, new]: [&Text; 2], pieces: &mut [Piece]) {
    let mut edited: Option<Vec<Range<usize>>> = None;
    for at in (0..pieces.len()).rev() {
        let piece = &pieces[at];
        let (before, after) = (&old[piece.old.clone()], &new[piece.new.clone()]);
        if !piece.is_layout || differs_by_space(before, after) {
            continue;
        }
        let is_edit_below = |next: &Piece| !next.is_layout && next.new.start == piece.new.end;
        let separates_entry = ends_with_comma(before) != ends_with_comma(after)
            && pieces.get(at + 1).is_some_and(is_edit_below);
        pieces[at].is_layout = !separates_entry && {
            let edited = edited.get_or_insert_with(|| edited_nodes(path, old, new));
            let next = edited.partition_point(|node| node.end <= piece.new.start);
            !(edited.get(next)).is_some_and(|node| overlap(node, &piece.new))
        };
    }
}

fn differs_by_space(old: &[u8], new: &[u8]) -> bool {
    fn quoted(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
        lines.split(|it| b"\"'`".contains(it)).skip(1).step_by(2)
    }
    indent(old) == indent(new)
        && text::tokens(old).eq(text::tokens(new))
        && quoted(old)
            .map(<[u8]>::trim_ascii_end)
            .eq(quoted(new).map(<[u8]>::trim_ascii_end))
}

/// Where the nodes that changed beyond their layout are in `new`, in order.
fn edited_nodes(path: &Path, old: &Text, new: &Text) -> Vec<Range<usize>> {
    let before = Version::of(path, old.clone());
    let after = before.then(new.clone());
    let changes = verdict::changes(&before, &after).into_iter();
    let mut ranges =
        Vec::from_iter(changes.filter_map(|it| Some(after.node(&it.id)?.range.clone())));
    ranges.sort_by_key(|range| range.start);
    ranges
}
