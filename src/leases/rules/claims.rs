//! Holding and letting go on request.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::log::LeaseEnd;
use leasefs_api::wording::notices::Intervention;
use leasefs_api::wording::{log, notices};
use leasefs_api::{Kind, LogEntry, Refusal, RepoPath, Resolution};
use leasefs_host::sessions::Identity;

use super::admission::admit_writer;
use super::holding::{end_leases, hold};
use super::lookup::{lease_on, peer_lease_on, peer_zone_over};
use super::negotiation::{moves_by_itself, request};
use super::notify::{Notice, notify, tell_of_person};
use super::presence::start_work;
use super::refusals::{refuse_claim, zone_refusal};
use super::zones::{end_zones, violate_zone};
use crate::glob::Glob;
use crate::node_ref::NodeRef;
use crate::state::holds::Lease;
use crate::transaction::Transaction;

/// Claims all of the nodes or none. A node has one holder in every mode.
pub fn claim(tx: &mut Transaction, who: &Identity, nodes: &[NodeRef]) -> Result<(), Box<Refusal>> {
    start_work(tx, who);
    for node in nodes {
        admit_writer(tx, who, &node.path)?;
        let is_own = lease_on(tx, node).is_some_and(|lease| lease.session == who.session);
        let zone = peer_zone_over(tx, &who.session, &node.path).filter(|_| !is_own);
        if let Some(zone) = zone.cloned() {
            violate_zone(tx, &who.session, &zone, &node.path, true);
            return Err(zone_refusal(tx, &zone, node.path.clone()).into());
        }
    }
    let held: Vec<Lease> = nodes
        .iter()
        .filter_map(|node| peer_lease_on(tx, &who.session, node))
        .cloned()
        .collect();
    if let Some(lease) = held
        .iter()
        .find(|lease| !moves_by_itself(tx, lease, &who.session))
    {
        return Err(refuse_claim(tx, who, lease).into());
    }
    for lease in &held {
        request(tx, who, lease);
    }
    for node in nodes {
        // A claim typed at a terminal must outlive the command that made it.
        hold(tx, &who.session, node, tx.here, None);
        tx.ledger.holds.mark_claimed(&node.id, &who.session);
        tx.ledger.holds.cover_parts(&node.id, &who.session);
    }
    let addresses: Vec<&str> = nodes.iter().map(|node| node.address.as_str()).collect();
    tx.log(LogEntry {
        node_id: nodes.first().map(|node| node.id.to_string()),
        ..tx.entry(Kind::Claim, &who.session, log::claimed(&addresses))
    });
    Ok(())
}

pub fn claim_zone(tx: &mut Transaction, who: &Identity, glob: &Glob) -> Result<(), Box<Refusal>> {
    let pattern = RepoPath::from(glob.text().to_owned());
    admit_writer(tx, who, &pattern)?;
    start_work(tx, who);
    if let Some(zone) = tx
        .ledger
        .zones
        .iter()
        .find(|zone| zone.session != who.session && zone.glob.overlaps(glob))
    {
        return Err(zone_refusal(tx, zone, pattern).into());
    }
    let inside = |lease: &&Lease| {
        lease.session != who.session && lease.is_live(tx.now) && glob.matches(&lease.node.path)
    };
    let held = tx.ledger.holds.iter().find(inside).cloned();
    if let Some(lease) = held {
        return Err(refuse_claim(tx, who, &lease).into());
    }
    tx.ledger.zones.claim(glob, &who.session, tx.now);
    tx.log(tx.entry(Kind::Claim, &who.session, log::zone(glob.text())));
    Ok(())
}

/// Ends the session's leases and zones that the two tests pick, or with `force` anyone's.
/// Returns what ended.
pub fn release(
    tx: &mut Transaction,
    session: &SessionId,
    force: bool,
    node: &dyn Fn(&NodeRef) -> bool,
    zone: &dyn Fn(&Glob) -> bool,
) -> Vec<String> {
    let holds = &tx.ledger.holds;
    let leases: Vec<Lease> = if force {
        holds.select(|lease| node(&lease.node))
    } else {
        holds
            .of_session(session)
            .filter(|lease| node(&lease.node))
            .cloned()
            .collect()
    };
    let zones = tx
        .ledger
        .zones
        .select(|it| it.session != *session && force && zone(&it.glob));
    for lease in leases.iter().filter(|lease| lease.session != *session) {
        tell_of_person(
            tx,
            session,
            &lease.session,
            &lease.node,
            Intervention::BrokeLease,
        );
    }
    for broken in zones {
        let wording = notices::zone_broken(broken.glob.text());
        notify(tx, &broken.session, Notice::new(wording).from(session));
    }
    let mut ended = end_zones(
        tx,
        |it| (force || it.session == *session) && zone(&it.glob),
        Resolution::Release,
    );
    end_leases(
        tx,
        &leases,
        Resolution::Release,
        if force {
            LeaseEnd::ReleasedByPerson
        } else {
            LeaseEnd::Released
        },
    );
    ended.extend(leases.into_iter().map(|lease| lease.node.address));
    ended
}
