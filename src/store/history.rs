//! One checkout's replaced versions and refused drafts, compressed and stored once each.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, Value, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};

use super::StoreError;
use super::rows::{from_nanos, nanos, signed};
use super::sqlite::{Database, Schema};
use crate::api::RepoPath;

/// Entries older than this are pruned.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Past this size on disk, the oldest entries are pruned whatever their age.
const MAX_BYTES: i64 = 1 << 30;
/// Saves wait for at most this many entries to be pruned.
const PRUNE_BATCH: usize = 32;
const ZSTD_LEVEL: i32 = -1;

const SCHEMA: Schema = Schema {
    file: "history.db",
    migrations: &[include_str!("sqlite/history-1.sql")],
    checked_tables: &[],
};
const SELECT: &str =
    "SELECT id, at, path, session, fate, text_before, text_after, note FROM entries";

/// What became of a save. `Saved` and `Undone` are landings; the others are drafts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Saved,
    /// A save that was taken back, or the save that took it back.
    Undone,
    Refused,
    /// The writer stopped early.
    Partial,
    /// A draft that has landed since.
    Retried,
}

impl Fate {
    fn name(self) -> &'static str {
        match self {
            Self::Saved => "saved",
            Self::Undone => "undone",
            Self::Refused => "refused",
            Self::Partial => "partial",
            Self::Retried => "retried",
        }
    }

    fn is_draft(self) -> bool {
        !matches!(self, Self::Saved | Self::Undone)
    }
}

impl FromSql for Fate {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        [
            Self::Saved,
            Self::Undone,
            Self::Refused,
            Self::Partial,
            Self::Retried,
        ]
        .into_iter()
        .find(|fate| fate.name() == name)
        .ok_or(FromSqlError::InvalidType)
    }
}

/// The BLAKE3 hash of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextId([u8; 32]);

impl TextId {
    pub fn of(text: &[u8]) -> Self {
        Self(blake3::hash(text).into())
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: u64,
    pub at: Timestamp,
    pub path: RepoPath,
    pub session: String,
    pub fate: Fate,
    /// `None`, here and in `after`, means that there is no file.
    pub before: Option<TextId>,
    pub after: Option<TextId>,
    /// The daemon's JSON.
    pub note: String,
}

pub struct NewEntry<'a> {
    pub at: Timestamp,
    pub path: &'a Path,
    pub session: &'a str,
    pub fate: Fate,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub note: &'a str,
}

/// Each field left at its default selects everything.
#[derive(Default)]
pub struct Filter<'a> {
    pub fates: &'a [Fate],
    pub path: Option<&'a Path>,
    pub session: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub limit: u32,
}

pub struct History {
    database: Mutex<Database>,
}

/// A text on its way in, with the slow work done before the lock is taken.
struct Incoming<'a> {
    id: TextId,
    text: &'a [u8],
    /// `None` if the text was already stored.
    compressed: Option<Vec<u8>>,
}

impl History {
    /// Also gives warnings for the user.
    pub fn open(folder: &Path) -> Result<(Self, Vec<String>), StoreError> {
        let (database, warnings) = Database::open(folder, &SCHEMA)?;
        let database = Mutex::new(database);
        Ok((Self { database }, warnings))
    }

    pub fn add(&self, entry: &NewEntry) -> Result<u64, StoreError> {
        let before = entry.before.map(|text| self.prepare(text)).transpose()?;
        let after = entry.after.map(|text| self.prepare(text)).transpose()?;
        self.database.lock().write(|sql| {
            let id = sql
                .prepare_cached(
                    "INSERT INTO entries (at, path, session, fate, text_before, text_after, note)
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                )?
                .insert(params![
                    nanos(entry.at),
                    entry.path.as_os_str().as_bytes(),
                    entry.session,
                    entry.fate.name(),
                    before.as_ref().map(|text| text.id.0),
                    after.as_ref().map(|text| text.id.0),
                    entry.note,
                ])?;
            for text in [before, after].into_iter().flatten() {
                keep_text(sql, text, id)?;
            }
            Ok(id.unsigned_abs())
        })
    }

    pub fn set_fate(&self, id: u64, fate: Fate) -> Result<(), StoreError> {
        self.database.lock().write(|sql| {
            sql.prepare_cached("UPDATE entries SET fate = ? WHERE id = ?")?
                .execute(params![fate.name(), signed(id)])
                .map(drop)
        })
    }

    /// Its texts stay until pruning reaches its place.
    pub fn remove(&self, id: u64) -> Result<(), StoreError> {
        self.database.lock().write(|sql| {
            sql.prepare_cached("DELETE FROM entries WHERE id = ?")?
                .execute([signed(id)])
                .map(drop)
        })
    }

    pub fn get(&self, id: u64) -> Result<Option<Entry>, StoreError> {
        self.database.lock().run(|sql| {
            sql.prepare_cached(&format!("{SELECT} WHERE id = ?"))?
                .query_row([signed(id)], entry_from)
                .optional()
        })
    }

    /// Newest first.
    pub fn find(&self, filter: &Filter) -> Result<Vec<Entry>, StoreError> {
        let (statement, values) = filter.to_sql();
        self.database.lock().run(|sql| {
            sql.prepare_cached(&statement)?
                .query_map(params_from_iter(values), entry_from)?
                .collect()
        })
    }

    pub fn text(&self, id: &TextId) -> Result<Vec<u8>, StoreError> {
        let compressed: Option<Vec<u8>> = self.database.lock().run(|sql| {
            sql.prepare_cached(
                "SELECT zstd FROM texts JOIN contents ON id = content WHERE blake3 = ?",
            )?
            .query_row([id.0], |row| row.get(0))
            .optional()
        })?;
        let unavailable = |why| {
            StoreError::Other(format!(
                "that version {why}; `leasefs drafts` lists the others"
            ))
        };
        let compressed = compressed.ok_or_else(|| unavailable("is no longer kept"))?;
        zstd::decode_all(&compressed[..])
            .ok()
            .filter(|text| TextId::of(text) == *id)
            .ok_or_else(|| unavailable("was damaged on disk"))
    }

    /// Prunes down to the bounds on age and size.
    pub fn maintain(&self, now: Timestamp) -> Result<(), StoreError> {
        self.prune(
            now.checked_sub(MAX_AGE).unwrap_or(Timestamp::MIN),
            MAX_BYTES,
        )
    }

    fn prune(&self, oldest: Timestamp, max_bytes: i64) -> Result<(), StoreError> {
        let mut database = self.database.lock();
        let batch = |sql: &Connection| {
            for _ in 0..PRUNE_BATCH {
                if !prune_one(sql, nanos(oldest), max_bytes)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        while database.write(batch)? {
            MutexGuard::bump(&mut database);
        }
        Ok(())
    }

    fn prepare<'a>(&self, text: &'a [u8]) -> Result<Incoming<'a>, StoreError> {
        let id = TextId::of(text);
        let stored = self.database.lock().run(|sql| {
            sql.prepare_cached("SELECT 1 FROM texts WHERE blake3 = ?")?
                .exists([id.0])
        })?;
        // A failure is met again, and reported, when the text is written.
        let compressed = (!stored).then(|| compress(text).ok()).flatten();
        Ok(Incoming {
            id,
            text,
            compressed,
        })
    }
}

impl Filter<'_> {
    fn to_sql(&self) -> (String, Vec<Value>) {
        let mut statement = format!("{SELECT} WHERE at >= ?");
        let mut values = vec![self.since.map_or(i64::MIN, nanos).into()];
        if let Some(path) = self.path {
            statement += " AND path = ?";
            values.push(path.as_os_str().as_bytes().to_vec().into());
        }
        if let Some(session) = self.session {
            statement += " AND session = ?";
            values.push(session.to_owned().into());
        }
        if !self.fates.is_empty() {
            let names: Vec<_> = self.fates.iter().map(|fate| fate.name()).collect();
            statement += &format!(" AND fate IN ('{}')", names.join("', '"));
            if self.fates.iter().all(|fate| fate.is_draft()) {
                // SQLite uses a partial index only when the query repeats its condition.
                statement += " AND fate NOT IN ('saved', 'undone')";
            }
        }
        statement += " ORDER BY id DESC LIMIT ?";
        let limit = if self.limit == 0 {
            u32::MAX
        } else {
            self.limit
        };
        values.push(limit.into());
        (statement, values)
    }
}

fn entry_from(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry {
        id: row.get(0).map(i64::unsigned_abs)?,
        at: from_nanos(row.get(1)?),
        path: RepoPath(OsString::from_vec(row.get(2)?).into()),
        session: row.get(3)?,
        fate: row.get(4)?,
        before: row.get::<_, Option<_>>(5)?.map(TextId),
        after: row.get::<_, Option<_>>(6)?.map(TextId),
        note: row.get(7)?,
    })
}

fn compress(text: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        // Setting up a context costs about as much as compressing a small file.
        static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(ZSTD_LEVEL)?;
        compressor.compress(text)
    })
}

fn keep_text(sql: &Connection, incoming: Incoming, entry: i64) -> rusqlite::Result<()> {
    let reused = sql
        .prepare_cached("UPDATE texts SET last_entry = ? WHERE blake3 = ?")?
        .execute(params![entry, incoming.id.0])?;
    if reused > 0 {
        return Ok(());
    }
    // Without a compressed copy, the text was pruned after `prepare` saw it.
    let compressed = incoming
        .compressed
        .map_or_else(|| compress(incoming.text), Ok)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let content = sql
        .prepare_cached("INSERT INTO contents (zstd) VALUES (?)")?
        .insert([compressed])?;
    sql.prepare_cached("INSERT INTO texts (blake3, content, last_entry) VALUES (?, ?, ?)")?
        .execute(params![incoming.id.0, content, entry])
        .map(drop)
}

/// Removes the first entry if it is out of bounds, and tells whether it was.
fn prune_one(sql: &Connection, oldest: i64, max_bytes: i64) -> rusqlite::Result<bool> {
    let first: Option<i64> = sql
        .prepare_cached(
            "SELECT id FROM (SELECT id, at FROM entries ORDER BY id LIMIT 1),
                 pragma_page_count, pragma_freelist_count, pragma_page_size
             WHERE at < ? OR (page_count - freelist_count) * page_size > ?",
        )?
        .query_row([oldest, max_bytes], |row| row.get(0))
        .optional()?;
    let Some(first) = first else {
        return Ok(false);
    };
    for statement in [
        "DELETE FROM entries WHERE id = ?",
        "DELETE FROM contents WHERE id IN (SELECT content FROM texts WHERE last_entry <= ?)",
        "DELETE FROM texts WHERE last_entry <= ?",
    ] {
        sql.prepare_cached(statement)?.execute([first])?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_size_bound_the_oldest_entries_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let (history, _) = History::open(folder.path()).unwrap();
        let noise = |seed: u8| {
            let mut text = vec![0; 100_000];
            blake3::Hasher::new()
                .update(&[seed])
                .finalize_xof()
                .fill(&mut text);
            text
        };
        for seed in 0..60 {
            let entry = NewEntry {
                at: Timestamp::UNIX_EPOCH,
                path: Path::new("a.bin"),
                session: "alice",
                fate: Fate::Saved,
                before: Some(&noise(seed)),
                after: Some(&noise(seed + 1)),
                note: "",
            };
            history.add(&entry).unwrap();
        }
        history.prune(Timestamp::MIN, 1_000_000).unwrap();

        let kept = history.find(&Filter::default()).unwrap();
        let ids: Vec<_> = kept.iter().map(|entry| entry.id).collect();
        assert_eq!(ids, [60, 59, 58, 57, 56, 55, 54, 53]);
        assert_eq!(history.text(&TextId::of(&noise(52))).unwrap(), noise(52));
        assert!(history.text(&TextId::of(&noise(51))).is_err());
    }
}
