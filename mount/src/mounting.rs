//! Starting a mount.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL};
use rustix::process::{Resource, Rlimit};

use crate::adapter::Adapter;
use crate::disk::{Disk, descriptor_path};
use crate::error::{MountError, Warning};
use crate::gate::Gate;
use crate::mount_table::{FILESYSTEM_NAME, MountState, resolve, state};
use crate::native;
use crate::pacer::Pacer;
use crate::volume::{Editor, Volume};

/// How long an unmount waits for saves that are landing.
const LAST_LANDINGS: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mount_point: PathBuf,
    /// Ignored folders to serve straight from the disk, where the mount has the privilege.
    pub native: Vec<PathBuf>,
}

/// A mount that is being served. Dropping it leaves it mounted.
pub struct Mounted {
    volume: Arc<Volume>,
    session: JoinHandle<io::Result<()>>,
    warnings: Vec<Warning>,
}

impl Mounted {
    pub fn editor(&self) -> Editor {
        Editor::new(&self.volume)
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Serves until the filesystem is unmounted.
    pub fn wait(self) -> io::Result<()> {
        let outcome = self.session.join();
        self.volume.workers.drain(LAST_LANDINGS);
        outcome.unwrap_or_else(|_| Err(io::Error::other("a filesystem thread panicked")))
    }
}

/// Serves `disk` at the mount point, which may be the folder itself.
pub fn mount(disk: Disk, gate: Arc<dyn Gate>, options: Options) -> Result<Mounted, MountError> {
    let mount_point = resolve(&options.mount_point);
    check(&disk, &mount_point)?;
    raise_descriptor_limit();
    let failed = |cause| explain(&mount_point, cause);
    let volume = Arc::new(Volume::new(disk, gate).map_err(failed)?);
    let pacer = Arc::new(Pacer::default());
    let adapter = Adapter::new(Arc::clone(&volume), Arc::clone(&pacer));
    let session = Session::new(adapter, &mount_point, &config()).map_err(failed)?;
    pacer.watch(session.as_fd().try_clone_to_owned().map_err(failed)?);
    volume
        .start(session.notifier(), &mount_point)
        .map_err(failed)?;
    let builder = thread::Builder::new().name("leasefs-session".into());
    let session = builder.spawn(|| session.run()).map_err(failed)?;
    let bind = |folder: &PathBuf| native::bind(&volume, &mount_point, folder).err();
    let mut warnings: Vec<_> = options.native.iter().filter_map(bind).collect();
    warnings.extend((!volume.is_watched()).then_some(Warning::Unwatched));
    Ok(Mounted {
        volume,
        session,
        warnings,
    })
}

fn config() -> Config {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName(FILESYSTEM_NAME.into()),
        MountOption::Subtype(FILESYSTEM_NAME.into()),
        MountOption::DefaultPermissions,
    ];
    // A mount by root must not hide the folder from its owner. The kernel checks permissions.
    if rustix::process::geteuid().is_root() {
        config.acl = SessionACL::All;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    config.n_threads = Some(cores.clamp(2, 8));
    config
}

fn check(disk: &Disk, mount_point: &Path) -> Result<(), MountError> {
    if state(mount_point) != MountState::NotMounted {
        return Err(MountError::AlreadyMounted(mount_point.to_owned()));
    }
    let source = fs::read_link(descriptor_path(disk.root()));
    if source.is_ok_and(|source| mount_point != source && mount_point.starts_with(source)) {
        return Err(MountError::InsideSource(mount_point.to_owned()));
    }
    match disk.metadata(Path::new("")) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Err(MountError::OldKernel),
        _ => Ok(()),
    }
}

fn explain(mount_point: &Path, cause: io::Error) -> MountError {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    match device.map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound) => MountError::NoDevice,
        Err(io::ErrorKind::PermissionDenied) => MountError::DeviceForbidden,
        _ if cause.kind() == io::ErrorKind::NotFound && mount_point.is_dir() => {
            MountError::NoFusermount
        }
        _ => MountError::Mount(mount_point.to_owned(), cause),
    }
}

/// The files that all programs have open in the mount count against this one process.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
    let current = maximum;
    // The mount also works under the lower limit.
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
