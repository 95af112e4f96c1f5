//! One file's uncommitted work.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::{CommitId, SessionId, TextId};
pub use leasefs_api::{FileId, FileMode, Text};
use serde::{Deserialize, Serialize};

use super::blame::{Blame, Owners, Ownership, just, union};

/// As many discards of one file can be brought back with their owners.
const MOST_SHELVES: usize = 8;
/// With more saves than this waiting, a record should be settled, so that no question has to wait for many.
const MOST_WAITING: usize = 8;

/// `None` is nobody: the change was there before the mount, was made outside it, or was pulled.
pub type Owner = Option<SessionId>;

/// `None` is a file that is not there.
pub type State = Option<FileId>;

/// A text cannot be had, for the reason given.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Where texts are kept by their ids.
pub trait Texts {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable>;
    fn put(&mut self, text: Text) -> TextId;
    /// The file's latest saves, newest first.
    fn past_saves(&mut self, path: &Path) -> Result<Vec<PastSave>, Unavailable>;
}

pub(super) fn text_of(state: State, texts: &mut dyn Texts) -> Result<Text, Unavailable> {
    state.map_or_else(|| Ok(Text::default()), |file| texts.get(file.text))
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How a change came about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    #[default]
    Edit,
    /// A patch. It may be shelved work, which keeps its owners.
    Restore,
    /// Git moving between versions. As `Restore`, and what it covers is shelved.
    Replace,
    /// `leasefs undo` or `retry`. As `Replace`, and lines that it puts back are their writers' again.
    Undo,
    /// `leasefs pull` brings it from upstream, so it is nobody's.
    Pull,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Save {
    pub owner: Owner,
    /// The file after it.
    pub state: State,
    pub how: How,
    pub at: Timestamp,
    /// It only added these bytes, after the file's last line end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub appended: Option<Range<usize>>,
}

impl Save {
    pub fn new(owner: Owner, state: State, how: How, at: Timestamp) -> Self {
        Self {
            owner,
            state,
            how,
            at,
            appended: None,
        }
    }

    pub(super) fn may_restore(&self) -> bool {
        !matches!(self.how, How::Edit | How::Pull)
    }
}

/// A save as the journal has it.
#[derive(Clone)]
pub struct PastSave {
    pub owner: Owner,
    /// Before and after.
    pub states: [State; 2],
    pub how: How,
    pub at: Timestamp,
}

/// HEAD has the file under another name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: RepoPath,
    pub by: Owners,
}

/// Work that was discarded or stashed, as it was just before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shelf {
    pub blame: Blame,
    #[serde(default, skip_serializing_if = "is_default")]
    pub saves: Vec<Save>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved: Option<Move>,
    /// A plain removal of the file covered it, which may have been the first half of a save.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_removal: bool,
    pub at: Timestamp,
}

impl Shelf {
    /// The same lines written anew are their writer's own.
    pub fn may_return_by(&self, save: &Save) -> bool {
        save.may_restore() || self.is_removal
    }

    pub fn top(&self) -> State {
        self.saves.last().map_or(self.blame.top, |save| save.state)
    }
}

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The commit that was HEAD when `base` was taken.
    pub commit: Option<CommitId>,
    pub base: State,
    /// `base` is the file at `commit`. Until then it is only what the first save replaced.
    pub is_based: bool,
    /// The permission bits that the file had at first, since git knows only one of them.
    pub permissions: Option<u32>,
    pub moved: Option<Move>,
    /// Its base is `base`, or for a moved file the one that HEAD has under the old name.
    pub(super) blame: Blame,
    /// The saves that `blame` lacks, oldest first.
    pub(super) saves: Vec<Save>,
    /// The file as its first owner left it, if that owner has not saved since and HEAD has stayed.
    pub(super) first: Option<(Owner, State)>,
    /// When the file began to differ from HEAD.
    pub(super) since: Timestamp,
    /// Oldest first.
    pub(super) shelves: Vec<Shelf>,
}

impl Work {
    /// A file that has no changes from `base` yet.
    pub fn new(base: State, commit: Option<CommitId>) -> Self {
        Self {
            commit,
            base,
            blame: Blame::clean(base),
            ..Self::default()
        }
    }

    /// Forgets every version but HEAD's and the present one. Call it on a settled record.
    pub fn forget_past(&mut self) {
        self.shelves.clear();
        self.first = None;
    }

    /// Forgets all but the shelves.
    pub fn start_over(&mut self, base: State, commit: Option<CommitId>) {
        *self = Self {
            shelves: std::mem::take(&mut self.shelves),
            ..Self::new(base, commit)
        };
    }

    /// The file as it is on the disk.
    pub fn top(&self) -> State {
        self.saves.last().map_or(self.blame.top, |save| save.state)
    }

    /// Whether the file may differ from HEAD.
    pub fn has_changes(&self) -> bool {
        self.top() != self.base || !self.saves.is_empty()
    }

    /// The sessions with a change, by name. Before the record is settled, some may have none left.
    pub fn owners(&self) -> Vec<&SessionId> {
        let movers = self.moved.iter().flat_map(|it| it.by.iter());
        let savers = self.saves.iter().map(|save| &save.owner);
        let all = self.blame.owners().into_iter().chain(movers).chain(savers);
        let all: BTreeSet<_> = all.flatten().filter(|_| self.top() != self.base).collect();
        Vec::from_iter(all)
    }

    /// Whether part of the difference from HEAD is no session's. Call it on a settled record.
    pub fn has_unowned(&self) -> bool {
        self.blame.owners().contains(&&None)
    }

    /// The owners, and those whose shelved work may have come back or has just been removed.
    pub fn claimants(&self) -> impl Iterator<Item = &SessionId> {
        let is_open = self.may_have_returned() || (self.top().is_none() && self.base.is_some());
        let shelves = self.shelves.iter().filter(move |_| is_open);
        let shelved = shelves.flat_map(|shelf| {
            let savers = shelf.saves.iter().map(|save| &save.owner);
            shelf.blame.owners().into_iter().chain(savers).flatten()
        });
        self.owners().into_iter().chain(shelved)
    }

    /// The file, or for one that was removed its last text, with the sessions that had work in that.
    pub fn last_existing(&self) -> Option<(FileId, Vec<&SessionId>)> {
        if let Some(file) = self.top() {
            return Some((file, self.owners()));
        }
        let blame = &self.shelves.last()?.blame;
        Some((blame.top?, blame.owners().into_iter().flatten().collect()))
    }

    /// Nothing would be lost with this record.
    pub fn is_empty(&self) -> bool {
        self.owners().is_empty() && self.shelves.is_empty() && self.saves.is_empty()
    }

    /// Whether [`super::settle`] has anything to do while HEAD stays.
    pub fn is_unsettled(&self) -> bool {
        !self.saves.is_empty()
    }

    pub fn is_overdue(&self) -> bool {
        self.saves.len() > MOST_WAITING
    }

    /// Whether git or an undo has changed who owns what, in a way that only settling will tell.
    pub fn may_have_returned(&self) -> bool {
        self.saves.iter().any(Save::may_restore)
    }

    /// Every text that the record needs.
    pub fn texts(&self) -> impl Iterator<Item = TextId> {
        let shelved = self
            .shelves
            .iter()
            .map(|shelf| (&shelf.blame, &shelf.saves));
        let all = shelved.chain([(&self.blame, &self.saves)]);
        let states = all.flat_map(|(blame, saves)| {
            (saves.iter().map(|save| save.state)).chain([blame.base, blame.top])
        });
        let others = [self.base, self.first.as_ref().and_then(|it| it.1)];
        states.chain(others).flatten().map(|file| file.text)
    }

    /// Notes a save, without reading any text. If the file was not as recorded `before` it, that
    /// difference is nobody's.
    pub fn record(&mut self, before: State, save: Save) {
        if self.top() == self.base {
            self.since = save.at;
        }
        // A new file is there, empty, from its first open on.
        let is_opened = self.top().is_none()
            && self.base.is_some()
            && before.is_some_and(|it| it.text == TextId::of(b""));
        let finder = save.owner.clone().filter(|_| is_opened);
        self.push(Save::new(finder, before, How::Edit, save.at));
        self.push(save);
    }

    pub(super) fn push(&mut self, mut save: Save) {
        if save.state == self.top() {
            return;
        }
        let is_continued = |last: &mut Save| {
            last.owner == save.owner && last.how == How::Edit && save.how == How::Edit
        };
        if let Some(last) = self.saves.pop_if(is_continued) {
            let both = last.appended.zip(save.appended);
            save.appended = both.map(|(first, second)| first.start..second.end);
            return self.push(save);
        }
        if save.how == How::Edit && save.state == self.base && !self.may_have_returned() {
            self.saves.clear();
        }
        if !self.saves.is_empty() || !self.apply_without_texts(&save) {
            self.saves.push(save);
        }
    }

    /// Takes in a save whose effect on the owners is plain from ids alone. Tells whether it was one.
    pub(super) fn apply_without_texts(&mut self, save: &Save) -> bool {
        let (base, top, state) = (self.blame.base, self.blame.top, save.state);
        let is_back = |it: &Shelf| {
            let is_whole = it.saves.is_empty() && it.top() == state && it.may_return_by(save);
            is_whole && (it.blame.base == base || (it.moved.is_some() && self.base.is_none()))
        };
        let may_restore = save.may_restore() || top.is_none();
        let shelf = self
            .shelves
            .iter()
            .rposition(is_back)
            .filter(|_| may_restore);
        let is_own = match save.how {
            How::Edit | How::Pull => self.blame.is_only_of(&save.owner),
            How::Restore | How::Replace => self.blame.is_clean(),
            How::Undo => false,
        };
        let (mut moved, first) = (self.moved.clone(), self.first.clone());
        // Git also removes a file that it is about to write, so only an undo brings a removal back.
        let is_put_back = save.how == How::Undo && shelf.is_some() && self.blame.is_clean();
        let blame = if state == self.base || (state.is_none() && !is_put_back) {
            moved = None;
            let remover =
                first.filter(|it| save.how == How::Undo && it.1.is_none() && state.is_none());
            Blame::sole(
                self.base,
                state,
                remover.map_or_else(|| save.owner.clone(), |it| it.0),
            )
        } else if let Some(shelf) = shelf {
            let shelf = self.shelves.remove(shelf);
            moved = shelf.moved;
            shelf.blame
        } else if let Some((owner, _)) = first.filter(|it| it.1 == state) {
            Blame::sole(base, state, owner)
        } else if state == base
            || (is_own && !(may_restore && self.shelves.iter().any(|it| it.may_return_by(save))))
        {
            Blame::sole(base, state, save.owner.clone())
        } else {
            return false;
        };
        self.advance(save, blame);
        self.moved = moved;
        true
    }

    /// Makes `blame` the one after `save`, and keeps what is needed of the one before.
    pub(super) fn advance(&mut self, save: &Save, blame: Blame) {
        let earlier = std::mem::replace(&mut self.blame, blame);
        self.first = match (&earlier.ownership, &self.blame.ownership) {
            (_, Ownership::Sole(_)) => None,
            (Ownership::Sole(owner), _) => Some((owner.clone(), earlier.top)),
            _ => self.first.take(),
        };
        self.first
            .take_if(|it| it.0 == save.owner || save.may_restore());
        let is_lost = match save.how {
            // Git removes a file before it writes another version.
            How::Replace if earlier.top.is_none() => save.state == self.base,
            How::Replace | How::Undo => true,
            _ => save.state.is_none() && !earlier.is_only_of(&save.owner),
        };
        if is_lost && earlier.top != self.base {
            self.shelve(Shelf {
                blame: earlier,
                saves: Vec::new(),
                moved: self.moved.clone(),
                is_removal: !save.may_restore(),
                at: save.at,
            });
        }
    }

    pub(super) fn shelve(&mut self, shelf: Shelf) {
        if self.shelves.len() >= MOST_SHELVES {
            self.shelves.remove(0);
        }
        self.shelves.push(shelf);
    }

    /// Puts the record on the file as it was committed. What its first save found there beyond
    /// that is nobody's. Call it before the record is first settled.
    pub fn base_on(&mut self, committed: State) {
        self.is_based = true;
        if let (Ownership::Sole(owner), None) = (&self.blame.ownership, &self.moved) {
            let first = Save::new(owner.clone(), self.blame.top, How::Edit, self.since);
            let saves = std::mem::take(&mut self.saves);
            self.blame = Blame::sole(committed, self.base, None);
            self.base = committed;
            [first]
                .into_iter()
                .chain(saves)
                .for_each(|save| self.push(save));
        }
    }

    /// Makes one session's work another's.
    pub fn reassign(&mut self, from: &SessionId, to: &SessionId) {
        let (from, to) = (Some(from.clone()), Some(to.clone()));
        let shelved = self
            .shelves
            .iter_mut()
            .map(|it| (&mut it.blame, &mut it.saves, &mut it.moved));
        for (blame, saves, moved) in
            shelved.chain([(&mut self.blame, &mut self.saves, &mut self.moved)])
        {
            blame.reassign(&from, &just(&to));
            for save in saves.iter_mut().filter(|it| it.owner == from) {
                save.owner.clone_from(&to);
            }
            for moved in moved.iter_mut().filter(|it| it.by.contains(&from)) {
                Arc::make_mut(&mut moved.by).remove(&from);
                moved.by = union([&moved.by, &just(&to)]);
            }
        }
        if let Some(first) = self.first.as_mut().filter(|it| it.0 == from) {
            first.0 = to;
        }
    }
}
