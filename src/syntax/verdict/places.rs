//! What only one side added must stand in the merge where it means what that side meant.

use std::iter::successors;

use super::releases::{Releases, State};
use super::{Conflict, Reason};
use crate::nodes::{Dividers, Form, Part, Version, text};

/// How many of a peer's new clauses above an added one are looked at.
const MAX_CLAUSES: usize = 64;

pub fn check(ours: &Version, current: &Version, merged: &Version) -> Result<(), Conflict> {
    let is_text = merged.is_prose() || merged.is_plain();
    let releases = |side: &Version| Releases::of(if is_text { side.text() } else { b"" });
    let (merged_releases, merged_dividers) = (releases(merged), Dividers::of(merged));
    for (side, other) in [(ours, current), (current, ours)] {
        let (own_releases, own_dividers) = (releases(side), Dividers::of(side));
        let dividers = [&own_dividers, &merged_dividers];
        for added in side
            .parts()
            .filter(|&part| other.counterpart(part).is_none())
        {
            let Some(landed) = merged.part(added.id()) else {
                continue;
            };
            let was_unreleased = own_releases.at(added.span().start) == Some(State::Unreleased);
            let is_displaced = match was_unreleased {
                true => merged_releases.at(landed.span().start) == Some(State::Released),
                false => was_left_outside(added, landed),
            };
            if is_displaced
                || lost_its_subject(added, landed)
                || crossed_a_divider(added, landed, dividers)
                || has_other_columns(added, landed)
                || is_unreachable(added, landed)
            {
                return Err(Conflict {
                    id: added.is_node().then(|| added.id().clone()),
                    address: Some(added.address()),
                    ..Conflict::in_file(Reason::Displaced, ours.text(), current.text())
                });
            }
        }
    }
    Ok(())
}

/// Whether a piece stayed behind when a new heading, namespace or guard took its neighbours in.
fn was_left_outside(added: Part, landed: Part) -> bool {
    let merged = landed.version;
    let [previous, next] =
        [added.previous(), added.next()].map(|part| part.and_then(|it| merged.part(it.id())));
    let Some(previous) = previous.filter(|it| it.parent_id() != landed.parent_id()) else {
        return false;
    };
    if merged.is_prose() {
        return previous.index > landed.index;
    }
    let is_new = |wrapper: &Part| added.version.part(wrapper.id()).is_none();
    let is_wrapped_with = |wrapper: Part| match next {
        Some(next) => next.parent_id() == Some(wrapper.id()),
        None => matches!(wrapper.shape().kind, "module" | "block"),
    };
    added.is_node()
        && previous
            .parent()
            .filter(is_new)
            .is_some_and(is_wrapped_with)
}

/// Whether a comment or annotation has come to stand above another node than its own.
fn lost_its_subject(added: Part, landed: Part) -> bool {
    fn subject(part: Part<'_>) -> Option<Part<'_>> {
        let mut following = successors(part.next(), |next| next.next());
        following.find(|next| next.shape().form != Form::Annotation)
    }
    let own = added.leads().then(|| subject(added)).flatten();
    own.is_some_and(|own| own.is_node() && subject(landed).map(Part::id) != Some(own.id()))
}

/// Whether a node has come under another label, as `private`, or into another document.
fn crossed_a_divider(added: Part, landed: Part, [own, merged]: [&Dividers; 2]) -> bool {
    let label = |dividers: &Dividers, part| dividers.label(part).map(|it| it.shape().name.clone());
    let divider = |dividers: &Dividers, part| dividers.divider(part).map(|it| it.index);
    let neighbours = [added.previous(), added.next()].into_iter().flatten();
    let companion = neighbours
        .filter(|&neighbour| neighbour.is_node() && divider(own, neighbour) == divider(own, added))
        .find_map(|neighbour| landed.version.part(neighbour.id()));
    added.is_node()
        && (label(own, added) != label(merged, landed)
            || companion.is_some_and(|it| divider(merged, it) != divider(merged, landed)))
}

/// Whether a row has come under a header with more, fewer or reordered columns.
fn has_other_columns(added: Part, landed: Part) -> bool {
    fn columns(row: Part<'_>) -> Option<Vec<&[u8]>> {
        let (header, separators): (_, &[u8]) = match row.shape().kind {
            "row" => (row.parent()?, b"|"),
            "record" if row.version.has_columns() => (row.version.parts().next()?, b",;\t"),
            _ => return None,
        };
        let names = text::lines(header.head())
            .next()?
            .split(|byte| separators.contains(byte));
        Some(
            names
                .map(<[u8]>::trim_ascii)
                .filter(|name| !name.is_empty())
                .collect(),
        )
    }
    let (Some(own), Some(merged)) = (columns(added), columns(landed)) else {
        return false;
    };
    let has_moved = |(mine, theirs): (&&[u8], &&[u8])| mine != theirs && merged.contains(mine);
    own.len() != merged.len() || own.iter().zip(&merged).any(has_moved)
}

/// Whether a clause of an Elixir function landed below a peer's new one that takes every call.
fn is_unreachable(added: Part, landed: Part) -> bool {
    let name = &landed.shape().callable;
    if landed.version.prefix() != "ex" || name.is_none() {
        return false;
    }
    let arity = patterns(landed).map(|patterns| patterns.len());
    let is_variable = |pattern: &&[u8]| {
        let is_name = |word: &[u8]| !word[0].is_ascii_uppercase() && !word[0].is_ascii_digit();
        let is_constant = matches!(*pattern, b"nil" | b"true" | b"false");
        text::words(pattern).eq([*pattern]) && is_name(pattern) && !is_constant
    };
    let takes_all = |clause: Part| {
        patterns(clause).is_some_and(|it| Some(it.len()) == arity && it.iter().all(is_variable))
            && !text::words(clause.head()).any(|word| word == b"when")
    };
    let above = successors(landed.previous(), |part| part.previous()).take(MAX_CLAUSES);
    above
        .filter(|it| it.shape().callable == *name && added.version.part(it.id()).is_none())
        .any(takes_all)
}

/// What stands between the commas of a clause's brackets.
fn patterns(clause: Part<'_>) -> Option<Vec<&[u8]>> {
    let call = format!(" {}(", clause.shape().callable.as_ref()?);
    let mut lines = text::lines(clause.head()).scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    });
    let (start, _) = lines.find(|(_, line)| line.trim_ascii_start().starts_with(b"def"))?;
    let source = &clause.head()[start..];
    let source = &source[memchr::memmem::find(source, call.as_bytes())? + call.len()..];
    let (mut patterns, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, &byte) in source.iter().enumerate() {
        match byte {
            b',' | b')' if depth == 0 => {
                patterns.push(source[start..at].trim_ascii());
                if byte == b')' {
                    return Some(patterns);
                }
                start = at + 1;
            }
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
