//! `leasefs run` writes to its descendants' standard error for the daemon. Under Yama's
//! `ptrace_scope = 1` only an ancestor may borrow a descriptor, and a socket has no other way in.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::Duration;

use super::process::Process;

const PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_TEXT: u64 = 1 << 20;

fn address(run: Process) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("leasefs-run-{}-{}", run.pid, run.started))
}

/// Anyone can reach an abstract socket, or take its name first.
fn of_own_user(stream: UnixStream) -> io::Result<UnixStream> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: libc::uid_t::MAX,
        gid: 0,
    };
    let (socket, mut size) = (stream.as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the socket is open, and the pointers are to a live `ucred` and its size.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &raw mut size,
        )
    };
    if peer.uid != rustix::process::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// Has `run` write `text` for the process `pid`.
pub(super) fn ask(run: Process, pid: u32, text: &[u8]) -> io::Result<()> {
    let mut stream = of_own_user(UnixStream::connect_addr(&address(run)?)?)?;
    stream.write_all(&[&pid.to_le_bytes(), text].concat())?;
    stream.shutdown(Shutdown::Write)?;
    stream.read_exact(&mut [0])
}

/// Answers on a thread of its own until this process ends.
pub(super) fn serve(write: fn(u32, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let own = Process::of(std::process::id()).ok_or(io::ErrorKind::NotFound)?;
    let listener = UnixListener::bind_addr(&address(own)?)?;
    let answer = move |stream| {
        let mut stream = of_own_user(stream)?;
        let (mut pid, mut text) = ([0; 4], Vec::new());
        stream.read_exact(&mut pid)?;
        (&stream).take(LONGEST_TEXT).read_to_end(&mut text)?;
        let pid = u32::from_le_bytes(pid);
        if !own.is_ancestor_of(pid) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        write(pid, &text)?;
        stream.write_all(&[1])
    };
    let listen = move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let _: io::Result<()> = answer(stream);
        }
    };
    thread::Builder::new().spawn(listen).map(drop)
}
