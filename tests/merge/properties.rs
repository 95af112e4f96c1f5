//! Random edits of every sample, plain text included, by two sessions that read the same text.

use std::ops::Range;

use leasefs_syntax::nodes::Version;
use leasefs_syntax::verdict::changes;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::cases::samples;
use crate::model::config;
use crate::world::{FORMS, World, next, version};

/// What replaces a range of the sample.
type Edit = (Range<usize>, String);

fn applied(text: &str, edits: &[&Edit]) -> String {
    let mut edits = edits.to_vec();
    edits.sort_by_key(|(range, _)| range.start);
    let mut text = text.to_owned();
    for (range, new) in edits.into_iter().rev() {
        text.replace_range(range.clone(), new);
    }
    text
}

/// The ends of the words in `range`.
fn word_ends(text: &str, range: Range<usize>) -> Vec<usize> {
    let is_letter = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphabetic);
    range
        .filter(|&at| is_letter(at) && !is_letter(at + 1))
        .map(|at| at + 1)
        .collect()
}

/// An edit that adds `mark` to a word of the node at `place`, or that repeats the node's lines
/// with such a word. `None` unless it changes or adds just one node, and that holds no others.
fn edit(
    base: &Version,
    text: &str,
    place: usize,
    (word, repeats): (Index, bool),
    mark: &str,
) -> Option<Edit> {
    let node = &base.nodes()[place];
    let ends = word_ends(text, node.range.clone());
    let at = *ends.get(word.index(ends.len().max(1)))?;
    let start = text[..node.range.start].rfind('\n').map_or(0, |at| at + 1);
    let end = node.range.end + text[node.range.end..].find('\n')? + 1;
    let edit = match repeats {
        true => (
            start..start,
            [&text[start..at], mark, &text[at..end]].concat(),
        ),
        false => (at..at, mark.to_owned()),
    };
    let after = next(base, applied(text, &[&edit]));
    let [change] = &changes(base, &after)[..] else {
        return None;
    };
    let is_clean = after.syntax_errors() == base.syntax_errors()
        && change.before.is_none() == repeats
        && (repeats || change.id == node.id)
        && base.with_entries(&node.id).len() == 1
        && !change.address.contains('#');
    is_clean.then_some(edit)
}

fn disjoint_edits_land(name: &str, text: &str, choices: &[(Index, (Index, bool))]) {
    let base = version(name, text);
    let mut edits: Vec<(usize, Edit)> = Vec::new();
    for (node, choice) in choices {
        let place = node.index(base.nodes().len());
        if edits.len() < 2 && edits.iter().all(|(taken, _)| *taken != place) {
            let mark = ["Qa", "Qb"][edits.len()];
            edits.extend(edit(&base, text, place, *choice, mark).map(|edit| (place, edit)));
        }
    }
    let [(_, one), (_, other)] = &edits[..] else {
        panic!("{name} has no two nodes to edit");
    };
    let orders = [[one, other], [other, one]];
    for (form, order) in FORMS
        .iter()
        .flat_map(|form| orders.map(|order| (form, order)))
    {
        // YAML has no tabs.
        if name.ends_with(".yaml") && form(text).contains('\t') {
            continue;
        }
        let mut world = World::new(name, form(text));
        world.read("alice");
        world.read("bob");
        let [first, second] = order.map(|edit| form(&applied(text, &[edit])));
        world.save("alice", &first).unwrap();
        assert_eq!(world.text(), first);
        let outcome = world.save("bob", second).map(|_| world.text());
        // The same bytes as both edits made by hand, so each side's lines are there just once.
        assert_eq!(
            outcome,
            Ok(form(&applied(text, &order))),
            "{name}: {order:?}"
        );
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { max_shrink_iters: 0, ..config(4) })]

    #[test]
    fn edits_of_two_nodes_land_in_either_order(choices in prop::collection::vec(any::<(Index, (Index, bool))>(), 200)) {
        for (name, text) in samples() {
            disjoint_edits_land(&name, &text, &choices);
        }
    }
}
