//! Brings a file's diff up to date with the saves that wait in its record, and with HEAD.

use std::path::Path;

use leasefs_api::ids::TextId;

use super::attribute::Search;
use super::blame::{Blame, Diff, Owners, Ownership, Shares, just, union};
use super::work::{How, Owner, PastSave, Save, Shelf, State, Texts, Unavailable, Work};
use super::{functions, save};

/// The file at HEAD now.
#[derive(Clone, Copy)]
pub struct Head {
    pub state: State,
    /// For a moved file, what HEAD has under its old name.
    pub origin: State,
    /// HEAD has left commits behind, as at a reset, so their lines may be uncommitted again.
    pub drops_commits: bool,
}

/// `head` is needed only if HEAD may have moved.
pub fn settle(
    path: &Path,
    work: &mut Work,
    head: Option<Head>,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    let is_committed = head.is_some_and(|it| it.state == work.top());
    if is_committed && !work.may_have_returned() {
        (work.blame, work.saves) = (Blame::clean(work.top()), Vec::new());
    }
    let mut has_new_lines = false;
    for save in std::mem::take(&mut work.saves) {
        if let Some(blame) = save::append(&work.blame, &save) {
            work.advance(&save, blame);
        } else if !work.apply_without_texts(&save) {
            let blame = match save.may_restore() || work.blame.top.is_none() {
                true => restore(path, work, &save, texts)?,
                false => save::apply(path, &work.blame, &save, texts)?,
            };
            work.advance(&save, blame);
            has_new_lines = true;
        }
    }
    if let Some(head) = head {
        work.moved.take_if(|_| head.state.is_some() || is_committed);
        work.base = head.state;
        let base = match work.moved {
            Some(_) => head.origin.or(work.blame.base),
            None => head.state,
        };
        if base != work.blame.base {
            work.blame = rebase(path, &work.blame, base, head.drops_commits, texts)?;
            (work.first, has_new_lines) = (None, true);
        }
    }
    if has_new_lines && matches!(work.blame.ownership, Ownership::Shared(_)) {
        let mut diff = work.blame.load(path, texts)?;
        functions::share(path, &mut diff, &[]);
        work.blame = diff.into_blame();
    }
    Ok(())
}

/// The diff of a shelf that was stored with saves still waiting.
fn settled(path: &Path, shelf: &Shelf, texts: &mut dyn Texts) -> Result<Diff, Unavailable> {
    let mut work = Work::new(shelf.blame.base, None);
    (work.blame, work.saves) = (shelf.blame.clone(), shelf.saves.clone());
    settle(path, &mut work, None, texts)?;
    work.blame.load(path, texts)
}

/// If `wanted` is HEAD with the changes that `is_taken` picks for some owner, gives that owner, and
/// the changes below and above `wanted`.
fn split_at(
    diff: &Diff,
    wanted: State,
    is_taken: impl Fn(&Owners, &Owner) -> bool,
) -> Option<(Owner, [Shares; 2])> {
    let (wanted, shares) = (wanted?, &diff.shares);
    shares.owners().into_iter().find_map(|owner| {
        let selection = diff.select(|place| is_taken(&shares.changes[place].owners, owner));
        let halves = (selection.halves).filter(|_| TextId::of(&selection.text) == wanted.text)?;
        let with = |changes| Shares {
            changes,
            makers: shares.makers.clone(),
            mode_changers: shares.mode_changers.clone(),
        };
        Some((owner.clone(), halves.map(with)))
    })
}

/// Takes in a save that removes work or brings it back. Its lines keep the owners that they have,
/// or had when they were discarded. Only the rest is the saver's.
fn restore(
    path: &Path,
    work: &Work,
    save: &Save,
    texts: &mut dyn Texts,
) -> Result<Blame, Unavailable> {
    let mut diff = Diff::between([work.blame.base, save.state], texts)?;
    // A file that was removed has no lines to keep.
    let before = work
        .blame
        .top
        .map(|_| work.blame.load(path, texts))
        .transpose()?;
    let is_others = |owners: &Owners, owner: &Owner| owners.iter().any(|it| it != owner);
    let keeps_mode = work.blame.top.map(|it| it.mode) == save.state.map(|it| it.mode);
    let before_with_lines = before
        .as_ref()
        .filter(|it| keeps_mode && it.top != diff.top);
    if let Some((owner, [mut kept, _])) =
        before_with_lines.and_then(|it| split_at(it, save.state, is_others))
    {
        if kept.makers.contains(&owner) && !kept.changes.is_empty() {
            kept.makers = union(kept.changes.iter().map(|it| &it.owners));
        }
        diff.shares = kept;
        return Ok(diff.into_blame());
    }
    let mut search = Search::new(path, &diff);
    before.iter().for_each(|it| search.take_from(it));
    // The shelf that led to this very text knows best.
    let mut shelves: Vec<&Shelf> = work
        .shelves
        .iter()
        .rev()
        .filter(|it| it.may_return_by(save))
        .collect();
    shelves.sort_by_key(|it| it.top() != save.state);
    for shelf in shelves {
        search.take_from(&settled(path, shelf, texts)?);
    }
    if save.how == How::Undo {
        let mut saves = texts.past_saves(path)?;
        saves.retain(|it| it.at < save.at);
        let is_uncommitted = |it: &PastSave| it.states[0] == work.blame.base || it.at >= work.since;
        saves.truncate(
            saves
                .iter()
                .rposition(is_uncommitted)
                .map_or(0, |last| last + 1),
        );
        saves.retain(is_written);
        search.take_from_saves(&saves, false, texts)?;
        search.withdraw(&save.owner);
        search.give_removals_to(&save.owner);
    }
    // A new text in place of a removed file is of no use without that removal.
    let removers = work
        .blame
        .owners()
        .into_iter()
        .filter(|_| !save.may_restore());
    let removers = Vec::from_iter(removers);
    removers.iter().for_each(|it| search.give_removals_to(it));
    let owners = Owners::new(removers.into_iter().chain([&save.owner]).cloned().collect());
    Ok(search.finish(&owners).into_blame())
}

/// Whether the save's lines are its owner's own, or upstream's.
fn is_written(save: &PastSave) -> bool {
    !matches!(save.how, How::Replace | How::Undo)
}

/// The same file, as changes of another `base`.
fn rebase(
    path: &Path,
    blame: &Blame,
    base: State,
    drops_commits: bool,
    texts: &mut dyn Texts,
) -> Result<Blame, Unavailable> {
    if base == blame.top {
        return Ok(Blame::clean(base));
    }
    if let (Ownership::Sole(owner @ Some(_)), None) = (&blame.ownership, blame.top) {
        return Ok(Blame::sole(base, None, owner.clone()));
    }
    let is_shared = matches!(blame.ownership, Ownership::Shared(_));
    let earlier = is_shared.then(|| blame.load(path, texts)).transpose()?;
    let is_own = |owners: &Owners, owner: &Owner| owners.contains(owner);
    if let Some((_, [_, left])) = earlier.as_ref().and_then(|it| split_at(it, base, is_own)) {
        let mut diff = Diff::between([base, blame.top], texts)?;
        diff.shares = left;
        return Ok(diff.into_blame());
    }
    let mut saves = texts.past_saves(path)?;
    if let Some(owner) = sole_saver(&saves, [base, blame.top]).filter(|it| blame.is_only_of(it)) {
        return Ok(Blame::sole(base, blame.top, owner.clone()));
    }
    saves.retain(is_written);
    if blame.top.is_none() {
        let removal = saves
            .first()
            .filter(|it| it.states[1].is_none() && drops_commits);
        return Ok(Blame::sole(
            base,
            None,
            removal.and_then(|it| it.owner.clone()),
        ));
    }
    let mut search = Search::new(path, &Diff::between([base, blame.top], texts)?);
    search.take_from(&earlier.map_or_else(|| blame.load(path, texts), Ok)?);
    search.take_from_saves(&saves, !drops_commits, texts)?;
    Ok(search.finish(&just(&None)).into_blame())
}

/// The owner whose edits alone led from one state to the other, which is the present one.
fn sole_saver(newest_first: &[PastSave], [from, mut to]: [State; 2]) -> Option<&Owner> {
    let owner = &newest_first.first()?.owner;
    for save in newest_first {
        if save.owner != *owner || save.states[1] != to || !is_written(save) {
            return None;
        }
        to = save.states[0];
        if to == from {
            return Some(owner);
        }
    }
    None
}
