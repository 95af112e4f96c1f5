//! What `/proc` tells about the program behind a request.
//!
//! Some of these files wait while their process is inside `exec`, which may in turn be waiting for
//! a FLUSH. So they are read on workers, and `status`, which never waits, is read first.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::time::Duration;

use rustix::fs::{AtFlags, RawDir};

use crate::disk::{device_at, if_present};
use crate::file_handle::{handle_at, node_in};
use crate::gate::Caller;
use crate::tree::NodeId;

/// How often a waiting request looks for a signal to its caller.
pub const SIGNAL_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    Execing,
    Exiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub process: u32,
    pub phase: Phase,
    pending_signals: u64,
}

impl Status {
    pub fn of(thread: u32) -> Option<Status> {
        Status::parse(&read_proc(thread, "status")?)
    }

    fn parse(text: &str) -> Option<Status> {
        let field = |name| {
            Some(
                text.lines()
                    .find_map(|line| line.strip_prefix(name))?
                    .trim(),
            )
        };
        let signals = |name| u64::from_str_radix(field(name)?, 16).ok();
        Some(Status {
            process: field("Tgid:")?.parse().ok()?,
            // Descriptors are closed after the old memory is gone, and before new code is mapped.
            phase: match field("VmExe:") {
                None => Phase::Exiting,
                Some("0 kB") => Phase::Execing,
                Some(_) => Phase::Running,
            },
            pending_signals: (signals("SigPnd:")? | signals("ShdPnd:")?) & !signals("SigBlk:")?,
        })
    }
}

/// Whether any signal awaits the caller, which ends a wait for a lock.
pub fn is_signalled(caller: Caller) -> bool {
    Status::of(caller.thread).is_some_and(|status| status.pending_signals != 0)
}

/// Whether the caller is being told to stop. Programs do not expect EINTR from a file for less.
pub fn is_told_to_stop(caller: Caller) -> bool {
    use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
    Status::of(caller.thread).is_some_and(|status| {
        [SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM]
            .iter()
            .any(|signal| status.pending_signals & (1 << (signal - 1)) != 0)
    })
}

/// Whether an exiting thread was ended by a signal.
pub fn was_killed(thread: u32) -> bool {
    let exit_code = || -> Option<i32> {
        const FIELDS_BETWEEN_NAME_AND_EXIT_CODE: usize = 49;
        let stat = read_proc(thread, "stat")?;
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        fields.nth(FIELDS_BETWEEN_NAME_AND_EXIT_CODE)?.parse().ok()
    };
    exit_code().is_none_or(|code| libc::WIFSIGNALED(code))
}

pub fn children(thread: u32) -> Vec<u32> {
    let list = read_proc(thread, &format!("task/{thread}/children")).unwrap_or_default();
    list.split_whitespace().flat_map(str::parse).collect()
}

/// The nodes of the mount on `device` that the thread's process has open for writing.
pub fn written_nodes(thread: u32, device: u64) -> io::Result<Vec<NodeId>> {
    let folder = File::open(format!("/proc/{thread}/fd"))?;
    let mut nodes = Vec::new();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut descriptors = RawDir::new(&folder, &mut buffer);
    while let Some(descriptor) = descriptors.next() {
        let descriptor = descriptor?;
        let name = descriptor.file_name();
        let link = || rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let is_writable = || link().is_ok_and(|link| link.st_mode & libc::S_IWUSR != 0);
        if device_at(&folder, name).is_ok_and(|found| found == device) && is_writable() {
            // Its inode number would not do: all drafts of a file show the same one.
            let handle = if_present(handle_at(&folder, name))?;
            nodes.extend(handle.and_then(|handle| node_in(&handle)));
        }
    }
    Ok(nodes)
}

pub fn exists(process: u32) -> bool {
    fs::exists(format!("/proc/{process}")).unwrap_or(true)
}

/// This process's umask, which cannot be asked for without changing it.
pub fn own_umask() -> u32 {
    let read = || {
        let status = read_proc(std::process::id(), "status")?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("Umask:"))?;
        u32::from_str_radix(mask.trim(), 8).ok()
    };
    read().unwrap_or(0o777)
}

fn read_proc(thread: u32, name: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    let file = File::open(format!("/proc/{thread}/{name}")).ok()?;
    // `take` spares the calls that ask a file for its size, which these do not have.
    file.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_shows_in_the_mapped_code() {
        let phase = |memory| {
            let text = format!("Tgid:\t7\n{memory}SigPnd:\t0\nShdPnd:\t2\nSigBlk:\t0\n");
            Status::parse(&text).unwrap().phase
        };
        assert_eq!(phase("VmExe:\t     120 kB\n"), Phase::Running);
        assert_eq!(phase("VmExe:\t       0 kB\n"), Phase::Execing);
        assert_eq!(phase(""), Phase::Exiting);
    }
}
