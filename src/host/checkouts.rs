//! Which checkout a path of the mount belongs to. The front and the engine each keep their own answer.
//!
//! A folder with a `.git` is a checkout, unless the one around it tracks files in it, or ignores it
//! and is another repository. Once met, it stays one for as long as its `.git` is there.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use leasefs_mount::{Disk, Treatment};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::git::{Ignores, Repo, Served};
use crate::policy::Policy;
use crate::treatment::{self, holds_rules, is_inside_git};
use crate::workspace;

pub const DOT_GIT: &str = ".git";
const FOLDER_LIMIT: usize = 20_000;

/// One checkout's place in the mount, and what git says of its files.
pub struct WorkingTree {
    /// From the mount's root.
    pub top: PathBuf,
    pub repo: Option<Arc<Repo>>,
    pub ignores: Ignores,
    /// From the mount's root, where that is inside the mount and not the checkout's own `.git`.
    git_dir: Option<PathBuf>,
    index: Mutex<Option<u64>>,
    has_had_index: AtomicBool,
}

impl WorkingTree {
    fn new(served: &Served, top: &Path, repo: Option<Repo>) -> Self {
        let is_nested = !top.as_os_str().is_empty();
        let git_dir = (repo.as_ref().filter(|_| is_nested))
            .and_then(|repo| repo.git_dir().strip_prefix(&served.root).ok())
            .filter(|git_dir| is_inside_git(git_dir) && !git_dir.starts_with(top));
        Self {
            top: top.to_owned(),
            git_dir: git_dir.map(Path::to_owned),
            ignores: Ignores::new(&served.backing.join(top), repo.as_ref()),
            repo: repo.map(Arc::new),
            index: Mutex::default(),
            has_had_index: AtomicBool::new(!is_nested),
        }
    }

    /// False in a nested repository into which git has yet to check out or add anything.
    pub fn has_index(&self) -> bool {
        let had = || self.has_had_index.load(Ordering::Relaxed);
        if !had() && self.repo.iter().any(|repo| repo.has_file("index")) {
            self.has_had_index.store(true, Ordering::Relaxed);
        }
        had()
    }

    /// `git clone` or `git worktree add` is writing its files, which are nobody's work.
    fn is_being_filled(&self) -> bool {
        !self.has_index() && self.repo.iter().any(|repo| repo.has_file("index.lock"))
    }

    pub fn is_linked_worktree(&self) -> bool {
        (self.repo.iter()).any(|repo| repo.git_dir() != repo.common_dir())
    }

    /// Tells whether it had changed.
    fn follow_index(&self) -> bool {
        let Some(repo) = &self.repo else { return false };
        let stamp = Some(repo.index_stamp());
        let has_changed = std::mem::replace(&mut *self.index.lock(), stamp) != stamp;
        if has_changed {
            match repo.tracked() {
                Ok(tracked) => self.ignores.set_tracked(tracked),
                Err(error) => tracing::warn!("cannot list the tracked files: {error}"),
            }
        }
        has_changed
    }
}

type Folders = RwLock<FxHashMap<OsString, Arc<WorkingTree>>>;

pub struct Checkouts {
    served: Served,
    disk: Disk,
    root: Arc<WorkingTree>,
    nested: RwLock<BTreeMap<PathBuf, Arc<WorkingTree>>>,
    /// Replaced whole, so that a slow reader cannot put an outdated answer back.
    folders: RwLock<Arc<Folders>>,
}

impl Checkouts {
    /// No file counts as tracked before the first [`Self::follow`].
    pub fn new(root: &Path, mount_point: &Path, disk: Disk) -> Self {
        let served = Served {
            root: root.to_owned(),
            mount_point: mount_point.to_owned(),
            backing: disk.proc_path(),
        };
        let repo = Repo::discover(root, &served.backing);
        Self {
            root: WorkingTree::new(&served, Path::new(""), repo).into(),
            nested: RwLock::default(),
            folders: RwLock::default(),
            served,
            disk,
        }
    }

    pub fn root(&self) -> &Arc<WorkingTree> {
        &self.root
    }

    /// The checkout that `folder` is the top of, or else inside.
    pub fn around(&self, folder: &Path) -> Arc<WorkingTree> {
        let folders = Arc::clone(&self.folders.read());
        self.resolve(&folders, folder).0
    }

    /// A file's checkout, and its path from there. A checkout's git folder is always its `.git`.
    pub fn locate<'a>(&self, path: &'a Path) -> (Arc<WorkingTree>, Cow<'a, Path>) {
        if is_inside_git(path) {
            let nested = self.nested.read();
            let owners = nested.values().filter_map(|tree| {
                let rest = path.strip_prefix(tree.git_dir.as_ref()?).ok()?;
                Some((tree, rest))
            });
            if let Some((tree, rest)) = owners.min_by_key(|(_, rest)| rest.as_os_str().len()) {
                return (Arc::clone(tree), Path::new(DOT_GIT).join(rest).into());
            }
        }
        let tree = self.around(path.parent().unwrap_or(path));
        let inside = path.strip_prefix(&tree.top).unwrap_or(path);
        (tree, inside.into())
    }

    pub fn treatment(&self, path: &Path, is_dir: bool, policy: &Policy) -> Treatment {
        if workspace::is_internal(path) {
            return Treatment::Free;
        }
        let (tree, inside) = self.locate(path);
        let treatment = treatment::treatment(&inside, is_dir, policy, &tree.ignores);
        let is_in_git = || is_inside_git(&inside);
        let is_in_a_worktrees_git =
            || tree.git_dir.is_some() && tree.is_linked_worktree() && is_in_git();
        match treatment {
            _ if !policy.enabled => treatment,
            Treatment::Free if is_dir && self.around(path).top == path => Treatment::Drafted,
            // `git worktree remove` empties that folder even after it has been refused a file.
            Treatment::Free if !is_dir && is_in_a_worktrees_git() => Treatment::InPlace,
            _ if !is_dir && tree.is_being_filled() && !is_in_git() => Treatment::Free,
            _ => treatment,
        }
    }

    pub fn is_governed(&self, path: &Path, policy: &Policy) -> bool {
        !is_inside_git(path) && self.treatment(path, false, policy) != Treatment::Free
    }

    /// Something was put at `path`, or taken from there.
    pub fn changed(&self, path: &Path, is_dir: bool) {
        if is_dir || holds_rules(&self.locate(path).1) {
            self.forget_rules();
        } else if path.ends_with(DOT_GIT) || path.ends_with(".git/HEAD") {
            self.forget_folders();
        }
        if let Some(top) = path.parent().filter(|_| path.ends_with(DOT_GIT)) {
            self.forget_if_relinked(top);
        }
    }

    /// `git submodule absorbgitdirs` and `git worktree repair` give a checkout another git folder.
    fn forget_if_relinked(&self, top: &Path) {
        let known = self.nested.read().get(top).and_then(|it| it.repo.clone());
        let is_relinked = |old: Arc<Repo>| {
            Repo::nested(&self.served, top).is_some_and(|new| new.git_dir() != old.git_dir())
        };
        if known.is_some_and(is_relinked) {
            self.forget(top);
        }
    }

    pub fn forget_rules(&self) {
        self.all().for_each(|tree| tree.ignores.forget_rules());
        self.forget_folders();
    }

    /// Takes in what changes unannounced: each checkout's index, and whether it is still there.
    pub fn follow(&self) {
        if self.all().filter(|tree| tree.follow_index()).count() > 0 {
            self.forget_folders();
        }
        self.forget_missing();
    }

    /// As [`Self::follow_outer_rules`], for the files that bear on the mount's own checkout. Its
    /// workspaces share those, so this costs the same however many there are.
    pub fn follow_shared_rules(&self) {
        if self.root.ignores.forget_outer_rules_if_changed() {
            self.forget_folders();
            self.follow_outer_rules();
        }
    }

    pub fn follow_outer_rules(&self) {
        let has_changed = |tree: &Arc<WorkingTree>| tree.ignores.forget_outer_rules_if_changed();
        if self.all().filter(has_changed).count() > 0 {
            self.forget_folders();
        }
    }

    /// The folder is a checkout again only if it is found to be a whole one.
    pub fn forget(&self, top: &Path) {
        self.nested.write().remove(top);
        self.forget_folders();
    }

    /// At any depth.
    pub fn is_submodule_of(&self, top: &Path, outer: &Path) -> bool {
        let Some(folder) = top.parent().filter(|_| top != outer) else {
            return false;
        };
        let around = self.around(folder);
        (top.strip_prefix(&around.top)).is_ok_and(|inside| around.ignores.is_tracked(inside))
            && (around.top == outer || self.is_submodule_of(&around.top, outer))
    }

    pub fn has_git(&self, folder: &Path) -> bool {
        self.disk.metadata(&folder.join(DOT_GIT)).is_ok()
    }

    fn all(&self) -> impl Iterator<Item = Arc<WorkingTree>> {
        let nested: Vec<_> = self.nested.read().values().cloned().collect();
        iter::once(Arc::clone(&self.root)).chain(nested)
    }

    fn forget_missing(&self) {
        for tree in self.all().skip(1).filter(|tree| !self.has_git(&tree.top)) {
            self.forget(&tree.top);
        }
    }

    fn forget_folders(&self) {
        *self.folders.write() = Arc::default();
    }

    /// Also tells whether the answer will last, which it may not beneath a `.git` that is half made.
    fn resolve(&self, folders: &Folders, folder: &Path) -> (Arc<WorkingTree>, bool) {
        let Some(parent) = folder.parent() else {
            return (Arc::clone(&self.root), true);
        };
        if let Some(known) = folders.read().get(folder.as_os_str()) {
            return (Arc::clone(known), true);
        }
        let (mut tree, mut will_last) = self.resolve(folders, parent);
        if !is_inside_git(folder) && !workspace::is_internal(folder) && self.has_git(folder) {
            match self.checkout_at(folder, &tree) {
                Some(found) => tree = found,
                None => will_last = false,
            }
        }
        if will_last {
            let mut folders = folders.write();
            if folders.len() >= FOLDER_LIMIT {
                folders.clear();
            }
            folders.insert(folder.into(), Arc::clone(&tree));
        }
        (tree, will_last)
    }

    /// The checkout of a folder that has a `.git`. `None` while that leads to no repository.
    fn checkout_at(&self, top: &Path, outer: &Arc<WorkingTree>) -> Option<Arc<WorkingTree>> {
        let inside = top.strip_prefix(&outer.top).ok()?;
        let is_ignored = outer.ignores.is_ignored(inside, true);
        let is_clone = || (self.disk.metadata(&top.join(DOT_GIT))).is_ok_and(|it| it.is_dir());
        if outer.ignores.holds_tracked(inside) || (is_ignored && is_clone()) {
            return Some(Arc::clone(outer));
        }
        let known = self.nested.read().get(top).cloned();
        let tree = known.or_else(|| {
            let repo = Repo::nested(&self.served, top)?;
            Some(WorkingTree::new(&self.served, top, Some(repo)).into())
        })?;
        let common_dir = tree.repo.as_deref().map(Repo::common_dir);
        let is_ours = |ours: &WorkingTree| ours.repo.as_deref().map(Repo::common_dir) == common_dir;
        if is_ignored && !is_ours(outer) && !is_ours(&self.root) {
            return Some(Arc::clone(outer));
        }
        tree.follow_index();
        let mut nested = self.nested.write();
        Some(Arc::clone(nested.entry(top.to_owned()).or_insert(tree)))
    }
}
