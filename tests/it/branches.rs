//! Work that `commit --branch` has sent, and that is still in the tree.

use crate::harness::{Repo, SHOP, Session};
use crate::shop::{FSUM, HI, edit, sessions, with};

/// Ann has sent `HI` and a changelog entry to `greet`, and pushed it.
fn sent() -> Repo {
    let repo = Repo::new(&[("shop.py", SHOP), ("CHANGES.md", "# Changes\n\n- Old.\n")]);
    repo.session("setup").ok("git clone -q . ../upstream && git remote add origin ../upstream && git fetch -q && git branch -qu origin/main");
    repo.mount();
    repo.session("ann")
        .ok("sed -i s/hello/hi/ shop.py; echo '- Greet.' >> CHANGES.md
         leasefs commit --branch greet -m greet && git push -q origin greet && leasefs release");
    repo
}

fn upstream(repo: &Repo) -> Session<'_> {
    repo.session("teammate").in_folder("../upstream")
}

#[test]
fn another_session_corrects_and_adds_to_a_branch_without_a_peers_unsent_work() {
    let repo = sent();
    let (ann, ben) = sessions(&repo);
    edit(&repo.session("cat"), FSUM).succeeded();
    ben.ok(
        "sed -i 's/\"hi /\"ho /; s/paid/done/' shop.py; leasefs commit --branch greet -m review; leasefs release",
    );
    assert_eq!(
        ben.ok("git show greet:shop.py"),
        with(&[("hello", "ho"), ("paid", "done")])
    );
    ann.ok("echo '- More.' >> CHANGES.md; leasefs commit --branch greet -m more");
    assert_eq!(ben.ok("git diff --name-only greet~ greet"), "CHANGES.md\n");
}

#[test]
fn work_that_left_the_tree_stays_on_the_branch_and_comes_back_with_it() {
    let repo = sent();
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs undo --all");
    edit(&ben, FSUM).succeeded();
    ben.ok("leasefs commit --branch greet -m total");
    assert_eq!(ben.ok("git show greet:shop.py"), with(&[FSUM, HI]));

    let repo = sent();
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs undo --all");
    edit(&ben, FSUM).succeeded();
    upstream(&repo).ok("git merge -q greet");
    assert_eq!(
        ben.ok("leasefs pull -q > /dev/null; cat shop.py; git for-each-ref refs/leasefs"),
        with(&[FSUM, HI])
    );
}

#[test]
fn status_says_what_is_on_the_branch() {
    let repo = sent();
    let ann = sessions(&repo).0;
    ann.run("leasefs status")
        .said("ann's work in CHANGES.md, shop.py is already on the branch greet");
    edit(&ann, FSUM).succeeded();
    ann.run("leasefs status")
        .said("shop.py is partly on the branch greet");
    assert_eq!(
        repo.status()["work"][0]["files"][0]["sent"][0]["branch"],
        "greet"
    );
    assert!(
        !ann.ok("git branch -qD greet; leasefs status")
            .contains("the branch greet")
    );
}

#[test]
fn onto_brings_a_branch_up_to_date_and_it_can_still_be_pushed() {
    let repo = sent();
    let ann = sessions(&repo).0;
    upstream(&repo).ok("echo '- Fix the total.' >> CHANGES.md; git commit -qam entry");
    ann.ok("leasefs pull && leasefs commit --branch greet --onto origin/main -m update && git push -q origin greet");
    ann.ok("git merge-base --is-ancestor origin/main greet");
    assert_eq!(ann.ok("git show greet:CHANGES.md"), repo.text("CHANGES.md"));

    // Upstream changes the very line, so Ann makes her change again on top of it.
    upstream(&repo).ok(
        "sed -i 's/\"hello \" + name/\"hello \" + name.title()/' shop.py; git commit -qam title",
    );
    let update = "leasefs commit --branch greet --onto origin/main -m update";
    ann.run(&format!("git fetch -q; {update}"))
        .exited(3)
        .said("shop.py");
    ann.ok(&format!(
        "leasefs undo shop.py && leasefs pull && sed -i s/hello/hi/ shop.py && {update}"
    ));
    assert_eq!(ann.ok("git diff origin/main greet"), ann.ok("git diff"));
}

#[test]
fn a_reviewers_commit_goes_to_the_branch_and_not_to_head() {
    let repo = sent();
    let ann = sessions(&repo).0;
    let head = ann.ok("git rev-parse HEAD");
    upstream(&repo).ok("git switch -q greet; sed -i s/paid/done/ shop.py; git commit -qam review; git switch -q main");
    ann.run("leasefs pull origin greet")
        .succeeded()
        .said("branch greet");
    assert_eq!(
        (ann.ok("git rev-parse HEAD"), repo.text("shop.py")),
        (head, with(&[HI]))
    );
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs commit --branch greet -m total && git push -q origin greet");
    assert_eq!(
        ann.ok("git show greet:shop.py"),
        with(&[FSUM, HI, ("paid", "done")])
    );
}

#[test]
fn what_was_taken_back_after_sending_stays_so_and_the_record_survives_a_collection() {
    let repo = sent();
    let ann = sessions(&repo).0;
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs commit --branch greet -m total && git push -q origin greet");
    ann.ok("sed -i 's/\"hi /\"hello /' shop.py; git branch -qD greet; git gc -q --prune=now");
    upstream(&repo).ok("git merge -q --squash greet; git commit -qm squashed");
    ann.ok("leasefs pull");
    assert_eq!(repo.text("shop.py"), with(&[FSUM]));
}

#[test]
fn a_file_that_was_untracked_on_a_branch_stays_when_that_comes_back() {
    let repo = sent();
    let ann = sessions(&repo).0;
    upstream(&repo).ok("echo KEY=1 > local.env; git add local.env; git commit -qm settings");
    ann.ok("leasefs pull && git rm -q --cached local.env && echo local.env > .gitignore");
    ann.ok("leasefs commit --branch untrack -m untrack && git push -q origin untrack");
    upstream(&repo).ok("git merge -q untrack");
    assert_eq!(ann.ok("leasefs pull > /dev/null && git status -s"), "");
    assert_eq!(repo.text("local.env"), "KEY=1\n");
}

#[test]
fn upstream_may_move_a_file_whose_work_it_has_and_no_other() {
    let repo = sent();
    let (ann, ben) = sessions(&repo);
    upstream(&repo).ok("git merge -q greet; git mv shop.py store.py; git commit -qm move");
    edit(&ann, FSUM).succeeded();
    ben.run("leasefs pull")
        .exited(3)
        .said("uncommitted work by ann");
    assert_eq!(repo.text("shop.py"), with(&[FSUM, HI]));
    ann.ok("leasefs undo");
    assert_eq!(ben.ok("leasefs pull > /dev/null && git status -s"), "");
    assert_eq!(repo.text("store.py"), with(&[HI]));
}

#[test]
fn a_new_plain_file_is_not_joined_with_upstreams_of_the_same_name() {
    let repo = sent();
    let (ann, ben) = sessions(&repo);
    ann.ok("echo 3.12 > .python-version");
    upstream(&repo).ok("echo 3.13 > .python-version; git add .; git commit -qm version");
    ben.run("leasefs pull")
        .exited(3)
        .said("uncommitted work by ann");
    assert_eq!(repo.text(".python-version"), "3.12\n");
}

#[test]
fn work_that_a_reviewer_corrected_comes_back_in_a_squash() {
    let repo = sent();
    upstream(&repo).ok(
        "git switch -q greet; sed -i 's/\"hi /\"ho /' shop.py; git commit -qam review
         git switch -q main; git merge -q --squash greet; git commit -qm squashed",
    );
    let ben = sessions(&repo).1;
    assert_eq!(ben.ok("leasefs pull > /dev/null && git status -s"), "");
    assert_eq!(repo.text("shop.py"), with(&[("hello", "ho")]));
}

#[test]
fn a_renamed_branch_takes_more_and_a_remotes_branch_takes_nothing() {
    let repo = sent();
    let ann = sessions(&repo).0;
    ann.ok(
        "git branch -m greet hello; git branch -m hello fix/hello; sed -i 's/\"hi /\"ho /' shop.py
        leasefs commit --branch fix/hello -m again",
    );
    assert_eq!(
        ann.ok("git show fix/hello:shop.py"),
        with(&[("hello", "ho")])
    );
    assert_eq!(ann.ok("git for-each-ref refs/leasefs | wc -l"), "1\n");
    ann.run("leasefs commit --branch origin/main -m wrong")
        .exited(1)
        .said("name a local one");
}
