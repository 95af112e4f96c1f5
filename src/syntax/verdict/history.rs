//! Which texts the saver may be holding, and what peers did to them since.

use std::sync::Arc;

use super::{Context, Past};
use crate::nodes::{Allocate, Lineage, NodeId, Part, Version};

/// [`Part::same`] or [`Part::identical`].
type Equality = fn(Option<Part>, Option<Part>) -> bool;

pub struct History<'a> {
    pub current: &'a Arc<Version>,
    /// The last text that the saver is known to have had.
    pub base: &'a Arc<Version>,
    /// Older texts that it may still be working from, newest first.
    pub copies: Vec<OldCopy<'a>>,
    landed: &'a [Past],
}

/// A text that the saver may hold although a peer has saved since.
#[derive(Clone, Copy)]
pub struct OldCopy<'a> {
    pub version: &'a Version,
    /// The place in the history of the first version that can differ from it.
    pub followed_at: usize,
    /// It is the saver's own draft, so whatever landed in its place is a peer's.
    is_draft: bool,
}

impl OldCopy<'_> {
    /// Whether a draft that has the container of `part`, but not `part`, may stem from this copy.
    /// If the copy lacks a type or a list altogether, the saver saw that later or wrote its own.
    pub fn could_lack(&self, part: Part) -> bool {
        part.parent()
            .is_none_or(|parent| parent.shape().reopens || self.version.part(parent.id()).is_some())
    }
}

impl<'a> History<'a> {
    pub fn new(context: &Context<'a>) -> Self {
        let landed = context.history;
        let current = &landed[landed.len() - 1].version;
        if context.exact {
            return Self {
                current,
                base: current,
                copies: Vec::new(),
                landed,
            };
        }
        let last_seen = landed.iter().rposition(|past| past.seen);
        let base = match context.own_draft {
            Some(draft) if !draft.opened_since => &draft.version,
            _ => last_seen.map_or(current, |at| &landed[at].version),
        };
        let knows_nothing = last_seen.is_none() && context.own_draft.is_none();
        let last_by_peer = landed.iter().rposition(|past| !past.by_saver).unwrap_or(0);
        let mut copies: Vec<OldCopy> = (0..last_by_peer)
            .filter(|&at| landed[at].in_window && (landed[at].seen || knows_nothing))
            .map(|at| OldCopy {
                version: &landed[at].version,
                followed_at: at + 1,
                is_draft: false,
            })
            .collect();
        if let Some(draft) = context.own_draft {
            let merged_at = landed.iter().rposition(|past| past.by_saver).unwrap_or(0);
            if landed[merged_at].in_window {
                copies.push(OldCopy {
                    version: &draft.version,
                    followed_at: merged_at,
                    is_draft: true,
                });
            }
        }
        copies.retain(|copy| !std::ptr::eq(copy.version, &**base));
        copies.sort_by_key(|copy| std::cmp::Reverse(copy.followed_at));
        Self {
            current,
            base,
            copies,
            landed,
        }
    }

    pub fn is_fresh(&self) -> bool {
        Arc::ptr_eq(self.base, self.current)
    }

    /// Parses `text` and gives its pieces the ids that they have in the texts it may come from.
    pub fn read_draft(&self, text: Arc<[u8]>, allocate: Allocate) -> Arc<Version> {
        if let Some(known) = [self.current, self.base]
            .into_iter()
            .find(|known| *known.text() == text)
        {
            return known.clone();
        }
        let copies: Vec<&Version> = self.copies.iter().map(|copy| copy.version).collect();
        let maybe_unseen = |id: &NodeId| self.copy_without(id).is_some();
        let lineage = Lineage {
            base: self.base,
            current: (!self.is_fresh()).then_some(&**self.current),
            copies: &copies,
            maybe_unseen: &maybe_unseen,
        };
        Arc::new(self.current.derive(text, &lineage, allocate))
    }

    /// The newest copy from before a peer added the piece `id` of the base.
    pub fn copy_without(&self, id: &NodeId) -> Option<OldCopy<'a>> {
        let part = self.base.part(id)?;
        self.stale_node(id, None, Part::same)
            .filter(|copy| copy.could_lack(part))
    }

    /// The newest copy in which the piece `id` was as `drafted`, if a peer has changed it since.
    pub fn stale_node(
        &self,
        id: &NodeId,
        drafted: Option<Part<'_>>,
        equal: Equality,
    ) -> Option<OldCopy<'a>> {
        let copy = *self
            .copies
            .iter()
            .find(|copy| equal(copy.version.part(id), drafted))?;
        let copy = self.since_put_back(copy, id, equal);
        self.peer_changes(copy, id, equal).next().map(|_| copy)
    }

    /// Once a piece has been put back as `copy` has it, earlier changes by peers say nothing.
    pub fn since_put_back(&self, copy: OldCopy<'a>, id: &NodeId, equal: Equality) -> OldCopy<'a> {
        let later = &self.landed[copy.followed_at..];
        let is_as_copied = |past: &Past| equal(past.version.part(id), copy.version.part(id));
        match later.iter().rposition(is_as_copied) {
            Some(at) => OldCopy {
                followed_at: copy.followed_at + at + 1,
                is_draft: false,
                ..copy
            },
            None => copy,
        }
    }

    /// Each change that a peer made to the piece `id` after `copy`, as the piece before and after.
    pub fn peer_changes<'s>(
        &'s self,
        copy: OldCopy<'a>,
        id: &'s NodeId,
        equal: Equality,
    ) -> impl Iterator<Item = (Option<Part<'a>>, Option<Part<'a>>)> + 's {
        let steps = self
            .peer_steps(copy)
            .map(|(before, after)| (before.part(id), after.part(id)));
        steps.filter(move |&(before, after)| !equal(before, after))
    }

    /// Each save by a peer after `copy`, as the version before and after.
    pub fn peer_steps(
        &self,
        copy: OldCopy<'a>,
    ) -> impl Iterator<Item = (&'a Version, &'a Version)> + use<'a> {
        let later = &self.landed[copy.followed_at..];
        let earlier = std::iter::once(copy.version).chain(later.iter().map(|past| &*past.version));
        let steps = earlier.zip(later).enumerate();
        let by_peers =
            steps.filter(move |(step, (_, past))| !past.by_saver || (copy.is_draft && *step == 0));
        by_peers.map(|(_, (before, past))| (before, &*past.version))
    }
}
