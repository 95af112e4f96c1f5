//! Where state is kept. A store knows records and log lines, and no rule about leases.
//!
//! Every daemon of a fleet keeps all records in memory. To change them it takes the fleet's write
//! lock, catches up, decides, and writes what changed, so one set of rules serves every database.

mod journal;
mod postgres;
mod purge;
mod rows;
mod sqlite;
mod texts;

use jiff::Timestamp;

pub use journal::{Checkpoint, DraftGroup, Entry, EntryState, Filter, Journal, NewEntry, Stored};
pub use postgres::open_postgres;
pub use purge::Remnant;
pub use sqlite::open_sqlite;

use leasefs_api::{Failure, Figure, LogEntry, LogQuery};

/// How many entries are read at a time, once the first few were not all in scope.
const SEARCH_BATCH: u32 = 1_000;

/// One daemon's way to its fleet's state.
pub struct Connection {
    pub store: Box<dyn Store>,
    pub log: Box<dyn LogReader>,
    /// For example, that a damaged database was set aside, and where.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the lease database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the disk that holds leasefs's state is full; free some space and try again")]
    Full,
    /// The text gives the cause and the cure.
    #[error("{0}")]
    Other(String),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::from_error(error)
    }
}

/// One row of the ledger. A `value` of `None` deletes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub kind: String,
    pub key: String,
    pub value: Option<String>,
}

/// What changed after some revision.
#[derive(Clone, Debug)]
pub struct Update {
    pub revision: u64,
    /// The database's clock, which decides every expiry.
    pub now: Timestamp,
    /// `records` is everything there is, and the caller starts afresh: it asked from revision 0, was
    /// too far behind or ahead, or the database may have been replaced since its last call.
    pub complete: bool,
    pub records: Vec<Record>,
}

/// One fleet's ledger.
pub trait Store: Send {
    /// Reads without locking.
    fn changes(&mut self, since: u64) -> Result<Update, StoreError>;

    /// Takes the fleet's write lock, with a bounded wait. `commit` must follow a success.
    fn begin(&mut self, since: u64) -> Result<Update, StoreError>;

    /// Writes atomically, frees the lock and gives the new revision. With nothing to write, the
    /// revision stays. It fails if the lock was lost meanwhile, which fences a stalled daemon.
    fn commit(&mut self, records: &[Record], log: &[LogEntry]) -> Result<u64, StoreError>;

    /// Deletes the log's entries whose JSON has one of these texts, and clears what they and
    /// deleted records have left on this machine's disk.
    fn purge(&mut self, _texts: &[String]) -> Result<(), StoreError> {
        Ok(())
    }

    /// Deletes some of the log's oldest entries, if they are from before `cutoff`. Tells whether
    /// none such are left.
    fn prune_log(&mut self, _cutoff: Timestamp) -> Result<bool, StoreError> {
        Ok(true)
    }
}

/// One fleet's log, on a connection of its own so that a long query delays no save.
pub trait LogReader: Send {
    /// As `entries`, but some may be outside the query's scope.
    fn candidates(&mut self, query: &LogQuery) -> Result<Vec<LogEntry>, StoreError>;

    fn entries(&mut self, query: &LogQuery) -> Result<Vec<LogEntry>, StoreError> {
        let (limit, is_forward) = (query.limit as usize, query.after.is_some());
        let (mut rest, mut found) = (query.clone(), Vec::new());
        loop {
            let mut batch = self.candidates(&rest)?;
            let is_last = batch.len() < rest.limit as usize;
            if is_forward {
                rest.after = batch.last().map(|entry| entry.id);
            } else {
                batch.reverse();
                rest.before = batch.last().map(|entry| entry.id);
            }
            found.extend(batch.into_iter().filter(|entry| entry.is_in(&query.scope)));
            if is_last || found.len() >= limit {
                break;
            }
            rest.limit = rest.limit.max(SEARCH_BATCH);
        }
        found.truncate(limit);
        found.sort_by_key(|entry| entry.id);
        Ok(found)
    }

    /// How many entries count towards `figure` in each step `edges[i] <= at < edges[i + 1]`.
    fn counts(&mut self, figure: Figure, edges: &[Timestamp]) -> Result<Vec<u64>, StoreError>;

    /// Node ids with at least `least` real collisions since then, worst first; at most twenty.
    fn hotspots(&mut self, since: Timestamp, least: u64) -> Result<Vec<(String, u64)>, StoreError>;
}
