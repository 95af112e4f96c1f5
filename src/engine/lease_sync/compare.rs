//! Compares a file with HEAD and the stash, to end the leases on what was committed or restored.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::SessionId;
use leasefs_authorship::FileMode;
use leasefs_leases::Committers;
use leasefs_leases::{self as leases, NodeRef, NodeState, Progress, short};
use leasefs_syntax::nodes::Version;
use leasefs_syntax::verdict;

use super::LeaseSync;
use super::backlog::{Comparison, Fact};
use super::catch_up::record_facts;
use super::versions::{self};
use crate::checkout::Checkout;
use crate::committed::file_at;
use crate::error::{Result, report};
use crate::git_state::Written;
use crate::world::{FileContent, source_text};

/// HEAD or the stash has moved. `is_changed` picks the files that differ between the two commits.
pub fn note_head_moved(
    checkout: &mut Checkout,
    by: &Committers,
    is_changed: &dyn Fn(&Path) -> bool,
) {
    // A session whose work someone else has committed has to be told now.
    let is_sole_committer =
        |session: &SessionId| by.agents.iter().chain(&by.person).all(|it| it == session);
    for path in checkout
        .lease_sync
        .backlog
        .saved_by(Path::new(""), |it| !is_sole_committer(it))
    {
        if is_changed(&path) {
            record_facts(checkout, &path);
        }
    }
    let _ = checkout.fleet.refresh();
    let LeaseSync { backlog, due, .. } = &mut checkout.lease_sync;
    due.extend(backlog.paths().filter(|it| is_changed(it)).cloned());
    checkout.fleet.peek(|tx| {
        let leases = tx.ledger.holds.iter().filter(|it| it.checkout == *tx.here);
        let leases =
            leases.filter(|it| it.progress != Progress::Uncommitted || is_changed(&it.node.path));
        let edits = tx.ledger.edits.iter().filter(|it| it.checkout == *tx.here);
        let edits = edits.filter(|it| it.uncommitted && is_changed(&it.node.path));
        let nodes = leases.map(|it| &it.node).chain(edits.map(|it| &it.node));
        due.extend(nodes.map(|node| node.path.0.clone()));
    });
}

/// Compares the files that git has `written`, and all others that are due.
pub fn compare_due(
    checkout: &mut Checkout,
    mut written: BTreeMap<PathBuf, Vec<Written>>,
    by: &Arc<Committers>,
) {
    for path in std::mem::take(&mut checkout.lease_sync.due) {
        // One that git is half-way through comes up again when git is done.
        if !checkout.git.is_being_written(&path) {
            written.entry(path).or_default();
        }
    }
    if !written.is_empty() {
        let _ = checkout.fleet.flush();
    }
    for (path, written) in written {
        let comparison = Comparison {
            position: Arc::clone(checkout.git.position()),
            by: Arc::clone(by),
            written,
        };
        report(
            "comparing a file with HEAD",
            compare_in_turn(checkout, &path, comparison),
        );
    }
}

/// Waits in the backlog, if the file has earlier changes there.
fn compare_in_turn(checkout: &mut Checkout, path: &Path, comparison: Comparison) -> Result<()> {
    if checkout.lease_sync.backlog.has(path) {
        if !super::whole_files::finish_unparsed(checkout, path) {
            (checkout.lease_sync.backlog).push(path, Fact::Compared(comparison));
        }
        return Ok(());
    }
    let has_leases_or_edits =
        (checkout.fleet).peek(|tx| leases::has_leases_or_edits_in(tx, &path.into()));
    let is_left_by_git = || -> Result<bool> {
        let on_disk = checkout.world.read(path)?;
        let commit = comparison.position.commit.as_deref();
        let committed = file_at(checkout, commit, path, || Ok(on_disk.clone()))?;
        Ok(source_text(committed.as_ref()) != source_text(on_disk.as_ref()))
    };
    if checkout.is_leased(path)
        && (has_leases_or_edits || (!comparison.written.is_empty() && is_left_by_git()?))
    {
        compare(checkout, path, &comparison)?;
    }
    Ok(())
}

/// Ends leases on what matches HEAD, and leases what git left that HEAD lacks.
pub fn compare(checkout: &mut Checkout, path: &Path, comparison: &Comparison) -> Result<()> {
    let Comparison {
        position,
        by,
        written,
    } = comparison;
    let key = RepoPath::from(path);
    let file = versions::snapshot(checkout, path)?;
    let on_disk = Arc::clone(file.version());
    let cached = file
        .at_head
        .clone()
        .filter(|(at, _)| *at == position.commit);
    let text_at = |checkout: &Checkout, commit: Option<&str>| {
        let like = FileContent::new(on_disk.text().clone(), FileMode::Regular);
        file_at(checkout, commit, path, || Ok(Some(like)))
    };
    let at_head = match cached {
        Some((_, version)) => version,
        None => {
            let text = source_text(text_at(checkout, position.commit.as_deref())?.as_ref());
            let version = file.read_as(text);
            if let Some(kept) = checkout.lease_sync.files.get(path) {
                kept.at_head = Some((position.commit.clone(), Arc::clone(&version)));
            }
            version
        }
    };
    if !position.stashes.is_empty() {
        checkout.fleet.flush()?;
    }
    // Only what git has just written, or a move of HEAD or the stash, can bring a stash into play.
    let may_be_stashed = !written.is_empty()
        || (checkout.fleet)
            .peek(|tx| leases::leases_in(tx, &key).any(|it| it.progress == Progress::Stashed));
    let mut stashed = Vec::new();
    for stash in position.stashes.iter().filter(|_| may_be_stashed) {
        let untracked = text_at(checkout, Some(&format!("{stash}^3")))?;
        let text = source_text(text_at(checkout, Some(stash))?.or(untracked).as_ref());
        stashed.push(file.read_as(text));
    }
    let mut by_git = Vec::new();
    for written in written {
        let before = file.read_as(checkout.history.text(written.before)?);
        by_git.push((
            Arc::clone(&written.who),
            verdict::changes(&before, &on_disk),
        ));
    }
    // Authorship is ahead of a comparison that has waited in the backlog.
    let is_current =
        Arc::ptr_eq(position, checkout.git.position()) && !checkout.lease_sync.backlog.has(path);
    let owners = checkout.authorship.get(path).filter(|_| is_current);
    let owners: Option<Vec<_>> = owners.map(|work| work.owners().into_iter().cloned().collect());
    let by = Arc::clone(by);
    checkout.lease_sync.shared_with = None;
    checkout.fleet.defer(move |tx| {
        let state_of = |node: &NodeRef| NodeState {
            on_disk: fingerprint_in(&on_disk, node),
            at_head: fingerprint_in(&at_head, node),
            in_stashes: stashed.iter().map(|it| fingerprint_in(it, node)).collect(),
            parts_differ: parts_differ([&on_disk, &at_head], node),
        };
        for (who, changes) in &by_git {
            for change in changes {
                let node = NodeRef::of_change(change, &key);
                let state = state_of(&node);
                let is_known = leases::edit_here(tx, &node.id)
                    .is_some_and(|edit| edit.uncommitted && edit.fingerprint == state.on_disk);
                if state.on_disk != state.at_head && !is_known {
                    leases::start_work(tx, who);
                    leases::adopt(tx, who, &node, change);
                }
            }
        }
        let has_work = |session: &_| owners.as_ref().is_none_or(|all| all.contains(session));
        leases::compare_with_head(tx, &key, &state_of, &has_work, &by);
    });
    Ok(())
}

fn parts_differ(versions: [&Version; 2], node: &NodeRef) -> bool {
    let [one, other] = versions.map(|version| {
        let mut parts = match node.is_file() {
            true => version.nodes().iter().collect(),
            false => version.with_entries(&node.id),
        };
        parts.retain(|part| part.id != node.id);
        parts.iter().map(|it| it.fingerprint).collect::<Vec<_>>()
    });
    one != other
}

/// By id, or by address for a node that was deleted and made again.
pub fn node_in<'v>(
    version: &'v Version,
    node: &NodeRef,
) -> Option<&'v leasefs_syntax::nodes::Node> {
    version
        .node(&node.id)
        .or_else(|| version.node_by_address(&node.address))
}

pub fn fingerprint_in(version: &Version, node: &NodeRef) -> Option<u64> {
    short(node_in(version, node).map(|node| node.fingerprint))
}
