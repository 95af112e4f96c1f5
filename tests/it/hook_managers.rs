//! The real pre-commit, lint-staged and husky, while a peer edits the same file.

use crate::harness::{Repo, SHOP, quote};
use crate::shop::{FSUM, HI, edit, with};
use crate::work::{HO, owners};

/// A linter that fails on ann's work, and a formatter that changes bob's.
const LINT: &str = r#"! grep -q fsum "$@" && sed -i 's/"hi /"ho /' "$@""#;
const PRE_COMMIT: &str = "repos:
- repo: local
  hooks:
  - {id: lint, name: lint, entry: sh lint.sh, language: system, files: '[.]py$'}
";

/// Puts what `scripts/test` installs on the `PATH` of a script.
fn with_tools(script: &str) -> String {
    let tools = crate::harness::tool("bin");
    format!(
        "export PATH={}:$PATH; {script}",
        quote(tools.to_str().unwrap())
    )
}

fn both_at_work(files: &[(&str, &str)], install: &str) -> Repo {
    let repo = Repo::new(&[&[("shop.py", SHOP), ("lint.sh", LINT)], files].concat());
    repo.session("setup").ok(&with_tools(install));
    repo.mount();
    edit(&repo.session("ann"), FSUM).succeeded();
    edit(&repo.session("bob"), HI).succeeded();
    repo
}

#[track_caller]
fn assert_fixed(repo: &Repo, revision: &str) {
    let bob = repo.session("bob");
    assert_eq!(bob.ok(&format!("git show {revision}:shop.py")), with(&[HO]));
    assert_eq!(repo.text("shop.py"), with(&[FSUM, HO]));
    assert_eq!(bob.ok("git status -s; git stash list"), " M shop.py\n");
    assert_eq!(repo.held("ann"), ["Cart.total"]);
}

#[test]
fn pre_commit_sees_only_the_commit_and_its_fix_reaches_the_tree() {
    let repo = both_at_work(
        &[(".pre-commit-config.yaml", PRE_COMMIT)],
        "pre-commit install",
    );
    let (bob, commit) = (repo.session("bob"), with_tools("leasefs commit -m greet"));
    bob.run(&commit).exited(1).said("fixes are in the tree");
    bob.ok(&commit);
    assert_fixed(&repo, "HEAD");
    assert_eq!(owners(&repo), ["ann"]);
}

#[test]
fn lint_staged_under_husky_fixes_a_commit_to_a_branch_or_to_head() {
    let files = [
        ("package.json", r#"{"lint-staged": {"*.py": "sh lint.sh"}}"#),
        (".husky/pre-commit", "lint-staged\n"),
    ];
    for (options, revision) in [("--branch greet", "greet"), ("", "HEAD")] {
        let repo = both_at_work(&files, "husky");
        let commit = with_tools(&format!("leasefs commit -m mine {options}"));
        repo.session("ann")
            .run(&commit)
            .exited(1)
            .said("as they were");
        repo.session("bob").ok(&commit);
        assert_fixed(&repo, revision);
    }
}

#[test]
fn a_persons_git_commit_under_pre_commit_loses_no_save_and_changes_no_owner() {
    let config = PRE_COMMIT
        .replace("lint.sh", "wait.sh")
        .replace("py$", "txt$");
    let wait = "touch ../begun; while [ ! -e ../go ]; do sleep 0.05; done";
    let files = [(".pre-commit-config.yaml", &*config), ("wait.sh", wait)];
    let repo = both_at_work(&files, "pre-commit install");
    let commit = "echo x > notes.txt; git add notes.txt; git commit -qm notes";
    let person = repo.start_person(&with_tools(commit));
    let bob = repo.session("bob");
    bob.ok("while [ ! -e ../begun ]; do sleep 0.05; done");
    let saved = bob.save("shop.py", with(&[FSUM, HO]));
    bob.ok("touch ../go");
    person.finish().succeeded();
    saved.refused();
    bob.ok("leasefs retry");
    assert_eq!(repo.text("shop.py"), with(&[FSUM, HO]));
    assert_eq!(
        bob.ok("leasefs try --session ann -- cat shop.py"),
        with(&[FSUM])
    );
    assert_eq!(bob.ok("leasefs try -- cat shop.py"), with(&[HO]));
}
