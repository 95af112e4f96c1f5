//! Cuts a syntax tree into pieces, by the rules of its language.

mod body;
mod group;
mod name;
mod salvage;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tree_sitter::{Node, Tree};
use xxhash_rust::xxh3::xxh3_128;

use self::body::{Body, flatten};
use self::group::{Group, groups};
use super::fingerprint::{TooComplex, fingerprint};
use super::language::{Language, Rule};
use super::piece::{Piece, Shape, spelling};
use super::select::{is_one_of, select};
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
        open: Vec::new(),
    };
    let root = tree.root_node();
    builder.members(
        &flatten(language, text, root.children(&mut root.walk())),
        text.len(),
    )?;
    Ok(builder.pieces)
}

struct Builder<'a> {
    language: &'a Language,
    text: &'a [u8],
    known: FxHashMap<u64, &'a Arc<Shape>>,
    pieces: Vec<Piece>,
    /// The containers around what is being added.
    open: Vec<usize>,
}

/// A member with the declaration in it, and the rule that fits that.
struct Member<'a, 't> {
    group: &'a Group<'a, 't>,
    subject: Option<Node<'t>>,
    rule: Option<&'static Rule>,
}

impl Builder<'_> {
    /// Adds the members of something that stops at `end`.
    fn members(&mut self, nodes: &[Node], end: usize) -> Result<(), TooComplex> {
        let groups = groups(self.language, &self.text[..end], nodes);
        let mut rest = &groups[..];
        while let [group, ..] = rest {
            self.member(group)?;
            rest = &rest[self.salvage(rest)..];
            if self.pieces.len() > MAX_PIECES {
                return Err(TooComplex);
            }
        }
        Ok(())
    }

    /// Cuts the piece just added afresh if it did not parse. Returns how many of `groups` are done.
    fn salvage(&mut self, groups: &[Group]) -> usize {
        let Some(added) = self
            .pieces
            .last()
            .filter(|piece| piece.shape.broken && piece.head == groups[0].range)
        else {
            return 1;
        };
        let (stretches, used) = salvage::cut(self.text, groups);
        if added.shape.declared && stretches == [added.head.clone()] {
            return 1;
        }
        self.pieces.pop();
        for range in stretches {
            let source = &self.text[range.clone()];
            let mut piece = Piece::leaf(
                Arc::new(salvage::guess_shape(source)),
                self.open.last().copied(),
                range,
                self.text,
            );
            if let Some(&known) = self
                .known
                .get(&piece.spelling)
                .filter(|shape| !shape.container)
            {
                piece.shape = known.clone();
            }
            self.pieces.push(piece);
        }
        used
    }

    fn member(&mut self, group: &Group) -> Result<(), TooComplex> {
        let (head, tail) = (group.range.clone(), group.range.end..group.range.end);
        let spelling = spelling(self.text, &head, &tail);
        let shape = match self.known.get(&spelling).filter(|shape| !shape.container) {
            Some(&shape) => shape.clone(),
            None => {
                let (subject, rule) = group
                    .subject
                    .map(|node| classify(self.language, node, self.text))
                    .unzip();
                let member = Member {
                    group,
                    subject,
                    rule: rule.flatten(),
                };
                if self.container(&member)? {
                    return Ok(());
                }
                Arc::new(self.shape(&member, None)?)
            }
        };
        let (parent, comma) = (self.open.last().copied(), group.comma.clone());
        self.pieces.push(Piece {
            shape,
            parent,
            descendants: 0,
            head,
            tail,
            comma,
            spelling,
        });
        Ok(())
    }

    /// Adds a container and its members. False if `member` is a single piece.
    fn container(&mut self, member: &Member) -> Result<bool, TooComplex> {
        let Range { start, end } = member.group.range;
        let Some((node, rule)) = member
            .subject
            .zip(member.rule)
            .filter(|_| self.open.len() < MAX_CONTAINER_DEPTH)
        else {
            return Ok(false);
        };
        let Some(body) = Body::of(self.language, self.text, node, rule, end) else {
            return Ok(false);
        };
        let head = start..body.header_end.clamp(start, end);
        let inside_end = body.members.last().map_or(head.end, |last| last.end_byte());
        let inside_end = text::trimmed(self.text, start..inside_end.clamp(head.end, end)).end;
        let tail = match text::trimmed(self.text, inside_end..end) {
            tail if tail.is_empty() => end..end,
            tail => tail,
        };
        let spelling = spelling(self.text, &head, &tail);
        let shape = match self.known.get(&spelling).filter(|shape| shape.container) {
            Some(&shape) => shape.clone(),
            None => Arc::new(self.shape(member, Some(head.end..tail.start))?),
        };
        let (index, parent, comma) = (
            self.pieces.len(),
            self.open.last().copied(),
            member.group.comma.clone(),
        );
        self.pieces.push(Piece {
            shape,
            parent,
            descendants: 0,
            head,
            tail,
            comma,
            spelling,
        });
        self.open.push(index);
        self.members(&body.members, end)?;
        self.open.pop();

        let inside = &self.pieces[index + 1..];
        let defines =
            |piece: &Piece| is_one_of("function|method|class|suite|test|import", piece.shape.kind);
        if rule.only_if_defining && !inside.iter().any(defines) {
            self.pieces.truncate(index);
            return Ok(false);
        }
        self.pieces[index].descendants = inside.len();
        Ok(true)
    }

    /// Describes a piece. `hole` is where the members of a container are.
    fn shape(&self, member: &Member, hole: Option<Range<usize>>) -> Result<Shape, TooComplex> {
        let Member {
            group,
            subject,
            rule,
        } = *member;
        let (layout, text) = (&self.language.layout, &self.text[..group.range.end]);
        let mut shape = name::describe(
            self.text,
            subject,
            rule,
            hole.as_ref().map(|hole| hole.start),
        );
        shape.container = hole.is_some();
        let is_debris =
            |node: Node| rule.is_none() && node.parent().is_some_and(|parent| parent.is_error());
        shape.broken = hole.is_none()
            && (group.nodes.iter().any(Node::has_error) || subject.is_some_and(is_debris));
        let mut nodes = group.nodes.to_vec();
        nodes.retain(|node| !matches!(node.kind(), "," | ";"));
        shape.fingerprint = fingerprint(layout, text, &nodes, hole.unwrap_or(0..0))?;
        if shape.broken {
            // Error recovery depends on the surroundings, so the tree may not hash the same twice.
            shape.fingerprint = xxh3_128(&text[group.range.clone()]);
        }
        if let Some(first) = subject
            .zip(rule)
            .and_then(|(node, rule)| select(node, rule.parameters, self.text))
        {
            let siblings = std::iter::successors(Some(first), Node::next_named_sibling);
            let parameters: Vec<Node> = siblings
                .filter(|node| node.kind_id() == first.kind_id())
                .collect();
            shape.signature = fingerprint(layout, text, &parameters, 0..0)?;
        }
        Ok(shape)
    }
}

/// The declaration inside any `export`, decorator or the like, and the first rule that fits it.
fn classify<'t>(
    language: &Language,
    mut node: Node<'t>,
    text: &[u8],
) -> (Node<'t>, Option<&'static Rule>) {
    loop {
        let kind = node.kind();
        let fits =
            |rule: &&Rule| is_one_of(rule.syntax, kind) && select(node, rule.when, text).is_some();
        let rule = language.rules.iter().find(fits);
        let mut wrappers = language
            .wrappers
            .iter()
            .filter(|(kinds, _)| rule.is_none() && is_one_of(kinds, kind));
        match wrappers.find_map(|(_, path)| select(node, path, text)) {
            Some(inner) => node = inner,
            None => return (node, rule),
        }
    }
}
