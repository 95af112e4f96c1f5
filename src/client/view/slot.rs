//! The folder of one view, which one command at a time may use.
//!
//! ```text
//! lock       held by the leasefs command that has taken the view
//! running    held by its supervisor, which may outlive it
//! checkout   the checkout's path from the mount's root
//! tree/      the files
//! index      git's record of those files, out of the command's reach
//! scratch/   emptied for each leasefs command
//! ```

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use leasefs_host::views::{CHECKOUT, TREE};
use leasefs_host::workspace::VIEWS;

use crate::Client;
use crate::files::{self, Modified};

pub struct Slot {
    path: PathBuf,
    lock: File,
}

/// The folder that has this user's views of one mount.
pub fn own_folder(client: &Client) -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    client.mount_point().join(VIEWS).join(user.to_string())
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Slot {
    /// The first free one, since that is likely to have the newest build. Views at the checkout's path
    /// are kept apart from the others, whose ignored files name another path.
    pub fn take(client: &Client, is_at_checkouts_path: bool) -> io::Result<Self> {
        let checkout = client.root().strip_prefix(client.mount_point());
        let checkout = checkout.map_err(io::Error::other)?.as_os_str().as_bytes();
        let hash = blake3::hash(&[checkout, &[is_at_checkouts_path.into()]].concat()).to_hex();
        fs::create_dir_all(client.mount_point().join(VIEWS))?;
        let mut number = 0;
        loop {
            let path = own_folder(client).join(format!("{}-{number}", &hash[..8]));
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&path)?;
            if let Some(lock) = try_lock(&path.join("lock"))? {
                let slot = Self { path, lock };
                if let Some(running) = try_lock(&slot.running())? {
                    running.unlock()?;
                    fs::write(slot.path.join(CHECKOUT), checkout)?;
                    files::remove_all(&slot.scratch())?;
                    fs::create_dir(slot.scratch())?;
                    return Ok(slot);
                }
            }
            number += 1;
        }
    }

    /// Sets the files aside, to be deleted if they can be.
    pub fn start_over(&self) -> io::Result<()> {
        let aside = tempfile::TempDir::with_prefix_in("old-", &self.path)?;
        files::remove_all(&self.index())?;
        fs::rename(self.tree(), aside.path().join(TREE))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn tree(&self) -> PathBuf {
        self.path.join(TREE)
    }

    pub fn index(&self) -> PathBuf {
        self.path.join("index")
    }

    pub fn running(&self) -> PathBuf {
        self.path.join("running")
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    /// The time by the filesystem's clock, which can lag behind the system's.
    pub fn clock(&self) -> io::Result<Modified> {
        let facts = tempfile::NamedTempFile::new_in(self.scratch())?
            .as_file()
            .metadata()?;
        Ok((facts.ctime(), facts.ctime_nsec()))
    }
}

impl Drop for Slot {
    /// The mount would learn of a mere close too late for the next command to reuse the view.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
