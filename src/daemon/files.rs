//! The bounded cache of files that are being worked on, each behind its own lock.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::file::File;
use super::refuse::Stop;
use super::{Daemon, text};

const MOST_BYTES: usize = 64 << 20;

pub type Slot = Arc<Mutex<Option<File>>>;

struct Cached {
    slot: Slot,
    used: Instant,
    weight: usize,
    is_loaded: bool,
}

#[derive(Default)]
struct Cache {
    files: FxHashMap<PathBuf, Cached>,
    weight: usize,
    /// The weight after the last eviction, which files in use may have kept high.
    floor: usize,
}

#[derive(Default)]
pub struct Files {
    cache: Mutex<Cache>,
}

impl Files {
    /// The file stays in memory for as long as this is held.
    pub fn slot(&self, path: &Path) -> Slot {
        let files = &mut self.cache.lock().files;
        let fresh = || Cached {
            slot: Slot::default(),
            used: Instant::now(),
            weight: 0,
            is_loaded: false,
        };
        let cached = files.entry(path.to_owned()).or_insert_with(fresh);
        cached.used = Instant::now();
        Arc::clone(&cached.slot)
    }

    /// Drops what was too busy to drop when the limit was passed.
    pub fn trim(&self) {
        let mut cache = self.cache.lock();
        if cache.weight > MOST_BYTES {
            cache.evict();
        }
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.cache
            .lock()
            .files
            .get(path)
            .is_some_and(|cached| cached.is_loaded)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.cache.lock().files.keys().cloned().collect()
    }

    /// The next use reads the file afresh.
    pub fn forget(&self, path: &Path) {
        let slot = self
            .cache
            .lock()
            .files
            .get(path)
            .map(|cached| Arc::clone(&cached.slot));
        if let Some(slot) = slot {
            *slot.lock() = None;
            self.weigh(path, 0);
        }
    }

    fn weigh(&self, path: &Path, weight: usize) {
        let cache = &mut *self.cache.lock();
        if let Some(cached) = cache.files.get_mut(path) {
            cached.is_loaded = weight > 0;
            let weight = weight + path.as_os_str().len() + size_of::<Cached>() + size_of::<File>();
            cache.weight = cache.weight - cached.weight + weight;
            cached.weight = weight;
        }
        cache.floor = cache.floor.min(cache.weight);
        if cache.weight > MOST_BYTES.max(cache.floor + MOST_BYTES / 8) {
            cache.evict();
            cache.floor = cache.weight;
        }
    }
}

impl Cache {
    /// Gets well under the limit, from the files used longest ago. They are first lightened, since
    /// one that is dropped has to be parsed again.
    fn evict(&mut self) {
        let mut idle: Vec<(Instant, PathBuf)> = (self.files.iter())
            // Nobody else has the slot, so its lock is free.
            .filter(|(_, cached)| Arc::strong_count(&cached.slot) == 1)
            .map(|(path, cached)| (cached.used, path.clone()))
            .collect();
        idle.sort_unstable();
        for (_, path) in &idle {
            if self.weight <= MOST_BYTES / 4 * 3 {
                return;
            }
            if let Some(cached) = self.files.get_mut(path)
                && let Some(file) = &mut *cached.slot.lock()
            {
                let before = file.weight();
                file.lighten();
                let freed = before.saturating_sub(file.weight()).min(cached.weight);
                cached.weight -= freed;
                self.weight -= freed;
            }
        }
        for (_, path) in &idle {
            if self.weight <= MOST_BYTES / 8 * 7 {
                return;
            }
            let is_settled =
                |cached: &Cached| cached.slot.lock().as_ref().is_none_or(File::is_settled);
            if self.files.get(path).is_some_and(is_settled) {
                self.weight -= self.files.remove(path).map_or(0, |cached| cached.weight);
            }
        }
    }
}

impl Daemon {
    /// Runs `work` under the file's lock, on what is remembered of it.
    pub(super) fn with_file<R>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut File) -> Result<R, Stop>,
    ) -> Result<R, Stop> {
        let slot = self.files.slot(path);
        let mut guard = slot.lock();
        let file = match &mut *guard {
            Some(file) => file,
            empty => empty.insert(self.load(path)?),
        };
        let outcome = work(file);
        let weight = file.weight();
        drop(guard);
        self.files.weigh(path, weight);
        outcome
    }

    /// As `with_file`, after making sure that the disk still holds what is remembered.
    pub(super) fn with_fresh_file<R>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut File) -> Result<R, Stop>,
    ) -> Result<R, Stop> {
        self.with_file(path, |file| {
            self.catch_up(file)?;
            work(file)
        })
    }

    pub(super) fn text_on_disk(&self, path: &Path) -> io::Result<Option<text::Text>> {
        text::on_disk(&self.disk, path)
    }
}
