//! What `commit --branch` has sent to each branch. That work is still in the tree, so this is the
//! merge base for the next commit to the branch, and for the pull that brings the branch back.
//!
//! Each record is a commit under `refs/leasefs/sent`. Its tree is HEAD's with the work in it, and its
//! parents keep that HEAD and the branch's commit from being collected.

mod format_2;
mod merge;
mod returned;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use leasefs_api::{CommitPlan, Failure, RepoPath, Request, SentTo, Status};
use serde::{Deserialize, Serialize};

use crate::Client;
use crate::files::{self, Files};
use crate::git::{GitError, Repository};
pub use merge::{File, combine, has, merge, remains};
pub use returned::Returned;

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub branch: String,
    /// The commit that the work was on.
    base: String,
    /// The branch's commit that has the work.
    pub tip: String,
    /// The files that each session has sent.
    pub senders: BTreeMap<String, BTreeSet<RepoPath>>,
    /// The record's own commit.
    #[serde(skip)]
    id: String,
}

fn digest(name: &[u8]) -> String {
    blake3::hash(name).to_hex()[..16].to_owned()
}

/// Each worktree has its own uncommitted work, and so its own records.
fn folder(repository: &Repository) -> String {
    let own = repository
        .git_dir
        .file_name()
        .filter(|_| repository.git_dir.join("commondir").exists());
    let checkout = own.map_or("main".to_owned(), |it| digest(it.as_bytes()));
    format!("refs/leasefs/sent/{checkout}")
}

/// A branch's own name could clash with that of a deleted one, as `fix` does with `fix/login`.
fn reference(repository: &Repository, branch: &str) -> String {
    format!("{}/{}", folder(repository), digest(branch.as_bytes()))
}

/// Makes a commit that is only for leasefs to read.
fn commit_tree(
    repository: &Repository,
    tree: &str,
    parents: &[&str],
    message: &[u8],
) -> Result<String, GitError> {
    let mut arguments = vec!["commit-tree", "--no-gpg-sign", tree];
    arguments.extend(parents.iter().flat_map(|it| ["-p", it]));
    let git = repository
        .git
        .with_settings(&["user.name=leasefs", "user.email=leasefs@localhost"]);
    let id = git.output(&arguments, message)?;
    Ok(String::from_utf8_lossy(id.trim_ascii()).into_owned())
}

impl Sent {
    pub fn all(repository: &Repository) -> Result<Vec<Self>, GitError> {
        format_2::migrate(repository)?;
        let format = "--format=%(objectname) %(contents:body)";
        let listed = (repository.git).word(&["for-each-ref", format, &folder(repository)])?;
        let read = |line: &str| {
            let (id, json) = line.split_once(' ')?;
            Some(Self {
                id: id.to_owned(),
                ..serde_json::from_str(json).ok()?
            })
        };
        let records = listed.lines().filter_map(read);
        records.map(|it| it.follow_renames(repository)).collect()
    }

    /// Git's log of a branch says which names it has had.
    fn follow_renames(self, repository: &Repository) -> Result<Self, GitError> {
        let (git, old) = (&repository.git, format!("refs/heads/{}", self.branch));
        if git.commit(&old).is_some() {
            return Ok(self);
        }
        let list = [
            "for-each-ref",
            "--format=%(refname)",
            "--contains",
            &self.tip,
            "refs/heads",
        ];
        let was_it = |new: &&str| {
            let log = git.word(&["log", "-g", "--format=%gs", new, "--"]);
            log.is_ok_and(|it| it.contains(&format!("Branch: renamed {old} to ")))
        };
        let holders = git.word(&list)?;
        let Some(new) = holders
            .lines()
            .find(was_it)
            .and_then(|it| it.strip_prefix("refs/heads/"))
        else {
            return Ok(self);
        };
        let (branch, old) = (new.to_owned(), reference(repository, &self.branch));
        let renamed = Self { branch, ..self };
        // In a sandbox that keeps git's folder read-only, it is found this way again.
        let Ok(id) = renamed.write(repository, &format!("{}^{{tree}}", renamed.id)) else {
            return Ok(renamed);
        };
        git.run(&["update-ref", "-d", &old])?;
        Ok(Self { id, ..renamed })
    }

    pub fn of(repository: &Repository, branch: &str) -> Result<Option<Self>, GitError> {
        Ok(Self::all(repository)?
            .into_iter()
            .find(|it| it.branch == branch))
    }

    /// Notes that the branch's commit `tip` has the work by which `files` differ from `base`.
    pub fn store(
        repository: &Repository,
        branch: &str,
        [base, tip]: [&str; 2],
        files: &Files,
        senders: BTreeMap<String, BTreeSet<RepoPath>>,
    ) -> Result<(), GitError> {
        let tree = repository.write_tree(base, files)?;
        let record = Self {
            branch: branch.to_owned(),
            base: base.to_owned(),
            tip: tip.to_owned(),
            senders,
            id: String::new(),
        };
        record.write(repository, &tree).map(drop)
    }

    /// Gives the id of the record's commit.
    fn write(&self, repository: &Repository, tree: &str) -> Result<String, GitError> {
        let Self {
            branch, base, tip, ..
        } = self;
        let json = serde_json::to_string(self).map_err(std::io::Error::from)?;
        let message = format!("leasefs: uncommitted work that was sent to {branch}\n\n{json}\n");
        let id = commit_tree(repository, tree, &[base, tip], message.as_bytes())?;
        (repository.git).run(&["update-ref", &reference(repository, branch), &id])?;
        Ok(id)
    }

    /// A record that stays is only looked at again by the next pull.
    pub fn forget(&self, repository: &Repository) {
        let reference = reference(repository, &self.branch);
        let _ = repository
            .git
            .run(&["update-ref", "-d", &reference, &self.id]);
    }

    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.senders
            .values()
            .flatten()
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn senders_of<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a String> + use<'a> {
        let path = RepoPath::from(path);
        let senders = self
            .senders
            .iter()
            .filter(move |(_, paths)| paths.contains(&path));
        senders.map(|(session, _)| session)
    }

    /// Each file without the work and with it, as they were when it was sent.
    pub fn changes(
        &self,
        repository: &Repository,
    ) -> Result<BTreeMap<PathBuf, [File; 2]>, GitError> {
        let paths = self.paths();
        let before = repository.files_at(&self.base, &paths)?.into_iter();
        let after = repository.files_at(&self.id, &paths)?.into_values();
        Ok(before
            .zip(after)
            .map(|((path, before), after)| (path, [before, after]))
            .collect())
    }
}

/// Fills in the `sent` of each file with uncommitted work, as far as git can be asked.
pub fn mark(client: &Client, status: &mut Status) {
    let _ = try_to_mark(client, status);
}

/// Whether any work has gone to a branch. It is quick to tell.
pub fn has_records(client: &Client) -> bool {
    let any = ["for-each-ref", "--count=1", "refs/leasefs/sent"];
    let git = crate::git::Git::at(client.root());
    client.root().join(".git").join(format_2::FOLDER).exists()
        || git.word(&any).is_ok_and(|it| !it.is_empty())
}

fn try_to_mark(client: &Client, status: &mut Status) -> Result<(), Failure> {
    if status.work.is_empty() || !has_records(client) {
        return Ok(());
    }
    let repository = &Repository::of(client.root())?;
    for record in Sent::all(repository)? {
        let paths = record.paths();
        let is_sender = |it: &&mut leasefs_api::WorkView| {
            record.senders.contains_key(&it.session)
                && it.files.iter().any(|it| paths.contains(&it.path.0))
        };
        let senders = Vec::from_iter(status.work.iter_mut().filter(is_sender));
        if senders.is_empty()
            || repository
                .git
                .commit(&format!("refs/heads/{}", record.branch))
                .is_none()
        {
            continue;
        }
        let (changes, at_head) = (
            record.changes(repository)?,
            repository.files_at("HEAD", &paths)?,
        );
        for work in senders {
            let session = Some(work.session.clone());
            let own = files::planned(client.ask::<CommitPlan>(Request::Work { session })?.files);
            for file in &mut work.files {
                let path = &file.path.0;
                let (Some([before, after]), Some(head), Some(own)) =
                    (changes.get(path), at_head.get(path), own.get(path))
                else {
                    continue;
                };
                let sent = merge(path, [before, after, head]).unwrap_or_else(|| after.clone());
                if remains(path, [head, &sent, own]) {
                    let has_changed_since = !has(path, [head, own, &sent]);
                    let branch = record.branch.clone();
                    file.sent.push(SentTo {
                        branch,
                        has_changed_since,
                    });
                }
            }
        }
    }
    Ok(())
}
