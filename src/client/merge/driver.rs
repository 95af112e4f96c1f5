//! Lets plain `git merge`, `rebase` and `pull` merge by node in a workspace.
//!
//! The driver is a shell script in the repository's git folder, so git needs no leasefs to merge. It
//! is git's default driver, so a `merge` attribute still comes first.

use std::io::Write;
use std::path::Path;
use std::{env, fs, io};

use leasefs_host::policy;
use leasefs_host::workspace::Record;

use crate::git::{GitError, Repository};

const SCRIPT: (&str, &str) = ("leasefs-merge.sh", include_str!("driver.sh"));
const SETTINGS_FILE: &str = "leasefs-merge.config";
/// Git leaves the settings out in the main checkout, and ignores a file that is missing.
const INCLUDE: &str = "includeIf.gitdir:./worktrees/.path";

/// Does nothing where the user has a default driver of their own.
pub fn install(repository: &Repository) -> Result<(), GitError> {
    let Repository {
        git, common_dir, ..
    } = repository;
    if git
        .setting("merge.default")
        .is_some_and(|it| it != "leasefs")
    {
        return Ok(());
    }
    replace(&common_dir.join(SCRIPT.0), SCRIPT.1)?;
    replace(
        &common_dir.join(SETTINGS_FILE),
        &settings(&env::current_exe()?),
    )?;
    match git.setting(INCLUDE) {
        Some(_) => Ok(()),
        // Another `workspace add` may be writing the same setting.
        None => git
            .run(&["config", INCLUDE, SETTINGS_FILE])
            .or_else(|error| git.setting(INCLUDE).map(drop).ok_or(error)),
    }
}

/// A merge that is running may be reading the old one.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|it| it == text.as_bytes()) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().make_in(folder, |it| fs::File::create_new(it))?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(io::Error::from)
}

fn settings(binary: &Path) -> String {
    // A path that would need escaping is left out, and the script then looks in PATH.
    let is_plain = |it: &&str| !it.contains(|c: char| c.is_control() || "'\"\\%".contains(c));
    let binary = binary.to_str().filter(is_plain).unwrap_or_default();
    format!(
        "[merge]\n\tdefault = leasefs\n[merge \"leasefs\"]\n\tname = git's merge, and then one by node\n\
         \trecursive = text\n\tdriver = \"exec sh \\\"$(git rev-parse --git-common-dir)/{}\\\" \
         '{binary}' %O %A %B %L %P %X %S %Y\"\n",
        SCRIPT.0
    )
}

/// What the script asks when git has found a conflict. It runs at the top of the worktree.
pub fn merge(git_dir: &Path, path: &Path, sides: [&Path; 3]) -> Option<Vec<u8>> {
    Record::read(git_dir)?;
    let [base, ours, theirs] = sides.map(|it| fs::read(it).ok());
    // The policy file may have conflict markers at this moment.
    let policy = policy::load(Path::new(".")).unwrap_or_default();
    super::by_node(&policy, path, [&base?, &ours?, &theirs?])
}
