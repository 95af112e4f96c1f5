//! The real disk, repository and processes.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::FileMode;
use leasefs_engine::{Access, FileContent, Kind, Repository, Text, User, World, large_file};
use leasefs_host::checkouts::{Checkouts, WorkingTree};
use leasefs_host::policy::{self, Policy};
use leasefs_host::sessions::Process;
use leasefs_host::treatment;
use leasefs_mount::protocol::LARGEST_TEXT;
use leasefs_mount::{Disk, Treatment};
use rustix::fs::{AtFlags, Gid, Uid};

use super::paths::beneath;
use crate::link::Answerer;

pub struct RealWorld {
    /// The checkout's own folder.
    pub disk: Disk,
    pub tree: Arc<WorkingTree>,
    pub checkouts: Arc<Checkouts>,
    /// The mount's, whose policy governs every checkout in it.
    pub backing: PathBuf,
    /// Work on many files looks at the disk or at git for each, which shows that it goes on.
    pub answerer: Answerer,
}

impl RealWorld {
    /// False inside a nested checkout.
    fn is_own(&self, path: &Path, is_dir: bool) -> bool {
        let folder = path.parent().filter(|_| !is_dir).unwrap_or(path);
        let top = &self.tree.top;
        // One that has been moved or removed is still asked about its own files.
        let nearest = match top.parent() {
            Some(_) => self.checkouts.around(&beneath(top, folder)),
            None => self.checkouts.around(folder),
        };
        top.starts_with(&nearest.top)
    }
}

fn kind_of(kind: FileType) -> Kind {
    match kind {
        _ if kind.is_file() => Kind::File,
        _ if kind.is_dir() => Kind::Folder,
        _ if kind.is_symlink() => Kind::Symlink,
        _ => Kind::Special,
    }
}

fn unless_absent<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)
            ) =>
        {
            Ok(None)
        }
        found => found.map(Some),
    }
}

impl World for RealWorld {
    fn kind(&self, path: &Path) -> Option<Kind> {
        Some(kind_of(self.disk.metadata(path).ok()?.file_type()))
    }

    fn read(&self, path: &Path) -> io::Result<Option<FileContent>> {
        self.answerer.note_progress();
        let Some(metadata) = unless_absent(self.disk.metadata(path))? else {
            return Ok(None);
        };
        if metadata.is_symlink() {
            let target = unless_absent(fs::read_link(self.disk.proc_path().join(path)))?;
            return Ok(target
                .map(|it| FileContent::new(it.as_os_str().as_bytes().into(), FileMode::Symlink)));
        }
        let mut text = Text::default();
        if !metadata.is_file() {
            return Ok(None);
        } else if metadata.len() > 0 {
            let Some(file) = unless_absent(self.disk.open_file(path))? else {
                return Ok(None);
            };
            text = if metadata.len() > LARGEST_TEXT {
                large_file::stand_in(blake3::Hasher::new().update_reader(file)?.finalize())
            } else {
                let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
                // Through `take`, because a file's own `read_to_end` asks for its size again.
                file.take(u64::MAX).read_to_end(&mut bytes)?;
                large_file::of_bytes(bytes)
            };
        }
        Ok(Some(FileContent {
            text,
            mode: FileMode::of_permissions(metadata.mode()),
            permissions: Some(metadata.mode() & 0o7777),
        }))
    }

    fn size_and_permissions(&self, path: &Path) -> Option<(u64, u32)> {
        let file = self
            .disk
            .metadata(path)
            .ok()
            .filter(fs::Metadata::is_file)?;
        Some((file.len(), file.mode() & 0o7777))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        // Only a real folder is entered, since a symlink could lead back into the mount.
        if self.kind(folder) != Some(Kind::Folder) {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let entries = fs::read_dir(self.disk.proc_path().join(folder))?;
        entries
            .map(|entry| entry.and_then(|it| Ok((it.file_name(), kind_of(it.file_type()?)))))
            .collect()
    }

    fn allows(&self, user: User, path: &Path, access: Access) -> bool {
        // Only a mount by root lets other users in.
        if user.uid == 0 || !rustix::process::geteuid().is_root() {
            return true;
        }
        let (Ok(root), Some(nearest)) = (
            self.disk.open_file(Path::new("")),
            path.ancestors()
                .find(|it| self.kind(it).is_some_and(|kind| kind != Kind::Symlink)),
        ) else {
            return false;
        };
        let wanted = match access {
            Access::Read => rustix::fs::Access::READ_OK,
            Access::Write => rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK,
        };
        // A thread's ids are its own, so one that ends can become the user and ask the kernel.
        let ask = || {
            let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
            rustix::thread::set_thread_groups(&[])?;
            rustix::thread::set_thread_res_gid(gid, gid, gid)?;
            rustix::thread::set_thread_res_uid(uid, uid, uid)?;
            rustix::fs::accessat(
                &root,
                Path::new(".").join(nearest),
                wanted,
                AtFlags::empty(),
            )
        };
        std::thread::scope(|scope| scope.spawn(ask).join()).is_ok_and(|asked| asked.is_ok())
    }

    fn treatment(&self, path: &Path, is_dir: bool, policy: &Policy) -> Treatment {
        match self.is_own(path, is_dir) {
            true => treatment::treatment(path, is_dir, policy, &self.tree.ignores),
            false => Treatment::Free,
        }
    }

    fn is_leased(&self, path: &Path, policy: &Policy) -> bool {
        self.is_own(path, false)
            && treatment::is_leased(path, policy, &self.tree.ignores)
            && (self.tree.top.parent().is_none() || !policy.is_unleased(&self.tree.top.join(path)))
    }

    fn forget_rules(&self) {
        self.checkouts.forget_rules();
    }

    fn policy(&self) -> Result<Policy, String> {
        policy::load(&self.backing).map_err(|error| error.to_string())
    }

    fn is_alive(&self, process: Process) -> bool {
        process.is_alive()
    }

    fn repository(&self) -> Option<&dyn Repository> {
        self.answerer.note_progress();
        self.tree.repo.as_deref().map(|repo| repo as _)
    }
}
