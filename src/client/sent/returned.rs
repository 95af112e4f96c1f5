//! The work that went to a branch, and that a move of HEAD brings back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{File, Sent, has, merge, remains};
use crate::files::{self, Files};
use crate::git::{GitError, Repository, Status};

/// How many of upstream's commits to a record's files are searched for its squash.
const MOST_SEARCHED: usize = 20;

#[derive(Default)]
pub struct Returned {
    /// The old HEAD's files with that work in them, where the tree still has some of it.
    pub files: Files,
    /// The records that are of no use once HEAD has moved.
    pub finished: Vec<Sent>,
}

impl Returned {
    pub fn between(
        repository: &Repository,
        [old, new]: [&str; 2],
        status: &Status,
    ) -> Result<Self, GitError> {
        let (git, mut returned) = (&repository.git, Self::default());
        for record in Sent::all(repository)? {
            let mut dirty = record.paths();
            dirty.retain(|path| status.contains_key(path));
            let is_deleted = || {
                git.commit(&format!("refs/heads/{}", record.branch))
                    .is_none()
            };
            if git.is_ancestor(&record.tip, old) || (dirty.is_empty() && is_deleted()) {
                returned.finished.push(record);
                continue;
            }
            let changes = record.changes(repository)?;
            let at_new = repository.files_at(new, &record.paths())?;
            let is_back = git.is_ancestor(&record.tip, new)
                || has_all(&at_new, &changes)
                || was_squashed(repository, &changes, [old, new])?
                || was_squashed_after_review(repository, &record, &changes, [old, new])?;
            for (path, at_old) in repository.files_at(old, &dirty)? {
                let [before, after] = &changes[&path];
                let now = files::read(&repository.top.join(&path))?;
                // Work that was taken out of the tree as a whole comes back as anyone else's would.
                if (is_back || has(&path, [before, after, &at_new[&path]]))
                    && remains(&path, [before, after, &now])
                    && let Some(base) = merge(
                        &path,
                        [before, after, returned.files.get(&path).unwrap_or(&at_old)],
                    )
                {
                    returned.files.insert(path, base);
                }
            }
            returned.finished.extend(is_back.then_some(record));
        }
        Ok(returned)
    }
}

type Changes = BTreeMap<PathBuf, [File; 2]>;

fn has_all(files: &Files, changes: &Changes) -> bool {
    (changes.iter()).all(|(path, [before, after])| has(path, [before, after, &files[path]]))
}

/// Whether a commit between the two has the work, whatever later ones did to it.
fn was_squashed(
    repository: &Repository,
    changes: &Changes,
    [old, new]: [&str; 2],
) -> Result<bool, GitError> {
    // A squash changes every one of the files, so any one finds it.
    let Some(path) = changes.keys().next() else {
        return Ok(false);
    };
    let range = format!("{old}..{new}");
    let arguments = ["--literal-pathspecs", "rev-list", "--reverse", &range, "--"].map(Path::new);
    let commits = (repository.git).output(&[&arguments[..], &[path]].concat(), b"")?;
    let paths = changes.keys().cloned().collect();
    for commit in String::from_utf8_lossy(&commits)
        .lines()
        .take(MOST_SEARCHED)
    {
        if has_all(&repository.files_at(commit, &paths)?, changes) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the branch was squashed with later commits, such as a reviewer's, that changed the work.
fn was_squashed_after_review(
    repository: &Repository,
    record: &Sent,
    changes: &Changes,
    range: [&str; 2],
) -> Result<bool, GitError> {
    let [local, remote] = ["heads", "remotes/*"].map(|it| format!("refs/{it}/{}", record.branch));
    let format = "--format=%(objectname)";
    let arguments = [
        "for-each-ref",
        format,
        "--contains",
        &record.tip,
        &local,
        &remote,
    ];
    let tips = repository.git.word(&arguments)?;
    for tip in BTreeSet::from_iter(tips.lines().filter(|it| *it != record.tip)) {
        let at_tip = repository.files_at(tip, &record.paths())?;
        let mut reviewed = changes.clone();
        reviewed.retain(|path, [before, after]| {
            after.clone_from(&at_tip[path]);
            before != after
        });
        if was_squashed(repository, &reviewed, range)? {
            return Ok(true);
        }
    }
    Ok(false)
}
