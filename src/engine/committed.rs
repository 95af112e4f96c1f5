//! Files as git has them, and keeping authorship on top of HEAD.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasefs_api::ids::{CommitId, TextId};
use leasefs_authorship::settle::{self, Head};
use leasefs_authorship::{FileId, FileMode, State, Text, Texts, Work};

use crate::checkout::Checkout;
use crate::error::{Result, report};
use crate::history::Landed;
use crate::world::FileContent;

const SETTLED_AT_ONCE: usize = 256;

/// The file at a commit. Where git would take the file in hand, `like`, for the same but for its
/// line ends or mode, those are as in `like`.
pub fn file_at(
    checkout: &Checkout,
    commit: Option<&str>,
    path: &Path,
    like: impl FnOnce() -> Result<Option<FileContent>>,
) -> Result<Option<FileContent>> {
    let (Some(repository), Some(commit)) = (checkout.world.repository(), commit) else {
        return Ok(None);
    };
    let Some(mut found) = repository.file(commit, path)? else {
        return Ok(None);
    };
    let Some(like) = like()?.filter(|like| !like.is_symlink() && !found.is_symlink()) else {
        return Ok(Some(found));
    };
    if !repository.trusts_modes() {
        found.mode = like.mode;
    }
    if like.text != found.text {
        let respelled = with_line_ends_of(&like.text, &found.text);
        for text in [like.text].into_iter().chain(respelled) {
            if repository.is_same_in_git(commit, path, &text)? {
                return Ok(Some(FileContent { text, ..found }));
            }
        }
    }
    Ok(Some(found))
}

/// `None` where the two already agree.
fn with_line_ends_of(model: &[u8], text: &[u8]) -> Option<Text> {
    let has_crlf = |text| memchr::memmem::find(text, b"\r\n").is_some();
    let end: &[u8] = if has_crlf(model) { b"\r\n" } else { b"\n" };
    let respelled = || {
        let lines = text.split(|byte| *byte == b'\n');
        let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        lines.collect::<Vec<_>>().join(end).into()
    };
    (has_crlf(model) != has_crlf(text)).then(respelled)
}

pub fn file_at_head(checkout: &Checkout, path: &Path) -> Result<Option<FileContent>> {
    let head = checkout.git.position().commit.as_deref();
    file_at(checkout, head, path, || Ok(checkout.world.read(path)?))
}

pub fn state_at(
    checkout: &mut Checkout,
    commit: Option<&CommitId>,
    path: &Path,
    like: State,
) -> Result<State> {
    let Some(found) = file_at(checkout, commit.map(|id| &**id), path, || Ok(None))? else {
        return Ok(None);
    };
    let (text, mode) = (TextId::of(&found.text), found.mode);
    if like == Some(FileId { text, mode }) {
        return Ok(like);
    }
    let like = checkout.history.content(like)?;
    let found = file_at(checkout, commit.map(|id| &**id), path, || Ok(like))?;
    Ok(found.map(|found| FileId {
        text: checkout.history.texts().put(found.text),
        mode: found.mode,
    }))
}

/// The file's record, with all saves taken in, on HEAD as it was last seen. `has_moved` says that
/// the file may differ from its last commit's.
pub fn settle_work(checkout: &mut Checkout, path: &Path, has_moved: bool) -> Result<Option<Work>> {
    let work = checkout.authorship.get(path).cloned();
    work.map(|work| settle_on_head(checkout, path, work, has_moved, false))
        .transpose()
}

/// Settles a slice of the records that need it, and tells whether there may be more.
pub fn settle_some(checkout: &mut Checkout) -> bool {
    let is_in_git = checkout.world.repository().is_some();
    let is_due =
        |work: &Work| work.is_unsettled() || (is_in_git && !work.is_based && work.has_changes());
    let due = checkout.authorship.all().filter(|(_, work)| is_due(work));
    let paths = Vec::from_iter(due.take(SETTLED_AT_ONCE).map(|(path, _)| path.to_owned()));
    let is_settled = |path: &PathBuf| {
        settle_work(checkout, path, false).is_ok_and(|it| !it.as_ref().is_some_and(is_due))
    };
    paths.len() == SETTLED_AT_ONCE && paths.iter().all(is_settled)
}

fn settle_on_head(
    checkout: &mut Checkout,
    path: &Path,
    mut work: Work,
    has_moved: bool,
    drops_commits: bool,
) -> Result<Work> {
    let is_in_git = checkout.world.repository().is_some();
    let needs_head = is_in_git && (has_moved || (!work.is_based && work.has_changes()));
    if !needs_head && !work.is_unsettled() {
        return Ok(work);
    }
    let mut head = None;
    if needs_head {
        let (commit, like) = (
            checkout.git.position().commit.clone(),
            work.top().or(work.base),
        );
        let state = state_at(checkout, commit.as_ref(), path, like)?;
        if !work.is_based && state != work.top() {
            let then = state_at(checkout, work.commit.as_ref(), path, work.base)?;
            work.base_on(then);
        }
        // A new file under the old name has nothing to do with the one that moved.
        let moved = (work.moved.as_ref()).filter(|it| checkout.world.kind(&it.from).is_none());
        let origin = moved.map(|it| state_at(checkout, commit.as_ref(), &it.from, like));
        head = Some(Head {
            state,
            origin: origin.transpose()?.flatten(),
            drops_commits,
        });
        (work.commit, work.is_based) = (commit, true);
    }
    settle::settle(path, &mut work, head, &mut checkout.history.texts())?;
    checkout.authorship.put(path, work.clone());
    Ok(work)
}

/// Puts authorship on the HEAD that has just replaced `old`. `changed` has the files in which the
/// two differ, if that is known.
pub fn follow_commit(
    checkout: &mut Checkout,
    old: Option<&CommitId>,
    changed: Option<&BTreeSet<PathBuf>>,
) {
    let is_changed = |path: &Path| changed.is_none_or(|all| all.contains(path));
    let recorded = checkout.authorship.all().filter(|(path, work)| {
        is_changed(path) || work.moved.as_ref().is_some_and(|it| is_changed(&it.from))
    });
    let mut paths: BTreeSet<PathBuf> = recorded.map(|(path, _)| path.to_owned()).collect();
    paths.extend(changed.into_iter().flatten().cloned());
    let drops_commits = !paths.is_empty() && old.is_some_and(|old| !is_behind_head(checkout, old));
    for path in paths {
        let work = report("following a commit", work_to_follow(checkout, &path, old));
        let settle = |work| settle_on_head(checkout, &path, work, true, drops_commits);
        report("following a commit", work.flatten().map(settle).transpose());
    }
}

/// A file that was as HEAD had it comes to differ when HEAD moves without it. Its earlier saves
/// then say whose that difference is.
fn work_to_follow(
    checkout: &mut Checkout,
    path: &Path,
    old: Option<&CommitId>,
) -> Result<Option<Work>> {
    let known = checkout.authorship.get(path).cloned();
    if known.as_ref().is_some_and(Work::has_changes) {
        return Ok(known);
    }
    let Some(last_write) = checkout.history.last_write(path)? else {
        return Ok(None);
    };
    let Some(last) = checkout.history.journal().get(last_write.last.0)? else {
        return Ok(None);
    };
    let mut work = known.unwrap_or_default();
    work.start_over(Landed::from(last).states()[1], old.cloned());
    work.is_based = true;
    Ok(Some(work))
}

/// Whether the commit is among HEAD's nearest ancestors.
fn is_behind_head(checkout: &Checkout, commit: &CommitId) -> bool {
    const MOST_SEARCHED: usize = 256;
    let mut found = Vec::from_iter(checkout.git.position().commit.clone());
    for at in 0..MOST_SEARCHED {
        let Some((repository, next)) = checkout.world.repository().zip(found.get(at)) else {
            break;
        };
        let mut parents = repository.parents(next).unwrap_or_default();
        if parents.contains(commit) {
            return true;
        }
        parents.retain(|it| !found.contains(it));
        found.extend(parents);
    }
    false
}

/// The permission bits that give a file `mode`, starting from those that it has or had.
pub fn permissions_for(mode: FileMode, known: Option<u32>) -> Option<u32> {
    const EXECUTE: u32 = 0o111;
    match (mode, known) {
        (FileMode::Executable, Some(bits)) if bits & 0o100 == 0 => {
            Some(bits | (bits >> 2 & EXECUTE))
        }
        (FileMode::Regular, Some(bits)) if bits & 0o100 != 0 => Some(bits & !EXECUTE),
        (FileMode::Executable, None) => Some(0o755),
        _ => known,
    }
}
