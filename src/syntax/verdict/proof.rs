//! What the start of a draft proves about the whole of it.
//!
//! A piece is proven changed when it is surely the same piece and no continuation could make it
//! equal to a version that would count as left alone. A deletion, a rename or a revert cannot be
//! proven so, since the old text might yet follow. Those count once the draft looks complete.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::compare::{Comparison, DraftEffect, Entry};
use super::plan::Pick;
use super::{Conflict, NodeChange, Reason};
use crate::nodes::{Part, Version, text};

/// A first write shorter than this, with no line end, is a fragment and not a file.
const FRAGMENT: usize = 64;

/// Whether the size of the latest write suggests that it is the last.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Unlikely,
    Possible,
    /// It is also the first.
    OnlyWrite,
}

/// The proven changes, and whether the draft looks complete.
pub fn prove(comparison: &Comparison, ending: Ending) -> Result<(Vec<NodeChange>, bool), Conflict> {
    let prefix = Prefix::new(comparison, ending);
    let is_revert = prefix.looks_complete && !comparison.has_news();
    let mut changes = Vec::new();
    for entry in comparison
        .entries
        .iter()
        .filter(|entry| entry.subject.is_node())
    {
        let counts = match entry.effect {
            DraftEffect::Edited => true,
            DraftEffect::Stale(_) => is_revert,
            DraftEffect::LeftAlone | DraftEffect::Restyled => false,
        };
        if !counts || Part::same(entry.ours, entry.current) || !prefix.proves(entry) {
            continue;
        }
        let complete = entry
            .ours
            .is_none_or(|ours| prefix.is_complete(ours, entry));
        if comparison.pick(entry, complete)? == Pick::Ours {
            changes.extend(NodeChange::between(entry.current, entry.ours));
        }
    }
    Ok((changes, prefix.looks_complete))
}

/// Whether a conflict that only the whole merge shows would stand however the draft goes on: it
/// does if the draft lacks nothing at its end, and has no syntax error that more text could mend.
pub fn is_settled(comparison: &Comparison, conflict: &Conflict, ending: Ending) -> bool {
    let (draft, base) = (comparison.draft, comparison.history.base);
    let has_the_end = base
        .parts()
        .next_back()
        .is_none_or(|last| draft.counterpart(last).is_some());
    let subject = conflict.id.as_ref().and_then(|id| draft.part(id));
    let is_final = match conflict.reason {
        Reason::ContainerRemoved | Reason::Displaced => true,
        Reason::WouldBreakSyntax | Reason::TooLarge => false,
        _ => {
            ending == Ending::OnlyWrite || subject.is_some_and(|part| !part.piece().tail.is_empty())
        }
    };
    has_the_end
        && draft.syntax_errors() <= base.syntax_errors()
        && (is_final || ends_alike(base, draft))
}

struct Prefix<'a> {
    comparison: &'a Comparison<'a>,
    draft: &'a Version,
    ending: Ending,
    looks_complete: bool,
    /// The start of the last sound piece on a finished line. What ends before it is closed.
    frontier: usize,
    /// Pieces of the base from this index on are missing only because the text stops.
    cut_at: usize,
    /// How many pieces bear each name, in the base and in the current version.
    namesakes: [OnceCell<FxHashMap<Name<'a>, usize>>; 2],
}

/// A container, a name in it, and an overload's parameters.
type Name<'a> = (Option<usize>, &'a str, u128);

fn name(part: Part<'_>) -> Name<'_> {
    let shape = part.shape();
    let signature = if part.version.has_overloads() {
        shape.signature
    } else {
        0
    };
    (part.piece().parent, &shape.name, signature)
}

impl<'a> Prefix<'a> {
    fn new(comparison: &'a Comparison<'a>, ending: Ending) -> Self {
        let (draft, base) = (&**comparison.draft, &**comparison.history.base);
        let source = draft.text();
        let finished = text::line_start(source, source.len());
        let is_sound = |part: &Part| {
            !part.shape().broken && part.shape().kind != "comment" && part.span().start < finished
        };
        let frontier = draft
            .parts()
            .rfind(is_sound)
            .map_or(0, |part| part.span().start);
        let reached = draft
            .parts()
            .filter_map(|part| base.counterpart(part))
            .map(|part| part.index + 1)
            .max()
            .unwrap_or(0);

        let parses = !draft.is_carried() && draft.syntax_errors() <= base.syntax_errors();
        let mid_line = finished < source.len()
            && (source.len() < FRAGMENT
                || memchr::memmem::find(base.text(), &source[finished..]).is_some());
        let stops_cleanly = parses && !mid_line;
        let last = draft.parts().next_back();
        let is_new = |part: Part| {
            let took_the_place = |old: Part| {
                old.shape().is_known_by_place() && old.shape().name != part.shape().name
            };
            part.is_node() && base.counterpart(part).is_none_or(took_the_place)
        };
        let ends_anew = last.is_some_and(is_new);
        let replaces_the_end = ending == Ending::OnlyWrite && stops_cleanly && ends_anew;
        let has_last_piece = reached == base.parts().count()
            && (finished == source.len() || !base.text().ends_with(b"\n"));
        let ends_as_before = comparison
            .history
            .copies
            .iter()
            .map(|copy| copy.version)
            .chain([base])
            .any(|known| ends_alike(known, draft));
        let looks_complete = match ending {
            Ending::Unlikely => false,
            Ending::Possible => (parses && has_last_piece) || ends_as_before,
            Ending::OnlyWrite => {
                stops_cleanly || (parses && has_last_piece) || ends_as_before || draft.is_whole()
            }
        };
        let cut_at = if replaces_the_end {
            usize::MAX
        } else {
            reached
        };
        Self {
            comparison,
            draft,
            ending,
            looks_complete,
            frontier,
            cut_at,
            namesakes: Default::default(),
        }
    }

    fn proves(&self, entry: &Entry<'a>) -> bool {
        let Some(ours) = entry.ours else {
            return self.looks_complete && entry.base.is_some_and(|base| base.index < self.cut_at);
        };
        let Some(known) = entry.base.or(entry.current) else {
            return self.is_closed(ours) || self.looks_complete;
        };
        if !self.looks_complete && !self.is_surely(ours, known) {
            return false;
        }
        // Further text may still give a piece its old container back, or its closing token.
        if self.is_closed(ours) && (self.looks_complete || ours.parent_id() == known.parent_id()) {
            return true;
        }
        let copies = self
            .comparison
            .history
            .copies
            .iter()
            .map(|copy| copy.version.part(ours.id()));
        let stale_nodes = copies.filter(|_| matches!(entry.effect, DraftEffect::Edited));
        let is_revert = matches!(entry.effect, DraftEffect::Stale(_));
        is_revert
            || [entry.base, entry.current]
                .into_iter()
                .chain(stale_nodes)
                .flatten()
                .all(|old| self.departs(ours, old))
    }

    /// Nothing that follows can belong to this piece.
    fn is_closed(&self, part: Part) -> bool {
        let has_closing_token = !part.piece().tail.is_empty() && self.looks_complete;
        let header_is_all = part.piece().tail.is_empty() && self.draft.is_indented();
        let end = if header_is_all {
            part.piece().head.end
        } else {
            part.span().end
        };
        (self.looks_complete || !part.shape().broken) && (end <= self.frontier || has_closing_token)
    }

    fn is_complete(&self, ours: Part, entry: &Entry) -> bool {
        fn last_line(part: Part<'_>) -> Option<&[u8]> {
            text::lines(part.head()).next_back()
        }
        let ends_as_before = entry
            .current
            .is_some_and(|current| last_line(current) == last_line(ours));
        self.is_closed(ours)
            || (self.looks_complete && (self.ending == Ending::OnlyWrite || ends_as_before))
    }

    /// Whether `ours` is the piece `known`, and not a new one that resembles it and comes first.
    fn is_surely(&self, ours: Part, known: Part<'a>) -> bool {
        let (new, old) = (ours.shape(), known.shape());
        if new.kind == "file" {
            return true;
        }
        let is_base = std::ptr::eq(known.version, &**self.comparison.history.base);
        let namesakes = self.namesakes[usize::from(is_base)].get_or_init(|| {
            let mut counts = FxHashMap::default();
            for part in known.version.parts() {
                *counts.entry(name(part)).or_default() += 1;
            }
            counts
        });
        // A carried piece has the old name whatever its text, so its declaration must be seen.
        let bare_name = old.callable.as_ref().unwrap_or(&old.name).as_bytes();
        let declares = |line: &&[u8]| text::tokens(line).any(|word| word == bare_name);
        let declared_alike = || {
            let declaration = text::lines(known.head()).find(declares);
            declaration.is_some_and(|line| {
                line.ends_with(b"\n") && text::lines(ours.head()).any(|own| own == line)
            })
        };
        let overloaded = self.draft.has_overloads() && new.signature != old.signature;
        new.declared
            && new.name == old.name
            && !overloaded
            && namesakes.get(&name(known)) == Some(&1)
            && (!new.broken || declared_alike())
    }

    /// Whether no continuation of the open piece `ours` can equal `old` but for layout.
    fn departs(&self, ours: Part, old: Part) -> bool {
        if old.head().starts_with(ours.head()) {
            return ours.parent_id() != old.parent_id()
                && self.looks_complete
                && self.ending == Ending::OnlyWrite;
        }
        // In plain text, no formatter's change is layout.
        if self.draft.is_plain() && !ours.shape().container || ours.shape().kind == "file" {
            return true;
        }
        // A container cut short may look like a single node.
        let old_source = &old.version.text()[old.span()];
        let old_source = if ours.shape().container && old.shape().container {
            old.head()
        } else {
            old_source
        };
        let (mine, theirs) = (skeleton(ours.head()), skeleton(old_source));
        if mine == theirs {
            return self.looks_complete && !ours.shape().container;
        }
        // A carried piece may have taken in the start of a new neighbour.
        let may_be_extended = ours.shape().broken && !self.looks_complete;
        !(theirs.starts_with(&mine) || (may_be_extended && mine.starts_with(&theirs)))
    }
}

/// What is left of a text without anything that some formatter adds, drops or changes.
fn skeleton(source: &[u8]) -> Vec<u8> {
    let counts = |byte: &&u8| !byte.is_ascii_whitespace() && !b"(){},;'\"\\".contains(byte);
    source
        .iter()
        .filter(counts)
        .map(u8::to_ascii_lowercase)
        .collect()
}

/// Whether `draft` ends with lines that `known` has at its end and nowhere else.
fn ends_alike(known: &Version, draft: &Version) -> bool {
    const LINES: usize = 3;
    let old = known.text();
    let length: usize = text::lines(old).rev().take(LINES).map(<[u8]>::len).sum();
    let end = &old[old.len() - length..];
    !end.is_empty()
        && draft.text().ends_with(end)
        && memchr::memmem::find(old, end) == Some(old.len() - length)
}
