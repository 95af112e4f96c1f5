//! Git's lock files, and the repair of an index whose holder was killed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::layout::Layout;
use super::process;
use super::run::RawChange;

/// leasefs writes this into the index's lock, followed by the id of HEAD's tree.
pub const LOCK_LABEL: &str = "leasefs ";
/// In the git folder: the next index, while leasefs holds the lock.
pub const INDEX_DRAFT: &str = "index.leasefs";

/// Whether a file inside a git folder is the lock of an index or of a ref.
pub fn is_lock(path: &Path) -> bool {
    let name = path
        .file_name()
        .and_then(|it| it.to_str()?.strip_suffix(".lock"));
    name.is_some_and(|name| {
        ["index", "packed-refs", "tables.list", "AUTO_MERGE"].contains(&name)
            || name.ends_with("HEAD")
            || path.iter().any(|part| part == "refs")
    })
}

/// `lock` is a path beneath the mount.
pub fn remove_lock(lock: &Path) -> io::Result<()> {
    change_beneath("rm", &[lock])
}

/// The mount watches the disk only for other processes' changes, and the kernel must hear of these.
fn change_beneath(program: &str, paths: &[&Path]) -> io::Result<()> {
    let mut command = Command::new(program);
    command
        .env("PATH", "/usr/bin:/bin")
        .current_dir("/")
        .args(["-f", "--"])
        .args(paths);
    let ran = command.output()?;
    match ran.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(String::from_utf8_lossy(&ran.stderr))),
    }
}

/// Carries the index from `tree` to HEAD. The caller leaves the lock in place meanwhile.
pub(super) fn catch_up_index(layout: &Layout, tree: &str) -> io::Result<()> {
    let [index, draft] = ["index", INDEX_DRAFT].map(|name| layout.in_git_dir(name));
    let remove_draft = || [draft.clone(), draft.with_added_extension("lock")].map(fs::remove_file);
    let _ = remove_draft();
    let differences = ["diff-tree", "-r", "-z", "--end-of-options", tree, "HEAD"];
    let listed = process::run_in_place(layout, &differences, b"", None)?.unwrap_or_default();
    let changes = RawChange::parse_all(&listed);
    if changes.is_empty() {
        return Ok(());
    }
    // Git replaces the draft and never writes into it, so a link serves as a copy.
    if index.exists() {
        fs::hard_link(&index, &draft)?;
    }
    let (update, entries) = (
        ["update-index", "-z", "--index-info"],
        RawChange::index_info(&changes),
    );
    let updated = process::run_in_place(layout, &update, &entries, Some(INDEX_DRAFT))?;
    let published = match updated {
        Some(_) if fs::metadata(&draft)?.nlink() > 1 => Ok(()),
        Some(_) => change_beneath("mv", &[&draft, &index]),
        None => Err(io::Error::other("git could not update the index")),
    };
    let _ = remove_draft();
    published
}
