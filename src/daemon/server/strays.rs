//! Notices an agent that works in a workspace and reaches into another checkout of the repository: it
//! writes a file there, or runs source from there.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leasefs_api::ids::SessionId;
use leasefs_api::printable;
use leasefs_api::wording::workspaces::{foreign_source, stray_write};
use leasefs_engine::{CrossCheckoutChange, Input};
use leasefs_host::checkouts::WorkingTree;
use leasefs_host::policy::Mode;
use leasefs_host::sessions::{Identity, Origin, Program, tell};
use leasefs_host::treatment::is_inside_git;
use leasefs_host::workspace::{self, Worktree, source_of_bytecode};
use leasefs_mount::protocol::{Change, Outcome};

use super::engines::Engines;

/// Another mount may make a workspace unannounced.
const LIST_TRUSTED_FOR: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 10_000;
const LARGEST_COMPARED: u64 = 4 << 20;
/// Programs that read source to run or compile it, by name without a version.
const RUNNERS: [&str; 19] = [
    "python", "pypy", "node", "bun", "deno", "esbuild", "ruby", "php", "perl", "lua", "luajit",
    "java", "javac", "beam.smp", "dart", "rustc", "compile", "cc", "cc1plus",
];

#[derive(Default)]
pub struct Strays {
    /// The workspaces of each repository, by its common git folder.
    workspaces: HashMap<PathBuf, (Instant, Vec<Worktree>)>,
    /// The files that each session has been refused, and the folders in which it was refused a new one.
    refused: HashSet<(SessionId, PathBuf)>,
    /// The sessions that have been told of foreign source, and in which workspace.
    told: HashSet<(SessionId, PathBuf)>,
}

/// A file of another checkout, and its caller's workspace.
struct Stray {
    workspace: String,
    top: PathBuf,
    /// The same file in that workspace.
    meant: PathBuf,
}

impl Strays {
    pub fn forget_workspaces(&mut self) {
        self.workspaces.clear();
    }

    /// Refuses the first attempt at each file.
    pub fn judge(
        &mut self,
        engines: &mut Engines,
        who: &Arc<Identity>,
        program: &Program,
        change: &Change,
    ) -> Option<Outcome> {
        let (path, is_new) = match change {
            Change::Open(draft) if draft.is_new_file => (&draft.path, true),
            Change::Write(draft, _) | Change::Save(draft, ..) => (&draft.path, false),
            Change::Rename { to: path, .. } | Change::Remove { path } => (path, false),
            _ => return None,
        };
        let (path, policy) = (Path::new(path), engines.root().fleet.policy());
        // Git and leasefs say which checkout they mean.
        let is_deliberate = who.git.is_some() || who.program == "leasefs" || is_inside_git(path);
        if is_deliberate || policy.mode_of(&who.kind).unwrap_or(policy.mode) != Mode::Block {
            return None;
        }
        let stray = self.find(engines, who, program, path)?;
        // Each attempt at a save may have a temporary file with another name.
        let [file, folder] = [path, path.parent()?].map(|it| (who.session.clone(), it.to_owned()));
        if self.refused.contains(&folder) || self.refused.contains(&file) {
            return None;
        }
        if self.refused.len() >= MOST_REMEMBERED {
            self.refused.clear();
        }
        self.refused.insert(if is_new { folder } else { file });
        let shown = engines.opener.startup.mount_point.join(path);
        let (shown, meant) = (shown.as_path().into(), stray.meant.as_path().into());
        let refusal = stray_write(&stray.workspace, &shown, &meant, Timestamp::now());
        send(
            engines,
            who,
            &stray,
            CrossCheckoutChange::Refusal(refusal.into()),
        )
    }

    /// Tells a session once that a program of its has loaded source that is not its workspace's.
    pub fn note_read(
        &mut self,
        engines: &mut Engines,
        who: &Arc<Identity>,
        program: &Program,
        path: &Path,
    ) {
        let name = who
            .program
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if !RUNNERS.contains(&name) || is_inside_git(path) {
            return;
        }
        let path = source_of_bytecode(path).unwrap_or_else(|| path.to_owned());
        let stray = self.find(engines, who, program, &path);
        let Some(stray) =
            stray.filter(|_| !program.serves_every_chat(&engines.root().fleet.policy()))
        else {
            return;
        };
        let (key, shown) = (
            (who.session.clone(), stray.top.clone()),
            engines.opener.startup.mount_point.join(&path),
        );
        let text = |path: &Path| {
            let path = reach(engines, path);
            let is_small = fs::symlink_metadata(&path)
                .is_ok_and(|it| it.is_file() && it.len() <= LARGEST_COMPARED);
            is_small.then(|| fs::read(path).ok())?
        };
        if self.told.contains(&key)
            || !workspace::is_source(&path)
            || text(&shown) == text(&stray.meant)
        {
            return;
        }
        self.told.insert(key);
        let (shown, own) = (shown.as_path().into(), stray.meant.as_path().into());
        let notice = foreign_source(&printable(&who.program), &shown, &own);
        let line = format!("leasefs: {}.\n  next: {}", notice.detail, notice.action);
        if !(tell(who, &line) && who.is_shell_command) {
            send(engines, who, &stray, CrossCheckoutChange::Notice(notice));
        }
    }

    fn find(
        &mut self,
        engines: &Engines,
        who: &Identity,
        program: &Program,
        path: &Path,
    ) -> Option<Stray> {
        // A subagent may have a worktree of its own, and works from its parent's process.
        let is_subagent = who.chat_id.as_ref().is_some_and(|id| id.contains('/'));
        if !matches!(who.origin, Origin::Agent | Origin::Named) || is_subagent {
            return None;
        }
        let (tree, inside) = engines.checkouts.locate(path);
        let all = self.workspaces_of(engines, &tree)?;
        let around = |folder: PathBuf| all.iter().rfind(|it| folder.starts_with(&it.top));
        let home = (!all.is_empty()).then(|| folders_of(who, program).find_map(around))??;
        (home.top != engines.opener.startup.mount_point.join(&tree.top)).then(|| Stray {
            workspace: printable(home.record.as_ref().map_or("", |it| &it.name)),
            meant: home.top.join(inside),
            top: home.top.clone(),
        })
    }

    fn workspaces_of(&mut self, engines: &Engines, tree: &WorkingTree) -> Option<&[Worktree]> {
        let common_dir = tree.repo.as_ref()?.common_dir();
        let known = self.workspaces.get(common_dir);
        if known.is_none_or(|(at, _)| at.elapsed() > LIST_TRUSTED_FOR) {
            let mut all = workspace::worktrees(&reach(engines, common_dir));
            all.retain(|it| it.record.is_some());
            self.workspaces
                .insert(common_dir.to_owned(), (Instant::now(), all));
        }
        Some(&self.workspaces.get(common_dir)?.1)
    }
}

/// Where the program is, and where it and its ancestors in the session were started, nearest first.
fn folders_of<'a>(who: &'a Identity, program: &'a Program) -> impl Iterator<Item = PathBuf> + 'a {
    let name = program
        .lineage()
        .find_map(|it| it.variables.session.as_ref());
    let mut is_past_agent = false;
    let session = program.lineage().take_while(move |elder| match who.origin {
        Origin::Named => !elder.is_leasefs("run") && elder.variables.session.as_ref() == name,
        _ => !std::mem::replace(&mut is_past_agent, who.anchor == Some(elder.stat.process)),
    });
    let started = session.filter_map(|elder| elder.variables.directory.as_ref().map(PathBuf::from));
    program.directory_now().into_iter().chain(started)
}

/// The way to a path that stays beneath this mount.
fn reach(engines: &Engines, path: &Path) -> PathBuf {
    let startup = &engines.opener.startup;
    let inside =
        (path.strip_prefix(&startup.mount_point)).or_else(|_| path.strip_prefix(&startup.root));
    inside.map_or_else(|_| path.to_owned(), |inside| startup.backing.join(inside))
}

/// To the workspace's engine if it is in this mount, since the session asks `why` there.
fn send(
    engines: &mut Engines,
    who: &Arc<Identity>,
    stray: &Stray,
    what: CrossCheckoutChange,
) -> Option<Outcome> {
    let inside = stray.top.strip_prefix(&engines.opener.startup.mount_point);
    let tree = engines.checkouts.around(inside.unwrap_or(Path::new("")));
    engines.meet(&tree).ok()?;
    engines.handle(&tree.top, Input::CrossCheckoutChange(Arc::clone(who), what))
}
