//! Refuses, once, a save to a node that another workspace has changed and not landed, or that the base
//! has changed since this branch began.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leasefs_api::ids::{CheckoutId, CommitId, SessionId};
use leasefs_api::wording::conflicts::{Changer, changed_too};
use leasefs_authorship::Text;
use leasefs_host::policy::Mode;
use leasefs_host::sessions::{Identity, Origin, Process};
use leasefs_leases::timers::Timer;
use leasefs_leases::{self as leases, Description};
use leasefs_syntax::nodes::{NodeId, Version};
use leasefs_syntax::verdict::{NodeChange, unified_diff};

use super::branches::{self, Tips, text_at, text_on_disk};
use super::sides::{remote_checkouts, text_in_remote};
use crate::checkout::Checkout;
use crate::error::Result;
use crate::{admission, lease_sync, siblings};

const MOST_REMEMBERED: usize = 4_096;

/// The refusals so far, by session, node and the other change's fingerprint of it. To forget one costs
/// another refusal.
#[derive(Default)]
pub struct Shown(HashMap<ShownChange, (Process, Timestamp)>);

type ShownChange = (SessionId, PathBuf, NodeId, Option<u128>);

enum Source {
    Checkout {
        id: CheckoutId,
        git: Description,
        branch: Option<String>,
    },
    Base {
        name: String,
        tip: CommitId,
    },
}

/// Another change that has the file in it.
struct Elsewhere {
    source: Source,
    /// Where it began.
    from: CommitId,
    /// The tip of its base, which may have taken it in by a squash.
    lands_on: Option<CommitId>,
}

fn elsewhere(checkout: &mut Checkout, path: &Path) -> Vec<Elsewhere> {
    if checkout.change.description.repository.is_none() {
        return Vec::new();
    }
    if checkout.change.description.head != checkout.git.position().commit {
        super::describe(checkout);
    }
    let (checkout, mut tips, mut found) = (&*checkout, Tips::default(), Vec::new());
    let own = &checkout.change.description;
    let mut consider =
        |id: &CheckoutId, git: &Description, branch: &Option<String>, is_dirty: bool| {
            if (!is_dirty && branches::is_known_untouched(checkout, git, path))
                || !own.is_compared_with(git)
                || own.is_rival_of(git)
            {
                return;
            }
            let (from, lands_on) = match tips.branch(checkout, git) {
                Some(it) if is_dirty || it.committed.contains(path) => {
                    (Some(it.fork), Some(it.tip.commit))
                }
                None if is_dirty && git.workspace.is_none() => (git.head.clone(), None),
                _ => return,
            };
            let source = Source::Checkout {
                id: id.clone(),
                git: git.clone(),
                branch: branch.clone(),
            };
            found.extend(from.map(|from| Elsewhere {
                source,
                from,
                lands_on,
            }));
        };
    siblings::each_other(checkout, |other| {
        if other.change.description.head != other.git.position().commit {
            super::describe(other);
        }
        let is_dirty = other.authorship.get(path).is_some();
        consider(
            &other.fleet.here,
            &other.change.description,
            &other.git.position().branch,
            is_dirty,
        );
    });
    for remote in remote_checkouts(checkout) {
        let is_dirty = checkout.fleet.peek(|tx| {
            (tx.ledger.edits.in_file(&path.into()))
                .any(|it| it.uncommitted && it.checkout == remote.id)
        });
        consider(&remote.id, &remote.git, &remote.branch, is_dirty);
    }
    if let Some(branch) = tips.branch(checkout, own)
        && branches::changed_paths(checkout, [&branch.fork, &branch.tip.commit]).contains(path)
    {
        let source = Source::Base {
            name: branch.tip.name,
            tip: branch.tip.commit,
        };
        found.push(Elsewhere {
            source,
            from: branch.fork,
            lands_on: None,
        });
    }
    found
}

/// Whether a save of the file has to be judged for the sake of another change. It parses nothing.
pub fn is_changed_elsewhere(checkout: &mut Checkout, path: &Path) -> bool {
    !elsewhere(checkout, path).is_empty()
}

fn fingerprint(version: &Version, change: &NodeChange) -> Option<u128> {
    node_of(version, change).map(|it| it.fingerprint)
}

fn node_of<'v>(
    version: &'v Version,
    change: &NodeChange,
) -> Option<&'v leasefs_syntax::nodes::Node> {
    // An added node has no id that the other change would know it by.
    let at_address = || {
        version
            .nodes()
            .iter()
            .find(|it| it.address == change.address)
    };
    version
        .node(&change.id)
        .filter(|_| change.before.is_some())
        .or_else(at_address)
}

pub fn admit_save(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    changes: &[NodeChange],
) -> Result<()> {
    let policy = checkout.policy();
    let is_exempt = who.origin == Origin::Person
        || who.checks_out()
        || policy.mode_of(&who.kind).unwrap_or(policy.mode) != Mode::Block;
    let changes: Vec<_> = changes
        .iter()
        .filter(|it| policy.leases_kind(it.kind))
        .collect();
    if is_exempt || changes.is_empty() {
        return Ok(());
    }
    let mut refusal: Option<leasefs_api::Refusal> = None;
    for other in elsewhere(checkout, path) {
        let own = &checkout.change.description;
        let own_start = Tips::default()
            .branch(checkout, own)
            .map(|it| it.fork)
            .or(own.head.clone());
        let after = match &other.source {
            Source::Base { tip, .. } => text_at(checkout, tip, path),
            Source::Checkout { id, git, .. } => {
                siblings::with(checkout, id, |it| text_on_disk(it, path))
                    .unwrap_or_else(|| text_in_remote(checkout, id, git, path))
            }
        };
        let at =
            |commit: &Option<CommitId>| commit.as_ref().and_then(|it| text_at(checkout, it, path));
        let texts = [
            text_at(checkout, &other.from, path),
            after,
            at(&other.lands_on),
            at(&own_start),
        ];
        let file = lease_sync::file(checkout, path)?;
        let [before, after, landed, start] =
            texts.map(|it: Option<Text>| file.read_as(it.unwrap_or_default()));
        let (mut addresses, mut diff) = (Vec::new(), String::new());
        for change in &changes {
            let theirs = fingerprint(&after, change);
            let is_theirs = fingerprint(&before, change) != theirs
                && (other.lands_on.is_none() || fingerprint(&landed, change) != theirs);
            // Once this checkout has changed the node itself, the two are listed as a conflict.
            let is_first_edit = fingerprint(&start, change) == change.before;
            if is_theirs
                && is_first_edit
                && ![change.before, change.after].contains(&theirs)
                && !was_shown(checkout, who, path, change, theirs)
            {
                let [old, new] = [&before, &after]
                    .map(|it| node_of(it, change).map(|node| [it.node_text(node), b"\n"].concat()));
                diff += &unified_diff(&old.unwrap_or_default(), &new.unwrap_or_default());
                addresses.push(&*change.address);
            }
        }
        if addresses.is_empty() {
            continue;
        }
        let owners;
        let changer = match &other.source {
            Source::Base { name, .. } => Changer::Base(name),
            Source::Checkout {
                git:
                    Description {
                        workspace: Some(record),
                        ..
                    },
                branch,
                ..
            } => Changer::Workspace {
                name: &record.name,
                branch: branch.as_deref(),
            },
            Source::Checkout { id, .. } => {
                owners = author_in(checkout, id, path);
                Changer::Checkout(&owners)
            }
        };
        let found = changed_too(changer, &addresses, &diff, &path.into(), checkout.now);
        match &mut refusal {
            Some(first) => first.also.push(found.reason),
            None => refusal = Some(found),
        }
    }
    refusal.map_or(Ok(()), |it| Err(admission::refuse_with(checkout, who, &it)))
}

fn author_in(checkout: &Checkout, id: &CheckoutId, path: &Path) -> String {
    checkout.fleet.peek(|tx: &mut leases::Transaction| {
        let edits = tx
            .ledger
            .edits
            .in_file(&path.into())
            .filter(|it| it.checkout == *id);
        edits
            .max_by_key(|it| it.at)
            .map_or("someone".to_owned(), |it| it.session.to_string())
    })
}

/// Notes that it is being shown now, unless it was. A tool that tries again at once, in the same
/// process and without reading the file, has shown its model nothing.
fn was_shown(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    change: &NodeChange,
    theirs: Option<u128>,
) -> bool {
    let shown = &mut checkout.change.shown.0;
    if shown.len() >= MOST_REMEMBERED {
        shown.clear();
    }
    let key = (
        who.session.clone(),
        path.to_owned(),
        (&*change.address).into(),
        theirs,
    );
    let (process, at) = *shown.entry(key).or_insert((who.process, checkout.now));
    let has_read_since = || {
        checkout
            .reads
            .of(&who.session, path)
            .iter()
            .any(|read| read.at > at)
    };
    process != who.process || !Timer::ToolRetry.is_running(at, checkout.now) || has_read_since()
}
