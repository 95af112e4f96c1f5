//! Finds a checkout's state and its fleet, and makes its engine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{env, fs, io, thread};

use crossbeam_channel::{Receiver, Sender, bounded};
use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::ids::CheckoutId;
use leasefs_api::wording::hints::Warning;
use leasefs_engine::{Engine, Fleet, Mount, Parts, Question, Siblings, World, report};
use leasefs_host::checkouts::{Checkouts, WorkingTree};
use leasefs_host::folders::private_folder;
use leasefs_host::git::Repo;
use leasefs_host::policy::{self, Policy};
use leasefs_leases::has_remote_checkouts;
use leasefs_mount::Disk;
use leasefs_store::{self as store, Connection, Journal};

use super::log;
use super::paths::beneath;
use super::world::RealWorld;
use crate::link::{Answerer, ChangeId, Startup};

const POLL: Duration = Duration::from_millis(100);
/// PostgreSQL announces changes, so asking it is only a safety net.
const REMOTE_POLL: Duration = Duration::from_secs(2);
/// A daemon that is alone in its fleet puts off recording saves. This long after another has joined,
/// it has noticed and caught up.
const UNTIL_NOTICED: Duration = POLL.saturating_mul(3);
const POLLS_PER_NESTED_RULES: u64 = 20;

/// In the state of the mount's own checkout: the tops of the open nested ones, each ended by a NUL.
const NESTED: &str = "nested";

pub type Error = Box<dyn std::error::Error>;

pub struct Opened {
    pub engine: Rc<RefCell<Engine>>,
    pub tree: Arc<WorkingTree>,
    pub fleet: Arc<Fleet>,
    /// Checkouts with one name share one lease table.
    pub fleet_name: String,
    pub shared: Rc<SharedFleet>,
    /// It has files to put back.
    pub has_edits: bool,
}

/// What the checkouts of one fleet in this mount share, so that one more takes no thread or connection.
pub struct SharedFleet {
    connection: Arc<Fleet>,
    siblings: Rc<Siblings>,
    pub questions: Sender<(ChangeId, Question)>,
}

/// What the engines of one mount are made from.
pub struct Opener {
    pub startup: Startup,
    pub checkouts: Arc<Checkouts>,
    answerer: Answerer,
    fleets: RefCell<HashMap<String, std::rc::Weak<SharedFleet>>>,
    /// The mount's own checkout's.
    world: RealWorld,
    /// The one that this process started with, which names every fleet.
    first_policy: Policy,
    /// The last good one.
    policy: Policy,
    broken_policy: Option<String>,
    policy_files: Vec<Option<(u64, i64, i64)>>,
    polls: u64,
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

fn new_id(root: &Path) -> String {
    format!("{}:{}", host_name(), RepoPath::from(root))
}

/// Stored at first use, so that a checkout keeps its leases when its host is renamed.
fn checkout_id(folder: &Path, root: &Path) -> io::Result<CheckoutId> {
    let file = folder.join("id");
    if let Some(id) = fs::read_to_string(&file).ok().filter(|id| !id.is_empty()) {
        return Ok(id.into());
    }
    let id = new_id(root);
    fs::write(file, &id).map(|()| id.into())
}

impl Opener {
    pub fn new(startup: Startup, answerer: Answerer) -> Result<Self, Error> {
        let disk = Disk::open(&startup.backing)?;
        let backing = disk.proc_path();
        let checkouts = Checkouts::new(&startup.root, &startup.mount_point, disk.clone());
        let checkouts = Arc::new(checkouts);
        let mut opener = Self {
            world: RealWorld {
                disk,
                tree: Arc::clone(checkouts.root()),
                checkouts: Arc::clone(&checkouts),
                backing,
                answerer: answerer.clone(),
            },
            startup,
            checkouts,
            answerer,
            fleets: RefCell::default(),
            first_policy: Policy::default(),
            policy: Policy::default(),
            broken_policy: None,
            policy_files: Vec::new(),
            polls: 0,
        };
        opener.poll();
        opener.first_policy = opener.policy.clone();
        // After a restart, nobody could mend it through a mount that has no engine.
        match opener.broken_policy.take_if(|_| !opener.startup.is_restart) {
            Some(problem) => Err(problem.into()),
            None => Ok(opener),
        }
    }

    /// The disk, by paths from the mount's root.
    pub fn world(&self) -> &RealWorld {
        &self.world
    }

    /// Follows git's indexes and ignore files. Tells whether a policy file has changed.
    pub fn poll(&mut self) -> bool {
        self.polls += 1;
        match self.polls % POLLS_PER_NESTED_RULES {
            0 => self.checkouts.follow_outer_rules(),
            _ => self.checkouts.follow_shared_rules(),
        }
        self.checkouts.follow();
        let stamp = |path| {
            let file = fs::metadata(path).ok()?;
            Some((file.ino(), file.ctime(), file.ctime_nsec()))
        };
        let files = [
            Some(self.world.backing.join(policy::FILE_NAME)),
            policy::user_config_path(),
        ];
        let stamps = files.into_iter().flatten().map(stamp).collect();
        if std::mem::replace(&mut self.policy_files, stamps) == self.policy_files {
            return false;
        }
        let loaded = self.world.policy();
        self.broken_policy = loaded.map(|policy| self.policy = policy).err();
        true
    }

    pub fn open(&self, tree: &Arc<WorkingTree>) -> Result<Opened, Error> {
        let source = beneath(&self.startup.root, &tree.top);
        let folder = private_folder(self.state_of(&tree.top))?;
        let top = self.world.disk.metadata(&tree.top)?;
        report(
            "looking for a moved checkout's state",
            super::moved::follow(&folder, &top),
        );
        let (journal, mut warnings) = Journal::open(&folder)?;
        let shared = self.shared_fleet(tree, &mut warnings)?;
        let fleet = Arc::new(
            shared
                .connection
                .join(checkout_id(&folder, &source)?, self.policy.clone()),
        );
        let repository = tree
            .repo
            .as_ref()
            .filter(|_| self.checkouts.has_git(&tree.top));
        let parts = Parts {
            mount: Mount {
                point: beneath(&self.startup.mount_point, &tree.top),
                source,
                repository: repository.map(|it| new_id(it.common_dir())),
                front_pid: self.startup.front_pid,
                engine_pid: std::process::id(),
            },
            world: Box::new(RealWorld {
                disk: self.world.disk.folder(&tree.top)?,
                tree: Arc::clone(tree),
                checkouts: Arc::clone(&self.checkouts),
                backing: self.world.backing.clone(),
                answerer: self.answerer.clone(),
            }),
            fleet: Arc::clone(&fleet),
            journal,
            siblings: Rc::clone(&shared.siblings),
            judging: leasefs_engine::Judging::Lazy,
        };
        let engine = Engine::open(parts, Timestamp::now())?;
        let is_root = tree.top.as_os_str().is_empty();
        if is_root && !fleet.is_remote && fleet.peek(|tx| has_remote_checkouts(tx)) {
            thread::sleep(UNTIL_NOTICED);
        }
        if !warnings.is_empty() {
            engine.borrow_mut().warn("state", warnings.join("; "));
        }
        if let Some(problem) = &self.broken_policy {
            let warning = Warning::BrokenPolicyAtRestart(problem);
            engine.borrow_mut().warn("policy", warning.to_string());
        }
        Ok(Opened {
            engine,
            tree: Arc::clone(tree),
            fleet,
            fleet_name: self.fleet_name(tree, ""),
            shared,
            has_edits: false,
        })
    }

    fn shared_fleet(
        &self,
        tree: &WorkingTree,
        warnings: &mut Vec<String>,
    ) -> Result<Rc<SharedFleet>, Error> {
        let (name, mut fleets) = (self.fleet_name(tree, ""), self.fleets.borrow_mut());
        if let Some(shared) = fleets.get(&name).and_then(std::rc::Weak::upgrade) {
            return Ok(shared);
        }
        let (wake, store_changed) = bounded(1);
        let (connection, is_remote) = self.connect(tree, wake.clone())?;
        warnings.extend(connection.warnings);
        let shared = Rc::new(SharedFleet {
            connection: Fleet::connect(connection.store, is_remote, wake, Box::new(Timestamp::now))
                .into(),
            siblings: Rc::default(),
            questions: log::start(connection.log, self.answerer.clone())?,
        });
        let stored = Arc::downgrade(&shared.connection);
        thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || keep_stored(&stored, &store_changed))?;
        fleets.insert(name, Rc::downgrade(&shared));
        Ok(shared)
    }

    /// The nested checkouts that were open when the last engine stopped.
    pub fn remembered(&self) -> Vec<PathBuf> {
        let list = fs::read(self.state_of(Path::new("")).join(NESTED)).unwrap_or_default();
        let tops = list.split(|byte| *byte == 0).filter(|top| !top.is_empty());
        tops.map(|top| OsStr::from_bytes(top).into()).collect()
    }

    pub fn remember<'a>(&self, tops: impl Iterator<Item = &'a PathBuf>) {
        let list = tops.flat_map(|top| [top.as_os_str().as_bytes(), b"\0"].concat());
        let file = self.state_of(Path::new("")).join(NESTED);
        report(
            "noting the nested checkouts",
            fs::write(file, Vec::from_iter(list)),
        );
    }

    /// A checkout keeps its id when it moves, so the next one at its old place gets another.
    pub fn move_state(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ([old, new], now) = ([from, to].map(|top| self.state_of(top)), now_as_name());
        if new.exists() {
            fs::rename(&new, new.with_extension(&now))?;
        }
        fs::rename(&old, new)?;
        let id = format!("{}@{now}", new_id(&self.startup.root.join(from)));
        fs::write(private_folder(old)?.join("id"), id)
    }

    /// A new one, for files that go with a removed checkout.
    pub fn folder_for_copies(&self, top: &Path) -> io::Result<PathBuf> {
        let name = top.file_name().unwrap_or_default();
        let removed = self.startup.state_home.join("removed");
        private_folder(removed.join(now_as_name()).join(name))
    }

    fn state_of(&self, top: &Path) -> PathBuf {
        let root = beneath(&self.startup.root, top);
        let checkouts = self.startup.state_home.join("checkouts");
        checkouts.join(digest(root.as_os_str().as_bytes()))
    }

    fn fleet_name(&self, tree: &WorkingTree, host: &str) -> String {
        let policy = &self.first_policy;
        let [own, mounts] =
            [tree, self.checkouts.root()].map(|it| it.repo.as_deref().map(Repo::common_dir));
        if let Some(id) = &policy.fleet_id {
            // Another repository's files are not those that the fleet knows by these names.
            let id: PathBuf = if own == mounts {
                id.into()
            } else {
                Path::new(id).join(&tree.top)
            };
            return format!("id-{}", digest(id.as_os_str().as_bytes()));
        }
        // A mount of a subfolder names its files differently from a mount of the whole.
        let shared = own.filter(|_| policy.worktrees && self.checkouts.has_git(&tree.top));
        let root = beneath(&self.startup.root, &tree.top);
        let place = shared.unwrap_or(&root);
        digest(&[host.as_bytes(), place.as_os_str().as_bytes()].concat())
    }

    /// Also tells whether the store is remote.
    fn connect(
        &self,
        tree: &WorkingTree,
        changed: Sender<()>,
    ) -> Result<(Connection, bool), Error> {
        let url = env::var("LEASEFS_DATABASE_URL").ok();
        if let Some(url) = url.filter(|url| !url.is_empty()) {
            let name = self.fleet_name(tree, &host_name());
            return Ok((store::open_postgres(&url, &name, changed)?, true));
        }
        let fleets = self.startup.state_home.join("fleets");
        let folder = private_folder(fleets.join(self.fleet_name(tree, "")))?;
        Ok((store::open_sqlite(&folder)?, false))
    }
}

fn now_as_name() -> String {
    Timestamp::now().strftime("%Y%m%dT%H%M%S%3f").to_string()
}

/// Stores what the engine has deferred, and takes in other checkouts' changes, until it is closed.
fn keep_stored(fleet: &Weak<Fleet>, changed: &Receiver<()>) {
    let mut wait = POLL;
    loop {
        let _ = changed.recv_timeout(wait);
        let Some(fleet) = fleet.upgrade() else { return };
        // The panic has been logged; one bad rule must not end the thread.
        let refreshed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| fleet.refresh()));
        if !matches!(refreshed, Ok(Ok(()))) {
            thread::sleep(POLL);
        }
        let is_in_touch = fleet.is_remote && fleet.trouble().is_none();
        wait = if is_in_touch { REMOTE_POLL } else { POLL };
    }
}
