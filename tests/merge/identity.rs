//! Ids outlive what happens to their nodes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs_syntax::nodes::{NodeId, Version, path_label};
use leasefs_syntax::verdict::changes;

use crate::cases::samples;
use crate::world::{AUTH, by_address, names, next, replaced, short, version};

fn id_of(version: &Version, name: &str) -> String {
    let node = version
        .nodes()
        .iter()
        .find(|node| short(&node.address) == name);
    short(
        &node
            .unwrap_or_else(|| panic!("no {name} in {:?}", version.nodes()))
            .id
            .0,
    )
}

#[test]
fn an_id_outlives_a_rename_with_an_edit_and_then_a_rewrite() {
    let renamed = replaced(
        &replaced(AUTH, "def authenticate(", "def check("),
        "+= 1",
        "+= 2",
    );
    let second = next(&version("auth.py", AUTH), &renamed);
    assert_eq!(
        id_of(&second, "UserService.check"),
        "UserService.authenticate"
    );

    let third = next(
        &second,
        "class UserService:\n    def check():\n        pass\n",
    );
    assert_eq!(
        id_of(&third, "UserService.check"),
        "UserService.authenticate"
    );
}

#[test]
fn renaming_a_class_changes_its_header_alone() {
    let first = version("auth.py", AUTH);
    let second = next(&first, replaced(AUTH, "UserService", "Users"));
    assert_eq!(id_of(&second, "Users.lookup"), "UserService.lookup");
    assert_eq!(names(&changes(&first, &second)), ["Users"]);
}

#[test]
fn statements_keep_their_ids_when_a_neighbour_is_added() {
    let first = version("a.js", "app.use(one);\napp.use(two);\n");
    let second = next(&first, "app.use(zero);\napp.use(one);\napp.use(two, 2);\n");
    assert_eq!(
        [id_of(&second, "@app.use#2"), id_of(&second, "@app.use#3")],
        ["@app.use", "@app.use#2"]
    );
}

#[test]
fn ids_follow_a_moved_file_and_can_be_restored() {
    let moved = version("auth.py", AUTH).moved(Path::new("users.py"), false, &mut by_address);
    let login = NodeId::from("py:auth.py::login");
    assert_eq!(&*moved.node(&login).unwrap().address, "py:users.py::login");

    let mut reloaded = version("users.py", AUTH);
    reloaded.relabel(&|address| (address == "py:users.py::login").then(|| login.clone()));
    assert!(
        reloaded
            .node_text(reloaded.node(&login).unwrap())
            .starts_with(b"def login")
    );
}

#[test]
fn only_a_new_name_new_parameters_or_deletion_breaks_callers() {
    let first = version("auth.py", AUTH);
    let edits = [
        ("def logout(", "def leave(", Some("logout")),
        ("def logout(user", "def logout(user, now", Some("logout")),
        (
            "def logout(user):\n    return \"goodbye\"\n",
            "",
            Some("logout"),
        ),
        ("goodbye", "ciao", None),
    ];
    for (old, new, broken) in edits {
        let changes = changes(&first, &next(&first, replaced(AUTH, old, new)));
        let found: Vec<_> = changes
            .iter()
            .map(|change| change.broken_name.as_deref())
            .collect();
        assert_eq!(found, [broken]);
    }
}

#[test]
fn calls_are_listed_by_bare_name_with_or_without_a_tree() {
    let auth = version("auth.py", AUTH);
    let calls = auth.calls();
    let pairs: Vec<_> = calls
        .iter()
        .map(|call| format!("{} {}", short(&call.from.0), call.callee))
        .collect();
    let expected = [
        "UserService.authenticate audit",
        "UserService.authenticate lookup",
        "UserService.lookup get",
        "login authenticate",
    ];
    assert_eq!(pairs, expected);
    auth.shed_tree();
    assert_eq!(auth.calls(), calls);
}

#[test]
fn labels_escape_what_cannot_be_printed() {
    let path = Path::new(OsStr::from_bytes(b"a b/\xff\n\\x0a\xc3\xa9.py"));
    assert_eq!(path_label(path), "a b/\\xff\\x0a\\\\x0a\u{e9}.py");
}

#[test]
fn an_outline_reached_by_edits_equals_one_read_afresh() {
    let outline = |version: &Version| -> Vec<_> {
        let nodes = version.nodes().iter();
        nodes
            .map(|node| (node.address.clone(), node.range.clone(), node.fingerprint))
            .collect()
    };
    let insertions = ["x", " ", "\n", ";", "(1)", "\n\n", ",", "#", "}"];
    for (name, sample) in samples() {
        let first = version(&name, &sample);
        for (at, insertion) in (0..sample.len()).step_by(5).zip(insertions.iter().cycle()) {
            let text = [&sample[..at], insertion, &sample[at..]].concat();
            let (edited, afresh) = (next(&first, &text), version(&name, &text));
            assert_eq!(
                edited.syntax_errors() > 0,
                afresh.syntax_errors() > 0,
                "{text}"
            );
            if afresh.syntax_errors() == 0 {
                assert_eq!(outline(&edited), outline(&afresh), "{text}");
            }
        }
    }
}
