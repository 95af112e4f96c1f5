//! The parts that make up one checkout's engine. The rules are functions over this, in other files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_mount::Treatment;
use leasefs_mount::protocol::DraftId;

use super::error::Result;
use super::state::backlog::Backlog;
use super::state::files::Files;
use super::state::fleet::Fleet;
use super::state::git_runs::GitRuns;
use super::state::grants::Grants;
use super::state::head::HeadWatch;
use super::state::landed::{EntryDetails, Landed};
use super::state::library::{Library, Reader};
use super::state::life::Lives;
use super::state::locks::Locks;
use super::state::reads::Reads;
use super::state::refusals::Refusals;
use super::state::shown::Shown;
use super::state::trails::Trails;
use super::world::{Found, World};
use crate::api::RepoPath;
use crate::authorship::{Authorship, Owner, State, Text, Texts};
use crate::ids::{EntryId, SessionId, TextId};
use crate::link::Mail;
use crate::nodes::NodeId;
use crate::policy::Policy;
use crate::sessions::{Identity, Process};
use crate::store::{EntryState, Journal, NewEntry};
use crate::treatment::is_inside_git;

/// What `status` says of the mount.
#[derive(Clone, Debug, Default)]
pub struct Mount {
    pub point: PathBuf,
    pub source: PathBuf,
    pub front_pid: u32,
    pub engine_pid: u32,
}

/// A file that is open for writing.
pub struct Writer {
    pub who: Arc<Identity>,
    pub path: PathBuf,
    pub is_new_file: bool,
    /// Its session had just removed the file that was there.
    pub replaces: bool,
}

pub struct Checkout {
    pub mount: Mount,
    /// When the change in hand arrived.
    pub now: Timestamp,
    /// Nodes are worked out only once a peer has a stake, or someone asks.
    pub is_lazy: bool,
    pub world: Box<dyn World>,
    pub fleet: Arc<Fleet>,
    pub journal: Journal,
    /// The last entry from before this engine started.
    pub first_entry: EntryId,
    /// What format 1 knew of authorship has been taken over.
    pub is_upgraded: bool,
    /// As at the last checkpoint.
    pub stored_progress: String,

    pub authorship: Authorship,
    pub library: Library,
    /// For a file's text, the owner of the change that broke its syntax, if one did.
    pub breakers: HashMap<PathBuf, (Option<TextId>, Option<Owner>)>,
    pub backlog: Backlog,
    pub files: Files,
    pub trails: Trails,
    pub lives: Lives,
    pub locks: Locks,
    pub grants: Grants,
    pub reads: Reads,
    pub refusals: Refusals,
    pub shown: Shown,
    pub head: HeadWatch,
    pub git_runs: GitRuns,
    pub writers: HashMap<DraftId, Writer>,
    /// Empty files that a sandbox has made to mount something on. They are nobody's work.
    pub placeholders: BTreeSet<PathBuf>,
    /// Who last opened each in-place file for writing, and so owns what changes in it.
    pub in_place_writers: HashMap<PathBuf, Arc<Identity>>,
    /// The last `mv` that read a file. It is copying out of the mount, so what it unlinks is its source.
    pub moving_out: Option<Process>,
    /// When the ledger was last told that a session is there, and whether at work.
    pub greeted: HashMap<(SessionId, bool), Timestamp>,
    /// Files that have changed since their calls were last read.
    pub unindexed: BTreeSet<RepoPath>,
    /// Folders in which git may have come to ignore files.
    pub reruled: BTreeSet<PathBuf>,
    /// What `status` warns of, by subject.
    pub warnings: BTreeMap<&'static str, String>,
    /// Text for callers' standard error, which goes out before the outcome.
    pub tells: Vec<(Arc<Identity>, String)>,
    pub mail: Vec<Mail>,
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
        let (hook, session) = self.git_runs.set_aside.as_ref()?;
        (*session != who.session && self.world.is_alive(*hook)).then_some(session)
    }

    pub fn tell(&mut self, who: &Arc<Identity>, text: impl ToString) {
        self.tells.push((Arc::clone(who), text.to_string()));
    }

    /// The session has been told of the node as it is now.
    pub fn note_shown(&mut self, session: &SessionId, path: &Path, id: &NodeId) {
        if let Some(file) = self.files.peek(path) {
            self.shown.note(session, path, file.version(), id);
        }
    }

    pub fn texts(&mut self) -> Reader<'_> {
        Reader {
            library: &mut self.library,
            journal: &self.journal,
        }
    }

    /// Empty for a file that is not there.
    pub fn text(&mut self, id: Option<TextId>) -> Result<Text> {
        Ok((id.map(|id| self.texts().get(id)).transpose()?).unwrap_or_default())
    }

    pub fn found(&mut self, state: State) -> Result<Option<Found>> {
        let found =
            |file: crate::authorship::File| Ok(Found::new(self.text(Some(file.text))?, file.mode));
        state.map(found).transpose()
    }

    /// Writes an entry. For a change, that comes before the disk, so that no crash can lose the
    /// text that it replaces.
    pub fn keep(
        &mut self,
        path: &Path,
        session: &str,
        state: EntryState,
        [before, after]: [Option<&Found>; 2],
        mut details: EntryDetails,
    ) -> Result<Landed> {
        details.modes = [before, after].map(|side| side.map(|it| it.mode).unwrap_or_default());
        details.permissions = before.and_then(|found| found.permissions);
        let mut entry = self.journal.add(&NewEntry {
            at: self.now,
            path,
            session,
            state,
            before: before.map(|found| &*found.text),
            after: after.map(|found| &*found.text),
            details: &serde_json::to_string(&details).unwrap_or_default(),
        })?;
        entry.details = String::new();
        Ok(Landed { entry, details })
    }
}
