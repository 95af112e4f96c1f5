//! Gives a workspace or a view the ignored files of a checkout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use leasefs_api::{Failure, RepoPath};
use leasefs_host::policy;
use leasefs_host::workspace::copy::{Copied, Copier, Kind, Order, Stamps};
use leasefs_host::workspace::{FOLDER, Job};
use leasefs_mount::Disk;

use super::{Error, Project};
use crate::Client;
use crate::git::{Git, GitError, join_paths, split_paths};

const STAMPS: &str = "ignored-stamps.json";
/// A stamp that has its path copied again.
const OUTDATED: u64 = 0;

pub struct Share<'a> {
    /// Texts and symlinks that hold the source's path get the target's.
    pub rewrite_paths: bool,
    /// A folder in which to note what was copied, so that a later call replaces what has changed.
    pub state: Option<&'a Path>,
    /// Says what the target ignores.
    pub git: &'a Git,
}

pub struct Shared {
    /// Changes whenever one of the source's ignored files does. It is 0 if there are none.
    pub stamp: u64,
    pub unreadable: Vec<RepoPath>,
}

/// Gives the checkout at `to` the files and folders that both it and `from` ignore, unless it has them.
pub fn share(from: &Path, to: &Path, options: &Share) -> Result<Shared, Error> {
    let state = options.state.map(|folder| folder.join(STAMPS));
    let stamps = state.as_ref().and_then(|it| fs::read(it).ok());
    let mut stamps: Stamps =
        (stamps.and_then(|it| serde_json::from_slice(&it).ok())).unwrap_or_default();
    let is_vacant = |path: &Path| {
        stamps.contains_key(&RepoPath::from(path).key())
            || to.join(path).symlink_metadata().is_err()
    };
    let project = Project::around(from)?;
    let mut paths = ignored_by_both(from, &project.here.prefix, options.git, is_vacant)?;
    let gone = stamps.keys().map(PathBuf::from);
    paths.extend(gone.filter(|path| from.join(path).symlink_metadata().is_err()));
    // A folder that is ignored only now has just those of its parts that were ignored before.
    let around = stamps.keys().flat_map(|it| Path::new(it).ancestors());
    let partial = BTreeSet::from_iter(around.filter_map(|it| paths.get(it)));
    for folder in partial {
        let key = RepoPath::from(folder.as_path()).key();
        stamps.entry(key).or_insert(OUTDATED);
    }
    let worktrees = project.worktrees();
    let skipped = worktrees.iter().flat_map(|it| it.top.strip_prefix(from));
    let skipped = Vec::from_iter(skipped.map(RepoPath::from));
    let kind = Kind::Ignored {
        rewrite_paths: options.rewrite_paths,
        skipped,
        stamps,
    };
    let copied = copy(from, to, paths, kind)?;
    if let Some(state) = state {
        let write = || fs::write(&state, serde_json::to_vec(&copied.stamps)?);
        write().map_err(Error::writing(&state))?;
    }
    Ok(Shared {
        stamp: copied.stamps.into_values().fold(0, u64::wrapping_add),
        unreadable: copied.unreadable,
    })
}

fn ignored_by_both(
    from: &Path,
    prefix: &Path,
    target: &Git,
    is_vacant: impl Fn(&Path) -> bool,
) -> Result<BTreeSet<PathBuf>, Error> {
    let status = "--no-optional-locks status --porcelain -z --no-renames -unormal \
                  --ignored=matching --ignore-submodules=all";
    let status = Git::at(from).output(&Vec::from_iter(status.split(' ')), b"")?;
    let lines = status.split(|byte| *byte == 0);
    // Git lists paths from the top of the repository, which `from` may be beneath.
    let start = [b"!! ", prefix.as_os_str().as_bytes()].concat();
    // A folder's name ends with a slash, which patterns for folders need.
    let listed =
        lines.filter_map(|line| Some(Path::new(OsStr::from_bytes(line.strip_prefix(&*start)?))));
    let listed = Vec::from_iter(listed.filter(|path| !path.starts_with(FOLDER)));

    // A virtualenv, a cache or husky's folder ignores itself, on any branch.
    let ignores_all = |rules: &&&Path| {
        let has_star = |text: String| text.lines().any(|line| line.trim_end() == "*");
        rules.ends_with(".gitignore") && fs::read_to_string(from.join(rules)).is_ok_and(has_star)
    };
    let folders = listed
        .iter()
        .filter(ignores_all)
        .filter_map(|it| it.parent());
    let folders = BTreeSet::from_iter(folders.filter(|it| it.parent().is_some()));
    let (mut paths, mut doubtful) = (BTreeSet::new(), Vec::new());
    for path in &listed {
        match path.ancestors().find(|it| folders.contains(it)) {
            Some(folder) if is_vacant(folder) => drop(paths.insert(folder.to_owned())),
            Some(_) => drop(paths.insert(path.components().collect())),
            None => doubtful.push(Path::new(".").join(path)),
        }
    }
    let confirmed = check_ignore(target, &doubtful)?.into_iter();
    paths.extend(confirmed.map(|path| path.components().skip(1).collect()));
    Ok(paths)
}

/// Git stops at a path that is beneath a symlink on this branch, so such a path is left out.
pub(crate) fn check_ignore(git: &Git, paths: &[PathBuf]) -> Result<Vec<PathBuf>, GitError> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let answer = git.ask(
        &["check-ignore", "--no-index", "--stdin", "-z"],
        &join_paths(paths),
    )?;
    if matches!(answer.status.code(), Some(0 | 1)) {
        return Ok(split_paths(&answer.stdout));
    }
    match paths.split_at(paths.len() / 2) {
        ([], _) => Ok(Vec::new()),
        (first, second) => Ok([check_ignore(git, first)?, check_ignore(git, second)?].concat()),
    }
}

/// Has the front copy the paths if it can, since that is faster and can share files.
pub(super) fn copy(
    from: &Path,
    to: &Path,
    paths: impl IntoIterator<Item = PathBuf>,
    kind: Kind,
) -> Result<Copied, Error> {
    let paths = Vec::from_iter(paths.into_iter().map(RepoPath));
    let order = |root: &Path| {
        Some(Order {
            from: from.strip_prefix(root).ok()?.into(),
            to: to.strip_prefix(root).ok()?.into(),
            root: root.into(),
            paths: paths.clone(),
            kind: kind.clone(),
        })
    };
    let failed = |error: String| Error::Copy(from.into(), to.into(), error);
    if let Ok(client) = Client::find_from(to)
        && let Some(order) = order(client.mount_point())
        && let Some(copied) =
            (client.run(&Job::CopyFiles(order))).map_err(|it| failed(it.to_string()))?
    {
        return Ok(copied);
    }
    let (root, policy) = (
        Path::new("/"),
        policy::load(from).map_err(Failure::from_error)?,
    );
    let remove = |path: &Path| {
        let path = root.join(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))
    };
    let copy = || {
        let copier = Copier {
            order: &order(root).ok_or(io::ErrorKind::InvalidInput)?,
            disk: &Disk::open(root)?,
            store: None,
            policy: &policy,
            remove: &remove,
        };
        copier.run()
    };
    copy().map_err(|error| failed(error.to_string()))
}
