//! Lines, words and differences of raw bytes, for everything that works without a grammar.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag};
use xxhash_rust::xxh3::xxh3_64;

/// A stretch of an old sequence, and what replaces it in a new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Where the first line starts, which is after any byte order mark.
pub fn start(text: &[u8]) -> usize {
    BYTE_ORDER_MARK.len() * usize::from(text.starts_with(BYTE_ORDER_MARK))
}

/// The lines of `text`, each with its line end.
pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The ranges of the lines in `range`, which starts at a line's start.
pub fn line_ranges(text: &[u8], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut at = range.start;
    lines(&text[range]).map(move |line| {
        at += line.len();
        at - line.len()..at
    })
}

/// The line end that `text` uses.
pub fn line_end(text: &[u8]) -> &'static [u8] {
    if contains(text, "\r\n") {
        b"\r\n"
    } else {
        b"\n"
    }
}

/// Appends whole lines. If the last line so far has no line end, it gets one.
pub fn push_lines(text: &mut Vec<u8>, lines: &[u8]) {
    if !lines.is_empty() && text.last().is_some_and(|last| *last != b'\n') {
        text.extend(line_end(text));
    }
    text.extend(lines);
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Words and single punctuation marks, without the space between them.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|&a, &b| is_word_byte(a) && is_word_byte(b))
        .filter(|token| !token[0].is_ascii_whitespace())
}

/// The tokens that are words.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    tokens(text).filter(|token| is_word_byte(token[0]))
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

/// Where `name` stands in `text`, other than as a part of a longer word.
pub fn find_name(text: &[u8], name: &str) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(text, name.as_bytes()).filter(|&at| {
        let around = [text[..at].last(), text.get(at + name.len())];
        !around.into_iter().flatten().any(|byte| is_word_byte(*byte))
    })
}

pub fn is_blank(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_whitespace)
}

pub fn is_binary(text: &[u8]) -> bool {
    memchr::memchr(0, text).is_some()
}

pub fn newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

pub fn line_start(text: &[u8], at: usize) -> usize {
    memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1)
}

/// The spaces and tabs before `at`, if nothing else precedes it on its line.
pub fn indent_before(text: &[u8], at: usize) -> Option<&[u8]> {
    match text[..at].iter().rposition(|byte| !b" \t".contains(byte)) {
        None => Some(&text[..at]),
        Some(before) => {
            (text[before] == b'\n' || before + 1 == start(text)).then(|| &text[before + 1..at])
        }
    }
}

/// `range` without blank space at either end.
pub fn trimmed(text: &[u8], range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_ascii_start().len();
    start..start + text[start..range.end].trim_ascii_end().len()
}

/// The one hunk that spans every difference between two texts.
pub fn outer_hunk(old: &[u8], new: &[u8]) -> Hunk {
    // Whole blocks are compared first because slice equality is vectorised.
    const BLOCK: usize = 256;
    let same = |(a, b): &(&[u8], &[u8])| a == b;
    let heads = old.chunks_exact(BLOCK).zip(new.chunks_exact(BLOCK));
    let mut start = heads.take_while(same).count() * BLOCK;
    let rest = old[start..].iter().zip(&new[start..]);
    start += rest.take_while(|(a, b)| a == b).count();

    let (old, new) = (&old[start..], &new[start..]);
    let tails = old.rchunks_exact(BLOCK).zip(new.rchunks_exact(BLOCK));
    let mut end = tails.take_while(same).count() * BLOCK;
    let rest = old.iter().rev().skip(end).zip(new.iter().rev().skip(end));
    end += rest.take_while(|(a, b)| a == b).count();
    Hunk {
        old: start..start + old.len() - end,
        new: start..start + new.len() - end,
    }
}

/// The differences between two sequences, by index.
pub fn hunks<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Myers, old, new) {
        let (tag, old, new) = operation.as_tag_tuple();
        match hunks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if last.old.end == old.start && last.new.end == new.start => {
                (last.old.end, last.new.end) = (old.end, new.end);
            }
            _ => hunks.push(Hunk { old, new }),
        }
    }
    hunks
}

/// The runs of lines that differ between two texts, by byte offset.
pub fn line_hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    let outer = outer_hunk(old, new);
    let start = line_start(old, outer.old.start);
    let shared_tail = &old[outer.old.end..];
    let to_line_end = memchr::memchr(b'\n', shared_tail).map_or(shared_tail.len(), |at| at + 1);
    let index = |text: &[u8]| {
        let mut offsets = vec![start];
        let mut hashes = Vec::new();
        for line in lines(text) {
            offsets.push(offsets[hashes.len()] + line.len());
            hashes.push(xxh3_64(line));
        }
        (offsets, hashes)
    };
    let (old_at, old_lines) = index(&old[start..outer.old.end + to_line_end]);
    let (new_at, new_lines) = index(&new[start..outer.new.end + to_line_end]);
    let in_bytes = |hunk: Hunk| Hunk {
        old: old_at[hunk.old.start]..old_at[hunk.old.end],
        new: new_at[hunk.new.start]..new_at[hunk.new.end],
    };
    let by_line = hunks(&old_lines, &new_lines);
    by_line.into_iter().map(in_bytes).collect()
}

/// The words of a text, in no order, for telling how alike two texts are.
#[derive(Default)]
pub struct Bag {
    counts: FxHashMap<u64, usize>,
    size: usize,
}

impl Bag {
    pub fn of(text: &[u8]) -> Self {
        let mut bag = Self::default();
        for word in words(text) {
            *bag.counts.entry(xxh3_64(word)).or_default() += 1;
            bag.size += 1;
        }
        bag
    }

    /// Whether the two are so long and so alike that they were hardly written apart.
    pub fn is_nearly(&self, other: &Self) -> bool {
        const MIN_WORDS: usize = 7;
        const LIKENESS: usize = 90;
        self.size >= MIN_WORDS && self.likeness(other) >= LIKENESS
    }

    /// The share of words in common, from 0 to 100.
    pub fn likeness(&self, other: &Self) -> usize {
        let shared = |(word, &count): (&u64, &usize)| count.min(*other.counts.get(word)?).into();
        let common: usize = self.counts.iter().filter_map(shared).sum();
        200 * common / (self.size + other.size).max(1)
    }
}
