//! Sorts the pieces of a draft into edits, stale nodes and those left alone, and lands the result.

use std::sync::Arc;

use super::change::{Pair, changes, differences};
use super::history::{History, OldCopy};
use super::plan::{Pick, Plan, three_way};
use super::{Conflict, Kept, Landing, Reason, imports, meaning, order, stale};
use crate::nodes::text::Bag;
use crate::nodes::{Allocate, Part, Role, Version};

pub struct Comparison<'a> {
    pub history: &'a History<'a>,
    pub draft: &'a Arc<Version>,
    /// The pieces that are not byte for byte as in the current version.
    pub entries: Vec<Entry<'a>>,
    /// The copy whose order of pieces the draft has, where a peer has since reordered them.
    stale_order: Option<OldCopy<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub base: Option<Part<'a>>,
    pub ours: Option<Part<'a>>,
    pub current: Option<Part<'a>>,
    /// The current piece, or else the drafted one.
    pub subject: Part<'a>,
    pub effect: DraftEffect<'a>,
}

/// What the saver did to a piece.
#[derive(Clone, Copy)]
pub enum DraftEffect<'a> {
    LeftAlone,
    /// Wrote it as it was in an old copy.
    Stale(OldCopy<'a>),
    /// Changed its layout and nothing else.
    Restyled,
    Edited,
}

impl<'a> Comparison<'a> {
    pub fn new(history: &'a History<'a>, draft: &'a Arc<Version>) -> Self {
        let entry = |Pair {
                         before: current,
                         after: ours,
                         either: subject,
                     }: Pair<'a>| {
            let id = subject.id();
            let base = history.base.part(id);
            let effect = if Part::identical(ours, base) {
                DraftEffect::LeftAlone
            } else if Part::same(ours, base) || Part::same(ours, current) {
                history
                    .stale_node(id, ours, Part::identical)
                    .map_or(DraftEffect::Restyled, DraftEffect::Stale)
            } else {
                let lacks_the_container = || {
                    subject
                        .parent_id()
                        .is_some_and(|parent| draft.part(parent).is_none())
                };
                history
                    .stale_node(id, ours, Part::same)
                    .filter(|copy| {
                        ours.is_some() || copy.could_lack(subject) || lacks_the_container()
                    })
                    .map_or(DraftEffect::Edited, DraftEffect::Stale)
            };
            Entry {
                base,
                ours,
                current,
                subject,
                effect,
            }
        };
        let entries = differences(history.current, draft).map(entry).collect();
        Self {
            history,
            draft,
            entries,
            stale_order: stale_order(history, draft),
        }
    }

    /// Whether the draft brings anything of its own. If not, its stale nodes are a deliberate revert.
    pub fn has_news(&self) -> bool {
        // A comma comes and goes with a piece's neighbours.
        let words = |part: Option<Part>| part.map(Part::without_separator);
        self.entries.iter().any(|entry| match entry.effect {
            DraftEffect::Edited => true,
            DraftEffect::Restyled => words(entry.ours) != words(entry.base),
            DraftEffect::LeftAlone | DraftEffect::Stale(_) => false,
        })
    }

    pub fn land(&self, allocate: Allocate) -> Result<Landing, Conflict> {
        let History { base, current, .. } = *self.history;
        let skips_stale_nodes = self.has_news();
        let mut plan = Plan::new(base, self.draft, current);
        let mut kept = Vec::new();
        let mut oldest_copy = self.stale_order.filter(|_| skips_stale_nodes);
        for entry in &self.entries {
            let stale_node = match entry.effect {
                DraftEffect::Stale(copy) if skips_stale_nodes => Some(copy),
                _ => None,
            };
            let pick = match stale_node {
                Some(_) => Pick::Current,
                None => self.pick(entry, true)?,
            };
            oldest_copy = oldest_copy
                .into_iter()
                .chain(stale_node)
                .min_by_key(|copy| copy.followed_at);
            let differs = !Part::same(entry.ours, entry.current);
            if pick == Pick::Current && differs && (entry.subject.is_node() || stale_node.is_some())
            {
                kept.push(Kept {
                    id: entry.subject.id().clone(),
                    address: entry.subject.address(),
                    was_reread: stale_node.is_some(),
                });
            }
            plan.set(entry.subject.id(), pick);
        }
        if let Some(copy) = oldest_copy {
            plan.base = copy.version;
        }

        let as_written = self.history.is_fresh() && oldest_copy.is_none() && !plan.blends();
        let version = if as_written || Arc::ptr_eq(self.draft, current) {
            self.draft.clone()
        } else if Arc::ptr_eq(self.draft, base) {
            current.clone()
        } else {
            let merged = meaning::merge(plan, base, allocate)?;
            let known = [current, self.draft]
                .into_iter()
                .find(|known| known.text() == merged.text());
            known.cloned().unwrap_or_else(|| Arc::new(merged))
        };
        Ok(Landing {
            draft: (!Arc::ptr_eq(&version, self.draft)).then(|| self.draft.clone()),
            changes: changes(current, &version),
            version,
            kept,
        })
    }

    /// Which text a piece gets, stale node or not. Only a `complete` piece can be seen to lack something.
    pub fn pick(&self, entry: &Entry<'a>, complete: bool) -> Result<Pick, Conflict> {
        let pick = three_way(entry.base, entry.ours, entry.current)?;
        let (DraftEffect::Edited, Some(ours), Some(current)) =
            (entry.effect, entry.ours, entry.current)
        else {
            return Ok(pick);
        };
        if complete && self.may_overwrite(ours, current) {
            return Err(Conflict::over(
                Reason::RestoresReplacedLines,
                current,
                None,
                Some(current),
            ));
        }
        let Some(older) = self.undone_version(ours, current).filter(|_| complete) else {
            return Ok(pick);
        };
        match ours.shape().role {
            Role::Node => Err(Conflict::over(
                Reason::RestoresReplacedLines,
                current,
                Some(older),
                Some(current),
            )),
            _ => three_way(Some(older), entry.ours, entry.current),
        }
    }

    /// Whether `ours` may be no edit of a peer's new entry or line, but one much like it that the
    /// saver added to an old copy, in the same place.
    fn may_overwrite(&self, ours: Part<'a>, current: Part<'a>) -> bool {
        let (mine, theirs) = (ours.shape(), current.shape());
        if !mine.is_known_by_place() || (mine.declared && mine.name == theirs.name) {
            return false;
        }
        let Some(copy) = self.history.copy_without(ours.id()) else {
            return false;
        };
        // A draft with anything else that peers did after that copy stems from a later one.
        let is_later = |part: Part| {
            part.is_node()
                && !Part::same(Some(part), copy.version.counterpart(part))
                && Part::same(Some(part), self.draft.counterpart(part))
                && !(part.shape().container && part.shape().declared)
                && self
                    .history
                    .peer_changes(copy, part.id(), Part::same)
                    .next()
                    .is_some()
        };
        let words = |part: Part| Bag::of(&part.version.text()[part.span()]);
        !words(current).is_nearly(&words(ours)) && !self.history.base.parts().any(is_later)
    }

    /// The piece in the old copy that `ours` seems to be an edit of, lacking what a peer did since.
    fn undone_version(&self, ours: Part<'a>, current: Part<'a>) -> Option<Part<'a>> {
        let id = ours.id();
        let mut tried: Option<Part> = None;
        self.history.copies.iter().find_map(|&copy| {
            let older = copy.version.part(id)?;
            if Part::same(tried.replace(older), Some(older)) {
                return None;
            }
            let copy = self.history.since_put_back(copy, id, Part::same);
            let mut by_peers = self.history.peer_changes(copy, id, Part::same);
            let undone = by_peers.any(|change| match change {
                (Some(before), Some(after)) if ours.shape().role == Role::Import => {
                    imports::lacks_additions(
                        before.head(),
                        after.head(),
                        current.head(),
                        ours.head(),
                    )
                }
                (Some(before), Some(after)) => {
                    stale::undoes(before.head(), after.head(), current.head(), ours.head())
                }
                _ => false,
            });
            undone.then_some(older)
        })
    }
}

fn stale_order<'a>(history: &History<'a>, draft: &Version) -> Option<OldCopy<'a>> {
    if history.copies.is_empty() || !order::differs(history.base, draft) {
        return None;
    }
    let copy = *history
        .copies
        .iter()
        .find(|copy| !order::differs(copy.version, draft))?;
    history
        .peer_steps(copy)
        .any(|(before, after)| order::differs(before, after))
        .then_some(copy)
}
