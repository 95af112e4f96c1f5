//! Keeps what is needed to bring a removed workspace back: its git folder, the files that differ from
//! its index, and those of its ignored files that look hand-written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use gix_index::entry::{Flags, Mode};
use jiff::{SignedDuration, Timestamp};
use leasefs_api::RepoPath;
use leasefs_mount::{Disk, shared};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::scan::{Item, Scanner};
use super::{Record, Worktree};
use crate::checkouts::{Checkouts, DOT_GIT};
use crate::git::Ignores;

pub const DAYS_KEPT: i64 = 14;
/// In the repository's common git folder.
pub const FOLDER: &str = "leasefs/removed";
const SUMMARY: &str = "removed.json";
/// An ignored folder with more of the workspace's own files than this was installed or built.
const MOST_FILES: usize = 1000;
const MOST_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Removed {
    pub record: Record,
    pub path: RepoPath,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Files of the index that had been deleted.
    pub deleted: Vec<RepoPath>,
    pub at: Timestamp,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Removed {
    pub fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }
}

/// Oldest first. Those that have expired are deleted.
pub fn list(common_dir: &Path) -> Vec<Removed> {
    let oldest = Timestamp::now() - SignedDuration::from_hours(24 * DAYS_KEPT);
    let mut all = Vec::new();
    let entries = fs::read_dir(common_dir.join(FOLDER)).into_iter().flatten();
    for folder in entries.flatten().map(|entry| entry.path()) {
        let at = folder.file_name().and_then(|it| it.to_str()?.parse().ok());
        if at.is_some_and(|at: i64| at < oldest.as_microsecond()) {
            let _ = fs::remove_dir_all(&folder);
        } else if let Ok(summary) = fs::read(folder.join(SUMMARY))
            && let Ok(removed) = serde_json::from_slice(&summary)
        {
            all.push(Removed { folder, ..removed });
        }
    }
    all.sort_by_key(|it| it.at);
    all
}

/// Keeps the checkout at `top` of `disk`, and gives its name, if it is a workspace. `disk` is the
/// folder `root`, which programs see at `mount_point`.
pub fn keep(
    root: &Path,
    mount_point: &Path,
    disk: &Disk,
    top: &Path,
) -> io::Result<Option<String>> {
    let checkouts = Checkouts::new(root, mount_point, disk.clone());
    checkouts.follow();
    let tree = checkouts.around(top);
    let Some(repo) = tree.repo.as_ref().filter(|_| tree.top == top) else {
        return Ok(None);
    };
    let reach = |path: &Path| match path.strip_prefix(root) {
        Ok(inside) => disk.proc_path().join(inside),
        Err(_) => path.to_owned(),
    };
    let (git_dir, common_dir) = (reach(repo.git_dir()), reach(repo.common_dir()));
    let Some(record) = Worktree::read(&git_dir).and_then(|it| it.record) else {
        return Ok(None);
    };
    let (head, at) = (repo.head(), Timestamp::now());
    list(&common_dir);
    let folder = common_dir
        .join(FOLDER)
        .join(at.as_microsecond().to_string());
    let store = top.parent().map(|folder| folder.join(shared::STORE));
    let scanner = Scanner {
        store: store.as_deref(),
        is_wanted: &|path| path != Path::new(DOT_GIT),
        disk,
        top,
    };
    let mut removed = Removed {
        path: RepoPath(PathBuf::from_iter(mount_point.iter().chain(top))),
        commit: head.commit.map(|it| it.to_string()),
        branch: head.branch,
        deleted: Vec::new(),
        record,
        folder,
        at,
    };
    let saved = save(&mut removed, &git_dir, &scanner, &tree.ignores);
    saved.inspect_err(|_| drop(fs::remove_dir_all(&removed.folder)))?;
    Ok(Some(removed.record.name))
}

fn save(
    removed: &mut Removed,
    git_dir: &Path,
    scanner: &Scanner,
    ignores: &Ignores,
) -> io::Result<()> {
    let hash = (removed.commit.as_ref()).and_then(|it| gix_hash::Kind::from_hex_len(it.len()));
    let hash = hash.unwrap_or(gix_hash::Kind::Sha1);
    let index =
        gix_index::File::at_or_default(git_dir.join("index"), hash, true, Default::default())
            .map_err(io::Error::other)?;
    let written = fs::metadata(git_dir.join("index")).map_or(0, |it| it.mtime());
    let path_of = |it: &gix_index::Entry| Path::new(OsStr::from_bytes(it.path(&index)));
    let mut missing = BTreeMap::from_iter(index.entries().iter().map(|it| (path_of(it), it)));

    let (mut kept, mut ignored) = (Vec::new(), BTreeMap::<PathBuf, Vec<Item>>::new());
    for entry in fs::read_dir(scanner.disk.proc_path().join(scanner.top))? {
        for item in scanner.scan(entry?.file_name().as_ref(), &Mutex::default())? {
            let tracked = missing.remove(&*item.path);
            if item.kind().is_dir() || item.is_shared {
                continue;
            }
            let is_ignored = |it: &&Path| ignores.is_ignored(it, *it != item.path);
            let around = item.path.ancestors().filter(|it| it.parent().is_some());
            match (tracked, around.take_while(is_ignored).last()) {
                (Some(entry), _) if is_unchanged(entry, &item, written) => {}
                (None, Some(top)) => ignored.entry(top.to_owned()).or_default().push(item),
                _ => kept.push(item),
            }
        }
    }
    // Part of a build or an installation would be worse than none.
    let is_small = |items: &Vec<Item>| {
        items.len() <= MOST_FILES && items.iter().map(Item::size).sum::<u64>() <= MOST_BYTES
    };
    kept.extend(ignored.into_values().filter(is_small).flatten());
    missing.retain(|_, entry| !entry.flags.contains(Flags::SKIP_WORKTREE));
    removed.deleted = missing.into_keys().map(Into::into).collect();

    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(removed.files())?;
    for item in kept {
        let source = scanner.disk.proc_path().join(&item.source);
        link_or_copy(&source, &removed.files().join(&item.path))?;
    }
    link_or_copy(git_dir, &removed.git_dir())?;
    fs::write(removed.folder.join(SUMMARY), serde_json::to_vec(removed)?)
}

/// As git decides it. A file from the second in which the index was written may have changed since.
fn is_unchanged(entry: &gix_index::Entry, item: &Item, index_written: i64) -> bool {
    let (stat, known) = (&item.stat, &entry.stat);
    let mode = match stat.st_mode & libc::S_IXUSR {
        _ if item.kind().is_symlink() => Mode::SYMLINK,
        0 => Mode::FILE,
        _ => Mode::FILE_EXECUTABLE,
    };
    (entry.mode, entry.stage_raw(), u64::from(known.size)) == (mode, 0, item.size())
        && !entry.flags.contains(Flags::INTENT_TO_ADD)
        && (known.mtime.secs, known.mtime.nsecs) == (stat.st_mtime as _, stat.st_mtime_nsec as _)
        && known.ctime.secs == stat.st_ctime as u32
        && stat.st_mtime < index_written
}

/// The original is about to be deleted, so a hard link is as good as a copy, and takes no space.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    let kind = fs::symlink_metadata(from)?.file_type();
    if kind.is_dir() {
        fs::create_dir(to)?;
        fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            link_or_copy(&from.join(&name), &to.join(name))
        })
    } else if kind.is_symlink() {
        symlink(fs::read_link(from)?, to)
    } else if kind.is_file() {
        fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
    } else {
        Ok(())
    }
}
