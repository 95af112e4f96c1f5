//! A copy of one commit's files, which all views of a checkout share. Its text comes from git and
//! never from the tree, so no save can get into it. It is made again once the tree has moved far.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use leasefs_api::Failure;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::screen::Watches;
use super::{failed, scratch};
use crate::files::{self, Modified};
use crate::git::{self, Git, Repository};

const PREFIX: &str = "snapshot-";
/// Each file that has changed since is written again for every view.
const MOST_CHANGED: usize = 300;
const UNTRACKED: [&str; 4] = ["ls-files", "-z", "--others", "--exclude-standard"];

#[derive(Serialize, Deserialize)]
struct Manifest {
    commit: Option<String>,
    /// From the snapshot's folder to what stands for the mount's root.
    root: std::ffi::OsString,
    /// The paths, each ended by a NUL.
    #[serde(with = "text")]
    paths: Vec<u8>,
    /// For each path, the time of the file in the tree, if that had the same text.
    times: Vec<Option<Modified>>,
}

/// Bytes in one piece, and not as a list of numbers.
mod text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(from).map(<[u8]>::to_vec)
    }
}

pub struct Snapshot {
    folder: PathBuf,
    manifest: Manifest,
    paths: Vec<PathBuf>,
    _mark: File,
}

/// How things have moved since a snapshot.
pub struct Survey {
    /// Its files that may have another text in the tree.
    pub touched: Vec<PathBuf>,
    /// The tree's files that it lacks, but for ignored ones.
    pub untracked: Vec<PathBuf>,
    /// The files in which the wanted commit differs.
    pub committed: BTreeSet<PathBuf>,
}

impl Snapshot {
    /// The watches date from before the survey, so no new file is missed by both. They cover the
    /// folders of `added` too.
    pub fn for_commit(
        home: &Path,
        tree: &Path,
        commit: Option<&str>,
        added: &[&Path],
    ) -> Result<(Self, Watches, Survey), Failure> {
        let current = home.join("current");
        let mut rejected = None;
        loop {
            let lock = scratch::lock(home).map_err(failed)?;
            let latest = Self::open(&current).ok();
            let latest = latest.filter(|it| Some(&it.folder) != rejected.as_ref());
            let is_new = latest.is_none();
            let snapshot = latest.map_or_else(|| Self::make(home, tree, commit), Ok)?;
            drop(lock);
            let files = snapshot.paths().chain(added.iter().copied());
            let watches = Watches::over(tree, files).map_err(failed)?;
            match snapshot.survey(tree, commit) {
                Ok(survey) if is_new || snapshot.is_near(&survey, commit) => {
                    return Ok((snapshot, watches, survey));
                }
                Err(failure) if is_new => return Err(failure),
                _ => rejected = Some(snapshot.folder),
            }
        }
    }

    /// One that a view still uses goes the next time. Call it with [`scratch::lock`] held.
    pub fn discard(home: &Path) -> io::Result<()> {
        let _ = fs::remove_file(home.join("current"));
        scratch::remove_unused(home, PREFIX)
    }

    fn open(link: &Path) -> io::Result<Self> {
        let folder = fs::canonicalize(link)?;
        let manifest: Manifest =
            postcard::from_bytes(&fs::read(folder.join("manifest"))?).map_err(io::Error::other)?;
        Ok(Self {
            _mark: scratch::mark_used(&folder)?,
            paths: git::split_paths(&manifest.paths),
            folder,
            manifest,
        })
    }

    fn make(home: &Path, tree: &Path, commit: Option<&str>) -> Result<Self, Failure> {
        let current = home.join("current");
        Self::discard(home).map_err(failed)?;
        let repository = Repository::of(tree)?;
        let folder = TempDir::with_prefix_in(PREFIX, home).map_err(failed)?;
        let [index, top] = ["index", "files"].map(|name| folder.path().join(name));
        let source = repository.tree_of(commit)?;
        let root = repository.check_out(&source, None, [&index, &top])?;
        let listed = (repository.git.with_index(&index)).output(&["ls-files", "-z"], b"")?;
        let mut paths = git::split_paths(&listed);
        // A submodule is left to the mount.
        paths.retain(|path| fs::symlink_metadata(root.join(path)).is_ok_and(|it| !it.is_dir()));
        // A listing brings a whole folder's times from the mount at once, and spares a request for each.
        let folders: BTreeSet<_> = paths.iter().filter_map(|it| it.parent()).collect();
        for listing in folders
            .into_iter()
            .flat_map(|it| fs::read_dir(tree.join(it)))
        {
            listing.for_each(drop);
        }
        // Times come first, so that a save in between shows in one or the other.
        let mut times: Vec<_> = paths
            .iter()
            .map(|it| files::modified(&tree.join(it)))
            .collect();
        let differ = [
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--relative",
            &source,
            "--",
        ];
        let dirty: BTreeSet<_> = repository.git.paths(&differ)?.into_iter().collect();
        for (path, time) in paths.iter().zip(&mut times) {
            time.take_if(|_| dirty.contains(path));
            (time.map_or(Ok(()), |it| files::set_modified(&root.join(path), it)))
                .map_err(failed)?;
        }
        let manifest = Manifest {
            commit: commit.map(str::to_owned),
            root: Path::new("files").join(&repository.prefix).into(),
            paths: git::join_paths(&paths),
            times,
        };
        let publish = || {
            let manifest = postcard::to_stdvec(&manifest).map_err(io::Error::other)?;
            fs::write(folder.path().join("manifest"), manifest)?;
            std::os::unix::fs::symlink(folder.keep(), &current)?;
            Self::open(&current)
        };
        publish().map_err(failed)
    }

    fn survey(&self, tree: &Path, commit: Option<&str>) -> Result<Survey, Failure> {
        // Git walks the tree while we do.
        let mut listing = Git::at(tree).with_index(&self.index()).command(&UNTRACKED);
        let listing = listing
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let touched = (self.paths.iter().zip(&self.manifest.times))
            .filter(|(path, time)| time.is_none() || files::modified(&tree.join(path)) != **time)
            .map(|(path, _)| path.clone())
            .collect();
        let listed = git::checked(listing.and_then(std::process::Child::wait_with_output))?;
        let committed = match (self.manifest.commit.as_deref(), commit) {
            (Some(then), Some(now)) if then != now => Git::at(tree).changed_paths(then, now)?,
            _ => BTreeSet::new(),
        };
        Ok(Survey {
            touched,
            untracked: git::split_paths(&listed),
            committed,
        })
    }

    /// Uncommitted files would be as touched in a new snapshot, so those that it began with are allowed for.
    fn is_near(&self, survey: &Survey, commit: Option<&str>) -> bool {
        let at_first = self.manifest.times.iter().filter(|it| it.is_none()).count();
        self.manifest.commit.is_some() == commit.is_some()
            && survey.committed.len() <= MOST_CHANGED
            && survey.touched.len() <= MOST_CHANGED + 2 * at_first
    }

    fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join(&self.manifest.root)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// The files where `git` runs that are neither the snapshot's nor ignored.
    pub fn untracked(&self, git: &Git) -> Result<Vec<PathBuf>, Failure> {
        Ok(git.with_index(&self.index()).paths(&UNTRACKED)?)
    }

    /// A folder stands for all that is in it.
    pub fn ignored(&self, git: &Git) -> Result<Vec<PathBuf>, Failure> {
        let arguments = [&UNTRACKED[..], &["--ignored", "--directory"]].concat();
        Ok(git.with_index(&self.index()).paths(&arguments)?)
    }
}
