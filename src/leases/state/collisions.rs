//! Open collisions: one for each two sessions and subject.

use jiff::Timestamp;
use leasefs_api::ids::SessionId;
use leasefs_api::{Party, Resolution};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, key, machine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collision {
    /// A node id, or the name of a zone or of a file that both have an interest in.
    pub subject: String,
    /// As they were at the time: the sessions may have ended when it is resolved.
    pub comer: Party,
    pub peer: Party,
    pub first_seen: Timestamp,
    pub counted: bool,
    /// The fingerprint that the refused side meant the node to have.
    pub wanted: Option<u64>,
    pub has_written: Vec<SessionId>,
    /// Resolved by talking. The row stays, so that retries raise nothing new.
    pub talked_over: bool,
}

impl Collision {
    pub fn involves(&self, session: &SessionId) -> bool {
        *self.comer.session == **session || *self.peer.session == **session
    }

    /// How a landed change of the node settles this, if it does.
    pub fn settled_by(&self, saver: &SessionId, fingerprint: Option<u64>) -> Option<Resolution> {
        if !self.counted {
            None
        } else if *self.comer.session == **saver {
            Some(Resolution::Release)
        } else {
            (fingerprint.is_some() && self.wanted == fingerprint)
                .then_some(Resolution::IdenticalResult)
        }
    }
}

fn pair_key(one: &str, other: &str, subject: &str) -> String {
    key(&[one.min(other), one.max(other), subject])
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    Subject(String),
    FirstSeen(Timestamp),
}

impl Row for Collision {
    const KIND: &str = "collision";
    type Index = Index;

    fn key(&self) -> String {
        pair_key(&self.comer.session, &self.peer.session, &self.subject)
    }

    fn indexes(&self) -> Vec<Index> {
        vec![
            Index::Subject(self.subject.clone()),
            Index::FirstSeen(self.first_seen),
        ]
    }
}

machine!(Collisions, Collision);

impl Collisions {
    pub fn between(&self, one: &SessionId, other: &SessionId, subject: &str) -> Option<&Collision> {
        self.rows.get(&pair_key(one, other, subject))
    }

    pub fn over(&self, subject: &str) -> Vec<Collision> {
        self.rows
            .under(&Index::Subject(subject.to_owned()))
            .cloned()
            .collect()
    }

    pub fn opened_by(&self, cutoff: Timestamp) -> Vec<Collision> {
        self.rows.due(Index::FirstSeen, cutoff)
    }

    /// Returns false if the two already have a collision over the subject.
    pub(crate) fn open(
        &mut self,
        comer: Party,
        peer: Party,
        subject: &str,
        now: Timestamp,
    ) -> bool {
        let collision = Collision {
            subject: subject.to_owned(),
            comer,
            peer,
            first_seen: now,
            counted: false,
            wanted: None,
            has_written: Vec::new(),
            talked_over: false,
        };
        let is_new = self.rows.get(&collision.key()).is_none();
        if is_new {
            self.rows.put(collision);
        }
        is_new
    }

    /// Returns whether this is the collision's first refusal.
    pub(crate) fn record_refusal(
        &mut self,
        comer: &SessionId,
        peer: &SessionId,
        subject: &str,
        wanted: Option<u64>,
    ) -> bool {
        let mut is_first = false;
        self.rows
            .update(&pair_key(comer, peer, subject), |collision| {
                is_first = !collision.counted;
                (collision.counted, collision.wanted) = (true, wanted);
            });
        is_first
    }

    /// A collision is talked over once each side has written to the other. Returns those that now are.
    pub(crate) fn record_message(&mut self, from: &SessionId, to: &SessionId) -> Vec<Collision> {
        let mut between = self
            .rows
            .select(|it| !it.talked_over && it.key() == pair_key(from, to, &it.subject));
        for collision in &mut between {
            collision.talked_over = collision.has_written.contains(to);
            collision.has_written = vec![from.clone()];
            self.rows.put(collision.clone());
        }
        between.retain(|collision| collision.talked_over);
        between
    }

    pub(crate) fn close(&mut self, collision: &Collision) {
        self.rows.remove(&collision.key());
    }
}
