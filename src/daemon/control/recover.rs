//! Requests that show and land what was kept.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use leasefs_mount::Landed;

use super::{Answer, Call, done_to};
use crate::api::{AuthoredChange, Bytes, Cause, DraftText, DraftView, Failure, Reply, RepoPath};
use crate::daemon::file::File;
use crate::daemon::land::{Attempt, Base};
use crate::daemon::reads::Sighting;
use crate::daemon::refuse::Stop;
use crate::daemon::text::{self, Text, is_stand_in};
use crate::daemon::timeline::{DRAFTS, LANDINGS, Remark};
use crate::leases::{Edit, NodeRef};
use crate::nodes::Version;
use crate::store::{Entry, Fate, Filter};
use crate::verdict::{self, Conflict};

/// Works out a file's new text under its turn. `None` removes the file.
pub type Rewrite<'a> = &'a dyn Fn(&File) -> Result<Result<Option<Text>, Conflict>, Stop>;

fn text_of<'v>(version: &'v Version, node: &NodeRef) -> &'v [u8] {
    let found = version.node(&node.id).or_else(|| {
        version
            .nodes()
            .iter()
            .find(|other| *other.address == node.address)
    });
    found.map_or(&[], |node| version.node_text(node))
}

/// A node ends before its line does, which a diff would remark on.
fn as_lines(text: &[u8]) -> Vec<u8> {
    let end: &[u8] = if text.is_empty() || text.ends_with(b"\n") {
        b""
    } else {
        b"\n"
    };
    [text, end].concat()
}

/// Empty where the node is the same in both.
pub fn node_diff(before: &Version, after: &Version, node: &NodeRef) -> String {
    let (old, new) = (text_of(before, node), text_of(after, node));
    if old == new {
        String::new()
    } else {
        verdict::unified_diff(&as_lines(old), &as_lines(new))
    }
}

fn is_landing(entry: &Entry) -> bool {
    LANDINGS.contains(&entry.fate)
}

fn view(entry: &Entry) -> DraftView {
    let state = match entry.fate {
        Fate::Saved | Fate::Undone => "replaced",
        Fate::Refused if Remark::of(entry).merged => "merged",
        Fate::Refused => "refused",
        Fate::Partial => "partial",
        Fate::Retried => "landed",
    };
    DraftView {
        id: entry.id,
        at: entry.at,
        path: entry.path.clone(),
        session: entry.session.clone(),
        state: state.to_owned(),
        reason: Remark::of(entry).reason,
    }
}

impl Call<'_> {
    pub(super) fn drafts(&self, replaced: bool, typed: Option<&RepoPath>, limit: u32) -> Answer {
        let path = typed.map(|typed| self.path(typed)).transpose()?;
        let filter = Filter {
            fates: if replaced { LANDINGS } else { DRAFTS },
            path: path.as_deref(),
            limit,
            ..Filter::default()
        };
        let entries = self.daemon.history.find(&filter)?;
        Ok(Reply::Drafts(
            entries
                .iter()
                .filter(|entry| !replaced || entry.before.is_some())
                .map(view)
                .collect(),
        ))
    }

    fn entry(&self, id: u64) -> Result<Entry, Failure> {
        let missing = || {
            Failure::Error(format!(
                "there is no draft {id}; `leasefs drafts` and `leasefs drafts --replaced` list them"
            ))
        };
        self.daemon.history.get(id)?.ok_or_else(missing)
    }

    /// What an entry was made against, and the text that it offers: a draft's own, or the one that a save replaced.
    pub(super) fn texts(&self, entry: &Entry) -> Result<(Text, Text), Failure> {
        let (before, after) = (
            self.daemon.kept_text(entry.before.as_ref())?,
            self.daemon.kept_text(entry.after.as_ref())?,
        );
        let (base, offered) = if is_landing(entry) {
            (after, before)
        } else {
            (before, after)
        };
        if is_stand_in(&offered) {
            return Err(Failure::Error(format!(
                "{} was over {} MiB, so its text was not kept",
                entry.path,
                text::LARGEST_KEPT >> 20
            )));
        }
        Ok((base, offered))
    }

    pub(super) fn draft(&self, id: u64) -> Answer {
        let entry = self.entry(id)?;
        let (base, text) = self.texts(&entry)?;
        Ok(Reply::Draft(DraftText {
            draft: view(&entry),
            diff: verdict::unified_diff(&base, &text),
            text: Bytes(text.to_vec()),
        }))
    }

    pub(super) fn retry(&self, id: Option<u64>, exact: bool) -> Answer {
        let entry = id.map_or_else(|| self.last_draft(), |id| self.entry(id))?;
        if is_landing(&entry) {
            self.reverse(&entry, exact, Fate::Saved)?;
            return done_to("brought back the replaced text of", vec![entry.path.key()]);
        }
        if entry.fate == Fate::Partial && !exact {
            let id = entry.id;
            return Err(Failure::Error(format!(
                "draft {id} may stop short of the file's end, as its writer gave up when refused; make the edit again, or check `leasefs drafts {id}` and use --exact"
            )));
        }
        let (base, draft) = self.texts(&entry)?;
        let seen = Remark::of(&entry).seen.into_iter().map(|version| Sighting {
            version,
            at: Instant::now(),
        });
        let base_kind = if exact {
            Base::Exact
        } else {
            Base::Seen(seen.collect())
        };
        // The verdict keeps what peers saved since, but takes the caller to know its own saves.
        let has_saved_since = (self.daemon.all_landings(&entry.path)?.iter())
            .any(|later| later.id > entry.id && *later.session == *self.who.session);
        self.rewrite(&entry.path, base_kind, Fate::Saved, &|file| {
            if exact || !has_saved_since {
                return Ok(Ok(Some(Arc::clone(&draft))));
            }
            let [base, draft] = [&base, &draft].map(|text| file.read_as(Arc::clone(text)));
            Ok(verdict::rebase(&base, &draft, file.version()).map(|text| Some(text.into())))
        })
        .map_err(|stop| self.with_both_versions(stop, &entry, &base, &draft))?;
        self.daemon.history.set_fate(entry.id, Fate::Retried)?;
        done_to(
            &format!("landed draft {} in", entry.id),
            vec![entry.path.key()],
        )
    }

    fn last_draft(&self) -> Result<Entry, Failure> {
        let filter = Filter {
            fates: DRAFTS,
            session: Some(&self.who.session),
            limit: 1,
            ..Filter::default()
        };
        let last = self
            .daemon
            .history
            .find(&filter)?
            .pop()
            .filter(|entry| entry.fate != Fate::Retried);
        last.ok_or_else(|| Failure::Error("you have no refused draft waiting; `leasefs drafts` lists everyone's, and `leasefs retry ID` lands one".to_owned()))
    }

    /// Adds the draft's own change of a node to the peer's, which the refusal already shows.
    fn with_both_versions(&self, stop: Stop, entry: &Entry, base: &Text, draft: &Text) -> Stop {
        let Stop::Refused(mut refusal) = stop else {
            return stop;
        };
        refusal.draft = Some(entry.id);
        if let (Cause::Stale, Some(id), Some(address)) =
            (refusal.cause, &refusal.node_id, &refusal.address)
        {
            let node = NodeRef::new(&id.as_str().into(), address, &entry.path);
            let both = self.daemon.with_file(&entry.path, |file| {
                let (base, draft) = (
                    file.read_as(Arc::clone(base)),
                    file.read_as(Arc::clone(draft)),
                );
                let theirs = Some(node_diff(&base, file.version(), &node))
                    .filter(|diff| !diff.is_empty())
                    .or_else(|| refusal.diff.clone());
                Ok(format!(
                    "the peer's change:\n{}yours:\n{}",
                    theirs.unwrap_or_default(),
                    node_diff(&base, &draft, &node)
                ))
            });
            refusal.diff = both.ok().or(refusal.diff);
        }
        Stop::Refused(refusal)
    }

    /// Takes back what one landing changed, and leaves what came after it.
    pub(super) fn reverse(&self, entry: &Entry, exact: bool, fate: Fate) -> Result<(), Failure> {
        let (after, before) = self.texts(entry)?;
        if !exact && !self.daemon.is_leased(&entry.path) {
            let (path, id) = (&entry.path, entry.id);
            let now = self.daemon.text_on_disk(path).map_err(Stop::from)?;
            if now.unwrap_or_else(text::empty) != after {
                return Err(Failure::Error(format!(
                    "{path} has changed since, and is never merged; `leasefs retry --exact {id}` puts back its earlier text whole"
                )));
            }
        }
        let reversed = |file: &File| {
            let is_as_left = *file.version().text() == after;
            if exact || is_as_left {
                return Ok(Ok(entry.before.is_some().then(|| Arc::clone(&before))));
            }
            let merged = verdict::rebase(
                &file.read_as(Arc::clone(&after)),
                &file.read_as(Arc::clone(&before)),
                file.version(),
            );
            Ok(merged.map(|text| Some(text.into())))
        };
        Ok(self.rewrite(&entry.path, Base::Restored, fate, &reversed)?)
    }

    /// Changes a file on the caller's behalf, through the same verdict as its own save.
    pub(super) fn rewrite(
        &self,
        path: &Path,
        base: Base,
        fate: Fate,
        new_text: Rewrite,
    ) -> Result<(), Stop> {
        let daemon = self.daemon;
        let editor = daemon
            .editor
            .get()
            .ok_or_else(|| io::Error::other("the mount is still starting; try again"))?;
        let mut outcome = Ok(());
        editor.edit(path, &mut |replace| {
            let exists = daemon.disk.metadata(path).is_ok();
            let mut attempt = Attempt {
                fate,
                ..Attempt::new(Arc::clone(&self.who), base.clone(), !exists)
            };
            outcome = daemon
                .with_fresh_file(path, |file| {
                    daemon.confirm_removal(file);
                    new_text(file)
                })
                .and_then(|text| {
                    text.map_err(|conflict| daemon.refuse_stale(&self.who, path, &conflict))
                })
                .and_then(|text| match text {
                    None if !exists => Ok(()),
                    text => daemon.land(
                        &mut attempt,
                        path,
                        text.clone(),
                        &mut |landed| match landed {
                            Landed::AsWritten => replace(text.as_deref()),
                            Landed::Merged(merged) => replace(Some(merged)),
                        },
                    ),
                });
            Ok(())
        })?;
        outcome
    }

    pub(super) fn uncommitted(&self, session: Option<&str>) -> Vec<Edit> {
        let is_wanted = |edit: &Edit| {
            edit.uncommitted && session.is_none_or(|session| *edit.session == *session)
        };
        self.daemon.fleet.peek(|step| {
            step.ledger
                .edits
                .select(|edit| edit.checkout == *step.here && is_wanted(edit))
        })
    }

    pub(super) fn diff(&self, session: Option<&str>) -> Answer {
        session.map(|name| self.known_session(name)).transpose()?;
        let mut edits = self.uncommitted(session);
        edits.sort_by(|one, other| one.node.path.cmp(&other.node.path));
        let mut changes = Vec::new();
        for of_file in edits.chunk_by(|one, other| one.node.path == other.node.path) {
            let path = &of_file[0].node.path;
            let first_save = of_file
                .iter()
                .map(|edit| edit.first_save)
                .min()
                .unwrap_or_default();
            let committed = match &self.daemon.repo {
                Some(_) => self
                    .daemon
                    .text_at_head(path)
                    .map_err(Stop::from)?
                    .unwrap_or_else(text::empty),
                None => self.text_before(first_save.0)?.unwrap_or_else(text::empty),
            };
            let (before, now) = self.daemon.with_fresh_file(path, |file| {
                Ok((file.read_as(committed), Arc::clone(file.version())))
            })?;
            let described = of_file.iter().map(|edit| AuthoredChange {
                session: edit.session.to_string(),
                path: path.clone(),
                node_id: edit.node.id.to_string(),
                address: edit.node.address.clone(),
                diff: node_diff(&before, &now, &edit.node),
            });
            changes.extend(described.filter(|change| !change.diff.is_empty()));
        }
        Ok(Reply::Diff(changes))
    }

    /// The text that a save replaced, while the history still has it.
    pub(super) fn text_before(&self, save: u64) -> Result<Option<Text>, Failure> {
        self.daemon
            .history
            .get(save)?
            .map(|entry| Ok(self.texts(&entry)?.1))
            .transpose()
    }
}
