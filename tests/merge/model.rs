//! Random sessions against a model in which a file is a map from functions to values.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::cases::samples;
use crate::prefixes::writers;
use crate::world::{Session, World};

const SESSIONS: [Session; 3] = ["alice", "bob", "carol"];

/// A file name, what surrounds the members, what separates them, and a member with NAME and VALUE.
const FORMS: [(&str, &str, &str, &str); 10] = [
    (
        "a.txt",
        "MEMBERS\n",
        "\n",
        "NAME:\n  KEY KEY KEY KEY KEY KEY\n  VALUE",
    ),
    (
        "list.py",
        "A = {\nMEMBERS\n}\n",
        ",\n",
        "    'NAME': 'KEY KEY KEY KEY KEY KEY VALUE'",
    ),
    (
        "a.lua",
        "MEMBERS\n",
        "\n\n",
        "function NAME()\n  KEY(KEY, KEY, KEY, KEY, KEY)\n  return VALUE\nend",
    ),
    (
        "a.vue",
        "<script>\nMEMBERS\n</script>\n",
        "\n\n",
        "function NAME() {\n  KEY(KEY, KEY, KEY, KEY, KEY);\n  return VALUE;\n}",
    ),
    (
        "a.py",
        "class A:\n    \"\"\"Doc.\"\"\"\n\nMEMBERS\n",
        "\n\n",
        "    def NAME(self):\n        KEY(KEY, KEY, KEY, KEY, KEY)\n        return VALUE",
    ),
    (
        "a.rs",
        "impl A {\nMEMBERS\n}\n",
        "\n\n",
        "    fn NAME() {\n        KEY(KEY, KEY, KEY, KEY, KEY);\n        VALUE\n    }",
    ),
    (
        "a.js",
        "module.exports = {\nMEMBERS\n};\n",
        ",\n",
        "  NAME() { return KEY(KEY, KEY, KEY, KEY, KEY, VALUE); }",
    ),
    (
        "a.go",
        "package a\n\nMEMBERS\n",
        "\n\n",
        "func NAME() {\n\tKEY(KEY, KEY, KEY, KEY, KEY)\n\tuse(VALUE)\n}",
    ),
    (
        "a.json",
        "{\nMEMBERS\n}\n",
        ",\n",
        "  \"NAME\": \"KEY KEY KEY KEY KEY KEY VALUE\"",
    ),
    (
        "a.yaml",
        "top:\nMEMBERS\n",
        "\n",
        "  NAME: KEY KEY KEY KEY KEY KEY VALUE",
    ),
];

/// Each function's name and value, under a key that never changes.
type Functions = BTreeMap<usize, (usize, usize)>;

#[derive(Clone, Debug)]
enum Step {
    Read,
    /// Opens the file without the session's copy getting any newer.
    Grep,
    Release,
    Edit(usize),
    Rename(usize),
    Delete(usize),
    Add,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        3 => Just(Step::Read),
        1 => Just(Step::Grep),
        3 => Just(Step::Release),
        4 => (0..8usize).prop_map(Step::Edit),
        1 => (0..8usize).prop_map(Step::Rename),
        1 => (0..8usize).prop_map(Step::Delete),
        2 => Just(Step::Add),
    ];
    prop::collection::vec((0..SESSIONS.len(), step), 1..30)
}

fn render(form: usize, functions: &Functions) -> String {
    let (_, file, separator, member) = FORMS[form];
    let fill = |(key, (name, value)): (&usize, &(usize, usize))| {
        member
            .replace("KEY", &format!("k{key}"))
            .replace("NAME", &format!("n{name}"))
            .replace("VALUE", &format!("v{value}"))
    };
    file.replace(
        "MEMBERS",
        &functions
            .iter()
            .map(fill)
            .collect::<Vec<_>>()
            .join(separator),
    )
}

/// Reads the functions back by their words alone.
fn read_back(text: &str) -> Functions {
    let (mut functions, mut name, mut key) = (Functions::new(), 0, 0);
    for word in text.split(|letter: char| !letter.is_alphanumeric()) {
        match word
            .split_at_checked(1)
            .map(|(sort, number)| (sort, number.parse()))
        {
            Some(("n", Ok(number))) => name = number,
            Some(("k", Ok(number))) => key = number,
            Some(("v", Ok(value))) => {
                assert_eq!(functions.insert(key, (name, value)), None, "{text}")
            }
            _ => {}
        }
    }
    functions
}

fn play(form: usize, steps: Vec<(usize, Step)>) {
    let mut disk: Functions = (0..4).map(|key| (key, (key, 0))).collect();
    let mut world = World::new(FORMS[form].0, render(form, &disk));
    let mut copies = SESSIONS.map(|session| read_back(&world.read(session)));
    // What each session last opened or wrote, which a grep makes newer than its copy.
    let mut bases = copies.clone();
    let mut holders: BTreeMap<usize, usize> = BTreeMap::new();
    for (fresh, (who, step)) in (100..).zip(steps) {
        let session = SESSIONS[who];
        let mut draft = copies[who].clone();
        // The first function is never touched, so that no file is ever empty.
        let pick = |at: usize| *draft.keys().skip(1).cycle().nth(at).unwrap_or(&fresh);
        let key = match step {
            Step::Read | Step::Grep => {
                bases[who] = read_back(&world.read(session));
                if matches!(step, Step::Read) {
                    copies[who] = bases[who].clone();
                }
                continue;
            }
            Step::Release => {
                world.release(session);
                holders.retain(|_, holder| *holder != who);
                continue;
            }
            Step::Edit(at) | Step::Rename(at) | Step::Delete(at) => pick(at),
            Step::Add => fresh,
        };
        let before = draft.entry(key).or_insert((fresh, fresh));
        match step {
            Step::Rename(_) => before.0 = fresh,
            Step::Delete(_) if key != fresh => drop(draft.remove(&key)),
            _ => before.1 = fresh,
        }
        let is_stale = copies[who].get(&key) != disk.get(&key) && draft.get(&key) != disk.get(&key);
        let is_held = holders.get(&key).is_some_and(|holder| *holder != who)
            && draft.get(&key) != disk.get(&key);
        // After a grep, a stale change of the very thing a peer changed looks like a fresh one, and
        // one that changes nothing new looks like a revert. No rule can tell, so none is tested.
        if copies[who] != bases[who] && copies[who].get(&key) != disk.get(&key) {
            continue;
        }

        let text = render(form, &draft);
        let touched = [&draft, &disk]
            .map(|functions| functions.get(&key).map(|(name, _)| format!("n{name}")));
        // An old copy with something appended passes through a deliberate revert on the way.
        let looks_like_a_revert = copies[who] != bases[who] && key == fresh;
        for (writer, writes) in
            writers(&text)
                .into_iter()
                .take(if looks_like_a_revert { 1 } else { 3 })
        {
            match world.write(session, writes) {
                Ok(proven) => {
                    let is_touched = |name: &String| {
                        touched
                            .iter()
                            .flatten()
                            .any(|touched| name.ends_with(touched))
                    };
                    assert!(
                        proven.iter().all(is_touched),
                        "{writer} proved {proven:?} of\n{text}\nover\n{}",
                        world.text()
                    );
                }
                Err(reason) => assert!(
                    is_stale,
                    "{writer} was refused as {reason:?}:\n{text}\nover\n{}",
                    world.text()
                ),
            }
        }
        let outcome = world.save(session, &text).map(drop);
        assert_eq!(
            outcome.is_err(),
            is_stale || is_held,
            "{outcome:?} for\n{text}\nover\n{}",
            world.text()
        );
        if outcome.is_ok() {
            if draft.get(&key) != disk.get(&key) {
                holders.insert(key, who);
            }
            disk.remove(&key);
            disk.extend(draft.get(&key).map(|function| (key, *function)));
            (copies[who], bases[who]) = (draft.clone(), draft);
        }
        assert_eq!(read_back(&world.text()), disk, "after saving\n{text}");
        assert_eq!(world.current().syntax_errors(), 0);
    }
}

/// Cuts out a stretch of `text` and puts a copy of another in its place.
fn mangle(text: &[u8], [cut, cut_length, copy, copy_length]: [usize; 4]) -> Vec<u8> {
    let stretch = |start: usize, length: usize| {
        let start = start % (text.len() + 1);
        start..text.len().min(start + length % 60)
    };
    let cut = stretch(cut, cut_length);
    [
        &text[..cut.start],
        &text[stretch(copy, copy_length)],
        &text[cut.end..],
    ]
    .concat()
}

pub fn config(cases: u32) -> Config {
    let number = |name| {
        std::env::var(name)
            .ok()
            .and_then(|value| value.parse::<u32>().ok())
    };
    Config {
        cases: number("MODEL_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(number("MODEL_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn no_landed_edit_disappears_and_no_refused_one_appears(form in 0..FORMS.len(), steps in steps()) {
        play(form, steps);
    }

    #[test]
    fn a_lone_writer_gets_exactly_its_own_bytes(sample in 0..100usize, edits in prop::collection::vec(any::<([usize; 4], bool)>(), 1..8)) {
        let samples = samples();
        let (name, original) = &samples[sample % samples.len()];
        let mut world = World::new(name, original);
        for (edit, from_original) in edits {
            let text = mangle(if from_original { original.as_bytes() } else { world.current().text() }, edit);
            prop_assert!(world.write("alice", text.chunks(97)).is_ok());
            world.save("alice", &text).unwrap();
            prop_assert_eq!(&**world.current().text(), &text[..]);
            prop_assert!(world.current().nodes().is_sorted_by(|a, b| a.range.end <= b.range.start));
        }
    }

    #[test]
    fn a_merge_of_any_two_texts_keeps_the_new_word_of_each(sample in 0..100usize, edits in any::<[([usize; 4], usize); 2]>()) {
        let samples = samples();
        let (name, original) = &samples[sample % samples.len()];
        let mut world = World::new(name, original);
        world.read("alice");
        world.read("bob");
        let mut landed = Vec::new();
        for (session, (edit, at)) in SESSIONS.into_iter().zip(edits) {
            let mut text = if at % 2 == 0 { mangle(original.as_bytes(), edit) } else { original.clone().into_bytes() };
            let at = at % text.len();
            text.splice(at..at, session.bytes());
            landed.extend(world.save(session, text).map(|_| session));
        }
        for word in landed {
            prop_assert!(world.text().contains(word), "{} lacks {}", world.text(), word);
        }
    }
}
