//! What is committed, shown or undone for a session is what it wrote, and nothing is lost on the way.

mod random;

use std::fs;
use std::os::fd::AsRawFd;

use crate::harness::{Repo, SHOP, quote};
use crate::shop::{FILE, FSUM, HI, TWICE, edit, held, sessions, with};
use crate::work::owners;

#[test]
fn a_function_in_which_one_edited_the_others_line_is_committed_whole_and_named() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    edit(&ann, TWICE).succeeded();
    ann.ok("sed -i s/hello/hi/ shop.py; leasefs release");
    ben.ok("sed -i s/fsum/prod/ shop.py");
    assert!(
        ben.ok("leasefs diff --session ben")
            .contains("shared with ann")
    );
    ben.run("leasefs commit -m prod")
        .succeeded()
        .said("Cart.total by ann");
    assert_eq!(
        ben.ok("git show HEAD:shop.py"),
        with(&[FSUM, TWICE, ("fsum", "prod")])
    );
    assert_eq!(owners(&repo), ["ann"]);
}

#[test]
fn an_undo_leaves_a_shared_function_to_the_peer_and_ends_the_lease_on_it() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    ben.run("sed -i s/fsum/prod/ shop.py; leasefs undo --all")
        .succeeded()
        .said("now belong to ann");
    assert_eq!(owners(&repo), ["ann"]);
    assert_eq!(repo.held("ben"), [""; 0]);
}

#[test]
fn a_discard_leaves_nothing_staged_and_a_peers_staged_file_alone() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("b.py", "B = 1\n")]);
    let (ann, ben) = sessions(&repo);
    ben.ok("echo 'B = 2' > b.py; git add b.py");
    ann.ok("sed -i s/hello/hi/ shop.py; echo 'N = 1' > 'new [1].py'; git add shop.py new*");
    assert_eq!(
        ann.ok("leasefs undo --all > /dev/null; git status -s"),
        "M  b.py\n"
    );
}

#[test]
fn a_file_too_large_to_bring_back_is_not_removed() {
    let repo = held("");
    let ann = sessions(&repo).0;
    ann.ok("head -c 70M /dev/zero > model.bin");
    ann.run("leasefs undo")
        .exited(1)
        .said("could not bring it back");
    ann.run("leasefs undo --all")
        .succeeded()
        .said("model.bin stays");
    assert_eq!(ann.ok("git status -s"), "?? model.bin\n");
}

#[test]
fn diff_shows_a_change_of_order_and_of_blank_lines() {
    let repo = Repo::mounted(&[("m.py", "A = 1\nB = 2\n\n\ndef f():\n    return 1\n")]);
    let ann = sessions(&repo).0;
    ann.save("m.py", "B = 2\nA = 1\n\n\ndef f():\n    return 2\n")
        .succeeded();
    let diff = ann.ok("leasefs diff");
    assert!(diff.contains("+A = 1") || diff.contains("+B = 2"), "{diff}");
    ann.save("m.py", "A = 1\nB = 2\n\ndef f():\n    return 2\n")
        .succeeded();
    assert!(ann.ok("leasefs diff").lines().any(|it| it.trim() == "-"));
}

#[test]
fn a_peers_symlink_is_refused_once_and_its_mode_is_not_taken_back_unsaid() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ann.ok("ln -s shop.py current.py; chmod +x shop.py");
    ben.run("ln -sfn other.py current.py")
        .exited(1)
        .said("ann has changed where");
    assert_eq!(ben.ok("readlink current.py"), "shop.py\n");
    ben.ok("ln -sfn other.py current.py; chmod -x shop.py; leasefs status");
    let told = format!("{:?}", ann.events("impact"));
    assert!(
        told.contains("current.py") && told.contains("mode of shop.py"),
        "{told}"
    );
}

#[test]
fn a_moved_checkout_keeps_its_owners_and_a_copy_gets_none() {
    let repo = held("");
    repo.unmount();
    repo.run_outside("cp -a repo copy; mv repo moved")
        .succeeded();
    for (folder, is_owned) in [("copy", false), ("moved", true)] {
        repo.mount_folder(&repo.scratch.join(folder));
        let ben = repo.session("ben").in_folder(repo.scratch.join(folder));
        assert_eq!(ben.ok("leasefs diff").contains("fsum"), is_owned);
    }
}

#[test]
fn a_batch_that_a_crash_cut_off_is_taken_back() {
    let names: Vec<String> = (0..400).map(|it| format!("p/m{it:03}.py")).collect();
    let files: Vec<_> = names.iter().map(|it| (&**it, "V = 'old'\n")).collect();
    let repo = Repo::new(&files);
    let disk = fs::File::open(repo.root.join("p")).unwrap();
    let first = format!("/proc/self/fd/{}/m000.py", disk.as_raw_fd());
    repo.mount();
    let ann = sessions(&repo).0;
    let batch = ann.start("leasefs batch -- sed -i s/old/new/ p/*");
    let is_changed = || {
        fs::read_to_string(&first)
            .unwrap()
            .contains("new")
            .then_some(())
    };
    leasefs_mount::poll(
        crate::harness::PATIENCE,
        std::time::Duration::from_micros(200),
        is_changed,
    )
    .unwrap();
    repo.kill_daemon();
    batch.finish();
    repo.mount();
    let (status, changed) = (
        ann.ok("leasefs status"),
        ann.ok("git status -s").lines().count(),
    );
    // The kill may have come too late.
    assert!(
        changed == 400 || (changed == 0 && status.contains("interrupted")),
        "{changed}: {status}"
    );
    assert_eq!(owners(&repo).is_empty(), changed == 0);
}

#[test]
fn a_batch_that_the_disk_fails_half_way_is_taken_back() {
    let repo = Repo::mounted(&[("a.py", "A = 1\n")]);
    let (ann, ben) = sessions(&repo);
    let script = "echo ready; read _; echo 'A = 2' > a.py; echo 'Z = 1' > z.py";
    let mut batch = ann.start(&format!("leasefs batch -- sh -c {}", quote(script)));
    batch.read_line();
    ben.ok("mkdir z.py; touch z.py/kept.log");
    batch.send("\n");
    batch.finish().exited(1);
    assert_eq!(owners(&repo), [""; 0]);
    assert_eq!(repo.text("a.py"), "A = 1\n");
}

#[test]
fn a_chat_that_exited_since_its_read_overwrites_no_finished_lines_unheard() {
    let repo = Repo::shop("");
    let as_chat = |name: &str, script: &str| {
        let run = format!(
            "env -u LEASEFS_SESSION leasefs run --name {name} -- sh -c {}",
            quote(script)
        );
        repo.session("launcher").run(&run)
    };
    as_chat("ann", "sed s/hello/hey/ shop.py > ../copy").succeeded();
    as_chat("ben", "sed -i s/hello/hi/ shop.py").succeeded();
    as_chat("ann", "grep -q def shop.py; cp ../copy shop.py").refused();
    assert_eq!(repo.text(FILE), with(&[HI]));
    as_chat("other", "cp ../copy shop.py").said("ben");
}

#[test]
fn a_persons_save_of_an_open_copy_merges_by_line_and_the_agent_is_told() {
    let repo = Repo::shop("");
    let ann = sessions(&repo).0;
    let editor = "sed 's/+= 1/+= 2/' shop.py > ../open; echo open; read _; cp ../open shop.py";
    let mut person = repo.start_person(&format!("leasefs run --human -- sh -c {}", quote(editor)));
    person.read_line();
    edit(&ann, FSUM).succeeded();
    person.send("\n");
    person.finish().succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, TWICE]));
    assert!(ann.ok("leasefs inbox").contains("Cart.total"));
    ann.ok("leasefs commit -m own --branch own");
    assert_eq!(ann.ok("git show own:shop.py"), with(&[FSUM]));
}

#[test]
fn a_pull_is_not_the_pullers_save() {
    for pull in ["leasefs pull -q", "git pull -q"] {
        let repo = Repo::new(&[(FILE, SHOP)]);
        let ann = sessions(&repo).0;
        ann.ok("git clone -q . ../upstream; git remote add origin ../upstream; git fetch -q; git branch -qu origin/main
                cd ../upstream; sed -i s/hello/hi/ shop.py; git commit -qam hi");
        repo.mount();
        ann.ok(&format!("sed 's/+= 1/+= 2/' shop.py > ../copy; {pull}"));
        ann.run("leasefs undo").exited(1).said("no save");
        ann.ok("cp ../copy shop.py");
        assert_eq!(repo.text(FILE), with(&[TWICE, HI]), "{pull}");
    }
}

#[test]
fn a_sed_that_half_lands_names_batch() {
    let repo = held("");
    let ben = sessions(&repo).1;
    let alone = ben.run("sed -i s/fsum/prod/ shop.py");
    assert!(alone.code != 0 && !alone.stderr.contains("leasefs batch"));
    ben.run("echo 'fsum = 1' > a.py; sed -i s/fsum/prod/ a.py shop.py")
        .said("leasefs batch");
}
