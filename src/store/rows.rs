//! What both databases agree on: how values become columns, and when a reader must start afresh.

use jiff::Timestamp;
use leasefs_api::{Figure, Kind, LogEntry, Scope};

use super::StoreError;

/// Deletions stay visible to readers for at least this many revisions.
pub const TOMBSTONE_REVISIONS: i64 = 1024;
/// Saves wait for at most this many log entries to be pruned.
pub const LOG_PRUNE_BATCH: u64 = 2_000;
pub const MOST_HOTSPOTS: i64 = 20;
/// PostgreSQL cannot index a value of more than about 2,700 bytes.
const CONTESTED_BYTES: usize = 2000;

/// Whether the changes after `since` cannot be told, given that deletions up to `floor` are gone.
pub fn must_start_afresh(since: i64, floor: i64, revision: i64) -> bool {
    since == 0 || since < floor || since > revision
}

/// The new floor, if the commit that makes `revision` is one that prunes tombstones.
pub fn floor_due_at(revision: i64) -> Option<i64> {
    (revision % TOMBSTONE_REVISIONS == 0).then_some(revision - TOMBSTONE_REVISIONS)
}

pub fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// Nanoseconds since 1970, which reach to the year 2262.
pub fn nanos(at: Timestamp) -> i64 {
    at.as_nanosecond().clamp(0, i64::MAX.into()) as i64
}

pub fn from_nanos(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}

/// Cuts each step between `edges` into `[start, first whole minute, end of the last, end]`. The whole
/// minutes are counted from the `tallies` table, and only the ragged ends from the log itself.
pub fn steps(edges: &[Timestamp]) -> impl Iterator<Item = [i64; 4]> {
    const MINUTE: i64 = 60_000_000_000;
    edges.windows(2).map(|step| {
        let (start, end) = (nanos(step[0]), nanos(step[1]));
        let first = start.saturating_add((-start).rem_euclid(MINUTE)).min(end);
        [start, first, first.max(end - end % MINUTE), end]
    })
}

/// Stored for good. A number keeps the index that the trends scan small.
pub fn figure_code(figure: Figure) -> i16 {
    match figure {
        Figure::CollisionsPrevented => 1,
        Figure::ConflictsCaught => 2,
        Figure::EditsCoordinated => 3,
        Figure::CoordinatedAutonomously => 4,
    }
}

/// A log entry as JSON, beside the columns that queries select by.
pub struct LogRow {
    pub at: i64,
    pub figure: Option<i16>,
    /// The node, if the entry is a real collision.
    pub contested: Option<String>,
    pub entry: String,
}

impl LogRow {
    pub fn new(entry: &LogEntry) -> Result<Self, StoreError> {
        let figure = entry.figure.filter(|_| !entry.simulated);
        let collided = (entry.kind == Kind::Collision && !entry.simulated)
            || figure == Some(Figure::CollisionsPrevented);
        let contested = entry.node_id.as_ref().filter(|_| collided);
        Ok(Self {
            at: nanos(entry.at),
            figure: figure.map(figure_code),
            contested: contested.map(|id| id[..id.floor_char_boundary(CONTESTED_BYTES)].into()),
            entry: serde_json::to_string(entry).map_err(|error| {
                StoreError::Other(format!("a log entry cannot be written as JSON: {error}"))
            })?,
        })
    }
}

/// An entry that this release cannot read keeps its place, so that readers can page past it.
pub fn log_entry(id: i64, at: i64, json: &[u8]) -> LogEntry {
    let entry = serde_json::from_slice(json).unwrap_or_else(|_| LogEntry {
        at: from_nanos(at),
        detail: "an entry that this release of leasefs cannot read".into(),
        ..LogEntry::default()
    });
    LogEntry {
        id: id.unsigned_abs(),
        ..entry
    }
}

/// A `LIKE` pattern that the JSON of every entry in the scope fits, so that the database can pass
/// over most others. It has no character that JSON or SQL would escape.
pub fn like_pattern(scope: &Scope) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:".contains(c);
    let texts = scope.session.iter().chain([&scope.search]);
    let runs = texts.flat_map(|text| text.split(|c| !is_plain(c)));
    format!("%{}%", runs.max_by_key(|run| run.len()).unwrap_or_default())
}

pub fn commit_without_begin() -> StoreError {
    StoreError::Unreachable("the fleet's write lock was lost before the change was written".into())
}
