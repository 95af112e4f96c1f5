//! `leasefs mcp`, driven by hand and by the official clients.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Repo, Running, SHOP, Session, eventually, quote};

const TOTAL: &str = "py:shop.py::Cart.total";

struct Server {
    process: Running,
    last_id: u64,
}

impl Server {
    fn start(session: &Session) -> Self {
        let mut server = Self {
            process: session.start("exec leasefs mcp"),
            last_id: 0,
        };
        let client = json!({"name": "test", "version": "1"});
        server.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );
        server.send(json!({"method": "notifications/initialized"}));
        server
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.process.send(&format!("{message}\n"));
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        loop {
            let reply: Value = serde_json::from_str(&self.process.read_line()).unwrap();
            if reply["id"] == self.last_id {
                return reply;
            }
        }
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    #[track_caller]
    fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{tool}: {result}");
        assert!(
            result["structuredContent"]["sentinel_events"].is_array(),
            "{tool}: {result}"
        );
        result["structuredContent"].take()
    }
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

fn collisions(result: &Value) -> Vec<&Value> {
    let events = result["structuredContent"]["sentinel_events"]
        .as_array()
        .unwrap()
        .iter();
    events
        .filter(|event| event["kind"] == "collision")
        .map(|event| &event["node_id"])
        .collect()
}

#[test]
fn a_notice_rides_on_the_next_result_once() {
    let repo = Repo::shop("");
    let (alice, bob) = (
        repo.session("alice"),
        repo.session("bob").intent("Add coupons"),
    );
    alice
        .edit("shop.py", "sum(prices)", "math.fsum(prices)")
        .succeeded();
    let mut server = Server::start(&alice);
    bob.edit("shop.py", "+= 1", "+= 2").refused();
    let result = server.call("nodes", json!({"file": "shop.py"}));
    assert_eq!(collisions(&result), [TOTAL]);
    assert!(text(&result).contains("Add coupons"));
    assert!(result["structuredContent"]["nodes"].is_array());
    assert!(collisions(&server.call("inbox", json!({}))).is_empty());
    server.process.finish().succeeded();
}

#[test]
fn a_blocked_agent_gets_through_with_the_tools_alone() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    let (mut holder, mut blocked) = (Server::start(&alice), Server::start(&bob));
    holder.ok("intent", json!({"text": "Round properly"}));
    holder.ok("claim", json!({"target": TOTAL}));
    bob.edit("shop.py", "+= 1", "+= 2").refused();

    assert_eq!(
        blocked.ok("why", json!({}))["refusal"]["holder"]["intent"],
        "Round properly"
    );
    let id = blocked.ok("drafts", json!({}))["drafts"][0]["id"].clone();
    assert!(
        blocked.ok("drafts", json!({"id": id}))["diff"]
            .as_str()
            .unwrap()
            .contains("+= 2")
    );
    for (tool, arguments) in [
        ("claim", json!({"target": TOTAL})),
        ("wait", json!({"target": TOTAL, "timeout": "0s"})),
        ("snapshot", json!({"file": "shop.py"})),
    ] {
        assert_eq!(blocked.call(tool, arguments)["isError"], true, "{tool}");
    }
    blocked.ok("send", json!({"session": "alice", "text": "May I?"}));
    assert!(text(&holder.call("inbox", json!({}))).contains("May I?"));
    holder.ok("watch", json!({"target": TOTAL}));
    assert_eq!(
        holder.ok("handoff", json!({"action": "list"}))["handoff"][0]["requester"],
        "bob"
    );
    holder.ok("release", json!({}));

    assert_eq!(blocked.ok("wait", json!({"target": TOTAL}))["held"], true);
    blocked.ok("retry", json!({}));
    bob.edit("shop.py", "hello", "hi").succeeded();
    blocked.ok("undo", json!({}));
    assert_eq!(blocked.ok("diff", json!({}))["diff"][0]["node_id"], TOTAL);
    blocked.ok("commit", json!({"message": "-Count twice"}));
    assert_eq!(
        bob.ok("git log -1 --format=%s && git show HEAD:shop.py"),
        format!("-Count twice\n{}", SHOP.replace("+= 1", "+= 2"))
    );
    assert_eq!(
        holder.ok("report", json!({"window": "1h"}))["collisions_prevented"],
        1
    );
    assert_eq!(
        holder.ok("log", json!({"limit": 2}))["log"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_cancelled_wait_leaves_the_queue() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok(&format!("leasefs claim {TOTAL}"));
    let mut server = Server::start(&bob);
    let wait = json!({"name": "wait", "arguments": {"target": TOTAL, "timeout": "1h"}});
    server.send(json!({"id": "long", "method": "tools/call", "params": wait}));
    server.ok("status", json!({}));
    server.send(json!({"method": "notifications/cancelled", "params": {"requestId": "long"}}));
    // A cancelled request gets no answer to wait for.
    std::thread::sleep(std::time::Duration::from_secs(1));
    alice.ok("leasefs release");
    eventually("the node comes free", || {
        repo.session("carol")
            .run(&format!("leasefs claim {TOTAL}"))
            .code
            == 0
    });
}

#[test]
fn an_agent_takes_its_work_to_a_workspace_with_the_tool_alone() {
    let repo = Repo::shop("");
    let alice = repo.session("alice");
    alice.edit("shop.py", "hello", "hi").succeeded();
    let mut server = Server::start(&alice);
    let added = server.ok(
        "workspace",
        json!({"action": "add", "name": "hi", "take": true}),
    );
    assert_eq!(
        (&added["dirty"], &*repo.text("shop.py")),
        (&json!(true), SHOP)
    );
    let listed = server.ok("workspace", json!({"action": "list"}));
    assert_eq!(listed["workspaces"][0]["path"], added["path"]);
    let refused = server.call("workspace", json!({"action": "remove", "name": "hi"}));
    assert!(refused["isError"] == true && text(&refused).contains("uncommitted work"));
}

#[test]
fn bad_input_gets_an_error_and_the_server_carries_on() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let mut server = Server::start(&repo.session("alice"));
    assert!(text(&server.call("status", json!({}))).contains("leasefs mount"));
    repo.mount();
    server.process.send("not json\n{\"jsonrpc\": \"2.0\"}\n");
    let unknown = server.request("tools/call", json!({"name": "lock"}));
    assert!(
        unknown["error"]["message"]
            .as_str()
            .unwrap()
            .contains("claim")
    );
    for (tool, arguments, said) in [
        ("claim", json!({}), "missing field `target`"),
        ("release", json!({"force": true}), "unknown field `force`"),
        (
            "wait",
            json!({"target": TOTAL, "timeout": "5"}),
            "a number and a unit",
        ),
        (
            "handoff",
            json!({"action": "approve", "id": 1}),
            "expected one of",
        ),
        (
            "claim",
            json!({"target": "shop.py::Cart.totl"}),
            "Cart.total",
        ),
    ] {
        let result = server.call(tool, arguments);
        assert!(
            result["isError"] == true && text(&result).contains(said),
            "{result}"
        );
    }
    assert_eq!(server.ok("status", json!({}))["you"]["session"], "alice");
}

/// The clients start the server with a scrubbed environment, as agents do.
fn drive(interpreter: &Path, script: &str, modes: &[(&str, &str)]) {
    let repo = Repo::shop("");
    let alice = repo.session("alice").env(
        "NODE_PATH",
        crate::harness::tool("mcp-clients")
            .join("node_modules")
            .to_str()
            .unwrap(),
    );
    alice
        .edit("shop.py", "sum(prices)", "math.fsum(prices)")
        .succeeded();
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/clients")
        .join(script);
    let client = [interpreter, &script]
        .map(|path| quote(path.to_str().unwrap()))
        .join(" ");
    for (mode, protocol) in modes {
        repo.session(mode).edit("shop.py", "+= 1", "+= 2").refused();
        let seen = alice.json(&format!(
            "{client} {mode} claim '{{\"target\": \"shop.py::greet\"}}'"
        ));
        assert_eq!(
            (&seen["protocol"], &seen["tools"][0]),
            (&json!(protocol), &json!("status")),
            "{mode}"
        );
        assert_eq!(collisions(&seen["result"]), [TOTAL], "{mode}");
        assert!(text(&seen["result"]).contains("[collision]"));
        assert_eq!(repo.held("alice"), ["Cart.total", "greet"]);
        alice.ok("leasefs release shop.py::greet");
    }
}

#[test]
fn the_official_python_client_on_both_protocols() {
    drive(
        &crate::harness::tool("mcp-clients").join("python/bin/python"),
        "mcp_client.py",
        &[("legacy", "2025-11-25"), ("auto", "2026-07-28")],
    );
}

#[test]
fn the_official_typescript_clients_on_both_protocols() {
    drive(
        Path::new("node"),
        "mcp_client.cjs",
        &[
            ("v1", "2025-11-25"),
            ("legacy", "2025-11-25"),
            ("auto", "2026-07-28"),
        ],
    );
}

#[test]
fn an_ended_sessions_work_is_read_branched_adopted_or_discarded() {
    let repo = Repo::shop("");
    let bob = repo.session("bob");
    bob.ok("git clone -q . ../upstream; git -C ../upstream commit -q --allow-empty -m theirs");
    for name in ["dan", "eve"] {
        bob.ok(&format!(
            "leasefs run --name {name} -- sh -c 'echo N = 1 > {name}.py'"
        ));
    }
    let mut server = Server::start(&bob);
    let log = server.ok("log", json!({"session": "dan"}))["log"].to_string();
    assert!(log.contains("dan.py") && !log.contains("eve.py"), "{log}");
    server.ok("pull", json!({"remote": "../upstream", "branch": "main"}));
    server.ok(
        "commit",
        json!({"message": "his", "session": "dan", "branch": "his", "onto": "HEAD~"}),
    );
    assert_eq!(bob.ok("git log --format=%s his"), "his\nstart\n");
    server.ok("adopt", json!({"session": "dan"}));
    assert!(bob.ok("leasefs diff --session bob").contains("dan.py"));
    let undone = server.ok("undo", json!({"all": true, "session": "eve"}));
    assert_eq!(bob.ok("git status -s"), "?? dan.py\n");
    server.ok(
        "retry",
        json!({"id": undone["way_back"][0], "through": undone["way_back"][1]}),
    );
    assert_eq!(repo.text("eve.py"), "N = 1\n");
}

#[test]
fn check_and_land_use_the_policys_command() {
    let repo = Repo::shop("[check]\ncommand = 'test ! -e bad.py'\n");
    let ann = repo.session("ann");
    let commit = "git add -A && git commit -qm work";
    ann.ok(&format!(
        "cd $(leasefs workspace add ann | tail -n 1) && touch bad.py && {commit}"
    ));
    let mut server = Server::start(&ann);
    let failed = server.call("check", json!({"names": "ann"}));
    assert_eq!(failed["isError"], true);
    assert_eq!(failed["structuredContent"]["fail_alone"], json!(["ann"]));
    assert!(text(&server.call("land", json!({"name": "ann"}))).contains("nothing was landed"));
    ann.ok(&format!(
        "cd $(leasefs workspace path ann) && mv bad.py good.py && {commit}"
    ));
    assert_eq!(
        server.ok("land", json!({"name": "ann", "squash": true}))["commits"],
        1
    );
}

#[test]
fn a_long_answer_is_cut_and_says_how_to_get_the_rest() {
    let repo = Repo::mounted(&[("shop.py", SHOP)]);
    let ann = repo.session("ann");
    ann.ok("seq 30000 > numbers.txt");
    let mut server = Server::start(&ann);
    let cut = server.call("diff", json!({})).to_string();
    assert!(cut.len() < 30_000 && cut.contains("max_bytes"), "{cut}");
    assert!(!cut.contains("+30000"));
    let whole = server.call("diff", json!({"max_bytes": 9_000_000}));
    assert!(whole.to_string().contains("+30000"));
    let refused = server.call("diff", json!({"max_bytes": "all"}));
    assert!(refused.to_string().contains("whole number"), "{refused}");
}
