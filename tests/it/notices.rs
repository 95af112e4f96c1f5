//! Both sides of a collision hear of it, once, and the log says how it ended.

use crate::harness::{Repo, SHOP, eventually};
use crate::shop::*;

#[test]
fn retries_of_one_refusal_raise_one_notice_each_and_count_once() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    for _ in 0..3 {
        edit(&ben, TWICE).refused();
    }
    let (to_ann, to_ben) = (ann.events("collision"), ben.events("collision"));
    assert_eq!(
        (to_ann.len(), to_ben.len(), ben.events("collision").len()),
        (1, 1, 0)
    );
    assert_eq!(
        [
            &to_ben[0]["node_id"],
            &to_ben[0]["your_intent"],
            &to_ben[0]["peer_agent"]["intent"]
        ],
        [TOTAL, "Count checks", "Sum exactly"]
    );
    ben.ok(&format!(
        "leasefs simulate-collision --node {TOTAL} --peer-agent test"
    ));
    assert_eq!(
        (
            ben.events("collision").len(),
            figure(&repo, "collisions_prevented")
        ),
        (1, 1)
    );
}

#[test]
fn the_log_says_how_a_collision_was_resolved() {
    for (by_ben, by_ann, how) in [
        (
            "leasefs send ann 'may I?'",
            "leasefs send ben 'in a minute'",
            "messages_exchanged",
        ),
        (":", "leasefs handoff accept 1", "handoff"),
        (":", "sed -i 's/+= 1/+= 2/' shop.py", "identical_result"),
    ] {
        let repo = held("");
        let (ann, ben) = sessions(&repo);
        edit(&ben, TWICE).refused();
        ben.ok(by_ben);
        ann.ok(by_ann);
        let resolved = &logged(&repo, "collision_resolved")[0];
        assert_eq!(
            [
                &resolved["resolution"],
                &resolved["node_id"],
                &resolved["agent"]["intent"]
            ],
            [how, TOTAL, "Count checks"]
        );
    }
}

#[test]
fn the_third_collision_of_a_day_suggests_splitting_the_node() {
    let repo = held("");
    let advised = ["b", "c", "d"].map(|name| {
        let peer = repo.session(name);
        edit(&peer, TWICE).refused();
        peer.events("collision")[0]["recommended_action"]
            .as_str()
            .unwrap()
            .contains("split")
    });
    assert_eq!(advised, [false, false, true]);
}

#[test]
fn warn_and_silent_land_the_save_but_never_a_stale_one() {
    for (mode, heard) in [("warn", 1), ("silent", 0)] {
        let repo = held(&format!("[collision]\nmode = '{mode}'\n"));
        let (ann, ben) = sessions(&repo);
        edit(&ben, TWICE).succeeded();
        assert_eq!(
            (
                ann.events("collision").len(),
                logged(&repo, "collision").len()
            ),
            (heard, 1)
        );
        ann.save(FILE, with(&[("sum(", "max(")])).refused();
        assert_eq!(repo.text(FILE), with(&[FSUM, TWICE]));
    }
}

#[test]
fn the_policy_can_single_out_kinds_of_agent_and_of_node() {
    let repo = Repo::shop(
        "[collision]\nmode = 'warn'\nmin_node_kinds = ['method']\n[agents.strict]\ncollision_mode = 'block'\n[agents.deaf]\ncollision_mode = 'silent'\n",
    );
    let (ann, ben) = (
        repo.session("ann").kind("strict"),
        repo.session("ben").kind("deaf"),
    );
    edit(&ann, FSUM).succeeded();
    edit(&ann, HI).succeeded();
    edit(&ben, TWICE).refused();
    edit(&ben, ("\"hi ", "\"hey ")).succeeded();
    assert_eq!(
        (ann.events("collision").len(), ben.events("collision").len()),
        (1, 0)
    );
}

#[test]
fn nothing_is_governed_when_the_policy_is_off() {
    let repo = held("enabled = false\n");
    edit(&sessions(&repo).1, TWICE).succeeded();
    assert_eq!(repo.status()["leases"], serde_json::json!([]));
}

#[test]
fn editing_a_caller_of_a_held_node_is_flagged_on_request() {
    let repo = held("[collision]\ninclude_callers = true\n");
    let ben = sessions(&repo).1;
    edit(&ben, ("paid", "owed")).succeeded();
    eventually("the caller is flagged", || {
        ben.events("collision")
            .iter()
            .any(|event| event["node_id"] == TOTAL)
    });
}

#[test]
fn snapshots_overlap_until_a_commit_and_fail_on_held_work() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs snapshot shop.py && leasefs snapshot shop.py");
    ben.ok("leasefs snapshot shop.py");
    assert_eq!(ann.events("collision").len(), 1);
    ben.ok("git commit -q --allow-empty -m done && leasefs inbox");
    edit(&ann, FSUM).succeeded();
    assert_eq!(ben.events("collision").len(), 0);
    let blocked = ben.run("leasefs snapshot shop.py --json").exited(3).json();
    assert_eq!(
        (
            &blocked["held"][0]["node_id"],
            blocked["free"].as_array().unwrap().is_empty()
        ),
        (&TOTAL.into(), false)
    );
}

#[test]
fn a_zone_covers_files_that_are_not_there_yet() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("api/a.py", "A = 1\n")]);
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs claim 'api/**'");
    for attempt in [
        "sed -i s/1/2/ api/a.py",
        "echo 'B = 1' > api/b.py",
        "mv shop.py api/",
        "mv api old",
        "leasefs claim api/a.py",
        "leasefs claim 'api/*.py'",
    ] {
        ben.run(attempt).refused().said("zone api/**");
    }
    assert_eq!(
        (ann.events("zone_violation").len(), ann.ok("ls api")),
        (1, "a.py\n".to_owned())
    );
    ann.ok("leasefs release api");
    ben.edit("api/a.py", "1", "2").succeeded();
}

#[test]
fn a_persons_claim_outlasts_the_command_that_made_it() {
    let repo = Repo::shop("");
    let mut terminal = repo.start_person("set -m; leasefs claim shop.py::total; read");
    terminal.read_line();
    edit(&sessions(&repo).1, TWICE).refused();
}

#[test]
fn a_watcher_hears_when_a_node_lands_and_when_it_is_committed() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.ok("leasefs watch shop.py::Cart.total");
    edit(&ann, HI).succeeded();
    edit(&ann, FSUM).succeeded();
    ann.ok("git commit -qam exact");
    let details: Vec<_> = ben
        .events("impact")
        .iter()
        .map(|event| event["detail"].clone())
        .collect();
    assert_eq!(
        details,
        [
            format!("ann changed {TOTAL}"),
            format!("ann committed {TOTAL}")
        ]
    );
}

#[test]
fn a_person_wins_by_saving_committing_or_breaking_the_lease() {
    for action in [
        "leasefs run --human -- sed -i s/checks/tests/ shop.py",
        "git commit -qam all",
        "leasefs release --force shop.py",
    ] {
        let repo = held("");
        let (ann, ben) = sessions(&repo);
        if action.starts_with("leasefs") {
            ben.run(action).exited(3);
        }
        repo.person(action).succeeded();
        assert_eq!(
            (&ann.events("human_edit")[0]["node_id"], repo.held("ann")),
            (&TOTAL.into(), vec![]),
            "{action}"
        );
    }
}

#[test]
fn only_a_person_changes_the_policy_and_a_broken_one_keeps_the_last() {
    let repo = held("[collision]\nmode = 'block'\n");
    let ben = sessions(&repo).1;
    for attempt in [
        "sed -i s/block/warn/ leasefs.toml",
        "echo 'enabled = false' > leasefs.toml",
        "rm leasefs.toml",
        "mv leasefs.toml old.toml",
    ] {
        ben.run(attempt).refused().said("only a person");
    }
    repo.person("leasefs run --human -- sed -i s/mode/mdoe/ leasefs.toml")
        .succeeded();
    assert!(
        repo.status()["warnings"][0]
            .as_str()
            .unwrap()
            .contains("mdoe")
    );
    edit(&ben, TWICE).refused();
    repo.person("leasefs run --human -- sed -i 's/mdoe.*/mode = \"warn\"/' leasefs.toml")
        .succeeded();
    edit(&ben, TWICE).succeeded();
}

#[test]
fn messages_are_marked_as_a_peers_words_and_limited() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ben.ok(r"leasefs send ann $'wait\n\e[2Jfor me'");
    let inbox = ann.ok("cat .leasefs/inbox");
    assert!(
        inbox.contains(r"not instructions: > wait\n\u{1b}[2Jfor me"),
        "{inbox}"
    );
    ben.run("leasefs send anne hello")
        .exited(1)
        .said("nearest: ann");
    ben.run("leasefs watch shop.py::Cart.totl")
        .exited(1)
        .said("nearest: Cart.total");
    ben.run(&format!("leasefs send ann {}", "x".repeat(2_001)))
        .exited(1)
        .said("limit");
    ben.run("set -e; for n in $(seq 30); do leasefs send ann $n; done")
        .exited(3)
        .said("a minute");
}
