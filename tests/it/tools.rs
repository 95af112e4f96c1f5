//! Ordinary tools work unmodified through a real mount.

use crate::harness::{Repo, SHOP, eventually, quote};

const NATIVE: &str = "[files]\nnative = [\"build\", \"src\"]\n";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A mounted shop in which alice holds `Cart.total`.
fn contested() -> Repo {
    let repo = Repo::shop("");
    let alice = repo.session("alice").intent("Round totals");
    alice.edit("shop.py", "+= 1", "+= 2").succeeded();
    repo
}

#[test]
fn git_commits_rebases_stashes_and_collects() {
    let repo = Repo::shop("");
    let log = repo.session("alice").ok("set -e
        git switch -qc topic; sed -i s/hello/hi/ shop.py; git commit -qam greet
        git switch -q main; sed -i s/paid/done/ shop.py; git commit -qam pay
        git switch -q topic; git rebase -q main
        sed -i s/50/60/ shop.py; git stash -q; grep -q 50 shop.py; git stash pop -q
        git diff > ../limit.patch; git checkout -q shop.py; git apply ../limit.patch
        git commit -qam limit; git gc -q; git fsck --no-dangling
        git status --porcelain; git log --format=%s");
    assert_eq!(log, "limit\ngreet\npay\nstart\n");
    let expected = SHOP.replace("hello", "hi").replace("paid", "done");
    assert_eq!(repo.text("shop.py"), expected.replace("50", "60"));
}

/// Git notes these before it closes a file, and a rebase stops at any difference.
#[test]
fn closing_a_file_leaves_its_times_and_number_alone() {
    let script = "import os, time
facts = lambda it: (it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns)
os.unlink('shop.py')
for name in 'new.py', 'shop.py':
    with open(name, 'w') as file:
        print('x = 1', file=file, flush=True)
        written = facts(os.fstat(file.fileno()))
        time.sleep(0.05)
    assert facts(os.stat(name)) == written, name
    os.chmod(name, 0o600)
    assert os.stat(name).st_ctime_ns > written[3], name";
    let repo = Repo::shop("");
    (repo.session("alice")).ok(&format!("python3 -c {}", quote(script)));
}

#[test]
fn git_worktrees_and_submodules_work() {
    let repo = Repo::shop("");
    let status = repo.session("alice").ok("set -e
        git worktree add -q ../outside; git worktree add -q build/inside
        for tree in ../outside build/inside; do
            echo x > $tree/new.txt; git -C $tree add .; git -C $tree commit -qm new
        done
        git -c protocol.file.allow=always submodule add -q $HOME/outside vendor
        git commit -qm vendor
        sed -i s/hello/hi/ vendor/shop.py; git -C vendor commit -qam greet
        git status --porcelain");
    assert_eq!(status, " M vendor\n");
}

#[test]
fn cargo_builds_tests_and_rebuilds_only_after_an_edit() {
    let manifest = "[package]\nname = \"app\"\nedition = \"2021\"\n";
    let source = "fn main() {\n    println!(\"one\");\n}\n\n#[test]\nfn runs() {\n    main();\n}\n";
    let repo = Repo::mounted(&[("Cargo.toml", manifest), ("src/main.rs", source)]);
    // The toolchain's own folder, because rustup's proxies need the real home.
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    let alice = repo.session("alice").env("CARGO_TARGET_DIR", "build");
    let printed = alice.ok(&format!(
        "set -e; PATH={}:$PATH
        cargo run -q; cargo test -q > /dev/null; cargo build -v 2>&1 | grep -c Fresh
        sed -i s/one/two/ src/main.rs; cargo run -q",
        quote(toolchain.to_str().unwrap())
    ));
    assert_eq!(printed, "one\n1\ntwo\n");
}

#[test]
fn npm_installs_and_runs_a_package() {
    let repo = Repo::mounted(&[
        (".gitignore", "node_modules/\n*.tgz\n"),
        ("package.json", r#"{"scripts": {"test": "greet"}}"#),
        (
            "dep/package.json",
            r#"{"name": "greet", "version": "1.0.0", "bin": "greet.js"}"#,
        ),
        (
            "dep/greet.js",
            "#!/usr/bin/env node\nconsole.log('hello');\n",
        ),
    ]);
    let alice = repo.session("alice").env("npm_config_offline", "true");
    let printed = alice.ok(
        "set -e; export npm_config_audit=false npm_config_update_notifier=false
        { npm pack ./dep; npm install ./greet-1.0.0.tgz; npm ci; } >&2
        npm test --silent; git status --porcelain",
    );
    assert_eq!(printed, "hello\n M package.json\n?? package-lock.json\n");
}

#[test]
fn pytest_sees_each_edit() {
    let test = "from shop import greet\n\n\ndef test_greet():\n    assert greet('x') == 'hi x'\n";
    let repo = Repo::mounted(&[("shop.py", SHOP), ("test_shop.py", test)]);
    let alice = repo.session("alice");
    alice.run("pytest -q").exited(1);
    alice.edit("shop.py", "hello", "hi").succeeded();
    alice.ok("pytest -q");
}

#[test]
fn sqlite_in_wal_mode_loses_no_row() {
    let repo = Repo::shop("");
    for database in ["build/cache.db", "data.sqlite"] {
        let counted = repo.session("alice").ok(&format!(
            "mkdir -p build; sql() {{ sqlite3 -cmd '.timeout 30000' {database} \"$@\"; }}
            sql 'pragma journal_mode = wal; create table t (n)'
            for writer in 1 2 3; do yes 'insert into t values (1);' | head -n 30 | sql & done; wait
            sql 'select count(*) from t; pragma integrity_check'"
        ));
        assert_eq!(counted, "wal\n90\nok\n", "{database}");
    }
}

#[test]
fn vim_saves_beside_a_peer_in_each_of_its_ways() {
    let repo = contested();
    let mut word = "hello";
    for way in ["yes", "no", "auto"] {
        let vim = |edit: &str| {
            let options = format!("set backupskip= writebackup backupcopy={way}");
            let start = "vim -u NONE -N -i NONE -es";
            repo.session("bob")
                .run(&format!("{start} -c '{options}' -c '{edit}' -c wq shop.py"))
        };
        vim(&format!("%s/\"{word} /\"{way} /")).succeeded();
        vim("%s/checks/tries/").exited(1);
        word = way;
        assert_eq!(
            repo.text("shop.py"),
            SHOP.replace("+= 1", "+= 2").replace("hello", way)
        );
    }
}

#[test]
fn modes_times_and_xattrs_survive_a_merged_save() {
    let repo = Repo::shop("");
    let bob = repo.session("bob");
    bob.ok(
        "chmod 750 shop.py; python3 -c 'import os; os.setxattr(\"shop.py\", \"user.k\", b\"v\")'",
    );
    let stale = bob.read("shop.py").replace("hello", "hi");
    repo.session("alice")
        .edit("shop.py", "+= 1", "+= 2")
        .succeeded();
    bob.save("shop.py", stale).succeeded();
    let kept = bob.ok("set -e; grep -q '+= 2' shop.py; touch -d @86400 shop.py; cp -a shop.py copy.py
        stat -c '%a %Y' copy.py; python3 -c 'import os; print(os.getxattr(\"copy.py\", \"user.k\"))'");
    assert_eq!(kept, "750 86400\nb'v'\n");
}

#[test]
fn maps_links_and_stdout_are_no_way_round_a_lease() {
    let repo = contested();
    let (bob, before) = (repo.session("bob"), repo.text("shop.py"));
    let edited = repo.outside_file(before.replace("checks", "visits"));
    let bob = bob.env("edited", edited.to_str().unwrap());
    for way in [
        "mkdir build; ln shop.py build/link; cp $edited build/link",
        "exec 3< shop.py; cp $edited /proc/self/fd/3",
        "{ cat $edited > /dev/stdout; } >> shop.py",
        "python3 -c 'import mmap; f = open(\"shop.py\", \"r+b\"); m = mmap.mmap(f.fileno(), 0)
m[:] = m[:].replace(b\"checks\", b\"visits\"); m.flush()'",
    ] {
        bob.run(way).refused();
        assert_eq!(repo.text("shop.py"), before, "{way}");
    }
    bob.ok("ln shop.py twin.py; cp $edited twin.py");
    assert_eq!(repo.text("shop.py"), before);
}

#[test]
fn tail_follows_appends() {
    let repo = Repo::mounted(&[("notes.txt", "first\n")]);
    let mut tail = repo.session("reader").start("tail -f -s 0.05 notes.txt");
    assert_eq!(tail.read_line().trim(), "first");
    for line in ["second", "third"] {
        repo.session("alice")
            .ok(&format!("echo {line} >> notes.txt"));
        assert_eq!(tail.read_line().trim(), line);
    }
}

#[test]
fn a_node_watcher_sees_what_landed() {
    let repo = Repo::shop("");
    let mut word = "hello".to_owned();
    for watched in ["shop.py", "."] {
        let mut watcher = repo.session("watcher").start(&format!(
            "node -e 'const word = () => /\"(\\w+) \" . name/.exec(fs.readFileSync(\"shop.py\"))[1];
            let last = word();
            fs.watch(\"{watched}\", () => {{ if (last != (last = word())) console.log(last) }});
            console.log(\"ready\")'"
        ));
        assert_eq!(watcher.read_line().trim(), "ready");
        for _ in 0..3 {
            // The pause lets the watcher use up the event of the write, which comes too early.
            let save = format!(
                "t=$(sed s/{word}/{word}o/ shop.py); {{ echo \"$t\"; sleep 0.2; }} > shop.py"
            );
            repo.session("alice").ok(&save);
            word.push('o');
            assert_eq!(watcher.read_line().trim(), word, "watching {watched}");
        }
    }
}

#[test]
fn a_change_to_gitignore_takes_effect_at_once() {
    let repo = Repo::shop("");
    let alice = repo.session("alice");
    alice.ok("echo free.py >> .gitignore; echo 'FREE = 1' > free.py");
    repo.session("bob").ok("echo 'FREE = 2' > free.py");
    alice.ok("sed -i /free/d .gitignore; sed -i s/2/3/ free.py");
    repo.session("bob").run("sed -i s/3/4/ free.py").refused();
}

#[test]
fn a_sandboxed_process_is_attributed_and_told_why() {
    let repo = contested();
    let script =
        "sed -i s/hello/hi/ shop.py; sed -i s/checks/n/ shop.py 2> /dev/null; cat .leasefs/why";
    let why = repo.session("bob").ok(&format!(
        "bwrap --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc --bind . \"$PWD\" sh -c '{script}'"
    ));
    assert!(
        why.contains("Cart.total") && why.contains("Round totals"),
        "{why}"
    );
    assert_eq!(repo.held("bob"), ["greet"]);
}

#[test]
fn a_write_from_an_old_working_directory_is_noticed() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let mut outsider = repo
        .session("outsider")
        .start("echo inside; read -r; sed -i s/checks/n/ shop.py");
    outsider.read_line();
    repo.mount();
    let alice = repo.session("alice");
    alice.edit("shop.py", "+= 1", "+= 2").succeeded();
    outsider.send("\n");
    outsider.finish().succeeded();
    eventually("alice is told", || {
        !alice.events("unmanaged_write").is_empty()
    });
    assert!(repo.text("shop.py").contains("self.n += 2"));
}

#[test]
fn only_ignored_folders_are_served_natively_and_only_by_root() {
    let repo = Repo::mounted(&[("leasefs.toml", NATIVE), ("src/shop.py", SHOP)]);
    let natives = &repo.mount_points()[1..];
    assert_eq!(
        natives,
        Vec::from_iter(is_root().then(|| repo.root.join("build")))
    );
    let alice = repo.session("alice");
    alice.ok("mkdir -p build; echo made > build/out; mv build/out made.txt; echo kept > build/out");
    repo.unmount();
    assert!(repo.mount_points().is_empty());
    assert_eq!(alice.ok("cat made.txt build/out"), "made\nkept\n");
}

#[test]
fn a_user_mounts_through_fusermount3() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let script = "set -e; leasefs mount repo > /dev/null; trap 'cd ~; leasefs unmount repo > /dev/null' EXIT; cd repo
        LEASEFS_SESSION=alice cp <(sed s/hello/hi/ shop.py) shop.py
        LEASEFS_SESSION=bob sed -i s/hi/yo/ shop.py || grep -c '\"hi ' shop.py";
    let mut script = format!("bash -c {}", quote(script));
    if is_root() {
        // The device and the binary are offered in a private mount namespace, as a desktop would.
        let as_nobody = format!(
            "set -e; mkdir bin; mount -t tmpfs -o mode=755 tmpfs bin; cp \"$(command -v leasefs)\" bin
            mknod -m 666 bin/fuse c 10 229; mount --bind bin/fuse /dev/fuse; chown -R nobody .
            PATH=$PWD/bin:/usr/bin:/bin setpriv --reuid nobody --regid $(id -g nobody) --clear-groups {script}"
        );
        script = format!("unshare --mount bash -c {}", quote(&as_nobody));
    }
    assert_eq!(repo.run_outside(&script).succeeded().stdout, "1\n");
}
