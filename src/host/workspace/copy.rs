//! Copies a checkout's files into a workspace, with their modes and times.
//!
//! With reflinks, a copy is cheap already. Without them, a large ignored folder is built in the store
//! (see `leasefs_mount::shared`) from hard links to frozen copies of its files. A frozen copy is named
//! after its original's inode and change time, so only what has changed is ever read again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use jiff::{SignedDuration, Timestamp};
use leasefs_api::RepoPath;
use leasefs_mount::{Disk, shared};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::rewrite::Rewriter;
use super::scan::{self, Item, Scanner};
use crate::policy::Policy;

/// The frozen copies, in the store.
pub const FROZEN: &str = ".frozen";
/// An entry that takes less of the disk is simply copied.
const SMALLEST_SHARED: u64 = 1 << 20;
const BLOCK: u64 = 4096;
/// A file with a zero byte this near its start is no text.
const SNIFFED: u64 = 64 << 10;
const LARGEST_TEXT: u64 = 32 << 20;
/// A file that changed more recently may change again without getting a new change time.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(20);
const MOST_THREADS: usize = 8;
const ITEMS_PER_THREAD: usize = 256;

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

/// Writes the items of one entry beneath a temporary name.
struct Builder<'a> {
    disk: &'a Disk,
    folder: &'a File,
    rewriter: &'a Rewriter<'a>,
    rewrites: bool,
    frozen: Option<&'a File>,
    unreadable: &'a Mutex<Vec<PathBuf>>,
    has_frozen: &'a AtomicBool,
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
        let is_wanted = |path: &Path| {
            !self.policy.is_excluded(path)
                && !is_tied_to_its_path(path)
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
            let items = scanner.scan(path, &mut unreadable.lock())?;
            let stamp = stamp_of(&items);
            if exists && old != Some(&stamp) {
                (self.remove)(&target)?;
            }
            if !items.is_empty() && (!exists || old != Some(&stamp)) {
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

impl Builder<'_> {
    /// The entry appears in `parent` whole or not at all.
    fn build(&self, items: &[Item], temporary: &Path, parent: &File) -> io::Result<()> {
        let Some(Item { path: top, .. }) = items.first() else {
            return Ok(());
        };
        let place = |item: &Item| {
            let inside = item.path.strip_prefix(top).unwrap_or(&item.path);
            PathBuf::from_iter(temporary.iter().chain(inside))
        };
        let (folders, files): (Vec<_>, Vec<_>) = items.iter().partition(|it| it.kind().is_dir());
        // A copy could not take the place of a shared file in these.
        let locked = Vec::from_iter(folders.iter().filter(|it| !is_writable(it)));
        let build = || {
            for folder in &folders {
                rustix::fs::mkdirat(self.folder, place(folder), Mode::RWXU)?;
            }
            in_parallel(&files, |files| {
                files.iter().try_for_each(|file| {
                    let is_locked = locked.iter().any(|it| file.path.parent() == Some(&it.path));
                    self.write(file, &place(file), self.frozen.filter(|_| !is_locked))
                })
            })?;
            let name = top.file_name().unwrap_or_default();
            for folder in folders.iter().rev() {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
                let made = rustix::fs::openat(self.folder, place(folder), flags, Mode::empty())?;
                // A folder that may not be written cannot be moved either.
                let extra = if folder.path == *top {
                    libc::S_IWUSR
                } else {
                    0
                };
                set_metadata(&made.into(), &folder.stat, extra)?;
            }
            if rustix::fs::statat(self.folder, temporary, AtFlags::SYMLINK_NOFOLLOW).is_err() {
                return Ok(());
            }
            Ok(match self.frozen {
                Some(_) => {
                    rustix::fs::symlinkat(shared::placeholder(temporary.as_ref()), parent, name)
                }
                None => rustix::fs::renameat(self.folder, temporary, parent, name),
            }?)
        };
        build().inspect_err(|_| {
            let left = descriptor_path(self.folder).join(temporary);
            let _ = fs::remove_file(&left).or_else(|_| fs::remove_dir_all(&left));
        })
    }

    fn write(&self, item: &Item, place: &Path, frozen: Option<&File>) -> io::Result<()> {
        if item.kind().is_symlink() {
            return self.write_symlink(item, place);
        }
        let link = |frozen| {
            rustix::fs::linkat(frozen, item.version(), self.folder, place, AtFlags::empty())
        };
        if frozen.is_some_and(|frozen| link(frozen).is_ok()) {
            return Ok(());
        }
        let denied = || self.unreadable.lock().push(item.path.clone());
        let Some(mut source) = scan::open(self.disk, &item.source, denied)? else {
            return Ok(());
        };
        let (stat, now) = (rustix::fs::fstat(&source)?, Timestamp::now());
        if frozen.is_some() && item.is_shared && shared::is_marked(&stat) {
            let source = descriptor_path(&source);
            if rustix::fs::linkat(CWD, source, self.folder, place, AtFlags::SYMLINK_FOLLOW).is_ok()
            {
                return Ok(());
            }
        }
        let mut copy = create(self.folder, place)?;
        let names_checkout = self.write_content(item, &mut source, &mut copy)?;
        let stamp = |stat: &Stat| (stat.st_ino, stat.st_ctime, stat.st_ctime_nsec);
        let changed = Timestamp::new(stat.st_ctime as _, stat.st_ctime_nsec as _);
        let is_settled = changed.is_ok_and(|changed| now.duration_since(changed) > CLOCK_TICK)
            && stamp(&rustix::fs::fstat(&source)?) == stamp(&item.stat);
        let frozen = frozen.filter(|_| is_settled && !names_checkout);
        set_metadata(&copy, &stat, frozen.map_or(0, |_| shared::MARK))?;
        if let Some(frozen) = frozen {
            self.has_frozen.store(true, Ordering::Relaxed);
            // If this fails, the next workspace copies the file again.
            let _ =
                rustix::fs::linkat(self.folder, place, frozen, item.version(), AtFlags::empty());
        }
        Ok(())
    }

    /// Tells whether the file is a text that names the checkout.
    fn write_content(&self, item: &Item, source: &mut File, copy: &mut File) -> io::Result<bool> {
        let mut bytes = Vec::with_capacity(item.size().min(SNIFFED) as usize + 1);
        (&*source).take(SNIFFED).read_to_end(&mut bytes)?;
        let is_text = item.size() <= LARGEST_TEXT && memchr::memchr(0, &bytes).is_none();
        let is_whole = (bytes.len() as u64) < SNIFFED;
        if is_text && !is_whole {
            source.read_to_end(&mut bytes)?;
        }
        let new = is_text.then(|| self.rewriter.text(&bytes)).flatten();
        match new.as_ref().filter(|_| self.rewrites) {
            Some(new) => copy.write_all(new)?,
            None if self.frozen.is_none()
                && rustix::fs::ioctl_ficlone(&*copy, &*source).is_ok() => {}
            None if is_text || is_whole => copy.write_all(&bytes)?,
            None => source
                .rewind()
                .and_then(|()| io::copy(source, copy))
                .map(drop)?,
        }
        Ok(new.is_some())
    }

    fn write_symlink(&self, item: &Item, place: &Path) -> io::Result<()> {
        let Ok(target) = fs::read_link(self.disk.proc_path().join(&item.source)) else {
            return Ok(());
        };
        let target = match self.rewrites {
            true => self.rewriter.link(&item.path, &target),
            false => target,
        };
        Ok(rustix::fs::symlinkat(target, self.folder, place)?)
    }
}

/// pytest's compiled tests keep the path that they were compiled at, and failures would show it.
fn is_tied_to_its_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".pyc") && memchr::memmem::find(name, b"-pytest-").is_some()
}

fn is_writable(item: &Item) -> bool {
    item.stat.st_mode & libc::S_IWUSR != 0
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

fn in_parallel<T: Sync>(all: &[T], work: impl Fn(&[T]) -> io::Result<()> + Sync) -> io::Result<()> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = all.len().div_ceil(threads.min(MOST_THREADS));
    let mut parts = all.chunks(share.max(ITEMS_PER_THREAD));
    let own = parts.next().unwrap_or_default();
    thread::scope(|scope| {
        let others = Vec::from_iter(parts.map(|part| scope.spawn(|| work(part))));
        work(own)?;
        let failed = |_| Err(io::Error::other("a copying thread panicked"));
        (others.into_iter()).try_for_each(|thread| thread.join().unwrap_or_else(failed))
    })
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

fn create(folder: &File, path: &Path) -> io::Result<File> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, path, flags, Mode::RUSR | Mode::WUSR)?.into())
}

fn set_metadata(copy: &File, stat: &Stat, extra_mode: u32) -> io::Result<()> {
    rustix::fs::fchmod(copy, Mode::from_raw_mode(stat.st_mode & 0o777 | extra_mode))?;
    let time = Timespec {
        tv_sec: stat.st_mtime as _,
        tv_nsec: stat.st_mtime_nsec as _,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(rustix::fs::futimens(copy, &times)?)
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
