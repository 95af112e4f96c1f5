//! Who staged what by name. A submodule's commit, `git add -f` and `git rm --cached` change only
//! the index, so no save shows whose they are.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use leasefs_api::ids::SessionId;
use leasefs_api::{RepoPath, Unowned};
use leasefs_host::git::without_dots;
use leasefs_host::sessions::{Identity, acts_for};
use leasefs_host::treatment::is_passing;

use crate::checkout::Checkout;

/// What is forgotten is named as left out, and can be staged again.
const MOST_PATHS: usize = 10_000;

/// A git command is about to replace the index.
pub fn note(checkout: &mut Checkout, who: &Identity) {
    let Some(words) = who.git.as_ref().and_then(|git| git.step.staged_paths()) else {
        return;
    };
    let (root, directory) = (&checkout.mount.point, super::directory_of(checkout, who));
    let paths: Vec<PathBuf> = words
        .iter()
        .map(|it| without_dots(&directory.join(it)))
        .collect();
    let stagers = &mut checkout.git_runs.stagers;
    // `git add .` and `git add -A` name nothing, and may have staged anything.
    if paths.is_empty() || paths.iter().any(|it| directory.starts_with(it)) {
        return stagers.retain(|_, session| *session == who.session);
    } else if stagers.len() > MOST_PATHS {
        stagers.clear();
    }
    for path in paths.iter().filter_map(|it| it.strip_prefix(root).ok()) {
        let inside = stagers.range(path.to_owned()..).map(|(it, _)| it.clone());
        for inside in Vec::from_iter(inside.take_while(|it| it.starts_with(path))) {
            stagers.remove(&inside);
        }
        stagers.insert(path.to_owned(), who.session.clone());
    }
}

pub fn unowned(checkout: &Checkout, session: &str, paths: Vec<RepoPath>) -> Unowned {
    let stager_of = |path: &Path| {
        path.ancestors()
            .find_map(|it| checkout.git_runs.stagers.get(it))
    };
    let is_own = |it: &SessionId| acts_for(it, session);
    let mut unowned = Unowned::default();
    for path in paths {
        let owners = checkout
            .authorship
            .get(&path)
            .map(|it| it.owners())
            .unwrap_or_default();
        if stager_of(&path).is_some_and(is_own) && owners.iter().all(|it| is_own(it)) {
            unowned.staged.push(path.clone());
        }
        // A name such as `notes.tmp` is not governed, and may still be someone's work.
        let is_hidden = |it: &OsStr| it.as_encoded_bytes().starts_with(b".");
        let is_a_tools = is_passing(&path) && path.iter().any(is_hidden);
        if owners.is_empty() && stager_of(&path).is_none_or(is_own) && !is_a_tools {
            unowned.paths.push(path);
        }
    }
    unowned
}
