//! The parts that make up one checkout's engine.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::ids::SessionId;
use leasefs_authorship::Authorship;
use leasefs_host::policy::Policy;
use leasefs_host::sessions::Identity;
use leasefs_host::treatment::is_inside_git;
use leasefs_mount::Treatment;
use leasefs_store::EntryState;
use leasefs_syntax::nodes::NodeId;

use crate::changes::OwnChange;
use crate::checkpoint::Checkpoints;
use crate::error::Result;
use crate::git_guard::GitRuns;
use crate::git_state::GitState;
use crate::history::{EntryDetails, History, Landed};
use crate::lease_sync::LeaseSync;
use crate::siblings::Siblings;
use crate::state::file_states::FileStates;
use crate::state::fleet::Fleet;
use crate::state::grants::Grants;
use crate::state::open_files::OpenFiles;
use crate::state::outbox::Outbox;
use crate::state::reads::Reads;
use crate::state::refusals::Refusals;
use crate::state::shown::Shown;
use crate::state::syntax_errors::SyntaxErrorOwners;
use crate::world::{FileContent, World};

/// What `status` says of the mount.
#[derive(Clone, Debug, Default)]
pub struct Mount {
    pub point: PathBuf,
    pub source: PathBuf,
    /// The same for all worktrees of one repository.
    pub repository: Option<String>,
    pub front_pid: u32,
    pub engine_pid: u32,
}

/// Each part keeps its own fields private. The rules that span parts are functions over this.
pub struct Checkout {
    pub mount: Mount,
    /// When the change in hand arrived.
    pub now: Timestamp,
    pub world: Box<dyn World>,
    pub fleet: Arc<Fleet>,
    pub siblings: Rc<Siblings>,
    pub change: OwnChange,

    pub history: History,
    pub checkpoints: Checkpoints,
    pub authorship: Authorship,
    pub syntax_error_owners: SyntaxErrorOwners,
    pub lease_sync: LeaseSync,
    pub git: GitState,
    pub git_runs: GitRuns,

    pub open_files: OpenFiles,
    pub grants: Grants,
    pub interrupted: crate::interrupted::Interrupted,
    pub file_states: FileStates,

    pub reads: Reads,
    pub shown: Shown,
    pub refusals: Refusals,
    pub outbox: Outbox,
}

impl Checkout {
    pub fn policy(&self) -> Arc<Policy> {
        self.fleet.policy()
    }

    pub fn treatment(&self, path: &Path, is_dir: bool) -> Treatment {
        self.world.treatment(path, is_dir, &self.policy())
    }

    pub fn is_governed(&self, path: &Path) -> bool {
        !is_inside_git(path) && self.treatment(path, false) != Treatment::Free
    }

    /// Governed, and not given over to the last writer.
    pub fn is_leased(&self, path: &Path) -> bool {
        self.world.is_leased(path, &self.policy())
    }

    /// The peer whose commit has put the tree's unstaged work aside, for as long as its hook runs.
    pub fn set_aside_by(&self, who: &Identity) -> Option<&SessionId> {
        let (hook, session) = self.git_runs.set_aside()?;
        (*session != who.session && self.world.is_alive(*hook)).then_some(session)
    }

    pub fn tell(&mut self, who: &Arc<Identity>, text: impl ToString) {
        self.outbox.tell(who, text.to_string());
    }

    /// The session has been told of the node as it is now.
    pub fn note_shown(&mut self, session: &SessionId, path: &Path, id: &NodeId) {
        if let Some(version) = self.lease_sync.last_parsed(path) {
            self.shown.note(session, path, version, id);
        }
    }

    /// Writes an entry. For a change, that comes before the disk, so that no crash can lose the
    /// text that it replaces.
    pub fn keep(
        &mut self,
        path: &Path,
        session: &str,
        state: EntryState,
        sides: [Option<&FileContent>; 2],
        details: EntryDetails,
    ) -> Result<Landed> {
        self.history
            .add(self.now, path, session, state, sides, details)
    }
}
