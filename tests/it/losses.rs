//! A save that was acknowledged is there, and what a save costs a peer is said.

use crate::harness::{Repo, SHOP, eventually};
use crate::shop::{FILE, FSUM, HI, edit, held, sessions, with};

#[test]
fn a_file_moved_in_from_another_filesystem_is_merged_or_refused_in_place() {
    let repo = held("");
    let ben = sessions(&repo).1;
    ben.ok("sed s/hello/hi/ shop.py > ../new && mv ../new shop.py");
    let refused = ben.run("sed s/fsum/prod/ shop.py > ../new; mv ../new shop.py; cat shop.py");
    assert_eq!(refused.said("held by ann").stdout, with(&[FSUM, HI]));
    ben.run("mv shop.py ../gone.py").refused();
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
    assert!(!ben.ok("leasefs diff --session ben").contains("fsum"));
}

#[test]
fn an_append_after_a_refused_truncation_does_not_double_the_file() {
    let repo = held("");
    let ben = sessions(&repo).1;
    ben.run("sed s/hello/hi/ shop.py > ../new; : > shop.py; cat ../new >> shop.py")
        .refused()
        .said("your last save of it was refused");
    assert_eq!(repo.text(FILE), with(&[FSUM]));
    ben.ok("grep -q TAX shop.py; echo 'MORE = 1' >> shop.py");
}

#[test]
fn the_same_append_lands_again_after_an_undo() {
    let repo = held("");
    let ben = sessions(&repo).1;
    ben.ok("echo 'MORE = 1' >> shop.py; leasefs undo --all; echo 'MORE = 1' >> shop.py");
    assert_eq!(repo.text(FILE), with(&[FSUM]) + "MORE = 1\n");
}

#[test]
fn both_hear_when_a_save_takes_a_peers_import_or_lock_entry() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("Cargo.lock", "a = 1\n")]);
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    edit(&ann, ("import math\n", "import math\nimport re\n")).succeeded();
    ann.ok("echo 'b = 1' >> Cargo.lock");
    for save in [
        "sed -i '/import re/d' shop.py",
        "sed -i '/import math/d' shop.py",
        "echo 'c = 1' > Cargo.lock",
    ] {
        ben.run(save).succeeded().said("ann added or relies on");
        assert_eq!(ann.events("impact").len(), 1, "{save}");
    }
}

#[test]
fn an_old_copy_reverts_nothing_after_many_saves_and_a_remount() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.ok("cp shop.py ../old");
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs commit -m sum; for n in $(seq 15) 50; do sed -i \"s/limit = .*/limit = $n/\" shop.py; done; leasefs release");
    repo.unmount();
    repo.mount();
    ben.ok("sed s/hello/hi/ ../old > shop.py");
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_peers_clean_spares_a_new_file_that_is_being_written() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    let mut writer = ann.start("exec 3> new.py; echo open; read; echo 'N = 1' >&3");
    writer.read_line();
    ben.run("git clean -fq").said("ann");
    writer.send("\n");
    writer.finish().succeeded();
    eventually("it has landed", || repo.text("new.py") == "N = 1\n");
}

#[test]
fn a_killed_writer_cuts_no_file_short_with_or_without_a_grammar() {
    let notes = "one\ntwo\nthree\n";
    let repo = Repo::mounted(&[("notes.txt", notes), ("a.py", "A = 1\nB = 2\n")]);
    let ann = sessions(&repo).0;
    for (path, start) in [("notes.txt", "one"), ("a.py", "A = 1")] {
        let before = repo.text(path);
        ann.run(&format!(
            "bash -c 'exec > {path}; echo \"{start}\"; kill -9 $$'"
        ));
        eventually("the draft is kept", || {
            ann.ok("leasefs drafts").contains(path)
        });
        assert_eq!(repo.text(path), before);
    }
}

#[test]
fn undo_brings_back_modes_symlinks_and_moves_and_can_be_taken_back() {
    let repo = Repo::new(&[("pkg/m.py", "M = 1\n"), ("run.sh", "echo hi\n")]);
    repo.session("setup")
        .ok("chmod 700 run.sh; ln -s m.py pkg/l.py; git add -A; git commit -qm more");
    repo.mount();
    let ann = sessions(&repo).0;
    assert_eq!(
        ann.ok("rm run.sh; leasefs undo > /dev/null; stat -c %a run.sh"),
        "700\n"
    );
    let changed = ann.ok("mv pkg lib; chmod -x run.sh; touch empty; git status -s");
    let said = ann.ok("leasefs undo --all");
    assert_eq!(
        ann.ok("git status -s; stat -c %a run.sh; ls"),
        "700\npkg\nrun.sh\n"
    );
    ann.ok(said.split('`').nth(1).unwrap());
    assert_eq!(ann.ok("git status -s"), changed);
}

#[test]
fn a_cache_that_ignores_itself_is_neither_held_nor_undone() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    ann.ok("mkdir .cache; cd .cache; echo t > TAG; echo '*' > .gitignore; echo x > data");
    assert_eq!(repo.held("ann"), [""; 0]);
    assert_eq!(
        ann.ok("leasefs undo --all > /dev/null; git status -s; ls .cache"),
        "TAG\ndata\n"
    );
}

#[test]
fn work_keeps_its_owners_through_a_persons_stash_a_kill_and_a_remount() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    edit(&ben, ("+= 1", "+= 2")).succeeded();
    repo.person("git stash -q").succeeded();
    repo.kill_daemon();
    repo.mount();
    repo.person("git stash pop -q").succeeded();
    let anns = ann.ok("leasefs diff --session ann");
    assert!(
        anns.contains("+        net = math.fsum") && !anns.contains("+= 2"),
        "{anns}"
    );
    ben.ok("leasefs commit -m twice");
    assert_eq!(ben.ok("git show HEAD:shop.py"), with(&[("+= 1", "+= 2")]));
    assert_eq!(ann.ok("leasefs undo --all > /dev/null; git status -s"), "");
}
