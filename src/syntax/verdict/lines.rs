//! Merges comments and docstrings by line.

use crate::nodes::text::{self, Hunk};

/// Applies both sides' changes to `base`, the current side's first where both add lines at one
/// place. `None` if they change the same line differently.
pub fn merge(base: &[u8], ours: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    // Pieces end without a line end, and the last line must compare like any other.
    let line_end: &[u8] = if memchr::memmem::find(current, b"\r\n").is_some() {
        b"\r\n"
    } else {
        b"\n"
    };
    let [base, ours, current] = [base, ours, current].map(|source| [source, line_end].concat());
    let [base, ours, current] =
        [&base, &ours, &current].map(|source| text::lines(source).collect::<Vec<_>>());

    let mut edits = edits_of(&base, &current);
    edits.extend(edits_of(&base, &ours));
    edits.sort_by_key(|(replaced, _)| (replaced.start, replaced.end));
    edits.dedup();

    let mut merged: Vec<&[u8]> = Vec::new();
    let mut at = 0;
    for (replaced, lines) in edits {
        merged.extend(base.get(at..replaced.start)?);
        merged.extend(lines);
        at = replaced.end;
    }
    merged.extend(&base[at..]);
    Some(merged.concat().trim_ascii_end().to_vec())
}

type Edit<'a> = (std::ops::Range<usize>, &'a [&'a [u8]]);

fn edits_of<'a>(base: &[&'a [u8]], side: &'a [&'a [u8]]) -> Vec<Edit<'a>> {
    let edit = |Hunk { old, new }| (old, &side[new]);
    text::hunks(base, side).into_iter().map(edit).collect()
}
