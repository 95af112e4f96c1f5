//! Outlines a Vue or Svelte file: its scripts by their grammar, and the rest as plain text.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use tree_sitter::Node;

use super::language::Language;
use super::piece::{Piece, Shape, spelling};
use super::{outline, plain, text};

/// An element at the margin whose content is in a language of its own.
struct Block {
    tag: &'static str,
    head: Range<usize>,
    /// Empty, at the end of the text, if the element is never closed.
    tail: Range<usize>,
}

/// `text` with spaces in place of all but its scripts.
pub fn scripts(text: &[u8]) -> Vec<u8> {
    let blank = |&byte: &u8| if byte == b'\n' { byte } else { b' ' };
    let mut scripts: Vec<u8> = text.iter().map(blank).collect();
    for block in blocks(text).iter().filter(|block| block.tag == "script") {
        let inside = block.head.end..block.tail.start;
        scripts[inside.clone()].copy_from_slice(&text[inside]);
    }
    scripts
}

/// The pieces of `text`, given the top-level `nodes` of its [`scripts`].
pub fn outline(language: &Language, text: &[u8], nodes: &[Node]) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut at = text::start(text);
    for Block { tag, head, tail } in blocks(text) {
        append(
            &mut pieces,
            plain::cut(&plain::PLAIN, text, at..head.start)?,
            None,
        );
        at = tail.end;
        let inside = head.end..tail.start;
        let members = match tag {
            "script" => {
                let is_inside = |node: &Node| {
                    inside.start <= node.start_byte() && node.end_byte() <= inside.end
                };
                let nodes: Vec<Node> = nodes.iter().copied().filter(is_inside).collect();
                outline::outline(language, &text[..inside.end], &nodes, &[]).ok()?
            }
            "style" => plain::cut(&plain::STYLES, text, inside)?,
            _ => {
                let range = text::trimmed(text, head.start..tail.end);
                let shape = shape("template", tag, &text[range.clone()]);
                pieces.push(Piece::leaf(Arc::new(shape), None, range, text));
                continue;
            }
        };
        let end = members
            .iter()
            .map(|piece| piece.tail.end)
            .max()
            .unwrap_or(head.end);
        let tail = if tail.is_empty() { end..end } else { tail };
        let shape = Shape {
            container: true,
            reopens: true,
            scope: if tag == "style" {
                tag.to_owned()
            } else {
                String::new()
            },
            ..shape("module", tag, &text[head.clone()])
        };
        pieces.push(Piece {
            descendants: members.len(),
            spelling: spelling(text, &head, &tail),
            comma: tail.end..tail.end,
            tail,
            ..Piece::leaf(Arc::new(shape), None, head, text)
        });
        let parent = pieces.len() - 1;
        append(&mut pieces, members, Some(parent));
    }
    append(
        &mut pieces,
        plain::cut(&plain::PLAIN, text, at..text.len())?,
        None,
    );
    Some(pieces)
}

/// Adds `more` pieces, which were numbered by themselves, inside `parent`.
pub fn append(pieces: &mut Vec<Piece>, more: Vec<Piece>, parent: Option<usize>) {
    let offset = pieces.len();
    pieces.extend(more.into_iter().map(|piece| Piece {
        parent: piece.parent.map(|at| at + offset).or(parent),
        ..piece
    }));
}

fn shape(kind: &'static str, name: &str, source: &[u8]) -> Shape {
    let source: Vec<u8> = source
        .iter()
        .copied()
        .filter(|&byte| byte != b'\r')
        .collect();
    Shape {
        declared: true,
        broken: false,
        ..Shape::opaque(kind, name.to_owned(), &source)
    }
}

fn blocks(text: &[u8]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut at = text::start(text);
    while let Some(line) = text::lines(&text[at..]).next() {
        let opens = |tag: &&str| {
            let rest = line
                .strip_prefix(b"<")
                .and_then(|rest| rest.strip_prefix(tag.as_bytes()));
            rest.and_then(<[u8]>::first)
                .is_some_and(|&next| next == b'>' || next.is_ascii_whitespace())
        };
        let Some(tag) = ["script", "style", "template"].into_iter().find(opens) else {
            at += line.len();
            continue;
        };
        let mut quoted = false;
        let Some(length) = text[at..].iter().position(|&byte| {
            quoted ^= byte == b'"';
            byte == b'>' && !quoted
        }) else {
            break;
        };
        let head = at..at + length + 1;
        let (rest, closer) = (&text[head.end..], format!("</{tag}>"));
        let found = match tag {
            _ if text[head.clone()].ends_with(b"/>") => {
                at = head.end;
                continue;
            }
            // Templates nest.
            "template" => memmem::rfind(rest, format!("\n{closer}").as_bytes())
                .map(|at| at + 1)
                .or(memmem::rfind(rest, closer.as_bytes())),
            _ => memmem::find(rest, closer.as_bytes()),
        };
        let tail = found.map_or(text.len()..text.len(), |found| {
            head.end + found..head.end + found + closer.len()
        });
        at = tail.end;
        blocks.push(Block { tag, head, tail });
    }
    blocks
}
