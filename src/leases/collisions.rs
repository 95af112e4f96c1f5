//! Two sessions meeting at one node: told once, counted once, and resolved in the log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::holding::NodeRef;
use super::ledger::{DAY, Step, later};
use super::notices::Note;
use super::rows::{Row, key};
use crate::api::{Figure, Kind, LogEntry, Party, Resolution, shell_word};
use crate::policy::Mode;

/// From this many collisions in a day, notices suggest claiming or splitting the node.
const HOT: usize = 3;
/// One save or snapshot raises notices about this many nodes at most.
pub(super) const MOST_COLLISIONS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collision {
    /// A node id, or the name of a zone or of a file that both have an interest in.
    subject: String,
    /// As they were at the time: the sessions may have ended when it is resolved.
    comer: Party,
    peer: Party,
    first_seen: Timestamp,
    counted: bool,
    /// The fingerprint that the refused side meant the node to have.
    wanted: Option<u64>,
    has_written: Vec<String>,
    /// Resolved by talking. The row stays, so that retries raise nothing new.
    talked_over: bool,
}

fn pair_key(one: &str, other: &str, subject: &str) -> String {
    key(&[one.min(other), one.max(other), subject])
}

impl Row for Collision {
    const KIND: &str = "collision";

    fn key(&self) -> String {
        pair_key(&self.comer.session, &self.peer.session, &self.subject)
    }

    fn group(&self) -> String {
        self.subject.clone()
    }
}

/// When a node's last few collisions were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    node: String,
    times: Vec<Timestamp>,
}

impl Row for Tally {
    const KIND: &str = "tally";

    fn key(&self) -> String {
        self.node.clone()
    }
}

/// What the second session did.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meeting {
    Refused {
        wanted: Option<u64>,
    },
    Overwrote,
    /// It took a snapshot of a node that the peer holds.
    Looked,
    /// It changed a node that the peer has an interest in.
    ChangedWatched,
}

impl Step<'_> {
    /// Returns false if the two already have a collision over the subject.
    pub(super) fn open_collision(&mut self, comer: &str, peer: &str, subject: &str) -> bool {
        if self
            .ledger
            .collisions
            .get(&pair_key(comer, peer, subject))
            .is_some()
        {
            return false;
        }
        self.ledger.collisions.put(Collision {
            subject: subject.to_owned(),
            comer: self.party(comer),
            peer: self.party(peer),
            first_seen: self.now,
            counted: false,
            wanted: None,
            has_written: Vec::new(),
            talked_over: false,
        });
        true
    }

    pub(super) fn collide(&mut self, comer: &str, peer: &str, node: &NodeRef, meeting: Meeting) {
        let is_new = self.open_collision(comer, peer, &node.id);
        let row = pair_key(comer, peer, &node.id);
        let mut figure = None;
        if let Meeting::Refused { wanted } = meeting {
            self.ledger.collisions.update(&row, |collision| {
                figure = (!collision.counted).then_some(Figure::CollisionsPrevented);
                collision.counted = true;
                collision.wanted = wanted;
            });
        }
        if !is_new && figure.is_none() {
            return;
        }
        let address = &node.address;
        let detail = match meeting {
            Meeting::Refused { .. } => {
                format!("{comer} was refused a change to {address}, which {peer} is working on")
            }
            Meeting::Overwrote => format!("{comer} changed {address} while {peer} held it"),
            Meeting::Looked => format!("{comer} plans to work on {address}, which {peer} holds"),
            Meeting::ChangedWatched => {
                format!("{comer} changed {address}, which {peer} plans to work on")
            }
        };
        if is_new {
            self.announce(comer, peer, node, &detail);
        }
        self.log(LogEntry {
            figure,
            peer_agent: Some(self.party(peer)),
            node_id: Some(node.id.clone()),
            path: Some(node.path.clone()),
            first_seen: self
                .ledger
                .collisions
                .get(&row)
                .map(|collision| collision.first_seen),
            ..self.entry(
                if is_new {
                    Kind::Collision
                } else {
                    Kind::Refusal
                },
                comer,
                detail,
            )
        });
    }

    fn announce(&mut self, comer: &str, peer: &str, node: &NodeRef, detail: &str) {
        let count = self.tally(&node.id);
        if self.mode_of_holder(peer) == Mode::Silent {
            return;
        }
        let target = node.argument();
        let advice = match count {
            HOT.. => "; this node keeps colliding today, so claim it before you start, or split it",
            _ => "",
        };
        let wait = format!(
            "`leasefs wait {target}` and redo your edit on top, or agree by `leasefs send {} \"...\"`{advice}",
            shell_word(peer)
        );
        let finish = format!(
            "`leasefs release {target}` when you are done, or agree by `leasefs send {} \"...\"`{advice}",
            shell_word(comer)
        );
        for (to, from, action) in [(comer, peer, wait), (peer, comer, finish)] {
            self.notify(
                to,
                Note::new(Kind::Collision, detail.to_owned(), action)
                    .from(from)
                    .about(&node.id),
            );
        }
    }

    fn tally(&mut self, node: &str) -> usize {
        let earlier = self
            .ledger
            .tallies
            .get(node)
            .into_iter()
            .flat_map(|tally| &tally.times);
        let mut times = vec![self.now];
        times.extend(
            earlier
                .filter(|time| self.is_within(DAY, **time))
                .take(HOT - 1),
        );
        let count = times.len();
        self.ledger.tallies.put(Tally {
            node: node.to_owned(),
            times,
        });
        count
    }

    pub(super) fn resolve_collisions(&mut self, subject: &str, how: Resolution) {
        let open: Vec<Collision> = self.ledger.collisions.group(subject).cloned().collect();
        for collision in open {
            self.close(&collision, how);
        }
    }

    /// Ends one session's collisions over a subject.
    pub(super) fn resolve_collision(&mut self, session: &str, subject: &str, how: Resolution) {
        let involves = |c: &&Collision| c.comer.session == session || c.peer.session == session;
        let open: Vec<Collision> = self
            .ledger
            .collisions
            .group(subject)
            .filter(involves)
            .cloned()
            .collect();
        for collision in open {
            self.close(&collision, how);
        }
    }

    /// Ends the collisions that a landed change of the node settles.
    pub(super) fn settle_collisions(&mut self, node: &str, saver: &str, fingerprint: Option<u64>) {
        let open: Vec<Collision> = self
            .ledger
            .collisions
            .group(node)
            .filter(|c| c.counted)
            .cloned()
            .collect();
        for collision in open {
            if fingerprint.is_some()
                && collision.wanted == fingerprint
                && collision.comer.session != saver
            {
                self.close(&collision, Resolution::IdenticalResult);
            } else if collision.comer.session == saver {
                self.close(&collision, Resolution::Release);
            }
        }
    }

    /// A collision is talked over once each side has written to the other.
    pub(super) fn note_message(&mut self, from: &str, to: &str) {
        let between = self
            .ledger
            .collisions
            .select(|c| !c.talked_over && c.key() == pair_key(from, to, &c.subject));
        for mut collision in between {
            if collision.has_written.iter().any(|writer| writer == to) {
                self.log_resolution(&collision, Resolution::MessagesExchanged);
                collision.talked_over = true;
            }
            collision.has_written = vec![from.to_owned()];
            self.ledger.collisions.put(collision);
        }
    }

    fn close(&mut self, collision: &Collision, how: Resolution) {
        self.ledger.collisions.remove(&collision.key());
        if !collision.talked_over {
            self.log_resolution(collision, how);
        }
    }

    fn log_resolution(&mut self, collision: &Collision, how: Resolution) {
        self.log(LogEntry {
            at: self.now,
            kind: Kind::CollisionResolved,
            agent: Some(collision.comer.clone()),
            peer_agent: Some(collision.peer.clone()),
            node_id: Some(collision.subject.clone()),
            detail: format!("resolved by {}", how.to_string().replace('_', " ")),
            first_seen: Some(collision.first_seen),
            resolution: Some(how),
            ..LogEntry::default()
        });
    }

    pub(super) fn sweep_collisions(&mut self) {
        let lapsed = self.ledger.collisions.select(|c| {
            !self.in_window(c.first_seen) && self.ledger.leases.get(&c.subject).is_none()
        });
        for collision in lapsed {
            self.close(&collision, Resolution::Expiry);
        }
        let now = self.now;
        self.ledger
            .tallies
            .remove_where(|tally| tally.times.iter().all(|time| later(*time, DAY) <= now));
    }

    /// Sends the caller a notice like a real one, and counts nothing.
    pub fn simulate_collision(&mut self, session: &str, node: &NodeRef, peer: &str) {
        let detail = format!("simulated: {peer} was refused a change to {}", node.address);
        let peer = Party {
            session: peer.to_owned(),
            agent_kind: "simulated".to_owned(),
            intent: None,
        };
        let mut note = Note::new(
            Kind::Collision,
            detail.clone(),
            "nothing: this only shows that notices reach you",
        )
        .about(&node.id);
        note.stranger = Some(peer.clone());
        self.notify(session, note);
        self.log(LogEntry {
            peer_agent: Some(peer),
            node_id: Some(node.id.clone()),
            simulated: true,
            ..self.entry(Kind::Collision, session, detail)
        });
    }
}
