//! Compares one file with HEAD and the stashes, and tells the ledger how each node stands.

use std::path::Path;
use std::sync::Arc;

use super::Daemon;
use super::file::File;
use super::head::text_at;
use super::refuse::Stop;
use super::text;
use crate::api::RepoPath;
use crate::git::Repo;
use crate::leases::{Committers, NodeRef, NodeState, Progress, Saved, Transaction, short};
use crate::nodes::Version;
use crate::verdict;

impl Daemon {
    /// Settles one file's leases and authors, and leases what git left there that HEAD lacks.
    pub(super) fn compare(
        &self,
        repo: &Repo,
        path: &Path,
        written: &[Arc<Saved>],
        by: &Committers,
    ) -> Result<(), Stop> {
        let key = RepoPath::from(path);
        let (commit, stashes) = self.head.commit_and_stashes();
        let has_stake = self
            .fleet
            .peek(|step| crate::leases::has_stake_in(step, &key));
        if !has_stake && written.is_empty() {
            return Ok(());
        }
        let committed = || {
            text_at(
                repo,
                Some(&commit)
                    .filter(|commit| !commit.is_empty())
                    .map(String::as_str),
                path,
            )
        };
        if !has_stake || !self.is_leased(path) {
            let is_clean = committed()? == self.text_on_disk(path)?;
            if is_clean && !has_stake {
                return Ok(());
            }
            if !self.is_leased(path) {
                let by = by.clone();
                self.fleet.defer(move |step| {
                    crate::leases::clear_touches(step, &key, |touch| is_clean || by.covers(touch))
                });
                return Ok(());
            }
        }
        let cached = self.with_file(path, |file| {
            Ok(file.at_head.clone().filter(|(at, _)| *at == commit))
        })?;
        let head_text = match &cached {
            Some((_, version)) => version.as_ref().map(|version| Arc::clone(version.text())),
            None => committed()?,
        };
        // Only what git has just written, or a move of HEAD or the stash, can bring a stash into play.
        let may_be_stashed = !written.is_empty()
            || self.fleet.peek(|step| {
                crate::leases::leases_in(step, &key)
                    .any(|lease| lease.progress == Progress::Stashed)
            });
        let mut stashed = Vec::new();
        for stash in stashes.iter().filter(|_| may_be_stashed) {
            let tracked = text_at(repo, Some(stash), path)?;
            stashed.push(
                tracked
                    .or(text_at(repo, Some(&format!("{stash}^3")), path)?)
                    .unwrap_or_else(text::empty),
            );
        }
        self.with_fresh_file(path, |file| {
            if file.vacancy.is_some() || self.keeper.is_moving(path) {
                // Confirming the removal, or filling the vacancy, brings the file up again.
                return Ok(());
            }
            let at_head = cached.map_or_else(
                || head_text.map(|text| file.read_as(text)),
                |(_, version)| version,
            );
            if at_head.is_some() {
                // A committed file is no temporary one.
                self.confirm_birth(file);
            }
            file.at_head = Some((commit.clone(), at_head.clone()));
            let on_disk = self
                .disk
                .metadata(path)
                .is_ok()
                .then(|| file.version().text());
            let comparison = Comparison {
                path: key,
                is_clean: on_disk == at_head.as_ref().map(|version| version.text()),
                on_disk: Arc::clone(file.version()),
                at_head: at_head.unwrap_or_else(|| file.read_as(text::empty())),
                stashed: stashed.into_iter().map(|text| file.read_as(text)).collect(),
                written_by_git: written
                    .iter()
                    .map(|saved| self.parsed(file, saved))
                    .collect::<Result<_, _>>()?,
                by: by.clone(),
            };
            // Deferred under the file's lock, so that it keeps its place among the file's saves.
            self.fleet.defer(move |step| comparison.apply(step));
            Ok(())
        })
    }

    /// Works out what git changed, where that was put off.
    fn parsed(&self, file: &File, saved: &Saved) -> Result<Saved, Stop> {
        let mut saved = saved.clone();
        if saved.changes.is_empty()
            && let Some(entry) = self.history.get(saved.entry.0)?
        {
            let before = file.read_as(self.kept_text(entry.before.as_ref())?);
            saved.changes = verdict::changes(&before, file.version());
        }
        Ok(saved)
    }
}

/// One file on the disk, at HEAD and in the stashes.
struct Comparison {
    path: RepoPath,
    on_disk: Arc<Version>,
    at_head: Arc<Version>,
    stashed: Vec<Arc<Version>>,
    is_clean: bool,
    written_by_git: Vec<Saved>,
    by: Committers,
}

impl Comparison {
    fn state_of(&self, node: &NodeRef) -> NodeState {
        NodeState {
            on_disk: fingerprint_in(&self.on_disk, node),
            at_head: fingerprint_in(&self.at_head, node),
            in_stashes: self
                .stashed
                .iter()
                .map(|version| fingerprint_in(version, node))
                .collect(),
        }
    }

    fn apply(&self, step: &mut Transaction) {
        for saved in &self.written_by_git {
            for change in &saved.changes {
                let node = NodeRef::new(&change.id, &change.address, &self.path);
                let state = self.state_of(&node);
                let is_known = crate::leases::edit_here(step, &node.id)
                    .is_some_and(|edit| edit.uncommitted && edit.fingerprint == state.on_disk);
                if state.on_disk != state.at_head
                    && state.on_disk == short(change.after)
                    && !is_known
                {
                    crate::leases::start_work(step, &saved.who);
                    crate::leases::record_touch(step, &saved.who.session, &self.path, saved.entry);
                    crate::leases::adopt(step, &saved.who, &node, change, saved.entry);
                }
            }
        }
        crate::leases::compare_with_head(step, &self.path, &|node| self.state_of(node), &self.by);

        let authors: Vec<_> = crate::leases::edits_here(step, &self.path)
            .into_iter()
            .filter(|edit| edit.uncommitted)
            .map(|edit| edit.session)
            .collect();
        crate::leases::clear_touches(step, &self.path, |touch| {
            (self.is_clean || self.by.covers(touch)) && !authors.contains(&touch.session)
        });
    }
}

/// By id, or by address for a node that was deleted and made again.
pub fn fingerprint_in(version: &Version, node: &NodeRef) -> Option<u64> {
    let by_id = version.node(&node.id);
    short(
        by_id
            .or_else(|| {
                version
                    .nodes()
                    .iter()
                    .find(|other| *other.address == node.address)
            })
            .map(|node| node.fingerprint),
    )
}
