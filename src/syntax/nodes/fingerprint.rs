//! Hashes syntax so that only a change of layout leaves the hash as it was.

use std::ops::Range;

use tree_sitter::Node;
use xxhash_rust::xxh3::xxh3_128;

use super::language::Layout;
use super::select::{is_comment, is_one_of, select};
use super::{comments, text};

/// A file whose syntax nests deeper is one node.
const MAX_SYNTAX_DEPTH: usize = 1000;

/// The file is past a limit on nesting or on the number of nodes.
pub struct TooComplex;

/// Hashes `nodes` from `start` to the end of `text`, leaving out whatever lies within `hole`,
/// which are the members of a container.
pub fn fingerprint(
    layout: &Layout,
    text: &[u8],
    nodes: &[Node],
    start: usize,
    hole: Range<usize>,
) -> Result<u128, TooComplex> {
    let mut writer = Writer {
        layout,
        text,
        start,
        hole,
        out: Vec::with_capacity(1024),
        tokens: 0,
        comments: Vec::new(),
    };
    for &node in nodes.iter().filter(|node| node.end_byte() > start) {
        writer.tree(node)?;
    }
    writer.out.append(&mut writer.comments);
    Ok(xxh3_128(&writer.out))
}

/// Writes a canonical form of syntax.
struct Writer<'a> {
    layout: &'a Layout,
    text: &'a [u8],
    start: usize,
    hole: Range<usize>,
    out: Vec<u8>,
    tokens: usize,
    /// Comments are placed by the tokens before them, since layout decides which syntax holds them.
    comments: Vec<u8>,
}

/// A node whose children are being written.
struct Open<'t> {
    node: Node<'t>,
    /// The node is only brackets that a formatter may add or drop.
    redundant: bool,
    written_to: usize,
    commas: usize,
    /// A comma is written only once something follows it.
    comma_pending: bool,
}

// Text that gets here is parsed, so it holds no NUL, and these marks cannot be mistaken for it.
const OPEN: &[u8] = b"\0(";
const CLOSE: &[u8] = b"\0)";
const TOKEN: &[u8] = b"\0 ";

impl<'a> Writer<'a> {
    /// Walks without recursion, since the depth is the input's to choose.
    fn tree(&mut self, root: Node) -> Result<(), TooComplex> {
        let mut cursor = root.walk();
        let mut path: Vec<Open> = Vec::new();
        loop {
            if let Some(open) = self.enter(cursor.node(), path.last_mut()) {
                path.push(open);
                if path.len() > MAX_SYNTAX_DEPTH {
                    return Err(TooComplex);
                }
                cursor.goto_first_child();
                continue;
            }
            while !cursor.goto_next_sibling() {
                let Some(open) = path.pop() else {
                    return Ok(());
                };
                self.leave(open);
                cursor.goto_parent();
            }
        }
    }

    /// Writes `node`, or only its start if its children are to follow.
    fn enter<'t>(&mut self, node: Node<'t>, parent: Option<&mut Open<'t>>) -> Option<Open<'t>> {
        let (range, kind) = (node.byte_range(), node.kind());
        let is_left_out = self.hole.contains(&range.start)
            || range.start >= self.text.len()
            || range.end <= self.start;
        let is_key = parent.as_ref().is_some_and(|parent| {
            parent.node.kind() == "pair" && parent.node.start_byte() == range.start
        });
        if let Some(parent) = parent {
            self.unparsed(parent.written_to..range.start);
            parent.written_to = range.end;
            if is_left_out || self.is_layout(node, parent) {
                return None;
            }
        }
        let source = self.source(range.clone());
        let layout = self.layout;
        if is_comment(node) {
            self.comment(range.start, source);
        } else if kind == "jsx_expression" && matches!(source, b"{\" \"}" | b"{' '}") {
            self.token(b" ");
        } else if kind == "jsx_text" {
            // Space at either edge shows on the page, unless it has a line break in it.
            let edges = [
                source.strip_suffix(source.trim_ascii_start()),
                source.strip_prefix(source.trim_ascii_end()),
            ];
            let [before, after] = edges
                .map(|edge| edge.is_some_and(|edge| !edge.is_empty() && !edge.contains(&b'\n')));
            if before {
                self.token(b" ");
            }
            self.prose(source);
            if after {
                self.token(b" ");
            }
        } else if is_one_of(layout.prose, kind) {
            self.prose(source);
            self.hard_breaks(source);
        } else if self.listed(layout.docstrings, node) {
            self.docstring(source);
        } else if layout.bare_keys && is_key && kind == "string" && !is_quoted_number(source) {
            self.token(
                source
                    .get(1..source.len().saturating_sub(1))
                    .unwrap_or_default(),
            );
        } else if node.is_named() && is_one_of(layout.quoted, kind) {
            self.string(source);
        } else if is_one_of(layout.caseless, kind) {
            self.token(&source.to_ascii_lowercase());
        } else if kind == "heredoc_body" {
            // The grammar for Bash starts it after the first line's indentation.
            self.token(text::indent_before(self.text, range.start).unwrap_or_default());
            self.token(source);
        } else if kind == "block_scalar" {
            // The grammar leaves out the spaces that end the last line.
            let after = self.source(range.end..usize::MAX).iter();
            let spaces = after.take_while(|byte| b" \t".contains(byte)).count();
            self.token(self.source(range.start..range.end + spaces));
        } else if node.child_count() == 0 || is_one_of(layout.verbatim, kind) {
            if layout.spacing_counts {
                self.spacing(range);
            }
            self.token(source);
        } else {
            let redundant = self.listed(layout.redundant, node)
                && only_brackets(node, self.start)
                && !self.listed(layout.significant, node);
            if !redundant {
                let synonym = layout.synonyms.iter().find(|(from, _)| *from == kind);
                self.out.extend(OPEN);
                self.out
                    .extend(synonym.map_or(kind, |(_, to)| to).as_bytes());
            }
            return Some(Open {
                node,
                redundant,
                written_to: range.start,
                commas: 0,
                comma_pending: false,
            });
        }
        None
    }

    fn leave(&mut self, open: Open) {
        self.unparsed(open.written_to..open.node.end_byte());
        if open.comma_pending && open.commas == 1 && self.listed(self.layout.lone_comma, open.node)
        {
            self.token(b",");
        }
        if !open.redundant {
            self.out.extend(CLOSE);
        }
    }

    /// Whether `node` is a token to leave out. Also settles the comma before it.
    fn is_layout(&mut self, node: Node, parent: &mut Open) -> bool {
        let kind = node.kind();
        let closes = matches!(kind, ")" | "]" | "}" | ">");
        if parent.comma_pending && !closes && !is_comment(node) {
            parent.comma_pending = false;
            self.token(b",");
        }
        // In `[,]`, the comma follows nothing and makes a hole.
        if kind == "," && !self.source(0..node.start_byte()).ends_with(b"[") {
            parent.commas += 1;
            parent.comma_pending = true;
            return true;
        }
        // In `for (;;)`, only the semicolons say which clause is which.
        let optional = is_one_of(self.layout.optional, kind)
            && !(kind == ";" && parent.node.kind().contains("for_"));
        optional || (parent.redundant && !node.is_named())
    }

    fn source(&self, range: Range<usize>) -> &'a [u8] {
        self.text
            .get(range.start..range.end.min(self.text.len()))
            .unwrap_or_default()
    }

    fn listed(&self, table: &[(&str, &str)], node: Node) -> bool {
        let kind = node.kind();
        (table.iter())
            .any(|(kinds, when)| is_one_of(kinds, kind) && select(node, when, self.text).is_some())
    }

    /// Writes text that the grammar consumed without giving it a node.
    fn unparsed(&mut self, range: Range<usize>) {
        if range.is_empty() || (self.hole.start < range.end && range.start < self.hole.end) {
            return;
        }
        let source = self.source(range);
        let continues_line = |line: &[u8]| matches!(line.trim_ascii(), b"" | b"\\");
        if !text::lines(source).all(continues_line) {
            self.token(source.trim_ascii());
        }
    }

    fn token(&mut self, source: &[u8]) {
        self.tokens += 1;
        self.out.extend(TOKEN);
        for line in text::lines(source) {
            match line.strip_suffix(b"\r\n") {
                Some(line) => self.out.extend(line.iter().chain(b"\n")),
                None => self.out.extend(line),
            }
        }
    }

    fn comment(&mut self, start: usize, source: &[u8]) {
        self.comments.extend(self.tokens.to_le_bytes());
        let words = text::tokens(source).flat_map(|word| TOKEN.iter().chain(word));
        self.comments.extend(words);
        if comments::is_for_a_tool(source) {
            let starts_line = text::indent_before(self.text, start).is_some();
            self.comments.extend([0, u8::from(starts_line)]);
            self.comments
                .extend(text::lines(source).flat_map(<[u8]>::trim_ascii));
        }
    }

    /// A line break is as good as a space, but where there is space, and how much, counts.
    fn prose(&mut self, source: &[u8]) {
        let lines = text::lines(source).map(<[u8]>::trim_ascii);
        for line in lines.filter(|line| !line.is_empty()) {
            line.split(|&byte| byte == b' ')
                .for_each(|word| self.token(word));
        }
    }

    /// In Markdown, two spaces or a backslash at the end of a line break it on the page.
    fn hard_breaks(&mut self, source: &[u8]) {
        for line in text::lines(source.trim_ascii_end()) {
            let Some(line) = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) else {
                continue;
            };
            if line.ends_with(b"  ") || line.ends_with(b"\\") {
                self.token(line.trim_ascii());
            }
        }
    }

    /// Programs read docstrings, as tests, usage or grammars, so their lines count as they stand.
    fn docstring(&mut self, source: &[u8]) {
        for word in text::tokens(source) {
            self.token(if word == b"'" { b"\"" } else { word });
        }
        let is_content = |byte: &u8| !b"'\"".contains(byte) && !byte.is_ascii_whitespace();
        let start = source.iter().position(is_content).unwrap_or(0);
        let end = source
            .iter()
            .rposition(is_content)
            .map_or(start, |last| last + 1);
        let content = &source[start..end];
        let is_plain = |byte: &u8| !b"\n'\"".contains(byte);
        if content.iter().all(is_plain) && !text::contains(content, "  ") {
            return;
        }
        let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
        let written = text::lines(content)
            .skip(1)
            .filter(|line| !text::is_blank(line));
        let margin = written.map(indent).min().unwrap_or(0);
        for line in text::lines(content) {
            self.token(line[margin.min(indent(line))..].trim_ascii_end());
        }
    }

    /// Writes the space around a token that may start something new as well as go on: `a -b`.
    fn spacing(&mut self, range: Range<usize>) {
        let (before, after) = (
            self.source(0..range.start),
            self.source(range.end..usize::MAX),
        );
        let (code, space) = before.split_at(before.trim_ascii_end().len());
        let follows_operand = code
            .last()
            .is_some_and(|&last| text::is_word_byte(last) || b")]}\"".contains(&last));
        if self.tokens == 0 || !follows_operand || space.is_empty() {
            return;
        }
        let token = self.source(range);
        let is_sign = matches!(token, b"-" | b"+" | b"*" | b"&" | b"++" | b"--");
        let may_start = is_sign || matches!(token, b"(" | b"[" | b"{");
        if space.contains(&b'\n') && (may_start || (code.ends_with(b"return") && token != b"}")) {
            self.token(b"\n");
        } else if is_sign && !after.first().is_some_and(u8::is_ascii_whitespace) {
            self.token(b" ");
        }
    }

    /// Writes a string's prefix and content, but not which quotes it has or escapes.
    fn string(&mut self, source: &[u8]) {
        let is_special = |byte: &u8| b"\\$#%".contains(byte);
        let quotes = source.iter().filter(|byte| b"'\"".contains(byte)).count();
        // In YAML, `'it''s'` has one apostrophe and `"it''s"` has two.
        let doubled = quotes > 2 && text::contains(source, "''");
        let plain = !(self.layout.quotes_differ && (doubled || source.iter().any(is_special)));
        let Some(first) = source
            .iter()
            .position(|byte| b"'\"".contains(byte))
            .filter(|_| plain)
        else {
            return self.token(source);
        };
        let (prefix, quoted) = source.split_at(first);
        let mut prefix = prefix.to_ascii_lowercase();
        prefix.retain(|&letter| letter != b'u');
        let width = if quoted.len() >= 6 && quoted[..3] == [quoted[0]; 3] {
            3
        } else {
            1
        };
        let mut rest = quoted.get(width..quoted.len() - width).unwrap_or_default();
        let raw = prefix.contains(&b'r');
        let mut content = [&prefix[..], b"\""].concat();
        while !rest.is_empty() {
            if let ([b'\\', b'x', high, low, after @ ..], false) = (rest, raw) {
                content.extend([
                    b'\\',
                    b'x',
                    high.to_ascii_lowercase(),
                    low.to_ascii_lowercase(),
                ]);
                rest = after;
                continue;
            }
            let (kept, used) = match rest {
                [b'\\', b'\'' | b'"', ..] if !raw => (&rest[1..2], 2),
                [b'\\', _, ..] => (&rest[..2], 2),
                _ => (&rest[..1], 1),
            };
            content.extend(kept);
            rest = &rest[used..];
        }
        self.token(&content);
    }
}

/// Whether `node` has at most one child after `start` that is no bracket.
fn only_brackets(node: Node, start: usize) -> bool {
    let cursor = &mut node.walk();
    let is_bracket = |child: Node| matches!(child.kind(), "(" | ")" | "{" | "}" | ";" | ",");
    node.children(cursor)
        .filter(|&child| child.end_byte() > start && !is_bracket(child) && !is_comment(child))
        .count()
        <= 1
}

/// As a key, `"1e3"` is not `1e3`.
fn is_quoted_number(source: &[u8]) -> bool {
    source
        .get(1)
        .is_some_and(|first| first.is_ascii_digit() || *first == b'.')
}
