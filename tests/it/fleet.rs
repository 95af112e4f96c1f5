//! Several checkouts that share one lease table: worktrees, clones, and machines behind PostgreSQL.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::database::{PASSWORD, Postgres, Relay};
use crate::harness::{Ran, Repo, Running, SHOP, Session, eventually, quote};

const TEAM: &str = "[fleet]\nid = \"team\"\n";
const WORKTREE: &str = "git -C repo worktree add -q -b feature ../other";
const CLONE: &str = "git clone -q repo other";

/// Two mounted checkouts on one machine. The second is `../other`.
fn two_checkouts(make: &str, policy: &str) -> Repo {
    let repo = Repo::new(&[("shop.py", SHOP), ("leasefs.toml", policy)]);
    repo.run_outside(make).succeeded();
    repo.mount();
    repo.mount_folder(&repo.scratch.join("other"));
    repo
}

/// Alice has changed `Cart.total` in the first checkout. Bob works in the second.
fn alice_and_bob(repo: &Repo) -> (Session<'_>, Session<'_>) {
    let alice = repo.session("alice").intent("Round prices");
    round_prices(&alice);
    (
        alice,
        repo.session("bob").in_folder(repo.scratch.join("other")),
    )
}

fn round_prices(session: &Session) {
    session
        .edit("shop.py", "sum(prices)", "round(sum(prices))")
        .succeeded();
}

fn count_twice(session: &Session) -> Ran {
    session.edit("shop.py", "checks += 1", "checks += 2")
}

fn commit(repo: &Repo, alice: &Session) {
    alice.ok("git commit -qam round");
    eventually("the commit ends the lease", || {
        repo.held("alice").is_empty()
    });
}

/// A checkout with state and a daemon of its own, as on another machine.
fn machine(url: String, files: &[(&str, &str)]) -> Repo {
    let mut repo = Repo::new(&[files, &[("leasefs.toml", TEAM)]].concat());
    repo.database_url = Some(url);
    repo.mount();
    repo
}

#[test]
fn worktrees_and_clones_of_one_fleet_share_leases() {
    for (make, policy) in [(WORKTREE, ""), (CLONE, TEAM)] {
        let repo = two_checkouts(make, policy);
        let (alice, bob) = alice_and_bob(&repo);
        count_twice(&bob)
            .refused()
            .said("alice")
            .said("Round prices");
        assert_eq!(bob.read("shop.py"), SHOP);
        bob.edit("shop.py", "hello", "welcome").succeeded();
        assert!(!alice.read("shop.py").contains("welcome"));
        eventually("alice sees bob's lease", || repo.held("bob") == ["greet"]);
    }
}

#[test]
fn other_checkouts_are_strangers() {
    for (make, policy) in [(CLONE, ""), (WORKTREE, "[fleet]\nworktrees = false\n")] {
        let repo = two_checkouts(make, policy);
        let (_, bob) = alice_and_bob(&repo);
        count_twice(&bob).succeeded();
        assert!(repo.held("bob").is_empty());
    }
}

#[test]
fn a_renamed_function_is_the_same_node_in_a_checkout_that_lacks_the_rename() {
    let repo = two_checkouts(WORKTREE, "");
    let (alice, bob) = alice_and_bob(&repo);
    alice
        .edit("shop.py", "def greet", "def welcome")
        .succeeded();
    bob.edit("shop.py", "hello", "hi").refused().said("alice");
}

#[test]
fn messages_and_zones_span_the_fleet() {
    let repo = two_checkouts(WORKTREE, "");
    let (alice, bob) = alice_and_bob(&repo);
    bob.ok("leasefs claim 'tax_*.py' && leasefs send alice 'I take the taxes'");
    alice
        .save("tax_eu.py", "RATE = 0.2\n")
        .refused()
        .said("bob");
    assert_eq!(alice.events("message")[0]["text"], "I take the taxes");
}

#[test]
fn sync_brings_in_what_changed_elsewhere_and_touches_nothing_else() {
    let repo = two_checkouts(WORKTREE, "");
    let (alice, bob) = alice_and_bob(&repo);
    bob.edit("shop.py", "hello", "welcome").succeeded();
    commit(&repo, &alice);
    count_twice(&bob)
        .refused()
        .said("main")
        .said("leasefs sync");

    bob.ok("leasefs sync");
    let both = alice.read("shop.py").replace("hello", "welcome");
    assert_eq!(bob.read("shop.py"), both);
    count_twice(&bob).succeeded();
    assert!(!alice.read("shop.py").contains("welcome"));
}

#[test]
fn a_merge_or_rebase_is_never_blocked_and_clears_what_changed_elsewhere() {
    for command in ["git merge --no-edit main", "git rebase main"] {
        let repo = two_checkouts(WORKTREE, "");
        let (alice, bob) = alice_and_bob(&repo);
        commit(&repo, &alice);
        bob.edit("shop.py", "hello", "welcome").succeeded();
        bob.ok("git commit -qam welcome");
        // Git is about to rewrite a function that alice holds.
        alice.ok("leasefs claim shop.py::Cart.total");

        bob.ok(command);
        assert_eq!(
            bob.read("shop.py"),
            alice.read("shop.py").replace("hello", "welcome")
        );
        assert_eq!(bob.ok("git status --porcelain"), "");
        assert_eq!(repo.held("alice"), ["Cart.total"]);
        alice.ok("leasefs release");
        count_twice(&bob).succeeded();
    }
}

#[test]
fn machines_share_leases_messages_and_changes_through_postgres() {
    let postgres = Postgres::start();
    let [here, there] = [(); 2].map(|()| machine(postgres.url(), &[("shop.py", SHOP)]));
    let (alice, bob) = (here.session("alice"), there.session("bob"));
    assert_eq!(here.status()["mount"]["store"], "postgresql");
    round_prices(&alice);
    count_twice(&bob).refused().said("alice");
    bob.ok("leasefs send alice hurry");
    eventually("the message arrives", || {
        !alice.events("message").is_empty()
    });
    assert_eq!(
        alice.json("leasefs report --json")["collisions_prevented"],
        1
    );

    commit(&here, &alice);
    count_twice(&bob).refused().said("leasefs sync");
    bob.ok("leasefs sync shop.py");
    assert_eq!(bob.read("shop.py"), alice.read("shop.py"));
    count_twice(&bob).succeeded();
}

#[test]
fn in_an_outage_held_nodes_go_on_and_new_leases_are_refused_until_it_ends() {
    let mut postgres = Postgres::start();
    let [here, there] = [(); 2].map(|()| machine(postgres.url(), &[("shop.py", SHOP)]));
    let (alice, bob) = (here.session("alice"), there.session("bob"));
    round_prices(&alice);

    postgres.crash();
    count_twice(&alice).succeeded();
    alice
        .edit("shop.py", "hello", "welcome")
        .refused()
        .said("database");
    count_twice(&bob).refused();
    assert_eq!(bob.read("shop.py"), SHOP);
    let warnings = || here.status()["warnings"].to_string();
    eventually("status tells of the outage", || {
        warnings().contains("database")
    });

    postgres.resume();
    eventually("the kept draft lands", || {
        alice.run("leasefs retry").code == 0
    });
    eventually("the warning goes", || warnings() == "[]");
    assert_eq!(here.held("alice"), ["Cart.total", "greet"]);
    // What alice saved during the outage has reached the fleet too.
    alice.ok("leasefs release");
    eventually("bob can sync", || {
        bob.run("leasefs sync");
        bob.read("shop.py") == alice.read("shop.py")
    });
    here.run_outside(&format!("grep -r {PASSWORD} state"))
        .exited(1);
}

#[test]
fn a_daemon_that_is_cut_off_stops_saving_when_its_lease_would_lapse() {
    let postgres = Postgres::start();
    let relay = Relay::to(&postgres);
    let mut repo = Repo::new(&[
        ("shop.py", SHOP),
        (
            "leasefs.toml",
            &format!("{TEAM}[collision]\nwindow = \"3s\"\n"),
        ),
    ]);
    repo.database_url = Some(relay.url());
    repo.mount();
    let alice = repo.session("alice");
    round_prices(&alice);
    relay.cut();
    let mut saves = 0;
    eventually("saving stops, though alice never pauses", || {
        saves += 1;
        let text = alice
            .read("shop.py")
            .replacen("round(", &format!("round({saves} + "), 1);
        alice.save("shop.py", text).code != 0
    });
    alice.run("leasefs why").said("database");
}

#[test]
fn a_mount_starts_while_the_database_is_down_but_not_with_a_wrong_password() {
    let mut postgres = Postgres::start();
    let mut repo = Repo::new(&[("shop.py", SHOP), ("leasefs.toml", TEAM)]);
    repo.database_url = Some(postgres.url().replace(PASSWORD, "guess"));
    let failed = repo
        .run_outside("leasefs mount repo")
        .exited(1)
        .said("password");
    assert!(!failed.stderr.contains("guess"));

    postgres.crash();
    repo.database_url = Some(postgres.url());
    repo.mount();
    let alice = repo.session("alice");
    count_twice(&alice).refused().said("database");
    postgres.resume();
    eventually("saves land", || count_twice(&alice).code == 0);
}

const FUNCTIONS_PER_FILE: usize = 10;
const RACERS: [&str; 3] = ["ann", "ben", "cat"];

/// For each `FILE NUMBER` on stdin, tries to put its name into that function.
const RACER: &str = r#"
import os, sys
for line in sys.stdin:
    name, number = line.split()
    path = os.path.join(sys.argv[1], name)
    try:
        with open(path) as file:
            text = file.read()
        with open(path, "w") as file:
            file.write(text.replace(f"'open {number}'", f"'{os.environ['LEASEFS_SESSION']} {number}'"))
        print("won", flush=True)
    except OSError:
        print("lost", flush=True)
"#;

fn file_of(race: usize) -> String {
    format!("part{}.py", race / FUNCTIONS_PER_FILE)
}

fn start_racer(machine: &Repo, name: &str) -> Running {
    let root = quote(machine.root.to_str().unwrap());
    let outside = machine.session(name).in_folder(Path::new("/"));
    outside.start(&format!("exec python3 -IS -c {} {root}", quote(RACER)))
}

/// Starts all racers on one function, does `meanwhile`, and gives those that were told they won.
fn heat(racers: &mut [Running], race: usize, meanwhile: impl FnOnce()) -> BTreeSet<usize> {
    for turn in 0..racers.len() {
        racers[(race + turn) % RACERS.len()].send(&format!("{} {race}\n", file_of(race)));
    }
    meanwhile();
    (0..racers.len())
        .filter(|&racer| racers[racer].read_line() == "won")
        .collect()
}

#[test]
fn many_races_between_three_machines_have_one_winner_each_through_faults() {
    let races = crate::harness::rounds(1000);
    let mut files = BTreeMap::<String, String>::new();
    for race in 0..races {
        *files.entry(file_of(race)).or_default() +=
            &format!("def f{race}():\n    return 'open {race}'\n\n\n");
    }
    let files: Vec<_> = files
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()))
        .collect();
    let mut postgres = Postgres::start();
    let relay = Relay::to(&postgres);
    let machines = [postgres.url(), postgres.url(), relay.url()].map(|url| machine(url, &files));
    let mut racers = [0, 1, 2].map(|index| start_racer(&machines[index], RACERS[index]));

    let mut winners = Vec::new();
    for race in 0..races {
        // Each fault strikes in mid-race, a little later every time.
        let delay = || thread::sleep(Duration::from_millis(race as u64 / 100));
        let mut won = heat(&mut racers, race, || match race % 250 {
            50 => {
                delay();
                postgres.crash();
                postgres.resume();
            }
            100 => {
                delay();
                machines[1].kill_daemon();
            }
            150 => {
                delay();
                relay.cut();
            }
            180 => relay.mend(),
            _ => {}
        });
        if race % 250 == 100 {
            machines[1].mount();
        }
        if won.is_empty() {
            // The one that was cut off may have been granted the lease, and must come back to use it.
            relay.mend();
            eventually("someone wins after the fault", || {
                won = heat(&mut racers, race, || ());
                !won.is_empty()
            });
        }
        assert_eq!(won.len(), 1, "race {race} was won by {won:?}");
        winners.extend(won);
    }

    for (index, (machine, name)) in machines.iter().zip(RACERS).enumerate() {
        let wins: BTreeSet<_> = (0..races).filter(|&race| winners[race] == index).collect();
        assert!(!wins.is_empty(), "{name} never won, so there was no race");
        let held: BTreeSet<_> = wins.iter().map(|race| format!("f{race}")).collect();
        eventually("the leases are the winners'", || {
            machine.held(name).iter().eq(&held)
        });
        machine.unmount();
        for race in 0..races {
            let text = fs::read_to_string(machine.root.join(file_of(race))).unwrap();
            assert_eq!(
                text.contains(&format!("'{name} {race}'")),
                wins.contains(&race),
                "{name} in race {race}"
            );
        }
    }
}
