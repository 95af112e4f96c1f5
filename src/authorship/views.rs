//! What follows from a file's diff: HEAD with only some sessions' changes, and the file without
//! them. The record must be settled.

use std::collections::BTreeSet;
use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_syntax::nodes::{Version, text};
use rustc_hash::FxHashSet;

use super::align::{differs_by_comma, has_words, only_ends_line, overlap};
use super::blame::{Blame, Change, Diff, Owners, Ownership, union};
use super::work::{FileId, FileMode, Owner, State, Text, Texts, Unavailable, Work, text_of};
use super::{entries, functions};

/// Chooses the sessions that a view is about.
pub type Chosen<'a> = &'a dyn Fn(&SessionId) -> bool;

type Kept<'a> = &'a dyn Fn(&Owner) -> bool;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    pub state: State,
    /// The others whose lines cannot be taken apart from the chosen sessions'.
    pub entangled: Vec<Owner>,
    /// The addresses of the nodes where that is so.
    pub nodes: Vec<String>,
}

impl View {
    fn of(state: State) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }
}

/// HEAD with the chosen sessions' changes, and those of others that they cannot do without.
pub fn only(
    path: &Path,
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<View, Unavailable> {
    if !work.owners().into_iter().any(chosen) {
        return Ok(View::of(work.base));
    }
    let is_kept = |owner: &Owner| owner.as_ref().is_some_and(chosen);
    let mut view = select(path, &work.blame, &is_kept, texts)?.view(path, &is_kept);
    let movers = work.moved.iter().filter(|it| !it.by.iter().any(is_kept));
    for mover in movers.flat_map(|it| it.by.iter()) {
        if !view.entangled.contains(mover) {
            view.entangled.push(mover.clone());
        }
    }
    Ok(view)
}

/// As [`only`], for a file that must never be put together from parts, such as a lock file.
pub fn whole(work: &Work, chosen: Chosen) -> View {
    let is_kept = |owner: &Owner| owner.as_ref().is_some_and(chosen);
    if !work.owners().into_iter().any(chosen) {
        return View::of(work.base);
    }
    let (kept, others): (Vec<_>, Vec<_>) =
        work.blame.owners().into_iter().partition(|it| is_kept(it));
    let is_intact = |shares: &[Change]| shares.iter().all(|it| it.owners.len() == 1);
    match (&work.first, &work.blame.ownership) {
        (Some((first, state)), Ownership::Shared(shares))
            if kept == [first] && is_intact(&shares.changes) =>
        {
            View::of(*state)
        }
        _ => View {
            entangled: others.into_iter().cloned().collect(),
            ..View::of(work.top())
        },
    }
}

/// The file without the chosen sessions' changes. Those that others have built on stay. If they
/// moved the file and others have changed it, this is the file to move back.
pub fn without(
    path: &Path,
    work: &Work,
    chosen: Chosen,
    texts: &mut dyn Texts,
) -> Result<View, Unavailable> {
    let is_kept = |owner: &Owner| !owner.as_ref().is_some_and(chosen);
    let others: Vec<&Owner> = work
        .blame
        .owners()
        .into_iter()
        .filter(|it| is_kept(it))
        .collect();
    if others.is_empty() && work.moved.iter().all(|it| !it.by.iter().any(is_kept)) {
        return Ok(View::of(work.base));
    }
    let selected = select(path, &work.blame, &is_kept, texts)?;
    // What was there before the mount, a removal, and a file without lines can only come back whole.
    if let Some((first, state)) = &work.first
        && others == [first]
        && (first.is_none()
            || state.is_none()
            || selected.diff.as_ref().is_some_and(Diff::is_opaque))
    {
        return Ok(View::of(*state));
    }
    let mut view = selected.view(path, &|it| !is_kept(it));
    if view.entangled.is_empty() && !selected.shared.is_empty() {
        view.entangled = others.into_iter().cloned().collect();
    }
    Ok(view)
}

/// Gives a session's changes that stay after its undo to those who built on them.
pub fn give_up_shared(
    path: &Path,
    work: &mut Work,
    session: &SessionId,
    texts: &mut dyn Texts,
) -> Result<(), Unavailable> {
    let is_kept = |owner: &Owner| owner.as_ref() != Some(session);
    let Selected {
        diff: Some(mut diff),
        shared,
        ..
    } = select(path, &work.blame, &is_kept, texts)?
    else {
        return Ok(());
    };
    let others =
        |owners: &Owners| Owners::new(owners.iter().filter(|it| is_kept(it)).cloned().collect());
    let all_others = others(&union(diff.shares.changes.iter().map(|it| &it.owners)));
    for place in shared.into_iter().filter(|_| !all_others.is_empty()) {
        let change = &mut diff.shares.changes[place];
        change.owners = Some(others(&change.owners))
            .filter(|it| !it.is_empty())
            .unwrap_or(all_others.clone());
        change.entries.clear();
    }
    if diff.shares.makers.contains(&Some(session.clone())) && !all_others.is_empty() {
        diff.shares.makers = all_others;
    }
    work.blame = diff.into_blame();
    Ok(())
}

/// What a session's changes are changes of. For one that did not move the file, that is the file
/// that HEAD has under its old name.
pub fn base_for(work: &Work, session: &SessionId) -> State {
    let is_mover = work
        .moved
        .iter()
        .any(|it| it.by.contains(&Some(session.clone())));
    if is_mover { work.base } else { work.blame.base }
}

/// Whether anyone but the session has changed the file's text or mode.
pub fn has_others(work: &Work, session: &SessionId) -> bool {
    !work.blame.is_only_of(&Some(session.clone()))
}

struct Selected {
    state: State,
    /// `None` where one owner made all changes.
    diff: Option<Diff>,
    /// The changes that were taken although they are also, or only, of owners that are not kept.
    shared: Vec<usize>,
}

impl Selected {
    fn view(&self, path: &Path, is_own: Kept) -> View {
        let Some(diff) = self.diff.as_ref().filter(|_| !self.shared.is_empty()) else {
            return View::of(self.state);
        };
        let owners = union(
            self.shared
                .iter()
                .map(|&it| &diff.shares.changes[it].owners),
        );
        View {
            state: self.state,
            entangled: owners.iter().filter(|it| !is_own(it)).cloned().collect(),
            nodes: functions::addresses(path, diff, &self.shared),
        }
    }
}

fn syntax_errors(path: &Path, text: Text) -> usize {
    Version::of(path, text).syntax_errors()
}

/// HEAD with the changes of the owners that are kept. If that does not parse as well as HEAD and
/// the file do, it gets the changes that touch those too, and failing that all.
fn select(
    path: &Path,
    blame: &Blame,
    is_kept: Kept,
    texts: &mut dyn Texts,
) -> Result<Selected, Unavailable> {
    let owners = blame.owners();
    let kept = owners.iter().filter(|it| is_kept(it)).count();
    let Some(top) = blame.top.filter(|_| kept > 0 && kept < owners.len()) else {
        let state = if kept > 0 { blame.top } else { blame.base };
        return Ok(Selected {
            state,
            diff: None,
            shared: Vec::new(),
        });
    };
    let diff = blame.load(path, texts)?;
    let (shares, has_kept) = (&diff.shares, |owners: &Owners| owners.iter().any(is_kept));
    let mut taken: Vec<bool> = shares
        .changes
        .iter()
        .map(|it| has_kept(&it.owners))
        .collect();
    if diff.is_new_file() && !taken.contains(&true) && !has_kept(&shares.makers) {
        // A mode cannot be committed without its file.
        taken.fill(true);
    }
    for nested in functions::nested(&diff) {
        let header = &shares.changes[nested.header];
        if taken[nested.inner] && !taken[nested.header] {
            let block = shares.changes.iter().zip(&mut taken).skip(nested.header);
            for (change, taken) in block.take_while(|it| it.0.new.start < nested.end) {
                *taken |= change.owners == header.owners;
            }
        }
    }
    let mut allowed = None;
    let mut is_sound = |text: &Text| {
        let is_known = *text == diff.base || *text == diff.top;
        let found = if is_known {
            0
        } else {
            syntax_errors(path, text.clone())
        };
        let in_both =
            || syntax_errors(path, diff.base.clone()) + syntax_errors(path, diff.top.clone());
        found == 0 || found <= *allowed.get_or_insert_with(in_both)
    };
    let mut picked = vec![false; taken.len()];
    let mut text = Text::from(with_entries(&diff, &taken, &mut picked, is_kept));
    if !is_sound(&text) {
        let mut rest = &mut taken[..];
        for run in shares.changes.chunk_by(Change::touches) {
            let of_run;
            (of_run, rest) = rest.split_at_mut(run.len());
            of_run.fill(of_run.contains(&true));
        }
        picked.fill(false);
        text = diff.select(|place| taken[place]).text.into();
    }
    if !is_sound(&text) {
        taken.fill(true);
        text = diff.top.clone();
    }
    let is_shared = |&place: &usize| {
        let change = &shares.changes[place];
        let is_apart = picked[place] && !change.entries.is_empty();
        let is_anyones = change.is_layout && has_kept(&change.owners);
        taken[place] && !is_apart && !is_anyones && !change.owners.iter().all(is_kept)
    };
    let shared = (0..taken.len()).filter(is_shared).collect();
    let takes_mode = has_kept(&shares.mode_changers) || shares.mode_changers.is_empty();
    let mode = match top.mode {
        _ if diff.is_opaque() && !taken.contains(&true) && !has_kept(&shares.mode_changers) => {
            blame.base.map_or(top.mode, |it| it.mode)
        }
        FileMode::Regular if !takes_mode => FileMode::Executable,
        FileMode::Executable if !takes_mode => FileMode::Regular,
        mode => mode,
    };
    let state = Some(FileId {
        text: texts.put(text),
        mode,
    });
    Ok(Selected {
        state,
        diff: Some(diff),
        shared,
    })
}

/// As [`Diff::select`], with lists put together entry by entry. `picked` gets the changes in those.
fn with_entries(diff: &Diff, taken: &[bool], picked: &mut [bool], is_kept: Kept) -> Vec<u8> {
    let base = &diff.base;
    // Each run is read with the line before and after it, which no two may share.
    let is_near =
        |one: &Change, next: &Change| text::newlines(&base[one.old.end..next.old.start]) < 2;
    let (mut lines, mut at, mut first) = (Vec::new(), 0, 0);
    for run in diff.shares.changes.chunk_by(is_near) {
        let places = first..first + run.len();
        first = places.end;
        let taken = &taken[places.clone()];
        let is_mixed = taken.contains(&true)
            && (taken.contains(&false) || run.iter().any(|it| !it.entries.is_empty()));
        let (start, end) = (run[0].old.start, run[run.len() - 1].old.end);
        let above = text::lines(&base[at..start])
            .next_back()
            .map_or(0, <[u8]>::len);
        let below = text::lines(&base[end..]).next().map_or(0, <[u8]>::len);
        let list = (is_mixed && entries::needs_picking(diff, run))
            .then(|| entries::pick(diff, start - above..end + below, run, taken, is_kept));
        if let Some(list) = list.flatten() {
            text::push_lines(&mut lines, &base[at..start - above]);
            text::push_lines(&mut lines, &list);
            picked[places].fill(true);
            at = end + below;
            continue;
        }
        for (change, &is_taken) in run.iter().zip(taken) {
            text::push_lines(&mut lines, &base[at..change.old.start]);
            text::push_lines(&mut lines, diff.sides(change)[usize::from(is_taken)]);
            at = change.old.end;
        }
    }
    text::push_lines(&mut lines, &base[at..]);
    lines
}

/// For questions about lines, to which the file's language makes no difference.
fn plain_diff(work: &Work, texts: &mut dyn Texts) -> Result<Diff, Unavailable> {
    work.blame.load(Path::new(""), texts)
}

fn sessions<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<SessionId> {
    let owners = changes.flat_map(|it| it.owners.iter().flatten());
    owners
        .collect::<BTreeSet<_>>()
        .into_iter()
        .cloned()
        .collect()
}

/// The sessions that have added a line that `is_wanted` picks.
pub fn owners_of_lines(
    work: &Work,
    is_wanted: impl Fn(&[u8]) -> bool,
    texts: &mut dyn Texts,
) -> Result<Vec<SessionId>, Unavailable> {
    let diff = plain_diff(work, texts)?;
    let changes = diff.shares.changes.iter();
    Ok(sessions(changes.filter(|it| {
        !it.is_layout && is_wanted(diff.sides(it)[1])
    })))
}

/// The sessions that made the file executable, or took that away.
pub fn mode_changers(work: &Work) -> Vec<&SessionId> {
    let states = [work.blame.base, work.blame.top];
    let is_executable = states.map(|it| it.is_some_and(|file| file.mode == FileMode::Executable));
    match &work.blame.ownership {
        Ownership::Shared(shares) => shares.mode_changers.iter().flatten().collect(),
        Ownership::Sole(owner) => Vec::from_iter(
            owner
                .as_ref()
                .filter(|_| is_executable[0] != is_executable[1]),
        ),
    }
}

/// The sessions that lose work if the file gets the text `kept`.
pub fn owners_beyond(
    work: &Work,
    kept: &[u8],
    texts: &mut dyn Texts,
) -> Result<Vec<SessionId>, Unavailable> {
    let (base, top) = (
        text_of(work.blame.base, texts)?,
        text_of(work.top(), texts)?,
    );
    let is_shared = matches!(work.blame.ownership, Ownership::Shared(_));
    if *top == *kept && base != top {
        return Ok(Vec::new());
    } else if !is_shared || *base == *kept {
        return Ok(work.owners().into_iter().cloned().collect());
    }
    let (diff, hunks) = (plain_diff(work, texts)?, text::line_hunks(kept, &top));
    let is_lost = |change: &&Change| {
        let near = &hunks[hunks.partition_point(|it| it.new.end < change.new.start)..];
        near.iter().take(2).any(|it| match change.new.is_empty() {
            true => it.new.start <= change.new.start && !it.old.is_empty(),
            false => overlap(&it.new, &change.new),
        })
    };
    Ok(sessions(diff.shares.changes.iter().filter(is_lost)))
}

/// The sessions of whose changes the text `staged` has any.
pub fn owners_within(
    work: &Work,
    staged: &[u8],
    texts: &mut dyn Texts,
) -> Result<Vec<SessionId>, Unavailable> {
    let diff = plain_diff(work, texts)?;
    let (added, missing) = (
        text::line_hunks(&diff.base, staged),
        text::line_hunks(staged, &diff.top),
    );
    let added_lines = added
        .iter()
        .flat_map(|it| text::lines(&staged[it.new.clone()]));
    let added_lines: FxHashSet<&[u8]> = added_lines.collect();
    let is_within = |change: &&Change| {
        let [old, new] = diff.sides(change);
        if new.is_empty() {
            let next = added.partition_point(|it| it.old.end <= change.old.start);
            return has_words(old)
                && added
                    .get(next)
                    .is_some_and(|it| overlap(&it.old, &change.old));
        }
        let next = missing.partition_point(|it| it.new.end <= change.new.start);
        text::lines(new).any(|line| has_words(line) && added_lines.contains(line))
            && !missing
                .get(next)
                .is_some_and(|it| overlap(&it.new, &change.new))
            && !differs_by_comma(old, new)
            && !only_ends_line(old, new)
    };
    Ok(sessions(diff.shares.changes.iter().filter(is_within)))
}

/// The owner of the changes because of which the file does not parse as well as it does at HEAD.
pub fn syntax_error_owner(
    path: &Path,
    work: &Work,
    texts: &mut dyn Texts,
) -> Result<Option<Owner>, Unavailable> {
    let now = syntax_errors(path, text_of(work.top(), texts)?);
    if now == 0 || now <= syntax_errors(path, text_of(work.blame.base, texts)?) {
        return Ok(None);
    }
    if let Ownership::Sole(owner) = &work.blame.ownership {
        return Ok(Some(owner.clone()));
    }
    let diff = work.blame.load(path, texts)?;
    let errors_without = |owner: &&Owner| {
        let others = diff.select(|place| !diff.shares.changes[place].owners.contains(*owner));
        // Of a shared function's owners, the first is the less likely to have broken it.
        let is_first = work.first.as_ref().is_some_and(|it| it.0 == **owner);
        (syntax_errors(path, others.text.into()), is_first)
    };
    Ok(diff
        .shares
        .owners()
        .into_iter()
        .min_by_key(errors_without)
        .cloned())
}
