//! Splices the chosen pieces into one text. Bytes are copied, never reprinted; only a comma
//! between two members may be added or dropped.

use rustc_hash::FxHashMap;

use super::order;
use super::plan::{Chosen, Plan};
use crate::nodes::{NodeId, Part, Version, text};

pub struct Assembly<'p> {
    pub text: Vec<u8>,
    /// Where each piece starts, in file order.
    pub placed: Vec<(usize, Part<'p>)>,
}

/// `None` if the members of a container end up indented unevenly where that matters.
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
        let mut indents = code().filter_map(Part::indent);
        if plan.current.is_indented()
            && indents
                .next()
                .is_some_and(|first| indents.any(|indent| indent != first))
        {
            return None;
        }
        let commas = parent.is_some_and(|parent| parent.shape().commas);
        let last = code().next_back().map(Part::id);
        let trailing_comma =
            merge_value(sides.each_ref().map(Members::has_trailing_comma)).unwrap_or(false);

        let mut previous: Option<Part> = None;
        for member in &members {
            let part = member.part;
            self.gap(&sides, previous, Some(part));
            let comma =
                (commas && !is_comment(part)).then(|| Some(part.id()) != last || trailing_comma);
            self.piece(plan, *member, comma)?;
            previous = Some(part);
        }
        // Without a closing token, a container ends where its last member does.
        if parent.is_none_or(|parent| !parent.piece().tail.is_empty()) {
            self.gap(&sides, previous, None);
        }
        Some(())
    }

    /// Writes a piece with its members. `comma` says whether it must, or must not, end in one.
    fn piece(
        &mut self,
        plan: &'p Plan<'p>,
        Chosen { part, blend }: Chosen<'p>,
        comma: Option<bool>,
    ) -> Option<()> {
        self.placed.push((self.text.len(), part));
        let piece = part.piece();
        self.text.extend(blend.unwrap_or(part.head()));
        if piece.shape.container {
            self.members(plan, Some(part))?;
            self.text.extend(&part.version.text()[piece.tail.clone()]);
        }
        if let Some(wanted) = comma.filter(|_| blend.is_none()) {
            let at = self
                .text
                .len()
                .checked_sub(piece.tail.end.saturating_sub(piece.comma.start))?;
            match (wanted, piece.comma.is_empty()) {
                (true, true) => self.text.insert(at, b','),
                (false, false) if self.text.get(at) == Some(&b',') => drop(self.text.remove(at)),
                _ => {}
            }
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
            (None, _) => merge_value(sides.each_ref().map(Members::first_gap)).unwrap_or_default(),
            (_, None) => merge_value(sides.each_ref().map(Members::last_gap)).unwrap_or_default(),
            (Some(previous), Some(next)) => {
                // New neighbours stand as far apart as either stood from its old one.
                let before = [ours, current].map(|side| side.inner_gap(next.id(), 0));
                let after = [ours, current].map(|side| side.inner_gap(previous.id(), 1));
                let same_sort = previous.shape().role == next.shape().role;
                let gaps = before.into_iter().chain(after).flatten();
                let gap = match same_sort && !next.is_node() {
                    true => gaps.min_by_key(|gap| (text::newlines(gap) == 0, text::newlines(gap))),
                    false if same_sort => gaps.into_iter().next(),
                    false => gaps.max_by_key(|gap| text::newlines(gap)),
                };
                gap.unwrap_or_else(|| line_end(next.version))
            }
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

fn is_comment(part: Part) -> bool {
    part.shape().kind == "comment"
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

    /// The gap before (`offset` 0) or after (1) a member, unless that is an edge.
    fn inner_gap(&self, id: &NodeId, offset: usize) -> Option<&'v [u8]> {
        let place = self.places.get(id)? + offset;
        (1..self.parts.len())
            .contains(&place)
            .then(|| self.gap_at(place))?
    }

    fn first_gap(&self) -> Option<&'v [u8]> {
        self.gap_at(0).filter(|_| !self.parts.is_empty())
    }

    fn last_gap(&self) -> Option<&'v [u8]> {
        self.gap_at(self.parts.len())
            .filter(|_| !self.parts.is_empty())
    }

    fn has_trailing_comma(&self) -> Option<bool> {
        let last = self.parts.iter().rfind(|&&part| !is_comment(part))?;
        Some(!last.piece().comma.is_empty())
    }
}
