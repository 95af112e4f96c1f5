//! Copies a checkout's files into a workspace, with their modes and times.
//!
//! With reflinks, a copy is cheap already. Without them, a large ignored folder is built in the store
//! (see `leasefs_mount::shared`) from hard links to frozen copies of its files. A frozen copy is named
//! after its original's inode and change time, so only what has changed is ever read again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_mount::{Disk, shared};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode};
use serde::{Deserialize, Serialize};

use super::build::{Builder, create, set_metadata};
use super::parallel::in_parallel;
use super::rewrite::{Rewriter, is_compiled_test};
use super::scan::{self, Item, Scanner};
use crate::policy::Policy;

/// The frozen copies, in the store.
pub const FROZEN: &str = ".frozen";
/// An entry that takes less of the disk is simply copied.
const SMALLEST_SHARED: u64 = 1 << 20;
const BLOCK: u64 = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    /// The root of the disk that `from` and `to` are on, as programs see it.
    pub root: RepoPath,
    pub from: RepoPath,
    pub to: RepoPath,
    /// From the top of both checkouts.
    pub paths: Vec<RepoPath>,
    pub kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kind {
    /// Only regular files are copied, and as they are.
    Tracked,
    /// Files and whole folders. One that exists is left alone, unless it has a stamp that is outdated.
    Ignored {
        rewrite_paths: bool,
        /// Other worktrees inside these folders.
        skipped: Vec<RepoPath>,
        stamps: Stamps,
    },
}

/// For each ignored path that was copied, a hash of the versions of all that was in it.
pub type Stamps = BTreeMap<String, u64>;

#[derive(Default, Serialize, Deserialize)]
pub struct Copied {
    pub stamps: Stamps,
    pub unreadable: Vec<RepoPath>,
    /// There are new frozen copies, so older ones may be of no more use.
    pub has_frozen: bool,
}

pub struct Copier<'a> {
    pub order: &'a Order,
    pub disk: &'a Disk,
    /// From the root of the disk. Without one nothing is shared.
    pub store: Option<&'a Path>,
    pub policy: &'a Policy,
    /// Removes a path of the target, given from the root of the disk.
    pub remove: &'a dyn Fn(&Path) -> io::Result<()>,
}

impl Copier<'_> {
    pub fn run(&self) -> io::Result<Copied> {
        match &self.order.kind {
            Kind::Tracked => self.copy_tracked().map(|()| Copied::default()),
            Kind::Ignored {
                rewrite_paths,
                skipped,
                stamps,
            } => self.copy_ignored(*rewrite_paths, skipped, stamps),
        }
    }

    fn copy_tracked(&self) -> io::Result<()> {
        in_parallel(&self.order.paths, |paths| {
            let mut last: Option<(&Path, File)> = None;
            for path in paths {
                let source = scan::open(self.disk, &self.order.from.join(&**path), || {})?;
                let Some(mut source) =
                    source.filter(|it| it.metadata().is_ok_and(|it| it.is_file()))
                else {
                    continue;
                };
                let parent = path.parent().unwrap_or(Path::new(""));
                let folder = match last.take() {
                    Some((known, folder)) if known == parent => folder,
                    _ => make_folders(self.disk, &self.order.to, parent)?,
                };
                let stat = rustix::fs::fstat(&source)?;
                let mut copy = create(&folder, path.file_name().unwrap_or_default().as_ref())?;
                io::copy(&mut source, &mut copy)?;
                set_metadata(&copy, &stat, 0)?;
                last = Some((parent, folder));
            }
            Ok(())
        })
    }

    fn copy_ignored(
        &self,
        rewrites: bool,
        skipped: &[RepoPath],
        old: &Stamps,
    ) -> io::Result<Copied> {
        let Order { root, from, to, .. } = self.order;
        let [old_top, new_top] =
            [from, to].map(|top| PathBuf::from_iter(root.iter().chain(&**top)));
        let rewriter = Rewriter::new(&old_top, &new_top);
        let policy = self.policy;
        let is_wanted = |path: &Path| {
            !policy.is_excluded(path)
                && !is_compiled_test(path)
                && !skipped.iter().any(|it| **it == *path)
        };
        let scanner = Scanner {
            disk: self.disk,
            top: from,
            store: self.store,
            is_wanted: &is_wanted,
        };
        let frozen = |store: &Path| make_folders(self.disk, Path::new(""), &store.join(FROZEN));
        let frozen = self
            .store
            .map(frozen)
            .transpose()?
            .filter(can_link_but_not_clone);
        let (mut stamps, unreadable) = (Stamps::new(), Mutex::default());
        let has_frozen = AtomicBool::new(false);
        for path in &self.order.paths {
            let (target, old) = (to.join(&**path), old.get(&path.key()));
            let exists = self.disk.metadata(&target).is_ok();
            if exists && old.is_none() {
                continue;
            }
            let mut items = scanner.scan(path, &unreadable)?;
            let stamp = stamp_of(&items);
            if exists && old != Some(&stamp) {
                (self.remove)(&target)?;
            }
            if !items.is_empty() && (!exists || old != Some(&stamp)) {
                if rewrites {
                    self.leave_out_tied_crates(&mut items, &rewriter);
                }
                let parent = path.parent().unwrap_or(Path::new(""));
                let parent = match make_folders(self.disk, to, parent) {
                    // The workspace's branch has a file or a symlink there.
                    Err(error) if is_no_folder(&error) => continue,
                    made => made?,
                };
                let store = self.store.map(|it| self.disk.open_file(it)).transpose()?;
                let builder = Builder {
                    disk: self.disk,
                    folder: store.as_ref().unwrap_or(&parent),
                    frozen: frozen.as_ref().filter(|_| is_worth_sharing(&items)),
                    rewriter: &rewriter,
                    unreadable: &unreadable,
                    has_frozen: &has_frozen,
                    rewrites,
                };
                builder.build(&items, &self.entry_name(), &parent)?;
            }
            stamps.extend((!items.is_empty()).then(|| (path.key(), stamp)));
        }
        let unreadable = unreadable.into_inner().into_iter().map(RepoPath).collect();
        Ok(Copied {
            stamps,
            unreadable,
            has_frozen: has_frozen.into_inner(),
        })
    }

    /// Cargo builds again what is missing. A crate's output is beside its list of dependencies, and
    /// has the same name and hash.
    fn leave_out_tied_crates(&self, items: &mut Vec<Item>, rewriter: &Rewriter) {
        let is_tied = |list: &&Item| {
            let text = || io::read_to_string(self.disk.open_file(&list.source)?);
            list.path.extension().is_some_and(|it| it == "d")
                && list.kind().is_file()
                && text().is_ok_and(|text| rewriter.is_compiled_in(&text))
        };
        let tied = Vec::from_iter(items.iter().filter(is_tied).map(|it| it.path.clone()));
        let stem = |path: &Path| {
            path.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        items.retain(|item @ Item { path, .. }| {
            let is_output = |list: &PathBuf| {
                list.parent() == path.parent() && stem(path).ends_with(&stem(list))
            };
            item.kind().is_dir() || !tied.iter().any(is_output)
        });
    }

    /// It starts with the name of the workspace's folder, which [`owner_of`] reads.
    fn entry_name(&self) -> PathBuf {
        let owner = super::top_around(&self.order.to).and_then(Path::file_name);
        let owner = owner.unwrap_or("view".as_ref()).to_string_lossy();
        format!("{owner}@{:x}", Timestamp::now().as_nanosecond()).into()
    }
}

/// The top of the workspace that a path in the store belongs to.
pub fn owner_of(path: &Path) -> Option<PathBuf> {
    let store = Path::new(shared::FOLDER).join(shared::STORE);
    let entry = (path.ancestors()).find(|it| it.parent().is_some_and(|it| it.ends_with(&store)))?;
    let (owner, _) = entry.file_name()?.to_str()?.rsplit_once('@')?;
    Some(entry.parent()?.with_file_name(owner))
}

/// Removes the frozen copies that no workspace has a link to.
pub fn prune(disk: &Disk, store: &Path) -> io::Result<()> {
    let frozen = disk.folder(&store.join(FROZEN))?;
    for entry in fs::read_dir(frozen.proc_path())? {
        let entry = entry?;
        if std::os::unix::fs::MetadataExt::nlink(&entry.metadata()?) == 1 {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn is_worth_sharing(items: &[Item]) -> bool {
    let sizes = items.iter().map(|it| it.size().next_multiple_of(BLOCK));
    sizes.sum::<u64>() >= SMALLEST_SHARED
}

fn stamp_of(items: &[Item]) -> u64 {
    let hash = |item: &Item| {
        let facts = [
            item.path.as_os_str().as_encoded_bytes(),
            item.version().as_bytes(),
        ]
        .concat();
        xxhash_rust::xxh3::xxh3_64(&facts)
    };
    items.iter().map(hash).fold(0, u64::wrapping_add)
}

/// Whether the disk needs the store, and has all that the store needs.
fn can_link_but_not_clone(folder: &File) -> bool {
    let name = |end| PathBuf::from(format!("probe-{}-{end}", Timestamp::now().as_nanosecond()));
    let [one, other, link] = ["a", "b", "c"].map(name);
    let probe = || {
        let (mut first, second) = (create(folder, &one)?, create(folder, &other)?);
        first.write_all(b"x")?;
        rustix::fs::fchmod(&first, Mode::RUSR | Mode::SVTX)?;
        rustix::fs::linkat(folder, &one, folder, &link, AtFlags::empty())?;
        rustix::fs::renameat_with(
            folder,
            &link,
            folder,
            &other,
            rustix::fs::RenameFlags::EXCHANGE,
        )?;
        let is_marked = shared::is_marked(&rustix::fs::fstat(&first)?);
        Ok::<_, io::Error>(is_marked && rustix::fs::ioctl_ficlone(second, first).is_err())
    };
    let answer = probe().unwrap_or(false);
    for name in [&one, &other, &link] {
        let _ = rustix::fs::unlinkat(folder, name, AtFlags::empty());
    }
    answer
}

/// Opens `top/path`, making what is missing of `path`. It follows no symlink.
fn make_folders(disk: &Disk, top: &Path, path: &Path) -> io::Result<File> {
    let whole = PathBuf::from_iter(top.iter().chain(path));
    match (disk.folder(&whole), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            let parent = make_folders(disk, top, parent)?;
            match rustix::fs::mkdirat(parent, name, Mode::RWXU | Mode::RWXG | Mode::RWXO) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        (found, _) => drop(found?),
    }
    disk.open_file(&whole)
}

fn is_no_folder(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotADirectory || error.raw_os_error() == Some(libc::ELOOP)
}
