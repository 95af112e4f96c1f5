//! Interest and watches: they raise notices, and block nobody.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::collisions::{MOST_COLLISIONS, Meeting};
use super::holding::{Lease, NodeRef};
use super::ledger::{Step, later, some_of};
use super::notices::Note;
use super::rows::{Row, key};
use super::zones::Glob;
use crate::api::{Kind, LogEntry, RepoPath, Resolution, shell_word};
use crate::policy::Mode;
use crate::sessions::Identity;

/// A session plans to work on any node of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interest {
    pub session: String,
    path: RepoPath,
    since: Timestamp,
}

impl Row for Interest {
    const KIND: &str = "interest";

    fn key(&self) -> String {
        key(&[&self.session, &self.path.key()])
    }

    fn group(&self) -> String {
        self.path.key()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub session: String,
    target: Watched,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    Node(NodeRef),
    File(RepoPath),
    Glob(Glob),
}

impl Watched {
    pub fn name(&self) -> String {
        match self {
            Self::Node(node) => node.address.clone(),
            Self::File(path) => path.key(),
            Self::Glob(glob) => glob.text().to_owned(),
        }
    }

    pub fn covers(&self, other: &NodeRef) -> bool {
        match self {
            Self::Node(node) => node.is(other),
            _ => self.covers_path(&other.path),
        }
    }

    pub fn covers_path(&self, other: &RepoPath) -> bool {
        match self {
            Self::Node(NodeRef { path, .. }) | Self::File(path) => path == other,
            Self::Glob(glob) => glob.matches(other),
        }
    }
}

impl Row for Watch {
    const KIND: &str = "watch";

    fn key(&self) -> String {
        key(&[&self.session, &self.target.name()])
    }
}

fn overlap_subject(path: &RepoPath) -> String {
    format!("interest:{}", path.key())
}

impl Step<'_> {
    /// Registers interest in a file. Returns whether a peer's hold blocks part of it.
    pub fn snapshot(&mut self, who: &Identity, path: &RepoPath, nodes: &[NodeRef]) -> bool {
        self.start_work(who);
        let held: Vec<Lease> = self
            .leases_in(path)
            .filter(|lease| lease.session != who.session)
            .cloned()
            .collect();
        for lease in held.iter().take(MOST_COLLISIONS) {
            self.collide(&who.session, &lease.session, &lease.node, Meeting::Looked);
        }
        for peer in self.interested_peers(&who.session, path) {
            if !held.iter().any(|lease| lease.session == peer) {
                self.report_overlap(&who.session, &peer, path, nodes.first());
            }
        }
        self.ledger.interests.put(Interest {
            session: who.session.clone(),
            path: path.clone(),
            since: self.now,
        });
        let zone_owner = self
            .peer_zone_over(&who.session, path)
            .map(|zone| &zone.session);
        held.iter()
            .map(|lease| &lease.session)
            .chain(zone_owner)
            .any(|holder| self.mode_of_holder(holder) == Mode::Block)
    }

    pub(super) fn interested_peers(&self, session: &str, path: &RepoPath) -> Vec<String> {
        let interests = self.ledger.interests.group(&path.key());
        interests
            .filter(|it| it.session != session && self.in_window(it.since))
            .map(|it| it.session.clone())
            .collect()
    }

    /// One notice for the file, where one for each node would flood a model's context.
    fn report_overlap(
        &mut self,
        comer: &str,
        peer: &str,
        path: &RepoPath,
        first: Option<&NodeRef>,
    ) {
        if !self.open_collision(comer, peer, &overlap_subject(path)) {
            return;
        }
        let detail = format!("{comer} and {peer} both plan to work on {path}");
        let node_id = first.map_or_else(|| overlap_subject(path), |node| node.id.clone());
        if self.mode_of_holder(peer) != Mode::Silent {
            for (to, from) in [(comer, peer), (peer, comer)] {
                let action = format!(
                    "claim the nodes you need, or agree by `leasefs send {} \"...\"`",
                    shell_word(from)
                );
                self.notify(
                    to,
                    Note::new(Kind::Collision, detail.clone(), action)
                        .from(from)
                        .about(&node_id),
                );
            }
        }
        self.log(LogEntry {
            peer_agent: Some(self.party(peer)),
            node_id: Some(node_id),
            path: Some(path.clone()),
            first_seen: Some(self.now),
            ..self.entry(Kind::Collision, comer, detail)
        });
    }

    pub fn end_interest(&mut self, session: &str) {
        for interest in self
            .ledger
            .interests
            .remove_where(|interest| interest.session == session)
        {
            self.resolve_collision(
                session,
                &overlap_subject(&interest.path),
                Resolution::Release,
            );
        }
    }

    /// Interest lapses after one window, and is swept after two.
    pub(super) fn sweep_interest(&mut self) {
        let (now, life) = (self.now, self.policy.window.saturating_mul(2));
        self.ledger
            .interests
            .remove_where(|interest| later(interest.since, life) <= now);
    }

    pub fn watch(&mut self, who: &Identity, target: Watched) {
        self.greet(who);
        self.ledger.watches.put(Watch {
            session: who.session.clone(),
            target,
        });
    }

    pub(super) fn tell_watchers(&mut self, actor: &str, nodes: &[NodeRef], verb: &str) {
        for watch in self.ledger.watches.select(|watch| watch.session != actor) {
            let covered: Vec<&NodeRef> = nodes
                .iter()
                .filter(|node| watch.target.covers(node))
                .collect();
            let Some(first) = covered.first() else {
                continue;
            };
            let addresses: Vec<&str> = covered.iter().map(|node| node.address.as_str()).collect();
            let note = Note::new(
                Kind::Impact,
                format!("{actor} {verb} {}", some_of(&addresses)),
                "re-read it, and check what depends on it",
            );
            self.notify(&watch.session, note.from(actor).about(&first.id));
        }
    }
}
