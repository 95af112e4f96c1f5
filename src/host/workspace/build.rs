//! Writes the copy of one ignored file or folder, from links to frozen copies where it can.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::{SignedDuration, Timestamp};
use leasefs_mount::{Disk, shared};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, Timespec, Timestamps};

use super::parallel::in_parallel;
use super::rewrite::Rewriter;
use super::scan::{self, Item};

/// A file with a zero byte this near its start is no text.
const SNIFFED: u64 = 64 << 10;
const LARGEST_TEXT: u64 = 32 << 20;
/// A file that changed more recently may change again without getting a new change time.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(20);

/// Writes the items of one entry beneath a temporary name.
pub struct Builder<'a> {
    pub disk: &'a Disk,
    pub folder: &'a File,
    pub rewriter: &'a Rewriter<'a>,
    pub rewrites: bool,
    pub frozen: Option<&'a File>,
    pub unreadable: &'a Mutex<Vec<PathBuf>>,
    pub has_frozen: &'a AtomicBool,
}

impl Builder<'_> {
    /// The entry appears in `parent` whole or not at all.
    pub fn build(&self, items: &[Item], temporary: &Path, parent: &File) -> io::Result<()> {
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
            let make = |folder: &&Item| rustix::fs::mkdirat(self.folder, place(folder), Mode::RWXU);
            for level in folders.chunk_by(|a, b| a.path.iter().count() == b.path.iter().count()) {
                in_parallel(level, |folders| Ok(folders.iter().try_for_each(make)?))?;
            }
            in_parallel(&files, |files| {
                files.iter().try_for_each(|file| {
                    let is_locked = locked.iter().any(|it| file.path.parent() == Some(&it.path));
                    self.write(file, &place(file), self.frozen.filter(|_| !is_locked))
                })
            })?;
            let name = top.file_name().unwrap_or_default();
            let finish = |folder: &&Item| {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
                let made = rustix::fs::openat(self.folder, place(folder), flags, Mode::empty())?;
                // A folder that may not be written cannot be moved either.
                let extra = if folder.path == *top {
                    libc::S_IWUSR
                } else {
                    0
                };
                set_metadata(&made.into(), &folder.stat, extra)
            };
            in_parallel(&folders, |folders| folders.iter().try_for_each(finish))?;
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

fn is_writable(item: &Item) -> bool {
    item.stat.st_mode & libc::S_IWUSR != 0
}

pub fn create(folder: &File, path: &Path) -> io::Result<File> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, path, flags, Mode::RUSR | Mode::WUSR)?.into())
}

pub fn set_metadata(copy: &File, stat: &Stat, extra_mode: u32) -> io::Result<()> {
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
