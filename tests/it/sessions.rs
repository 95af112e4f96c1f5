//! Who is writing, with detached stand-ins for the agents.

use serde_json::Value;

use crate::harness::{Repo, SHOP, eventually, quote};

const STATUS: &str = "leasefs status --json";
/// A sandbox as Codex and Gemini CLI make one: no network, and process ids of its own.
const SANDBOX: &str = "bwrap --dev-bind / / --unshare-pid --unshare-net --new-session --proc /proc";

fn session(status: &Value) -> &str {
    status["you"]["session"].as_str().unwrap()
}

#[test]
fn known_agents_need_no_setup() {
    let repo = Repo::shop("agents.mine.programs = ['my-agent']");
    let agents = "claude:claude-code codex:codex gemini:gemini-cli cursor-agent:cursor copilot:copilot-cli \
                  aider:aider opencode:opencode cline:cline goose:goose amp:amp my-agent:mine";
    for (program, kind) in agents.split(' ').filter_map(|pair| pair.split_once(':')) {
        let status = repo.stand_in(program, STATUS).succeeded().json();
        assert_eq!(status["you"]["agent_kind"], kind);
        assert!(session(&status).starts_with(kind));
    }
}

#[test]
fn an_agents_shells_are_one_session_and_two_agents_are_two() {
    let repo = Repo::shop("");
    let script = format!(
        "sed -i s/hello/hi/ shop.py && env -i PATH=\"$PATH\" sh -c \"sed -i s/hi/hey/ shop.py\" && {STATUS}"
    );
    let status = repo.stand_in("claude", &script).succeeded().json();
    assert_eq!(repo.held(session(&status)), ["greet"]);
    assert!(
        status["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .any(|session| session["may_be_several_chats"] == true)
    );
    repo.stand_in("claude", "sed -i s/hey/ho/ shop.py")
        .refused()
        .said(session(&status));
}

#[test]
fn a_session_survives_the_daemon_and_ends_with_its_agent() {
    let repo = Repo::shop("");
    let program = repo.scratch.join("codex");
    let steps = format!(
        "cd {} && sed -i s/\"$step\"/ shop.py; echo $?; cd /",
        quote(repo.root.to_str().unwrap())
    );
    let script = format!(
        "cp \"$BASH\" {0}; exec {0} -c {1}",
        quote(program.to_str().unwrap()),
        quote(&format!("while read -r step; do {steps}; done"))
    );
    let mut agent = crate::harness::Running::start(repo.command("bash").args(["-c", &script]));
    agent.send("hello/hi\n");
    assert_eq!(agent.read_line(), "0");
    repo.kill_daemon();
    repo.mount();
    repo.session("bob")
        .edit("shop.py", "\"hi", "\"ho")
        .refused();
    agent.send("hi/hey\n");
    assert_eq!(agent.read_line(), "0");
    agent.finish();
    eventually("its leases end", || {
        repo.status()["leases"] == serde_json::json!([])
    });
}

#[test]
fn an_orphan_finds_its_agent_by_the_variable_it_was_given() {
    let repo = Repo::shop("");
    let orphan = quote("sleep 0.3; sed -i s/hi/hey/ shop.py");
    let script =
        format!("sed -i s/hello/hi/ shop.py; CLAUDE_PID=$$ setsid --fork sh -c {orphan} | cat");
    repo.stand_in("claude", &script).succeeded();
    assert_eq!(repo.text("shop.py"), SHOP.replace("hello", "hey"));
}

#[test]
fn a_sandbox_with_its_own_process_ids_changes_nothing() {
    let repo = Repo::shop("");
    repo.session("alice")
        .edit("shop.py", "sum(prices)", "math.fsum(prices)")
        .succeeded();
    let inside = quote(
        "test $$ -lt 10 && sed -i s/hi/hey/ shop.py && ! sed -i s/checks/n/ shop.py && leasefs status --json",
    );
    let ran = repo.stand_in(
        "codex",
        &format!("sed -i s/hello/hi/ shop.py && {SANDBOX} sh -c {inside}"),
    );
    let status = ran
        .succeeded()
        .said("leasefs: refused a change to shop.py")
        .json();
    assert_eq!(status["you"]["agent_kind"], "codex");
    assert_eq!(repo.held(session(&status)), ["greet"]);
}

#[test]
fn a_name_set_for_a_script_in_the_mount_counts_for_what_it_reads() {
    let script = "#!/bin/bash\nIFS= read -rd '' text < shop.py; echo read; read -r; printf %s \"${text/hello/hi}\" > shop.py\n";
    let repo = Repo::mounted(&[("shop.py", SHOP), ("edit", script)]);
    let mut bob = repo
        .session("outer")
        .start("chmod +x edit; LEASEFS_SESSION=bob ./edit");
    assert_eq!(bob.read_line(), "read");
    repo.session("alice")
        .edit("shop.py", "paid", "due")
        .succeeded();
    bob.finish().succeeded();
    assert_eq!(
        repo.text("shop.py"),
        SHOP.replace("paid", "due").replace("hello", "hi")
    );
    assert_eq!(repo.held("bob"), ["greet"]);
}

#[test]
fn many_programs_can_start_from_the_mount_at_once() {
    let repo = Repo::shop("");
    let ran = repo
        .session("alice")
        .ok("cp /bin/echo tool && seq 200 | xargs -P 16 -n 1 ./tool | wc -l");
    assert_eq!(ran, "200\n");
}

#[test]
fn only_a_terminal_without_an_agent_makes_a_person() {
    let repo = Repo::shop("");
    let is_person = |ran: crate::harness::Ran| ran.succeeded().json()["you_are_a_person"] == true;
    assert!(is_person(repo.person(STATUS)));
    assert!(!is_person(repo.stranger(STATUS)));
    assert!(!is_person(repo.person(&format!("CURSOR_AGENT=1 {STATUS}"))));
    let on_a_terminal = format!("script -qfec '{STATUS}' /dev/null");
    assert!(!is_person(repo.stand_in("gemini", &on_a_terminal)));
    assert!(
        is_person(repo.stand_in("cursor", &on_a_terminal)),
        "an editor's terminal is its user's"
    );
}

#[test]
fn a_terminal_hears_a_refusal_unless_it_is_full_screen() {
    let repo = Repo::shop("");
    repo.session("alice")
        .edit("shop.py", "hello", "hi")
        .succeeded();
    let edit = "sed -i s/hi/ho/ shop.py";
    repo.person(edit)
        .refused()
        .said("leasefs: refused a change");
    let full_screen = repo.person(&format!("stty -icanon; {edit}")).refused();
    assert!(!full_screen.stdout.contains("leasefs:"), "{full_screen:?}");
    repo.person(&format!("{edit} 2> /dev/null; leasefs why"))
        .succeeded()
        .said("alice");
}
