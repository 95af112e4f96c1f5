//! Moves the checked-out branch to another commit, and keeps everyone's uncommitted changes.
//!
//! Git checks out the files that have none, through the mount. The daemon merges the others by node.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasefs_api::wording::answers::Success;
use leasefs_api::{Done, FileContent, PlannedFile, RepoPath, Request};
use leasefs_host::git::AS_MERGE;

use super::{PullError, interrupted};
use crate::Client;
use crate::files::Files;
use crate::git::{Console, Git, GitError, IndexLock, RawChange, Repository, Status, join_paths};
use crate::sent::Returned;

const SUBMODULE: &str = "160000";
const REFRESH: [&str; 4] = ["update-index", "-q", "--unmerged", "--refresh"];

/// Moves HEAD of the checkout at `root` from `old` to `new`, with the index and the files, or
/// changes nothing. `new` need not descend from `old`. `reason` goes into the reflog.
pub fn advance(
    root: &Path,
    [old, new]: [&str; 2],
    reason: &str,
    console: &Console,
) -> Result<Done, PullError> {
    let (client, repository) = (Client::find_from(root)?, Repository::of(root)?);
    require_ready(&repository)?;
    let lock = IndexLock::take(&repository, console)?;
    if repository.head()? != old {
        return Err(PullError::HeadMoved);
    }
    move_head(&client, &repository, lock, [old, new], reason)
}

pub(super) fn require_ready(repository: &Repository) -> Result<(), PullError> {
    if let Some(what) = repository.unfinished() {
        return Err(PullError::Unfinished(what));
    }
    if !repository.prefix.as_os_str().is_empty() {
        return Err(PullError::PartMounted);
    }
    repository.head()?;
    Ok(repository.require_writable("pull")?)
}

pub(super) fn move_head(
    client: &Client,
    repository: &Repository,
    lock: IndexLock,
    [old, new]: [&str; 2],
    reason: &str,
) -> Result<Done, PullError> {
    let git = &repository.git;
    let draft = || Ok::<_, GitError>(git.with_index(&lock.draft()?));
    let status = repository.status()?;
    let changes = changes_between(git, [old, new])?;
    let Returned { files, finished } = Returned::between(repository, [old, new], &status)?;
    let is_dirty = |it: &&RawChange| status.contains_key(&it.path) && it.mode != SUBMODULE;
    // A file that was taken out of the index stays on the disk when upstream removes it too.
    let is_untracked = |it: &RawChange| {
        it.is_deletion() && status[&it.path].staged.iter().any(RawChange::is_deletion)
    };
    let mut dirty: BTreeSet<_> = changes
        .iter()
        .filter(|it| is_dirty(it) && !is_untracked(it))
        .map(|it| it.path.clone())
        .collect();
    dirty.extend(files.keys().cloned());
    require_nothing_only_staged(&status, &changes)?;

    // All that can be known to fail is tried before anything changes.
    let from = without_removed(repository, old, changes.iter().filter(is_dirty))?;
    let checkout = Checkout::prepare(draft()?, [&from, new], changes.iter().filter(is_dirty))?;
    checkout
        .run(Some("--dry-run"))
        .map_err(PullError::InTheWay)?;
    try_filters(repository, new, &changes, &dirty)?;

    let merge = |[from, to]: [&str; 2], returned: Files| {
        let planned = |(path, content): (PathBuf, Option<FileContent>)| PlannedFile {
            path: RepoPath(path),
            content,
        };
        client.call(Request::Pull {
            from: from.to_owned(),
            to: to.to_owned(),
            paths: dirty.iter().cloned().map(RepoPath).collect(),
            returned: returned.into_iter().map(planned).collect(),
        })
    };
    merge([old, new], files)?;
    let finish = || {
        interrupted::begin(repository, [old, new])?;
        checkout.run(None)?;
        // What was staged as a whole stays so.
        let staged = dirty
            .iter()
            .filter(|it| status[*it].staged.is_some() && !status[*it].is_unstaged);
        let stage = ["update-index", "--add", "--remove", "-z", "--stdin"];
        checkout.git.output(&stage, &join_paths(staged))?;
        checkout.git.run(&REFRESH)?;
        git.run(&["update-ref", "-m", reason, "HEAD", new, old])
    };
    if let Err(error) = finish() {
        let put_back =
            draft().and_then(|git| put_back(repository, git, [old, new], &changes, &dirty));
        return Err(match (merge([new, old], Files::new()), put_back) {
            (Ok(_), Ok(())) => {
                interrupted::end(repository);
                error.into()
            }
            _ => PullError::HalfDone(error),
        });
    }
    interrupted::end(repository);
    lock.publish()
        .map_err(|error| GitError::IndexBehind(Box::new(error.into())))?;
    drop(lock);
    finished.iter().for_each(|it| it.forget(repository));
    git.run(&["update-ref", "ORIG_HEAD", old])?;
    let targets = Vec::from_iter(changes.into_iter().map(|it| RepoPath(it.path).key()));
    Ok(match targets.is_empty() {
        true => Success::PulledNoChange.done(targets),
        false => Success::Pulled.done(targets),
    })
}

pub(super) fn changes_between(
    git: &Git,
    [from, to]: [&str; 2],
) -> Result<Vec<RawChange>, GitError> {
    let arguments = [
        "diff-tree",
        "-r",
        "-z",
        "--ignore-submodules=none",
        from,
        to,
    ];
    Ok(RawChange::parse_all(&git.output(&arguments, b"")?))
}

/// The tree of `old` without those of the `kept` files that upstream removes. Git would take them
/// for untracked files in its way.
fn without_removed<'c>(
    repository: &Repository,
    old: &str,
    kept: impl Iterator<Item = &'c RawChange>,
) -> Result<String, GitError> {
    let removed = kept.filter(|it| is_still_there(repository, it));
    let removed: Files = removed.map(|it| (it.path.clone(), None)).collect();
    match removed.is_empty() {
        true => Ok(old.to_owned()),
        false => repository.write_tree(old, &removed),
    }
}

/// Whether the change removes a file that is on the disk.
fn is_still_there(repository: &Repository, change: &RawChange) -> bool {
    let path = repository.top.join(&change.path);
    change.is_deletion() && path.symlink_metadata().is_ok_and(|it| !it.is_dir())
}

/// A staged version that is neither in the tree nor in the new commit would be lost.
fn require_nothing_only_staged(status: &Status, changes: &[RawChange]) -> Result<(), PullError> {
    let is_lost = |change: &&RawChange| {
        let file = status.get(&change.path).filter(|it| it.is_unstaged);
        file.and_then(|it| it.staged.as_ref())
            .is_some_and(|it| it.id != change.id)
    };
    let lost = changes
        .iter()
        .filter(is_lost)
        .map(|it| RepoPath::from(&*it.path).to_string());
    let lost = Vec::from_iter(lost);
    if lost.is_empty() {
        Ok(())
    } else {
        Err(PullError::Staged(lost))
    }
}

/// Git removes a file before it runs the filter for its new version, and a filter that fails could
/// not bring the old one back. This also has a partial clone fetch what the daemon is about to merge.
fn try_filters(
    repository: &Repository,
    new: &str,
    changes: &[RawChange],
    dirty: &BTreeSet<PathBuf>,
) -> Result<(), GitError> {
    let git = repository.git.with_env("GIT_ATTR_SOURCE", new);
    let repository = Repository {
        git,
        ..repository.clone()
    };
    let mut paths = repository.filtered(changes.iter().map(|it| &it.path))?;
    paths.retain(|path| repository.top.join(path).exists());
    paths.extend(dirty.iter().cloned());
    if !paths.is_empty() {
        let scratch = tempfile::tempdir()?;
        let [index, folder] = ["index", "files"].map(|name| scratch.path().join(name));
        repository.check_out(new, Some(&paths), [&index, &folder])?;
    }
    Ok(())
}

/// Git's own switch between two commits, on a draft of the index.
struct Checkout<'a> {
    git: Git,
    commits: [&'a str; 2],
}

impl<'a> Checkout<'a> {
    /// Git leaves a file alone if the index has its new version already, so it is given those of `kept`.
    fn prepare<'c>(
        git: Git,
        commits: [&'a str; 2],
        kept: impl Iterator<Item = &'c RawChange>,
    ) -> Result<Self, GitError> {
        set_entries(&git, kept)?;
        Ok(Self { git, commits })
    }

    fn run(&self, option: Option<&str>) -> Result<(), GitError> {
        let mut arguments = vec!["read-tree", "--no-recurse-submodules", "-m", "-u"];
        arguments.extend(option.into_iter().chain(self.commits));
        self.git.with_settings(&[AS_MERGE]).run(&arguments)
    }
}

fn set_entries<'c>(
    git: &Git,
    entries: impl Iterator<Item = &'c RawChange>,
) -> Result<(), GitError> {
    git.output(
        &["update-index", "-z", "--index-info"],
        &RawChange::index_info(entries),
    )?;
    git.run(&REFRESH)
}

/// Takes back as much of the checkout as git had done. `git` has a new draft of the index.
fn put_back(
    repository: &Repository,
    git: Git,
    [old, new]: [&str; 2],
    changes: &[RawChange],
    dirty: &BTreeSet<PathBuf>,
) -> Result<(), GitError> {
    set_entries(&git, changes.iter())?;
    let mut kept = dirty.clone();
    kept.extend(git.paths(&["diff-files", "-z", "--name-only", "--diff-filter=MT"])?);
    let is_there = |it: &&RawChange| is_still_there(repository, it);
    kept.extend(changes.iter().filter(is_there).map(|it| it.path.clone()));
    let reverse = changes_between(&git, [new, old])?;
    Checkout::prepare(
        git,
        [new, old],
        reverse.iter().filter(|it| kept.contains(&it.path)),
    )?
    .run(None)
}
