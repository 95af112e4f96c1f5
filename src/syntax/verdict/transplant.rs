//! Merges between versions that already exist, for `retry`, `undo`, `sync` and `commit`.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::change::differences;
use super::plan::{Pick, Plan, three_way};
use super::{Conflict, imports, meaning};
use crate::nodes::{Lineage, NodeId, Part, Role, Version};

/// The three-way merge of a file, by node. A file that is not there is an empty text. Two changes
/// of one node conflict, even where [`super::merge_lines`] would merge them.
pub fn merge_file(
    path: &Path,
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
) -> Result<Vec<u8>, Conflict> {
    if base == theirs || ours == theirs || base == ours {
        return Ok(if base == ours { theirs } else { ours }.to_vec());
    }
    let base = Version::of(path, base.into());
    rebase(&base, &base.then(ours.into()), &base.then(theirs.into()))
}

/// As [`merge_file`], for texts that are already parsed.
pub fn rebase(base: &Version, ours: &Version, current: &Version) -> Result<Vec<u8>, Conflict> {
    if base.text() == current.text() || ours.text() == current.text() {
        return Ok(ours.text().to_vec());
    }
    let current = current.aligned(&Lineage::of(base));
    let ours = ours.aligned(&Lineage {
        current: Some(&current),
        ..Lineage::of(base)
    });
    let mut plan = Plan::new(base, &ours, &current);
    for pair in differences(&current, &ours) {
        let id = pair.either.id();
        plan.set(id, three_way(base.part(id), pair.after, pair.before)?);
    }
    let merged = meaning::merge(plan, base, &mut |address, _| address.into())?;
    Ok(merged.text().to_vec())
}

/// The text of `target` with just the nodes `ids` made as in `source`: replaced, inserted or
/// deleted. With `imports_since`, the imports that `source` has and that version lacks come too.
pub fn transplant(
    target: &Version,
    source: &Version,
    ids: &[NodeId],
    imports_since: Option<&Version>,
) -> Result<Vec<u8>, Conflict> {
    let source = source.aligned(&Lineage::of(target));
    // With the source as base, neither its order nor its blank space counts as a change.
    let mut plan = Plan::new(&source, &source, target);
    for id in ids {
        plan.set(id, Pick::Ours);
        // The comment above a node comes and goes with it.
        let sides = [source.part(id), target.part(id)].into_iter().flatten();
        for comment in sides
            .flat_map(Part::preamble)
            .filter(|part| !part.is_node())
        {
            plan.set(comment.id(), Pick::Ours);
        }
    }
    let mut arrivals: Vec<Part> = ids.iter().filter_map(|id| source.part(id)).collect();
    if let Some(since) = imports_since {
        let since = since.aligned(&Lineage::of(&source));
        for part in source
            .parts()
            .filter(|part| part.shape().role == Role::Import)
        {
            if let Some(pick) = import_pick(since.part(part.id()), part, target.part(part.id())) {
                plan.set(part.id(), pick);
                arrivals.push(part);
            }
        }
    }
    bring_containers(&mut plan, &arrivals);
    settle_removed_containers(&mut plan);
    let merged = plan.merge(&mut |address, _| address.into())?;
    meaning::check_names(&source, &source, target, &merged)?;
    Ok(merged.text().to_vec())
}

fn import_pick(since: Option<Part>, source: Part, target: Option<Part>) -> Option<Pick> {
    if Part::same(since, Some(source)) || Part::same(target, Some(source)) {
        return None;
    }
    let added = || imports::add(since.map(Part::head), source.head(), target.map(Part::head));
    match (since, target) {
        (None, None) => Some(Pick::Ours),
        _ => added()
            .map(Pick::Blend)
            .or(Part::same(since, target).then_some(Pick::Ours)),
    }
}

/// A node needs the containers around it, and a new container its docstring, comments and annotations.
fn bring_containers(plan: &mut Plan, arrivals: &[Part]) {
    let mut visited = FxHashSet::default();
    for &arrival in arrivals {
        let chain = std::iter::successors(Some(arrival), |part| part.parent());
        for container in chain
            .filter(|part| part.shape().container)
            .take_while(|part| visited.insert(part.index))
        {
            if plan
                .current
                .part(container.id())
                .is_some_and(|there| there.shape().container)
            {
                continue;
            }
            plan.set(container.id(), Pick::Ours);
            let members = container.version.members(Some(container.id()));
            let comments = members
                .into_iter()
                .filter(|member| member.shape().role == Role::Prose);
            let preamble = container
                .preamble()
                .flat_map(|part| [part].into_iter().chain(part.descendants()));
            for part in comments.chain(preamble) {
                plan.set(part.id(), Pick::Ours);
            }
        }
    }
}

/// A container that still has a node in it stays. Otherwise its comments and imports go with it.
fn settle_removed_containers(plan: &mut Plan) {
    let target = plan.current;
    for container in target.parts().rev().filter(|part| part.shape().container) {
        let id = container.id();
        if plan
            .chosen(id)
            .is_some_and(|chosen| chosen.part.shape().container)
        {
            continue;
        }
        let mut left = target.members(Some(id));
        left.retain(|member| {
            plan.chosen(member.id())
                .is_some_and(|chosen| chosen.part.parent_id() == Some(id))
        });
        if left
            .iter()
            .any(|member| member.is_node() || member.shape().container)
        {
            plan.set(id, Pick::Current);
            for comment in container.preamble().filter(|part| !part.is_node()) {
                plan.set(comment.id(), Pick::Current);
            }
        } else {
            for gone in left {
                plan.set(gone.id(), Pick::Blend(Vec::new()));
            }
        }
    }
}
