//! Tells the removal of a whole nested checkout from that of its files, so that it is granted or
//! refused once, and leases nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use leasefs_api::RepoPath;
use leasefs_api::wording::nesting::Nested;
use leasefs_engine::{CrossCheckoutChange, Input, PeersFile, from_root};
use leasefs_host::checkouts::DOT_GIT;
use leasefs_host::sessions::{Identity, Process, Program};
use leasefs_mount::protocol::Outcome;

use super::engines::Engines;

/// The checkouts that a running process has been allowed to remove. Their `.git` may go first.
#[derive(Default)]
pub struct Removals(Vec<(Process, PathBuf)>);

impl Removals {
    /// `None` where `path` goes by itself, and is for its checkout to judge.
    pub fn judge(
        &mut self,
        engines: &mut Engines,
        who: &Arc<Identity>,
        program: Option<&Program>,
        path: &Path,
    ) -> Option<Outcome> {
        let (tree, inside) = engines.checkouts.locate(path);
        let top = &tree.top;
        let is_its_git = inside == Path::new(DOT_GIT) || path == top.join(".git/HEAD");
        let is_allowed = self.0.iter().any(|(process, removed)| {
            let is_left_over = path.starts_with(removed) && removed.starts_with(top);
            *process == who.process && (removed == top || is_left_over)
        });
        if !is_allowed {
            let is_whole =
                || is_its_git || program.is_some_and(|it| removes(engines, who, it, top));
            // The mount's own checkout can go only if it is a linked worktree.
            let can_go = !top.as_os_str().is_empty() || (is_its_git && tree.is_linked_worktree());
            if !can_go || !is_whole() {
                return None;
            }
            if let Err(errno) = admit(engines, who, top) {
                return Some(Outcome::Fail(errno));
            }
            self.0.retain(|(process, _)| process.is_alive());
            self.0.push((who.process, top.clone()));
        }
        match (is_its_git, top.as_os_str().is_empty()) {
            (true, true) => drop(engines.handle(top, Input::Gone)),
            (true, false) => engines.close(top, Input::Gone),
            (false, _) => {}
        }
        Some(Outcome::Proceed)
    }

    /// The process has gone on to other things.
    pub fn end(&mut self, process: Process) {
        self.0.retain(|(remover, _)| *remover != process);
    }
}

/// Whether the command line says that the checkout goes. Any other program shows that only when it
/// comes to `.git`.
fn removes(engines: &Engines, who: &Identity, program: &Program, top: &Path) -> bool {
    let point = &*engines.opener.startup.mount_point;
    let arguments = program.arguments.get(1..).unwrap_or_default();
    let names_it = |directory: PathBuf| {
        let named = |word| from_root(&directory.join(word), [point; 2], Path::new(""));
        (arguments.iter().filter_map(named)).any(|folder| top.starts_with(folder))
    };
    match who.git.as_ref().map(|git| git.step.subcommand.as_str()) {
        Some("worktree") => arguments.iter().any(|word| word == "remove"),
        // From outside, these take a repository whole or not at all.
        Some("clean" | "rm" | "submodule--helper") => {
            (program.directory_now()).is_some_and(|it| !it.starts_with(point.join(top)))
        }
        _ => who.program == "rm" && program.directory_now().is_some_and(names_it),
    }
}

/// Where it is not refused, a copy of peers' work is kept.
fn admit(engines: &mut Engines, who: &Arc<Identity>, top: &Path) -> Result<(), i32> {
    let whole = Input::CrossCheckoutChange(Arc::clone(who), CrossCheckoutChange::Removal);
    if let Some(Outcome::Fail(errno)) = engines.handle(top, whole) {
        return Err(errno);
    }
    let opened = engines.open.get_mut(top);
    let files = opened.map_or_else(Vec::new, |it| it.engine.borrow_mut().work_of_peers(who));
    if files.is_empty() {
        return Ok(());
    }
    let owners = BTreeSet::from_iter(files.iter().flat_map(|it| &it.owners));
    let (top, owners) = (&RepoPath::from(top), &Vec::from_iter(owners));
    let copies = engines.opener.folder_for_copies(top);
    let kept = copies.and_then(|folder| copy(&files, &folder).map(|()| RepoPath(folder)));
    let text = match &kept {
        Ok(copies) => Nested::WorkKept(top, owners, copies).to_string(),
        Err(error) => Nested::WorkNotKept(top, owners, &error.to_string()).to_string(),
    };
    engines.say(who, &text);
    (kept.map(drop)).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO))
}

fn copy(files: &[PeersFile], folder: &Path) -> io::Result<()> {
    files.iter().try_for_each(|file| {
        let copy = folder.join(&file.path);
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        fs::write(copy, &*file.text)
    })
}
