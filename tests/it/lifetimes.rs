//! How long leases and node ids last.

use crate::harness::{Repo, SHOP, eventually};
use crate::shop::*;

#[test]
fn a_lease_ends_when_its_holder_is_done() {
    let put_back = "sed -i s/math.fsum/sum/ shop.py";
    for ending in [
        "leasefs release",
        "leasefs release shop.py::total",
        "git commit -qam exact",
        "git checkout -- shop.py",
        "git reset -q --hard",
        put_back,
    ] {
        let repo = held("");
        let (ann, ben) = sessions(&repo);
        edit(&ben, TWICE).refused();
        ann.ok(ending);
        edit(&ben, TWICE).succeeded();
        assert_eq!(repo.held("ann"), [""; 0], "{ending}");
        assert_eq!(
            logged(&repo, "collision_resolved")[0]["resolution"],
            "release",
            "{ending}"
        );
    }
}

#[test]
fn a_lease_ends_a_window_after_its_last_edit() {
    let repo = held("[collision]\nwindow = '1s'\n");
    eventually("the lease lapses", || repo.held("ann").is_empty());
    edit(&sessions(&repo).1, TWICE).succeeded();
}

#[test]
fn a_lease_ends_with_its_run_even_if_that_is_killed() {
    for ending in ["exit", "kill -9 $PPID"] {
        let repo = Repo::shop("");
        let mut run = repo.session("shell").start(&format!("leasefs run --name ann -- bash -c 'sed -i s/hello/hi/ shop.py; echo saved; read; {ending}'"));
        assert_eq!(run.read_line().trim(), "saved");
        assert_eq!(repo.held("ann"), ["greet"]);
        run.send("\n");
        run.finish();
        assert_eq!(repo.held("ann"), [""; 0], "{ending}");
    }
}

#[test]
fn a_lease_stays_while_its_work_is_stashed() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("git stash -q");
    assert_eq!(repo.text(FILE), SHOP);
    edit(&ben, TWICE).refused();
    ann.ok("git stash pop -q");
    assert_eq!(
        (repo.text(FILE), repo.held("ann")),
        (with(&[FSUM]), vec!["Cart.total".to_owned()])
    );
    ann.ok("git stash -q && git stash drop -q");
    edit(&ben, TWICE).succeeded();
}

#[test]
fn a_lease_stays_when_a_peers_commit_sweeps_its_change_in() {
    let repo = held("writers.commits = 'warn'");
    let (ann, ben) = sessions(&repo);
    ben.run("git commit -qam everything")
        .succeeded()
        .said("work of ann");
    edit(&ben, TWICE).refused();
    assert_eq!(
        ann.events("bypassed_commit")[0]["peer_agent"]["session"],
        "ben"
    );
}

#[test]
fn switching_branches_leases_nothing_and_tells_peers() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.ok("git switch -qc side && sed -i s/hello/hi/ shop.py && git commit -qam hi");
    ann.ok("leasefs claim shop.py::greet && leasefs inbox");
    ben.ok("git switch -q main");
    assert_eq!(
        (repo.text(FILE), repo.held("ben"), repo.held("ann")),
        (SHOP.to_owned(), vec![], vec!["greet".to_owned()])
    );
    let inbox = ann.ok("leasefs inbox");
    assert!(
        inbox.contains("[branch_changed]") && inbox.contains("[impact]"),
        "{inbox}"
    );
}

#[test]
fn what_git_leaves_uncommitted_is_leased_by_node() {
    let repo = Repo::new(&[(FILE, SHOP)]);
    let ben = sessions(&repo).1;
    ben.ok("git switch -qc side && sed -i s/hello/hi/ shop.py && git commit -qam hi && git switch -q main");
    repo.mount();
    ben.ok("git checkout side -- shop.py");
    assert_eq!(repo.held("ben"), ["greet"]);
    ben.ok("leasefs undo");
    assert_eq!(
        (repo.text(FILE), repo.held("ben")),
        (SHOP.to_owned(), vec![])
    );
}

#[test]
fn leases_and_notices_survive_a_killed_daemon() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    repo.kill_daemon();
    repo.mount();
    assert!(ben.ok("leasefs why").contains("Cart.total"));
    edit(&ben, TWICE).refused();
    assert_eq!(
        (
            ann.events("collision").len(),
            ben.ok("leasefs handoff list --json")
                .matches("\"holder\"")
                .count()
        ),
        (1, 1)
    );
}

fn id_of(repo: &Repo, path: &str, name: &str) -> String {
    let nodes = repo
        .session("observer")
        .json(&format!("leasefs nodes {path} --json"));
    let is_it = |node: &&serde_json::Value| {
        node["address"]
            .as_str()
            .unwrap()
            .ends_with(&format!("::{name}"))
    };
    nodes.as_array().unwrap().iter().find(is_it).unwrap()["node_id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn an_id_and_its_lease_outlast_renames_moves_and_a_remount() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, ("def total", "def amount")).succeeded();
    edit(&ann, ("class Cart", "class Basket")).succeeded();
    ann.ok("mkdir old && git mv shop.py old/store.py && mv old new");
    repo.unmount();
    repo.mount();
    assert_eq!(id_of(&repo, "new/store.py", "Basket.amount"), TOTAL);
    assert_eq!(id_of(&repo, "new/store.py", "greet"), "py:shop.py::greet");
    ben.edit("new/store.py", TWICE.0, TWICE.1).refused();
    ben.edit("new/store.py", HI.0, HI.1).succeeded();
}

#[test]
fn an_address_that_is_used_again_gets_a_new_id() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    edit(&ann, ("def greet", "def welcome")).succeeded();
    ann.ok(r"printf '\n\ndef greet():\n    pass\n' >> shop.py");
    assert_eq!(
        [id_of(&repo, FILE, "welcome"), id_of(&repo, FILE, "greet")],
        ["py:shop.py::greet", "py:shop.py::greet~2"]
    );
}
