//! Keeps the commands that run in a view out of the real checkouts, where no private mount does.
//!
//! They may change nothing outside the views. They may not read a governed file that has another
//! text in their view, or a test could pass on a peer's code.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leasefs_api::RepoPath;
use leasefs_host::sessions::{Process, Program, resolve, tell};
use leasefs_host::treatment::is_inside_git;
use leasefs_host::views::{CHECKOUT, FENCE, FENCE_EXCEPT_GIT, TREE};
use leasefs_host::workspace::{VIEWS, is_internal};
use leasefs_mount::Disk;
use parking_lot::{Mutex, RwLock};

use super::rules::Rules;

const PRUNE_EVERY: Duration = Duration::from_secs(1);
/// A command is told about this many files.
const MOST_TOLD: usize = 5;
/// Cargo reads this in every folder above a package, only to see whether that is a workspace's root.
const READ_FROM_BELOW: &str = "Cargo.toml";

struct Fence {
    /// All of the command's processes are its descendants.
    supervisor: Process,
    checkout: PathBuf,
    tree: PathBuf,
    allows_git: bool,
    told: Mutex<HashSet<PathBuf>>,
}

pub struct Fences {
    disk: Disk,
    rules: Arc<Rules>,
    all: RwLock<Vec<Arc<Fence>>>,
    pruned: Mutex<Instant>,
}

impl Fences {
    pub fn new(disk: Disk, rules: Arc<Rules>) -> Self {
        Self {
            disk,
            rules,
            all: RwLock::default(),
            pruned: Mutex::new(Instant::now()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.read().is_empty()
    }

    /// A program has opened `path` to read, which is how a supervisor asks for a fence.
    pub fn note_read(&self, path: &Path, program: impl FnOnce() -> Option<Arc<Program>>) {
        let allows_git = path.ends_with(FENCE_EXCEPT_GIT);
        let slot = path
            .parent()
            .filter(|_| allows_git || path.ends_with(FENCE));
        if let Some(slot) = slot.filter(|it| it.ancestors().nth(2) == Some(Path::new(VIEWS)))
            && let Ok(checkout) = self.read(&slot.join(CHECKOUT))
            && let Some(program) = program()
        {
            self.all.write().push(Arc::new(Fence {
                supervisor: program.stat.process,
                checkout: OsString::from_vec(checkout).into(),
                tree: slot.join(TREE),
                allows_git,
                told: Mutex::default(),
            }));
        }
    }

    pub fn allows(
        &self,
        path: &Path,
        is_change: bool,
        program: impl FnOnce() -> Option<Arc<Program>>,
    ) -> bool {
        self.prune();
        if is_internal(path) || !(is_change || self.rules.is_governed(path)) {
            return true;
        }
        let Some(program) = program() else {
            return true;
        };
        let is_around = |fence: &&Arc<Fence>| {
            program
                .lineage()
                .skip(1)
                .any(|it| it.stat.process == fence.supervisor)
        };
        let Some(fence) = self.all.read().iter().find(is_around).cloned() else {
            return true;
        };
        let problem = match is_change {
            // Git only renews the times of objects that it borrows, and manages without.
            true if path.starts_with(".git/objects") => return fence.allows_git,
            true if fence.allows_git && is_inside_git(path) => return true,
            true => "may not change",
            false if path == Path::new(READ_FROM_BELOW) || self.is_as_in_view(&fence, path) => {
                return true;
            }
            false => "has another version of",
        };
        let mut told = fence.told.lock();
        if told.len() < MOST_TOLD && told.insert(path.to_owned()) {
            let text = format!(
                "leasefs: refused: this command runs in a scratch workspace, and {problem} the real \
                 checkout's {}. Name the file by a path from the working directory.",
                RepoPath::from(path)
            );
            tell(&resolve(&program, &self.rules.policy()), &text);
        }
        false
    }

    fn is_as_in_view(&self, fence: &Fence, path: &Path) -> bool {
        let in_view = match path.strip_prefix(&fence.checkout) {
            Ok(inside) => fence.tree.join(inside),
            Err(_) => fence.tree.join(self.rules.in_its_checkout(path)),
        };
        let size = |path| self.disk.metadata(path).ok().map(|it| it.len());
        size(path) == size(&in_view) && self.read(path).ok() == self.read(&in_view).ok()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.disk.open_file(path)?.read_to_end(&mut text)?;
        Ok(text)
    }

    fn prune(&self) {
        if let Some(mut pruned) = self
            .pruned
            .try_lock()
            .filter(|it| it.elapsed() >= PRUNE_EVERY)
        {
            *pruned = Instant::now();
            self.all.write().retain(|it| it.supervisor.is_alive());
        }
    }
}
