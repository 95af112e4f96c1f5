//! `leasefs commit` and the pre-commit hook.

use crate::harness::{Repo, SHOP, eventually};

/// Alice holds `Cart.total` and Bob `greet`, with the git hook in place.
fn both_edit(policy: &str) -> Repo {
    let repo = Repo::new(&[
        ("shop.py", SHOP),
        ("old.py", "OLD = 1\n"),
        ("leasefs.toml", policy),
    ]);
    repo.session("setup")
        .ok("leasefs init --yes --agent codex && git add -A && git commit -qm init");
    repo.mount();
    repo.session("alice")
        .edit("shop.py", "sum(prices)", "math.fsum(prices)")
        .succeeded();
    repo.session("bob")
        .edit("shop.py", "hello", "hi")
        .succeeded();
    repo
}

fn add_hook(repo: &Repo, name: &str, line: &str) {
    repo.session("setup").ok(&format!(
        "cd .git/hooks; cat >> {name} <<'END'\n{line}\nEND\nchmod +x {name}"
    ));
}

#[test]
fn empty_files_symlinks_and_modes_are_committed_by_whoever_made_them() {
    let repo = both_edit("");
    let (alice, bob) = (repo.session("alice"), repo.session("bob"));
    alice.ok("touch hers.py; ln -s old.py her_link.py");
    bob.ok("mkdir pkg; touch pkg/__init__.py; ln -s old.py link.py; chmod +x old.py");
    bob.ok("leasefs commit -m first");
    let hers = " M shop.py\n?? her_link.py\n?? hers.py\n";
    assert_eq!(bob.ok("git status --porcelain"), hers);
    bob.ok("mv link.py moved.py; rm pkg/__init__.py; chmod -x old.py; leasefs commit -m second");
    assert_eq!(bob.ok("git status --porcelain"), hers);
    assert_eq!(bob.run("leasefs commit -m third").code, 1);
}

#[test]
fn only_the_callers_nodes_imports_and_files_are_committed() {
    let repo = both_edit("");
    let bob = repo.session("bob");
    bob.edit("shop.py", "import math\n", "import math\nimport os\n")
        .succeeded();
    bob.ok("rm old.py; mkdir sub; echo 'NEW = 1' > 'sub/a [1].py'; chmod +x sub/*");
    repo.session("alice")
        .ok("echo 'MINE = 1' > staged.py; git add staged.py");
    let both = repo.text("shop.py");
    bob.clone()
        .in_folder("sub")
        .run("leasefs commit -m '#1 Greet' -m Why")
        .succeeded()
        .said("Committed");

    assert_eq!(
        bob.ok("git show HEAD:shop.py"),
        SHOP.replace("hello", "hi")
            .replace("math\n", "math\nimport os\n")
    );
    assert_eq!(bob.ok("git log -1 --format=%B"), "#1 Greet\n\nWhy\n\n");
    assert_eq!(
        bob.ok("git show --format= --summary"),
        " delete mode 100644 old.py\n create mode 100755 sub/a [1].py\n"
    );
    assert_eq!(
        bob.ok("git status --porcelain"),
        " M shop.py\nA  staged.py\n"
    );
    assert_eq!(repo.text("shop.py"), both);
    eventually("only the committed leases end", || {
        repo.held("bob").is_empty()
    });
    assert!(repo.held("alice").contains(&"Cart.total".to_owned()));
    bob.run("leasefs commit -m again")
        .exited(1)
        .said("no uncommitted changes");
}

#[test]
fn the_hook_refuses_a_peers_work_and_prints_notices() {
    let repo = both_edit("");
    let bob = repo.session("bob");
    repo.session("alice")
        .edit("shop.py", "\"hi", "\"ho")
        .refused();
    bob.run("git commit -qam all")
        .exited(1)
        .said("leasefs commit")
        .said("Cart.total")
        .said("[collision]");
    assert_eq!(bob.ok("git show HEAD:shop.py"), SHOP);
    repo.person("git commit -qam all").succeeded();
    assert!(repo.session("alice").events("bypassed_commit").is_empty());
}

#[test]
fn the_hook_lets_through_what_is_not_its_business() {
    let repo = both_edit("collision.mode = 'warn'");
    let bob = repo.session("bob");
    bob.ok("git commit -qam all");
    repo.unmount();
    bob.ok("echo 'OLD = 2' > old.py && git commit -qam unmounted");
    bob.ok("echo 'OLD = 3' > old.py && PATH=/usr/bin:/bin git commit -qam uninstalled");
}

#[test]
fn gits_hooks_run_and_a_failure_leaves_everything_as_it_was() {
    let repo = both_edit("");
    let bob = repo.session("bob");
    add_hook(
        &repo,
        "commit-msg",
        "grep -q ticket \"$1\" || { echo name a ticket; exit 1; }",
    );
    bob.run("leasefs commit -m vague")
        .exited(1)
        .said("name a ticket");
    assert_eq!(
        bob.ok("git status --porcelain; ls .git | grep lock || true"),
        " M shop.py\n"
    );
    assert_eq!(
        bob.json("leasefs commit --json -m ticket")["targets"][0],
        "shop.py"
    );
}

#[test]
fn an_interrupted_commit_leaves_no_lock() {
    let repo = both_edit("");
    add_hook(&repo, "pre-commit", "kill $(cat ../pid); sleep 1");
    repo.session("bob")
        .run("echo $$ > ../pid; exec leasefs commit -m mine")
        .exited(1);
    repo.session("bob").ok("test ! -e .git/index.lock");
}

#[test]
fn a_commit_that_slips_in_is_not_undone() {
    let repo = both_edit("");
    let slip_in = "git rm -q --cached old.py && git update-ref HEAD $(git commit-tree -p HEAD -m peer $(git write-tree))";
    let once = format!(
        "[ -e ../once ] || (touch ../once; export GIT_INDEX_FILE=$PWD/../peer; git read-tree HEAD; {slip_in})"
    );
    add_hook(&repo, "pre-commit", &once);
    let bob = repo.session("bob");
    bob.run("leasefs commit -m mine")
        .succeeded()
        .said("trying again");
    assert_eq!(
        bob.ok("git log -2 --format=%s --name-status"),
        "mine\n\nM\tshop.py\npeer\n\nD\told.py\n"
    );
}

#[test]
fn sessions_that_commit_at_once_all_get_in() {
    let source: String = (0..4)
        .map(|n| format!("def f{n}():\n    return ({n}, 0)\n\n\n"))
        .collect();
    let repo = Repo::mounted(&[("busy.py", &source)]);
    let sessions: Vec<_> = (0..4).map(|n| repo.session(&format!("w{n}"))).collect();
    for (n, session) in sessions.iter().enumerate() {
        session
            .edit("busy.py", &format!("({n}, 0)"), &format!("({n}, 1)"))
            .succeeded();
    }
    let commits: Vec<_> = sessions
        .iter()
        .map(|session| session.start("leasefs commit -m mine"))
        .collect();
    for commit in commits {
        commit.finish().succeeded();
    }
    assert_eq!(
        sessions[0].ok("git show HEAD:busy.py; git status --porcelain"),
        source.replace(", 0)", ", 1)")
    );
    assert_eq!(sessions[0].ok("git rev-list --count HEAD"), "5\n");
}

#[test]
fn the_first_commit_of_a_mounted_subfolder_with_crlf() {
    let repo = Repo::new(&[]);
    let bob = repo
        .session("bob")
        .env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
    bob.ok("git switch -q --orphan fresh && git config core.autocrlf true && mkdir sub");
    repo.mount_folder(&repo.root.join("sub"));
    bob.ok("cd sub && printf 'A = 1\\r\\n' > a.py && leasefs commit -m first");
    assert_eq!(
        bob.ok("git show HEAD:sub/a.py; git status --porcelain"),
        "A = 1\n"
    );
}

#[test]
fn a_merge_is_never_concluded_in_part() {
    let repo = both_edit("");
    let bob = repo.session("bob");
    bob.run("git rev-parse HEAD > .git/MERGE_HEAD; leasefs commit -m mine")
        .exited(1)
        .said("a merge is under way");
}

#[test]
fn a_submodule_stays_a_link_when_a_file_in_it_was_edited() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let alice = repo.session("alice");
    alice.ok(
        "git init -q ../lib && echo 'X = 1' > ../lib/x.py && git -C ../lib add . && git -C ../lib commit -qm x \
         && git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm lib",
    );
    repo.mount();
    alice.ok("sed -i s/1/2/ lib/x.py && sed -i s/hello/hi/ shop.py");
    alice
        .run("leasefs commit -m both")
        .succeeded()
        .said("lib/x.py");
    assert!(
        alice
            .ok("git ls-tree HEAD lib")
            .starts_with("160000 commit")
    );
    assert!(alice.ok("git show HEAD:shop.py").contains("\"hi \""));
    assert_eq!(repo.text("lib/x.py"), "X = 2\n");
}
