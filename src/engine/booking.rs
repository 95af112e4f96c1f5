//! Tells the ledger what has landed: works out the nodes that changed, and from them the leases,
//! notices and log lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::checkout::Checkout;
use super::committed::file_at;
use super::error::{Result, report};
use super::state::backlog::{Comparison, Fact, SMALL_BACKLOG};
use super::state::grants::Verdict;
use super::state::landed::Landed;
use super::versions::{self, revision};
use super::world::{Found, source_text};
use crate::api::RepoPath;
use crate::authorship::{FileMode, How};
use crate::ids::SessionId;
use crate::leases::{self, NodeRef, NodeState, Progress, Saved, Transaction, short};
use crate::nodes::Version;
use crate::verdict;

/// Books all of a file's backlog. The ledger has it when this returns.
pub fn catch_up(checkout: &mut Checkout, path: &Path) -> Result<()> {
    if checkout.backlog.has(path) {
        book_backlog(checkout, path);
        checkout.fleet.flush()?;
    }
    Ok(())
}

/// Books what anyone but `session` has saved at or beneath `top`, since that may stand in its way.
pub fn catch_up_on_peers(checkout: &mut Checkout, session: &SessionId, top: &Path) -> Result<()> {
    let paths = checkout.backlog.saved_by(top, |it| it != session);
    paths.iter().for_each(|path| book_backlog(checkout, path));
    Ok(paths.first().map_or(Ok(()), |_| checkout.fleet.flush())?)
}

/// Where [`catch_up_on_peers`] would have many files to book, books the first and returns it.
pub fn sample_bulk_of_peers(
    checkout: &mut Checkout,
    session: &SessionId,
    top: &Path,
) -> Result<Option<PathBuf>> {
    let mut paths = checkout.backlog.saved_by(top, |it| it != session);
    let first = (paths.len() > SMALL_BACKLOG).then(|| paths.swap_remove(0));
    first.iter().try_for_each(|path| catch_up(checkout, path))?;
    Ok(first)
}

/// Books the files that have waited longest. Tells whether any are left.
pub fn catch_up_on(checkout: &mut Checkout, files: usize) -> bool {
    in_one_go(checkout, |checkout| {
        for _ in 0..files {
            let Some((path, _)) = checkout.backlog.oldest() else {
                break;
            };
            book_in_passing(checkout, &path);
        }
    });
    checkout.backlog.files() > 0
}

/// Books files that are no part of a bulk change, and at last a few that are, as a sample. Tells
/// whether to go on.
pub fn catch_up_outside_bulk(checkout: &mut Checkout, files: usize) -> bool {
    let paths = checkout.backlog.outside_bulk(files);
    if paths.is_empty() {
        catch_up_on(checkout, files);
        return false;
    }
    in_one_go(checkout, |checkout| {
        (paths.iter()).for_each(|path| book_in_passing(checkout, path));
    });
    true
}

fn in_one_go(checkout: &mut Checkout, book: impl FnOnce(&mut Checkout)) {
    let fleet = Arc::clone(&checkout.fleet);
    report("storing leases", fleet.batch(|| book(checkout)));
}

/// With more files waiting than the cache holds, this one would only push out those in use.
fn book_in_passing(checkout: &mut Checkout, path: &Path) {
    let is_in_use = checkout.files.peek(path).is_some();
    book_backlog(checkout, path);
    if !is_in_use && checkout.backlog.files() > SMALL_BACKLOG {
        checkout.files.forget(path);
    }
}

/// Leaves the comparison with HEAD that follows to the caller.
pub fn book_facts(checkout: &mut Checkout, path: &Path) {
    while let Some(fact) = checkout.backlog.pop(path) {
        let booked = match fact {
            Fact::Landed(landed) => book(checkout, &landed, None),
            Fact::Compared(comparison) => compare(checkout, path, &comparison),
        };
        if report("working out what a save changed", booked).is_none() {
            checkout.files.forget(path);
        }
    }
}

fn book_backlog(checkout: &mut Checkout, path: &Path) {
    book_facts(checkout, path);
    let is_in_git = checkout.world.repository().is_some();
    if is_in_git && !checkout.head.is_being_written(path) && checkout.head.due.remove(path) {
        let comparison = Comparison {
            position: Arc::clone(&checkout.head.position),
            by: Arc::default(),
            written: Vec::new(),
        };
        report("comparing with HEAD", compare(checkout, path, &comparison));
    }
}

/// Runs a rule as if at the moment of the change that it is about.
fn defer_as_of(
    checkout: &Checkout,
    at: Timestamp,
    rule: impl Fn(&mut Transaction) + Send + 'static,
) {
    let is_own_clock = !checkout.fleet.is_remote;
    checkout.fleet.defer(move |tx| {
        let now = tx.now;
        tx.now = if is_own_clock { at.min(now) } else { now };
        rule(tx);
        tx.now = now;
    });
}

/// Makes `version` the file's current one.
fn advance(checkout: &mut Checkout, landed: &Landed, version: Arc<Version>) -> Result<()> {
    let file = versions::file_before(checkout, &landed.entry.path, Some(landed))?;
    let before = Arc::clone(file.version());
    let is_renamed = (file.names).follow(&before, &version, landed.details.moves_away);
    let names = is_renamed.then(|| file.names.clone());
    let parses = version.syntax_errors() == 0;
    file.push(revision(version, Some(landed)), landed.entry.at);
    if let Some(names) = names {
        checkout
            .fleet
            .defer(move |tx| leases::store_names(tx, &names));
    }
    if parses {
        let path = landed.entry.path.0.clone();
        checkout.breakers.insert(path, (landed.entry.after, None));
    }
    checkout.head.due.insert(landed.entry.path.0.clone());
    Ok(())
}

/// `verdict` is what judging the save found, if it was judged.
pub fn book(checkout: &mut Checkout, landed: &Landed, verdict: Option<&Verdict>) -> Result<()> {
    let Landed { entry, details } = landed;
    let file = versions::file_before(checkout, &entry.path, Some(landed))?;
    let before = Arc::clone(file.version());
    let (after, changes) = match verdict.filter(|it| Arc::ptr_eq(&it.against, &before)) {
        Some(Verdict { landing, .. }) => (Arc::clone(&landing.version), landing.changes.clone()),
        None => {
            let text = checkout.text(landed.sources()[1])?;
            let is_restoring = details.how != How::Edit || before.text().is_empty();
            let after = versions::file(checkout, &entry.path)?.next(text, is_restoring);
            let changes = verdict::changes(&before, &after);
            (after, changes)
        }
    };
    advance(checkout, landed, after)?;
    if details.is_quiet {
        return Ok(());
    }
    let (path, id) = (entry.path.clone(), entry.id);
    let Some(who) = details.who.clone() else {
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_bypass(tx, &path, &changes, Some(id));
            leases::mark_booked(tx, id);
        });
        return Ok(());
    };
    let saved = Arc::new(Saved {
        who,
        path,
        changes,
        kept: verdict.map(kept).unwrap_or_default(),
        entry: id,
        is_locked: details.is_locked,
    });
    if details.is_synced {
        checkout.fleet.defer(move |tx| leases::log_sync(tx, &saved));
    } else if details.by_checkout {
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_checkout(tx, &saved);
            leases::mark_booked(tx, id);
        });
    } else {
        let provisional = checkout.lives.provisional(&entry.path);
        let is_held_back = (provisional.filter(|it| it.entries.contains(&id)))
            .map(|it| it.unlogged.push(Arc::clone(&saved)))
            .is_some();
        checkout.unindexed.insert(entry.path.clone());
        defer_as_of(checkout, entry.at, move |tx| {
            leases::record_save(tx, &saved);
            if !is_held_back {
                log_save(tx, &saved);
            }
        });
    }
    Ok(())
}

/// A save is booked only once it is in the log.
pub fn log_save(tx: &mut Transaction, saved: &Saved) {
    leases::log_save(tx, saved);
    leases::mark_booked(tx, saved.entry);
}

/// The addresses of peers' changes that a merge kept.
pub fn kept(verdict: &Verdict) -> Vec<String> {
    let kept = verdict.landing.kept.iter();
    kept.map(|kept| kept.address.to_string()).collect()
}

/// Lets a moved file's ids and leases follow it.
pub fn book_move(checkout: &mut Checkout, left: &Landed, arrived: &Landed) -> Result<()> {
    let (from, to) = (left.entry.path.clone(), arrived.entry.path.clone());
    let is_whole = checkout.policy().is_whole(&to);
    let file = versions::file_before(checkout, &from, Some(left))?;
    let by_address = &mut |address: &str, _| address.into();
    let moved = Arc::new(file.version().moved(&to, is_whole, by_address));
    let gone = file.read_as(Default::default());
    advance(checkout, left, gone)?;
    advance(checkout, arrived, Arc::clone(&moved))?;
    let entries = [left.entry.id, arrived.entry.id];
    checkout.fleet.defer(move |tx| {
        entries.iter().for_each(|id| leases::mark_booked(tx, *id));
        let address_of = |id: &_| moved.node(id).map(|node| node.address.to_string());
        leases::follow_move(tx, &from, &to, &address_of);
    });
    Ok(())
}

/// Settles a file's leases against HEAD, once all that came before has been booked.
pub fn compare_in_turn(checkout: &mut Checkout, path: &Path, comparison: Comparison) -> Result<()> {
    if checkout.backlog.has(path) {
        (checkout.backlog).push(path, Fact::Compared(comparison), checkout.now);
        return Ok(());
    }
    let has_stake = (checkout.fleet).peek(|tx| leases::has_stake_in(tx, &path.into()));
    let is_left_by_git = || -> Result<bool> {
        let on_disk = checkout.world.read(path)?;
        let commit = comparison.position.commit.as_deref();
        let committed = file_at(checkout, commit, path, || Ok(on_disk.clone()))?;
        Ok(source_text(committed.as_ref()) != source_text(on_disk.as_ref()))
    };
    if checkout.is_leased(path)
        && (has_stake || (!comparison.written.is_empty() && is_left_by_git()?))
    {
        compare(checkout, path, &comparison)?;
    }
    Ok(())
}

/// Ends leases on what matches HEAD, and leases what git left that HEAD lacks.
fn compare(checkout: &mut Checkout, path: &Path, comparison: &Comparison) -> Result<()> {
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
        let like = Found::new(on_disk.text().clone(), FileMode::Regular);
        file_at(checkout, commit, path, || Ok(Some(like)))
    };
    let at_head = match cached {
        Some((_, version)) => version,
        None => {
            let text = source_text(text_at(checkout, position.commit.as_deref())?.as_ref());
            let version = file.read_as(text);
            if let Some(kept) = checkout.files.get(path) {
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
        let before = file.read_as(checkout.text(written.before)?);
        by_git.push((
            Arc::clone(&written.who),
            verdict::changes(&before, &on_disk),
        ));
    }
    // Authorship is ahead of a comparison that has waited in the backlog.
    let is_current = Arc::ptr_eq(position, &checkout.head.position) && !checkout.backlog.has(path);
    let owners = checkout.authorship.get(path).filter(|_| is_current);
    let owners: Option<Vec<_>> = owners.map(|work| work.owners().into_iter().cloned().collect());
    let by = Arc::clone(by);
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
pub fn node_in<'v>(version: &'v Version, node: &NodeRef) -> Option<&'v crate::nodes::Node> {
    let at_address = || {
        version
            .nodes()
            .iter()
            .find(|it| *it.address == node.address)
    };
    version.node(&node.id).or_else(at_address)
}

pub fn fingerprint_in(version: &Version, node: &NodeRef) -> Option<u64> {
    short(node_in(version, node).map(|node| node.fingerprint))
}
