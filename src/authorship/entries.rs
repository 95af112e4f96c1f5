//! Entries of a list or an import. Several owners may have changed one line of them, and each
//! one's comma depends on the next, so they are picked one by one.

use std::ops::Range;

use leasefs_syntax::nodes::text;

use super::align::ends_with_comma;
use super::blame::{Change, Diff, Owners};
use super::work::Owner;

/// An entry, a bracket, or what stands around a list. Commas and blank space are between tokens.
fn tokens(source: &[u8], within: Range<usize>) -> Vec<Range<usize>> {
    let (mut tokens, mut start, mut at) = (Vec::new(), within.start, within.start);
    let mut push = |range| tokens.push(text::trimmed(source, range));
    while at < within.end {
        let (byte, rest) = (source[at], &source[at + 1..within.end]);
        at += 1;
        match byte {
            b'"' | b'\'' => {
                let end = rest.iter().position(|it| [byte, b'\n'].contains(it));
                at += end
                    .filter(|&end| rest[end] == byte)
                    .map_or(0, |end| end + 1);
                continue;
            }
            b',' | b'\n' => push(start..at - 1),
            b'(' | b'[' | b'{' | b')' | b']' | b'}' | b';' => {
                push(start..at - 1);
                push(at - 1..at);
            }
            _ if [&b"import "[..], b"::"]
                .iter()
                .any(|it| source[start..at].ends_with(it)) =>
            {
                push(start..at)
            }
            _ => continue,
        }
        start = at;
    }
    push(start..within.end);
    tokens.retain(|token| !token.is_empty());
    tokens
}

fn opens(token: &[u8]) -> bool {
    matches!(token, b"(" | b"[" | b"{") || token.ends_with(b"import")
}

fn closes(token: &[u8]) -> bool {
    matches!(token, b")" | b"]" | b"}")
}

/// The tokens that were removed, and those that were added.
fn difference(old: &[u8], new: &[u8]) -> [Vec<String>; 2] {
    let [old, new] = [old, new].map(|source| {
        let tokens = tokens(source, 0..source.len()).into_iter();
        Vec::from_iter(tokens.map(|it| String::from_utf8_lossy(&source[it]).into_owned()))
    });
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for hunk in text::hunks(&old, &new) {
        removed.extend_from_slice(&old[hunk.old]);
        added.extend_from_slice(&new[hunk.new]);
    }
    [removed, added]
}

/// Who owns which entry, once `saver` has changed lines that `earlier` had. The texts are HEAD's,
/// the earlier one and the saver's. Empty if the saver rewrote a peer's entry.
pub fn owners(
    earlier: &Change,
    saver: &Owner,
    [base, old, new]: [&[u8]; 3],
) -> Vec<(Owner, String)> {
    let mut entries = earlier.entries.clone();
    if entries.is_empty() {
        let [owner] = Vec::from_iter(earlier.owners.iter())[..] else {
            return Vec::new();
        };
        entries.extend(
            difference(base, old)
                .concat()
                .into_iter()
                .map(|it| (owner.clone(), it)),
        );
    }
    let [removed, added] = difference(old, new);
    let is_peers = |token: &String| entries.iter().any(|it| it.0 != *saver && it.1 == *token);
    if removed.iter().any(is_peers) && !added.is_empty() {
        return Vec::new();
    }
    entries.extend(
        [removed, added]
            .concat()
            .into_iter()
            .map(|it| (saver.clone(), it)),
    );
    remaining(entries, [base, new])
}

fn remaining(mut entries: Vec<(Owner, String)>, [old, new]: [&[u8]; 2]) -> Vec<(Owner, String)> {
    let changed = difference(old, new).concat();
    entries.retain(|(_, token)| changed.contains(token));
    entries
}

/// An owner whose entries HEAD has taken in, or an undo has removed, no longer owns the line.
pub fn keep_remaining(change: &mut Change, entries: Vec<(Owner, String)>, sides: [&[u8]; 2]) {
    if entries.is_empty() {
        return;
    }
    let entries = remaining(entries, sides);
    // The brackets around a list go with its entries, if any are left.
    let has_entries = entries.iter().any(|it| is_entry(it.1.as_bytes()));
    let named = entries
        .iter()
        .filter(|it| !has_entries || is_entry(it.1.as_bytes()));
    let owners: Owners = Owners::new(named.map(|it| it.0.clone()).collect());
    if !owners.is_empty() {
        change.entries = if owners.len() > 1 {
            entries
        } else {
            Vec::new()
        };
        change.owners = owners;
    }
}

fn is_entry(token: &[u8]) -> bool {
    !opens(token) && !token.ends_with(b"::") && token.iter().copied().any(text::is_word_byte)
}

/// Whether taking some lines of a run and leaving others could leave commas or entries wrong.
pub fn needs_picking(diff: &Diff, run: &[Change]) -> bool {
    run.iter().any(|change| {
        let [old, new] = diff.sides(change);
        let is_rewritten = !old.is_empty() && !new.is_empty();
        !change.entries.is_empty() || (is_rewritten && ends_with_comma(old) != ends_with_comma(new))
    })
}

/// A token's place among those of HEAD, and among those of the file.
type Places = [Option<usize>; 2];

/// The tokens of some lines, in HEAD and in the file. The first and last are empty, and mark the ends.
struct Lists<'a> {
    sources: [&'a [u8]; 2],
    tokens: [Vec<Range<usize>>; 2],
}

/// The lines `old` of HEAD, which hold `run` and the unchanged line on each side of it, with the
/// entries of the owners that are kept. `is_taken` rules on changes that list no entries. `None` if
/// those entries cannot stand without another owner's.
pub fn pick(
    diff: &Diff,
    old: Range<usize>,
    run: &[Change],
    is_taken: &[bool],
    is_kept: &dyn Fn(&Owner) -> bool,
) -> Option<Vec<u8>> {
    let (first, last) = (run.first()?, run.last()?);
    let new =
        first.new.start - (first.old.start - old.start)..last.new.end + (old.end - last.old.end);
    let mut lists = Lists {
        sources: [&diff.base, &diff.top],
        tokens: [&old, &new].map(|it| Vec::from([it.start..it.start; 1])),
    };
    let (mut picked, mut at) = (vec![[Some(0); 2]], [old.start, new.start]);
    for (change, &is_taken) in run.iter().zip(is_taken) {
        picked.extend(lists.read([at[0]..change.old.start, at[1]..change.new.start]));
        at = [change.old.end, change.new.end];
        let places = lists.read([change.old.clone(), change.new.clone()]);
        let is_wanted = |it: &Places| {
            let token = String::from_utf8_lossy(lists.token(*it));
            let mut owners = change.entries.iter().filter(|it| it.1 == token).peekable();
            owners.peek().is_none() && is_taken || owners.any(|it| is_kept(&it.0))
        };
        let wanted: Vec<bool> = places.iter().map(is_wanted).collect();
        picked.extend(lists.choose(&places, &wanted)?);
    }
    picked.extend(lists.read([at[0]..old.end, at[1]..new.end]));
    lists.tokens[0].push(old.end..old.end);
    lists.tokens[1].push(new.end..new.end);
    picked.push([0, 1].map(|side| Some(lists.tokens[side].len() - 1)));
    let mut lines = Vec::new();
    for &[one, next] in picked.array_windows() {
        lines.extend(lists.separator(one, next));
        lines.extend(lists.token(next));
    }
    Some(lines)
}

impl Lists<'_> {
    /// Adds the tokens of both sides, and gives them in one order, with those that they share once.
    fn read(&mut self, ranges: [Range<usize>; 2]) -> Vec<Places> {
        let starts = [0, 1].map(|side| self.tokens[side].len());
        let [olds, news] = [0, 1].map(|side| {
            let found = tokens(self.sources[side], ranges[side].clone());
            self.tokens[side].extend(found.clone());
            Vec::from_iter(found.into_iter().map(|it| &self.sources[side][it]))
        });
        let (mut places, mut at) = (Vec::new(), [0, 0]);
        let end = text::Hunk {
            old: olds.len()..olds.len(),
            new: news.len()..news.len(),
        };
        for hunk in text::hunks(&olds, &news).into_iter().chain([end]) {
            let shared = |by| [0, 1].map(|side| Some(starts[side] + at[side] + by));
            places.extend((0..hunk.old.start - at[0]).map(shared));
            at = [hunk.old.end, hunk.new.end];
            places.extend(hunk.old.map(|it| [Some(starts[0] + it), None]));
            places.extend(hunk.new.map(|it| [None, Some(starts[1] + it)]));
        }
        places
    }

    /// The tokens of one change that stay, if the additions and removals that are `wanted` are made.
    /// An added entry needs the brackets and words around its list, whoever added those.
    fn choose(&self, places: &[Places], wanted: &[bool]) -> Option<Vec<Places>> {
        let mut depth = 0;
        let depth_of = |it: &Places| {
            let token = it[1].map_or(&[][..], |_| self.token(*it));
            depth -= i32::from(closes(token));
            depth += i32::from(opens(token));
            depth - i32::from(opens(token))
        };
        let depths: Vec<i32> = places.iter().map(depth_of).collect();
        let added = (0..places.len()).filter(|&at| wanted[at] && places[at][0].is_none());
        let shallowest = added.map(|at| depths[at]).min();
        let is_frame = |at: usize| shallowest.is_some_and(|it| depths[at] < it);
        let (mut stay, mut takes_frame, mut keeps_removed) = (Vec::new(), false, false);
        for (at, &place) in places.iter().enumerate() {
            match place {
                [Some(_), None] if wanted[at] => continue,
                [Some(_), None] => keeps_removed = true,
                [None, _] if wanted[at] => {}
                [None, _] if is_frame(at) => takes_frame = true,
                [None, _] => continue,
                _ => {}
            }
            stay.push(place);
        }
        (!takes_frame || !keeps_removed).then_some(stay)
    }

    fn token(&self, places: Places) -> &[u8] {
        let in_side =
            |side: usize| Some(&self.sources[side][self.tokens[side][places[side]?].clone()]);
        in_side(1).or(in_side(0)).unwrap_or_default()
    }

    /// What stands between a token and the one before it, and that token.
    fn before(&self, side: usize, place: usize) -> Option<[&[u8]; 2]> {
        let (previous, own) = (
            self.tokens[side].get(place.checked_sub(1)?)?,
            self.tokens[side].get(place)?,
        );
        let source = self.sources[side];
        Some([&source[previous.end..own.start], &source[previous.clone()]])
    }

    fn separator(&self, one: Places, next: Places) -> Vec<u8> {
        let as_neighbours = |side: usize| {
            let place = next[side].filter(|&place| one[side] == place.checked_sub(1))?;
            Some(self.before(side, place)?[0])
        };
        if let Some(separator) = as_neighbours(0).or(as_neighbours(1)) {
            return separator.to_vec();
        }
        let around = |places: Places, by: usize| {
            let in_side = |side: usize| self.before(side, places[side]? + by);
            in_side(1).or(in_side(0)).unwrap_or_default()
        };
        let [leading, previous] = around(next, 0);
        let has_comma = |separator: &&[u8]| separator.contains(&b',');
        match (opens(self.token(one)), closes(self.token(next))) {
            (true, true) => Vec::new(),
            (true, false) => around(one, 1)[0].to_vec(),
            // It was the first of its list, and no longer is.
            (false, false) if opens(previous) => {
                let usual = [one, next]
                    .map(|it| around(it, 1)[0])
                    .into_iter()
                    .find(has_comma);
                usual.map_or_else(|| [b",", leading].concat(), <[u8]>::to_vec)
            }
            _ => leading.to_vec(),
        }
    }
}
