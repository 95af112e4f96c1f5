//! Ignored folders that are bound over the mount, so that their I/O never reaches FUSE.

use std::io;
use std::path::Path;

use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
use rustix::mount::{MoveMountFlags, OpenTreeFlags};

use crate::effects::{Effects, is_plain};
use crate::error::Warning;

/// Serves `folder` straight from the disk, creating it if need be. The mount must be running.
pub fn bind(effects: &Effects, mount_point: &Path, folder: &Path) -> Result<(), Warning> {
    if !is_plain(folder) || effects.keeper.is_governed_folder(folder) {
        return Err(Warning::NativeGoverned(folder.to_owned()));
    }
    attach(effects, mount_point, folder).map_err(|cause| match Errno::from_io_error(&cause) {
        Some(Errno::PERM) => Warning::NativeForbidden(folder.to_owned()),
        _ => Warning::NativeFailed(folder.to_owned(), cause),
    })
}

fn attach(effects: &Effects, mount_point: &Path, folder: &Path) -> io::Result<()> {
    let clone = |source| {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        rustix::mount::open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH)
    };
    let open = |path| (effects.tree.disk).open_with(path, OFlags::PATH | OFlags::DIRECTORY);
    // Without the privilege, no folder should be left behind.
    clone(open(Path::new(""))?)?;
    effects.make_folders(folder)?;
    let (bound, target) = (clone(open(folder)?)?, mount_point.join(folder));
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    Ok(rustix::mount::move_mount(bound, "", CWD, target, flags)?)
}
