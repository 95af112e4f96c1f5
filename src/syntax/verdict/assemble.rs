//! Splices the chosen pieces into one text. Bytes are copied, never reprinted; only a comma
//! between two members may be added or dropped.

use rustc_hash::FxHashMap;

use super::order;
use super::plan::{Chosen, Plan};
use crate::nodes::{Form, NodeId, Part, Role, Shape, Version, text};

pub struct Assembly<'p> {
    pub text: Vec<u8>,
    /// Where each piece starts, in file order.
    pub placed: Vec<(usize, Part<'p>)>,
}

/// `None` if the members of a container end up indented unevenly, or none is left, where that matters.
pub fn assemble<'p>(plan: &'p Plan<'p>) -> Option<Assembly<'p>> {
    let mut assembly = Assembly {
        text: Vec::with_capacity(plan.current.text().len()),
        placed: Vec::new(),
    };
    assembly.members(plan, None)?;
    Some(assembly)
}

impl<'p> Assembly<'p> {
    fn members(&mut self, plan: &'p Plan<'p>, parent: Option<Part<'p>>) -> Option<()> {
        let parent_id = parent.map(Part::id);
        let sides = [plan.base, plan.ours, plan.current].map(|side| Members::of(side, parent_id));
        let [base, ours, current] = &sides;
        let belongs = |id: &NodeId| {
            plan.chosen(id)
                .is_some_and(|chosen| chosen.part.parent_id() == parent_id)
        };
        let order = order::merge(&base.parts, &ours.parts, &current.parts, belongs);
        let members: Vec<Chosen> = order.into_iter().filter_map(|id| plan.chosen(id)).collect();

        let code = || {
            members
                .iter()
                .map(|member| member.part)
                .filter(|&part| !is_comment(part))
        };
        let mut indents = code()
            .filter(|part| part.shape().kind != "branch")
            .filter_map(Part::indent);
        if plan.current.is_indented()
            && plan.current.syntax_errors() == 0
            && parent.is_none_or(|parent| !parent.shape().commas)
            && indents
                .next()
                .is_some_and(|first| indents.any(|indent| indent != first))
        {
            return None;
        }
        // The grammar for Python takes a block with nothing in it, and Python does not.
        let is_block = parent.is_some_and(|parent| parent.piece().tail.is_empty());
        let had_code = [ours, current]
            .iter()
            .all(|side| side.last_listed.is_some());
        if plan.current.prefix() == "py" && is_block && had_code && code().next().is_none() {
            return None;
        }
        let commas = parent.is_some_and(|parent| parent.shape().commas);
        let last = last_listed(code());
        // Where separators are optional, the members show whether this list has them.
        let optional = sides.iter().rev().find_map(Members::optional_separator);
        let last_separator = merge_value(sides.each_ref().map(Members::last_separator));
        let separator = |part: Part| {
            let last = last.filter(|last| is_listed_like(part, *last))?;
            let own_side = sides
                .iter()
                .find(|side| std::ptr::eq(side.version, part.version))?;
            let was_last = own_side.last_listed?.id() == part.id();
            match (was_last, last.id() == part.id()) {
                (true, false) if commas => Some(&b","[..]),
                (false, true) if commas => last_separator,
                (true, false) if part.piece().comma.is_empty() && takes_a_separator(part) => {
                    optional
                }
                _ => None,
            }
        };

        let mut previous: Option<Part> = None;
        for member in &members {
            let part = member.part;
            self.gap(&sides, previous, Some(part));
            self.piece(plan, *member, separator(part))?;
            previous = Some(part);
        }
        // Without a closing token, a container ends where its last member does.
        if parent.is_none_or(|parent| !parent.piece().tail.is_empty()) {
            self.gap(&sides, previous, None);
        }
        Some(())
    }

    /// Writes a piece with its members. A `separator` replaces the one that it has.
    fn piece(
        &mut self,
        plan: &'p Plan<'p>,
        Chosen { part, blend }: Chosen<'p>,
        separator: Option<&[u8]>,
    ) -> Option<()> {
        self.placed.push((self.text.len(), part));
        let piece = part.piece();
        self.text.extend(blend.unwrap_or(part.head()));
        if piece.shape.container {
            self.members(plan, Some(part))?;
            self.text.extend(&part.version.text()[piece.tail.clone()]);
        }
        if let Some(separator) = separator.filter(|_| blend.is_none()) {
            let at = self
                .text
                .len()
                .checked_sub(piece.tail.end.saturating_sub(piece.comma.start))?;
            let end = self.text.len().min(at + piece.comma.len());
            self.text.splice(at..end, separator.iter().copied());
        }
        Some(())
    }

    /// Writes the blank space between two members, or between one and an edge of the container.
    fn gap(
        &mut self,
        sides: &[Members<'p>; 3],
        previous: Option<Part<'p>>,
        next: Option<Part<'p>>,
    ) {
        let [_, ours, current] = sides;
        let [previous_id, next_id] = [previous, next].map(|part| part.map(Part::id));
        let between = sides
            .each_ref()
            .map(|side| side.between(previous_id, next_id));
        let gap = merge_value(between).unwrap_or_else(|| match (previous, next) {
            (_, None) => merge_value(sides.each_ref().map(Members::last_gap)).unwrap_or_default(),
            (None, _) => merge_value(sides.each_ref().map(Members::first_gap)).unwrap_or_default(),
            (Some(previous), Some(next)) => new_gap([ours, current], previous, next),
        });
        let indent = next.and_then(Part::indent);
        let starts_line = text::indent_before(&self.text, self.text.len()).is_some();
        match (indent, memchr::memrchr(b'\n', gap)) {
            (Some(indent), Some(newline)) => self.text.extend(gap[..=newline].iter().chain(indent)),
            // The piece before may end in a line comment.
            (Some(indent), None) if !starts_line && previous.is_some() && between == [None; 3] => {
                self.text
                    .extend(line_end(current.version).iter().chain(indent));
            }
            _ => self.text.extend(gap),
        }
    }
}

/// The gap between members that were never neighbours: one that either had to a similar neighbour.
fn new_gap<'v>(sides: [&Members<'v>; 2], previous: Part<'v>, next: Part<'v>) -> &'v [u8] {
    let pair = [previous, next].map(Part::shape);
    let before = sides.map(|side| side.inner_gap(next.id(), 0));
    let after = sides.map(|side| side.inner_gap(previous.id(), 1));
    let gaps = before.into_iter().chain(after).flatten();
    let (kinds, roles) = (pair.map(|shape| shape.kind), pair.map(|shape| shape.role));
    let of_kinds = || {
        gaps.clone()
            .find(|(_, around)| around.map(|shape| shape.kind) == kinds)
    };
    let line_end = line_end(next.version);
    if next.version.is_prose() {
        let is_list = matches!(kinds, ["bullet", "bullet"] | ["row", "row"]);
        let blank_line = &b"\r\n\r\n"[..];
        let blank_line = if line_end.len() == 2 {
            blank_line
        } else {
            b"\n\n"
        };
        return of_kinds().map_or(if is_list { line_end } else { blank_line }, |(gap, _)| gap);
    }
    let of_roles = gaps
        .clone()
        .find(|(_, around)| around.map(|shape| shape.role) == roles);
    let widest = gaps
        .clone()
        .max_by_key(|(gap, _)| text::newlines(gap))
        .filter(|_| roles != [Role::Import; 2]);
    let is_held_together = previous.leads() && previous.shape().form == Form::Annotation;
    match of_kinds()
        .or(of_roles)
        .or(widest)
        .filter(|_| !is_held_together)
    {
        Some((gap, _)) => gap,
        None => next.indent().map_or(b" ", |_| line_end),
    }
}

fn is_comment(part: Part) -> bool {
    part.shape().is_comment()
}

fn takes_a_separator(part: Part) -> bool {
    matches!(part.shape().kind, "field" | "key" | "entry")
        || part
            .parent()
            .is_some_and(|parent| parent.shape().kind == "type")
}

/// The last member of a comma-separated list. In a Java or Kotlin enum, methods follow that list.
fn last_listed<'v>(code: impl DoubleEndedIterator<Item = Part<'v>> + Clone) -> Option<Part<'v>> {
    code.clone()
        .rfind(|part| part.shape().kind == "constant")
        .or(code.clone().next_back())
}

fn is_listed_like(part: Part, last: Part) -> bool {
    !is_comment(part) && (last.shape().kind != "constant" || part.shape().kind == "constant")
}

fn line_end(version: &Version) -> &'static [u8] {
    let first_line = text::lines(version.text()).next().unwrap_or_default();
    if first_line.ends_with(b"\r\n") {
        b"\r\n"
    } else {
        b"\n"
    }
}

/// Ours if the saver changed it and no peer did, and otherwise the current one.
fn merge_value<T: PartialEq>([base, ours, current]: [Option<T>; 3]) -> Option<T> {
    if base == current {
        ours.or(current)
    } else {
        current.or(ours)
    }
}

/// One container's members in one version.
struct Members<'v> {
    version: &'v Version,
    parts: Vec<Part<'v>>,
    places: FxHashMap<&'v NodeId, usize>,
    last_listed: Option<Part<'v>>,
    /// The range between header and closing token, if the version has the container.
    inside: Option<std::ops::Range<usize>>,
}

impl<'v> Members<'v> {
    fn of(version: &'v Version, parent: Option<&NodeId>) -> Self {
        let parts = version.members(parent);
        let inside = match parent {
            None => Some(0..version.text().len()),
            Some(id) => version
                .part(id)
                .map(|part| part.piece().head.end..part.piece().tail.start),
        };
        Self {
            version,
            last_listed: last_listed(parts.iter().copied().filter(|&part| !is_comment(part))),
            places: parts.iter().map(|part| part.id()).zip(0..).collect(),
            parts,
            inside,
        }
    }

    /// The gap before the member at `place`, or after the last one.
    fn gap_at(&self, place: usize) -> Option<&'v [u8]> {
        let inside = self.inside.as_ref()?;
        let start = place
            .checked_sub(1)
            .map_or(inside.start, |before| self.parts[before].span().end);
        let end = self
            .parts
            .get(place)
            .map_or(inside.end, |part| part.span().start);
        self.version.text().get(start..end)
    }

    /// The gap between two members if they are neighbours here. `None` stands for an edge.
    fn between(&self, previous: Option<&NodeId>, next: Option<&NodeId>) -> Option<&'v [u8]> {
        let place = previous.map_or(Some(0), |id| Some(self.places.get(id)? + 1))?;
        (self.parts.get(place).map(|part| part.id()) == next).then(|| self.gap_at(place))?
    }

    /// The gap before (`offset` 0) or after (1) a member, and the shapes on either side of it.
    fn inner_gap(&self, id: &NodeId, offset: usize) -> Option<(&'v [u8], [&'v Shape; 2])> {
        let place = self.places.get(id)? + offset;
        let around = [
            self.parts.get(place.checked_sub(1)?)?,
            self.parts.get(place)?,
        ];
        Some((self.gap_at(place)?, around.map(|part| part.shape())))
    }

    fn first_gap(&self) -> Option<&'v [u8]> {
        self.gap_at(0).filter(|_| !self.parts.is_empty())
    }

    fn last_gap(&self) -> Option<&'v [u8]> {
        self.gap_at(self.parts.len())
            .filter(|_| !self.parts.is_empty())
    }

    fn optional_separator(&self) -> Option<&'v [u8]> {
        let first = self.parts.iter().find(|&&part| takes_a_separator(part))?;
        self.version
            .text()
            .get(first.piece().comma.clone())
            .filter(|separator| !separator.is_empty())
    }

    fn last_separator(&self) -> Option<&'v [u8]> {
        self.version
            .text()
            .get(self.last_listed?.piece().comma.clone())
    }
}
