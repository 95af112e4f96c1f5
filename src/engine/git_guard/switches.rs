//! A checkout has one HEAD, so an agent may not switch its branch under a peer.

use std::path::Path;

use leasefs_api::ids::SessionId;
use leasefs_api::wording::git::GitReason;
use leasefs_host::git::Switch;
use leasefs_host::sessions::{Identity, Origin};
use leasefs_leases::{self as leases, Transaction};

use super::discards::peers_work;
use crate::admission;
use crate::checkout::Checkout;
use crate::error::Result;
use crate::reconcile::{self, Asker};

pub fn admit(
    checkout: &mut Checkout,
    who: &Identity,
    Switch { branch, start }: &Switch,
) -> Result<()> {
    let stays = branch.is_some() && *branch == checkout.git.position().branch;
    if stays || !matches!(who.origin, Origin::Named | Origin::Agent) {
        return Ok(());
    }
    reconcile::settle_files(checkout, Asker::Session(&who.session));
    reconcile::catch_up(checkout);
    let is_live = |checkout: &Checkout, session: &SessionId| {
        let is_there = |tx: &mut Transaction| {
            (tx.ledger.presence.get(session)).is_some_and(|it| it.is_agent())
                && leases::is_protected(tx, session)
        };
        who.is_peer_of(session) && checkout.fleet.peek(is_there)
    };
    let mut worker = None;
    for path in checkout.authorship.paths_of(|it| is_live(checkout, it)) {
        let work = peers_work(checkout, who, &path)?;
        worker = (work.iter().flat_map(|it| it.owners()))
            .find(|it| is_live(checkout, it))
            .cloned();
        if worker.is_some() {
            break;
        }
    }
    // One that has moved on to a workspace no longer needs the branch here.
    let is_here = |session: &&SessionId| {
        checkout.fleet.peek(|tx| {
            tx.ledger
                .presence
                .get(session)
                .is_some_and(|it| it.checkout == *tx.here)
        })
    };
    let switcher = checkout
        .git
        .switcher()
        .filter(|it| is_live(checkout, it))
        .filter(is_here);
    let Some(peer) = worker.as_ref().or(switcher) else {
        return Ok(());
    };
    let reason = GitReason::SwitchesUnder {
        peer,
        has_work: worker.is_some(),
        branch: branch.as_deref(),
        start: start.as_deref(),
    };
    let refusal = reason.refusal(&Path::new("HEAD").into(), checkout.now);
    Err(admission::refuse_with(checkout, who, &refusal))
}
