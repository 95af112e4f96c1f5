//! The work that was discarded from the page and may yet be brought back. The journal has its
//! texts; this list says which entries were one discard, and whose work that was.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};
use leasefs_api::Failure;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// As long as the journal keeps an entry.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize, Deserialize)]
pub struct Discard {
    /// The first and last entries of the journal that made it. The first is its id.
    pub entries: [u64; 2],
    pub at: Timestamp,
    pub session: String,
    pub files: usize,
}

pub struct Discards {
    folder: PathBuf,
    file: PathBuf,
    writing: Mutex<()>,
}

impl Discards {
    pub fn of(state_home: &Path, root: &Path) -> Self {
        let checkout = blake3::hash(root.as_os_str().as_bytes()).to_hex();
        let folder = state_home.join("discards");
        Self {
            file: folder.join(format!("{}.json", &checkout[..16])),
            folder,
            writing: Mutex::default(),
        }
    }

    /// Newest first.
    pub fn all(&self) -> Vec<Discard> {
        let stored = fs::read(&self.file).unwrap_or_default();
        let mut all: Vec<Discard> = serde_json::from_slice(&stored).unwrap_or_default();
        all.retain(|it| Timestamp::now().duration_since(it.at) < KEPT_FOR);
        all
    }

    pub fn get(&self, id: u64) -> Result<Discard, Failure> {
        let gone = "That has been brought back already. `leasefs drafts --replaced` lists all versions that are kept.";
        let found = self.all().into_iter().find(|it| it.entries[0] == id);
        found.ok_or_else(|| Failure::Denied(gone.to_owned()))
    }

    pub fn change(&self, change: impl FnOnce(&mut Vec<Discard>)) -> io::Result<()> {
        let _writing = self.writing.lock();
        let mut all = self.all();
        change(&mut all);
        let folder = leasefs_host::folders::private_folder(self.folder.clone())?;
        let new = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&new, serde_json::to_vec(&all)?)?;
        new.persist(&self.file)?;
        Ok(())
    }
}
