//! Why mounting or unmounting failed, and what to do about it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum MountError {
    #[error(
        "there is no /dev/fuse; run `sudo modprobe fuse`, or start the container with \
         `--device /dev/fuse --cap-add SYS_ADMIN`"
    )]
    NoDevice,
    #[error("this user may not open /dev/fuse; run `sudo chmod 666 /dev/fuse`, its usual mode")]
    DeviceForbidden,
    #[error("fusermount3 is not installed; install the `fuse3` package")]
    NoFusermount,
    #[error(
        "fusermount3 may not mount at {0}, probably because its AppArmor profile allows only folders \
         below your home, /mnt, /media, /run/user and /tmp. Mount there (`--at`), or add these two \
         lines to /etc/apparmor.d/local/fusermount3 and run \
         `sudo apparmor_parser -r /etc/apparmor.d/fusermount3`:\n  \
         mount fstype=fuse.leasefs -> \"{0}/\",\n  umount \"{0}/\","
    )]
    Confined(PathBuf),
    #[error("this system does not offer openat2; leasefs needs Linux 5.9 or newer")]
    OldKernel,
    #[error("{0} is inside the folder that it would serve; choose a mount point outside it")]
    InsideSource(PathBuf),
    #[error("{0} is already mounted; run `leasefs unmount` on it first")]
    AlreadyMounted(PathBuf),
    #[error("{0} is not a leasefs mount")]
    NotMounted(PathBuf),
    #[error(
        "{0} is in use; close the files that are open in it and `cd` out of it, then try again"
    )]
    Busy(PathBuf),
    #[error("cannot mount at {0}: {1}")]
    Mount(PathBuf, io::Error),
    #[error("cannot unmount {0}: {1}")]
    Unmount(PathBuf, io::Error),
}

/// Something that a running mount does less well than it could.
#[derive(Debug, thiserror::Error)]
pub enum Warning {
    #[error(
        "this system cannot watch the folder (fanotify), so writes that go round the mount are not \
         logged and reads are slower; use Linux 5.13 or newer and a local filesystem"
    )]
    Unwatched,
    #[error(
        "this folder is shared with another machine or filesystem, whose changes raise no event; they \
         show within a second or two, are not judged, and reads are slower"
    )]
    Shared,
    #[error("{0} is not served natively, because files in it are governed; have git ignore it")]
    NativeGoverned(PathBuf),
    #[error("{0} is not served natively, which takes root; it works as any ignored folder does")]
    NativeForbidden(PathBuf),
    #[error("{0} is not served natively: {1}")]
    NativeFailed(PathBuf, io::Error),
}
