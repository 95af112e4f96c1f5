//! Frames: a length of four bytes, and a value in postcard's encoding.
//!
//! The first frame each way is `protocol::VERSION`, which also covers the values here.

use std::borrow::Cow;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leasefs_engine::Mail;
use leasefs_host::sessions::Program;
use leasefs_mount::Spinner;
use leasefs_mount::protocol::{Change, Event, RawPath};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const HEADER: usize = size_of::<u32>();
/// A buffer that one large file has stretched shrinks back to this.
pub const USUAL_BUFFER: usize = 256 << 10;
/// In a run of saves, the other side speaks again within this time.
const SPIN: Duration = Duration::from_micros(400);

pub type ProgramId = u64;

#[derive(Serialize, Deserialize)]
pub struct Startup {
    pub root: RawPath,
    pub mount_point: RawPath,
    pub backing: RawPath,
    pub state_home: RawPath,
    pub front_pid: u32,
    pub is_restart: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Caller {
    pub program: Option<ProgramId>,
    pub uid: u32,
    pub gid: u32,
    /// In microseconds since 1970.
    pub seen_at: i64,
}

/// What the front sends after its greeting.
#[derive(Serialize, Deserialize)]
pub enum Frame<'a> {
    /// Comes before any frame that names it.
    Program {
        id: ProgramId,
        parent: Option<ProgramId>,
        launcher: Option<ProgramId>,
        program: Arc<Program>,
    },
    /// No later frame names these.
    Forget(Vec<ProgramId>),
    Event {
        caller: Caller,
        event: Cow<'a, Event>,
        is_repeat: bool,
    },
    Change {
        id: Option<u64>,
        caller: Caller,
        change: Cow<'a, Change>,
        is_repeat: bool,
    },
}

/// What the engine says unasked.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// Its warnings, or why it cannot start.
    Ready(Result<Vec<String>, String>),
    /// So many of the reads that it was sent are durable.
    ReadsStored(u64),
    /// It has files to change.
    Wake,
    Mail(Mail),
}

pub fn append(buffer: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([0; HEADER]);
    postcard::to_io(value, &mut *buffer).map_err(io::Error::other)?;
    let length = u32::try_from(buffer.len() - start - HEADER).map_err(io::Error::other)?;
    buffer[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::with_capacity(64);
    append(&mut buffer, value).map(|()| buffer)
}

/// Whether the socket became ready before the time-out or a signal.
pub fn wait_for(socket: &UnixStream, readiness: PollFlags, limit: Duration) -> io::Result<bool> {
    let limit = Timespec::try_from(limit).ok();
    match poll(&mut [PollFd::new(socket, readiness)], limit.as_ref()) {
        Ok(count) => Ok(count > 0),
        Err(Errno::INTR) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// A time-out in the middle of a frame loses nothing.
pub struct FrameReader {
    socket: UnixStream,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    spinner: Spinner,
    is_expecting: bool,
}

impl FrameReader {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            buffer: vec![0; USUAL_BUFFER],
            start: 0,
            end: 0,
            spinner: Spinner::default(),
            is_expecting: false,
        }
    }

    /// The next wait is likely to be short, so it starts awake.
    pub fn expect_soon(&mut self) {
        self.is_expecting = true;
    }

    /// `None` at the time-out, and `UnexpectedEof` once the other side is gone.
    pub fn next<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<Option<T>> {
        let asked = Instant::now();
        loop {
            let waiting = &self.buffer[self.start..self.end];
            let length = waiting
                .first_chunk()
                .map(|header| u32::from_le_bytes(*header));
            let whole = HEADER + length.unwrap_or(0) as usize;
            if let Some(frame) = waiting.get(HEADER..whole) {
                self.start += whole;
                let invalid = |error| io::Error::new(io::ErrorKind::InvalidData, error);
                return postcard::from_bytes(frame).map(Some).map_err(invalid);
            }
            let left = || timeout.saturating_sub(asked.elapsed());
            let has_come = std::mem::take(&mut self.is_expecting)
                && self.spinner.until_readable(&self.socket, SPIN.min(left()));
            if has_come || wait_for(&self.socket, PollFlags::IN, left())? {
                self.fill(whole)?;
            } else if asked.elapsed() >= timeout {
                return Ok(None);
            }
        }
    }

    /// Reads what has come, towards a frame of `whole` bytes.
    fn fill(&mut self, whole: usize) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // It grows with what really comes, since a stranger's first four bytes are no length.
        let room = whole.min(self.end * 4).max(USUAL_BUFFER);
        self.buffer.resize(room, 0);
        self.buffer.shrink_to(room * 2);
        match (&self.socket).read(&mut self.buffer[self.end..]) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                self.end += count;
                Ok(())
            }
            Err(error) => match error.kind() {
                io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock => Ok(()),
                io::ErrorKind::ConnectionReset => Err(io::ErrorKind::UnexpectedEof.into()),
                _ => Err(error),
            },
        }
    }
}
