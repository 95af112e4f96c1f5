//! The files of one repository in a view. Git finds those that are not as the commit has them, so
//! only they are written again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use leasefs_api::{CommitPlan, FileChange, RepoPath, Request};

use super::git_folder::{self, Mounts};
use super::{Shows, ViewError, times};
use crate::Client;
use crate::files::{self, Files, Modified};
use crate::git::{Git, Repository, copy_index, join_paths};
use crate::workspace::ignored::{Share, share};

/// The user's settings of these are about the real checkout.
const SETTINGS: [&str; 9] = [
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.trustCtime=true",
    "core.untrackedCache=false",
    "core.hooksPath=/dev/null",
    "diff.autoRefreshIndex=true",
    "submodule.recurse=false",
];
const DIFFERING: [&str; 6] = [
    "diff",
    "-z",
    "--name-only",
    "--no-renames",
    "--no-relative",
    "--ignore-submodules",
];
const UNTRACKED: [&str; 5] = [
    "ls-files",
    "-z",
    "--full-name",
    "--others",
    "--exclude-standard",
];
const SUBMODULE_MODE: &[u8] = b"160000 ";

/// All paths in it are from the top of the repository.
pub struct Worktree {
    repository: Repository,
    top: PathBuf,
    index: PathBuf,
    /// Works on the view's files, with the real repository's settings and filters.
    git: Git,
    commit: Option<String>,
    tree: String,
    tracked: Vec<PathBuf>,
    on_top: Files,
    is_new: bool,
    /// The files that have another text in the checkout.
    differing: BTreeSet<PathBuf>,
    /// When the command started, and the permission bits of each file at that time.
    started: Modified,
    permissions: BTreeMap<PathBuf, u32>,
    inner: Vec<(PathBuf, Worktree)>,
}

fn changed_at(facts: &Metadata) -> Modified {
    (facts.ctime(), facts.ctime_nsec())
}

fn permissions_of(facts: &Metadata) -> Option<u32> {
    facts.is_file().then(|| facts.mode() & 0o777)
}

impl Worktree {
    pub fn fill(
        repository: Repository,
        top: &Path,
        index: PathBuf,
        commit: Option<&str>,
        shows: Shows,
    ) -> Result<Self, ViewError> {
        let is_new = !top.exists() || !index.exists();
        fs::create_dir_all(top)?;
        // A killed git may have left it.
        files::remove_all(&index.with_added_extension("lock"))?;
        let git = repository.git.moved_to(&repository.git_dir, top);
        let mut this = Self {
            git: git.with_index(&index).with_settings(&SETTINGS),
            top: top.to_owned(),
            commit: commit.map(str::to_owned),
            tree: repository.tree_of(commit)?,
            tracked: Vec::new(),
            on_top: Files::new(),
            differing: BTreeSet::new(),
            started: Modified::default(),
            permissions: BTreeMap::new(),
            inner: Vec::new(),
            repository,
            index,
            is_new,
        };
        let mut inner = this.choose_files_on_top(shows)?;
        inner.extend(this.write_files()?);
        for (path, pinned) in inner {
            if this.repository.top.join(&path).join(".git").exists() {
                this.fill_inner(path, pinned, shows)?;
            }
        }
        Ok(this)
    }

    /// Gives the untracked repositories that are to be shown too.
    fn choose_files_on_top(
        &mut self,
        shows: Shows,
    ) -> Result<Vec<(PathBuf, Option<String>)>, ViewError> {
        let Repository {
            git, top, prefix, ..
        } = &self.repository;
        if matches!(shows, Shows::Nothing) {
            return Ok(Vec::new());
        }
        // Files marked skip-worktree or assume-unchanged are local settings, or left out on purpose.
        let listed = git.output(&["ls-files", "-z", "--full-name", "-v", ":/"], b"")?;
        let flagged = listed
            .split(|byte| *byte == 0)
            .filter_map(|line| match line {
                [b'S' | b'a'..=b'z', b' ', path @ ..] => {
                    Some(PathBuf::from(OsStr::from_bytes(path)))
                }
                _ => None,
            });
        let (mut from_checkout, mut clones) = (Vec::from_iter(flagged), Vec::new());
        if matches!(shows, Shows::Tree) {
            from_checkout.extend(self.differing_in_checkout()?);
            let is_folder = |path: &PathBuf| path.as_os_str().as_bytes().ends_with(b"/");
            let (folders, files): (Vec<_>, Vec<_>) =
                git.paths(&UNTRACKED)?.into_iter().partition(is_folder);
            from_checkout.extend(files);
            let folders = folders
                .into_iter()
                .filter(|it| top.join(it).join(".git").is_dir());
            clones.extend(folders.map(|it| (it.components().collect(), None)));
        }
        self.on_top = files::read_all(top, &from_checkout)?;
        if let Shows::Work(work, _) | Shows::Commit(work) = shows {
            let work = work
                .iter()
                .map(|(path, it)| (prefix.join(path), it.clone()));
            self.on_top.extend(work);
        }
        Ok(clones)
    }

    fn differing_in_checkout(&self) -> Result<Vec<PathBuf>, ViewError> {
        Ok(self
            .repository
            .git
            .paths(&[&DIFFERING[..], &[&self.tree, "--"]].concat())?)
    }

    /// Gives the submodules, with the commits that the tree names for them.
    fn write_files(&mut self) -> Result<Vec<(PathBuf, Option<String>)>, ViewError> {
        let Self { git, top, tree, .. } = &*self;
        // `git clean` would keep those of them that are ignored.
        let gone = git.paths(&[
            "diff-index",
            "--cached",
            "-z",
            "--name-only",
            "--diff-filter=A",
            tree,
        ])?;
        files::write_all(top, &gone.into_iter().map(|path| (path, None)).collect())?;
        git.run(&["read-tree", "--reset", tree])?;

        let mut outdated = git.paths(&DIFFERING)?;
        outdated.retain(|path| !self.on_top.contains_key(path));
        let written = outdated
            .iter()
            .chain(self.on_top.keys())
            .filter(|_| !self.is_new);
        let before = Vec::from_iter(written.map(|path| (path, files::modified(&top.join(path)))));
        if !outdated.is_empty() {
            // A filter is a program that may be named from the top of the real tree.
            let real = self
                .repository
                .git
                .moved_to(&self.repository.git_dir, &self.repository.top);
            let mut prefix = OsString::from("--prefix=");
            prefix.push(top.join(""));
            let arguments = ["checkout-index", "-f", "-z", "--stdin"].map(OsString::from);
            let real = real.with_index(&self.index).with_settings(&SETTINGS);
            real.output(
                &[&arguments[..], &[prefix]].concat(),
                &join_paths(&outdated),
            )?;
        }
        let rules = self
            .on_top
            .iter()
            .filter(|(path, _)| path.ends_with(".gitignore"));
        files::write_all(
            top,
            &rules.map(|(path, it)| (path.clone(), it.clone())).collect(),
        )?;
        git.run(&["clean", "-ffdq"])?;
        files::write_all(top, &self.on_top)?;
        for (path, before) in before {
            let file = top.join(path);
            if let Some(now) = files::modified(&file) {
                files::set_modified(&file, times::for_new_text(path, before, now))?;
            }
        }

        let (mut tracked, mut submodules) = (Vec::new(), Vec::new());
        for entry in git
            .output(&["ls-files", "-z", "--stage"], b"")?
            .split(|byte| *byte == 0)
        {
            let Some(tab) = memchr::memchr(b'\t', entry) else {
                continue;
            };
            let path = PathBuf::from(OsStr::from_bytes(&entry[tab + 1..]));
            match entry[..tab].strip_prefix(SUBMODULE_MODE) {
                Some(rest) => {
                    fs::create_dir_all(top.join(&path))?;
                    let commit = String::from_utf8_lossy(rest)
                        .split(' ')
                        .next()
                        .map(str::to_owned);
                    submodules.push((path, commit));
                }
                None => tracked.push(path),
            }
        }
        self.tracked = tracked;
        Ok(submodules)
    }

    fn fill_inner(
        &mut self,
        path: PathBuf,
        pinned: Option<String>,
        shows: Shows,
    ) -> Result<(), ViewError> {
        let real = self.repository.top.join(&path);
        let repository = Repository::of(&real)?;
        let mut work = Files::new();
        let (shows, pinned) = match shows {
            Shows::Work(_, session) => {
                let client = Client::find_from(&real).ok().filter(|it| it.root() == real);
                let request = Request::Work {
                    session: session.map(str::to_owned),
                };
                // A session that has never worked there is unknown there.
                if let Some(Ok(plan)) = client.map(|it| it.ask::<CommitPlan>(request)) {
                    work = files::planned(plan.files);
                }
                (Shows::Work(&work, session), None)
            }
            Shows::Tree => (Shows::Tree, None),
            Shows::Commit(_) | Shows::Nothing => (Shows::Nothing, pinned),
        };
        let git = &repository.git;
        let commit = pinned
            .and_then(|it| git.commit(&it))
            .or_else(|| git.commit("HEAD"));
        let name = blake3::hash(real.as_os_str().as_bytes()).to_hex();
        let index = self.index.with_file_name(format!("index-{}", &name[..16]));
        let inner = Self::fill(
            repository,
            &self.top.join(&path),
            index,
            commit.as_deref(),
            shows,
        )?;
        self.inner.push((path, inner));
        Ok(())
    }

    pub fn add_git_folders(
        &self,
        is_real: bool,
        more_objects: Option<PathBuf>,
        mounts: &mut Mounts,
    ) -> Result<(), ViewError> {
        let Self {
            repository,
            top,
            commit,
            ..
        } = self;
        match is_real {
            true => git_folder::link_to_real(repository, top, mounts)?,
            false => {
                git_folder::write_own(repository, top, commit.as_deref(), more_objects, mounts)?
            }
        }
        (self.inner.iter()).try_for_each(|(_, it)| it.add_git_folders(false, None, mounts))
    }

    /// Gives a stamp of the checkout's ignored files.
    pub fn share_ignored(&self, rewrite_paths: bool) -> Result<u64, ViewError> {
        let Repository { top, prefix, .. } = &self.repository;
        let state = self.index.with_added_extension("ignored");
        fs::create_dir_all(&state)?;
        let [from, to] =
            [top, &self.top].map(|it| PathBuf::from_iter(it.join(prefix).components()));
        let options = Share {
            rewrite_paths,
            state: Some(&state),
            git: &self.git.in_folder(&to),
        };
        let mut stamp = share(&from, &to, &options)?.stamp;
        for (_, inner) in &self.inner {
            stamp = stamp.wrapping_add(inner.share_ignored(rewrite_paths)?);
        }
        Ok(stamp)
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let tracked = self
            .tracked
            .iter()
            .filter(|it| !self.on_top.contains_key(*it));
        tracked.chain(self.on_top.keys())
    }

    /// Call it after the checkout's build output has been brought in. A file with the checkout's text
    /// gets the checkout's time, so that this output is used, and any other file looks newer than it.
    pub fn align_times(&mut self, now: Modified) -> Result<(), ViewError> {
        self.differing = self.differing_in_checkout()?.into_iter().collect();
        for path in self.paths() {
            let file = self.top.join(path);
            let Ok(own) = fs::symlink_metadata(&file) else {
                continue;
            };
            let real = fs::symlink_metadata(self.repository.top.join(path)).ok();
            let own_time = (own.mtime(), own.mtime_nsec());
            let real_time = real.as_ref().map(|it| (it.mtime(), it.mtime_nsec()));
            // Uncommitted text is never old: another view may have built other text in a shared folder.
            let is_same = !self.differing.contains(path) && !self.on_top.contains_key(path);
            let time = match real_time
                .filter(|_| is_same && real.iter().all(|it| changed_at(it) <= now))
            {
                Some(real_time) if self.is_new => real_time,
                Some(real_time) => real_time.max(own_time),
                None => times::for_new_text(path, real_time, now).max(own_time),
            };
            if time != own_time {
                files::set_modified(&file, time)?;
            }
            if let (Some(own), Some(real)) =
                (permissions_of(&own), real.as_ref().and_then(permissions_of))
                && own != real
                && (own ^ real) & 0o100 == 0
            {
                fs::set_permissions(&file, Permissions::from_mode(real))?;
            }
        }
        (self.inner.iter_mut()).try_for_each(|(_, it)| it.align_times(now))
    }

    /// From `now` on, a change to a file is the command's.
    pub fn start_recording(&mut self, now: Modified) -> Result<(), ViewError> {
        self.git
            .run(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        if self.top.join(".git/HEAD").exists() {
            copy_index(&self.index, &self.top.join(".git/index"))?;
        }
        let permissions = self.paths().filter_map(|path| {
            let facts = fs::symlink_metadata(self.top.join(path)).ok()?;
            Some((path.clone(), permissions_of(&facts)?))
        });
        (self.permissions, self.started) = (permissions.collect(), now);
        (self.inner.iter_mut()).try_for_each(|(_, it)| it.start_recording(now))
    }

    pub fn differing(&self) -> impl Iterator<Item = &Path> {
        self.differing.iter().map(PathBuf::as_path)
    }

    /// The paths of these are from the mount's root.
    pub fn changes(&self, with_new_files: bool) -> Result<Vec<FileChange>, ViewError> {
        let facts = |path: &Path| fs::symlink_metadata(self.top.join(path)).ok();
        let is_touched =
            |path: &&PathBuf| facts(path).is_none_or(|it| changed_at(&it) >= self.started);
        let mut paths: BTreeSet<_> = self.paths().filter(is_touched).cloned().collect();
        if with_new_files {
            let new = self.git.paths(&UNTRACKED)?.into_iter();
            paths.extend(new.filter(|it| !self.on_top.contains_key(it)));
        }
        let inside =
            |path: &PathBuf| Some(path.strip_prefix(&self.repository.prefix).ok()?.to_owned());
        let committed = paths.iter().filter(|it| !self.on_top.contains_key(*it));
        let mut committed =
            (self.repository).files_at(&self.tree, &committed.filter_map(inside).collect())?;
        let mut changes = Vec::new();
        for (path, inside) in paths.iter().filter_map(|it| Some((it, inside(it)?))) {
            let before = committed
                .remove(&inside)
                .or_else(|| self.on_top.get(path).cloned())
                .flatten();
            let after = files::read(&self.top.join(path))?;
            let permissions = facts(path).as_ref().and_then(permissions_of);
            let permissions = permissions.filter(|it| self.permissions.get(path) != Some(it));
            if before != after || permissions.is_some() {
                changes.push(FileChange {
                    path: RepoPath(inside),
                    before,
                    after,
                    permissions,
                });
            }
        }
        Ok(changes)
    }

    pub fn changed_repository(&self) -> Result<Option<PathBuf>, ViewError> {
        for (path, inner) in &self.inner {
            if !inner.changes(true)?.is_empty() || inner.changed_repository()?.is_some() {
                return Ok(Some(path.clone()));
            }
        }
        let is_known = |path: &PathBuf| self.inner.iter().any(|(it, _)| it == path);
        let mut new = self.git.paths(&UNTRACKED)?.into_iter();
        Ok(new.find(|it| it.as_os_str().as_bytes().ends_with(b"/") && !is_known(it)))
    }
}
