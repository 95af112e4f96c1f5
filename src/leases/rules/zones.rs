//! Entering, asking for and ending a zone.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::notices::Side;
use leasefs_api::wording::{log, notices};
use leasefs_api::{Figure, Kind, LogEntry, RepoPath, Resolution};
use leasefs_host::policy::Mode;
use leasefs_host::sessions::acts_for;
use leasefs_syntax::verdict::NodeChange;

use super::collisions::{open_collision, resolve_collisions};
use super::lookup::{lease_on, leases_in, mode_of_holder, peer_zone_over};
use super::notify::{Notice, notify};
use crate::node_ref::NodeRef;
use crate::state::holds::Lease;
use crate::state::watches::Watched;
use crate::state::zones::Zone;
use crate::transaction::Transaction;

/// What a session is about to do to a file.
#[derive(Clone, Copy)]
pub(super) enum Touch<'a> {
    /// It is not yet known which nodes will change.
    Open,
    Change(&'a [NodeChange]),
    Remove,
}

/// The peer's zone that forbids it. A session that was handed a node in a zone may change that
/// node, also by way of a temporary file, and nothing else there.
pub(super) fn zone_against(
    tx: &Transaction,
    session: &SessionId,
    path: &Path,
    touch: Touch,
) -> Option<Zone> {
    let zone = peer_zone_over(tx, session, path)?;
    let is_own = |lease: &Lease| lease.is_live(tx.now) && acts_for(session, &lease.session);
    let holds_in_file = || leases_in(tx, &path.into()).any(is_own);
    let holds = |change| lease_on(tx, &NodeRef::of_change(change, path)).is_some_and(is_own);
    let is_handed = match touch {
        Touch::Open => holds_in_file(),
        Touch::Change(changes) => holds_in_file() && changes.iter().all(holds),
        Touch::Remove => false,
    };
    let is_temporary = || {
        (tx.ledger.holds.of_session(session))
            .any(|lease| lease.is_live(tx.now) && is_temporary_for(path, &lease.node.path))
    };
    (!is_handed && !is_temporary()).then(|| zone.clone())
}

/// Whether `path` is named as editors, `sed -i` and `mktemp` name a file that is to replace `file`.
fn is_temporary_for(path: &Path, file: &Path) -> bool {
    let [name, original] =
        [path, file].map(|it| it.file_name().unwrap_or_default().to_string_lossy());
    let name = name.trim_start_matches('.');
    path.parent() == file.parent()
        && path.extension() != file.extension()
        && ((name.strip_prefix(&*original)).is_some_and(|rest| rest.starts_with(['.', '~']))
            || name.contains("tmp")
            || (name.starts_with("sed") && name.len() == 9 && !name.contains('.')))
}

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
