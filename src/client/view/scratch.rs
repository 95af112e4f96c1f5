//! Where views keep their files, and how those go when a view ends, by whatever means.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use leasefs_host::folders::{private_folder, state_home};
use tempfile::TempDir;

const PREFIX: &str = "scratch-";
/// Waits for the end of its input, which comes when we exit or are killed. An overlay leaves
/// folders that even their owner may not read.
const CLEAR_AWAY: &str =
    r#"trap '' HUP INT TERM; read -r _; rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }"#;

pub fn name(tree: &Path) -> String {
    blake3::hash(tree.as_os_str().as_bytes()).to_hex()[..16].to_owned()
}

/// The folder for one checkout's views: with leasefs's state, or where a sandbox keeps that
/// read-only, with the temporary files.
pub fn home(tree: &Path) -> io::Result<PathBuf> {
    let usable = |parent: PathBuf| {
        let home = private_folder(parent.join(name(tree)))?;
        File::create(home.join("lock")).map(|_| home)
    };
    state_home()
        .and_then(|state| usable(state.join("views")))
        .or_else(|_| {
            let me = rustix::process::geteuid().as_raw();
            let parent = env::temp_dir().join(format!("leasefs-views-{me}"));
            private_folder(parent.clone())?;
            if fs::symlink_metadata(&parent)?.uid() != me {
                return Err(io::Error::other(format!(
                    "{} is another user's",
                    parent.display()
                )));
            }
            usable(parent)
        })
}

/// Held while folders in `home` are made, chosen or removed.
pub fn lock(home: &Path) -> io::Result<File> {
    let lock = File::create(home.join("lock"))?;
    lock.lock().map(|()| lock)
}

/// Keeps [`remove_unused`] off a folder.
pub fn mark_used(folder: &Path) -> io::Result<File> {
    let mark = File::open(folder)?;
    mark.lock_shared().map(|()| mark)
}

pub fn remove_unused(home: &Path, prefix: &str) -> io::Result<()> {
    for entry in fs::read_dir(home)? {
        let entry = entry?;
        if entry.file_name().as_bytes().starts_with(prefix.as_bytes())
            && File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok())
        {
            // An overlay's own folder is empty, and cannot be read.
            let _ = fs::remove_dir(entry.path().join("layers/0/work/work"));
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

pub struct Scratch {
    path: PathBuf,
    cleaner: Child,
    _mark: File,
}

impl Scratch {
    pub fn make(home: &Path) -> io::Result<Self> {
        let _lock = lock(home)?;
        // These outlived their cleaner, as after a power cut.
        remove_unused(home, PREFIX)?;
        let path = TempDir::with_prefix_in(PREFIX, home)?.keep();
        let cleaner = Command::new("/bin/sh")
            .args(["-c", CLEAR_AWAY])
            .arg(&path)
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let _mark = mark_used(&path)?;
        Ok(Self {
            path,
            cleaner,
            _mark,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.cleaner.wait();
    }
}
