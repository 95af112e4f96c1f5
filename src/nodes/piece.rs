//! An outline is a tree of pieces: nodes, and the imports and comments that nobody leases.
//! What lies between pieces is blank space.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::text::{indent_before, newlines};
use super::{Node, NodeId, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Leased, and never blended.
    Node,
    /// Merged as a set of names.
    Import,
    /// A free comment or a docstring, merged by line.
    Prose,
    /// Brackets around other pieces.
    Frame,
}

/// What a piece is, wherever it stands. Versions share the shapes of pieces with equal text.
#[derive(Clone, Debug)]
pub struct Shape {
    pub role: Role,
    pub kind: &'static str,
    pub name: String,
    /// The name is declared, and not made up from the piece's first words.
    pub declared: bool,
    /// What a container puts before the names of its members.
    pub scope: String,
    /// The name by which a function is called.
    pub callable: Option<String>,
    pub fingerprint: u128,
    /// The fingerprint of a function's parameters.
    pub signature: u128,
    pub container: bool,
    pub commas: bool,
    /// The text did not parse, so the fingerprint covers its layout too.
    pub broken: bool,
}

impl Shape {
    /// A piece known only by its bytes.
    pub fn opaque(kind: &'static str, name: String, text: &[u8]) -> Self {
        Self {
            role: Role::Node,
            kind,
            name,
            declared: false,
            scope: String::new(),
            callable: None,
            fingerprint: xxh3_128(text),
            signature: 0,
            container: false,
            commas: false,
            broken: true,
        }
    }
}

/// One entry of an outline, which lists pieces in file order, each container before its members.
#[derive(Clone, Debug)]
pub struct Piece {
    pub shape: Arc<Shape>,
    pub parent: Option<usize>,
    /// How many of the following pieces are inside this one.
    pub descendants: usize,
    /// A container's header, or all of any other piece.
    pub head: Range<usize>,
    /// What closes a container. Otherwise empty, at the piece's end.
    pub tail: Range<usize>,
    /// The separating comma, or the empty place where one would go.
    pub comma: Range<usize>,
    /// A hash of the very bytes of indentation, head and tail.
    pub spelling: u64,
}

impl Piece {
    pub fn leaf(shape: Arc<Shape>, parent: Option<usize>, head: Range<usize>, text: &[u8]) -> Self {
        let end = head.end..head.end;
        Self {
            shape,
            parent,
            descendants: 0,
            spelling: spelling(text, &head, &end),
            head,
            tail: end.clone(),
            comma: end,
        }
    }
}

pub fn spelling(text: &[u8], head: &Range<usize>, tail: &Range<usize>) -> u64 {
    let indent = indent_before(text, head.start).map_or(0, <[u8]>::len);
    let head = xxh3_64_with_seed(&text[head.start - indent..head.end], 0);
    match &text[tail.clone()] {
        [] => head,
        tail => xxh3_64_with_seed(tail, head),
    }
}

/// The indices of the pieces directly inside `parent`, or at the top of the file.
pub fn members(pieces: &[Piece], parent: Option<usize>) -> impl Iterator<Item = usize> {
    let inside = parent.map_or(0..pieces.len(), |at| {
        at + 1..at + 1 + pieces[at].descendants
    });
    let within = move |at: usize| inside.contains(&at).then_some(at);
    let first = within(parent.map_or(0, |at| at + 1));
    std::iter::successors(first, move |&at| within(at + 1 + pieces[at].descendants))
}

/// A piece as it stands in one version.
#[derive(Clone, Copy)]
pub struct Part<'v> {
    pub version: &'v Version,
    pub index: usize,
}

impl<'v> Part<'v> {
    pub fn piece(self) -> &'v Piece {
        &self.version.pieces()[self.index]
    }

    pub fn shape(self) -> &'v Shape {
        &self.piece().shape
    }

    pub fn id(self) -> &'v NodeId {
        self.version.id_at(self.index)
    }

    pub fn node(self) -> Option<&'v Node> {
        self.version.node_at(self.index)
    }

    pub fn is_node(self) -> bool {
        self.shape().role == Role::Node
    }

    /// A node's address, or for any other piece a description in the same form.
    pub fn address(self) -> Arc<str> {
        match self.node() {
            Some(node) => node.address.clone(),
            None => self.version.describe(self.shape()).into(),
        }
    }

    pub fn parent(self) -> Option<Self> {
        self.piece().parent.map(|index| Self { index, ..self })
    }

    pub fn parent_id(self) -> Option<&'v NodeId> {
        self.parent().map(Self::id)
    }

    pub fn head(self) -> &'v [u8] {
        &self.version.text()[self.piece().head.clone()]
    }

    /// The piece's own bytes, but for the comma that separates it from the next.
    pub fn without_separator(self) -> Vec<u8> {
        let Piece {
            head, tail, comma, ..
        } = self.piece();
        let own = head
            .clone()
            .chain(tail.clone())
            .filter(|at| !comma.contains(at));
        own.map(|at| self.version.text()[at]).collect()
    }

    /// The piece's range with all its members.
    pub fn span(self) -> Range<usize> {
        self.piece().head.start..self.piece().tail.end
    }

    pub fn indent(self) -> Option<&'v [u8]> {
        indent_before(self.version.text(), self.piece().head.start)
    }

    /// The free comment directly above this piece, such as a class's doc comment.
    pub fn caption(self) -> Option<Self> {
        let above = Self {
            index: self.index.checked_sub(1)?,
            ..self
        };
        let gap = self
            .version
            .text()
            .get(above.span().end..self.span().start)?;
        let is_comment =
            above.shape().kind == "comment" && above.piece().parent == self.piece().parent;
        (is_comment && newlines(gap) <= 1).then_some(above)
    }

    /// Equal but for layout, and in the same container. Absent equals absent.
    pub fn same(a: Option<Part<'_>>, b: Option<Part<'_>>) -> bool {
        Self::agree(a, b, |a, b| {
            a.spelling == b.spelling || a.shape.fingerprint == b.shape.fingerprint
        })
    }

    /// Equal byte for byte, and in the same container. Absent equals absent.
    pub fn identical(a: Option<Part<'_>>, b: Option<Part<'_>>) -> bool {
        Self::agree(a, b, |a, b| a.spelling == b.spelling)
    }

    fn agree(
        a: Option<Part<'_>>,
        b: Option<Part<'_>>,
        equal: impl Fn(&Piece, &Piece) -> bool,
    ) -> bool {
        match (a, b) {
            (Some(a), Some(b)) => equal(a.piece(), b.piece()) && a.parent_id() == b.parent_id(),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}
