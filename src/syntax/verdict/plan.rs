//! Says whose text each piece of a merge gets.

use rustc_hash::FxHashMap;

use super::{Conflict, Reason, imports, lines};
use crate::nodes::{NodeId, Part, Role, Version};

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
}
