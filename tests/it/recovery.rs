//! Refused drafts and replaced versions come back, and one session's edits can be taken back alone.

use crate::harness::{Repo, SHOP, eventually};
use crate::shop::*;

#[test]
fn a_refused_draft_lands_on_retry_once_the_node_is_free() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    let id = &ben.json("leasefs drafts --json")[0]["id"];
    assert_eq!(
        ben.json(&format!("leasefs drafts {id} --json"))["text"],
        with(&[FSUM, TWICE])
    );
    ben.run("leasefs retry").exited(3);
    edit(&ann, HI).succeeded();
    ann.ok("leasefs release shop.py::Cart.total");
    ben.ok("leasefs retry");
    assert_eq!(
        (repo.text(FILE), repo.held("ben")),
        (with(&[FSUM, TWICE, HI]), vec!["Cart.total".to_owned()])
    );
}

#[test]
fn retry_keeps_everything_that_was_saved_after_the_refusal() {
    const LIMIT: (&str, &str) = ("50", "60");
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    edit(&ben, HI).succeeded();
    edit(&ann, LIMIT).succeeded();
    ann.ok("leasefs release");
    ben.ok("leasefs retry");
    assert_eq!(repo.text(FILE), with(&[FSUM, TWICE, HI, LIMIT]));
}

#[test]
fn retry_refuses_a_draft_whose_line_the_caller_has_changed_since() {
    const THRICE: (&str, &str) = ("+= 1", "+= 3");
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    ann.ok("leasefs release");
    edit(&ben, THRICE).succeeded();
    ben.run("leasefs retry").exited(3);
    assert_eq!(repo.text(FILE), with(&[FSUM, THRICE]));
}

#[test]
fn retry_shows_both_versions_of_a_node_that_changed_meanwhile() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    edit(&ann, ("1 + TAX", "TAX + 1")).succeeded();
    ann.ok("leasefs release");
    ben.read(FILE);
    ben.run("leasefs retry")
        .exited(3)
        .said("TAX + 1")
        .said("+= 2");
    ben.ok("leasefs retry --exact");
    assert_eq!(repo.text(FILE), with(&[FSUM, TWICE]));
}

#[test]
fn diff_shows_whose_change_is_whose_after_the_leases_end() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, HI).succeeded();
    ann.ok("leasefs release");
    let diff = ben.ok("leasefs diff --session ann");
    assert!(
        diff.contains("+        net = math.fsum") && !diff.contains("hello"),
        "{diff}"
    );
    ben.run("leasefs diff --session anne")
        .exited(1)
        .said("nearest: ann");
}

#[test]
fn undo_takes_back_only_the_callers_edits() {
    const JSON: (&str, &str) = ("import math\n", "import json\nimport math\n");
    const LIMIT: (&str, &str) = ("50", "60");
    for (undo, left) in [
        ("leasefs undo", with(&[FSUM, JSON, HI])),
        ("leasefs undo && leasefs undo", with(&[FSUM, HI])),
        ("leasefs undo shop.py::Cart.total", with(&[JSON, LIMIT, HI])),
        ("leasefs undo --all", with(&[HI])),
    ] {
        let repo = held("");
        let (ann, ben) = sessions(&repo);
        edit(&ann, JSON).succeeded();
        edit(&ann, LIMIT).succeeded();
        edit(&ben, HI).succeeded();
        ann.ok(undo);
        assert_eq!(
            (repo.text(FILE), repo.held("ben")),
            (left, vec!["greet".to_owned()]),
            "{undo}"
        );
    }
}

#[test]
fn undo_returns_a_node_to_the_peer_whose_edit_it_carried() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    edit(&ben, TWICE).succeeded();
    ben.ok("leasefs undo --all");
    assert_eq!(repo.text(FILE), with(&[FSUM]));
    assert_eq!(ben.json("leasefs diff --json")[0]["session"], "ann");
    assert_eq!(repo.held("ben"), [""; 0]);
}

#[test]
fn undo_stops_at_what_has_been_committed() {
    let repo = held("");
    let ann = sessions(&repo).0;
    ann.ok("git add shop.py && sed -i s/hello/hi/ shop.py && git commit -qm exact && leasefs undo --all");
    assert_eq!(repo.text(FILE), with(&[FSUM]));
}

#[test]
fn undo_brings_back_files_that_were_made_moved_or_deleted() {
    for undo in [
        "leasefs undo --all",
        "leasefs undo && leasefs undo && leasefs undo",
    ] {
        let repo = Repo::mounted(&[(FILE, SHOP), ("empty.txt", "")]);
        let ann = sessions(&repo).0;
        ann.ok("echo 'X = 1' > new.py && mv shop.py store.py && rm empty.txt");
        ann.ok(undo);
        assert_eq!(
            (ann.ok("git status --porcelain"), repo.held("ann")),
            (String::new(), vec![]),
            "{undo}"
        );
    }
}

#[test]
fn a_removal_that_a_person_brings_back_is_its_makers_again() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("old.txt", "Old\n")]);
    let ann = sessions(&repo).0;
    ann.ok("mv shop.py store.py && rm old.txt");
    let undone = ann.ok("leasefs undo --all");
    repo.person(undone.split('`').nth(1).unwrap()).succeeded();
    ann.ok("leasefs commit -m Mine");
    assert_eq!(
        ann.ok("git ls-tree --name-only HEAD"),
        ".gitignore\nstore.py\n"
    );
}

#[test]
fn work_that_a_hard_reset_wiped_can_be_brought_back() {
    let repo = held("writers.finished_work = 'warn'");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    ben.ok("git reset -q --hard");
    edit(&ben, HI).succeeded();
    assert_eq!(ann.events("impact")[0]["node_id"], TOTAL);
    let replaced = ann.json("leasefs drafts --replaced --json");
    let wiped = replaced
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["reason"].as_str().unwrap().contains("git reset"));
    ann.ok(&format!("leasefs retry {}", wiped.unwrap()["id"]));
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_write_that_goes_round_the_mount_is_reported_and_can_be_undone() {
    let repo = Repo::new(&[(FILE, SHOP)]);
    let mut inside = repo
        .session("early")
        .start("echo in; read; git show HEAD:shop.py > shop.py");
    inside.read_line();
    repo.mount();
    let ann = sessions(&repo).0;
    edit(&ann, FSUM).succeeded();
    inside.send("\n");
    inside.finish().succeeded();
    eventually("the write is logged", || {
        !logged(&repo, "unmanaged_write").is_empty()
    });
    assert_eq!(repo.text(FILE), SHOP);
    let action = ann.events("unmanaged_write")[0]["recommended_action"].clone();
    ann.ok(action.as_str().unwrap().split('`').nth(1).unwrap());
    assert_eq!(repo.text(FILE), with(&[FSUM]));
}

#[test]
fn a_call_to_what_a_peer_renamed_is_reported_to_both() {
    let repo = Repo::mounted(&[
        (FILE, SHOP),
        ("main.py", "import shop\n\n\ndef main():\n    pass\n"),
    ]);
    let (ann, ben) = sessions(&repo);
    ben.edit("main.py", "pass", "shop.greet('you')").succeeded();
    edit(&ann, ("def greet", "def welcome")).succeeded();
    eventually("the call is found", || {
        !logged(&repo, "broken_reference").is_empty()
    });
    for (session, peer) in [(ann, "ben"), (ben, "ann")] {
        let events = session.events("broken_reference");
        assert_eq!(
            (events.len(), &events[0]["peer_agent"]["session"]),
            (1, &peer.into())
        );
    }
}

#[test]
fn undo_passes_over_a_merge_and_spares_a_peers_lock_file() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("Cargo.lock", "1\n")]);
    let (ann, ben) = sessions(&repo);
    ann.ok("git switch -qc side && echo 'X = 1' > x.py && git add . && git commit -qm x && git switch -q main");
    edit(&ann, FSUM).succeeded();
    assert_eq!(
        ann.ok("git merge -q side && leasefs undo > /dev/null && git status -s"),
        ""
    );
    ann.ok("echo 2 >> Cargo.lock");
    ben.ok("echo 3 >> Cargo.lock");
    ann.run("leasefs undo").exited(1).said("never merged");
}

#[test]
fn a_commit_of_a_moved_file_holds_all_of_it_and_the_callers_comments() {
    let note = ("TAX = 0.2\n", "TAX = 0.2\n\n# Carts follow.\n");
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ann.ok("git mv shop.py store.py");
    ann.edit("store.py", note.0, note.1).succeeded();
    ben.edit("store.py", HI.0, HI.1).succeeded();
    ben.run("leasefs commit -m hi")
        .exited(1)
        .said("let them commit first");
    ann.ok("leasefs commit -m move");
    assert_eq!(ann.ok("git show HEAD:store.py"), with(&[note]));
    assert_eq!(
        ben.ok("leasefs commit -m hi > /dev/null && git status -s"),
        ""
    );
}

#[test]
fn a_save_that_cannot_be_taken_back_names_ways_that_work() {
    let repo = Repo::shop("");
    let (ann, ben) = (repo.session("ann"), repo.session("ben"));
    let before = repo.text("shop.py");
    ann.ok("sed -i s/hello/hi/ shop.py; leasefs release");
    ben.ok("sed -i 's/\"hi/\"hey/' shop.py; leasefs release");
    let refused = ann.run("leasefs undo").exited(3).stderr;
    let step = |start| refused.split('`').find(|it| it.starts_with(start)).unwrap();
    assert!(ann.ok(step("leasefs drafts")).contains("hello"));
    ann.ok(step("leasefs retry"));
    assert_eq!(repo.text("shop.py"), before);
}
