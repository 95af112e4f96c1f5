//! Leases: who holds each node, until when, and how far they have come with it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, SessionId};
use leasefs_api::{LeaseView, RepoPath};
use leasefs_host::sessions::Process;
use leasefs_syntax::nodes::{NodeId, file_address};
use serde::{Deserialize, Serialize};

use crate::node_ref::{NodeRef, bare_name};
use crate::rows::{Row, machine};
use crate::timers::later;

/// What the holder has done with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    NotStarted,
    Uncommitted,
    /// A peer's commit took the change in.
    Swept,
    Stashed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub node: NodeRef,
    pub session: SessionId,
    pub checkout: CheckoutId,
    pub since: Timestamp,
    pub renewed: Timestamp,
    /// By the holder's own window, which other checkouts may not share.
    pub expires: Timestamp,
    pub claimed: bool,
    /// It holds the node's parts too, new ones included: a list's entries, or all of a file.
    /// Format 1 had no parts, so its leases all do.
    #[serde(default = "always", skip_serializing_if = "Clone::clone")]
    pub covers_parts: bool,
    #[serde(rename = "work")]
    pub progress: Progress,
    /// The lease ends when this process does.
    pub job: Option<Process>,
}

const fn always() -> bool {
    true
}

impl Lease {
    pub fn is_live(&self, now: Timestamp) -> bool {
        now < self.expires
    }

    pub fn view(&self) -> LeaseView {
        LeaseView {
            node_id: self.node.id.to_string(),
            address: self.node.address.clone(),
            session: self.session.to_string(),
            path: self.node.path.clone(),
            checkout: self.checkout.to_string(),
            claimed: self.claimed,
            since: self.since,
            expires: self.expires,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Path(RepoPath),
    Alias(String),
    Name(String),
    Session(SessionId),
    Expires(Timestamp),
    Job(u32, u64),
}

impl Row for Lease {
    const KIND: &str = "lease";
    type Index = Index;

    fn key(&self) -> String {
        self.node.id.to_string()
    }

    fn indexes(&self) -> Vec<Index> {
        let mut indexes = vec![
            Index::Path(self.node.path.clone()),
            Index::Name(bare_name(&self.node.address).to_owned()),
            Index::Session(self.session.clone()),
            Index::Expires(self.expires),
        ];
        indexes.extend(self.node.alias().map(Index::Alias));
        indexes.extend(self.job.map(|job| Index::Job(job.pid, job.started)));
        indexes
    }
}

machine!(Holds, Lease);

impl Holds {
    /// Lapsed or not, as with every lookup here that is not given the time.
    pub fn get(&self, node: &NodeId) -> Option<&Lease> {
        self.rows.get(&node.0)
    }

    pub fn on(&self, node: &NodeRef, here: &CheckoutId, now: Timestamp) -> Option<&Lease> {
        let by_id = self.get(&node.id).filter(|lease| lease.is_live(now));
        by_id.or_else(|| {
            // Within one checkout ids are exact, and an address may have passed to another node.
            self.at_address(&node.address)
                .find(|lease| lease.checkout != *here && lease.node.is(node) && lease.is_live(now))
        })
    }

    /// The leases on what the node is a part of, where they cover it.
    pub fn over<'a>(&'a self, node: &NodeRef, now: Timestamp) -> Vec<&'a Lease> {
        let wholes = node.within.iter().filter_map(|whole| self.get(whole));
        let file = self.at_address(&file_address(&node.path));
        let covers = |lease: &&Lease| {
            lease.covers_parts
                && lease.is_live(now)
                && lease.node.id != node.id
                && lease.node.includes(node)
        };
        wholes.chain(file).filter(covers).collect()
    }

    fn at_address<'a>(&'a self, address: &str) -> impl Iterator<Item = &'a Lease> + use<'a> {
        let aliased = self.rows.under(&Index::Alias(address.to_owned()));
        self.rows.get(address).into_iter().chain(aliased)
    }

    pub fn in_file<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.rows.under(&Index::Path(path.clone()))
    }

    pub fn by_path(&self) -> impl Iterator<Item = &Lease> {
        let groups = self.rows.groups(..Index::Alias(String::new()));
        groups.flat_map(|(_, leases)| leases)
    }

    pub fn of_session<'a>(
        &'a self,
        session: &SessionId,
    ) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.rows.under(&Index::Session(session.clone()))
    }

    pub fn of_job<'a>(&'a self, job: Process) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.rows.under(&Index::Job(job.pid, job.started))
    }

    /// By the name that a caller would use.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Lease> + use<'a> {
        self.rows.under(&Index::Name(name.to_owned()))
    }

    /// At any depth, by node id.
    pub fn in_folder(&self, folder: &Path) -> Vec<&Lease> {
        let groups = self.rows.groups(Index::Path(folder.into())..);
        let inside = groups.take_while(
            |(index, _)| matches!(index, Index::Path(path) if path.starts_with(folder)),
        );
        let mut leases: Vec<&Lease> = inside.flat_map(|(_, leases)| leases).collect();
        leases.sort_by_key(|lease| &lease.node.id);
        leases
    }

    pub(crate) fn reassign(&mut self, lease: Lease, to: &SessionId) {
        let (session, job) = (to.clone(), None);
        self.rows.put(Lease {
            session,
            job,
            ..lease
        });
    }

    pub fn lapsed(&self, now: Timestamp) -> Vec<Lease> {
        self.rows.due(Index::Expires, now)
    }

    /// The processes that a checkout's leases end with.
    pub fn jobs(&self, checkout: &CheckoutId) -> impl Iterator<Item = Process> {
        let groups = self
            .rows
            .groups(Index::Job(0, 0)..=Index::Job(u32::MAX, u64::MAX));
        groups.filter_map(move |(_, mut leases)| {
            leases.find(|lease| lease.checkout == *checkout)?.job
        })
    }

    /// Makes or renews a lease. Returns whether it is new.
    pub(crate) fn grant(
        &mut self,
        session: &SessionId,
        node: &NodeRef,
        checkout: &CheckoutId,
        job: Option<Process>,
        now: Timestamp,
        window: Duration,
    ) -> bool {
        let old = self.get(&node.id);
        let (is_new, claimed) = (old.is_none(), old.is_some_and(|old| old.claimed));
        let lease = Lease {
            node: node.clone(),
            session: session.clone(),
            checkout: checkout.clone(),
            since: old.map_or(now, |old| old.since),
            renewed: now,
            expires: later(now, window),
            claimed,
            covers_parts: old.is_some_and(|old| old.covers_parts),
            progress: old.map_or(Progress::NotStarted, |old| old.progress),
            job: job.filter(|_| !claimed),
        };
        self.rows.put(lease);
        is_new
    }

    pub(crate) fn end(&mut self, node: &NodeId) {
        self.rows.remove(&node.0);
    }

    pub(crate) fn set_progress(&mut self, node: &NodeId, progress: Progress) {
        self.rows.update(&node.0, |lease| lease.progress = progress);
    }

    pub(crate) fn mark_claimed(&mut self, node: &NodeId, by: &SessionId) {
        self.rows
            .update(&node.0, |lease| lease.claimed |= lease.session == *by);
    }

    pub(crate) fn cover_parts(&mut self, node: &NodeId, by: &SessionId) {
        self.rows
            .update(&node.0, |lease| lease.covers_parts |= lease.session == *by);
    }

    pub(crate) fn tie_to(&mut self, node: &NodeId, job: Process) {
        self.rows.update(&node.0, |lease| lease.job = Some(job));
    }

    pub(crate) fn relocate(&mut self, node: &NodeRef) {
        self.rows
            .update(&node.id.0, |lease| lease.node = node.clone());
    }

    pub(crate) fn restamp(&mut self, checkout: &CheckoutId, now: Timestamp, window: Duration) {
        for lease in self
            .rows
            .select(|lease| lease.checkout == *checkout && lease.is_live(now))
        {
            let expires = later(lease.renewed, window);
            self.rows.put(Lease { expires, ..lease });
        }
    }
}
