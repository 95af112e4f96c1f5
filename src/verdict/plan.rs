//! Says whose text each piece of a merge gets, and checks the result by parsing it.

use rustc_hash::FxHashMap;

use super::assemble::{Assembly, assemble};
use super::{Conflict, Reason, imports, lines};
use crate::nodes::{Allocate, NodeId, Part, Role, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    /// As in the current version, which may mean absent.
    Current,
    /// As in the saver's, which may mean absent.
    Ours,
    /// An import or comment made of both. Empty means absent.
    Blend(Vec<u8>),
}

/// Decides one piece from its three versions.
pub fn three_way(
    base: Option<Part>,
    ours: Option<Part>,
    current: Option<Part>,
) -> Result<Pick, Conflict> {
    if Part::same(ours, base) || Part::same(ours, current) {
        return Ok(if Part::identical(base, current) {
            Pick::Ours
        } else {
            Pick::Current
        });
    }
    let Some(subject) = current.or(ours).filter(|_| !Part::same(base, current)) else {
        return Ok(Pick::Ours);
    };
    let sides = [base, ours, current];
    let role = subject.shape().role;
    let uniform = sides
        .iter()
        .flatten()
        .all(|part| part.shape().role == role && !part.shape().container);
    let blend = match (role, sides.map(|side| side.map(Part::head))) {
        (Role::Import, [_, Some(mine), Some(theirs)]) if mine == theirs => {
            return Ok(Pick::Current);
        }
        (Role::Import, [base, ours, current]) if uniform => imports::merge(base, ours, current),
        (Role::Prose, [Some(base), Some(ours), Some(current)]) if uniform => {
            lines::merge(base, ours, current)
        }
        _ => None,
    };
    let reason = if base.is_some() {
        Reason::Stale
    } else {
        Reason::AddedTwice
    };
    blend
        .map(Pick::Blend)
        .ok_or_else(|| Conflict::over(reason, subject, base, current))
}

pub struct Plan<'v> {
    /// The version against which order and blank space count as changed.
    pub base: &'v Version,
    pub ours: &'v Version,
    pub current: &'v Version,
    /// Any piece not listed stays as it is now.
    picks: FxHashMap<NodeId, Pick>,
}

/// A piece as it goes into the result.
#[derive(Clone, Copy)]
pub struct Chosen<'p> {
    pub part: Part<'p>,
    pub blend: Option<&'p [u8]>,
}

impl<'v> Plan<'v> {
    pub fn new(base: &'v Version, ours: &'v Version, current: &'v Version) -> Self {
        Self {
            base,
            ours,
            current,
            picks: FxHashMap::default(),
        }
    }

    pub fn set(&mut self, id: &NodeId, pick: Pick) {
        self.picks.insert(id.clone(), pick);
    }

    pub fn blends(&self) -> bool {
        self.picks
            .values()
            .any(|pick| matches!(pick, Pick::Blend(_)))
    }

    pub fn chosen(&self, id: &NodeId) -> Option<Chosen<'_>> {
        let (part, blend) = match self.picks.get(id) {
            None | Some(Pick::Current) => (self.current.part(id), None),
            Some(Pick::Ours) => (self.ours.part(id), None),
            Some(Pick::Blend(text)) if text.is_empty() => return None,
            Some(Pick::Blend(text)) => (
                self.current.part(id).or(self.ours.part(id)),
                Some(&text[..]),
            ),
        };
        Some(Chosen { part: part?, blend })
    }

    /// Builds the merged version. If one side re-indented what the other added to, mixing their
    /// layouts cannot parse, so each side's layout is then tried throughout.
    pub fn merge(mut self, allocate: Allocate) -> Result<Version, Conflict> {
        self.check_containers()?;
        let mut outcome = self.build(allocate);
        for (pick, side) in [(Pick::Ours, self.ours), (Pick::Current, self.current)] {
            let breaks = outcome
                .as_ref()
                .is_err_and(|conflict| conflict.reason == Reason::WouldBreakSyntax);
            if breaks && self.prefer_layout(&pick, side) {
                outcome = self.build(allocate).or(outcome);
            }
        }
        outcome
    }

    /// Takes from `side` every piece that differs there in layout alone. False if there is none.
    fn prefer_layout(&mut self, pick: &Pick, side: &Version) -> bool {
        let restyled = |part: &Part| {
            let chosen = self
                .chosen(part.id())
                .filter(|chosen| chosen.blend.is_none())
                .map(|chosen| chosen.part);
            Part::same(chosen, Some(*part)) && !Part::identical(chosen, Some(*part))
        };
        let restyled: Vec<Part> = side.parts().filter(restyled).collect();
        for part in &restyled {
            self.set(part.id(), pick.clone());
        }
        !restyled.is_empty()
    }

    /// Every chosen piece must hang from the top of the file by chosen containers.
    fn check_containers(&self) -> Result<(), Conflict> {
        let ids = self.current.parts().chain(self.ours.parts()).map(Part::id);
        for Chosen { part, .. } in ids.filter_map(|id| self.chosen(id)) {
            let mut chain = vec![part.id()];
            let mut inner = part;
            while let Some(parent) = inner.parent() {
                let holder = self
                    .chosen(parent.id())
                    .filter(|holder| holder.part.shape().container);
                match holder.filter(|_| !chain.contains(&parent.id())) {
                    Some(holder) => inner = holder.part,
                    None => {
                        let subject = if inner.is_node() { inner } else { parent };
                        let [before, after] =
                            [self.base, self.current].map(|side| side.part(inner.id()));
                        return Err(Conflict::over(
                            Reason::ContainerRemoved,
                            subject,
                            before,
                            after,
                        ));
                    }
                }
                chain.push(parent.id());
            }
        }
        Ok(())
    }

    fn build(&self, allocate: Allocate) -> Result<Version, Conflict> {
        let broken = || {
            Conflict::in_file(
                Reason::WouldBreakSyntax,
                self.base.text(),
                self.current.text(),
            )
        };
        let Assembly { text, placed } = assemble(self).ok_or_else(broken)?;
        // A free comment may have joined the node below it, so a piece is known by what it spans.
        let id_of = |head: &std::ops::Range<usize>, role: Role| {
            let first = placed.partition_point(|(start, _)| *start < head.start);
            let mut within = placed[first..]
                .iter()
                .take_while(|(start, _)| *start < head.end);
            within
                .find(|(_, part)| part.shape().role == role)
                .map(|(_, part)| part.id().clone())
        };
        let merged = self.current.spliced(text.into(), id_of, allocate);

        let [base, ours, current] =
            [self.base, self.ours, self.current].map(Version::syntax_errors);
        if merged.syntax_errors() > ours + current - base.min(ours).min(current) {
            return Err(broken());
        }
        let reliable = [self.ours, self.current, &merged]
            .iter()
            .all(|side| !side.is_carried());
        let planned = || placed.iter().filter(|(_, part)| part.is_node());
        let as_planned = |&(start, part): &(usize, Part)| {
            merged.part(part.id()).is_some_and(|found| {
                let took_in_more = found.piece().head.start != start
                    || found.shape().container != part.shape().container;
                Part::same(Some(found), Some(part))
                    || (took_in_more && found.parent_id() == part.parent_id())
            })
        };
        if reliable && !(planned().all(as_planned) && planned().count() == merged.nodes().len()) {
            return Err(broken());
        }

        Ok(merged)
    }
}
