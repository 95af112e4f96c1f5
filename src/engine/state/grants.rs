//! Changes that have been granted and written to the journal, until the front says whether they
//! reached the disk.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::{EntryId, SessionId};
use leasefs_authorship::Text;
use leasefs_host::sessions::Identity;
use leasefs_mount::protocol::Receipt;
use leasefs_store::EntryState;
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::Landing;
use rustc_hash::FxHashMap;

use crate::history::Landed;

/// What judging a save worked out, which need not be worked out again.
pub struct Verdict {
    pub against: Arc<Version>,
    pub landing: Landing,
    /// Nodes that the saver changed just as a peer already had.
    pub same_changes: Vec<NodeId>,
}

/// One file's part of a grant.
#[derive(Default)]
pub struct Step {
    pub path: PathBuf,
    /// `None` where the file stays as it is.
    pub landed: Option<Landed>,
    pub verdict: Option<Verdict>,
    /// Leases taken for it. They go back unless it lands.
    pub taken: Vec<NodeId>,
    /// Peers whose lines outside any node it takes away.
    pub losers: Vec<SessionId>,
    /// The file was a temporary one, and leaves no trace.
    pub was_temporary: bool,
    /// The file comes back as it was before it was deleted.
    pub is_put_back: bool,
}

impl Step {
    pub fn at(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            ..Self::default()
        }
    }

    /// The text that lands in place of the saver's own.
    pub fn merged(&self) -> Option<&Text> {
        let landing = &self.verdict.as_ref()?.landing;
        landing.draft.as_ref().map(|_| landing.version.text())
    }
}

pub struct Grant {
    pub who: Arc<Identity>,
    pub steps: Vec<Step>,
    /// Entries whose state changes once the grant has landed.
    pub marks: Vec<(EntryId, EntryState)>,
    /// A command asked for it, and waits for a reply.
    pub is_request: bool,
}

impl Grant {
    /// The entries of a request that changes several files.
    pub fn request_entries(&self) -> Option<RangeInclusive<u64>> {
        let mut ids = self
            .steps
            .iter()
            .flat_map(|it| &it.landed)
            .map(|it| it.entry.id.0);
        Some(ids.next()?..=ids.next_back()?).filter(|_| self.is_request)
    }
}

#[derive(Default)]
pub struct Grants {
    open: BTreeMap<u64, Grant>,
    issued: u64,
    by_path: FxHashMap<PathBuf, Option<Landed>>,
}

impl Grants {
    pub fn issue(&mut self, who: &Arc<Identity>, steps: Vec<Step>) -> Receipt {
        self.add(Grant {
            who: Arc::clone(who),
            steps,
            marks: Vec::new(),
            is_request: false,
        })
    }

    pub fn add(&mut self, grant: Grant) -> Receipt {
        for step in &grant.steps {
            (self.by_path).insert(step.path.clone(), step.landed.clone());
        }
        self.issued += 1;
        self.open.insert(self.issued, grant);
        Receipt(self.issued)
    }

    pub fn take(&mut self, Receipt(number): Receipt) -> Option<Grant> {
        let grant = self.open.remove(&number)?;
        for step in &grant.steps {
            self.by_path.remove(&step.path);
        }
        Some(grant)
    }

    /// Whether the disk may have either the old file or the new one.
    pub fn covers(&self, path: &Path) -> bool {
        self.by_path.contains_key(path)
    }

    pub fn landing_at(&self, path: &Path) -> Option<&Landed> {
        self.by_path.get(path)?.as_ref()
    }

    pub fn request_entries(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.open.values().filter_map(Grant::request_entries)
    }

    pub fn landings(&self) -> impl Iterator<Item = &Landed> {
        self.by_path.values().flatten()
    }
}
