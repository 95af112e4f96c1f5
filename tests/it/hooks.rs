//! `leasefs hook`, on payloads in each vendor's documented shape.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Ran, Repo, SHOP, Session, quote};

const VENDORS: [&str; 5] = [
    "claude-code",
    "codex",
    "gemini-cli",
    "cursor",
    "copilot-cli",
];

#[derive(Clone, Copy, PartialEq)]
enum When {
    Before,
    After,
    Failed,
}

/// The vendor's edit tool, about to replace `old` in `shop.py`, or having tried.
fn payload(repo: &Repo, vendor: &str, when: When, old: &str, new: &str) -> Value {
    let (root, file) = (&repo.root, repo.root.join("shop.py"));
    let event = |names: [&'static str; 3]| names[when as usize];
    let replace = json!({"file_path": file, "old_string": old, "new_string": new});
    let line = SHOP.lines().find(|line| line.contains(old)).unwrap();
    let mut payload = match vendor {
        "claude-code" => json!({
            "session_id": "c1", "transcript_path": "/t.jsonl", "cwd": root, "permission_mode": "default",
            "hook_event_name": event(["PreToolUse", "PostToolUse", "PostToolUseFailure"]),
            "tool_name": "Edit", "tool_input": replace, "tool_use_id": "t1",
        }),
        "codex" => json!({
            "session_id": "c1", "turn_id": "1", "transcript_path": null, "cwd": root, "model": "m",
            // A failed patch fires nothing, so the next event is the next tool's.
            "hook_event_name": event(["PreToolUse", "PostToolUse", "PostToolUse"]),
            "tool_name": "apply_patch", "tool_use_id": "t1",
            "tool_input": {"command": format!(
                "*** Begin Patch\n*** Update File: shop.py\n@@\n-{line}\n+{}\n*** End Patch\n", line.replace(old, new)
            )},
        }),
        "gemini-cli" => json!({
            "session_id": "c1", "transcript_path": "/t.json", "cwd": root, "timestamp": "2026-01-01T00:00:00Z",
            "hook_event_name": event(["BeforeTool", "AfterTool", "AfterTool"]),
            "tool_name": "replace", "tool_input": replace,
        }),
        "cursor" => json!({
            "conversation_id": "c1", "generation_id": "g", "cursor_version": "2.4.0", "workspace_roots": [root],
            "hook_event_name": event(["preToolUse", "postToolUse", "postToolUseFailure"]),
            "tool_name": "Write", "tool_input": {"file_path": file, "content": repo.text("shop.py").replace(old, new)},
            "tool_use_id": "t1",
        }),
        _ => json!({
            "sessionId": "c1", "timestamp": 1, "cwd": root, "toolName": "edit",
            "toolArgs": json!({"path": file, "old_str": old, "new_str": new}).to_string(),
        }),
    };
    match (vendor, when) {
        ("gemini-cli", When::Failed) => {
            payload["tool_response"] = json!({"llmContent": "", "error": {"message": "EACCES"}})
        }
        ("copilot-cli", When::After) => {
            payload["toolResult"] = json!({"resultType": "success", "textResultForLlm": ""})
        }
        ("copilot-cli" | "claude-code", When::Failed) => payload["error"] = json!("EACCES"),
        _ => {}
    }
    payload
}

fn hook_command(vendor: &str, payload: &Value) -> String {
    format!("leasefs hook {vendor} <<< {}", quote(&payload.to_string()))
}

fn hook(session: &Session, vendor: &str, payload: &Value) -> Ran {
    session.run(&hook_command(vendor, payload))
}

#[track_caller]
fn assert_silent(ran: Ran) {
    assert_eq!(
        (ran.code, ran.stdout.as_str(), ran.stderr.as_str()),
        (0, "", "")
    );
}

#[track_caller]
fn denial(vendor: &str, ran: Ran) -> String {
    let answer = ran.succeeded().json();
    let (decision, reason) = match vendor {
        "claude-code" | "codex" => (
            "/hookSpecificOutput/permissionDecision",
            "/hookSpecificOutput/permissionDecisionReason",
        ),
        "gemini-cli" => ("/decision", "/reason"),
        "cursor" => ("/permission", "/agent_message"),
        _ => ("/permissionDecision", "/permissionDecisionReason"),
    };
    assert_eq!(
        answer.pointer(decision),
        Some(&json!("deny")),
        "{vendor}: {answer}"
    );
    answer.pointer(reason).unwrap().as_str().unwrap().to_owned()
}

#[track_caller]
fn context(vendor: &str, ran: Ran) -> String {
    let field = match vendor {
        "cursor" => "/additional_context",
        "copilot-cli" => "/additionalContext",
        _ => "/hookSpecificOutput/additionalContext",
    };
    ran.succeeded()
        .json()
        .pointer(field)
        .unwrap()
        .as_str()
        .unwrap()
        .to_owned()
}

fn alice_holds_total(policy: &str) -> Repo {
    let repo = Repo::shop(policy);
    repo.session("alice")
        .intent("Round properly")
        .edit("shop.py", "sum(prices)", "math.fsum(prices)")
        .succeeded();
    repo
}

#[test]
fn a_refusal_is_predicted_and_a_free_edit_is_left_alone() {
    let repo = alice_holds_total("");
    let before = repo.text("shop.py");
    for vendor in VENDORS {
        let agent = repo.session(vendor);
        agent.read("shop.py");
        assert_silent(hook(
            &agent,
            vendor,
            &payload(&repo, vendor, When::Before, "hello", "hi"),
        ));
        // Some agents fire a hook twice.
        for _ in 0..2 {
            let reason = denial(
                vendor,
                hook(
                    &agent,
                    vendor,
                    &payload(&repo, vendor, When::Before, "+= 1", "+= 2"),
                ),
            );
            assert!(
                ["Cart.total", "alice", "Round properly"]
                    .iter()
                    .all(|fact| reason.contains(fact)),
                "{reason}"
            );
        }
        assert!(repo.held(vendor).is_empty());
    }
    assert_eq!(repo.text("shop.py"), before);
    assert_eq!(
        repo.session("alice").events("collision").len(),
        VENDORS.len()
    );
}

#[test]
fn a_refusal_is_explained_afterwards_once() {
    let repo = alice_holds_total("");
    for vendor in VENDORS {
        let agent = repo.session(vendor);
        agent.edit("shop.py", "+= 1", "+= 2").refused();
        let after = payload(&repo, vendor, When::After, "hello", "hi");
        let failed = hook(
            &agent,
            vendor,
            &payload(&repo, vendor, When::Failed, "+= 1", "+= 2"),
        );
        let told = match vendor {
            "gemini-cli" => denial(vendor, failed)
                .strip_prefix("EACCES")
                .unwrap()
                .to_owned(),
            "copilot-cli" => failed.exited(2).stdout,
            // Its failure hook has no way to the model, so the reason waits.
            "cursor" => {
                assert_silent(failed);
                context(vendor, hook(&agent, vendor, &after))
            }
            _ => context(vendor, failed),
        };
        assert!(
            told.contains("leasefs: refused a change to shop.py") && told.contains("[collision]"),
            "{vendor}: {told}"
        );
        assert_silent(hook(&agent, vendor, &after));
    }
}

#[test]
fn notices_arrive_at_the_start_and_with_a_prompt() {
    let repo = alice_holds_total("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    let named = |event| json!({"session_id": "c1", "transcript_path": "/t", "cwd": repo.root, "hook_event_name": event});
    for (vendor, payload) in [
        ("claude-code", named("SessionStart")),
        ("codex", named("UserPromptSubmit")),
        ("gemini-cli", named("BeforeAgent")),
        (
            "copilot-cli",
            json!({"sessionId": "c1", "timestamp": 1, "cwd": repo.root, "source": "resume"}),
        ),
    ] {
        bob.ok(&format!("leasefs send alice 'For {vendor}'"));
        assert_silent(hook(&alice, vendor, &named("Notification")));
        assert!(context(vendor, hook(&alice, vendor, &payload)).contains(&format!("For {vendor}")));
    }
}

#[test]
fn agents_that_borrow_claudes_hooks_get_their_own_format() {
    let repo = alice_holds_total("");
    let bob = repo.session("bob");
    bob.read("shop.py");
    let cursor = payload(&repo, "cursor", When::Before, "+= 1", "+= 2");
    denial("cursor", hook(&bob, "claude-code", &cursor));
    let copilot = json!({
        "hook_event_name": "PreToolUse", "session_id": "c1", "timestamp": "2026-01-01T00:00:00Z", "cwd": repo.root,
        "tool_name": "Edit", "tool_input": {"path": "shop.py", "old_str": "+= 1", "new_str": "+= 2"},
    });
    denial("copilot-cli", hook(&bob, "claude-code", &copilot));
}

#[test]
fn a_tool_in_flight_protects_an_idle_holder() {
    let repo = alice_holds_total("[session]\nautonomy_level = 'auto'\nprotect_holder = '0s'");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    let tool = |when| payload(&repo, "claude-code", when, "hello", "hi");
    hook(&alice, "claude-code", &tool(When::Before)).succeeded();
    bob.edit("shop.py", "+= 1", "+= 2").refused();
    hook(&alice, "claude-code", &tool(When::After)).succeeded();
    let carol = repo.session("carol");
    bob.ok("leasefs wait shop.py::Cart.total --timeout 30s");
    // Bob is idle as well, so the save would go through, and the hook must not stand in its way.
    bob.edit("shop.py", "+= 1", "+= 2").succeeded();
    let predicted = hook(
        &carol,
        "claude-code",
        &payload(&repo, "claude-code", When::Before, "1 + TAX", "2 + TAX"),
    );
    assert!(!predicted.succeeded().stdout.contains("deny"));
}

#[test]
fn a_hook_never_blocks_the_agent_for_its_own_trouble() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let bob = repo.session("bob");
    let edit = payload(&repo, "copilot-cli", When::Before, "hello", "hi");
    assert_silent(hook(&bob, "copilot-cli", &edit));
    repo.mount();
    for input in ["", "{", "[]", "null", r#"{"hook_event_name": 7}"#] {
        let ran = bob
            .run(&format!("leasefs hook codex <<< {}", quote(input)))
            .succeeded()
            .said("leasefs init");
        assert_eq!(ran.stdout, "");
    }
    hook(&bob, "clod", &edit).succeeded().said("--help");
    assert_silent(hook(
        &bob,
        "codex",
        &json!({"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": [1]}),
    ));

    repo.signal_daemon(Signal::STOP);
    repo.run_outside(&hook_command("copilot-cli", &edit))
        .succeeded()
        .said("no answer");
    repo.kill_daemon();
    assert_silent(repo.run_outside(&hook_command("copilot-cli", &edit)));
}

/// Shell functions for a stand-in whose builtins play its in-process edit tool.
const CLAUDE: &str = r#"
hook() { # CHAT EVENT [SUBAGENT]
    leasefs hook claude-code <<< "{\"session_id\": \"$1\", \"hook_event_name\": \"$2\", \"agent_id\": \"$3\",
        \"tool_use_id\": \"t\", \"tool_name\": \"NotebookEdit\", \"tool_input\": {\"path\": \"${file:-shop.py}\"}}" > /dev/null
}
edit() { IFS= read -rd '' text < shop.py; printf %s "${text/"$1"/"$2"}" 2> /dev/null > shop.py; }
me() { leasefs status --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["you"]["session"])'; }
"#;

#[test]
fn chats_in_one_process_are_sessions_of_their_own() {
    let repo = Repo::shop("");
    let script = r#"
        edit hello hi
        hook one PreToolUse; file=other.py hook two PreToolUse
        edit '"hi' '"hey' && echo the first chat keeps what the process did
        hook one PostToolUse; hook two PreToolUse
        edit '"hey' '"ho' || echo the second is refused
        CLAUDE_CODE_SESSION_ID=one sed -i s/hey/hallo/ shop.py && echo a shell follows its variable
        hook one SessionEnd
        edit hallo 'hallo ho' && echo until the first ends
    "#;
    let ran = repo
        .stand_in("claude", &format!("{CLAUDE}{script}"))
        .succeeded();
    assert_eq!(ran.stdout.lines().count(), 4, "{ran:?}");
    assert_eq!(repo.text("shop.py"), SHOP.replace("hello", "hallo ho"));
    let status = repo.status();
    let session = status["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|session| session["chat_id"] == "two")
        .unwrap();
    assert_eq!(session["may_be_several_chats"], false);
}

#[test]
fn a_subagent_holds_its_nodes_until_it_stops_and_its_parent_commits_them() {
    let repo = Repo::shop("");
    let script = r#"
        hook one SessionStart; hook one PreToolUse helper
        CLAUDE_CODE_SESSION_ID=one sed -i s/hello/hi/ shop.py
        hook one PostToolUse helper; hook one PreToolUse
        edit '"hi' '"ho' && exit 1
        hook one SubagentStop helper
        edit '"hi' '"ho' || exit
        hook one PreToolUse second; edit paid due; hook one SubagentStop second
        LEASEFS_SESSION=peer sed -i s/checks/n/ shop.py
        leasefs commit -m both
    "#;
    repo.stand_in("claude", &format!("{CLAUDE}{script}"))
        .succeeded();
    assert_eq!(
        repo.session("reader").ok("git show HEAD:shop.py"),
        SHOP.replace("hello", "ho").replace("paid", "due")
    );
}

#[test]
fn a_subagent_takes_over_from_its_parent_but_not_from_a_sibling() {
    let repo = Repo::shop("");
    let script = r#"
        hook one PreToolUse; edit hello hi; leasefs claim '*.py' > /dev/null
        hook one PreToolUse first; edit '"hi' '"hey' || exit
        hook one PreToolUse second; ! edit '"hey' '"ho'
    "#;
    repo.stand_in("claude", &format!("{CLAUDE}{script}"))
        .succeeded();
    assert_eq!(repo.text("shop.py"), SHOP.replace("hello", "hey"));
}

#[test]
fn a_resumed_chat_has_its_old_session_even_under_a_new_daemon() {
    let repo = Repo::shop("");
    let run = |script: &str| {
        repo.stand_in("claude", &format!("{CLAUDE}{script}"))
            .succeeded()
            .stdout
    };
    let first = run("hook one SessionStart; edit hello hi; me");
    assert_eq!(run("hook one SessionStart; me"), first);
    repo.kill_daemon();
    repo.mount();
    assert_eq!(run("hook one SessionStart; me"), first);
    assert_ne!(run("hook two SessionStart; me"), first);
}
