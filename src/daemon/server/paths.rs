//! Rewrites the paths in the protocol's values, between the mount's root and a checkout's.

use std::path::{Path, PathBuf};

use leasefs_api::{RepoPath, Request, UndoScope};
use leasefs_mount::protocol::{Change, Effect, Event, Outcome, RawPath};

/// The path that decides whose a change is: for a rename, its target.
pub fn of_change(change: &mut Change) -> Option<&mut RawPath> {
    Some(match change {
        Change::Open(draft) | Change::Write(draft, _) | Change::Save(draft, ..) => &mut draft.path,
        Change::OpenInPlace { path }
        | Change::WriteInPlace { path, .. }
        | Change::Make { path, .. }
        | Change::Remove { path } => path,
        Change::Rename { to, .. } => to,
        Change::Request { .. } | Change::Failed { .. } => return None,
    })
}

pub fn of_event(event: &mut Event) -> Option<&mut RawPath> {
    Some(match event {
        Event::Read { path, .. }
        | Event::Touched { path }
        | Event::ModeChanged { path, .. }
        | Event::Locked { path, .. }
        | Event::Unlocked { path, .. }
        | Event::Bypassed { path } => path,
        Event::Closed(draft) => &mut draft.path,
        Event::Applied(_) => return None,
    })
}

/// The path or target that a request names, as the user typed it.
pub fn of_request(request: &mut Request) -> Option<&mut RepoPath> {
    match request {
        Request::Purge { path }
        | Request::Nodes { path }
        | Request::Snapshot { path }
        | Request::Predict { path, .. } => Some(path),
        Request::Claim { target }
        | Request::Wait { target }
        | Request::Watch { target }
        | Request::Yield { target }
        | Request::Undo(UndoScope::Target(target)) => Some(target),
        Request::Release { target: path, .. }
        | Request::Drafts { path, .. }
        | Request::Sync { path } => path.as_mut(),
        _ => None,
    }
}

/// As `join`, but an empty `path` adds no slash.
pub fn beneath(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components()).collect()
}

/// Those of `paths` that are inside `top`, from there.
pub fn within<P: AsRef<Path>>(top: &Path, paths: &[P]) -> Vec<PathBuf> {
    let inside = paths.iter().map(|path| path.as_ref().strip_prefix(top));
    inside.flatten().map(Path::to_owned).collect()
}

/// Makes an outcome of the checkout at `top` into one of the mount.
pub fn lift(top: &Path, outcome: &mut Outcome) {
    let lift = |path: &mut RawPath| *path = top.join(&*path).into();
    match outcome {
        Outcome::Again { turns, .. } => turns.iter_mut().for_each(lift),
        Outcome::Edit { effects, .. } => {
            for Effect::Put { path, .. } | Effect::Symlink { path, .. } | Effect::Remove { path } in
                effects
            {
                lift(path);
            }
        }
        _ => {}
    }
}
