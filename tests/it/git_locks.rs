//! The locks that a killed git leaves.

use crate::harness::{Repo, eventually};
use crate::shop::{FSUM, edit, sessions};

fn set_hook(repo: &Repo, name: &str, script: &str) {
    let (hook, setup) = (format!(".git/hooks/{name}"), repo.session("setup"));
    setup
        .save(&hook, format!("#!/bin/sh\n{script}\n"))
        .succeeded();
    setup.ok(&format!("chmod +x {hook}"));
}

#[test]
fn a_lock_goes_once_its_maker_and_that_ones_children_have_died() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    // The hook's own git replaces the lock and exits, and then the hook outlives the commit.
    // Each step has a pipe of its own, since one that is still open would end the next step's read.
    let hook = "git add shop.py; echo added; read _ < ~/added
        kill -9 $PPID; echo killed; read _ < ~/killed";
    set_hook(&repo, "pre-commit", hook);
    let mut commit = ann.start("mkfifo ~/added ~/killed; git commit -qam total 2>&1; true");
    for step in ["added", "killed"] {
        while commit.read_line().trim() != step {}
        ben.run("git add .gitignore").exited(128).said("index.lock");
        ben.ok(&format!("echo > ~/{step}"));
    }
    commit.finish();
    eventually("the lock goes", || ben.run("git add .gitignore").code == 0);

    set_hook(&repo, "reference-transaction", "kill -9 $PPID");
    assert_ne!(ann.run("git branch side").code, 0);
    ben.ok("rm .git/hooks/reference-transaction; git branch side");
}

#[test]
fn an_index_that_a_killed_commit_left_behind_head_is_brought_up_to_date() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    ben.ok("echo 'B = 1' > b.py; git add b.py");
    set_hook(&repo, "post-commit", "kill -9 $(cat ~/pid)");
    assert_ne!(
        ann.run("sh -c 'echo $$ > ~/pid; exec leasefs commit -m total'")
            .code,
        0
    );
    eventually("the lock goes", || {
        ben.run("test -e .git/index.lock").code != 0
    });
    assert_eq!(
        ben.ok("git log -1 --format=%s; git status -s"),
        "total\nA  b.py\n"
    );
}
