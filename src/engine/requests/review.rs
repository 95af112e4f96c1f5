//! Shows a person what a request would do to the files, and lets it do only that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::wording::orders;
use leasefs_api::{Done, Failure, FileChange, Preview, RepoPath, Review};
use leasefs_syntax::verdict;

use super::call::Call;
use super::rewrite::{self, Edit};
use crate::lease_sync;
use crate::world::FileContent;

/// Past this many conflicts in one file, the whole of its earlier version is offered.
const MOST_CONFLICTS: usize = 50;

/// Gives the preview if one was asked for, and fails if the edits are not those that were confirmed.
pub fn check(call: &mut Call, edits: &[Edit], done: &Done) -> Result<Option<Preview>, Failure> {
    let Some(review) = call.review.clone() else {
        return Ok(None);
    };
    let files = changes(call, edits)?;
    let id = |side: &Option<FileContent>| side.as_ref().map(FileContent::id);
    let ids = files
        .iter()
        .map(|it| (&it.path, id(&it.before), id(&it.after)));
    let ids = serde_json::to_vec(&Vec::from_iter(ids)).map_err(Failure::from_error)?;
    let digest = blake3::hash(&ids).to_string();
    match review {
        Review::Confirm(shown) if shown == digest => Ok(None),
        Review::Confirm(_) => Err(orders::not_as_shown()),
        Review::Preview => {
            // The first line says that it has been done, and the rest what has been left.
            let mut notes = Vec::from_iter(done.message.lines().skip(1).map(str::to_owned));
            notes.append(&mut call.notes);
            Ok(Some(Preview {
                files,
                notes,
                digest,
            }))
        }
    }
}

fn changes(call: &mut Call, edits: &[Edit]) -> Result<Vec<FileChange>, Failure> {
    let mut after: BTreeMap<&PathBuf, Option<FileContent>> = BTreeMap::new();
    for edit in edits {
        match edit {
            Edit::Write(path, new) => drop(after.insert(path, new.clone())),
            Edit::Move(from, to) => {
                let moved = match after.insert(from, None) {
                    Some(written) => written,
                    None => rewrite::current(call.checkout, from)?,
                };
                after.insert(to, moved);
            }
        }
    }
    let content = |file: FileContent| FileContent::new(file.text, file.mode);
    let mut files = Vec::new();
    for (path, after) in after {
        files.push(FileChange {
            permissions: None,
            path: path.as_path().into(),
            before: rewrite::current(call.checkout, path)?.map(content),
            after: after.map(content),
        });
    }
    files.retain(|file| file.before != file.after);
    Ok(files)
}

/// Takes back the change from `old` to `new` in the `present` text. Where a later change conflicts,
/// `old` wins and the preview says so, since the person sees the result before it lands.
pub fn bring_back(
    call: &mut Call,
    path: &Path,
    [old, new, present]: [Arc<[u8]>; 3],
) -> Result<Arc<[u8]>, Failure> {
    if call.checkout.is_leased(path) {
        let file = lease_sync::file(call.checkout, path)?;
        let [new, old, mut present] = [new, old.clone(), present].map(|it| file.read_as(it));
        let mut notes = Vec::new();
        while notes.len() < MOST_CONFLICTS {
            let conflict = match verdict::rebase(&new, &old, &present) {
                Ok(text) => {
                    call.notes.append(&mut notes);
                    return Ok(text.into());
                }
                Err(conflict) => conflict,
            };
            let (Some(id), Some(address)) = (conflict.id, conflict.address) else {
                break;
            };
            let Ok(text) = verdict::transplant(&present, &new, &[id], None) else {
                break;
            };
            present = file.read_as(text.into());
            notes.push(orders::replaces_later_changes(&address));
        }
    }
    let file = RepoPath::from(path).to_string();
    call.notes.push(orders::replaces_later_changes(&file));
    Ok(old)
}
