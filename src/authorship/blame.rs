//! The diff from HEAD to a file, with the owners of each change.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use leasefs_syntax::nodes::text;
use serde::{Deserialize, Serialize};

use super::align::{self, Piece};
use super::work::{FileMode, Owner, State, Text, Texts, Unavailable, is_default, text_of};

pub type Owners = Arc<BTreeSet<Owner>>;

pub fn just(owner: &Owner) -> Owners {
    Arc::new([owner.clone()].into())
}

pub fn union<'a>(all: impl IntoIterator<Item = &'a Owners>) -> Owners {
    Arc::new(all.into_iter().flat_map(|it| it.iter().cloned()).collect())
}

/// Whole lines of HEAD, and the lines that replace them. Ranges are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub owners: Owners,
    /// Who added or removed which entry, where several owners only did that to one line of a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: Vec<(Owner, String)>,
    /// It has several lines, which cannot be taken apart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unit: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_layout: bool,
}

impl Change {
    pub fn of(piece: &Piece, owners: Owners) -> Self {
        Self {
            old: piece.old.clone(),
            new: piece.new.clone(),
            owners,
            is_layout: piece.is_layout,
            ..Self::default()
        }
    }

    pub fn touches(&self, next: &Self) -> bool {
        self.old.end == next.old.start
    }

    /// Whether the two can be stored as one, and split by line again.
    fn continues_in(&self, next: &Self) -> bool {
        let kind = |it: &Self| (it.old.is_empty(), it.new.is_empty(), it.is_layout);
        self.touches(next)
            && self.owners == next.owners
            && kind(self) == kind(next)
            && [self, next]
                .iter()
                .all(|it| !it.is_unit && it.entries.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shares {
    /// In the file's order.
    pub changes: Vec<Change>,
    /// Who made the file, where HEAD lacks it.
    pub makers: Owners,
    /// Who made it executable, or took that away.
    pub mode_changers: Owners,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ownership {
    /// All changes have this one owner, so they need not be listed.
    Sole(Owner),
    Shared(Shares),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blame {
    pub base: State,
    pub top: State,
    pub ownership: Ownership,
}

impl Default for Blame {
    fn default() -> Self {
        Self::clean(None)
    }
}

impl Shares {
    pub fn owners(&self) -> BTreeSet<&Owner> {
        let of_lines = self.changes.iter().map(|it| &it.owners);
        let all = of_lines.chain([&self.makers, &self.mode_changers]);
        all.flat_map(|it| it.iter()).collect()
    }

    fn all_owners_mut(&mut self) -> impl Iterator<Item = &mut Owners> {
        let of_lines = self.changes.iter_mut().map(|it| &mut it.owners);
        of_lines.chain([&mut self.makers, &mut self.mode_changers])
    }
}

impl Blame {
    pub fn clean(base: State) -> Self {
        Self::sole(base, base, None)
    }

    pub fn sole(base: State, top: State, owner: Owner) -> Self {
        let ownership = Ownership::Sole(owner.filter(|_| base != top));
        Self {
            base,
            top,
            ownership,
        }
    }

    /// Falls back to one owner where there is only one, so that its version is the file.
    pub fn shared(base: State, top: State, shares: Shares) -> Self {
        let owners = shares.owners();
        if base == top || owners.len() <= 1 {
            return Self::sole(base, top, owners.first().and_then(|it| (*it).clone()));
        }
        let ownership = Ownership::Shared(shares);
        Self {
            base,
            top,
            ownership,
        }
    }

    pub fn is_clean(&self) -> bool {
        self.base == self.top
    }

    pub fn is_only_of(&self, owner: &Owner) -> bool {
        self.is_clean() || matches!(&self.ownership, Ownership::Sole(it) if it == owner)
    }

    pub fn owners(&self) -> BTreeSet<&Owner> {
        match &self.ownership {
            _ if self.is_clean() => BTreeSet::new(),
            Ownership::Sole(owner) => [owner].into(),
            Ownership::Shared(shares) => shares.owners(),
        }
    }

    /// Gives all that `from` owns to `to`.
    pub fn reassign(&mut self, from: &Owner, to: &Owners) {
        match &mut self.ownership {
            Ownership::Sole(owner) if owner == from => *owner = to.first().cloned().flatten(),
            Ownership::Sole(_) => {}
            Ownership::Shared(shares) => {
                let entries = shares.changes.iter_mut().flat_map(|it| &mut it.entries);
                for (owner, _) in entries.filter(|it| it.0 == *from) {
                    *owner = to.first().cloned().flatten();
                }
                for owners in shares.all_owners_mut().filter(|it| it.contains(from)) {
                    Arc::make_mut(owners).remove(from);
                    *owners = union([&*owners, to]);
                }
                *self = Self::shared(self.base, self.top, std::mem::take(shares));
            }
        }
    }

    /// Reads the texts, and lists the changes line by line.
    pub fn load(&self, path: &Path, texts: &mut dyn Texts) -> Result<Diff, Unavailable> {
        let mut diff = Diff::between([self.base, self.top], texts)?;
        match &self.ownership {
            Ownership::Shared(shares) => {
                let by_line = shares.changes.iter().flat_map(|it| diff.by_line(it));
                diff.shares = Shares {
                    changes: by_line.collect(),
                    makers: shares.makers.clone(),
                    mode_changers: shares.mode_changers.clone(),
                };
            }
            Ownership::Sole(owner) => {
                let owners = just(owner);
                let pieces = diff.pieces(path);
                let changes = pieces.iter().map(|it| Change::of(it, owners.clone()));
                diff.shares.changes = changes.collect();
                if diff.is_new_file() {
                    diff.shares.makers = owners;
                } else if changes_mode(diff.states) {
                    diff.shares.mode_changers = owners;
                }
            }
        }
        Ok(diff)
    }
}

/// Whether the file is there before and after, and only one of the two is executable.
pub fn changes_mode(states: [State; 2]) -> bool {
    let modes = states.map(|it| it.map(|file| file.mode == FileMode::Executable));
    matches!(modes, [Some(before), Some(after)] if before != after)
}

/// A [`Blame`] with its texts, and with one change for each line.
#[derive(Clone)]
pub struct Diff {
    /// At HEAD, and on the disk.
    pub states: [State; 2],
    pub base: Text,
    pub top: Text,
    pub shares: Shares,
}

/// HEAD with some of the changes.
pub struct Selection {
    pub text: Vec<u8>,
    /// The changes from HEAD to `text`, and those from `text` to the file on the disk. `None` if a
    /// last line had to be given a line end.
    pub halves: Option<[Vec<Change>; 2]>,
}

impl Diff {
    /// With no changes yet.
    pub fn between(states: [State; 2], texts: &mut dyn Texts) -> Result<Self, Unavailable> {
        Ok(Self {
            states,
            base: text_of(states[0], texts)?,
            top: text_of(states[1], texts)?,
            shares: Shares::default(),
        })
    }

    pub fn is_new_file(&self) -> bool {
        matches!(self.states, [None, Some(_)])
    }

    /// A symlink or a binary file has no lines, so it has at most one change.
    pub fn is_opaque(&self) -> bool {
        let mut files = self.states.iter().flatten();
        files.any(|it| it.mode == FileMode::Symlink)
            || text::is_binary(&self.base)
            || text::is_binary(&self.top)
    }

    pub fn pieces(&self, path: &Path) -> Vec<Piece> {
        if !self.is_opaque() {
            return align::all_pieces(path, [&self.base, &self.top]);
        }
        let whole = Piece {
            old: 0..self.base.len(),
            new: 0..self.top.len(),
            is_layout: false,
        };
        let is_link = self
            .states
            .map(|it| it.map(|file| file.mode == FileMode::Symlink));
        Vec::from_iter((self.base != self.top || is_link[0] != is_link[1]).then_some(whole))
    }

    pub fn sides(&self, change: &Change) -> [&[u8]; 2] {
        [
            &self.base[change.old.clone()],
            &self.top[change.new.clone()],
        ]
    }

    fn by_line(&self, change: &Change) -> Vec<Change> {
        if change.is_unit {
            return vec![change.clone()];
        }
        let mut olds = text::line_ranges(&self.base, change.old.clone());
        let mut news = text::line_ranges(&self.top, change.new.clone());
        let next = || match (olds.next(), news.next()) {
            (None, None) => None,
            (old, new) => Some(Change {
                old: old.unwrap_or(change.old.end..change.old.end),
                new: new.unwrap_or(change.new.end..change.new.end),
                ..change.clone()
            }),
        };
        std::iter::from_fn(next).collect()
    }

    /// `is_taken` gets each change's place.
    pub fn select(&self, is_taken: impl Fn(usize) -> bool) -> Selection {
        let (mut text, mut at, mut length) = (Vec::new(), 0, 0);
        let (mut taken, mut left) = (Vec::new(), Vec::new());
        for (place, change) in self.shares.changes.iter().enumerate() {
            let lines = self.sides(change)[usize::from(is_taken(place))];
            text::push_lines(&mut text, &self.base[at..change.old.start]);
            text::push_lines(&mut text, lines);
            length += change.old.start - at + lines.len();
            at = change.old.end;
            let mut half = change.clone();
            if is_taken(place) {
                half.new = length - lines.len()..length;
                taken.push(half);
            } else {
                half.old = length - lines.len()..length;
                left.push(half);
            }
        }
        text::push_lines(&mut text, &self.base[at..]);
        let is_exact = text.len() == length + self.base.len() - at;
        let halves = is_exact.then_some([taken, left]);
        Selection { text, halves }
    }

    pub fn into_blame(mut self) -> Blame {
        let (is_opaque, mut changes) = (self.is_opaque(), Vec::<Change>::new());
        for mut change in std::mem::take(&mut self.shares.changes) {
            let has_several = |lines: &[u8]| text::lines(lines).nth(1).is_some();
            change.is_unit = is_opaque || self.sides(&change).into_iter().any(has_several);
            match changes.last_mut().filter(|last| last.continues_in(&change)) {
                Some(last) => (last.old.end, last.new.end) = (change.old.end, change.new.end),
                None => changes.push(change),
            }
        }
        if !self.is_new_file() {
            self.shares.makers = Owners::default();
            if !changes_mode(self.states) {
                self.shares.mode_changers = Owners::default();
            }
        }
        let [base, top] = self.states;
        Blame::shared(
            base,
            top,
            Shares {
                changes,
                ..self.shares
            },
        )
    }
}
