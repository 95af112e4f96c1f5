//! Refuses merges that would parse and still mean what neither side wrote.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::Plan;
use super::{Conflict, Reason, imports, places};
use crate::nodes::text::{self, Bag};
use crate::nodes::{Allocate, Dividers, NodeId, Part, Role, Version};

/// The share of words, in percent, below which an entry with no name is taken for another entry.
const SAME_ENTRY_LIKENESS: usize = 50;

/// Merges two sides that were written apart from `base`.
pub fn merge(plan: Plan, base: &Version, allocate: Allocate) -> Result<Version, Conflict> {
    let Plan { ours, current, .. } = plan;
    check_lists(base, ours, current)?;
    let merged = plan.merge(allocate)?;
    check_names(base, ours, current, &merged)?;
    check_imports(base, ours, current, &merged)?;
    check_twice(base, [ours, current, &merged], |part| {
        enum_value(part).into_iter().collect()
    })?;
    places::check(ours, current, &merged)?;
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
            (true, true) => {
                kept_members(mine)
                    || kept_members(theirs)
                    || !before.is_some_and(|before| {
                        is_resized(before, mine) && is_resized(before, theirs)
                    })
            }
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

/// Whether a list's header states another length, as `[u8; 4]` does. Two sides that each add an
/// entry agree on the new one, and it is wrong.
fn is_resized(before: Part, after: Part) -> bool {
    fn numbers(part: Part<'_>) -> impl Iterator<Item = &[u8]> {
        text::words(part.head()).filter(|word| word[0].is_ascii_digit())
    }
    before.shape().list.is_some() && !numbers(before).eq(numbers(after))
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
    let sides = [ours, current, merged];
    let dividers = sides.map(|side| (side, Dividers::of(side)));
    check_twice(base, sides, |part| {
        let own = dividers
            .iter()
            .find(|(side, _)| std::ptr::eq(*side, part.version));
        let divider = own.and_then(|(_, dividers)| dividers.divider(part));
        let divider = divider.map(Part::id).filter(|&id| id != part.id());
        name(part).map(|name| (divider, name)).into_iter().collect()
    })
}

/// Each side may have imported the same name from another module, or one defined it.
fn check_imports(
    base: &Version,
    ours: &Version,
    current: &Version,
    merged: &Version,
) -> Result<(), Conflict> {
    fn bound(part: Part<'_>) -> impl Iterator<Item = (Option<&NodeId>, &[u8])> {
        let names = (part.shape().role == Role::Import).then(|| imports::bound_names(part));
        (names.into_iter().flatten()).map(move |name| (part.parent_id(), name))
    }
    let imported: FxHashSet<_> = merged.parts().flat_map(bound).collect();
    check_twice(base, [ours, current, merged], |part| {
        let defined = (part.parent_id(), part.shape().name.as_bytes());
        // Rust keeps modules, types and values apart, and its compiler reports a real clash.
        let shadows =
            part.shape().declared && merged.prefix() != "rs" && imported.contains(&defined);
        bound(part).chain(shadows.then_some(defined)).collect()
    })
}

/// An enum and the number that this member is given. Most languages let two members share one.
fn enum_value(part: Part<'_>) -> Option<(&NodeId, &[u8])> {
    let is_enum = |word: &[u8]| word == b"enum" || word.ends_with(b"Enum");
    let parent = part.parent().filter(|it| it.shape().kind == "class")?;
    let mut tokens = text::tokens(part.head());
    let (_, b"=") = tokens.next().zip(tokens.next())? else {
        return None;
    };
    let value = tokens.next().filter(|value| value[0].is_ascii_digit())?;
    let is_all = tokens.next().is_none_or(|next| b",;#/".contains(&next[0]));
    (is_all && text::words(parent.head()).any(is_enum)).then_some((parent.id(), value))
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
        "class" | "type" if matches!(part.version.prefix(), "py" | "go" | "js") => "value",
        "class" | "type" => "type",
        "variable" | "object" | "key" | "field" => "value",
        "function" if !has_overloads => "value",
        kind => kind,
    };
    let mark = match shape.declared {
        // Which of two new branches runs depends on their order.
        _ if sort == "branch" => return Some((part.parent_id(), "", sort, 0)),
        true if sort == "link" => return Some((None, &shape.name, sort, 0)),
        true if shape.container && shape.reopens && shape.kind != "key" => return None,
        true if has_overloads => shape.signature,
        true => 0,
        false if part.is_unique() || (sort == "statement" && !part.may_recur()) => {
            shape.fingerprint ^ part.inside()
        }
        false => return None,
    };
    Some((part.parent_id(), &shape.name, sort, mark))
}
