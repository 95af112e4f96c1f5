//! Takes the annotations off the start of a type, so that each is a node of its own.

use std::ops::Range;

use tree_sitter::Node;

use super::group::Group;
use crate::nodes::language::Language;
use crate::nodes::select::{is_comment, is_one_of};
use crate::nodes::text;

pub struct Annotation<'t> {
    /// The annotation with the comments that go with it.
    nodes: Vec<Node<'t>>,
    subject: Node<'t>,
    pub range: Range<usize>,
}

impl<'t> Annotation<'t> {
    pub fn group(&self) -> Group<'_, 't> {
        Group {
            nodes: &self.nodes,
            subject: Some(self.subject),
            range: self.range.clone(),
            comma: self.range.end..self.range.end,
        }
    }
}

/// The annotations that `group` starts with, wherever in its tree the grammar puts them.
pub fn leading<'t>(language: &Language, text: &[u8], group: &Group<'_, 't>) -> Vec<Annotation<'t>> {
    let mut found: Vec<Annotation> = Vec::new();
    let mut pending: Vec<Node> = group.nodes.iter().rev().copied().collect();
    let mut comments = Vec::new();
    while let Some(node) = pending.pop() {
        let start = found
            .last()
            .map_or(group.range.start, |last| last.range.end);
        let range = text::trimmed(text, start..node.end_byte().max(start));
        if is_comment(node) {
            match found.last_mut() {
                Some(last) if !text[start..node.start_byte().max(start)].contains(&b'\n') => {
                    last.nodes.push(node);
                    last.range.end = range.end;
                }
                _ => comments.push(node),
            }
        } else if node.is_named() && is_one_of(language.annotations, node.kind()) {
            comments.push(node);
            found.push(Annotation {
                nodes: std::mem::take(&mut comments),
                subject: node,
                range,
            });
        } else if node.child_count() > 0 {
            let first = pending.len();
            pending.extend(node.children(&mut node.walk()));
            pending[first..].reverse();
        } else {
            break;
        }
    }
    found
}
