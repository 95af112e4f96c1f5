//! The rules between workspaces, and the conflicts that are found from code alone.

use crate::harness::{Repo, Session, eventually};
use crate::shop::sessions;

const SHOP: &str = "def total(items):\n    items = list(items)\n    return sum(items)\n\n\ndef label(name):\n    return name.title()\n";
const FIRST: &str = "sed -i 's/sum(items)/sum(items, 0)/' shop.py";
const SECOND: &str = "sed -i 's/list(/tuple(/' shop.py";
const NEW_SIGNATURE: &str = "sed -i 's/label(name)/label(name, style)/' shop.py";
const NEW_CALL: &str = r"printf 'from shop import label\n\nlabel(1)\n' > sign.py";
const COMMIT: &str = "git add -A && git commit -qm work";

fn project() -> Repo {
    Repo::mounted(&[("shop.py", SHOP), ("db/0001_start.sql", "select 1;\n")])
}

fn workspace<'r>(repo: &'r Repo, name: &str, options: &str) -> Session<'r> {
    let printed = repo
        .session(name)
        .ok(&format!("leasefs workspace add {name} {options}"));
    repo.session(name)
        .in_folder(printed.lines().last().unwrap())
}

fn committed<'r>(repo: &'r Repo, name: &str, script: &str) -> Session<'r> {
    let session = workspace(repo, name, "");
    session.ok(&format!("{script} && {COMMIT}"));
    session
}

/// Each as its kind, sides and path.
fn conflicts(repo: &Repo) -> Vec<String> {
    let status = repo.status();
    let line = |it: &serde_json::Value| {
        format!("{} {} {}", it["kind"], it["between"], it["path"]).replace('"', "")
    };
    status["conflicts"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_held_function_is_refused_everywhere_but_in_a_rival() {
    let repo = project();
    let cy = workspace(&repo, "cy", "");
    let (di, ed) = (
        workspace(&repo, "di", "--rival-of cy"),
        workspace(&repo, "ed", ""),
    );
    cy.ok(FIRST);
    for session in [&ed, &ed, &repo.session("ann")] {
        session
            .run(SECOND)
            .refused()
            .said("held by cy in the workspace");
    }
    di.ok(SECOND);
    assert_eq!([repo.held("cy"), repo.held("di")], [vec!["total"], vec![]]);
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn a_change_that_has_not_landed_is_shown_once_and_then_listed() {
    let repo = project();
    let cy = committed(&repo, "cy", FIRST);
    repo.unmount();
    repo.mount();
    let di = workspace(&repo, "di", "");
    di.ok("sed -i s/title/upper/ shop.py");
    let shown = di.run(SECOND).refused();
    shown
        .said("workspace cy")
        .said("+    return sum(items, 0)")
        .said("git merge cy");
    di.ok(SECOND);
    di.ok(&format!("sed -i s/tuple/set/ shop.py && {COMMIT}"));
    assert_eq!(conflicts(&repo), ["same_node [cy,di] shop.py"]);
    for session in [&cy, &di] {
        session.ok("cat shop.py");
        eventually("each side is told", || {
            session.events("conflict").len() == 1
        });
        assert_eq!(session.events("conflict").len(), 0);
    }
    cy.ok("git revert --no-edit HEAD");
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn a_shell_and_a_tool_that_tries_again_at_once_both_hear_the_refusal() {
    let repo = project();
    committed(&repo, "cy", FIRST);
    let di = workspace(&repo, "di", "");
    let twice = "import os\nnew = open('shop.py').read().replace('list', 'set').encode()\n\
                 for _ in 1, 2:\n  fd = os.open('shop.py', os.O_WRONLY | os.O_TRUNC)\n  \
                 try: os.write(fd, new); os.close(fd); print('saved')\n  except OSError: print('refused')";
    assert_eq!(
        di.ok(&format!("python3 -c \"{twice}\"")),
        "refused\nrefused\n"
    );
    assert_eq!(di.read("shop.py"), SHOP);
    let ed = workspace(&repo, "ed", "");
    ed.run("new=$(sed s/list/set/ shop.py); echo \"$new\" > shop.py")
        .refused()
        .said("workspace cy");
}

#[test]
fn a_workspace_that_has_the_other_change_is_not_refused() {
    let repo = project();
    committed(&repo, "cy", FIRST);
    workspace(&repo, "di", "--from cy").ok(&format!("{SECOND} && {COMMIT}"));
    assert_eq!(conflicts(&repo), [""; 0]);

    let repo = project();
    committed(&repo, "cy", FIRST);
    workspace(&repo, "di", "").ok(&format!("git merge -q cy && {SECOND}"));
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn the_bases_newer_change_is_shown_until_a_rebase_brings_it() {
    let repo = project();
    let (cy, di) = (workspace(&repo, "cy", ""), workspace(&repo, "di", ""));
    repo.session("ann").ok(&format!("{FIRST} && {COMMIT}"));
    cy.run(SECOND)
        .refused()
        .said("main has changed `total`")
        .said("git rebase");
    di.ok(&format!("git rebase -q main && {SECOND}"));
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn a_broken_call_is_told_by_the_commit_and_listed_until_it_is_mended() {
    let repo = project();
    committed(&repo, "cy", NEW_SIGNATURE);
    let di = workspace(&repo, "di", "");
    di.run(&format!("{NEW_CALL} && {COMMIT}"))
        .succeeded()
        .said("`label(name, style)`");
    repo.unmount();
    repo.mount();
    assert_eq!(conflicts(&repo), ["broken_reference [cy,di] shop.py"]);
    assert!(di.ok("leasefs status").contains("sign.py, line 3"));

    repo.session("ann").ok("git merge -q cy");
    assert_eq!(conflicts(&repo), ["broken_reference [di,main] shop.py"]);
    di.ok("sed -i 's/(1)/(1, 2)/' sign.py");
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn in_a_shared_checkout_a_commit_hides_no_broken_call() {
    for [first, second] in [[NEW_SIGNATURE, NEW_CALL], [NEW_CALL, NEW_SIGNATURE]] {
        let repo = project();
        let (ann, ben) = sessions(&repo);
        ann.ok(&format!("{first} && leasefs commit -m first"));
        ben.ok(second);
        assert_eq!(conflicts(&repo), ["broken_reference [ann,ben] shop.py"]);
        ben.ok("leasefs commit -m second");
        assert_eq!(conflicts(&repo), ["broken_reference [ann,ben] shop.py"]);
        ben.ok("sed -i 's/(1)/(1, 2)/' sign.py");
        assert_eq!(conflicts(&repo), [""; 0]);
    }
}

#[test]
fn a_commit_that_needs_a_peers_work_is_refused_once() {
    let repo = project();
    let (ann, ben) = sessions(&repo);
    ann.ok(r"printf '\n\ndef with_tax(n):\n    return n\n' >> shop.py");
    ben.ok(r"printf 'import shop\nshop.with_tax(1)\n' > bill.py");
    assert_eq!(conflicts(&repo), ["needs_peer [ann,ben] shop.py"]);
    ben.run("leasefs commit -m bill")
        .exited(3)
        .said("`with_tax`")
        .said("ann commits first");
    ben.ok("leasefs commit -m bill");
}

#[test]
fn two_migrations_of_one_number_are_listed() {
    let repo = project();
    committed(&repo, "cy", "echo 'select 2;' > db/0002_tags.sql");
    let di = committed(&repo, "di", "echo 'select 3;' > db/0002_notes.sql");
    assert_eq!(conflicts(&repo), ["same_number [cy,di] db"]);
    di.ok("git mv db/0002_notes.sql db/0003_notes.sql");
    assert_eq!(conflicts(&repo), [""; 0]);
}

#[test]
fn a_soft_reset_that_takes_back_the_base_is_listed_and_a_meant_revert_is_not() {
    let repo = project();
    let cy = committed(&repo, "cy", "sed -i s/title/upper/ shop.py");
    let di = workspace(&repo, "di", "");
    repo.session("ann")
        .ok(&format!("{FIRST} && echo 'CAP = 5' > caps.py && {COMMIT}"));
    di.ok("git rebase -q main && git revert --no-edit HEAD");
    assert_eq!(conflicts(&repo), [""; 0]);
    cy.ok("git reset -q --soft main && git commit -qm squashed");
    assert_eq!(
        conflicts(&repo),
        [
            "reverts_base [cy,main] caps.py",
            "reverts_base [cy,main] shop.py"
        ]
    );
}
