//! Every git command that touches the tree, the index or a branch, over a peer's uncommitted work.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::harness::gits::{gits, has_reftable, is_soak};
use crate::harness::{Ran, Repo, SHOP, eventually};

/// What a command does to the peer's edit of `shop.py` and new file `new.py`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Discards,
    /// It may take them out of the tree, and puts them back.
    Autostashes,
    Commits,
    Spares,
    /// It spares them, and takes the checkout to another branch.
    Switches,
}

/// The caller has an edit of `sub/own.py`. `side` and `origin/main` each add a file, and
/// `clash` changes the line that the peer does.
const COMMANDS: [(Effect, &[&str]); 5] = [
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
            "git -c help.autocorrect=immediate comit -am corrected",
            "export GIT_INDEX_FILE=~/index; git read-tree HEAD; git add shop.py; \
             git update-ref --no-deref HEAD $(git commit-tree -p HEAD -m detached $(git write-tree))",
        ],
    ),
    (
        Effect::Spares,
        &[
            "cd sub && git checkout . && git clean -fd",
            "env --chdir=sub git checkout .",
            "git rm -nf shop.py && git clean -nfdx && git read-tree -nu --reset HEAD",
            "mkdir -p ~/out && git --work-tree ~/out checkout -f main -- . && GIT_WORK_TREE=~/out git reset --hard",
            "git restore . ':!shop.py'",
            "git stash push sub && git stash pop",
            "git add -A && git restore . && git restore --staged . && git reset && git clean -fX",
            "git commit -m own sub && git commit --amend -m reworded && git reset --keep HEAD~",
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
    (
        Effect::Switches,
        &[
            "git switch side && git checkout -b topic && git branch -m renamed && git switch --detach",
            "git checkout sub",
            "git checkout -B fresh side",
            "git symbolic-ref HEAD refs/heads/sub",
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
        let with_files = gits()
            .into_iter()
            .map(|it| format!("ln -s {}/git ~/bin; git init -qb main", it.display()));
        let with_table =
            has_reftable().then(|| "git init -qb main --ref-format=reftable".to_owned());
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
    fn check_all(
        &self,
        check: fn(&Self, Effect, &str),
        is_chosen: impl Fn(usize) -> bool,
    ) -> Vec<&'static str> {
        let all = COMMANDS
            .into_iter()
            .flat_map(|(effect, commands)| commands.iter().map(move |it| (effect, *it)));
        let mut failed = Vec::new();
        for (_, (effect, command)) in all.enumerate().filter(|(number, _)| is_chosen(*number)) {
            println!("{command}");
            if catch_unwind(AssertUnwindSafe(|| check(self, effect, command))).is_err() {
                failed.push(command);
                self.start_over();
            }
        }
        failed
    }

    fn check_agent(&self, effect: Effect, command: &str) {
        let is_let_through = effect == Effect::Spares
            || (matches!(effect, Effect::Commits | Effect::Switches) && self.is_finished);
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

/// `scripts/test --all` runs every command in every scene. Otherwise the two scenes take turns, and
/// a test that has a `third` runs only that third of the commands.
fn run_table(is_finished: bool, third: Option<usize>, check: fn(&Scene, Effect, &str)) {
    let scenes = 1 + usize::from(has_reftable());
    let failed = Scene::all(is_finished)
        .enumerate()
        .flat_map(|(turn, scene)| {
            let is_chosen =
                |number| number % scenes == turn && third.is_none_or(|it| number % 3 == it);
            scene.check_all(check, |number| is_soak() || is_chosen(number))
        });
    assert_eq!(Vec::from_iter(failed), [""; 0]);
}

#[test]
fn an_agent_over_a_live_peers_work() {
    run_table(false, None, Scene::check_agent);
}

#[test]
fn an_agent_over_finished_work() {
    run_table(true, Some(0), Scene::check_agent);
}

#[test]
fn a_person_over_a_live_peers_work() {
    run_table(false, Some(1), Scene::check_person);
}

#[test]
fn a_person_over_finished_work() {
    run_table(true, Some(2), Scene::check_person);
}
