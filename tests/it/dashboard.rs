//! The dashboard on a real mount, in a real browser.

mod attention;
mod leases;
mod previews;
mod work;
mod workspaces;

use std::fs;
use std::panic::AssertUnwindSafe;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::browser::{Browser, ENTER, http};
use crate::harness::{Repo, Running, SHOP, eventually, quote};

const PHONE: u32 = 375;
const COMMAND: &str = "exec leasefs dashboard --listen 0";

struct Dashboard {
    link: String,
    port: u16,
    _server: Running,
}

impl Dashboard {
    fn of_a_person(repo: &Repo) -> Self {
        Self::served_by(repo.start_person(COMMAND))
    }

    fn served_by(mut server: Running) -> Self {
        let link = server.read_line();
        let port = link.strip_prefix("http://localhost:").expect(&link);
        Self {
            port: port.split_once('/').unwrap().0.parse().unwrap(),
            link,
            _server: server,
        }
    }

    fn get(&self, path: &str) -> (u16, String) {
        http(self.port, &format!("GET {path}"), &[], "")
    }

    fn approve(&self, negotiation: &Value, headers: &[(&str, &str)]) -> u16 {
        let action = json!({"action": "approve", "negotiation": negotiation}).to_string();
        http(self.port, "POST /protection/actions", headers, &action).0
    }
}

/// Alice holds `Cart.total` and Bob has been refused it. Gives the id of his request.
fn collide(repo: &Repo) -> Value {
    let alice = repo.session("alice").intent("Exact totals");
    alice.edit("shop.py", "sum(", "math.fsum(").succeeded();
    let bob = repo.session("bob").intent("Count twice");
    bob.edit("shop.py", "+= 1", "+= 2").refused();
    bob.json("leasefs handoff list --json")[0]["id"].take()
}

/// Presses Hand over, without a browser.
pub fn hand_over(repo: &Repo, session: &str, to: &str) {
    let dashboard = Dashboard::of_a_person(repo);
    let (_, dialog) = dashboard.get(&format!(
        "/protection/dialog?action=hand_over&session={session}"
    ));
    let shown = dialog
        .split("name=\"shown\" value=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next();
    let action = json!({"action": "hand_over", "session": session, "to": to, "shown": shown});
    let secret = (
        "X-Leasefs-Secret",
        dashboard.link.split_once("#secret=").unwrap().1,
    );
    let answer = http(
        dashboard.port,
        "POST /protection/actions",
        &[secret],
        &action.to_string(),
    );
    assert_eq!(answer.0, 200, "{}", answer.1);
}

fn transcript_line(repo: &Repo, chat: &str, model: &str) -> String {
    let line = json!({
        "type": "assistant", "cwd": repo.root, "sessionId": chat, "timestamp": jiff::Timestamp::now(),
        "message": {"id": chat, "model": model, "usage": {"input_tokens": 12345, "output_tokens": 6}},
    });
    format!("{line}\n")
}

fn write_transcript(repo: &Repo, lines: &str) {
    let root = repo.root.to_str().unwrap();
    let project = root.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let folder = repo.scratch.join(".claude/projects").join(project);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("chat.jsonl"), lines).unwrap();
}

fn button(action: &str, session: &str) -> String {
    format!("[data-action={action}][data-session='{session}']")
}

/// Presses the button of the dialog that is open, and waits for it to close.
#[track_caller]
fn confirm(browser: &Browser) {
    browser.click("#ask-confirm");
    eventually("the dialog's end", || {
        assert_eq!(browser.text("#ask-error"), "");
        !browser.has("#ask")
    });
}

#[test]
fn a_person_sees_a_collision_approves_the_handoff_and_sees_the_save_land() {
    let repo = Repo::shop("");
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    browser.sees("#files", "Nothing is held");
    browser.sees("#collisions_prevented .count", "0");
    browser.evaluate("window.neverReloaded = true");
    assert_eq!(browser.evaluate("location.hash"), "");

    collide(&repo);
    browser.sees("#collisions_prevented .count", "1");
    browser.sees("#sessions", "Exact totals");
    browser.sees("#handoffs .ask", "bob asks alice for Cart.total");
    browser.sees("#files .leases", "alice");
    browser.sees("#handoffs .holders .added", "math.fsum");
    browser.sees("#handoffs .requesters .added", "self.checks += 2");
    browser.click("#drafts summary");
    browser.sees("#drafts .added", "self.checks += 2");

    repo.session("bob")
        .ok("for try in $(seq 9); do ! sed -i 's/+= 1/+= 2/' shop.py; done");
    browser.sees("#drafts summary", "10 tries");
    browser.sees("#stuck", "10 tries in a row");
    assert_eq!(browser.text("#drafts h2 .tally"), "1");
    let is_found = |node| {
        dashboard
            .get(&format!("/protection/live?q={node}"))
            .1
            .contains("10 tries")
    };
    assert_eq!(["Cart.total", "greet"].map(is_found), [true, false]);

    browser.press("[data-action=approve]", ENTER);
    browser.sees("#files .leases", "bob");
    repo.session("bob")
        .edit("shop.py", "+= 1", "+= 2")
        .succeeded();
    browser.sees("#edits_coordinated .count", "2");
    browser.loses("#stuck");
    repo.session("cy")
        .edit("shop.py", "hello", "hi")
        .succeeded();
    browser.sees("#edits_coordinated .count", "3");
    // Bob and Cy each joined a busy branch.
    assert_eq!(browser.text("#conflicts_caught .count"), "2");
    assert_eq!(
        repo.text("shop.py"),
        SHOP.replace("sum(", "math.fsum(")
            .replace("+= 1", "+= 2")
            .replace("hello", "hi")
    );

    browser.click("#collisions_prevented");
    browser.sees("#activity h2", "Collisions prevented");
    assert_eq!(browser.text("#activity .tag"), "collision");
    // Updates left the page, its focus and the opened diff alone.
    assert_eq!(browser.evaluate("window.neverReloaded"), true);
    assert_eq!(
        browser.evaluate("document.activeElement.id"),
        "collisions_prevented"
    );
    assert!(browser.text("#drafts .added").contains("+= 2"));
}

#[test]
fn a_person_finds_one_agent_among_many_and_pages_through_the_rest() {
    let source: String = (0..60)
        .map(|n| format!("def f{n}():\n    pass\n"))
        .collect();
    let repo = Repo::mounted(&[("a.py", &source), ("b.py", &source)]);
    repo.session("ann").ok("leasefs claim a.py");
    let ben = repo.session("ben").intent("Tidy the docs");
    ben.ok("for n in $(seq 0 59); do leasefs claim b.py::f$n; done");
    let chats = (0..31).map(|n| transcript_line(&repo, &format!("chat-{n}"), "o3"));
    write_transcript(&repo, &chats.collect::<String>());
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    let count = |selector: &str| {
        browser.evaluate(&format!("document.querySelectorAll('{selector}').length"))
    };

    browser.sees("#files .pager", "1–50 of 120 leases");
    browser.press("#files [aria-label=Last]", ENTER);
    browser.sees("#files .pager", "101–120 of 120");
    assert_eq!(count(".leases li"), 20);
    assert_eq!(browser.evaluate("document.activeElement.ariaLabel"), "Last");
    browser.click("#usage [aria-label=Next]");
    browser.sees("#usage .pager", "31–31 of 31 chats");
    browser.sees("#activity .pager", "50 shown, 12 older");
    browser.click("#activity [rel=next]");
    browser.sees("#activity .pager", "12 shown, none older");

    browser.press("#files", "/");
    assert_eq!(browser.evaluate("document.activeElement.id"), "search");
    browser.press("#search", "B.py f59");
    browser.sees("#files h2", "Who holds what\n1");
    eventually("one lease", || count(".leases li") == 1);
    assert_eq!(browser.text("#sessions .who"), "ben");
    assert_eq!(browser.evaluate("location.search"), "?q=B.py+f59");
    browser.reload();
    assert_eq!(
        browser.evaluate("document.getElementById('search').value"),
        "B.py f59"
    );

    browser.press("#sessions .who", ENTER);
    browser.sees("#profile", "Tidy the docs");
    browser.sees("#files .pager", "1–50 of 60 leases");
    assert_eq!(browser.evaluate("location.search"), "?session=ben");
    assert!(!browser.text("#files, #activity").contains("a.py"));

    // An update leaves focus and scrolling as they are.
    let button = "[data-action=break][data-name='py:b.py::f30']";
    browser.press(button, "x");
    browser.evaluate("document.querySelector('#activity .rows').scrollTo(0, 200)");
    let place = || {
        browser.evaluate("[scrollY, document.querySelector('#activity .rows').scrollTop, document.activeElement.dataset.name]")
    };
    let before = place();
    ben.ok("leasefs intent 'Tidy the code'");
    browser.sees("#profile", "Tidy the code");
    assert_eq!(place(), before);
    ben.ok("leasefs release b.py::f30");
    browser.loses(button);
    assert_eq!(browser.evaluate("document.activeElement.id"), "files");
    browser.evaluate("history.back()");
    browser.sees("#sessions", "Tidy the code");
}

#[test]
fn markup_stays_text_in_a_narrow_window_and_the_page_outlives_its_daemon() {
    let markup = format!("<img src=x onerror=alert(1)>\"'{}", "w".repeat(80));
    let file = "<i>\".py";
    let repo = Repo::mounted(&[(file, SHOP)]);
    repo.session("alice")
        .intent(&markup)
        .edit(file, "hello", "hi")
        .succeeded();
    repo.session("bob")
        .edit(file, "hi", "<b>bold</b>")
        .refused();
    repo.session("bob")
        .ok(&format!("leasefs send alice {}", quote(&markup)));
    let dashboard = Dashboard::served_by(repo.session("agent").start(COMMAND));
    let browser = Browser::open(&repo, &dashboard.link);
    browser.resize(360);

    browser.sees("#read-only", "View only");
    browser.sees("#sessions", &markup);
    browser.sees("#files h3", file);
    browser.click("#drafts summary");
    browser.sees("#drafts .added", "<b>bold</b>");
    let is_clean = "!document.querySelector('main :is(img, i, b)') \
                    && document.documentElement.scrollWidth <= innerWidth";
    assert_eq!(browser.evaluate(is_clean), true);

    browser.click("#sessions .who");
    browser.sees("#profile", &markup);
    browser.sees("#work", file);
    browser.sees("#messages", &markup);
    browser.sees("#changes .added", "hi");
    browser.sees("#handoffs .requesters", "<b>bold</b>");
    assert_eq!(browser.evaluate(is_clean), true);

    let engine = repo.status()["mount"]["engine_pid"].as_i64().unwrap();
    let engine = Pid::from_raw(engine.try_into().unwrap()).unwrap();
    kill_process(engine, Signal::STOP).unwrap();
    // The engine must not be left stopped, whatever the page says.
    let said = std::panic::catch_unwind(AssertUnwindSafe(|| browser.sees("#pulse", "Out of date")));
    kill_process(engine, Signal::CONT).unwrap();
    assert!(said.is_ok());
    browser.sees("#pulse", "Live");

    repo.kill_daemon();
    browser.sees("#trouble", "leasefs mount");
    repo.mount();
    browser.sees("#pulse", "Live");
}

#[test]
fn acting_takes_the_persons_secret_from_the_dashboards_own_origin() {
    let repo = Repo::shop("");
    let negotiation = collide(&repo);
    let dashboard = Dashboard::of_a_person(&repo);
    let (_, secret) = dashboard.link.split_once("#secret=").unwrap();
    assert!(!dashboard.get("/protection").1.contains(secret));
    let secret = ("X-Leasefs-Secret", secret);
    for headers in [
        &[][..],
        &[("X-Leasefs-Secret", "guess")],
        &[secret, ("Origin", "http://example.com")],
        &[secret, ("Host", "example.com")],
    ] {
        assert_eq!(dashboard.approve(&negotiation, headers), 403, "{headers:?}");
    }
    let agents = Dashboard::served_by(repo.session("bob").start(COMMAND));
    assert!(!agents.link.contains("secret"));
    assert_eq!(agents.approve(&negotiation, &[secret]), 403);
    assert_eq!(repo.held("alice"), ["Cart.total"]);

    assert_eq!(dashboard.approve(&negotiation, &[secret]), 200);
    assert_eq!(repo.held("bob"), ["Cart.total"]);
}

#[test]
fn the_api_equals_the_report_and_does_not_keep_the_mount_busy() {
    let repo = Repo::shop("");
    collide(&repo);
    let watcher = repo.session("watcher");
    let dashboard = Dashboard::served_by(watcher.start(COMMAND));
    let served: Value =
        serde_json::from_str(&dashboard.get("/api/protection?window=1h").1).unwrap();
    assert_eq!(served, watcher.json("leasefs report --window 1h --json"));
    assert_eq!(served["collisions_prevented"], 1);
    assert_eq!(dashboard.get("/api/protection?window=soon").0, 400);
    for window in ["0s", "3650d"] {
        assert_eq!(
            dashboard
                .get(&format!("/protection/live?window={window}"))
                .0,
            200
        );
    }

    let taken = format!("leasefs dashboard --listen {}", dashboard.port);
    watcher.run(&taken).exited(1).said("--listen");
    repo.unmount();
    assert_eq!(dashboard.get("/api/protection").0, 503);
}

#[test]
fn off_loopback_a_token_is_demanded_and_then_checked() {
    let repo = Repo::shop("");
    let watcher = repo.session("watcher");
    let open = watcher.run("leasefs dashboard --listen 0.0.0.0:0");
    open.exited(1).said("LEASEFS_DASHBOARD_TOKEN");

    let watcher = watcher.env("LEASEFS_DASHBOARD_TOKEN", "0123456789abcdef");
    let dashboard = Dashboard::served_by(watcher.start(COMMAND));
    assert!(
        dashboard
            .link
            .ends_with("/protection?token=0123456789abcdef")
    );
    assert_eq!(dashboard.get("/protection").0, 401);
    assert_eq!(dashboard.get("/protection?token=0123456789abcdef").0, 200);
    let bearer = [("Authorization", "Bearer 0123456789abcdef")];
    assert_eq!(
        http(dashboard.port, "GET /api/protection", &bearer, "").0,
        200
    );
}

#[test]
fn another_user_looks_only_with_the_token() {
    let repo = Repo::shop("");
    let token = "0123456789abcdef";
    for (token, answer) in [("", "403"), (token, "200")] {
        let watcher = repo
            .session("watcher")
            .env("LEASEFS_DASHBOARD_TOKEN", token);
        let dashboard = Dashboard::served_by(watcher.start(COMMAND));
        for route in ["/protection", "/api/protection", "/protection/live"] {
            let (route, port) = (format!("{route}?token={token}"), dashboard.port);
            let look = format!(
                "exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET {route} HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3; head -1 <&3"
            );
            repo.run_outside(&look).said("200");
            // Only root can be another user. The unit tests of `access` cover the rule for all.
            if rustix::process::geteuid().is_root() {
                let guest = "setpriv --reuid 12345 --regid 12345 --clear-groups bash -c";
                repo.run_outside(&format!("{guest} {}", quote(&look)))
                    .said(answer);
            }
        }
    }
}

#[test]
fn usage_is_joined_to_its_session_and_admits_what_it_cannot_price_or_read() {
    let repo = Repo::shop("");
    let line = transcript_line(&repo, "chat-1", "unheard-of");
    write_transcript(&repo, &format!("{line}{line}{{\"cut\n"));
    let dashboard = Dashboard::served_by(repo.session("watcher").start(COMMAND));
    let start =
        json!({"hook_event_name": "SessionStart", "session_id": "chat-1", "cwd": repo.root});
    repo.session("alice")
        .ok(&format!("leasefs hook claude-code <<< '{start}'"));
    let (_, usage) = dashboard.get("/protection/usage");
    for shown in ["alice", "12,345", "no price for unheard-of", "Skipped 1 "] {
        assert!(usage.contains(shown), "no {shown:?} in {usage}");
    }
    let cost = |session| {
        dashboard
            .get(&format!("/protection/cost?session={session}"))
            .1
    };
    assert_eq!(["alice", "bob"].map(cost), ["no price", "no calls seen"]);
}
