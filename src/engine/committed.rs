//! Files as git has them, and keeping authorship on top of HEAD.

use std::path::Path;

use leasefs_api::ids::{CommitId, TextId};
use leasefs_authorship::{File, FileMode, State, Text, Texts, Work, settle};

use crate::checkout::Checkout;
use crate::error::Result;
use crate::world::FileContent;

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
    if like == Some(File { text, mode }) {
        return Ok(like);
    }
    let like = checkout.history.content(like)?;
    let found = file_at(checkout, commit.map(|id| &**id), path, || Ok(like))?;
    Ok(found.map(|found| File {
        text: checkout.history.texts().put(found.text),
        mode: found.mode,
    }))
}

/// The file's record, on HEAD as it was last seen and with all that git restored given to its
/// owners. `has_moved` says that the file may differ from its last commit's.
pub fn settle_work(checkout: &mut Checkout, path: &Path, has_moved: bool) -> Result<Option<Work>> {
    let Some(mut work) = checkout.authorship.get(path).cloned() else {
        return Ok(None);
    };
    let is_in_git = checkout.world.repository().is_some() && !work.layers.is_empty();
    let needs_head = is_in_git && (has_moved || !work.is_based);
    if !needs_head && !work.is_unsettled() {
        return Ok(Some(work));
    }
    let mut head = work.base;
    if needs_head {
        let commit = checkout.git.position().commit.clone();
        head = state_at(checkout, commit.as_ref(), path, work.top().or(work.base))?;
        if !work.is_based && head != work.top() {
            let then = state_at(checkout, work.commit.as_ref(), path, work.base)?;
            work.base_on(then);
        }
        (work.commit, work.is_based) = (commit, true);
    }
    settle::settle(path, &mut work, head, &mut checkout.history.texts())?;
    checkout.authorship.put(path, work.clone());
    Ok(Some(work))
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
