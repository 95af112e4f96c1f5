//! Gathers sibling syntax into members: a declaration with the comments and attributes above it,
//! its separator, and the comment at the end of its line.

use std::ops::Range;

use tree_sitter::Node;

use super::classify;
use crate::nodes::language::Language;
use crate::nodes::piece::Role;
use crate::nodes::select::{fits, is_comment, is_one_of, select};
use crate::nodes::{comments, text};

/// A comment of more lines is merged by line, whatever it stands above.
const MAX_ATTACHED_LINES: usize = 4;

/// What ends a member.
#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    /// Each child is one.
    None,
    /// A member runs to the next comma.
    Comma,
}

#[derive(Clone)]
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
    separator: Separator,
) -> Vec<Group<'a, 't>> {
    let siblings = Siblings {
        separator,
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
            siblings
                .end(siblings.last_of_entry(at))
                .clamp(range.start, range.end)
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
    separator: Separator,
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
        let Language {
            leading,
            leading_when,
            ..
        } = self.language;
        let leads = |node: Node| is_comment(node) || fits(node, leading, leading_when, self.text);
        while at + 1 < self.nodes.len() && leads(self.nodes[at]) {
            at += 1;
        }
        if comments.is_empty() || self.takes(at, comments.clone()) {
            Ok(at)
        } else {
            Err(comments.end)
        }
    }

    /// The last code before the comma that ends the entry at `subject`.
    fn last_of_entry(&self, subject: usize) -> usize {
        let is_part =
            |&at: &usize| self.separator == Separator::Comma && self.nodes[at].kind() != ",";
        let parts = (subject..self.nodes.len()).take_while(is_part);
        parts
            .filter(|&at| !is_comment(self.nodes[at]))
            .last()
            .unwrap_or(subject)
    }

    fn end_after(&self, subject: usize) -> usize {
        let mut end = self.last_of_entry(subject) + 1;
        let in_list = self.separator == Separator::Comma;
        // Where commas start their lines, comments may stand between an entry and its comma.
        let mut code = (end..self.nodes.len()).filter(|&at| !is_comment(self.nodes[at]));
        if in_list && self.nodes[subject].kind() != "," {
            end = code.next().map_or(end, |comma| comma + 1);
        }
        let Language {
            trailing,
            trailing_when: [when, after],
            ..
        } = self.language;
        while let Some(&next) = self.nodes.get(end) {
            let separates = matches!(next.kind(), "," | ";" | "&" | "empty_statement");
            let remarks = is_comment(next) && self.line_breaks_before(end) == 0;
            let trails = || {
                fits(next, trailing, when, self.text)
                    && select(self.nodes[subject], after, self.text).is_some()
            };
            if !(remarks || (!in_list && (separates || trails()))) {
                break;
            }
            end += 1;
        }
        end
    }

    fn source(&self, nodes: Range<usize>) -> &[u8] {
        let range = self.nodes[nodes.start].start_byte()..self.end(nodes.end - 1);
        self.text.get(range).unwrap_or_default()
    }
    fn is_about_the_file(&self, at: usize) -> bool {
        comments::rank(self.source(at..at + 1)).is_some()
    }

    /// Whether the `comments` directly above the member `at` are part of it. Those that are not
    /// merge by line: long ones, a type's, and a plain one above what may be a group of
    /// declarations, which must not pass to the second when the first is deleted.
    fn takes(&self, at: usize, comments: Range<usize>) -> bool {
        const NEAR_THE_TOP: usize = 200;
        let near_the_top = self.nodes[comments.start].start_byte() < NEAR_THE_TOP;
        let comment = self.source(comments);
        if text::newlines(comment) >= MAX_ATTACHED_LINES
            || comments::rank(comment).is_some()
            || (near_the_top && comments::is_licence(comment))
        {
            return false;
        }
        let (subject, rule) = classify(
            self.language,
            self.language.rules,
            self.nodes[at],
            self.text,
        );
        let Some(rule) = rule else {
            return false;
        };
        let source = self.text.get(subject.byte_range()).unwrap_or_default();
        let is_prototype = source.ends_with(b";") && subject.child_by_field_name("body").is_none();
        match rule.kind {
            _ if rule.role != Role::Node => false,
            "class" | "module" | "impl" => false,
            kind if is_one_of("function|method|test|callback|suite", kind) && !is_prototype => true,
            _ => comments::is_documentation(comment),
        }
    }
}
