//! The commands, as a user meets them.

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
