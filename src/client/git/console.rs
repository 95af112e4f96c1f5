//! Where git and its hooks print while they run, and how they are stopped.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::GitError;
use crate::diagnostics::complain;
use crate::signals::Held;

const POLL: Duration = Duration::from_millis(10);
/// Of captured output, so much of the end is given.
const OUTPUT_BYTES: u64 = 16 << 10;

pub struct Console(Kind);

enum Kind {
    Terminal(OnceCell<Box<Held>>),
    Captured {
        output: File,
        cancel: Arc<AtomicBool>,
    },
}

impl Console {
    /// Git prints to our standard error, and gets our signals. The process must have one thread.
    pub fn terminal() -> Self {
        Self(Kind::Terminal(OnceCell::new()))
    }

    /// For a server: the output is kept, and setting `cancel` ends git and its hooks.
    pub fn capturing(cancel: Arc<AtomicBool>) -> io::Result<Self> {
        let output = tempfile::tempfile()?;
        Ok(Self(Kind::Captured { output, cancel }))
    }

    /// From now on a signal ends only the running git, so that we get to clean up after it.
    pub fn hold_signals(&self) -> io::Result<()> {
        if let Kind::Terminal(held) = &self.0
            && held.get().is_none()
        {
            let _ = held.set(Box::new(Held::hold()?));
        }
        Ok(())
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(&self.0, Kind::Captured { cancel, .. } if cancel.load(Ordering::Relaxed))
    }

    /// Adds to what git has printed.
    pub fn say(&self, text: impl std::fmt::Display) {
        match &self.0 {
            Kind::Terminal(_) => complain(text),
            Kind::Captured { output, .. } => drop(writeln!(&*output, "{text}")),
        }
    }

    /// The end of what has been captured.
    pub fn output(&self) -> String {
        let Kind::Captured { output, .. } = &self.0 else {
            return String::new();
        };
        let size = output.metadata().map_or(0, |it| it.len());
        let mut end = vec![0; size.min(OUTPUT_BYTES) as usize];
        let _ = output.read_exact_at(&mut end, size.saturating_sub(OUTPUT_BYTES));
        String::from_utf8_lossy(&end).into_owned()
    }

    pub fn run(&self, command: &mut Command) -> Result<ExitStatus, GitError> {
        let ended = match &self.0 {
            Kind::Terminal(held) => match held.get() {
                Some(held) => held.supervise(command),
                None => command.status(),
            },
            Kind::Captured { output, .. } => self.run_captured(command, output),
        };
        ended.map_err(GitError::NotRun)
    }

    fn run_captured(&self, command: &mut Command, output: &File) -> io::Result<ExitStatus> {
        command
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut child = command.stdin(Stdio::null()).process_group(0).spawn()?;
        loop {
            if self.is_cancelled() {
                kill_process_group(Pid::from_child(&child), Signal::TERM)?;
            }
            let exit = || child.try_wait().transpose();
            if let Some(ended) = leasefs_mount::poll(10 * POLL, POLL, exit) {
                return ended;
            }
        }
    }
}
