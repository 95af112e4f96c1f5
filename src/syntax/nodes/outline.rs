//! Cuts a syntax tree into pieces, by the rules of its language.

mod annotation;
mod body;
mod group;
mod list;
mod name;
mod salvage;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tree_sitter::Node;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use self::body::{Body, flatten};
use self::group::{Group, Separator, groups};
use self::list::List;
use super::fingerprint::{TooComplex, fingerprint};
use super::language::{Language, Rule};
use super::piece::{Form, Piece, Shape, spelling};
use super::select::{fits, is_comment, is_one_of, select};
use super::text;

pub use self::name::{first_words, label, tidy};

/// A container nested deeper is one node with all that it holds.
pub const MAX_CONTAINER_DEPTH: usize = 32;
/// More stay part of their type's header.
const MAX_ANNOTATIONS: usize = 100;
/// A file with more pieces has each list as one node, or failing that is cut as plain text.
const MAX_PIECES: usize = 50_000;

/// The pieces that the sibling `nodes` make. Those spelled as in the `earlier` outline are not
/// looked into again.
pub fn outline(
    language: &Language,
    text: &[u8],
    nodes: &[Node],
    earlier: &[Piece],
) -> Result<Vec<Piece>, TooComplex> {
    // These shapes depend on more than their own text.
    let is_reusable =
        |shape: &Shape| !shape.broken && shape.list.is_none() && shape.form != Form::Annotation;
    let known = earlier
        .iter()
        .filter(|piece| is_reusable(&piece.shape))
        .map(|piece| {
            let form = Some(piece.shape.form).filter(|&form| form != Form::Text);
            (
                (
                    piece.spelling,
                    form.unwrap_or(Form::Member),
                    piece.parent.is_none(),
                ),
                &piece.shape,
            )
        });
    let mut builder = Builder {
        language,
        text,
        known: known.collect(),
        pieces: Vec::with_capacity(earlier.len() + 1),
        open: Vec::new(),
        opens_lists: true,
    };
    let nodes = flatten(language, text, nodes.iter().copied());
    let top =
        |builder: &mut Builder| builder.members(&nodes, text.len(), Separator::None, Form::Member);
    if top(&mut builder).is_err() {
        (builder.pieces, builder.open, builder.opens_lists) = (Vec::new(), Vec::new(), false);
        top(&mut builder)?;
    }
    Ok(builder.pieces)
}

struct Builder<'a> {
    language: &'a Language,
    text: &'a [u8],
    /// Shapes by spelling, form and whether they are at the top of the file.
    known: FxHashMap<(u64, Form, bool), &'a Arc<Shape>>,
    pieces: Vec<Piece>,
    /// The containers around what is being added.
    open: Vec<usize>,
    opens_lists: bool,
}

/// A member with the declaration in it, and the rule that fits that.
struct Member<'a, 't> {
    group: Group<'a, 't>,
    subject: Option<Node<'t>>,
    rule: Option<&'static Rule>,
    form: Form,
    is_at_top: bool,
    /// The name of the type that an annotation describes.
    owner: Option<&'a str>,
}

impl<'a> Builder<'a> {
    /// Adds the members of something that stops at `end`.
    fn members(
        &mut self,
        nodes: &[Node],
        end: usize,
        separator: Separator,
        form: Form,
    ) -> Result<(), TooComplex> {
        if nodes.len() > 3 * MAX_PIECES {
            return Err(TooComplex);
        }
        let groups = groups(self.language, &self.text[..end], nodes, separator);
        let mut rest = &groups[..];
        while let [group, ..] = rest {
            self.member(group, form)?;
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
            if let Some(known) = self.known(piece.spelling, Form::Member, false) {
                piece.shape = known;
            }
            self.pieces.push(piece);
        }
        used
    }

    fn known(&self, spelling: u64, form: Form, is_container: bool) -> Option<Arc<Shape>> {
        let shape = self.known.get(&(spelling, form, self.open.is_empty()))?;
        (shape.container == is_container).then(|| Arc::clone(shape))
    }

    fn member(&mut self, group: &Group, form: Form) -> Result<(), TooComplex> {
        let (head, tail) = (group.range.clone(), group.range.end..group.range.end);
        if let Some(shape) = self.known(spelling(self.text, &head, &tail), form, false) {
            self.push(shape, group, head, tail);
            return Ok(());
        }
        let rules = match form {
            Form::Member => self.language.rules,
            _ => self.language.lists.rules,
        };
        let classified = group
            .subject
            .map(|node| classify(self.language, rules, node, self.text));
        let (subject, rule) = classified.unzip();
        let mut member = Member {
            group: group.clone(),
            subject,
            rule: rule.flatten(),
            form,
            is_at_top: self.open.is_empty(),
            owner: None,
        };
        if member.rule.is_some_and(|rule| rule.kind == "class") {
            self.annotations(&mut member)?;
        }
        self.add(&member)
    }

    /// Adds the annotations that the type `member` starts with, and leaves it the rest.
    fn annotations(&mut self, member: &mut Member) -> Result<(), TooComplex> {
        let annotations = annotation::leading(self.language, self.text, &member.group);
        let range = member.group.range.clone();
        let start = annotations.last().map_or(range.end, |last| last.range.end);
        if start >= range.end
            || annotations.len() > MAX_ANNOTATIONS
            || member.group.nodes.iter().any(Node::has_error)
        {
            return Ok(());
        }
        let owner = name::describe(self.language, self.text, member, None).name;
        for annotation in &annotations {
            let group = annotation.group();
            self.add(&Member {
                subject: group.subject,
                group,
                rule: None,
                form: Form::Annotation,
                is_at_top: true,
                owner: Some(&owner),
            })?;
        }
        member.group.range = text::trimmed(self.text, start..range.end);
        Ok(())
    }

    fn add(&mut self, member: &Member) -> Result<(), TooComplex> {
        let may_open = self.open.len() < MAX_CONTAINER_DEPTH;
        if !(may_open && (self.container(member)? || self.list(member)?)) {
            let Range { start, end } = member.group.range;
            let shape = Arc::new(self.shape(member, None, None)?);
            self.push(shape, &member.group, start..end, end..end);
        }
        Ok(())
    }

    fn push(&mut self, shape: Arc<Shape>, group: &Group, head: Range<usize>, tail: Range<usize>) {
        self.pieces.push(Piece {
            shape,
            parent: self.open.last().copied(),
            descendants: 0,
            spelling: spelling(self.text, &head, &tail),
            head,
            tail,
            comma: group.comma.clone(),
        });
    }

    /// Adds what its rule makes a container, and its members. False if `member` is none.
    fn container(&mut self, member: &Member) -> Result<bool, TooComplex> {
        let Some((node, rule)) = member
            .subject
            .zip(member.rule)
            .filter(|(_, rule)| self.opens_lists || !rule.is_list)
        else {
            return Ok(false);
        };
        let Some(body) = Body::of(self.language, self.text, node, rule, &member.group) else {
            return Ok(false);
        };
        let (head, tail) = self.edges(member, &body);
        let hole = Some(head.end..tail.start);
        let known = self.known(spelling(self.text, &head, &tail), member.form, true);
        let shape = match known {
            _ if rule.is_list => Arc::new(as_list(self.shape(member, hole, None)?, 0)),
            Some(shape) => shape,
            None => Arc::new(self.shape(member, hole, Some(head.end))?),
        };
        let index = self.pieces.len();
        self.push(shape, &member.group, head, tail);
        self.fill(&body, Separator::None, Form::Member)?;

        let defines =
            |piece: &Piece| is_one_of("function|method|class|suite|test|import", piece.shape.kind);
        if rule.only_if_defining && !self.pieces[index + 1..].iter().any(defines) {
            self.pieces.truncate(index);
            return Ok(false);
        }
        Ok(true)
    }

    /// Adds a value that holds a list, and its entries. False if `member` is none.
    fn list(&mut self, member: &Member) -> Result<bool, TooComplex> {
        let nodes = member.group.nodes;
        let is_value =
            |rule: &Rule| is_one_of("variable|key|field|type|block|statement|entry", rule.kind);
        if !self.opens_lists
            || !member.rule.is_none_or(is_value)
            || nodes.iter().any(Node::has_error)
        {
            return Ok(false);
        }
        let is_entry = matches!(member.form, Form::Entry | Form::Argument);
        let has_bare_key = is_entry && name::bare_key(member).is_some();
        let value = match has_bare_key {
            true => nodes
                .iter()
                .copied()
                .rfind(|node| node.is_named() && !is_comment(*node)),
            false => member.subject,
        };
        let Some(list) = value.and_then(|value| List::of(self.language, self.text, value)) else {
            return Ok(false);
        };
        let is_passed = member.form == Form::Argument && list.is_literal;
        let is_nameless = member
            .rule
            .map_or(is_entry && !has_bare_key, |rule| rule.kind == "entry");
        if is_nameless && !is_passed && !list.nests(self.language, self.text) {
            return Ok(false);
        }
        let (head, tail) = self.edges(member, &list.body);
        let mut shape = self.shape(member, Some(head.end..tail.start), None)?;
        shape.commas = list.separator == Separator::Comma;
        // A literal that is passed to a call, or is all of a file, has no name worth repeating.
        let header = &self.text[head.clone()];
        let is_bare = member.form == Form::Member && text::words(header).next().is_none();
        let is_passed = is_nameless && is_passed;
        if is_passed {
            shape.name = format!("@{}", list.kind());
        }
        let mut shape = as_list(shape, list.sort);
        if is_bare || is_passed {
            shape.scope.clear();
        }
        self.push(Arc::new(shape), &member.group, head, tail);
        self.fill(&list.body, list.separator, list.form)?;
        Ok(true)
    }

    /// The header and the closing token of a container.
    fn edges(&self, member: &Member, body: &Body) -> (Range<usize>, Range<usize>) {
        let Range { start, end } = member.group.range;
        let head = start..body.header_end.clamp(start, end);
        let inside_end = body.members.last().map_or(head.end, |last| last.end_byte());
        let inside_end = text::trimmed(self.text, start..inside_end.clamp(head.end, end)).end;
        match text::trimmed(self.text, inside_end..end) {
            tail if tail.is_empty() => (head, end..end),
            tail => (head, tail),
        }
    }

    /// Adds the members of the container that was just added.
    fn fill(&mut self, body: &Body, separator: Separator, form: Form) -> Result<(), TooComplex> {
        let index = self.pieces.len() - 1;
        self.open.push(index);
        self.members(&body.members, self.pieces[index].tail.end, separator, form)?;
        self.open.pop();
        self.pieces[index].descendants = self.pieces.len() - index - 1;
        Ok(())
    }

    /// Describes a piece. `hole` is where the members of a container are.
    fn shape(
        &self,
        member: &Member,
        hole: Option<Range<usize>>,
        header_end: Option<usize>,
    ) -> Result<Shape, TooComplex> {
        let Member {
            ref group,
            subject,
            rule,
            ..
        } = *member;
        let (layout, text) = (&self.language.layout, &self.text[..group.range.end]);
        let mut shape = name::describe(self.language, self.text, member, header_end);
        shape.container = hole.is_some();
        let is_debris =
            |node: Node| rule.is_none() && node.parent().is_some_and(|parent| parent.is_error());
        shape.broken = hole.is_none()
            && (group.nodes.iter().any(Node::has_error) || subject.is_some_and(is_debris));
        let mut nodes = group.nodes.to_vec();
        nodes.retain(|node| !matches!(node.kind(), "," | ";"));
        shape.fingerprint = fingerprint(
            layout,
            text,
            &nodes,
            group.range.start,
            hole.unwrap_or(0..0),
        )?;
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
            shape.signature = fingerprint(layout, text, &parameters, 0, 0..0)?;
        }
        if let Some(owner) = member.owner {
            // Many types have the same annotation, and each must keep its own.
            shape.reopens = shape.name == "@derive";
            shape.name = format!("{owner}.{}", shape.name);
            shape.fingerprint ^= xxh3_128(owner.as_bytes());
            (shape.kind, shape.declared) = ("annotation", true);
        }
        Ok(shape)
    }
}

/// Makes `shape` that of a list of some `sort`.
fn as_list(shape: Shape, sort: u64) -> Shape {
    // An annotation's name says whose it is.
    let name = if shape.form == Form::Annotation {
        &shape.name[..]
    } else {
        ""
    };
    Shape {
        list: Some(xxh3_64_with_seed(name.as_bytes(), sort)),
        scope: shape.name.clone(),
        reopens: shape.reopens && shape.form == Form::Annotation,
        ..shape
    }
}

/// The declaration inside any `export`, decorator or the like, and the first of `rules` that fits it.
fn classify<'t>(
    language: &Language,
    rules: &'static [Rule],
    mut node: Node<'t>,
    text: &[u8],
) -> (Node<'t>, Option<&'static Rule>) {
    loop {
        let kind = node.kind();
        let rule = rules
            .iter()
            .find(|rule| fits(node, rule.syntax, rule.when, text));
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
