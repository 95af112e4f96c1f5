//! Every file's work in one checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_api::ids::{CommitId, SessionId};

use super::blame::{just, union};
use super::work::{How, Move, Owner, Save, Shelf, State, Work};

#[derive(Default)]
pub struct Authorship {
    files: BTreeMap<PathBuf, Work>,
    /// Paths whose record has changed since it was stored.
    changed: BTreeSet<PathBuf>,
    /// The engine asks for these many times a second, however many records there are.
    returning: BTreeSet<PathBuf>,
}

impl Authorship {
    pub fn new(files: impl IntoIterator<Item = (PathBuf, Work)>) -> Self {
        let files = BTreeMap::from_iter(files);
        let returning = files.iter().filter(|(_, work)| work.may_have_returned());
        Self {
            returning: returning.map(|(path, _)| path.clone()).collect(),
            files,
            changed: BTreeSet::new(),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Work> {
        self.files.get(path)
    }

    /// The records at or beneath a path. The empty path gives all.
    pub fn within<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Work)> {
        let from_top = (Bound::Included(top), Bound::Unbounded);
        (self.files.range::<Path, _>(from_top))
            .map(|(path, work)| (path.as_path(), work))
            .take_while(move |(path, _)| path.starts_with(top))
    }

    pub fn all(&self) -> impl Iterator<Item = (&Path, &Work)> {
        self.files.iter().map(|(path, work)| (path.as_path(), work))
    }

    /// The files in which git may have brought shelved work back.
    pub fn returning(&self) -> Vec<PathBuf> {
        self.returning.iter().cloned().collect()
    }

    /// The files in which any of the chosen sessions has work, or may have once they are settled.
    pub fn paths_of(&self, is_chosen: impl Fn(&SessionId) -> bool) -> Vec<PathBuf> {
        self.all()
            .filter(|(_, work)| work.claimants().any(&is_chosen))
            .map(|(path, _)| path.to_owned())
            .collect()
    }

    pub fn put(&mut self, path: &Path, work: Work) {
        if work.is_empty() {
            if self.files.remove(path).is_none() {
                return;
            }
        } else if self.files.get(path) == Some(&work) {
            return;
        } else {
            self.files.insert(path.to_owned(), work);
        }
        self.note_change(path);
    }

    fn note_change(&mut self, path: &Path) {
        self.changed.insert(path.to_owned());
        if self.get(path).is_some_and(Work::may_have_returned) {
            self.returning.insert(path.to_owned());
        } else {
            self.returning.remove(path);
        }
    }

    /// Changes a file's record. One that has no changes starts over from `before`, at `head`.
    pub fn update(
        &mut self,
        path: &Path,
        before: State,
        head: Option<&CommitId>,
        change: impl FnOnce(&mut Work),
    ) {
        let mut work = self.files.remove(path).unwrap_or_default();
        if !work.has_changes() {
            work.start_over(before, head.cloned());
        }
        change(&mut work);
        if !work.is_empty() {
            self.files.insert(path.to_owned(), work);
        }
        self.note_change(path);
    }

    /// A file has moved to a free name. The mover owns the move, and its changes keep their owners.
    /// `committed` is what HEAD has under the old name.
    pub fn record_move(
        &mut self,
        mover: &Owner,
        [from, to]: [&Path; 2],
        [committed, file]: [State; 2],
        head: Option<&CommitId>,
        at: Timestamp,
    ) {
        let save = |owner: &Owner, state, how| Save::new(owner.clone(), state, how, at);
        let mut left = Work::default();
        self.update(from, committed.or(file), head, |work| {
            if !work.is_based && committed.is_some() {
                work.base_on(committed);
            }
            work.push(save(&None, file, How::Edit));
            left = work.clone();
            work.start_over(left.base, left.commit.clone());
            (work.is_based, work.permissions) = (left.is_based, left.permissions);
            work.record(left.base, save(mover, None, How::Edit));
        });
        let moved = match left.moved.take() {
            Some(Move { from, by }) => Some((from, union([&by, &just(mover)]))),
            None => left.base.map(|_| (from.into(), just(mover))),
        };
        let moved = moved.map(|(from, by)| Move { from, by });
        self.update(to, None, head, |work| {
            work.push(save(&None, None, How::Edit));
            work.permissions = work.permissions.or(left.permissions);
            if work.saves.is_empty() && (work.base.is_none() || work.base == left.blame.base) {
                work.moved = moved.filter(|_| work.base.is_none());
                (work.blame, work.saves, work.first) = (left.blame, left.saves, left.first);
                (work.is_based, work.since) = (work.is_based || left.is_based, left.since);
                return;
            }
            // It takes the place of another file that HEAD has, so its lines are compared with that.
            work.shelve(Shelf {
                blame: left.blame,
                saves: left.saves,
                moved: None,
                is_removal: false,
                at,
            });
            work.push(save(mover, file, How::Restore));
        });
    }

    /// Drops the shelves from before `oldest`.
    pub fn forget_shelves(&mut self, oldest: Timestamp) {
        let has_old = |work: &Work| work.shelves.first().is_some_and(|shelf| shelf.at < oldest);
        let due: Vec<(PathBuf, Work)> = (self.files.iter())
            .filter(|(_, work)| has_old(work))
            .map(|(path, work)| (path.clone(), work.clone()))
            .collect();
        for (path, mut work) in due {
            work.shelves.retain(|shelf| shelf.at >= oldest);
            self.put(&path, work);
        }
    }

    /// The records to store, and with `None` to delete.
    pub fn changes(&self) -> impl Iterator<Item = (&Path, Option<&Work>)> {
        (self.changed.iter()).map(|path| (path.as_path(), self.files.get(path)))
    }

    pub fn mark_stored(&mut self) {
        self.changed.clear();
    }
}
