//! Records in PostgreSQL, over whichever connection is live.

use std::sync::{Arc, Weak};
use std::time::Duration;

use leasefs_api::LogEntry;

use super::link::{Link, no_answer};
use super::member::Member;
use crate::rows::{self, LogRow};
use crate::{Record, Store, StoreError, Update};

/// A little over the server's wait for the lock, so that a busy fleet is not taken for a dead link.
const CALL_LIMIT: Duration = Duration::from_millis(1500);
/// For the first read on a connection, which fetches every record.
const FULL_READ_LIMIT: Duration = Duration::from_secs(5);

pub struct Ledger {
    link: Arc<Link>,
    /// The connection of the last read. Behind another one the database may have been restored, or
    /// an unanswered commit may have landed, so the caller starts afresh.
    read_on: Weak<Member>,
    /// The connection that holds the lock, and the revision that it saw.
    locked: Option<(Arc<Member>, i64)>,
}

impl Ledger {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            read_on: Weak::new(),
            locked: None,
        }
    }

    /// Any failure drops the connection, and with it the transaction and the lock.
    fn call<T: Send + 'static>(
        &self,
        member: &Arc<Member>,
        limit: Duration,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        let outcome = self
            .link
            .run(limit, work)
            .unwrap_or_else(|| Err(no_answer()));
        outcome.inspect_err(|error| self.link.abandon(member, error))
    }

    fn read(&mut self, since: u64, lock: bool) -> Result<Update, StoreError> {
        if self.locked.is_some() {
            // A panic came between `begin` and `commit`.
            self.commit(&[], &[])?;
        }
        let member = self.link.member()?;
        let (since, limit) = if self.read_on.ptr_eq(&Arc::downgrade(&member)) {
            (rows::signed(since), CALL_LIMIT)
        } else {
            (0, FULL_READ_LIMIT)
        };
        let reader = member.clone();
        let update = self.call(&member, limit, async move {
            if lock {
                reader.lock_and_read(since).await
            } else {
                reader.read(since).await.map(Some)
            }
        })?;
        let update = update.ok_or_else(|| {
            StoreError::Unreachable("other daemons kept the fleet's write lock for too long".into())
        })?;
        self.read_on = Arc::downgrade(&member);
        self.locked = lock.then(|| (member, rows::signed(update.revision)));
        Ok(update)
    }
}

impl Store for Ledger {
    fn changes(&mut self, since: u64) -> Result<Update, StoreError> {
        self.read(since, false)
    }

    fn begin(&mut self, since: u64) -> Result<Update, StoreError> {
        self.read(since, true)
    }

    fn commit(&mut self, records: &[Record], log: &[LogEntry]) -> Result<u64, StoreError> {
        let (member, seen) = self.locked.take().ok_or_else(rows::commit_without_begin)?;
        let log: Result<Vec<_>, _> = log.iter().map(LogRow::new).collect();
        let (writer, records) = (member.clone(), records.to_vec());
        let work = async move { writer.write_and_unlock(seen, &records, &log?).await };
        self.call(&member, CALL_LIMIT, work).map(i64::unsigned_abs)
    }

    fn purge(&mut self, texts: &[String]) -> Result<(), StoreError> {
        const PURGE: &str =
            "DELETE FROM leasefs.log WHERE fleet = $1 AND position($2::bytea IN entry) > 0";
        let member = self.link.member()?;
        // A tombstone keeps its key. Daemons that have yet to see one then start afresh.
        const FORGET: &str = "
            WITH raised AS (UPDATE leasefs.fleets SET floor = revision WHERE id = $1 RETURNING floor)
            DELETE FROM leasefs.records
            WHERE fleet = $1 AND value IS NULL AND revision <= (SELECT floor FROM raised)";
        let purger = member.clone();
        self.call(&member, FULL_READ_LIMIT, async move {
            Ok((purger.session.client)
                .execute(FORGET, &[&purger.fleet])
                .await?)
        })?;
        for text in texts {
            let (purger, text) = (member.clone(), text.clone().into_bytes());
            self.call(&member, FULL_READ_LIMIT, async move {
                Ok((purger.session.client)
                    .execute(PURGE, &[&purger.fleet, &text])
                    .await?)
            })?;
        }
        Ok(())
    }

    fn prune_log(&mut self, cutoff: jiff::Timestamp) -> Result<bool, StoreError> {
        const PRUNE: &str = "
            WITH tallies AS (DELETE FROM leasefs.tallies WHERE fleet = $1 AND at < $2)
            DELETE FROM leasefs.log WHERE fleet = $1 AND at < $2 AND id IN (
                SELECT id FROM leasefs.log WHERE fleet = $1 ORDER BY id LIMIT $3
            )";
        let member = self.link.member()?;
        let (pruner, cutoff) = (member.clone(), rows::nanos(cutoff));
        let deleted = self.call(&member, FULL_READ_LIMIT, async move {
            let (client, batch) = (&pruner.session.client, rows::signed(rows::LOG_PRUNE_BATCH));
            Ok(client
                .execute(PRUNE, &[&pruner.fleet, &cutoff, &batch])
                .await?)
        })?;
        Ok(deleted < rows::LOG_PRUNE_BATCH)
    }
}
