//! Every file's work in one checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_api::ids::{CommitId, SessionId};

use super::work::{How, Layer, Owner, State, Work};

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

    /// The files in which any of the chosen sessions has a layer, or may have once they are settled.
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

    /// Changes a file's record. One that has no layers starts over from `before`, at `head`.
    pub fn update(
        &mut self,
        path: &Path,
        before: State,
        head: Option<&CommitId>,
        change: impl FnOnce(&mut Work),
    ) {
        let mut work = self.files.remove(path).unwrap_or_default();
        if work.layers.is_empty() {
            work = Work {
                commit: head.cloned(),
                base: before,
                shelves: work.shelves,
                ..Work::default()
            };
        }
        change(&mut work);
        if !work.is_empty() {
            self.files.insert(path.to_owned(), work);
        }
        self.note_change(path);
    }

    /// A file has moved to a free name. The mover owns the move, and the layers go along. What
    /// `file` has beyond `base` with no layer for it stays nobody's.
    pub fn record_move(
        &mut self,
        mover: &Owner,
        [from, to]: [&Path; 2],
        [base, file]: [State; 2],
        head: Option<&CommitId>,
        at: Timestamp,
    ) {
        let mut moved = Work::default();
        self.update(from, base, head, |work| {
            work.push(Layer::new(None, file));
            moved = work.clone();
            (work.layers, work.moved_from) = (Vec::new(), None);
            work.record(mover.clone(), work.base, None, How::Edit, at);
        });
        let origin = match moved.base {
            Some(_) => Some(from.into()),
            None => moved.moved_from,
        };
        self.update(to, None, head, |work| {
            work.push(Layer::new(None, None));
            work.push(Layer::new(mover.clone(), moved.base));
            moved.layers.into_iter().for_each(|layer| work.push(layer));
            work.permissions = work.permissions.or(moved.permissions);
            moved.unchecked.retain(|it| !work.unchecked.contains(it));
            work.unchecked.append(&mut moved.unchecked);
            if work.base.is_none() {
                work.moved_from = origin;
            }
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
