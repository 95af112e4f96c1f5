//! Tells an edit of an old copy from an edit of the present text, when the saver has opened both.

use rustc_hash::FxHashMap;

use crate::nodes::text::{self, Hunk};

/// Longer nodes are compared by line only.
const MAX_TOKENS: usize = 20_000;
/// Longer ones, which are whole files, are not compared.
const MAX_BYTES: usize = 4 << 20;

/// Whether `draft` takes back a peer's change from `before` to `after` that `current` still has.
pub fn undoes(before: &[u8], after: &[u8], current: &[u8], draft: &[u8]) -> bool {
    let texts = [before, after, current, draft];
    let comparable = texts
        .iter()
        .all(|source| source.len() <= MAX_BYTES && !text::is_binary(source));
    comparable
        && (restores_lines(before, after, current, draft) || ignores_change(before, current, draft))
}

/// Lines that the peer replaced are back, and what replaced them is not all there.
fn restores_lines(before: &[u8], after: &[u8], current: &[u8], draft: &[u8]) -> bool {
    let mut gained: FxHashMap<Vec<u8>, isize> = FxHashMap::default();
    for (source, sign) in [(draft, 1), (current, -1)] {
        for line in telling_lines(source) {
            *gained.entry(line).or_default() += sign;
        }
    }
    let gain = |line: &Vec<u8>| gained.get(line).copied().unwrap_or(0);
    let (old, new): (Vec<_>, Vec<_>) = (
        telling_lines(before).collect(),
        telling_lines(after).collect(),
    );
    text::hunks(&old, &new).into_iter().any(|hunk| {
        let (removed, added) = (&old[hunk.old], &new[hunk.new]);
        let back = removed.iter().filter(|line| gain(line) > 0).count();
        match added {
            [] => 2 * back > removed.len(),
            _ => back > 0 && added.iter().any(|line| gain(line) < 0),
        }
    })
}

/// Each line that has a word in it, without its layout.
fn telling_lines(source: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let worded =
        text::lines(source).filter(|line| line.iter().any(|&byte| text::is_word_byte(byte)));
    worded.map(|line| {
        line.iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect()
    })
}

/// The draft is `old` plus edits that stay clear of every place where `current` differs from it.
/// This catches a peer's pure insertion, and two edits of one line.
fn ignores_change(old: &[u8], current: &[u8], draft: &[u8]) -> bool {
    let [old, current, draft] = [old, current, draft]
        .map(|source| text::tokens(source).take(MAX_TOKENS).collect::<Vec<_>>());
    if old.len().max(current.len()).max(draft.len()) == MAX_TOKENS {
        return false;
    }
    let (theirs, ours) = (text::hunks(&old, &current), text::hunks(&old, &draft));
    let touch = |a: &Hunk, b: &Hunk| {
        let reach = usize::from(a.old.is_empty() || b.old.is_empty());
        a.old.start < b.old.end + reach && b.old.start < a.old.end + reach
    };
    let size = |hunks: &[Hunk]| {
        hunks
            .iter()
            .map(|hunk| hunk.old.len() + hunk.new.len())
            .sum::<usize>()
    };
    let is_touched = |a: &Hunk| {
        let near = ours[ours.partition_point(|b| b.old.end < a.old.start)..].iter();
        near.take_while(|b| b.old.start <= a.old.end)
            .any(|b| touch(a, b))
    };
    // Where text repeats, a diff may place one and the same edit at two spots. The sizes tell.
    !theirs.is_empty()
        && !theirs.iter().any(is_touched)
        && size(&text::hunks(&current, &draft)) > size(&ours) + size(&theirs) / 2
}
