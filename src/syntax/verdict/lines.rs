//! The three-way merge by line.

use std::ops::Range;

use crate::nodes::text;

/// What a merge does where both sides add lines at one place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SamePlace {
    /// Both additions stay, theirs first.
    KeepBoth,
    Conflict,
}

struct Edit<'a> {
    old: Range<usize>,
    new: &'a [u8],
}

/// Applies both sides' changes to `base`. `None` if they change one line differently. Changes to
/// neighbouring lines merge, though git would refuse them.
pub fn merge_lines(
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
    same_place: SamePlace,
) -> Option<Vec<u8>> {
    if base == theirs || ours == theirs || base == ours {
        return Some(if base == ours { theirs } else { ours }.to_vec());
    }
    if [base, ours, theirs].into_iter().any(text::is_binary) {
        return None;
    }
    let mut edits = edits_of(base, theirs);
    edits.extend(edits_of(base, ours));
    edits.sort_by_key(|edit| (edit.old.start, edit.old.end));
    edits.dedup_by(|one, other| one.old == other.old && one.new == other.new);
    let is_tied = |[one, other]: &[Edit; 2]| one.old == other.old;
    if same_place == SamePlace::Conflict && edits.array_windows().any(is_tied) {
        return None;
    }
    let (mut merged, mut at) = (Vec::new(), 0);
    for Edit { old, new } in edits {
        text::push_lines(&mut merged, base.get(at..old.start)?);
        text::push_lines(&mut merged, new);
        at = old.end;
    }
    text::push_lines(&mut merged, &base[at..]);
    Some(merged)
}

/// A hunk that keeps its number of lines is an edit of each, so that one that both sides made
/// counts once.
fn edits_of<'a>(base: &[u8], side: &'a [u8]) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    for hunk in text::line_hunks(base, side) {
        let olds: Vec<_> = text::line_ranges(base, hunk.old.clone()).collect();
        let news: Vec<_> = text::lines(&side[hunk.new.clone()]).collect();
        if olds.len() == news.len() {
            edits.extend(
                olds.into_iter()
                    .zip(news)
                    .map(|(old, new)| Edit { old, new }),
            );
        } else {
            let (old, new) = (hunk.old, &side[hunk.new]);
            edits.push(Edit { old, new });
        }
    }
    edits
}

/// For a comment, a docstring or an import, which ends without a line end.
pub(super) fn merge(base: &[u8], ours: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    let line_end = text::line_end(current);
    let [base, ours, current] = [base, ours, current].map(|source| [source, line_end].concat());
    let merged = merge_lines(&base, &ours, &current, SamePlace::KeepBoth)?;
    Some(merged.trim_ascii_end().to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(sides: [&str; 3], same_place: SamePlace) -> Option<String> {
        let [base, ours, theirs] = sides.map(str::as_bytes);
        merge_lines(base, ours, theirs, same_place).map(|it| String::from_utf8(it).unwrap())
    }

    #[test]
    fn neighbouring_lines_merge_and_one_line_does_not() {
        let strict = |sides| merged(sides, SamePlace::Conflict);
        assert_eq!(strict(["a\nb\n", "A\nb\n", "a\nB\n"]).unwrap(), "A\nB\n");
        assert_eq!(strict(["a\nb\n", "A\nB\n", "a\nB\n"]).unwrap(), "A\nB\n");
        assert_eq!(strict(["a\nb\n", "a\nC\n", "a\nB\n"]), None);
    }

    #[test]
    fn additions_at_one_place_stay_on_lines_of_their_own() {
        let sides = ["a\r\n", "a\r\nours", "a\r\ntheirs"];
        assert_eq!(merged(sides, SamePlace::Conflict), None);
        let both = merged(sides, SamePlace::KeepBoth);
        assert_eq!(both.unwrap(), "a\r\ntheirs\r\nours");
    }
}
