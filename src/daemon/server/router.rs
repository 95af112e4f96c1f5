//! Takes each input to the engine of the checkout that it is about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_engine::{CrossCheckoutChange, Input, Kind, World, report};
use leasefs_host::checkouts::{DOT_GIT, WorkingTree};
use leasefs_host::sessions::{Identity, Program};
use leasefs_host::treatment::{INDEX_LOCK, is_inside_git};
use leasefs_host::workspace::{Record, source_of_bytecode};
use leasefs_mount::protocol::{Change, Draft, Event, Outcome, RawPath, Receipt, Request};

use super::engines::Engines;
use super::removal::Removals;
use super::strays::Strays;
use super::{commands, paths, renames};

pub struct Router {
    pub engines: Engines,
    removals: Removals,
    strays: Strays,
}

impl Router {
    pub fn new(engines: Engines) -> Self {
        Self {
            engines,
            removals: Removals::default(),
            strays: Strays::default(),
        }
    }

    /// Paths and receipts are the front's. `program` is the caller's.
    pub fn handle(&mut self, input: Input, program: Option<&Program>) -> Option<Outcome> {
        let engines = &mut self.engines;
        match input {
            Input::Change(who, change) => return self.change(who, change, program),
            Input::Request(request) => return commands::answer(engines, *request),
            Input::Event {
                who,
                event: Event::Applied(receipt),
                ..
            } => applied(engines, &who, receipt),
            Input::Event {
                who,
                mut event,
                repeats,
            } => {
                match (&event, program) {
                    (Event::Read { path }, Some(program)) => {
                        self.strays.note_read(engines, &who, program, path.as_ref());
                        if source_of_bytecode(path.as_ref()).is_some() {
                            return None;
                        }
                    }
                    (Event::Touched { path }, _)
                        if Path::new(path).ends_with(Record::FILE_NAME) =>
                    {
                        self.strays.forget_workspaces();
                    }
                    _ => {}
                }
                tell_others(engines, &who, &event);
                let top = enter(engines, paths::of_event(&mut event)?, None);
                let input = Input::Event {
                    who,
                    event,
                    repeats,
                };
                engines.handle(&report("taking in an event", top)??, input);
            }
            Input::Tick => engines.handle_everywhere(|| Input::Tick),
            Input::PolicyChanged => engines.handle_everywhere(|| Input::PolicyChanged),
            Input::Stop => engines.handle_everywhere(|| Input::Stop),
            Input::CrossCheckoutChange(..) | Input::Gone => {}
        }
        None
    }

    fn change(
        &mut self,
        who: Arc<Identity>,
        mut change: Change,
        program: Option<&Program>,
    ) -> Option<Outcome> {
        let engines = &mut self.engines;
        if !matches!(change, Change::Remove { .. }) {
            self.removals.end(who.process);
        }
        if let Some(refusal) = program.and_then(|it| self.strays.judge(engines, &who, it, &change))
        {
            return Some(refusal);
        }
        match &mut change {
            &mut Change::Failed {
                receipt,
                applied,
                errno,
            } => {
                let granted = engines.granted.remove(&receipt).unwrap_or_default();
                return Some(renames::fail(engines, &who, granted, applied, errno));
            }
            Change::Request { turns, .. } => return chores(engines, who, turns),
            Change::Remove { path } => {
                let outcome = self.removals.judge(engines, &who, program, path.as_ref());
                if outcome.is_some() {
                    return outcome;
                }
            }
            Change::OpenInPlace { path } if engines.open.len() > 1 => {
                if let Some(refusal) = ask_submodules(engines, &who, path.as_ref()) {
                    return Some(refusal);
                }
            }
            Change::Rename { from, to } => {
                let ends = [Path::new(from), Path::new(to)];
                let is_folder = engines.opener.world().kind(ends[0]) == Some(Kind::Folder);
                let [one, other] = ends.map(|it| engines.checkouts.locate(it).0);
                if !ends.into_iter().any(is_inside_git) && (is_folder || one.top != other.top) {
                    return Some(renames::rename(engines, &who, ends, is_folder));
                }
                if let Ok(None) = enter(engines, from, program) {
                    return Some(Outcome::Proceed);
                }
            }
            _ => {}
        }
        match enter(engines, paths::of_change(&mut change)?, program) {
            Ok(Some(top)) => engines.ask(&top, Input::Change(who, change)),
            Ok(None) => Some(Outcome::Proceed),
            Err(problem) => {
                engines.say(&who, &problem);
                Some(Outcome::Fail(libc::EIO))
            }
        }
    }
}

/// A git that is about to go into submodules is judged by them too, as it locks the outer index.
fn ask_submodules(engines: &mut Engines, who: &Arc<Identity>, path: &Path) -> Option<Outcome> {
    let (tree, inside) = engines.checkouts.locate(path);
    let (git, repo) = (who.git.as_ref()?, tree.repo.as_ref()?);
    if inside != Path::new(INDEX_LOCK) || !git.step.recurses(repo.recurses()) {
        return None;
    }
    let mut submodules = engines.within(&tree.top);
    submodules.retain(|top| engines.checkouts.is_submodule_of(top, &tree.top));
    submodules.into_iter().find_map(|top| {
        let plan = git.step.plan(&|word| repo.is_revision(word));
        let input =
            Input::CrossCheckoutChange(Arc::clone(who), CrossCheckoutChange::Recursion(plan));
        (engines.handle(&top, input)).filter(|outcome| *outcome != Outcome::Proceed)
    })
}

/// Makes `path` one of its checkout, and gives that one's top. A repository in which only git has
/// been at work so far needs no engine.
fn enter(
    engines: &mut Engines,
    path: &mut RawPath,
    program: Option<&Program>,
) -> Result<Option<PathBuf>, String> {
    let (tree, inside) = engines.checkouts.locate(path.as_ref());
    let of_worktree = program.and_then(|it| shared_with_worktree(engines, path.as_ref(), it));
    let (tree, inside) = of_worktree.unwrap_or((tree, inside.into_owned()));
    if !tree.has_index() && is_inside_git(&inside) && !engines.open.contains_key(&tree.top) {
        return Ok(None);
    }
    engines.meet(&tree)?;
    *path = inside.into();
    Ok(Some(tree.top.clone()))
}

/// Worktrees share their refs. A branch belongs to the one that is on it, and any other ref to the
/// one that git runs in.
fn shared_with_worktree(
    engines: &Engines,
    path: &Path,
    program: &Program,
) -> Option<(Arc<WorkingTree>, PathBuf)> {
    if engines.open.len() == 1 || !is_inside_git(path) {
        return None;
    }
    let startup = &engines.opener.startup;
    let in_common_dir = |tree: &WorkingTree| {
        let common_dir = tree.repo.as_ref()?.common_dir();
        (path.strip_prefix(common_dir.strip_prefix(&startup.root).ok()?)).ok()
    };
    let is_on_it = |tree: &Arc<WorkingTree>| {
        let name = in_common_dir(tree)?.to_str()?.strip_prefix("refs/heads/")?;
        Some(name.strip_suffix(".lock")? == tree.repo.as_ref()?.head().branch?)
    };
    let mut trees = engines.open.values().map(|it| Arc::clone(&it.tree));
    let tree = trees.find(|it| is_on_it(it) == Some(true)).or_else(|| {
        let directory = program.directory_now()?;
        Some((engines.checkouts).around(directory.strip_prefix(&startup.mount_point).ok()?))
    })?;
    let rest = in_common_dir(&tree)?;
    let is_shared = ["refs", "logs/refs", "reftable"]
        .iter()
        .any(|folder| rest.starts_with(folder));
    is_shared.then(|| (tree, Path::new(DOT_GIT).join(rest)))
}

/// What an event means for checkouts other than its path's.
fn tell_others(engines: &mut Engines, who: &Arc<Identity>, event: &Event) {
    match event {
        Event::Touched { path } => {
            engines.checkouts.changed(path.as_ref(), false);
            // A clone's `.git` also goes for a moment when it becomes a submodule.
            let top = Path::new(path)
                .parent()
                .filter(|_| Path::new(path).ends_with(DOT_GIT));
            let opened = top.and_then(|top| engines.open.get(top));
            if opened.is_some_and(|it| it.tree.is_linked_worktree()) {
                engines.close_missing();
            }
        }
        Event::Bypassed { path } => {
            let path = Path::new(path);
            let kind = engines.opener.world().kind(path);
            let may_be_folder = matches!(kind, None | Some(Kind::Folder)) && !is_inside_git(path);
            engines.checkouts.changed(path, may_be_folder);
            let inside = engines.within(path).into_iter();
            for top in inside.filter(|top| !top.as_os_str().is_empty()) {
                let path = RawPath::new();
                engines.tell(&top, who, Event::Bypassed { path });
            }
        }
        // A rename may have taken the open file from one to another.
        Event::Closed(draft) if engines.open.len() > 1 => {
            let own = engines.checkouts.locate(draft.path.as_ref()).0;
            let tops = engines.within(Path::new("")).into_iter();
            let has_it = |top: &PathBuf| engines.open[top].engine.borrow().has_open(draft.id);
            for top in Vec::from_iter(tops.filter(|top| *top != own.top && has_it(top))) {
                let draft = Draft {
                    is_new_file: false,
                    ..draft.clone()
                };
                engines.tell(&top, who, Event::Closed(draft));
            }
        }
        _ => {}
    }
}

fn applied(engines: &mut Engines, who: &Arc<Identity>, receipt: Receipt) {
    let granted = engines.granted.remove(&receipt).unwrap_or_default();
    if granted.folder.is_some() {
        engines.checkouts.forget_rules();
    }
    for (top, receipt) in granted.receipts {
        engines.tell(&top, who, Event::Applied(receipt));
    }
    if let Some([from, to]) = granted.folder {
        renames::follow(engines, &from, &to);
    }
}

/// One engine at a time. Any other that has files to put back wakes the front again.
fn chores(engines: &mut Engines, who: Arc<Identity>, turns: &[RawPath]) -> Option<Outcome> {
    let waker = engines.open.iter().find(|(_, it)| it.has_edits);
    let top = waker.map(|(top, _)| top.clone()).unwrap_or_default();
    let turns = paths::within(&top, turns).into_iter().map(Into::into);
    let change = Change::Request {
        request: Request::RestoreFiles,
        turns: turns.collect(),
    };
    engines.ask(&top, Input::Change(who, change))
}
