//! Finds the changes whose saver may never have seen the text that they replace.
//!
//! Edit tools open a file just before they write it, and so does `grep`, so a read proves nothing.
//! Only what the saver kept of a peer's change shows that it had that change in front of it.

use rustc_hash::FxHashSet;

use super::{Change, Conflict, Context, Reason};
use crate::nodes::{Part, Version, text};

/// One conflict for each of `changes` that is the saver's first to a node since a peer changed it,
/// where the saver has a copy from before that, and `landed` keeps nothing of the peer's.
pub fn unseen<'a>(
    context: &'a Context,
    landed: &'a Version,
    changes: &'a [Change],
) -> impl Iterator<Item = Conflict> + 'a {
    let history = context.history;
    let oldest_copy = history.iter().position(|past| past.seen && past.in_window);
    let since = oldest_copy
        .filter(|_| !context.exact)
        .map_or(&[][..], |at| &history[at..]);
    changes.iter().filter_map(move |Change { id, .. }| {
        let current = since.last()?.version.part(id)?;
        // A peer that only put the node back has brought nothing new.
        if Part::same(since[0].version.part(id), Some(current)) {
            return None;
        }
        let steps = since.windows(2).rev();
        let by_peers = steps
            .map(|pair| (pair[0].version.part(id), pair[1].version.part(id), &pair[1]))
            .filter(|(before, after, _)| !Part::same(*before, *after))
            .take_while(|(.., past)| !past.by_saver);
        let drafted = landed.part(id).map_or(&[][..], Part::head);
        let ignored = by_peers.filter(|(before, after, _)| {
            after.is_some_and(|after| {
                ignores(
                    before.map(Part::head),
                    after.head(),
                    current.head(),
                    drafted,
                )
            })
        });
        let (before, ..) = ignored.last()?;
        Some(Conflict::over(
            Reason::Unseen,
            current,
            before,
            Some(current),
        ))
    })
}

/// Whether `draft` has neither a line that the peer wrote, nor all of the words that it brought in.
fn ignores(before: Option<&[u8]>, after: &[u8], current: &[u8], draft: &[u8]) -> bool {
    if text::is_binary(after) {
        return true;
    }
    // Anyone who adds the same name writes much the same first line.
    let old = before.unwrap_or_else(|| text::lines(after).next().unwrap_or_default());
    let new_lines = brought_in(lines, [old, after, current]);
    if new_lines.is_empty() {
        return before.is_none() && lines(draft).is_disjoint(&lines(after));
    }
    let new_words = brought_in(words, [old, after, current]);
    let keeps_words = !new_words.is_empty() && new_words.is_subset(&words(draft));
    new_lines.is_disjoint(&lines(draft)) && !keeps_words
}

type Set<'a> = FxHashSet<&'a [u8]>;

fn brought_in<'a>(units: fn(&'a [u8]) -> Set<'a>, texts: [&'a [u8]; 3]) -> Set<'a> {
    let [before, after, current] = texts.map(units);
    &(&after - &before) & &current
}

fn lines(source: &[u8]) -> Set<'_> {
    let has_words = |line: &&[u8]| line.iter().copied().any(text::is_word_byte);
    let bare = text::lines(source).map(<[u8]>::trim_ascii);
    bare.filter(has_words).collect()
}

fn words(source: &[u8]) -> Set<'_> {
    text::words(source).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_or_the_words_of_a_peers_change_show_that_it_was_seen() {
        let (before, after) = ("f:\n a == b\n c\n", "f:\n same(a, b)\n c\n log\n");
        for (draft, is_ignored) in [
            ("f:\n check(a)\n c\n", true),
            (before, true),
            ("", true),
            ("f:\n check(a)\n c\n log\n", false),
            ("f:\n not same(a, b)\n c\n log(a)\n", false),
        ] {
            let [before, after, draft] = [before, after, draft].map(str::as_bytes);
            assert_eq!(ignores(Some(before), after, after, draft), is_ignored);
        }
    }

    #[test]
    fn the_first_line_of_a_new_node_shows_nothing() {
        let added = b"def f():\n one\n two\n";
        assert!(ignores(None, added, added, b"def f():\n three\n"));
        assert!(!ignores(None, added, added, b"def f():\n one\n three\n"));
        assert!(ignores(None, b"N = 1", b"N = 1", b"N = 2"));
    }
}
