//! The binary that an engine is started from.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use leasefs_host::sessions::Program;
use leasefs_mount::Disk;
use procfs::process::Process;

/// Kept open, so that a crashed engine is followed by its like whatever has been installed since.
pub struct Binary {
    file: File,
    pub path: PathBuf,
}

impl Binary {
    pub fn own() -> io::Result<Self> {
        Ok(Self {
            file: File::open("/proc/self/exe")?,
            path: env::current_exe()?,
        })
    }

    pub fn command(&self) -> Command {
        let (front, descriptor) = (std::process::id(), self.file.as_raw_fd());
        let mut command = Command::new(format!("/proc/{front}/fd/{descriptor}"));
        command.arg0(&self.path);
        command
    }
}

/// Where `leasefs restart` finds the installed binary.
pub struct Installation {
    started_from: PathBuf,
    mount_point: PathBuf,
    disk: Disk,
}

impl Installation {
    pub fn of_this_process(mount_point: &Path, disk: Disk) -> io::Result<Self> {
        Ok(Self {
            started_from: env::current_exe()?,
            mount_point: mount_point.to_owned(),
            disk,
        })
    }

    /// The binary that `thread` runs, if that is `leasefs restart` and could have done all that an
    /// engine can. Otherwise what is now at the path that the mount was started from.
    pub fn binary_for(
        &self,
        thread: u32,
        program: Option<&Program>,
    ) -> Result<Binary, (PathBuf, io::Error)> {
        let is_restart =
            |program: &Program| program.arguments.get(1).is_some_and(|it| it == "restart");
        let link = PathBuf::from(format!("/proc/{thread}/exe"));
        let callers = (program.is_some_and(is_restart) && has_our_rights(thread).unwrap_or(false))
            .then(|| fs::read_link(&link).ok());
        let (path, way) = match callers.flatten() {
            Some(path) => (path, link),
            None => (self.started_from.clone(), self.started_from.clone()),
        };
        // An engine that was run through the mount would keep it busy.
        let file = match path.strip_prefix(&self.mount_point) {
            Ok(inside) => self.disk.open_file(inside),
            Err(_) => File::open(way),
        };
        match file {
            Ok(file) => Ok(Binary { file, path }),
            Err(error) => Err((path, error)),
        }
    }
}

/// A sandboxed caller must not get its own code run outside its sandbox.
fn has_our_rights(thread: u32) -> Option<bool> {
    let describe = |id: u32| {
        let status = Process::new(id.try_into().ok()?).ok()?.status().ok()?;
        let place = |name| {
            let found = fs::metadata(format!("/proc/{id}/{name}")).ok()?;
            Some((found.dev(), found.ino()))
        };
        let places = [
            place("ns/mnt")?,
            place("ns/user")?,
            place("ns/net")?,
            place("root")?,
        ];
        let ids = [status.ruid, status.euid, status.rgid, status.egid];
        // Landlock needs `no_new_privs` too.
        let is_confined = status.seccomp.unwrap_or(0) != 0 || status.nonewprivs.unwrap_or(0) != 0;
        let label = fs::read(format!("/proc/{id}/attr/current")).ok();
        Some((
            (places, ids, status.groups, status.capeff, label),
            is_confined,
        ))
    };
    let ((theirs, is_confined), (ours, _)) = (describe(thread)?, describe(std::process::id())?);
    Some(theirs == ours && !is_confined)
}
