//! The commands, as a user meets them.

use rustix::process::Signal;

use crate::harness::{Repo, SHOP};

#[test]
fn outside_a_mount_a_command_gives_the_cure() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let alice = repo.session("alice");
    alice
        .run("leasefs status")
        .exited(1)
        .said("run `leasefs mount`");
    let failure = alice.run("leasefs handoff list --json").exited(1).json();
    assert_eq!(failure["error"]["kind"], "error");
}

#[test]
fn bad_usage_exits_with_two() {
    let repo = Repo::new(&[]);
    for (arguments, hint) in [
        ("stauts", "status"),
        ("report --window soon", "30m"),
        ("release --force", "TARGET"),
        ("undo shop.py --all", "--all"),
        ("run", "COMMAND"),
    ] {
        let ran = repo.run_outside(&format!("leasefs {arguments}"));
        ran.exited(2).said(hint);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let repo = Repo::new(&[]);
    let ran = repo.run_outside("exec > >(:); wait $!; leasefs completions bash");
    assert_eq!(ran.succeeded().stderr, "");
}

#[test]
fn completions_offer_the_commands() {
    let script = "source <(leasefs completions bash); COMP_WORDS=(leasefs sna); COMP_CWORD=1; \
                  _leasefs leasefs sna leasefs; echo ${COMPREPLY[@]}";
    assert_eq!(Repo::new(&[]).run_outside(script).stdout, "snapshot\n");
}

#[test]
fn a_person_has_a_terminal_and_a_stranger_has_none() {
    let repo = Repo::new(&[]);
    repo.person("tty; exit 7").exited(7).said("/dev/pts/");
    repo.stranger("tty").exited(1).said("not a tty");
}

#[test]
fn replies_are_tables_for_people_and_json_for_programs() {
    let repo = Repo::shop("");
    let alice = repo.session("alice").intent("Round \x1b[2J totals");
    alice.edit("shop.py", "sum(", "math.fsum(").succeeded();

    let status = alice.run("leasefs status").said("py:shop.py::Cart.total");
    assert!(
        !status
            .said(r"Round \u{1b}[2J totals")
            .stdout
            .contains('\x1b')
    );
    alice
        .run("leasefs nodes shop.py")
        .said("HOLDER")
        .said("alice");
    alice
        .run("leasefs report")
        .said("Edits coordinated         1");
    assert_eq!(alice.json("leasefs report --json")["edits_coordinated"], 1);
    alice
        .run("leasefs diff --session alice")
        .said("+        net = math.fsum(");
}

#[test]
fn targets_are_relative_to_the_working_directory() {
    let repo = Repo::mounted(&[("app/shop.py", SHOP)]);
    repo.session("alice")
        .in_folder("app")
        .ok("leasefs claim shop.py::greet");
    assert_eq!(repo.held("alice"), ["greet"]);
}

#[test]
fn a_refusal_or_a_time_out_exits_with_three() {
    let repo = Repo::shop("");
    repo.session("alice").ok("leasefs claim shop.py::greet");
    let bob = repo.session("bob");
    let failure = bob
        .run("leasefs claim shop.py::greet --json")
        .exited(3)
        .json();
    assert_eq!(failure["error"]["kind"], "refused");
    assert_eq!(failure["error"]["refusal"]["holder"]["session"], "alice");
    bob.run("leasefs wait shop.py::greet --timeout 200ms")
        .exited(3)
        .said("alice");
    bob.run("leasefs snapshot shop.py")
        .exited(3)
        .said("Free to edit");
    bob.run("leasefs release --force shop.py::greet").exited(3);

    repo.person("leasefs release --force shop.py::greet")
        .succeeded();
    bob.run("leasefs wait shop.py::greet")
        .succeeded()
        .said("You now hold");
}

#[test]
fn a_refused_save_can_be_read_retried_and_undone() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok("leasefs claim shop.py::greet");
    bob.edit("shop.py", "hello", "howdy").refused();
    let id = &bob.json("leasefs drafts --json")[0]["id"];
    bob.run(&format!("leasefs drafts {id}"))
        .said("+    return \"howdy \"");
    let wanted = SHOP.replace("hello", "howdy");
    assert_eq!(bob.ok(&format!("leasefs drafts {id} --text")), wanted);

    alice.ok("leasefs release");
    bob.ok(&format!("leasefs retry {id}"));
    assert_eq!(repo.text("shop.py"), wanted);
    bob.ok("leasefs undo");
    assert_eq!(repo.text("shop.py"), SHOP);
}

#[test]
fn following_the_log_shows_new_entries_and_ends_with_its_reader() {
    let repo = Repo::shop("");
    let alice = repo.session("alice");
    alice.ok("leasefs claim shop.py::checkout");
    let script = "set -o pipefail; leasefs log --follow -n 1 --json | sed -u '/greet/q'";
    let mut follower = repo.session("bob").start(script);
    follower.read_line();
    alice.ok("leasefs claim shop.py::greet");
    let rest = follower.finish().succeeded().stdout;
    let entry: serde_json::Value = serde_json::from_str(rest.lines().last().unwrap()).unwrap();
    assert_eq!(entry["agent"]["session"], "alice");
}

#[test]
fn run_names_the_session_and_ends_it_with_the_commands_exit_code() {
    let repo = Repo::shop("");
    let script = "leasefs run --name ann --kind codex --intent Greet -- bash -c \
                  'sed -i s/hello/hi/ shop.py; echo $LEASEFS_{SESSION,KIND,INTENT}; read; exit 7'";
    let mut run = repo.session("outer").intent("Other work").start(script);
    assert_eq!(run.read_line(), "ann codex Greet");
    assert_eq!(repo.held("ann"), ["greet"]);
    run.finish().exited(7);
    assert!(repo.held("ann").is_empty());
}

#[test]
fn run_passes_signals_on_and_dies_as_its_command_does() {
    let repo = Repo::shop("");
    let start = |script: &str| {
        let run = format!(
            "exec leasefs run -- bash -c '{script}; echo ready; while :; do sleep 0.05; done'"
        );
        let mut run = repo.session("outer").start(&run);
        run.read_line();
        run.signal(Signal::TERM);
        run.finish()
    };
    start(r#"trap "echo tidied; exit 9" TERM"#)
        .exited(9)
        .said("tidied");
    start(":").exited(128 + 15);
    let missing = repo.session("outer").run("leasefs run -- no-such-program");
    missing.exited(127).said("PATH");
}

#[test]
fn ctrl_c_reaches_the_command_and_run_outlasts_it() {
    let repo = Repo::shop("");
    let script = r#"exec leasefs run -- bash -c 'trap "exit 5" INT; echo ready; while :; do sleep 0.05; done'"#;
    let mut terminal = repo.start_person(script);
    assert_eq!(terminal.read_line(), "ready");
    terminal.send("\x03");
    terminal.finish().exited(5);
}

#[test]
fn the_demo_passes_and_leaves_nothing_behind() {
    let repo = Repo::new(&[]);
    repo.run_outside("mkdir tmp && TMPDIR=$PWD/tmp leasefs demo && rmdir tmp")
        .succeeded()
        .said("leasefs: refused")
        .said("Count prices in cents")
        .said("pass alone and fail together")
        .said("Landed 1 commit of bob");
    assert!(!repo.state.exists());
}

#[test]
fn state_is_kept_in_the_first_folder_that_is_set() {
    let repo = Repo::new(&[]);
    for (settings, folder) in [
        ("LEASEFS_HOME=own XDG_STATE_HOME=$PWD/xdg", "own"),
        ("LEASEFS_HOME= XDG_STATE_HOME=$PWD/xdg", "xdg/leasefs"),
        ("LEASEFS_HOME= XDG_STATE_HOME=", ".local/state/leasefs"),
    ] {
        let script = format!("{settings} leasefs doctor > /dev/null; stat -c %a {folder}");
        assert_eq!(repo.run_outside(&script).stdout, "700\n", "{settings}");
    }
    repo.run_outside("LEASEFS_HOME=.gitconfig/state leasefs mount repo")
        .exited(1)
        .said("cannot use .gitconfig/state")
        .said("set LEASEFS_HOME");
}
