//! Lands changes that were made in a view of the tree, merged with what has been saved since.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_api::ids::TextId;
use leasefs_api::wording::answers::Success;
use leasefs_api::wording::errors::Problem;
use leasefs_api::{Failure, FileChange};
use leasefs_authorship::{How, Text};
use leasefs_host::sessions::{Identity, Origin};
use leasefs_host::treatment::is_inside_git;
use leasefs_mount::protocol::Effect;
use leasefs_syntax::verdict::{self, Conflict};

use super::call::{Answer, Answered, Call};
use super::rewrite::{self, Edit, Rewrite, rewrite, together};
use super::target::{self, normalized};
use crate::attempt::Base;
use crate::checkout::Checkout;
use crate::error::SaveError;
use crate::large_file::is_stand_in;
use crate::world::{Access, FileContent};
use crate::{admission, lease_sync};

pub type Merged = Result<Option<FileContent>, Conflict>;

pub fn is_same(one: Option<&FileContent>, other: Option<&FileContent>) -> bool {
    one.map(|it| (&it.text, it.mode)) == other.map(|it| (&it.text, it.mode))
}

pub fn whole_file(reason: verdict::Reason) -> Conflict {
    Conflict {
        reason,
        id: None,
        address: None,
        diff: String::new(),
    }
}

/// Makes the change from `before` to `after` in the file as it is `now`, node by node.
pub fn merge(
    checkout: &mut Checkout,
    path: &Path,
    [before, after, now]: [Option<&FileContent>; 3],
) -> Result<Merged, SaveError> {
    if is_same(before, now) || is_same(after, now) {
        return Ok(Ok(after.cloned()));
    }
    let whole = whole_file(verdict::Reason::Stale);
    let is_text = |it: &&FileContent| !it.is_symlink() && !is_stand_in(&it.text);
    let (Some(after), Some(now)) = (after.filter(is_text), now.filter(is_text)) else {
        return Ok(Err(whole));
    };
    let mode = match before {
        Some(before) if before.mode == after.mode => now.mode,
        _ => after.mode,
    };
    let before = before.map(|it| it.text.clone()).unwrap_or_default();
    let text: Text = if before == now.text || after.text == now.text {
        after.text.clone()
    } else if before == after.text {
        now.text.clone()
    } else if checkout.is_leased(path) {
        let file = lease_sync::file(checkout, path)?;
        let (before, after) = (file.read_as(before), file.read_as(after.text.clone()));
        // Read with the file's ids, an entry that only `after` has may pass for one that only the file has.
        let afresh = |conflict| {
            verdict::merge_file(path, before.text(), after.text(), &now.text).or(Err(conflict))
        };
        match verdict::rebase(&before, &after, file.version()).or_else(afresh) {
            Ok(text) => text.into(),
            Err(conflict) => return Ok(Err(conflict)),
        }
    } else {
        return Ok(Err(whole));
    };
    Ok(Ok(Some(FileContent::new(text, mode))))
}

/// Removals come first, since a file may give way to a folder.
pub fn in_order(mut edits: Vec<Edit>) -> Vec<Edit> {
    edits.sort_by_key(|edit| matches!(edit, Edit::Write(_, Some(_))));
    edits
}

pub fn batch(call: &mut Call, files: Vec<FileChange>, session: Option<&str>) -> Answered {
    if let Some(name) = session {
        let session = target::session_to_act_for(call, name)?;
        if call.who.origin == Origin::Person {
            let party = call.checkout.fleet.peek(|tx| tx.party(&session));
            call.who = Arc::new(Identity {
                intent: party.intent,
                ..Identity::new(session, &party.agent_kind, Origin::Named)
            });
        }
    }
    let (mut writes, mut refusals, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    let mut modes = HashMap::new();
    for FileChange {
        path,
        before,
        after,
        permissions,
    } in files
    {
        if normalized(&path).as_ref() != Some(&path.0) || is_inside_git(&path) {
            return Err(Problem::OutsideMount(&path, &call.root).into());
        }
        call.require(&path, Access::Write)?;
        let now = rewrite::current(call.checkout, &path)?;
        let permissions =
            permissions.filter(|it| now.as_ref().and_then(|now| now.permissions) != Some(*it));
        modes.extend(permissions.map(|it| (path.0.clone(), it & 0o777)));
        let sides = [&before, &after, &now].map(Option::as_ref);
        match merge(call.checkout, &path, sides)? {
            Ok(new)
                if is_same(new.as_ref(), now.as_ref())
                    && (permissions.is_none() || new.is_none()) => {}
            Ok(new) => {
                targets.push(path.key());
                writes.push((path.0, now, new));
            }
            Err(conflict) => {
                match admission::refuse_stale(call.checkout, &call.who, &path, &conflict) {
                    SaveError::Refused(refusal) => refusals.push(*refusal),
                    other => return Err(other.into()),
                }
            }
        }
    }
    if let Some(refusal) = together(refusals) {
        return Err(Failure::Refused(refusal.into()));
    }
    if writes.is_empty() {
        return Ok(Success::NothingChanged.reply(targets).into());
    }
    let edits = Rewrite::new(in_order(with_moves(writes)), Base::Restored, How::Edit);
    let mut answer = rewrite(call, edits, Success::SavedTogether.done(targets))?;
    if let Answer::Edit(_, effects, _) = &mut answer {
        for effect in effects {
            if let Effect::Put { path, mode, .. } = effect {
                *mode = modes.get(Path::new(path)).copied().or(*mode);
            }
        }
    }
    Ok(answer)
}

/// A file that goes from one name and comes unchanged to another was moved, and its owners go with it.
fn with_moves(writes: Vec<(PathBuf, Option<FileContent>, Option<FileContent>)>) -> Vec<Edit> {
    let key = |it: &FileContent| (TextId::of(&it.text), it.mode);
    let (removals, others): (Vec<_>, Vec<_>) = writes.into_iter().partition(|it| it.2.is_none());
    let mut removed: HashMap<_, Vec<PathBuf>> = HashMap::new();
    for (path, old, _) in removals {
        removed.entry(old.as_ref().map(key)).or_default().push(path);
    }
    let mut edits = Vec::new();
    for (path, old, new) in others {
        let origins = removed.get_mut(&new.as_ref().map(key)).filter(|it| {
            old.is_none() && it.len() == 1 && !path.starts_with(&it[0]) && !it[0].starts_with(&path)
        });
        edits.push(match origins.and_then(Vec::pop) {
            Some(from) => Edit::Move(from, path),
            None => Edit::Write(path, new),
        });
    }
    let mut removals: Vec<_> = removed.into_values().flatten().collect();
    removals.sort();
    (removals.into_iter().map(|path| Edit::Write(path, None)))
        .chain(edits)
        .collect()
}
