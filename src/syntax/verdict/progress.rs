//! Follows a draft from write to write, and decides when its bytes so far are worth parsing.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::compare::Comparison;
use super::history::History;
use super::proof::{self, Ending};
use super::{Conflict, Context, Landing, NodeChange};
use crate::nodes::{Allocate, NodeId, text};

/// How often a draft may be parsed outright, and again for each time its length is written.
/// This keeps the total cost linear however small the writes are.
const PARSES_ALLOWED: usize = 24;
/// Parses set aside for writes that look like the last.
const PARSES_RESERVED: usize = 8;
/// Buffered writers flush in multiples of this.
const BLOCK: usize = 512;

/// What the bytes so far prove.
#[derive(Clone, Debug)]
pub struct Proven {
    /// Every change proven so far.
    pub changes: Vec<NodeChange>,
    /// What [`super::judge`] would say were the file to end here, if that was worked out.
    pub whole: Option<Landing>,
}

/// One draft's state between writes. It is valid for one history and a draft that only grows.
#[derive(Default)]
pub struct Progress {
    written: usize,
    writes: usize,
    last_write: usize,
    /// The draft is known to be no prefix of the base, and of the current text.
    diverged: [bool; 2],
    follower: Follower,
    /// How many bytes were parsed, and how many reserved parses were used.
    parsed: usize,
    reserve_used: usize,
    reported: Vec<NodeId>,
}

impl Progress {
    /// Takes the draft's bytes so far, and reports what they newly prove.
    pub fn advance(
        &mut self,
        context: &Context,
        prefix: &[u8],
        allocate: Allocate,
    ) -> Result<Option<Proven>, Conflict> {
        let Some(added) = prefix.get(self.written..).filter(|added| !added.is_empty()) else {
            return Ok(None);
        };
        let history = History::new(context);
        let start = std::mem::replace(&mut self.written, prefix.len());
        let in_blocks = added.len() == self.last_write || added.len() % BLOCK == 0;
        self.last_write = added.len();
        self.writes += 1;
        for (diverged, known) in self
            .diverged
            .iter_mut()
            .zip([history.base, history.current])
        {
            *diverged |= known.text().get(start..prefix.len()) != Some(added);
        }
        if self.diverged.contains(&false) {
            return Ok(None);
        }

        let base = history.base.text();
        let is_whole = history.base.is_whole() && !base.is_empty();
        if is_whole && !self.reported.is_empty() {
            return Ok(None);
        }
        let first_look = self.parsed == 0;
        let ends_line = added.ends_with(b"\n");
        let signs = match is_whole {
            true => Signs {
                strayed: true,
                reached_end: !in_blocks,
            },
            false if self.writes == 1 && !in_blocks => Signs {
                strayed: true,
                reached_end: false,
            },
            false => self.follower.follow(base, prefix, start),
        };
        // A writer of equal blocks ends with a short one, or else exactly where the old text ended.
        let may_be_last = !in_blocks || (signs.reached_end && ends_line && added.len() >= BLOCK);
        let unfinished_line = may_be_last && !ends_line;
        if !(first_look || signs.strayed || signs.reached_end || unfinished_line) {
            return Ok(None);
        }
        if !self.afford(
            prefix.len(),
            base.len(),
            may_be_last && (signs.reached_end || unfinished_line),
        ) {
            return Ok(None);
        }

        let ending = match self.writes {
            _ if !may_be_last => Ending::Unlikely,
            1 => Ending::OnlyWrite,
            _ => Ending::Possible,
        };
        let draft = history.read_draft(prefix.into(), allocate);
        let comparison = Comparison::new(&history, &draft);
        let (changes, looks_complete) = proof::prove(&comparison, ending)?;

        let whole = match looks_complete.then(|| comparison.land(allocate)) {
            Some(Err(conflict)) if proof::is_settled(&comparison, &conflict, ending) => {
                return Err(conflict);
            }
            whole => whole.and_then(Result::ok),
        };
        let known = std::mem::replace(
            &mut self.reported,
            changes.iter().map(|change| change.id.clone()).collect(),
        );
        Ok((whole.is_some() || known != self.reported).then_some(Proven { changes, whole }))
    }

    fn afford(&mut self, written: usize, base: usize, looks_last: bool) -> bool {
        let cost = written.max(base);
        if self.parsed + cost <= PARSES_ALLOWED * (cost + written) {
            self.parsed += cost;
        } else if looks_last && self.reserve_used < PARSES_RESERVED {
            self.reserve_used += 1;
        } else {
            return false;
        }
        true
    }
}

struct Signs {
    /// The draft has lines that the base has not at that place, and that were not yet looked at.
    strayed: bool,
    /// The draft has just got to the base's last line, or is near it and adding lines.
    reached_end: bool,
}

/// Tracks which line of the base the draft has got to, at constant cost for each line.
#[derive(Default)]
struct Follower {
    /// How much of the draft was read, and the offset in the base that this corresponds to.
    read: usize,
    at: usize,
    /// How many lines were new since the two last agreed.
    stray_lines: usize,
    /// Where each line of the base ends, if it occurs only once.
    line_ends: Option<FxHashMap<u64, Option<usize>>>,
}

impl Follower {
    /// Reads the lines that the write at `start` completed.
    fn follow(&mut self, base: &[u8], prefix: &[u8], start: usize) -> Signs {
        let mut signs = Signs {
            strayed: false,
            reached_end: false,
        };
        let Some(newline) = memchr::memrchr(b'\n', &prefix[start..]) else {
            return signs;
        };
        let complete = start + newline + 1;
        for line in text::lines(&prefix[self.read..complete]) {
            let resumed = match base[self.at..].starts_with(line) {
                true => Some(self.at + line.len()),
                false => self.line_ends(base).get(&xxh3_64(line)).copied().flatten(),
            };
            match resumed {
                Some(end) => {
                    signs.strayed |= self.stray_lines > 0 || end != self.at + line.len();
                    (self.at, self.stray_lines) = (end, 0);
                }
                None => {
                    self.stray_lines += 1;
                    signs.strayed |= self.stray_lines.is_power_of_two();
                }
            }
        }
        self.read = complete;
        let last_line = text::lines(base).next_back().unwrap_or_default();
        let near_end = base.len() - self.at <= BLOCK;
        signs.strayed |= near_end && self.stray_lines > 0;
        signs.reached_end = self.at == base.len()
            || (self.stray_lines > 0 && prefix[..complete].ends_with(last_line));
        signs
    }

    fn line_ends(&mut self, base: &[u8]) -> &FxHashMap<u64, Option<usize>> {
        self.line_ends.get_or_insert_with(|| {
            let mut ends = FxHashMap::default();
            let mut end = 0;
            for line in text::lines(base) {
                end += line.len();
                ends.entry(xxh3_64(line))
                    .and_modify(|first| *first = None)
                    .or_insert(Some(end));
            }
            ends
        })
    }
}
