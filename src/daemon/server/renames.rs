//! Renames that more than one checkout has a say in. They land in all, or in none.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leasefs_engine::{CrossCheckoutChange, Input, Kind, World, report};
use leasefs_host::checkouts::WorkingTree;
use leasefs_host::sessions::Identity;
use leasefs_mount::Treatment;
use leasefs_mount::protocol::{Change, Landing, Outcome};

use super::engines::{Engines, Granted};
use super::paths::beneath;

/// Of a folder, which may hold checkouts, or of a file from one checkout to another.
pub fn rename(
    engines: &mut Engines,
    who: &Arc<Identity>,
    ends: [&Path; 2],
    is_folder: bool,
) -> Outcome {
    let parts = match parts(engines, who, ends, is_folder) {
        Ok(parts) => parts,
        Err(error) => {
            engines.say(who, &error.to_string());
            return Outcome::Fail(error.raw_os_error().unwrap_or(libc::EIO));
        }
    };
    let (mut granted, mut landing) = (Granted::default(), Landing::AsAsked);
    for (top, input) in parts {
        match engines.handle(&top, input) {
            Some(Outcome::Land(receipt, how)) => {
                granted.receipts.push((top, receipt));
                landing = if is_folder { Landing::AsAsked } else { how };
            }
            Some(Outcome::Fail(errno)) => return fail(engines, who, granted, 0, errno),
            _ => {}
        }
    }
    granted.folder = is_folder.then(|| ends.map(Path::to_owned));
    Outcome::Land(engines.issue(granted), landing)
}

/// What to ask, and of which checkout. The target's comes last.
fn parts(
    engines: &mut Engines,
    who: &Arc<Identity>,
    [from, to]: [&Path; 2],
    is_folder: bool,
) -> io::Result<Vec<(PathBuf, Input)>> {
    let cross_change = |cross_change| Input::CrossCheckoutChange(Arc::clone(who), cross_change);
    let moving = engines.within(from).into_iter();
    let mut parts: Vec<_> = moving
        .map(|top| (top, cross_change(CrossCheckoutChange::Move)))
        .collect();
    if is_folder && is_repository(engines, from) {
        return Ok(parts);
    }
    let checkouts = Arc::clone(&engines.checkouts);
    let [(source, old), (target, new)] = [from, to].map(|path| checkouts.locate(path));
    for tree in [&source, &target] {
        engines.meet(tree).map_err(io::Error::other)?;
    }
    if source.top == target.top {
        let [from, to] = [old, new].map(|path| path.into_owned().into());
        let change = Input::Change(Arc::clone(who), Change::Rename { from, to });
        parts.push((source.top.clone(), change));
        return Ok(parts);
    }
    let (mut leaving, mut arriving) = (Vec::new(), Vec::new());
    for rest in files_within(engines, &source, from)? {
        leaving.push(beneath(&old, &rest));
        let is_governed =
            checkouts.is_governed(&beneath(to, &rest), &engines.root().fleet.policy());
        if is_governed && let Some(file) = engines.opener.world().read(&beneath(from, &rest))? {
            arriving.push((beneath(&new, &rest), file));
        }
    }
    parts.push((
        source.top.clone(),
        cross_change(CrossCheckoutChange::Out(leaving)),
    ));
    parts.push((
        target.top.clone(),
        cross_change(CrossCheckoutChange::In(arriving)),
    ));
    Ok(parts)
}

/// Its files are none of the checkout's around it, here or wherever it goes.
fn is_repository(engines: &Engines, folder: &Path) -> bool {
    let (outer, inside) = engines.checkouts.locate(folder);
    engines.checkouts.has_git(folder) && !outer.ignores.holds_tracked(&inside)
}

/// From `path`, which may itself be the one file. What is ignored inside a governed folder is left out.
fn files_within(engines: &Engines, tree: &WorkingTree, path: &Path) -> io::Result<Vec<PathBuf>> {
    let (world, policy) = (engines.opener.world(), engines.root().fleet.policy());
    if world.kind(path) != Some(Kind::Folder) {
        return Ok(vec![PathBuf::new()]);
    }
    let is_free = |path: &Path, is_dir| {
        let inside = path.strip_prefix(&tree.top).unwrap_or(path);
        leasefs_host::treatment::treatment(inside, is_dir, &policy, &tree.ignores)
            == Treatment::Free
    };
    let takes_all = is_free(path, true);
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for (name, kind) in world.list(&beneath(path, &folder))? {
            let (rest, is_dir) = (folder.join(name), kind == Kind::Folder);
            let whole = path.join(&rest);
            if (takes_all || !is_free(&whole, is_dir))
                && !(is_dir && is_repository(engines, &whole))
            {
                if is_dir { &mut folders } else { &mut found }.push(rest);
            }
        }
    }
    Ok(found)
}

/// What was granted will not land, after `applied` of its effects.
pub fn fail(
    engines: &mut Engines,
    who: &Arc<Identity>,
    granted: Granted,
    applied: usize,
    errno: i32,
) -> Outcome {
    let outcomes = granted.receipts.into_iter().map(|(top, receipt)| {
        let failed = Change::Failed {
            receipt,
            applied,
            errno,
        };
        engines.handle(&top, Input::Change(Arc::clone(who), failed))
    });
    outcomes.fold(Outcome::Fail(errno), |last, next| next.unwrap_or(last))
}

/// A folder has been renamed. The checkouts in it keep their history, work and leases.
pub fn follow(engines: &mut Engines, from: &Path, to: &Path) {
    let moved = engines.within(from);
    for top in engines.within(to).iter().chain(&moved) {
        engines.close(top, Input::Stop);
    }
    for old in moved {
        let new = beneath(to, old.strip_prefix(from).unwrap_or(&old));
        report(
            "moving a checkout's state",
            engines.opener.move_state(&old, &new),
        );
        report(
            "opening a checkout",
            engines.meet(&engines.checkouts.around(&new)),
        );
    }
}
