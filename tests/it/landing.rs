//! `check`, `land`, and plain git's merges in a workspace.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Repo, Session, eventually, quote};
use crate::views::without_namespaces;

const PRICES: &str = "def price():\n    a = 1\n    b = 2\n    c = 3\n    d = 4\n    return 5\n";
const POLICY: &str =
    "[check]\ncommand = 'echo >> ~/runs; for t in *_test.sh; do sh $t || exit; done'\n";
/// Each passes alone. Together, the caller's test fails.
const CENTS: &str = "sed -i 's/return 5/return 500/' prices.py";
const CALLER: &str =
    "echo 'grep -q \"return 5$\" prices.py || { echo wrong unit; false; }' > unit_test.sh";

fn project() -> Repo {
    let repo = Repo::new(&[
        ("prices.py", PRICES),
        ("CHANGES.md", "# Unreleased\n\n- Old.\n"),
        ("built_test.sh", "test -e build/out\n"),
        ("leasefs.toml", POLICY),
    ]);
    repo.session("setup").ok("mkdir build; touch build/out");
    repo.mount();
    repo
}

/// A session in a new workspace of its name. `arguments` start with that name.
fn workspace<'a>(repo: &'a Repo, arguments: &str) -> Session<'a> {
    let session = repo.session(arguments.split(' ').next().unwrap());
    let printed = session.ok(&format!("leasefs workspace add {arguments}"));
    session.in_folder(printed.lines().last().unwrap())
}

/// The script runs again if it is refused once, for a function that another workspace has changed.
fn committed<'a>(repo: &'a Repo, arguments: &str, script: &str) -> Session<'a> {
    let session = workspace(repo, arguments);
    session.ok(&format!("({script}) || ({script}); git add -A && git commit -qm \"$LEASEFS_SESSION\" && leasefs release"));
    session
}

fn check(repo: &Repo, arguments: &str) -> Value {
    let ran = repo
        .session("checker")
        .run(&format!("leasefs check --json {arguments}"));
    let report = ran.json();
    ran.exited(if report["problems"] == json!([]) {
        0
    } else {
        3
    });
    report
}

fn fails_together(repo: &Repo) -> bool {
    repo.status()["conflicts"]
        .to_string()
        .contains("fails_together")
}

#[test]
fn check_names_the_smallest_sets_tells_them_and_remembers() {
    let repo = project();
    let ann = committed(&repo, "ann", CENTS);
    workspace(&repo, "bob").ok(CALLER);
    committed(&repo, "cat", "echo false > red_test.sh");
    let dan = repo.session("dan");
    dan.ok("echo D = 1 > d.py");
    let state = "git for-each-ref; git status -s; git count-objects";
    let before = dan.ok(state);

    let report = check(&repo, "");
    assert_eq!(report["checked"], json!(["ann", "bob", "cat", "dan"]));
    assert_eq!(report["fail_alone"], json!(["cat"]));
    assert_eq!(report["fail_together"], json!([["ann", "bob"]]));
    assert_eq!(report["runs"], dan.ok("cat ~/runs").len());
    assert_eq!(dan.ok(state), before);
    assert!(format!("{:?}", ann.events("fails_together")).contains("wrong unit"));
    assert!(dan.events("fails_together").is_empty() && fails_together(&repo));

    let again = check(&repo, "");
    assert_eq!(
        (&again["runs"], &again["problems"]),
        (&json!(0), &report["problems"])
    );
    assert_eq!(check(&repo, "ann dan --fresh")["runs"], 1);
    ann.run(&without_namespaces("leasefs check --fresh ann bob"))
        .exited(3)
        .said("  > wrong unit");
}

#[test]
fn check_blames_nobody_for_the_base_a_flaky_test_or_a_rival() {
    let repo = project();
    committed(&repo, "ann", CENTS);
    committed(&repo, "bob --rival-of ann", CALLER);
    assert_eq!(check(&repo, "")["problems"], json!([]));
    let flaky = check(&repo, "-- sh -c '! mkdir ~/once'");
    assert_eq!(
        (&flaky["flaky"], &flaky["problems"]),
        (&json!(true), &json!([]))
    );

    // The base has passed before, and now fails for a cause outside the files.
    let (needs_server, setup) = (
        "-- sh -c 'test ! -e ~/down && test ! -e unit_test.sh'",
        repo.session("setup"),
    );
    assert_eq!(check(&repo, needs_server)["fail_alone"], json!(["bob"]));
    setup.ok("touch ~/down; echo N = 1 > new.py");
    let report = check(&repo, needs_server);
    assert_eq!(
        (&report["base_fails"], &report["fail_alone"]),
        (&json!(true), &json!([]))
    );
    setup.ok("rm ~/down");
    assert_eq!(check(&repo, needs_server)["fail_alone"], json!(["bob"]));
}

#[test]
fn check_merges_by_node_and_names_what_does_not_merge() {
    let repo = project();
    committed(
        &repo,
        "ann",
        &format!("{CENTS} && echo '- Ann.' >> CHANGES.md"),
    );
    committed(&repo, "bob", "echo '- Bob.' >> CHANGES.md");
    let both = check(&repo, "-- sh -c 'test $(grep -c ^- CHANGES.md) = 3'");
    assert_eq!(both["problems"], json!([]));
    committed(&repo, "cat", "sed -i 's/return 5/return 6/' prices.py");
    let report = check(&repo, "");
    assert_eq!(report["unmergeable"], json!([["ann", "cat"]]));
    assert_eq!(report["problems"][0]["paths"], json!(["prices.py"]));
}

#[test]
fn sessions_that_changed_the_same_line_in_turn_are_checked_as_the_checkout_has_it() {
    let repo = project();
    repo.session("ann").ok(&format!("{CENTS}; leasefs release"));
    repo.session("bob").ok("sed -i s/500/600/ prices.py");
    assert_eq!(
        check(&repo, "-- grep -q 600 prices.py")["problems"],
        json!([])
    );
}

#[test]
fn bad_input_says_what_to_do_and_a_hang_ends_with_its_children() {
    let repo = project();
    let ann = committed(&repo, "ann", CENTS);
    for (command, said) in [
        ("check nobody", "workspace list"),
        ("land nobody", "workspace list"),
        ("check -- no-such-program", "check its spelling"),
        ("land ann -- no-such-program", "check its spelling"),
        ("land ann --onto nowhere", "not a local branch"),
        ("land ann --onto ann", "own branch"),
    ] {
        ann.run(&format!("leasefs {command}")).exited(1).said(said);
    }
    let hang = quote("setsid sleep 600 & echo $! > ~/child; wait");
    ann.run(&format!("leasefs land ann --timeout 2s -- sh -c {hang}"))
        .exited(3)
        .said("timed out after 2s");
    ann.ok("test -s ~/child && ! kill -0 $(cat ~/child)");
    Repo::mounted(&[])
        .session("bob")
        .run("leasefs check")
        .exited(1)
        .said("[check]");
}

#[test]
fn a_watcher_reports_a_failure_and_then_its_end() {
    let repo = project();
    let (ann, bob) = (workspace(&repo, "ann"), workspace(&repo, "bob"));
    let _watcher = repo
        .session("checker")
        .start("exec leasefs check --watch > /dev/null 2>&1");
    ann.ok(CENTS);
    bob.ok(CALLER);
    eventually("the failure is listed", || fails_together(&repo));
    bob.ok("rm unit_test.sh");
    eventually("the failure goes", || !fails_together(&repo));
}

#[test]
fn land_rebases_by_node_under_uncommitted_work_and_keeps_authors() {
    let repo = project();
    committed(&repo, "ann", "echo '- Ann.' >> CHANGES.md");
    let bob = committed(&repo, "bob", "echo '- Bob.' >> CHANGES.md");
    bob.ok("echo B = 1 > b.py; git add b.py; git commit -qm second -m Why. --author 'Bo <bo@example.com>'");
    let dan = repo.session("dan");
    dan.ok("echo '- Dan.' >> CHANGES.md; leasefs land ann");
    let landed = bob.json("leasefs land bob --json");
    assert_eq!(
        (&landed["commits"], &landed["checked"]),
        (&json!(2), &json!(true))
    );
    let log = dan.ok("git log --format=%an:%s:%b; git status -s; grep -c ^- CHANGES.md");
    assert_eq!(
        log,
        "Bo:second:Why.\n\nTest:bob:\nTest:ann:\nTest:start:\n M CHANGES.md\n4\n"
    );
    assert_eq!(
        bob.ok("git status -s; git rev-parse HEAD"),
        dan.ok("git rev-parse main")
    );
    bob.run("leasefs land bob").succeeded().said("already has");
}

#[test]
fn what_land_refuses_changes_nothing() {
    let repo = project();
    let ann = committed(&repo, "ann", CENTS);
    let bob = committed(&repo, "bob", CALLER);
    let cat = committed(&repo, "cat", "sed -i 's/return 5/return 6/' prices.py");
    let dan = committed(&repo, "dan", "sed -i 's/a = 1/a = 7/' prices.py");
    ann.ok("leasefs land ann");
    ann.ok(
        "mkdir -p ~/.config/leasefs; echo 'check.command = \"\"' > ~/.config/leasefs/config.toml",
    );
    let before = ann.ok("git for-each-ref");
    bob.run("leasefs land bob -- sh unit_test.sh")
        .exited(3)
        .said("  > wrong unit");
    cat.run("leasefs land cat")
        .exited(3)
        .said("conflicts with main in prices.py");
    dan.run("leasefs land dan")
        .exited(3)
        .said("prices.py::price");
    dan.run("echo N = 1 > forgotten.py; leasefs land dan -- true")
        .exited(3)
        .said("forgotten.py");
    assert_eq!(ann.ok("git for-each-ref"), before);
    let eve = repo.session("eve");
    eve.ok("sed -i 's/a = 1/a = 8/' prices.py || sed -i 's/a = 1/a = 8/' prices.py");
    dan.run("rm forgotten.py; leasefs land dan -- true")
        .exited(3)
        .said("overlaps its changes to prices.py");
    assert_eq!(ann.ok("git for-each-ref"), before);
    eve.ok("leasefs undo --all");
    dan.ok("leasefs land dan -- true");
    assert_eq!(
        repo.text("prices.py"),
        PRICES.replace("= 1", "= 7").replace('5', "500")
    );
}

#[test]
fn land_squashes_only_the_workspaces_own_commits_onto_another_branch() {
    let repo = project();
    let setup = repo.session("setup");
    setup.ok("git branch release; echo M = 1 > main.py; git add -A; git commit -qm later");
    let ann = committed(&repo, "ann", CENTS);
    ann.ok("echo A = 1 > a.py; git add -A; git commit -qm more; leasefs land ann --onto release --squash");
    let landed = setup.ok("git log --format=%B --name-only release -1; git rev-list --count release; git log -1 --format=%s");
    assert_eq!(landed, "ann\n\nmore\n\n\na.py\nprices.py\n2\nlater\n");
}

#[test]
fn landings_take_turns_test_a_moved_base_again_and_survive_a_kill() {
    let repo = project();
    let (ann, bob) = (
        committed(&repo, "ann", CENTS),
        committed(&repo, "bob", "echo B = 1 > b.py"),
    );
    let wait = quote("ls > ~/seen; echo $$ > ~/testing; while [ ! -e ~/go ]; do sleep 0.05; done");
    let is_testing = || ann.run("mv ~/testing ~/tester").code == 0;
    let killed = ann.start(&format!("exec leasefs land ann -- sh -c {wait}"));
    eventually("the first check runs", is_testing);
    let mut waiting = bob.start(&format!("leasefs land bob -- sh -c {wait} 2>&1"));
    assert!(waiting.read_line().contains("waiting for another landing"));
    let has_ended = format!("! kill -0 {}", ann.ok("cat ~/tester"));
    killed.signal(Signal::KILL);
    eventually("the killed check ends", || ann.run(&has_ended).code == 0);
    eventually("the second check runs", is_testing);
    let setup = repo.session("setup");
    setup.ok("echo M = 1 > moved.py; git add -A; git commit -qm moved; touch ~/go");
    waiting.finish().succeeded();
    assert_eq!(
        setup.ok("git log --format=%s; grep moved ~/seen"),
        "bob\nmoved\nstart\nmoved.py\n"
    );
}

#[test]
fn plain_git_merges_by_node_in_a_workspace_and_otherwise_as_it_would() {
    let repo = project();
    let ann = committed(
        &repo,
        "ann",
        &format!("{CENTS} && echo '- Ann.' >> CHANGES.md"),
    );
    let on_branch = |name: &str, script: &str| {
        format!("git switch -qc {name} main; {script}; git commit -qam {name}")
    };
    repo.unmount();
    let setup = repo.session("setup");
    setup.ok(&on_branch(
        "entry",
        "echo '- Other.' >> CHANGES.md; sed -i 's/a = 1/a = 7/' prices.py",
    ));
    setup.ok(&on_branch(
        "clash",
        "sed -i 's/return 5/return 6/' prices.py",
    ));
    let start = ann.ok("git rev-parse HEAD");
    let merged = |git: &str, file: &str| {
        ann.ok(&format!(
            "git reset -q --hard {start}git {git} > /dev/null; cat {file}"
        ))
    };

    for git in ["merge entry", "rebase entry", "pull --no-rebase . entry"] {
        assert_eq!(
            merged(git, "CHANGES.md | grep -c '^- '; git status -s"),
            "3\n"
        );
        assert_eq!(
            ann.read("prices.py"),
            PRICES.replace("= 1", "= 7").replace('5', "500")
        );
    }
    let markers = merged("merge clash", "prices.py");
    assert_eq!(
        markers.replace("ours", "HEAD").replace("theirs", "clash"),
        merged("-c merge.default=text merge clash", "prices.py")
    );
    assert_eq!(
        merged("merge -X theirs clash", "prices.py"),
        PRICES.replace('5', "6")
    );
    assert_eq!(
        merged("rebase -Xours clash", "prices.py"),
        PRICES.replace('5', "6")
    );
    setup
        .run("git switch -q entry; git merge ann")
        .exited(1)
        .said("CHANGES.md");

    // As if leasefs had been uninstalled.
    setup.ok("sed -i \"s|'/[^']*'|'/gone'|\" .git/leasefs-merge.config");
    let without = ann.run(&format!(
        "git reset -q --hard {start}PATH=/usr/bin:/bin git merge entry > /dev/null; git status -s"
    ));
    assert_eq!(
        (&*without.stdout, &*without.stderr),
        ("UU CHANGES.md\nM  prices.py\n", "")
    );
}

#[test]
fn land_overwrites_no_ignored_file() {
    let repo = project();
    let ann = committed(&repo, "ann", "echo new > build/out; git add -f build/out");
    let setup = repo.session("setup");
    setup.ok("echo mine > build/out");
    ann.run("leasefs land ann")
        .exited(3)
        .said("add build/out, which would overwrite");
    assert_eq!(setup.ok("cat build/out"), "mine\n");
    setup.ok("echo new > build/out");
    ann.ok("leasefs land ann");
}

#[test]
fn a_check_moves_no_session_into_a_workspace_or_out_of_one() {
    let repo = project();
    let ann = workspace(&repo, "ann");
    ann.ok(CENTS);
    workspace(&repo, "bob").ok(CALLER);
    check(&repo, "");
    ann.run("leasefs check").exited(3);
    let list = repo.session("other").json("leasefs workspace list --json");
    let workspaces = list["workspaces"].as_array().unwrap().iter();
    let sessions = Vec::from_iter(workspaces.map(|it| it["sessions"].clone()));
    assert_eq!(sessions, [json!(["ann"]), json!(["bob"])]);
    assert!(repo.session("checker").events("fails_together").is_empty());
}

#[test]
fn a_failed_check_is_shown_once_and_no_later_than_the_next_commit() {
    let repo = project();
    let (ann, bob) = (
        committed(&repo, "ann", CENTS),
        committed(&repo, "bob", CALLER),
    );
    check(&repo, "");
    let shown = |session: &Session, scripts: &[&str]| {
        let printed = String::from_iter(scripts.iter().map(|it| session.run(it).stderr));
        printed.matches("[fails_together]").count()
    };
    let (read, commit) = ("cat prices.py; :", "git commit -q --allow-empty -m more");
    assert_eq!(shown(&ann, &[read, read, commit, read]), 1);
    assert_eq!((shown(&bob, &[commit]), shown(&bob, &[read, read])), (1, 0));
}
