//! The one place that decides what git may do to peers' uncommitted work, stash entries and commits.
//!
//! A command is judged where a failure leaves git whole:
//!
//! | When | What | File |
//! |---|---|---|
//! | Its first change, which is a lock | All that its plan would discard or take off the stash, and a switch of branch | `discards`, `stashes`, `switches` |
//! | Each file that it replaces | What the plan did not show | `discards`, `patches` |
//! | Its write of a ref's new id | The commit, whoever made it | `commits`, `history` |

mod commits;
mod discards;
mod history;
mod patches;
mod runs;
mod staging;
mod stashes;
mod switches;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::wording::git::GitHint;
use leasefs_authorship::How;
use leasefs_host::git::{GitEffect, Plan, STASH, Switch, without_dots, written_refs};
use leasefs_host::sessions::{Identity, Process};
use leasefs_host::treatment::{INDEX_LOCK, is_inside_git};
use leasefs_mount::protocol::{Change, Outcome};

use crate::attempt::how;
use crate::checkout::Checkout;
use crate::error::Result;
use runs::{GitRun, Ruling};

pub use commits::{admit_branch, admit_staged};
pub use discards::admit_wiping;
pub use runs::GitRuns;
pub use staging::unowned;

/// Comes before any change. Gives an outcome where the caller has had its explanation already.
pub fn admit(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    change: &Change,
) -> Result<Option<Outcome>> {
    let (Some(process), Some(path)) = (who.git_process, change.paths().pop()) else {
        return Ok(None);
    };
    // A sparse checkout removes only unchanged files, and git does not count them as deleted.
    if who.git_effect() == Some(GitEffect::Narrows)
        && matches!(change, Change::Remove { .. })
        && !is_inside_git(path)
    {
        return Ok(Some(Outcome::Proceed));
    }
    if !is_judged(checkout, who) {
        advise(checkout, who);
        admit_plan(checkout, who, process, path)?;
    }
    let run = checkout.git_runs.by_process.entry(process).or_default();
    let takes_lock = matches!(change, Change::OpenInPlace { .. });
    if run.ruling == Ruling::Refused && (takes_lock || !is_inside_git(path)) {
        return Ok(Some(Outcome::Fail(libc::EACCES)));
    }
    if change.paths().contains(&Path::new(INDEX_LOCK)) {
        run.has_index_lock = takes_lock;
        if matches!(change, Change::Rename { .. }) {
            staging::note(checkout, who);
        }
    } else if !is_inside_git(path) && (how(who) == How::Replace || who.checks_out()) {
        discards::admit_file(checkout, who, process, path)?;
        if let Some(hook) = who.hook {
            checkout.git_runs.set_aside = Some((hook, who.session.clone()));
        }
        // A tracked file's removal is the first half of its replacement.
        let is_tracked = (checkout.authorship.get(path)).is_some_and(|it| it.base.is_some());
        let is_over = match change {
            Change::Open(_) => false,
            Change::Remove { .. } => !is_tracked,
            _ => true,
        };
        if let Some(run) = checkout.git_runs.by_process.get_mut(&process) {
            match is_over {
                true => run.expected.remove(path),
                false => run.loss.is_some() && run.expected.insert(path.to_owned()),
            };
        }
    }
    match who.git_effect() == Some(GitEffect::Patches) {
        true => patches::admit(checkout, who, process, change),
        false => Ok(None),
    }
}

/// Git will not pull or rebase over uncommitted work, and its own advice is to stash everyone's.
fn advise(checkout: &mut Checkout, who: &Arc<Identity>) {
    let rebases = match who.git.as_ref().map(|git| git.subcommand.as_str()) {
        Some("pull") => false,
        Some("rebase")
            if !checkout
                .world
                .repository()
                .is_some_and(|it| it.is_merging()) =>
        {
            true
        }
        _ => return,
    };
    let has_work = checkout
        .authorship
        .all()
        .any(|(_, it)| !it.owners().is_empty());
    if has_work && checkout.git.should_advise(who.process) {
        checkout.tell(who, GitHint::PullInstead { rebases });
    }
}

/// The top of the working tree, which is above the root where only a subfolder is mounted.
fn top_of(checkout: &Checkout) -> &Path {
    let (root, repository) = (&checkout.mount.point, checkout.world.repository());
    let depth = repository.map_or(0, |it| it.prefix().iter().count());
    root.ancestors().nth(depth).unwrap_or(root)
}

/// Where the paths on git's command line start.
fn directory_of(checkout: &Checkout, who: &Identity) -> PathBuf {
    let (root, top) = (&checkout.mount.point, top_of(checkout));
    let Some(step) = who.git.as_ref().map(|git| &git.step) else {
        return root.clone();
    };
    // A mount of a subfolder first sees git when that has moved to the top.
    // One that recurses into a submodule starts from the checkout around that.
    let is_sure = |it: &PathBuf| top == root && (it.starts_with(top) || step.recurses(true));
    let told = Some(without_dots(&root.join(&step.directory))).filter(|it| it.starts_with(top));
    (step.seen_in.clone().filter(is_sure).or(told)).unwrap_or_else(|| root.clone())
}

fn is_in_nested_checkout(checkout: &Checkout, folder: &Path) -> bool {
    let mut folders = folder.ancestors().filter(|it| it.parent().is_some());
    folders.any(|it| checkout.world.kind(&it.join(".git")).is_some())
}

/// The switch of this checkout's branch that a command begins by changing `path`.
fn switch_of(checkout: &Checkout, who: &Identity, path: &Path) -> Option<Switch> {
    let (git, repository) = (who.git.as_ref()?, checkout.world.repository()?);
    // A new branch is locked first, and other worktrees have their branches here too.
    let runs_here = || {
        let inside = git
            .step
            .seen_in
            .as_ref()
            .and_then(|it| it.strip_prefix(&checkout.mount.point).ok());
        let is_ref = [".git/refs", ".git/reftable"]
            .iter()
            .any(|it| path.starts_with(it));
        is_ref && inside.is_some_and(|it| !is_in_nested_checkout(checkout, it))
    };
    let switch = git.step.switch(&|word| repository.is_revision(word))?;
    let is_own_lock = [INDEX_LOCK, ".git/HEAD.lock"]
        .map(Path::new)
        .contains(&path);
    // What git runs for itself, as `git bisect` does, is not what the agent asked for.
    let is_asked = git.subcommand == git.step.subcommand;
    (is_asked && (is_own_lock || runs_here()) && !uses_another_tree(checkout, who))
        .then_some(switch)
}

fn uses_another_tree(checkout: &Checkout, who: &Identity) -> bool {
    let named = who.git.as_ref().and_then(|git| git.step.work_tree());
    // Git names a submodule's tree from the checkout around it.
    named.is_some_and(|it| it.is_absolute() && !top_of(checkout).starts_with(it))
}

fn is_judged(checkout: &Checkout, who: &Identity) -> bool {
    let run = (who.git_process).and_then(|it| checkout.git_runs.by_process.get(&it));
    run.is_some_and(|run| run.ruling != Ruling::Unjudged)
}

/// `path` is the first that the command changes here.
fn admit_plan(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    process: Process,
    path: &Path,
) -> Result<()> {
    let is_nested = is_in_nested_checkout(checkout, path.parent().unwrap_or(path));
    let mut run = GitRun::default();
    // The last engine let it begin, and a refusal now would leave the file missing.
    let remover =
        (checkout.file_states.deleted(path)).and_then(|it| it.removal.details.who.as_ref());
    if remover.is_some_and(|remover| remover.process == who.process) {
        run.ruling = Ruling::Admitted;
        checkout.git_runs.by_process.insert(process, run);
        return Ok(());
    }
    let switched =
        switch_of(checkout, who, path).map_or(Ok(()), |it| switches::admit(checkout, who, &it));
    let admitted = match plan_of(checkout, who) {
        _ if switched.is_err() => switched,
        _ if is_nested => Ok(()),
        Plan::Unstashes(entry) => stashes::admit_taking(checkout, who, entry),
        // Other worktrees have their refs here too.
        _ if is_inside_git(path) && path != Path::new(INDEX_LOCK) => return Ok(()),
        Plan::Discards(reach, paths) => {
            discards::admit_plan(checkout, who, &mut run, reach, &paths)
        }
        Plan::Harmless | Plan::DiscardsUnnamed => Ok(()),
    };
    run.ruling = match admitted {
        Ok(()) => Ruling::Admitted,
        Err(_) => Ruling::Refused,
    };
    checkout.git_runs.by_process.insert(process, run);
    admitted
}

/// Judges a command of the checkout around this one, by what it would discard here.
pub fn admit_recursion(checkout: &mut Checkout, who: &Arc<Identity>, plan: &Plan) -> Result<()> {
    let Plan::Discards(reach, paths) = plan else {
        return Ok(());
    };
    discards::admit_plan(checkout, who, &mut GitRun::default(), *reach, paths)
}

fn plan_of(checkout: &Checkout, who: &Identity) -> Plan {
    match (&who.git, checkout.world.repository()) {
        (Some(git), Some(repository)) if !uses_another_tree(checkout, who) => {
            git.step.plan(&|word| repository.is_revision(word))
        }
        _ => Plan::Harmless,
    }
}

/// A program is writing a ref's new id to a file in git's folder.
pub fn admit_ref_write(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    bytes: &[u8],
) -> Result<Outcome> {
    let file = path.strip_prefix(".git").unwrap_or(path);
    let branch = checkout.git.position().branch.as_ref();
    let head = branch.map_or("HEAD".to_owned(), |it| format!("refs/heads/{it}"));
    for (name, commit) in written_refs(file, bytes) {
        if name == STASH {
            let shows_files =
                is_judged(checkout, who) && plan_of(checkout, who) == Plan::DiscardsUnnamed;
            stashes::admit_entry(checkout, who, &commit, shows_files)?;
        } else if checkout.git.position().commit.as_ref() == Some(&commit)
            || checkout.git.is_pulling(&commit)
        {
            continue;
        } else if name == head {
            commits::admit(checkout, who, &commit)?;
        } else if name == "HEAD" {
            commits::admit_content(checkout, who, &commit)?;
        } else if name.starts_with("refs/heads/") {
            commits::admit_on_other_branch(checkout, who, &commit)?;
        }
    }
    if !file.starts_with("refs") {
        checkout.git.note_head_written(&who.session);
    }
    Ok(Outcome::Proceed)
}

/// Comes after any change. A command that is through with the tree hears what it has cost.
pub fn follow(checkout: &mut Checkout, who: &Identity, has_let_go_of_index: bool) {
    let run = (who.git_process).and_then(|it| checkout.git_runs.by_process.get_mut(&it));
    let is_through =
        |run: &&mut GitRun| has_let_go_of_index || (!run.has_index_lock && run.expected.is_empty());
    if let Some(loss) = run.filter(is_through).and_then(|run| run.loss.take()) {
        discards::tell_of(checkout, who, &loss);
    }
}

/// Forgets the commands that have exited. One that was never told of a loss finds it in its inbox.
pub fn sweep(checkout: &mut Checkout) {
    let Checkout {
        git_runs, world, ..
    } = checkout;
    (git_runs.set_aside).take_if(|(hook, _)| !world.is_alive(*hook));
    let has_exited = |process: &Process, _: &mut GitRun| !world.is_alive(*process);
    let exited = git_runs.by_process.extract_if(has_exited);
    for (_, GitRun { loss, kept, .. }) in exited.collect::<Vec<_>>() {
        if let Some(loss) = loss {
            discards::notify_of(checkout, &loss);
        }
        (kept.iter()).for_each(|it| patches::notify_of(checkout, it));
    }
}

/// Whether the change gives up git's lock on the index, as git does once it has written all files.
pub fn lets_go_of_index(change: &Change) -> bool {
    matches!(change, Change::Remove { path } | Change::Rename { from: path, .. } if path == INDEX_LOCK)
}
