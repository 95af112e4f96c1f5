//! Making, governing, removing and restoring workspaces.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Repo, SHOP, Session, eventually};

const IGNORE: &str = "build/\n*.log\n.env\n.venv/\n__pycache__/\n";
const GREET: &str = "sed -i s/hello/hi/ shop.py";

/// `before` runs in the main checkout, before it is mounted.
pub fn project(files: &[(&str, &str)], before: &str) -> Repo {
    let repo = Repo::new(&[&[(".gitignore", IGNORE), ("shop.py", SHOP)], files].concat());
    repo.session("setup").ok(before);
    repo.mount();
    repo
}

/// A session of that name, in a new workspace of that name.
pub fn workspace<'a>(repo: &'a Repo, name: &str, options: &str) -> Session<'a> {
    let path = (repo.session(name)).ok(&format!("leasefs workspace add {name} {options}"));
    repo.session(name).in_folder(path.trim_end())
}

pub fn path_of(repo: &Repo, name: &str) -> PathBuf {
    repo.root.join("_leasefs").join(name)
}

fn names(repo: &Repo) -> String {
    repo.session("observer").ok("leasefs workspace names")
}

#[test]
fn run_mounts_makes_and_reuses_a_workspace_that_walkers_do_not_find() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let ann = repo.session("ann");
    let port = ann.ok(&format!(
        "leasefs run -w fix/it -- sh -c '{GREET}; echo $PORT'"
    ));
    let again = ann
        .ok("leasefs run -w fix/it -- sh -c 'git status -s; echo $LEASEFS_PORT $LEASEFS_SESSION'");
    assert_eq!(again, format!(" M shop.py\n{} fix/it\n", port.trim()));
    assert_ne!(ann.ok("leasefs run -w other -- printenv PORT"), port);
    assert_eq!(ann.ok("find . -name shop.py; git status -s"), "./shop.py\n");
}

#[test]
fn commands_that_ask_for_one_workspace_at_once_all_get_it() {
    let repo = project(&[], "true");
    let many = "for n in 1 2 3; do leasefs run -w same --name s$n -- git branch --show-current & done; wait";
    assert_eq!(repo.session("ann").ok(many), "same\n".repeat(3));
}

#[test]
fn bad_requests_leave_nothing_behind() {
    let repo = project(&[], "true");
    let ann = repo.session("ann");
    let before = ann.ok("git worktree list; git branch");
    for (arguments, cause) in [
        ("../out", "cannot name a workspace"),
        ("'@{-1}'", "cannot name a workspace"),
        ("main", "is checked out at"),
        ("a --from nowhere", "is not a commit"),
        ("a --rival-of nobody", "there is no workspace"),
        ("main/inner", "main"),
    ] {
        ann.run(&format!("leasefs workspace add {arguments}"))
            .exited(1)
            .said(cause);
    }
    assert_eq!(ann.ok("git worktree list; git branch; ls _leasefs"), before);
}

#[test]
fn a_creation_that_was_killed_is_taken_back_by_the_next() {
    let stall = "git config filter.slow.smudge 'touch ~/stalled; test -e ~/go || sleep 60; cat'; rm slow.txt";
    let repo = project(
        &[
            (".gitattributes", "slow.txt filter=slow\n"),
            ("slow.txt", "x\n"),
        ],
        stall,
    );
    let ann = repo.session("ann");
    let adding = ann.start("exec leasefs workspace add half");
    eventually("git is checking out", || {
        repo.scratch.join("stalled").exists()
    });
    adding.signal(Signal::KILL);
    drop(adding);
    assert_eq!(names(&repo), "");
    ann.ok("touch ~/go; leasefs workspace add whole");
    assert_eq!(
        ann.ok("git branch --format='%(refname:short)'; ls _leasefs"),
        "main\nwhole\nwhole\n"
    );
}

#[test]
fn a_full_disk_leaves_nothing_half_made() {
    let repo = Repo::new(&[("shop.py", SHOP)]);
    let small = "mkdir small && mount -t tmpfs -o size=8m none small && cp -a repo small/ && \
                 cd small/repo && mkdir build && head -c 5M /dev/zero > build/big && \
                 trap 'cd; leasefs unmount --lazy small/repo > /dev/null' EXIT && leasefs mount > /dev/null 2>&1 && cd $PWD && \
                 ! leasefs workspace add big && git branch && git worktree list | wc -l && ls _leasefs";
    let ran = repo.run_outside(&format!(
        "unshare -rm bash -c {}",
        crate::harness::quote(small)
    ));
    assert_eq!(ran.succeeded().said("No space left").stdout, "* main\n1\n");
}

#[test]
fn ignored_files_come_along_with_the_workspaces_path_in_them() {
    let policy = "workspace.exclude = ['*.log']\n";
    let before = "mkdir -p .venv/bin tool/_ && echo $PWD/src $PWD-old > .venv/path && ln -s $PWD/src .venv/link && \
                  echo '*' > tool/_/.gitignore && echo h > tool/_/hook && touch a.log .venv/b.log && \
                  echo KEY > .env && chmod 600 .env";
    let repo = project(&[("leasefs.toml", policy)], before);
    let seen = workspace(&repo, "ann", "")
        .ok("cat .venv/path tool/_/hook; readlink .venv/link; stat -c %a .env; find -name '*.log'; git status -s");
    let (own, main) = (path_of(&repo, "ann"), repo.root.display());
    assert_eq!(
        seen,
        format!("{0}/src {main}-old\nh\n{0}/src\n600\n", own.display())
    );
}

#[test]
fn only_files_that_differ_from_the_main_checkouts_are_newer_than_its_build() {
    let files = [("same.c", "1\n"), ("edited.c", "1\n"), ("uv.lock", "1\n")];
    let before = "echo 2 | tee edited.c uv.lock; touch -d 2001-01-01 *; mkdir build; touch -d 2002-01-01 build/app";
    let repo = project(&files, before);
    let ann = repo.session("ann");
    ann.run("leasefs workspace add a")
        .succeeded()
        .said("uv.lock differs");
    let newer = ann.ok("cd _leasefs/a; find *.c -newer build/app; cat edited.c; git status -s");
    assert_eq!(newer, "edited.c\n1\n");
}

#[test]
fn a_crate_that_has_the_checkouts_path_compiled_in_is_left_to_be_built_again() {
    let before = "mkdir build; cd build; touch libtied-1.rlib libplain-2.rlib; \
                  echo \"# env-dep:CARGO_MANIFEST_DIR=$OLDPWD\" > tied-1.d; echo \"# env-dep:OUT_DIR=$PWD\" > plain-2.d";
    let repo = project(&[], before);
    assert_eq!(
        workspace(&repo, "ann", "").ok("ls build"),
        "libplain-2.rlib\nplain-2.d\n"
    );
}

#[test]
fn a_write_into_another_checkout_is_refused_once_with_the_path_that_was_meant() {
    let repo = project(&[], "true");
    let ann = workspace(&repo, "ann", "");
    for write in [
        "sed -i s/hello/hi/ ../../shop.py",
        "echo 'N = 1' > ../../new.py",
    ] {
        ann.run(write).refused().said("you work in workspace ann");
        ann.ok(write);
    }
    ann.run("leasefs why").said("ann/new.py");
    workspace(&repo, "bob", "").ok("cd ../ann && echo >> shop.py");
    assert!(repo.text("shop.py").contains("\"hi \""));
}

#[test]
fn running_the_main_checkouts_differing_source_is_reported_once() {
    let repo = project(&[], "python3 -c 'import shop'");
    let ann = workspace(&repo, "ann", "");
    let run = "mkdir -p t; cd t; PYTHONPATH=../../.. python3 -c 'import shop, time; time.sleep(.3)' 2>&1; leasefs inbox 2>&1";
    assert!(!ann.ok(run).contains("loaded"));
    ann.ok(GREET);
    assert!(
        !ann.ok("cat ../../shop.py 2>&1; leasefs inbox")
            .contains("loaded")
    );
    let expected = format!("loaded {}/shop.py, which differs", repo.root.display());
    assert!(ann.ok(run).contains(&expected));
    assert!(!ann.ok(run).contains("loaded"));
}

#[test]
fn take_moves_one_sessions_work_and_goes_on_from_what_its_branch_has() {
    let repo = project(&[], "true");
    repo.session("bob").ok("sed -i s/paid/sold/ shop.py");
    let ann = repo.session("ann");
    ann.ok(&format!(
        "{GREET}; leasefs commit --branch ann -m hi; sed -i s/hi/hey/ shop.py; echo > new.py"
    ));
    let there = workspace(&repo, "ann", "--take");
    assert_eq!(
        there.ok("git status -s; cat shop.py"),
        format!(" M shop.py\n?? new.py\n{}", SHOP.replace("hello", "hey"))
    );
    assert_eq!(
        ann.ok("git status -s; cat shop.py"),
        format!(" M shop.py\n{}", SHOP.replace("paid", "sold"))
    );
    ann.run("leasefs workspace add other --take bob").exited(3);
    assert_eq!(names(&repo), "ann\n");
}

#[test]
fn a_removed_workspace_comes_back_however_it_was_removed() {
    let repo = project(
        &[("old.py", "1\n")],
        "mkdir build; head -c 2M /dev/zero > build/big",
    );
    let work = format!(
        "{GREET}; git add shop.py; echo 'N = 1' >> shop.py; rm old.py; echo > new.py; echo K > .env; echo n > build/notes"
    );
    let look = "git status -s; git diff; cat .env build/notes; wc -c < build/big; git branch --show-current; echo $PORT";
    let ann = repo.session("ann");
    ann.ok(&format!("leasefs run -w ann -- bash -ec \"{work}\""));
    let look = || ann.ok(&format!("leasefs run -w ann -- bash -ec '{look}'"));
    let before = look();
    ann.run("leasefs workspace remove ann")
        .exited(3)
        .said("uncommitted work");
    for removal in [
        "leasefs workspace remove ann --force",
        "git worktree remove --force _leasefs/ann",
        "rm -rf _leasefs/ann",
    ] {
        ann.run(removal)
            .succeeded()
            .said("leasefs workspace restore ann");
        assert!(!path_of(&repo, "ann").exists() && names(&repo).is_empty());
        ann.ok("leasefs workspace restore ann");
        assert_eq!(look(), before, "{removal}");
    }
    repo.unmount();
    ann.ok("leasefs workspace remove ann --force && git branch -D ann && leasefs workspace restore ann");
    assert_eq!(look(), before);
}

#[test]
fn restore_says_where_the_work_of_an_earlier_workspace_of_that_name_is() {
    let repo = project(&[], "true");
    workspace(&repo, "ann", "").ok("echo draft > notes.txt");
    let main = repo.session("main");
    main.ok("leasefs workspace remove ann --force && leasefs workspace add ann");
    let restored = main.run("leasefs workspace remove ann && leasefs workspace restore ann");
    let said = restored.succeeded().stderr;
    let folder = said.split("uncommitted files are in ").nth(1).unwrap();
    let folder = folder.lines().next().unwrap();
    assert_eq!(main.ok(&format!("cat {folder}/notes.txt")), "draft\n");
}

#[test]
fn a_running_agent_keeps_its_workspace() {
    let repo = project(&[], "true");
    let ann = repo.session("ann");
    let mut agent = ann.start("leasefs run -w busy -- sh -c 'echo up; read line'");
    agent.read_line();
    ann.run("leasefs workspace remove busy")
        .exited(3)
        .said("in use by busy");
    agent.send("\n");
    agent.finish().succeeded();
    ann.ok("leasefs workspace remove busy && git rev-parse busy");
}

#[test]
fn landed_workspaces_go_with_their_branches_and_stacked_ones_move_down() {
    let repo = project(&[], "true");
    let commit = |name| {
        format!(
            "echo 1 > {name}.txt; git add .; git commit -qm 1; echo 2 >> {name}.txt; git commit -qam 2"
        )
    };
    workspace(&repo, "squashed", "").ok(&commit("a"));
    workspace(&repo, "stacked", "--from squashed").ok(&commit("b"));
    workspace(&repo, "fresh", "");
    let main = repo.session("main");
    main.ok("git merge -q --squash squashed; git commit -qm both; echo 3 >> a.txt; git commit -qam later");
    let removal = main.json("leasefs workspace remove --landed --json");
    assert_eq!(removal["deleted_branches"], json!(["squashed"]));
    let listed = main.json("leasefs workspace list --json");
    let rows = listed["workspaces"].as_array().unwrap().iter();
    let rows = Vec::from_iter(rows.map(|it| json!([it["name"], it["base"], it["landed"]])));
    assert_eq!(
        rows,
        [
            json!(["fresh", "main", false]),
            json!(["stacked", "main", false])
        ]
    );
}

#[test]
fn a_refused_git_worktree_remove_leaves_all_in_place_wherever_the_worktree_is() {
    let repo = project(
        &[],
        "mkdir build; seq 20 | (cd build; xargs touch); git worktree add -q -b side ../side",
    );
    let main = repo.session("main");
    main.run("leasefs status").said("leasefs workspace attach");
    main.ok("leasefs workspace attach ../side");
    assert!(!main.ok("leasefs status 2>&1").contains("workspace attach"));
    workspace(&repo, "inner", "");
    for (name, top) in [
        ("side", repo.scratch.join("side")),
        ("inner", path_of(&repo, "inner")),
    ] {
        let owner = repo.session(name).in_folder(&top);
        owner.ok(&format!("echo 'N = 1' > {name}.py; git add ."));
        let remove = format!("git worktree remove --force {}", top.display());
        main.run(&remove).refused();
        assert_eq!(
            owner.ok("git status -s; ls build | wc -l"),
            format!("A  {name}.py\n20\n")
        );
        owner.ok("git commit -qm mine");
        main.ok(&remove);
        assert!(fs::symlink_metadata(top).is_err());
    }
    assert_eq!(main.ok("git worktree list | wc -l"), "1\n");
}

#[test]
fn an_attached_worktree_is_governed_from_its_first_save() {
    let repo = project(
        &[("n.py", "N = 1\n")],
        "git worktree add -q -b side ../side",
    );
    let script = "touch ../side/early.py; leasefs workspace attach ../side; sed -i s/1/2/ n.py
        cd ../side; LEASEFS_SESSION=side sed -i s/1/3/ n.py";
    let ran = repo.session("main").run(script);
    repo.run_outside("leasefs unmount side").succeeded();
    ran.refused()
        .said("held by main")
        .said("already has uncommitted edits");
}

#[test]
fn claude_codes_hooks_make_and_remove_a_workspace_or_without_leasefs_a_worktree() {
    let repo = project(&[], "echo K > .env");
    let ann = repo.session("ann");
    ann.ok("leasefs init --yes --agent claude-code");
    let settings: serde_json::Value =
        serde_json::from_str(&repo.text(".claude/settings.json")).unwrap();
    let fire = |event: &str, path: &str, folder: &str| {
        let payload = json!({"hook_event_name": event, "cwd": repo.root, "name": "oak", "worktree_path": folder});
        let command = settings["hooks"][event][0]["hooks"][0]["command"]
            .as_str()
            .unwrap();
        let (payload, command) = (
            repo.outside_file(payload.to_string()),
            repo.outside_file(command),
        );
        ann.ok(&format!(
            "PATH={path} sh {} < {}",
            command.display(),
            payload.display()
        ))
    };
    for (path, place) in [
        ("$PATH", "_leasefs/oak"),
        ("/usr/bin:/bin", ".claude/worktrees/oak"),
    ] {
        let folder = repo.root.join(place);
        assert_eq!(
            fire("WorktreeCreate", path, ""),
            format!("{}\n", folder.display())
        );
        assert_eq!(folder.join(".env").exists(), path == "$PATH");
        fire("WorktreeRemove", path, folder.to_str().unwrap());
        assert!(!folder.exists());
    }
    assert_eq!(ann.ok("git branch --list oak"), "");
}

#[test]
fn bash_completes_the_names_of_workspaces() {
    let repo = project(&[], "true");
    workspace(&repo, "login", "");
    let complete = |words: &str| {
        repo.session("ann").ok(&format!(
            "source <(leasefs completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             $(complete -p leasefs | sed 's/.*-F \\([^ ]*\\).*/\\1/') leasefs \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        ))
    };
    assert_eq!(complete("leasefs run -w l"), "login\n");
    assert_eq!(complete("leasefs workspace remove l"), "login\n");
    assert_eq!(complete("leasefs workspace li"), "list\n");
}
