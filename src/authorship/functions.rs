//! Keeps a function from being split into something that never existed. Where one owner has built
//! on another's lines in a function, all its changes get all its owners.

use std::ops::Range;
use std::path::Path;

use leasefs_syntax::nodes::{Form, NodeId, Part, Role, Version, text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{has_words, indent, overlap, starts_with_closer, subject};
use super::blame::{Change, Diff, Owners, union};

/// A save removed a peer's line, or put it back as HEAD has it, so no change is left to show that.
pub struct TakenBack {
    pub at: usize,
    pub indent: usize,
    pub owners: Owners,
}

/// A change inside a block that another owner added.
pub struct Nested {
    pub inner: usize,
    /// The change that has the block's first line.
    pub header: usize,
    /// Where the block ends in the file.
    pub end: usize,
}

/// Finds blocks by indentation, so it needs no grammar.
pub fn nested(diff: &Diff) -> Vec<Nested> {
    let (changes, mut found) = (&diff.shares.changes, Vec::<Nested>::new());
    // The indentation and the change of each added line that is open, and its first entry in `found`.
    let (mut open, mut next) = (Vec::<(usize, usize, usize)>::new(), 0);
    for line in text::line_ranges(&diff.top, 0..diff.top.len()) {
        let source = &diff.top[line.clone()];
        let Some(depth) = indent(source) else {
            continue;
        };
        while let Some((opened_at, header, first)) = open.pop_if(|it| it.0 >= depth) {
            let is_its_end = opened_at == depth && starts_with_closer(source);
            for nested in found[first..].iter_mut().filter(|it| it.header == header) {
                nested.end = if is_its_end { line.end } else { line.start };
            }
        }
        next += changes[next..].partition_point(|it| it.new.end <= line.start);
        let Some(change) = changes.get(next).filter(|it| overlap(&it.new, &line)) else {
            continue;
        };
        let is_others = |it: &&(_, usize, _)| !change.owners.is_subset(&changes[it.1].owners);
        let headers = open.iter().filter(is_others).filter(|_| !change.is_layout);
        found.extend(headers.map(|it| Nested {
            inner: next,
            header: it.1,
            end: diff.top.len(),
        }));
        if change.old.is_empty() {
            open.push((depth, next, found.len()));
        }
    }
    found
}

/// Pairs of a line that one owner removed, and one about the same thing that another added.
fn replaced_elsewhere(diff: &Diff) -> Vec<[usize; 2]> {
    let changes = &diff.shares.changes;
    let lines = |side: usize| {
        let subjects = changes
            .iter()
            .map(|it| diff.sides(it).map(subject))
            .enumerate();
        let differing = subjects.filter(move |(_, it)| it[0] != it[1] && has_words(it[side]));
        differing.map(move |(place, it)| (it[side], place))
    };
    let removed: FxHashMap<&[u8], usize> = lines(0).collect();
    let pairs = lines(1).filter_map(|(subject, added)| Some([*removed.get(subject)?, added]));
    pairs
        .filter(|&[one, other]| changes[one].owners != changes[other].owners)
        .collect()
}

/// A function, or another node that means nothing in part.
fn is_function(part: &Part) -> bool {
    let shape = part.shape();
    let has_lines = || shape.form != Form::Text && text::newlines(part.head()) > 0;
    part.is_node() && !shape.container && (shape.form == Form::Member || has_lines())
}

fn is_entry(part: &Part) -> bool {
    part.shape().role == Role::Import
        || matches!(part.shape().form, Form::Entry | Form::Argument)
        || part.parent().is_some_and(|it| it.shape().commas)
}

/// Some pieces of one version, of which none is inside another.
struct Parts<'v>(Vec<Part<'v>>);

impl<'v> Parts<'v> {
    fn of(version: &'v Version, is_wanted: fn(&Part) -> bool) -> Self {
        let parts = version
            .parts()
            .filter(|it| !version.is_whole() && is_wanted(it));
        Self(parts.collect())
    }

    fn within(&self, range: &Range<usize>) -> impl Iterator<Item = Part<'v>> {
        let first = self
            .0
            .partition_point(|it| it.piece().head.end <= range.start);
        let rest = self.0[first..].iter().copied();
        rest.take_while(|it| overlap(&it.piece().head, range))
    }
}

/// The addresses of the nodes that these changes are in.
pub fn addresses(path: &Path, diff: &Diff, places: &[usize]) -> Vec<String> {
    let base = Version::of(path, diff.base.clone());
    let top = base.then(diff.top.clone());
    let [old, new] = [&base, &top].map(|it| Parts::of(it, |part| part.is_node()));
    let changes = places.iter().map(|&it| &diff.shares.changes[it]);
    let parts = changes.flat_map(|it| new.within(&it.new).chain(old.within(&it.old)));
    let mut seen = FxHashSet::default();
    let parts = parts.filter(|it| seen.insert(it.id()));
    parts.map(|it| it.address().to_string()).collect()
}

/// Parses only if changes by different owners meet.
pub fn share(path: &Path, diff: &mut Diff, taken_back: &[TakenBack]) {
    let (nested, replaced) = (nested(diff), replaced_elsewhere(diff));
    let changes = &diff.shares.changes;
    let meet = |[one, next]: &[Change; 2]| one.touches(next) && one.owners != next.owners;
    let are_apart = nested.is_empty()
        && replaced.is_empty()
        && taken_back.is_empty()
        && !changes.iter().any(|it| it.owners.len() > 1 || it.is_layout)
        && !changes.array_windows().any(meet);
    if are_apart || diff.is_opaque() {
        return;
    }
    let base = Version::of(path, diff.base.clone());
    let top = base.then(diff.top.clone());
    let [old, new] = [&base, &top].map(|it| Parts::of(it, is_function));
    let functions_of = |it: &Change| -> Vec<&NodeId> {
        let parts = old.within(&it.old).chain(new.within(&it.new));
        parts.map(Part::id).collect()
    };
    let mut map = Functions::new(changes.iter().map(functions_of).collect());

    // The comma after an entry of several lines is no part of it.
    let only_separates = |change: &Change| {
        let is_comma = change.entries.iter().all(|it| it.0 == change.entries[0].0);
        let ends = |it: Part| it.piece().head.end <= change.new.end && (is_comma || is_entry(&it));
        !change.entries.is_empty() && new.within(&change.new).all(ends)
    };
    // The functions to be shared, each with any owners that no change of it shows.
    let mut shared: Vec<(&NodeId, Owners)> = Vec::new();
    for (place, change) in changes.iter().enumerate() {
        let is_joint = change.owners.len() > 1 && !change.is_layout;
        for &id in map.of_change[place]
            .iter()
            .filter(|_| !only_separates(change))
        {
            let is_added = base.part(id).is_none();
            shared.extend((is_added || is_joint).then(|| (id, Owners::default())));
        }
    }
    let pairs = nested
        .iter()
        .map(|it| [it.header, it.inner])
        .chain(replaced.iter().copied());
    for [one, other] in pairs {
        let common = map.of_change[one]
            .iter()
            .filter(|it| map.of_change[other].contains(it));
        shared.extend(common.map(|&id| (id, Owners::default())));
    }
    for run in taken_back.chunk_by(|one, next| one.at == next.at) {
        let end = diff.top[..run[0].at].trim_ascii_end().len();
        let depth = run.iter().map(|it| it.indent).min();
        let is_around = |it: &Part| it.indent().map(<[u8]>::len) < depth;
        let above = end.saturating_sub(1)..end;
        let owners = union(run.iter().map(|it| &it.owners));
        shared.extend(
            new.within(&above)
                .filter(is_around)
                .map(|it| (it.id(), owners.clone())),
        );
    }

    let lists = Parts::of(&top, is_entry);
    let mut changes = changes.clone();
    for change in changes.iter_mut().filter(|it| !it.entries.is_empty()) {
        let is_in_list = lists.within(&change.new).next().is_some();
        if !is_in_list && change.entries.iter().any(|it| it.0 != change.entries[0].0) {
            change.entries.clear();
        }
    }
    for &[one, other] in &replaced {
        let is_at_top = indent(diff.sides(&changes[one])[0]) == Some(0);
        if is_at_top && map.of_change[one].is_empty() && map.of_change[other].is_empty() {
            let owners = union([&changes[one].owners, &changes[other].owners]);
            (changes[one].owners, changes[other].owners) = (owners.clone(), owners);
        }
    }
    map.give_layout_to_editors(&mut changes);
    let mut is_shared = vec![false; changes.len()];
    // Those with owners of their own come last, and must be first to take their functions.
    for (id, owners) in shared.into_iter().rev() {
        let places = map.take_connected(id);
        let of_lines = places.iter().map(|&it| &changes[it]);
        let of_lines = of_lines.filter(|it| !only_separates(it));
        let owners = union(of_lines.map(|it| &it.owners).chain([&owners]));
        for place in places.into_iter().filter(|_| owners.len() > 1) {
            (changes[place].owners, is_shared[place]) =
                (union([&owners, &changes[place].owners]), true);
            changes[place].entries.clear();
        }
    }
    share_blank_lines(diff, &mut changes, &is_shared);
    diff.shares.changes = changes;
}

/// Which changes are in which functions.
struct Functions<'v> {
    of_change: Vec<Vec<&'v NodeId>>,
    changes_in: FxHashMap<&'v NodeId, Vec<usize>>,
}

impl<'v> Functions<'v> {
    fn new(of_change: Vec<Vec<&'v NodeId>>) -> Self {
        let mut changes_in = FxHashMap::<_, Vec<_>>::default();
        for (place, ids) in of_change.iter().enumerate() {
            ids.iter()
                .for_each(|&id| changes_in.entry(id).or_default().push(place));
        }
        Self {
            of_change,
            changes_in,
        }
    }

    /// A function in two styles may not even parse, so whoever edits it takes its formatting too.
    fn give_layout_to_editors(&self, changes: &mut [Change]) {
        for places in self.changes_in.values() {
            let (layout, edits): (Vec<usize>, _) =
                places.iter().partition(|&&it| changes[it].is_layout);
            let editors = union(edits.iter().map(|&it| &changes[it].owners));
            for place in layout.into_iter().filter(|_| !editors.is_empty()) {
                changes[place].owners = editors.clone();
            }
        }
    }

    /// The changes in a function, and in any other that shares a change with it. Each is given once.
    fn take_connected(&mut self, id: &'v NodeId) -> Vec<usize> {
        let (mut places, mut next) = (Vec::new(), vec![id]);
        while let Some(id) = next.pop() {
            for place in self.changes_in.remove(id).unwrap_or_default() {
                next.extend(&self.of_change[place]);
                places.push(place);
            }
        }
        places
    }
}

/// The blank lines that came with a function go with it.
fn share_blank_lines(diff: &Diff, changes: &mut [Change], is_shared: &[bool]) {
    let is_blank = |it: &Change| diff.sides(it).into_iter().all(text::is_blank);
    let mut start = 0;
    for run in changes.chunk_by_mut(Change::touches) {
        let mut places: Vec<usize> = (0..run.len()).collect();
        if is_blank(&run[0]) {
            places.reverse();
        }
        let mut owners: Option<Owners> = None;
        for place in places {
            match &owners {
                _ if !is_blank(&run[place]) => {
                    owners = is_shared[start + place].then(|| run[place].owners.clone());
                }
                Some(owners) if run[place].owners.is_subset(owners) => {
                    run[place].owners = owners.clone()
                }
                _ => {}
            }
        }
        start += run.len();
    }
}
