//! The front's own copy of the policy and of git's rules, so that no read or ignored file waits
//! for the engine.

use std::borrow::Cow;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use leasefs_host::checkouts::Checkouts;
use leasefs_host::policy::{self, FILE_NAME, Policy, PolicyError};
use leasefs_host::treatment::is_inside_git;
use leasefs_mount::{Disk, Treatment};
use parking_lot::{Mutex, RwLock};

/// The index and the user's settings can lie outside the mount, where they change unannounced.
const POLL: Duration = Duration::from_millis(100);
const POLLS_PER_OUTER_RULES: u64 = 10;

type Stamps = Vec<Option<(u64, i64, i64)>>;

pub struct Rules {
    disk: Disk,
    checkouts: Checkouts,
    /// The last good one. The engine tells users what is wrong with a newer.
    policy: RwLock<Arc<Policy>>,
    policy_files: Mutex<Stamps>,
}

impl Rules {
    pub fn load(root: &Path, mount_point: &Path, disk: Disk) -> Result<Self, PolicyError> {
        let backing = disk.proc_path();
        Ok(Self {
            policy_files: Mutex::new(policy_stamps(&backing)),
            policy: RwLock::new(Arc::new(policy::load(root)?)),
            checkouts: Checkouts::new(root, mount_point, disk.clone()),
            disk,
        })
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.read())
    }

    pub fn treatment(&self, path: &Path, is_dir: bool) -> Treatment {
        self.checkouts.treatment(path, is_dir, &self.policy())
    }

    pub fn is_governed(&self, path: &Path) -> bool {
        self.checkouts.is_governed(path, &self.policy())
    }

    /// The path from the top of its checkout, whose git folder is `.git`.
    pub fn in_its_checkout<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        self.checkouts.locate(path).1
    }

    /// The repository of the checkout that the path belongs to.
    pub fn repo_of(&self, path: &Path) -> Option<Arc<leasefs_host::git::Repo>> {
        self.checkouts.locate(path).0.repo.clone()
    }

    /// The way to a path that does not go through the mount.
    pub fn beneath(&self, path: &Path) -> PathBuf {
        self.disk.proc_path().join(path)
    }

    pub fn open_beneath(&self, path: &Path) -> std::io::Result<fs::File> {
        self.disk.open_file(path)
    }

    pub fn changed(&self, path: &Path, is_dir: bool) {
        self.checkouts.changed(path, is_dir);
        // A policy that is being replaced is missing for a moment; the poll sees a real removal.
        if path == Path::new(FILE_NAME) && self.disk.metadata(path).is_ok() {
            self.follow_policy();
        }
    }

    /// What is gone may have been a folder, with rules in it.
    pub fn changed_unseen(&self, path: &Path) {
        let may_be_dir = self
            .disk
            .metadata(path)
            .map_or(true, |found| found.is_dir());
        self.changed(path, may_be_dir && !is_inside_git(path));
    }

    /// Never returns. Unless the disk `is_watched`, any rule file may change unannounced.
    pub fn follow(&self, is_watched: bool) {
        for polls in 1u64.. {
            thread::sleep(POLL);
            self.follow_index();
            self.follow_policy();
            match (polls.is_multiple_of(POLLS_PER_OUTER_RULES), is_watched) {
                (true, true) => self.checkouts.follow_outer_rules(),
                (true, false) => self.checkouts.forget_rules(),
                (false, _) => {}
            }
        }
    }

    pub fn follow_index(&self) {
        self.checkouts.follow();
    }

    fn follow_policy(&self) {
        let (mut known, backing) = (self.policy_files.lock(), self.disk.proc_path());
        let stamps = policy_stamps(&backing);
        if std::mem::replace(&mut *known, stamps) != *known
            && let Ok(policy) = policy::load(&backing)
        {
            *self.policy.write() = Arc::new(policy);
        }
    }
}

fn policy_stamps(backing: &Path) -> Stamps {
    let stamp = |path: PathBuf| {
        let file = fs::metadata(path).ok()?;
        Some((file.ino(), file.ctime(), file.ctime_nsec()))
    };
    let files = [Some(backing.join(FILE_NAME)), policy::user_config_path()];
    files.into_iter().flatten().map(stamp).collect()
}
