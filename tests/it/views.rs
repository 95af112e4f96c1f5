//! The scratch workspaces of `try`, `batch` and hooks: what they show, and what they keep in.

use rustix::process::Signal;

use crate::harness::{Repo, SHOP, eventually, quote};
use crate::shop::{FSUM, HI, with};
use crate::work::{HO, both_at_work, set_hook};

/// Runs `script` as on a system that forbids user namespaces.
pub fn without_namespaces(script: &str) -> String {
    let forbid = "echo 0 | tee /proc/sys/user/max_{user,mnt}_namespaces > /dev/null";
    format!(
        "unshare -Ur bash -c {}",
        quote(&format!("{forbid}; {script}"))
    )
}

fn both_ways(script: &str) -> [String; 2] {
    [script.to_owned(), without_namespaces(script)]
}

#[test]
fn without_namespaces_a_command_is_kept_from_the_checkouts_other_text() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let run = |script: &str| {
        let script = quote(&script.replace("REAL", repo.root.to_str().unwrap()));
        bob.run(&without_namespaces(&format!(
            "leasefs try -- sh -c {}",
            quote(&format!("eval {script}"))
        )))
    };
    let own = run("cat shop.py build/out REAL/old.py; echo x > build/out");
    assert_eq!(own.succeeded().stdout, with(&[HI]) + "built\nOLD = 1\n");
    let peers = run("cat REAL/shop.py").exited(1);
    assert_eq!(
        peers
            .said("another version of the real checkout's shop.py")
            .stdout,
        ""
    );
    for write in [
        "echo x > REAL/build/out",
        "rm REAL/old.py",
        "mkdir REAL/new",
        "chmod 0 REAL/old.py",
        "git -C REAL tag inside",
    ] {
        assert_ne!(run(write).said("may not change").code, 0);
    }
    assert_eq!(
        bob.ok("cat build/out; git status -s; git tag"),
        "built\n M shop.py\n"
    );
}

#[test]
fn without_namespaces_paths_of_the_checkout_lead_into_the_view() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    bob.ok("ln -s $PWD/shop.py build/link");
    let script = "FILE=$PWD/shop.py leasefs try -- sh -c 'cat build/link $FILE $0' $PWD/shop.py";
    assert_eq!(bob.ok(&without_namespaces(script)), with(&[HI]).repeat(3));
}

#[test]
fn without_namespaces_a_hook_sees_only_the_commit_and_its_fix_lands() {
    let repo = both_at_work();
    set_hook(
        &repo,
        "! grep fsum shop.py && sed -i 's/\"hi /\"ho /' shop.py && git add shop.py",
    );
    let bob = repo.session("bob");
    bob.ok(&without_namespaces("leasefs commit -m greet"));
    assert_eq!(bob.ok("git show HEAD:shop.py"), with(&[HO]));
    assert_eq!(repo.text("shop.py"), with(&[FSUM, HO]));
}

#[test]
fn git_in_a_view_has_the_history_and_changes_nothing_real() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let state = "git for-each-ref; git status -s; git count-objects";
    let before = bob.ok(state);
    let script = "git status -sb; git log --format=%s origin/main; git commit -qam inside; git tag new; rm -rf .git 2> /dev/null; :";
    for script in both_ways(&format!("leasefs try -- sh -c {}", quote(script))) {
        for _ in 0..2 {
            assert_eq!(
                bob.ok(&script),
                "## main...origin/main\n M shop.py\nstart\n"
            );
        }
    }
    assert_eq!(bob.ok(state), before);
}

#[test]
fn a_view_is_reused_with_its_build_and_without_its_other_writes() {
    let repo = both_at_work();
    let bob = repo.session("bob");
    let script =
        "ls; cat old.py build/*; echo cached > build/warm; echo x >> old.py; mkdir -p litter/empty";
    let script = format!("leasefs try -- sh -c {}", quote(script));
    let listing = "build\nold.py\nshop.py\nOLD = 1\n";
    let first = bob
        .run(&script)
        .succeeded()
        .said("changed old.py, and `try` does not keep that");
    assert_eq!(first.stdout, format!("{listing}built\n"));
    assert_eq!(bob.ok(&script), format!("{listing}built\ncached\n"));
    bob.ok("echo rebuilt > build/out");
    assert_eq!(bob.ok(&script), format!("{listing}rebuilt\n"));
}

#[test]
fn the_view_does_not_see_later_edits_and_a_kill_ends_all_of_its_processes() {
    let repo = both_at_work();
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    let script = "setsid sleep 600 & echo $!; read _; echo $(ls; cat old.py); read _";
    let mut running = bob.start(&format!("exec leasefs try -- sh -c {}", quote(script)));
    let is_running = format!("kill -0 {}", running.read_line());
    ann.ok("echo 'OLD = 2' > old.py; echo 'LATE = 1' > late.py; leasefs commit -m mine");
    let seen = bob.ok("leasefs try -- cat old.py late.py shop.py");
    assert_eq!(seen, format!("OLD = 2\nLATE = 1\n{}", with(&[FSUM, HI])));
    running.send("\n");
    assert_eq!(running.read_line(), "build old.py shop.py OLD = 1");
    bob.ok(&is_running);
    running.signal(Signal::KILL);
    eventually("the leftover process ends", || {
        bob.run(&is_running).code != 0
    });
    let left = bob.ok("leasefs try -- sh -c 'setsid sleep 600 > /dev/null 2>&1 & echo $!'");
    bob.run(&format!("kill -0 {left}")).exited(1);
    repo.unmount();
    assert_eq!(bob.ok("find . -name old.py"), "./old.py\n");
}

#[test]
fn a_submodule_has_the_sessions_own_work_and_no_peers() {
    let repo = Repo::new(&[("a.py", "A = 1\n")]);
    repo.session("setup").ok(&format!(
        "git init -q ../sub; cd ../sub; printf %s {} > shop.py; git add .; git commit -qm sub; cd ../repo; \
         git -c protocol.file.allow=always submodule add -q ../sub; git commit -qm sub",
        quote(SHOP)
    ));
    repo.mount();
    let bob = repo.session("bob");
    crate::shop::edit(&repo.session("ann").in_folder("sub"), FSUM).succeeded();
    crate::shop::edit(&bob.clone().in_folder("sub"), HI).succeeded();
    let seen = bob.ok("leasefs try -- sh -c 'cat sub/shop.py; git -C sub log --format=%s'");
    assert_eq!(seen, with(&[HI]) + "sub\n");
}

#[test]
fn try_names_a_peer_who_has_changed_the_dependencies() {
    let repo = Repo::mounted(&[("web/package.json", "{}\n")]);
    repo.session("ann")
        .ok("echo '{\"a\": 1}' > web/package.json");
    let warning = "ann has changed web/package.json";
    repo.session("bob")
        .run("leasefs try -- true")
        .succeeded()
        .said(warning);
    assert_eq!(repo.session("ann").run("leasefs try -- true").stderr, "");
}

#[test]
fn a_batch_keeps_modes_and_sees_local_settings() {
    let repo = Repo::new(&[("a.py", "A = 1\n"), ("b.py", "B = 1\n"), ("local.py", "")]);
    let bob = repo.session("bob");
    bob.ok("chmod 640 b.py; git update-index --skip-worktree local.py; echo K = 1 > local.py");
    repo.mount();
    bob.ok("leasefs batch -- sh -c 'chmod 600 a.py; sed -i s/1/2/ b.py; umask 077; cat local.py > key.py'");
    assert_eq!(
        bob.ok("stat -c %a a.py b.py key.py; cat key.py"),
        "600\n640\n600\nK = 1\n"
    );
}

#[test]
fn a_batch_does_not_discard_a_peers_work_or_write_what_its_sandbox_protects() {
    let repo = both_at_work();
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    ann.ok("echo N = 1 > new.py; leasefs release");
    for git in ["stash", "checkout .", "clean -f"] {
        bob.run(&format!("leasefs batch -- git {git}"))
            .exited(3)
            .said("discards ann's");
    }
    let sandbox =
        "bwrap --unshare-user --cap-drop ALL --bind / / --dev /dev --ro-bind $PWD/old.py{,}";
    let ran = bob.run(&format!(
        "{sandbox} leasefs batch -- sed -i s/1/2/ new.py old.py"
    ));
    ran.exited(3)
        .said("old.py, which your sandbox keeps read-only");
    assert_eq!(
        bob.ok("cat new.py old.py shop.py"),
        format!("N = 1\nOLD = 1\n{}", with(&[FSUM, HI]))
    );
    bob.ok("leasefs batch -- mv new.py moved.py");
}

#[test]
fn a_view_gets_all_of_a_folder_that_was_ignored_only_in_part_before() {
    let repo = Repo::new(&[("a.py", "A = 1\n")]);
    let setup = repo.session("setup");
    setup.ok("mkdir env; touch env/tool env/tool.pyc; echo '*.pyc' >> .git/info/exclude");
    repo.mount();
    let bob = repo.session("bob");
    assert_eq!(bob.ok("leasefs try -- ls env"), "tool.pyc\n");
    bob.ok("echo env/ >> .git/info/exclude");
    assert_eq!(bob.ok("leasefs try -- ls env"), "tool\ntool.pyc\n");
}
