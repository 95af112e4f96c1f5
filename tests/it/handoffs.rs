//! What happens after a refusal, at each autonomy level.

use crate::harness::{Repo, eventually};
use crate::shop::*;

/// With no protection, the holder is idle as soon as its save is over.
fn idle(level: &str, more: &str) -> Repo {
    held(&format!(
        "[session]\nautonomy_level = '{level}'\nprotect_holder = '0s'\n{more}"
    ))
}

fn states(repo: &Repo) -> Vec<String> {
    let list = repo.session("observer").json("leasefs handoff list --json");
    list.as_array()
        .unwrap()
        .iter()
        .map(|negotiation| negotiation["state"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn manual_refuses_and_opens_nothing() {
    let repo = idle("manual", "");
    let (ann, ben) = sessions(&repo);
    edit(&ben, TWICE).refused();
    let inbox = ann.json("leasefs inbox --json")["sentinel_events"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        (inbox.len(), &inbox[0]["kind"], states(&repo)),
        (1, &"collision".into(), vec![])
    );
}

#[test]
fn assist_reaches_out_once_and_waits_for_a_person() {
    let repo = idle("assist", "");
    let (ann, ben) = sessions(&repo);
    edit(&ann, HI).succeeded();
    edit(&ben, TWICE).refused();
    edit(&ben, ("\"hi ", "\"hey ")).refused();
    assert_eq!(
        (ann.events("reach_out").len(), states(&repo)),
        (1, vec!["open".to_owned(); 2])
    );
    ben.run("leasefs handoff approve 1").exited(3);
    ben.run("leasefs handoff accept 1").exited(3);
    repo.person("leasefs handoff approve 1").succeeded();
    ann.ok("leasefs handoff decline 2");
    edit(&ben, TWICE).succeeded();
    assert_eq!(
        (states(&repo), figure(&repo, "coordinated_autonomously")),
        (vec!["resolved".to_owned(), "declined".to_owned()], 0)
    );
}

#[test]
fn auto_moves_an_idle_lease_within_the_save() {
    let repo = idle("auto", "");
    let (ann, ben) = sessions(&repo);
    assert_eq!(edit(&ben, TWICE).succeeded().stderr, "");
    assert_eq!(
        (repo.text(FILE), repo.held("ben")),
        (with(&[FSUM, TWICE]), vec!["Cart.total".to_owned()])
    );
    assert_eq!(
        (
            ann.events("handoff").len(),
            figure(&repo, "coordinated_autonomously")
        ),
        (1, 1)
    );
}

#[test]
fn auto_counters_while_the_holder_writes_and_hands_over_afterwards() {
    let repo = idle("auto", "");
    let (ann, ben) = sessions(&repo);
    let mut tool = ann.start("exec 3>> shop.py; echo open; read");
    tool.read_line();
    edit(&ben, TWICE).refused();
    assert_eq!(states(&repo), ["countered"]);
    tool.send("\n");
    tool.finish().succeeded();
    eventually("the lease moves", || repo.held("ben") == ["Cart.total"]);
}

#[test]
fn auto_never_takes_a_claim_and_the_policy_comes_first() {
    for (policy, claim, state) in [
        ("", "leasefs claim shop.py::total", "open"),
        ("on_request = 'decline'", ":", "declined"),
        ("on_request = 'ask_human'", ":", "open"),
    ] {
        let repo = idle("auto", policy);
        let (ann, ben) = sessions(&repo);
        ann.ok(claim);
        edit(&ben, TWICE).refused();
        ben.ok("leasefs yield shop.py::total");
        assert_eq!(
            (states(&repo), repo.held("ann")),
            (vec![state.to_owned()], vec!["Cart.total".to_owned()])
        );
    }
}

#[test]
fn wait_returns_holding_the_node_with_the_holders_change() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ben.run("leasefs wait shop.py::total --timeout 100ms")
        .exited(3);
    let other = repo
        .session("cat")
        .start("leasefs wait shop.py::total --timeout 50s");
    eventually("the wait has begun", || states(&repo).len() == 2);
    ann.ok("leasefs release");
    assert!(
        other
            .finish()
            .succeeded()
            .stdout
            .contains("+        net = math.fsum")
    );
    assert_eq!(
        (repo.held("cat"), repo.held("ben")),
        (vec!["Cart.total".to_owned()], vec![])
    );
}

#[test]
fn sharing_a_branch_is_advised_once_to_both() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, HI).succeeded();
    edit(&ben, ("50", "60")).succeeded();
    for (session, peer) in [(ann, "ben"), (ben, "ann")] {
        let events = session.events("branch_contention");
        assert_eq!(
            (events.len(), &events[0]["peer_agent"]["session"]),
            (1, &peer.into())
        );
        assert!(
            events[0]["detail"]
                .as_str()
                .unwrap()
                .contains("branch main")
        );
    }
    assert_eq!(figure(&repo, "conflicts_caught"), 1);
    repo.session("cat").ok("echo 'N = 1' > new.py");
    assert_eq!(figure(&repo, "conflicts_caught"), 2);
}
