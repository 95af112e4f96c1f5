//! Takes back the caller's edits, and leaves peers' edits in the same files.

use std::sync::Arc;

use super::{Answer, Call, done, done_to};
use crate::api::{Failure, RepoPath, UndoScope, printable};
use crate::daemon::file::File;
use crate::daemon::land::Base;
use crate::daemon::refuse::Stop;
use crate::daemon::text::{self, Text};
use crate::daemon::timeline::{MOST_SEARCHED, Remark};
use crate::leases::{Edit, Touch, Watched};
use crate::store::{Entry, Fate, Filter, TextId};
use crate::verdict::{self, Conflict};

impl Call<'_> {
    pub(super) fn undo(&self, scope: &UndoScope) -> Answer {
        let what = match scope {
            UndoScope::LastSave => return self.undo_last_save(),
            UndoScope::Target(typed) => Some(self.target(typed)?.what),
            UndoScope::All => None,
        };
        if let Some(Watched::Node(node)) = &what {
            let edit = self
                .uncommitted(Some(&self.who.session))
                .into_iter()
                .find(|edit| edit.node.id == node.id);
            let none = || {
                Failure::Error(format!(
                    "{} carries no uncommitted change of yours; `leasefs diff` shows whose is whose",
                    printable(&node.address)
                ))
            };
            let edits = [edit.ok_or_else(none)?];
            let earlier = self.earlier_texts(&edits)?;
            self.rewrite(&node.path, Base::Restored, Fate::Undone, &|file| {
                Ok(put_back(file, Arc::clone(file.version().text()), &earlier).map(Some))
            })?;
            return done_to("took back your change of", vec![node.address.clone()]);
        }
        let mut touches = self.touches();
        touches.retain(|touch| {
            what.as_ref()
                .is_none_or(|what| what.covers_path(&touch.path))
        });
        let mut undone = Vec::new();
        for touch in &touches {
            if self.undo_file(touch)? {
                undone.push(touch.path.key());
            }
        }
        if undone.is_empty() {
            return done("you have no uncommitted edits there", Vec::new());
        }
        done_to("took back your edits in", undone)
    }

    fn undo_last_save(&self) -> Answer {
        let history = &self.daemon.history;
        let filter = Filter {
            fates: &[Fate::Saved],
            session: Some(&self.who.session),
            limit: MOST_SEARCHED,
            ..Filter::default()
        };
        // A merge or a switch of branch is no save, unless it left something uncommitted.
        let touches = self.touches();
        let is_a_save = |entry: &Entry| {
            !Remark::of(entry).by_checkout
                || touches
                    .iter()
                    .any(|touch| touch.last_save == crate::ids::EntryId(entry.id))
        };
        let last = history
            .find(&filter)?
            .into_iter()
            .find(is_a_save)
            .ok_or_else(|| Failure::Error("you have no save to take back".to_owned()))?;
        let other_end = Remark::of(&last)
            .moved_from
            .map(|id| history.get(id))
            .transpose()?
            .flatten();
        let entries: Vec<Entry> = other_end.into_iter().chain([last]).collect();
        for entry in &entries {
            self.reverse(entry, false, Fate::Undone)?;
            history.set_fate(entry.id, Fate::Undone)?;
        }
        done_to(
            "took back your last save of",
            entries.iter().map(|entry| entry.path.key()).collect(),
        )
    }

    pub(super) fn touches(&self) -> Vec<Touch> {
        self.daemon.fleet.peek(|step| {
            step.ledger
                .touches
                .select(|touch| touch.checkout == *step.here && touch.session == self.who.session)
        })
    }

    /// Every landing on the file from the caller's first uncommitted one on, newest first.
    pub(super) fn landings_since(&self, touch: &Touch) -> Result<Vec<Entry>, Failure> {
        let mut entries = self.daemon.all_landings(&touch.path)?;
        let committed = self
            .daemon
            .text_at_head(&touch.path)
            .map_err(Stop::from)?
            .map(|text| TextId::of(&text));
        // What was staged and committed while the caller edited on is no longer its to take back.
        let last_clean = entries
            .iter()
            .find(|entry| entry.after == committed)
            .map_or(0, |entry| entry.id);
        entries.retain(|entry| entry.id >= touch.first_save.0 && entry.id > last_clean);
        Ok(entries)
    }

    pub(super) fn edits_in(&self, path: &RepoPath) -> Vec<Edit> {
        let mut edits = self
            .daemon
            .fleet
            .peek(|step| crate::leases::edits_here(step, path));
        edits.retain(|edit| edit.uncommitted && edit.session == self.who.session);
        edits
    }

    /// Returns whether the caller had saved any text there.
    fn undo_file(&self, touch: &Touch) -> Result<bool, Failure> {
        let entries = self.landings_since(touch)?;
        let mine: Vec<&Entry> = entries
            .iter()
            .filter(|entry| *entry.session == *self.who.session)
            .collect();
        let Some(first) = mine.last() else {
            return Ok(false);
        };
        let is_alone = mine.len() == entries.len();
        if is_alone {
            self.reverse(first, true, Fate::Undone)?;
        } else if self.daemon.is_leased(&touch.path) {
            let saves = mine
                .iter()
                .map(|entry| self.texts(entry))
                .collect::<Result<Vec<_>, _>>()?;
            let earlier = self.earlier_texts(&self.edits_in(&touch.path))?;
            self.rewrite(&touch.path, Base::Restored, Fate::Undone, &|file| {
                // Reversing whole saves takes back imports and comments too. One that a peer has
                // since built on cannot be reversed, and is left to its nodes.
                let reversed = saves.iter().fold(
                    Arc::clone(file.version().text()),
                    |text, (after, before)| {
                        let [after, before, now] =
                            [after, before, &text].map(|text| file.read_as(Arc::clone(text)));
                        verdict::rebase(&after, &before, &now).map_or(text, Text::from)
                    },
                );
                Ok(put_back(file, reversed, &earlier).map(Some))
            })?;
        }
        for entry in mine {
            self.daemon.history.set_fate(entry.id, Fate::Undone)?;
        }
        let (path, session) = (touch.path.clone(), touch.session.clone());
        self.daemon.fleet.defer(move |step| {
            crate::leases::clear_touches(step, &path, |touch| touch.session == session)
        });
        Ok(true)
    }

    /// For each edit, its node and the file's text before the caller first changed that node.
    fn earlier_texts(&self, edits: &[Edit]) -> Result<Vec<(String, Text)>, Failure> {
        let earlier = |edit: &Edit| match self.text_before(edit.first_save.0)? {
            Some(text) => Ok::<_, Failure>(text),
            None => Ok(self
                .daemon
                .text_at_head(&edit.node.path)
                .map_err(Stop::from)?
                .unwrap_or_else(text::empty)),
        };
        edits
            .iter()
            .map(|edit| Ok((edit.node.id.to_string(), earlier(edit)?)))
            .collect()
    }
}

fn put_back(file: &File, text: Text, earlier: &[(String, Text)]) -> Result<Text, Conflict> {
    earlier
        .chunk_by(|one, other| one.1 == other.1)
        .try_fold(text, |text, nodes| {
            let ids: Vec<_> = nodes.iter().map(|(id, _)| id.as_str().into()).collect();
            Ok(verdict::transplant(
                &file.read_as(text),
                &file.read_as(Arc::clone(&nodes[0].1)),
                &ids,
                None,
            )?
            .into())
        })
}
