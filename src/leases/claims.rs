//! Holding and letting go on request.

use super::collisions::Meeting;
use super::holding::{Lease, NodeRef};
use super::ledger::{Step, some_of};
use super::notices::Note;
use super::zones::{Glob, Zone};
use crate::api::{Kind, LogEntry, Refusal, RepoPath, Resolution};
use crate::sessions::Identity;

impl Step<'_> {
    /// Claims all of the nodes or none. A node has one holder in every mode.
    pub fn claim(&mut self, who: &Identity, nodes: &[NodeRef]) -> Result<(), Box<Refusal>> {
        self.start_work(who);
        for node in nodes {
            self.admit_writer(who, &node.path)?;
            if let Some(zone) = self.peer_zone_over(&who.session, &node.path).cloned() {
                self.violate_zone(&who.session, &zone, &node.path, true);
                return Err(self.zone_refusal(&zone, node.path.clone()).into());
            }
        }
        let held: Vec<Lease> = nodes
            .iter()
            .filter_map(|node| self.peer_lease_on(&who.session, node))
            .cloned()
            .collect();
        if let Some(lease) = held
            .iter()
            .find(|lease| !self.moves_by_itself(lease, &who.session))
        {
            return Err(self.refuse_claim(who, lease).into());
        }
        for lease in &held {
            self.request(who, lease);
        }
        for node in nodes {
            // A claim typed at a terminal must outlive the command that made it.
            self.hold(&who.session, node, self.here, None);
            self.ledger.leases.update(&node.id, |lease| {
                lease.claimed |= lease.session == who.session
            });
        }
        let addresses: Vec<&str> = nodes.iter().map(|node| node.address.as_str()).collect();
        self.log(LogEntry {
            node_id: nodes.first().map(|node| node.id.clone()),
            ..self.entry(Kind::Claim, &who.session, some_of(&addresses))
        });
        Ok(())
    }

    pub fn claim_zone(&mut self, who: &Identity, glob: &Glob) -> Result<(), Box<Refusal>> {
        let pattern = RepoPath::from(glob.text().to_owned());
        self.admit_writer(who, &pattern)?;
        self.start_work(who);
        if let Some(zone) = self
            .ledger
            .zones
            .iter()
            .find(|zone| zone.session != who.session && zone.glob.overlaps(glob))
        {
            return Err(self.zone_refusal(zone, pattern).into());
        }
        let inside = |lease: &&Lease| {
            lease.session != who.session && self.is_live(lease) && glob.matches(&lease.node.path)
        };
        let held = self.ledger.leases.iter().find(inside).cloned();
        if let Some(lease) = held {
            return Err(self.refuse_claim(who, &lease).into());
        }
        let since = self
            .ledger
            .zones
            .get(glob.text())
            .map_or(self.now, |zone| zone.since);
        self.ledger.zones.put(Zone {
            glob: glob.clone(),
            session: who.session.clone(),
            since,
        });
        self.log(self.entry(Kind::Claim, &who.session, format!("zone:{}", glob.text())));
        Ok(())
    }

    fn refuse_claim(&mut self, who: &Identity, lease: &Lease) -> Refusal {
        self.collide(
            &who.session,
            &lease.session,
            &lease.node,
            Meeting::Refused { wanted: None },
        );
        self.ask(&who.session, lease);
        self.held_refusal(lease, &lease.node.path)
    }

    /// Ends the session's leases and zones that the two tests pick, or with `force` anyone's.
    /// Returns what ended.
    pub fn release(
        &mut self,
        session: &str,
        force: bool,
        node: &dyn Fn(&NodeRef) -> bool,
        zone: &dyn Fn(&Glob) -> bool,
    ) -> Vec<String> {
        let leases = self
            .ledger
            .leases
            .select(|lease| (force || lease.session == session) && node(&lease.node));
        let zones = self
            .ledger
            .zones
            .select(|it| it.session != session && force && zone(&it.glob));
        for lease in leases.iter().filter(|lease| lease.session != session) {
            let action = "stop editing it, or claim it again".to_owned();
            self.tell_of_person(
                session,
                &lease.session,
                &lease.node,
                "broke the lease on",
                action,
            );
        }
        for broken in zones {
            let detail = format!("a person ended your zone {}", broken.glob.text());
            self.notify(
                &broken.session,
                Note::new(Kind::HumanEdit, detail, "ask before you claim it again").from(session),
            );
        }
        let mut ended = self.end_zones(
            |it| (force || it.session == session) && zone(&it.glob),
            Resolution::Release,
        );
        self.end_leases(
            &leases,
            Resolution::Release,
            if force {
                "released by a person"
            } else {
                "released"
            },
        );
        ended.extend(leases.into_iter().map(|lease| lease.node.address));
        ended
    }
}
