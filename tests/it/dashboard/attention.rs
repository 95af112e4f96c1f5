//! "Needs you" lists what needs the person, for as long as it does. At a phone's width.

use serde_json::json;

use super::{Dashboard, PHONE, button, confirm, transcript_line, write_transcript};
use crate::browser::{Browser, ENTER};
use crate::harness::{Repo, eventually, quote};
use crate::shop::{FSUM, edit, sessions};

#[test]
fn what_needs_the_person_is_counted_until_it_is_dealt_with() {
    let repo = Repo::shop("[session]\nautonomy_level = 'manual'");
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    ben.ok("for try in 1 2 3; do ! sed -i 's/+= 1/+= 2/' shop.py; done");
    write_transcript(&repo, &transcript_line(&repo, "chat-1", "o3"));
    let start =
        json!({"hook_event_name": "SessionStart", "session_id": "chat-1", "cwd": repo.root});
    let script = format!("echo '{start}' | leasefs hook claude-code; echo N = 1 > new.py");
    repo.stranger(&format!(
        "leasefs run --name ann-2 --intent Étiquettes -- sh -c {}",
        quote(&script)
    ))
    .succeeded();
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    browser.resize(PHONE);
    browser.sees("#stuck", "3 tries");
    browser.sees("#finished", "Étiquettes");

    browser.press(&button("send", "ann"), ENTER);
    browser.press("#ask-text", "Done soon?");
    confirm(&browser);
    let person = ann.events("message")[0]["peer_agent"]["session"].take();
    ann.ok(&format!("leasefs send {person} 'In a minute'"));
    browser.sees("#replies", "In a minute");
    browser.sees("#activity .who", "you");
    assert!(!browser.text("main").contains("shell-") && browser.fits());

    for (search, found) in [("éTIQ", "ann-2"), ("ann", "ann ann-2"), ("\"ann\"", "ann")] {
        browser.evaluate("document.getElementById('search').value = ''");
        browser.press("#search", search);
        eventually(search, || browser.text("#sessions .who") == found);
        assert_eq!(browser.text("#needs > h2 .tally"), "3");
    }
    browser.click("#needs > h2 a");
    ann.ok("leasefs release");
    browser.sees("#finished", "ann-2");
    browser.loses("#stuck");
    browser.press("[data-action=mark_read]", ENTER);
    browser.loses("#replies");

    browser.click("#finished .who");
    browser.sees("#profile", "Étiquettes");
    browser.sees("#cost", "$");

    browser.press(&button("commit", "ann-2"), ENTER);
    browser.press("#ask-message", "Labels");
    browser.press("#ask-branch", "labels");
    confirm(&browser);
    browser.sees("#profile", "all on branch labels");
    browser.sees("#needs > h2", "Nothing.");
}
