//! A dialog shows all that its button will do, and the button does nothing else. At a phone's width.

use super::{Dashboard, PHONE, button, confirm};
use crate::browser::{Browser, ENTER};
use crate::harness::{Repo, SHOP, eventually};
use crate::shop::{FILE, FSUM, HI, TWICE, edit, logged, sessions, with};

fn open(repo: &Repo, dashboard: &Dashboard, session: &str) -> Browser {
    let browser = Browser::open(
        repo,
        &dashboard.link.replace('#', &format!("?session={session}#")),
    );
    browser.resize(PHONE);
    browser
}

#[track_caller]
fn is_turned_down(browser: &Browser, now_shown: &str) {
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "this has changed");
    browser.sees("#ask-diff", now_shown);
}

#[test]
fn a_commit_holds_what_was_shown_and_cancel_stops_it() {
    const TWO: &str = "def a():\n    return 1\n\n\ndef b():\n    return 2\n";
    let repo = Repo::mounted(&[(FILE, SHOP), ("two.py", TWO), ("logo.bin", "\0one")]);
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    ann.save("logo.bin", "\0two").succeeded();
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = open(&repo, &dashboard, "ann");
    browser.press(&button("commit", "ann"), ENTER);
    browser.press("#ask-message", "Mine");
    browser.sees("#ask-diff .added", "binary, 4 bytes");

    repo.session("ann/sub-1")
        .ok("echo 'HELPED = 1' > helper.py");
    is_turned_down(&browser, "+HELPED = 1");
    browser.sees("#ask-detail", "ann/sub-1");
    ann.save("logo.bin", "\0six").succeeded();
    is_turned_down(&browser, &blake3::hash(b"\0six").to_hex()[..12]);
    ann.save(
        "two.py",
        "def b():\n    return 2\n\n\ndef a():\n    return 1\n",
    )
    .succeeded();
    is_turned_down(&browser, "two.py");
    ann.ok("chmod +x two.py");
    is_turned_down(&browser, "executable");
    assert!(browser.fits());
    // A peer's commit of another file changes nothing that was shown.
    ben.ok("echo 'N = 1' > ben.py && leasefs commit -m Ben");

    let hook = |script: &str| {
        let script = crate::harness::quote(&format!("#!/bin/sh\n{script}"));
        ben.ok(&format!(
            "echo {script} > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
        ));
    };
    hook(r"printf '\033[31mlint failed\033[0m\n'; exit 1");
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "lint failed\n");
    assert!(browser.text("#ask-error").starts_with("lint"));

    let started = repo.scratch.join("started");
    hook(&format!("touch {}; sleep 50", started.display()));
    browser.click("#ask-confirm");
    eventually("the hook's start", || started.exists());
    browser.click("#ask-cancel");
    browser.sees("#toast", "cancelled");
    assert_eq!(ann.ok("git log -1 --format=%s"), "Ben\n");

    hook("true");
    browser.press(&button("commit", "ann"), ENTER);
    confirm(&browser);
    assert_eq!(
        ann.ok("git show --name-only --format=%s"),
        "Mine\n\nhelper.py\nlogo.bin\nshop.py\ntwo.py\n"
    );
}

#[test]
fn a_discard_does_what_was_shown_and_is_brought_back_after_a_restart_and_a_conflict() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    edit(&ann, ("50", "60")).succeeded();
    ann.ok("leasefs release");
    // The first save tells ben of the change that he would replace.
    if edit(&ben, ("60", "70")).code != 0 {
        edit(&ben, ("60", "70")).succeeded();
    }
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = open(&repo, &dashboard, "ann");
    browser.press(&button("discard", "ann"), ENTER);
    browser.sees("#ask-diff .removed", "math.fsum");
    assert!(
        !browser
            .text("#ask-diff :is(.added, .removed)")
            .contains("limit")
    );
    ann.ok("echo 'LATE = 1' > late.py");
    is_turned_down(&browser, "-LATE = 1");
    confirm(&browser);
    assert_eq!(repo.text(FILE), with(&[("50", "70")]));

    drop(dashboard);
    edit(&ben, ("sum(prices)", "sum(prices, 0)")).succeeded();
    edit(&ben, HI).succeeded();
    ben.ok("leasefs inbox");
    let dashboard = Dashboard::of_a_person(&repo);
    browser.go_to(&dashboard.link);
    browser.press("[data-action=take_back]", ENTER);
    browser.sees("#ask .note", "Cart.total has been changed since");
    browser.sees("#ask-diff .removed", "sum(prices, 0)");
    assert!(browser.fits());
    assert!(ben.events("collision").is_empty(), "looking tells nobody");
    edit(&ben, ("append", "extend")).succeeded();
    is_turned_down(&browser, "math.fsum");
    confirm(&browser);
    assert_eq!(
        repo.text(FILE),
        with(&[FSUM, HI, ("50", "70"), ("append", "extend")])
    );
    assert_eq!(repo.text("late.py"), "LATE = 1\n");
    browser.loses("#discarded");
    browser.sees("#activity", "brought back");
    assert_eq!(logged(&repo, "restore").len(), 2);
}

#[test]
fn each_handoff_shows_its_own_draft_and_no_approve_slides_under_the_pointer() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    edit(&ann, HI).succeeded();
    edit(&ben, TWICE).refused();
    edit(&ben, ("\"hi ", "\"hey ")).refused();
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    let card = |id: u32| format!(".handoff[data-key='{id} ann']");
    for (id, own, other) in [(1, "+= 2", "hey"), (2, "hey", "+= 2")] {
        let draft = format!("{} .requesters", card(id));
        browser.sees(&draft, own);
        assert!(!browser.text(&draft).contains(other));
    }

    browser.point_at("[data-action=approve]");
    ben.ok("leasefs handoff decline 1");
    browser.loses(&format!("#handoffs {}", card(1)));
    browser.click_where_it_points();
    browser.sees("#toast", "has just moved");
    assert!(repo.held("ben").is_empty());

    // A subagent takes the function over, so the card and its button are about another session.
    edit(&repo.session("ann/sub-1"), ("\"hi ", "\"ho ")).succeeded();
    browser.sees("#handoffs .ask", "ben asks ann/sub-1");
    browser.press("[data-action=approve]", ENTER);
    browser.sees("#toast", "a person agreed");
    assert_eq!(repo.held("ben"), ["greet"]);
}
