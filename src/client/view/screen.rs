//! Hides the files that peers make while a view is open. They show through the overlay's lowest
//! layer, so each is removed from the view as it appears, which leaves the real one alone.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::overlay::by_descriptor;
use crate::diagnostics::warn;
use crate::git::Git;

/// A peer may be filling a new folder as fast as it is emptied.
const ATTEMPTS: usize = 100;

pub struct Watches {
    /// `None` when the user has no more to spare.
    events: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

pub struct Screen {
    stop: Option<PipeWriter>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Watches {
    /// Starts to note what appears in the folders of these files.
    pub fn over<'a>(tree: &Path, files: impl Iterator<Item = &'a Path>) -> io::Result<Self> {
        let mut all = BTreeSet::from([OsStr::new("")]);
        for file in files {
            let mut folders = file.ancestors().skip(1);
            while folders.next().is_some_and(|it| all.insert(it.as_os_str())) {}
        }
        let mut folders = HashMap::new();
        let watch = || {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            for folder in all {
                let wanted = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ONLYDIR;
                match inotify::add_watch(&events, tree.join(folder), wanted) {
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                    watch => drop(folders.insert(watch?, folder.into())),
                }
            }
            Ok(events)
        };
        let events = match watch() {
            Err(Errno::MFILE | Errno::NOSPC) => {
                warn(
                    "inotify's limits are reached, so files that peers make from now on will show",
                );
                None
            }
            events => Some(events?),
        };
        Ok(Self { events, folders })
    }

    /// A name that one of the view's `own_layers` has is not the peer's file.
    pub fn raise(self, view: &Path, own_layers: [PathBuf; 2]) -> io::Result<Screen> {
        let (stopped, stop) = io::pipe()?;
        let overlay = fs::File::open(view)?;
        let thread = thread::Builder::new().spawn(move || {
            // By its path, this would be the real tree if the overlay were ever unmounted.
            let view = PathBuf::from(by_descriptor(&overlay));
            self.follow(&stopped, |path, was_renamed| {
                let is_own = |layer: &PathBuf| fs::symlink_metadata(layer.join(path)).is_ok();
                // An ignored file that is renamed into place may have been there all along.
                if !(own_layers.iter().any(is_own) || was_renamed && is_ignored(&view, path)) {
                    hide(&view.join(path));
                }
            });
        })?;
        Ok(Screen {
            stop: Some(stop),
            thread: Some(thread),
        })
    }

    fn follow(&self, stopped: &PipeReader, appeared: impl Fn(&Path, bool)) {
        let Some(events) = &self.events else {
            return;
        };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        loop {
            let mut waits = [
                PollFd::new(events, PollFlags::IN),
                PollFd::new(stopped, PollFlags::IN),
            ];
            let _ = poll(&mut waits, None);
            while let Ok(event) = reader.next() {
                if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    appeared(&path, event.events().contains(ReadFlags::MOVED_TO));
                }
            }
            if !waits[1].revents().is_empty() {
                return;
            }
        }
    }
}

fn is_ignored(view: &Path, path: &Path) -> bool {
    let arguments = ["check-ignore", "-q", "--no-index", "--"].map(Path::new);
    let arguments = [&arguments[..], &[path]].concat();
    Git::at(view).output(&arguments, b"").is_ok()
}

fn hide(path: &Path) {
    match fs::remove_file(path).map_err(|error| error.kind()) {
        Err(io::ErrorKind::IsADirectory) => {
            (0..ATTEMPTS).find(|_| fs::remove_dir_all(path).is_ok());
        }
        // The overlay remembers that the name was free, and would list it all the same.
        Err(io::ErrorKind::NotFound) if is_listed(path) => {
            let _ = fs::File::create_new(path).and_then(|_| fs::remove_file(path));
        }
        _ => {}
    }
}

fn is_listed(path: &Path) -> bool {
    let entries = path.parent().and_then(|it| fs::read_dir(it).ok());
    let mut entries = entries.into_iter().flatten().flatten();
    entries.any(|entry| Some(&*entry.file_name()) == path.file_name())
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(thread::JoinHandle::join);
    }
}
