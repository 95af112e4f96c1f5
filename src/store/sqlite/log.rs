//! Queries on the log in SQLite.

use jiff::Timestamp;
use leasefs_api::{Figure, LogEntry, LogQuery};
use rusqlite::{Connection, params};

use super::Database;
use crate::rows::{self, figure_code, nanos};
use crate::{LogReader, StoreError};

const CLOCK_SLACK_NANOS: i64 = 24 * 60 * 60 * 1_000_000_000;

pub struct Log(pub Database);

impl Log {
    fn read<T>(
        &mut self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.0.follow_replacement()?;
        self.0.run(query)
    }
}

impl LogReader for Log {
    fn candidates(&mut self, query: &LogQuery) -> Result<Vec<LogEntry>, StoreError> {
        let selection = match (query.after, query.figure) {
            (Some(_), _) => "(?3 IS NULL OR figure = ?3) ORDER BY id",
            (None, Some(_)) => "figure = ?3 ORDER BY at DESC, id DESC",
            (None, None) => "true ORDER BY id DESC",
        };
        // `at` has no index of its own, but rises with the id, give or take a clock's correction.
        // So the search can stop at an edit from well before the window.
        let statement = format!(
            "SELECT id, at, entry FROM log
             WHERE at >= ?2 AND id < ?5 AND entry LIKE ?6
                 AND id > coalesce(?1, (SELECT id FROM log WHERE figure = ?7 AND at < ?8
                                        ORDER BY at DESC LIMIT 1), 0)
                 AND {selection} LIMIT ?4"
        );
        let since = query.since.map_or(i64::MIN, nanos);
        let values = params![
            query.after.map(rows::signed),
            since,
            query.figure.map(figure_code),
            query.limit,
            query.before.map_or(i64::MAX, rows::signed),
            rows::like_pattern(&query.scope),
            figure_code(Figure::EditsCoordinated),
            since.saturating_sub(CLOCK_SLACK_NANOS),
        ];
        let mut entries: Vec<LogEntry> = self.read(|sql| {
            sql.prepare_cached(&statement)?
                .query_map(values, |row| {
                    let json = row.get_ref(2)?.as_bytes()?;
                    Ok(rows::log_entry(row.get(0)?, row.get(1)?, json))
                })?
                .collect()
        })?;
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }

    fn counts(&mut self, figure: Figure, edges: &[Timestamp]) -> Result<Vec<u64>, StoreError> {
        self.read(|sql| {
            let mut count = sql.prepare_cached(
                "SELECT (SELECT count(*) FROM log WHERE figure = ?1 AND at >= ?2 AND at < ?3)
                     + (SELECT count(*) FROM log WHERE figure = ?1 AND at >= ?4 AND at < ?5)
                     + coalesce(sum(entries), 0)
                 FROM tallies WHERE figure = ?1 AND at >= ?3 AND at < ?4",
            )?;
            let steps = rows::steps(edges).map(|[start, first, last, end]| {
                let values = params![figure_code(figure), start, first, last, end];
                count.query_row(values, |row| row.get(0).map(i64::unsigned_abs))
            });
            steps.collect()
        })
    }

    fn hotspots(&mut self, since: Timestamp, least: u64) -> Result<Vec<(String, u64)>, StoreError> {
        let values = [nanos(since), rows::signed(least), rows::MOST_HOTSPOTS];
        self.read(|sql| {
            sql.prepare_cached(
                "SELECT contested, count(*) AS collisions FROM log
                 WHERE contested IS NOT NULL AND at >= ?
                 GROUP BY contested HAVING collisions >= ?
                 ORDER BY collisions DESC, contested LIMIT ?",
            )?
            .query_map(values, |row| {
                Ok((row.get(0)?, row.get(1).map(i64::unsigned_abs)?))
            })?
            .collect()
        })
    }
}
