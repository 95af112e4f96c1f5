//! Everyone's changes as git objects, and the tree that has any set of them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use leasefs_api::{CommitPlan, RepoPath, Request, Status};

use super::search::Set;
use super::{CheckError, Context};
use crate::files;
use crate::git::{GitError, RawChange, Repository, copy_index};
use crate::merge::{Merged, Merger};
use crate::workspace::Workspace;

/// All that a workspace differs by from its base, or a session's work in the main checkout.
pub struct Change {
    pub name: String,
    /// The workspace's group of rivals. A session has none.
    rivals: Option<String>,
    commit: String,
    /// What merging it changes in the base, or the files that conflict.
    effect: Result<Vec<RawChange>, Vec<RepoPath>>,
}

/// The changes that will land on one branch.
pub struct Group {
    pub base_name: String,
    base: String,
    pub changes: Vec<Change>,
    /// The files that several sessions have changed, as the main checkout has them.
    shared_files: Vec<RawChange>,
}

pub struct Snapshot {
    /// Also those that have changed nothing.
    pub names: Vec<String>,
    pub groups: Vec<Group>,
}

impl Change {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.effect.iter().flatten().map(|it| it.path.as_path())
    }
}

impl Snapshot {
    /// With no names it takes every change. `repository` is the one that gets the objects.
    pub fn take(
        context: &Context,
        repository: &Repository,
        wanted: &[String],
    ) -> Result<Self, CheckError> {
        let mut workspaces = context.project.workspaces();
        let status: Status = context.client.ask(Request::Status)?;
        let mut names = BTreeSet::from_iter(workspaces.iter().map(|it| it.record.name.clone()));
        names.extend(status.work.iter().map(|it| it.session.clone()));
        names.extend(status.sessions.iter().map(|it| it.party.session.clone()));
        if let Some(unknown) = wanted.iter().find(|it| !names.contains(*it)) {
            return Err(CheckError::UnknownName(unknown.clone()));
        }
        names.retain(|it| wanted.is_empty() || wanted.contains(it));
        workspaces.retain(|it| names.contains(&it.record.name));

        let git = repository
            .git
            .moved_to(&repository.git_dir, &repository.top);
        let merger = Merger {
            git: &git,
            policy: &context.policy,
        };
        let mut groups = BTreeMap::new();
        let branch = git.current_branch().unwrap_or_else(|| "HEAD".to_owned());
        let mut owners = BTreeMap::<PathBuf, usize>::new();
        for work in status.work.iter().filter(|it| names.contains(&it.session)) {
            let session = Some(work.session.clone());
            let plan: CommitPlan = context.client.ask(Request::Work { session })?;
            let (head, files) = (
                plan.head.ok_or(GitError::NoCommits)?,
                files::planned(plan.files),
            );
            files
                .keys()
                .for_each(|path| *owners.entry(path.clone()).or_default() += 1);
            let commit = merger.commit_for(&repository.write_tree(&head, &files)?, &[&head])?;
            Group::of(&mut groups, &branch, &merger, &work.session)?.add(
                &merger,
                &work.session,
                None,
                commit,
            )?;
        }
        owners.retain(|_, count| *count > 1);
        if let Some(group) = groups.get_mut(&branch).filter(|_| !owners.is_empty()) {
            let files = files::read_all(context.client.root(), owners.keys())?;
            group.shared_files = changes_to(
                &merger,
                &group.base,
                &repository.write_tree(&group.base, &files)?,
            )?;
        }
        for workspace in &workspaces {
            let (record, commit) = (&workspace.record, commit_of(workspace, &merger)?);
            let group = Group::of(&mut groups, &record.base, &merger, &record.name)?;
            group.add(&merger, &record.name, Some(record.rivals.clone()), commit)?;
        }
        Ok(Self {
            names: names.into_iter().collect(),
            groups: groups
                .into_values()
                .filter(|it| !it.changes.is_empty())
                .collect(),
        })
    }

    /// Equal for two snapshots if nothing has changed in between.
    pub fn fingerprint(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for group in &self.groups {
            hasher.update(group.base.as_bytes());
            for Change { name, effect, .. } in &group.changes {
                hasher.update(format!("{name:?} {:?}", effect.as_ref().err()).as_bytes());
                hasher.update(&RawChange::index_info(effect.iter().flatten()));
            }
        }
        hasher.finalize()
    }
}

/// The workspace's HEAD, or a commit on it with the uncommitted work. Its own index is left alone.
fn commit_of(workspace: &Workspace, merger: &Merger) -> Result<String, CheckError> {
    let git = merger.git.moved_to(&workspace.git_dir, &workspace.path);
    // In the middle of a merge or a rebase, the files have conflict markers or lack later commits.
    let marks = ["rebase-merge", "rebase-apply", "MERGE_HEAD"];
    let is_merging = marks.iter().any(|it| workspace.git_dir.join(it).exists());
    let head = git
        .commit(if is_merging { "ORIG_HEAD" } else { "HEAD" })
        .ok_or(GitError::NoCommits)?;
    if is_merging || !workspace.is_dirty()? {
        return Ok(head);
    }
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    copy_index(&workspace.git_dir.join("index"), &index)?;
    let git = git
        .with_index(&index)
        .with_settings(&["core.splitIndex=false"]);
    // It fails over a file that goes while it runs, or a nested repository with no commit.
    git.ask(&["add", "--all", "--ignore-errors"], b"")?;
    Ok(merger.commit_for(&git.word(&["write-tree"])?, &[&head])?)
}

fn changes_to(merger: &Merger, base: &str, tree: &str) -> Result<Vec<RawChange>, GitError> {
    let listed = merger
        .git
        .output(&["diff-tree", "-r", "-z", base, tree], b"")?;
    Ok(RawChange::parse_all(&listed))
}

impl Group {
    fn of<'a>(
        groups: &'a mut BTreeMap<String, Self>,
        base_name: &str,
        merger: &Merger,
        name: &str,
    ) -> Result<&'a mut Self, CheckError> {
        let entry = match groups.entry(base_name.to_owned()) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let no_base = || CheckError::NoBase {
            name: name.to_owned(),
            base: base_name.to_owned(),
        };
        Ok(entry.insert(Self {
            base: merger.git.commit(base_name).ok_or_else(no_base)?,
            base_name: base_name.to_owned(),
            changes: Vec::new(),
            shared_files: Vec::new(),
        }))
    }

    /// A change that the base already has is left out.
    fn add(
        &mut self,
        merger: &Merger,
        name: &str,
        rivals: Option<String>,
        commit: String,
    ) -> Result<(), GitError> {
        let effect = match merger.merge([&self.base, &commit], |_| None)? {
            Ok(tree) => Ok(changes_to(merger, &self.base, &tree)?),
            Err(conflicts) => Err(conflicts),
        };
        if !effect.as_ref().is_ok_and(Vec::is_empty) {
            let name = name.to_owned();
            self.changes.push(Change {
                name,
                rivals,
                commit,
                effect,
            });
        }
        Ok(())
    }

    pub fn names(&self, set: &Set) -> Vec<String> {
        let names = BTreeSet::from_iter(set.iter().map(|it| self.changes[*it].name.clone()));
        names.into_iter().collect()
    }

    pub fn rivals(&self) -> Vec<Set> {
        let group = |index: usize| self.changes[index].rivals.as_ref();
        let pairs = (0..self.changes.len()).flat_map(|one| (0..one).map(move |other| [one, other]));
        let pairs =
            pairs.filter(|[one, other]| group(*one).is_some() && group(*one) == group(*other));
        pairs.map(Set::from).collect()
    }

    /// The tree of the base with these changes. Most changes share no file with another, and are
    /// applied in one step, so the cost hardly grows with their number.
    pub fn merge(&self, merger: &Merger, set: &Set) -> Result<Merged, GitError> {
        let (mut apart, mut overlapping) = (Vec::new(), Vec::new());
        let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
        for change in set.iter().map(|it| &self.changes[*it]) {
            if let Err(conflicts) = &change.effect {
                return Ok(Err(conflicts.clone()));
            }
            let is_taken = |path: &Path| {
                folders.contains(path) || path.ancestors().any(|it| files.contains(it))
            };
            match change.paths().any(is_taken) {
                true => overlapping.push(change),
                false => apart.push(change),
            }
            files.extend(change.paths());
            folders.extend(change.paths().flat_map(|it| it.ancestors().skip(1)));
        }
        let mut tree = merger.apply(
            &self.base,
            apart.iter().flat_map(|it| it.effect.iter().flatten()),
        )?;
        let mut parents = BTreeSet::from_iter(apart.iter().map(|it| it.commit.as_str()));
        parents.insert(&self.base);
        // Sessions' changes to one file cannot conflict, since the main checkout has them all.
        let workspaces = set
            .iter()
            .map(|it| &self.changes[*it])
            .filter(|it| it.rivals.is_some());
        let in_workspaces = BTreeSet::from_iter(workspaces.flat_map(Change::paths));
        let settled = |path: &Path| {
            self.shared_files
                .iter()
                .find(|it| it.path == path && !in_workspaces.contains(path))
        };
        for change in overlapping {
            let ours = merger.commit_for(&tree, &Vec::from_iter(parents.iter().copied()))?;
            match merger.merge([&ours, &change.commit], settled)? {
                Ok(merged) => tree = merged,
                conflicts => return Ok(conflicts),
            }
            parents.insert(&change.commit);
        }
        Ok(Ok(tree))
    }

    pub fn base(&self) -> &str {
        &self.base
    }
}
