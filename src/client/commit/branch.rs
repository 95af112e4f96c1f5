//! A commit to a branch that is not checked out. It carries over what the session has changed since
//! work was last sent there, and nothing else by which HEAD and the branch differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leasefs_api::{FileChange, RepoPath};

use super::CommitError;
use crate::files::{self, Files};
use crate::git::{GitError, Repository, ScratchTree};
use crate::sent::{Sent, combine, has, merge, remains};

pub struct Branch<'a> {
    repository: &'a Repository,
    pub name: &'a str,
    pub reference: String,
    /// `None` for a new branch.
    pub old_tip: Option<String>,
    /// The new commit's parent.
    pub parent: String,
    record: Option<Sent>,
}

/// What a commit to the branch holds.
pub struct Sending {
    /// The branch's files that change.
    pub files: Files,
    /// HEAD's files, with all the work that the branch then has.
    sent: Files,
    senders: BTreeMap<String, BTreeSet<RepoPath>>,
}

impl<'a> Branch<'a> {
    pub fn find(repository: &'a Repository, name: &'a str) -> Result<Self, CommitError> {
        let (git, reference) = (&repository.git, format!("refs/heads/{name}"));
        if name.starts_with('-')
            || name == "HEAD"
            || git.run(&["check-ref-format", &reference]).is_err()
        {
            return Err(CommitError::BadBranchName(name.to_owned()));
        }
        let (head, old_tip) = (repository.head()?, git.commit(&reference));
        if old_tip.is_none() && git.commit(&format!("refs/remotes/{name}")).is_some() {
            return Err(CommitError::RemoteBranch(name.to_owned()));
        }
        if old_tip.is_some()
            && let Some(place) = repository.checked_out_in(name)?
        {
            let (branch, place) = (name.to_owned(), RepoPath(place));
            return Err(CommitError::CheckedOut { branch, place });
        }
        Ok(Self {
            record: Sent::of(repository, name)?.filter(|_| old_tip.is_some()),
            parent: old_tip.clone().unwrap_or(head),
            repository,
            name,
            reference,
            old_tip,
        })
    }

    /// A new branch starts at `revision`, and an existing one merges it, so that it can still be
    /// pushed without force. No ref moves yet.
    pub fn go_onto(&mut self, revision: &str, head: &str, work: &Files) -> Result<(), CommitError> {
        let (repository, git) = (self.repository, &self.repository.git);
        let onto = git
            .commit(revision)
            .ok_or_else(|| CommitError::UnknownRevision(revision.to_owned()))?;
        if self.old_tip.is_none() {
            self.parent = onto;
            return Ok(());
        } else if git.is_ancestor(&onto, &self.parent) {
            return Ok(());
        }
        // Where the branch has only sent work and HEAD has the new base's file, the session's
        // version of that file is the conflict's resolution.
        let changes = self
            .record
            .as_ref()
            .map(|it| it.changes(repository))
            .transpose()?;
        let paths = work.keys().cloned().collect();
        let [at_tip, at_head, at_onto] =
            [&self.parent, head, &onto].map(|it| repository.files_at(it, &paths));
        let (at_tip, at_head, at_onto) = (at_tip?, at_head?, at_onto?);
        let resolve = |path: &Path| {
            let path = path.strip_prefix(&repository.prefix).ok()?;
            let (own, [_, sent]) = (work.get(path)?.as_ref()?, changes.as_ref()?.get(path)?);
            (at_tip[path] == *sent && at_head[path] == at_onto[path]).then(|| own.text.to_vec())
        };
        let message = format!("Merge {revision} into {}", self.name);
        let merge = ["merge", "--ff", "-m", &message, &onto];
        let joined = ScratchTree::at(repository, &self.parent)?.join(&merge, &resolve)?;
        self.parent = joined.map_err(|paths| CommitError::OntoConflicts {
            branch: self.name.to_owned(),
            revision: revision.to_owned(),
            paths,
        })?;
        Ok(())
    }

    pub fn plan(&self, session: &str, head: &str, work: &Files) -> Result<Sending, CommitError> {
        let repository = self.repository;
        let mut paths: BTreeSet<PathBuf> = work.keys().cloned().collect();
        paths.extend(self.record.iter().flat_map(Sent::paths));
        let at_head = repository.files_at(head, &paths)?;
        let at_tip = repository.files_at(&self.parent, &paths)?;
        let sent_before = self.sent_on(&at_head, &at_tip)?;
        let senders_of =
            |path: &Path| Vec::from_iter(self.record.iter().flat_map(|it| it.senders_of(path)));

        // Of files that others have sent, the tree shows what the session has done to their lines.
        let of_others = paths
            .iter()
            .filter(|path| senders_of(path).iter().any(|it| *it != session));
        let in_tree = files::read_all(&repository.top.join(&repository.prefix), of_others)?;
        let is_left =
            |path: &PathBuf| remains(path, [&at_head[path], &sent_before[path], &in_tree[path]]);
        let left: BTreeSet<_> = in_tree.keys().filter(|path| is_left(path)).collect();
        let still_there: BTreeSet<_> = left.iter().flat_map(|path| senders_of(path)).collect();

        let mut sending = Sending {
            files: Files::new(),
            sent: Files::new(),
            senders: BTreeMap::new(),
        };
        for path in &paths {
            let conflict = || CommitError::Conflict {
                branch: self.name.to_owned(),
                path: path.as_path().into(),
            };
            let (head, before, tip) = (&at_head[path], &sent_before[path], &at_tip[path]);
            let (own, senders) = (work.get(path).unwrap_or(head), senders_of(path));
            let after = match in_tree.get(path) {
                None => Some(own.clone()),
                Some(now) if senders.iter().any(|it| still_there.contains(it)) => {
                    combine(path, [head, before, own, now])
                }
                // Work that has left the tree as a whole stays on the branch.
                Some(_) => merge(path, [head, own, before]),
            };
            let after = after.ok_or_else(conflict)?;
            let file = merge(path, [before, &after, tip]).ok_or_else(conflict)?;
            sending
                .files
                .extend((file != *tip).then(|| (path.clone(), file)));
            if after != *head {
                for sender in senders
                    .into_iter()
                    .map(String::as_str)
                    .chain((own != head).then_some(session))
                {
                    sending
                        .senders
                        .entry(sender.to_owned())
                        .or_default()
                        .insert(path.as_path().into());
                }
                sending.sent.insert(path.clone(), after);
            }
        }
        Ok(sending)
    }

    /// HEAD's files, with what the branch has been sent.
    fn sent_on(&self, at_head: &Files, at_tip: &Files) -> Result<Files, GitError> {
        let mut files = at_head.clone();
        let Some(record) = &self.record else {
            return Ok(files);
        };
        let is_rewritten = !self.repository.git.is_ancestor(&record.tip, &self.parent);
        for (path, [before, after]) in record.changes(self.repository)? {
            if !is_rewritten || has(&path, [&before, &after, &at_tip[&path]]) {
                let on_head = merge(&path, [&before, &after, &at_head[&path]]);
                files.insert(path, on_head.unwrap_or(after));
            }
        }
        Ok(files)
    }

    /// Points the branch at the new commit's parent.
    pub fn begin(&self) -> Result<(), GitError> {
        let (
            git,
            Self {
                name,
                reference,
                parent,
                ..
            },
        ) = (&self.repository.git, self);
        match &self.old_tip {
            None => git.run(&["branch", "--no-track", name, parent]),
            Some(old) if old == parent => Ok(()),
            Some(old) => git.run(&["update-ref", "-m", "merge: leasefs", reference, parent, old]),
        }
    }

    /// Takes back [`Self::begin`], unless someone has moved the branch since.
    pub fn give_up(&self) {
        let (
            git,
            Self {
                reference, parent, ..
            },
        ) = (&self.repository.git, self);
        let _ = match &self.old_tip {
            None => git.run(&["update-ref", "-d", reference, parent]),
            Some(old) => git.run(&["update-ref", reference, old, parent]),
        };
    }

    /// `fixes` are the hooks', which were sent too.
    pub fn record(
        &self,
        mut sending: Sending,
        [head, tip]: [&str; 2],
        fixes: &[FileChange],
    ) -> Result<(), GitError> {
        for fix in fixes {
            if let Some(file) = sending.sent.get_mut(&fix.path.0)
                && let Some(fixed) = merge(&fix.path, [&fix.before, &fix.after, file])
            {
                *file = fixed;
            }
        }
        Sent::store(
            self.repository,
            self.name,
            [head, tip],
            &sending.sent,
            sending.senders,
        )
    }
}
