//! Entering, asking for and ending a zone.

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices::Side;
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, Kind, LogEntry, RepoPath, Resolution};
use leasefs_host::policy::Mode;

use super::collisions::{open_collision, resolve_collisions};
use super::lookup::mode_of_holder;
use super::notify::{Notice, notify};
use crate::node_ref::NodeRef;
use crate::state::watches::Watched;
use crate::state::zones::Zone;
use crate::transaction::Transaction;

/// Tells both sides, once for each intruder and zone.
pub(super) fn violate_zone(
    tx: &mut Transaction,
    intruder: &SessionId,
    zone: &Zone,
    path: &RepoPath,
    refused: bool,
) {
    if !open_collision(tx, intruder, &zone.session, &zone.subject()) {
        return;
    }
    let (owner, glob) = (&zone.session, zone.glob.text());
    let wording = |side| notices::zone_violation(side, intruder, owner, glob, path, refused);
    if mode_of_holder(tx, owner) != Mode::Silent {
        notify(tx, intruder, Notice::new(wording(Side::Actor)).from(owner));
        notify(tx, owner, Notice::new(wording(Side::Peer)).from(intruder));
    }
    tx.log(LogEntry {
        figure: refused.then_some(Figure::CollisionsPrevented),
        peer_agent: Some(tx.party(owner)),
        path: Some(path.clone()),
        ..tx.entry(Kind::ZoneViolation, intruder, wording(Side::Actor).detail)
    });
}

/// Asks the owner of a peer's zone over the target to give it up, and names the owner.
/// A zone never moves by itself.
pub fn ask_for_zone(
    tx: &mut Transaction,
    requester: &SessionId,
    target: &Watched,
) -> Option<SessionId> {
    let covers = |zone: &&Zone| match target {
        Watched::Node(NodeRef { path, .. }) | Watched::File(path) => zone.glob.matches(path),
        Watched::Glob(glob) => zone.glob.overlaps(glob),
    };
    let zone = tx
        .ledger
        .zones
        .iter()
        .filter(|zone| zone.session != *requester)
        .find(covers)?
        .clone();
    let wording = notices::zone_wanted(requester, &target.name(), zone.glob.text());
    notify(tx, &zone.session, Notice::new(wording).from(requester));
    Some(zone.session)
}

pub(super) fn end_zones(
    tx: &mut Transaction,
    ended: impl Fn(&Zone) -> bool,
    how: Resolution,
) -> Vec<String> {
    let zones = tx.ledger.zones.end(ended);
    for zone in &zones {
        resolve_collisions(tx, &zone.subject(), how);
        tx.log(LogEntry {
            resolution: Some(how),
            ..tx.entry(Kind::Release, &zone.session, log::zone(zone.glob.text()))
        });
    }
    zones
        .iter()
        .map(|zone| zone.glob.text().to_owned())
        .collect()
}
