//! Repositories inside the mount: linked worktrees, submodules and clones.

use std::fs;

use crate::harness::{Repo, SHOP, Session, eventually};

/// One folder that git ignores, and one that it does not.
const PLACES: [&str; 2] = ["build/side", "trees/side"];

fn with_worktree(place: &str) -> Repo {
    let repo = Repo::shop("");
    let add = format!("git worktree add -q -b side {place}");
    repo.session("bob").ok(&add);
    repo
}

/// `lib` has a `shop.py` of its own, and ignores `out`.
fn with_submodule() -> Repo {
    let repo = Repo::shop("");
    repo.session("carol").ok("set -e
        git clone -q . ../lib; echo out > ../lib/.gitignore; git -C ../lib commit -qam out
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib");
    repo
}

fn greet(session: &Session, path: &str) {
    session.edit(path, "hello", "hi").succeeded();
}

#[test]
fn a_worktree_is_a_checkout_of_the_fleet_whether_ignored_or_not() {
    for place in PLACES {
        let repo = Repo::shop("");
        let alice = repo.session("alice");
        alice.edit("shop.py", "+= 1", "+= 2").succeeded();
        let add = format!("git worktree add -q -b side {place}");
        repo.session("bob").ok(&add);
        assert!(repo.held("bob").is_empty());

        let bob = repo.session("bob").in_folder(place);
        bob.edit("shop.py", "+= 1", "+= 3").refused().said("alice");
        greet(&bob, "shop.py");
        assert_eq!(bob.json("leasefs status --json")["mount"]["branch"], "side");
        assert!(bob.ok("leasefs diff").contains("greet"));
        assert!(!alice.ok("leasefs diff").contains("greet"));
        bob.ok("leasefs undo");
        assert_eq!(bob.read("shop.py"), SHOP);

        greet(&bob, "shop.py");
        bob.ok("leasefs try -- grep -q '\"hi ' shop.py");
        bob.ok("leasefs commit -m greet");
        assert_eq!(bob.ok("git show side:shop.py"), SHOP.replace("hello", "hi"));
        assert_eq!(alice.ok("git log --format=%s"), "start\n");
        eventually("the commit ends the lease", || repo.held("bob").is_empty());
        bob.ok("leasefs mount && leasefs unmount .");
        assert_eq!(repo.mount_points().len(), 1);
    }
}

#[test]
fn git_is_guarded_by_the_work_in_its_own_checkout() {
    let repo = with_worktree(PLACES[0]);
    let [alice, bob] = ["alice", "bob"].map(|name| repo.session(name).in_folder(PLACES[0]));
    repo.session("carol").ok("sed -i s/paid/done/ shop.py");
    bob.ok("sed -i s/50/60/ shop.py && git stash -q && git reset -q --hard");
    greet(&alice, "shop.py");
    bob.run("git reset --hard").refused().said("alice");
    bob.run("git commit -qam all").refused().said("alice");
    let all = bob.ok("git add -A; git commit-tree -p HEAD -m all $(git write-tree)");
    (repo.session("bob"))
        .run(&format!("git update-ref refs/heads/side {all}"))
        .refused()
        .said("alice");
    repo.session("carol").ok("git commit -qm done shop.py");
}

#[test]
fn a_submodule_has_its_own_leases_ignores_and_commits() {
    let repo = with_submodule();
    assert!(!repo.held("carol").contains(&"greet".to_owned()));
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    greet(&alice, "lib/shop.py");
    alice.ok("mkdir lib/out && echo 'def f(): pass' > lib/out/made.py");
    assert_eq!(repo.held("alice"), ["greet"]);
    assert_eq!(repo.status()["leases"][0]["path"], "lib/shop.py");
    greet(&bob, "shop.py");

    bob.edit("lib/shop.py", "hi", "hey").refused().said("alice");
    assert!(bob.ok("leasefs why").contains("alice"));
    bob.run("leasefs claim lib/shop.py::greet").exited(3);
    alice.ok("cd lib && git commit -qam greet");
    eventually("the commit ends the lease", || {
        repo.held("alice").is_empty()
    });
    assert_eq!(repo.held("bob"), ["greet"]);
}

#[test]
fn git_that_would_go_into_a_submodule_is_refused_before_it_begins() {
    let repo = with_submodule();
    let bob = repo.session("bob");
    greet(&repo.session("alice"), "lib/shop.py");
    greet(&bob, "shop.py");
    for command in [
        "git reset --hard --recurse",
        "git -c submodule.recurse checkout .",
        "git config submodule.recurse true; git checkout -f main",
    ] {
        bob.run(command).refused().said("alice");
        assert_eq!(bob.ok("git diff --name-only"), "lib\nshop.py\n");
    }
    bob.ok("git checkout shop.py && git reset --hard --no-recurse-submodules");
    assert_eq!(bob.ok("git diff --name-only"), "lib\n");
}

#[test]
fn a_clone_is_a_checkout_unless_it_is_ignored_or_its_files_are_tracked() {
    let repo = Repo::mounted(&[("shop.py", SHOP), ("app/shop.py", SHOP)]);
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok("git clone -q . vendor && git clone -q . build/cache");
    assert!(repo.held("alice").is_empty());
    for folder in ["vendor", "build/cache", "app"] {
        greet(&alice, &format!("{folder}/shop.py"));
    }
    bob.ok("git init -q app");
    bob.edit("app/shop.py", "hi", "hey").refused();
    bob.edit("vendor/shop.py", "hi", "hey").refused();
    bob.edit("build/cache/shop.py", "hi", "hey").succeeded();
    alice.ok("cd vendor && leasefs commit -m greet");
    assert_eq!(alice.ok("git -C vendor log --format=%s"), "greet\nstart\n");
}

#[test]
fn a_clone_that_becomes_a_submodule_keeps_its_work() {
    let repo = Repo::shop("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    bob.ok("git clone -q . lib");
    greet(&alice, "lib/shop.py");
    bob.ok("git submodule -q add ./lib lib && git submodule -q absorbgitdirs && test -f lib/.git");
    bob.run("git -C lib reset --hard").refused().said("alice");
    bob.run("git submodule deinit -f lib").said("alice");
    alice.edit("lib/shop.py", "paid", "done").succeeded();
    let diff = alice.ok("cd lib && leasefs diff");
    assert_eq!(diff.matches("\n+ ").count(), 2, "{diff}");
    alice.ok("cd lib && git commit -qam greet");
    eventually("the commit ends the lease", || {
        repo.held("alice").is_empty()
    });
}

#[test]
fn a_rename_across_checkouts_is_judged_in_both() {
    let repo = with_submodule();
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    greet(&alice, "lib/shop.py");
    bob.ok("sed s/hi/hey/ lib/shop.py > new.py");
    bob.run("mv new.py lib/shop.py").refused().said("alice");
    bob.run("mv lib/shop.py old.py").refused().said("alice");
    bob.ok("sed s/paid/done/ lib/shop.py > new.py && mv new.py lib/shop.py");
    bob.ok("mkdir tools && echo 'echo' > tools/run && chmod +x tools/run && mv tools lib/");
    bob.ok("cd lib && leasefs commit -m mine");
    assert_eq!(
        bob.ok("git -C lib show HEAD:shop.py"),
        SHOP.replace("paid", "done")
    );
    let listed = bob.ok("git -C lib ls-tree HEAD tools/run");
    assert!(listed.starts_with("100755"), "{listed}");
    eventually("bob holds nothing", || repo.held("bob").is_empty());
}

#[test]
fn a_checkout_keeps_its_work_through_a_move_a_restart_and_a_remount() {
    for place in PLACES {
        let repo = with_worktree(place);
        let (alice, bob) = (repo.session("alice"), repo.session("bob"));
        greet(&bob, &format!("{place}/shop.py"));
        let relocate = format!("git worktree move {place} moved");
        alice.run(&relocate).refused().said("bob");
        bob.ok(&relocate);
        alice.ok(&format!("git worktree add -q -b next {place}"));
        let is_kept = || {
            assert_eq!(repo.held("bob"), ["greet"]);
            let next = format!("{place}/shop.py");
            alice.edit(&next, "hello", "hey").refused().said("bob");
            assert!(bob.ok("cd moved && leasefs diff").contains("greet"));
        };
        is_kept();
        bob.ok("leasefs restart");
        is_kept();
        repo.unmount();
        repo.mount();
        is_kept();
        bob.ok("cd moved && leasefs undo --all");
        assert_eq!(repo.text("moved/shop.py"), SHOP);
    }
}

#[test]
fn removing_a_worktree_leases_nothing_and_loses_nothing_unsaid() {
    for (place, remove) in [
        (PLACES[0], "git worktree remove -f"),
        (PLACES[1], "git clean -qffd"),
        (PLACES[1], "rm -rf"),
    ] {
        let repo = with_worktree(place);
        let (bob, dan) = (repo.session("bob"), repo.session("dan").in_folder(place));
        let remove = format!("{remove} {place}");
        repo.session("alice").ok("sed -i s/paid/done/ shop.py");
        greet(&dan, "shop.py");
        bob.run(&remove).refused().said("dan");
        assert_eq!(dan.ok("git status --porcelain"), " M shop.py\n");

        dan.ok("leasefs release");
        if remove.starts_with("git") {
            bob.run(&remove).refused().said("leasefs adopt dan");
            assert!(bob.ok("leasefs diff --session dan").contains("greet"));
        }
        let said = repo.stranger(&remove).succeeded().stderr;
        assert!(said.contains("dan"), "{said}");
        let copies = said.split_whitespace().last().unwrap();
        let copy = fs::read_to_string(format!("{copies}/shop.py")).unwrap();
        assert_eq!(copy, SHOP.replace("hello", "hi"));
        assert!(!repo.root.join(place).exists());
        assert!(repo.held("bob").is_empty());
        greet(&bob, "shop.py");
    }
}

#[test]
fn a_mount_at_another_folder_governs_its_worktrees_too() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    repo.run_outside("mkdir view && leasefs mount repo --at view")
        .succeeded();
    let view = repo.scratch.join("view");
    let [alice, bob] = ["alice", "bob"].map(|name| repo.session(name).in_folder(&view));
    bob.ok("git worktree add -q -b side build/side");
    greet(&alice, "shop.py");
    bob.edit("build/side/shop.py", "hello", "hey").refused();
    bob.ok("cd build/side && sed -i s/paid/done/ shop.py && leasefs commit -m done");
    assert_eq!(bob.ok("git log --format=%s side"), "done\nstart\n");
}
