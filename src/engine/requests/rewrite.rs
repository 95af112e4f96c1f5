//! Changes files on the caller's behalf, through the same verdict as its own saves: all of them or none.

use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasefs_api::ids::EntryId;
use leasefs_api::wording::answers::Remark;
use leasefs_api::wording::errors::Problem;
use leasefs_api::{Done, Failure, Refusal, Reply, RepoPath};
use leasefs_authorship::How;
use leasefs_mount::protocol::{Effect, LARGEST_TEXT, RawPath};
use leasefs_store::EntryState;

use super::call::{Answer, Answered, Call};
use crate::attempt::{Attempt, Base};
use crate::checkout::Checkout;
use crate::committed::permissions_for;
use crate::error::SaveError;
use crate::large_file::is_stand_in;
use crate::state::grants::{Grant, Step};
use crate::world::{Access, FileContent};
use crate::{admission, apply, bypass, moves, save};

pub enum Edit {
    /// `None` removes the file. Its permission bits are those to fall back on.
    Write(PathBuf, Option<FileContent>),
    /// To a free name. It may come straight after a write of the same file.
    Move(PathBuf, PathBuf),
}

impl Edit {
    fn paths(&self) -> Vec<&PathBuf> {
        match self {
            Self::Write(path, _) => vec![path],
            Self::Move(from, to) => vec![from, to],
        }
    }
}

pub struct Rewrite {
    pub edits: Vec<Edit>,
    pub base: Base,
    pub how: How,
    pub state: EntryState,
    /// Entries whose state changes once it has landed.
    pub marks: Vec<(EntryId, EntryState)>,
    /// The answer says how to take it back.
    pub shows_way_back: bool,
}

impl Rewrite {
    pub fn new(edits: Vec<Edit>, base: Base, how: How) -> Self {
        Self {
            edits,
            base,
            how,
            state: EntryState::Saved,
            marks: Vec::new(),
            shows_way_back: false,
        }
    }
}

/// The file as a rewrite finds it. A removal that was still in doubt now counts.
pub fn current(checkout: &mut Checkout, path: &Path) -> Result<Option<FileContent>, SaveError> {
    if checkout.file_states.deleted(path).is_some() {
        apply::settle(checkout, path);
    }
    bypass::read(checkout, path)
}

/// The effect that makes a path hold `new`, where `old` is now.
pub fn effect(path: &Path, old: Option<&FileContent>, new: Option<&FileContent>) -> Effect {
    let path = path.into();
    match new {
        None => Effect::Remove { path },
        Some(new) if new.is_symlink() => Effect::Symlink {
            path,
            target: RawPath::from_vec(new.text.to_vec()),
        },
        Some(new) => {
            let own = old
                .filter(|old| old.mode == new.mode)
                .and_then(|old| old.permissions);
            let known = own
                .or(new.permissions)
                .or(old.and_then(|old| old.permissions));
            Effect::Put {
                path,
                bytes: new.text.to_vec(),
                mode: permissions_for(new.mode, known),
            }
        }
    }
}

/// The first refusal, with all else that is in the way.
pub fn together(refusals: Vec<Refusal>) -> Option<Refusal> {
    let mut refusals = refusals.into_iter();
    let mut first = refusals.next()?;
    for Refusal {
        path, reason, also, ..
    } in refusals
    {
        first.also.push(format!("{path}: {reason}"));
        first.also.extend(also);
    }
    Some(first)
}

/// The edits are worked out again once the front holds their turns, so they cannot be out of date.
pub fn rewrite(call: &mut Call, rewrite: Rewrite, mut done: Done) -> Answered {
    let mut paths: Vec<PathBuf> = rewrite
        .edits
        .iter()
        .flat_map(Edit::paths)
        .cloned()
        .collect();
    paths.sort();
    paths.dedup();
    paths
        .iter()
        .try_for_each(|path| call.require(path, Access::Write))?;
    for edit in &rewrite.edits {
        if let Edit::Write(path, Some(new)) = edit
            && is_stand_in(&new.text)
        {
            return Err(Problem::NotKept(&path.as_path().into(), LARGEST_TEXT >> 20).into());
        }
    }
    if paths
        .iter()
        .any(|path| call.turns.binary_search(path).is_err())
    {
        return Ok(Answer::Again(Duration::ZERO, paths));
    }
    if let Some(preview) = super::review::check(call, &rewrite.edits, &done)? {
        return Ok(Reply::Preview(preview).into());
    }
    let (who, mut effects, mut too_large) = (&call.who, Vec::new(), None);
    // Git has what a pull replaces.
    let mut keep = |path: &Path, file: Option<&FileContent>| {
        if rewrite.how == How::Pull || !file.is_some_and(|it| is_stand_in(&it.text)) {
            return Ok(());
        }
        too_large = Some(RepoPath::from(path));
        Err(SaveError::from(io::Error::from(
            io::ErrorKind::FileTooLarge,
        )))
    };
    let steps = moves::planning(call.checkout, who, |checkout, steps| {
        let mut written = None;
        let mut plan = |edit: &Edit| {
            match edit {
                Edit::Write(path, new) => {
                    let mut attempt = Attempt {
                        how: rewrite.how,
                        state: rewrite.state,
                        ..Attempt::new(who, rewrite.base.clone())
                    };
                    let old = current(checkout, path)?;
                    keep(path, old.as_ref())?;
                    let step = save::plan(checkout, &mut attempt, path, new.clone())?;
                    let mut new = new.clone();
                    new.iter_mut()
                        .zip(step.merged())
                        .for_each(|(new, text)| new.text = text.clone());
                    effects.push(effect(path, old.as_ref(), new.as_ref()));
                    steps.push(step);
                    written = Some((path.clone(), new));
                }
                Edit::Move(from, to) => {
                    let file = match written.take().filter(|(path, _)| path == from) {
                        Some((_, file)) => file,
                        None => current(checkout, from)?,
                    };
                    let Some(file) = file else {
                        return Ok(());
                    };
                    keep(from, Some(&file))?;
                    admission::admit_removal(checkout, who, from, false)?;
                    admission::admit_path(checkout, who, to)?;
                    moves::plan_move(checkout, who, [from, to], &file, steps)?;
                    effects.extend([effect(to, None, Some(&file)), effect(from, None, None)]);
                }
            }
            Ok(())
        };
        let mut refusals = Vec::new();
        for edit in &rewrite.edits {
            match plan(edit) {
                Err(SaveError::Refused(refusal)) => refusals.push(*refusal),
                planned => planned?,
            }
        }
        together(refusals).map_or(Ok(()), |refusal| Err(refusal.into()))
    });
    if let Some(path) = too_large {
        return Err(Problem::TooLargeToReplace(&path, LARGEST_TEXT >> 20).into());
    }
    let (steps, mut marks) = (steps.map_err(Failure::from)?, rewrite.marks);
    let entry = |step: &Step| step.landed.as_ref().map(|it| it.entry.id);
    let entries: Vec<EntryId> = steps.iter().filter_map(entry).collect();
    if let (Some(first), Some(last), true) =
        (entries.first(), entries.last(), rewrite.shows_way_back)
    {
        done.way_back = Some([first.0, last.0]);
        done.message += &format!("\n{}", Remark::WayBack(*first, *last));
    }
    let moves = steps
        .iter()
        .flat_map(|step| &step.landed)
        .filter(|it| it.entry.state != rewrite.state);
    marks.extend(moves.map(|it| (it.entry.id, rewrite.state)));
    let grant = Grant {
        who: who.clone(),
        steps,
        marks,
        is_request: true,
    };
    Ok(Answer::Edit(grant, effects, Reply::Done(done)))
}
