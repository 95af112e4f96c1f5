//! Cuts a syntax tree into pieces, by the rules of its language.

mod group;
mod name;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tree_sitter::{Node, Tree};

use self::group::{Group, groups};
use super::fingerprint::{TooComplex, fingerprint};
use super::language::{Language, Rule};
use super::piece::{Piece, Role, Shape, spelling};
use super::select::{is_comment, is_one_of, select};
use super::text;

pub use self::name::first_words;

/// A container nested deeper is one node with all that it holds.
const MAX_CONTAINER_DEPTH: usize = 32;
/// A file with more pieces is one node.
const MAX_PIECES: usize = 50_000;

/// The pieces of `text`. Those spelled as in the `earlier` outline are not looked into again.
pub fn outline(
    language: &Language,
    text: &[u8],
    tree: &Tree,
    earlier: &[Piece],
) -> Result<Vec<Piece>, TooComplex> {
    let sound = earlier.iter().filter(|piece| !piece.shape.broken);
    let mut builder = Builder {
        language,
        text,
        known: sound.map(|piece| (piece.spelling, &piece.shape)).collect(),
        pieces: Vec::with_capacity(earlier.len() + 1),
    };
    let root = tree.root_node();
    let members = builder.flatten(root.children(&mut root.walk()));
    builder.members(&members, None, 0)?;
    Ok(builder.pieces)
}

struct Builder<'a> {
    language: &'a Language,
    text: &'a [u8],
    known: FxHashMap<u64, &'a Arc<Shape>>,
    pieces: Vec<Piece>,
}

/// The inside of a container.
struct Body<'t> {
    header_end: usize,
    members: Vec<Node<'t>>,
}

impl Builder<'_> {
    fn members(
        &mut self,
        nodes: &[Node],
        parent: Option<usize>,
        depth: usize,
    ) -> Result<(), TooComplex> {
        for group in groups(self.language, self.text, nodes) {
            self.member(&group, parent, depth)?;
            if self.pieces.len() > MAX_PIECES {
                return Err(TooComplex);
            }
        }
        Ok(())
    }

    fn member(
        &mut self,
        group: &Group,
        parent: Option<usize>,
        depth: usize,
    ) -> Result<(), TooComplex> {
        let end = group.range.end..group.range.end;
        let mut piece_spelling = spelling(self.text, &group.range, &end);
        let known = self
            .known
            .get(&piece_spelling)
            .filter(|shape| !shape.container);
        let (shape, head, tail) = match known {
            Some(&shape) => (shape.clone(), group.range.clone(), end),
            None => {
                let subject = group
                    .subject
                    .map(|node| unwrap(self.language, node, self.text));
                let rule = subject.and_then(|node| rule_for(self.language, node, self.text));
                let body = subject.zip(rule).filter(|_| depth < MAX_CONTAINER_DEPTH);
                if let Some(body) = body.and_then(|(node, rule)| self.body(node, rule))
                    && self.container(group, subject, rule, body, parent, depth)?
                {
                    return Ok(());
                }
                piece_spelling = spelling(self.text, &group.range, &end);
                let shape = self.shape(group, subject, rule, None)?;
                (Arc::new(shape), group.range.clone(), end)
            }
        };
        let comma = group.comma.clone();
        self.pieces.push(Piece {
            shape,
            parent,
            descendants: 0,
            head,
            tail,
            comma,
            spelling: piece_spelling,
        });
        Ok(())
    }

    /// Adds a container and its members, unless it turns out to be a single node.
    fn container(
        &mut self,
        group: &Group,
        subject: Option<Node>,
        rule: Option<&Rule>,
        body: Body,
        parent: Option<usize>,
        depth: usize,
    ) -> Result<bool, TooComplex> {
        let head = group.range.start..body.header_end.clamp(group.range.start, group.range.end);
        let last = body.members.last().map_or(head.end, |last| last.end_byte());
        let inside_end =
            text::trimmed(self.text, head.start..last.clamp(head.end, group.range.end)).end;
        let tail = text::trimmed(self.text, inside_end.max(head.end)..group.range.end);
        let spelling = spelling(self.text, &head, &tail);
        let shape = match self.known.get(&spelling).filter(|shape| shape.container) {
            Some(&shape) => shape.clone(),
            None => Arc::new(self.shape(group, subject, rule, Some(head.end..tail.start))?),
        };
        let (index, comma) = (self.pieces.len(), group.comma.clone());
        self.pieces.push(Piece {
            shape,
            parent,
            descendants: 0,
            head,
            tail,
            comma,
            spelling,
        });
        self.members(&body.members, Some(index), depth + 1)?;

        let inside = &self.pieces[index + 1..];
        let defines =
            |piece: &Piece| matches!(piece.shape.kind, "function" | "class" | "test" | "import");
        if rule.is_some_and(|rule| rule.only_if_defining) && !inside.iter().any(defines) {
            self.pieces.truncate(index);
            return Ok(false);
        }
        self.pieces[index].descendants = inside.len();
        Ok(true)
    }

    fn body<'t>(&self, node: Node<'t>, rule: &Rule) -> Option<Body<'t>> {
        let opener = select(node, rule.opener, self.text)?;
        let mut holder = node;
        while let Some(child) = holder
            .child_with_descendant(opener)
            .filter(|&child| child != opener)
        {
            holder = child;
        }
        let cursor = &mut holder.walk();
        let mut members = self.flatten(
            holder
                .children(cursor)
                .skip_while(|&child| child != opener)
                .skip(1),
        );
        let closes = |last: &mut Node| !last.is_named() && !matches!(last.kind(), "," | ";");
        members.pop_if(closes);

        // A comment on the header's line is about the header.
        let mut header_end = text::trimmed(self.text, 0..opener.end_byte()).end;
        if let Some(&first) = members.first()
            && is_comment(first)
            && group::same_line(self.text, header_end, first.start_byte())
        {
            header_end = text::trimmed(self.text, 0..members.remove(0).end_byte()).end;
        }
        Some(Body {
            header_end,
            members,
        })
    }

    /// `nodes` with transparent syntax replaced by its children, and blank tokens left out.
    fn flatten<'t>(&self, nodes: impl Iterator<Item = Node<'t>>) -> Vec<Node<'t>> {
        let transparent = self.language.transparent;
        let mut flat = Vec::new();
        let mut pending = Vec::new();
        for node in nodes {
            pending.push(node);
            while let Some(node) = pending.pop() {
                if !transparent.is_empty() && is_one_of(transparent, node.kind()) {
                    let first = pending.len();
                    pending.extend(node.children(&mut node.walk()));
                    pending[first..].reverse();
                } else if !text::is_blank(&self.text[node.byte_range()]) {
                    flat.push(node);
                }
            }
        }
        flat
    }

    /// Describes a piece. `hole` is where the members of a container are.
    fn shape(
        &self,
        group: &Group,
        subject: Option<Node>,
        rule: Option<&Rule>,
        hole: Option<Range<usize>>,
    ) -> Result<Shape, TooComplex> {
        let layout = &self.language.layout;
        let mut shape = name::describe(
            self.text,
            subject,
            rule,
            hole.as_ref().map(|hole| hole.start),
        );
        shape.container = hole.is_some();
        shape.broken = hole.is_none() && group.nodes.iter().any(Node::has_error);
        let separates = |node: &Node| matches!(node.kind(), "," | ";");
        let nodes: Vec<Node> = group
            .nodes
            .iter()
            .copied()
            .filter(|node| !separates(node))
            .collect();
        shape.fingerprint = fingerprint(layout, self.text, &nodes, hole.unwrap_or(0..0))?;
        if shape.broken {
            // Error recovery depends on the surroundings, so the tree would not hash the same twice.
            shape.fingerprint = xxhash_rust::xxh3::xxh3_128(&self.text[group.range.clone()]);
        }
        if shape.role == Role::Node
            && let Some(parameters) = subject
                .zip(rule)
                .and_then(|(node, rule)| select(node, rule.parameters, self.text))
        {
            shape.signature = fingerprint(layout, self.text, &[parameters], 0..0)?;
        }
        Ok(shape)
    }
}

/// The declaration inside any `export`, decorator or the like.
fn unwrap<'t>(language: &Language, mut node: Node<'t>, text: &[u8]) -> Node<'t> {
    loop {
        let mut wrappers = language
            .wrappers
            .iter()
            .filter(|(kinds, _)| is_one_of(kinds, node.kind()));
        match wrappers.find_map(|(_, path)| select(node, path, text)) {
            Some(inner) => node = inner,
            None => return node,
        }
    }
}

fn rule_for(language: &Language, node: Node, text: &[u8]) -> Option<&'static Rule> {
    let kind = node.kind();
    let fits =
        |rule: &&Rule| is_one_of(rule.syntax, kind) && select(node, rule.when, text).is_some();
    language.rules.iter().find(fits)
}
