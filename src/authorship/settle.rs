//! Brings a file's record up to date with what git has done: puts it on the new HEAD, gives
//! restored work back to its owners, and drops what has been committed or taken back.
//!
//! All three make the layers again, by replaying old ones on the way to a known state.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_syntax::nodes::text;
use rustc_hash::FxHashSet;

use super::merge::{Overlap, merge, text_of};
use super::views;
use super::work::{File, Layer, Owner, State, Text, Texts, Unavailable, Work, steps};

impl Work {
    /// Whether [`settle`] could change anything while HEAD stays.
    pub fn is_unsettled(&self) -> bool {
        !self.unchecked.is_empty() || self.layers.iter().any(|layer| layer.may_restore)
    }

    /// Whether some of it may turn out to be other owners' shelved work.
    pub fn may_have_returned(&self) -> bool {
        !self.shelves.is_empty() && self.layers.iter().any(|layer| layer.may_restore)
    }

    /// Puts the record on the file as it was committed. What its first save found there beyond
    /// that is nobody's.
    pub fn base_on(&mut self, committed: State) {
        let found = Layer::new(None, std::mem::replace(&mut self.base, committed));
        let layers = std::mem::take(&mut self.layers);
        [found]
            .into_iter()
            .chain(layers)
            .for_each(|layer| self.push(layer));
        self.is_based = true;
    }
}

/// `head` is the file at HEAD now.
pub fn settle(
    path: &Path,
    work: &mut Work,
    head: State,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    if head != work.base {
        rebase(path, work, head, texts)?;
    }
    while let Some(place) = work.layers.iter().position(|layer| layer.may_restore) {
        reclaim(path, work, place, texts)?;
    }
    for owner in std::mem::take(&mut work.unchecked) {
        let is_theirs = |session: &SessionId| *session == owner;
        let layers = work.layers.iter().flat_map(|layer| &layer.owner);
        if layers.filter(|it| is_theirs(it)).count() > 1
            && views::changes(path, work, &is_theirs, texts)?.is_empty()
        {
            remake(path, work, work.base, &[owner], texts)?;
        }
    }
    Ok(())
}

fn rebase(
    path: &Path,
    work: &mut Work,
    head: State,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    work.moved_from.take_if(|_| head.is_some());
    if let Some(same) = work.layers.iter().rposition(|layer| layer.state == head) {
        work.layers.drain(..=same);
        work.base = head;
        return Ok(());
    }
    let mut committed = Vec::new();
    for owner in work.owners() {
        if views::only(path, work, &|session| session == owner, texts)?.state == head {
            committed.push(owner.clone());
            break;
        }
    }
    remake(path, work, head, &committed, texts)
}

/// Makes the layers again on `base`, but for those of `dropped`.
fn remake(
    path: &Path,
    work: &mut Work,
    base: State,
    dropped: &[SessionId],
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    let (target, old_base, old) = (work.top(), work.base, std::mem::take(&mut work.layers));
    work.base = base;
    let is_kept = |layer: &Layer| layer.owner.as_ref().is_none_or(|it| !dropped.contains(it));
    let kept = steps(old_base, &old).filter(|(_, layer)| is_kept(layer));
    let rest = replay(path, work, kept, target, texts)?;
    // What the dropped did to the others' lines is in no commit yet.
    close(work, target, rest.or(dropped.first().cloned()), texts)
}

/// Splits the layer at `place` into shelved work that it brought back, and the rest.
fn reclaim(
    path: &Path,
    work: &mut Work,
    place: usize,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    let mut above = work.layers.split_off(place).into_iter();
    let Some(restoring) = above.next() else {
        return Ok(());
    };
    let target = restoring.state;
    let mut shelves = std::mem::take(&mut work.shelves);
    let leads_there = |layers: &[Layer]| layers.last().is_some_and(|top| top.state == target);
    let mut order: Vec<usize> = (0..shelves.len()).rev().collect();
    order.sort_by_key(|&shelf| !leads_there(&shelves[shelf].layers));
    for shelf in order {
        if work.top() == target {
            break;
        }
        let mut tried = work.clone();
        let shelved = steps(shelves[shelf].base, &shelves[shelf].layers);
        replay(path, &mut tried, shelved, target, texts)?;
        if distance(tried.top(), target, texts)? < distance(work.top(), target, texts)? {
            *work = tried;
            shelves[shelf].layers.clear();
        }
    }
    shelves.retain(|shelf| !shelf.layers.is_empty());
    work.shelves = shelves;
    work.layers.iter_mut().for_each(|it| it.may_restore = false);
    work.push(Layer::new(restoring.owner, target));
    above.for_each(|layer| work.push(layer));
    Ok(())
}

/// Adds each layer's change to `work`. Where that overlaps, the side that `target` has more of
/// wins. Gives the owner of the last layer that overlapped.
fn replay<'a>(
    path: &Path,
    work: &mut Work,
    layers: impl Iterator<Item = (State, &'a Layer)>,
    target: State,
    texts: &mut dyn Texts,
) -> Result<Owner, Unavailable> {
    let wanted = text_of(target, texts)?;
    let wanted: FxHashSet<&[u8]> = text::lines(&wanted).collect();
    let is_closer = |overlap: &Overlap| {
        let [ours, theirs] = [&overlap.ours, &overlap.theirs]
            .map(|side| text::lines(side).collect::<FxHashSet<_>>());
        let kept = |one: &FxHashSet<&[u8]>, other: &FxHashSet<&[u8]>| {
            one.difference(other)
                .filter(|line| wanted.contains(*line))
                .count()
        };
        let (of_ours, of_theirs) = (kept(&ours, &theirs), kept(&theirs, &ours));
        of_ours > of_theirs || (of_theirs == 0 && ours.is_subset(&theirs))
    };
    let mut last = None;
    for (beneath, layer) in layers {
        let sides = [beneath, layer.state, work.top()];
        let mut merged = merge(path, sides, &is_closer, texts)?;
        if let Some(file) = target.filter(|_| !merged.overlaps.is_empty() && sides.contains(&None))
        {
            // A file that is there in the end was only emptied on the way.
            let text = texts.put(Text::default());
            let sides = sides.map(|side| side.or(Some(File { text, ..file })));
            merged = merge(path, sides, &is_closer, texts)?;
        }
        if merged.overlaps.is_empty() && merged.state != target && !sides.contains(&merged.state) {
            // Of two additions at one place, either may have come first.
            let other = merge(path, [beneath, work.top(), layer.state], &is_closer, texts)?;
            if other.overlaps.is_empty()
                && distance(other.state, target, texts)? < distance(merged.state, target, texts)?
            {
                merged = other;
            }
        }
        if !merged.overlaps.is_empty() {
            last.clone_from(&layer.owner);
        }
        work.push(Layer {
            state: merged.state,
            ..layer.clone()
        });
    }
    Ok(last)
}

/// Ends the stack at `target`. A difference of order or blank space comes from replaying, and so
/// is the top layer's. Any other is `owner`'s.
fn close(
    work: &mut Work,
    target: State,
    owner: Owner,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    if work.top() == target {
        return Ok(());
    }
    let [reached, wanted] = [text_of(work.top(), texts)?, text_of(target, texts)?];
    let [reached, wanted] = [&reached, &wanted].map(|source| {
        let mut tokens: Vec<&[u8]> = text::tokens(source).filter(|it| *it != b",").collect();
        tokens.sort_unstable();
        tokens
    });
    let layer = match work.layers.last() {
        Some(top) if reached == wanted => Layer {
            state: target,
            ..top.clone()
        },
        _ => Layer::new(owner, target),
    };
    work.push(layer);
    Ok(())
}

/// Roughly how many bytes differ.
fn distance(one: State, other: State, texts: &mut dyn Texts) -> Result<usize, Unavailable> {
    let hunks = text::line_hunks(&text_of(one, texts)?, &text_of(other, texts)?);
    let bytes: usize = hunks
        .iter()
        .map(|hunk| hunk.old.len() + hunk.new.len())
        .sum();
    Ok(bytes + usize::from(one.map(|it| it.mode) != other.map(|it| it.mode)))
}
