//! Finding leasefs mounts, and ending them.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use crate::disk::descriptor_path;
use crate::error::MountError;

pub(crate) const FILESYSTEM_NAME: &str = "leasefs";
/// The daemon itself uses the mount for a moment after each save, to wake file watchers.
const BUSY_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MountState {
    NotMounted,
    Live,
    /// Still mounted, but its daemon is gone.
    Dead,
}

pub fn state(mount_point: &Path) -> MountState {
    let mount_point = resolve(mount_point);
    if !mount_points().is_ok_and(|points| points.contains(&mount_point)) {
        return MountState::NotMounted;
    }
    // Unlike `stat`, this is never answered from the kernel's cache.
    match rustix::fs::statfs(&mount_point) {
        Err(Errno::NOTCONN | Errno::CONNABORTED) => MountState::Dead,
        _ => MountState::Live,
    }
}

/// Every leasefs mount that this process can see, dead ones too.
pub fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|byte| *byte == b'\n');
    Ok(lines.filter_map(leasefs_mount_point).collect())
}

/// Unmounts, directly or through `fusermount3`. A `lazy` unmount succeeds even when it is busy.
pub fn unmount(mount_point: &Path, lazy: bool) -> Result<(), MountError> {
    let mount_point = resolve(mount_point);
    if mount_points().is_ok_and(|points| !points.contains(&mount_point)) {
        return Err(MountError::NotMounted(mount_point));
    }
    let start = Instant::now();
    loop {
        match unmount_once(&mount_point, lazy) {
            Err(MountError::Busy(_)) if start.elapsed() < BUSY_PATIENCE => {
                sleep(BUSY_PATIENCE / 15);
            }
            outcome => return outcome,
        }
    }
}

fn unmount_once(mount_point: &Path, lazy: bool) -> Result<(), MountError> {
    let mut flags = UnmountFlags::NOFOLLOW;
    flags.set(UnmountFlags::DETACH, lazy);
    match rustix::mount::unmount(mount_point, flags) {
        Ok(()) => Ok(()),
        Err(Errno::PERM) => unmount_with_helper(mount_point, lazy),
        Err(Errno::BUSY) => Err(MountError::Busy(mount_point.to_owned())),
        Err(errno) => Err(MountError::Unmount(mount_point.to_owned(), errno.into())),
    }
}

fn unmount_with_helper(mount_point: &Path, lazy: bool) -> Result<(), MountError> {
    let output = Command::new("fusermount3")
        .args([if lazy { "-uz" } else { "-u" }, "--"])
        .arg(mount_point)
        .env("LC_ALL", "C")
        .output();
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => MountError::NoFusermount,
        _ => MountError::Unmount(mount_point.to_owned(), error),
    })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        Ok(())
    } else if complaint.trim_end().ends_with("busy") {
        Err(MountError::Busy(mount_point.to_owned()))
    } else {
        let cause = io::Error::other(complaint.trim());
        Err(MountError::Unmount(mount_point.to_owned(), cause))
    }
}

/// The canonical path, found without asking the filesystem there, which may be dead.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    rustix::fs::open(&absolute, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .ok()
        .and_then(|handle| fs::read_link(descriptor_path(&handle)).ok())
        .unwrap_or(absolute)
}

fn leasefs_mount_point(line: &[u8]) -> Option<PathBuf> {
    let mut fields = line.split(|byte| *byte == b' ');
    let mount_point = fields.nth(4)?;
    let mut described = fields.skip_while(|field| *field != b"-").skip(1);
    let (kind, source) = (described.next()?, described.next()?);
    (kind.starts_with(b"fuse") && source == FILESYSTEM_NAME.as_bytes())
        .then(|| unescape(mount_point))
}

/// Undoes the kernel's `\040` escapes.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at(piece.len().min(3));
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(octal), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leasefs_mounts_are_listed_and_escapes_are_undone() {
        let ours = br"40 30 0:50 / /a\040b\012c rw shared:1 - fuse.leasefs leasefs rw";
        assert_eq!(leasefs_mount_point(ours), Some("/a b\nc".into()));
        assert_eq!(
            leasefs_mount_point(b"41 30 0:51 / /d rw - fuse.sshfs host: rw"),
            None
        );
    }
}
