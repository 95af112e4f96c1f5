//! Every git command that touches the tree, the index or a branch, over a peer's uncommitted work.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Ran, Repo, SHOP, eventually};

/// What a command does to the peer's edit of `shop.py` and new file `new.py`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Discards,
    /// It may take them out of the tree, and puts them back.
    Autostashes,
    Commits,
    Spares,
}

/// The caller has an edit of `sub/own.py`. `side` and `origin/main` each add a file, and
/// `clash` changes the line that the peer does.
const COMMANDS: [(Effect, &[&str]); 4] = [
    (
        Effect::Discards,
        &[
            "git reset --hard",
            "git reset --har side",
            "git -c alias.wipe='reset --hard' wipe",
            "git checkout .",
            "git checkout HEAD -- sub shop.py",
            "git checkout -f side",
            "git -C sub checkout -- ../shop.py own.py",
            "git switch --discard side",
            "git restore .",
            "cd sub && env --chdir=.. git restore .",
            "git restore -SW --source side '*.py'",
            "cd sub && git restore :/",
            "echo shop.py | git restore --pathspec-from-file=-",
            // Git's exit code says nothing here.
            "yes | git checkout -p shop.py && grep -q hello shop.py",
            "git stash",
            "git stash -k -m wip",
            "git stash --include",
            "git stash push shop.py sub",
            "echo shop.py | git stash push --pathspec-from-file=-",
            "git clean -f",
            "git clean -fdx",
            "git rm -f shop.py sub/own.py",
            "git read-tree --reset -u HEAD",
            "git checkout-index -fa",
        ],
    ),
    (
        Effect::Autostashes,
        &[
            "git checkout -m side",
            "git rebase --autostash side",
            "git -c rebase.autoStash=true rebase side",
            "git -c merge.autoStash=true merge --no-edit side",
            "git -c pull.rebase=true -c rebase.autoStash=true pull",
        ],
    ),
    (
        Effect::Commits,
        &[
            "git commit -am all",
            "git commit --no-verify -m one shop.py",
            "git commit --amend -a --no-edit",
            "export GIT_INDEX_FILE=~/index; git read-tree HEAD; git add shop.py; \
             git reset --soft $(git commit-tree -p HEAD -m soft $(git write-tree))",
            "export GIT_INDEX_FILE=~/index; git read-tree HEAD; git add new.py; \
             git update-ref HEAD $(git commit-tree -p HEAD -m plumbed $(git write-tree))",
        ],
    ),
    (
        Effect::Spares,
        &[
            "cd sub && git checkout . && git clean -fd",
            "env --chdir=sub git checkout .",
            "git restore . ':!shop.py'",
            "git stash push sub && git stash pop",
            "git add -A && git restore . && git restore --staged . && git reset && git clean -fX",
            "git commit -m own sub && git commit --amend -m reworded && git reset --keep HEAD~",
            "git switch side && git checkout -b topic && git branch -m renamed && git switch --detach",
            "git checkout sub",
            "git worktree add --detach wt && git -C wt reset --hard side && git worktree remove wt",
            "git merge --no-edit side",
            "git merge --no-commit side && git merge --abort",
            "git fetch && git pull --ff-only",
            "! git merge clash && ! git cherry-pick clash && ! git checkout clash && ! git rebase side",
            "git bisect start side HEAD~ && git bisect reset",
            "git sparse-checkout set other && git sparse-checkout disable",
            "git cherry-pick side && git revert --no-edit HEAD",
            "git format-patch -1 --stdout side | git am",
            "git mv sub/own.py moved.py && git rm --cached shop.py && git tag -f mark && git gc",
        ],
    ),
];

/// The branch `sub` has a folder's name.
const HISTORY: &str = "git add -A; git commit -qm start
    git switch -qc side; echo 'S = 1' > side.py; git add -A; git commit -qm side
    git switch -qc clash; sed -i s/hello/hey/ shop.py; git commit -qam clash
    git switch -q main; git commit -q --allow-empty -m second; git tag first; git branch sub
    git clone -q . ../origin; git remote add origin ../origin; git fetch -q; git branch -qu origin/main
    cd ../origin; echo 'U = 1' > up.py; git add -A; git commit -qm up";
const BACK_TO_FIRST: &str = "git checkout -qfB main first; git clean -qfd; git stash clear
    git branch -qD renamed 2> /dev/null; true";
const PEERS_EDITS: &str = "sed -i s/hello/hi/ shop.py; echo N = 1 > new.py";
const STATE: &str =
    "git status --porcelain=2 --branch | grep -v branch.ab; git stash list; git reflog; git diff";
const LEFTOVERS: &str = "git fsck --no-dangling 2>&1; find .git -name '*.lock' -o -name '*.temp.*' -o -name 'rebase-*' \
    -o -name 'MERGE_[AH]*'; git status | grep -i 'progress\\|unmerged'; true";

/// One folder for each version of git that is installed.
fn gits() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap();
    let version = |folder: PathBuf| {
        let said = Command::new(folder.join("git")).arg("--version").output();
        Some((said.ok()?.stdout, folder))
    };
    let found: BTreeMap<_, _> = env::split_paths(&path).filter_map(version).collect();
    found.into_values().collect()
}

struct Scene {
    repo: Repo,
    /// The peer has exited.
    is_finished: bool,
    /// Each round has a peer of its own, who has no copy of a file that the last one lost.
    round: Cell<u32>,
}

impl Scene {
    /// One for each git, and one more with a reftable if the usual git can make that.
    fn all(is_finished: bool) -> impl Iterator<Item = Self> {
        let usage = Command::new("git").args(["init", "-h"]).output().unwrap();
        let has_reftable = String::from_utf8_lossy(&usage.stdout).contains("ref-format");
        if !has_reftable {
            // Past the test harness, which shows a passing test's output to nobody.
            let note = "note: this git cannot make a reftable, so those cases are left out\n";
            std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        }
        let with_files = gits()
            .into_iter()
            .map(|it| format!("ln -s {}/git ~/bin; git init -qb main", it.display()));
        let with_table = has_reftable.then(|| "git init -qb main --ref-format=reftable".to_owned());
        with_files.chain(with_table).map(move |init| {
            println!("{init}");
            let repo = Repo::new(&[("shop.py", SHOP), ("sub/own.py", "O = 1\n")]);
            let scene = Self {
                repo,
                is_finished,
                round: Cell::new(0),
            };
            scene
                .agent(&format!(
                    "set -e; rm -rf .git; mkdir ~/bin; {init}; {HISTORY}"
                ))
                .succeeded();
            scene.repo.mount();
            scene.edit();
            scene
        })
    }

    fn agent(&self, script: &str) -> Ran {
        self.repo
            .session("ben")
            .run(&format!("PATH=~/bin:$PATH; {script}"))
    }

    fn person(&self, script: &str) -> Ran {
        self.repo
            .person(&format!("PATH=~/bin:$PATH; export GIT_PAGER=cat; {script}"))
    }

    fn look(&self, script: &str) -> String {
        self.repo
            .session("observer")
            .ok(&format!("PATH=~/bin:$PATH; {script}"))
    }

    fn peer(&self) -> String {
        format!("ann{}", self.round.get())
    }

    fn edit(&self) {
        let name = self.peer();
        let peer = match self.is_finished {
            true => format!("leasefs run --name {name} -- sh -c"),
            false => format!("LEASEFS_SESSION={name} sh -c"),
        };
        self.agent(&format!(
            "sed -i s/1/2/ sub/own.py && {peer} '{PEERS_EDITS}'"
        ))
        .succeeded();
        eventually("only a live peer has leases", || {
            self.repo.held(&name).is_empty() == self.is_finished
        });
    }

    fn start_over(&self) {
        self.person(BACK_TO_FIRST).succeeded();
        self.agent("leasefs inbox").succeeded();
        self.round.update(|it| it + 1);
        self.edit();
    }

    #[track_caller]
    fn assert_work_is_anns(&self) {
        let diff = self.look(&format!("leasefs diff --session {}", self.peer()));
        assert!(diff.contains("\"hi \"") && diff.contains("N = 1"), "{diff}");
    }

    /// Gives the commands that failed, so that one run shows them all.
    fn check_all(&self, check: fn(&Self, Effect, &str)) -> Vec<&'static str> {
        let mut failed = Vec::new();
        for (effect, commands) in COMMANDS {
            for command in commands {
                println!("{command}");
                if catch_unwind(AssertUnwindSafe(|| check(self, effect, command))).is_err() {
                    failed.push(*command);
                    self.start_over();
                }
            }
        }
        failed
    }

    fn check_agent(&self, effect: Effect, command: &str) {
        let is_let_through =
            effect == Effect::Spares || (effect == Effect::Commits && self.is_finished);
        if !is_let_through {
            let before = self.look(STATE);
            (self.agent(command).refused())
                .said("leasefs: refused")
                .said("ann");
            return assert_eq!(self.look(&format!("{LEFTOVERS}; {STATE}")), before);
        }
        let ran = self.agent(command).succeeded();
        assert_eq!(self.look(LEFTOVERS), "");
        if effect == Effect::Commits {
            ran.said("work of ann");
        } else {
            let is_told = ["leasefs retry", "takes in"].map(|it| ran.stderr.contains(it));
            assert_eq!(is_told, [false; 2], "{ran:?}");
            self.assert_work_is_anns();
        }
        self.start_over();
    }

    fn check_person(&self, effect: Effect, command: &str) {
        let ran = self.person(command).succeeded();
        assert_eq!(self.look(LEFTOVERS), "");
        if effect == Effect::Discards {
            let said = ran.said("ann").stdout;
            let ways_back =
                Vec::from_iter(said.split('`').filter(|it| it.starts_with("leasefs retry")));
            assert_eq!(ways_back.len(), 1, "{said}");
            self.person(ways_back[0]).succeeded();
        } else if effect == Effect::Commits {
            ran.said("work of ann");
        }
        if effect != Effect::Commits {
            self.assert_work_is_anns();
        }
        self.start_over();
    }
}

fn run_table(is_finished: bool, check: fn(&Scene, Effect, &str)) {
    let failed = Scene::all(is_finished).flat_map(|scene| scene.check_all(check));
    assert_eq!(Vec::from_iter(failed), [""; 0]);
}

#[test]
fn an_agent_over_a_live_peers_work() {
    run_table(false, Scene::check_agent);
}

#[test]
fn an_agent_over_finished_work() {
    run_table(true, Scene::check_agent);
}

#[test]
fn a_person_over_a_live_peers_work() {
    run_table(false, Scene::check_person);
}

#[test]
fn a_person_over_finished_work() {
    run_table(true, Scene::check_person);
}
