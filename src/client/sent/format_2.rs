//! Takes over the records of format 2: one JSON file for each branch and session, with whole texts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use leasefs_api::{FileChange, RepoPath};
use serde::Deserialize;

use super::{Sent, commit_tree, merge};
use crate::files::Files;
use crate::git::{GitError, Repository};

pub const FOLDER: &str = "leasefs-sent";

#[derive(Deserialize)]
struct Record {
    branch: String,
    session: String,
    commit: String,
    /// From HEAD as it was, to HEAD with the session's work.
    files: Vec<FileChange>,
}

/// The folder goes last, so a migration that was cut short is done again.
pub fn migrate(repository: &Repository) -> Result<(), GitError> {
    let folder = repository.git_dir.join(FOLDER);
    let Ok(entries) = fs::read_dir(&folder) else {
        return Ok(());
    };
    let mut by_branch = BTreeMap::<String, Vec<Record>>::new();
    for entry in entries {
        // Format 2 passed over a record that it could not read, or whose commit was gone.
        let record = serde_json::from_slice::<Record>(&fs::read(entry?.path())?).ok();
        if let Some(record) = record.filter(|it| repository.git.commit(&it.commit).is_some()) {
            by_branch
                .entry(record.branch.clone())
                .or_default()
                .push(record);
        }
    }
    for (branch, records) in by_branch {
        store(repository, &branch, records)?;
    }
    Ok(fs::remove_dir_all(folder)?)
}

fn store(repository: &Repository, branch: &str, records: Vec<Record>) -> Result<(), GitError> {
    let (mut without, mut with, mut tip) = (Files::new(), Files::new(), String::new());
    let mut senders = BTreeMap::<String, BTreeSet<RepoPath>>::new();
    for record in records {
        let is_later = tip.is_empty() || repository.git.is_ancestor(&tip, &record.commit);
        for FileChange {
            path,
            before,
            after,
            ..
        } in record.files
        {
            without
                .entry(path.0.clone())
                .or_insert_with(|| before.clone());
            let so_far = with.entry(path.0.clone()).or_insert_with(|| before.clone());
            match merge(&path, [&before, &after, so_far]) {
                Some(merged) => *so_far = merged,
                None if is_later => *so_far = after,
                None => {}
            }
            senders
                .entry(record.session.clone())
                .or_default()
                .insert(path);
        }
        if is_later {
            tip = record.commit;
        }
    }
    let tree = repository.write_tree(&repository.head()?, &without)?;
    let base = commit_tree(
        repository,
        &tree,
        &[],
        b"leasefs: the files before work was sent\n",
    )?;
    Sent::store(repository, branch, [&base, &tip], &with, senders)
}
