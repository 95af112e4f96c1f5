//! Takes a session's work out of the tree, or hands it on. Peers' work in the same files stays.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasefs_api::ids::SessionId;
use leasefs_api::wording::answers::{Remark, Success};
use leasefs_api::wording::errors::{Denial, Problem};
use leasefs_api::wording::work::place;
use leasefs_api::{Failure, RepoPath, UndoScope};
use leasefs_authorship::views::{self, View};
use leasefs_authorship::{How, Move, Work};
use leasefs_host::sessions::Origin;
use leasefs_leases::{self as leases, NodeRef, Watched};
use leasefs_store::{EntryState, Filter};
use leasefs_syntax::verdict;

use super::call::{Answer, Answered, Call, done};
use super::diff::current_work;
use super::recover::{find, reverse};
use super::rewrite::{self, Edit, Rewrite, rewrite};
use super::target::{self, target};
use crate::attempt::Base;
use crate::checkout::Checkout;
use crate::error::{SaveError, report};
use crate::history::Landed;
use crate::large_file::is_stand_in;
use crate::world::{FileContent, source_text};
use crate::{admission, lease_sync};

const MOST_SEARCHED: u32 = 5_000;

fn undoing(edits: Vec<Edit>) -> Rewrite {
    Rewrite {
        state: EntryState::Undone,
        ..Rewrite::new(edits, Base::Restored, How::Undo)
    }
}

pub fn undo(call: &mut Call, scope: &UndoScope) -> Answered {
    let own = call.who.session.clone();
    match scope {
        UndoScope::LastSave => undo_last_save(call),
        UndoScope::All => undo_files(call, &own, |_| true),
        UndoScope::Session(name) => {
            let session = target::session_to_act_for(call, name)?;
            undo_files(call, &session, |_| true)
        }
        UndoScope::Target(typed) => {
            // A lock file or a symlink has no nodes, and is still somebody's work.
            let path = target::path(call, typed).ok();
            if let Some(path) = path.filter(|it| call.checkout.authorship.get(it).is_some()) {
                return undo_files(call, &own, |it| it == path);
            }
            match target(call, typed)?.what {
                Watched::Node(node) if !node.is_file() => undo_node(call, &node),
                what => undo_files(call, &own, |path| what.covers_path(&path.into())),
            }
        }
    }
}

fn without(
    checkout: &mut Checkout,
    path: &Path,
    work: &Work,
    session: &SessionId,
) -> Result<View, SaveError> {
    Ok(views::without(
        path,
        work,
        &|it| it == session,
        &mut checkout.history.texts(),
    )?)
}

fn undo_node(call: &mut Call, node: &NodeRef) -> Answered {
    let (checkout, path) = (&mut *call.checkout, &*node.path);
    let not_yours = || Failure::from(Problem::NotYourChange(&node.address));
    let work = current_work(checkout, path)?.ok_or_else(not_yours)?;
    let state = without(checkout, path, &work, &call.who.session)?.state;
    let (earlier, now) = (
        checkout.history.content(state)?,
        rewrite::current(checkout, path)?,
    );
    let file = lease_sync::file(checkout, path)?;
    let earlier = file.read_as(source_text(earlier.as_ref()));
    let parts = target::with_entries([file.version(), &earlier], node);
    let ids: Vec<_> = parts.into_iter().map(|part| part.id).collect();
    let text = match verdict::transplant(file.version(), &earlier, &ids, None) {
        Ok(text) if *text == **file.version().text() => return Err(not_yours()),
        Ok(text) => text,
        Err(conflict) => {
            return Err(admission::refuse_stale(checkout, &call.who, path, &conflict).into());
        }
    };
    let new = FileContent::new(text.into(), now.map(|it| it.mode).unwrap_or_default());
    let edits = undoing(vec![Edit::Write(path.to_owned(), Some(new))]);
    rewrite(
        call,
        edits,
        Success::UndidNode.done(vec![node.address.clone()]),
    )
}

fn undo_files(call: &mut Call, session: &SessionId, is_wanted: impl Fn(&Path) -> bool) -> Answered {
    let checkout = &mut *call.checkout;
    let mut paths = checkout.authorship.paths_of(|it| it == session);
    paths.retain(|path| is_wanted(path));
    let (mut edits, mut undone, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    let (mut refilled, mut shared) = (BTreeSet::new(), Vec::new());
    for path in paths {
        let work = current_work(checkout, &path)?;
        let Some(work) = work.filter(|work| work.owners().contains(&session)) else {
            continue;
        };
        let shown = RepoPath::from(path.as_path());
        let origin = moved_with_peers(checkout, &work, session)?;
        let view = without(checkout, &path, &work, session)?;
        let [now, new] = [work.top(), view.state].map(|it| checkout.history.content(it));
        let (now, new) = (now?, new?);
        if now.iter().chain(&new).any(|it| is_stand_in(&it.text)) {
            remarks.push(Remark::TooLargeToUndo(&shown).to_string());
            // Half of a move would leave the file in two places.
            refilled.extend(work.moved.map(|it| it.from.0));
            continue;
        }
        if !view.entangled.is_empty() {
            remarks
                .push(Remark::LinesStay(&place(&shown, &view.nodes), &view.entangled).to_string());
        }
        if view.state.is_some() && views::has_others(&work, session) {
            shared.push(path.clone());
        }
        if view.state != work.top() || origin.is_some() {
            undone.push(shown.key());
        }
        if view.state != work.top() {
            let permissions = work.permissions;
            edits.push(Edit::Write(
                path.clone(),
                new.map(|it| FileContent { permissions, ..it }),
            ));
        }
        if let Some(origin) = origin {
            refilled.insert(origin.clone());
            edits.push(Edit::Move(path, origin));
        }
    }
    edits.retain(|edit| !matches!(edit, Edit::Write(path, _) if refilled.contains(path)));
    let is_own = *session == call.who.session;
    let mut done = match (undone.is_empty(), is_own) {
        (true, false) if remarks.is_empty() => return Err(Problem::NoWork(session).into()),
        (true, _) if remarks.is_empty() => Success::NothingToUndo,
        (true, _) => Success::NothingChanged,
        (false, true) => Success::UndidFiles,
        (false, false) => Success::Discarded(session),
    }
    .done(undone);
    done.message = [vec![done.message], remarks].concat().join("\n");
    let edits = Rewrite {
        shows_way_back: true,
        ..undoing(edits)
    };
    let answer = rewrite(call, edits, done)?;
    if matches!(answer, Answer::Edit(..)) && !shared.is_empty() {
        report(
            "handing on shared lines",
            give_up_shared(call.checkout, session, &shared),
        );
    }
    Ok(answer)
}

/// What stays in these files is no longer the session's.
fn give_up_shared(
    checkout: &mut Checkout,
    session: &SessionId,
    paths: &[PathBuf],
) -> Result<(), SaveError> {
    for path in paths {
        if let Some(mut work) = checkout.authorship.get(path).cloned() {
            views::give_up_shared(path, &mut work, session, &mut checkout.history.texts())?;
            checkout.authorship.put(path, work);
            checkout.syntax_error_owners.forget(path);
        }
    }
    // As after a commit, its leases end where it has no work left.
    let is_shared = |path: &Path| paths.binary_search_by(|it| it.as_path().cmp(path)).is_ok();
    lease_sync::note_head_moved(checkout, &Default::default(), &is_shared);
    Ok(())
}

/// Where the session moved the file from, if peers have work in it that has to go back with it.
fn moved_with_peers(
    checkout: &mut Checkout,
    work: &Work,
    session: &SessionId,
) -> Result<Option<PathBuf>, SaveError> {
    let is_own = |it: &&Move| it.by.iter().flatten().eq([session]);
    let Some(moved) = work
        .moved
        .as_ref()
        .filter(is_own)
        .filter(|_| views::has_others(work, session))
    else {
        return Ok(None);
    };
    Ok(rewrite::current(checkout, &moved.from)?
        .is_none()
        .then(|| moved.from.0.clone()))
}

fn undo_last_save(call: &mut Call) -> Answered {
    let (checkout, session) = (&mut *call.checkout, &call.who.session);
    let filter = |since, limit| Filter {
        states: &[EntryState::Saved],
        session: Some(session),
        since,
        limit,
        ..Filter::default()
    };
    let mut last = None;
    for landed in find(checkout, &filter(None, MOST_SEARCHED))? {
        // A merge or a switch of branch is no save, unless it left something uncommitted.
        let is_left =
            |work: Work| work.top() == landed.states()[1] && work.owners().contains(&session);
        if !landed.details.by_checkout
            || current_work(checkout, &landed.entry.path)?.is_some_and(is_left)
        {
            last = Some(landed);
            break;
        }
    }
    let last = last.ok_or(Problem::NoSave)?.entry;
    // A move makes several entries, all at one moment.
    let mut landings: Vec<Landed> = find(checkout, &filter(Some(last.at), 0))?;
    landings.retain(|it| it.entry.at == last.at);
    let marks = landings
        .iter()
        .map(|it| (it.entry.id, EntryState::Undone))
        .collect();
    let (edits, paths) = reverse(call, &landings, false)?;
    rewrite(
        call,
        Rewrite {
            marks,
            ..undoing(edits)
        },
        Success::UndidSave.done(paths),
    )
}

pub fn adopt(call: &mut Call, name: &str, to: Option<&str>) -> Answered {
    let from = target::session_to_act_for(call, name)?;
    let (checkout, who) = (&mut *call.checkout, call.who.clone());
    let to = to.map_or(Ok(who.session.clone()), |name| {
        target::session(checkout, name)
    })?;
    if to != who.session && who.origin != Origin::Person {
        return Err(Denial::HandOn.into());
    }
    let mut adopted = Vec::new();
    for path in checkout.authorship.paths_of(|it| *it == from) {
        let work = current_work(checkout, &path)?;
        adopted.extend(
            work.filter(|work| work.owners().contains(&&from))
                .map(|work| (path, work)),
        );
    }
    if adopted.is_empty() {
        return Err(Problem::NoWork(name).into());
    }
    checkout.fleet.transact(|tx| {
        leases::start_work(tx, &who);
        leases::hand_on(tx, &from, &to, &who.session);
    })?;
    let paths = adopted
        .iter()
        .map(|(path, _)| RepoPath::from(path.as_path()).key())
        .collect();
    for (path, mut work) in adopted {
        work.reassign(&from, &to);
        checkout.syntax_error_owners.forget(&path);
        checkout.authorship.put(&path, work);
    }
    // No journal entry would bring this back after a crash.
    crate::checkpoint::store(checkout)?;
    done(Success::Adopted(&from, &to), paths)
}
