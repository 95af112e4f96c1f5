//! Deletes all that leasefs keeps of a file's past, for a secret that was saved by mistake.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use leasefs_api::ids::TextId;
use leasefs_api::wording::history::OUTSIDER;
use leasefs_api::wording::orders;
use leasefs_api::{Done, Failure, Reply, RepoPath};
use leasefs_host::sessions::Origin;
use leasefs_leases as leases;
use leasefs_store::{Filter, Record, Remnant};
use leasefs_syntax::nodes::Version;

use super::call::{Answer, Answered, Call};
use super::diff::current_work;
use super::{recover, rewrite, target};
use crate::checkout::Checkout;
use crate::checkpoint;
use crate::history::{EntryDetails, Landed};
use crate::world::{Access, Kind, source_text};

fn texts(Landed { entry, details }: &Landed) -> impl Iterator<Item = TextId> {
    [entry.before, entry.after, details.written]
        .into_iter()
        .flatten()
}

/// The entry that a purge leaves reads as the making of the file, so taking it back would delete that.
pub fn is_remnant(landed: &Landed) -> bool {
    landed.details.reason == orders::PURGED
}

pub fn purge(call: &mut Call, typed: &RepoPath) -> Answered {
    // It destroys peers' drafts, which no agent may do.
    if call.who.origin != Origin::Person {
        return Err(orders::only_a_person());
    }
    let path = RepoPath(target::path(call, typed)?);
    if call.checkout.world.kind(&path) == Some(Kind::Folder) {
        return Err(orders::purge_of_folder(typed));
    }
    call.require(&path, Access::Write)?;
    if !call.turns.contains(&path.0) {
        return Ok(Answer::Again(Duration::ZERO, vec![path.0]));
    }
    let checkout = &mut *call.checkout;
    if checkout.is_governed(&path) {
        rewrite::current(checkout, &path)?;
        current_work(checkout, &path)?;
    }
    // The ledger must have heard of the file's last changes before their entries go.
    if checkout.lease_sync.is_waiting(&path) {
        return Ok(Answer::Again(Duration::ZERO, vec![path.0]));
    }

    let all = recover::find(checkout, &Filter::default())?;
    let (mut purged, mut others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.entry.path == path);
    let mut own: HashSet<TextId> = purged.iter().flat_map(|it| texts(it)).collect();
    own.remove(&TextId::of(b""));
    let is_copy = |it: &Landed| texts(it).any(|text| own.contains(&text));
    // What is left under a name that has gone is a temporary file, a backup, or the file before a move.
    purged.extend(others.extract_if(.., |it| {
        is_copy(it) && checkout.world.kind(&it.entry.path).is_none()
    }));
    let copies = BTreeSet::from_iter(
        others
            .iter()
            .filter(|it| is_copy(it))
            .map(|it| it.entry.path.to_string()),
    );

    let paths = BTreeSet::from_iter(purged.iter().map(|it| &it.entry.path).chain([&path]));
    for path in paths {
        if let Some(mut work) =
            current_work(checkout, path)?.or_else(|| checkout.authorship.get(path).cloned())
        {
            work.forget_past();
            checkout.authorship.put(path, work);
        }
        checkout.lease_sync.forget_versions(path);
        checkout.refusals.forget_file(path);
    }
    checkpoint::store(checkout)?;
    let names = past_names(checkout, &purged)?;

    let newest = (purged.iter()).find(|it| it.entry.path == path && it.entry.state.is_landing());
    let newest = newest.filter(|it| it.entry.after.is_some() && checkout.is_governed(&path));
    let details = EntryDetails {
        reason: orders::PURGED.to_owned(),
        modes: newest.map(|it| it.details.modes).unwrap_or_default(),
        is_quiet: true,
        ..EntryDetails::default()
    };
    let details = serde_json::to_string(&details).unwrap_or_default();
    let remnant = newest.map(|it| Remnant {
        entry: it.entry.id,
        session: OUTSIDER,
        details: &details,
    });
    let mut entries = Vec::from_iter(purged.iter().map(|it| it.entry.id));
    entries.retain(|id| newest.is_none_or(|it| it.entry.id != *id));
    let needed = (checkout.authorship.all().flat_map(|(_, work)| work.texts()))
        .chain(checkout.lease_sync.waiting_texts())
        .chain(others.iter().flat_map(|it| texts(it)));
    checkout
        .history
        .purge(&entries, remnant, needed.collect())?;
    checkout
        .fleet
        .transact(|tx| leases::purge(tx, &call.who, &path))?;
    forget_names(checkout, &names)?;

    let count = purged.iter().filter(|it| !is_remnant(it)).count();
    Ok(Reply::Done(Done {
        message: orders::purged(&path, count, &Vec::from_iter(copies)),
        targets: vec![path.key()],
        way_back: None,
    })
    .into())
}

/// By file, the addresses of the nodes that only the purged texts have. A paragraph is named after
/// its first words, so an address can hold the secret too.
fn past_names(
    checkout: &mut Checkout,
    purged: &[&Landed],
) -> Result<BTreeMap<RepoPath, HashSet<String>>, Failure> {
    let addresses = |path: &RepoPath, text| {
        Vec::from_iter(
            Version::of(path, text)
                .nodes()
                .iter()
                .map(|it| it.address.to_string()),
        )
    };
    let versions = purged
        .iter()
        .flat_map(|it| texts(it).map(|text| (&it.entry.path, text)));
    let mut names: BTreeMap<RepoPath, HashSet<String>> = BTreeMap::new();
    for (path, text) in HashSet::<_>::from_iter(versions) {
        // A text that is no longer kept has no names to give.
        let text = checkout.history.text(Some(text)).unwrap_or_default();
        names
            .entry(path.clone())
            .or_default()
            .extend(addresses(path, text));
    }
    for (path, names) in &mut names {
        let present = source_text(rewrite::current(checkout, path)?.as_ref());
        for address in addresses(path, present) {
            names.remove(&address);
        }
        names.retain(|address| address.contains("::"));
    }
    names.retain(|_, names| !names.is_empty());
    Ok(names)
}

/// Deletes the ledger's records that have one of the names, and the log's entries about those files.
fn forget_names(
    checkout: &Checkout,
    names: &BTreeMap<RepoPath, HashSet<String>>,
) -> Result<(), Failure> {
    let in_json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let files = Vec::from_iter(
        names
            .keys()
            .map(|path| in_json(&format!(":{}::", path.key()))),
    );
    let addresses = Vec::from_iter(names.values().flatten().map(|address| in_json(address)));
    let has_name = |record: &&Record| {
        let json = in_json(&record.key) + "\"" + record.value.as_deref().unwrap_or_default();
        let goes_on =
            |end: usize| json[end..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
        files.iter().any(|file| json.contains(file))
            && (addresses.iter()).any(|it| {
                json.match_indices(it)
                    .any(|(at, _)| !goes_on(at + it.len()))
            })
    };
    checkout.fleet.rewrite_records(|records| {
        let deleted = |record: &Record| Record {
            value: None,
            ..record.clone()
        };
        records.iter().filter(has_name).map(deleted).collect()
    })?;
    checkout.fleet.refresh()?;
    Ok(checkout.fleet.purge(&files)?)
}
