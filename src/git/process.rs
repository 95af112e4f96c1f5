//! Runs the git program, never for longer than a time-out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const TIME_OUT: Duration = Duration::from_secs(20);
/// A git that stayed would keep pack files open, and with them perhaps a mount busy.
const IDLE_LIMIT: Duration = Duration::from_millis(300);
const LARGEST_OBJECT: u64 = 512 << 20;

/// `git`, unaffected by the repository that our own caller may have been in.
pub(super) fn git() -> Command {
    let mut git = Command::new("git");
    for (name, _) in env::vars_os() {
        let finds_config = [
            "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_SYSTEM",
            "GIT_CONFIG_NOSYSTEM",
        ]
        .iter()
        .any(|kept| name == *kept);
        if name.as_bytes().starts_with(b"GIT_") && !finds_config {
            git.env_remove(name);
        }
    }
    git.current_dir("/")
        .envs([
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ])
        .args([
            "-c",
            "core.fsmonitor=false",
            "-c",
            "log.showSignature=false",
        ])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    git
}

/// What the command printed, or `None` when it exited with an error.
pub(super) fn output(command: &mut Command) -> io::Result<Option<Vec<u8>>> {
    let mut running = Running::start(command)?;
    let mut printed = Vec::new();
    running.read_to_end(&mut printed)?;
    Ok(running.child.wait()?.success().then_some(printed))
}

/// A child whose output is read against a deadline. Dropping it ends the child.
struct Running {
    child: Child,
    stdout: ChildStdout,
    deadline: Instant,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            child,
            stdout,
            deadline: Instant::now() + TIME_OUT,
        })
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Timespec::try_from(self.deadline.saturating_duration_since(Instant::now()))
            .map_err(io::Error::other)?;
        if poll(&mut [PollFd::new(&self.stdout, PollFlags::IN)], Some(&left))? == 0 {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "git did not answer in time",
            ));
        }
        self.stdout.read(buffer)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) struct Blob {
    pub id: String,
    pub content: Vec<u8>,
}

/// One `git cat-file --batch` that serves a burst of requests.
#[derive(Default)]
pub(super) struct Objects(Arc<Mutex<Option<Batch>>>);

struct Batch {
    questions: ChildStdin,
    answers: BufReader<Running>,
    last_used: Instant,
}

impl Objects {
    /// The blob called `name`, which must hold no line break.
    pub fn blob(&self, git: impl FnOnce() -> Command, name: &[u8]) -> io::Result<Option<Blob>> {
        let mut slot = self.0.lock();
        // After an error the stream's position is unknown, so the batch is not put back.
        let mut batch = slot.take().map_or_else(|| self.start(git()), Ok)?;
        let blob = batch.ask(name)?;
        batch.last_used = Instant::now();
        *slot = Some(batch);
        Ok(blob)
    }

    fn start(&self, mut git: Command) -> io::Result<Batch> {
        let mut running = Running::start(git.args(["cat-file", "--batch"]).stdin(Stdio::piped()))?;
        let questions = running
            .child
            .stdin
            .take()
            .ok_or(io::ErrorKind::BrokenPipe)?;
        let slot = Arc::clone(&self.0);
        thread::Builder::new()
            .name("git-idle".to_owned())
            .spawn(move || {
                loop {
                    thread::sleep(IDLE_LIMIT);
                    let mut slot = slot.lock();
                    slot.take_if(|batch| batch.last_used.elapsed() >= IDLE_LIMIT);
                    if slot.is_none() {
                        break;
                    }
                }
            })?;
        Ok(Batch {
            questions,
            answers: BufReader::new(running),
            last_used: Instant::now(),
        })
    }
}

impl Batch {
    fn ask(&mut self, name: &[u8]) -> io::Result<Option<Blob>> {
        self.answers.get_mut().deadline = Instant::now() + TIME_OUT;
        self.questions.write_all(&[name, b"\n"].concat())?;
        let mut header = Vec::new();
        if self.answers.read_until(b'\n', &mut header)? == 0 {
            return Err(io::Error::other("git cat-file stopped"));
        }
        let header = String::from_utf8_lossy(&header);
        let [id, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        // An object that is not there is answered with its name and a word such as `missing`.
        let Ok(size) = size.parse::<u64>() else {
            return Ok(None);
        };
        if size > LARGEST_OBJECT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut content = vec![0; size as usize + 1];
        self.answers.read_exact(&mut content)?;
        content.pop();
        Ok((kind == "blob").then(|| Blob {
            id: id.to_owned(),
            content,
        }))
    }
}
