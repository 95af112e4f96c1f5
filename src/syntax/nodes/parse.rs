//! Runs tree-sitter, incrementally and within limits.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{InputEdit, Node, ParseOptions, ParseState, Parser, Point, Tree};

use super::language::Language;
use super::select::descendants_within;
use super::text::{self, Hunk};
use super::{MAX_PARSED_BYTES, component, memory};

const MAX_PARSE_TIME: Duration = Duration::from_secs(3);
/// Ordinary code takes about 48 times its length, and dense data or junk far more.
const MAX_PARSE_MEMORY: isize = 64 << 20;
/// The Markdown and YAML scanners have room for about 250 open blocks.
const MAX_OPEN_BLOCKS: usize = 200;
/// Beyond this many bytes between the first and last difference, a line diff is cheaper than
/// parsing all that lies between.
const WIDE_EDIT: usize = 2048;

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(memory::parser());
}

/// Parses `text`, reusing the tree of an `earlier` text. `None` means that it is past a limit.
pub fn parse(language: &Language, text: &[u8], earlier: Option<(Tree, &[u8])>) -> Option<Tree> {
    let too_deep = || text::lines(text).any(|line| open_blocks(line) > MAX_OPEN_BLOCKS);
    if text.len() > MAX_PARSED_BYTES
        || text::is_binary(text)
        || (language.shallow_scanner && too_deep())
    {
        return None;
    }
    let edited = earlier.map(|(tree, old)| edit(language, tree, old, text));
    let text = &*input(language, text);
    let deadline = Instant::now() + MAX_PARSE_TIME;
    let ceiling = memory::balance() + MAX_PARSE_MEMORY;
    let is_within_limits = || memory::balance() < ceiling && Instant::now() < deadline;
    let mut progress = |_: &ParseState| match is_within_limits() {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    PARSER.with_borrow_mut(|parser| {
        parser.set_language(&(language.grammar)()).ok()?;
        let options = ParseOptions::new().progress_callback(&mut progress);
        let read = &mut |at: usize, _| text.get(at..).unwrap_or_default();
        let tree = parser.parse_with_options(read, edited.as_ref(), Some(options));
        if tree.is_none() {
            // A parser that was stopped keeps all its work, in case it is resumed.
            *parser = memory::parser();
        }
        tree
    })
}

pub fn top_level(tree: &Tree) -> Vec<Node<'_>> {
    let root = tree.root_node();
    root.children(&mut root.walk()).collect()
}

pub fn count_errors(tree: &Tree) -> usize {
    let root = tree.root_node();
    let faults = descendants_within(root, |node| node.has_error() && !node.is_error())
        .filter(|node| node.is_error() || node.is_missing());
    // A missing token that the grammar hides has no node to count.
    faults.count().max(root.has_error().into())
}

/// `text` with a line end after its last line. Without one, several grammars find an error and
/// Kotlin's scanner never returns.
pub fn ended(text: &[u8]) -> Cow<'_, [u8]> {
    match text {
        [] | [.., b'\n'] => Cow::Borrowed(text),
        _ => Cow::Owned([text, b"\n"].concat()),
    }
}

/// What the grammar gets to see of `text`, at the same offsets.
fn input<'t>(language: &Language, text: &'t [u8]) -> Cow<'t, [u8]> {
    match language.is_component {
        true => Cow::Owned(component::scripts(&ended(text))),
        false => ended(text),
    }
}

/// An upper bound on how many blocks the indentation and markers of `line` can keep open.
fn open_blocks(line: &[u8]) -> usize {
    let margin = line
        .iter()
        .take_while(|byte| b" \t>-+*?:.)0123456789".contains(byte));
    let mut depth = 0;
    let mut inner_space = false;
    let mut marked = false;
    for &byte in margin {
        depth += match byte {
            b'>' => 1,
            b' ' | b'\t' if inner_space => 0,
            b'\t' => 2,
            b' ' => 1,
            _ => 0,
        };
        marked |= !b" \t>".contains(&byte);
        inner_space = marked && byte.is_ascii_whitespace();
    }
    depth
}

/// Marks in `tree` what differs, so that a later parse of `new` can reuse the rest.
pub fn edit(language: &Language, mut tree: Tree, old: &[u8], new: &[u8]) -> Tree {
    let (old, new) = (&*input(language, old), &*input(language, new));
    let outer = text::outer_hunk(old, new);
    let hunks = match outer.old.len().min(outer.new.len()) > WIDE_EDIT {
        true => text::line_hunks(old, new),
        false => vec![outer],
    };
    // Each edit is given in the coordinates that the edits before it left.
    let (mut at, mut point) = (0, Point::default());
    for Hunk {
        old: removed,
        new: added,
    } in hunks
    {
        point = advance(point, &new[at..added.start]);
        at = added.start;
        tree.edit(&InputEdit {
            start_byte: at,
            old_end_byte: at + removed.len(),
            new_end_byte: added.end,
            start_position: point,
            old_end_position: advance(point, &old[removed]),
            new_end_position: advance(point, &new[added]),
        });
    }
    tree
}

fn advance(from: Point, over: &[u8]) -> Point {
    match text::newlines(over) {
        0 => Point::new(from.row, from.column + over.len()),
        rows => Point::new(
            from.row + rows,
            over.len() - text::line_start(over, over.len()),
        ),
    }
}
