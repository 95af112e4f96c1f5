//! The owner and mode of new files, which the front makes on others' behalf.

use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, Gid, Mode, Stat, Uid};

use crate::disk::descriptor_path;
use crate::process;

/// Who creates a file, and the mode that they ask for.
#[derive(Clone, Copy)]
pub struct Maker {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub umask: u32,
}

#[derive(Clone, Copy)]
pub struct Owners {
    /// Only root serves other users.
    pub is_root: bool,
    umask: u32,
}

impl Owners {
    pub fn of_this_process() -> Owners {
        Owners {
            is_root: rustix::process::geteuid().is_root(),
            umask: process::own_umask(),
        }
    }

    /// Calls `create` with a mode, and gives the new inode the owner and mode that it would have had
    /// if its maker had created it.
    pub fn create(
        self,
        maker: Maker,
        folder: &File,
        create: impl FnOnce(u32) -> io::Result<File>,
    ) -> io::Result<(File, Stat)> {
        // A folder's default access list takes the place of any umask.
        let (umask, own_umask) = if self.is_root && has_default_access_list(folder) {
            (0, 0)
        } else {
            (maker.umask, self.umask)
        };
        let mode = maker.mode & !umask;
        let new = create(mode)?;
        let mut stat = rustix::fs::fstat(&new)?;
        let mut lost = mode & own_umask;
        let is_foreign = self.is_root && (stat.st_uid, stat.st_gid) != (maker.uid, maker.gid);
        if is_foreign {
            let inherits_group = rustix::fs::fstat(folder)?.st_mode & libc::S_ISGID != 0;
            let owner = Some(Uid::from_raw(maker.uid));
            let group = (!inherits_group).then(|| Gid::from_raw(maker.gid));
            rustix::fs::chownat(&new, "", owner, group, AtFlags::EMPTY_PATH)?;
            lost |= stat.st_mode & (libc::S_ISUID | libc::S_ISGID);
        }
        if lost != 0 {
            let mode = Mode::from_raw_mode(stat.st_mode | lost);
            rustix::fs::chmod(descriptor_path(&new), mode)?;
        }
        if is_foreign || lost != 0 {
            stat = rustix::fs::fstat(&new)?;
        }
        Ok((new, stat))
    }

    /// A front that runs as root must not leave files that the folder's owner cannot change.
    pub fn inherit(self, folder: &File, new: &File) -> io::Result<()> {
        if self.is_root {
            let stat = rustix::fs::fstat(folder)?;
            let (owner, group) = (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
            rustix::fs::chownat(new, "", Some(owner), Some(group), AtFlags::EMPTY_PATH)?;
        }
        Ok(())
    }
}

fn has_default_access_list(folder: &File) -> bool {
    let name = "system.posix_acl_default";
    rustix::fs::getxattr(descriptor_path(folder), name, &mut [0u8; 0]).is_ok()
}
