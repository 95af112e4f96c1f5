//! Gathers sibling syntax into members: a declaration with the comments and attributes above it,
//! its separator, and the comment at the end of its line.

use std::ops::Range;

use tree_sitter::Node;

use super::classify;
use crate::nodes::language::Language;
use crate::nodes::piece::Role;
use crate::nodes::select::{is_comment, is_one_of, select};
use crate::nodes::text;

pub struct Group<'a, 't> {
    pub nodes: &'a [Node<'t>],
    /// The declaration or statement. A block of free comments has none.
    pub subject: Option<Node<'t>>,
    pub range: Range<usize>,
    /// The separating comma, or the empty place where one would go.
    pub comma: Range<usize>,
}

pub fn groups<'a, 't>(
    language: &Language,
    text: &[u8],
    nodes: &'a [Node<'t>],
) -> Vec<Group<'a, 't>> {
    let siblings = Siblings {
        language,
        text,
        nodes,
    };
    let mut groups: Vec<Group> = Vec::new();
    let mut start = 0;
    while start < nodes.len() {
        let (subject, end) = match siblings.subject_from(start) {
            Ok(subject) => (Some(subject), siblings.end_after(subject)),
            Err(end_of_comments) => (None, end_of_comments),
        };
        let floor = groups.last().map_or(0, |group| group.range.end);
        let last = siblings.end(end - 1).max(floor);
        let range =
            text::trimmed(text, nodes[start].start_byte().clamp(floor, last)..last).start..last;
        let after_subject = subject.map_or(range.end, |at| {
            siblings.end(at).clamp(range.start, range.end)
        });
        let comma = nodes[start..end]
            .iter()
            .find(|node| !node.is_named() && matches!(node.kind(), "," | ";"));
        groups.push(Group {
            nodes: &nodes[start..end],
            subject: subject.map(|at| nodes[at]),
            range,
            comma: comma.map_or(after_subject..after_subject, Node::byte_range),
        });
        start = end;
    }
    groups
}

struct Siblings<'a, 't> {
    language: &'a Language,
    text: &'a [u8],
    nodes: &'a [Node<'t>],
}

impl Siblings<'_, '_> {
    /// Where a node ends. Some grammars count the line end in, and that is left out here.
    fn end(&self, at: usize) -> usize {
        let Range { start, end } = self.nodes[at].byte_range();
        // A comment that was taken out of a node follows it here, though it lies within it.
        let next = self
            .nodes
            .get(at + 1)
            .map_or(end, |next| next.start_byte().clamp(start, end));
        let end = text::trimmed(self.text, start..next.min(self.text.len())).end;
        end + self.kept_space(self.nodes[at], end)
    }

    /// How many of the spaces at `end` are part of the value that `node` ends with.
    fn kept_space(&self, node: Node, end: usize) -> usize {
        let spaces = self.text[end..]
            .iter()
            .take_while(|byte| b" \t".contains(byte));
        let last = || node.descendant_for_byte_range(end.checked_sub(1)?, end);
        match spaces.count() {
            spaces @ 1.. if last().is_some_and(|last| last.kind() == "block_scalar") => spaces,
            _ => 0,
        }
    }

    fn line_breaks_before(&self, at: usize) -> usize {
        let between = self.text.get(self.end(at - 1)..self.nodes[at].start_byte());
        between.map_or(0, text::newlines)
    }

    /// The subject of the group that begins at `start`, or else the end of a free comment block.
    fn subject_from(&self, start: usize) -> Result<usize, usize> {
        let mut at = start;
        while at < self.nodes.len() && is_comment(self.nodes[at]) {
            at += 1;
            if at == self.nodes.len() || self.line_breaks_before(at) > 1 {
                return Err(at);
            }
            if self.is_about_the_file(at - 1)
                && !self.is_about_the_file(at)
                && is_comment(self.nodes[at])
            {
                return Err(at);
            }
        }
        let comments = start..at;
        let leads = |node: Node| is_comment(node) || is_one_of(self.language.leading, node.kind());
        while at + 1 < self.nodes.len() && leads(self.nodes[at]) {
            at += 1;
        }
        let stay_free = || {
            self.is_about_the_file(comments.end - 1)
                || self.is_licence(comments.clone())
                || !self.takes_comments(at)
        };
        if !comments.is_empty() && stay_free() {
            Err(comments.end)
        } else {
            Ok(at)
        }
    }

    fn end_after(&self, subject: usize) -> usize {
        let mut end = subject + 1;
        while let Some(&next) = self.nodes.get(end) {
            let separates = matches!(next.kind(), "," | ";" | "&" | "empty_statement");
            let remarks = is_comment(next) && self.line_breaks_before(end) == 0;
            if !(separates || remarks || is_one_of(self.language.trailing, next.kind())) {
                break;
            }
            end += 1;
        }
        end
    }

    fn is_about_the_file(&self, at: usize) -> bool {
        let comment = &self.text[self.nodes[at].start_byte()..];
        comment.starts_with(b"#!")
            || (self.language.prefix == "rs" && matches!(comment, [b'/', _, b'!', ..]))
    }

    fn is_licence(&self, comments: Range<usize>) -> bool {
        const NEAR_THE_TOP: usize = 200;
        let range = self.nodes[comments.start].start_byte()..self.end(comments.end - 1);
        let marks = ["copyright", "license", "licence", "licensed", "spdx"];
        let is_mark = |word: &[u8]| {
            marks
                .iter()
                .any(|mark| word.eq_ignore_ascii_case(mark.as_bytes()))
        };
        range.start < NEAR_THE_TOP && text::tokens(&self.text[range]).any(is_mark)
    }

    /// Comments above an import stay free, and so does a class's or module's doc comment, which
    /// is its docstring. They merge by line.
    fn takes_comments(&self, at: usize) -> bool {
        let (subject, rule) = classify(self.language, self.nodes[at], self.text);
        rule.is_none_or(|rule| {
            let has_docstring = is_one_of("class|module|impl", rule.kind)
                && select(subject, rule.opener, self.text).is_some();
            rule.role == Role::Node && !has_docstring
        })
    }
}
