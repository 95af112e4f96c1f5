//! Saves are granted, merged or refused by node, whichever program makes them.

use std::thread;

use crate::harness::{Repo, SHOP, Saver, eventually, quote};
use crate::shop::*;

#[test]
fn every_way_of_saving_lands_beside_a_lease_and_is_refused_inside_one() {
    for saver in Saver::ALL {
        let repo = held("");
        let ben = sessions(&repo).1.saving_by(saver);
        edit(&ben, TWICE).refused().said("Sum exactly");
        assert_eq!(
            (repo.text(FILE), repo.held("ben")),
            (with(&[FSUM]), vec![]),
            "{saver:?}"
        );
        edit(&ben, HI).succeeded();
        assert_eq!(repo.text(FILE), with(&[FSUM, HI]), "{saver:?}");
        assert_eq!(
            [repo.held("ann"), repo.held("ben")],
            [["Cart.total"], ["greet"]],
            "{saver:?}"
        );
        sessions(&repo)
            .0
            .saving_by(saver)
            .edit(FILE, "\"hi ", "\"hey ")
            .refused();
    }
}

#[test]
fn every_way_of_saving_an_old_copy_keeps_the_peers_edit() {
    for saver in Saver::ALL {
        let repo = Repo::shop("");
        let (ann, ben) = sessions(&repo);
        let ben = ben.saving_by(saver);
        ben.read(FILE);
        edit(&ann, FSUM).succeeded();
        for greeting in ["hi", "hey"] {
            ben.save(FILE, with(&[("hello", greeting)])).succeeded();
            assert_eq!(
                repo.text(FILE),
                with(&[FSUM, ("hello", greeting)]),
                "{saver:?}"
            );
        }
        assert_eq!(ben.events("merged").len(), 1);
    }
}

#[test]
fn editors_and_patchers_are_judged_like_any_writer() {
    let vim = "vim -u NONE -N -n -i NONE -es";
    for tool in [
        "sed -i s/OLD/NEW/ shop.py".to_owned(),
        "sed -i.bak s/OLD/NEW/ shop.py".to_owned(),
        "perl -pi -e s/OLD/NEW/ shop.py".to_owned(),
        "perl -pi.orig -e s/OLD/NEW/ shop.py".to_owned(),
        format!("{vim} -c %s/OLD/NEW/ -c wq shop.py"),
        format!("{vim} -c 'set backupskip= writebackup' -c %s/OLD/NEW/ -c wq shop.py"),
        "sed s/OLD/NEW/ shop.py | diff -u shop.py - | patch -s -r - shop.py".to_owned(),
    ] {
        let repo = held("");
        let ben = sessions(&repo).1;
        let run = |old, new| ben.run(&tool.replace("OLD", old).replace("NEW", new));
        run("checks", "tests").refused();
        run("hello", "hi").succeeded();
        assert_eq!(
            (repo.text(FILE), repo.held("ben")),
            (with(&[FSUM, HI]), vec!["greet".to_owned()]),
            "{tool}"
        );
        assert_eq!(figure(&repo, "edits_coordinated"), 2, "{tool}");
    }
}

#[test]
fn an_editor_that_moves_the_file_aside_still_merges() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs release");
    let new = repo.outside_file(with(&[HI]));
    ben.ok(&format!(
        "mv shop.py shop.py~ && cp {} shop.py && rm shop.py~",
        new.display()
    ));
    assert_eq!(
        (repo.text(FILE), repo.held("ben")),
        (with(&[FSUM, HI]), vec!["greet".to_owned()])
    );
}

#[test]
fn unlink_and_create_leases_only_the_net_change() {
    let repo = Repo::shop("");
    let new = repo.outside_file(with(&[HI]));
    sessions(&repo)
        .1
        .ok(&format!("rm shop.py && cp {} shop.py", new.display()));
    assert_eq!(
        (repo.text(FILE), repo.held("ben")),
        (with(&[HI]), vec!["greet".to_owned()])
    );
}

#[test]
fn a_stale_edit_of_a_changed_node_is_refused_until_it_is_read_again() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    edit(&ann, FSUM).succeeded();
    ann.ok("git commit -qam exact");
    ben.save(FILE, with(&[TWICE])).refused().said("math.fsum");
    ben.ok("grep -q def shop.py");
    ben.save(FILE, with(&[TWICE])).refused();
    edit(&ben, TWICE).succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, TWICE]));
}

#[test]
fn an_echo_is_left_alone_beside_an_edit_and_is_a_revert_on_its_own() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    edit(&ann, FSUM).succeeded();
    ann.ok("leasefs release");
    ben.ok("grep -q def shop.py");
    ben.save(FILE, with(&[HI])).succeeded().said("Cart.total");
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
    edit(&ben, (FSUM.1, FSUM.0)).refused().said("math.fsum");
    edit(&ben, (FSUM.1, FSUM.0)).succeeded();
    assert_eq!(repo.text(FILE), with(&[HI]));
    assert_eq!(ann.events("impact")[0]["node_id"], TOTAL);
}

#[test]
fn an_echo_that_was_meant_lands_on_retry_exact() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    edit(&ann, FSUM).succeeded();
    ben.read(FILE);
    ben.save(FILE, with(&[HI]))
        .succeeded()
        .said("retry --exact");
    ben.run("leasefs retry --exact").exited(3);
    ann.ok("leasefs release");
    ben.ok("leasefs retry --exact");
    assert_eq!(repo.text(FILE), with(&[HI]));
}

#[test]
fn an_old_copy_reverts_nothing_after_a_remount() {
    let repo = held("");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    repo.unmount();
    repo.mount();
    ben.save(FILE, with(&[HI])).succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_refused_save_lands_no_part_and_keeps_no_lease() {
    let repo = held("");
    let ben = sessions(&repo).1.saving_by(Saver::SevenBytesAtATime);
    ben.read(FILE);
    ben.save(FILE, with(&[FSUM, ("0.2", "0.3"), TWICE]))
        .refused();
    assert_eq!((repo.text(FILE), repo.held("ben")), (with(&[FSUM]), vec![]));
    ben.run("leasefs retry").exited(1).said("stop short");
}

#[test]
fn a_killed_writer_leaves_a_draft_and_not_half_a_file() {
    let repo = Repo::shop("");
    let ben = sessions(&repo).1;
    let cut = SHOP.find("for item").unwrap();
    ben.run(&format!(
        "{{ printf %s {}; kill -9 $$; }} > shop.py",
        quote(&SHOP[..cut])
    ));
    eventually("the draft is kept", || {
        ben.json("leasefs drafts --json")[0]["state"] == "partial"
    });
    assert_eq!(repo.text(FILE), SHOP);
}

#[test]
fn many_writers_in_one_file_lose_nothing() {
    let source: String = (0..9)
        .map(|n| format!("def f{n}():\n    return ({n}, 0)\n\n\n"))
        .collect();
    let repo = Repo::mounted(&[("busy.py", &source)]);
    thread::scope(|scope| {
        for (n, saver) in Saver::ALL.into_iter().enumerate() {
            let writer = repo.session(&format!("w{n}")).saving_by(saver);
            scope.spawn(move || {
                for round in 0..8 {
                    writer
                        .edit(
                            "busy.py",
                            &format!("({n}, {round})"),
                            &format!("({n}, {})", round + 1),
                        )
                        .succeeded();
                }
            });
        }
    });
    assert_eq!(repo.text("busy.py"), source.replace(", 0)", ", 8)"));
}

#[test]
fn one_racer_wins_a_function() {
    let repo = Repo::shop("");
    let racers: Vec<_> = (0..6)
        .map(|n| {
            (
                repo.session(&format!("r{n}")).saving_by(Saver::NeverCloses),
                with(&[("hello", &format!("r{n}"))]),
            )
        })
        .collect();
    let winners: Vec<&String> = thread::scope(|scope| {
        let runs: Vec<_> = racers
            .iter()
            .map(|(racer, text)| {
                scope.spawn(move || (racer.save(FILE, text).code == 0).then_some(text))
            })
            .collect();
        runs.into_iter()
            .filter_map(|run| run.join().unwrap())
            .collect()
    });
    assert_eq!(winners, [&repo.text(FILE)]);
}

#[test]
fn held_work_survives_every_other_way_to_destroy_it() {
    let repo = Repo::mounted(&[
        (FILE, SHOP),
        ("lib/util.py", "def one():\n    return 1\n"),
        ("other.py", "X = 1\n"),
    ]);
    let (ann, ben) = sessions(&repo);
    edit(&ann, FSUM).succeeded();
    ann.edit("lib/util.py", "1", "2").succeeded();
    ben.edit("other.py", "1", "2").succeeded();
    for command in [
        "rm shop.py",
        "mv shop.py gone.py",
        "mv shop.py shop.py.bak",
        "mkdir -p build && mv shop.py build/",
        "mv other.py shop.py",
        "ln -sf other.py shop.py",
        "truncate -s 0 shop.py",
        "rm -r lib",
        "mv lib moved",
        "git checkout -- shop.py",
        "git restore .",
        "git reset --hard",
        "git stash",
    ] {
        ben.run(command).refused();
        let texts = [FILE, "lib/util.py", "other.py"].map(|path| repo.text(path));
        assert_eq!(
            texts,
            [&with(&[FSUM]), "def one():\n    return 2\n", "X = 2\n"],
            "{command}"
        );
    }
    assert_eq!(ben.ok("git stash list"), "");
}

#[test]
fn ignored_and_unleased_files_go_to_the_last_writer() {
    let attributes = "made.py linguist-generated\n";
    let policy = "[files]\nunleased = ['gen/**']\n";
    let repo = Repo::mounted(&[(".gitattributes", attributes), ("leasefs.toml", policy)]);
    for name in ["ann", "ben"] {
        repo.session(name).ok("mkdir -p build gen; for f in build/a.py run.log Cargo.lock gen/a.py made.py; do echo \"x = '$LEASEFS_SESSION'\" > $f || exit; done");
    }
    assert_eq!(
        repo.session("ann")
            .ok("cat build/a.py run.log Cargo.lock gen/a.py made.py"),
        "x = 'ben'\n".repeat(5)
    );
    assert_eq!(repo.status()["leases"], serde_json::json!([]));
}

#[test]
fn a_tracked_file_is_governed_though_a_pattern_matches_it() {
    let repo = Repo::new(&[("kept.log", "1\n")]);
    repo.session("setup")
        .ok("git add -f kept.log && git commit -qm log");
    repo.mount();
    let (ann, ben) = sessions(&repo);
    eventually("the file is known as tracked", || {
        ann.run("leasefs nodes kept.log").code == 0
    });
    ann.save("kept.log", "2\n").succeeded();
    ben.edit("kept.log", "2", "3").refused();
}

#[test]
fn a_file_without_a_grammar_is_held_whole_under_any_name() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    let name = r"$'odd \n\xff name'";
    ann.ok(&format!("printf 'one\\ntwo\\n' > {name}"));
    ben.run(&format!("sed -i s/two/2/ {name}")).refused();
    ann.ok(&format!("leasefs release {name}"));
    assert_eq!(
        ben.ok(&format!("sed -i s/two/2/ {name} && cat {name}")),
        "one\n2\n"
    );
}

#[test]
fn a_temporary_file_leaves_no_lease_and_no_log_line() {
    let repo = Repo::shop("");
    edit(&sessions(&repo).1.saving_by(Saver::TempAndRename), HI).succeeded();
    assert_eq!(repo.held("ben"), ["greet"]);
    let paths: Vec<_> = logged(&repo, "edit")
        .iter()
        .map(|entry| entry["path"].clone())
        .collect();
    assert_eq!(paths, [FILE]);
}

#[test]
fn a_refusal_is_explained_everywhere_and_a_peers_words_stay_text() {
    let repo = Repo::shop("");
    edit(&repo.session("ann").intent("Sum\x1b[2J exactly"), FSUM).succeeded();
    let ben = sessions(&repo).1;
    let on_stderr = ben.run("sed -i s/checks/tests/ shop.py").refused().stderr;
    for told in [on_stderr, ben.ok("leasefs why"), ben.ok("cat .leasefs/why")] {
        for fact in [
            "leasefs: refused",
            "Cart.total",
            "ann",
            "exactly",
            ", for ",
            "leasefs wait",
        ] {
            assert!(
                told.contains(fact) && !told.contains('\x1b'),
                "{fact}: {told}"
            );
        }
    }
    assert_eq!(ben.ok("git status --porcelain --ignored"), " M shop.py\n");
}

#[test]
fn unmanaged_writers_are_governed_or_shut_out() {
    let repo = held("");
    repo.stranger("sed -i s/checks/tests/ shop.py").refused();
    repo.stranger("sed -i s/hello/hey/ shop.py && sed -i s/hey/hi/ shop.py")
        .succeeded();
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));

    let repo = Repo::shop("[writers]\nunmanaged = 'deny'\n");
    repo.stranger("sed -i s/hello/hi/ shop.py")
        .refused()
        .said("leasefs run");
    repo.stranger("grep -q hello shop.py && echo hi > run.log")
        .succeeded();
}

#[test]
fn a_refused_patch_leaves_no_file_missing() {
    let repo = Repo::mounted(&[(FILE, SHOP), ("a.py", "A = 1\n"), ("z.py", "Z = 1\n")]);
    let (ann, ben) = sessions(&repo);
    ben.ok("sed -i s/1/2/ a.py z.py; sed -i s/sum/max/ shop.py; git diff > ~/patch; leasefs undo --all; chmod +x z.py");
    ann.ok("leasefs claim shop.py::Cart.total");
    ben.run("git apply ~/patch").refused();
    eventually("the files are back", || {
        ben.run("test -x z.py -a -e a.py").code == 0
    });
    assert_eq!(
        [FILE, "z.py"].map(|path| repo.text(path)),
        [SHOP, "Z = 1\n"]
    );
}

#[test]
fn a_refused_stash_of_one_file_leaves_no_stray_file() {
    let repo = held("");
    let (_, ben) = sessions(&repo);
    edit(&ben, HI).succeeded();
    ben.run("git stash push -- shop.py").refused();
    ben.ok("leasefs commit -m greet");
    assert_eq!(ben.ok("git show --name-only --format="), "shop.py\n");
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn a_refusal_is_explained_where_stderr_is_a_file() {
    let repo = held("");
    let (_, ben) = sessions(&repo);
    let script = "{ echo before >&2; sed -i 's/+= 1/+= 2/' shop.py; echo after >&2; }";
    let told = ben.ok(&format!("{script} 2>> ~/told; cat ~/told"));
    assert!(told.starts_with("before\nleasefs: refused"), "{told}");
    assert!(told.ends_with("Permission denied\nafter\n"), "{told}");
    // Writing to a file in the mount would wait for the refused call.
    let told = ben.ok(&format!("{script} 2>> told.txt; cat told.txt"));
    assert!(told.starts_with("before\nsed:"), "{told}");
}

#[test]
fn a_patch_beside_a_held_function_lands_without_a_collision() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    edit(&ben, HI).succeeded();
    ben.ok("git diff -U0 > ~/edit; leasefs undo --all");
    edit(&ann, FSUM).succeeded();
    ben.ok("git apply --unidiff-zero ~/edit");
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
    assert!(ann.events("collision").is_empty());

    ben.run("git diff --no-index shop.py /dev/null | git apply")
        .said("ann holds part of shop.py");
    let mut notices = Vec::new();
    eventually("ben hears that the file stayed", || {
        notices = ben.events("impact");
        !notices.is_empty()
    });
    assert_eq!(notices.len(), 1);
    assert!(notices[0].to_string().contains("did not delete"));
    ben.run("git add shop.py; git diff --no-index shop.py /dev/null | git apply --index")
        .refused()
        .said("did not delete");
    assert_eq!(ben.ok("git status --porcelain"), "M  shop.py\n");
    assert_eq!(repo.text(FILE), with(&[FSUM, HI]));
}

#[test]
fn an_old_copy_does_not_bring_back_a_file_that_a_peer_moved() {
    let repo = Repo::shop("");
    let (ann, ben) = sessions(&repo);
    ben.read(FILE);
    ann.ok("git mv shop.py store.py && git commit -qm move");
    ben.save(FILE, with(&[HI])).refused().said("moved");
    ben.ok("test ! -e shop.py");
    ben.save(FILE, with(&[HI])).succeeded();
    assert_eq!(repo.text(FILE), with(&[HI]));
}

#[test]
fn replacing_a_file_as_written_tells_the_peer_whose_work_it_cost() {
    let import = ("import math", "import json\nimport math");
    for (change, then, replace) in [
        (import, ":", "git checkout shop.py"),
        (import, ":", "rm shop.py"),
        (
            FSUM,
            "git commit -qam exact",
            "rm shop.py; cp ~/old shop.py",
        ),
    ] {
        let repo = Repo::shop("writers.finished_work = 'warn'");
        let (ann, ben) = sessions(&repo);
        ben.ok("sed s/hello/hi/ shop.py > ~/old");
        edit(&ann, change).succeeded();
        ann.ok(then);
        ben.ok(replace);
        assert_eq!(ann.events("impact").len(), 1, "{replace}");
    }
}

#[test]
fn an_edit_can_be_made_again_after_git_took_it_back() {
    let repo = held("writers.finished_work = 'warn'");
    let (ann, ben) = sessions(&repo);
    ann.ok("leasefs release");
    for reverter in [&ben, &ann] {
        reverter.ok("git checkout shop.py");
        edit(&ann, FSUM).succeeded();
    }
    assert_eq!(repo.text(FILE), with(&[FSUM]));
}
