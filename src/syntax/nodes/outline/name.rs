//! Names a piece, for its address and for finding it again in the next version.

use tree_sitter::Node;

use super::Member;
use crate::nodes::comments;
use crate::nodes::language::{Language, Rule};
use crate::nodes::piece::{Form, Rank, Role, Shape};
use crate::nodes::select::{fits, is_comment, is_one_of, select};
use crate::nodes::text::{self, is_word_byte};

const MAX_NAME_CHARS: usize = 120;

/// All of a shape but its hashes. A container's `header_end` bounds the words it is named after.
pub fn describe(
    language: &Language,
    text: &[u8],
    member: &Member,
    header_end: Option<usize>,
) -> Shape {
    let group = &member.group;
    let Some(node) = member.subject else {
        let rank = comments::rank(&text[group.range.clone()]);
        let name = if rank == Some(Rank::Shebang) {
            "#!"
        } else {
            ""
        };
        return Shape {
            role: Role::Prose,
            rank,
            ..Shape::opaque("comment", name.to_owned(), b"")
        };
    };
    let end = match member.form {
        Form::Entry | Form::Argument => group.comma.start,
        _ => node.end_byte(),
    };
    let source = &text[node.start_byte()..header_end.unwrap_or(end).max(node.start_byte())];
    let mut shape = match member.rule {
        Some(rule) => by_rule(text, node, rule, source, header_end.is_some()),
        None if member.form == Form::Member => Shape::opaque("statement", String::new(), b""),
        None => match bare_key(member) {
            Some(key) => Shape {
                declared: true,
                ..Shape::opaque("key", tidy(&text[key.byte_range()]), b"")
            },
            None => Shape::opaque("entry", String::new(), b""),
        },
    };
    if member.form != Form::Member {
        shape.form = member.form;
    }
    if shape.role == Role::Node && !shape.declared {
        let is_short = shape.form == Form::Member || member.is_at_top;
        shape.name = if is_short {
            first_words(source)
        } else {
            label(source)
        };
    }
    shape.rank = Some(rank(language, text, member, &shape)).filter(|&rank| rank != Rank::OfTheNext);
    shape
}

fn by_rule(text: &[u8], node: Node, rule: &Rule, source: &[u8], is_container: bool) -> Shape {
    let read = |path| select(node, path, text).map(|found| tidy(&text[found.byte_range()]));
    let own_name = match rule.name {
        // The node as a whole stands for its header, as in `impl Display for Id`.
        "@" => Some(tidy(source.strip_suffix(b"{").unwrap_or(source))),
        path => read(path),
    };
    let own_name = own_name.filter(|name| !name.is_empty() && name != "_");
    let name = own_name.clone().map_or(String::new(), |own| {
        let tag = (!rule.tag.is_empty()).then(|| rule.tag.to_owned());
        // An Elixir keyword takes its colon along.
        let own = own.strip_suffix(':').map_or(own.clone(), str::to_owned);
        let parts = [read(rule.owner), Some(own), read(rule.suffix), tag];
        parts.into_iter().flatten().collect::<Vec<_>>().join(".")
    });
    let kind = if rule.kind == "block" && !is_container {
        "statement"
    } else {
        rule.kind
    };
    let bare = |name: &String| name.rsplit(['.', ':']).next().map(str::to_owned);
    let is_one_thing = is_one_of("class|type|object|variable|rule|entry", kind) || rule.is_list;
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
        form: rule.form,
        reopens: rule.reopens || !is_one_thing,
        ..Shape::opaque(kind, name, b"")
    }
}

/// The `a` of an entry `a: 1` or `a = 1` for which the grammar has no one node.
pub fn bare_key<'t>(member: &Member<'_, 't>) -> Option<Node<'t>> {
    let mut code = member.group.nodes.iter().filter(|node| !is_comment(**node));
    let (key, mark) = code.next().zip(code.next())?;
    matches!(mark.kind(), ":" | "=").then_some(*key)
}

fn rank(language: &Language, text: &[u8], member: &Member, shape: &Shape) -> Rank {
    let outer = member.group.subject;
    let listed = language
        .ranks
        .iter()
        .find(|(_, kinds, when)| outer.is_some_and(|node| fits(node, kinds, when, text)));
    match (listed, shape.role) {
        (Some(&(rank, ..)), _) => rank,
        (_, Role::Prose) => Rank::Docstring,
        (_, Role::Import | Role::Frame) => Rank::Import,
        _ if matches!(shape.kind, "branch" | "label" | "divider" | "section") => Rank::Divider,
        _ if outer.is_some_and(|node| node.kind() == "enumerator") && counts(&shape.name) => {
            Rank::Last
        }
        _ if shape.form == Form::Argument && shape.declared => Rank::Keyword,
        _ => Rank::Code,
    }
}

/// Whether a member of a C enum is named as the one that counts the others.
fn counts(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ends = [name.split('_').next(), name.rsplit('_').next()];
    ends.iter()
        .flatten()
        .any(|end| is_one_of("count|max|last|num", end))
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

/// A name for an entry or a paragraph, of which many start with one word: `@The till rounds`.
pub fn label(source: &[u8]) -> String {
    const WORDS: usize = 3;
    const CHARS: usize = 40;
    let start = String::from_utf8_lossy(&source[..source.len().min(4 * MAX_NAME_CHARS)]);
    let is_inner = |letter: char| "-./".contains(letter);
    let words = start
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_' && !is_inner(letter))
        .map(|word| word.trim_matches(is_inner))
        .filter(|word| !word.is_empty());
    let words = words.take(WORDS).collect::<Vec<_>>().join(" ");
    let name: String = words.chars().take(CHARS).collect();
    format!("@{}", name.trim_end())
}

/// A name without quotes or layout, and without the `::` that ends the path in an address.
pub fn tidy(source: &[u8]) -> String {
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
