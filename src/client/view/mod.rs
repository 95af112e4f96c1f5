//! A private view of the checkout: a commit, some files on top of it, and the ignored files. It
//! holds still while peers save, and what is written in it goes nowhere.
//!
//! ```text
//! scratch    the files on top, and all that is written        this view's alone
//! snapshot   a recent commit's files, with the tree's times   shared, and never changed
//! mount      the ignored files; a peer's new files are hidden
//! ```
//!
//! These are the layers of an overlay at the checkout's own path. Where the system allows none, the
//! view is a copy somewhere else.
//!
//! Build tools go by times. A file keeps the tree's time only while it has the tree's text, so what
//! was built from that text is reused, and what was built from a peer's is not.

mod overlay;
mod scratch;
mod screen;
mod snapshot;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use leasefs_api::{Content, Failure, FileChange, RepoPath};
use leasefs_host::folders::state_home;

use super::files::{self, Files, Modified};
use super::git::{Git, Repository};
use crate::diagnostics::warn;
use overlay::Overlay;
use scratch::Scratch;
use screen::Screen;
use snapshot::{Snapshot, Survey};

pub enum Shows<'a> {
    /// The commit and these files.
    Work(&'a Files),
    /// As `Work`, with the real `.git`, so that a commit can be made there.
    Commit(&'a Files),
    /// The tree as it is now.
    Tree,
}

/// The fields end in this order.
pub struct View {
    _screen: Option<Screen>,
    overlay: Option<Overlay>,
    snapshot: Snapshot,
    _scratch: Scratch,
    root: PathBuf,
    /// Where it differs from the snapshot.
    on_top: Files,
    /// By the filesystem's clock.
    opened: Modified,
}

fn failed(error: io::Error) -> Failure {
    Failure::Error(format!(
        "cannot set up a private view of the checkout: {error}; check the free space, or set LEASEFS_HOME"
    ))
}

/// Frees the disk that a checkout's views have kept for the next one.
pub fn discard_snapshot(tree: &Path) -> io::Result<()> {
    let home = state_home()?.join("views").join(scratch::name(tree));
    let _lock = scratch::lock(&home)?;
    Snapshot::discard(&home)
}

impl View {
    /// The process must have one thread. From here until the view is dropped, it and its children
    /// may find the view at the mount's path, and so cannot reach the engine.
    pub fn open(tree: &Path, commit: Option<&str>, shows: Shows) -> Result<Self, Failure> {
        let home = scratch::home(tree).map_err(failed)?;
        let added: Vec<_> = match shows {
            Shows::Work(work) | Shows::Commit(work) => work.keys().map(PathBuf::as_path).collect(),
            Shows::Tree => Vec::new(),
        };
        let (snapshot, screen, survey) = Snapshot::for_commit(&home, tree, commit, &added)?;
        let scratch = Scratch::make(&home).map_err(failed)?;
        let opened = files::modified(scratch.path()).unwrap_or_default();
        let on_top = on_top(tree, commit, &snapshot, survey, &shows)?;
        let times: Vec<_> = (on_top.iter())
            .filter_map(|(path, it)| Some((path, time_for(&tree.join(path), it.as_ref()?, opened))))
            .collect();

        let shares_git = matches!(shows, Shows::Commit(_));
        let (overlay, root) = match Overlay::mount(tree, &snapshot.root(), &scratch, shares_git) {
            Ok(overlay) => (Some(overlay), tree.to_owned()),
            Err(error) => {
                let root = scratch.path().join("copy");
                warn(format_args!(
                    "this system allows no private mount ({error}), so this runs in a copy, which is \
                     slower and has another path. What names {} by its path, as an editable install \
                     does, still finds the shared tree",
                    RepoPath::from(tree)
                ));
                copy(tree, &snapshot, &root, shares_git)?;
                (None, root)
            }
        };
        files::write_all(&root, &on_top).map_err(failed)?;
        for (path, time) in times {
            files::set_modified(&root.join(path), time).map_err(failed)?;
        }
        let own_layers = |overlay: &Overlay| [overlay.upper().to_owned(), snapshot.root()];
        let screen = overlay
            .as_ref()
            .map(|it| screen.raise(&root, own_layers(it)));
        Ok(Self {
            _screen: screen.transpose().map_err(failed)?,
            overlay,
            snapshot,
            _scratch: scratch,
            root,
            on_top,
            opened,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A submodule or other inner repository whose files were changed. `into_changes` omits those.
    pub fn changed_repository(&self) -> Option<PathBuf> {
        let written = self.overlay.as_ref()?.upper();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let (here, written) = (self.root.join(&folder), written.join(&folder));
            if here != self.root && here.join(".git").exists() {
                let listed = Git::at(&here).paths(&["ls-files", "-z", "-co", "--exclude-standard"]);
                let is_written = |path: &PathBuf| fs::symlink_metadata(written.join(path)).is_ok();
                if listed.iter().flatten().any(is_written) {
                    return Some(folder);
                }
            }
            let entries = fs::read_dir(written).into_iter().flatten().flatten();
            let inner = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
            folders.extend(inner.map(|it| folder.join(it.file_name())));
        }
        None
    }

    /// Ends the view, and gives what was changed in it, but for ignored files.
    pub fn into_changes(self, repository: &Repository) -> Result<Vec<FileChange>, Failure> {
        let git = match self.root == repository.top.join(&repository.prefix) {
            true => repository.git.clone(),
            false => Git::in_tree(&repository.git_dir, &self.root),
        };
        let mut paths: BTreeSet<PathBuf> = self.snapshot.untracked(&git)?.into_iter().collect();
        paths.extend(self.on_top.keys().cloned());
        let is_touched = |path: &&Path| {
            let facts = fs::symlink_metadata(self.root.join(path));
            !facts.is_ok_and(|it| (it.ctime(), it.ctime_nsec()) < self.opened)
        };
        paths.extend(self.snapshot.paths().filter(is_touched).map(Path::to_owned));
        let mut changes = Vec::new();
        for path in paths {
            let before = match self.on_top.get(&path) {
                Some(content) => content.clone(),
                None => files::read(&self.snapshot.root().join(&path)).map_err(failed)?,
            };
            let after = files::read(&self.root.join(&path)).map_err(failed)?;
            let path = RepoPath(path);
            changes.extend((before != after).then_some(FileChange {
                path,
                before,
                after,
            }));
        }
        Ok(changes)
    }
}

fn on_top(
    tree: &Path,
    commit: Option<&str>,
    snapshot: &Snapshot,
    Survey {
        touched,
        untracked,
        committed,
    }: Survey,
    shows: &Shows,
) -> Result<Files, Failure> {
    let (Shows::Work(work) | Shows::Commit(work)) = shows else {
        return files::read_all(tree, touched.iter().chain(&untracked)).map_err(failed);
    };
    let mut files = files::read_all(&snapshot.root(), &touched).map_err(failed)?;
    files.extend(untracked.into_iter().map(|path| (path, None)));
    if let Some(commit) = commit.filter(|_| !committed.is_empty()) {
        files.extend(Repository::of(tree)?.files_at(commit, &committed)?);
    }
    files.extend(Files::clone(work));
    Ok(files)
}

fn time_for(in_tree: &Path, content: &Content, now: Modified) -> Modified {
    let Ok(facts) = fs::symlink_metadata(in_tree) else {
        return now;
    };
    let time = (facts.mtime(), facts.mtime_nsec());
    let is_same = facts.len() == content.text.0.len() as u64
        && files::read(in_tree).is_ok_and(|it| it.as_ref() == Some(content))
        && files::modified(in_tree) == Some(time);
    match is_same {
        true => time,
        // Python takes the same size within the same second for the same file.
        false if time.0 == now.0 => (now.0 + 1, 0),
        false => now,
    }
}

/// Hooks get links to the ignored files, since nobody would wait for a copy at each commit.
fn copy(tree: &Path, snapshot: &Snapshot, root: &Path, links: bool) -> Result<(), Failure> {
    files::copy(&snapshot.root(), root).map_err(failed)?;
    let bring = |path: &Path| {
        let (from, to) = (tree.join(path), root.join(path));
        if fs::symlink_metadata(&to).is_ok() || fs::symlink_metadata(&from).is_err() {
            return Ok(());
        }
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        if !links {
            return files::copy(&from, &to);
        }
        if !from.is_dir() || path == Path::new(".git") {
            return symlink(from, to);
        }
        // A pattern such as `build/` would not match a link.
        fs::create_dir(&to)?;
        fs::read_dir(from)?
            .try_for_each(|it| it.and_then(|it| symlink(it.path(), to.join(it.file_name()))))
    };
    let ignored = snapshot.ignored(&Git::at(tree))?;
    let paths = ignored.iter().map(|it| it.components().as_path());
    paths
        .chain([Path::new(".git")])
        .try_for_each(bring)
        .map_err(failed)
}
