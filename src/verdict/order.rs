//! Merges the order of a container's members.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::nodes::{NodeId, Part, Role, Version, text};

/// Whether any two pieces that both versions have stand in opposite order.
pub fn differs(a: &Version, b: &Version) -> bool {
    !b.parts()
        .filter_map(|part| a.counterpart(part))
        .map(|part| part.index)
        .is_sorted()
}

/// Orders the members that `belongs` accepts: as `current` has them, with what the saver added or
/// moved put after the member that it follows in `ours`, and after what a peer added there.
pub fn merge<'v>(
    base: &[Part<'v>],
    ours: &[Part<'v>],
    current: &[Part<'v>],
    belongs: impl Fn(&NodeId) -> bool,
) -> Vec<&'v NodeId> {
    let ids = |parts: &[Part<'v>]| -> FxHashSet<&'v NodeId> {
        parts.iter().map(|part| part.id()).collect()
    };
    let (in_base, in_ours) = (ids(base), ids(ours));
    let moved = moved(base, ours, &in_base, &in_ours);
    let skeleton: Vec<Part> = current
        .iter()
        .copied()
        .filter(|part| !moved.contains(part.id()))
        .collect();
    let places: FxHashMap<&NodeId, usize> =
        skeleton.iter().map(|part| part.id()).zip(0..).collect();
    let is_peers = |part: &Part| !in_base.contains(part.id()) && !in_ours.contains(part.id());

    // What goes before each member of the skeleton, and what goes after the last.
    let mut inserted: Vec<Vec<&NodeId>> = vec![Vec::new(); skeleton.len() + 1];
    let mut slot = 0;
    for (at, part) in ours.iter().enumerate() {
        if let Some(place) = places.get(part.id()) {
            slot = place + 1;
        } else if belongs(part.id()) {
            // Imports stay above a peer's code, and so do the comments that lead up to them.
            let mut upcoming = ours[at..]
                .iter()
                .take_while(|next| !places.contains_key(next.id()));
            let rank = upcoming.find_map(|&next| rank(next)).unwrap_or(CODE);
            let passes = |peers: &Part| {
                is_peers(peers) && self::rank(*peers).is_none_or(|theirs| theirs <= rank)
            };
            let passed = skeleton[slot..]
                .iter()
                .take_while(|peers| passes(peers))
                .count();
            let splits_a_caption = passed > 0
                && skeleton
                    .get(slot + passed)
                    .is_some_and(|next| next.caption().is_some());
            slot += passed - usize::from(splits_a_caption);
            inserted[slot].push(part.id());
        }
    }

    let mut order = Vec::with_capacity(skeleton.len());
    for (slot, inserted) in inserted.into_iter().enumerate() {
        order.extend(inserted);
        order.extend(
            skeleton
                .get(slot)
                .map(|part| part.id())
                .filter(|id| belongs(id)),
        );
    }
    order
}

const CODE: u8 = 2;

/// Docstrings come before imports, and those before code. Comments go anywhere. What changes the
/// meaning of all that follows it, such as `else`, `private:` or a TOML table, comes last.
fn rank(part: Part) -> Option<u8> {
    match part.shape().role {
        Role::Prose => (part.shape().kind == "docstring").then_some(0),
        Role::Import | Role::Frame => Some(1),
        Role::Node if matches!(part.shape().kind, "branch" | "label" | "table") => Some(CODE + 1),
        Role::Node => Some(CODE),
    }
}

/// The fewest members whose move explains the order in `ours`.
fn moved<'v>(
    base: &[Part<'v>],
    ours: &[Part<'v>],
    in_base: &FxHashSet<&NodeId>,
    in_ours: &FxHashSet<&NodeId>,
) -> FxHashSet<&'v NodeId> {
    let before: Vec<&NodeId> = base
        .iter()
        .map(|part| part.id())
        .filter(|id| in_ours.contains(id))
        .collect();
    let after: Vec<&NodeId> = ours
        .iter()
        .map(|part| part.id())
        .filter(|id| in_base.contains(id))
        .collect();
    text::hunks(&before, &after)
        .into_iter()
        .flat_map(|hunk| after[hunk.new].to_vec())
        .collect()
}
