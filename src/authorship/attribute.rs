//! Makes a file's diff anew, after HEAD has moved or work was brought back, and finds each line's
//! owners in earlier diffs and saves.

use std::ops::Range;
use std::path::Path;

use leasefs_syntax::nodes::text::{self, Hunk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{self, Piece, differs_by_comma, has_words, subject};
use super::blame::{Change, Diff, Owners, changes_mode, just, union};
use super::entries;
use super::work::{Owner, PastSave, Text, Texts, Unavailable, text_of};

/// Earlier saves are searched until this much of their text has been read.
const MOST_SEARCHED_BYTES: usize = 64 << 20;

const OLD: usize = 0;
const NEW: usize = 1;

/// What is known of one side of a piece.
#[derive(Clone)]
struct Mark {
    owners: Owners,
    entries: Vec<(Owner, String)>,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// An earlier diff removed the line, and put nothing in its place.
    Removal,
    Change,
    Save,
}

/// A new diff whose owners are being looked for.
pub struct Search<'a> {
    path: &'a Path,
    diff: Diff,
    pieces: Vec<Piece>,
    marks: Vec<[Option<Mark>; 2]>,
}

fn range(piece: &Piece, side: usize) -> &Range<usize> {
    [&piece.old, &piece.new][side]
}

/// For a run of changes that may cancel each other.
pub fn compare_again(path: &Path, diff: &Diff, run: &[Change]) -> Vec<Change> {
    let (Some(first), Some(last)) = (run.first(), run.last()) else {
        return Vec::new();
    };
    let (old, new) = (first.old.start..last.old.end, first.new.start..last.new.end);
    let shift = |by: usize, it: Range<usize>| it.start + by..it.end + by;
    let hunks = align::hunks(&diff.base[old.clone()], &diff.top[new.clone()], &|_| 0);
    let hunks = hunks.into_iter().map(|it| Hunk {
        old: shift(old.start, it.old),
        new: shift(new.start, it.new),
    });
    let pieces = align::pieces(path, [&diff.base, &diff.top], hunks.collect());
    let mut search = Search::among(path, diff, pieces);
    search.take_from_changes(diff, run);
    let owners = union(run.iter().map(|it| &it.owners));
    search.finish(&owners).shares.changes
}

/// The changes between the texts of `known`, of which it lists only some.
pub fn with_owners_of(path: &Path, known: &Diff, otherwise: &Owner) -> Vec<Change> {
    let mut search = Search::new(path, known);
    search.take_from(known);
    search.finish(&just(otherwise)).shares.changes
}

impl<'a> Search<'a> {
    /// Takes only the texts of `diff`.
    pub fn new(path: &'a Path, diff: &Diff) -> Self {
        Self::among(path, diff, diff.pieces(path))
    }

    fn among(path: &'a Path, diff: &Diff, pieces: Vec<Piece>) -> Self {
        let diff = Diff {
            states: diff.states,
            base: diff.base.clone(),
            top: diff.top.clone(),
            shares: Default::default(),
        };
        let marks = vec![[None, None]; pieces.len()];
        Self {
            path,
            diff,
            pieces,
            marks,
        }
    }

    fn text(&self, side: usize) -> &Text {
        [&self.diff.base, &self.diff.top][side]
    }

    fn lines(&self, place: usize, side: usize) -> &[u8] {
        &self.text(side)[range(&self.pieces[place], side).clone()]
    }

    /// Gives lines without an owner the owners that they have in `known`.
    pub fn take_from(&mut self, known: &Diff) {
        let shares = &mut self.diff.shares;
        if shares.makers.is_empty() {
            shares.makers = known.shares.makers.clone();
        }
        if shares.mode_changers.is_empty() {
            shares.mode_changers = known.shares.mode_changers.clone();
        }
        if !known.is_opaque() && !self.diff.is_opaque() {
            return self.take_from_changes(known, &known.shares.changes);
        }
        let owners = union(known.shares.changes.iter().map(|it| &it.owners));
        if known.top == self.diff.top && !owners.is_empty() {
            for marks in &mut self.marks {
                marks[NEW].get_or_insert(Mark::of(owners.clone(), Source::Change));
            }
        }
    }

    /// A line is looked for where it has come to stand, and then by its text. Changes that are
    /// nobody's come last, since a pull's lines may look like a session's next to them.
    fn take_from_changes(&mut self, known: &Diff, changes: &[Change]) {
        for (side, source) in [&known.base, &known.top].into_iter().enumerate() {
            let steps = align::all_pieces(self.path, [source, self.text(side)]);
            let is_nobodys = |it: &&Change| it.owners.iter().all(Option::is_none);
            let groups: (Vec<_>, Vec<_>) = changes.iter().partition(|it| !is_nobodys(it));
            for group in <[_; 2]>::from(groups) {
                let mut unplaced = FxHashMap::<&[u8], Vec<Mark>>::default();
                for change in group {
                    let mark = Mark::of_change(change);
                    for line in text::line_ranges(source, [&change.old, &change.new][side].clone())
                    {
                        let follows = |step: &Piece| {
                            let after = &self.text(side)[step.new.clone()];
                            step.is_layout
                                || !change.entries.is_empty()
                                || differs_by_comma(&source[step.old.clone()], after)
                        };
                        let now = follow(&steps, &line, follows);
                        if !self.mark(side, &now, &mark) {
                            let marks = unplaced.entry(source[line].trim_ascii_end());
                            marks.or_default().push(mark.clone());
                        }
                    }
                }
                for place in self.unmarked(side).into_iter().rev() {
                    let marks = unplaced.get_mut(self.lines(place, side).trim_ascii_end());
                    self.marks[place][side] = marks.and_then(Vec::pop);
                }
            }
        }
    }

    /// Tells whether any piece has these lines.
    fn mark(&mut self, side: usize, lines: &Range<usize>, mark: &Mark) -> bool {
        let first = (self.pieces).partition_point(|it| range(it, side).end <= lines.start);
        let within = self.pieces[first..].iter();
        let count = (within.take_while(|it| range(it, side).start < lines.end)).count();
        let count = if lines.is_empty() { 0 } else { count };
        for place in first..first + count {
            if !range(&self.pieces[place], side).is_empty() {
                self.marks[place][side].get_or_insert_with(|| mark.clone());
            }
        }
        count > 0
    }

    fn unmarked(&self, side: usize) -> Vec<usize> {
        let is_unmarked = |&place: &usize| {
            self.marks[place][side].is_none() && !range(&self.pieces[place], side).is_empty()
        };
        (0..self.pieces.len()).filter(is_unmarked).collect()
    }

    /// The runs of pieces that touch, by their places.
    fn runs(&self) -> Vec<Range<usize>> {
        let mut at = 0;
        let runs = self
            .pieces
            .chunk_by(|one, next| one.old.end == next.old.start);
        runs.map(|run| {
            at += run.len();
            at - run.len()..at
        })
        .collect()
    }

    /// Gives lines without an owner to whoever last added or removed such a line. `saves` are newest
    /// first. With `only_restored`, an added line counts only if an older save had removed it, since
    /// any other is committed work that the new HEAD has changed.
    pub fn take_from_saves(
        &mut self,
        saves: &[PastSave],
        only_restored: bool,
        texts: &mut dyn Texts,
    ) -> Result<(), Unavailable> {
        let shares = &mut self.diff.shares;
        let last = |is_it: fn(&PastSave) -> bool| saves.iter().find(|it| is_it(it));
        if shares.makers.is_empty() && !only_restored {
            let made = last(|it| it.states[0].is_none());
            shares.makers = made.map(|it| just(&it.owner)).unwrap_or_default();
        }
        if shares.mode_changers.is_empty() && changes_mode(self.diff.states) {
            let changed = last(|it| changes_mode(it.states));
            shares.mode_changers = changed.map(|it| just(&it.owner)).unwrap_or_default();
        }
        if self.diff.is_opaque() {
            let is_last = |it: &&PastSave| it.states[1] == self.diff.states[1] && !only_restored;
            if let Some((marks, save)) = self.marks.first_mut().zip(saves.iter().find(is_last)) {
                marks[NEW].get_or_insert(Mark::of(just(&save.owner), Source::Save));
            }
            return Ok(());
        }
        let mut wanted = self.wanted_lines();
        let (mut adders, mut read) = (FxHashMap::<Vec<u8>, &Owner>::default(), 0);
        for save in saves {
            if read > MOST_SEARCHED_BYTES || wanted.iter().all(FxHashMap::is_empty) {
                break;
            }
            // An old version may have been pruned.
            let [Ok(before), Ok(after)] = save.states.map(|it| text_of(it, texts)) else {
                break;
            };
            read += before.len() + after.len();
            let mut give = |side: usize, line: &[u8], owner: &Owner| {
                let Some(places) = wanted[side].get_mut(line) else {
                    return;
                };
                if let Some(place) = places.pop() {
                    self.marks[place][side] = Some(Mark::of(just(owner), Source::Save));
                }
                if places.is_empty() {
                    wanted[side].remove(line);
                }
            };
            for hunk in text::line_hunks(&before, &after) {
                for line in text::lines(&before[hunk.old]).map(<[u8]>::trim_ascii_end) {
                    give(OLD, line, &save.owner);
                    adders.get(line).inspect(|adder| give(NEW, line, adder));
                }
                for line in text::lines(&after[hunk.new]).map(<[u8]>::trim_ascii_end) {
                    match only_restored {
                        true => _ = adders.entry(line.to_vec()).or_insert(&save.owner),
                        false => give(NEW, line, &save.owner),
                    }
                }
            }
        }
        Ok(())
    }

    /// For each side, the places of the lines that are worth a search, by their text.
    fn wanted_lines(&self) -> [FxHashMap<Vec<u8>, Vec<usize>>; 2] {
        let mut wanted = [FxHashMap::<_, Vec<_>>::default(), FxHashMap::default()];
        for run in self.runs() {
            let says_something = |place| {
                [OLD, NEW]
                    .iter()
                    .any(|&it| has_words(self.lines(place, it)))
            };
            let is_wordless = !run.clone().any(says_something);
            for place in run {
                for side in [OLD, NEW]
                    .into_iter()
                    .filter(|&it| self.marks[place][it].is_none())
                {
                    let line = text::lines(self.lines(place, side)).next();
                    if let Some(line) = line.filter(|it| is_wordless || has_words(it)) {
                        wanted[side]
                            .entry(line.trim_ascii_end().to_vec())
                            .or_default()
                            .push(place);
                    }
                }
            }
        }
        wanted
    }

    /// An undo that brings back a peer's line ends the saver's share in the change that made it.
    pub fn withdraw(&mut self, saver: &Owner) {
        for marks in &mut self.marks {
            if let [Some(old), Some(new)] = marks
                && !new.owners.contains(saver)
                && !old.owners.is_disjoint(&new.owners)
            {
                let others = old.owners.iter().filter(|it| *it != saver);
                old.owners = Owners::new(others.cloned().collect());
            }
        }
    }

    /// A removed line that is no peer's stays the saver's removal, also where a peer's line has come to stand.
    pub fn give_removals_to(&mut self, saver: &Owner) {
        let is_peers = |it: &Option<Mark>| it.as_ref().is_some_and(|it| !it.owners.contains(saver));
        for (piece, [old, new]) in self.pieces.iter().zip(&mut self.marks) {
            if !piece.old.is_empty() && is_peers(new) && !is_peers(old) {
                old.get_or_insert(Mark::of(just(saver), Source::Removal))
                    .source = Source::Removal;
            }
        }
    }

    /// What has no owner by now gets `otherwise`.
    pub fn finish(mut self, otherwise: &Owners) -> Diff {
        self.spread_marks();
        let mut changes = Vec::new();
        for (place, piece) in self.pieces.iter().enumerate() {
            let [old, new] = [OLD, NEW].map(|side| self.lines(place, side));
            let mark = match &self.marks[place] {
                [Some(removed), Some(added)] if removed.owners.is_disjoint(&added.owners) => {
                    let is_rewritten = piece.is_layout || subject(old) == subject(new);
                    if removed.source == Source::Removal && !is_rewritten {
                        let [mut removal, mut addition] =
                            [removed, added].map(|it| Change::of(piece, it.owners.clone()));
                        (removal.new.end, addition.old.start) = (piece.new.start, piece.old.end);
                        changes.extend([removal, addition]);
                        continue;
                    }
                    match removed.source {
                        Source::Change => added.clone(),
                        _ => Mark::of(union([&removed.owners, &added.owners]), Source::Change),
                    }
                }
                [Some(removed), Some(added)] => Mark {
                    owners: union([&removed.owners, &added.owners]),
                    ..added.clone()
                },
                [None, Some(added)] => added.clone(),
                [Some(removed), None] if new.is_empty() || otherwise.contains(&None) => {
                    removed.clone()
                }
                _ => Mark::of(otherwise.clone(), Source::Change),
            };
            let mut change = Change::of(piece, mark.owners);
            entries::keep_remaining(&mut change, mark.entries, [old, new]);
            changes.push(change);
        }
        // A comma that only separates an entry from the next belongs to whoever changed that.
        for place in (1..changes.len()).rev() {
            let [old, new] = self.diff.sides(&changes[place - 1]);
            if differs_by_comma(old, new) && changes[place - 1].touches(&changes[place]) {
                changes[place - 1].owners = changes[place].owners.clone();
            }
        }
        let shares = &mut self.diff.shares;
        let of_lines = union(changes.iter().map(|it| &it.owners));
        if shares.makers.is_disjoint(&of_lines) && !of_lines.is_empty() {
            shares.makers = of_lines;
        }
        for owners in [&mut shares.makers, &mut shares.mode_changers] {
            if owners.is_empty() {
                *owners = otherwise.clone();
            }
        }
        if !changes_mode(self.diff.states) {
            shares.mode_changers = Owners::default();
        }
        shares.changes = changes;
        self.diff
    }

    /// Blank lines and brackets go with the nearest owned line. So do lines that the diff shows as
    /// moved, since it may have chosen those in place of the ones that an owner moved past them.
    fn spread_marks(&mut self) {
        let [removed, added] = [OLD, NEW].map(|side| {
            let lines = (0..self.pieces.len()).map(|place| self.lines(place, side));
            lines.collect::<FxHashSet<_>>()
        });
        let is_vague = |place: usize| {
            let is_moved = |line: &&[u8]| removed.contains(line) && added.contains(line);
            let lines = [OLD, NEW].map(|side| self.lines(place, side));
            lines.iter().all(|line| !has_words(line) || is_moved(line))
        };
        let mark_at = |place: usize| self.marks[place].iter().rev().flatten().next();
        let telling: Vec<_> = (0..self.pieces.len())
            .filter(|&place| mark_at(place).is_some() || !is_vague(place))
            .collect();
        let mut found = Vec::new();
        for run in self.runs() {
            for place in run
                .clone()
                .filter(|&it| mark_at(it).is_none() && is_vague(it))
            {
                let next = telling.partition_point(|&it| it < place);
                let near = telling[next.saturating_sub(1)..].iter().take(2);
                let nearest = near.min_by_key(|it| (!run.contains(it), it.abs_diff(place)));
                let owners = nearest
                    .and_then(|&it| mark_at(it))
                    .map(|it| it.owners.clone());
                found.extend(owners.map(|it| (place, Mark::of(it, Source::Change))));
            }
        }
        for (place, mark) in found {
            self.marks[place][NEW] = Some(mark);
        }
    }
}

impl Mark {
    fn of(owners: Owners, source: Source) -> Self {
        Self {
            owners,
            entries: Vec::new(),
            source,
        }
    }

    fn of_change(change: &Change) -> Self {
        Self {
            owners: change.owners.clone(),
            entries: change.entries.clone(),
            source: if change.new.is_empty() {
                Source::Removal
            } else {
                Source::Change
            },
        }
    }
}

/// Where a line is after `steps`. Empty if a step changed it, unless that is one that it `follows`.
fn follow(steps: &[Piece], line: &Range<usize>, follows: impl Fn(&Piece) -> bool) -> Range<usize> {
    let next = steps.partition_point(|it| it.old.end <= line.start);
    if let Some(step) = steps.get(next).filter(|it| it.old.start <= line.start) {
        return if follows(step) {
            step.new.clone()
        } else {
            0..0
        };
    }
    let last = next.checked_sub(1).map(|it| &steps[it]);
    let start = last.map_or(line.start, |it| it.new.end + line.start - it.old.end);
    start..start + line.len()
}
