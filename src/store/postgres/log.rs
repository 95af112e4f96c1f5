//! Queries on the log in PostgreSQL, over a second connection that exists only while it is used.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::{Figure, LogEntry, LogQuery};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::link::{Link, no_answer};
use super::member::text;
use super::session::Session;
use crate::rows::{self, figure_code, nanos};
use crate::{LogReader, StoreError};

const QUERY_LIMIT: Duration = Duration::from_secs(5);
/// Most daemons never read the log, and a server has only so many connections.
const CONNECTION_LIFE: Duration = Duration::from_secs(15);

pub struct Log {
    link: Arc<Link>,
    session: Weak<Session>,
}

impl Log {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            session: Weak::new(),
        }
    }

    /// `$1` is the fleet, and `$2` the array `numbers`.
    fn query(&mut self, statement: String, numbers: Vec<i64>) -> Result<Vec<Row>, StoreError> {
        let fleet = self.link.member()?.fleet;
        let server = self.link.server.clone();
        let open = std::mem::take(&mut self.session).upgrade();
        let work = async move {
            let session = match open.filter(|session| !session.client.is_closed()) {
                Some(session) => session,
                None => keep_awhile(Session::connect(&server, None, ()).await?),
            };
            let values: [(&(dyn ToSql + Sync), Type); 2] =
                [(&fleet, Type::INT4), (&numbers, Type::INT8_ARRAY)];
            let found = session.client.query_typed(&statement, &values).await?;
            Ok::<_, StoreError>((Arc::downgrade(&session), found))
        };
        let (session, found) = self.link.run(QUERY_LIMIT, work).ok_or_else(no_answer)??;
        self.session = session;
        Ok(found)
    }
}

fn keep_awhile(session: Session) -> Arc<Session> {
    let session = Arc::new(session);
    let kept = session.clone();
    tokio::spawn(async move {
        tokio::time::sleep(CONNECTION_LIFE).await;
        drop(kept);
    });
    session
}

impl LogReader for Log {
    fn candidates(&mut self, query: &LogQuery) -> Result<Vec<LogEntry>, StoreError> {
        let selection = match (query.after, query.figure) {
            (Some(_), Some(_)) => "id > $2[1] AND figure = $2[3] ORDER BY id",
            (Some(_), None) => "id > $2[1] ORDER BY id",
            (None, Some(_)) => "figure = $2[3] ORDER BY at DESC, id DESC",
            (None, None) => "true ORDER BY id DESC",
        };
        let statement = format!(
            "SELECT id, at, entry FROM leasefs.log
             WHERE fleet = $1 AND at >= $2[2] AND id < $2[5]
                 AND encode(entry, 'escape') ILIKE '{}' AND {selection} LIMIT $2[4]",
            rows::like_pattern(&query.scope)
        );
        let numbers = vec![
            query.after.map_or(0, rows::signed),
            query.since.map_or(i64::MIN, nanos),
            query.figure.map_or(0, figure_code).into(),
            query.limit.into(),
            query.before.map_or(i64::MAX, rows::signed),
        ];
        let mut entries = Vec::new();
        for row in self.query(statement, numbers)? {
            entries.push(rows::log_entry(
                row.try_get(0)?,
                row.try_get(1)?,
                row.try_get(2)?,
            ));
        }
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }

    fn counts(&mut self, figure: Figure, edges: &[Timestamp]) -> Result<Vec<u64>, StoreError> {
        let ours = format!("fleet = $1 AND figure = {}", figure_code(figure));
        let statement = format!(
            "SELECT (SELECT count(*) FROM leasefs.log WHERE {ours} AND at >= $2[i] AND at < $2[i + 1])
                 + (SELECT coalesce(sum(entries), 0) FROM leasefs.tallies
                    WHERE {ours} AND at >= $2[i + 1] AND at < $2[i + 2])
                 + (SELECT count(*) FROM leasefs.log WHERE {ours} AND at >= $2[i + 2] AND at < $2[i + 3])
             FROM generate_series(1, cardinality($2), 4) AS i ORDER BY i"
        );
        let found = self.query(statement, rows::steps(edges).flatten().collect())?;
        found.iter().map(|row| count(row, 0)).collect()
    }

    fn hotspots(&mut self, since: Timestamp, least: u64) -> Result<Vec<(String, u64)>, StoreError> {
        let statement = "
            SELECT contested, count(*) FROM leasefs.log
            WHERE fleet = $1 AND contested IS NOT NULL AND at >= $2[1]
            GROUP BY contested HAVING count(*) >= $2[2]
            ORDER BY count(*) DESC, contested LIMIT $2[3]";
        let numbers = vec![nanos(since), rows::signed(least), rows::MOST_HOTSPOTS];
        let found = self.query(statement.into(), numbers)?;
        let hotspot = |row| Ok((text(row, 0)?.unwrap_or_default(), count(row, 1)?));
        found.iter().map(hotspot).collect()
    }
}

fn count(row: &Row, index: usize) -> Result<u64, StoreError> {
    Ok(row.try_get(index).map(i64::unsigned_abs)?)
}
