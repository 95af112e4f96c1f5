//! Merges the order of a container's members.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::nodes::{Form, NodeId, Part, Rank, Version, text};

/// Whether any two pieces that both versions have stand in opposite order.
pub fn differs(a: &Version, b: &Version) -> bool {
    !b.parts()
        .filter_map(|part| a.counterpart(part))
        .map(|part| part.index)
        .is_sorted()
}

/// Orders the members that `belongs` accepts: as `current` has them, with what the saver added or
/// moved put after the member that it follows in `ours`, and after what a peer added there,
/// as far as their ranks allow.
pub fn merge<'v>(
    base: &[Part<'v>],
    ours: &[Part<'v>],
    current: &[Part<'v>],
    belongs: impl Fn(&NodeId) -> bool,
) -> Vec<&'v NodeId> {
    let ids = |parts: &[Part<'v>]| -> FxHashSet<&'v NodeId> {
        parts.iter().map(|part| part.id()).collect()
    };
    let (in_base, in_ours) = (ids(base), ids(ours));
    // The order of style rules is their priority, so a new one does not follow one that a peer moved.
    let moved_by_peer = match ours.iter().any(|part| part.shape().kind == "rule") {
        true => moved(base, current, &in_base, &ids(current)),
        false => FxHashSet::default(),
    };
    let moved = moved(base, ours, &in_base, &in_ours);
    let skeleton = Skeleton::new(current, &moved, |id| match belongs(id) {
        false => Fate::Deleted,
        true if moved_by_peer.contains(id) => Fate::AddedByPeer,
        true if in_base.contains(id) || in_ours.contains(id) => Fate::Shared,
        true => Fate::AddedByPeer,
    });

    // What goes before each member of the skeleton, and what goes after the last.
    let mut inserted: Vec<Vec<&NodeId>> = vec![Vec::new(); skeleton.members.len() + 1];
    let ranks = ranks(ours);
    let place_of = |at: usize| skeleton.places.get(ours.get(at)?.id()).copied();
    // The slot for the next new member, and whether the run of new members stays above a peer's.
    let (mut slot, mut run) = (0, None);
    for (at, &part) in ours.iter().enumerate() {
        if let Some(place) = place_of(at) {
            if !moved_by_peer.contains(part.id()) {
                (slot, run) = (place + 1, None);
            }
            continue;
        }
        if !belongs(part.id()) {
            continue;
        }
        // A comment or annotation for a member that is there already goes directly above that.
        let mut chain = (at..ours.len()).take_while(|&at| leads(ours[at], ranks[at]));
        if let Some(place) = chain.find_map(|at| place_of(at + 1)) {
            inserted[skeleton.slot_above(place, part)].push(part.id());
            continue;
        }
        // Any other comment has the rank of what it leads up to.
        let upcoming = (at..ours.len()).take_while(|&at| place_of(at).is_none());
        let rank = upcoming
            .take(MAX_COMMENTS)
            .find_map(|at| ranks[at])
            .unwrap_or(Rank::Code);
        if run.is_none() {
            slot = skeleton.past_the_header(slot, rank);
        }
        let stays_above = *run.get_or_insert_with(|| skeleton.starts_another_group(slot, part));
        slot = skeleton.past_peers(slot, |theirs| match theirs {
            Some(theirs) => theirs < rank || (theirs == rank && !stays_above),
            None => rank >= Rank::Docstring && !stays_above,
        });
        inserted[slot].push(part.id());
    }

    let kept = skeleton
        .members
        .iter()
        .map(|member| (member.fate != Fate::Deleted).then(|| member.part.id()));
    let slots = inserted.into_iter().zip(kept.chain([None]));
    slots
        .flat_map(|(new, kept)| new.into_iter().chain(kept))
        .collect()
}

/// The current members, but for those that the saver moved. A slot is the place before one.
struct Skeleton<'v> {
    members: Vec<Member<'v>>,
    places: FxHashMap<&'v NodeId, usize>,
}

struct Member<'v> {
    part: Part<'v>,
    rank: Option<Rank>,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Shared,
    AddedByPeer,
    Deleted,
}

impl<'v> Skeleton<'v> {
    fn new(
        current: &[Part<'v>],
        moved: &FxHashSet<&NodeId>,
        fate: impl Fn(&NodeId) -> Fate,
    ) -> Self {
        let ranked = current.iter().zip(ranks(current));
        let members: Vec<Member> = ranked
            .filter(|(part, _)| !moved.contains(part.id()))
            .map(|(&part, rank)| Member {
                part,
                rank,
                fate: fate(part.id()),
            })
            .collect();
        let places = members
            .iter()
            .map(|member| member.part.id())
            .zip(0..)
            .collect();
        Self { members, places }
    }

    /// The slot for what leads up to the member at `place`. A comment goes above its annotations.
    fn slot_above(&self, place: usize, leader: Part) -> usize {
        let is_below = |member: &&Member| {
            leader.shape().is_comment() && member.part.shape().form == Form::Annotation
        };
        place
            - self.members[..place]
                .iter()
                .rev()
                .take_while(is_below)
                .count()
    }

    /// The slot after a peer's new directives, even if members that are deleted stand before them.
    fn past_the_header(&self, slot: usize, rank: Rank) -> usize {
        let unshared = self.members[slot..]
            .iter()
            .take_while(|member| member.fate != Fate::Shared);
        let must_precede = |member: &Member| {
            member.fate == Fate::AddedByPeer
                && member
                    .rank
                    .is_some_and(|theirs| theirs < rank.min(Rank::Setup))
        };
        let last = unshared
            .zip(slot..)
            .filter(|(member, _)| must_precede(member))
            .last();
        last.map_or(slot, |(_, at)| at + 1)
    }

    /// Whether `mine` goes on with the lines before `slot`, and what stands there does not.
    fn starts_another_group(&self, slot: usize, mine: Part) -> bool {
        let is_parted = |member: &Member| member.part.follows_blank_line();
        mine.closes()
            || (mine.previous().is_some()
                && !mine.follows_blank_line()
                && self.members.get(slot).is_some_and(is_parted))
    }

    /// The slot after the peer's new members whose rank `passes`, but not between one and its comment.
    fn past_peers(&self, slot: usize, passes: impl Fn(Option<Rank>) -> bool) -> usize {
        let is_passed = |member: &&Member| member.fate == Fate::AddedByPeer && passes(member.rank);
        let end = slot + self.members[slot..].iter().take_while(is_passed).count();
        let passed = self.members[slot..end].iter().rev();
        end - passed
            .take_while(|member| leads(member.part, member.rank))
            .count()
    }
}

/// Whether `part` must stay directly above the next member. A file's banner need not.
fn leads(part: Part, rank: Option<Rank>) -> bool {
    rank != Some(Rank::Docstring) && part.leads()
}

/// How many comments in a row are looked past.
const MAX_COMMENTS: usize = 16;

/// The rank of each of `members`. Its place may show that one was meant to come early.
fn ranks(members: &[Part]) -> Vec<Option<Rank>> {
    let mut ranks: Vec<_> = members.iter().map(|part| part.shape().rank).collect();
    // Below code, `set +e` or `/* eslint-disable */` is about what follows, and not about the file.
    let first_code = ranks.iter().position(|&rank| rank == Some(Rank::Code));
    for (rank, part) in ranks
        .iter_mut()
        .zip(members)
        .skip(first_code.unwrap_or(usize::MAX))
    {
        if rank.is_some_and(|rank| rank < Rank::Setup) {
            *rank = (!part.shape().is_comment()).then_some(Rank::Code);
        }
    }
    let first_import = ranks.iter().position(|&rank| rank == Some(Rank::Import));
    for rank in &mut ranks[..first_import.unwrap_or(0)] {
        if *rank == Some(Rank::Code) {
            *rank = Some(Rank::Setup);
        }
    }
    // A comment that opens the file is its banner, unless it is about the next line.
    if let Some(first) = members
        .first()
        .filter(|first| first.index == 0 && ranks[0].is_none())
    {
        let is_for_the_next = ["next-line", "ignore", "expect-error"]
            .iter()
            .any(|mark| text::contains(first.head(), mark));
        if !first.leads() || (first_import == Some(1) && !is_for_the_next) {
            ranks[0] = Some(Rank::Docstring);
        }
    }
    // In YAML, `---` parts documents, but before the first it is only a mark.
    if let Some(at) = members.iter().position(|part| !part.shape().is_comment())
        && members[at].head() == b"---"
    {
        ranks[at] = Some(Rank::Directive);
    }
    ranks
}

/// The fewest members whose move explains the order in `ours`.
fn moved<'v>(
    base: &[Part<'v>],
    ours: &[Part<'v>],
    in_base: &FxHashSet<&NodeId>,
    in_ours: &FxHashSet<&NodeId>,
) -> FxHashSet<&'v NodeId> {
    let before: Vec<&NodeId> = base
        .iter()
        .map(|part| part.id())
        .filter(|id| in_ours.contains(id))
        .collect();
    let after: Vec<&NodeId> = ours
        .iter()
        .map(|part| part.id())
        .filter(|id| in_base.contains(id))
        .collect();
    text::hunks(&before, &after)
        .into_iter()
        .flat_map(|hunk| after[hunk.new].to_vec())
        .collect()
}
