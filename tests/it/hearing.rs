//! What an agent is taken to have seen, and what reaches it with no hooks.

use std::os::linux::net::SocketAddrExt;

use serde_json::json;

use crate::harness::{Repo, Running, SHOP, eventually, quote};

/// A shell tool, whose output has both streams.
const TOOL: &str = "tool() { bash -c \"$1\" 2>&1; }";

/// Bob has a copy from before alice, who has finished, changed `greet`.
fn after_a_finished_peer() -> Repo {
    let repo = Repo::shop("");
    repo.session("bob").read("shop.py");
    (repo.session("alice")).ok("sed -i s/hello/howdy/ shop.py && leasefs release");
    repo
}

#[test]
fn an_unseen_change_is_replaced_only_after_a_refusal_and_a_new_read() {
    for mine in [SHOP.replace("hello", "hi"), SHOP.to_owned()] {
        let repo = after_a_finished_peer();
        let bob = repo.session("bob");
        bob.read("shop.py");
        let diff = "+    return \"howdy \" + name";
        bob.save("shop.py", &mine).refused().said(diff);
        // As a tool that tries again by itself, and opens for reading too.
        bob.ok("exec 3<> shop.py");
        bob.save("shop.py", &mine).refused();
        bob.read("shop.py");
        bob.save("shop.py", &mine).succeeded();
        assert_eq!(repo.text("shop.py"), mine);
    }
}

#[test]
fn what_a_peer_removed_comes_back_only_after_a_refusal() {
    let (total, tax) = (
        "def total():\n    log()\n    return 1\n",
        "def tax():\n    return 2\n",
    );
    let base = format!("{total}\n\n{tax}");
    for (removed, diff) in [("    log()\n", "-    log()"), (total, "-def total")] {
        let repo = Repo::mounted(&[("a.py", &base)]);
        let (alice, bob) = (repo.session("alice"), repo.session("bob"));
        let mine = bob.read("a.py").replace("log()", "trace()");
        alice.edit("a.py", removed, "").succeeded();
        alice.ok("leasefs release");
        bob.ok("grep -q def a.py");
        bob.save("a.py", &mine).refused().said(diff);
        bob.read("a.py");
        bob.save("a.py", &mine).succeeded();
        assert_eq!(repo.text("a.py"), mine);
    }
}

#[test]
fn a_graphical_editor_need_only_save_again() {
    let repo = Repo::shop("");
    let script = "t=$(< shop.py); leasefs run -- sed -i s/hello/howdy/ shop.py; read -r _ < shop.py
        for _ in 1 2; do cp <(echo \"${t/hello/hi}\") shop.py; echo $?; done";
    assert_eq!(repo.stand_in("code", script).stdout, "1\n0\n");
    assert_eq!(repo.text("shop.py"), SHOP.replace("hello", "hi"));
}

#[test]
fn an_edit_tool_that_cuts_off_a_peers_addition_fails_at_its_write() {
    let repo = Repo::shop("");
    let adds = "printf '\\n\\ndef extra():\\n    return 9\\n' >> shop.py";
    let tool = format!("os.write(os.open('shop.py', os.O_WRONLY | os.O_TRUNC), b'''{SHOP}''')");
    let agent = repo.scratch.join("codex");
    let peer = format!("leasefs run -- sh -c {}", quote(adds));
    let script = format!(
        "import os\nopen('shop.py').read()\nos.system({peer:?})\nopen('shop.py').read()\n{tool}"
    );
    std::fs::write(&agent, script).unwrap();
    let ran = repo.stranger(&format!("python3 {agent:?}"));
    ran.exited(1).said("PermissionError").said("+def extra");
}

#[test]
fn an_edit_that_builds_on_a_peers_lands_at_once() {
    let repo = after_a_finished_peer();
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    bob.edit("shop.py", "+ name", "+ name.title()").succeeded();
    bob.edit("shop.py", "howdy", "hey").succeeded();
    bob.ok("leasefs release");
    alice.ok("sed -i s/hey/ho/ shop.py");
}

#[test]
fn an_edit_tools_refusal_comes_once_with_the_next_shell_command() {
    let repo = Repo::shop("");
    repo.session("alice").ok("sed -i s/hello/hi/ shop.py");
    let mine = repo.outside_file(SHOP.replace("hello", "hey"));
    let script = format!(
        "{TOOL}; text=$(< {mine:?}); echo \"$text\" > shop.py
         git status; git diff; read -r _ < shop.py; echo ---
         until tool 'cat shop.py 2> /dev/null > /dev/null' | grep 'held by alice'; do :; done; echo ---
         tool 'cat shop.py'"
    );
    let ran = repo.stand_in("codex", &script).succeeded();
    let parts: Vec<&str> = ran.stdout.rsplitn(3, "---\n").collect();
    assert_eq!(parts[0], SHOP.replace("hello", "hi"));
    assert!(parts[1].starts_with("(earlier) leasefs: refused a change to shop.py"));
    assert!(!parts[2].contains("leasefs:"), "{ran:?}");
}

#[test]
fn an_urgent_notice_goes_to_stderr_once_and_stays_in_the_inbox() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok("leasefs intent VAT");
    bob.ok("leasefs send alice lunch");
    eventually("the message is shown", || {
        let ran = alice.run("cat shop.py");
        assert_eq!(ran.stdout, SHOP);
        ran.stderr.contains("> lunch")
    });
    assert_eq!(alice.run("cat shop.py").stderr, "");
    assert_eq!(alice.events("message")[0]["recommended_tool"], "send");
}

#[test]
fn advice_fits_the_file_and_the_moment() {
    let repo = Repo::mounted(&[("logo.bin", "\0a")]);
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.save("logo.bin", "\0b").succeeded();
    let refused = bob.edit("logo.bin", "b", "c").refused();
    refused.said("work on other files");
    alice.ok("leasefs release");
    let inboxes = bob.ok("leasefs inbox") + &alice.ok("leasefs inbox");
    assert!(inboxes.contains("alice no longer holds"), "{inboxes}");
    for overtaken in ["still at work", "leasefs wait", "leasefs handoff"] {
        assert!(!inboxes.contains(overtaken), "{inboxes}");
    }
}

#[test]
fn a_simulated_or_planned_collision_names_its_node_to_both() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok("sed -i s/hello/hi/ shop.py && leasefs release && leasefs snapshot shop.py");
    bob.ok("leasefs snapshot shop.py");
    bob.ok("leasefs simulate-collision --node shop.py::checkout --peer-agent alice");
    for session in [alice, bob] {
        let events = session.events("collision");
        let nodes: Vec<_> = events.iter().map(|event| &event["node_id"]).collect();
        assert_eq!(nodes, ["py:shop.py::greet", "py:shop.py::checkout"]);
    }
}

#[test]
fn an_unknown_agent_and_its_detached_shells_are_one_session() {
    let repo = Repo::shop("");
    let script = "t=$(< shop.py); echo \"${t/hello/hi}\" > shop.py
        setsid --wait sh -c 'sed -i s/hi/hey/ shop.py && sed -i s/paid/due/ shop.py' &&
        setsid --wait leasefs status --json";
    let status = repo.stand_in("newcomer", script).succeeded().json();
    let session = status["you"]["session"].as_str().unwrap();
    let leases = status["leases"].as_array().unwrap();
    let holders: Vec<_> = leases.iter().map(|lease| &lease["session"]).collect();
    assert_eq!(holders, [session; 2]);
    let another = repo.stand_in("newcomer", "leasefs status --json").json();
    assert_ne!(another["you"]["session"], session);
}

#[test]
fn an_unknown_agent_hears_and_commits_through_its_shells() {
    for apart in ["start_new_session=True", "preexec_fn=os.setpgrp"] {
        let repo = Repo::shop("");
        repo.session("alice").ok("sed -i s/hello/hi/ shop.py");
        let agent = repo.outside_file(format!(
            r#"
import contextlib, os, subprocess
def shell(line):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, {apart})
def edit(old, new):
    text = open("shop.py").read()
    with contextlib.suppress(PermissionError), open("shop.py", "w") as file:
        file.write(text.replace(old, new))
def hears(words):
    assert any(words in shell("cat shop.py").stderr for _ in range(500)), shell("leasefs inbox; leasefs log")
shell("sed -i s/paid/due/ shop.py")
edit("due", "due now")
edit('"hi', '"hey')
hears("held by alice")
assert "held by alice" in shell("leasefs why").stdout
shell("LEASEFS_SESSION=bob leasefs simulate-collision --node shop.py::checkout --peer-agent "
      "$(leasefs status --json | python3 -c 'import json; print(json.load(open(0))[\"you\"][\"session\"])')")
hears("checkout")
shell("leasefs commit -m Mine").check_returncode()
"#
        ));
        repo.stranger(&format!("python3 {agent:?}")).succeeded();
        let committed = repo.session("alice").ok("git show HEAD:shop.py");
        assert_eq!(committed, SHOP.replace("paid", "due now"));
    }
}

#[test]
fn a_persons_editor_outlives_its_launcher_and_yields_to_their_terminal() {
    let repo = Repo::shop("");
    let saves = "t=$(< shop.py); echo \"${t/paid/due}\" > shop.py; echo saved; read -r _";
    let code = repo.scratch.join("code");
    let start = format!(
        "cp \"$BASH\" {code:?}; setsid --fork {code:?} -c {}",
        quote(saves)
    );
    let mut command = repo.command("bash");
    let mut editor = Running::start(command.args(["-c", &start]).current_dir(&repo.root));
    assert_eq!(editor.read_line(), "saved");
    let alice = repo.session("alice");
    alice.run("sed -i s/due/owed/ shop.py").refused();
    repo.person("sed -i s/due/owed/ shop.py").succeeded();
    editor.finish();

    alice.ok("sed -i s/hello/hi/ shop.py");
    let window = "while kill -0 $0; do sleep 0.05; done; sed -i s/hi/hey/ shop.py";
    let launcher = quote(&format!("setsid --fork sh -c {} $PPID", quote(window)));
    let run = format!("leasefs run --human -- sh -c {launcher} | cat");
    repo.person(&run).succeeded();
    assert!(repo.text("shop.py").contains("hey"));
}

#[test]
fn run_writes_for_the_daemon_to_its_own_descendants_only() {
    use std::io::{Read, Write};
    use std::os::unix::net::{SocketAddr, UnixStream};

    let repo = Repo::shop("");
    let script = "echo $$ $PPID $(cut -d ' ' -f 22 /proc/$PPID/stat); read -r _";
    let command = format!("leasefs run -- sh -c {}", quote(script));
    let mut run = repo.session("outer").start(&command);
    let line = run.read_line();
    let (child, stderr_relay) = line.split_once(' ').unwrap();
    let name = format!("leasefs-run-{}", stderr_relay.replace(' ', "-"));
    let is_written = |pid: u32| {
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let mut stream = UnixStream::connect_addr(&address).unwrap();
        stream.write_all(&pid.to_le_bytes()).unwrap();
        stream.write_all(b"refused").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        stream.read_exact(&mut [0]).is_ok()
    };
    assert!(is_written(child.parse().unwrap()) && !is_written(std::process::id()));
    run.send("\n");
    assert_eq!(run.finish().stderr, "refused");
}

#[test]
fn an_agents_history_and_placeholders_are_no_work() {
    let repo = Repo::shop("");
    let script = "echo hi >> .aider.chat.history.md &&
        bwrap --dev-bind / / --ro-bind /dev/null \"$PWD/.bashrc\" leasefs status --json && rm .bashrc";
    let status = repo.stand_in("aider", script).succeeded().json();
    assert_eq!([&status["leases"], &status["work"]], [&json!([]); 2]);
    assert_eq!(repo.status()["work"], json!([]));
}

#[test]
fn doctor_says_whose_hooks_have_fired() {
    let repo = Repo::shop("");
    let alice = repo.session("alice");
    let init = alice.run("leasefs init --yes --agent codex --agent pi");
    init.succeeded().said("until you approve them");
    let payload = r#"{"hook_event_name": "SessionStart", "session_id": "1"}"#;
    alice.ok(&format!("echo '{payload}' | leasefs hook pi"));
    (alice.run("leasefs doctor"))
        .said("pi's hooks last fired")
        .said("codex's hooks are set up, and have never fired");
}
