//! Which folder a command means, and how to ask a mount that may be dead or hung.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::{Failure, Request, Status, shell_word};
use leasefs_client::{Client, working_directory};
use rustix::fs::{Mode, OFlags};

const ANSWER_PATIENCE: Duration = Duration::from_secs(3);

/// The canonical path, as far as it exists.
pub fn resolve(path: &Path) -> Result<PathBuf, Failure> {
    let absolute = if path.is_absolute() {
        path.to_owned()
    } else {
        working_directory()?.join(path)
    };
    let absolute: PathBuf = absolute.components().collect();
    let resolved = absolute.ancestors().find_map(|known| {
        let handle = rustix::fs::open(known, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut path = fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()?;
        path.extend(absolute.strip_prefix(known).ok()?);
        Some(path)
    });
    Ok(resolved.unwrap_or(absolute))
}

pub fn mount_points() -> Result<Vec<PathBuf>, Failure> {
    leasefs_mount::mount_points().map_err(|error| {
        Failure::Error(format!(
            "cannot read the table of mounts: {error}; leasefs needs /proc to be mounted"
        ))
    })
}

/// The nearest leasefs mount at or above a canonical path.
pub fn enclosing_mount(folder: &Path) -> Result<Option<PathBuf>, Failure> {
    let around = mount_points()?.into_iter();
    Ok(around.filter(|point| folder.starts_with(point)).max())
}

/// The nearest checkout or mount at or above a canonical path, or else the folder itself.
pub fn repository_around(folder: &Path) -> Result<PathBuf, Failure> {
    let mount = enclosing_mount(folder)?;
    let is_root = |above: &&Path| mount.as_deref() == Some(above) || above.join(".git").exists();
    Ok(folder
        .ancestors()
        .find(is_root)
        .unwrap_or(folder)
        .to_owned())
}

/// Asks something of a mount, and gives `None` if it hangs.
pub fn probe<T: Send + 'static>(mount_point: &Path, question: fn(&Path) -> T) -> Option<T> {
    let (sender, answer) = crossbeam_channel::bounded(1);
    let mount_point = mount_point.to_owned();
    std::thread::spawn(move || sender.send(question(&mount_point)).is_ok());
    answer.recv_timeout(ANSWER_PATIENCE).ok()
}

/// Without the lists of leases, zones and work.
pub fn status_of(mount_point: &Path) -> Result<Status, Failure> {
    Client::find_from(mount_point)?.ask(Request::BriefStatus)
}

/// The status of `folder`, if a mount further up governs it as a checkout of its own.
pub fn nested_checkout(folder: &Path) -> Result<Option<Status>, Failure> {
    let is_inside = enclosing_mount(folder)?.is_some_and(|point| point != folder);
    let status = is_inside.then(|| probe(folder, status_of)?.ok()).flatten();
    Ok(status.filter(|status| *status.mount.root == *folder))
}

/// A path as part of a command that the user may paste.
pub fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}
