//! The one path by which a text reaches a governed file: judge it, admit it, and write its entry.

use std::path::Path;
use std::sync::Arc;

use leasefs_api::RepoPath;
use leasefs_api::ids::TextId;
use leasefs_api::wording::hints::Hint;
use leasefs_api::wording::history::{ANOTHER_CHECKOUT, EntryReason};
use leasefs_api::wording::refusals::Reason;
use leasefs_api::wording::work::UPSTREAM;
use leasefs_authorship::{FileMode, How, Text};
use leasefs_host::policy::FILE_NAME;
use leasefs_host::sessions::Identity;
use leasefs_leases as leases;
use leasefs_leases::timers::later;
use leasefs_store::EntryState;
use leasefs_syntax::nodes::{NodeId, Version, has_grammar, text};
use leasefs_syntax::verdict::{self, Conflict, Landing, NodeChange};

use crate::admission::{self, Refused};
use crate::attempt::{Attempt, Base, brings_upstream};
use crate::changes;
use crate::checkout::Checkout;
use crate::error::{Result, report};
use crate::history::{EntryDetails, PendingDeleteKind};
use crate::lease_sync::{NEVER, Saver, SaverView};
use crate::state::grants::{Step, Verdict};
use crate::state::reads::Read;
use crate::world::{FileContent, source_text};
use crate::{apply, bypass, lease_sync, losses, mail, open_editor, unseen};

/// The file that a save would replace. One that is only just deleted still counts.
pub fn current(
    checkout: &mut Checkout,
    attempt: &Attempt,
    path: &Path,
) -> Result<Option<FileContent>> {
    let found = match attempt.on_disk.clone() {
        None => bypass::read(checkout, path)?,
        found => bypass::reconcile(checkout, path, found)?,
    };
    if let Some(deleted) = checkout.file_states.deleted(path) {
        let removal = &deleted.removal;
        let is_another_git =
            |by: &Arc<Identity>| by.git.is_some() && by.process != attempt.who.process;
        let is_meant = removal.details.pending_delete == Some(PendingDeleteKind::Unlink)
            && (removal.entry.session != attempt.who.session
                || removal.details.who.as_ref().is_some_and(is_another_git));
        if !is_meant {
            let (state, permissions) = (removal.states()[0], removal.details.permissions);
            return Ok(checkout
                .history
                .content(state)?
                .map(|it| FileContent { permissions, ..it }));
        }
        apply::settle(checkout, path);
    }
    Ok(found.filter(|it| !(attempt.is_new_file && it.text.is_empty())))
}

/// Whether anything could come of judging the save now. If not, its nodes can wait.
pub fn needs_verdict(checkout: &mut Checkout, attempt: &Attempt, path: &Path) -> Result<bool> {
    let (who, key) = (&attempt.who, RepoPath::from(path));
    if !checkout.is_leased(path) {
        return Ok(false);
    }
    if checkout.set_aside_by(who).is_some() {
        return Ok(true);
    }
    let fleet = lease_sync::ledger_for(checkout, &who.session, path)?;
    if who.checks_out() && fleet.peek(|tx| leases::is_of_no_concern(tx, &who.session, &key)) {
        return Ok(false);
    }
    let is_alone = checkout.lease_sync.judging() == lease_sync::Judging::Lazy
        && !fleet.is_remote
        && !attempt.writer_died
        && path != Path::new(FILE_NAME)
        && fleet.peek(|tx| leases::is_alone_in(tx, &who.session, &key));
    if !is_alone || (!who.checks_out() && changes::is_changed_elsewhere(checkout, path)) {
        return Ok(true);
    }
    // A peer's work stays after its leases have ended.
    if !who.checks_out()
        && !matches!(attempt.base, Base::Appended)
        && losses::has_peers(checkout, &who.session, path)
    {
        return Ok(true);
    }
    let last_write = checkout.history.last_write(path)?;
    let by_peer = last_write.and_then(|last_write| last_write.last_by_peer(&who.session));
    Ok(match (&attempt.base, by_peer) {
        (Base::Seen(_), _) => true,
        (Base::Read, Some((entry, at))) if !who.checks_out() => {
            let last_read = checkout.reads.of(&who.session, path).pop();
            checkout.now < later(at, checkout.policy().window)
                || last_read.is_some_and(|read| read.version < entry)
        }
        _ => false,
    })
}

/// The file as this saver knows it. Call [`current`] first.
pub fn view(checkout: &mut Checkout, attempt: &Attempt, path: &Path) -> Result<SaverView> {
    let (session, now, window) = (&attempt.who.session, checkout.now, checkout.policy().window);
    let (reads, until) = match &attempt.base {
        Base::Seen(seen) => {
            let reads = seen.iter().map(|&version| Read { version, at: now });
            (
                reads.collect(),
                seen.iter().copied().max().unwrap_or_default(),
            )
        }
        _ => (checkout.reads.of(session, path), NEVER),
    };
    let pending_delete = checkout
        .file_states
        .deleted(path)
        .and_then(|it| it.removal.details.pending_delete);
    let is_locked = until == NEVER && checkout.open_files.is_locked_by(session, path);
    let current = &lease_sync::file(checkout, path)?.current;
    // Whoever makes a file where there is none means all of it, unless they moved it aside to do
    // so, or have a copy from before a peer removed it.
    let has_old_copy = current.by.as_ref().is_some_and(|by| by != session)
        && reads.last().is_some_and(|read: &Read| {
            !current.numbers.contains(&read.version) && now < later(read.at, window)
        });
    let starts_afresh = match pending_delete {
        Some(pending_delete) => pending_delete == PendingDeleteKind::Unlink,
        None => current.version.text().is_empty() && !has_old_copy && until == NEVER,
    };
    // A program that locks a file and reads it means what it writes, even if that is an old value.
    let is_up_to_date = (reads.last()).is_some_and(|read| current.numbers.contains(&read.version));
    let takes_its_turn = is_locked && is_up_to_date;
    // So does one that has read git's conflict markers, since a resolution may be either side's old text.
    let resolves_conflict = is_up_to_date
        && memchr::memmem::find(current.version.text(), b"<<<<<<< ").is_some()
        && checkout
            .world
            .repository()
            .is_some_and(|it| it.is_merging());
    let is_exact = !matches!(attempt.base, Base::Read | Base::Seen(_))
        || starts_afresh
        || takes_its_turn
        || resolves_conflict
        || attempt.who.checks_out();
    for read in [reads.first(), reads.last()]
        .into_iter()
        .flatten()
        .filter(|_| !is_exact)
    {
        lease_sync::recall(checkout, path, read.version)?;
    }
    let saver = Saver {
        session,
        reads,
        until,
        is_exact,
        restores: attempt.how != How::Edit || matches!(attempt.base, Base::Synced),
    };
    Ok(lease_sync::file(checkout, path)?.view(saver, window, now))
}

/// Decides what becomes of `new`, or with `None` of the file's removal. The front holds the file's
/// turn. On a refusal, the leases that the attempt took have gone back.
pub fn plan(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    path: &Path,
    new: Option<FileContent>,
) -> Result<Step> {
    let mut step = Step::at(path);
    let planned = plan_step(checkout, attempt, &mut step, new);
    step.taken = std::mem::take(&mut attempt.taken);
    match planned {
        Ok(()) => Ok(step),
        Err(error) => {
            apply::cancel(checkout, &attempt.who, vec![step]);
            Err(error)
        }
    }
}

fn plan_step(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    step: &mut Step,
    mut new: Option<FileContent>,
) -> Result<()> {
    let (path, who) = (&step.path.clone(), Arc::clone(&attempt.who));
    if !checkout.is_governed(path) {
        return Ok(());
    }
    let before = current(checkout, attempt, path)?;
    losses::guard_symlink(checkout, &who, path)?;
    let [old, draft] = [&before, &new].map(|it| source_text(it.as_ref()));
    let is_judged = needs_verdict(checkout, attempt, path)?;
    tracing::debug!(is_judged, session = %who.session, "saving");
    let view = is_judged
        .then(|| view(checkout, attempt, path))
        .transpose()?;
    let judged = match &view {
        Some(view) => judge(checkout, attempt, path, view, &draft).map(Some),
        None => admit_unjudged(checkout, attempt, path, [&old, &draft]).map(|()| None),
    };
    let landing = judged.map_err(|error| match (&attempt.base, &new) {
        (Base::Read | Base::Appended, Some(_)) => {
            let (view, is_partial) = (view.as_ref(), attempt.writer_died);
            let refused = Refused {
                view,
                text: &draft,
                is_partial,
            };
            admission::keep_draft(checkout, &who, path, error, refused)
        }
        _ => error,
    })?;
    if let (Some(view), Some(landing)) = (&view, landing) {
        tracing::debug!(changes = ?landing.changes.iter().map(|it| &it.address).collect::<Vec<_>>(), is_merged = landing.draft.is_some(), "granted");
        if let Some(new) = new.as_mut().filter(|_| landing.draft.is_some()) {
            new.text = landing.version.text().clone();
        }
        explain_merge(checkout, &who, path, view, &landing);
        step.verdict = Some(Verdict {
            against: Arc::clone(&view.current),
            same_changes: same_changes(view, &landing),
            landing,
        });
    }
    let essence = |found: &Option<FileContent>| found.clone().map(|it| (it.text, it.mode));
    if essence(&before) != essence(&new) {
        write_entry(checkout, attempt, step, [before.as_ref(), new.as_ref()])?;
    }
    Ok(())
}

fn write_entry(
    checkout: &mut Checkout,
    attempt: &Attempt,
    step: &mut Step,
    sides: [Option<&FileContent>; 2],
) -> Result<()> {
    let (path, who) = (&step.path.clone(), &attempt.who);
    let landing = step.verdict.as_ref().map(|verdict| &verdict.landing);
    let written = landing
        .and_then(|it| it.draft.as_ref())
        .map(|it| it.text().clone());
    let nodes: Vec<&str> = landing
        .iter()
        .flat_map(|it| &it.changes)
        .map(|it| &*it.address)
        .collect();
    let git = who.git.as_ref().map(|git| git.subcommand.as_str());
    let is_synced = matches!(attempt.base, Base::Synced);
    // The puller has not seen what it pulled, and its older copy must not take that back.
    let is_pulled = attempt.how == How::Pull || brings_upstream(who);
    let details = EntryDetails {
        reason: EntryReason::Changed { git, nodes: &nodes }.to_string(),
        merged: written.is_some()
            || is_pulled
            || matches!(attempt.base, Base::Appended | Base::Restored | Base::Synced),
        by_checkout: who.checks_out(),
        who: Some(Arc::clone(who)),
        how: attempt.how,
        written: written.as_deref().map(TextId::of),
        is_synced,
        is_locked: checkout.open_files.is_locked_by(&who.session, path),
        ..EntryDetails::default()
    };
    let session = if is_synced {
        ANOTHER_CHECKOUT
    } else if is_pulled {
        UPSTREAM
    } else {
        &who.session
    };
    let landed = checkout.keep(path, session, attempt.state, sides, details)?;
    let entry = landed.entry.id;
    step.landed = Some(landed);
    if let Some(written) = written {
        checkout.history.add_text(&written, entry)?;
    }
    let losers = losers(checkout, attempt, step, sides);
    step.losers = report("looking for lost lines", losers).unwrap_or_default();
    if !step.losers.is_empty() && !who.checks_out() {
        let (path, peers) = (&path.as_path().into(), &step.losers);
        checkout.tell(who, Hint::CostPeers { path, peers, entry });
    }
    Ok(())
}

fn losers(
    checkout: &mut Checkout,
    attempt: &Attempt,
    step: &Step,
    sides: [Option<&FileContent>; 2],
) -> Result<Vec<leasefs_api::ids::SessionId>> {
    let (path, who, saver) = (&step.path, &attempt.who, &attempt.who.session);
    if sides[0].is_some_and(FileContent::is_symlink) {
        return Ok(losses::of_symlink(checkout, who, path));
    }
    let [before, after] = sides.map(source_text);
    let Some(Verdict {
        against, landing, ..
    }) = &step.verdict
    else {
        return match attempt.state {
            EntryState::Undone => Ok(Vec::new()),
            _ => losses::in_lines(checkout, saver, path, [&before, &after]),
        };
    };
    let mut losers = losses::outside_nodes(checkout, saver, path, [against, &landing.version])?;
    // Its copy may be from a read under another name, such as that of a chat that has exited since.
    let is_blind = matches!(attempt.base, Base::Read) && checkout.reads.of(saver, path).is_empty();
    if is_blind && !who.checks_out() {
        losers.extend(losses::in_lines(checkout, saver, path, [&before, &after])?);
    }
    let pending_delete = checkout
        .file_states
        .deleted(path)
        .and_then(|it| it.removal.details.pending_delete);
    if pending_delete == Some(PendingDeleteKind::Unlink)
        && who.git.is_none()
        && !landing.version.text().is_empty()
    {
        let reads = checkout.reads.of(saver, path);
        let file = lease_sync::file(checkout, path)?;
        losers.extend(losses::by_old_copy(file, saver, &reads, &landing.changes));
        if reads
            .last()
            .is_some_and(|it| !file.current.numbers.contains(&it.version))
        {
            losers.extend(losses::in_lines(checkout, saver, path, [&before, &after])?);
        }
    }
    losers.sort();
    losers.dedup();
    Ok(losers)
}

/// Judges the draft and takes the leases that it needs.
fn judge(
    checkout: &mut Checkout,
    attempt: &mut Attempt,
    path: &Path,
    view: &SaverView,
    draft: &Text,
) -> Result<Landing> {
    let (who, current) = (Arc::clone(&attempt.who), &view.current);
    admission::guard_policy(checkout, &who, path, current.text(), |it| it == &**draft)?;
    let judged = attempt.judged.take();
    let landing = match judged.filter(|it| Arc::ptr_eq(&it.0, current) && it.1 == *draft) {
        Some((_, _, landing)) => landing,
        None => {
            let mut context = view.context();
            // An empty text is nobody's old copy, so it has no stale nodes.
            context.exact |= draft.is_empty() && view.history.last().is_some_and(|it| it.seen);
            verdict::judge(&context, draft.clone(), &mut view.allocator())
                .or_else(|conflict| {
                    open_editor::merge(&who, view, draft, &conflict).ok_or(conflict)
                })
                .map_err(|conflict| admission::refuse_stale(checkout, &who, path, &conflict))?
        }
    };
    guard_revival(checkout, &who, path, view, &landing)?;
    let written = landing.draft.as_ref().unwrap_or(&landing.version);
    let lacks_last_node =
        || (view.base().nodes().last()).is_some_and(|last| written.node(&last.id).is_none());
    if attempt.writer_died && (lacks_last_node() || stops_short(path, view.base().text(), draft)) {
        return Err(admission::refuse(checkout, &who, path, &Reason::CutShort));
    }
    admission::admit(checkout, attempt, path, &landing.changes)?;
    unseen::guard(
        checkout,
        attempt,
        path,
        view,
        (&landing.version, &landing.changes),
    )?;
    mail::note_granted(checkout, &who.session, &landing.changes);
    Ok(landing)
}

/// For a file that belongs to its last writer, or in which no peer has a lease or an edit.
fn admit_unjudged(
    checkout: &mut Checkout,
    attempt: &Attempt,
    path: &Path,
    [old, draft]: [&Text; 2],
) -> Result<()> {
    let who = &attempt.who;
    admission::admit_writer(checkout, who, path)?;
    if attempt.writer_died && stops_short(path, old, draft) {
        return Err(admission::refuse(checkout, who, path, &Reason::CutShort));
    }
    if checkout.is_leased(path) && !who.checks_out() {
        lease_sync::mark_active(checkout, who, lease_sync::Activity::Working);
    }
    Ok(())
}

/// Whether a draft may have been cut off. One that adds text above can be, and still be longer.
fn stops_short(path: &Path, old: &[u8], draft: &[u8]) -> bool {
    let last = text::lines(old).rfind(|line| !text::is_blank(line));
    let is_missing = |last: &[u8]| !text::lines(draft).any(|line| line.starts_with(last));
    draft.len() < old.len() || (!has_grammar(path) && last.is_some_and(is_missing))
}

/// Merging with a peer's removal of the whole file would leave an empty or gutted one. So would
/// merging a truncation, and what a shell then appends would double the lines that stayed.
pub fn guard_revival(
    checkout: &mut Checkout,
    who: &Identity,
    path: &Path,
    view: &SaverView,
    landing: &Landing,
) -> Result<()> {
    let is_empty = |version: &Arc<Version>| version.text().is_empty();
    if !(landing.draft.as_ref()).is_some_and(|draft| is_empty(draft) || is_empty(&view.current)) {
        return Ok(());
    }
    let conflict = Conflict {
        reason: verdict::Reason::Stale,
        id: None,
        address: None,
        diff: String::new(),
    };
    Err(admission::refuse_stale(checkout, who, path, &conflict))
}

/// The saver may have meant a stale node, or an old copy, as a revert. So it is told, and its text is kept.
fn explain_merge(
    checkout: &mut Checkout,
    who: &Arc<Identity>,
    path: &Path,
    view: &SaverView,
    landing: &Landing,
) {
    let did_nothing = landing.version.text() == view.current.text();
    let in_doubt = landing
        .kept
        .iter()
        .filter(|kept| kept.was_reread || did_nothing);
    let nodes: Vec<&str> = in_doubt.map(|kept| &*kept.address).collect();
    let Some(draft) = landing.draft.as_ref().filter(|_| !nodes.is_empty()) else {
        return;
    };
    let reason = EntryReason::KeptNewerText(&nodes).to_string();
    let details = EntryDetails {
        reason: reason.clone(),
        merged: true,
        ..EntryDetails::default()
    };
    let [before, after] =
        [&landing.version, draft].map(|it| FileContent::new(it.text().clone(), FileMode::Regular));
    let sides = [Some(&before), Some(&after)];
    let kept = checkout.keep(path, &who.session, EntryState::Refused, sides, details);
    let draft = report("keeping a merged draft", kept).map(|kept| kept.entry.id);
    let (path, reason) = (&path.into(), &reason);
    checkout.tell(
        who,
        Hint::SavedBut {
            path,
            reason,
            draft,
        },
    );
}

/// The changes that the saver and a peer both made, which either may commit.
fn same_changes(view: &SaverView, landing: &Landing) -> Vec<NodeId> {
    if view.exact || Arc::ptr_eq(view.base(), &view.current) {
        return Vec::new();
    }
    let written = landing.draft.as_ref().unwrap_or(&landing.version);
    let is_made_too =
        |it: &NodeChange| written.node(&it.id).map(|node| node.fingerprint) == it.after;
    let by_peers = verdict::changes(view.base(), &view.current).into_iter();
    by_peers
        .filter(is_made_too)
        .map(|change| change.id)
        .collect()
}
