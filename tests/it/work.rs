//! One session's work by itself, in a shared tree: `try`, branches, hooks, `pull` and `batch`.

use crate::harness::{Repo, SHOP, Session, quote};
use crate::shop::{FSUM, HI, TWICE, edit, with};

pub const HO: (&str, &str) = ("hello", "ho");

/// Ann holds `Cart.total` and Bob `greet`. `../upstream` is what the checkout pulls from.
pub fn both_at_work() -> Repo {
    let repo = Repo::new(&[("shop.py", SHOP), ("old.py", "OLD = 1\n")]);
    repo.session("setup").ok(
        "git clone -q . ../upstream && git remote add origin ../upstream && git fetch -q \
         && git branch -qu origin/main && mkdir build && echo built > build/out",
    );
    repo.mount();
    edit(&repo.session("ann"), FSUM).succeeded();
    edit(&repo.session("bob"), HI).succeeded();
    repo
}

fn upstream(repo: &Repo) -> Session<'_> {
    repo.session("teammate").in_folder("../upstream")
}

pub fn set_hook(repo: &Repo, script: &str) {
    let hook = quote(&format!("#!/bin/sh\n{script}\n"));
    let install = format!("cd .git/hooks; printf %s {hook} > pre-commit; chmod +x pre-commit");
    repo.session("setup").ok(&install);
}

pub fn owners(repo: &Repo) -> Vec<String> {
    let status = repo.status();
    let work = status["work"].as_array().unwrap().iter();
    work.map(|it| it["session"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn try_shows_one_sessions_work_at_the_same_path_and_keeps_nothing() {
    let repo = both_at_work();
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    ann.ok("rm old.py; mkdir hers; echo 'boom(' > hers/new.py");
    bob.ok("echo 'N = 1' > his.py");
    let script = "leasefs try -- sh -c 'cat shop.py build/out; ls; pwd -P; rm -r build his.py'";
    let listing = "build\nhis.py\nold.py\nshop.py";
    let seen = format!("{}built\n{listing}\n{}\n", with(&[HI]), repo.root.display());
    assert_eq!(bob.ok(script), seen);
    // Root without this capability has to use a user namespace, as anyone else does.
    let as_user = "if [ $UID = 0 ]; then set -- setpriv --bounding-set -sys_admin; fi";
    assert_eq!(bob.ok(&format!("{as_user}; \"$@\" {script}")), seen);
    assert_eq!(
        bob.ok("leasefs try --session ann -- cat shop.py"),
        with(&[FSUM])
    );
    bob.run("leasefs try -- sh -c 'exit 7'").exited(7);
    bob.run("leasefs try -- leasefs undo")
        .exited(1)
        .said("outside them");
    bob.run("leasefs try -- no-such-program").exited(127);
    bob.run("leasefs try --session nobody -- true")
        .exited(1)
        .said("no session");
}

#[test]
fn only_a_file_with_the_trees_text_has_the_trees_time() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let [old, shop] = ["old.py", "shop.py"].map(|file| {
        let time = format!("stat -c %.9Y {file}");
        [bob.ok(&time), bob.ok(&format!("leasefs try -- {time}"))]
    });
    assert_eq!(old[0], old[1]);
    assert!(shop[0][..10] < shop[1][..10], "{shop:?}");
}

#[test]
fn a_branch_gets_only_what_is_new_and_comes_back_squashed() {
    let repo = both_at_work();
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    bob.ok("echo 'N = 1' > his.py; leasefs commit --branch greet -m first");
    bob.run("leasefs commit --branch greet -m same")
        .exited(1)
        .said("already");
    ann.ok("leasefs commit -m total");
    bob.ok("rm his.py; sed -i 's/\"hi /\"ho /' shop.py; leasefs commit --branch greet -m second");
    assert_eq!(bob.ok("git show greet:shop.py"), with(&[HO]));
    assert_eq!(bob.ok("git diff --name-only greet~2 greet"), "shop.py\n");

    edit(&ann, TWICE).succeeded();
    bob.ok("git push -q origin greet");
    upstream(&repo).ok("git merge -q --squash greet && git commit -qm squashed");
    ann.run("leasefs pull").exited(1).said("--rebase");
    ann.ok("git config pull.rebase true; leasefs pull");
    assert_eq!(
        ann.ok("git log -2 --format=%s; git status -s"),
        "total\nsquashed\n M shop.py\n"
    );
    assert_eq!(repo.text("shop.py"), with(&[FSUM, TWICE, HO]));
    assert_eq!(owners(&repo), ["ann"]);
    assert!(repo.held("bob").is_empty());
    assert!(bob.events("bypassed_commit").is_empty());
}

#[test]
fn work_that_went_on_after_its_pull_request_is_no_conflict() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    bob.ok("leasefs commit --branch greet -m first; git push -q origin greet");
    bob.ok("sed -i 's/\"hi /\"ho /' shop.py");
    upstream(&repo).ok("git merge -q greet");
    bob.ok("leasefs pull && leasefs commit -m more");
    assert_eq!(bob.ok("git show HEAD:shop.py"), with(&[HO]));
}

#[test]
fn work_that_upstream_took_and_then_changed_leaves_nothing_behind() {
    for merge in [
        "merge -q greet",
        "merge -q --squash greet; git commit -qm squashed",
    ] {
        let repo = both_at_work();
        let (bob, teammate) = (repo.session("bob"), upstream(&repo));
        bob.ok("leasefs commit --branch greet -m first; git push -q origin greet");
        teammate.ok(&format!(
            "git {merge}; sed -i 's/\"hi /\"ho /' shop.py; git add shop.py; \
             git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; git commit -qm more"
        ));
        assert_eq!(
            bob.ok("leasefs pull > /dev/null && git status -s"),
            " M shop.py\n"
        );
        assert_eq!(repo.text("shop.py"), with(&[FSUM, HO]));
        assert_eq!(owners(&repo), ["ann"]);
        assert!(repo.held("bob").is_empty());
    }
}

#[test]
fn a_hook_may_reformat_a_function_that_a_peer_is_editing() {
    let repo = both_at_work();
    set_hook(&repo, "sed -i 's/ += 1/  +=  1/' shop.py; git add shop.py");
    let bob = repo.session("bob");
    bob.ok("leasefs commit -m greet");
    assert_eq!(
        bob.ok("git show HEAD:shop.py"),
        with(&[HI, (" += 1", "  +=  1")])
    );
    assert!(repo.text("shop.py").contains(FSUM.1));
    assert_eq!(owners(&repo), ["ann"]);
}

#[test]
fn a_bad_branch_changes_nothing_and_a_person_commits_for_an_agent() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    for (arguments, code, said) in [
        ("--branch main", 1, "checked out"),
        ("--branch 'a b'", 1, "no name"),
        ("--branch x --onto nowhere", 1, "no commit"),
        ("--branch x --session nobody", 1, "no session"),
        ("--branch x --session ann", 3, "still at work"),
    ] {
        bob.run(&format!("leasefs commit -m x {arguments}"))
            .exited(code)
            .said(said);
    }
    set_hook(&repo, "exit 1");
    bob.run("leasefs commit -m x --branch x").exited(1);
    assert_eq!(
        bob.ok("git branch; ls .git | grep leasefs- || true"),
        "* main\n"
    );
    set_hook(&repo, "test $(git branch --show-current) = hers");
    repo.person("leasefs commit -m total --session ann --branch hers")
        .succeeded();
    assert_eq!(bob.ok("git show hers:shop.py"), with(&[FSUM]));
}

#[test]
fn hooks_see_only_the_commit_and_their_fixes_reach_the_tree() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    // As the pre-commit framework does, it fixes the file and fails.
    let fix = "grep -q '\"hi ' shop.py || exit 0; sed -i 's/\"hi /\"ho /' shop.py; exit 1";
    set_hook(
        &repo,
        &format!("git diff --quiet && test -e build/out || exit 2\n{fix}"),
    );
    bob.run("leasefs commit -m greet")
        .exited(1)
        .said("fixes are in the tree");
    bob.ok("leasefs commit -m greet");
    assert_eq!(bob.ok("git show HEAD:shop.py"), with(&[HO]));
    assert_eq!(repo.text("shop.py"), with(&[FSUM, HO]));
    assert_eq!(owners(&repo), ["ann"]);
}

#[test]
fn a_commit_under_a_private_index_leaves_both_indexes_right() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let private = "export GIT_INDEX_FILE=$PWD/../index; git read-tree HEAD";
    let staged = "git diff --cached --name-only";
    assert_eq!(
        bob.ok(&format!(
            "{private}; leasefs commit -m greet > /dev/null; {staged}"
        )),
        ""
    );
    assert_eq!(bob.ok(staged), "");
}

#[test]
fn a_commit_runs_git_no_more_often_for_more_files_and_uses_filters() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let runs = |files: u32| {
        bob.ok(&format!(
            "for n in $(seq {files}); do echo {files} > f$n.txt; done; \
             GIT_TRACE=$PWD/../trace{files} leasefs commit -m files > /dev/null; \
             grep -c 'built-in' ../trace{files}"
        ))
    };
    assert_eq!(runs(1), runs(30));
    bob.ok(
        "echo 'tr a-z A-Z' > up.sh; echo '*.up filter=up' > .gitattributes; echo a > a.up; \
            git config filter.up.clean 'sh ./up.sh'; leasefs commit -m filtered",
    );
    assert_eq!(bob.ok("git cat-file blob HEAD:a.up"), "A\n");
}

#[test]
fn in_a_sandbox_try_works_and_commit_points_to_the_mcp_tool() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    // As Codex sets it up.
    let sandbox = "mkdir -p ../tmp; TMPDIR=$PWD/../tmp bwrap --unshare-user --cap-drop ALL --ro-bind / / \
                   --dev /dev --proc /proc --bind $PWD/../tmp{,} --bind $PWD{,} --ro-bind $PWD/.git{,}";
    assert_eq!(
        bob.ok(&format!("{sandbox} leasefs try -- cat shop.py")),
        with(&[HI])
    );
    let ran = bob.run(&format!("{sandbox} leasefs commit -m greet"));
    ran.exited(1).said("MCP tool `commit`");
}

#[test]
fn a_pull_that_meets_a_peers_work_changes_nothing() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let teammate = upstream(&repo);
    edit(&teammate, TWICE).succeeded();
    teammate.ok("git rm -q old.py; git commit -qam theirs");
    bob.run("git pull").exited(1).said("leasefs pull");
    bob.run("leasefs pull")
        .exited(3)
        .said("Cart.total")
        .said("ann");
    assert_eq!(
        bob.ok("git status -sb"),
        "## main...origin/main [behind 1]\n M shop.py\n"
    );

    repo.session("ann")
        .ok("leasefs undo --all; echo 'A = 1' > a.py; leasefs commit -m ours");
    bob.ok("leasefs pull --no-rebase");
    assert!(
        bob.ok("git log -1 --format=%s")
            .starts_with("Merge branch 'main' of")
    );
    assert_eq!(bob.ok("git status -s"), " M shop.py\n");
    assert_eq!(repo.text("shop.py"), with(&[TWICE, HI]));
    assert_eq!(owners(&repo), ["bob"]);
    bob.run("git branch --unset-upstream; leasefs pull")
        .exited(1)
        .said("no upstream");
}

#[test]
fn a_batch_lands_whole_or_names_everyone_in_its_way() {
    let repo = both_at_work();
    let cat = repo.session("cat");
    repo.session("dan").ok("echo 'OLD = 2' > old.py");
    let batch = "leasefs batch -- sh -c 'sed -i s/return/yield/ shop.py; echo OLD = 3 > old.py; \
                 mkdir sub; echo N = 1 > sub/new.py'";
    cat.run(batch).exited(3).said("ann").said("bob").said("dan");
    cat.run("leasefs batch -- sh -c 'rm old.py; exit 5'")
        .exited(5);
    assert_eq!(cat.ok("git status -s"), " M old.py\n M shop.py\n");
    for holder in ["ann", "bob", "dan"] {
        repo.session(holder).ok("leasefs release");
    }
    cat.ok(batch);
    assert_eq!(
        repo.text("shop.py"),
        with(&[FSUM, HI]).replace("return", "yield")
    );
    assert_eq!(repo.text("sub/new.py"), "N = 1\n");
    assert!(!cat.ok("leasefs log --session cat").is_empty());
    cat.run("leasefs log --session nobody").exited(1);
}

#[test]
fn a_batch_that_reaches_into_another_repository_saves_nothing_and_says_so() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    bob.ok("git clone -q ../upstream inner");
    let ran = bob.run("leasefs batch -- sed -i s/1/2/ old.py inner/old.py");
    ran.exited(1).said("inner, which is a repository");
    assert_eq!(repo.text("old.py"), "OLD = 1\n");
    bob.ok("leasefs batch -- sed -i s/1/2/ old.py");
    assert_eq!(bob.ok("cat old.py inner/old.py"), "OLD = 2\nOLD = 1\n");
}

#[test]
fn a_batch_is_merged_with_what_was_saved_while_it_ran() {
    let repo = both_at_work();
    let script = "echo ready; read _; sed -i 's/\"hi /\"ho /' shop.py; mv old.py new.py";
    let mut running = repo
        .session("bob")
        .start(&format!("leasefs batch -- sh -c {}", quote(script)));
    running.read_line();
    edit(&repo.session("ann"), TWICE).succeeded();
    running.send("\n");
    running.finish().succeeded();
    assert_eq!(repo.text("shop.py"), with(&[FSUM, TWICE, HO]));
    assert_eq!(repo.session("bob").ok("ls *.py"), "new.py\nshop.py\n");
}

#[test]
fn a_worktree_goes_on_without_another_branchs_change_once_the_lease_has_ended() {
    let repo = both_at_work();
    let ann = repo.session("ann");
    ann.ok("git worktree add -q ../tree -b other");
    repo.mount_folder(&repo.root.with_file_name("tree"));
    let cat = repo.session("cat").in_folder("../tree");
    edit(&cat, TWICE).refused();
    cat.run("leasefs retry --exact").exited(3);
    ann.ok("leasefs commit -m total; leasefs release");
    edit(&cat, TWICE).refused().said("retry --exact");
    cat.ok("leasefs retry --exact");
    assert_eq!(cat.read("shop.py"), with(&[TWICE]));
}

#[test]
fn one_undo_takes_back_a_move_and_its_edits_and_leaves_a_peers_work() {
    for (first, second) in [("mv shop.py store.py", ":"), (":", "mv shop.py store.py")] {
        let repo = Repo::shop("");
        let (ann, bob) = (repo.session("ann"), repo.session("bob"));
        ann.ok(&format!(
            "{first}; sed -i 's/sum(prices)/math.fsum(prices)/' s*.py"
        ));
        bob.ok("sed -i s/hello/hi/ s*.py; leasefs release");
        let undone = ann.json(&format!("{second}; leasefs undo --all --json"));
        assert_eq!(ann.ok("git status -s"), " M shop.py\n");
        assert_eq!(repo.text("shop.py"), with(&[HI]));
        assert_eq!(owners(&repo), ["bob"]);

        let [first, last] = [0, 1].map(|end| &undone["way_back"][end]);
        ann.ok(&format!("leasefs retry {first} --through {last}"));
        assert_eq!(
            ann.ok("cat s*.py; ls s*.py"),
            with(&[FSUM, HI]) + "store.py\n"
        );
        assert!(bob.ok("leasefs diff --session bob").contains("\"hi "));
    }
}
