//! Which paths are governed, and how. The front and the engine each ask with rules of their own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs_mount::Treatment;
use leasefs_syntax::nodes::has_grammar;

use crate::git::{Ignores, moves_refs};
use crate::policy::{FILE_NAME, Policy};

pub const INDEX_LOCK: &str = ".git/index.lock";
/// What `git stash drop` locks first, in a repository with a reftable.
const REFTABLE_LOCK: &str = ".git/reftable/tables.list.lock";
/// Every git command reads one of these, which shows who is about to move HEAD.
const GIT_ENTRANCES: [&str; 2] = [".git", ".git/HEAD"];
/// `.bare` is the usual name of a repository that has only linked worktrees.
const GIT_FOLDERS: [&str; 2] = [".git", ".bare"];
const DATABASES: [&str; 4] = [".db", ".db3", ".sqlite", ".sqlite3"];
const DATABASE_COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
/// What `sed -i.bak` and `patch` leave behind. A lease on one would stop a peer's next run of them.
const LEFTOVERS: [&str; 3] = [".bak", ".orig", ".rej"];
const SCRATCH_ENDINGS: [&str; 6] = [
    "~",
    ".tmp",
    ".vsctmp",
    "___jb_tmp___",
    "___jb_old___",
    "___jb_bak___",
];

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

fn ends_with_any(name: &[u8], endings: &[&str]) -> bool {
    endings
        .iter()
        .any(|ending| name.ends_with(ending.as_bytes()))
}

pub fn is_inside_git(path: &Path) -> bool {
    path.iter()
        .any(|part| GIT_FOLDERS.iter().any(|name| part == *name))
}

/// The temporary, swap and backup files of editors and edit tools.
pub fn is_scratch(path: &Path) -> bool {
    let name = name(path);
    let is_swap = matches!(name, [b'.', .., b'.', b's', b'w', b'a'..=b'p' | b'x']);
    let is_from_sed = matches!(name, [b's', b'e', b'd', rest @ ..] if rest.len() == 6 && rest.iter().all(u8::is_ascii_alphanumeric));
    let is_from_emacs = matches!(name, [b'.', b'#', ..] | [b'#', .., b'#']);
    let is_numbered = memchr::memmem::find(name, b".tmp.").is_some() && !has_grammar(path);
    // `git apply` ends its temporary file's name with a process id.
    let digits = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let is_from_git = digits > 1 && name[..name.len() - digits].ends_with(b"~");
    is_swap
        || is_from_git
        || is_from_sed
        || is_from_emacs
        || is_numbered
        || name == b"4913"
        || ends_with_any(name, &SCRATCH_ENDINGS)
}

/// The history, caches and locks that agents keep in the folder that they run in.
fn is_agents_own(path: &Path) -> bool {
    let is_aiders = |part: &[u8]| {
        let rest = part.strip_prefix(b".aider.").unwrap_or_default();
        memchr::memmem::find(rest, b"history").is_some() || rest.starts_with(b"tags.cache")
    };
    path.iter().any(|part| is_aiders(part.as_bytes()))
        || path.ends_with(".claude/scheduled_tasks.lock")
}

/// A file that a tool keeps for itself, and that is nobody's work.
pub fn is_passing(path: &Path) -> bool {
    is_scratch(path) || is_agents_own(path)
}

/// How surely a rename moves the original aside, to write a new file in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backup {
    No,
    /// The name only gains a suffix, as in `sed -i.bak`, or in someone's `mv a.py a.py.old`.
    Perhaps,
    /// The name is one that editors use.
    Yes,
}

pub fn backup(from: &Path, to: &Path) -> Backup {
    match name(to).strip_prefix(name(from)) {
        Some(mark) if ends_with_any(mark, &["~", "___jb_old___", "___jb_bak___"]) => Backup::Yes,
        Some([_, ..]) if from.parent() == to.parent() && has_grammar(from) && !has_grammar(to) => {
            Backup::Perhaps
        }
        Some(b".bak" | b".orig") => Backup::Perhaps,
        _ => Backup::No,
    }
}

/// A change to the path may change what is ignored.
pub fn holds_rules(path: &Path) -> bool {
    matches!(name(path), b".gitignore" | b".gitattributes") || path.starts_with(".git/info")
}

pub fn is_git_entrance(path: &Path) -> bool {
    GIT_ENTRANCES.iter().any(|name| path == Path::new(name))
}

/// `path` need not exist. The mount also writes in place to any file that is locked as a database.
pub fn treatment(path: &Path, is_dir: bool, policy: &Policy, ignores: &Ignores) -> Treatment {
    if path == Path::new(FILE_NAME) {
        return Treatment::Drafted;
    }
    if !policy.enabled {
        return Treatment::Free;
    }
    if is_inside_git(path) {
        return if is_dir {
            Treatment::Free
        } else {
            of_git_file(path)
        };
    }
    if ignores.is_ignored(path, is_dir) {
        return Treatment::Free;
    }
    if is_dir {
        return Treatment::Drafted;
    }
    if ends_with_any(name(path), &DATABASES) {
        return Treatment::InPlace;
    }
    if (is_passing(path) || is_database_companion(path, ignores)) && !ignores.is_tracked(path) {
        Treatment::Free
    } else {
        Treatment::Drafted
    }
}

/// SQLite names these after the database, so without one beside it `archive-wal` is an ordinary file.
fn is_database_companion(path: &Path, ignores: &Ignores) -> bool {
    let mut endings = DATABASE_COMPANIONS.iter();
    endings
        .find_map(|it| name(path).strip_suffix(it.as_bytes()))
        .is_some_and(|database| {
            ends_with_any(database, &DATABASES)
                || (!database.is_empty()
                    && ignores.is_file(&path.with_file_name(OsStr::from_bytes(database))))
        })
}

fn of_git_file(path: &Path) -> Treatment {
    if GIT_FOLDERS
        .iter()
        .any(|it| path.strip_prefix(it).is_ok_and(moves_refs))
    {
        Treatment::Inspected
    } else if is_git_entrance(path) || [INDEX_LOCK, REFTABLE_LOCK].map(Path::new).contains(&path) {
        Treatment::InPlace
    } else {
        Treatment::Free
    }
}

pub fn is_governed(path: &Path, policy: &Policy, ignores: &Ignores) -> bool {
    !is_inside_git(path) && treatment(path, false, policy, ignores) != Treatment::Free
}

/// Governed, and not given over to the last writer.
pub fn is_leased(path: &Path, policy: &Policy, ignores: &Ignores) -> bool {
    let is_leftover = ends_with_any(name(path), &LEFTOVERS) && !ignores.is_tracked(path);
    is_governed(path, policy, ignores)
        && !is_leftover
        && !policy.is_unleased(path)
        && !ignores.is_generated(path)
}

/// The files that a lock on `path` is about: that file, and `a.json` for `a.json.lock`.
pub fn guarded_by_lock(path: &Path) -> impl Iterator<Item = &Path> {
    let beside = path.as_os_str().as_bytes().strip_suffix(b".lock");
    let beside = beside.map(|name| Path::new(OsStr::from_bytes(name)));
    [path].into_iter().chain(beside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scratch_files_are_told_from_real_ones() {
        for name in [
            "a.py~",
            "a.py~4711",
            "sedX1b2C3",
            ".a.py.swp",
            "4913",
            "a.py.tmp.12.ab",
            ".#a.py",
            "#a.py#",
        ] {
            assert!(is_scratch(Path::new(name)), "{name}");
        }
        for name in [
            "a.py",
            "sed.c",
            "movie.swf",
            "a.tmp.py",
            "sediment.rs",
            ".swiftlint.yml",
        ] {
            assert!(!is_scratch(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn a_backup_is_named_after_its_original() {
        let of_a_py = |name| backup(Path::new("src/a.py"), &Path::new("src").join(name));
        assert_eq!(["a.py~", "a.py.~2~"].map(of_a_py), [Backup::Yes; 2]);
        assert_eq!(["a.py.bak", "a.py-e"].map(of_a_py), [Backup::Perhaps; 2]);
        assert_eq!(["b.py~", "a.py.py"].map(of_a_py), [Backup::No; 2]);
    }
}
