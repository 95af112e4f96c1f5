//! Takes one save into a file's diff. Only the lines that the save changed get other owners.

use std::ops::Range;
use std::path::Path;

use leasefs_syntax::nodes::text::{self, Hunk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{self, Piece, has_words, indent, overlap, subject};
use super::blame::{Blame, Change, Diff, Owners, Ownership, Shares, changes_mode, just, union};
use super::functions::{self, TakenBack};
use super::work::{How, Owner, Save, Texts, Unavailable};
use super::{attribute, entries};

/// Takes in an append without reading a text. `None` if it may put back lines that were removed.
pub fn append(blame: &Blame, save: &Save) -> Option<Blame> {
    let (Ownership::Shared(shares), Some(new)) = (&blame.ownership, save.appended.clone()) else {
        return None;
    };
    let last = shares.changes.last()?;
    if last.new.end > new.start || shares.changes.iter().any(|it| it.new.is_empty()) {
        return None;
    }
    let (end, owners) = (last.old.end + new.start - last.new.end, just(&save.owner));
    let mut shares = shares.clone();
    shares.changes.push(Change {
        old: end..end,
        new,
        owners,
        ..Change::default()
    });
    Some(Blame::shared(blame.base, save.state, shares))
}

/// The file is there before and after the save.
pub fn apply(
    path: &Path,
    blame: &Blame,
    save: &Save,
    texts: &mut dyn Texts,
) -> Result<Blame, Unavailable> {
    let (before, saver) = (blame.load(path, texts)?, just(&save.owner));
    let mut after = Diff::between([blame.base, save.state], texts)?;
    after.shares = Shares {
        changes: Vec::new(),
        ..before.shares.clone()
    };
    if changes_mode([blame.top, save.state]) {
        let is_taken_back = !after.shares.mode_changers.is_empty();
        after.shares.mode_changers = if is_taken_back {
            Owners::default()
        } else {
            saver.clone()
        };
    }
    if before.is_opaque() || after.is_opaque() {
        let earlier = before.shares.changes.iter().map(|it| &it.owners);
        let owners = union(earlier.chain((before.top != after.top).then_some(&saver)));
        let owners = Some(owners).filter(|it| !it.is_empty()).unwrap_or(saver);
        let pieces = after.pieces(path);
        after.shares.changes = pieces
            .iter()
            .map(|it| Change::of(it, owners.clone()))
            .collect();
        return Ok(after.into_blame());
    }
    let cost = |hunk: &Hunk| cost(&before, &save.owner, hunk);
    let hunks = align::hunks(&before.top, &after.top, &cost);
    let pieces = align::pieces(path, [&before.top, &after.top], hunks);
    let mut step = Step {
        moved: removed_lines_of_peers(&before, &pieces, &save.owner),
        before: &before,
        after,
        save,
        saver,
        is_new: Vec::new(),
        taken_back: Vec::new(),
        moved_indent: None,
    };
    step.combine(&pieces);
    let Step {
        mut after,
        is_new,
        taken_back,
        ..
    } = step;
    cancel_within_runs(path, &mut after, &is_new, &save.owner);
    cancel_across_runs(path, &mut after, &save.owner);
    if !taken_back.is_empty() {
        functions::share(path, &mut after, &taken_back);
    }
    Ok(after.into_blame())
}

fn change_at<'a>(diff: &'a Diff, range: &Range<usize>) -> Option<&'a Change> {
    let changes = &diff.shares.changes;
    let next = changes.partition_point(|it| it.new.end <= range.start);
    changes.get(next).filter(|it| overlap(&it.new, range))
}

/// Among equal lines, a saver most likely removes its own and least likely a peer's. It is unlikely
/// to add lines in the middle of a peer's.
fn cost(before: &Diff, saver: &Owner, hunk: &Hunk) -> usize {
    let of_line = |line: Range<usize>| match change_at(before, &line) {
        Some(change) if change.owners.contains(saver) => 0,
        Some(_) => 2,
        None => 1,
    };
    let at = hunk.old.start;
    if !hunk.old.is_empty() {
        return text::line_ranges(&before.top, hunk.old.clone())
            .map(of_line)
            .sum();
    }
    let [above, below] = [at.saturating_sub(1)..at, at..at + 1].map(|it| change_at(before, &it));
    usize::from(above.zip(below).is_some_and(|(above, below)| {
        above.owners == below.owners && !above.owners.contains(saver)
    }))
}

/// By text, since the save may have put them in another place.
fn removed_lines_of_peers<'a>(
    before: &'a Diff,
    pieces: &[Piece],
    saver: &Owner,
) -> FxHashMap<&'a [u8], Vec<&'a Change>> {
    let mut removed = FxHashMap::<_, Vec<_>>::default();
    for piece in pieces
        .iter()
        .filter(|it| !it.old.is_empty() && !it.is_layout)
    {
        let is_peers = |it: &&Change| it.owners.iter().any(|owner| owner != saver);
        if let Some(change) = change_at(before, &piece.old).filter(is_peers) {
            removed
                .entry(&before.top[piece.old.clone()])
                .or_default()
                .push(change);
        }
    }
    removed
}

struct Step<'a> {
    before: &'a Diff,
    after: Diff,
    save: &'a Save,
    saver: Owners,
    moved: FxHashMap<&'a [u8], Vec<&'a Change>>,
    /// The indentation at which the moved lines in hand began.
    moved_indent: Option<usize>,
    /// For each change of `after`, whether this save had a part in it.
    is_new: Vec<bool>,
    taken_back: Vec<TakenBack>,
}

impl Step<'_> {
    /// Walks along the text that the save replaced. Earlier changes and the save's pieces that
    /// overlap in it become one change.
    fn combine(&mut self, mut pieces: &[Piece]) {
        let mut changes = &self.before.shares.changes[..];
        let (mut base_at, mut at, mut new_at) = (0, 0, 0);
        loop {
            let firsts = [
                changes.first().map(|it| &it.new),
                pieces.first().map(|it| &it.old),
            ];
            let firsts = firsts.into_iter().zip([[1, 0], [0, 1]]);
            let first = firsts.filter_map(|(range, counts)| Some((range?.clone(), counts)));
            let Some((mut span, mut counts)) = first.min_by_key(|it| (it.0.start, it.0.end)) else {
                return;
            };
            loop {
                let nexts = [
                    changes.get(counts[0]).map(|it| &it.new),
                    pieces.get(counts[1]).map(|it| &it.old),
                ];
                let meets =
                    |side: usize| Some((side, nexts[side].filter(|it| overlap(it, &span))?));
                let Some((side, next)) = meets(0).or(meets(1)) else {
                    break;
                };
                span.end = span.end.max(next.end);
                counts[side] += 1;
            }
            let (earlier, own);
            (earlier, changes) = changes.split_at(counts[0]);
            (own, pieces) = pieces.split_at(counts[1]);
            let old_length =
                (earlier.iter()).fold(span.len(), |sum, it| sum + it.old.len() - it.new.len());
            let new_length =
                (own.iter()).fold(span.len(), |sum, it| sum + it.new.len() - it.old.len());
            let (old_start, new_start) = (base_at + span.start - at, new_at + span.start - at);
            if span.start > at {
                self.moved_indent = None;
            }
            (base_at, at, new_at) = (old_start + old_length, span.end, new_start + new_length);
            let change = Change {
                old: old_start..base_at,
                new: new_start..new_at,
                ..Change::default()
            };
            self.add(change, span, earlier, own);
        }
    }

    /// `span` is what stood in the change's place before the save.
    fn add(&mut self, mut change: Change, span: Range<usize>, earlier: &[Change], own: &[Piece]) {
        let (before, peers) = (self.before, union(earlier.iter().map(|it| &it.owners)));
        let replaced = &before.top[span];
        let [old, new] = self.after.sides(&change);
        let is_edit = self.save.how == How::Edit && own.iter().any(|it| !it.is_layout);
        if old == new {
            if is_edit && peers != self.saver && !self.is_moved(replaced) {
                self.taken_back
                    .extend(indent(replaced).map(|indent| TakenBack {
                        at: change.new.start,
                        indent,
                        owners: union([&peers, &self.saver]),
                    }));
            }
            return;
        }
        let was_layout = earlier.iter().all(|it| it.is_layout);
        change.is_layout = was_layout && own.iter().all(|it| it.is_layout);
        if !earlier.is_empty() && !is_edit {
            change.owners = peers;
            change.entries = earlier.iter().flat_map(|it| it.entries.clone()).collect();
        } else if was_layout || peers == self.saver {
            change.owners = self.saver.clone();
        } else {
            change.owners = union([&peers, &self.saver]);
            if let [earlier] = earlier {
                change.entries = entries::owners(earlier, &self.save.owner, [old, replaced, new]);
            }
        }
        if is_edit {
            self.follow_moved_line(&mut change);
        }
        self.is_new.push(!own.is_empty());
        self.after.shares.changes.push(change);
    }

    fn is_moved(&self, line: &[u8]) -> bool {
        indent(line) == Some(0) && self.moved.contains_key(line)
    }

    /// Lines that a peer added stay the peer's when whole functions or imports are put in another
    /// order. Any other move of them is an edit.
    fn follow_moved_line(&mut self, change: &mut Change) {
        let line = &self.after.top[change.new.clone()];
        let may_be_moved = has_words(line) || self.moved_indent.is_some();
        let sources = self.moved.get_mut(line).filter(|_| may_be_moved);
        let Some(source) = sources.and_then(Vec::pop) else {
            self.moved_indent = None;
            return;
        };
        let depth = *self.moved_indent.get_or_insert(indent(line).unwrap_or(0));
        change.owners = match depth == 0 && source.old.is_empty() && change.old.is_empty() {
            true => source.owners.clone(),
            false => union([&source.owners, &change.owners]),
        };
    }
}

/// A save may put back or rewrite a line that an earlier one removed. Such a run of changes is
/// compared with HEAD again.
fn cancel_within_runs(path: &Path, diff: &mut Diff, is_new: &[bool], saver: &Owner) {
    let (all, mut place) = (std::mem::take(&mut diff.shares.changes), 0);
    for run in all.chunk_by(Change::touches) {
        let is_new = &is_new[place..place + run.len()];
        place += run.len();
        let removed = run.iter().filter(|it| !it.old.is_empty());
        let removed: FxHashSet<_> = removed.map(|it| subject(diff.sides(it)[0])).collect();
        let has_own_removal = (run.iter()).any(|it| it.new.is_empty() && it.owners.contains(saver));
        let meets_removal = |(change, is_new): (&Change, &bool)| {
            let [old, new] = diff.sides(change);
            let is_back =
                has_words(new) && subject(old) != subject(new) && removed.contains(subject(new));
            *is_new && !new.is_empty() && (is_back || (has_own_removal && old.is_empty()))
        };
        let changes = match run.iter().zip(is_new).any(meets_removal) {
            true => attribute::compare_again(path, diff, run),
            false => run.to_vec(),
        };
        diff.shares.changes.extend(changes);
    }
}

/// Where lines repeat, a saver's changes in different places can add up to none.
fn cancel_across_runs(path: &Path, diff: &mut Diff, saver: &Owner) {
    let changes = &diff.shares.changes;
    let is_own = |place: usize| changes[place].owners.contains(saver);
    let own = || changes.iter().filter(|it| it.owners.contains(saver));
    let lengths = own().fold([0, 0], |sum, it| {
        [sum[0] + it.old.len(), sum[1] + it.new.len()]
    });
    if lengths[0] == 0 || lengths[0] != lengths[1] || diff.select(is_own).text != *diff.base {
        return;
    }
    let mut others = diff.clone();
    others
        .shares
        .changes
        .retain(|it| !it.owners.contains(saver));
    diff.shares.changes = attribute::with_owners_of(path, &others, saver);
}
