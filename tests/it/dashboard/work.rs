//! Keeping, handing on and discarding a session's work.

use super::{Dashboard, button, confirm};
use crate::browser::{Browser, ENTER, http};
use crate::harness::{Repo, SHOP};
use crate::shop::{FILE, FSUM, HI, TWICE, edit, sessions, with};

#[test]
fn work_is_discarded_brought_back_handed_over_and_committed() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("other.py", "A = 1\n")]);
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    edit(&ben, TWICE).refused();
    ben.ok("leasefs send ann 'Done soon?'");
    ann.ok("leasefs send ben 'In a minute'");
    let script = "sed -i s/hello/hi/ shop.py; echo \"def (\" >> other.py; echo \"N = 1\" > new.py";
    repo.stranger(&format!("leasefs run --name cat -- sh -c '{script}'"))
        .succeeded();
    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    let has_work = |session: &str| {
        let work = repo.status()["work"].take();
        work.as_array()
            .unwrap()
            .iter()
            .any(|it| it["session"] == session)
    };

    browser.sees("#finished", "1 file unparsable");
    browser.click("#finished .who");
    browser.sees("#profile", "ended");
    browser.sees("#work", "other.py left unparsable");
    browser.sees("#changes .added", "\"hi \" + name");
    assert!(!browser.text("#changes").contains("fsum") && !browser.has("[data-action=send]"));

    browser.press(&button("discard", "cat"), ENTER);
    browser.sees("#ask-diff .removed", "N = 1");
    let shown = browser.evaluate("document.querySelector('[name=shown]').value");
    let unsigned = serde_json::json!({"action": "discard", "session": "cat", "shown": shown});
    let answer = http(
        dashboard.port,
        "POST /protection/actions",
        &[],
        &unsigned.to_string(),
    );
    assert_eq!((answer.0, has_work("cat")), (403, true));
    confirm(&browser);
    assert_eq!(
        [repo.text(FILE), repo.text("other.py")],
        [with(&[FSUM]), "A = 1\n".to_owned()]
    );
    ann.ok("test ! -e new.py");

    browser.press("[data-action=take_back]", ENTER);
    browser.sees("#ask-diff .added", "N = 1");
    confirm(&browser);
    assert_eq!(
        [repo.text(FILE), repo.text("new.py")],
        [with(&[FSUM, HI]), "N = 1\n".to_owned()]
    );
    browser.loses("#discarded");

    browser.press(&button("hand_over", "cat"), ENTER);
    browser.press("#ask-to", "ben");
    confirm(&browser);
    assert!(!has_work("cat") && ben.ok("leasefs diff --session ben").contains("N = 1"));

    browser.click("#profile .back");
    browser.click("#sessions [data-key=ann] .who");
    browser.sees("#profile", "Sum exactly");
    browser.sees("#waits", "ben waits for ann");
    browser.sees("#messages", "Done soon?");
    browser.sees("#messages", "In a minute");

    // The work changes while the dialog is open, so the first confirmation commits nothing.
    browser.press(&button("commit", "ann"), ENTER);
    browser.press("#ask-message", "--Sum $(exactly)");
    browser.press("#ask-branch", "exact");
    edit(&ann, ("50", "60")).succeeded();
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "this has changed");
    browser.sees("#ask-diff .added", "limit = 60");
    assert_eq!(ann.ok("git branch --list exact"), "");
    confirm(&browser);
    let anns = with(&[FSUM, ("50", "60")]);
    assert_eq!(ann.ok("git show exact:shop.py"), anns);
    assert_eq!(ann.ok("git log -1 --format=%s exact"), "--Sum $(exactly)\n");
    assert_eq!(ann.ok("git show HEAD:shop.py"), SHOP);

    browser.press(&button("commit", "ann"), ENTER);
    browser.press("#ask-message", "Sum exactly");
    let hook = ".git/hooks/pre-commit";
    ann.ok(&format!(
        "printf '#!/bin/sh\\necho \"<b>lint</b>\"; exit 1' > {hook}; chmod +x {hook}"
    ));
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "<b>lint</b>");
    ann.ok(&format!("rm {hook}"));
    confirm(&browser);
    assert_eq!(ann.ok("git show HEAD:shop.py"), anns);
    browser.loses(&button("commit", "ann"));
    assert!(has_work("ben"));
}
