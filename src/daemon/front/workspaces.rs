//! Fills and deletes workspaces straight on the disk, for a client that could only go through the mount.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use leasefs_api::{Failure, RepoPath};
use leasefs_host::workspace::copy::{self, Copied, Copier, FROZEN, Kind, Order};
use leasefs_host::workspace::{self, FOLDER, Job, VIEWS, removed};
use leasefs_mount::shared::{self, STORE};
use leasefs_mount::{Caller, Disk};
use parking_lot::Mutex;

use super::rules::Rules;

/// How the requests for the front begin.
const JOBS: [&str; 3] = [
    r#"{"copy_files""#,
    r#"{"keep_workspace""#,
    r#"{"delete_workspace""#,
];

pub struct Workspaces {
    pub root: PathBuf,
    pub mount_point: PathBuf,
    pub disk: Disk,
    mount: OnceLock<shared::Workspaces>,
    /// The stores that this front has used. Its lock also lets one job copy at a time, so that ten
    /// new workspaces freeze each file once.
    stores: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Workspaces {
    pub fn new(root: &Path, mount_point: &Path, disk: Disk) -> Self {
        Self {
            root: root.to_owned(),
            mount_point: mount_point.to_owned(),
            mount: OnceLock::new(),
            stores: Arc::default(),
            disk,
        }
    }

    pub fn connect(&self, mount: shared::Workspaces) {
        self.mount.get_or_init(|| mount);
    }

    /// `None` if the request is for the engine.
    pub fn answer(&self, caller: &Caller, request: &[u8], rules: &Rules) -> Option<Vec<u8>> {
        JOBS.iter()
            .find(|start| request.starts_with(start.as_bytes()))?;
        let job = serde_json::from_slice(request).ok()?;
        // The front would lend its own rights to any other user.
        let is_own = caller.uid == rustix::process::geteuid().as_raw();
        let done = match self.mount.get().filter(|_| is_own) {
            Some(mount) => self.run(mount, job, rules),
            None => Ok(None),
        };
        serde_json::to_vec(&done.map_err(Failure::from_error)).ok()
    }

    /// Gives the name of the workspace at `top`, if there is one.
    pub fn keep(&self, top: &Path) -> io::Result<Option<String>> {
        removed::keep(&self.root, &self.mount_point, &self.disk, top)
    }

    /// Leaves ordinary worktrees, once the mount has ended. After a failure the next mount serves
    /// what is still in the store.
    pub fn finish(&self) {
        let Some(mount) = self.mount.get() else {
            return;
        };
        let finish = |folder: &Path| {
            // `unmount` and the next `mount` wait for this lock.
            let store = self.disk.open_file(&folder.join(STORE)).ok();
            store.iter().try_for_each(File::lock)?;
            mount.remove(&folder.with_file_name(VIEWS))?;
            if store.is_some() {
                mount.remove(&folder.join(STORE).join(FROZEN))?;
                mount.unshare_all(folder)?;
            }
            mount.remove(&folder.join(STORE))
        };
        let _stores = self.stores.lock();
        for folder in mount.folders() {
            if let Err(error) = finish(&folder) {
                tracing::error!("cannot copy the ignored files of workspaces: {error}");
            }
        }
    }

    fn run(
        &self,
        mount: &shared::Workspaces,
        job: Job,
        rules: &Rules,
    ) -> io::Result<Option<Copied>> {
        match job {
            Job::CopyFiles(order) if self.may_change(&order.to) && is_plain(&order.from) => {
                return self.copy(mount, &order, rules).map(Some);
            }
            Job::KeepWorkspace(top) if is_plain(&top) => drop(self.keep(&top)?),
            Job::DeleteWorkspace(top) if self.may_change(&top) => {
                mount.remove(&top)?;
                rules.changed(&top, true);
                rules.follow_index();
            }
            _ => return Ok(None),
        }
        Ok(Some(Copied::default()))
    }

    /// A caller shows that no sandbox keeps it from a workspace by writing the note beside it.
    fn may_change(&self, top: &Path) -> bool {
        let is_view = top.starts_with(VIEWS);
        let has_note = || self.disk.metadata(&workspace::note_of(top)).is_ok();
        is_plain(top) && (is_view || (workspace::top_around(top) == Some(top) && has_note()))
    }

    fn copy(&self, mount: &shared::Workspaces, order: &Order, rules: &Rules) -> io::Result<Copied> {
        if !order
            .paths
            .iter()
            .all(|it| is_plain(it) && it.file_name().is_some())
        {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let folder = order.to.ancestors().find(|it| it.ends_with(FOLDER));
        let store = folder.unwrap_or(Path::new(FOLDER)).join(STORE);
        let is_ignored = matches!(order.kind, Kind::Ignored { .. });
        let mut stores = is_ignored.then(|| self.stores.lock());
        // Frozen copies are never synced, so a power loss may have emptied an earlier front's.
        if stores.as_mut().is_some_and(|it| it.insert(store.clone())) {
            mount.remove(&store.join(FROZEN))?;
        }
        let copier = Copier {
            disk: &self.disk,
            store: Some(&store),
            policy: &rules.policy(),
            remove: &|path| mount.remove(path),
            order,
        };
        let copied = copier.run();
        mount.reveal(order.paths.iter().map(|RepoPath(path)| order.to.join(path)));
        if !workspace::is_internal(&order.to) {
            rules.changed(&order.to, true);
        }
        if copied.as_ref().is_ok_and(|it| it.has_frozen) {
            let (disk, stores) = (self.disk.clone(), Arc::clone(&self.stores));
            thread::spawn(move || {
                let _stores = stores.lock();
                copy::prune(&disk, &store)
            });
        }
        copied
    }
}

fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|it| matches!(it, Component::Normal(_)))
}
