//! A commit to a branch that is not checked out. It carries over what the session has changed since
//! its last commit there, and nothing else by which HEAD and the branch differ.

use std::collections::BTreeSet;
use std::path::PathBuf;

use leasefs_api::{Content, Failure, FileChange, RepoPath, printable};
use leasefs_authorship::carry;

use super::CommitError;
use crate::files::Files;
use crate::git::Repository;
use crate::sent::Sent;

pub struct Branch {
    pub name: String,
    pub reference: String,
    /// The new commit's parent.
    pub tip: String,
    pub is_new: bool,
}

impl Branch {
    pub fn find(
        repository: &Repository,
        name: &str,
        onto: Option<&str>,
    ) -> Result<Self, CommitError> {
        let (git, reference) = (&repository.git, format!("refs/heads/{name}"));
        if name.starts_with('-')
            || name == "HEAD"
            || git.run(&["check-ref-format", &reference]).is_err()
        {
            return Err(CommitError::BadBranchName(name.to_owned()));
        }
        let head = repository.head()?;
        let unknown = |it: &str| CommitError::UnknownRevision(it.to_owned());
        let onto = onto
            .map(|it| git.commit(it).ok_or_else(|| unknown(it)))
            .transpose()?;
        let existing = git.commit(&reference);
        if let Some(tip) = &existing {
            let place = git.word(&["for-each-ref", "--format=%(worktreepath)", &reference])?;
            if !place.is_empty() {
                let (branch, place) = (name.to_owned(), place.into());
                return Err(CommitError::CheckedOut { branch, place });
            }
            if onto
                .as_ref()
                .is_some_and(|onto| !git.is_ancestor(onto, tip))
            {
                return Err(Failure::Error(format!(
                    "{} exists, and does not start from there; leave out --onto, or name a new branch", printable(name)
                )).into());
            }
        }
        Ok(Self {
            name: name.to_owned(),
            is_new: existing.is_none(),
            tip: existing.or(onto).unwrap_or(head),
            reference,
        })
    }

    /// The branch's files with the work in them, and the work as changes of `head`.
    pub fn files_with(
        &self,
        repository: &Repository,
        session: &str,
        head: &str,
        work: &Files,
    ) -> Result<(Files, Vec<FileChange>), CommitError> {
        let mut records = Sent::all(repository);
        records.retain(|it| {
            !self.is_new
                && it.branch == self.name
                && repository.git.is_ancestor(&it.commit, &self.tip)
        });
        let own = records.iter().find(|it| it.session == session);
        let mut paths: BTreeSet<PathBuf> = work.keys().cloned().collect();
        paths.extend(own.into_iter().flat_map(Sent::paths));
        let at_head = repository.files_at(head, &paths)?;
        let at_tip = repository.files_at(&self.tip, &paths)?;
        let (mut files, mut changes) = (Files::new(), Vec::new());
        for ((path, at_head), at_tip) in at_head.into_iter().zip(at_tip.into_values()) {
            let now = work.get(&path).unwrap_or(&at_head).clone();
            // What a record says was sent, as it would look on today's HEAD.
            let as_sent = |record: &Sent| {
                let FileChange { before, after, .. } = record.change_of(&path)?;
                Some(carry(&path, [before, after, &at_head]).content)
            };
            let base = own.and_then(as_sent).unwrap_or_else(|| at_head.clone());
            let carried = carry(&path, [&base, &now, &at_tip]);
            // The lines in the way may be a predecessor's, whose work this continues.
            let continues = |base| !carry(&path, [&base, &now, &at_tip]).overlaps;
            if carried.overlaps && !records.iter().filter_map(as_sent).any(continues) {
                let (branch, path) = (self.name.clone(), RepoPath(path));
                return Err(CommitError::Conflict { branch, path });
            }
            files.insert(path.clone(), carried.content);
            let (path, before, after) = (RepoPath(path), at_head, now);
            changes.extend((before != after).then_some(FileChange {
                path,
                before,
                after,
            }));
        }
        Ok((files, changes))
    }
}

/// The hooks' fixes were sent too.
pub fn with_fixes(mut changes: Vec<FileChange>, fixes: &[FileChange]) -> Vec<FileChange> {
    for FileChange {
        path,
        before,
        after,
    } in fixes
    {
        if let Ok(place) = changes.binary_search_by(|it| it.path.cmp(path)) {
            let sent: &mut Option<Content> = &mut changes[place].after;
            *sent = carry(path, [before, after, sent]).content;
        }
    }
    changes
}
