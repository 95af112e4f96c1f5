//! Past the limits, a file is plain text or one node. Nothing crashes on the way there.

use leasefs_syntax::nodes::MAX_PARSED_BYTES;
use leasefs_syntax::verdict::{Reason, changes};

use crate::cases::samples;
use crate::world::{AUTH, Refusal, World, names, next, replaced, version};

#[test]
fn a_file_past_a_limit_is_plain_text_or_one_node() {
    let keys: Vec<String> = (0..50_001).map(|key| format!("\"{key}\":0")).collect();
    let files = [
        (
            "large.json",
            format!("[{}0]", "0,".repeat(MAX_PARSED_BYTES)),
        ),
        ("dense.json", format!("[{}0]", "0,".repeat(900_000))),
        ("many.json", format!("{{{}}}", keys.join(","))),
        ("deep.json", "[".repeat(10_000) + &"]".repeat(10_000)),
        ("deep.md", ">".repeat(300) + " quoted\n"),
        ("list.md", "- ".repeat(300) + "item\n"),
        (
            "deep.yaml",
            (0..300).map(|depth| " ".repeat(depth) + "a:\n").collect(),
        ),
        ("binary.py", "x = 1\n\0".to_owned()),
    ];
    for (path, text) in files {
        let is_whole = matches!(path, "large.json" | "binary.py");
        let file = version(path, &text);
        let [node] = file.nodes() else {
            panic!("{path} has {} nodes", file.nodes().len());
        };
        assert!(node.address.starts_with("file:"), "{path}");
        assert_eq!(node.kind == "file", is_whole, "{path}");
    }
}

#[test]
fn text_that_takes_too_much_memory_to_parse_merges_as_plain_text() {
    let rows = format!("[{}0],\n", "0,".repeat(500)).repeat(1_890);
    let junk = ("a<b<c<(d,{e[f::g<".repeat(40) + "\n").repeat(2_000);
    for (path, bulk) in [("dense.json", rows), ("junk.cpp", junk)] {
        let text = format!("first 1\n{bulk}last 1\n");
        let mut world = World::new(path, &text);
        assert!(
            world.current().nodes()[0].address.starts_with("file:"),
            "{path}"
        );
        world.read("bob");
        world.edit("alice", "first 1", "first 2").unwrap();
        let saved = replaced(&text, "last 1", "last 2");
        world.save("bob", &saved).unwrap();
        assert!(
            world.text() == replaced(&saved, "first 1", "first 2"),
            "{path}"
        );
    }
}

#[test]
fn a_journal_of_any_length_takes_two_appends() {
    for lines in [20_000, 300_000] {
        let text = "{\"step\": 0}\n".repeat(lines);
        let mut world = World::new("steps.jsonl", &text);
        world.read("alice");
        world.read("bob");
        world
            .save("alice", text.clone() + "{\"step\": 1}\n")
            .unwrap();
        world.save("bob", text.clone() + "{\"step\": 2}\n").unwrap();
        assert_eq!(
            &world.text()[text.len()..],
            "{\"step\": 1}\n{\"step\": 2}\n"
        );
    }
}

#[test]
fn a_text_past_the_limit_is_edited_beside_a_peers_appended_line() {
    let text = String::from_iter((0..25_000).map(|it| format!("line {it}\n")));
    for is_fresh in [false, true] {
        let mut world = World::new("long.txt", &text);
        world.read("bob");
        world
            .edit("alice", "24999\n", "24999\nfrom alice\n")
            .unwrap();
        let copy = if is_fresh {
            world.read("bob")
        } else {
            text.clone()
        };
        world
            .save("bob", replaced(&copy, "line 5\n", "five\n"))
            .unwrap();
        world
            .edit("carol", "alice\n", "alice\nfrom carol\n")
            .unwrap();
        world.edit("alice", "from alice", "by alice").unwrap();
        world.edit("bob", "line 6\n", "six\n").unwrap();
        assert!(world.edit("carol", "line 7\n", "seven\n").is_err());
        let start = replaced(&text, "line 5\nline 6\n", "five\nsix\n");
        assert!(world.text() == start + "by alice\nfrom carol\n");
    }
}

#[test]
fn a_merge_across_the_limit_is_refused_for_its_size() {
    let text = String::from_iter((0..19_999).map(|it| format!("line {it}\n")));
    let mut world = World::new("long.txt", &text);
    world.read("bob");
    world.edit("alice", "19998\n", "19998\na\nb\nc\n").unwrap();
    let refusal = world
        .save("bob", replaced(&text, "line 9\n", "nine\n"))
        .err();
    assert_eq!(refusal, Some(Refusal::Conflict(Reason::TooLarge)));
}

#[test]
fn deep_nesting_crashes_no_grammar() {
    let openers = [
        ("(", ")"),
        ("{\"a\":", "}"),
        ("\"${", "}\""),
        ("\"#{", "}\""),
        ("cat <<A ", "\nA"),
        ("f\"{", "}\""),
    ];
    for (name, sample) in samples() {
        for (open, close) in openers {
            let text = [&sample[..], &open.repeat(1_200), &close.repeat(1_200)].concat();
            let nested = version(&name, &text);
            assert!(
                nested
                    .nodes()
                    .last()
                    .is_some_and(|node| node.range.end <= text.len()),
                "{name} {open}"
            );
        }
    }
}

#[test]
fn every_grammar_returns_from_a_text_cut_off_anywhere() {
    let annotated = (
        "a.kt".to_owned(),
        "class A {\n  val a = 1\n  @Inject(1) val b = 2\n}\n".to_owned(),
    );
    for (name, sample) in samples().into_iter().chain([annotated]) {
        let mut cut = version(&name, "");
        for end in (0..sample.len()).step_by(3) {
            cut = next(&cut, &sample.as_bytes()[..end]);
            assert!(
                cut.nodes()
                    .is_sorted_by(|a, b| a.range.end <= b.range.start),
                "{name} cut at {end}"
            );
        }
    }
}

#[test]
fn a_minified_file_still_has_its_functions() {
    let text: String = (0..2_000)
        .map(|n| format!("function f{n}(a){{return a+{n}}}"))
        .collect();
    let first = version("a.min.js", &text);
    assert_eq!(
        names(&changes(
            &first,
            &next(&first, replaced(&text, "a+77}", "a-77}"))
        )),
        ["f77"]
    );
}

#[test]
fn a_stale_save_that_crosses_a_limit_loses_nothing() {
    let mut world = World::new("auth.py", AUTH);
    world.read("bob");
    world
        .edit("alice", "def login", "def ping():\n    pass\n\n\ndef login")
        .unwrap();
    let refusal = world.save("bob", format!("{AUTH}\0")).err();
    assert_eq!(refusal, Some(Refusal::Conflict(Reason::WouldBreakSyntax)));
}

#[test]
fn a_long_import_list_merges() {
    let names: String = (0..30_000).map(|n| format!("    n{n},\n")).collect();
    let text = format!("from a import (\n{names})\n");
    let mut world = World::new("a.py", &text);
    world.read("bob");
    world.edit("alice", "n5,", "z5,").unwrap();
    let first = world.text();
    world.save("bob", replaced(&text, "n7,", "z7,")).unwrap();
    assert!(world.text() == replaced(&first, "n7,", "z7,"));
}
