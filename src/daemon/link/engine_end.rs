//! The engine's end of the link.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leasefs_engine::Mail;
use leasefs_host::sessions::Program;
use leasefs_mount::protocol::{Event, Outcome, VERSION};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::event::PollFlags;
use rustix::process::Signal;
use serde::de::DeserializeOwned;

use super::message::{Caller, ChangeId, Message, Startup};
use super::wire::{self, Frame, FrameReader, Notice, ProgramId};

pub(super) const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
/// No change has this id, so all that its outcome does is to be heard.
const HEARTBEAT: ChangeId = ChangeId(0);

pub struct EngineEnd {
    frames: FrameReader,
    answerer: Answerer,
    notices: UnixStream,
    programs: FxHashMap<ProgramId, Arc<Program>>,
    reads_received: u64,
    reads_stored: u64,
}

/// Sends outcomes, from any thread.
#[derive(Clone)]
pub struct Answerer {
    socket: Arc<Mutex<UnixStream>>,
    /// When the engine took its message in hand, or last gave a heartbeat.
    quiet_since: Arc<Mutex<Instant>>,
}

impl Answerer {
    pub fn answer(&self, id: ChangeId, outcome: Outcome) {
        let frame = wire::encode(&(id.0, outcome))
            .or_else(|_| wire::encode(&(id.0, Outcome::Fail(libc::EFBIG))));
        // If the front is gone, the next `receive` says so.
        let _ = frame.and_then(|frame| self.socket.lock().write_all(&frame));
    }

    /// Keeps the front from taking long work on one message for a stopped engine.
    pub fn note_progress(&self) {
        let mut quiet_since = self.quiet_since.lock();
        // Nobody reads the socket while no change is waiting.
        let has_room = || wire::wait_for(&self.socket.lock(), PollFlags::OUT, Duration::ZERO);
        if quiet_since.elapsed() >= HEARTBEAT_PERIOD && has_room().unwrap_or(false) {
            *quiet_since = Instant::now();
            self.answer(HEARTBEAT, Outcome::Proceed);
        }
    }
}

impl EngineEnd {
    /// Takes the link over from standard input and output, and ties this process's life to the
    /// front's. Call it from the main thread. The greeting comes once the last engine is gone.
    pub fn accept() -> io::Result<(Self, Startup)> {
        let take = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(UnixStream::from);
        let (messages, notices) = (take(&io::stdin())?, take(&io::stdout())?);
        if messages.local_addr().is_err() || notices.local_addr().is_err() {
            return Err(io::Error::other(
                "only a mount starts its engine; run `leasefs mount` or `leasefs restart`",
            ));
        }
        // A child that inherited them would hide this process's death from the front.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // It was started by a descriptor, whose number would be its name.
        rustix::thread::set_name(c"leasefs")?;
        Self::over(messages, notices)
    }

    /// As `accept`, on sockets from [`super::FrontEnd::open`].
    pub fn over(messages: UnixStream, mut notices: UnixStream) -> io::Result<(Self, Startup)> {
        notices.write_all(&wire::encode(&VERSION)?)?;
        let mut end = Self {
            answerer: Answerer {
                socket: Arc::new(Mutex::new(messages.try_clone()?)),
                quiet_since: Arc::new(Mutex::new(Instant::now())),
            },
            frames: FrameReader::new(messages),
            notices,
            programs: FxHashMap::default(),
            reads_received: 0,
            reads_stored: 0,
        };
        let version: u32 = end.await_frame()?;
        if version != VERSION {
            return Err(io::Error::other(format!(
                "the front speaks protocol {version}, and this engine {VERSION}"
            )));
        }
        let startup: wire::Startup = end.await_frame()?;
        let startup = Startup {
            root: startup.root.into(),
            mount_point: startup.mount_point.into(),
            backing: startup.backing.into(),
            state_home: startup.state_home.into(),
            front_pid: startup.front_pid,
            is_restart: startup.is_restart,
        };
        Ok((end, startup))
    }

    /// Gives the warnings for `leasefs mount` to show, or why the engine cannot start.
    pub fn ready(&mut self, outcome: Result<Vec<String>, String>) {
        self.notify(&Notice::Ready(outcome));
    }

    /// `None` at the time-out, and `UnexpectedEof` when the front is done with this engine.
    pub fn receive(&mut self, timeout: Duration) -> io::Result<Option<Message>> {
        let message = self.await_message(timeout);
        *self.answerer.quiet_since.lock() = Instant::now();
        message
    }

    fn await_message(&mut self, timeout: Duration) -> io::Result<Option<Message>> {
        let asked = Instant::now();
        while let Some(frame) = self.frames.next(timeout.saturating_sub(asked.elapsed()))? {
            if let Some(message) = self.take_in(frame) {
                if matches!(
                    message,
                    Message::Change { id: Some(_), .. }
                        | Message::Event {
                            event: Event::Applied(_),
                            ..
                        }
                ) {
                    self.frames.expect_soon();
                }
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    pub fn answerer(&self) -> Answerer {
        self.answerer.clone()
    }

    /// All reads received so far are durable, so the front need not repeat them to the next engine.
    pub fn reads_stored(&mut self) {
        if self.reads_stored < self.reads_received {
            self.reads_stored = self.reads_received;
            self.notify(&Notice::ReadsStored(self.reads_stored));
        }
    }

    /// Has the front ask `Request::RestoreFiles`.
    pub fn wake(&mut self) {
        self.notify(&Notice::Wake);
    }

    pub fn post(&mut self, mail: Mail) {
        self.notify(&Notice::Mail(mail));
    }

    fn notify(&mut self, notice: &Notice) {
        // If the front is gone, the next `receive` says so.
        let _ = wire::encode(notice).and_then(|frame| self.notices.write_all(&frame));
    }

    fn await_frame<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = self.frames.next(Duration::MAX)?;
        frame.ok_or(io::ErrorKind::TimedOut.into())
    }

    fn take_in(&mut self, frame: Frame<'_>) -> Option<Message> {
        match frame {
            Frame::Program {
                id,
                parent,
                launcher,
                mut program,
            } => {
                let new = Arc::get_mut(&mut program)?;
                (new.parent, new.launcher) = (self.program(parent), self.program(launcher));
                self.programs.insert(id, program);
                None
            }
            Frame::Forget(ids) => {
                for id in ids {
                    self.programs.remove(&id);
                }
                None
            }
            Frame::Event {
                caller,
                event,
                is_repeat,
            } => {
                self.reads_received += u64::from(matches!(*event, Event::Read { .. }));
                Some(Message::Event {
                    caller: self.caller(&caller),
                    event: event.into_owned(),
                    is_repeat,
                })
            }
            Frame::Change {
                id,
                caller,
                change,
                is_repeat,
            } => Some(Message::Change {
                id: id.map(ChangeId),
                caller: self.caller(&caller),
                change: change.into_owned(),
                is_repeat,
            }),
        }
    }

    fn program(&self, id: Option<ProgramId>) -> Option<Arc<Program>> {
        self.programs.get(&id?).cloned()
    }

    fn caller(&self, caller: &wire::Caller) -> Caller {
        Caller {
            program: self.program(caller.program),
            uid: caller.uid,
            gid: caller.gid,
            seen_at: Timestamp::from_microsecond(caller.seen_at).unwrap_or_default(),
        }
    }
}
