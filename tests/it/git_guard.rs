//! Git against peers' stash entries, commits and branches, and the policy's say in it.
//! `porcelain` has the commands one by one.

use crate::harness::{Repo, SHOP, eventually};
use crate::shop::{FILE, FSUM, HI, TWICE, edit, held, sessions, with};

/// The shop after dan has edited `greet`, made two files and exited.
fn finished(policy: &str) -> Repo {
    let repo = Repo::shop(policy);
    let edits =
        "sed -i s/hello/hi/ shop.py; mkdir new; echo A = 1 > new/a.py; echo B = 1 > new/b.py";
    (repo.session("starter")).ok(&format!("leasefs run --name dan -- sh -c '{edits}'"));
    eventually("dan's leases end", || repo.held("dan").is_empty());
    repo
}

fn way_back(said: &str) -> &str {
    let command = said.split('`').find(|it| it.starts_with("leasefs retry"));
    command.unwrap_or_else(|| panic!("no way back in {said}"))
}

#[test]
fn finished_work_is_guarded_across_a_remount_and_can_still_be_edited() {
    let repo = finished("");
    repo.unmount();
    repo.mount();
    let ben = sessions(&repo).1;
    ben.run("git reset --hard")
        .refused()
        .said("leasefs adopt dan");
    ben.run("git clean -fd").refused().said("dan");
    // Without `-d`, git leaves new folders alone.
    ben.ok("echo mine > mine.txt; git clean -f; test ! -e mine.txt -a -e new/a.py");
    ben.edit(FILE, "\"hi ", "\"ho ").succeeded();
}

#[test]
fn whoever_may_discard_finished_work_is_told_how_it_comes_back() {
    let (lenient, strict) = (finished("writers.finished_work = 'warn'"), finished(""));
    for command in ["git checkout -q .", "git clean -qfd"] {
        let by_agent = (&lenient, lenient.session("ben").run(command));
        for (repo, ran) in [by_agent, (&strict, strict.stranger(command))] {
            let said = ran.succeeded().said("dan").stderr;
            assert_eq!(said.lines().count(), 1, "{said}");
            let diff = repo.session("ben").ok(&format!(
                "{} && leasefs diff --session dan",
                way_back(&said)
            ));
            assert!(
                ["\"hi ", "A = 1", "B = 1"]
                    .iter()
                    .all(|it| diff.contains(it)),
                "{diff}"
            );
        }
    }
}

#[test]
fn a_live_peers_work_is_guarded_from_scripts_and_by_policy_from_persons() {
    let repo = held("[writers]\nfinished_work = 'warn'\nhuman = 'block'");
    repo.stranger("git reset --hard").refused();
    repo.person("git reset --hard").refused();
    sessions(&repo).1.run("git reset --hard").refused();
    assert_eq!(repo.text(FILE), with(&[FSUM]));
}

#[test]
fn a_stash_entry_is_its_makers_across_a_remount() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.ok("sed -i s/hello/hi/ shop.py && git stash -q");
    edit(&ann, FSUM).succeeded();
    ann.ok("git stash -q");
    repo.unmount();
    repo.mount();
    for command in ["pop", "drop 0", "clear", "branch mine"] {
        (ben.run(&format!("git stash {command}")).refused())
            .said("is ann's")
            .said("stash@{1}");
    }
    assert_eq!(
        ben.ok("git status -sb; git stash list | wc -l"),
        "## main\n2\n"
    );
    ben.ok("git stash pop stash@{1}");
    assert_eq!(repo.text(FILE), with(&[HI]));
    let said = repo
        .person("git stash drop")
        .succeeded()
        .said("ann's")
        .stdout;
    ann.ok(said.split('`').nth(1).unwrap());
    assert!(ann.ok("git stash show -p").contains("fsum"));
}

#[test]
fn a_library_that_moves_the_branch_meets_the_gate() {
    let repo = held("");
    let commit = "git add -A; id=$(git commit-tree -p HEAD -m all $(git write-tree))";
    let lock = ".git/refs/heads/main.lock";
    let script = format!("{commit}; echo $id > {lock} && mv {lock} .git/refs/heads/main");
    sessions(&repo)
        .1
        .run(&script)
        .refused()
        .said("leasefs commit");
    assert_eq!(sessions(&repo).1.ok("git show HEAD:shop.py"), SHOP);
}

#[test]
fn a_live_peers_work_without_a_lease_is_not_committed_until_it_lets_go() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("echo pinned > deps.lock");
    let commit = "git add deps.lock && git commit -qm deps";
    ben.run(commit).refused().said("ann is still working on");
    ann.ok("leasefs release");
    ben.run(commit).succeeded().said("work of ann");
}

#[test]
fn a_switch_of_branch_stops_one_commit_unless_it_was_heard_of() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    ann.ok("git switch -qc exact");
    edit(&ann, FSUM).succeeded();
    let switch = |to: &str| drop(repo.person(&format!("git switch -q {to}")).succeeded());
    switch("main");
    (ann.run("leasefs commit -m exact").refused())
        .said("switched this checkout")
        .said("--branch exact");
    ann.ok("leasefs commit -m exact");

    for (branch, then) in [("one", "leasefs inbox"), ("two", "")] {
        switch(&format!("-c {branch}"));
        ann.ok(then);
        if then.is_empty() {
            switch("one");
        }
        ann.ok("git commit -q --allow-empty -m more");
    }
}

#[test]
fn a_switch_is_put_down_to_whoever_wrote_head() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    ann.ok("leasefs claim shop.py");
    for switch in [
        "switch -qc one",
        "branch -m two",
        "symbolic-ref HEAD refs/heads/main",
    ] {
        let commit = "git commit -q --allow-empty -m next";
        (ann.run(&format!("LEASEFS_SESSION=ben git {switch}; {commit}")))
            .refused()
            .said("ben switched");
    }
}

#[test]
fn an_agent_does_not_switch_branch_under_a_live_peer() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    let refused = |why| {
        (ben.run("git checkout -qb his").refused())
            .said(why)
            .said("`leasefs workspace add his --take`");
    };
    refused("ann has uncommitted work");
    ben.ok("git checkout -q main && git branch his && git branch -qd his");
    ann.ok("git switch -qc hers && git commit -qam total");
    refused("ann switched to this branch");
    assert_eq!(ben.ok("git branch"), "* hers\n  main\n");
    repo.person("git switch -q main").succeeded();
    ben.ok("git checkout -qb his");
}

#[test]
fn the_gate_judges_a_commit_whatever_command_makes_it() {
    for (start, end) in [
        ("merge", "merge --continue"),
        ("rebase", "rebase --continue"),
        ("cherry-pick", "cherry-pick --continue"),
    ] {
        let repo = Repo::shop("");
        let (ann, ben) = sessions(&repo);
        ben.run(&format!(
            "git switch -qc side; echo a > n; git add n; git commit -qm a; git switch -q main
             echo b > n; git add n; git commit -qm b; git {start} side"
        ))
        .said("CONFLICT");
        edit(&ann, FSUM).succeeded();
        let end = format!("GIT_EDITOR=true git {end}");
        ben.run(&format!("cat n; echo c > n; git add -A; {end}"))
            .refused()
            .said("ann");
        assert_eq!(ben.ok("git show HEAD:shop.py"), SHOP);
    }
}

#[test]
fn no_other_branch_gets_a_peers_live_work_unless_the_peer_put_it_on_one() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    let all = "git add -A; git branch all $(git commit-tree -p HEAD -m all $(git write-tree))";
    ben.run(all).refused().said("ann");
    ann.ok("leasefs commit --branch hers -m total");
    ben.ok("git branch copy hers && git branch -qD hers && git branch -m copy renamed");
}

#[test]
fn a_refusal_comes_before_ignored_files_or_a_long_list_of_paths_are_touched() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.ok("for n in $(seq 80); do echo 1 > $(printf 'a%060d' $n); done; git add -A; git commit -qm many
            sed -i s/1/2/ a0*; mkdir build; echo 1 > build/out");
    ann.ok("sed -i s/hello/hi/ shop.py; echo 'N = 1' > new.py");
    ben.run("git restore a0* shop.py")
        .refused()
        .said("nothing was touched");
    ben.run("git clean -fdx")
        .refused()
        .said("nothing was touched");
    assert_eq!(ben.ok("cat a0* | uniq; cat build/out"), "2\n1\n");
    ben.ok("git clean -qfdX && test ! -e build");
}

#[test]
fn a_refused_stash_and_a_blocked_rebase_name_what_works_here() {
    let repo = held("");
    let ben = sessions(&repo).1;
    ben.run("git stash").refused().said("leasefs try");
    ben.run("git rebase HEAD")
        .exited(1)
        .said("leasefs pull --rebase");
}

#[test]
fn a_peers_commit_is_not_undone_unsaid() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    let private = ben.clone().env("GIT_INDEX_FILE", "../index");
    private.ok("git read-tree HEAD");
    edit(&ann, FSUM).succeeded();
    ann.ok("git commit -qam exact");
    (private
        .run("echo B = 1 > b.py; git add b.py; git commit -qm stale")
        .refused())
    .said("what ann committed");
    assert_eq!(ben.ok("git show HEAD:shop.py"), with(&[FSUM]));

    edit(&ann, TWICE).succeeded();
    ann.ok("git commit -qam twice");
    ben.run("git commit -q --amend -m mine")
        .refused()
        .said("ann's commit");
    ben.run("git reset -q --hard HEAD~")
        .succeeded()
        .said("ann's commit");
    let notices = ann.events("impact");
    let mut advice = notices
        .iter()
        .map(|it| it["recommended_action"].as_str().unwrap());
    let advice = advice.find(|it| it.contains("cherry-pick")).unwrap();
    ann.ok(advice.split('`').nth(1).unwrap());
    assert_eq!(ben.ok("git show HEAD:shop.py"), with(&[FSUM, TWICE]));
}

#[test]
fn a_hook_that_sets_work_aside_loses_no_save_and_changes_no_owner() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    // As the pre-commit framework does.
    let hook = "#!/bin/sh\ngit diff > ~/aside; git checkout -- . 2> /dev/null\n\
        echo aside; read go < /dev/tty; git apply ~/aside\n";
    ben.save(".git/hooks/pre-commit", hook).succeeded();
    ben.ok("chmod +x .git/hooks/pre-commit");
    let mut commit = repo.start_person("git commit -q --allow-empty -m notes");
    assert_eq!(commit.read_line().trim(), "aside");
    edit(&ann, TWICE).refused().said("aside").said("draft");
    ben.ok("echo B = 1 > b.py");
    commit.send("go\n");
    commit.finish().succeeded();
    assert!(ann.ok("leasefs diff --session ann").contains("fsum"));
    assert_eq!(repo.held("ann"), ["Cart.total"]);
    edit(&ann, TWICE).succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, TWICE]));
}

#[test]
fn a_commit_ends_leases_however_git_converts_the_file() {
    let attributes = "eol.py eol=crlf\nfiltered.py filter=case\n";
    let repo = Repo::new(&[(".gitattributes", attributes)]);
    let ann = sessions(&repo).0;
    ann.ok("git config core.autocrlf input; git config filter.case.clean 'tr a b'");
    repo.mount();
    for value in 1..3 {
        ann.ok(&format!(
            r"for f in auto eol filtered; do printf 'a = {value}\r\n' > $f.py; done"
        ));
        assert_eq!(repo.held("ann").len(), 3);
        ann.ok("git add -A && git commit -qm converted");
        assert_eq!(
            (repo.held("ann"), ann.ok("git status -s")),
            (vec![], String::new())
        );
        sessions(&repo).1.ok("git reset --hard");
    }
}

#[test]
fn another_worktrees_git_is_not_judged_by_this_ones_work() {
    let repo = held("");
    let script = "git worktree add -qb side ../side && cd ../side && sed -i s/sum/max/ shop.py
        git stash -q && git stash pop -q && git commit -qam max && git reset -q --hard HEAD~";
    assert_eq!(sessions(&repo).1.run(script).succeeded().stderr, "");
}

#[test]
fn doctor_finds_the_hook_that_pre_commit_moved_aside() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    let misses_hook = || ann.run("leasefs doctor").stdout.contains("no hook");
    assert!(misses_hook());
    ann.ok("leasefs init --yes --agent codex; cd .git/hooks; mv pre-commit pre-commit.legacy; echo : > pre-commit");
    assert!(!misses_hook());
}

#[test]
fn a_conflict_of_ones_own_rebase_can_be_resolved_with_either_side() {
    let repo = Repo::new(&[("till.py", "def label(name):\n    return name.title()\n")]);
    let ben = repo.session("ben");
    ben.ok("git switch -qc side && sed -i s/title/lower/ till.py && git commit -qam side");
    ben.ok("git switch -q main && sed -i s/title/upper/ till.py && git commit -qam main");
    repo.mount();
    for side in ["side", "main"] {
        ben.run("git rebase side").exited(1);
        ben.ok(&format!(
            "git show {side}:till.py > ~/text && cat till.py && cp ~/text till.py"
        ));
        ben.ok("git rebase --abort");
    }
}
