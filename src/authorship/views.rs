//! What follows from a file's layers: some sessions' own changes, HEAD with only those, and the
//! tree without them.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_syntax::nodes::text;
use rustc_hash::{FxHashMap, FxHashSet};

use super::merge::{Merged, Overlap, merge, syntax_errors, text_of, whole};
use super::work::{Layer, Owner, State, Texts, Unavailable, Work, steps};

/// Chooses the sessions that a view is about.
pub type Chosen<'a> = &'a dyn Fn(&SessionId) -> bool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub state: State,
    /// The others whose lines could not be told apart from the chosen sessions'.
    pub entangled: Vec<Owner>,
}

fn is_of(layer: &Layer, chosen: Chosen) -> bool {
    layer.owner.as_ref().is_some_and(chosen)
}

/// The chosen sessions' changes, each as the file before and after. There is one, unless a later
/// change of theirs sits on a peer's lines.
pub fn changes(
    path: &Path,
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<Vec<[State; 2]>, Unavailable> {
    let mut changes: Vec<[State; 2]> = Vec::new();
    for (beneath, layer) in steps(work.base, &work.layers).filter(|(_, it)| is_of(it, chosen)) {
        if let Some([_, after]) = changes.last_mut() {
            let merged = merge(path, [beneath, layer.state, *after], &|_| true, texts)?;
            // Taking a peer's change back merges into nothing.
            if merged.overlaps.is_empty()
                && gained_words([*after, merged.state], texts)?
                    == gained_words([beneath, layer.state], texts)?
            {
                *after = merged.state;
                continue;
            }
        }
        changes.push([beneath, layer.state]);
    }
    changes.retain(|[before, after]| before != after);
    Ok(changes)
}

/// How many more of each word there are after a change.
fn gained_words(
    [before, after]: [State; 2],
    texts: &mut dyn Texts,
) -> Result<FxHashMap<Vec<u8>, isize>, Unavailable> {
    let (before, after) = (text_of(before, texts)?, text_of(after, texts)?);
    let mut gained = FxHashMap::default();
    for hunk in text::line_hunks(&before, &after) {
        for (lines, sign) in [(&before[hunk.old], -1), (&after[hunk.new], 1)] {
            for word in text::tokens(lines).filter(|it| *it != b",") {
                *gained.entry(word.to_vec()).or_default() += sign;
            }
        }
    }
    gained.retain(|_, count| *count != 0);
    Ok(gained)
}

/// HEAD plus the chosen sessions' work, and the others' lines that it cannot do without.
pub fn only(
    path: &Path,
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<View, Unavailable> {
    let mut view = View {
        state: work.base,
        entangled: Vec::new(),
    };
    let all: Vec<_> = steps(work.base, &work.layers).collect();
    for (place, &(beneath, layer)) in all.iter().enumerate() {
        if is_of(layer, chosen) {
            let merged = merge_soundly(path, [beneath, layer.state, view.state], true, texts)?;
            view.take(merged, &all[..place], chosen, texts)?;
        }
    }
    Ok(view)
}

/// The file as the chosen sessions last left it, for one that must never be merged.
pub fn through_last(work: &Work, chosen: Chosen) -> View {
    let last = work.layers.iter().rposition(|layer| is_of(layer, chosen));
    let layers = &work.layers[..last.map_or(0, |last| last + 1)];
    let mut view = View {
        state: layers.last().map_or(work.base, |layer| layer.state),
        entangled: Vec::new(),
    };
    for layer in layers.iter().filter(|layer| !is_of(layer, chosen)) {
        view.entangle(&layer.owner);
    }
    view
}

/// The tree minus the chosen sessions' work. Lines that others have built on stay.
pub fn without(
    path: &Path,
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<View, Unavailable> {
    let mut view = View {
        state: work.top(),
        entangled: Vec::new(),
    };
    let all: Vec<_> = steps(work.base, &work.layers).collect();
    for (place, &(beneath, layer)) in all.iter().enumerate().rev() {
        if is_of(layer, chosen) {
            let merged = merge_soundly(path, [layer.state, beneath, view.state], false, texts)?;
            view.take(merged, &all[place + 1..], chosen, texts)?;
        }
    }
    Ok(view)
}

/// The lines that each owner has added to the file, whether or not they are still there.
pub fn added_lines(
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<Vec<(SessionId, Vec<u8>)>, Unavailable> {
    let mut added = Vec::new();
    for (beneath, layer) in steps(work.base, &work.layers) {
        if let Some(owner) = layer.owner.as_ref().filter(|owner| chosen(owner)) {
            let (before, after) = (text_of(beneath, texts)?, text_of(layer.state, texts)?);
            let hunks = text::line_hunks(&before, &after).into_iter();
            let lines = hunks.flat_map(|hunk| after[hunk.new].to_vec());
            added.push((owner.clone(), lines.collect()));
        }
    }
    Ok(added)
}

/// The sessions that lose work if the file gets the text `kept`.
pub fn owners_beyond(
    work: &Work,
    kept: &[u8],
    _: &mut dyn Texts,
) -> Result<Vec<SessionId>, Unavailable> {
    let kept = Some(leasefs_api::ids::TextId::of(kept));
    let mut texts = work.layers.iter().map(|it| it.state.map(|it| it.text));
    let first = texts.position(|it| it == kept).map_or(0, |kept| kept + 1);
    let owners = work.layers[first..].iter().flat_map(|layer| &layer.owner);
    let owners: std::collections::BTreeSet<_> = owners.cloned().collect();
    Ok(Vec::from_iter(owners))
}

/// The sessions of whose changes the text `staged` has any.
pub fn owners_within(
    work: &Work,
    staged: &[u8],
    texts: &mut dyn Texts,
) -> Result<Vec<SessionId>, Unavailable> {
    let hunks = text::line_hunks(&text_of(work.base, texts)?, staged).into_iter();
    let new_lines = hunks.flat_map(|hunk| text::lines(&staged[hunk.new]));
    let new_lines: FxHashSet<&[u8]> = new_lines.filter(|it| !text::is_blank(it)).collect();
    let added = added_lines(work, &|_| true, texts)?.into_iter();
    let taken = added.filter(|(_, added)| text::lines(added).any(|it| new_lines.contains(it)));
    Ok(taken.map(|(owner, _)| owner).collect())
}

/// The owner of the layer since which the file has not parsed as well as it does at HEAD.
pub fn syntax_error_owner(
    path: &Path,
    work: &Work,
    texts: &mut dyn Texts,
) -> Result<Option<Owner>, Unavailable> {
    let mut errors = |state| Ok(syntax_errors(path, text_of(state, texts)?));
    let now = errors(work.top())?;
    if now == 0 {
        return Ok(None);
    }
    let at_head = errors(work.base)?;
    if now > at_head {
        let all: Vec<_> = steps(work.base, &work.layers).collect();
        for (beneath, layer) in all.into_iter().rev() {
            if errors(beneath)? <= at_head {
                return Ok(Some(layer.owner.clone()));
            }
        }
    }
    Ok(None)
}

/// Picking sides line by line may leave half of a peer's change behind. The side is then taken whole.
fn merge_soundly(
    path: &Path,
    sides: [State; 3],
    takes_ours: bool,
    texts: &mut dyn Texts,
) -> Result<Merged, Unavailable> {
    let merged = merge(path, sides, &|_| takes_ours, texts)?;
    let mut errors = |state| Ok(syntax_errors(path, text_of(state, texts)?));
    if sides.contains(&merged.state) {
        return Ok(merged);
    }
    let found = errors(merged.state)?;
    if found > 0 && found > errors(sides[1])? + errors(sides[2])? {
        return whole(sides, &|_| takes_ours, texts);
    }
    Ok(merged)
}

impl View {
    fn entangle(&mut self, owner: &Owner) {
        if !self.entangled.contains(owner) {
            self.entangled.push(owner.clone());
        }
    }

    /// Moves on to a merged state, and notes who among `others` changed the lines that overlapped.
    fn take(
        &mut self,
        Merged { state, overlaps }: Merged,
        others: &[(State, &Layer)],
        chosen: Chosen,
        texts: &mut dyn Texts,
    ) -> Result<(), Unavailable> {
        self.state = state;
        if overlaps.is_empty() {
            return Ok(());
        }
        let disputed: FxHashSet<&[u8]> = overlaps.iter().flat_map(disputed_lines).collect();
        let others = others.iter().filter(|(_, layer)| !is_of(layer, chosen));
        let mut found = false;
        for &(beneath, layer) in others.clone() {
            let (before, after) = (text_of(beneath, texts)?, text_of(layer.state, texts)?);
            let touches = |lines: &[u8]| text::lines(lines).any(|line| disputed.contains(line));
            let mut hunks = text::line_hunks(&before, &after).into_iter();
            if hunks.any(|hunk| touches(&before[hunk.old]) || touches(&after[hunk.new])) {
                self.entangle(&layer.owner);
                found = true;
            }
        }
        // An empty file, a mode or a blank line has nothing to tell its author by.
        for (_, layer) in others.filter(|_| !found) {
            self.entangle(&layer.owner);
        }
        Ok(())
    }
}

/// The lines by which the other side differs from the layer's base.
fn disputed_lines(overlap: &Overlap) -> Vec<&[u8]> {
    let [base, theirs] = [&overlap.base, &overlap.theirs].map(|side| {
        let lines = text::lines(side).filter(|line| !text::is_blank(line));
        lines.collect::<FxHashSet<_>>()
    });
    base.symmetric_difference(&theirs).copied().collect()
}
