//! Records in SQLite.

use jiff::Timestamp;
use leasefs_api::LogEntry;
use rusqlite::{Connection, params};

use super::Database;
use super::turn::Turn;
use crate::rows::{self, LogRow};
use crate::{Record, Store, StoreError, Update};

pub struct Ledger {
    database: Database,
    /// Held from `begin` to `commit`.
    turn: Option<Turn>,
    /// The file was replaced, so the caller's revision belongs to another history.
    replaced: bool,
}

impl Ledger {
    pub fn new(database: Database) -> Self {
        Self {
            database,
            turn: None,
            replaced: false,
        }
    }

    fn read_in(&mut self, transaction: &str, since: u64) -> Result<Update, StoreError> {
        self.replaced |= self.database.follow_replacement()?;
        let since = if self.replaced { 0 } else { since };
        self.database.begin(transaction)?;
        let update = self.database.run(|sql| read(sql, rows::signed(since)))?;
        self.replaced = false;
        Ok(update)
    }
}

impl Store for Ledger {
    fn changes(&mut self, since: u64) -> Result<Update, StoreError> {
        self.turn = None;
        let update = self.read_in("BEGIN", since)?;
        self.database.commit()?;
        Ok(update)
    }

    fn begin(&mut self, since: u64) -> Result<Update, StoreError> {
        let turn = self
            .turn
            .take()
            .map_or_else(|| self.database.wait_for_turn(), Ok)?;
        let update = self.read_in("BEGIN IMMEDIATE", since)?;
        self.turn = Some(turn);
        Ok(update)
    }

    fn commit(&mut self, records: &[Record], log: &[LogEntry]) -> Result<u64, StoreError> {
        let _turn = self.turn.take().ok_or_else(rows::commit_without_begin)?;
        let (mut revision, _) = self.database.run(revision_and_floor)?;
        let writes = !records.is_empty() || !log.is_empty();
        if writes {
            revision += 1;
            let log = log.iter().map(LogRow::new).collect::<Result<Vec<_>, _>>()?;
            self.database
                .run(|sql| write(sql, revision, records, &log))?;
        }
        self.database.commit()?;
        if writes {
            self.database.wrote();
        }
        Ok(revision.unsigned_abs())
    }

    fn purge(&mut self, texts: &[String]) -> Result<(), StoreError> {
        let _turn = self.database.wait_for_turn()?;
        for text in texts {
            let delete = "DELETE FROM log WHERE instr(entry, ?) AND id < (SELECT max(id) FROM log)";
            self.database.write(|sql| sql.execute(delete, [text]))?;
        }
        // A tombstone keeps its key. Daemons that have yet to see one then start afresh.
        let forget = "DELETE FROM records WHERE value IS NULL; UPDATE ledger SET floor = revision";
        self.database.write(|sql| sql.execute_batch(forget))?;
        self.database.scrub()
    }

    fn prune_log(&mut self, cutoff: Timestamp) -> Result<bool, StoreError> {
        let _turn = self.database.wait_for_turn()?;
        let (cutoff, batch) = (rows::nanos(cutoff), rows::signed(rows::LOG_PRUNE_BATCH));
        self.database.write(|sql| {
            sql.execute("DELETE FROM tallies WHERE at < ?", [cutoff])?;
            // The newest entry stays, so that its id is never given out again.
            let oldest =
                "SELECT id FROM log WHERE id < (SELECT max(id) FROM log) ORDER BY id LIMIT ?2";
            let delete = format!("DELETE FROM log WHERE at < ?1 AND id IN ({oldest})");
            Ok((sql.execute(&delete, [cutoff, batch])? as u64) < rows::LOG_PRUNE_BATCH)
        })
    }
}

fn revision_and_floor(sql: &Connection) -> rusqlite::Result<(i64, i64)> {
    sql.prepare_cached("SELECT revision, floor FROM ledger")?
        .query_row([], |row| row.try_into())
}

fn read(sql: &Connection, since: i64) -> rusqlite::Result<Update> {
    let (revision, floor) = revision_and_floor(sql)?;
    let complete = rows::must_start_afresh(since, floor, revision);
    let record = |row: &rusqlite::Row| {
        let (kind, key, value) = row.try_into()?;
        Ok(Record { kind, key, value })
    };
    let records = if complete {
        sql.prepare_cached("SELECT kind, key, value FROM records WHERE value IS NOT NULL")?
            .query_map([], record)?
            .collect::<Result<_, _>>()?
    } else if since < revision {
        sql.prepare_cached("SELECT kind, key, value FROM records WHERE revision > ?")?
            .query_map([since], record)?
            .collect::<Result<_, _>>()?
    } else {
        Vec::new()
    };
    Ok(Update {
        revision: revision.unsigned_abs(),
        now: Timestamp::now(),
        complete,
        records,
    })
}

fn write(
    sql: &Connection,
    revision: i64,
    records: &[Record],
    log: &[LogRow],
) -> rusqlite::Result<()> {
    sql.prepare_cached("UPDATE ledger SET revision = ?")?
        .execute([revision])?;
    let mut put = sql.prepare_cached(
        "INSERT INTO records (kind, key, value, revision) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET value = ?3, revision = ?4",
    )?;
    for record in records {
        put.execute(params![record.kind, record.key, record.value, revision])?;
    }
    let mut append =
        sql.prepare_cached("INSERT INTO log (at, figure, contested, entry) VALUES (?, ?, ?, ?)")?;
    for row in log {
        append.execute(params![row.at, row.figure, row.contested, row.entry])?;
    }
    if let Some(floor) = rows::floor_due_at(revision) {
        sql.execute(
            "DELETE FROM records
             WHERE revision > (SELECT floor FROM ledger) AND revision <= ? AND value IS NULL",
            [floor],
        )?;
        sql.execute("UPDATE ledger SET floor = ?", [floor])?;
    }
    Ok(())
}
