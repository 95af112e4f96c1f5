//! The process that holds the mount. It starts the engine, passes it the mount's changes, and
//! starts another when it dies. It judges nothing.
//!
//! ```text
//! mount ─▶ gate ─▶ relay ─▶ link ─▶ engine
//!           │        ▲                 ▲
//!         rules      └── supervisor ───┘
//! ```

mod backlog;
mod binary;
mod crashes;
mod engine_process;
mod fence;
mod gate;
mod git_locks;
mod mailboxes;
mod relay;
mod rules;
mod supervisor;
mod workspaces;
mod worktree_removal;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, bounded};
use leasefs_api::RepoPath;
use leasefs_host::folders;
use leasefs_host::policy::PolicyError;
use leasefs_mount::shared::{FOLDER, STORE};
use leasefs_mount::{Disk, MountError, Options, RestoreFiles, Warning};
use tokio::signal::unix::{SignalKind, signal};

use crate::link::Startup;
use binary::{Binary, Installation};
use gate::Gate;
use relay::Relay;
use rules::Rules;
use supervisor::Supervisor;
use workspaces::Workspaces;

/// A front that was just killed or unmounted holds its lock for a moment longer.
const LOCK_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Folder(io::Error),
    #[error("cannot use {0}: {1}; check its permissions and the free space, or set LEASEFS_HOME")]
    State(RepoPath, io::Error),
    #[error(
        "leasefs's state, {0}, would be inside the mount; set LEASEFS_HOME to a folder outside it"
    )]
    StateInside(RepoPath),
    #[error("cannot open {0}: {1}")]
    Root(RepoPath, io::Error),
    #[error(
        "{0} is already served by another leasefs daemon; unmount that first (`leasefs doctor` lists mounts). \
         After `unmount --lazy`, the old daemon stays until every shell inside has run `cd \"$PWD\"`"
    )]
    Served(RepoPath),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("{0}")]
    Engine(String),
    #[error(transparent)]
    Mount(#[from] MountError),
    #[error("the daemon failed: {0}")]
    Io(#[from] io::Error),
}

/// Serves `root` at `mount_point`, both canonical, until it is unmounted. `ready` gets warnings to show.
pub fn serve(
    root: &Path,
    mount_point: &Path,
    ready: impl FnOnce(&[String]),
) -> Result<(), StartError> {
    crate::logging::init();
    let state_home = folders::state_home().map_err(StartError::Folder)?;
    if state_home.starts_with(root) || state_home.starts_with(mount_point) {
        return Err(StartError::StateInside(RepoPath(state_home)));
    }
    // The last front may still be giving workspaces their own files.
    let _ = File::open(root.join(FOLDER).join(STORE)).and_then(|store| store.lock_shared());
    let _lock = lock_checkout(&state_home, root)?;
    let disk = Disk::open(root).map_err(|error| StartError::Root(root.into(), error))?;
    let rules = Arc::new(Rules::load(root, mount_point, disk.clone())?);
    let startup = Startup {
        root: root.to_owned(),
        mount_point: mount_point.to_owned(),
        backing: disk.proc_path(),
        state_home,
        front_pid: std::process::id(),
        is_restart: false,
    };
    let (relay, (wake, wakes)) = (Relay::start()?, bounded(1));
    let (supervisor, first) = Supervisor::start(Binary::own()?, startup, &relay, wake)?;
    // Meanwhile: until then, a tracked file that a pattern matches would pass as ignored.
    rules.follow_index();
    let mut warnings = first.wait().map_err(StartError::Engine)?;

    let options = Options {
        mount_point: mount_point.to_owned(),
        native: rules.policy().native.clone(),
    };
    let installation = Installation::of_this_process(mount_point, disk.clone())?;
    let workspaces = Arc::new(Workspaces::new(root, mount_point, disk.clone()));
    let gate = Gate::new(
        Arc::clone(&rules),
        relay,
        supervisor.clone(),
        installation,
        Arc::clone(&workspaces),
        mount_point,
    );
    let served = (|| {
        let mounted = leasefs_mount::mount(disk, Arc::new(gate), options)?;
        workspaces.connect(mounted.workspaces());
        let is_gap = |warning: &Warning| matches!(warning, Warning::Unwatched | Warning::Shared);
        let is_watched = !mounted.warnings().iter().any(is_gap);
        spawn("follow-rules", move || rules.follow(is_watched))?;
        let chores = mounted.chores();
        spawn("run-chores", move || restore_files(&chores, &wakes))?;
        unmount_on_signal(mount_point.to_owned())?;
        warnings.extend(mounted.warnings().iter().map(ToString::to_string));
        ready(&warnings);
        Ok(mounted.wait()?)
    })();
    supervisor.stop();
    workspaces.finish();
    served
}

/// Two fronts on one folder would each miss the other's saves.
fn lock_checkout(state_home: &Path, root: &Path) -> Result<File, StartError> {
    let digest = blake3::hash(root.as_os_str().as_bytes()).to_hex();
    let folder = folders::private_folder(state_home.join("checkouts").join(&digest[..16]))
        .map_err(StartError::Folder)?;
    let lock = File::create(folder.join("lock"))
        .map_err(|error| StartError::State(RepoPath(folder), error))?;
    leasefs_mount::poll(LOCK_WAIT, Duration::from_millis(10), || {
        lock.try_lock().ok()
    })
    .ok_or_else(|| StartError::Served(root.into()))?;
    Ok(lock)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(work).map(drop)
}

fn restore_files(chores: &RestoreFiles, wakes: &Receiver<()>) {
    for () in wakes {
        if let Err(error) = chores.run() {
            tracing::warn!("the engine's own changes to files failed: {error}");
        }
    }
}

fn unmount_on_signal(mount_point: PathBuf) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    spawn("await-signals", move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            })
        };
        // Programs that are still inside keep being served, until a second signal.
        next();
        if let Err(error) = leasefs_mount::unmount(&mount_point, true) {
            tracing::error!("{error}");
        }
        next();
        std::process::exit(1);
    })
}
