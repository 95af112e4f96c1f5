//! One connection's reads and writes of a fleet's records. The write lock is an advisory lock, which
//! queues its waiters in order.
//!
//! Joined statements are sent together and run in order, so each call is one round trip.

use std::collections::HashMap;
use std::time::SystemTime;

use jiff::Timestamp;
use tokio::{join, try_join};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Row, Statement};

use super::session::{LOCK_SPACE, Session};
use crate::rows::{self, LogRow};
use crate::{Record, StoreError, Update};

/// One statement, so one snapshot. The first row carries the revision even if no record follows.
/// Its condition for sending everything is `rows::must_start_afresh`.
const READ: &str = "
    SELECT revision, floor, clock_timestamp(), NULL::bytea, NULL::bytea, NULL::bytea
    FROM leasefs.fleets WHERE id = $1
    UNION ALL
    SELECT NULL, NULL, NULL, kind, key, value FROM leasefs.records
    WHERE fleet = $1 AND revision > (
        SELECT CASE WHEN $2 < floor OR $2 > revision THEN 0 ELSE $2::bigint END
        FROM leasefs.fleets WHERE id = $1
    )";

/// It writes nothing unless the revision is still the one that `begin` saw.
const WRITE: &str = "
    WITH fleet AS (
        UPDATE leasefs.fleets
        SET revision = revision + 1, last_log_id = last_log_id + cardinality($7::bigint[])
        WHERE id = $1 AND revision = $2
        RETURNING id, revision, last_log_id - cardinality($7::bigint[]) AS log_base
    ), put AS (
        INSERT INTO leasefs.records (fleet, digest, kind, key, value, revision)
        SELECT id, digest, kind, key, value, revision
        FROM fleet, unnest($3::bytea[], $4::bytea[], $5::bytea[], $6::bytea[])
            AS given (digest, kind, key, value)
        ON CONFLICT (digest, fleet)
        DO UPDATE SET value = excluded.value, revision = excluded.revision
    ), appended AS (
        INSERT INTO leasefs.log (fleet, id, at, figure, contested, entry)
        SELECT id, log_base + place, at, figure, contested, entry
        FROM fleet, unnest($7::bigint[], $8::smallint[], $9::bytea[], $10::bytea[])
            WITH ORDINALITY AS given (at, figure, contested, entry, place)
        RETURNING fleet, figure, at - at % 60000000000 AS minute
    ), tallied AS (
        INSERT INTO leasefs.tallies AS tally (fleet, figure, at, entries)
        SELECT fleet, figure, minute, count(*) FROM appended
        WHERE figure IS NOT NULL GROUP BY fleet, figure, minute
        ON CONFLICT (fleet, figure, at) DO UPDATE SET entries = tally.entries + excluded.entries
    )
    SELECT pg_notify('leasefs_' || id, '') FROM fleet";

/// A connection that has joined a fleet.
pub struct Member {
    pub session: Session,
    pub fleet: i32,
    read: Statement,
    write: Statement,
}

impl Member {
    pub async fn join(session: Session, fleet: &str) -> Result<Self, StoreError> {
        let fleet = session.join(fleet).await?;
        let client = &session.client;
        // A plan made while the tables are still empty must not go on scanning them as they grow.
        let settings = format!(
            "SET lock_timeout = '1s'; SET plan_cache_mode = force_generic_plan;
             SET enable_seqscan = off; SET enable_bitmapscan = off; LISTEN leasefs_{fleet}"
        );
        let ((), read, write) = try_join!(
            biased;
            client.batch_execute(&settings),
            client.prepare(READ),
            client.prepare(WRITE)
        )?;
        Ok(Self {
            session,
            fleet,
            read,
            write,
        })
    }

    pub async fn read(&self, since: i64) -> Result<Update, StoreError> {
        let found = self
            .session
            .client
            .query(&self.read, &[&self.fleet, &since])
            .await?;
        let mut update = None;
        let mut records = Vec::with_capacity(found.len());
        for row in &found {
            match row.try_get::<_, Option<i64>>(0)? {
                Some(revision) => update = Some((revision, row.try_get(1)?, row.try_get(2)?)),
                None => records.push(Record {
                    kind: text(row, 3)?.unwrap_or_default(),
                    key: text(row, 4)?.unwrap_or_default(),
                    value: text(row, 5)?,
                }),
            }
        }
        let (revision, floor, now): (i64, i64, SystemTime) = update
            .ok_or_else(|| StoreError::Unreachable("the fleet was deleted from it".into()))?;
        let complete = rows::must_start_afresh(since, floor, revision);
        records.retain(|record| !complete || record.value.is_some());
        Ok(Update {
            revision: revision.unsigned_abs(),
            now: Timestamp::try_from(now).unwrap_or_default(),
            complete,
            records,
        })
    }

    /// `None` if the lock stayed busy, which leaves the connection fit for use.
    pub async fn lock_and_read(&self, since: i64) -> Result<Option<Update>, StoreError> {
        let lock = format!(
            "BEGIN; SELECT pg_advisory_xact_lock({LOCK_SPACE}, {})",
            self.fleet
        );
        let client = &self.session.client;
        match join!(biased; client.batch_execute(&lock), self.read(since)) {
            (Ok(()), update) => update.map(Some),
            (Err(error), _) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                self.execute("ROLLBACK").await.map(|()| None)
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    pub async fn write_and_unlock(
        &self,
        seen: i64,
        records: &[Record],
        log: &[LogRow],
    ) -> Result<i64, StoreError> {
        if records.is_empty() && log.is_empty() {
            return self.execute("COMMIT").await.map(|()| seen);
        }
        let fleet = self.fleet;
        let end = match rows::floor_due_at(seen + 1) {
            None => "COMMIT".to_owned(),
            Some(floor) => format!(
                "DELETE FROM leasefs.records
                 WHERE fleet = {fleet} AND revision <= {floor} AND value IS NULL;
                 UPDATE leasefs.fleets SET floor = {floor} WHERE id = {fleet}; COMMIT"
            ),
        };
        try_join!(biased; self.write(seen, records, log), self.execute(&end))?;
        Ok(seen + 1)
    }

    async fn write(&self, seen: i64, records: &[Record], log: &[LogRow]) -> Result<(), StoreError> {
        // One statement cannot write a row twice, so only a key's last value is sent.
        let latest: HashMap<_, _> = records
            .iter()
            .map(|record| (digest(record), record))
            .collect();
        let written = self
            .session
            .client
            .execute(
                &self.write,
                &[
                    &self.fleet,
                    &seen,
                    &column(latest.keys(), |digest| &digest[..]),
                    &column(latest.values(), |record| record.kind.as_bytes()),
                    &column(latest.values(), |record| record.key.as_bytes()),
                    &column(latest.values(), |record| {
                        record.value.as_deref().map(str::as_bytes)
                    }),
                    &column(log, |row| row.at),
                    &column(log, |row| row.figure),
                    &column(log, |row| row.contested.as_deref().map(str::as_bytes)),
                    &column(log, |row| row.entry.as_bytes()),
                ],
            )
            .await?;
        if written == 0 {
            return Err(rows::commit_without_begin());
        }
        Ok(())
    }

    async fn execute(&self, script: &str) -> Result<(), StoreError> {
        Ok(self.session.client.batch_execute(script).await?)
    }
}

fn column<T, U>(rows: impl IntoIterator<Item = T>, field: impl FnMut(T) -> U) -> Vec<U> {
    rows.into_iter().map(field).collect()
}

pub fn text(row: &Row, index: usize) -> Result<Option<String>, StoreError> {
    let bytes: Option<&[u8]> = row.try_get(index)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

fn digest(record: &Record) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    // No UTF-8 text holds 0xff, so the two parts cannot run together.
    hasher.update(record.kind.as_bytes()).update(&[0xff]);
    hasher.update(record.key.as_bytes()).finalize().into()
}
