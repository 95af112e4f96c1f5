//! Finds a checkout's state, mounts it, and serves until it is unmounted.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use crossbeam_channel::{Sender, bounded};
use leasefs_mount::{Disk, MountError, Options};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use super::fleet::Fleet;
use super::gate::Gate;
use super::reads::Reads;
use super::timeline::LANDINGS;
use super::unsettled::Asker;
use super::{Daemon, report};
use crate::api::RepoPath;
use crate::folders::{private_folder, state_home};
use crate::git::{Ignores, Repo};
use crate::leases::Progress;
use crate::policy::{self, Policy, PolicyError};
use crate::sessions::Origin;
use crate::store::{self, Connection, Filter, History, StoreError};

/// A daemon that was just killed or unmounted holds its lock for a moment longer.
const LOCK_WAIT: Duration = Duration::from_secs(3);
/// Until git has listed its files, a tracked file that a pattern matches would pass as ignored.
const TRACKED_WAIT: Duration = Duration::from_millis(100);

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
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Mount(#[from] MountError),
    #[error("the daemon failed: {0}")]
    Io(#[from] io::Error),
}

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

/// Checkouts with one name share one lease table.
fn fleet_name(policy: &Policy, root: &Path, repo: Option<&Repo>, host: Option<&str>) -> String {
    if let Some(id) = &policy.fleet_id {
        return format!("id-{}", digest(id.as_bytes()));
    }
    // A mount of a subfolder names its files differently from a mount of the whole.
    let shared = repo.filter(|_| policy.worktrees && root.join(".git").exists());
    let place = shared.map_or(root, Repo::common_dir);
    digest(
        &[
            host.unwrap_or_default().as_bytes(),
            place.as_os_str().as_bytes(),
        ]
        .concat(),
    )
}

/// Stored at first use, so that a checkout keeps its leases when its host is renamed.
fn checkout_id(folder: &Path, root: &Path) -> io::Result<String> {
    let file = folder.join("id");
    if let Some(id) = fs::read_to_string(&file).ok().filter(|id| !id.is_empty()) {
        return Ok(id);
    }
    let id = format!("{}:{}", host_name(), RepoPath::from(root));
    fs::write(file, &id).map(|()| id)
}

fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname")
        .unwrap_or_default()
        .trim()
        .to_owned()
}

/// Two daemons on one folder would each miss the other's saves.
fn lock_checkout(folder: &Path, root: &Path) -> Result<fs::File, StartError> {
    let lock = fs::File::create(folder.join("lock"))
        .map_err(|error| StartError::State(folder.into(), error))?;
    let asked = Instant::now();
    while lock.try_lock().is_err() {
        if asked.elapsed() > LOCK_WAIT {
            return Err(StartError::Served(root.into()));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(lock)
}

fn connect(
    home: &Path,
    root: &Path,
    policy: &Policy,
    repo: Option<&Repo>,
    changed: Sender<()>,
) -> Result<(Connection, bool), StartError> {
    Ok(
        match env::var("LEASEFS_DATABASE_URL")
            .ok()
            .filter(|url| !url.is_empty())
        {
            Some(url) => (
                store::open_postgres(
                    &url,
                    &fleet_name(policy, root, repo, Some(&host_name())),
                    changed,
                )?,
                true,
            ),
            None => {
                let folder = private_folder(
                    home.join("fleets")
                        .join(fleet_name(policy, root, repo, None)),
                )
                .map_err(StartError::Folder)?;
                (store::open_sqlite(&folder)?, false)
            }
        },
    )
}

/// Serves `root` at `mount_point`, both canonical, until it is unmounted. `ready` gets warnings to show.
pub fn serve(
    root: &Path,
    mount_point: &Path,
    ready: impl FnOnce(&[String]),
) -> Result<(), StartError> {
    let home = state_home().map_err(StartError::Folder)?;
    if home.starts_with(root) || home.starts_with(mount_point) {
        return Err(StartError::StateInside(RepoPath(home)));
    }
    let folder = private_folder(
        home.join("checkouts")
            .join(digest(root.as_os_str().as_bytes())),
    )
    .map_err(StartError::Folder)?;
    let _lock = lock_checkout(&folder, root)?;
    let (wake, store_changed) = bounded(1);
    let daemon = Arc::new(Daemon::open(&home, &folder, root, mount_point, wake)?);
    daemon.rejoin()?;
    daemon.start_threads(store_changed)?;
    let started = Instant::now();
    while daemon.repo.is_some()
        && !daemon.ignores.knows_tracked()
        && started.elapsed() < TRACKED_WAIT
    {
        thread::sleep(Duration::from_millis(1));
    }

    let options = Options {
        mount_point: mount_point.to_owned(),
        native: daemon.policy().native.clone(),
    };
    let mounted = leasefs_mount::mount(
        daemon.disk.clone(),
        Arc::new(Gate(Arc::clone(&daemon))),
        options,
    )?;
    let _ = daemon.editor.set(mounted.editor());
    unmount_on_signal(mount_point.to_owned())?;
    let mut warnings = daemon.warnings();
    warnings.extend(mounted.warnings().iter().map(ToString::to_string));
    ready(&warnings);
    let served = mounted.wait();

    daemon.keeper.settle_for(Asker::Shutdown);
    daemon.share_sources();
    report(
        "leaving the fleet",
        daemon.fleet.transact(|step| {
            crate::leases::set_checkout(step, crate::leases::branch_of(step, step.here), false)
        }),
    );
    Ok(served?)
}

fn unmount_on_signal(mount_point: PathBuf) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
    let wait = move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            })
        };
        // Programs that are still inside keep being served, until a second signal.
        next();
        report("unmounting", leasefs_mount::unmount(&mount_point, true));
        next();
        std::process::exit(1);
    };
    thread::Builder::new()
        .name("signals".to_owned())
        .spawn(wait)
        .map(drop)
}

impl Daemon {
    fn open(
        home: &Path,
        folder: &Path,
        root: &Path,
        mount_point: &Path,
        wake: Sender<()>,
    ) -> Result<Self, StartError> {
        let disk = Disk::open(root).map_err(|error| StartError::Root(root.into(), error))?;
        let backing = disk.proc_path();
        let policy = policy::load(root)?;
        let repo = Repo::discover(root, &backing);
        let (connection, is_remote) = connect(home, root, &policy, repo.as_ref(), wake.clone())?;
        let (history, mut warnings) = History::open(folder)?;
        warnings.extend(connection.warnings);
        let last_entry = history
            .find(&Filter {
                limit: 1,
                ..Filter::default()
            })?
            .pop()
            .map_or(0, |entry| entry.id);
        let here =
            checkout_id(folder, root).map_err(|error| StartError::State(folder.into(), error))?;
        let state_warning = (!warnings.is_empty()).then(|| ("state", warnings.join("; ")));
        let git_warning = repo.is_none().then(|| {
            (
                "git",
                "this is no git repository, so leases end only by release, exit or time".to_owned(),
            )
        });
        Ok(Self {
            mount_point: mount_point.to_owned(),
            source: root.to_owned(),
            ignores: Ignores::new(&backing, repo.as_ref()),
            disk,
            editor: OnceLock::new(),
            repo,
            sessions: Default::default(),
            fleet: Fleet::new(here, connection.store, is_remote, policy, wake),
            log: Mutex::new(connection.log),
            history,
            files: Default::default(),
            reads: Reads::new(last_entry),
            refusals: Default::default(),
            head: Default::default(),
            keeper: Default::default(),
            calls: Default::default(),
            warnings: Mutex::new(state_warning.into_iter().chain(git_warning).collect()),
        })
    }

    /// Takes up where the last daemon of this checkout left off. A remote store may be down for now.
    fn rejoin(&self) -> Result<(), StoreError> {
        let branch = self.repo.as_ref().and_then(|repo| repo.head().branch);
        self.fleet
            .defer(move |step| crate::leases::set_checkout(step, branch.clone(), true));
        match self.fleet.refresh() {
            Ok(()) | Err(StoreError::Unreachable(_)) => {}
            Err(error) => return Err(error),
        }
        self.fleet.peek(|step| {
            for session in step.ledger.presence.iter() {
                if let (Origin::Agent, Some(chat)) = (session.origin, &session.chat_id) {
                    self.sessions.remember_chat(chat, &session.party.session);
                }
            }
            for touch in step
                .ledger
                .touches
                .iter()
                .filter(|touch| touch.checkout == *step.here)
            {
                self.calls.add(&touch.path);
            }
        });
        let unused = self.fleet.peek(|step| {
            step.ledger.holds.select(|lease| {
                lease.checkout == *step.here
                    && lease.progress == Progress::NotStarted
                    && !lease.claimed
            })
        });
        for lease in unused {
            let (path, session) = (Some(&*lease.node.path), Some(&*lease.session));
            let filter = Filter {
                fates: LANDINGS,
                path,
                session,
                since: Some(lease.since),
                limit: 1,
            };
            if let Some(save) = self.history.find(&filter)?.pop() {
                self.fleet.defer(move |step| {
                    crate::leases::resume_work(step, &lease, crate::ids::EntryId(save.id))
                });
            }
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.warnings.lock().values().cloned().collect();
        warnings.extend(self.fleet.trouble());
        if !self.policy().enabled {
            warnings.push("`enabled = false` in the policy: nothing is governed".to_owned());
        }
        warnings
    }
}
