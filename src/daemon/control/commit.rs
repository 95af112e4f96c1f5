//! Commits that hold one session's work and no peer's.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::{Answer, Call, done};
use crate::api::{Bytes, Failure, PlannedFile, Reply, RepoPath, StagedFile, printable};
use crate::daemon::comparison::fingerprint_in;
use crate::daemon::refuse::Stop;
use crate::daemon::text::{self, Text, is_stand_in};
use crate::daemon::timeline::Remark;
use crate::git::Repo;
use crate::leases::{NodeRef, Touch};
use crate::nodes::NodeId;
use crate::store::TextId;
use crate::verdict;

impl Call<'_> {
    fn repo(&self) -> Result<&Repo, Failure> {
        self.daemon.repo.as_ref().ok_or_else(|| {
            Failure::Error(
                "this mount is no git repository; run `git init`, then unmount and mount again"
                    .to_owned(),
            )
        })
    }

    pub(super) fn commit_plan(&self) -> Answer {
        let repo = self.repo()?;
        let mut plan = Vec::new();
        for touch in self
            .touches_to_commit()
            .into_iter()
            .filter(|touch| self.daemon.is_governed(&touch.path))
        {
            let committed = self.daemon.text_at_head(&touch.path).map_err(Stop::from)?;
            let text = self.own_text(&touch, committed.as_ref())?;
            if text.as_deref().is_some_and(is_stand_in) {
                return Err(Failure::Error(format!(
                    "{} is too large for `leasefs commit`; commit it with git first",
                    touch.path
                )));
            }
            let has_new_mode = || {
                let found = self.daemon.disk.metadata(&touch.path).ok()?;
                let is_executable = found.is_file() && found.mode() & libc::S_IXUSR != 0;
                Some(repo.is_executable_at_head(&touch.path)? != is_executable)
            };
            if text != committed || has_new_mode() == Some(true) {
                plan.push(PlannedFile {
                    path: touch.path,
                    text: text.map(|text| Bytes(text.to_vec())),
                });
            }
        }
        Ok(Reply::CommitPlan(plan))
    }

    /// For each file, the first touch by the caller or one of its subagents.
    fn touches_to_commit(&self) -> Vec<Touch> {
        let mut touches = self.daemon.fleet.peek(|step| {
            step.ledger.touches.select(|touch| {
                touch.checkout == *step.here && self.who.commits_for(&touch.session)
            })
        });
        touches.sort_by_key(|touch| (touch.path.clone(), touch.first_save));
        touches.dedup_by(|later, first| later.path == first.path);
        touches
    }

    /// HEAD's text of a file with only the caller's changes.
    fn own_text(&self, touch: &Touch, committed: Option<&Text>) -> Result<Option<Text>, Failure> {
        let (daemon, path) = (self.daemon, &touch.path);
        if let Ok(target) = fs::read_link(daemon.disk.proc_path().join(&**path)) {
            return Ok(Some(target.as_os_str().as_bytes().into()));
        }
        let on_disk = daemon.text_on_disk(path).map_err(Stop::from)?;
        let entries = self.landings_since(touch)?;
        let is_mine = |entry: &&crate::store::Entry| self.who.commits_for(&entry.session);
        let committed_id = committed.map(|text| TextId::of(text));
        let is_all_mine = entries
            .iter()
            .take_while(is_mine)
            .any(|entry| entry.before == committed_id);
        let has_peer_edits = daemon.fleet.peek(|step| {
            crate::leases::edits_here(step, path)
                .iter()
                .any(|edit| edit.uncommitted && !self.who.commits_for(&edit.session))
        });
        let is_empty = committed.is_none() && on_disk.as_ref().is_some_and(|text| text.is_empty());
        if !daemon.is_leased(path) || (!has_peer_edits && (is_all_mine || is_empty)) {
            return Ok(on_disk);
        }
        if on_disk.is_none() {
            return Ok(if entries.first().is_none_or(|last| is_mine(&last)) {
                None
            } else {
                committed.cloned()
            });
        }
        let ids: Vec<NodeId> = (daemon
            .fleet
            .peek(|step| crate::leases::edits_here(step, path))
            .iter())
        .filter(|edit| edit.uncommitted && self.who.commits_for(&edit.session))
        .map(|edit| edit.node.id.clone())
        .collect();
        let saves = entries
            .iter()
            .rev()
            .filter(|entry| is_mine(entry) && Remark::of(entry).moved_from.is_none())
            .map(|entry| self.texts(entry))
            .collect::<Result<Vec<_>, _>>()?;
        let start = committed
            .cloned()
            .map_or_else(|| self.text_before_move(path), Ok)?;
        let text = daemon.with_fresh_file(path, |file| {
            let head = file.read_as(start);
            // Whole saves carry comments and removed imports too. They cannot be replayed where
            // one built on a peer's change.
            let replayed = saves
                .iter()
                .try_fold(Arc::clone(&head), |so_far, (after, before)| {
                    let [after, before] =
                        [after, before].map(|text| file.read_as(Arc::clone(text)));
                    verdict::rebase(&before, &after, &so_far).map(|text| file.read_as(text.into()))
                });
            if let Ok(replayed) = replayed {
                return Ok(verdict::transplant(&replayed, file.version(), &ids, None));
            }
            // Imports are in no node, so the caller's are those that its own saves added, less
            // any that are no longer there.
            let with_imports = saves.iter().try_fold(head, |so_far, (after, before)| {
                let [after, before] = [after, before].map(|text| file.read_as(Arc::clone(text)));
                let lost_since = file.read_as(
                    verdict::transplant(&before, &after, &[], Some(file.version()))?.into(),
                );
                Ok(file
                    .read_as(verdict::transplant(&so_far, &after, &[], Some(&lost_since))?.into()))
            });
            Ok(with_imports
                .and_then(|so_far| verdict::transplant(&so_far, file.version(), &ids, None)))
        })?;
        let text = text.map_err(|conflict| {
            let reason = printable(&conflict.reason.to_string());
            Failure::Error(format!("your changes to {path} cannot be committed without a peer's: {reason}; let the peer commit first"))
        })?;
        Ok((committed.is_some() || !text.is_empty()).then(|| text.into()))
    }

    /// What a file that HEAD lacks starts from: HEAD's text of where it was moved from, or nothing.
    fn text_before_move(&self, path: &RepoPath) -> Result<Text, Failure> {
        let daemon = self.daemon;
        let (mut place, mut before) = (path.clone(), u64::MAX);
        loop {
            let entries = daemon.all_landings(&place)?;
            let Some(made) = entries
                .iter()
                .find(|entry| entry.before.is_none() && entry.id < before)
            else {
                return Ok(text::empty());
            };
            if !self.who.commits_for(&made.session) {
                let peer = printable(&made.session);
                return Err(Failure::Error(format!(
                    "{peer} made or moved {path} and has not committed that; let them commit first"
                )));
            }
            let left = Remark::of(made).moved_from.map(|id| daemon.history.get(id));
            let Some(left) = left.transpose()?.flatten() else {
                return Ok(text::empty());
            };
            if let Some(committed) = daemon.text_at_head(&left.path).map_err(Stop::from)? {
                return Ok(committed);
            }
            (place, before) = (left.path, left.id);
        }
    }

    pub(super) fn check_commit(&self, files: &[StagedFile]) -> Answer {
        let (daemon, repo, who) = (self.daemon, self.repo()?, &self.who);
        daemon.index_calls();
        let _ = daemon.fleet.refresh();
        for StagedFile { path, blob } in files {
            if !daemon.fleet.peek(|step| {
                crate::leases::leases_in(step, path).any(|lease| lease.session != who.session)
            }) {
                continue;
            }
            let staged = blob
                .as_ref()
                .map(|id| repo.blob_by_id(id, path))
                .transpose()
                .map_err(Stop::from)?
                .flatten()
                .map(text::of_bytes);
            let committed = daemon.text_at_head(path).map_err(Stop::from)?;
            let [staged, committed] = daemon.with_fresh_file(path, |file| {
                Ok([staged, committed].map(|text| file.read_as(text.unwrap_or_else(text::empty))))
            })?;
            let is_staged =
                |node: &NodeRef| fingerprint_in(&staged, node) != fingerprint_in(&committed, node);
            daemon.ask(path, |step| {
                Ok((
                    crate::leases::admit_commit(step, who, path, &is_staged)?,
                    false,
                ))
            })?;
        }
        daemon.head.hook_passed(&who.session);
        done("the commit holds no peer's work", Vec::new())
    }
}
