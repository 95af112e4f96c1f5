//! The front's end of the link to one engine. Every wait has a time-out, since that engine may be stopped.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use leasefs_host::sessions::Program;
use leasefs_mount::protocol::{Event, Outcome, VERSION};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use rustix::event::PollFlags;

use super::message::{Caller, ChangeId, Message, Startup};
use super::wire::{self, Frame, FrameReader, Notice, ProgramId, USUAL_BUFFER};

/// After so many new programs, the engine is told which ones are gone.
const PROGRAMS_PER_SWEEP: u64 = 1024;
/// Older reads are not repeated to the next engine. Their readers count as not having read.
const MOST_UNSTORED: usize = 64 * 1024;

pub struct FrontEnd {
    socket: UnixStream,
    outbox: Mutex<Outbox>,
    inbox: Mutex<Inbox>,
    answered: Condvar,
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// By address, which the weak reference keeps from being used again.
    programs: FxHashMap<usize, (ProgramId, Weak<Program>)>,
    programs_sent: u64,
    unstored: VecDeque<(Caller, Event)>,
    reads_sent: u64,
}

/// One of the waiters reads for all, so a waiter that is alone is woken by the engine itself.
struct Inbox {
    /// `None` while a waiter is reading.
    frames: Option<FrameReader>,
    outcomes: FxHashMap<ChangeId, Outcome>,
    heard: Instant,
}

/// What the engine says unasked. Its end is the end of the engine.
pub struct Notices(FrameReader);

impl Notices {
    /// The protocol that the engine speaks, which it says first.
    pub fn version(&mut self, timeout: Duration) -> io::Result<Option<u32>> {
        self.0.next(timeout)
    }

    pub fn next(&mut self, timeout: Duration) -> io::Result<Option<Notice>> {
        self.0.next(timeout)
    }
}

impl FrontEnd {
    /// The sockets are the engine's standard input and output.
    pub fn open() -> io::Result<(Self, Notices, [UnixStream; 2])> {
        let ((socket, input), (notices, output)) = (UnixStream::pair()?, UnixStream::pair()?);
        socket.set_nonblocking(true)?;
        let inbox = Inbox {
            frames: Some(FrameReader::new(socket.try_clone()?)),
            outcomes: FxHashMap::default(),
            heard: Instant::now(),
        };
        let end = Self {
            socket,
            outbox: Mutex::default(),
            inbox: Mutex::new(inbox),
            answered: Condvar::new(),
        };
        Ok((end, Notices(FrameReader::new(notices)), [input, output]))
    }

    pub fn greet(&self, startup: &Startup) -> io::Result<()> {
        let startup = wire::Startup {
            root: startup.root.clone().into(),
            mount_point: startup.mount_point.clone().into(),
            backing: startup.backing.clone().into(),
            state_home: startup.state_home.clone().into(),
            front_pid: startup.front_pid,
            is_restart: startup.is_restart,
        };
        let mut outbox = self.outbox.lock();
        wire::append(&mut outbox.bytes, &VERSION)?;
        wire::append(&mut outbox.bytes, &startup)?;
        outbox.write_to(&self.socket).map(drop)
    }

    /// Takes the `queued` messages and then `last`, and starts to write them. It takes nothing, and
    /// gives false, while earlier ones are still unwritten.
    pub fn send(
        &self,
        queued: impl FnOnce() -> VecDeque<Message>,
        last: Option<&Message>,
    ) -> io::Result<bool> {
        let mut outbox = self.outbox.lock();
        if !outbox.write_to(&self.socket)? {
            return Ok(false);
        }
        for message in queued().iter().chain(last) {
            outbox.add(message)?;
        }
        outbox.write_to(&self.socket).map(|_| true)
    }

    /// Whether all that was taken has been written, or is by the time-out.
    pub fn flush(&self, timeout: Duration) -> io::Result<bool> {
        let asked = Instant::now();
        while !self.outbox.lock().write_to(&self.socket)? {
            let left = timeout.saturating_sub(asked.elapsed());
            if !wire::wait_for(&self.socket, PollFlags::OUT, left)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` at the time-out.
    pub fn outcome(&self, id: ChangeId, timeout: Duration) -> io::Result<Option<Outcome>> {
        let deadline = Instant::now() + timeout;
        let mut inbox = self.inbox.lock();
        loop {
            if let Some(outcome) = inbox.outcomes.remove(&id) {
                return Ok(Some(outcome));
            }
            let Some(mut frames) = inbox.frames.take() else {
                if self.answered.wait_until(&mut inbox, deadline).timed_out() {
                    return Ok(None);
                }
                continue;
            };
            let left = deadline.saturating_duration_since(Instant::now());
            frames.expect_soon();
            let frame = MutexGuard::unlocked(&mut inbox, || frames.next(left));
            inbox.frames = Some(frames);
            self.answered.notify_all();
            let Some((answered, outcome)) = frame? else {
                return Ok(None);
            };
            inbox.heard = Instant::now();
            inbox.outcomes.insert(ChangeId(answered), outcome);
        }
    }

    /// When the engine last answered anyone or gave a heartbeat, or else when it was started.
    pub fn heard(&self) -> Instant {
        self.inbox.lock().heard
    }

    /// Acts on [`Notice::ReadsStored`].
    pub fn forget_reads(&self, stored: u64) {
        let outbox = &mut *self.outbox.lock();
        let unstored = outbox.reads_sent.saturating_sub(stored) as usize;
        (outbox.unstored).drain(..outbox.unstored.len().saturating_sub(unstored));
    }

    /// The reads that the engine may not have stored, as the next one should hear them.
    pub fn take_unstored_reads(&self) -> Vec<Message> {
        let repeat = |(caller, event)| Message::Event {
            caller,
            event,
            is_repeat: true,
        };
        self.outbox.lock().unstored.drain(..).map(repeat).collect()
    }

    /// The engine gets what has been written, and then the end of the stream.
    pub fn close(&self) {
        // It fails only when the engine is gone already.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Outbox {
    /// Whether nothing is left to write.
    fn write_to(&mut self, mut socket: &UnixStream) -> io::Result<bool> {
        while self.written < self.bytes.len() {
            match socket.write(&self.bytes[self.written..]) {
                Ok(count) => self.written += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        self.written = 0;
        self.bytes.clear();
        self.bytes.shrink_to(USUAL_BUFFER);
        Ok(true)
    }

    fn add(&mut self, message: &Message) -> io::Result<()> {
        let frame = match message {
            Message::Event {
                caller,
                event,
                is_repeat,
            } => {
                if matches!(event, Event::Read { .. }) {
                    self.reads_sent += 1;
                    self.unstored.push_back((caller.clone(), event.clone()));
                    if self.unstored.len() > MOST_UNSTORED {
                        self.unstored.pop_front();
                    }
                }
                Frame::Event {
                    caller: self.caller(caller)?,
                    event: Cow::Borrowed(event),
                    is_repeat: *is_repeat,
                }
            }
            Message::Change {
                id,
                caller,
                change,
                is_repeat,
            } => Frame::Change {
                id: id.map(|id| id.0),
                caller: self.caller(caller)?,
                change: Cow::Borrowed(change),
                is_repeat: *is_repeat,
            },
        };
        wire::append(&mut self.bytes, &frame)
    }

    fn caller(&mut self, caller: &Caller) -> io::Result<wire::Caller> {
        Ok(wire::Caller {
            program: self.introduce(caller.program.as_ref())?,
            uid: caller.uid,
            gid: caller.gid,
            seen_at: caller.seen_at.as_microsecond(),
        })
    }

    fn introduce(&mut self, program: Option<&Arc<Program>>) -> io::Result<Option<ProgramId>> {
        let Some(program) = program else {
            return Ok(None);
        };
        let address = Arc::as_ptr(program).addr();
        if let Some((id, _)) = self.programs.get(&address) {
            return Ok(Some(*id));
        }
        let parent = self.introduce(program.parent.as_ref())?;
        let launcher = self.introduce(program.launcher.as_ref())?;
        self.programs_sent += 1;
        let id = self.programs_sent;
        if id.is_multiple_of(PROGRAMS_PER_SWEEP) {
            let gone = (self.programs).extract_if(|_, (_, program)| program.strong_count() == 0);
            let gone = gone.map(|(_, (id, _))| id).collect();
            wire::append(&mut self.bytes, &Frame::Forget(gone))?;
        }
        self.programs.insert(address, (id, Arc::downgrade(program)));
        let frame = Frame::Program {
            id,
            parent,
            launcher,
            program: Arc::clone(program),
        };
        wire::append(&mut self.bytes, &frame).map(|()| Some(id))
    }
}
