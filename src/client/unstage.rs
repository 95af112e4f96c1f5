//! Takes discarded work out of git's index, where the next `git commit` would find it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use leasefs_api::{Done, RepoPath};

use crate::git::{Git, GitError, join_paths};

/// Unstages the undone files whose staged text is neither HEAD's nor the file's. The undo has
/// happened, so a failure only adds a line to its answer.
pub fn undone_files(root: &Path, done: &mut Done) {
    let git = Git::at(root);
    let targets: BTreeSet<PathBuf> = done
        .targets
        .iter()
        .map(|it| RepoPath::from(it.clone()).0)
        .collect();
    // Outside a repository nothing is staged.
    let Ok(mut staged) = differing(&git, &["--cached"]) else {
        return;
    };
    staged.retain(|path| targets.contains(path));
    if !staged.is_empty()
        && let Err(error) = unstage(&git, &staged)
    {
        done.message += &format!(
            "\nThe discarded work is still staged ({error}); unstage it with `git reset -- FILE`."
        );
    }
}

fn differing(git: &Git, options: &[&str]) -> Result<BTreeSet<PathBuf>, GitError> {
    let diff = [
        "diff",
        "-z",
        "--name-only",
        "--no-renames",
        "--relative",
        "--diff-filter=u",
    ];
    Ok(git.paths(&[&diff, options].concat())?.into_iter().collect())
}

fn unstage(git: &Git, staged: &BTreeSet<PathBuf>) -> Result<(), GitError> {
    let mut stale = differing(git, &[])?;
    // A file whose removal is staged counts as untracked once it is back.
    stale.extend(git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?);
    let paths = join_paths(staged.intersection(&stale));
    let reset = [
        "--literal-pathspecs",
        "reset",
        "-q",
        "--pathspec-from-file=-",
        "--pathspec-file-nul",
    ];
    if !paths.is_empty() {
        git.output(&reset, &paths)?;
    }
    Ok(())
}
