//! One repository, as a mount of its working tree sees it.

mod ancestry;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::Kind;
use leasefs_api::ids::CommitId;

use super::config::Config;
use super::conversion::Conversion;
use super::layout::{Layout, Served, version};
use super::objects::Objects;
use super::refs::{Head, Refs, Stamp};
use super::trees::{Commit, FileMode, Trees, missing};
use super::{locks, process, rules};

pub use ancestry::Tip;

/// The id of each file's staged blob.
pub type Index = BTreeMap<PathBuf, String>;

/// A `commit` here is a full id or `HEAD`, perhaps followed by `^N` for its Nth parent.
/// A commit that the repository lacks has no files.
pub struct Repo {
    layout: Arc<Layout>,
    pub(super) config: Arc<Config>,
    refs: Refs,
    objects: Arc<Objects>,
    trees: Trees,
    conversion: Conversion,
}

impl Repo {
    /// The repository that the canonical path `root` belongs to. `backing` leads to the same folder,
    /// beneath any mount that covers it.
    pub fn discover(root: &Path, backing: &Path) -> Option<Self> {
        Self::open(Layout::discover(root, backing)?)
    }

    /// The repository whose `.git` is in `top`, a folder inside the served one.
    pub fn nested(served: &Served, top: &Path) -> Option<Self> {
        Self::open(Layout::nested(served, top)?)
    }

    fn open(layout: Layout) -> Option<Self> {
        let layout = Arc::new(layout);
        let config = Arc::new(Config::open(&layout)?);
        let settings = config.settings();
        let objects = Arc::new(Objects::new(&layout, settings.hash));
        let repo = Self {
            refs: Refs::new(&layout, &settings),
            trees: Trees::new(&objects),
            conversion: Conversion::new(&layout, &config),
            objects,
            config,
            layout,
        };
        // A folder that an outer repository ignores, such as one of dotfiles, is no part of it.
        let is_left_out = repo.ignores_root() && repo.tracked().is_ok_and(|all| all.is_empty());
        (!settings.is_bare && !is_left_out).then_some(repo)
    }

    pub fn git_dir(&self) -> &Path {
        &self.layout.git_dir
    }

    /// Whether the git folder has a file of this name.
    pub fn has_file(&self, name: &str) -> bool {
        self.layout.in_git_dir(name).exists()
    }

    /// The same for every worktree of one repository.
    pub fn common_dir(&self) -> &Path {
        &self.layout.common_dir
    }

    pub fn stamp(&self) -> Stamp {
        // The engine calls this regularly.
        self.conversion.end_idle_processes();
        Stamp {
            refs: self.refs.stamp(),
            index: self.index_stamp(),
        }
    }

    pub fn index_stamp(&self) -> u64 {
        version([self.layout.in_git_dir("index")])
    }

    /// Whether a merge, rebase or the like has begun and not finished.
    pub fn is_merging(&self) -> bool {
        self.refs.is_merging()
    }

    pub fn head(&self) -> Head {
        self.refs.head()
    }

    /// Newest first.
    pub fn stashes(&self) -> io::Result<Vec<CommitId>> {
        self.refs.stashes()
    }

    /// False where `core.fileMode` tells git to overlook the executable bit on the disk.
    pub fn trusts_modes(&self) -> bool {
        self.config.settings().trusts_modes
    }

    /// Whether `submodule.recurse` has checkouts and resets go into submodules.
    pub fn recurses(&self) -> bool {
        self.config.settings().recurses
    }

    /// The file as checking out `commit` would write it; a symlink's text is its target.
    /// `None` where the commit has nothing, a folder or a submodule.
    pub fn file(&self, commit: &str, path: &Path) -> io::Result<Option<leasefs_api::FileContent>> {
        let Some((id, mode)) = self.find(commit, path)? else {
            return Ok(None);
        };
        let blob = self.stored(id)?;
        let text = match mode {
            FileMode::Symlink => blob,
            _ => self.conversion.check_out(id, blob, path)?,
        };
        Ok(Some(leasefs_api::FileContent::new(text.into(), mode)))
    }

    /// The text of [`Self::file`].
    pub fn blob(&self, commit: &str, path: &Path) -> io::Result<Option<Vec<u8>>> {
        Ok(self.file(commit, path)?.map(|it| it.text.to_vec()))
    }

    /// The blob as checking it out at `path` would write it.
    pub fn blob_by_id(&self, id: &str, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let id = parse_id(id)?;
        let blob = self.objects.read(&id, Kind::Blob)?;
        blob.map(|blob| self.conversion.check_out(id, blob, path))
            .transpose()
    }

    /// Whether `git add` would convert `text` into what `commit` has. False where git converts
    /// nothing, since comparing with [`Self::file`] then says all.
    pub fn is_same_in_git(&self, commit: &str, path: &Path, text: &[u8]) -> io::Result<bool> {
        match self.find(commit, path)? {
            None | Some((_, FileMode::Symlink)) => Ok(false),
            Some((id, _)) => (self.conversion).would_add_as(id, || self.stored(id), path, text),
        }
    }

    /// A rename counts as both its ends.
    pub fn changed_paths(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        let root_in = |name| {
            let unknown = || io::Error::other(format!("git has no commit {name}"));
            let commit = self.commit(name)?.ok_or_else(unknown)?;
            self.trees.entry(&commit, &self.layout.prefix)
        };
        self.trees.differences(root_in(from)?, root_in(to)?)
    }

    /// The index's paths, in its order. A sparse index names only the folder of what it leaves out.
    pub fn tracked(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = self.index_entries(|path, _| path.to_owned())?;
        paths.dedup();
        Ok(paths)
    }

    /// A file in conflict has the blob of the side that is being merged in.
    pub fn index(&self) -> io::Result<Index> {
        let entries = self.index_entries(|path, id| (path.to_owned(), id.to_string()))?;
        Ok(entries.into_iter().collect())
    }

    fn index_entries<T>(&self, take: impl Fn(&Path, ObjectId) -> T) -> io::Result<Vec<T>> {
        let (file, hash) = (self.layout.in_git_dir("index"), self.config.settings().hash);
        let skip_checksum = true;
        let index = gix_index::File::at_or_default(file, hash, skip_checksum, Default::default())
            .map_err(io::Error::other)?;
        let entries = index.entries().iter().filter_map(|entry| {
            let path = Path::new(OsStr::from_bytes(entry.path(&index)));
            Some(take(path.strip_prefix(&self.layout.prefix).ok()?, entry.id))
        });
        Ok(entries.collect())
    }

    /// From the top of the working tree to the root.
    pub fn prefix(&self) -> &Path {
        &self.layout.prefix
    }

    pub fn parents(&self, commit: &str) -> io::Result<Vec<CommitId>> {
        let commit = self.commit(commit)?;
        let parents = commit.iter().flat_map(|commit| &commit.parents);
        Ok(parents.map(|id| id.to_string().into()).collect())
    }

    /// Whether a branch, a tag or a record of sent work has the commit already.
    pub fn is_on_a_ref(&self, commit: &str) -> io::Result<bool> {
        let refs = "refs/heads refs/remotes refs/tags refs/leasefs";
        let question = format!("for-each-ref --count=1 --contains {commit} {refs}");
        Ok(process::read_refs(&self.layout, &question)?.is_some_and(|it| !it.is_empty()))
    }

    /// For a holder of the index's lock that was killed when the index was at `tree`.
    pub fn catch_up_index(&self, tree: &str) -> io::Result<()> {
        locks::catch_up_index(&self.layout, tree)
    }

    /// Whether git would take a word on its command line for a commit, and not for a path.
    pub fn is_revision(&self, word: &str) -> bool {
        let name = word.split(['~', '^', '@']).next().unwrap_or(word);
        let is_id = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        name.is_empty() || name == "-" || is_id || self.refs.has(name)
    }

    fn commit(&self, name: &str) -> io::Result<Option<Arc<Commit>>> {
        let id = match name.rsplit_once('^') {
            Some((child, number)) => {
                let number: usize = number.parse().map_err(|_| invalid(name))?;
                let at = number.checked_sub(1).ok_or_else(|| invalid(name))?;
                self.commit(child)?
                    .and_then(|child| child.parents.get(at).copied())
            }
            None if name == "HEAD" => self.head().commit.map(|id| parse_id(&id)).transpose()?,
            None => Some(parse_id(name)?),
        };
        id.map_or(Ok(None), |id| self.trees.commit(id))
    }

    fn find(&self, commit: &str, path: &Path) -> io::Result<Option<(ObjectId, FileMode)>> {
        let Some(commit) = self.commit(commit)? else {
            return Ok(None);
        };
        let entry = self.trees.entry(&commit, &self.layout.prefix.join(path))?;
        Ok(entry.and_then(|entry| Some((entry.id, entry.file_mode()?))))
    }

    fn stored(&self, id: ObjectId) -> io::Result<Vec<u8>> {
        let blob = self.objects.read(&id, Kind::Blob)?;
        blob.ok_or_else(|| missing(id))
    }

    /// Whether a pattern matches the root, or a folder between it and the top.
    fn ignores_root(&self) -> bool {
        let files = self.config.outer_ignores();
        (0..self.layout.prefix.iter().count()).any(|up| {
            let verdict = files.iter().find_map(|(file, to_root)| {
                let folder = to_root.ancestors().nth(up)?;
                folder.file_name()?;
                rules::ignored(file).decide(folder, true)
            });
            verdict == Some(true)
        })
    }
}

fn parse_id(id: &str) -> io::Result<ObjectId> {
    ObjectId::from_hex(id.as_bytes()).map_err(|_| invalid(id))
}

fn invalid(name: &str) -> io::Error {
    let text = format!("{name:?} is no id of a git object");
    io::Error::new(io::ErrorKind::InvalidInput, text)
}
