//! What differs between two versions, by id.

use std::sync::Arc;

use crate::nodes::{NodeId, Part, Version, wholes_of};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeChange {
    pub id: NodeId,
    /// The address afterwards, or before if the node was deleted.
    pub address: Arc<str>,
    /// `None` if the node was added.
    pub old_address: Option<Arc<str>>,
    pub kind: &'static str,
    /// Fingerprints; `None` is absent. They are equal for a node that only changed containers.
    pub before: Option<u128>,
    pub after: Option<u128>,
    /// The name whose callers break: a function was renamed or deleted, or its parameters changed.
    pub broken_name: Option<String>,
    /// The lists, section or type that it is part of.
    pub within: Vec<NodeId>,
}

/// The nodes that were added, deleted, moved to another container, or changed beyond layout.
pub fn changes(before: &Version, after: &Version) -> Vec<NodeChange> {
    let changed = differences(before, after).filter(|pair| !Part::same(pair.before, pair.after));
    changed
        .filter_map(|pair| NodeChange::between(pair.before, pair.after))
        .collect()
}

impl NodeChange {
    /// `None` for pieces that are no nodes.
    pub(super) fn between(before: Option<Part>, after: Option<Part>) -> Option<Self> {
        let (old, new) = (before.and_then(Part::node), after.and_then(Part::node));
        let node = new.or(old)?;
        let breaks_callers = |before: &Part| {
            let still_callable = |after: Part| {
                let (before, after) = (before.shape(), after.shape());
                before.callable == after.callable
                    && (before.signature == after.signature || before.broken || after.broken)
            };
            !after.is_some_and(still_callable)
        };
        let mut within = after.map(wholes_of).unwrap_or_default();
        let mut left = before.map(wholes_of).unwrap_or_default();
        left.retain(|whole| !within.contains(whole));
        within.append(&mut left);
        Some(Self {
            id: node.id.clone(),
            address: node.address.clone(),
            old_address: old.map(|old| old.address.clone()),
            kind: node.kind,
            before: old.map(|old| old.fingerprint),
            after: new.map(|new| new.fingerprint),
            broken_name: before
                .filter(breaks_callers)
                .and_then(|before| before.shape().callable.clone()),
            within,
        })
    }
}

/// One piece in two versions, of which at least one has it.
#[derive(Clone, Copy)]
pub(super) struct Pair<'v> {
    pub before: Option<Part<'v>>,
    pub after: Option<Part<'v>>,
    /// `before` if there is one, and otherwise `after`.
    pub either: Part<'v>,
}

/// The pieces that are not byte for byte the same, those that `after` lacks last.
pub(super) fn differences<'v>(
    before: &'v Version,
    after: &'v Version,
) -> impl Iterator<Item = Pair<'v>> {
    let present = after.parts().map(|part| {
        let earlier = before.counterpart(part);
        Pair {
            before: earlier,
            after: Some(part),
            either: earlier.unwrap_or(part),
        }
    });
    let gone = before
        .parts()
        .filter(|&part| after.counterpart(part).is_none());
    let gone = gone.map(|part| Pair {
        before: Some(part),
        after: None,
        either: part,
    });
    present
        .filter(|pair| !Part::identical(pair.before, pair.after))
        .chain(gone)
}
