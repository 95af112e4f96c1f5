//! A list, a section or a type stands for its entries, blocks or annotations, wherever it is named
//! as a whole. A class's members are not among them.

use super::piece::{Form, Part};
use super::{Node, NodeId, Version};

fn is_entry_of(member: Part, container: Part) -> bool {
    container.shape().list.is_some() || member.shape().form == Form::Text
}

fn is_annotation(part: &Part) -> bool {
    part.shape().form == Form::Annotation
}

impl Version {
    /// The node `id` and all that it stands for.
    pub fn with_entries(&self, id: &NodeId) -> Vec<&Node> {
        let Some(part) = self.part(id) else {
            return Vec::new();
        };
        let mut entries = self.members(Some(id));
        entries.retain(|&member| is_entry_of(member, part));
        entries.extend(part.preamble().filter(|_| !is_annotation(&part)));
        let families =
            (entries.into_iter()).flat_map(|entry| [entry].into_iter().chain(entry.descendants()));
        let parts = [part].into_iter().chain(families);
        parts.filter_map(Part::node).collect()
    }

    /// The nodes that stand for the node `id`, the nearest first.
    pub fn wholes_of(&self, id: &NodeId) -> Vec<NodeId> {
        self.part(id).map(wholes_of).unwrap_or_default()
    }
}

pub fn wholes_of(part: Part) -> Vec<NodeId> {
    let outward = std::iter::successors(Some(part), |inner| inner.parent());
    let wholes = outward.filter_map(|inner| match is_annotation(&inner) {
        true => std::iter::successors(inner.next(), |next| next.next())
            .find(|next| !is_annotation(next)),
        false => inner.parent().filter(|&outer| is_entry_of(inner, outer)),
    });
    let nodes = wholes.filter(|whole| whole.is_node());
    nodes.map(|whole| whole.id().clone()).collect()
}
