//! Finding leasefs mounts, and ending them.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use procfs::process::MountInfo;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use crate::disk::descriptor_path;
use crate::error::MountError;
use crate::wait::poll;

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
    let ours = mounts()?.into_iter().filter(|mount| mount.is_leasefs);
    Ok(ours.map(|mount| mount.point).collect())
}

pub fn is_fuse_device(major: u32, minor: u32) -> io::Result<bool> {
    let device = format!("{major}:{minor}");
    Ok(mounts()?
        .iter()
        .any(|mount| mount.is_fuse && mount.device == device))
}

/// Unmounts, directly or through `fusermount3`. A `lazy` unmount succeeds even when it is busy.
pub fn unmount(mount_point: &Path, lazy: bool) -> Result<(), MountError> {
    let mount_point = resolve(mount_point);
    if mount_points().is_ok_and(|points| !points.contains(&mount_point)) {
        return Err(MountError::NotMounted(mount_point));
    }
    if !lazy {
        for folder in native_folders(&mount_point) {
            unmount_once(&folder, false)?;
        }
    }
    let is_done = |outcome: &Result<(), MountError>| !matches!(outcome, Err(MountError::Busy(_)));
    let attempt = || Some(unmount_once(&mount_point, lazy)).filter(is_done);
    poll(BUSY_PATIENCE, BUSY_PATIENCE / 15, attempt).unwrap_or(Err(MountError::Busy(mount_point)))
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

/// A line of `mountinfo`.
#[derive(Debug)]
struct Mount {
    /// The folder of its filesystem that it shows.
    shows: PathBuf,
    point: PathBuf,
    /// As `major:minor`.
    device: String,
    is_fuse: bool,
    is_leasefs: bool,
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Mount> {
        // The library takes only UTF-8, and leaves the kernel's escapes in. So other bytes go in as escapes.
        let escape = |byte: &u8| match byte {
            0..0x80 => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let mount = MountInfo::from_line(&line.iter().map(escape).collect::<String>()).ok()?;
        let is_fuse = mount.fs_type.starts_with("fuse");
        Some(Mount {
            device: mount.majmin,
            is_fuse,
            shows: unescape(mount.root.as_bytes()),
            point: unescape(mount.mount_point.as_os_str().as_bytes()),
            is_leasefs: is_fuse && mount.mount_source.as_deref() == Some(FILESYSTEM_NAME),
        })
    }

    /// Whether it shows a folder of the disk at that folder's own place below `root`.
    fn is_native_folder_of(&self, root: &Path) -> bool {
        let folder = self.point.strip_prefix(root);
        self.point != root && folder.is_ok_and(|folder| self.shows.ends_with(folder))
    }
}

fn mounts() -> io::Result<Vec<Mount>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|byte| *byte == b'\n');
    let lines = lines.filter(|line| !line.is_empty());
    Ok(lines.filter_map(Mount::parse).collect())
}

/// The mounts that came after the one at `mount_point` and serve its folders, last first.
pub fn native_folders(mount_point: &Path) -> Vec<PathBuf> {
    let newest_first = mounts().unwrap_or_default().into_iter().rev();
    let later = newest_first.take_while(|mount| mount.point != mount_point);
    let native = later.filter(|mount| mount.is_native_folder_of(mount_point));
    native.map(|mount| mount.point).collect()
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
        let ours = Mount::parse(ours).unwrap();
        assert!(ours.is_leasefs && ours.point == Path::new("/a b\nc"));
        let raw = Mount::parse(b"40 30 0:50 / /\xff rw - fuse.leasefs leasefs rw").unwrap();
        assert_eq!(raw.point.as_os_str().as_bytes(), b"/\xff");
        let other = Mount::parse(b"41 30 0:51 / /d rw - fuse.sshfs host: rw");
        assert!(!other.unwrap().is_leasefs);
    }
}
