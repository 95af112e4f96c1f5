//! What `/proc` tells about the program behind a request.
//!
//! Some of these files wait while their process is inside `exec`, which may in turn be waiting for
//! a FLUSH. So they are read only where a wait is allowed, and `status`, which never waits, first.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;

use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
use procfs::process::Process;
use rustix::fs::{AtFlags, RawDir};

use crate::disk::{device_at, if_present};
use crate::file_handle::{handle_at, inode_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    Execing,
    Exiting,
}

/// A process, told apart from what it runs after an exec by the size of its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    pub process: u32,
    code_size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub program: Program,
    pub phase: Phase,
    pub is_told_to_stop: bool,
}

impl Status {
    pub fn of(thread: u32) -> Option<Status> {
        let status = read_status(thread)?;
        let signals = |name| number(&status, name, 16).unwrap_or(0);
        let pending = (signals("\nSigPnd:") | signals("\nShdPnd:")) & !signals("\nSigBlk:");
        let is_pending = |signal: &i32| pending & (1 << (signal - 1)) != 0;
        let code_size = number(&status, "\nVmExe:", 10);
        Some(Status {
            program: Program {
                process: number(&status, "\nTgid:", 10)?.try_into().ok()?,
                code_size,
            },
            // Descriptors are closed after the old memory is gone, and before new code is mapped.
            phase: match code_size {
                None => Phase::Exiting,
                Some(0) => Phase::Execing,
                Some(_) => Phase::Running,
            },
            is_told_to_stop: [SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM]
                .iter()
                .any(is_pending),
        })
    }
}

/// Whether an exiting thread was ended by a signal.
pub fn was_killed(thread: u32) -> bool {
    let stat = Process::new(thread.cast_signed()).and_then(|thread| thread.stat());
    let exit_code = stat.ok().and_then(|stat| stat.exit_code);
    exit_code.is_none_or(|code| libc::WIFSIGNALED(code))
}

pub fn children(thread: u32) -> Vec<u32> {
    let id = thread.cast_signed();
    let children = Process::new(id).and_then(|process| process.task_from_tid(id)?.children());
    children.unwrap_or_default()
}

/// The inodes of the mount on `device` that the thread's process has open for writing.
pub fn written_inodes(thread: u32, device: u64) -> io::Result<Vec<u64>> {
    // procfs gives a descriptor's path, which all drafts of a file share, as they do its number.
    let folder = File::open(format!("/proc/{thread}/fd"))?;
    let mut inodes = Vec::new();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut descriptors = RawDir::new(&folder, &mut buffer);
    while let Some(descriptor) = descriptors.next() {
        let descriptor = descriptor?;
        let name = descriptor.file_name();
        let link = || rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let is_writable = || link().is_ok_and(|link| link.st_mode & libc::S_IWUSR != 0);
        if device_at(&folder, name).is_ok_and(|found| found == device) && is_writable() {
            let handle = if_present(handle_at(&folder, name))?;
            inodes.extend(handle.and_then(|handle| inode_in(&handle)));
        }
    }
    Ok(inodes)
}

pub fn exists(process: u32) -> bool {
    fs::exists(format!("/proc/{process}")).unwrap_or(true)
}

/// This process's umask, which cannot be asked for without changing it.
pub fn own_umask() -> u32 {
    let status = read_status(std::process::id());
    let umask = status.and_then(|status| number(&status, "\nUmask:", 8)?.try_into().ok());
    umask.unwrap_or(0o777)
}

fn read_status(thread: u32) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    let file = File::open(format!("/proc/{thread}/status")).ok()?;
    // `take` spares the calls that ask a file for its size, which this one does not have.
    file.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// One field of a status. Each save reads two, and procfs's parser of all their fields took a
/// twentieth of the time of a bulk copy.
fn number(status: &[u8], name: &str, radix: u32) -> Option<u64> {
    let rest = &status[memchr::memmem::find(status, name.as_bytes())? + name.len()..];
    let word = rest
        .trim_ascii_start()
        .split(u8::is_ascii_whitespace)
        .next()?;
    u64::from_str_radix(str::from_utf8(word).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_belongs_to_its_process_whatever_its_name() {
        let of_thread = || {
            rustix::thread::set_name(c"a:b \xff").unwrap();
            Status::of(rustix::thread::gettid().as_raw_pid().unsigned_abs())
        };
        let status = std::thread::spawn(of_thread).join().unwrap().unwrap();
        assert_eq!(status.program.process, std::process::id());
        assert_eq!(status.phase, Phase::Running);
    }
}
