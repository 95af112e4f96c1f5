//! One checkout's journal: every change and refused draft in order, with its texts. History, drafts,
//! undo and authorship are all read from it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use leasefs_api::RepoPath;
use leasefs_api::ids::{EntryId, SessionId, TextId};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, Value, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};

use super::StoreError;
use super::rows::{from_nanos, nanos, signed};
use super::sqlite::{Database, Schema};
use super::texts::{self, StoredText};

/// Entries older than this are pruned.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Past this size on disk, the oldest landings are pruned whatever their age.
const MAX_BYTES: i64 = 1 << 30;
/// Saves wait for at most this many entries to be pruned.
const PRUNE_BATCH: usize = 256;

const SCHEMA: Schema = Schema {
    file: "history.db",
    migrations: &[
        include_str!("sqlite/history-1.sql"),
        include_str!("sqlite/history-2.sql"),
        include_str!("sqlite/history-3.sql"),
    ],
    checked_tables: &[],
};
const SELECT: &str =
    "SELECT id, at, path, session, fate, text_before, text_after, note FROM entries";
const IS_DRAFT: &str = "fate NOT IN ('saved', 'undone')";

/// What became of a save. `Saved` and `Undone` are landings; the others are drafts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryState {
    Saved,
    /// A save that was taken back, or the save that took it back.
    Undone,
    Refused,
    /// The writer stopped early.
    Partial,
    /// A draft that has landed since.
    Retried,
}

impl EntryState {
    pub const LANDINGS: &[Self] = &[Self::Saved, Self::Undone];
    pub const DRAFTS: &[Self] = &[Self::Refused, Self::Partial, Self::Retried];

    fn name(self) -> &'static str {
        match self {
            Self::Saved => "saved",
            Self::Undone => "undone",
            Self::Refused => "refused",
            Self::Partial => "partial",
            Self::Retried => "retried",
        }
    }

    pub fn is_landing(self) -> bool {
        Self::LANDINGS.contains(&self)
    }
}

impl FromSql for EntryState {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        let mut all = Self::LANDINGS.iter().chain(Self::DRAFTS).copied();
        all.find(|state| state.name() == name)
            .ok_or(FromSqlError::InvalidType)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: EntryId,
    pub at: Timestamp,
    pub path: RepoPath,
    pub session: SessionId,
    pub state: EntryState,
    /// `None`, here and in `after`, means that there is no file.
    pub before: Option<TextId>,
    pub after: Option<TextId>,
    /// The engine's JSON.
    pub details: String,
}

pub struct NewEntry<'a> {
    pub at: Timestamp,
    pub path: &'a Path,
    pub session: &'a str,
    pub state: EntryState,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub details: &'a str,
}

/// Each field left at its default selects everything.
#[derive(Default)]
pub struct Filter<'a> {
    pub states: &'a [EntryState],
    pub path: Option<&'a Path>,
    pub session: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub after: Option<EntryId>,
    pub before: Option<EntryId>,
    pub limit: u32,
}

/// One session's drafts of one file.
pub struct DraftGroup {
    pub session: SessionId,
    pub path: RepoPath,
    pub latest: EntryId,
    pub count: usize,
    pub recent: usize,
}

/// What the engine has made of the entries so far, stored in one step.
#[derive(Default)]
pub struct Checkpoint<'a> {
    pub at: Timestamp,
    /// `None` deletes a file's record.
    pub work: Vec<(&'a Path, Option<String>)>,
    /// Texts of those records that are in no entry.
    pub texts: Vec<(TextId, &'a [u8])>,
    pub reads: &'a [u8],
    pub progress: String,
}

/// All that checkpoints have left.
pub struct Stored {
    pub work: Vec<(PathBuf, String)>,
    /// Oldest first.
    pub reads: Vec<Vec<u8>>,
    /// `None` before the first checkpoint, as in a journal of format 1.
    pub progress: Option<String>,
}

pub struct Journal {
    pub(super) database: Database,
}

impl Journal {
    /// Also gives warnings for the user.
    pub fn open(folder: &Path) -> Result<(Self, Vec<String>), StoreError> {
        let (database, warnings) = Database::open(folder, &SCHEMA)?;
        Ok((Self { database }, warnings))
    }

    pub fn in_memory() -> Result<Self, StoreError> {
        Database::in_memory(&SCHEMA).map(|database| Self { database })
    }

    /// How many bytes are free on the journal's disk, if that can be told.
    pub fn free_space(&self) -> Option<u64> {
        self.database.free_space()
    }

    pub fn add(&mut self, new: &NewEntry) -> Result<Entry, StoreError> {
        let texts = [new.before, new.after].map(|it| it.map(|text| (TextId::of(text), text)));
        self.insert(new, texts.map(|it| it.map(|(id, _)| id)), |sql, entry| {
            let mut texts = texts.into_iter().flatten();
            texts.try_for_each(|(id, text)| texts::put(sql, id, text, entry))
        })
    }

    /// As [`Self::add`], in place of `new`'s texts, for a long one that is stored and gains `added`.
    /// `None` where it has to be given whole after all.
    pub fn add_append(
        &mut self,
        new: &NewEntry,
        texts: [TextId; 2],
        added: &[u8],
    ) -> Result<Option<Entry>, StoreError> {
        let mut is_stored = false;
        let entry = self.insert(new, texts.map(Some), |sql, entry| {
            is_stored = texts::append(sql, texts, added, entry)?;
            match is_stored {
                true => Ok(()),
                false => sql
                    .execute("DELETE FROM entries WHERE id = ?", [entry])
                    .map(drop),
            }
        })?;
        Ok(is_stored.then_some(entry))
    }

    fn insert(
        &mut self,
        new: &NewEntry,
        [before, after]: [Option<TextId>; 2],
        store_texts: impl FnOnce(&Connection, i64) -> rusqlite::Result<()>,
    ) -> Result<Entry, StoreError> {
        let id = self.database.write(|sql| {
            let id = sql
                .prepare_cached(
                    "INSERT INTO entries (at, path, session, fate, text_before, text_after, note)
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                )?
                .insert(params![
                    nanos(new.at),
                    new.path.as_os_str().as_bytes(),
                    new.session,
                    new.state.name(),
                    before.map(|text| text.0),
                    after.map(|text| text.0),
                    new.details,
                ])?;
            store_texts(sql, id)?;
            Ok(id)
        })?;
        Ok(Entry {
            id: EntryId(id.unsigned_abs()),
            at: new.at,
            path: new.path.into(),
            session: new.session.into(),
            state: new.state,
            before,
            after,
            details: new.details.to_owned(),
        })
    }

    /// Keeps one more text for as long as an entry is kept.
    pub fn add_text(&mut self, text: &[u8], entry: EntryId) -> Result<(), StoreError> {
        (self.database).write(|sql| texts::put(sql, TextId::of(text), text, signed(entry.0)))
    }

    pub fn set_state(&mut self, id: EntryId, state: EntryState) -> Result<(), StoreError> {
        self.database.write(|sql| {
            sql.prepare_cached("UPDATE entries SET fate = ? WHERE id = ?")?
                .execute(params![state.name(), signed(id.0)])
                .map(drop)
        })
    }

    /// Their texts stay until pruning reaches their place.
    pub fn remove(&mut self, ids: &[EntryId]) -> Result<(), StoreError> {
        self.database.write(|sql| {
            let mut delete = sql.prepare_cached("DELETE FROM entries WHERE id = ?")?;
            (ids.iter()).try_for_each(|id| delete.execute([signed(id.0)]).map(drop))
        })
    }

    pub fn get(&self, id: EntryId) -> Result<Option<Entry>, StoreError> {
        self.database.run(|sql| {
            sql.prepare_cached(&format!("{SELECT} WHERE id = ?"))?
                .query_row([signed(id.0)], entry_from)
                .optional()
        })
    }

    /// Newest first.
    pub fn find(&self, filter: &Filter) -> Result<Vec<Entry>, StoreError> {
        let (statement, values) = filter.to_sql();
        self.database.run(|sql| {
            sql.prepare_cached(&statement)?
                .query_map(params_from_iter(values), entry_from)?
                .collect()
        })
    }

    /// Newest first. `recent` counts the drafts since that moment.
    pub fn draft_groups(&self, recent: Timestamp) -> Result<Vec<DraftGroup>, StoreError> {
        let statement = format!(
            "SELECT session, path, max(id), count(*), sum(at >= ?)
             FROM entries INDEXED BY drafts_by_saver WHERE {IS_DRAFT}
             GROUP BY session, path ORDER BY max(id) DESC"
        );
        let group = |row: &Row| {
            Ok(DraftGroup {
                session: row.get::<_, String>(0)?.into(),
                path: RepoPath(OsString::from_vec(row.get(1)?).into()),
                latest: EntryId(row.get::<_, i64>(2)?.unsigned_abs()),
                count: row.get::<_, u32>(3)? as usize,
                recent: row.get::<_, u32>(4)? as usize,
            })
        };
        self.database.run(|sql| {
            sql.prepare_cached(&statement)?
                .query_map([nanos(recent)], group)?
                .collect()
        })
    }

    /// The last id that was given out, whether or not its entry is still there.
    pub fn newest(&self) -> Result<EntryId, StoreError> {
        (self.database.run(newest)).map(|id| EntryId(id.unsigned_abs()))
    }

    pub fn text(&self, id: TextId) -> Result<Vec<u8>, StoreError> {
        let why = match self.database.run(|sql| texts::get(sql, id))? {
            StoredText::Text(text) => return Ok(text),
            StoredText::Pruned => "is no longer kept",
            StoredText::Damaged => "was damaged on disk",
        };
        Err(StoreError::Other(format!(
            "that version {why}; `leasefs drafts` lists the others"
        )))
    }

    pub fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.database.write(|sql| {
            let entry = newest(sql)?;
            for (id, text) in &checkpoint.texts {
                texts::put(sql, *id, text, entry)?;
            }
            let mut put = sql.prepare_cached("INSERT OR REPLACE INTO work VALUES (?, ?)")?;
            let mut delete = sql.prepare_cached("DELETE FROM work WHERE path = ?")?;
            for (path, record) in &checkpoint.work {
                let path = path.as_os_str().as_bytes();
                match record {
                    Some(record) => put.execute(params![path, record])?,
                    None => delete.execute([path])?,
                };
            }
            if !checkpoint.reads.is_empty() {
                sql.prepare_cached("INSERT INTO reads (at, batch) VALUES (?, ?)")?
                    .execute(params![nanos(checkpoint.at), checkpoint.reads])?;
            }
            sql.prepare_cached("INSERT OR REPLACE INTO progress VALUES (1, ?)")?
                .execute([&checkpoint.progress])
                .map(drop)
        })
    }

    pub fn stored(&self) -> Result<Stored, StoreError> {
        self.database.run(|sql| {
            let path = |row: &Row| row.get(0).map(OsString::from_vec).map(PathBuf::from);
            Ok(Stored {
                work: (sql.prepare("SELECT path, record FROM work")?)
                    .query_map([], |row| Ok((path(row)?, row.get(1)?)))?
                    .collect::<Result<_, _>>()?,
                reads: (sql.prepare("SELECT batch FROM reads ORDER BY id")?)
                    .query_map([], |row| row.get(0))?
                    .collect::<Result<_, _>>()?,
                progress: sql
                    .query_row("SELECT record FROM progress", [], |row| row.get(0))
                    .optional()?,
            })
        })
    }

    pub fn forget_reads(&mut self, before: Timestamp) -> Result<(), StoreError> {
        let statement = "DELETE FROM reads WHERE at < ?";
        (self.database).write(|sql| sql.execute(statement, [nanos(before)]).map(drop))
    }

    /// Prunes some way towards the bounds on age and size, and tells whether it is there. The
    /// `needed` texts stay, and size alone never costs a draft.
    pub fn prune(
        &mut self,
        now: Timestamp,
        needed: impl Iterator<Item = TextId>,
    ) -> Result<bool, StoreError> {
        let oldest = now.checked_sub(MAX_AGE).unwrap_or(Timestamp::MIN);
        self.prune_to(oldest, MAX_BYTES, needed)
    }

    fn prune_to(
        &mut self,
        oldest: Timestamp,
        max_bytes: i64,
        needed: impl Iterator<Item = TextId>,
    ) -> Result<bool, StoreError> {
        let oldest = nanos(oldest);
        self.database.write(|sql| {
            if next_to_prune(sql, oldest, max_bytes)?.is_none() {
                return Ok(true);
            }
            let of_drafts: Vec<[Option<[u8; 32]>; 2]> = sql
                .prepare_cached(&format!(
                    "SELECT text_before, text_after FROM entries WHERE {IS_DRAFT} AND at >= ?"
                ))?
                .query_map([oldest], |row| Ok([row.get(0)?, row.get(1)?]))?
                .collect::<Result<_, _>>()?;
            let beyond_all = newest(sql)? + 1;
            for id in needed.chain(of_drafts.into_iter().flatten().flatten().map(TextId)) {
                texts::renew(sql, id, beyond_all)?;
            }
            for _ in 0..PRUNE_BATCH {
                let Some(entry) = next_to_prune(sql, oldest, max_bytes)? else {
                    return Ok(true);
                };
                (sql.prepare_cached("DELETE FROM entries WHERE id = ?")?).execute([entry])?;
                texts::prune(sql, entry)?;
            }
            Ok(false)
        })
    }
}

impl Filter<'_> {
    fn to_sql(&self) -> (String, Vec<Value>) {
        let mut statement = format!("{SELECT} WHERE at >= ? AND id > ? AND id < ?");
        let mut values: Vec<Value> = vec![
            self.since.map_or(i64::MIN, nanos).into(),
            self.after.map_or(0, |id| signed(id.0)).into(),
            self.before.map_or(i64::MAX, |id| signed(id.0)).into(),
        ];
        if let Some(path) = self.path {
            statement += " AND path = ?";
            values.push(path.as_os_str().as_bytes().to_vec().into());
        }
        if let Some(session) = self.session {
            statement += " AND session = ?";
            values.push(session.to_owned().into());
        }
        if !self.states.is_empty() {
            let names: Vec<_> = self.states.iter().map(|state| state.name()).collect();
            statement += &format!(" AND fate IN ('{}')", names.join("', '"));
            if !self.states.iter().any(|state| state.is_landing()) {
                // SQLite uses a partial index only when the query repeats its condition.
                statement += &format!(" AND {IS_DRAFT}");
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
        id: EntryId(row.get(0).map(i64::unsigned_abs)?),
        at: from_nanos(row.get(1)?),
        path: RepoPath(OsString::from_vec(row.get(2)?).into()),
        session: row.get::<_, String>(3)?.into(),
        state: row.get(4)?,
        before: row.get::<_, Option<_>>(5)?.map(TextId),
        after: row.get::<_, Option<_>>(6)?.map(TextId),
        details: row.get(7)?,
    })
}

fn newest(sql: &Connection) -> rusqlite::Result<i64> {
    sql.prepare_cached("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'entries'")?
        .query_row([], |row| row.get(0))
}

/// The first entry that is out of bounds.
fn next_to_prune(sql: &Connection, oldest: i64, max_bytes: i64) -> rusqlite::Result<Option<i64>> {
    sql.prepare_cached(&format!(
        "SELECT id FROM (
             SELECT id, at FROM entries WHERE at < ?1 OR NOT {IS_DRAFT} ORDER BY id LIMIT 1
         ), pragma_page_count, pragma_freelist_count, pragma_page_size
         WHERE at < ?1 OR (page_count - freelist_count) * page_size > ?2"
    ))?
    .query_row([oldest, max_bytes], |row| row.get(0))
    .optional()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u8, size: usize) -> Vec<u8> {
        let mut text = vec![0; size];
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[seed]).finalize_xof().fill(&mut text);
        text
    }

    fn add(journal: &mut Journal, state: EntryState, before: &[u8], after: &[u8]) {
        let entry = NewEntry {
            at: Timestamp::UNIX_EPOCH,
            path: Path::new("a.bin"),
            session: "alice",
            state,
            before: Some(before),
            after: Some(after),
            details: "",
        };
        journal.add(&entry).unwrap();
    }

    #[test]
    fn past_the_size_bound_old_landings_go_and_drafts_and_needed_texts_stay() {
        let mut journal = Journal::in_memory().unwrap();
        let text = |seed| noise(seed, 200_000);
        add(&mut journal, EntryState::Refused, b"", &text(200));
        for seed in 0..30 {
            add(
                &mut journal,
                EntryState::Saved,
                &text(seed),
                &text(seed + 1),
            );
        }
        let needed = [TextId::of(&text(0))].into_iter();
        assert!(journal.prune_to(Timestamp::MIN, 1_200_000, needed).unwrap());

        let kept = journal.find(&Filter::default()).unwrap();
        let ids: Vec<_> = kept.iter().map(|entry| entry.id.0).collect();
        assert_eq!(ids, [31, 30, 1]);
        for seed in [0, 28, 200] {
            assert!(journal.text(TextId::of(&text(seed))).unwrap() == text(seed));
        }
        assert!(journal.text(TextId::of(&text(27))).is_err());
    }

    #[test]
    fn an_append_stores_only_the_end_again() {
        let mut journal = Journal::in_memory().unwrap();
        let mut text = noise(0, 4 << 20);
        for _ in 0..20 {
            let before = text.clone();
            text.extend(b"one more line\n");
            add(&mut journal, EntryState::Saved, &before, &text);
        }
        let sum = "SELECT sum(length(zstd)) FROM contents";
        let stored = (journal.database).run(|sql| sql.query_row(sum, [], |row| row.get(0)));
        assert!((4 << 20..5 << 20).contains::<i64>(&stored.unwrap()));
        assert!(journal.text(TextId::of(&text)).unwrap() == text);
    }
}
