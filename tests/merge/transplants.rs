//! Taking some nodes, or one save, from one version to another.

use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{Reason, changes, rebase, transplant};

use crate::world::{AUTH, next, replaced, version};

const CLASS: &str = "class Token:\n    \"\"\"A ticket.\"\"\"\n\n    def ping(self):\n        return 1\n\n\ndef login";

fn ids(names: &[&str]) -> Vec<NodeId> {
    names
        .iter()
        .map(|name| NodeId(format!("py:auth.py::{name}").into()))
        .collect()
}

fn moved(
    target: &Version,
    source: &Version,
    names: &[&str],
    imports_since: Option<&Version>,
) -> String {
    String::from_utf8(transplant(target, source, &ids(names), imports_since).unwrap()).unwrap()
}

#[test]
fn only_the_named_nodes_are_replaced_inserted_or_deleted() {
    let head = version("auth.py", AUTH);
    let edited = replaced(&replaced(AUTH, "goodbye", "ciao"), "PW_", "KEY_");
    let work = next(
        &head,
        replaced(
            &replaced(&edited, "def login", CLASS),
            "TIMEOUT = 30\n\n\n",
            "",
        ),
    );
    assert_eq!(
        moved(&head, &work, &["logout"], None),
        replaced(AUTH, "goodbye", "ciao")
    );
    assert_eq!(
        moved(&head, &work, &["Token.ping"], None),
        replaced(AUTH, "def login", CLASS)
    );
    assert_eq!(
        moved(&head, &work, &["TIMEOUT"], None),
        replaced(AUTH, "TIMEOUT = 30\n\n\n", "")
    );
    assert_eq!(
        moved(&work, &head, &["Token", "Token.ping", "TIMEOUT"], None),
        edited
    );
}

#[test]
fn a_container_stays_while_a_peers_node_is_in_it() {
    let head = version("auth.py", AUTH);
    let text = replaced(AUTH, "def login", CLASS);
    assert_eq!(moved(&next(&head, &text), &head, &["Token"], None), text);
}

#[test]
fn new_imports_come_along_and_removed_ones_do_not() {
    let base = replaced(AUTH, "import os\n", "import os\nfrom a import b, c\n");
    let head = version("auth.py", &base);
    let work = next(
        &head,
        replaced(
            &base,
            "import os\nfrom a import b, c",
            "import re\nfrom a import c, d",
        ),
    );
    assert_eq!(moved(&head, &work, &[], None), base);
    let expected = replaced(
        &base,
        "from a import b, c",
        "import re\nfrom a import b, c, d",
    );
    assert_eq!(moved(&head, &work, &[], Some(&head)), expected);
}

#[test]
fn a_new_file_can_be_built_and_taken_back() {
    let absent = version("auth.py", "");
    let work = next(&absent, AUTH);
    let all: Vec<NodeId> = changes(&absent, &work)
        .into_iter()
        .map(|change| change.id)
        .collect();
    assert_eq!(
        transplant(&absent, &work, &all, Some(&absent)).unwrap(),
        AUTH.as_bytes()
    );
    assert_eq!(
        transplant(&work, &absent, &all, None).unwrap(),
        b"import hmac\nimport os\n"
    );
}

#[test]
fn a_rebase_takes_back_one_save_and_leaves_a_later_one() {
    let before = version("auth.py", AUTH);
    let saved = replaced(
        &replaced(AUTH, "goodbye", "ciao"),
        "import os",
        "import os, re\n\n# Notes",
    );
    let after = next(&before, &saved);
    let later = next(&after, replaced(&saved, "PW_", "KEY_"));
    assert_eq!(
        rebase(&after, &before, &later).unwrap(),
        replaced(AUTH, "PW_", "KEY_").as_bytes()
    );

    let clash = next(&after, replaced(&saved, "ciao", "adieu"));
    assert_eq!(
        rebase(&after, &before, &clash).unwrap_err().reason,
        Reason::Stale
    );
}
