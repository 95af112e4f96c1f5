//! Reports of changes to folders. Unlike inotify, fanotify says whether this process made them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

const ENTRY_CHANGES: u64 = libc::FAN_CREATE | libc::FAN_DELETE | libc::FAN_MOVE;
const WATCHED: u64 = ENTRY_CHANGES
    | libc::FAN_MODIFY
    | libc::FAN_ATTRIB
    | libc::FAN_DELETE_SELF
    | libc::FAN_ONDIR
    | libc::FAN_EVENT_ON_CHILD;

/// The filesystem's own name for a folder, which is how events refer to it.
pub type FolderHandle = Box<[u8]>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Another process changed this entry, or with the name `.`, the folder's attributes.
    Changed(FolderHandle, OsString),
    Deleted(FolderHandle),
    Overflowed,
}

pub struct Fanotify(File);

impl Fanotify {
    pub fn new() -> io::Result<Fanotify> {
        let flags = libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | libc::FAN_REPORT_DFID_NAME;
        // SAFETY: the call takes no pointers, and nothing else owns the descriptor it returns.
        unsafe {
            let descriptor = checked(libc::fanotify_init(flags, 0))?;
            Ok(Fanotify(File::from_raw_fd(descriptor)))
        }
    }

    pub fn watch(&self, folder: &File) -> io::Result<()> {
        let (group, folder) = (self.0.as_raw_fd(), folder.as_raw_fd());
        // SAFETY: both descriptors are open, and the path is a C string.
        let result = unsafe {
            libc::fanotify_mark(group, libc::FAN_MARK_ADD, WATCHED, folder, c".".as_ptr())
        };
        checked(result).map(drop)
    }

    /// Whether there is something to read within `limit`.
    pub fn wait(&self, limit: Duration) -> bool {
        let limit = Timespec::try_from(limit).ok();
        let ready = rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], limit.as_ref());
        ready.is_ok_and(|count| count > 0)
    }

    /// Everything that is queued, without this process's own changes.
    pub fn drain(&self) -> Vec<Event> {
        let mut buffer = vec![0; 64 * 1024];
        let mut events = Vec::new();
        while let Ok(size @ 1..) = (&self.0).read(&mut buffer) {
            let mut rest = &buffer[..size];
            while let Some((record, later)) = split_record(rest) {
                events.extend(parse(record, std::process::id()));
                rest = later;
            }
            if size < buffer.len() / 2 {
                break;
            }
        }
        events
    }
}

fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = u32::from_ne_bytes(*bytes.first_chunk()?);
    bytes.split_at_checked(length.max(1) as usize)
}

/// Reads a `fanotify_event_metadata` and the `fanotify_event_info_fid` after it.
fn parse(record: &[u8], own_process: u32) -> Option<Event> {
    const MASK: usize = 8;
    const PROCESS: usize = 20;
    const HANDLE_SIZE: usize = 36;
    const HANDLE: usize = 44;
    let word = |at: usize| Some(u32::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let mask = u64::from_ne_bytes(*record.get(MASK..)?.first_chunk()?);
    if mask & libc::FAN_Q_OVERFLOW != 0 {
        return Some(Event::Overflowed);
    }
    let (handle, rest) = record
        .get(HANDLE..)?
        .split_at_checked(word(HANDLE_SIZE)? as usize)?;
    let name = OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?);
    if mask & libc::FAN_DELETE_SELF != 0 && name == "." {
        return Some(Event::Deleted(handle.into()));
    }
    (word(PROCESS)? != own_process).then(|| Event::Changed(handle.into(), name.to_owned()))
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}
