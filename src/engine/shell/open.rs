//! Finds a checkout's state and its fleet, and makes its engine.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, thread};

use crossbeam_channel::{Receiver, Sender, bounded};
use jiff::Timestamp;
use leasefs_mount::Disk;

use super::world::RealWorld;
use crate::api::RepoPath;
use crate::api::wording::hints::Warning;
use crate::engine::checkout::Mount;
use crate::engine::dispatch::Engine;
use crate::engine::error::report;
use crate::engine::recovery::Parts;
use crate::engine::state::fleet::Fleet;
use crate::folders::private_folder;
use crate::git::{Ignores, Repo};
use crate::ids::CheckoutId;
use crate::link::Greeting;
use crate::policy::{self, Policy};
use crate::store::{self, Connection, Journal, LogReader};

const POLL: Duration = Duration::from_millis(100);
/// PostgreSQL announces changes, so asking it is only a safety net.
const REMOTE_POLL: Duration = Duration::from_secs(2);

type Error = Box<dyn std::error::Error>;

pub struct Opened {
    pub engine: Engine,
    pub fleet: Arc<Fleet>,
    pub log: Box<dyn LogReader>,
    pub rules: RuleFiles,
}

/// The files that say what is governed, and how they were when last looked at.
pub struct RuleFiles {
    backing: PathBuf,
    repo: Option<Arc<Repo>>,
    ignores: Arc<Ignores>,
    index: Option<u64>,
    policy: Vec<Option<(u64, i64, i64)>>,
}

impl RuleFiles {
    /// Follows git's index and ignore files. Tells whether a policy file has changed.
    pub fn poll(&mut self) -> bool {
        self.ignores.forget_outer_rules_if_changed();
        if let Some(repo) = &self.repo {
            let stamp = Some(repo.stamp().index);
            if std::mem::replace(&mut self.index, stamp) != stamp
                && let Some(tracked) = report("listing tracked files", repo.tracked())
            {
                self.ignores.set_tracked(tracked);
            }
        }
        let stamp = |path| {
            use std::os::unix::fs::MetadataExt;
            fs::metadata(path)
                .ok()
                .map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
        };
        let files = [
            Some(self.backing.join(policy::FILE_NAME)),
            policy::user_config_path(),
        ];
        let stamps = files.into_iter().flatten().map(stamp).collect();
        std::mem::replace(&mut self.policy, stamps) != self.policy
    }
}

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// Checkouts with one name share one lease table.
fn fleet_name(policy: &Policy, greeting: &Greeting, repo: Option<&Repo>, host: &str) -> String {
    if let Some(id) = &policy.fleet_id {
        return format!("id-{}", digest(id.as_bytes()));
    }
    // A mount of a subfolder names its files differently from a mount of the whole.
    let shared = repo.filter(|_| policy.worktrees && greeting.backing.join(".git").exists());
    let place = shared.map_or(&*greeting.root, Repo::common_dir);
    digest(&[host.as_bytes(), place.as_os_str().as_bytes()].concat())
}

/// Stored at first use, so that a checkout keeps its leases when its host is renamed.
fn checkout_id(folder: &Path, root: &Path) -> io::Result<CheckoutId> {
    let file = folder.join("id");
    if let Some(id) = fs::read_to_string(&file).ok().filter(|id| !id.is_empty()) {
        return Ok(id.into());
    }
    let id = format!("{}:{}", host_name(), RepoPath::from(root));
    fs::write(file, &id).map(|()| id.into())
}

/// Also tells whether the store is remote.
fn connect(
    greeting: &Greeting,
    policy: &Policy,
    repo: Option<&Repo>,
    changed: Sender<()>,
) -> Result<(Connection, bool), Error> {
    if let Some(url) = env::var("LEASEFS_DATABASE_URL")
        .ok()
        .filter(|url| !url.is_empty())
    {
        let name = fleet_name(policy, greeting, repo, &host_name());
        return Ok((store::open_postgres(&url, &name, changed)?, true));
    }
    let name = fleet_name(policy, greeting, repo, "");
    let folder = private_folder(greeting.state_home.join("fleets").join(name))?;
    Ok((store::open_sqlite(&folder)?, false))
}

pub fn open(greeting: &Greeting) -> Result<Opened, Error> {
    let Greeting {
        root, state_home, ..
    } = greeting;
    let disk = Disk::open(&greeting.backing)?;
    let backing = disk.proc_path();
    let (policy, broken_policy) = match policy::load(&backing) {
        Ok(policy) => (policy, None),
        // Nobody could mend it through a mount that has no engine.
        Err(error) if greeting.is_restart => (Policy::default(), Some(error.to_string())),
        Err(error) => return Err(error.into()),
    };
    let repo = Repo::discover(root, &backing).map(Arc::new);
    let ignores = Arc::new(Ignores::new(&backing, repo.as_deref()));
    let (index, stamps) = Default::default();
    let mut rules = RuleFiles {
        backing,
        repo: repo.clone(),
        ignores: Arc::clone(&ignores),
        index,
        policy: stamps,
    };
    rules.poll();

    let folder = private_folder(
        state_home
            .join("checkouts")
            .join(digest(root.as_os_str().as_bytes())),
    )?;
    let (wake, store_changed) = bounded(1);
    let (connection, is_remote) = connect(greeting, &policy, repo.as_deref(), wake.clone())?;
    let (journal, mut warnings) = Journal::open(&folder)?;
    warnings.extend(connection.warnings);
    let (here, clock) = (checkout_id(&folder, root)?, Box::new(Timestamp::now));
    let fleet = Arc::new(Fleet::new(
        here,
        connection.store,
        is_remote,
        policy,
        wake,
        clock,
    ));
    let parts = Parts {
        mount: Mount {
            point: greeting.mount_point.clone(),
            source: root.clone(),
            front_pid: greeting.front_pid,
            engine_pid: std::process::id(),
        },
        world: Box::new(RealWorld {
            disk,
            repo,
            ignores,
        }),
        fleet: Arc::clone(&fleet),
        journal,
        is_lazy: true,
    };
    let mut engine = Engine::open(parts, Timestamp::now())?;
    if !warnings.is_empty() {
        engine.warn("state", warnings.join("; "));
    }
    if let Some(problem) = broken_policy {
        engine.warn(
            "policy",
            Warning::BrokenPolicyAtRestart(&problem).to_string(),
        );
    }
    let stored = Arc::clone(&fleet);
    thread::Builder::new()
        .name("store".to_owned())
        .spawn(move || keep_stored(&stored, &store_changed))?;
    Ok(Opened {
        engine,
        fleet,
        log: connection.log,
        rules,
    })
}

/// Stores what the engine has deferred, and takes in other checkouts' changes.
fn keep_stored(fleet: &Fleet, changed: &Receiver<()>) {
    loop {
        let is_in_touch = fleet.is_remote && fleet.trouble().is_none();
        let _ = changed.recv_timeout(if is_in_touch { REMOTE_POLL } else { POLL });
        // The panic has been logged; one bad rule must not end the thread.
        let refreshed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| fleet.refresh()));
        if !matches!(refreshed, Ok(Ok(()))) {
            thread::sleep(POLL);
        }
    }
}
