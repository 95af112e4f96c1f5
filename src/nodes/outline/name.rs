//! Names a piece, for its address and for finding it again in the next version.

use tree_sitter::Node;

use crate::nodes::language::Rule;
use crate::nodes::piece::{Role, Shape};
use crate::nodes::select::select;
use crate::nodes::text::{self, is_word_byte};

const MAX_NAME_CHARS: usize = 120;

/// All of a shape but its hashes. A container's `header_end` bounds the words it is named after.
pub fn describe(
    text: &[u8],
    subject: Option<Node>,
    rule: Option<&Rule>,
    header_end: Option<usize>,
) -> Shape {
    let Some(node) = subject else {
        return Shape {
            role: Role::Prose,
            ..Shape::opaque("comment", String::new(), b"")
        };
    };
    let source =
        &text[node.start_byte()..header_end.unwrap_or(node.end_byte()).max(node.start_byte())];
    let Some(rule) = rule else {
        return Shape::opaque("statement", first_words(source), b"");
    };
    let read = |path| select(node, path, text).map(|found| tidy(&text[found.byte_range()]));
    let own_name = match rule.name {
        // The node as a whole stands for its header, as in `impl Display for Id`.
        "@" => Some(tidy(source.strip_suffix(b"{").unwrap_or(source))),
        path => read(path),
    };
    let own_name = own_name.filter(|name| !name.is_empty() && name != "_");
    let name = match &own_name {
        Some(own) => {
            let tag = (!rule.tag.is_empty()).then(|| rule.tag.to_owned());
            let parts = [read(rule.owner), Some(own.clone()), read(rule.suffix), tag];
            parts.into_iter().flatten().collect::<Vec<_>>().join(".")
        }
        None if rule.role == Role::Node => first_words(source),
        None => String::new(),
    };
    let kind = if rule.kind == "block" && header_end.is_none() {
        "statement"
    } else {
        rule.kind
    };
    let bare = |name: &String| name.rsplit(['.', ':']).next().map(str::to_owned);
    Shape {
        role: rule.role,
        declared: own_name.is_some() && rule.role == Role::Node,
        scope: match &own_name {
            Some(_) if rule.role == Role::Node => read(rule.scope).unwrap_or_else(|| name.clone()),
            _ => String::new(),
        },
        callable: own_name
            .as_ref()
            .filter(|_| matches!(rule.kind, "function" | "method"))
            .and_then(bare),
        commas: rule.commas,
        ..Shape::opaque(kind, name, b"")
    }
}

/// A name for a statement that declares none: `@app.use`, `@if`.
pub fn first_words(source: &[u8]) -> String {
    let start = source
        .iter()
        .position(|&byte| is_word_byte(byte))
        .unwrap_or(source.len());
    let words = source[start..]
        .iter()
        .take(40)
        .take_while(|&&byte| is_word_byte(byte) || byte == b'.');
    let words: Vec<u8> = words.copied().collect();
    format!("@{}", String::from_utf8_lossy(&words).trim_end_matches('.'))
}

/// A name without quotes or layout, and without the `::` that ends the path in an address.
fn tidy(source: &[u8]) -> String {
    let source = match source.trim_ascii() {
        [first @ (b'"' | b'\'' | b'`'), inner @ .., last] if first == last => inner,
        other => other,
    };
    let source = &source[..source.len().min(4 * MAX_NAME_CHARS)];
    let words = source
        .split(u8::is_ascii_whitespace)
        .filter(|word| !text::is_blank(word));
    let joined = words.collect::<Vec<_>>().join(&b' ');
    let name = String::from_utf8_lossy(&joined).replace("::", ".");
    name.chars()
        .filter(|letter| !letter.is_control())
        .take(MAX_NAME_CHARS)
        .collect()
}
