//! Requests that show and land what the journal has kept.

use std::collections::BTreeMap;
use std::path::PathBuf;

use leasefs_api::ids::{EntryId, TextId};
use leasefs_api::wording::answers::{Success, both_changes};
use leasefs_api::wording::errors::Problem;
use leasefs_api::wording::history::OUTSIDER;
use leasefs_api::wording::refusals::ways_to_reverse;
use leasefs_api::{Bytes, Cause, DraftText, DraftView, Failure, Reply, RepoPath};
use leasefs_authorship::{How, Text};
use leasefs_leases::NodeRef;
use leasefs_mount::protocol::LARGEST_TEXT;
use leasefs_store::{EntryState, Filter};
use leasefs_syntax::verdict;

use super::call::{Answered, Call};
use super::diff::node_diff;
use super::purge::is_remnant;
use super::rewrite::{self, Edit, Rewrite, rewrite};
use super::target;
use crate::attempt::Base;
use crate::checkout::Checkout;
use crate::history::Landed;
use crate::large_file::is_stand_in;
use crate::world::{Access, FileContent};
use crate::{admission, lease_sync};

pub fn view(Landed { entry, details }: &Landed) -> DraftView {
    let state = match entry.state {
        EntryState::Saved | EntryState::Undone => "replaced",
        EntryState::Refused if details.merged => "merged",
        EntryState::Refused => "refused",
        EntryState::Partial => "partial",
        EntryState::Retried => "landed",
    };
    DraftView {
        id: entry.id.0,
        at: entry.at,
        path: entry.path.clone(),
        session: entry.session.to_string(),
        state: state.to_owned(),
        reason: details.reason.clone(),
    }
}

pub fn find(checkout: &Checkout, filter: &Filter) -> Result<Vec<Landed>, Failure> {
    Ok(checkout
        .history
        .journal()
        .find(filter)?
        .into_iter()
        .map(Landed::from)
        .collect())
}

pub fn drafts(call: &Call, replaced: bool, typed: Option<&RepoPath>, limit: u32) -> Answered {
    let path = typed.map(|typed| target::path(call, typed)).transpose()?;
    let filter = Filter {
        states: if replaced {
            EntryState::LANDINGS
        } else {
            EntryState::DRAFTS
        },
        path: path.as_deref(),
        limit,
        ..Filter::default()
    };
    let mut entries = find(call.checkout, &filter)?;
    entries.retain(|it| {
        (!replaced || it.entry.before.is_some()) && call.may(&it.entry.path, Access::Read)
    });
    Ok(Reply::Drafts(entries.iter().map(view).collect()).into())
}

fn entry(call: &Call, id: u64) -> Result<Landed, Failure> {
    let landed = call
        .checkout
        .history
        .journal()
        .get(EntryId(id))?
        .map(Landed::from)
        .filter(|it| !is_remnant(it))
        .ok_or(Problem::NoDraft(id))?;
    call.require(&landed.entry.path, Access::Read)?;
    Ok(landed)
}

/// What an entry was made against, and the text that it offers: a draft's own, or the one that a
/// save replaced.
fn texts(checkout: &mut Checkout, Landed { entry, .. }: &Landed) -> Result<[Text; 2], Failure> {
    let mut texts = [
        checkout.history.text(entry.before)?,
        checkout.history.text(entry.after)?,
    ];
    if entry.state.is_landing() {
        texts.reverse();
    }
    if is_stand_in(&texts[1]) {
        return Err(Problem::NotKept(&entry.path, LARGEST_TEXT >> 20).into());
    }
    Ok(texts)
}

pub fn draft(call: &mut Call, id: u64) -> Answered {
    let landed = entry(call, id)?;
    let [base, text] = texts(call.checkout, &landed)?;
    let draft = DraftText {
        draft: view(&landed),
        diff: verdict::unified_diff(&base, &text),
        text: Bytes(text.to_vec()),
    };
    Ok(Reply::Draft(draft).into())
}

pub fn retry(call: &mut Call, id: Option<u64>, exact: bool, through: Option<u64>) -> Answered {
    let landed = match (id, through) {
        (None, _) => last_draft(call)?,
        (Some(id), None) => entry(call, id)?,
        (Some(first), Some(last)) => entry(call, first_kept(call.checkout, first, last)?)?,
    };
    let Landed { entry, details } = &landed;
    if through.is_some_and(|last| last < entry.id.0 || !entry.state.is_landing()) {
        return Err(Problem::BadRange.into());
    }
    if entry.state.is_landing() {
        let filter = Filter {
            states: EntryState::LANDINGS,
            session: Some(&entry.session),
            after: Some(EntryId(entry.id.0 - 1)),
            before: Some(EntryId(through.unwrap_or(entry.id.0).saturating_add(1))),
            ..Filter::default()
        };
        let mut landings = find(call.checkout, &filter)?;
        landings.splice(..0, rest_of_outside_write(call.checkout, &landed)?);
        landings.retain(|it| !is_remnant(it));
        let (edits, paths) = reverse(call, &landings, exact)?;
        let edits = Rewrite::new(edits, Base::Restored, How::Undo);
        return rewrite(call, edits, Success::BroughtBack.done(paths));
    }
    if entry.state == EntryState::Partial && !exact {
        return Err(Problem::PartialDraft(entry.id.0).into());
    }
    let [base, draft] = texts(call.checkout, &landed)?;
    let current = rewrite::current(call.checkout, &entry.path)?;
    let mode = current.filter(|it| !it.is_symlink()).map(|it| it.mode);
    let new = FileContent::new(draft.clone(), mode.unwrap_or_default());
    // A saver that had read nothing started from the file as it was at its refusal.
    let seen = Some(details.seen.clone()).filter(|seen| !seen.is_empty());
    let from = if exact {
        Base::Insisted
    } else {
        Base::Seen(seen.unwrap_or(vec![entry.id]))
    };
    let edits = Rewrite {
        marks: vec![(entry.id, EntryState::Retried)],
        ..Rewrite::new(
            vec![Edit::Write(entry.path.0.clone(), Some(new))],
            from,
            How::Edit,
        )
    };
    rewrite(
        call,
        edits,
        Success::LandedDraft(entry.id).done(vec![entry.path.key()]),
    )
    .map_err(|failure| with_both_versions(call.checkout, failure, &landed, [base, draft]))
}

/// A purge may have deleted the first entries of a range, which leaves those of its other files.
fn first_kept(checkout: &Checkout, first: u64, last: u64) -> Result<u64, Failure> {
    let filter = Filter {
        after: Some(EntryId(first.saturating_sub(1))),
        before: Some(EntryId(last.saturating_add(1))),
        ..Filter::default()
    };
    let oldest = (find(checkout, &filter)?.into_iter()).rfind(|it| !is_remnant(it));
    Ok(oldest.map_or(first, |it| it.entry.id.0))
}

/// A write that goes round the mount may be noticed between its truncation and its text.
fn rest_of_outside_write(
    checkout: &Checkout,
    Landed { entry, .. }: &Landed,
) -> Result<Option<Landed>, Failure> {
    if *entry.session != *OUTSIDER || entry.after.is_some_and(|text| text != TextId::of(b"")) {
        return Ok(None);
    }
    let filter = Filter {
        states: EntryState::LANDINGS,
        path: Some(&entry.path),
        after: Some(entry.id),
        ..Filter::default()
    };
    Ok(find(checkout, &filter)?
        .pop()
        .filter(|next| next.entry.session == entry.session))
}

fn last_draft(call: &Call) -> Result<Landed, Failure> {
    let filter = Filter {
        states: EntryState::DRAFTS,
        session: Some(&call.who.session),
        limit: 1,
        ..Filter::default()
    };
    let last = find(call.checkout, &filter)?.pop();
    Ok(last
        .filter(|it| it.entry.state != EntryState::Retried)
        .ok_or(Problem::NoOwnDraft)?)
}

/// Adds the draft's own change of a node to the peer's, which the refusal already shows.
fn with_both_versions(
    checkout: &mut Checkout,
    failure: Failure,
    landed: &Landed,
    texts: [Text; 2],
) -> Failure {
    let Failure::Refused(mut refusal) = failure else {
        return failure;
    };
    let path = &landed.entry.path;
    refusal.draft = Some(landed.entry.id.0);
    if let (Cause::Stale, Some(id), Some(address)) =
        (refusal.cause, &refusal.node_id, &refusal.address)
        && let Ok(file) = lease_sync::file(checkout, path)
    {
        let node = NodeRef::new(&id.as_str().into(), address, path);
        let [base, draft] = texts.map(|text| file.read_as(text));
        let theirs = Some(node_diff(&base, file.version(), &node)).filter(|it| !it.is_empty());
        let theirs = theirs.or(refusal.diff.take()).unwrap_or_default();
        refusal.diff = Some(both_changes(&theirs, &node_diff(&base, &draft, &node)));
    }
    Failure::Refused(refusal)
}

/// The edits that take back some landings, newest first, and leave what came after them. Also
/// gives their files.
pub fn reverse(
    call: &mut Call,
    landings: &[Landed],
    exact: bool,
) -> Result<(Vec<Edit>, Vec<String>), Failure> {
    let mut by_path: BTreeMap<PathBuf, [&Landed; 2]> = BTreeMap::new();
    for landed in landings {
        by_path
            .entry(landed.entry.path.0.clone())
            .or_insert([landed; 2])[0] = landed;
    }
    let paths = by_path
        .keys()
        .map(|path| RepoPath::from(path.as_path()).key())
        .collect();
    let mut edits = Vec::new();
    // Landings are newest first, so a move's arrival comes just before its departure.
    for [arrived, left] in landings.array_windows() {
        let (from, to) = (&left.entry.path.0, &arrived.entry.path.0);
        let is_all = |path| {
            by_path
                .get(path)
                .is_some_and(|[first, last]| first.entry.id == last.entry.id)
        };
        if arrived.details.moved_from == Some(left.entry.id)
            && is_all(from)
            && is_all(to)
            && rewrite::current(call.checkout, from)?.is_none()
            && rewrite::current(call.checkout, to)?.is_some()
        {
            by_path.remove(from);
            by_path.remove(to);
            edits.push(Edit::Move(to.clone(), from.clone()));
        }
    }
    for (path, [first, last]) in by_path {
        let new = reversed(call, first, last, exact)?;
        edits.push(Edit::Write(path, new));
    }
    Ok((edits, paths))
}

fn reversed(
    call: &mut Call,
    first: &Landed,
    last: &Landed,
    exact: bool,
) -> Result<Option<FileContent>, Failure> {
    let (checkout, path) = (&mut *call.checkout, &first.entry.path);
    let permissions = first.details.permissions;
    let before = checkout
        .history
        .content(first.states()[0])?
        .map(|it| FileContent { permissions, ..it });
    let (after, now) = (
        checkout.history.content(last.states()[1])?,
        rewrite::current(checkout, path)?,
    );
    let [old, new, present] =
        [&before, &after, &now].map(|it| it.clone().map(|it| it.text).unwrap_or_default());
    let keeps_mode = before.as_ref().map(|it| it.mode) == after.map(|it| it.mode);
    let mode = now
        .as_ref()
        .filter(|_| keeps_mode)
        .or(before.as_ref())
        .or(now.as_ref())
        .map(|it| it.mode);
    let with = |text| FileContent {
        text,
        mode: mode.unwrap_or_default(),
        permissions,
    };
    if exact || present == new {
        return Ok(before.map(|it| with(it.text)));
    }
    if call.review.is_some() {
        let text = super::review::bring_back(call, path, [old, new, present])?;
        return Ok((before.is_some() || !text.is_empty()).then(|| with(text)));
    }
    if !checkout.is_leased(path) {
        return Err(Problem::NeverMerged(path, first.entry.id.0).into());
    }
    let file = lease_sync::file(checkout, path)?;
    match verdict::rebase(&file.read_as(new), &file.read_as(old), file.version()) {
        Ok(text) => Ok(Some(with(text.into()))),
        Err(conflict) => {
            let mut failure = admission::refuse_stale(checkout, &call.who, path, &conflict).into();
            if let Failure::Refused(refusal) = &mut failure {
                refusal.next = ways_to_reverse(path, first.entry.id.0);
            }
            Err(failure)
        }
    }
}
