//! The bounded cache of parsed files. Whatever it drops can be read back from the journal.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::parsed_file::ParsedFile;

const MOST_BYTES: usize = 32 << 20;

struct Cached {
    file: ParsedFile,
    /// When it was last used, by `ParsedFiles::uses`.
    used: u64,
    weight: usize,
}

#[derive(Default)]
pub struct ParsedFiles {
    cached: FxHashMap<PathBuf, Cached>,
    uses: u64,
    weight: usize,
    /// Handed out since they were last weighed.
    unweighed: Vec<PathBuf>,
}

impl ParsedFiles {
    pub fn peek(&self, path: &Path) -> Option<&ParsedFile> {
        self.cached.get(path).map(|cached| &cached.file)
    }

    pub fn get(&mut self, path: &Path) -> Option<&mut ParsedFile> {
        let cached = self.cached.get_mut(path)?;
        self.uses += 1;
        cached.used = self.uses;
        if self.unweighed.last().is_none_or(|last| last != path) {
            self.unweighed.push(path.to_owned());
        }
        Some(&mut cached.file)
    }

    pub fn insert(&mut self, path: &Path, file: ParsedFile) {
        self.forget(path);
        self.trim();
        let (used, weight) = (0, 0);
        (self.cached).insert(path.to_owned(), Cached { file, used, weight });
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.cached.keys().cloned().collect()
    }

    pub fn forget(&mut self, path: &Path) {
        self.weight -= self.cached.remove(path).map_or(0, |cached| cached.weight);
    }

    /// Once over the limit, gets well under it, from the files used longest ago. They are first
    /// lightened, since one that is dropped has to be parsed again.
    pub fn trim(&mut self) {
        for path in std::mem::take(&mut self.unweighed) {
            self.change(&path, |_| ());
        }
        if self.weight <= MOST_BYTES {
            return;
        }
        let by_use = |(path, cached): (&PathBuf, &Cached)| (cached.used, path.clone());
        let mut idle: Vec<(u64, PathBuf)> = self.cached.iter().map(by_use).collect();
        idle.sort_unstable();
        idle.pop();
        for (_, path) in &idle {
            if self.weight > MOST_BYTES / 4 * 3 {
                self.change(path, ParsedFile::lighten);
            }
        }
        for (_, path) in &idle {
            if self.weight > MOST_BYTES / 4 * 3 {
                self.forget(path);
            }
        }
    }

    fn change(&mut self, path: &Path, change: impl FnOnce(&mut ParsedFile)) {
        if let Some(cached) = self.cached.get_mut(path) {
            change(&mut cached.file);
            let weight = cached.file.weight();
            self.weight = self.weight - cached.weight + weight;
            cached.weight = weight;
        }
    }
}
