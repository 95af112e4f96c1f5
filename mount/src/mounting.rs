//! Starting a mount.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL};
use rustix::fs::CWD;
use rustix::process::{Resource, Rlimit};

use crate::adapter::Adapter;
use crate::busy_poll::BusyPoll;
use crate::bypass::Bypasses;
use crate::caller::Caller;
use crate::disk::{Disk, descriptor_path, device_at};
use crate::effects::Effects;
use crate::error::{MountError, Warning};
use crate::gate::Gate;
use crate::gatekeeper::Gatekeeper;
use crate::landing::Lander;
use crate::mount_table::{FILESYSTEM_NAME, MountState, resolve, state};
use crate::native;
use crate::ops::Operations;
use crate::owners::Owners;
use crate::protocol::Request;
use crate::shared::Workspaces;
use crate::tree::Tree;
use crate::workers::Workers;

const APPARMOR_PROFILE: &str = "/etc/apparmor.d/fusermount3";
const APPARMOR_SWITCH: &str = "/sys/module/apparmor/parameters/enabled";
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
    effects: Arc<Effects>,
    workers: Arc<Workers>,
    _bypasses: Arc<Bypasses>,
    session: JoinHandle<io::Result<()>>,
    warnings: Vec<Warning>,
}

/// Lets the gate change files when no program has asked it anything.
#[derive(Clone)]
pub struct RestoreFiles(Arc<Effects>);

impl RestoreFiles {
    /// Asks `Request::RestoreFiles`, and carries out the answer.
    pub fn run(&self) -> io::Result<()> {
        self.0
            .request(&Caller::nobody(), &Request::RestoreFiles)
            .map(drop)
    }
}

impl Mounted {
    pub fn chores(&self) -> RestoreFiles {
        RestoreFiles(Arc::clone(&self.effects))
    }

    pub fn workspaces(&self) -> Workspaces {
        Workspaces {
            tree: Arc::clone(&self.effects.tree),
            keeper: Arc::clone(&self.effects.keeper),
        }
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Serves until the filesystem is unmounted.
    pub fn wait(self) -> io::Result<()> {
        let outcome = self.session.join();
        self.workers.drain(LAST_LANDINGS);
        outcome.unwrap_or_else(|_| Err(io::Error::other("a filesystem thread panicked")))
    }
}

/// Serves `disk` at the mount point, which may be the folder itself.
pub fn mount(disk: Disk, gate: Arc<dyn Gate>, options: Options) -> Result<Mounted, MountError> {
    let mount_point = resolve(&options.mount_point);
    check(&disk, &mount_point)?;
    raise_descriptor_limit();
    let mut mounted =
        start(disk, gate, &mount_point).map_err(|cause| explain(&mount_point, cause))?;
    let bind = |folder: &PathBuf| native::bind(&mounted.effects, &mount_point, folder).err();
    mounted.warnings = options.native.iter().filter_map(bind).collect();
    mounted.warnings.extend(mounted.effects.tree.watches.gap());
    Ok(mounted)
}

fn start(disk: Disk, gate: Arc<dyn Gate>, mount_point: &Path) -> io::Result<Mounted> {
    let (tree, keeper) = (Arc::new(Tree::new(disk)?), Arc::new(Gatekeeper::new(gate)));
    let lander = Arc::new(Lander {
        tree: Arc::clone(&tree),
        keeper: Arc::clone(&keeper),
        waker: Arc::default(),
    });
    let effects = Arc::new(Effects {
        tree: Arc::clone(&tree),
        keeper: Arc::clone(&keeper),
        lander,
        owners: Owners::of_this_process(),
    });
    let (workers, busy_poll) = (Arc::<Workers>::default(), Arc::<BusyPoll>::default());
    let adapter = Adapter {
        ops: Operations::new(&effects).into(),
        tree: Arc::clone(&tree),
        workers: Arc::clone(&workers),
        busy_poll: Arc::clone(&busy_poll),
        waiting: Arc::default(),
    };
    let session = Session::new(adapter, mount_point, &config())?;
    busy_poll.watch(session.as_fd().try_clone_to_owned()?);
    let device = device_at(CWD, mount_point)?;
    tree.kernel.connect(session.notifier(), device);
    effects.lander.waker.start(mount_point, device)?;
    let bypasses = Arc::new(Bypasses { tree, keeper });
    bypasses.start(&workers)?;
    let builder = thread::Builder::new().name("fuse-session".into());
    Ok(Mounted {
        effects,
        workers,
        _bypasses: bypasses,
        session: builder.spawn(|| session.run())?,
        warnings: Vec::new(),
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
    // One more, for the thread that may be lent.
    config.n_threads = Some(cores.clamp(2, 8) + 1);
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
        _ if is_refusal_of_mount_call(&cause) && is_fusermount_confined() => {
            MountError::Confined(mount_point.to_owned())
        }
        _ => MountError::Mount(mount_point.to_owned(), cause),
    }
}

/// `fusermount3` has other words for a folder that the user may not mount on. With these, it passed
/// its own checks and the kernel said EACCES.
fn is_refusal_of_mount_call(cause: &io::Error) -> bool {
    cause
        .to_string()
        .contains("mount failed: Permission denied")
}

fn is_fusermount_confined() -> bool {
    let is_on = fs::read(APPARMOR_SWITCH).is_ok_and(|switch| switch.starts_with(b"Y"));
    is_on && Path::new(APPARMOR_PROFILE).exists()
}

/// The files that all programs have open in the mount count against this one process.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
    let current = maximum;
    // The mount also works under the lower limit.
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
