//! Moves the checked-out branch to another commit, and keeps everyone's uncommitted changes.

use std::fs;
use std::path::Path;

use leasefs_api::{Done, Request};

use super::PullError;
use crate::Client;
use crate::git::{Console, IndexLock, RawChange, Repository};
use crate::sent::Returned;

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

/// The files first, since only they can be refused.
pub(super) fn move_head(
    client: &Client,
    repository: &Repository,
    lock: IndexLock,
    [old, new]: [&str; 2],
    reason: &str,
) -> Result<Done, PullError> {
    let git = &repository.git;
    let pull = |from: &str, to: &str, returned| {
        let (from, to) = (from.to_owned(), to.to_owned());
        client.ask::<Done>(Request::Pull { from, to, returned })
    };
    let Returned { files, finished } = Returned::between(repository, [old, new])?;
    let done = pull(old, new, files)?;
    if let Err(error) = git.run(&["update-ref", "-m", reason, "HEAD", new, old]) {
        pull(new, old, Vec::new())?;
        return Err(error.into());
    }
    finished.iter().for_each(|it| it.forget(repository));
    lock.catch_up(git, [old, new])?;
    git.run(&["update-ref", "ORIG_HEAD", old])?;
    // Without its empty folder, git takes a new submodule for a deleted one.
    let changes = RawChange::parse_all(&git.output(&["diff-tree", "-r", "-z", old, new], b"")?);
    for submodule in changes.iter().filter(|it| it.mode == "160000") {
        fs::create_dir_all(repository.top.join(&submodule.path))?;
    }
    Ok(done)
}
