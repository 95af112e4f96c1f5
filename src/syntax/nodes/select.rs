//! The small path notation in which the language tables point into a syntax tree.
//!
//! A path is steps joined by `/`; alternatives are joined by ` or `, and the first that leads
//! somewhere wins. The empty path leads nowhere.
//!
//! | Step | Leads to |
//! |---|---|
//! | `a\|b` | a child of kind `a` or `b`; punctuation is its own kind |
//! | `.name` | a child in the field `name` |
//! | `*`, `$` | the first or last named child that is no comment |
//! | `<a` | the child before the first of kind `a`, or else the last child |
//! | `!a` | the node itself, if it has no child of kind `a` |
//! | `~a\|b` | the first descendant of kind `a` or `b` |
//! | `^`, `-`, `@` | the parent, the named sibling before, or the node itself |
//!
//! A step may end in ` is a|b` to demand a kind, or in ` says x|y` to demand that the node's text
//! start with one of those words.

use tree_sitter::Node;

use super::text::is_word_byte;

pub fn select<'t>(node: Node<'t>, path: &str, text: &[u8]) -> Option<Node<'t>> {
    if path.is_empty() {
        return None;
    }
    path.split(" or ").find_map(|path| follow(node, path, text))
}

pub fn is_comment(node: Node) -> bool {
    let kind = node.kind();
    kind.ends_with("comment")
        || matches!(
            kind,
            "hash_bang_line" | "shebang" | "shebang_line" | "shebang_directive"
        )
}

pub fn is_one_of(kinds: &str, kind: &str) -> bool {
    // By bytes, since this runs a dozen times for each token, mostly on short or empty lists.
    let mut listed = kinds.as_bytes().split(|byte| *byte == b'|');
    kinds.len() >= kind.len() && listed.any(|listed| listed == kind.as_bytes())
}

/// Whether `node` is of one of `kinds`, and the path `when` leads somewhere from it.
pub fn fits(node: Node, kinds: &str, when: &str, text: &[u8]) -> bool {
    !kinds.is_empty() && is_one_of(kinds, node.kind()) && select(node, when, text).is_some()
}

fn follow<'t>(node: Node<'t>, path: &str, text: &[u8]) -> Option<Node<'t>> {
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    let (step, words) = step.split_once(" says ").unwrap_or((step, ""));
    let (step, kinds) = step.split_once(" is ").unwrap_or((step, ""));
    let onward = |next: Node<'t>| {
        let fits = (kinds.is_empty() || is_one_of(kinds, next.kind()))
            && (words.is_empty() || says(text.get(next.byte_range()).unwrap_or_default(), words));
        match rest {
            _ if !fits => None,
            "" => Some(next),
            _ => follow(next, rest, text),
        }
    };
    let cursor = &mut node.walk();
    let is_code = |child: &Node| !is_comment(*child);
    match step.split_at_checked(1)? {
        ("@", "") => onward(node),
        ("-", "") => onward(node.prev_named_sibling()?),
        ("^", "") => onward(node.parent()?),
        ("*", "") => onward(node.named_children(cursor).find(is_code)?),
        ("$", "") => onward(node.named_children(cursor).filter(is_code).last()?),
        (".", field) => node.children_by_field_name(field, cursor).find_map(onward),
        ("<", kinds) => onward(
            node.children(cursor)
                .take_while(|child| !is_one_of(kinds, child.kind()))
                .last()?,
        ),
        ("!", kind) => onward(
            node.children(cursor)
                .all(|child| child.kind() != kind)
                .then_some(node)?,
        ),
        ("~", kinds) => onward(descendants(node).find(|found| is_one_of(kinds, found.kind()))?),
        _ => node
            .children(cursor)
            .filter(|child| is_one_of(step, child.kind()))
            .find_map(onward),
    }
}

fn says(text: &[u8], words: &str) -> bool {
    words.split('|').any(|word| {
        let rest = text.strip_prefix(word.as_bytes());
        rest.is_some_and(|rest| !rest.first().copied().is_some_and(is_word_byte))
    })
}

/// `node` and everything under it, in file order.
pub fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    descendants_within(node, |_| true)
}

/// As [`descendants`], but looking only inside nodes that `enter` accepts.
pub fn descendants_within<'t>(
    node: Node<'t>,
    enter: impl Fn(Node<'t>) -> bool,
) -> impl Iterator<Item = Node<'t>> {
    let mut cursor = node.walk();
    std::iter::successors(Some(node), move |&last| {
        if !(enter(last) && cursor.goto_first_child()) {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return None;
                }
            }
        }
        Some(cursor.node())
    })
}
