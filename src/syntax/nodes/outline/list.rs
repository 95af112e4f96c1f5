//! Finds the list in a variable, key or statement, whose entries are then held one by one.

use tree_sitter::Node;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::body::{Body, flatten};
use super::group::Separator;
use crate::nodes::language::{Language, Lists};
use crate::nodes::piece::Form;
use crate::nodes::select::{descendants, fits, is_one_of};
use crate::nodes::text;

/// How far below a member its list is looked for.
const MAX_DEPTH: usize = 10;
/// What follows a list goes with its header, so it must be no more than a flourish.
const MAX_TAIL_WORDS: usize = 16;

const FUNCTIONS: &str = "arrow_function|function_expression|anonymous_function|function_definition\
    |lambda|lambda_expression|lambda_literal|closure_expression|func_literal";

pub struct List<'t> {
    pub body: Body<'t>,
    pub separator: Separator,
    /// That of its entries.
    pub form: Form,
    pub is_literal: bool,
    /// Tells a list from one of another kind, in another place, or passed to another function.
    pub sort: u64,
    node: Node<'t>,
}

impl<'t> List<'t> {
    /// The list in `value`: a literal before a call's arguments, one of several lines before one of
    /// a single line, and otherwise the last.
    pub fn of(language: &Language, text: &[u8], value: Node<'t>) -> Option<Self> {
        let lists = &language.lists;
        let (node, opener) = find(lists, text, value, 0)?;
        let tail = text.get(node.end_byte()..value.end_byte())?;
        if tail.contains(&b'{') || text::words(tail).count() > MAX_TAIL_WORDS {
            return None;
        }
        let cursor = &mut node.walk();
        let inside = node.children(cursor).skip_while(|&child| child != opener);
        let mut entries = flatten(language, text, inside.skip(1));
        entries.pop();

        let is = |kinds| is_one_of(kinds, node.kind());
        let (is_literal, is_spaced) = (!is(lists.arguments), is(lists.spaced));
        let head = &text[value.start_byte()..opener.end_byte()];
        // `[0; 8]` has no entries, and the parts of `(1, 4, 2)` are one value.
        let is_record = is_literal && head.ends_with(b"(");
        let is_one_value = |entry: &Node| {
            entry.kind() == ";" || (is_record && text[entry.start_byte()].is_ascii_digit())
        };
        if !is_spaced && entries.iter().any(is_one_value) {
            return None;
        }
        if !is_literal && passes_a_function(node) {
            return None;
        }
        let callee = text::words(head).last().filter(|_| !is_literal);
        let place = head.iter().filter(|byte| b"([{".contains(byte)).count();
        let sort = [node.kind().as_bytes(), callee.unwrap_or_default()].concat();
        Some(Self {
            body: Body::after(text, opener, entries),
            separator: if is_spaced {
                Separator::None
            } else {
                Separator::Comma
            },
            form: match is_literal {
                true if is(lists.objects) => Form::Member,
                true => Form::Entry,
                false => Form::Argument,
            },
            is_literal,
            sort: xxh3_64_with_seed(&sort, place as u64),
            node,
        })
    }

    pub fn kind(&self) -> &'t str {
        self.node.kind()
    }

    /// Whether a named entry of this list holds a literal. An entry with no name, such as a route,
    /// is one node unless there is such a list to add to.
    pub fn nests(&self, language: &Language, text: &[u8]) -> bool {
        let lists = &language.lists;
        let rules = if self.form == Form::Member {
            language.rules
        } else {
            lists.rules
        };
        let is_named = |&&entry: &&Node| {
            rules
                .iter()
                .any(|rule| fits(entry, rule.syntax, rule.when, text))
        };
        let is_literal = |node: Node| {
            is_one_of(lists.literals, node.kind()) || is_one_of(lists.spaced, node.kind())
        };
        let mut named = self.body.members.iter().filter(is_named);
        named.any(|&entry| descendants(entry).any(is_literal))
    }
}

/// `memo(() => { ... })` is a function by another name.
fn passes_a_function(arguments: Node) -> bool {
    let is_function = |entry: Node| {
        let inner = entry
            .named_child(0)
            .filter(|_| entry.kind().ends_with("argument"));
        is_one_of(FUNCTIONS, inner.unwrap_or(entry).kind())
    };
    arguments.children(&mut arguments.walk()).any(is_function)
}

/// A list and its opening bracket.
fn find<'t>(
    lists: &Lists,
    text: &[u8],
    node: Node<'t>,
    depth: usize,
) -> Option<(Node<'t>, Node<'t>)> {
    let is = |kinds| is_one_of(kinds, node.kind());
    let is_arguments = is(lists.arguments);
    if (is_arguments || is(lists.literals) || is(lists.spaced))
        && let Some(opener) = opener(text, node)
    {
        // Between braces, a macro may take whole functions.
        return (!is_arguments || opener.kind() != "{").then_some((node, opener));
    }
    if depth == MAX_DEPTH || !(is_arguments || is(lists.holders)) {
        return None;
    }
    let key = node.child_by_field_name("key");
    let cursor = &mut node.walk();
    node.named_children(cursor)
        .filter(|&child| Some(child) != key)
        .filter_map(|child| find(lists, text, child, depth + 1))
        .max_by_key(|(list, _)| {
            let is_tall = list.start_position().row < list.end_position().row;
            let is_literal = !is_one_of(lists.arguments, list.kind());
            (
                is_literal,
                is_tall && (is_literal || !passes_a_function(*list)),
            )
        })
}

fn opener<'t>(text: &[u8], list: Node<'t>) -> Option<Node<'t>> {
    let source = |node: Node| text.get(node.byte_range()).unwrap_or_default().trim_ascii();
    let cursor = &mut list.walk();
    let closer = list.children(cursor).last()?;
    let opener = list.children(cursor).find(|&child| {
        matches!(
            source(child),
            [b'(' | b'[' | b'{'] | [b'#', b'['] | [b'%', _, b'(' | b'[' | b'{']
        )
    })?;
    matches!(source(closer), [b')' | b']' | b'}']).then_some(opener)
}
