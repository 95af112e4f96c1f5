//! Writes to another process's standard error, so that a refusal shows where its errno does.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::termios::{LocalModes, tcgetattr};

use super::{Identity, Process, stderr_relay};

/// Puts `text` on the caller's standard error, if that is a pipe, a socket, a terminal in line
/// mode or a plain file, which is how some agents capture a command. Tells whether it could.
pub fn tell(who: &Identity, text: &str) -> bool {
    tell_process(who.process, who, text)
}

/// As [`tell`], for another process of the caller's session.
pub(super) fn tell_process(process: Process, who: &Identity, text: &str) -> bool {
    let (pid, line) = (process.pid, format!("{}\n", text.trim_end()));
    let through_run = |error: io::Error| match who.run {
        Some(run) if error.kind() == io::ErrorKind::PermissionDenied => {
            stderr_relay::ask(run, pid, line.as_bytes())
        }
        _ => Err(error),
    };
    process.is_alive() && write(pid, line.as_bytes()).or_else(through_run).is_ok()
}

/// From now on this process tells its descendants what the daemon has no right to.
pub fn start_stderr_relay() -> io::Result<()> {
    stderr_relay::serve(write)
}

pub(super) fn is_file(process: Process) -> bool {
    let target = fs::read_link(format!("/proc/{}/fd/2", process.pid));
    target.is_ok_and(|it| it.is_absolute() && !it.starts_with("/dev"))
}

fn write(pid: u32, text: &[u8]) -> io::Result<()> {
    let link = format!("/proc/{pid}/fd/2");
    // Only the link's text is read first: a file behind it may lie in the mount.
    let target = fs::read_link(&link)?;
    let target = target.to_string_lossy();
    // Opening it anew leaves the flags of the process's own descriptor alone.
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY;
    let reopen = || rustix::fs::open(&link, flags | OFlags::CLOEXEC, Mode::empty());
    if target.starts_with("pipe:") {
        rustix::io::write(reopen()?, text)?;
    } else if target.starts_with("socket:") {
        send(&borrow_stderr(pid)?, text)?;
    } else if target.starts_with("/dev/pts/") || target.starts_with("/dev/tty") {
        let terminal = reopen()?;
        // A full-screen interface reads key by key.
        if !(tcgetattr(&terminal)?.local_modes).contains(LocalModes::ICANON) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        rustix::io::write(terminal, text)?;
    } else if is_plain_file(&link)? {
        // Unless it appends, only the process's own descriptor has the offset to write at.
        let file = if appends(pid)? {
            reopen()?
        } else {
            borrow_stderr(pid)?
        };
        rustix::io::write(file, text)?;
    } else {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(())
}

/// A write to any FUSE filesystem could come back to this daemon, and wait for the refused call.
fn is_plain_file(link: &str) -> io::Result<bool> {
    let file = rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE)?;
    let is_on_fuse = leasefs_mount::is_fuse_device(file.stx_dev_major, file.stx_dev_minor)?;
    Ok(FileType::from_raw_mode(file.stx_mode.into()).is_file() && !is_on_fuse)
}

fn appends(pid: u32) -> io::Result<bool> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/2"))?;
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = flags.and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok());
    Ok(flags.is_some_and(|flags| OFlags::from_bits_retain(flags).contains(OFlags::APPEND)))
}

/// For what cannot be opened anew, such as the socket that Node gives its children. This needs
/// leave to trace.
fn borrow_stderr(pid: u32) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::NotFound)?;
    Ok(pidfd_getfd(
        pidfd_open(pid, PidfdFlags::empty())?,
        2,
        PidfdGetfdFlags::empty(),
    )?)
}

fn send(socket: &OwnedFd, text: &[u8]) -> io::Result<usize> {
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: the descriptor is open, and the pointer and length are those of one live slice.
    let sent = unsafe { libc::send(socket.as_raw_fd(), text.as_ptr().cast(), text.len(), flags) };
    sent.try_into().map_err(|_| io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;
    use std::process::{Command, Stdio};

    use super::super::{Programs, resolve};
    use super::*;
    use crate::policy::Policy;

    fn heard(stderr: OwnedFd, mut reader: impl Read, text: &str) -> String {
        let mut child = Command::new("cat")
            .stdin(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .unwrap();
        tell(
            &resolve(
                &Programs::default().of_thread(child.id()).unwrap(),
                &Policy::default(),
            ),
            text,
        );
        child.wait().unwrap();
        let mut heard = String::new();
        reader.read_to_string(&mut heard).unwrap();
        heard
    }

    #[test]
    fn pipes_and_sockets_hear() {
        let (reader, writer) = io::pipe().unwrap();
        assert_eq!(heard(writer.into(), reader, "no"), "no\n");
        let (reader, writer) = UnixStream::pair().unwrap();
        assert_eq!(heard(writer.into(), reader, "no"), "no\n");
    }

    #[test]
    fn a_pipe_that_nobody_reads_does_not_block() {
        let (reader, writer) = io::pipe().unwrap();
        assert!(heard(writer.into(), reader, &"x".repeat(4 << 20)).len() < 4 << 20);
    }
}
