//! The page leads with workspaces, and lands, removes and restores them.

use super::{Dashboard, PHONE, confirm};
use crate::browser::{Browser, ENTER};
use crate::harness::{Repo, SHOP, Session};
use crate::shop::{FILE, FSUM, HI, TWICE, edit, with};

fn add<'a>(repo: &'a Repo, name: &str, options: &str) -> Session<'a> {
    let added = repo
        .session("setup")
        .ok(&format!("leasefs workspace add {name} {options}"));
    repo.session(&format!("{name}-agent"))
        .in_folder(added.lines().last().unwrap())
}

fn button(action: &str, workspace: &str) -> String {
    format!("[data-action={action}][data-workspace={workspace}]")
}

#[test]
fn a_workspace_is_compared_landed_removed_and_restored() {
    let repo = Repo::shop("[check]\ncommand = '! grep -n BROKEN shop.py'");
    let exact = add(&repo, "exact", "").intent("Sum exactly");
    let rival = add(&repo, "rival", "--rival-of exact");
    let twice = add(&repo, "twice", "");
    edit(&exact, FSUM).succeeded();
    exact.ok("git commit -qam 'Use fsum' && leasefs release");
    edit(&rival, ("sum(prices)", "BROKEN")).succeeded();
    rival.ok("git commit -qam Break && leasefs release && echo 'NOTE = \"<i>\"' > 'new é.py'");
    edit(&twice, TWICE).refused();
    edit(&twice, TWICE).succeeded();
    repo.session("setup")
        .run("leasefs check exact rival")
        .exited(3);

    let dashboard = Dashboard::of_a_person(&repo);
    let browser = Browser::open(&repo, &dashboard.link);
    let card = |name: &str| format!(".workspace[data-key={name}]");
    let port =
        repo.session("setup").json("leasefs workspace list --json")["workspaces"][0]["port"].take();
    for shown in [
        "exact-agent",
        "Sum exactly",
        "exact onto main",
        "1 commit to land",
        &format!("Port {port}"),
        "Check passed",
    ] {
        browser.sees(&card("exact"), shown);
    }
    browser.sees(&card("rival"), "Check failed");
    browser.sees(&card("twice"), "uncommitted work");
    browser.sees("#conflicts", "exact and twice both change Cart.total");
    assert!(!browser.text("#conflicts").contains("exact and rival"));
    assert_eq!(
        browser.evaluate("document.querySelector('#live .panel').id"),
        "workspaces"
    );
    browser.click(".rivals summary");
    for shown in ["math.fsum", "BROKEN", "NOTE = \"<i>\""] {
        browser.sees(".rivals .added", shown);
    }
    browser.sees(".rivals .changes", "new é.py");
    let tops =
        "new Set([...document.querySelectorAll('.rivals .workspace')].map(e => e.offsetTop)).size";
    assert_eq!(browser.evaluate(tops), 1, "side by side");

    browser.resize(PHONE);
    assert!(browser.fits());
    browser.press(&button("land", "exact"), ENTER);
    browser.sees("#ask-detail", "grep -n BROKEN");
    browser.sees("#ask-commits", "Use fsum");
    edit(&exact, ("hello", "BROKEN")).succeeded();
    exact.ok("git commit -qam 'Break it'");
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "this has changed");
    browser.sees("#ask-diff .added", "BROKEN");
    browser.click("#ask-confirm");
    browser.sees("#ask-error", "nothing was landed");
    assert_eq!(repo.text(FILE), SHOP);
    edit(&exact, ("BROKEN", "hi")).succeeded();
    exact.ok("git commit -qam Mend");
    browser.click("#ask-confirm");
    browser.sees("#ask-commits", "Mend");
    assert!(browser.fits());
    browser.click("#ask-squash");
    confirm(&browser);
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
    assert_eq!(repo.session("setup").ok("git rev-list --count main"), "2\n");
    browser.sees(&card("exact"), "landed");

    browser.press(&button("remove", "rival"), ENTER);
    browser.sees("#ask-diff .added", "NOTE");
    rival.ok("echo 'LATE = 1' > late.py");
    browser.click("#ask-confirm");
    browser.sees("#ask-diff .added", "LATE");
    rival.ok("git worktree lock .");
    browser.click("#ask-confirm");
    browser.sees("#ask .note", "locked it against removal");
    confirm(&browser);
    browser.loses(&card("rival"));
    browser.press(&button("restore", "rival"), ENTER);
    confirm(&browser);
    browser.sees(&card("rival"), "uncommitted work");
    assert_eq!(rival.read("late.py"), "LATE = 1\n");
    browser.loses("#removed");
}
