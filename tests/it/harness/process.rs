//! Child processes that cannot hang a test or outlive it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open};
use serde_json::Value;

use super::{PATIENCE, eventually, quote};

/// Tells its id, waits until its parent has gone, runs the script, and stays until stdin closes.
const DETACHED: &str = r#"echo $$; read -r; (cd "$1" && eval "$2"); echo $? > "$3"
exec >&- 2>&-; while read -r; do :; done"#;

#[derive(Debug)]
pub struct Ran {
    /// As a shell gives it: 128 plus the signal, for a death by one.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// It failed, and with a refusal rather than any other error.
    #[track_caller]
    pub fn refused(self) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr).to_lowercase();
        let told = self.code == 3 || said.contains("denied") || said.contains("refused");
        assert!(self.code != 0 && told, "not refused: {self:?}");
        self
    }

    /// Either output stream has `text`.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A process group of the test's own. Dropping it kills what is left of the group.
pub struct Running {
    what: String,
    child: Child,
    /// The group's leader, until it is known to have exited.
    leader: Option<Pid>,
    /// Where a detached shell leaves its exit code.
    code_file: Option<PathBuf>,
    stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let what = format!("{:?}", command.get_args().collect::<Vec<_>>());
        // A shell's background job ignores Ctrl-C, and so would every program that it starts.
        let heed_ctrl_c = || {
            // SAFETY: this installs no handler.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        let mut child = unsafe { command.pre_exec(heed_ctrl_c) }
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self {
            what,
            leader: Some(Pid::from_child(&child)),
            code_file: None,
            stdin: child.stdin.take(),
            stdout: lines_of(child.stdout.take().unwrap()),
            stderr: lines_of(child.stderr.take().unwrap()),
            child,
        }
    }

    /// `shell` forks a bash into a session of its own, and exits.
    pub(super) fn start_detached(
        mut shell: Command,
        directory: &Path,
        script: &str,
        code_file: PathBuf,
    ) -> Self {
        // In a file, so that nothing takes the script's words for the shell's own arguments.
        let arguments = [
            directory.to_str().unwrap(),
            script,
            code_file.to_str().unwrap(),
        ];
        let program = code_file.with_extension("sh");
        let arguments = arguments.map(quote).join(" ");
        fs::write(&program, format!("set -- {arguments}\n{DETACHED}\n")).unwrap();
        let mut running = Self::start(shell.arg(program));
        running.what = script.to_owned();
        running.leader = Pid::from_raw(running.read_line().parse().unwrap());
        running.child.wait().unwrap();
        running.code_file = Some(code_file);
        running.send("\n");
        running
    }

    pub fn send(&mut self, text: &str) {
        let stdin = self.stdin.as_mut().unwrap();
        stdin.write_all(text.as_bytes()).unwrap();
    }

    /// The next line of stdout, without its end.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        match self.stdout.recv_timeout(PATIENCE) {
            Ok(line) => line.trim_end_matches('\n').to_owned(),
            Err(error) => {
                let stderr: String = self.stderr.try_iter().collect();
                panic!("no line from {}: {error}\n{stderr}", self.what)
            }
        }
    }

    /// Signals the first process only.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.leader.unwrap(), signal).unwrap();
    }

    /// Closes stdin, and waits for the exit and the rest of the output.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        if self.code_file.is_none() {
            self.stdin = None;
        }
        self.wait()
    }

    #[track_caller]
    pub(super) fn wait(&mut self) -> Ran {
        let (stdout, stderr) = (self.rest_of(&self.stdout), self.rest_of(&self.stderr));
        let code = match &self.code_file {
            Some(file) => {
                let code = || fs::read_to_string(file).unwrap().trim().parse();
                eventually("a detached shell's exit", || code().is_ok());
                code().unwrap()
            }
            None => {
                let process = pidfd_open(self.leader.unwrap(), PidfdFlags::empty()).unwrap();
                assert!(exits_in_time(&process), "timed out: {}", self.what);
                self.leader = None;
                let status = self.child.wait().unwrap();
                status
                    .code()
                    .unwrap_or_else(|| 128 + status.signal().unwrap())
            }
        };
        Ran {
            code,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn rest_of(&self, lines: &Receiver<String>) -> String {
        let deadline = Instant::now() + PATIENCE;
        let mut text = String::new();
        loop {
            match lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => text += &line,
                Err(RecvTimeoutError::Disconnected) => return text,
                Err(RecvTimeoutError::Timeout) => {
                    let stderr: String = self.stderr.try_iter().collect();
                    panic!("timed out: {}\n{text}{stderr}", self.what)
                }
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, Signal::KILL);
            // Not waited for: one that is stuck in a hung mount dies only with the daemon.
            let _ = self.child.try_wait();
        }
    }
}

pub(super) fn exits_in_time(pidfd: &OwnedFd) -> bool {
    let patience = Timespec::try_from(PATIENCE).unwrap();
    let exited = || poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&patience));
    rustix::io::retry_on_intr(exited) == Ok(1)
}

/// A terminal's line ends arrive as plain newlines.
fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        let mut line = Vec::new();
        while stream
            .read_until(b'\n', &mut line)
            .is_ok_and(|length| length > 0)
        {
            let _ = sender.send(String::from_utf8_lossy(&line).replace("\r\n", "\n"));
            line.clear();
        }
    });
    receiver
}
