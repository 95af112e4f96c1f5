//! A save from an old copy never undoes a peer's work.

use std::path::Path;
use std::sync::Arc;

use leasefs_syntax::nodes::Version;
use leasefs_syntax::verdict::{Context, Past, Reason, changes, judge};

use crate::world::{AUTH, Refusal, World, by_address, names, next, replaced, short};

pub const FIX: (&str, &str) = (
    "expected == password",
    "hmac.compare_digest(expected, password)",
);
const LOGOUT: &str = "\n\ndef logout(user):\n    return \"goodbye\"\n";
const PING: &str = "\n\ndef ping():\n    return 1\n";
const PONG: &str = "\n\ndef pong():\n    return 1\n";

/// Bob has read the file, and then Alice has fixed `authenticate`.
pub fn after_the_fix() -> (World, String) {
    let mut world = World::new("auth.py", AUTH);
    world.read("bob");
    world.edit("alice", FIX.0, FIX.1).unwrap();
    let fixed = world.text();
    (world, fixed)
}

fn conflict(reason: Reason) -> Option<Refusal> {
    Some(Refusal::Conflict(reason))
}

#[test]
fn a_stale_save_keeps_both_edits_whether_or_not_grep_ran_in_between() {
    for grepped in [false, true] {
        let (mut world, fixed) = after_the_fix();
        if grepped {
            world.read("bob");
        }
        let landing = world
            .save("bob", replaced(AUTH, "goodbye", "ciao"))
            .unwrap();
        assert_eq!(world.text(), replaced(&fixed, "goodbye", "ciao"));
        assert_eq!(names(&landing.changes), ["logout"]);
        let kept: Vec<_> = landing
            .kept
            .iter()
            .map(|kept| (short(&kept.address), kept.was_reread))
            .collect();
        assert_eq!(kept, [("UserService.authenticate".to_owned(), grepped)]);
    }
}

#[test]
fn saving_again_from_the_same_old_buffer() {
    let (mut world, fixed) = after_the_fix();
    for word in ["ciao", "adieu", "goodbye"] {
        world.save("bob", replaced(AUTH, "goodbye", word)).unwrap();
        assert_eq!(world.text(), replaced(&fixed, "goodbye", word));
    }
    world.read("bob");
    world
        .save("bob", replaced(AUTH, "goodbye", "later"))
        .unwrap();
    assert_eq!(world.text(), replaced(&fixed, "goodbye", "later"));
}

#[test]
fn a_stale_edit_of_a_changed_function_is_refused_until_reread() {
    let (mut world, _) = after_the_fix();
    world.release("alice");
    let refusal = world
        .judge("bob", replaced(AUTH, "+= 1", "+= 2").as_bytes())
        .unwrap_err();
    assert_eq!(refusal.reason, Reason::Stale);
    assert_eq!(
        refusal.address.as_deref(),
        Some("py:auth.py::UserService.authenticate")
    );
    assert!(
        refusal
            .diff
            .contains("+        allowed = hmac.compare_digest"),
        "{}",
        refusal.diff
    );
    world.edit("bob", "+= 1", "+= 2").unwrap();
}

#[test]
fn a_grep_does_not_launder_a_stale_edit_of_the_same_function() {
    let by_peer = [
        FIX,
        (
            "        return allowed",
            "        log(allowed)\n        return allowed",
        ),
        ("        self.audit(\"authenticate\", user)\n", ""),
        ("self.count", "self.total"),
    ];
    for (old, new) in by_peer {
        let mut world = World::new("auth.py", AUTH);
        world.read("bob");
        world.edit("alice", old, new).unwrap();
        world.release("alice");
        world.read("bob");
        let stale = replaced(AUTH, "count += 1", "count -= 1");
        assert_eq!(
            world.save("bob", stale).err(),
            conflict(Reason::RestoresReplacedLines),
            "{new}"
        );
        world.edit("bob", "+= 1", "-= 1").unwrap();
    }
}

#[test]
fn reworking_a_peers_line_after_reading_it_lands() {
    let (mut world, _) = after_the_fix();
    world.release("alice");
    world
        .edit(
            "bob",
            "hmac.compare_digest(expected, password)",
            "secrets.equal(expected, password)",
        )
        .unwrap();
}

#[test]
fn a_restarted_agent_with_an_old_copy_reverts_nothing() {
    let (mut world, fixed) = after_the_fix();
    world.release("alice");
    world
        .save("carol", replaced(AUTH, "goodbye", "ciao"))
        .unwrap();
    assert_eq!(world.text(), replaced(&fixed, "goodbye", "ciao"));
}

#[test]
fn a_deliberate_revert_is_an_edit_but_an_untouched_buffer_changes_nothing() {
    let (mut world, _) = after_the_fix();
    let landing = world.judge("bob", AUTH.as_bytes()).unwrap();
    assert!(Arc::ptr_eq(&landing.version, world.current()) && landing.changes.is_empty());

    assert_eq!(
        world.edit("bob", FIX.1, FIX.0).err(),
        Some(Refusal::Held("UserService.authenticate".into()))
    );
    world.release("alice");
    world.edit("bob", FIX.1, FIX.0).unwrap();
    assert_eq!(world.text(), AUTH);
}

#[test]
fn an_exact_save_or_one_after_the_window_has_no_echoes() {
    let (mut world, _) = after_the_fix();
    world.read("bob");
    let stale = replaced(AUTH, "goodbye", "ciao");
    for (exact, in_window) in [(true, true), (false, false)] {
        let landing = world.in_context("bob", |context| {
            let aged = |past: &Past| Past {
                version: past.version.clone(),
                in_window,
                ..*past
            };
            let history: Vec<Past> = context.history.iter().map(aged).collect();
            judge(
                &Context {
                    history: &history,
                    own_draft: None,
                    exact,
                },
                stale.as_bytes().into(),
                &mut by_address,
            )
        });
        assert_eq!(
            names(&landing.unwrap().changes),
            ["UserService.authenticate", "logout"]
        );
    }
}

#[test]
fn additions_at_one_place_both_land_the_earlier_first() {
    for grepped in [false, true] {
        let mut world = World::new("auth.py", AUTH);
        world.read("bob");
        world.read("alice");
        world.save("alice", [AUTH, PING].concat()).unwrap();
        if grepped {
            world.read("bob");
        }
        world.save("bob", [AUTH, PONG].concat()).unwrap();
        assert_eq!(world.text(), [AUTH, PING, PONG].concat());
    }
}

#[test]
fn one_name_with_two_texts_is_a_collision() {
    let added = replaced(
        AUTH,
        "def login",
        "def ping():\n    return 2\n\n\ndef login",
    );
    for draft in [added, replaced(AUTH, "def logout", "def ping")] {
        let mut world = World::new("auth.py", AUTH);
        world.read("bob");
        world
            .edit(
                "alice",
                "def login",
                &format!("{}\n\ndef login", PING.trim_start()),
            )
            .unwrap();
        assert_eq!(world.save("bob", draft).err(), conflict(Reason::AddedTwice));
    }
}

#[test]
fn a_peers_deletion_import_comment_and_order_outlast_a_stale_save() {
    let swapped = replaced(
        &replaced(AUTH, LOGOUT, ""),
        "\n\ndef login",
        &format!("{LOGOUT}\n\ndef login"),
    );
    let by_peer = [
        replaced(AUTH, LOGOUT, ""),
        replaced(AUTH, "import os\n", "import os\nimport re\n"),
        replaced(AUTH, "import os\n", "import os, re\n"),
        replaced(AUTH, "TIMEOUT", "# Settings\n\nTIMEOUT"),
        replaced(AUTH, "Looks users up.", "Finds users."),
        replaced(AUTH, "def authenticate(", "def check("),
        replaced(AUTH, "self.count += 1", "self.count+=1"),
        swapped,
    ];
    for (theirs, grepped) in by_peer
        .iter()
        .flat_map(|theirs| [(theirs, false), (theirs, true)])
    {
        let mut world = World::new("auth.py", AUTH);
        world.read("bob");
        world.read("alice");
        world.save("alice", theirs).unwrap();
        if grepped {
            world.read("bob");
        }
        world
            .save("bob", replaced(AUTH, "welcome", "hello"))
            .unwrap();
        assert_eq!(
            world.text(),
            replaced(theirs, "welcome", "hello"),
            "grepped: {grepped}"
        );
    }
}

#[test]
fn imports_merge_as_a_set_even_after_a_grep() {
    let base = replaced(AUTH, "import os\n", "import os\nfrom a import b\n");
    for grepped in [false, true] {
        let mut world = World::new("auth.py", &base);
        world.read("bob");
        world
            .edit(
                "alice",
                "os\nfrom a import b",
                "os\nimport re\nimport sys\nfrom a import b, c",
            )
            .unwrap();
        if grepped {
            world.read("bob");
        }
        let ours = replaced(
            &base,
            "os\nfrom a import b",
            "os\nimport sys\nimport time\nfrom a import b, d",
        );
        assert_eq!(world.save("bob", ours).unwrap().changes, []);
        let both = "os\nimport re\nimport sys\nimport time\nfrom a import b, c, d";
        assert_eq!(world.text(), replaced(&base, "os\nfrom a import b", both));
    }
}

#[test]
fn line_ends_marks_and_encodings_are_kept() {
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| {
            text.replace("Looks", "S\u{e9}lects")
                .chars()
                .map(|letter| letter as u8)
                .collect()
        },
        |text| text.trim_end().into(),
    ];
    for form in forms {
        let mut world = World::new("auth.py", form(AUTH));
        world.read("bob");
        world.read("alice");
        let fixed = replaced(AUTH, FIX.0, FIX.1);
        world.save("alice", form(&fixed)).unwrap();
        world
            .save("bob", form(&replaced(AUTH, "goodbye", "ciao")))
            .unwrap();
        assert_eq!(
            **world.current().text(),
            form(&replaced(&fixed, "goodbye", "ciao"))
        );
    }
}

#[test]
fn layout_alone_is_no_collision_and_makes_nobody_stale() {
    let (mut world, fixed) = after_the_fix();
    assert_eq!(
        world.edit("bob", "count += 1", "count+=1").unwrap().changes,
        []
    );
    assert_eq!(world.text(), replaced(&fixed, "count += 1", "count+=1"));
    let again = replaced(&fixed, "return allowed", "return bool(allowed)");
    world.save("alice", &again).unwrap();
    assert_eq!(world.text(), again);
}

#[test]
fn broken_syntax_neither_frees_nor_grabs_neighbours() {
    let (mut world, _) = after_the_fix();
    let stale = world.read("dave");
    world.edit("bob", "\"welcome\"", "(\"welcome\"").unwrap();
    assert_eq!(
        world.edit("bob", "+= 1", "+= 2").err(),
        Some(Refusal::Held("UserService.authenticate".into()))
    );
    world.edit("carol", "goodbye", "ciao").unwrap();
    world.save("dave", replaced(&stale, "PW_", "KEY_")).unwrap();
    world.edit("bob", "(\"welcome\"", "(\"hello\")").unwrap();
    assert_eq!(
        [world.held("bob"), world.held("carol"), world.held("dave")],
        [["login"], ["logout"], ["UserService.lookup"]]
    );
}

#[test]
fn a_binary_file_is_one_node() {
    let mut world = World::new("notes.xyz", "one\ntwo\n\0");
    world.read("bob");
    world.edit("alice", "one", "1").unwrap();
    assert_eq!(world.held("alice"), ["file:notes.xyz"]);
    assert_eq!(
        world.save("bob", "one\n2\n\0").err(),
        conflict(Reason::Stale)
    );
}

#[test]
fn a_file_that_the_policy_keeps_whole_stays_one_node() {
    let first = Version::first_whole(
        Path::new("auth.py"),
        AUTH.as_bytes().into(),
        &mut by_address,
    );
    let second = next(&next(&first, ""), AUTH);
    let third = next(&second, replaced(AUTH, "goodbye", "ciao"));
    assert_eq!(names(&changes(&second, &third)), ["file:auth.py"]);
    assert!(third.is_always_whole());
}

#[test]
fn what_the_parser_gives_up_on_is_still_held_and_merged() {
    let template = "kind: Pod\nlabels:\n  {{- include \"labels\" . | nindent 4 }}\n  tier: web\nspec:\n  image: old\n  port: 80\n";
    let mut world = World::new("pod.yaml", template);
    world.read("bob");
    world.edit("alice", "old", "new").unwrap();
    let stale = replaced(template, "old", "other");
    assert_eq!(world.save("bob", stale).err(), conflict(Reason::Stale));
    world.save("bob", replaced(template, "80", "81")).unwrap();
    assert!(world.text().ends_with("image: new\n  port: 81\n"));
    assert!(matches!(
        world.edit("bob", "new", "newer"),
        Err(Refusal::Held(_))
    ));
}
