//! One SQLite file: opening, migrating, checkpointing, and setting it aside when it is damaged.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rusqlite_migration::{M, Migrations};

use super::turn::{Queue, Turn};
use crate::StoreError;

/// SQLite's own busy handler sleeps for up to 100 ms, though the lock is held for microseconds.
const BUSY_PAUSE: Duration = Duration::from_micros(200);
const BUSY_TRIES: i32 = 8000;
const WRITES_PER_CHECKPOINT: u32 = 256;
/// A writer checkpoints only if the background thread has fallen 32 MiB behind.
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = 33554432;";
/// Beside a database, this file asks the next mount to set it aside.
const DAMAGE_MARK: &str = "-damaged";

pub struct Schema {
    pub file: &'static str,
    /// Only ever appended to. Their number is the format version.
    pub migrations: &'static [&'static str],
    /// Tables small enough to verify at every mount.
    pub checked_tables: &'static [&'static str],
}

pub struct Database {
    connection: Connection,
    folder: PathBuf,
    path: PathBuf,
    schema: &'static Schema,
    queue: Queue,
    inode: u64,
    writes: u32,
    checkpointer: Option<Sender<()>>,
}

enum OpenError {
    Damaged,
    Newer(i64),
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for OpenError {
    fn from(error: rusqlite::Error) -> Self {
        if is_damage(&error) {
            Self::Damaged
        } else {
            Self::Sqlite(error)
        }
    }
}

impl Database {
    /// Also gives warnings for the user.
    pub fn open(folder: &Path, schema: &'static Schema) -> Result<(Self, Vec<String>), StoreError> {
        let path = folder.join(schema.file);
        let unusable = |error| folder_error(folder, &error);
        // Daemons that start together must not both migrate, or both set a file aside.
        let _turn = lock_folder(folder).map_err(unusable)?;

        let mut warnings = Vec::new();
        let mut opened = connect(&path, schema);
        if matches!(opened, Err(OpenError::Damaged)) {
            let kept = set_aside(&path).map_err(unusable)?;
            warnings.push(format!(
                "{} was damaged, so leasefs moved it to {} and started an empty one; \
                 the files of the repository are not affected",
                path.display(),
                kept.display()
            ));
            opened = connect(&path, schema);
        }
        let connection = opened.map_err(|error| match error {
            OpenError::Damaged => damaged(&path),
            OpenError::Sqlite(error) => explain(&path, &error),
            OpenError::Newer(version) => StoreError::Other(format!(
                "{} has format {version}, and this release of leasefs reads formats up to {}; \
                 upgrade leasefs, or set LEASEFS_HOME to another folder",
                path.display(),
                schema.migrations.len()
            )),
        })?;
        let database = Self {
            connection,
            inode: fs::metadata(&path).map_err(unusable)?.ino(),
            queue: Queue::new(folder),
            folder: folder.to_owned(),
            path,
            schema,
            writes: 0,
            checkpointer: None,
        };
        Ok((database, warnings))
    }

    /// One that lasts as long as this value, for simulations.
    pub fn in_memory(schema: &'static Schema) -> Result<Self, StoreError> {
        let path = PathBuf::from(":memory:");
        let connection = connect(&path, schema)
            .map_err(|_| StoreError::Other("cannot make a database in memory".to_owned()))?;
        Ok(Self {
            connection,
            inode: 0,
            queue: Queue::new(&path),
            folder: path.clone(),
            path,
            schema,
            writes: 0,
            checkpointer: Some(crossbeam_channel::bounded(0).0),
        })
    }

    /// Moves to the new file if another daemon set this one aside, so that a fleet never splits.
    /// Tells whether it did.
    pub fn follow_replacement(&mut self) -> Result<bool, StoreError> {
        let replaced = fs::metadata(&self.path).is_ok_and(|file| file.ino() != self.inode);
        if replaced {
            *self = Self::open(&self.folder, self.schema)?.0;
        }
        Ok(replaced)
    }

    /// Runs `work` on the connection. A failure rolls back any open transaction.
    pub fn run<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        work(&self.connection).map_err(|error| {
            self.roll_back();
            explain(&self.path, &error)
        })
    }

    /// Runs `work` in a write transaction of its own.
    pub fn write<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.begin("BEGIN IMMEDIATE")?;
        let value = self.run(work)?;
        self.commit()?;
        self.wrote();
        Ok(value)
    }

    /// Deleted rows linger in free pages and in the write-ahead log. This rewrites the file without them.
    pub fn scrub(&self) -> Result<(), StoreError> {
        self.run(|sql| sql.execute_batch("VACUUM"))?;
        let truncate = |sql: &Connection| {
            sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        };
        match self.run(truncate)? {
            true => Err(locked(&self.path)),
            false => Ok(()),
        }
    }

    /// For a file that several daemons write to.
    pub fn wait_for_turn(&mut self) -> Result<Turn, StoreError> {
        let turn = self
            .queue
            .wait()
            .map_err(|error| folder_error(&self.folder, &error))?;
        turn.ok_or_else(|| locked(&self.path))
    }

    /// Starts a transaction, dropping any that a panic left open.
    pub fn begin(&self, statement: &str) -> Result<(), StoreError> {
        self.roll_back();
        self.run(|sql| sql.prepare_cached(statement)?.execute([]).map(drop))
    }

    pub fn commit(&self) -> Result<(), StoreError> {
        self.run(|sql| sql.prepare_cached("COMMIT")?.execute([]).map(drop))
    }

    /// Counts a committed write. Checkpoints wait for the disk, so they run on another thread.
    pub fn wrote(&mut self) {
        self.writes += 1;
        if self.writes == WRITES_PER_CHECKPOINT {
            self.writes = 0;
            let start = || start_checkpointer(self.path.clone());
            let _ = self.checkpointer.get_or_insert_with(start).try_send(());
        }
    }

    pub fn free_space(&self) -> Option<u64> {
        free_space(&self.folder)
    }

    fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

fn lock_folder(folder: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // Not the folder itself, which the daemon may hold a lock on for as long as it runs.
    let lock = File::create(folder.join("opening.lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn connect(path: &Path, schema: &Schema) -> Result<Connection, OpenError> {
    if with_suffix(path, DAMAGE_MARK).exists() {
        return Err(OpenError::Damaged);
    }
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(|tries| {
        thread::sleep(BUSY_PAUSE);
        tries < BUSY_TRIES
    }))?;
    // Otherwise a statement with a bound LIMIT is compiled again at each use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(48);
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > schema.migrations.len() as i64 {
        return Err(OpenError::Newer(version));
    }
    connection.execute_batch(SETTINGS)?;
    let steps = schema.migrations.iter().map(|step| M::up(step)).collect();
    match Migrations::new(steps).to_latest(&mut connection) {
        Ok(()) => {}
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => return Err(err.into()),
        Err(_) => return Err(OpenError::Damaged),
    }
    for table in schema.checked_tables {
        let check = format!("PRAGMA quick_check({table})");
        if connection.query_row(&check, [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(OpenError::Damaged);
        }
    }
    Ok(connection)
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let stamp = Timestamp::now().as_millisecond();
    let kept = with_suffix(path, &format!(".damaged-{stamp}"));
    let unless_missing = |result: io::Result<()>| match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    };
    for suffix in ["-wal", "-shm", ""] {
        unless_missing(fs::rename(
            with_suffix(path, suffix),
            with_suffix(&kept, suffix),
        ))?;
    }
    unless_missing(fs::remove_file(with_suffix(path, DAMAGE_MARK)))?;
    Ok(kept)
}

/// Failures are ignored here: writers then checkpoint for themselves, and report what they meet.
fn start_checkpointer(path: PathBuf) -> Sender<()> {
    let (sender, requests) = crossbeam_channel::bounded(1);
    let _ = thread::Builder::new()
        .name("checkpoint".into())
        .spawn(move || {
            for () in requests {
                let _ = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
                    .and_then(|sql| sql.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
            }
        });
    sender
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Marks the file too, since the check at mount time reads only part of it.
fn damaged(path: &Path) -> StoreError {
    let _ = File::create(with_suffix(path, DAMAGE_MARK));
    StoreError::Other(format!(
        "{} is damaged; run `leasefs unmount` and `leasefs mount`, which sets it aside",
        path.display()
    ))
}

fn locked(path: &Path) -> StoreError {
    StoreError::Unreachable(format!(
        "another process keeps {} locked; resume or end any stopped leasefs daemon",
        path.display()
    ))
}

fn free_space(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder)
        .ok()
        .filter(|it| it.f_blocks > 0)?;
    let is_root = rustix::process::geteuid().is_root();
    Some(disk.f_frsize * if is_root { disk.f_bfree } else { disk.f_bavail })
}

fn explain(path: &Path, error: &rusqlite::Error) -> StoreError {
    // SQLite reports some writes to a full disk, such as to its shared index, as I/O errors.
    let no_room = || free_space(path.parent().unwrap_or(path)).is_some_and(|it| it < 64 << 10);
    match error.sqlite_error_code() {
        _ if is_damage(error) => damaged(path),
        Some(ErrorCode::DiskFull) => StoreError::Full,
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) if no_room() => StoreError::Full,
        Some(ErrorCode::DatabaseBusy) => locked(path),
        _ => StoreError::Other(format!(
            "cannot use {}: {error}; check its permissions, and that it is on a local disk",
            path.display()
        )),
    }
}

fn folder_error(folder: &Path, error: &io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreError::Full,
        _ => StoreError::Other(format!(
            "cannot keep state in {}: {error}; set LEASEFS_HOME to a folder that you can write to",
            folder.display()
        )),
    }
}
