//! Reads the records of format 2, which kept a stack of whole-file layers. Each layer becomes a save
//! that waits to be settled, so no text is read here.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::CommitId;
use serde::Deserialize;

use super::blame::{Blame, just};
use super::work::{How, Move, Owner, Save, Shelf, State, Work};

#[derive(Deserialize)]
struct Layer {
    owner: Owner,
    state: State,
    #[serde(default)]
    may_restore: bool,
}

#[derive(Deserialize)]
struct OldShelf {
    base: State,
    layers: Vec<Layer>,
    at: Timestamp,
}

#[derive(Deserialize)]
struct OldWork {
    commit: Option<CommitId>,
    base: State,
    is_based: bool,
    layers: Vec<Layer>,
    permissions: Option<u32>,
    /// The lowest layer brought the file here from there.
    moved_from: Option<RepoPath>,
    shelves: Vec<OldShelf>,
}

fn push_all(work: &mut Work, layers: impl IntoIterator<Item = Layer>) {
    for layer in layers {
        let how = if layer.may_restore {
            How::Restore
        } else {
            How::Edit
        };
        work.push(Save::new(
            layer.owner,
            layer.state,
            how,
            Timestamp::UNIX_EPOCH,
        ));
    }
}

/// Reads stored records of this format or of format 2. One that is neither comes with the error.
pub fn read_records(stored: Vec<(PathBuf, String)>) -> Vec<(PathBuf, serde_json::Result<Work>)> {
    let (mut records, mut old) = (Vec::new(), Vec::<(PathBuf, OldWork)>::new());
    for (path, json) in stored {
        let read = serde_json::from_str::<Work>(&json);
        match read
            .as_ref()
            .err()
            .and_then(|_| serde_json::from_str(&json).ok())
        {
            Some(work) => old.push((path, work)),
            None => records.push((path, read)),
        }
    }
    let bases = old.iter().map(|(path, work)| (path.clone(), work.base));
    let new_bases = records
        .iter()
        .filter_map(|(path, work)| Some((path.clone(), work.as_ref().ok()?.base)));
    let bases: HashMap<PathBuf, State> = bases.chain(new_bases).collect();
    records.extend(
        old.into_iter()
            .map(|(path, work)| (path, Ok(upgrade(work, &bases)))),
    );
    records
}

fn upgrade(old: OldWork, bases: &HashMap<PathBuf, State>) -> Work {
    let mut work = Work::new(old.base, old.commit);
    (work.is_based, work.permissions) = (old.is_based, old.permissions);
    for OldShelf { base, layers, at } in old.shelves {
        let mut shelved = Work::new(base, None);
        push_all(&mut shelved, layers);
        work.shelve(Shelf {
            blame: shelved.blame,
            saves: shelved.saves,
            moved: None,
            is_removal: false,
            at,
        });
    }
    let mut layers = old.layers.into_iter().peekable();
    if let (Some(from), Some(first)) = (old.moved_from, layers.peek()) {
        let by = just(&first.owner);
        work.blame = Blame::clean(bases.get(&from.0).copied().flatten().or(first.state));
        work.moved = Some(Move { from, by });
    }
    push_all(&mut work, layers);
    work
}
