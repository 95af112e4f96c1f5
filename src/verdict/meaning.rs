//! Refuses merges that would parse and still mean what neither side wrote.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::releases::{Releases, State};
use super::{Conflict, Reason, imports};
use crate::nodes::text::Bag;
use crate::nodes::{Allocate, Form, NodeId, Part, Role, Version};

/// The share of words, in percent, below which an entry with no name is taken for another entry.
const SAME_ENTRY_LIKENESS: usize = 50;

/// Merges two sides that were written apart from `base`.
pub fn merge(plan: Plan, base: &Version, allocate: Allocate) -> Result<Version, Conflict> {
    let Plan { ours, current, .. } = plan;
    check_lists(base, ours, current)?;
    let merged = plan.merge(allocate)?;
    check_names(base, ours, current, &merged)?;
    check_imports(base, ours, current, &merged)?;
    check_places(ours, current, &merged)?;
    Ok(merged)
}

/// The members of two containers may be joined only if both sides started from one container.
fn check_lists(base: &Version, ours: &Version, current: &Version) -> Result<(), Conflict> {
    for mine in ours.parts().filter(|part| part.shape().container) {
        let Some(theirs) = current
            .counterpart(mine)
            .filter(|part| part.shape().container)
        else {
            continue;
        };
        let before = base.counterpart(mine);
        let is_as_before = |side: Part| {
            before.is_some_and(|before| match before.shape().container {
                true => before.shape().list == side.shape().list && !is_replaced(before, side),
                false => Part::same(Some(before), Some(side)),
            })
        };
        let kept_members =
            |side: Part| before.is_some_and(|before| before.inside() == side.inside());
        let is_sound = match (is_as_before(mine), is_as_before(theirs)) {
            (true, true) => true,
            (true, false) => kept_members(mine),
            (false, true) => kept_members(theirs),
            (false, false) => {
                let changed_alike = before.is_some_and(|before| before.shape().container)
                    && (mine.shape().list, &mine.shape().name)
                        == (theirs.shape().list, &theirs.shape().name);
                mine.shape().reopens || changed_alike
            }
        };
        if !is_sound && mine.inside() != theirs.inside() {
            let reason = before.map_or(Reason::AddedTwice, |_| Reason::Stale);
            return Err(Conflict::over(reason, theirs, before, Some(theirs)));
        }
    }
    Ok(())
}

/// Whether an entry with no name has given its place to another.
fn is_replaced(before: Part, after: Part) -> bool {
    let words = |part: Part| Bag::of(&part.version.text()[part.span()]);
    before.shape().kind == "entry"
        && before.shape().name != after.shape().name
        && words(before).likeness(&words(after)) < SAME_ENTRY_LIKENESS
}

/// Each side may have given the same name to a different node, say by a rename, or may have come
/// to the same entry by another way.
pub fn check_names(
    base: &Version,
    ours: &Version,
    current: &Version,
    merged: &Version,
) -> Result<(), Conflict> {
    check_twice(base, [ours, current, merged], |part| {
        name(part).into_iter().collect()
    })
}

/// Each side may have imported the same name from another module.
fn check_imports(
    base: &Version,
    ours: &Version,
    current: &Version,
    merged: &Version,
) -> Result<(), Conflict> {
    check_twice(base, [ours, current, merged], |part| {
        match part.shape().role {
            Role::Import => imports::bound_names(part)
                .map(|name| (part.parent_id(), name))
                .collect(),
            _ => Vec::new(),
        }
    })
}

/// Refuses a merge in which more pieces bear one of their `names` than on either side.
fn check_twice<'v, Name: Eq + Hash>(
    base: &Version,
    sides @ [_, current, merged]: [&'v Version; 3],
    names: impl Fn(Part<'v>) -> Vec<Name>,
) -> Result<(), Conflict> {
    let changed = merged
        .parts()
        .filter(|&part| !Part::identical(Some(part), current.counterpart(part)));
    let is_new = |name: &Name, part: Part| {
        current
            .counterpart(part)
            .is_none_or(|now| part.shape().role == Role::Import || !names(now).contains(name))
    };
    let new: Vec<Name> = changed
        .flat_map(|part| {
            names(part)
                .into_iter()
                .filter(move |name| is_new(name, part))
        })
        .collect();
    if new.is_empty() {
        return Ok(());
    }
    let bearers = sides.map(|side| {
        let mut bearers: FxHashMap<Name, Vec<Part>> = FxHashMap::default();
        for part in side.parts() {
            for name in names(part) {
                bearers.entry(name).or_default().push(part);
            }
        }
        bearers
    });
    for name in &new {
        let [mine, theirs, both] = bearers
            .each_ref()
            .map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        if let Some(&rival) = theirs.last()
            && both.len() > mine.len().max(theirs.len())
        {
            return Err(Conflict::over(
                Reason::AddedTwice,
                rival,
                base.part(rival.id()),
                Some(rival),
            ));
        }
    }
    Ok(())
}

/// A container, a name in it, the sort of thing that it names, and what tells namesakes apart.
fn name(part: Part<'_>) -> Option<(Option<&NodeId>, &str, &'static str, u128)> {
    let (shape, has_overloads) = (part.shape(), part.version.has_overloads());
    let sort = match shape.kind {
        "class" | "type" => "type",
        "variable" | "object" | "key" | "field" => "value",
        "function" if !has_overloads => "value",
        kind => kind,
    };
    let mark = match shape.declared {
        true if shape.container && shape.reopens && shape.kind != "key" => return None,
        true if has_overloads => shape.signature,
        true => 0,
        false if part.is_unique() => shape.fingerprint ^ part.inside(),
        false => return None,
    };
    Some((part.parent_id(), &shape.name, sort, mark))
}

/// What only one side has must stand in `merged` where it means what that side meant.
fn check_places(ours: &Version, current: &Version, merged: &Version) -> Result<(), Conflict> {
    let is_text = merged.is_prose() || merged.is_plain();
    let releases = |side: &Version| Releases::of(if is_text { side.text() } else { b"" });
    let merged_releases = releases(merged);
    for (side, other) in [(ours, current), (current, ours)] {
        let own_releases = releases(side);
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
                false => overtakes(added, landed),
            };
            if is_displaced || lost_its_subject(added, landed) {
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

/// Whether a block of prose stayed behind when a new heading took the block that it follows.
fn overtakes(added: Part, landed: Part) -> bool {
    let previous = added.previous().filter(|_| added.version.is_prose());
    let previous = previous.and_then(|previous| landed.version.part(previous.id()));
    previous.is_some_and(|previous| {
        previous.index > landed.index && previous.parent_id() != landed.parent_id()
    })
}

/// Whether a comment or annotation has come to stand above another node than its own.
fn lost_its_subject(added: Part, landed: Part) -> bool {
    fn subject(part: Part<'_>) -> Option<Part<'_>> {
        let mut following = std::iter::successors(part.next(), |next| next.next());
        following.find(|next| next.shape().form != Form::Annotation)
    }
    let own = added.leads().then(|| subject(added)).flatten();
    own.is_some_and(|own| own.is_node() && subject(landed).map(Part::id) != Some(own.id()))
}
