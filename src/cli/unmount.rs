//! `unmount`.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use leasefs_api::{Done, Failure, Reply, RepoPath};
use leasefs_mount::shared::{FOLDER, STORE};
use leasefs_mount::{MountError, MountState};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::folders::{
    enclosing_mount, mount_points, nested_checkout, probe, resolve, status_of, word,
};
use super::output::warn;
use super::{Format, Outcome, occupants, progress};

const WAKING_PATIENCE: Duration = Duration::from_secs(5);
const COPYING_PATIENCE: Duration = Duration::from_secs(20);
const EXIT_PATIENCE: Timespec = Timespec {
    tv_sec: 20,
    tv_nsec: 0,
};

#[derive(clap::Args)]
pub struct Unmount {
    /// The mount point [default: the mount around the working directory]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
    /// Detach it even if it is in use; the daemon serves those inside until they leave
    #[arg(long)]
    lazy: bool,
    #[command(flatten)]
    format: Format,
}

impl Unmount {
    pub fn run(self) -> Outcome {
        let folder = resolve(self.dir.as_deref().unwrap_or(Path::new(".")))?;
        let mount_point = match enclosing_mount(&folder)? {
            Some(point) if point == folder || self.dir.is_none() => point,
            Some(point) if nested_checkout(&folder)?.is_some() => {
                let message = format!(
                    "{} has no mount of its own, and is governed until `leasefs unmount {}`.",
                    RepoPath(folder),
                    word(&point)
                );
                return self.format.show(&Reply::Done(Done {
                    message,
                    ..Done::default()
                }));
            }
            around => return Err(not_a_mount_point(&folder, around.as_deref())),
        };
        // Or this command would be what keeps it busy.
        let _ = std::env::set_current_dir("/");
        let daemon = if self.lazy {
            None
        } else {
            daemon_of(&mount_point)
        };
        let is_served =
            !self.lazy && probe(&mount_point, leasefs_mount::state) != Some(MountState::Dead);
        unmount(&mount_point, self.lazy)?;
        if !self.lazy {
            await_ordinary_worktrees(&mount_point, is_served);
        }
        if daemon.is_some_and(|daemon| !exits_in_time(&daemon)) {
            warn(
                "the daemon is still running, probably because a sandbox or container has its own \
                 copy of the mount; it exits when that does",
            );
        }
        let mount_point = RepoPath(mount_point);
        let mut message = format!("Unmounted {mount_point}.");
        if self.lazy {
            message += " Run `cd \"$PWD\"` in shells that were inside.";
        }
        self.format.show(&Reply::Done(Done {
            way_back: None,
            message,
            targets: vec![mount_point.key()],
        }))
    }
}

/// After a bulk change the daemon itself uses the mount for a while, to wake file watchers.
fn unmount(mount_point: &Path, lazy: bool) -> Result<(), Failure> {
    let start = Instant::now();
    loop {
        match leasefs_mount::unmount(mount_point, lazy) {
            Err(MountError::Busy(_))
                if start.elapsed() < WAKING_PATIENCE
                    && inner_mount(mount_point).is_none()
                    && occupants::using(mount_point).is_empty() => {}
            Err(MountError::Busy(_)) => return Err(busy(mount_point)),
            outcome => return outcome.map_err(Failure::from_error),
        }
    }
}

/// The daemon locks the store while it gives each workspace its own files, and then removes it.
fn await_ordinary_worktrees(mount_point: &Path, is_served: bool) {
    let store = mount_point.join(FOLDER).join(STORE);
    let has_begun = || !File::open(&store).is_ok_and(|it| it.try_lock_shared().is_ok());
    if is_served {
        progress::showing(|progress| {
            progress("Giving each workspace its own copy of the ignored files");
            let step = Duration::from_millis(10);
            leasefs_mount::poll(COPYING_PATIENCE, step, || has_begun().then_some(()));
            let _ = File::open(&store).and_then(|it| it.lock_shared());
        });
    }
    if store.exists() {
        warn(
            "workspaces lack their large ignored folders until the next `leasefs mount`, because the \
             daemon could not give each a copy; check the free space",
        );
    }
}

fn daemon_of(mount_point: &Path) -> Option<OwnedFd> {
    let status = probe(mount_point, status_of)?.ok()?;
    let pid = Pid::from_raw(status.mount.pid.try_into().ok()?)?;
    pidfd_open(pid, PidfdFlags::empty()).ok()
}

fn exits_in_time(process: &OwnedFd) -> bool {
    poll(
        &mut [PollFd::new(process, PollFlags::IN)],
        Some(&EXIT_PATIENCE),
    ) == Ok(1)
}

fn not_a_mount_point(folder: &Path, around: Option<&Path>) -> Failure {
    let cure = match around {
        Some(point) => format!(
            "for the mount around it, run `leasefs unmount {}`",
            word(point)
        ),
        None => "`leasefs doctor` lists the mounts".to_owned(),
    };
    let folder = RepoPath::from(folder);
    Failure::Error(format!("{folder} is not a leasefs mount; {cure}"))
}

fn inner_mount(mount_point: &Path) -> Option<PathBuf> {
    let inside = |point: &PathBuf| point.starts_with(mount_point) && point != mount_point;
    mount_points().into_iter().flatten().filter(inside).max()
}

fn busy(mount_point: &Path) -> Failure {
    if let Some(inner) = inner_mount(mount_point) {
        return Failure::Error(format!(
            "{} has another mount inside it; run `leasefs unmount {}` first",
            RepoPath::from(mount_point),
            word(&inner)
        ));
    }
    let users = match occupants::using(mount_point).as_slice() {
        [] => ".".to_owned(),
        users => format!(" by:\n{}", occupants::list(users)),
    };
    Failure::Error(format!(
        "{} is in use{users}\nLeave it first, as in `cd / && leasefs unmount {}`, or add --lazy to \
         detach it now.",
        RepoPath::from(mount_point),
        word(mount_point)
    ))
}
