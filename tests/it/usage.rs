//! Usage and cost, from transcripts made here and from the proxy in front of a loopback upstream.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leasefs_client::usage::proxy::{Proxy, Upstream};
use leasefs_client::usage::{Places, Usage, UsageReport};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::Repo;

const ROOT: &str = "/src/my_app";
const CHAT: &str = "-src-my-app/chat-1.jsonl";

struct Home {
    folder: TempDir,
    usage: Usage,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let places = Places {
            claude_code: Some(folder.path().join("claude")),
            prices: Some(folder.path().join("prices.toml")),
        };
        let usage = Usage::open_in(folder.path(), Path::new(ROOT), places);
        Self { folder, usage }
    }

    fn transcript(&self, name: &str) -> PathBuf {
        self.folder.path().join("claude/projects").join(name)
    }

    fn append(&self, name: &str, text: &str) {
        let path = self.transcript(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn report(&mut self) -> UsageReport {
        self.usage.refresh(Timestamp::UNIX_EPOCH)
    }

    /// The proxy records just after an answer's last byte.
    fn report_with_a_chat(&mut self) -> UsageReport {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.report().chats.is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        self.report()
    }
}

fn answer(id: &str, output_tokens: u64) -> String {
    let usage = json!({
        "input_tokens": 1_000_000,
        "output_tokens": output_tokens,
        "cache_read_input_tokens": 10_000_000,
        "cache_creation_input_tokens": 3_000_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 2_000_000, "ephemeral_1h_input_tokens": 1_000_000},
    });
    let message =
        json!({"id": id, "model": "claude-opus-4-5-20251101", "content": [], "usage": usage});
    let line = json!({
        "type": "assistant", "sessionId": "chat-1", "cwd": ROOT, "timestamp": "2020-01-01T10:00:00.000Z", "message": message,
    });
    format!("{line}\n")
}

#[test]
fn a_repeated_message_counts_once_with_cache_tokens_priced_apart() {
    let mut home = Home::new();
    home.append(
        CHAT,
        "{\"type\":\"user\",\"message\":{\"content\":\"hi\"}}\n",
    );
    home.append(CHAT, &(answer("m1", 1) + &answer("m1", 1_000_000)));
    home.append(
        CHAT,
        &answer("m2", 0).replace("claude-opus-4-5-20251101", "<synthetic>"),
    );
    let report = home.report();
    let chat = &report.chats[0];
    assert_eq!(
        (chat.chat_id.as_str(), chat.calls, chat.output_tokens),
        ("chat-1", 1, 1_000_000)
    );
    assert_eq!(chat.cost_usd, Some(5.0 + 25.0 + 5.0 + 12.5 + 10.0));
    assert_eq!(report.skipped_lines, 0);
    assert!(
        home.usage
            .refresh("2020-01-01T10:00:01Z".parse().unwrap())
            .chats
            .is_empty()
    );
}

#[test]
fn iterations_are_billed_each_at_its_own_models_price() {
    const MILLION: u64 = 1_000_000;
    let step = |kind: &str, model: Option<&str>, input: u64, output: u64| json!({"type": kind, "model": model, "input_tokens": input * MILLION, "output_tokens": output * MILLION});
    let (own, fable) = (step("message", None, 1, 1), Some("claude-fable-5"));
    let fallback = step("fallback_message", Some("claude-haiku-4-5"), 1, 1);
    // The call's own model costs 5 + 25 for what the top-level counts say.
    for (iterations, input, cost) in [
        (json!([]), 1, Some(30.0)),
        (json!([own]), 1, Some(30.0)),
        (json!([step("message", None, 1, 0)]), 1, Some(30.0)),
        (json!([step("compaction", None, 4, 1), own]), 5, Some(75.0)),
        (
            json!([own, step("advisor_message", fable, 2, 1)]),
            3,
            Some(100.0),
        ),
        (
            json!([step("message", fable, 2, 0), fallback]),
            1,
            Some(6.0),
        ),
        (
            json!([step("message", fable, 2, 1), fallback]),
            3,
            Some(76.0),
        ),
        (
            json!([own, step("advisor_message", Some("unheard-of"), 2, 1)]),
            3,
            None,
        ),
    ] {
        let mut line: serde_json::Value = serde_json::from_str(&answer("m1", 0)).unwrap();
        let mut home = Home::new();
        line["message"]["usage"] = json!({"input_tokens": MILLION, "output_tokens": 1});
        let early = line.to_string();
        line["message"]["usage"] =
            json!({"input_tokens": MILLION, "output_tokens": MILLION, "iterations": iterations});
        home.append(CHAT, &format!("{early}\n{line}\n{line}\n{early}\n"));
        let chat = &home.report().chats[0];
        let counted = (chat.calls, chat.input_tokens / MILLION, chat.cost_usd);
        assert_eq!(counted, (1, input, cost), "{iterations}");
        assert_eq!(chat.unpriced_models.len(), usize::from(cost.is_none()));
    }
}

#[test]
fn subagents_and_subfolders_count_and_a_neighbouring_repo_does_not() {
    let mut home = Home::new();
    home.append(
        "-src-my-app/chat-1/subagents/agent-a.jsonl",
        &answer("m1", 1),
    );
    home.append(
        "-src-my-app-web/a.jsonl",
        &answer("m2", 10).replace(ROOT, "/src/my_app/web"),
    );
    home.append(
        "-src-my-app-web/b.jsonl",
        &answer("m3", 100).replace(ROOT, "/src/my_app-web"),
    );
    assert_eq!(home.report().chats[0].output_tokens, 11);
}

#[test]
fn bad_lines_are_counted_and_a_line_still_being_written_is_read_later() {
    let mut home = Home::new();
    let counts = |home: &mut Home| {
        let report = home.report();
        (report.chats[0].calls, report.skipped_lines)
    };
    let late = answer("m2", 1);
    home.append(
        CHAT,
        &(answer("m1", 1) + "not json\n{\"other\":1}\n{\"type\":\"assistant\"}\n" + &late[..50]),
    );
    assert_eq!(counts(&mut home), (1, 4));
    home.append(CHAT, &late[50..]);
    assert_eq!(counts(&mut home), (2, 3));
    fs::write(home.transcript(CHAT), answer("m3", 1)).unwrap();
    assert_eq!(counts(&mut home), (3, 0));
}

#[test]
fn an_unknown_model_has_tokens_and_no_price_until_the_user_gives_one() {
    let mut home = Home::new();
    home.append(CHAT, &answer("m1", 0).replace("claude-opus-4-5", "own"));
    let chat = home.report().chats.remove(0);
    assert_eq!((chat.input_tokens, chat.cost_usd), (1_000_000, None));

    let prices = home.folder.path().join("prices.toml");
    fs::write(&prices, "[models.own]\ninput = 1").unwrap();
    assert!(home.report().warnings[0].contains("output"));
    fs::write(
        &prices,
        "dated = '2030-01-01'\n[models.own]\ninput = 1\noutput = 2",
    )
    .unwrap();
    let report = home.report();
    assert_eq!(
        (report.chats[0].cost_usd, report.prices_dated.as_str()),
        (Some(14.0), "2030-01-01")
    );
}

const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nrequest-id: r1\r\n\r\n";
const START: &str = "data: {\"message\":{\"id\":\"m1\",\"model\":\"claude-haiku-4-5\",\"usage\":{\"input_tokens\":9}}}\n\n";
const END: &str =
    "data: {\"delta\":{\"text\":\"private answer\"},\"usage\":{\"output_tokens\":4}}\n\n";

/// A proxy whose upstream the test plays by hand.
struct Wire {
    _runtime: Option<tokio::runtime::Runtime>,
    port: u16,
    upstream: TcpListener,
}

impl Wire {
    fn new(home: &Home) -> Self {
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = |path| {
            Upstream::parse(&format!("http://{}/{path}", upstream.local_addr().unwrap())).unwrap()
        };
        let proxy = Proxy::new(
            home.folder.path(),
            Path::new(ROOT),
            base("a"),
            base("o/"),
            |_| (),
        );
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(axum::serve(listener, proxy.unwrap().into_router()).into_future());
        Self {
            _runtime: Some(runtime),
            port,
            upstream,
        }
    }

    /// HTTP/1.0, so that the answer comes without chunk framing.
    fn post(&self, target: &str, headers: &str) -> TcpStream {
        let mut client = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        client
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        let head = format!("POST {target} HTTP/1.0\r\n{headers}\r\ncontent-length: 15");
        write!(client, "{head}\r\n\r\nprivate prompt\n").unwrap();
        client
    }

    fn accept(&self) -> (TcpStream, String) {
        let (server, _) = self.upstream.accept().unwrap();
        let request = read_through(&server, "private prompt\n");
        (server, request)
    }
}

fn read_through(stream: &TcpStream, end: &str) -> String {
    let (mut reader, mut text) = (BufReader::with_capacity(1, stream), String::new());
    while !text.ends_with(end) {
        assert!(
            reader.read_line(&mut text).unwrap() > 0,
            "it ended at {text:?}"
        );
    }
    text
}

fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn the_proxy_streams_unchanged_and_keeps_only_usage() {
    let mut home = Home::new();
    let wire = Wire::new(&home);
    let target = "/session/al%20ice/anthropic/v1/messages?beta=a%2Fb/c";
    let client = wire.post(target, "host: localhost:1\r\nx-api-key: private-key");
    let (mut server, request) = wire.accept();
    assert!(
        request.starts_with("POST /a/v1/messages?beta=a%2Fb/c HTTP/1.1\r\n"),
        "{request}"
    );
    assert!(
        request.contains("x-api-key: private-key\r\n")
            && request.contains("content-length: 15\r\n")
    );

    // The first event must reach the client before the upstream has sent the last.
    write!(server, "{STREAM_HEAD}{START}").unwrap();
    assert!(read_through(&client, START).contains("request-id: r1"));
    write!(server, "{END}").unwrap();
    drop(server);
    assert_eq!(rest(client), END);

    let chat = home.report_with_a_chat().chats.remove(0);
    assert_eq!(
        (chat.session.as_deref(), chat.source),
        (Some("al ice"), "proxy")
    );
    assert_eq!(
        (chat.input_tokens, chat.output_tokens, chat.cost_usd),
        (9, 4, Some(29e-6))
    );
    let record = fs::read_dir(home.folder.path().join("usage"))
        .unwrap()
        .next()
        .unwrap();
    assert!(
        !fs::read_to_string(record.unwrap().path())
            .unwrap()
            .contains("private")
    );

    home.append(CHAT, &answer("m1", 4));
    let calls: u64 = home.report().chats.iter().map(|chat| chat.calls).sum();
    assert_eq!(calls, 1, "a call seen by both sources counts once");
}

#[test]
fn an_answer_that_the_agent_abandons_is_still_recorded() {
    let mut home = Home::new();
    let wire = Wire::new(&home);
    let client = wire.post(
        "/anthropic/v1/messages",
        "host: 127.0.0.1\r\nx-claude-code-session-id: chat-7",
    );
    let (mut server, _) = wire.accept();
    write!(server, "{STREAM_HEAD}{START}").unwrap();
    read_through(&client, START);
    drop(client);
    let chat = home.report_with_a_chat().chats.remove(0);
    assert_eq!((chat.chat_id.as_str(), chat.input_tokens), ("chat-7", 9));
}

#[test]
fn the_proxy_passes_on_failures_and_explains_its_own() {
    let mut home = Home::new();
    let wire = Wire::new(&home);
    let client = wire.post("/openai/v1/responses", "host: localhost");
    let (mut server, request) = wire.accept();
    assert!(request.starts_with("POST /o/v1/responses "));
    write!(
        server,
        "HTTP/1.1 429 Slow\r\nconnection: close\r\nretry-after: 3\r\n\r\n{{\"model\":\"o3\"}}"
    )
    .unwrap();
    drop(server);
    let answer = rest(client);
    assert!(
        answer.starts_with("HTTP/1.0 429") && answer.contains("retry-after: 3"),
        "{answer}"
    );

    let client = wire.post("/openai/v1/responses?key=private", "host: localhost");
    drop(wire.accept());
    let answer = rest(client);
    assert!(
        answer.contains("cannot reach") && !answer.contains("private"),
        "{answer}"
    );

    assert!(rest(wire.post("/v1/messages", "host: localhost")).contains("must end in /anthropic"));
    for headers in [
        "host: example.com",
        "host: localhost\r\norigin: http://example.com",
    ] {
        assert!(rest(wire.post("/openai/v1/responses", headers)).starts_with("HTTP/1.0 403"));
    }
    assert!(home.report().chats.is_empty());
    assert!(
        Upstream::parse("http://example.com")
            .err()
            .unwrap()
            .contains("unencrypted")
    );
}

#[test]
fn the_command_records_for_its_checkout_and_leaves_the_mount_free() {
    let repo = Repo::shop("");
    let (upstream, person) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        repo.session("person"),
    );
    let url = format!("http://{}", upstream.local_addr().unwrap());
    let command = format!("exec leasefs proxy --anthropic-url {url} --openai-url {url} --port");
    let mut proxy = person.start(&format!("{command} 0"));
    proxy.read_line();
    let port = proxy
        .read_line()
        .split([':', '/'])
        .nth(4)
        .unwrap()
        .parse()
        .unwrap();
    person
        .run(&format!("{command} {port}"))
        .exited(1)
        .said("choose another with --port");

    let wire = Wire {
        _runtime: None,
        port,
        upstream,
    };
    let client = wire.post("/session/alice/anthropic/v1/messages", "host: localhost");
    write!(wire.accept().0, "{STREAM_HEAD}{START}{END}").unwrap();
    assert!(rest(client).ends_with(END));
    let mut home = Home::new();
    home.usage = Usage::open_in(
        &repo.state,
        &repo.root,
        Places {
            claude_code: None,
            prices: None,
        },
    );
    assert_eq!(
        home.report_with_a_chat().chats[0].session.as_deref(),
        Some("alice")
    );
    repo.unmount();
}
