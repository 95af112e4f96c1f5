//! A save is judged while it is written, because many programs ignore an error from `close`.

use std::collections::BTreeSet;

use leasefs_syntax::verdict::Reason;

use crate::cases::cases;
use crate::saves::{FIX, after_the_fix};
use crate::world::{AUTH, World, replaced, short};

/// The ways in which programs cut a text into writes.
pub fn writers(text: &str) -> [(&'static str, Vec<&[u8]>); 3] {
    let bytes = text.as_bytes();
    [
        ("one write", vec![bytes]),
        (
            "by line",
            bytes.split_inclusive(|&byte| byte == b'\n').collect(),
        ),
        ("seven bytes", bytes.chunks(7).collect()),
    ]
}

#[track_caller]
fn assert_proves(world: &World, draft: &str, expected: &[&str]) {
    let expected: BTreeSet<String> = expected.iter().map(|name| name.to_string()).collect();
    for (writer, writes) in writers(draft) {
        assert_eq!(
            world.write("bob", writes),
            Ok(expected.clone()),
            "{writer}:\n{draft}"
        );
    }
}

#[test]
fn an_edit_is_proven_before_the_close_and_nothing_else_is() {
    let mut world = World::new("auth.py", AUTH);
    world.read("bob");
    let login = "def login(service, user, password):\n    return service.authenticate(user, password) and \"welcome\"\n\n\n";
    let edits: &[(&str, &str, &[&str])] = &[
        ("+= 1", "+= 2", &["UserService.authenticate"]),
        ("goodbye", "farewell", &["logout"]),
        (
            "\"goodbye\"\n",
            "\"goodbye\"\n    print(user)\n",
            &["logout"],
        ),
        ("def logout", "def leave", &["logout"]),
        (
            "class UserService:",
            "class UserService(Base):",
            &["UserService"],
        ),
        ("\"welcome\"", "(\"welcome\"", &["login"]),
        (login, "", &["login"]),
        ("\"goodbye\"", "(\n        'goodbye'\n    )", &[]),
        (
            "def login",
            "def logout_all(users):\n    return 0\n\n\ndef login",
            &[],
        ),
        (
            "\"goodbye\"\n",
            "\"goodbye\"\n\n\ndef ping():\n    return 1\n",
            &[],
        ),
        ("import os\n", "import os\nimport re\n", &[]),
    ];
    for (old, new, expected) in edits {
        assert_proves(&world, &replaced(AUTH, old, new), expected);
    }
}

#[test]
fn a_stale_copy_proves_only_its_own_edit() {
    let (mut world, _) = after_the_fix();
    assert_proves(&world, &replaced(AUTH, "goodbye", "ciao"), &["logout"]);
    for (_, writes) in writers(&replaced(AUTH, "+= 1", "+= 2")) {
        assert_eq!(world.write("bob", writes), Err(Reason::Stale));
    }
    world.read("bob");
    assert_proves(&world, &replaced(AUTH, "goodbye", "ciao"), &["logout"]);
    for (_, writes) in writers(&replaced(AUTH, "+= 1", "+= 2")) {
        assert_eq!(
            world.write("bob", writes),
            Err(Reason::RestoresReplacedLines)
        );
    }
}

#[test]
fn a_deliberate_revert_is_proven_at_the_last_write() {
    let (mut world, fixed) = after_the_fix();
    world.read("bob");
    assert_proves(
        &world,
        &replaced(&fixed, FIX.1, FIX.0),
        &["UserService.authenticate"],
    );
}

#[test]
fn a_cut_off_tail_waits_but_one_write_of_other_code_does_not() {
    let mut world = World::new("auth.py", AUTH);
    world.read("bob");
    let edited = replaced(AUTH, "= 30", "= 5");
    for end in 0..edited.len() {
        let proven = world.write("bob", [&edited.as_bytes()[..end]]).unwrap();
        assert!(
            proven.iter().all(|name| name == "TIMEOUT"),
            "{proven:?} from {}",
            &edited[..end]
        );
    }
    assert!(
        world
            .write("bob", [&b"x = 1\n"[..]])
            .unwrap()
            .contains("logout")
    );
}

#[test]
fn a_whole_file_is_proven_changed_by_its_first_differing_byte() {
    let mut world = World::new("notes.patch", "one\ntwo\nthree\n");
    world.read("bob");
    assert_proves(&world, "one\n2\n", &["file:notes.patch"]);
    assert_proves(&world, "one\ntwo\nthree\nfour", &["file:notes.patch"]);
    assert_proves(&world, "one\ntwo\n", &[]);
}

#[test]
fn an_edit_of_plain_text_is_proven_before_the_close() {
    let text = "cups==1\nIt counts.\nIt is small.\nurns==1\n";
    let mut world = World::new("notes.txt", text);
    world.read("bob");
    assert_proves(&world, &replaced(text, "small", "tiny"), &["@It is small"]);
    assert_proves(&world, &replaced(text, "urns==1", "urns==2"), &["urns"]);
    assert_proves(&world, &replaced(text, "It counts", "New.\nIt counts"), &[]);
    assert_eq!(world.write("bob", [&b"other\n"[..]]).unwrap().len(), 4);
}

#[test]
fn in_every_merge_case_the_writes_prove_what_the_whole_save_does() {
    let mut mismatches = Vec::new();
    for case in cases() {
        let mut world = World::new(&case.name, &case.base);
        world.read("alice");
        world.read("bob");
        world.save("alice", &case.first).unwrap();
        let expected = match world.judge("bob", case.second.as_bytes()) {
            Ok(landing) => {
                let existing = landing
                    .changes
                    .into_iter()
                    .filter_map(|change| change.old_address);
                Ok(existing.map(|address| short(&address)).collect())
            }
            Err(conflict) => Err(conflict.reason),
        };
        for (writer, writes) in writers(&case.second) {
            let proven = world.write("bob", writes);
            if proven != expected {
                let folder = case.folder.display();
                mismatches.push(format!("{folder}, {writer}: {proven:?}, not {expected:?}"));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
