//! The one place that decides what git may do to peers' uncommitted work, stash entries and commits.
//!
//! A command is judged where a failure leaves git whole:
//!
//! | When | What | File |
//! |---|---|---|
//! | Its first change, which is a lock | All that its plan would discard, or take off the stash | `discards`, `stashes` |
//! | Each file that it replaces | What the plan did not show | `discards`, `patches` |
//! | Its write of a ref's new id | The commit, whoever made it | `commits`, `history` |

mod commits;
mod discards;
mod history;
mod patches;
mod runs;
mod stashes;

use std::path::Path;
use std::sync::Arc;

use leasefs_authorship::How;
use leasefs_host::git::{Plan, STASH, written_refs};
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

/// Comes before any change. Gives an outcome where the caller has had its explanation already.
pub fn admit(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    change: &Change,
) -> Result<Option<Outcome>> {
    let (Some(process), Some(path)) = (who.git_process, change.paths().pop()) else {
        return Ok(None);
    };
    if !is_judged(checkout, who) {
        admit_plan(checkout, who, process, path)?;
    }
    let run = checkout.git_runs.by_process.entry(process).or_default();
    let takes_lock = matches!(change, Change::OpenInPlace { .. });
    if run.ruling == Ruling::Refused && (takes_lock || !is_inside_git(path)) {
        return Ok(Some(Outcome::Fail(libc::EACCES)));
    }
    if change.paths().contains(&Path::new(INDEX_LOCK)) {
        run.has_index_lock = takes_lock;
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
    match who.git.iter().any(|git| git.subcommand == "apply") {
        true => patches::admit(checkout, who, process, change),
        false => Ok(None),
    }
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
    let mut folders = path.ancestors().skip(1).filter(|it| it.parent().is_some());
    let is_nested = folders.any(|it| checkout.world.kind(&it.join(".git")).is_some());
    let mut run = GitRun::default();
    // The last engine let it begin, and a refusal now would leave the file missing.
    let remover =
        (checkout.file_states.deleted(path)).and_then(|it| it.removal.details.who.as_ref());
    if remover.is_some_and(|remover| remover.process == who.process) {
        run.ruling = Ruling::Admitted;
        checkout.git_runs.by_process.insert(process, run);
        return Ok(());
    }
    let admitted = match plan_of(checkout, who) {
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
        (Some(git), Some(repository)) => git.step.plan(&|word| repository.is_revision(word)),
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
        } else if name == head && checkout.git.position().commit.as_ref() != Some(&commit) {
            commits::admit(checkout, who, &commit)?;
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
