//! Cuts text that no grammar reads, by indentation and brackets. A line with all that is indented
//! below it is one unit, and every byte of it counts but the line ends.

mod dialects;
mod name;

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::outline::MAX_CONTAINER_DEPTH;
use super::piece::{Piece, Shape, spelling};
use super::text;

pub use self::dialects::{Dialect, PLAIN, STYLES, YAML, dialect};

/// A text with more units is one node.
pub const MAX_UNITS: usize = 20_000;

/// The pieces of `range`, which starts a line. `None` if there are too many.
pub fn cut(dialect: &Dialect, text: &[u8], range: Range<usize>) -> Option<Vec<Piece>> {
    let mut cutter = Cutter {
        dialect,
        text,
        lines: lines(dialect, text, range),
        pieces: Vec::new(),
    };
    cutter.units(0..cutter.lines.len(), None, 0)?;
    Some(cutter.pieces)
}

/// Whether `text` has control characters that no text format uses.
pub fn looks_binary(text: &[u8]) -> bool {
    text.iter()
        .any(|&byte| byte < 7 || (14..26).contains(&byte))
}

/// A line that is not blank.
struct Line {
    /// From after its indentation to before its line end.
    range: Range<usize>,
    indent: usize,
    follows_blank: bool,
    /// The last line that closes a bracket that this one leaves open.
    reach: usize,
}

fn lines(dialect: &Dialect, text: &[u8], range: Range<usize>) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    // For each kind of bracket, the lines of those still open, where they start a block.
    let mut open: [Vec<Option<usize>>; 3] = Default::default();
    let mut fenced_from: Option<usize> = None;
    let (mut at, mut follows_blank) = (range.start, false);
    for whole in text::lines(&text[range]) {
        let start = at;
        at += whole.len();
        if text::is_blank(whole) {
            follows_blank = true;
            continue;
        }
        let line = whole.strip_suffix(b"\n").unwrap_or(whole);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let (indent, number) = (line.len() - line.trim_ascii_start().len(), lines.len());
        lines.push(Line {
            range: start + indent..start + line.len(),
            indent,
            follows_blank: std::mem::take(&mut follows_blank),
            reach: number,
        });
        for _ in (dialect.fence.iter()).flat_map(|fence| memchr::memmem::find_iter(line, fence)) {
            match fenced_from.take() {
                Some(opening) => lines[opening].reach = number,
                None => fenced_from = Some(number),
            }
        }
        let (code, mut quoted, mut escaped) = (line.trim_ascii(), false, false);
        for (column, &byte) in code.iter().enumerate() {
            let kind = |brackets: &[u8]| brackets.iter().position(|&bracket| bracket == byte);
            let is_literal = quoted || escaped;
            quoted ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            match (kind(b"{(["), kind(b"})]")) {
                _ if is_literal => {}
                // Prose has stray brackets too, but not at the end of a line.
                (Some(kind), _) => {
                    open[kind].push((byte == b'{' || column + 1 == code.len()).then_some(number))
                }
                (_, Some(kind)) => {
                    if let Some(Some(opening)) = open[kind].pop() {
                        lines[opening].reach = number;
                    }
                }
                _ => {}
            }
        }
    }
    lines
}

struct Cutter<'a> {
    dialect: &'a Dialect,
    text: &'a [u8],
    lines: Vec<Line>,
    pieces: Vec<Piece>,
}

impl<'a> Cutter<'a> {
    fn code(&self, line: usize) -> &'a [u8] {
        self.text[self.lines[line].range.clone()].trim_ascii_end()
    }

    fn bytes(&self, lines: Range<usize>) -> Range<usize> {
        self.lines[lines.start].range.start..self.lines[lines.end - 1].range.end
    }

    fn units(&mut self, lines: Range<usize>, parent: Option<usize>, depth: usize) -> Option<()> {
        let mut first = lines.start;
        while first < lines.end {
            let is_section = |line: &usize| {
                depth == 0
                    && !self.dialect.by_line
                    && self.lines[*line].indent == 0
                    && name::is_section(self.code(*line))
            };
            let (end, inside) = if is_section(&first) {
                let end = (first + 1..lines.end).find(is_section).unwrap_or(lines.end);
                (end, Some(first + 1..end))
            } else {
                let end = self.end_of_unit(first..lines.end);
                (
                    end,
                    self.inside(first..end)
                        .filter(|_| depth < MAX_CONTAINER_DEPTH),
                )
            };
            let index = self.pieces.len();
            self.push(first..end, inside.clone(), parent);
            if let Some(inside) = inside {
                self.units(inside, Some(index), depth + 1)?;
                self.pieces[index].descendants = self.pieces.len() - index - 1;
            }
            if self.pieces.len() > MAX_UNITS {
                return None;
            }
            first = end;
        }
        Some(())
    }

    /// The line after the unit that `lines` start with.
    fn end_of_unit(&self, lines: Range<usize>) -> usize {
        let first = lines.start;
        let (mut end, mut reach) = (first + 1, self.lines[first].reach);
        while !self.dialect.by_line
            && end < lines.end
            && (end <= reach || self.continues(first, end))
        {
            reach = reach.max(self.lines[end].reach);
            end += 1;
        }
        end
    }

    /// Whether the line `at` goes on with the unit that starts at `first`.
    fn continues(&self, first: usize, at: usize) -> bool {
        let margin = self.lines[first].indent;
        let is_indented = |line: usize| {
            self.lines
                .get(line)
                .is_some_and(|line| line.indent > margin)
        };
        let (line, before) = (self.code(at), self.code(at - 1));
        let touches = !self.lines[at].follows_blank;
        let is_underlined = || {
            self.lines
                .get(at + 1)
                .is_some_and(|_| self.code(at + 1) == before)
        };
        match at - first {
            _ if is_indented(at) || (touches && before.ends_with(b"\\")) => true,
            // One selector of several.
            _ if self.dialect.kind == "rule" && before.ends_with(b",") => true,
            // A heading, with a rule below it and perhaps one above.
            1 if touches && name::is_rule(before) => is_underlined(),
            1 if touches && name::is_rule(line) => true,
            2 if touches && name::is_rule(line) => line == self.code(first),
            1 if touches && name::is_empty_close(line) => true,
            _ if name::opens_body(line) => !name::closes_body(before) && !before.ends_with(b";"),
            1 => false,
            _ => {
                name::closes_body(line)
                    || (name::is_aside(line) && is_indented(at + 1) && is_indented(at - 1))
            }
        }
    }

    /// The lines between the header and the closing line of a `unit` that the dialect opens.
    fn inside(&self, unit: Range<usize>) -> Option<Range<usize>> {
        let header = unit
            .clone()
            .find(|&line| (self.dialect.ends_header)(self.code(line)))?;
        let last = unit.end - 1;
        let closes = self.lines[last].indent <= self.lines[unit.start].indent
            && name::closes_body(self.code(last));
        let end = unit.end - usize::from(closes && last > header);
        (self.dialect.opens)(self.code(unit.start)).then_some(header + 1..end)
    }

    fn push(&mut self, unit: Range<usize>, inside: Option<Range<usize>>, parent: Option<usize>) {
        let end = self.bytes(unit.clone()).end;
        let header = unit.start..inside.as_ref().map_or(unit.end, |inside| inside.start);
        let head = self.bytes(header.clone());
        let tail = match &inside {
            Some(inside) if inside.end < unit.end => self.bytes(inside.end..unit.end),
            _ => end..end,
        };
        let mut hasher = Xxh3::new();
        let indented = head.start - self.lines[unit.start].indent..head.end;
        for line in [indented, tail.clone()]
            .into_iter()
            .flat_map(|range| text::lines(&self.text[range]))
        {
            let line = line
                .strip_suffix(b"\n")
                .map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            hasher.update(line);
            hasher.update(b"\n");
        }
        let shape = Shape {
            fingerprint: hasher.digest128(),
            ..name::describe(self.dialect, &self.text[head.clone()], inside.is_some())
        };
        self.pieces.push(Piece {
            shape: Arc::new(shape),
            parent,
            descendants: 0,
            spelling: spelling(self.text, &head, &tail),
            head,
            tail,
            comma: end..end,
        });
    }
}
