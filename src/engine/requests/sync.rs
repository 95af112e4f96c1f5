//! Brings in nodes that were changed in another checkout.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Problem;
use leasefs_api::{Failure, RepoPath};
use leasefs_authorship::{How, Text};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, Edit};
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict;

use super::call::{Answer, Answered, Call, done};
use super::rewrite::{self, Rewrite, rewrite};
use super::target::{self, current_version, normalized};
use crate::attempt::Base;
use crate::checkout::Checkout;
use crate::committed::file_at_head;
use crate::lease_sync::fingerprint_in;
use crate::world::{FileContent, source_text};
use crate::{admission, lease_sync};

const POLL: Duration = Duration::from_millis(50);

pub fn sync(call: &mut Call, typed: Option<&RepoPath>) -> Answered {
    let within = typed
        .map(|typed| target::path(call, typed))
        .transpose()?
        .unwrap_or_default();
    call.checkout.fleet.refresh()?;
    let mut paths: BTreeSet<RepoPath> = call.checkout.fleet.peek(|tx| {
        let elsewhere = tx
            .ledger
            .edits
            .iter()
            .filter(|edit| edit.checkout != *tx.here);
        let paths = elsewhere.map(|edit| &edit.node.path);
        paths
            .filter(|path| path.starts_with(&within))
            .cloned()
            .collect()
    });
    if paths.is_empty() && call.checkout.world.kind(&within).is_none() {
        target::file(call, typed.map_or(&within, |typed| typed))?;
    }
    // Another machine named these paths, so only plain ones inside the mount are taken.
    paths
        .retain(|path| normalized(path).as_ref() == Some(&path.0) && call.checkout.is_leased(path));
    let (mut edits, mut synced) = (Vec::new(), Vec::new());
    for path in paths {
        let on_disk = rewrite::current(call.checkout, &path)?;
        let mut version = current_version(call.checkout, &path)?;
        let mut missing = missing_in(call.checkout, &path, &version);
        missing.sort_by(|one, other| one.checkout.cmp(&other.checkout));
        let mut is_removed = false;
        for of_one in missing.chunk_by(|one, other| one.checkout == other.checkout) {
            let Some(source) = source(call.checkout, of_one)? else {
                return Ok(Answer::Again(POLL, Vec::new()));
            };
            version = bring_in(call, &path, &version, source.clone(), of_one)?;
            is_removed = version.text().is_empty() && source.is_empty();
        }
        if !missing.is_empty() {
            let new = FileContent::new(
                version.text().clone(),
                on_disk.map(|it| it.mode).unwrap_or_default(),
            );
            edits.push(rewrite::Edit::Write(path.0, (!is_removed).then_some(new)));
            synced.extend(missing.into_iter().map(|edit| edit.node.address));
        }
    }
    if synced.is_empty() {
        return done(Success::NothingToSync, synced);
    }
    rewrite(
        call,
        Rewrite::new(edits, Base::Synced, How::Edit),
        Success::Synced.done(synced),
    )
}

fn missing_in(checkout: &Checkout, path: &RepoPath, version: &Version) -> Vec<Edit> {
    checkout.fleet.peek(|tx| {
        let is_missing = |edit: &&Edit| {
            let here = fingerprint_in(version, &edit.node);
            leases::edit_to_sync(tx, &edit.node, here) == Some(*edit)
        };
        // A file that was moved there is not here under that name, and only git can move it.
        let is_placeable = |edit: &&Edit| !version.text().is_empty() || edit.node.is_at_home();
        let edits = tx.ledger.edits.in_file(path);
        edits
            .filter(is_placeable)
            .filter(is_missing)
            .cloned()
            .collect()
    })
}

/// The file in the checkout that all of `edits` come from. `None` while it may still share that.
fn source(checkout: &Checkout, edits: &[Edit]) -> Result<Option<Text>, Failure> {
    let Some(edit) = edits.iter().max_by_key(|edit| edit.at) else {
        return Ok(None);
    };
    checkout.fleet.peek(|tx| match leases::source_of(tx, edit) {
        None if !Timer::SharedSource.is_running(edit.at, tx.now) => {
            Err(Problem::NotShared(&edit.checkout, &edit.node.path, edit.branch.as_deref()).into())
        }
        text => Ok(text.map(Text::from)),
    })
}

fn bring_in(
    call: &mut Call,
    path: &RepoPath,
    here: &Version,
    source: Text,
    edits: &[Edit],
) -> Result<Arc<Version>, Failure> {
    let committed = source_text(file_at_head(call.checkout, path)?.as_ref());
    let file = lease_sync::file(call.checkout, path)?;
    let source = file.read_as(source);
    let id_here = |edit: &Edit| {
        let mut nodes = source.nodes().iter().chain(here.nodes());
        let at_address = nodes.find(|node| *node.address == edit.node.address);
        at_address.map_or(&edit.node.id, |node| &node.id).clone()
    };
    let ids: Vec<NodeId> = edits.iter().map(id_here).collect();
    // The imports that came with those nodes come too, or the nodes would not work.
    match verdict::transplant(here, &source, &ids, Some(&file.read_as(committed))) {
        Ok(text) => Ok(file.read_as(text.into())),
        Err(conflict) => {
            Err(admission::refuse_stale(call.checkout, &call.who, path, &conflict).into())
        }
    }
}
