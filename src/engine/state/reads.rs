//! Which version of each file a session has read. It is written at every open, so it knows paths
//! by hash and versions by number, and nothing else.

use std::path::Path;

use jiff::Timestamp;
use leasefs_api::ids::{EntryId, SessionId};
use rustc_hash::FxHashMap;

const MOST_PER_FILE: usize = 32;
/// Past this many reads over all sessions, the session that has been quiet longest is forgotten.
/// It then counts as never having read anything, which is safe.
const MOST_IN_ALL: usize = 1_000_000;
const MOST_SESSIONS: usize = 4_096;

/// A session had a version of a file in hand. Versions are numbered by the journal entry that made
/// them; any later number before the file's next entry names the same version.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub version: EntryId,
    pub at: Timestamp,
}

/// A read as it is stored: the file's hash, the version and the second.
type Row = (u64, u64, i64);

#[derive(Default)]
struct Reader {
    /// The oldest stays: it is the copy that an agent is likeliest to be sitting on.
    first: FxHashMap<u64, Read>,
    later: FxHashMap<u64, Vec<Read>>,
    last_read: Timestamp,
}

impl Reader {
    /// Tells whether the version is new to this reader.
    fn note(&mut self, file: u64, read: Read) -> bool {
        self.last_read = read.at;
        let mut is_first = false;
        let first = self.first.entry(file).or_insert_with(|| {
            is_first = true;
            read
        });
        if first.version == read.version {
            first.at = read.at;
            return is_first;
        }
        let later = self.later.entry(file).or_default();
        let count = later.len();
        later.retain(|earlier| earlier.version != read.version);
        let is_new = later.len() == count;
        if later.len() >= MOST_PER_FILE {
            later.remove(0);
        }
        later.push(read);
        is_new
    }
}

#[derive(Default)]
pub struct Reads {
    /// Names the version of a file that has not changed since this engine's last checkpoint at its start.
    first_version: EntryId,
    latest: FxHashMap<u64, EntryId>,
    readers: FxHashMap<SessionId, Reader>,
    unstored: FxHashMap<SessionId, Vec<Row>>,
}

fn hash(path: &Path) -> u64 {
    xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_encoded_bytes())
}

impl Reads {
    /// `batches` are those that [`Reads::unstored`] gave, oldest first.
    pub fn new(first_version: EntryId, batches: &[Vec<u8>]) -> Self {
        let mut reads = Self {
            first_version,
            ..Self::default()
        };
        let decode = |batch: &Vec<u8>| postcard::from_bytes::<Vec<(SessionId, Vec<Row>)>>(batch);
        for (session, rows) in batches.iter().flat_map(decode).flatten() {
            let reader = reads.readers.entry(session).or_default();
            for (file, version, second) in rows {
                let (version, at) = (EntryId(version), Timestamp::from_second(second));
                let at = at.unwrap_or_default();
                reader.note(file, Read { version, at });
            }
        }
        reads
    }

    /// From now on, an open of the path gets this version.
    pub fn publish(&mut self, path: &Path, version: EntryId) {
        self.latest.insert(hash(path), version);
    }

    /// The version that an open of the path gets now.
    pub fn latest(&self, path: &Path) -> EntryId {
        (self.latest.get(&hash(path)).copied()).unwrap_or(self.first_version)
    }

    /// The last entry that the checkpoint covered, from which this engine started.
    pub fn before_restart(&self) -> EntryId {
        self.first_version
    }

    pub fn note(&mut self, session: &SessionId, path: &Path, read: Read) {
        let file = hash(path);
        let reader = self.readers.entry(session.clone()).or_default();
        if reader.note(file, read) {
            let rows = self.unstored.entry(session.clone()).or_default();
            rows.push((file, read.version.0, read.at.as_second()));
        }
    }

    /// Oldest first.
    pub fn of(&self, session: &SessionId, path: &Path) -> Vec<Read> {
        let (file, Some(reader)) = (hash(path), self.readers.get(session)) else {
            return Vec::new();
        };
        let later = reader.later.get(&file).into_iter().flatten();
        let mut reads: Vec<Read> = (reader.first.get(&file).into_iter().chain(later))
            .copied()
            .collect();
        reads.sort_by_key(|read| read.version);
        reads
    }

    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub fn unstored(&self) -> Vec<u8> {
        let batch: Vec<_> = self.unstored.iter().collect();
        let encoded = postcard::to_stdvec(&batch).ok();
        encoded.filter(|_| !batch.is_empty()).unwrap_or_default()
    }

    pub fn mark_stored(&mut self) {
        self.unstored.clear();
    }

    pub fn trim(&mut self) {
        let readers = &mut self.readers;
        let size = |reader: &Reader| reader.first.len() + 4 * reader.later.len();
        while readers.len() > MOST_SESSIONS
            || (readers.len() > 1 && readers.values().map(size).sum::<usize>() > MOST_IN_ALL)
        {
            let quietest = readers.iter().min_by_key(|(_, reader)| reader.last_read);
            let quietest = quietest.map(|(name, _)| name.clone());
            readers.remove(&quietest.unwrap_or_default());
        }
    }
}
