//! Leases: how one is found, taken and ended.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::{Step, later, some_of};
use super::rows::Row;
use crate::api::{Kind, LogEntry, RepoPath, Resolution};
use crate::policy::Mode;
use crate::sessions::{Identity, Process, acts_for};

/// A node and where it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRef {
    pub id: String,
    pub address: String,
    pub path: RepoPath,
}

impl NodeRef {
    pub fn new(id: &impl ToString, address: &str, path: &Path) -> Self {
        Self {
            id: id.to_string(),
            address: address.to_owned(),
            path: path.into(),
        }
    }

    /// Checkouts that gave a new node different ids still agree on its address.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id || self.address == other.address
    }

    /// Whether the node is still in the file where it got its id.
    pub fn is_at_home(&self) -> bool {
        let file = self.address.split("::").next().unwrap_or_default();
        self.id.starts_with(file)
    }

    /// Finds rows about a node whose id is not its address. No path has this form.
    pub(super) fn alias_group(&self) -> String {
        format!("/{}", self.address)
    }

    pub(super) fn alias(&self) -> Option<String> {
        (self.id != self.address).then(|| self.alias_group())
    }

    /// The address as an argument of a command, valid in any folder.
    pub(super) fn argument(&self) -> String {
        crate::api::shell_word(&self.address)
    }
}

/// What the holder has done with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    NotStarted,
    Uncommitted,
    /// A peer's commit took the change in.
    Swept,
    Stashed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub node: NodeRef,
    pub session: String,
    pub checkout: String,
    pub since: Timestamp,
    pub renewed: Timestamp,
    /// By the holder's own window, which other checkouts may not share.
    pub expires: Timestamp,
    pub claimed: bool,
    pub work: Work,
    /// The lease ends when this process does.
    pub job: Option<Process>,
}

impl Row for Lease {
    const KIND: &str = "lease";

    fn key(&self) -> String {
        self.node.id.clone()
    }

    fn group(&self) -> String {
        self.node.path.key()
    }

    fn alias(&self) -> Option<String> {
        self.node.alias()
    }
}

impl Step<'_> {
    pub fn is_live(&self, lease: &Lease) -> bool {
        self.now < lease.expires
    }

    pub fn leases_in<'s>(&'s self, path: &RepoPath) -> impl Iterator<Item = &'s Lease> + use<'s> {
        let now = self.now;
        self.ledger
            .leases
            .group(&path.key())
            .filter(move |lease| now < lease.expires)
    }

    pub fn lease_on(&self, node: &NodeRef) -> Option<&Lease> {
        let by_id = self
            .ledger
            .leases
            .get(&node.id)
            .filter(|lease| self.is_live(lease));
        by_id.or_else(|| {
            // Within one checkout ids are exact, and an address may have passed to another node.
            let leases = &self.ledger.leases;
            let mut at_address = leases
                .get(&node.address)
                .into_iter()
                .chain(leases.group(&node.alias_group()));
            at_address.find(|lease| {
                lease.checkout != self.here && lease.node.is(node) && self.is_live(lease)
            })
        })
    }

    pub(super) fn peer_lease_on(&self, session: &str, node: &NodeRef) -> Option<&Lease> {
        self.lease_on(node)
            .filter(|lease| !acts_for(session, &lease.session))
    }

    /// What a hold of this session does to others.
    pub(super) fn mode_of_holder(&self, session: &str) -> Mode {
        let kind = self
            .ledger
            .sessions
            .get(session)
            .map(|known| &known.party.agent_kind);
        match kind.and_then(|kind| self.policy.mode_of(kind)) {
            Some(Mode::Silent) | None => self.policy.mode,
            Some(mode) => mode,
        }
    }

    /// Gives the session a node that no peer holds, or renews its lease. Returns whether it is new.
    pub(super) fn hold(
        &mut self,
        session: &str,
        node: &NodeRef,
        checkout: &str,
        job: Option<Process>,
    ) -> bool {
        if let Some(lapsed) = self
            .ledger
            .leases
            .get(&node.id)
            .filter(|lease| !self.is_live(lease))
            .cloned()
        {
            self.end_leases(&[lapsed], Resolution::Expiry, "its window passed");
        }
        if self.peer_lease_on(session, node).is_some() {
            return false;
        }
        let old = self.ledger.leases.get(&node.id).cloned();
        self.ledger.leases.put(Lease {
            node: node.clone(),
            session: session.to_owned(),
            checkout: checkout.to_owned(),
            since: old.as_ref().map_or(self.now, |old| old.since),
            renewed: self.now,
            expires: later(self.now, self.policy.window),
            claimed: old.as_ref().is_some_and(|old| old.claimed),
            work: old.as_ref().map_or(Work::NotStarted, |old| old.work),
            job: job.filter(|_| !old.as_ref().is_some_and(|old| old.claimed)),
        });
        old.is_none()
    }

    /// Ends leases, with a log line for each holder.
    pub(super) fn end_leases(&mut self, leases: &[Lease], how: Resolution, why: &str) {
        let mut by_holder: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for lease in leases {
            by_holder
                .entry(&lease.session)
                .or_default()
                .push(&lease.node.id);
        }
        for (session, nodes) in by_holder {
            self.log(LogEntry {
                node_id: nodes.first().map(|id| (*id).to_owned()),
                resolution: Some(how),
                ..self.entry(
                    Kind::Release,
                    session,
                    format!("{}: {why}", some_of(&nodes)),
                )
            });
        }
        for lease in leases {
            self.free(lease, how);
        }
    }

    /// Ends one lease and passes the node to whoever has waited longest.
    pub(super) fn free(&mut self, lease: &Lease, how: Resolution) {
        self.ledger.leases.remove(&lease.node.id);
        self.resolve_collisions(&lease.node.id, how);
        self.serve_waiter(&lease.node);
        self.conclude_talks(lease);
    }

    /// Gives back leases that were taken for a save which never landed.
    pub fn give_back(&mut self, session: &str, nodes: &[String]) {
        for id in nodes {
            let unused = |lease: &&Lease| {
                lease.session == session && lease.work == Work::NotStarted && !lease.claimed
            };
            if let Some(lease) = self.ledger.leases.get(id).filter(unused).cloned() {
                self.free(&lease, Resolution::Release);
            }
        }
    }

    /// Ties leases to the caller's process.
    pub fn end_with_process(&mut self, who: &Identity, nodes: &[String]) {
        for id in nodes {
            self.ledger
                .leases
                .update(id, |lease| lease.job = Some(who.process));
        }
    }

    /// A save landed under this lease, and the daemon died before it could say so.
    pub fn resume_work(&mut self, lease: &Lease, save: u64) {
        self.ledger
            .leases
            .update(&lease.node.id, |lease| lease.work = Work::Uncommitted);
        self.record_touch(&lease.session, &lease.node.path, save);
    }

    /// Applies a changed window to this checkout's leases.
    pub fn restamp_leases(&mut self) {
        for lease in self
            .ledger
            .leases
            .select(|lease| lease.checkout == self.here && self.is_live(lease))
        {
            let expires = later(lease.renewed, self.policy.window);
            self.ledger.leases.put(Lease { expires, ..lease });
        }
    }
}
