//! Which version of each file a session has opened. It is written at every open, so it knows paths
//! by hash and versions by number, and nothing else.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::sessions::{Identity, Origin};

const MOST_PER_FILE: usize = 32;
/// Past this many files over all sessions, the session that has been quiet longest is forgotten.
/// It then counts as never having read anything, which is safe.
const MOST_IN_ALL: usize = 1_000_000;
const MOST_SESSIONS: usize = 4_096;
const REINTRODUCE_AFTER: Duration = Duration::from_secs(30);

/// A session had a version of a file in hand. Versions are numbered by the history entry that made
/// them; any later number before the file's next entry names the same version.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub version: u64,
    pub at: Instant,
}

struct Reader {
    /// Files that had not changed since the mount, with the second of the last open.
    untouched: FxHashMap<u64, u32>,
    changed: FxHashMap<u64, Vec<Sighting>>,
    introduced: Option<Instant>,
    last_open: Instant,
}

#[derive(Default)]
struct Table {
    latest: FxHashMap<u64, u64>,
    newest: u64,
    /// Versions that are being put in place. An open at that moment may get either.
    incoming: FxHashMap<u64, u64>,
    readers: FxHashMap<String, Reader>,
    /// Agents whose reading shows that they are there, until the ledger is told.
    arrivals: Vec<Arc<Identity>>,
}

pub struct Reads {
    /// The last history entry from before this daemon started.
    first_version: u64,
    started: Instant,
    table: Mutex<Table>,
}

fn hash(path: &Path) -> u64 {
    xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_encoded_bytes())
}

impl Reads {
    pub fn new(first_version: u64) -> Self {
        Self {
            first_version,
            started: Instant::now(),
            table: Mutex::default(),
        }
    }

    /// From now on, an open of the path gets this version.
    pub fn publish(&self, path: &Path, version: u64) {
        let (file, mut table) = (hash(path), self.table.lock());
        table.incoming.remove(&file);
        table.latest.insert(file, version);
        table.newest = table.newest.max(version);
    }

    /// The last version of any file.
    pub fn newest(&self) -> u64 {
        self.table.lock().newest.max(self.first_version)
    }

    /// A version is about to land, or with `None`, is not after all.
    pub fn expect(&self, path: &Path, version: Option<u64>) {
        let incoming = &mut self.table.lock().incoming;
        match version {
            Some(version) => incoming.insert(hash(path), version),
            None => incoming.remove(&hash(path)),
        };
    }

    pub fn opened(&self, who: &Arc<Identity>, path: &Path) {
        let (file, now) = (hash(path), Instant::now());
        let table = &mut *self.table.lock();
        if !table.readers.contains_key(&*who.session) {
            let reader = Reader {
                untouched: FxHashMap::default(),
                changed: FxHashMap::default(),
                introduced: None,
                last_open: now,
            };
            table.readers.insert(who.session.to_string(), reader);
        }
        let Some(reader) = table.readers.get_mut(&*who.session) else {
            return;
        };
        reader.last_open = now;
        if matches!(who.origin, Origin::Named | Origin::Agent)
            && reader
                .introduced
                .is_none_or(|at| now - at > REINTRODUCE_AFTER)
        {
            reader.introduced = Some(now);
            table.arrivals.push(Arc::clone(who));
        }
        let latest = table.latest.get(&file);
        if latest.is_none() {
            reader
                .untouched
                .insert(file, (now - self.started).as_secs() as u32);
        }
        for &version in latest.into_iter().chain(table.incoming.get(&file)) {
            let seen = reader.changed.entry(file).or_default();
            seen.retain(|earlier| earlier.version != version);
            if seen.len() >= MOST_PER_FILE {
                // The oldest stays: it is the copy that an agent is likeliest to be sitting on.
                seen.remove(1);
            }
            seen.push(Sighting { version, at: now });
        }
    }

    /// Oldest first.
    pub fn sightings(&self, session: &str, path: &Path) -> Vec<Sighting> {
        let (file, table) = (hash(path), self.table.lock());
        let Some(reader) = table.readers.get(session) else {
            return Vec::new();
        };
        let first = reader.untouched.get(&file).map(|second| Sighting {
            version: self.first_version,
            at: self.started + Duration::from_secs(u64::from(*second)),
        });
        first
            .into_iter()
            .chain(reader.changed.get(&file).into_iter().flatten().copied())
            .collect()
    }

    pub fn take_arrivals(&self) -> Vec<Arc<Identity>> {
        std::mem::take(&mut self.table.lock().arrivals)
    }

    pub fn forget(&self, session: &str) {
        let mut table = self.table.lock();
        table.readers.remove(session);
        table.arrivals.retain(|who| *who.session != *session);
    }

    pub fn trim(&self) {
        let readers = &mut self.table.lock().readers;
        let size = |reader: &Reader| reader.untouched.len() + 4 * reader.changed.len();
        while readers.len() > MOST_SESSIONS
            || (readers.len() > 1 && readers.values().map(size).sum::<usize>() > MOST_IN_ALL)
        {
            let quietest = readers
                .iter()
                .min_by_key(|(_, reader)| reader.last_open)
                .map(|(name, _)| name.clone());
            readers.remove(&quietest.unwrap_or_default());
        }
    }
}
