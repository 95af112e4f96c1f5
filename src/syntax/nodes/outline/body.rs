//! Finds the syntax that makes up the members of a file or container.

use tree_sitter::Node;

use super::group::Group;
use crate::nodes::language::{Language, Rule};
use crate::nodes::select::{fits, is_comment, select};
use crate::nodes::text;

/// The inside of a container.
pub struct Body<'t> {
    pub header_end: usize,
    pub members: Vec<Node<'t>>,
}

impl<'t> Body<'t> {
    /// The body of `node`, as far as it lies within its `group`.
    pub fn of(
        language: &Language,
        text: &[u8],
        node: Node<'t>,
        rule: &Rule,
        group: &Group<'_, 't>,
    ) -> Option<Self> {
        let opener = select(node, rule.opener, text)?;
        if opener == node {
            let trailing = group
                .nodes
                .iter()
                .skip_while(|&&other| other != node)
                .skip(1);
            return Some(Self::after(text, opener, trailing.copied().collect()));
        }
        let mut holder = node;
        while let Some(child) = holder
            .child_with_descendant(opener)
            .filter(|&child| child != opener)
        {
            holder = child;
        }
        let cursor = &mut holder.walk();
        let following = holder
            .children(cursor)
            .skip_while(|&child| child != opener)
            .skip(1);
        let mut members = flatten(language, text, following);
        members.retain(|member| member.start_byte() < group.range.end);
        members.pop_if(|last| {
            (!last.is_named() && !matches!(last.kind(), "," | ";" | ":"))
                || &text[last.byte_range()] == b"}"
        });
        Some(Self::after(text, opener, members))
    }

    pub fn after(text: &[u8], opener: Node, mut members: Vec<Node<'t>>) -> Self {
        // What ends the header's line, be it a comment or a semicolon, is part of the header.
        let end_of = |node: Node| text::trimmed(text, 0..node.end_byte()).end;
        let mut header_end = end_of(opener);
        while let Some(&first) = members.first()
            && (is_comment(first) || matches!(first.kind(), ";" | "then"))
            && text
                .get(header_end..first.start_byte())
                .is_some_and(|gap| !gap.contains(&b'\n'))
        {
            header_end = end_of(members.remove(0));
        }
        Self {
            header_end,
            members,
        }
    }
}

/// `nodes` with transparent syntax replaced by its children, and blank tokens left out.
pub fn flatten<'t>(
    language: &Language,
    text: &[u8],
    nodes: impl Iterator<Item = Node<'t>>,
) -> Vec<Node<'t>> {
    let is_transparent = |node: Node| {
        node.is_named() && fits(node, language.transparent, language.transparent_when, text)
    };
    let mut flat = Vec::new();
    let mut pending = Vec::new();
    for node in nodes {
        pending.push(node);
        while let Some(node) = pending.pop() {
            if is_transparent(node) {
                let first = pending.len();
                pending.extend(node.children(&mut node.walk()));
                pending[first..].reverse();
            } else if !text::is_blank(&text[node.byte_range()]) {
                flat.push(node);
                if language.swallows_comments {
                    flat.extend(swallowed_comments(text, node));
                }
            }
        }
    }
    flat
}

/// The comments that end `node`, each on its own line and indented no further than `node` is.
fn swallowed_comments<'t>(text: &[u8], node: Node<'t>) -> Vec<Node<'t>> {
    let column = node.start_position().column;
    let stands_clear = |comment: &Node| {
        text::indent_before(text, comment.start_byte()).is_some_and(|indent| indent.len() <= column)
    };
    let mut comments = Vec::new();
    let mut holder = Some(node);
    while let Some(inner) = holder {
        let mut children: Vec<Node> = inner.children(&mut inner.walk()).collect();
        while let Some(comment) = children.pop_if(|last| is_comment(*last) && stands_clear(last)) {
            comments.push(comment);
        }
        holder = children.pop();
    }
    comments.reverse();
    comments
}
