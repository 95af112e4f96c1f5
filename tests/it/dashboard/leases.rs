//! Each button acts on the lease, zone or session that it showed.

use super::{Dashboard, confirm};
use crate::browser::{Browser, ENTER, ESCAPE};
use crate::harness::{Repo, Session, eventually};

const SOURCE: &str = "def f():\n    return 'the first of three'\n\n\n\
                      def h():\n    return 2\n\n\n\
                      class Box:\n    def size(self):\n        return 3\n";

struct Scene<'a> {
    repo: &'a Repo,
    browser: Browser,
    ann: Session<'a>,
    ben: Session<'a>,
}

#[test]
fn buttons_act_on_what_they_showed() {
    let repo = Repo::mounted(&[("a.py", SOURCE), ("api/v1/b.py", SOURCE)]);
    let dashboard = Dashboard::of_a_person(&repo);
    let scene = Scene {
        repo: &repo,
        browser: Browser::open(&repo, &dashboard.link),
        ann: repo.session("ann"),
        ben: repo.session("ben"),
    };
    a_renamed_node_is_not_its_namesake(&scene);
    a_lease_that_changed_hands_is_not_broken(&scene);
    a_yielded_node_is_free_or_the_waiters(&scene);
    a_zone_covers_its_nodes_and_ends_alone(&scene);
    a_message_is_kept_until_it_is_sent(&scene);
}

fn button(action: &str, name: &str) -> String {
    format!("[data-action={action}][aria-label$=' {name}']")
}

/// The id of the request that the holder has just been told of.
#[track_caller]
fn request_heard_by(holder: &Session) -> u64 {
    let mut heard = Vec::new();
    eventually("the request", || {
        heard = holder.events("reach_out");
        !heard.is_empty()
    });
    let all = holder.json("leasefs handoff list --json");
    all.as_array().unwrap().last().unwrap()["id"]
        .as_u64()
        .unwrap()
}

fn a_renamed_node_is_not_its_namesake(
    Scene {
        repo,
        browser,
        ann,
        ben,
    }: &Scene,
) {
    ann.edit("a.py", "three", "3").succeeded();
    ben.edit("a.py", "first", "best").refused();
    browser.sees("#handoffs .ask", "ben asks ann for f ");
    ann.edit("a.py", "def f", "def g").succeeded();
    browser.sees("#handoffs .ask", "ben asks ann for g ");
    assert!(ann.ok("leasefs handoff list").contains("a.py::g"));
    browser.click("[data-action=decline]");
    browser.loses("#handoffs");
    assert_eq!(
        ann.json("leasefs handoff list --json")[0]["state"],
        "declined"
    );

    ben.edit("a.py", "def h", "def f():\n    yield\n\n\ndef h")
        .succeeded();
    repo.person("leasefs release --force py:a.py::f")
        .exited(1)
        .said("id:py:a.py::f");
    ben.run("leasefs release id:py:a.py::f")
        .exited(3)
        .said("ann");
    ann.ok("leasefs inbox");
    browser.press(&button("yield", "g"), ENTER);
    request_heard_by(ann);
    assert!(ben.events("reach_out").is_empty());

    browser.press(&button("break", "g"), ENTER);
    browser.sees("#ask-title", "Take g from ann?");
    assert_eq!(repo.held("ann"), ["g"]);
    confirm(browser);
    assert_eq!(
        (repo.held("ann"), repo.held("ben")),
        (vec![], vec!["f".to_owned()])
    );
    ben.ok("leasefs release a.py::f");
}

fn a_lease_that_changed_hands_is_not_broken(
    Scene {
        repo,
        browser,
        ann,
        ben,
    }: &Scene,
) {
    ann.ok("leasefs claim a.py::h");
    browser.press(&button("break", "h"), ENTER);
    browser.sees("#ask-title", "Take h from ann?");
    ann.ok("leasefs release");
    ben.ok("leasefs claim a.py::h");
    browser.sees("#files .leases", "ben");
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "this has changed: ben holds it now");
    assert_eq!(repo.held("ben"), ["h"]);
    browser.press("#ask-cancel", ESCAPE);
}

fn a_yielded_node_is_free_or_the_waiters(
    Scene {
        repo,
        browser,
        ann,
        ben,
    }: &Scene,
) {
    ben.ok("leasefs claim a.py::Box.size && leasefs inbox");
    for answer in ["decline", "accept"] {
        browser.press(&button("yield", "h"), ENTER);
        ben.ok(&format!(
            "leasefs handoff {answer} {}",
            request_heard_by(ben)
        ));
    }
    assert_eq!(repo.status()["leases"].as_array().unwrap().len(), 1);

    let waiting = ann.start("leasefs wait a.py::Box.size");
    browser.sees("#sessions", "waits for ben");
    browser.press(&button("yield", "Box.size"), ENTER);
    browser.sees("#handoffs", "A person asked ben");
    ben.ok(&format!("leasefs handoff accept {}", request_heard_by(ben)));
    waiting.finish().succeeded();
    assert_eq!(repo.held("ann"), ["Box.size"]);
    ann.ok("leasefs release");
}

fn a_zone_covers_its_nodes_and_ends_alone(
    Scene {
        repo, browser, ann, ..
    }: &Scene,
) {
    ann.ok("leasefs claim 'api/**' && leasefs claim 'api/v1/**' && leasefs claim api/v1/b.py::h");
    browser.sees("#files .free", "Covered by ann's zone");
    assert!(!browser.text("#files").contains("Free"));
    browser.press(&button("break_zone", "api/**"), ENTER);
    browser.sees("#ask-detail", "Only the zone api/** ends");
    confirm(browser);
    let zones = &repo.status()["zones"];
    assert_eq!(
        (zones.as_array().unwrap().len(), &zones[0]["glob"]),
        (1, &"api/v1/**".into())
    );
    assert_eq!(repo.held("ann"), ["h"]);
}

fn a_message_is_kept_until_it_is_sent(
    Scene {
        repo, browser, ann, ..
    }: &Scene,
) {
    let typed = || browser.evaluate("document.getElementById('ask-text').value");
    browser.press(&button("send", "ann"), ENTER);
    browser.sees("#ask-limit", "0 of at most 2,000");
    browser.evaluate("document.getElementById('ask-text').value = 'x'.repeat(2000)");
    browser.press("#ask-text", "y");
    browser.sees("#ask-limit.hot", "2,001");
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "the limit is 2000");
    assert_eq!(typed().as_str().unwrap().len(), 2001);

    browser.evaluate("document.getElementById('ask-text').value = ''");
    browser.press("#ask-text", "Nearly done?");
    confirm(browser);
    browser.sees("#messages", "not read yet");
    assert_eq!(ann.events("message")[0]["text"], "Nearly done?");
    browser.sees("#messages .good", "read");

    let mut cat = repo
        .session("cat")
        .start("exec leasefs run --name cat -- head -1");
    browser.press(&button("send", "cat"), ENTER);
    browser.press("#ask-text", "Still there?");
    cat.send("bye\n");
    cat.finish().succeeded();
    browser.loses(&button("send", "cat"));
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "cat has ended");
    assert_eq!(typed(), "Still there?");
}
