//! For one session, `leasefs pull` and `leasefs commit` leave the same files, index and commit tree
//! as plain git, however the repository is set up. Each set-up gets two clones, of which one is mounted.

use crate::harness::gits::{can_make_reftable, gits, has_reftable};
use crate::harness::{Repo, SHOP};

/// Each field is a script.
#[derive(Default)]
struct Setup {
    /// Runs in upstream, before the clones are made.
    origin: &'static str,
    /// Options of `git clone`.
    clone: &'static str,
    /// Runs in each clone, before the mount.
    local: &'static str,
    /// Adds to upstream's next commit.
    upstream: &'static str,
    /// Adds to the session's work.
    work: &'static str,
}

const FILES: [(&str, &str); 5] = [
    ("shop.py", SHOP),
    ("app/a.txt", "one\n\ntwo\n\nthree\n"),
    ("app/b.txt", "one\n\ntwo\n\nthree\n"),
    ("lib/c.txt", "one\n\ntwo\n\nthree\n"),
    ("lib/gone.txt", "gone\n"),
];
const UPSTREAM: &str =
    "sed -i s/two/deux/ app/a.txt lib/c.txt; git rm -q lib/gone.txt; echo new > app/new.txt
    ln -s a.txt app/link; chmod +x shop.py";
const WORK: &str = "sed -i s/three/3/ app/b.txt; echo mine > app/mine.txt";
const LATER_WORK: &str =
    "sed -i s/hello/hi/ shop.py; sed -i s/one/1/ app/a.txt; rm app/new.txt; chmod +x app/b.txt";
const STATE: &str =
    "git rev-parse HEAD^{tree}; git ls-files -sv; git status --porcelain; git rev-list --count HEAD
    find . -name .git -prune -o -printf '%y %m %p %l\\n' | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum";

fn same_as_git(setup: &Setup) {
    for git in gits() {
        println!("{}", git.display());
        if setup.clone.contains("reftable") && !can_make_reftable(&git.join("git")) {
            continue;
        }
        let repo = Repo::new(&FILES);
        let run = |folder: &str, script: &str| {
            let script = format!(
                "set -e; PATH=$(dirname $(which leasefs)):{}:$PATH\n{script}",
                git.display()
            );
            repo.session("ann")
                .in_folder(repo.scratch.join(folder))
                .ok(&script)
        };
        let Setup {
            origin,
            clone,
            local,
            upstream,
            work,
        } = setup;
        run(
            "repo",
            &format!(
            "git config --global protocol.file.allow always; git config uploadpack.allowFilter true
             {origin}
             git add -A; git commit -q --allow-empty -m set-up"
        ),
        );
        for name in ["plain", "mounted"] {
            run(
                "",
                &format!("git clone -q {clone} file://$HOME/repo {name}; cd {name}; {local}"),
            );
        }
        repo.mount_folder(&repo.scratch.join("mounted"));
        run(
            "repo",
            &format!("{UPSTREAM}\n{upstream}\ngit add -A; git commit -qm upstream"),
        );
        let both = |plain: &str, mounted: &str| {
            let expected = run("plain", &format!("({plain}) >&2; {STATE}"));
            assert_eq!(
                run("mounted", &format!("({mounted}) >&2; {STATE}")),
                expected,
                "{mounted}"
            );
        };
        both(
            &format!("{WORK}; git pull -q"),
            &format!("{WORK}; leasefs pull -q"),
        );
        let work = format!("{LATER_WORK}\n{work}\n");
        both(
            &format!("{work}git add -A; git commit -qm work"),
            &format!("{work}leasefs commit -m work"),
        );
        run("repo", "echo more >> lib/c.txt; git commit -qam more");
        let send = "echo sent >> app/b.txt; leasefs commit --branch sent -m sent";
        both(
            "echo sent >> app/b.txt; git pull -q --no-rebase --no-edit",
            &format!("{send}; leasefs pull -q --no-rebase"),
        );
        let sent = run("plain", "git add -A; git rev-parse :app/b.txt");
        assert_eq!(run("mounted", "git rev-parse sent:app/b.txt"), sent);
    }
}

macro_rules! setups {
    ($($name:ident { $($field:ident: $script:expr),* $(,)? })*) => {$(
        #[test]
        fn $name() {
            same_as_git(&Setup { $($field: $script,)* ..Setup::default() });
        }
    )*};
}

setups! {
    a_filter_by_way_of_a_macro_and_one_that_the_pull_brings {
        origin: "for way in clean smudge; do git config --global filter.rot.$way 'tr a-z n-za-m'; done
            git config --global filter.rot.required true
            printf '[attr]secret filter=rot\\n*.txt secret\\n' > .gitattributes; git add --renormalize .",
        upstream: "echo '*.bin filter=rot' >> .gitattributes; echo payload > app/d.bin",
    }
    a_filter_from_a_conditional_include_that_lists_the_repositorys_folders {
        origin: "echo 'ls $(git rev-parse --show-toplevel --absolute-git-dir) $PWD/app >&2; tr a-z n-za-m' > .rot.sh
            for way in clean smudge; do git config -f ~/rot filter.rot.$way 'sh .rot.sh'; done
            git config --global includeIf.gitdir:~/.path '~/rot'
            echo '*.txt filter=rot' > .gitattributes; git add --renormalize .",
    }
    lfs {
        origin: "git lfs install > /dev/null; git lfs track 'app/*.txt' > /dev/null; git add --renormalize .",
        upstream: "git lfs track '*.bin' > /dev/null; seq 1000 > app/d.bin",
        work: "seq 5 >> app/d.bin",
    }
    line_endings {
        clone: "-c core.autocrlf=true",
        upstream: "echo '*.sh text eol=lf' > .gitattributes; echo : > run.sh",
        work: "printf 'a\\r\\nb\\n' > mixed.txt; echo : >> run.sh",
    }
    a_sparse_partial_clone {
        clone: "--filter=blob:none --sparse",
        local: "git sparse-checkout set --sparse-index app",
    }
    a_sparse_checkout_that_narrows { work: "git sparse-checkout set app" }
    a_shallow_clone_with_a_split_index {
        clone: "--depth 1 -c core.splitIndex=true",
        local: "git update-index --split-index",
    }
    submodules {
        origin: "git init -qb main ../sub; git -C ../sub commit -q --allow-empty -m one; git submodule -q add ../sub one",
        clone: "--recurse-submodules -c submodule.recurse=true",
        upstream: "cd ../sub; echo s > s.txt; git add -A; git commit -qm two; cd ../repo; git -C one pull -q",
        work: "git submodule -q add ../sub two; git -C one checkout -q HEAD~; git add one",
    }
    index_flags {
        origin: "echo 'KEY =' | tee skipped.py assumed.py > .env",
        local: "git update-index --skip-worktree skipped.py; git update-index --assume-unchanged assumed.py",
        work: "echo local | tee -a skipped.py assumed.py > forced.log; git add -f forced.log
            git rm -q --cached .env; echo .env >> .gitignore; echo secret > .env",
    }
    ignore_rules_from_conditional_includes_and_links {
        origin: "for kind in onbranch:main 'hasconfig:remote.*.url:file://**'; do n=$((n + 1))
                git config --global \"includeIf.$kind.path\" \"~/config$n\"; done
            echo by-branch > ~/ignore; git config -f ~/config1 core.excludesFile '~/ignore'
            echo '*.up text eol=crlf' > ~/attributes; git config -f ~/config2 core.attributesFile '~/attributes'",
        local: "echo by-link > ~/exclude; ln -sf ~/exclude .git/info/exclude",
        upstream: "echo a > app/a.up",
        work: "echo key | tee by-branch by-link archive-wal > sync-journal; printf 'b\\r\\n' >> app/a.up",
    }
}

#[test]
fn a_reftable() {
    if has_reftable() {
        same_as_git(&Setup {
            clone: "--ref-format=reftable",
            ..Setup::default()
        });
    }
}

/// Upstream is ahead by a change of `shop.py` and by what `script` does, and Ann has edited `shop.py`.
fn behind(origin: &str, script: &str) -> Repo {
    let repo = Repo::new(&FILES);
    repo.session("setup").ok(&format!(
        "set -e; {origin}; git add -A; git commit -q --allow-empty -m set-up
         git clone -q . ../upstream; git remote add origin ../upstream; git fetch -q; git branch -qu origin/main
         cd ../upstream; {UPSTREAM}; sed -i s/paid/done/ shop.py; {script}; git add -A; git commit -qm upstream"
    ));
    repo.mount();
    repo.session("ann").ok("sed -i s/hello/hi/ shop.py");
    repo
}

#[test]
fn a_pull_that_git_would_stop_changes_nothing() {
    let filter = "echo '*.dat filter=x' > .gitattributes; echo old > old.dat";
    let failing = "git config filter.x.clean cat; git config filter.x.smudge false; git config filter.x.required true";
    for (origin, upstream, local, said) in [
        (filter, "echo new > old.dat", failing, "filter"),
        (filter, "echo new > z.dat", failing, "filter"),
        (
            ":",
            ":",
            "git config merge.verifySignatures true",
            "signature",
        ),
        (
            ":",
            ":",
            "git add shop.py; sed -i s/hi/ho/ shop.py",
            "git restore --staged",
        ),
        (
            ":",
            "mkdir notes; echo n > notes/a",
            "echo mine > notes",
            "notes",
        ),
        (
            ":",
            ":",
            "git update-index --skip-worktree lib/c.txt; echo local >> lib/c.txt",
            "lib/c.txt",
        ),
    ] {
        let repo = behind(origin, upstream);
        let ann = repo.session("ann");
        let before = ann.ok(&format!("{local}; {STATE}"));
        let ran = ann
            .run("leasefs pull -q")
            .said("nothing was pulled")
            .said(said);
        assert_ne!(ran.code, 0);
        assert_eq!(ann.ok(STATE), before, "{local}");
        assert!(!repo.held("ann").contains(&"checkout".to_owned()));
    }
}

#[test]
fn a_pull_that_was_killed_is_finished_by_the_next() {
    let repo = behind(
        "echo '*.dat filter=x' > .gitattributes",
        "echo new > lib/z.dat",
    );
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    bob.ok("git config filter.x.smudge 'kill -9 $(cat ~/pid) $PPID'");
    assert_ne!(
        bob.run("sh -c 'echo $$ > ~/pid; exec leasefs pull -q'")
            .code,
        0
    );
    bob.run("git config --unset filter.x.smudge; leasefs commit -m half")
        .exited(1)
        .said("has not finished");
    bob.ok("leasefs pull -q");
    assert_eq!(
        ann.ok("git status -sb; cat lib/z.dat"),
        "## main...origin/main\n M shop.py\nnew\n"
    );
    assert_eq!(crate::work::owners(&repo), ["ann"]);
}

#[test]
fn a_pull_keeps_what_is_staged_and_is_not_the_pullers_work() {
    let repo = behind(":", ":");
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    ann.ok("git add shop.py");
    let older_copy = bob.read("app/a.txt");
    bob.ok("leasefs pull -q");
    assert_eq!(
        bob.ok("git status -s; git diff --cached --numstat"),
        "M  shop.py\n1\t1\tshop.py\n"
    );
    assert_eq!(crate::work::owners(&repo), ["ann"]);
    assert!(repo.held("bob").is_empty());
    bob.run("leasefs undo").exited(1);
    bob.save("app/a.txt", older_copy.replace("three", "3"))
        .succeeded();
    assert_eq!(repo.text("app/a.txt"), "one\n\ndeux\n\n3\n");
}

#[test]
fn a_commit_names_what_nobody_owns_and_takes_it_once_its_author_stages_it() {
    let repo = Repo::shop("");
    let (ann, bob) = (repo.session("ann"), repo.session("bob"));
    bob.ok("echo his > his.log; git add -f his.log");
    ann.run("mkdir build; echo 1 > build/out; sed -i /build/d .gitignore; leasefs commit -m rule")
        .succeeded()
        .said("build/out");
    ann.ok("git add build; leasefs commit -m output");
    assert_eq!(
        ann.ok("git show --format= --name-only; git status -s"),
        "build/out\nA  his.log\n"
    );
}

#[test]
fn a_commit_names_what_was_written_while_unmounted_or_under_a_scratch_name() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let ann = repo.session("ann");
    ann.ok("sed -i s/paid/done/ shop.py");
    repo.mount();
    ann.run("sed -i s/hello/hi/ shop.py; echo n > notes.tmp; echo s > .shop.py.swp; leasefs commit -m hi")
        .succeeded()
        .said("Some changes to shop.py were not made through the mount")
        .said("the changes to notes.tmp, so");
}

#[test]
fn a_bare_repository_beside_its_worktrees_is_nobodys_work() {
    for bare in [".bare", "shop.git"] {
        let repo = Repo::new(&[("shop.py", SHOP)]);
        repo.run_outside(&format!("git clone -q --bare repo project/{bare} && git -C project/{bare} worktree add -q ../main main")).succeeded();
        let project = repo.scratch.join("project");
        repo.mount_folder(&project);
        let [ann, bob] =
            ["ann", "bob"].map(|name| repo.session(name).in_folder(project.join("main")));
        ann.ok("sed -i s/hello/hi/ shop.py; git commit -qam hi; cd ..; leasefs undo --all; true");
        assert_eq!(
            bob.ok(
                "sed -i s/paid/done/ shop.py; git add shop.py; git fsck; git log -1 --format=%s"
            ),
            "hi\n"
        );
        if bare == ".bare" {
            ann.run("git commit -qm all").refused().said("bob");
        }
    }
}
