//! Finds the changes whose saver may never have seen the text that they replace.
//!
//! Edit tools open a file just before they write it, and so does `grep`, so a read proves nothing.
//! Only what the saver kept of a peer's change shows that it had that change in front of it.

use std::hash::Hash;
use std::iter;

use rustc_hash::FxHashSet;

use super::{Conflict, Context, NodeChange, Past, Reason};
use crate::nodes::{Part, Version, text};

/// One conflict for each of `changes` that is the saver's first to a node since a peer changed it,
/// where the saver has a copy from before that, and `landed` keeps nothing of the peer's.
pub fn unseen<'a>(
    context: &'a Context,
    landed: &'a Version,
    changes: &'a [NodeChange],
) -> impl Iterator<Item = Conflict> + 'a {
    let history = context.history;
    let oldest_copy = history.iter().position(|past| past.seen && past.in_window);
    let since = oldest_copy
        .filter(|_| !context.exact)
        .map_or(&[][..], |at| &history[at..]);
    changes
        .iter()
        .filter_map(move |NodeChange { id, address, .. }| {
            let Some(current) = since.last()?.version.part(id) else {
                return revived(since, address);
            };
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

/// The node that the saver adds may be one that is still in its copy, and that a peer removed.
fn revived(since: &[Past], address: &str) -> Option<Conflict> {
    let mut copied = since.first()?.version.nodes().iter();
    let id = &copied.find(|node| *node.address == *address)?.id;
    let last_there = (since.iter()).rposition(|past| past.version.part(id).is_some())?;
    let removed = since[last_there].version.part(id)?;
    let is_by_peer = !since.get(last_there + 1)?.by_saver;
    is_by_peer.then(|| Conflict::over(Reason::Unseen, removed, Some(removed), None))
}

/// Whether `draft` has neither a line that the peer wrote, nor all of the words that it brought in.
fn ignores(before: Option<&[u8]>, after: &[u8], current: &[u8], draft: &[u8]) -> bool {
    if text::is_binary(after) {
        return true;
    }
    // Anyone who adds the same name writes much the same first line.
    let old = before.unwrap_or_else(|| text::lines(after).next().unwrap_or_default());
    let texts = [old, after, current];
    let new_lines = brought_in(lines, texts);
    match before {
        _ if !new_lines.is_empty() => {
            lines(draft).all(|line| !new_lines.contains(line)) && !keeps_words(texts, draft)
        }
        Some(_) => fills_a_gap(texts, draft),
        None => set(lines(draft)).is_disjoint(&set(lines(after))),
    }
}

/// Two sessions easily hit on one word, so it counts only beside a neighbour that the peer gave it.
fn keeps_words(texts @ [_, after, _]: [&[u8]; 3], draft: &[u8]) -> bool {
    let (theirs, drafted) = (set(word_pairs(after)), set(word_pairs(draft)));
    let kept = set(theirs.intersection(&drafted).flatten().copied());
    let (paired, all) = (
        set(theirs.iter().flatten().copied()),
        set(text::words(draft)),
    );
    let is_kept = |word| (if paired.contains(word) { &kept } else { &all }).contains(word);
    let new_words = brought_in(text::words, texts);
    !new_words.is_empty() && new_words.iter().all(is_kept)
}

/// Whether `draft` has something between two lines that the peer brought together.
fn fills_a_gap(texts: [&[u8]; 3], draft: &[u8]) -> bool {
    let pairs = set(line_pairs(draft));
    let drafted = set(pairs.iter().flatten().copied());
    let is_parted = |pair: &[&[u8]; 2]| pair.iter().all(|line| drafted.contains(line));
    (brought_in(line_pairs, texts).difference(&pairs)).any(is_parted)
}

fn set<T: Eq + Hash>(items: impl Iterator<Item = T>) -> FxHashSet<T> {
    items.collect()
}

fn brought_in<'a, I: Iterator<Item: Eq + Hash + Copy>>(
    units: impl Fn(&'a [u8]) -> I,
    texts: [&'a [u8]; 3],
) -> FxHashSet<I::Item> {
    let [before, after, current] = texts.map(|text| set(units(text)));
    &(&after - &before) & &current
}

fn lines(source: &[u8]) -> impl Iterator<Item = &[u8]> {
    let has_words = |line: &&[u8]| line.iter().copied().any(text::is_word_byte);
    text::lines(source)
        .map(<[u8]>::trim_ascii)
        .filter(has_words)
}

/// An empty line stands for the start, and for the end.
fn line_pairs(source: &[u8]) -> impl Iterator<Item = [&[u8]; 2]> {
    let edge = || iter::once(&b""[..]);
    (edge().chain(lines(source)).zip(lines(source).chain(edge()))).map(Into::into)
}

fn word_pairs(source: &[u8]) -> impl Iterator<Item = [&[u8]; 2]> {
    let pairs = |line| text::words(line).zip(text::words(line).skip(1));
    text::lines(source).flat_map(pairs).map(Into::into)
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
            ("f:\n log(c, same)\n", true),
            ("f:\n check(a)\n c\n log\n", false),
            ("f:\n not same(a, b)\n c\n log(a)\n", false),
        ] {
            let [before, after, draft] = [before, after, draft].map(str::as_bytes);
            assert_eq!(ignores(Some(before), after, after, draft), is_ignored);
        }
    }

    #[test]
    fn a_line_where_a_peer_removed_one_may_be_that_line() {
        let (before, after) = (b"f:\n one\n two\n", b"f:\n two\n");
        assert!(ignores(Some(before), after, after, b"f:\n uno\n two\n"));
        assert!(!ignores(Some(before), after, after, b"f:\n two\n three\n"));
        assert!(!ignores(Some(before), after, after, b"f:\n dos\n"));
    }

    #[test]
    fn the_first_line_of_a_new_node_shows_nothing() {
        let added = b"def f():\n one\n two\n";
        assert!(ignores(None, added, added, b"def f():\n three\n"));
        assert!(!ignores(None, added, added, b"def f():\n one\n three\n"));
        assert!(ignores(None, b"N = 1", b"N = 1", b"N = 2"));
    }
}
