//! Carries one layer over to another state of its file. Unlike a save it cannot be refused: where
//! both changed the same lines, the caller picks a side and is told.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use leasefs_syntax::nodes::text::{self, Hunk};
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict;

use super::work::{File, FileMode, State, Text, Texts, Unavailable};

/// One stretch that both sides changed.
pub struct Overlap {
    pub base: Vec<u8>,
    pub ours: Vec<u8>,
    pub theirs: Vec<u8>,
}

pub struct Merged {
    pub state: State,
    pub overlaps: Vec<Overlap>,
}

/// Whether an overlap gets the layer's side.
pub type Prefer<'a> = &'a dyn Fn(&Overlap) -> bool;

pub fn text_of(state: State, texts: &mut dyn Texts) -> Result<Text, Unavailable> {
    state.map_or_else(|| Ok(Text::default()), |file| texts.get(file.text))
}

fn by_address(address: &str, _: u128) -> NodeId {
    address.into()
}

pub fn syntax_errors(path: &Path, text: Text) -> usize {
    Version::first(path, text, &mut by_address).syntax_errors()
}

/// Makes the change from `base` to `ours` in `theirs`.
pub fn merge(
    path: &Path,
    [base, ours, theirs]: [State; 3],
    prefer: Prefer,
    texts: &mut dyn Texts,
) -> Result<Merged, Unavailable> {
    if let Some(state) = trivial(base, ours, theirs) {
        let overlaps = Vec::new();
        return Ok(Merged { state, overlaps });
    }
    let (Some(old), Some(our), Some(their)) = (base, ours, theirs) else {
        return whole([base, ours, theirs], prefer, texts);
    };
    if [old, our, their]
        .iter()
        .any(|it| it.mode == FileMode::Symlink)
    {
        return whole([base, ours, theirs], prefer, texts);
    }
    let mode = trivial(old.mode, our.mode, their.mode).unwrap_or(our.mode);
    let (text, overlaps) = match trivial(old.text, our.text, their.text) {
        Some(text) => (text, Vec::new()),
        None => {
            let sides = [
                texts.get(old.text)?,
                texts.get(our.text)?,
                texts.get(their.text)?,
            ];
            if sides.iter().any(|side| text::is_binary(side)) {
                return whole([base, ours, theirs], prefer, texts);
            }
            let (merged, overlaps) = merge_texts(path, &sides, prefer);
            (texts.put(merged.into()), overlaps)
        }
    };
    let state = Some(File { text, mode });
    Ok(Merged { state, overlaps })
}

fn trivial<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if theirs == base {
        Some(ours)
    } else {
        (ours == base || ours == theirs).then_some(theirs)
    }
}

/// The whole file is one overlap.
pub fn whole(
    [base, ours, theirs]: [State; 3],
    prefer: Prefer,
    texts: &mut dyn Texts,
) -> Result<Merged, Unavailable> {
    let overlap = Overlap {
        base: text_of(base, texts)?.to_vec(),
        ours: text_of(ours, texts)?.to_vec(),
        theirs: text_of(theirs, texts)?.to_vec(),
    };
    Ok(Merged {
        state: if prefer(&overlap) { ours } else { theirs },
        overlaps: vec![overlap],
    })
}

/// By node, which knows about commas and import lists. By line where both changed one node.
fn merge_texts(path: &Path, sides: &[Text; 3], prefer: Prefer) -> (Vec<u8>, Vec<Overlap>) {
    let [base, ours, theirs] = sides;
    let our_hunks = text::line_hunks(base, ours);
    let by_line = merge_lines(sides, &our_hunks, prefer);
    // Lines rewritten in place can be put nowhere else, so they need no parsing.
    let is_in_place = |hunk: &Hunk| {
        text::newlines(&base[hunk.old.clone()]) == text::newlines(&ours[hunk.new.clone()])
    };
    if by_line.1.is_empty() && our_hunks.iter().all(is_in_place) {
        return by_line;
    }
    let base = Version::first(path, Arc::clone(base), &mut by_address);
    let [ours, theirs] = [ours, theirs].map(|side| base.next(Arc::clone(side), &mut by_address));
    verdict::rebase(&base, &ours, &theirs).map_or(by_line, |merged| (merged, Vec::new()))
}

struct Edit<'a> {
    is_ours: bool,
    old: Range<usize>,
    new: &'a [u8],
}

fn merge_lines(
    [base, ours, theirs]: &[Text; 3],
    our_hunks: &[Hunk],
    prefer: Prefer,
) -> (Vec<u8>, Vec<Overlap>) {
    let their_hunks = text::line_hunks(base, theirs);
    let sides = [(true, ours, our_hunks), (false, theirs, &their_hunks[..])];
    let mut edits: Vec<Edit> = Vec::new();
    for (is_ours, side, hunks) in sides {
        let lines = hunks.iter().flat_map(|hunk| line_by_line(base, side, hunk));
        edits.extend(lines.map(|hunk| Edit {
            is_ours,
            old: hunk.old,
            new: &side[hunk.new],
        }));
    }
    edits.sort_by_key(|edit| (edit.old.start, edit.old.end, edit.is_ours));

    let (mut merged, mut overlaps, mut at) = (Vec::new(), Vec::new(), 0);
    let mut rest = &edits[..];
    while !rest.is_empty() {
        let mut count = 1;
        while (rest.get(count))
            .is_some_and(|next| rest[..count].iter().any(|it| meet(base, it, next)))
        {
            count += 1;
        }
        let group;
        (group, rest) = rest.split_at(count);
        let end = group.iter().map(|edit| edit.old.end).max().unwrap_or(at);
        let span = group[0].old.start..end;
        let side = |is_ours| {
            let edits = group.iter().filter(|edit| edit.is_ours == is_ours);
            apply(base, span.clone(), edits)
        };
        let overlap = Overlap {
            base: base[span.clone()].to_vec(),
            ours: side(true),
            theirs: side(false),
        };
        merged.extend(&base[at..span.start]);
        at = span.end;
        match trivial(&overlap.base, &overlap.ours, &overlap.theirs) {
            Some(lines) => merged.extend(lines),
            None => {
                let takes_ours = prefer(&overlap);
                merged.extend(if takes_ours {
                    &overlap.ours
                } else {
                    &overlap.theirs
                });
                overlaps.push(overlap);
            }
        }
    }
    merged.extend(&base[at..]);
    (merged, overlaps)
}

/// A hunk that keeps its number of lines is a change of each, so that neighbours stay apart.
fn line_by_line(old: &[u8], new: &[u8], hunk: &Hunk) -> Vec<Hunk> {
    let ranges = |source: &[u8], range: &Range<usize>| -> Vec<Range<usize>> {
        let mut at = range.start;
        (text::lines(&source[range.clone()]))
            .map(|line| {
                at += line.len();
                at - line.len()..at
            })
            .collect()
    };
    let (olds, news) = (ranges(old, &hunk.old), ranges(new, &hunk.new));
    if olds.len() != news.len() {
        return vec![hunk.clone()];
    }
    let pairs = olds.into_iter().zip(news);
    pairs.map(|(old, new)| Hunk { old, new }).collect()
}

/// Whether two edits, the first starting no later, cannot be made apart.
fn meet(base: &[u8], first: &Edit, second: &Edit) -> bool {
    if first.is_ours == second.is_ours || second.old.start > first.old.end {
        return false;
    }
    let indent = |lines: &[u8]| {
        let line = text::lines(lines).find(|line| !text::is_blank(line))?;
        Some(line.len() - line.trim_ascii_start().len())
    };
    // Lines added at the end of a block that the other side lacks are part of that block.
    let extends_block = second.old.is_empty()
        && first.new.is_empty()
        && indent(second.new) > indent(&base[first.old.clone()]);
    second.old.start < first.old.end || first.old == second.old || extends_block
}

fn apply<'a>(
    base: &[u8],
    span: Range<usize>,
    edits: impl Iterator<Item = &'a Edit<'a>>,
) -> Vec<u8> {
    let (mut lines, mut at) = (Vec::new(), span.start);
    for edit in edits {
        lines.extend(&base[at..edit.old.start]);
        lines.extend(edit.new);
        at = edit.old.end;
    }
    lines.extend(&base[at..span.end]);
    lines
}
