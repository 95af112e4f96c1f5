//! An outline is a tree of pieces: nodes, and the imports and comments that nobody leases.
//! What lies between pieces is blank space.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::text::{contains, indent_before, newlines};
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

/// How a piece stands among its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A declaration or statement.
    Member,
    /// An entry of a literal.
    Entry,
    /// An entry of a call's arguments.
    Argument,
    /// It describes the type that follows it.
    Annotation,
    /// A block of prose or of plain text, which may well occur twice.
    Text,
}

/// What must come before what. Where two sides add at one place, this decides before time does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Shebang,
    /// A comment that tells a tool about the whole file.
    Pragma,
    Docstring,
    /// `"use client"`, `from __future__`, `#![...]`.
    Directive,
    /// Code that its writer put above the imports.
    Setup,
    Import,
    /// What stands between imports and code, such as Dart's `part`.
    Preface,
    Code,
    /// A named argument, which no positional one may follow.
    Keyword,
    /// It changes the meaning of all that follows it: `else`, `private:`, a heading.
    Divider,
    /// `if __name__ == "__main__"`.
    Last,
    /// Only in the tables, for a statement such as Rake's `desc`. Like a comment, it gets no rank.
    OfTheNext,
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
    pub form: Form,
    /// An ordinary comment has none, and goes with what it leads up to.
    pub rank: Option<Rank>,
    /// For a container that is one value, a hash of what sort of list it is. Entries that were
    /// written for one sort mean something else in another.
    pub list: Option<u64>,
    /// Two sides that each add this container add to one and the same, as with a heading.
    pub reopens: bool,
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
            form: Form::Member,
            rank: Some(Rank::Code),
            list: None,
            reopens: false,
            broken: true,
        }
    }

    pub fn is_comment(&self) -> bool {
        self.kind == "comment"
    }

    /// Whatever takes its place is the same piece, rewritten, whatever its first words are.
    pub fn is_known_by_place(&self) -> bool {
        match self.form {
            Form::Text => true,
            Form::Member => !self.declared && self.list.is_some(),
            Form::Entry | Form::Argument | Form::Annotation => !self.declared,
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

/// The piece before `at` in its container.
pub fn previous(pieces: &[Piece], at: usize) -> Option<usize> {
    let mut outward = std::iter::successors(at.checked_sub(1), |&inner| pieces[inner].parent);
    outward.find(|&before| pieces[before].parent == pieces[at].parent)
}

/// The piece after `at` in its container.
pub fn next(pieces: &[Piece], at: usize) -> Option<usize> {
    let after = at + 1 + pieces[at].descendants;
    (pieces.get(after)?.parent == pieces[at].parent).then_some(after)
}

/// The fingerprints of `pieces` in order, as one.
pub fn content(pieces: &[Piece]) -> u128 {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let add = |sum: u128, piece: &Piece| sum.wrapping_mul(ODD) ^ piece.shape.fingerprint;
    pieces.iter().fold(0, add)
}

/// The piece `at` and all that is inside it.
pub fn family(pieces: &[Piece], at: usize) -> &[Piece] {
    &pieces[at..=at + pieces[at].descendants]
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

    /// Whether this is an entry or a bullet that nobody would list twice. A number or a step may
    /// recur, and so may `"--name"` and the value after it, which mean nothing apart.
    pub fn is_unique(self) -> bool {
        let is_flag = |entry: Self| {
            let source = entry.head().strip_prefix(b"- ").unwrap_or(entry.head());
            matches!(source, [b'-', ..] | [b'"' | b'\'', b'-', ..])
        };
        let is_step = || {
            self.head().starts_with(b"- ")
                && (self.shape().container || contains(self.head(), ": "))
        };
        match (self.shape().kind, self.shape().form) {
            ("entry", Form::Text) => true,
            ("entry", _) => {
                self.head().iter().any(u8::is_ascii_alphabetic)
                    && !(is_flag(self) || is_step() || self.previous().is_some_and(is_flag))
            }
            // In plain text, bullets under different headings are siblings.
            ("bullet", _) => self.version.is_prose(),
            _ => false,
        }
    }

    /// Whether this is a statement that does something each time that it occurs: a command, an
    /// `#endif`, or what describes the next function.
    pub fn may_recur(self) -> bool {
        self.shape().kind == "statement"
            && (self.version.prefix() == "sh"
                || self.head().starts_with(b"#")
                || self.shape().rank.is_none())
    }

    /// Whether this ends what an earlier sibling began, and so must take in nothing more.
    pub fn closes(self) -> bool {
        ["#endif", "#endregion", "endif", "</"]
            .iter()
            .any(|mark| self.head().starts_with(mark.as_bytes()))
    }

    /// Whether a blank line parts this piece from the one before it, or from its container's header.
    pub fn follows_blank_line(self) -> bool {
        let before = &self.version.text()[..self.span().start];
        newlines(&before[before.trim_ascii_end().len()..]) > 1
    }

    pub fn previous(self) -> Option<Self> {
        previous(self.version.pieces(), self.index).map(|index| Self { index, ..self })
    }

    pub fn next(self) -> Option<Self> {
        next(self.version.pieces(), self.index).map(|index| Self { index, ..self })
    }

    /// All the pieces inside this one, however deep.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index + 1..=self.index + self.piece().descendants)
            .map(move |index| Self { index, ..self })
    }

    /// The fingerprints of all the pieces inside this one, as one.
    pub fn inside(self) -> u128 {
        content(&family(self.version.pieces(), self.index)[1..])
    }

    /// Whether this is an annotation of the next piece, or a free comment directly above it.
    pub fn leads(self) -> bool {
        let shape = self.shape();
        let touches = |next: Self| {
            let gap = self.version.text().get(self.span().end..next.span().start);
            gap.is_some_and(|gap| newlines(gap) <= 1)
        };
        shape.form == Form::Annotation || (shape.rank.is_none() && self.next().is_some_and(touches))
    }

    /// The comment and annotations that lead up to this piece, the nearest first.
    pub fn preamble(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.previous(), |part| part.previous())
            .take_while(|part| part.leads())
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
