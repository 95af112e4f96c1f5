//! Cuts text that the grammar cannot read into pieces, by indentation and closing braces.
//!
//! Valid C is often unreadable because of its macros, and a file may be broken when first seen.
//! The parser then lumps many functions together, or scatters one over many statements.

use std::ops::Range;

use super::first_words;
use super::group::Group;
use crate::nodes::piece::Shape;
use crate::nodes::text::{self, is_word_byte};

/// Cuts the text from `groups[0]` on, up to the first cut that falls between two groups.
/// Returns the stretches, and how many groups they replace.
pub fn cut(text: &[u8], groups: &[Group]) -> (Vec<Range<usize>>, usize) {
    let mut start = groups[0].range.start;
    let end = groups[groups.len() - 1].range.end;
    let Some(margin) = text::indent_before(text, start).map(<[u8]>::len) else {
        return (vec![groups[0].range.clone()], 1);
    };
    let mut stretches = Vec::new();
    let mut scanner = Scanner::default();
    let mut at = start - margin;
    for line in text::lines(&text[at..end]) {
        let code_at = at + line.len() - line.trim_ascii_start().len();
        let at_margin = code_at - at <= margin;
        let following = groups.partition_point(|group| group.range.start < code_at);
        let starts_group = groups
            .get(following)
            .is_some_and(|group| group.range.start == code_at);
        if code_at > start && at_margin && scanner.may_cut_before(line.trim_ascii(), starts_group) {
            stretches.push(text::trimmed(text, start..at));
            if starts_group {
                return (stretches, following);
            }
            start = code_at;
        }
        scanner.read(line.trim_ascii(), at_margin);
        at += line.len();
    }
    stretches.push(start..end);
    (stretches, groups.len())
}

#[derive(Default)]
struct Scanner {
    in_braces: bool,
    in_comment: bool,
    /// The last line was blank, or ended a statement or block.
    at_rest: bool,
}

impl Scanner {
    fn may_cut_before(&self, line: &[u8], starts_group: bool) -> bool {
        const CONTINUATIONS: [&[u8]; 8] = [b"{", b"}", b")", b"]", b"end", b"else", b"fi", b"done"];
        let begins = text::tokens(line)
            .next()
            .is_some_and(|first| !CONTINUATIONS.contains(&first));
        begins && !self.in_braces && !self.in_comment && (self.at_rest || starts_group)
    }

    fn read(&mut self, line: &[u8], at_margin: bool) {
        let last = |mark| memchr::memmem::rfind(line, mark);
        let was_in_comment = self.in_comment;
        self.in_comment = (self.in_comment || line.starts_with(b"/*")) && last(b"*/").is_none();
        let closes = at_margin && line.starts_with(b"}");
        if !was_in_comment && !is_comment(line) {
            self.in_braces = (self.in_braces && !closes)
                || line.ends_with(b"{")
                || (at_margin && line.starts_with(b"{") && last(b"}").is_none());
        }
        self.at_rest = line.is_empty() || closes || (line.ends_with(b";") && !is_comment(line));
    }
}

fn is_comment(line: &[u8]) -> bool {
    matches!(
        line,
        [b'/', b'/' | b'*', ..] | [b'*', b' ' | b'/', ..] | [b'*'] | [b'#', ..]
    )
}

/// Takes `source` for a function if it has a name before brackets, and then a body.
pub fn guess_shape(source: &[u8]) -> Shape {
    let code = text::lines(source)
        .filter(|line| !is_comment(line.trim_ascii()) && !line.trim_ascii().starts_with(b"@"));
    let mut tokens = code.flat_map(text::tokens);
    let (mut name, mut previous, mut depth) = (None, &b"("[..], 0usize);
    let opener = tokens.find(|&token| {
        if token == b"(" && depth == 0 && is_word_byte(previous[0]) {
            name = Some(previous);
        }
        depth = (depth + usize::from(token == b"(")).saturating_sub(usize::from(token == b")"));
        previous = token;
        token == b"{"
            || (depth == 0 && (matches!(token, b";" | b"=") || (token == b":" && name.is_some())))
    });
    let name = name.map(|name| String::from_utf8_lossy(name).into_owned());
    match (name, opener) {
        (Some(name), Some(b"{" | b":")) => Shape {
            declared: true,
            callable: Some(name.clone()),
            ..Shape::opaque("function", name, source)
        },
        (Some(name), _) => Shape::opaque("statement", format!("@{name}"), source),
        (None, _) => Shape::opaque("statement", first_words(source), source),
    }
}
