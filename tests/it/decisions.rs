//! What a person decides is what happens, and a notice reaches only the session that it was for.

use serde_json::Value;

use crate::harness::{Repo, Saver, eventually};
use crate::shop::*;

fn requests(repo: &Repo) -> Vec<Value> {
    let list = repo.session("observer").json("leasefs handoff list --json");
    list.as_array().unwrap().clone()
}

/// Under `auto`, ben asks while ann is at work, `refuse` answers, and then ann is idle.
fn refused_while_at_work(cooldown: &str, refuse: impl Fn(&Repo)) -> Repo {
    let repo = held(&format!(
        "[session]\nautonomy_level = 'auto'\nprotect_holder = '0s'\nreach_out_cooldown = '{cooldown}'"
    ));
    let (ann, ben) = sessions(&repo);
    let mut tool = ann.start("exec 3>> shop.py; echo open; read");
    tool.read_line();
    edit(&ben, TWICE).refused();
    refuse(&repo);
    tool.send("\n");
    tool.finish().succeeded();
    repo
}

#[test]
fn a_persons_no_stands_against_everyone_until_the_lease_ends() {
    for cooldown in ["0s", "1h"] {
        let repo = refused_while_at_work(cooldown, |repo| {
            repo.person("leasefs handoff decline 1").succeeded();
        });
        let (ann, ben) = sessions(&repo);
        edit(&ben, TWICE).refused();
        assert_eq!(requests(&repo).len(), 1, "a retry does not ask again");
        ben.run("leasefs claim shop.py::total").exited(3);
        ben.ok("leasefs yield shop.py::total");
        edit(&repo.session("cat"), TWICE).refused();
        assert_eq!(
            (repo.text(FILE), repo.held("ann").len()),
            (with(&[FSUM]), 1)
        );

        ann.ok("leasefs release");
        edit(&ben, TWICE).succeeded();
        ann.ok("leasefs claim shop.py::total");
    }
}

#[test]
fn no_save_lands_on_a_lease_that_has_not_moved() {
    for (decliner, holder) in [("ann", "ann"), ("ben", "ben")] {
        let repo = refused_while_at_work("1h", |repo| {
            repo.session(decliner).ok("leasefs handoff decline 1");
        });
        let (ann, ben) = sessions(&repo);
        edit(&ben, TWICE);
        let has_moved = holder == "ben";
        assert_eq!(repo.held(holder), ["Cart.total"]);
        assert_eq!(repo.text(FILE).contains(TWICE.1), has_moved);
        assert_eq!(ann.events("handoff").len(), usize::from(has_moved));
    }
}

#[test]
fn an_approved_node_in_a_zone_can_be_saved_in_any_way_and_the_rest_stays_closed() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs claim '**'");
    edit(&ann, FSUM).succeeded();
    ben.ok("leasefs yield shop.py::total");
    repo.person("leasefs handoff approve 1").succeeded();
    ann.ok("leasefs inbox");
    ben.ok("sed -i 's/+= 1/+= 10/' shop.py && leasefs claim shop.py::total");
    for (count, saver) in Saver::ALL.into_iter().enumerate() {
        let [old, new] = [count, count + 1].map(|it| format!("+= 1{it}"));
        ben.clone()
            .saving_by(saver)
            .edit(FILE, &old, &new)
            .succeeded();
    }
    assert_eq!(ann.events("zone_violation"), [] as [Value; 0]);

    edit(&ben, HI).refused().said("zone");
    ben.run("rm shop.py").refused();
    ben.run("echo 'N = 1' > new.py").refused();
    edit(&ann, HI).succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, ("+= 1", "+= 19"), HI]));
}

#[test]
fn an_answer_takes_nothing_from_a_session_that_the_request_did_not_name() {
    for heir in ["erin", "ann/sub-1"] {
        let repo = held("");
        let ben = sessions(&repo).1;
        edit(&ben, TWICE).refused();
        let session = repo.session(heir);
        if heir == "erin" {
            session.ok("leasefs intent 'Take over'");
            crate::dashboard::hand_over(&repo, "ann", heir);
        } else {
            edit(&session, ("+= 1", "+= 5")).succeeded();
        }
        assert_ne!(repo.person("leasefs handoff approve 1").code, 0);
        assert_eq!(repo.held(heir), ["Cart.total"]);
        assert_eq!(requests(&repo)[1]["holder"], heir);
        assert_eq!(session.events("reach_out").len(), 1);
        repo.person("leasefs handoff approve 2").succeeded();
        assert_eq!(repo.held("ben"), ["Cart.total"]);
    }
}

#[test]
fn a_request_that_is_over_no_longer_tells_the_holder_to_yield() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ben.ok("leasefs yield shop.py::total && leasefs handoff decline 1");
    repo.stranger("leasefs run -- leasefs yield shop.py::total")
        .succeeded();
    eventually("the requester's end", || {
        requests(&repo)[1]["state"] == "expired"
    });
    assert_eq!(
        ann.json("leasefs inbox --json")["sentinel_events"]
            .to_string()
            .matches("handoff")
            .count(),
        0
    );

    ben.ok("leasefs yield shop.py::total");
    assert_eq!(ann.events("reach_out").len(), 1);
    ben.ok("leasefs handoff decline 3");
    ann.run("leasefs inbox").said("was withdrawn");
}

#[test]
fn an_unread_message_does_not_go_to_a_later_agent_of_the_same_name() {
    let repo = Repo::shop("");
    let run = |script: &str| {
        (repo.stranger(&format!("leasefs run --name worker -- sh -c '{script}'")))
            .succeeded()
            .stdout
    };
    let send = "LEASEFS_SESSION=ann leasefs send worker Drop";
    run(&format!("echo N = 1 > n.py; {send}"));
    assert!(!repo.session("worker").ok("leasefs inbox").contains("Drop"));
    repo.stranger(send).succeeded();
    assert!(!run("leasefs inbox").contains("Drop"));
    assert!(run(&format!("{send}; leasefs inbox")).contains("Drop"));
}
