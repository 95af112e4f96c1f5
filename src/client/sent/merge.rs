//! Comparisons and merges of a file's versions, for telling sent work from the rest.

use std::ops::Range;
use std::path::Path;

use leasefs_api::{FileContent, FileMode};
use leasefs_syntax::nodes::text::{Hunk, line_hunks};
use leasefs_syntax::verdict::{SamePlace, merge_file, merge_lines};

/// `None` is a file that is not there.
pub type File = Option<FileContent>;

fn text_of(file: &File) -> Option<&[u8]> {
    match file {
        Some(it) => (it.mode != FileMode::Symlink).then_some(&it.text[..]),
        None => Some(b""),
    }
}

/// Makes the change from `base` to `ours` in `theirs`. `None` is a conflict.
pub fn merge(path: &Path, [base, ours, theirs]: [&File; 3]) -> Option<File> {
    if base == ours || ours == theirs {
        return Some(theirs.clone());
    } else if base == theirs {
        return Some(ours.clone());
    }
    let (our_mode, their_mode) = (ours.as_ref()?.mode, theirs.as_ref()?.mode);
    let mode = if base.iter().any(|it| it.mode == our_mode) {
        their_mode
    } else {
        our_mode
    };
    let (base, ours, theirs) = (text_of(base)?, text_of(ours)?, text_of(theirs)?);
    let by_line = || merge_lines(base, ours, theirs, SamePlace::Conflict);
    let text = merge_file(path, base, ours, theirs).ok().or_else(by_line)?;
    Some(Some(FileContent::new(text.into(), mode)))
}

/// Whether `file` has all of the change from `before` to `after`.
pub fn has(path: &Path, [before, after, file]: [&File; 3]) -> bool {
    merge(path, [before, after, file]).as_ref() == Some(file)
}

/// Whether `file` has any of the change from `before` to `after`, or something made from it.
pub fn remains(path: &Path, [before, after, file]: [&File; 3]) -> bool {
    !has(path, [after, before, file])
}

/// What is on a branch once a session adds its work to what others have sent. `own` is `head` with
/// the session's work, `sent` is `head` with all that was sent, and `now` is the file in the tree.
/// `None` where the session's lines cannot be told from a peer's that were never sent.
pub fn combine(path: &Path, [head, sent, own, now]: [&File; 4]) -> Option<File> {
    let by_region = || {
        let mode = pick([head, sent, own, now].map(|it| it.as_ref().map(|it| it.mode)))??;
        let text = combine_texts(
            [text_of(head)?, text_of(sent)?, text_of(own)?],
            text_of(now)?,
        )?;
        Some(Some(FileContent::new(text.into(), mode)))
    };
    match own == now || sent == now {
        true => Some(now.clone()),
        false => by_region().or_else(|| merge(path, [head, own, sent])),
    }
}

/// Where the session's version or the sent one is as the tree has it, no peer's unsent work is there.
fn pick<T: PartialEq>([head, sent, own, now]: [T; 4]) -> Option<T> {
    if own == now || sent == now {
        Some(now)
    } else if own == head || own == sent {
        Some(sent)
    } else {
        (sent == head).then_some(own)
    }
}

/// Applies [`pick`] to each region of `now` in which any of the `sides` differs from it.
fn combine_texts(sides: [&[u8]; 3], now: &[u8]) -> Option<Vec<u8>> {
    let hunks_of = |side: usize| {
        line_hunks(now, sides[side])
            .into_iter()
            .map(move |it| (side, it))
    };
    let mut hunks: Vec<(usize, Hunk)> = (0..sides.len()).flat_map(hunks_of).collect();
    hunks.sort_by_key(|(_, hunk)| hunk.old.start);
    let mut hunks = hunks.into_iter().peekable();
    // How far `now` and each side have been read.
    let (mut text, mut done, mut ends) = (Vec::new(), 0, [0; 3]);
    while let Some((_, Hunk { old, .. })) = hunks.peek() {
        let mut region: Range<usize> = old.clone();
        let starts = ends.map(|end| end + region.start - done);
        let mut last = ends.map(|end| (done, end));
        while let Some((side, hunk)) = hunks.next_if(|(_, it)| it.old.start <= region.end) {
            region.end = region.end.max(hunk.old.end);
            last[side] = (hunk.old.end, hunk.new.end);
        }
        ends = last.map(|(in_now, in_side)| in_side + region.end - in_now);
        let [head, sent, own] = [0, 1, 2].map(|side| &sides[side][starts[side]..ends[side]]);
        text.extend(&now[done..region.start]);
        done = region.end;
        text.extend(pick([head, sent, own, &now[region]])?);
    }
    text.extend(&now[done..]);
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_adds_to_what_others_sent_and_leaves_out_what_they_did_not() {
        let file = |words: &str| {
            let text = words.replace(' ', "\n").into_bytes();
            Some(FileContent::new(text.into(), FileMode::Regular))
        };
        let head = "a b c d e f g ";
        for [sent, own, now, expected] in [
            // Its work is beside the sent work, and a peer's unsent line is left out.
            [
                "A b c d e f g ",
                "a b c D e f g ",
                "A b c D e f G ",
                "A b c D e f g ",
            ],
            // It corrects a sent line, and takes another one back.
            [
                "a x b c d y e f g ",
                "a X b c d e f g ",
                "a X b c d e f G ",
                "a X b c d e f g ",
            ],
            // The sender has changed its line since, and has not sent that.
            [
                "A b c d e f g ",
                "a b c D e f g ",
                "AA b c D e f g ",
                "A b c D e f g ",
            ],
            // A peer's deletion was never sent.
            [
                "A b c d e f g ",
                "a b C d e f g ",
                "A b C d e g ",
                "A b C d e f g ",
            ],
        ] {
            let sides = [head, sent, own, now].map(file);
            assert_eq!(
                combine(Path::new("notes"), sides.each_ref()),
                Some(file(expected)),
                "{now}"
            );
        }
    }
}
