//! Merges two versions of one import statement as a set of names.
//!
//! It reads `import a, b`, `from m import a, b`, `from m import (a, b)`, `import { a, b } from "m"` and
//! `use m::{a, b::{c, d}}`, and falls back to lines for a list with comments in it.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lines;
use crate::nodes::{Part, text};

/// The merged statement, which is empty if no name is left. An absent side is `None`.
pub fn merge(base: Option<&[u8]>, ours: Option<&[u8]>, current: Option<&[u8]>) -> Option<Vec<u8>> {
    merge_lists(base, ours, current, Removals::Apply, 0)
        .or_else(|| lines::merge(base?, ours?, current?))
}

/// `current` with the names that `ours` has and `base` lacks.
pub fn add(base: Option<&[u8]>, ours: &[u8], current: Option<&[u8]>) -> Option<Vec<u8>> {
    merge_lists(base, Some(ours), current, Removals::Ignore, 0)
}

/// Whether `draft` shows no sign of the change from `before` to `after`, which `current` still has.
pub fn lacks_additions(before: &[u8], after: &[u8], current: &[u8], draft: &[u8]) -> bool {
    let [before, after, current, draft] =
        [before, after, current, draft].map(|source| text::words(source).collect::<FxHashSet<_>>());
    let mut lasting = before
        .symmetric_difference(&after)
        .filter(|&word| current.contains(word) == after.contains(word))
        .peekable();
    lasting.peek().is_some() && lasting.all(|word| draft.contains(word) == before.contains(word))
}

/// The names that an import brings into scope, where no two imports may bring the same.
pub fn bound_names(import: Part<'_>) -> impl Iterator<Item = &[u8]> {
    const KEYWORDS: &str =
        "import|from|use|type|const|let|var|require|default|pub|crate|self|super|_";
    let source = import.head();
    let binds = match import.version.prefix() {
        "py" => source.starts_with(b"from "),
        "php" => source.starts_with(b"use "),
        "java" => !text::contains(source, "static "),
        "js" | "ts" | "tsx" | "vue" | "svelte" => !source.starts_with(b"export"),
        prefix => prefix == "rs",
    };
    let code = text::lines(source).filter(move |_| binds).map(|line| {
        let end = line.iter().position(|byte| b"\"'#/;".contains(byte));
        line[..end.unwrap_or(line.len())].trim_ascii_end()
    });
    let items = code.flat_map(|line| {
        line.strip_suffix(b" from")
            .unwrap_or(line)
            .split(|byte| b",{}()".contains(byte))
    });
    let last_words = items.filter_map(|item| text::tokens(item).last());
    last_words.filter(|word| {
        text::is_word_byte(word[0])
            && !KEYWORDS
                .split('|')
                .any(|keyword| keyword.as_bytes() == *word)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Removals {
    Apply,
    Ignore,
}

const MAX_LIST_DEPTH: usize = 16;

fn merge_lists(
    base: Option<&[u8]>,
    ours: Option<&[u8]>,
    current: Option<&[u8]>,
    removals: Removals,
    depth: usize,
) -> Option<Vec<u8>> {
    let [base, ours, current] =
        [base, ours, current].map(|side| side.map(|side| List::parse(side, depth)));
    let [base, ours, current] =
        [base, ours, current].map(|side| side.map_or(Some(None), |list| list.map(Some)));
    let (base, ours, current) = (base?, ours?, current?);
    let frame = choose_frame(base.as_ref(), ours.as_ref(), current.as_ref())?;
    let [base, ours, current] =
        [&base, &ours, &current].map(|side| side.as_ref().map_or(&[][..], |list| &list.items));

    let [in_base, in_ours, in_current] = [base, ours, current].map(by_key);

    let mut items: Vec<Cow<[u8]>> = Vec::new();
    for &item in current {
        match (find(&in_base, item), find(&in_ours, item)) {
            (Some(_), None) if removals == Removals::Ignore => items.push(item.into()),
            (before, mine) if bare(before) == bare(mine) || bare(mine) == bare(Some(item)) => {
                items.push(item.into())
            }
            (before, mine) if bare(before) == bare(Some(item)) && removals == Removals::Apply => {
                items.extend(mine.map(Cow::from))
            }
            (before, mine) => {
                items.push(merge_lists(before, mine, Some(item), removals, depth + 1)?.into())
            }
        }
    }
    // Each of the saver's new names goes before the one that follows it in the saver's list.
    let places: FxHashMap<_, usize> = items.iter().map(|item| key(item)).zip(0..).collect();
    let was_sorted = current.is_sorted() && ours.is_sorted();
    let mut inserted: Vec<Vec<Cow<[u8]>>> = vec![Vec::new(); items.len() + 1];
    let mut slot = items.len();
    for &item in ours.iter().rev() {
        if find(&in_current, item).is_some() {
            slot = places.get(&key(item)).copied().unwrap_or(slot);
            continue;
        }
        let item: Cow<[u8]> = match find(&in_base, item) {
            None => item.into(),
            before if bare(before) == bare(Some(item)) => continue,
            before => merge_lists(before, Some(item), None, removals, depth + 1)?.into(),
        };
        if was_sorted {
            slot = items.partition_point(|placed| *placed < item);
        }
        inserted[slot].push(item);
    }
    let kept = items.into_iter().map(Some).chain([None]);
    let slots = inserted.into_iter().zip(kept);
    let mut items: Vec<_> = slots
        .flat_map(|(new, kept)| new.into_iter().rev().chain(kept))
        .collect();
    items.retain(|item| !item.is_empty());
    Some(frame.write(&items))
}

/// The side whose text around the names to keep: the one that changed it, or else the roomier.
fn choose_frame<'l, 'a>(
    base: Option<&'l List<'a>>,
    ours: Option<&'l List<'a>>,
    current: Option<&'l List<'a>>,
) -> Option<&'l List<'a>> {
    let (Some(ours), Some(current)) = (ours, current) else {
        return ours.or(current);
    };
    let room = |list: &List| {
        (
            list.bracketed,
            list.before.ends_with(b" ") && list.separator.contains(&b'\n'),
            list.items.len() > 1,
        )
    };
    match base.map(List::surroundings) {
        _ if ours.surroundings() == current.surroundings() => Some(if room(ours) > room(current) {
            ours
        } else {
            current
        }),
        Some(base) if base == current.surroundings() => Some(ours),
        Some(base) if base == ours.surroundings() => Some(current),
        _ => None,
    }
}

type Index<'a> = FxHashMap<Vec<&'a [u8]>, &'a [u8]>;

/// The first item of each key.
fn by_key<'a>(items: &[&'a [u8]]) -> Index<'a> {
    items.iter().rev().map(|&item| (key(item), item)).collect()
}

fn find<'a>(index: &Index<'a>, item: &'a [u8]) -> Option<&'a [u8]> {
    index.get(&key(item)).copied()
}

/// What makes two items versions of one: the first step of a Rust path, or else all of it.
fn key(item: &[u8]) -> Vec<&[u8]> {
    let step = memchr::memmem::find(item, b"::").map_or(item, |end| &item[..end + 2]);
    text::tokens(step).collect()
}

fn bare(item: Option<&[u8]>) -> Option<Vec<&[u8]>> {
    item.map(|item| text::tokens(item).collect())
}

/// A statement, cut around its list of names.
struct List<'a> {
    before: &'a [u8],
    items: Vec<&'a [u8]>,
    separator: Vec<u8>,
    after: &'a [u8],
    bracketed: bool,
}

impl<'a> List<'a> {
    fn parse(source: &'a [u8], depth: usize) -> Option<Self> {
        let (inside, bracketed) = locate(source, depth).filter(|_| depth < MAX_LIST_DEPTH)?;
        let inside = text::trimmed(source, inside);
        let names = &source[inside.clone()];
        if names.iter().any(|byte| b"#/\\\"'".contains(byte)) {
            return None;
        }
        let names = names.strip_suffix(b",").unwrap_or(names);
        let mut nesting = 0;
        let padded: Vec<&[u8]> = names
            .split(|&byte| {
                nesting += i32::from(byte == b'{') - i32::from(byte == b'}');
                byte == b',' && nesting == 0
            })
            .collect();
        let before = &source[..inside.start];
        let opening_space = &before[before.trim_ascii_end().len()..];
        let space = match padded.get(1) {
            _ if padded.len() == 1 && opening_space.contains(&b'\n') => opening_space,
            Some(second) => &second[..second.len() - second.trim_ascii_start().len()],
            None => b" ",
        };
        Some(Self {
            before,
            items: padded
                .iter()
                .map(|item| item.trim_ascii())
                .filter(|item| !item.is_empty())
                .collect(),
            separator: [b",", space].concat(),
            after: &source[inside.start + names.len()..],
            bracketed,
        })
    }

    /// The text around the names, without layout or brackets.
    fn surroundings(&self) -> Vec<&'a [u8]> {
        let tokens = text::tokens(self.before).chain(text::tokens(self.after));
        tokens
            .filter(|token| !b"(){},;'\"".contains(&token[0]))
            .collect()
    }

    fn write(&self, items: &[Cow<[u8]>]) -> Vec<u8> {
        let names = items.join(&self.separator[..]);
        match items.len() {
            // A default import may stand beside the list, as in `import a, {} from "m"`.
            0 if !self.before.contains(&b',') => Vec::new(),
            2.. if !self.bracketed && self.before.ends_with(b"::") => {
                [self.before, b"{", &names, b"}", self.after].concat()
            }
            _ => [self.before, &names, self.after].concat(),
        }
    }
}

/// Where the names are, and whether brackets surround them.
fn locate(source: &[u8], depth: usize) -> Option<(std::ops::Range<usize>, bool)> {
    let position = |byte| memchr::memchr(byte, source);
    let is_python = source.starts_with(b"from ");
    let first_line_code = source
        .iter()
        .position(|byte| b"#\n".contains(byte))
        .unwrap_or(source.len());
    if is_python {
        if let Some(open) = position(b'(').filter(|&open| open < first_line_code) {
            return Some((
                open + 1..open + memchr::memchr(b')', &source[open..])?,
                true,
            ));
        }
        let start =
            memchr::memmem::find(&source[..first_line_code], b" import ")? + b" import ".len();
        return (!source.contains(&b'*')).then_some((start..first_line_code, false));
    }
    if let Some(open) = position(b'{') {
        let mut nesting = 0;
        let close = source[open..].iter().position(|&byte| {
            nesting += i32::from(byte == b'{') - i32::from(byte == b'}');
            nesting == 0
        })?;
        return Some((open + 1..open + close, true));
    }
    if source.starts_with(b"import ") && !source.iter().any(|byte| b";\"'".contains(byte)) {
        return Some((b"import ".len()..first_line_code, false));
    }
    let is_rust = depth > 0 || text::tokens(source).any(|token| token == b"use");
    let end = position(b';').unwrap_or(source.len());
    let start = memchr::memmem::rfind(&source[..end], b"::").filter(|_| is_rust)? + 2;
    Some((start..end, false))
}
